use std::{
    ffi::{OsStr, OsString},
    io,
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

use crate::{Output, Process, foreground::Foreground, os, terminal::Pty};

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

        let (stdout, stderr, foreground, input) = match self.attach {
            Attach::Piped(input) => {
                let ((stdout, out), (stderr, err)) = (pipe()?, pipe()?);
                command.stdin(Stdio::piped()).stdout(out).stderr(err).process_group(0);
                (stdout, Some(stderr), None, input)
            }
            Attach::Foreground => {
                let (stdout, stderr, foreground) = stand_in(&mut command)?;
                (stdout, stderr, Some(foreground), Vec::new())
            }
        };
        let child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => LaunchError::NotFound,
            io::ErrorKind::PermissionDenied => LaunchError::NotExecutable(error),
            io::ErrorKind::ArgumentListTooLong => LaunchError::TooLarge,
            _ => error.into(),
        })?;
        Ok(Started { process: Process::new(child, foreground, input)?, stdout, stderr })
    }
}

fn pipe() -> io::Result<(Output, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((Output::new(reader.into())?, writer.into()))
}

/// Gives `command` streams that look like this process's own.
fn stand_in(command: &mut Command) -> io::Result<(Output, Option<Output>, Foreground)> {
    let mut foreground = Foreground::new()?;
    let interactive = isatty(stdio::stdin())
        && same_file(stdio::stdin(), stdio::stdout())
        && foreground.has_terminal();
    let mut mirror = |ours: BorrowedFd<'static>, interactive: bool| {
        if !isatty(ours) {
            return pipe();
        }
        let (pty, theirs) = Pty::like(ours, interactive)?;
        let output = pty.output();
        foreground.add(pty, interactive)?;
        Ok((output, theirs))
    };
    let (stdout, out) = mirror(stdio::stdout(), interactive)?;
    let (stderr, err) = if same_file(stdio::stdout(), stdio::stderr()) {
        (None, out.try_clone()?)
    } else {
        mirror(stdio::stderr(), false).map(|(stderr, err)| (Some(stderr), err))?
    };
    if interactive {
        command.stdin(out.try_clone()?);
    }
    command.stdout(out).stderr(err);
    os::set_up(command, os::Setup { own_terminal: interactive, die_with_parent: true });
    Ok((stdout, stderr, foreground))
}

fn same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
