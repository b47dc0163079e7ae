//! Pseudo-terminals that mirror our own terminal.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    fs::{Mode, OFlags},
    io::FdFlags,
    pty::{self, OpenptFlags},
    stdio,
    termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios},
};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{Output, os};

/// Our side of a child's terminal.
#[derive(Debug)]
pub(crate) struct Pty {
    master: Arc<AsyncFd<OwnedFd>>,
    /// The real terminal.
    outer: BorrowedFd<'static>,
}

impl Pty {
    /// A terminal with the modes and size of `outer`, and the child's side of it.
    pub(crate) fn like(
        outer: BorrowedFd<'static>,
        interactive: bool,
    ) -> io::Result<(Self, OwnedFd)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut modes = termios::tcgetattr(outer)?;
        if !interactive {
            // The real terminal stays cooked, and adds the carriage returns itself.
            modes.output_modes -= OutputModes::OPOST;
        }
        termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        let pty = Self { master: Output::new(master)?.0, outer };
        pty.resize();
        Ok((pty, theirs))
    }

    pub(crate) fn output(&self) -> Output {
        Output(self.master.clone())
    }

    pub(crate) fn resize(&self) {
        // A terminal that has gone away has no size to copy.
        let _ = termios::tcgetwinsize(self.outer)
            .and_then(|size| termios::tcsetwinsize(&self.master, size));
    }
}

/// Our terminal in raw mode, with each key passed to the child's.
#[derive(Debug)]
pub(crate) struct Keyboard {
    keys: AsyncFd<OwnedFd>,
    master: Arc<AsyncFd<OwnedFd>>,
    /// Read, and not yet passed on.
    typed: Vec<u8>,
    cooked: Termios,
}

impl Keyboard {
    pub(crate) fn new(pty: &Pty) -> io::Result<Self> {
        let keyboard = Self {
            keys: os::watch(stdio::stdin().try_clone_to_owned()?)?,
            master: pty.master.clone(),
            typed: Vec::with_capacity(4096),
            cooked: termios::tcgetattr(stdio::stdin())?,
        };
        keyboard.capture();
        Ok(keyboard)
    }

    /// Puts our terminal in raw mode. From the background, this waits for the foreground.
    pub(crate) fn capture(&self) {
        let mut raw = self.cooked.clone();
        raw.make_raw();
        let _ = termios::tcsetattr(stdio::stdin(), OptionalActions::Now, &raw);
    }

    pub(crate) fn release(&self) {
        os::from_background(|| {
            let _ = termios::tcsetattr(stdio::stdin(), OptionalActions::Drain, &self.cooked);
        });
    }

    /// Passes keys on until one asks to suspend the job of the child's session leader, which the
    /// kernel would ignore, and returns that job. Safe to cancel.
    pub(crate) async fn relay(&mut self) -> io::Result<rustix::process::Pid> {
        loop {
            while !self.typed.is_empty() {
                let write = |master: &OwnedFd| Ok(rustix::io::write(master, &self.typed)?);
                let sent = self.master.async_io(Interest::WRITABLE, write).await?;
                self.typed.drain(..sent);
            }
            let mut ready = self.keys.readable().await?;
            // Standard input is shared with the shell, so it is left in blocking mode.
            if rustix::io::ioctl_fionread(stdio::stdin())? == 0 {
                if ready.ready().is_read_closed() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                ready.clear_ready();
                continue;
            }
            rustix::io::read(stdio::stdin(), rustix::buffer::spare_capacity(&mut self.typed))?;
            let modes = termios::tcgetattr(&self.master)?;
            let suspend = modes.special_codes[SpecialCodeIndex::VSUSP];
            if modes.local_modes.contains(LocalModes::ISIG)
                && suspend != 0
                && self.typed.contains(&suspend)
            {
                return Ok(termios::tcgetpgrp(&self.master)?);
            }
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.release();
    }
}
