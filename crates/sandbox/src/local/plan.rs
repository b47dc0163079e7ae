use std::{
    ffi::{OsStr, OsString},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use keyfold_core::Secret;
use serde::{Deserialize, Serialize};

/// Where a confined command starts.
pub const WORKSPACE: &str = "/workspace";
/// Its home folder.
pub const HOME: &str = "/home/agent";
/// Where its credential files are, in memory that is its own.
pub(super) const FILES: &str = "/run/keyfold/files";
pub(super) const USER: &str = "agent";
/// Each folder of a workspace, and where a command sees it.
pub(super) const WRITABLE: [(&str, &str); 3] =
    [("work", WORKSPACE), ("home", HOME), ("tmp", "/tmp")];
/// The host's folders that every command can read.
pub(super) const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Global names whose values are the host's paths.
const LOCATIONS: [&str; 4] = ["PYTHONPATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "VIRTUAL_ENV"];

/// The inode of each of some folders, and when that last changed.
pub(super) type Listings = Vec<(u64, i64, i64)>;

/// How one profile's commands are confined. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Plan {
    /// A program that calls [`serve_as_launcher`](super::serve_as_launcher).
    pub launcher: PathBuf,
    /// The folder that holds the profile's writable ones. It is made if need be.
    pub workspace: PathBuf,
    /// More of the host's paths to show, read-only.
    pub read: Vec<PathBuf>,
    /// Paths that stay hidden even beneath one that is shown.
    pub hidden: Vec<PathBuf>,
    /// Those of them that are keys. A file that is replaced loses its cover, so their folders are hidden.
    pub keys: Vec<PathBuf>,
    /// Files to hide whose folders must stay in sight. Commands get a listing of each folder on the
    /// way as it was when the cell was opened, which no later file joins.
    pub dotenvs: Vec<PathBuf>,
    /// Whether commands share the host's network, in place of a loopback of their own.
    pub network: bool,
    /// The host's user and group that commands run as, if this process is root's.
    pub uid: u32,
    /// How many processes and threads they may have together.
    pub processes: u64,
    /// How many bytes of memory: together in a cgroup, else each process.
    pub memory: u64,
    /// How many bytes the workspace may hold.
    pub space: u64,
    /// How many bytes of its file system must stay free.
    pub reserve: u64,
    /// How many processes this user may have in all before no command gets another.
    pub all_processes: Option<u64>,
    /// The cgroups to make and join.
    pub cgroups: Vec<PathBuf>,
    /// Whether commands yield the processor to everything else.
    pub humble: bool,
}

impl Plan {
    /// Fits variables that describe this machine to what a command will see of it.
    pub fn translate(&self, env: &mut Vec<(OsString, Secret)>) {
        let paths = |value: &Secret| -> Vec<_> {
            std::env::split_paths(OsStr::from_bytes(value.expose())).collect()
        };
        let own = env.iter().filter(|(name, _)| name == "PATH").flat_map(|(_, path)| paths(path));
        let granted = own.filter(|folder| self.read.iter().any(|root| folder.starts_with(root)));
        let path = std::env::join_paths(granted.chain(std::env::split_paths(PATH)));
        env.retain(|(name, value)| {
            !LOCATIONS.iter().any(|one| name == one)
                || paths(value).iter().all(|path| self.shows(path))
        });
        let fixed = [
            ("HOME", HOME),
            ("LOGNAME", USER),
            ("PWD", WORKSPACE),
            ("SHELL", Self::shell()),
            ("TMPDIR", "/tmp"),
            ("USER", USER),
        ];
        env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        env.push(("PATH".into(), path.unwrap_or(PATH.into()).into_encoded_bytes().into()));
    }

    /// The shell that a command sees.
    pub fn shell() -> &'static str {
        if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
    }

    fn shows(&self, path: &Path) -> bool {
        let system = SYSTEM.iter().chain(&["/etc/ssl/certs"]).map(Path::new);
        system.chain(self.read.iter().map(|root| &**root)).any(|root| path.starts_with(root))
    }

    /// The real paths of [`dotenvs`](Self::dotenvs), there or not, and of what each is a link to.
    pub(super) fn real_dotenvs(&self) -> impl Iterator<Item = PathBuf> {
        let own = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let all =
            move |path: &PathBuf| [own(path).or(Some(path.clone())), path.canonicalize().ok()];
        self.dotenvs.iter().flat_map(all).flatten()
    }

    /// It changes with any folder that commands get a listing of.
    pub(super) fn listings(&self) -> Listings {
        if self.dotenvs.is_empty() {
            return Vec::new();
        }
        let roots = self.read.iter().flat_map(|root| root.canonicalize());
        let roots = Vec::from_iter(roots.chain(SYSTEM.map(PathBuf::from)));
        let dotenvs = Vec::from_iter(self.real_dotenvs());
        let folders = dotenvs.iter().flat_map(|path| path.ancestors().skip(1));
        let shown = folders.filter(|folder| roots.iter().any(|root| folder.starts_with(root)));
        shown
            .flat_map(Path::metadata)
            .map(|one| (one.ino(), one.ctime(), one.ctime_nsec()))
            .collect()
    }

    /// The host's user that commands run as, if it is not this process's.
    pub(crate) fn other_user(&self) -> Option<u32> {
        rustix::process::geteuid().is_root().then_some(self.uid).filter(|_| !is_rootless())
    }
}

/// Whether our root is only a user namespace's name for the one ordinary user that it has.
fn is_rootless() -> bool {
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    matches!(map.split_whitespace().collect::<Vec<_>>()[..], ["0", outer, "1"] if outer != "0")
}
