//! A remote command's way back to its proxy. Each command has a Unix socket in a folder of its record.
//!
//! OpenSSH forwards a port of the far end to that socket. A container has no network, so keyfold's own
//! program is mounted in it: that opens a port on the container's loopback, hands it out through the
//! socket, and ends.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::{fs::PermissionsExt, net},
    },
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
};

use tokio::{io::Interest, net::UnixListener, process::Command};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Outlet,
    local::wire,
    outlet::{self, Open},
};

/// The first argument of the program in a container.
pub(crate) const USHER: &str = "__outlet";
const MOUNTED: &str = "/run/keyfold-outlet";

/// One command's socket. Dropping it ends its outlet.
pub(super) struct Way {
    path: PathBuf,
    /// Shell text that sets `k_port` at the far end, or fails.
    pub(super) script: String,
    _open: Open,
}

/// Any user of a container may pass through it. On this machine, the folder above is private.
fn make(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o711))
}

impl Way {
    fn new<F: Future<Output = ()> + Send + 'static>(
        folder: &Path,
        job: &str,
        serve: impl FnOnce(UnixListener) -> F,
    ) -> io::Result<Self> {
        make(folder)?;
        let (path, open) = (folder.join(job), File::open(folder)?);
        // A socket's own path may be too long.
        let short = PathBuf::from(format!("/proc/self/fd/{}/{job}", open.as_raw_fd()));
        let listener = UnixListener::bind(if cfg!(target_os = "linux") { &short } else { &path })?;
        let _open = AbortOnDropHandle::new(keyfold_core::spawn(serve(listener)));
        let way = Self { path, script: String::new(), _open };
        fs::set_permissions(&way.path, Permissions::from_mode(0o666)).map(|()| way)
    }

    /// One whose connections are the command's.
    pub(super) fn forwarded(folder: &Path, job: &str, outlet: Outlet) -> io::Result<Self> {
        Self::new(folder, job, async move |listener| {
            loop {
                outlet.take(listener.accept().await.map(|(socket, _)| socket)).await;
            }
        })
    }

    /// One whose only connection brings a port. The container may lie about that, at its own cost.
    pub(super) fn ushered(folder: &Path, job: &str, outlet: Outlet) -> io::Result<Self> {
        let lack = match outlet.is_needed {
            true => {
                "echo 'keyfold: the egress proxy does not reach this Docker daemon, so placeholders will not work' >&5"
            }
            false => ":",
        };
        let mut way = Self::new(folder, job, async move |listener| {
            let port = async move {
                let (socket, _) = listener.accept().await?;
                let mut sent =
                    socket.async_io(Interest::READABLE, || wire::receive(&socket)).await?;
                outlet.take_from(sent.pop().ok_or(io::ErrorKind::UnexpectedEof)?.into())
            };
            if let Ok(serving) = port.await {
                serving.await;
            }
        })?;
        let load = format!("{MOUNTED}/ld.so --library-path {MOUNTED}/lib");
        way.script = format!(
            "k_load=; [ ! -e {MOUNTED}/ld.so ] || k_load='{load}'
[ -e {MOUNTED}/keyfold ] && k_port=$($k_load {MOUNTED}/keyfold {USHER} {MOUNTED}/ways/{job} 2>&5 </dev/null) || ! {lack}"
        );
        Ok(way)
    }
}

impl Drop for Way {
    fn drop(&mut self) {
        // One that stays goes with its folder.
        let _ = fs::remove_file(&self.path);
    }
}

/// What a container needs in order to run `program` whatever its image is: each path here, and where
/// it goes. None if this is not a system whose programs it could run.
pub(super) async fn mounts(program: &Path, folder: &Path) -> io::Result<Vec<(PathBuf, String)>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    make(folder)?;
    let mut ldd = Command::new("ldd");
    ldd.env_clear().envs(keyfold_core::process_env::var("PATH").map(|path| ("PATH", path)));
    // A static program has no libraries, and a system with only such programs no `ldd`.
    let listed = ldd.arg(program).stdin(Stdio::null()).output().await.map(|ended| ended.stdout);
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    let part = |line: &str| {
        let (line, _address) = line.trim().rsplit_once(" (")?;
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        let place = if name.starts_with('/') { "ld.so".into() } else { format!("lib/{name}") };
        path.starts_with('/').then(|| (path.into(), place))
    };
    let own = [(program.into(), "keyfold".into()), (folder.into(), "ways".into())];
    let all = own.into_iter().chain(listed.lines().filter_map(part));
    Ok(all.map(|(path, place): (PathBuf, String)| (path, format!("{MOUNTED}/{place}"))).collect())
}

/// In a container: opens a port, hands it out through `socket`, and prints its number.
pub(crate) fn usher(socket: &Path) -> ExitCode {
    let hand_out = || {
        let port = outlet::listen()?;
        wire::send(net::UnixStream::connect(socket)?, &[port.as_fd()])?;
        port.local_addr()
    };
    match hand_out() {
        Ok(address) => println!("{}", address.port()),
        Err(error) => {
            eprintln!("keyfold: cannot open a port for the egress proxy: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
