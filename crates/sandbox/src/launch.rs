use std::{
    ffi::{OsStr, OsString},
    io::{self, PipeReader, Read},
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
    sync::Arc,
};

use keyfold_core::Secret;
use rustix::{fs::fstat, stdio, termios::isatty};
use tokio::{
    io::AsyncRead,
    net::unix::pipe::{Receiver, Sender},
    process::Command,
};

use crate::{
    CredentialFile, Outlet, Output, Process,
    files::HostFolder,
    foreground::{Foreground, Relayed},
    group::Group,
    local::{Cell, Order, Plan},
    os, outlet,
    remote::{self, Errand, Remote},
    terminal::{Pty, is_raw},
};

/// A command to start. It is the one interface to every kind of sandbox.
#[derive(Debug)]
pub struct Launch {
    /// The program, looked up in the `PATH` of `env`, and its arguments.
    pub argv: Vec<OsString>,
    /// The whole of its environment, but in a remote sandbox for what that sets itself. Of two variables with one name, the last wins.
    pub env: Vec<(OsString, Secret)>,
    /// Whether the program is a shell, for which a remote sandbox has its own.
    pub is_script: bool,
    /// Its credential files, which last as long as it does or its session.
    pub files: Vec<CredentialFile>,
    /// Its proxy, if it has one.
    pub outlet: Option<Outlet>,
    /// Where it runs.
    pub place: Place,
    /// How it is connected.
    pub attach: Attach,
}

/// Where a command runs.
#[derive(Debug)]
pub enum Place {
    /// Unconfined, in this folder or else where this process is.
    Host(Option<PathBuf>),
    /// In a local sandbox that is made for it.
    Local(Box<Plan>),
    /// In a local sandbox that is kept warm. In the foreground it gets a new one like it.
    Cell(Arc<Cell>),
    /// In a container, or on another machine. It gets no terminal there.
    Remote(Box<Remote>),
}

/// How a command is connected to this process.
#[derive(Clone, Debug)]
pub enum Attach {
    /// It reads these bytes and writes to two pipes. For a server or a library.
    Piped(Vec<u8>),
    /// It stands in for this process: it gets its standard input and its signals, and a
    /// pseudo-terminal for each stream that is a terminal. Signal handlers stay installed, so this
    /// is for a program that ends when the command does.
    Foreground,
}

/// A running command.
#[derive(Debug)]
pub struct Started {
    /// Its supervisor.
    pub process: Process,
    /// What it writes to standard output.
    pub stdout: Output,
    /// What it writes to standard error. `None` when both of our own streams lead to one place: it
    /// then gets one stream for both, which keeps their order.
    pub stderr: Option<Output>,
}

/// Why a command did not start.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum LaunchError {
    #[error("command not found")]
    NotFound,
    #[error("cannot be executed: {0}")]
    NotExecutable(io::Error),
    #[error(
        "its arguments and environment are more than the system allows\nhint: Linux takes 128 KiB \
         for one value; keep larger ones in files"
    )]
    TooLarge,
    #[error("the command cannot be confined, so it was not run: {0}")]
    Unconfined(String),
    #[error("the command was not run: {0}")]
    Unavailable(String),
    #[error("cannot be started: its profile has as many processes as [limits] allows")]
    Crowded,
    #[error("cannot be started: {0}")]
    Io(#[from] io::Error),
}

impl LaunchError {
    /// `exists` says whether the program was given as the path of a file that is there.
    pub(crate) fn of_spawn(error: io::Error, exists: impl FnOnce() -> bool) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound if exists() => {
                Self::NotExecutable(io::Error::other("its interpreter was not found"))
            }
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::NotFound,
            io::ErrorKind::PermissionDenied => Self::NotExecutable(error),
            io::ErrorKind::ArgumentListTooLong => Self::TooLarge,
            _ => error.into(),
        }
    }
}

impl Launch {
    /// Starts the command.
    ///
    /// # Errors
    ///
    /// If it cannot be found, confined or started.
    pub async fn start(self) -> Result<Started, LaunchError> {
        let Self { argv, is_script, env, files, outlet, place, attach } = self;
        let order = Order { argv, env, files };
        let (cell, input) = match (place, attach) {
            (Place::Host(folder), attach) => return with_files(order, outlet, folder, attach),
            (Place::Remote(remote), attach) => {
                return elsewhere(*remote, order, outlet, is_script, attach).await;
            }
            (Place::Local(plan), Attach::Piped(input)) => (Arc::new(Cell::open(*plan)?), input),
            (Place::Cell(cell), Attach::Piped(input)) => (cell, input),
            (Place::Local(plan), Attach::Foreground) => {
                return in_place(*plan, order, outlet).await;
            }
            (Place::Cell(cell), Attach::Foreground) => {
                return in_place(cell.plan().clone(), order, outlet).await;
            }
        };
        let (mut started, streams) = piped(input)?;
        streams.iter().try_for_each(|stream| cell.entrust(stream))?;
        started.process.job = Some(cell.start(order, outlet, streams.into()).await?);
        Ok(started)
    }
}

async fn elsewhere(
    remote: Remote,
    order: Order,
    outlet: Option<Outlet>,
    is_script: bool,
    attach: Attach,
) -> Result<Started, LaunchError> {
    let Order { argv, env, files } = order;
    // A shell's `exec` would take it for an option.
    if argv.first().is_none_or(|program| program.as_bytes().starts_with(b"-")) {
        return Err(LaunchError::NotFound);
    }
    let is_foreground = matches!(attach, Attach::Foreground);
    let is_merged = is_foreground && same_file(stdio::stdout(), stdio::stderr());
    let stdin: Box<dyn AsyncRead + Send + Unpin> = match attach {
        Attach::Piped(input) => Box::new(io::Cursor::new(input)),
        Attach::Foreground => Box::new(Receiver::from_owned_fd(copy_of_stdin()?.into())?),
    };
    let ((stdout, out), (stderr, err)) = (pipe()?, pipe()?);
    let order = remote::Order { argv, is_script, env, files, outlet, is_merged };
    let remote =
        Some(remote::Handle::start(remote, Errand { order, stdin, outputs: [out, err] }).await?);
    let process = Process {
        remote,
        signals: is_foreground.then(Relayed::new).transpose()?,
        ..Process::default()
    };
    Ok(Started { process, stdout, stderr: Some(stderr) })
}

fn with_files(
    mut order: Order,
    outlet: Option<Outlet>,
    folder: Option<PathBuf>,
    attach: Attach,
) -> Result<Started, LaunchError> {
    let private = (!order.files.is_empty()).then(|| HostFolder::with(&order.files)).transpose()?;
    order.env.extend(
        private.iter().flat_map(|private| CredentialFile::env(&order.files, &private.path)),
    );
    let outlet = outlet.map(|one| one.open(outlet::listen()?, &mut order.env)).transpose()?;
    let mut started = on_host(&order.argv, &order.env, folder, attach)?;
    (started.process.files, started.process.outlet) = (private, outlet);
    Ok(started)
}

fn on_host(
    argv: &[OsString],
    env: &[(OsString, Secret)],
    folder: Option<PathBuf>,
    attach: Attach,
) -> Result<Started, LaunchError> {
    let (program, args) = argv.split_first().ok_or(LaunchError::NotFound)?;
    let mut command = Command::new(program);
    command.args(args).env_clear();
    command.envs(env.iter().map(|(name, value)| (name, OsStr::from_bytes(value.expose()))));
    if let Some(folder) = &folder {
        // Checked here, or a missing folder would read as a missing program.
        folder.read_dir()?;
        command.current_dir(folder);
    }
    let exists =
        || program.as_bytes().contains(&b'/') && folder.unwrap_or_default().join(program).is_file();
    let failed = |error| LaunchError::of_spawn(error, exists);
    let Attach::Piped(input) = attach else { return stand_in(command, None, failed) };
    let (mut started, [stdin, stdout, stderr]) = piped(input)?;
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).spawn();
    started.process.group = Some(Group::new(child.map_err(failed)?, None, None)?);
    Ok(started)
}

/// Starts a launcher that stands in for this process, and the command inside it.
async fn in_place(
    plan: Plan,
    order: Order,
    outlet: Option<Outlet>,
) -> Result<Started, LaunchError> {
    let (cell, mut launcher) = Cell::in_place(plan)?;
    // Anything else could lead back to a file of the host's, by way of `/dev/stdin`.
    if !isatty(stdio::stdin()) {
        let copy = copy_of_stdin()?;
        cell.entrust(&copy)?;
        launcher.stdin(copy);
    }
    let mut started = stand_in(launcher, Some(&cell), |error| cell.no_launcher(&error))?;
    match Arc::new(cell).start(order, outlet, Vec::new()).await {
        Ok(job) => started.process.job = Some(job),
        // The launcher ends by itself, and collects its own child first.
        Err(error) => return started.process.wait().await.map_err(Into::into).and(Err(error)),
    }
    Ok(started)
}

/// A pipe that is fed from our standard input for as long as both last.
fn copy_of_stdin() -> io::Result<PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    let mut stdin = std::fs::File::from(stdio::stdin().try_clone_to_owned()?);
    keyfold_core::spawn_thread(move || io::copy(&mut stdin, &mut writer));
    Ok(reader)
}

/// Our ends of three pipes, with no process yet, and the command's ends.
fn piped(input: Vec<u8>) -> io::Result<(Started, [OwnedFd; 3])> {
    let ((reader, writer), (stdout, out), (stderr, err)) = (io::pipe()?, pipe()?, pipe()?);
    let stdin = match input.is_empty() {
        true => None,
        false => Some((Sender::from_owned_fd(writer.into())?, io::Cursor::new(input))),
    };
    let process = Process { stdin, ..Process::default() };
    Ok((Started { process, stdout, stderr: Some(stderr) }, [reader.into(), out, err]))
}

fn pipe() -> io::Result<(Output, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((Output::new(reader.into())?, writer.into()))
}

/// Starts `command` with streams that look like this process's own.
fn stand_in(
    mut command: Command,
    cell: Option<&Cell>,
    failed: impl FnOnce(io::Error) -> LaunchError,
) -> Result<Started, LaunchError> {
    let mut foreground = Foreground::new()?;
    let interactive = same_file(stdio::stdin(), stdio::stdout())
        && isatty(stdio::stdin())
        && foreground.has_terminal()
        && !is_raw(stdio::stdin());
    let mut mirror = |ours: BorrowedFd<'static>, controlling: bool| {
        if !isatty(ours) {
            return pipe();
        }
        let (pty, theirs) = Pty::like(ours, controlling)?;
        let output = pty.output();
        foreground.add(pty);
        Ok((output, theirs))
    };
    let (stdout, out) = mirror(stdio::stdout(), interactive)?;
    let (stderr, err) = if same_file(stdio::stdout(), stdio::stderr()) {
        (None, out.try_clone()?)
    } else {
        mirror(stdio::stderr(), false).map(|(stderr, err)| (Some(stderr), err))?
    };
    if let Some(cell) = cell {
        cell.entrust(&out).and_then(|()| cell.entrust(&err))?;
    }
    // With a session of its own, its process group can be read here once it has started.
    let (mut group, mut report) = (None::<PipeReader>, None);
    if interactive {
        let (reader, writer) = io::pipe()?;
        (group, report) = (Some(reader), Some(writer.into()));
        command.stdin(out.try_clone()?);
    }
    command.stdout(out).stderr(err);
    os::set_up(&mut command, report);
    let child = command.spawn().map_err(failed)?;
    drop(command);
    let mut id = [0; 4];
    let group = group.map(|mut report| report.read_exact(&mut id).map(|()| i32::from_ne_bytes(id)));
    let group = Some(Group::new(child, group.transpose()?, Some(foreground))?);
    Ok(Started { process: Process { group, ..Process::default() }, stdout, stderr })
}

/// Whether two descriptors lead to one file, pipe or terminal.
pub fn same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    let identity = |fd| fstat(fd).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
