//! Pseudo-terminals that mirror our own terminal.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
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
    /// Whether it is the child's controlling terminal and standard input too.
    controlling: bool,
}

impl Pty {
    /// A terminal with the modes and size of `outer`, and the child's side of it.
    pub(crate) fn like(
        outer: BorrowedFd<'static>,
        controlling: bool,
    ) -> io::Result<(Self, OwnedFd)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut modes = termios::tcgetattr(outer)?;
        if !controlling {
            // Exactly one of the two terminals adds the carriage returns.
            modes.output_modes.toggle(OutputModes::OPOST);
            modes.local_modes |= LocalModes::ICANON;
        }
        termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        let pty = Self { master: Output::new(master)?.0, outer, controlling };
        pty.resize();
        Ok((pty, theirs))
    }

    pub(crate) fn output(&self) -> Output {
        Output(self.master.clone())
    }

    pub(crate) fn is_controlling(&self) -> bool {
        self.controlling
    }

    pub(crate) fn job(&self) -> Option<rustix::process::Pid> {
        self.controlling.then(|| termios::tcgetpgrp(&self.master).ok()).flatten()
    }

    pub(crate) fn resize(&self) {
        // A terminal that has gone away has no size to copy.
        let _ = termios::tcgetwinsize(self.outer)
            .and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Whether the child reads keys from it. A pager whose input is a pipe does, once it has
    /// switched off line editing there.
    pub(crate) fn wants_keys(&self) -> bool {
        self.controlling
            || termios::tcgetattr(&self.master)
                .is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
    }
}

/// Whether some other program has `terminal` in raw mode, and so reads its keys.
pub(crate) fn is_raw(terminal: BorrowedFd<'_>) -> bool {
    termios::tcgetattr(terminal).is_ok_and(|modes| {
        !modes.local_modes.contains(LocalModes::ICANON)
            && !modes.output_modes.contains(OutputModes::OPOST)
    })
}

/// The real terminal, with each key passed to the child's until this is dropped.
#[derive(Debug)]
pub(crate) struct Keyboard {
    keys: AsyncFd<OwnedFd>,
    master: Arc<AsyncFd<OwnedFd>>,
    /// Read, and not yet passed on.
    typed: Vec<u8>,
    before: Termios,
}

impl Keyboard {
    pub(crate) fn capture(pty: &Pty) -> io::Result<Self> {
        let keys = os::watch(
            if pty.controlling { stdio::stdin() } else { pty.outer }.try_clone_to_owned()?,
        )?;
        let before = termios::tcgetattr(&keys)?;
        let typed = typed_ahead(keys.get_ref(), &before);
        let mut modes = before.clone();
        modes.make_raw();
        if !pty.controlling {
            // Only a controlling terminal turns Ctrl-C into a signal.
            modes.local_modes |= before.local_modes & LocalModes::ISIG;
            modes.output_modes = before.output_modes;
        }
        termios::tcsetattr(&keys, OptionalActions::Now, &modes)?;
        Ok(Self { keys, master: pty.master.clone(), typed, before })
    }

    /// Passes keys on, and returns just before it passes on Ctrl-C. Safe to cancel.
    pub(crate) async fn relay(&mut self) -> io::Result<()> {
        loop {
            while !self.typed.is_empty() {
                let write = |master: &OwnedFd| Ok(rustix::io::write(master, &self.typed)?);
                let sent = self.master.async_io(Interest::WRITABLE, write).await?;
                self.typed.drain(..sent);
            }
            let mut ready = self.keys.readable().await?;
            // The terminal is shared with the shell, so it is left in blocking mode.
            if rustix::io::ioctl_fionread(&self.keys)? == 0 {
                if ready.ready().is_read_closed() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                ready.clear_ready();
                continue;
            }
            rustix::io::read(&self.keys, rustix::buffer::spare_capacity(&mut self.typed))?;
            if self.typed.contains(&self.before.special_codes[SpecialCodeIndex::VINTR]) {
                return Ok(());
            }
        }
    }
}

/// The whole lines that are waiting. In raw mode a Ctrl-D among them would read as a zero byte.
fn typed_ahead(terminal: &OwnedFd, modes: &Termios) -> Vec<u8> {
    let mut typed = Vec::with_capacity(8192);
    let waiting =
        || poll(&mut [PollFd::new(terminal, PollFlags::IN)], Some(&Timespec::default())) == Ok(1);
    while typed.len() < 4096 && modes.local_modes.contains(LocalModes::ICANON) && waiting() {
        match rustix::io::read(terminal, rustix::buffer::spare_capacity(&mut typed)) {
            Ok(1..) if typed.ends_with(b"\n") => {}
            Ok(_) => typed.push(modes.special_codes[SpecialCodeIndex::VEOF]),
            Err(_) => break,
        }
    }
    typed
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        os::from_background(|| {
            let _ = termios::tcsetattr(&self.keys, OptionalActions::Drain, &self.before);
        });
    }
}
