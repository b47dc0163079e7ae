//! What a command sees of the file system: a new root with only what is listed here.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, fstat},
    mount::{
        MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
        mount_bind, mount_change, move_mount, open_tree, unmount,
    },
    process,
};

use super::{ID, frozen::Frozen, step, sys};
use crate::local::{
    HOME, Plan,
    plan::{FILES, SYSTEM, USER, WRITABLE},
};

/// What programs need of `/etc`. The rest may hold credentials, whatever its modes say.
const SETTINGS: &str = "alternatives bash.bashrc ca-certificates crypto-policies debian_version fonts \
    gai.conf host.conf inputrc ld.so.cache ld.so.conf locale.alias localtime magic mime.types \
    os-release perl pki/ca-trust pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf profile protocols \
    services ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone";
/// Folders of `/etc` whose names end in a version.
const VERSIONED: [&str; 2] = ["java", "python3"];
const NAME_SERVICE: [&str; 2] = ["hosts", "resolv.conf"];
const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/ptmx", "pts/ptmx"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
];
const PLAIN: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub(super) const READ_ONLY: u64 = PLAIN | libc::MOUNT_ATTR_RDONLY;
pub(super) const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
pub(super) const WHOLE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_RECURSIVE);

pub(super) enum Source {
    Tree(OwnedFd),
    Link(PathBuf),
    Copy(Vec<u8>),
}

/// What is to be shown and where, taken while the host's paths can still be reached.
#[derive(Default)]
pub(super) struct Sources {
    shown: Vec<(PathBuf, Source)>,
    covered: Vec<PathBuf>,
    key_folders: Vec<PathBuf>,
    dotenvs: Vec<PathBuf>,
    frozen: Frozen,
}

impl Sources {
    pub(super) fn open(plan: &Plan) -> Result<Self, String> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .map_err(step("make its mounts private"))?;
        let hidden: Vec<_> = plan.hidden.iter().flat_map(|path| path.canonicalize()).collect();
        let folder = |key: &Path| key.parent()?.canonicalize().ok();
        let keys = plan
            .keys
            .iter()
            .flat_map(|key| [folder(key), key.canonicalize().ok().and_then(|real| folder(&real))]);
        let key_folders =
            keys.flatten().filter(|one| !hidden.iter().any(|own| one.starts_with(own))).collect();
        let mut sources =
            Self { key_folders, dotenvs: plan.real_dotenvs().collect(), ..Self::default() };
        for path in SYSTEM.map(Path::new) {
            match path.read_link() {
                Ok(target) => sources.shown.push((path.into(), Source::Link(target))),
                Err(_) if path.exists() => sources.show(path, &hidden)?,
                Err(_) => {}
            }
        }
        for path in settings(plan) {
            // A copy costs each command less than a mount would.
            match path.metadata().ok().filter(|found| found.permissions().mode() & 0o004 != 0) {
                Some(found) if found.is_dir() => sources.show(&path, &hidden)?,
                Some(_) => {
                    sources.shown.extend(fs::read(&path).map(|text| (path, Source::Copy(text))))
                }
                None => {}
            }
        }
        sources
            .shown
            .extend(made_up(plan).map(|(name, text)| (name.into(), Source::Copy(text.into()))));
        for path in DEVICES.map(|name| Path::new("/dev").join(name)) {
            sources.tree(&path, &path, READ_ONLY & !libc::MOUNT_ATTR_NODEV)?;
        }
        for (name, inside) in WRITABLE {
            sources.tree(&plan.workspace.join(name), Path::new(inside), PLAIN)?;
        }
        // The kernel mounts a new one only where an old one is in sight. Each init covers this.
        sources.tree(Path::new("/proc"), Path::new("/proc"), 0)?;
        plan.read.iter().try_for_each(|path| sources.show(path, &hidden))?;
        Ok(sources)
    }

    /// Adds a path of the host's, read-only, less what is hidden beneath it.
    fn show(&mut self, path: &Path, hidden: &[PathBuf]) -> Result<(), String> {
        let real = path.canonicalize().map_err(step(format_args!("show {}", path.display())))?;
        if hidden.iter().chain(&self.dotenvs).any(|one| real.starts_with(one)) {
            return Err(format!("{} is keyfold's own, so no command may read it", path.display()));
        }
        if self.key_folders.contains(&real) {
            return Err(format!(
                "{} holds a key of keyfold's, so no command may read it; give the key a folder of its own",
                path.display()
            ));
        }
        let beneath =
            hidden.iter().chain(&self.key_folders).flat_map(|one| one.strip_prefix(&real));
        self.covered.extend(beneath.map(|rest| path.join(rest)));
        let beneath = self.dotenvs.iter().flat_map(|one| one.strip_prefix(&real));
        beneath.for_each(|file| self.frozen.hide(&real, path, file));
        self.tree(&real, path, READ_ONLY)
    }

    fn tree(&mut self, from: &Path, to: &Path, attributes: u64) -> Result<(), String> {
        let tree = open_tree(CWD, from, WHOLE).map_err(io::Error::from);
        let tree =
            tree.and_then(|tree| sys::restrict_mount(&tree, attributes, true).map(|()| tree));
        let tree = tree.map_err(step(format_args!("mount {}", to.display())))?;
        self.shown.push((to.into(), Source::Tree(tree)));
        Ok(())
    }

    /// Builds the new root, and leaves the host's behind.
    pub(super) fn enter(self, plan: &Plan) -> Result<(), String> {
        let mask = process::umask(Mode::from_raw_mode(0o022));
        pivot().map_err(step("make a new root"))?;
        for (path, source) in self.shown {
            place(&path, source).map_err(step(format_args!("mount {}", path.display())))?;
        }
        devices(plan).map_err(step("make /dev"))?;
        self.frozen.mount()?;
        for path in self.covered {
            let covered = match path.metadata() {
                Ok(found) if found.is_dir() => {
                    mount("none", &path, "tmpfs", INERT | MountFlags::RDONLY, c"mode=0")
                }
                Ok(_) => mount_bind("/dev/null", &path),
                // Then no command can reach it either.
                Err(_) => Ok(()),
            };
            covered.map_err(step("hide keyfold's own files"))?;
        }
        process::umask(mask);
        leave_old_root().map_err(step("leave the host's root"))
    }
}

fn settings(plan: &Plan) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_versioned = |name: &str| VERSIONED.iter().any(|start| name.starts_with(start));
    let versioned = all.filter(move |name| name.to_str().is_some_and(is_versioned));
    let named = SETTINGS.split(' ').chain(NAME_SERVICE.into_iter().filter(|_| plan.network));
    named.map(Into::into).chain(versioned).map(|name| Path::new("/etc").join(name))
}

fn made_up(plan: &Plan) -> impl Iterator<Item = (&'static str, String)> {
    let shell = Plan::shell();
    let passwd =
        format!("{USER}:x:{ID}:{ID}::{HOME}:{shell}\nnobody:x:65534:65534::/:/bin/false\n");
    let hosts = ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into());
    let always = [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("{USER}:x:{ID}:\nnogroup:x:65534:\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ];
    always.into_iter().chain((!plan.network).then_some(hosts))
}

/// Where the host's root is until all is mounted.
const OLD_ROOT: &str = ".old";

fn pivot() -> io::Result<()> {
    // Any folder will do to hang it on, since the sources are open already.
    mount("none", "/dev", "tmpfs", INERT, c"mode=755,size=16m")?;
    process::chdir("/dev")?;
    fs::create_dir(OLD_ROOT)?;
    Ok(process::pivot_root(".", OLD_ROOT)?)
}

fn leave_old_root() -> io::Result<()> {
    unmount(OLD_ROOT, UnmountFlags::DETACH)?;
    fs::remove_dir(OLD_ROOT)?;
    sys::restrict_mount(File::open("/")?, READ_ONLY, false)
}

pub(super) fn place(path: &Path, source: Source) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    // A path that the operator shows may lie beneath a folder that commands write.
    let writable = WRITABLE.iter().any(|(_, folder)| parent.starts_with(folder));
    if writable && path.ancestors().any(Path::is_symlink) {
        return Err(io::Error::other("a command has put a link in its way"));
    }
    fs::create_dir_all(parent)?;
    match source {
        Source::Link(target) => symlink(target, path),
        Source::Copy(content) => fs::write(path, content),
        Source::Tree(tree) => {
            match FileType::from_raw_mode(fstat(&tree)?.st_mode) {
                FileType::Directory => fs::create_dir_all(path)?,
                _ if path.exists() => {}
                _ => drop(File::create(path)?),
            }
            let flags =
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
            Ok(move_mount(tree, "", CWD, path, flags)?)
        }
    }
}

fn devices(plan: &Plan) -> io::Result<()> {
    DEVICE_LINKS.iter().try_for_each(|(link, target)| symlink(target, link))?;
    ["dev/pts", "dev/shm", "var", FILES].iter().try_for_each(fs::create_dir_all)?;
    place(Path::new("/var/tmp"), Source::Link("/tmp".into())).or_else(|error| {
        // The operator may show something beneath it.
        if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
    })?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount("none", "dev/pts", "devpts", flags, c"newinstance,ptmxmode=666,mode=620,max=16")?;
    let size =
        std::ffi::CString::new(format!("size={},nr_inodes=4096", (plan.memory / 8).max(1 << 20)))?;
    Ok(mount("none", "dev/shm", "tmpfs", INERT, &*size)?)
}

/// Mounts what is one command's alone: a place for its files, and over the host's `/proc` that of its
/// PID namespace.
pub(super) fn own_mounts() -> Result<(), String> {
    mount("none", FILES, "tmpfs", INERT, c"mode=700,size=64m,nr_inodes=32k")
        .map_err(step("make a place for files"))?;
    let flags = INERT | MountFlags::NOEXEC | MountFlags::RDONLY;
    mount("proc", "/proc", "proc", flags, None).map_err(|error| {
        format!("cannot mount /proc: {error}\nhint: in a container, unmask it, as docs/sandboxes.md describes")
    })?;
    // It names the keys of every process of the host's user.
    match mount_bind("/dev/null", "/proc/keys") {
        Err(rustix::io::Errno::NOENT) => Ok(()),
        covered => covered.map_err(step("hide /proc/keys")),
    }
}
