//! A remote command's way back to its proxy. Each command has a Unix socket in a folder of its record.
//!
//! OpenSSH forwards a port of the far end to that socket. A container has no network, so keyfold's own
//! program is mounted in it to do the same. It could hand its port out, as a local sandbox does, but
//! whatever is in the container could then make that block this process.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
    sync::Arc,
};

use tokio::{
    io::{AsyncReadExt, copy_bidirectional_with_sizes},
    net::{UnixListener, UnixStream},
    process::Command,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Connection, Outlet,
    outlet::{self, Open},
};

const PIECE: usize = 64 << 10;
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
    /// With `is_ushered`, the first connection only tells the far end how long this lasts.
    pub(super) fn new(
        folder: &Path,
        job: &str,
        outlet: Outlet,
        is_ushered: bool,
    ) -> io::Result<Self> {
        make(folder)?;
        let (path, open) = (folder.join(job), File::open(folder)?);
        // A socket's own path may be too long.
        let short = PathBuf::from(format!("/proc/self/fd/{}/{job}", open.as_raw_fd()));
        let listener = UnixListener::bind(if cfg!(target_os = "linux") { &short } else { &path })?;
        let script = if is_ushered { ushering(job, outlet.is_needed) } else { String::new() };
        let _open = AbortOnDropHandle::new(keyfold_core::spawn(async move {
            let _lifeline = if is_ushered { listener.accept().await.ok() } else { None };
            loop {
                outlet.take(listener.accept().await.map(|(socket, _)| socket)).await;
            }
        }));
        let way = Self { path, script, _open };
        fs::set_permissions(&way.path, Permissions::from_mode(0o666)).map(|()| way)
    }
}

fn ushering(job: &str, is_needed: bool) -> String {
    let lack = match is_needed {
        true => {
            "echo 'keyfold: the egress proxy does not reach this container, so placeholders will not work' >&5"
        }
        false => ":",
    };
    let usher = format!("{MOUNTED}/keyfold {USHER} {MOUNTED}/ways/{job} </dev/null 4<&- 5>&-");
    format!(
        "k_load= k_port=; [ ! -e {MOUNTED}/ld.so ] || k_load='{MOUNTED}/ld.so --library-path {MOUNTED}/lib'
[ -e {MOUNTED}/keyfold ] && k_port=$(exec $k_load {usher} &) && [ -n \"$k_port\" ] || ! {lack}"
    )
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

/// In a container: opens a port, prints its number, and carries its connections to `socket` for as
/// long as that is served.
pub(crate) fn usher(socket: &Path) -> ExitCode {
    let carry = async {
        let (mut lifeline, port) = (UnixStream::connect(socket).await?, outlet::listen()?);
        // The command's end waits for whatever is left in its own session.
        rustix::process::setsid()?;
        println!("{}", port.local_addr()?.port());
        rustix::stdio::dup2_stdout(rustix::stdio::stdin())?;
        let socket = socket.to_owned();
        let relay = move |mut client: Box<dyn Connection>| {
            let server = UnixStream::connect(socket.clone());
            keyfold_core::spawn(async move {
                copy_bidirectional_with_sizes(&mut client, &mut server.await?, PIECE, PIECE).await
            });
        };
        let _open = Outlet { password: "".into(), is_needed: true, serve: Arc::new(relay) }
            .open(port, &mut Vec::new())?;
        lifeline.read(&mut [0]).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime
        .and_then(|runtime| runtime.block_on(carry))
        .map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
