//! Our own standard streams, unbuffered, whether or not they were left in non-blocking mode.

use std::{
    fmt::Display,
    io,
    os::fd::BorrowedFd,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::FileType,
    io::{Errno, retry_on_intr},
    stdio,
};
use serde::Serialize;
use tokio::{io::AsyncWrite, task::JoinHandle};

use crate::error::CliError;

/// Waits until `fd` is ready for `events`. Returns whether that happened in time.
pub(crate) fn wait(
    fd: BorrowedFd<'_>,
    events: PollFlags,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let limit = limit.and_then(|limit| limit.try_into().ok());
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(&fd, events)], limit.as_ref()))? > 0)
}

fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(fd, bytes)) {
            Err(Errno::AGAIN) => drop(wait(fd, PollFlags::OUT, None)?),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

pub(crate) fn print(bytes: impl AsRef<[u8]>) -> Result<(), CliError> {
    write_all(stdio::stdout(), bytes.as_ref()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => CliError::ReaderLeft,
        _ => CliError::Write(error),
    })
}

pub(crate) fn json_line(value: &impl Serialize) -> Result<String, CliError> {
    Ok(serde_json::to_string(value).map_err(|error| CliError::Write(error.into()))? + "\n")
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<(), CliError> {
    print(json_line(value)?)
}

/// Writes to standard error. If that is closed there is nowhere left to say so.
pub(crate) fn print_aside(text: &str) {
    let _ = write_all(stdio::stderr(), text.as_bytes());
}

pub(crate) fn note(message: impl Display) {
    print_aside(&format!("keyfold: {message}\n"));
}

pub(crate) fn is_file(fd: BorrowedFd<'_>) -> bool {
    rustix::fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
}

/// Writes from another thread, so that a stalled reader holds up neither signals nor a time-out.
pub(crate) struct Sink {
    fd: BorrowedFd<'static>,
    is_terminal: bool,
    writing: Option<JoinHandle<io::Result<()>>>,
}

impl Sink {
    pub(crate) fn stdout() -> Self {
        Self::new(stdio::stdout())
    }

    pub(crate) fn stderr() -> Self {
        Self::new(stdio::stderr())
    }

    fn new(fd: BorrowedFd<'static>) -> Self {
        Self { fd, is_terminal: rustix::termios::isatty(fd), writing: None }
    }
}

impl AsyncWrite for Sink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let (fd, owned) = (self.fd, bytes.to_vec());
        self.writing = Some(keyfold_broker::spawn_blocking(move || write_all(fd, &owned)));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(writing) = &mut self.writing else { return Poll::Ready(Ok(())) };
        let written = ready!(Pin::new(writing).poll(cx));
        self.writing = None;
        // A terminal that was closed has sent SIGHUP. What that means is up to the command.
        let hung_up =
            |error: &io::Error| self.is_terminal && Errno::from_io_error(error) == Some(Errno::IO);
        Poll::Ready(written?.or_else(|error| if hung_up(&error) { Ok(()) } else { Err(error) }))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
