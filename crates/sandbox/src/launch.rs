use std::{
    ffi::{OsStr, OsString},
    io::{self, PipeReader, Read},
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
    process::Stdio,
};

use keyfold_core::Secret;
use rustix::{stdio, termios::isatty};
use tokio::process::Command;

use crate::{
    Output, Process,
    foreground::Foreground,
    os,
    terminal::{Pty, is_raw},
};

/// A command to start.
#[derive(Debug)]
pub struct Launch {
    /// The program, looked up in the `PATH` of `env`, and its arguments.
    pub argv: Vec<OsString>,
    /// The whole of its environment. Of two variables with one name, the last wins.
    pub env: Vec<(OsString, Secret)>,
    /// Where it starts, if not where this process is.
    pub folder: Option<PathBuf>,
    /// How it is connected.
    pub attach: Attach,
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
    #[error("cannot be started: {0}")]
    Io(#[from] io::Error),
}

impl Launch {
    /// Starts the command. Call it inside a Tokio runtime.
    ///
    /// # Errors
    ///
    /// If it cannot be found or started.
    pub fn start(self) -> Result<Started, LaunchError> {
        let (program, args) = self.argv.split_first().ok_or(LaunchError::NotFound)?;
        let mut command = Command::new(program);
        command.args(args).env_clear();
        command
            .envs(self.env.iter().map(|(name, value)| (name, OsStr::from_bytes(value.expose()))));
        if let Some(folder) = &self.folder {
            // Checked here, or a missing folder would read as a missing program.
            folder.read_dir()?;
            command.current_dir(folder);
        }

        let (mut foreground, mut input, mut group) = (None, Vec::new(), None);
        let (stdout, stderr) = match self.attach {
            Attach::Piped(bytes) => {
                let ((stdout, out), (stderr, err)) = (pipe()?, pipe()?);
                command.stdin(Stdio::piped()).stdout(out).stderr(err).process_group(0);
                input = bytes;
                (stdout, Some(stderr))
            }
            Attach::Foreground => {
                stand_in(&mut command, foreground.insert(Foreground::new()?), &mut group)?
            }
        };
        let path = self.folder.unwrap_or_default().join(program);
        let child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if program.as_bytes().contains(&b'/') && path.is_file() => {
                LaunchError::NotExecutable(io::Error::other("its interpreter was not found"))
            }
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => LaunchError::NotFound,
            io::ErrorKind::PermissionDenied => LaunchError::NotExecutable(error),
            io::ErrorKind::ArgumentListTooLong => LaunchError::TooLarge,
            _ => error.into(),
        })?;
        drop(command);
        let mut id = [0; 4];
        let group =
            group.map(|mut report| report.read_exact(&mut id).map(|()| i32::from_ne_bytes(id)));
        let process = Process::new(child, group.transpose()?, foreground, input)?;
        Ok(Started { process, stdout, stderr })
    }
}

fn pipe() -> io::Result<(Output, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((Output::new(reader.into())?, writer.into()))
}

/// Gives `command` streams that look like this process's own. If it gets a session of its own,
/// `group` is where its process group can be read once it has started.
fn stand_in(
    command: &mut Command,
    foreground: &mut Foreground,
    group: &mut Option<PipeReader>,
) -> io::Result<(Output, Option<Output>)> {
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
    let mut report = None;
    if interactive {
        let (reader, writer) = io::pipe()?;
        (*group, report) = (Some(reader), Some(writer.into()));
        command.stdin(out.try_clone()?);
    }
    command.stdout(out).stderr(err);
    os::set_up(command, report);
    Ok((stdout, stderr))
}

/// Whether two descriptors lead to one file, pipe or terminal.
pub fn same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
