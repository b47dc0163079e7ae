use std::{future::pending, io, os::unix::process::ExitStatusExt, time::Duration};

use rustix::process::{Pid, Signal, test_kill_process_group};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin},
    time::{Instant, sleep, timeout_at},
};

use crate::foreground::{Foreground, send};

/// How long a group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Code(u8),
    /// This signal killed it.
    Signal(u8),
    /// Its time ran out.
    TimedOut,
}

impl Exit {
    /// The status as a shell gives it: 128 + N for a signal, and 124 for a time-out.
    pub fn code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 | signal,
            Self::TimedOut => 124,
        }
    }
}

/// A command's process group. Dropping it before the command has ended kills the group.
#[derive(Debug)]
pub struct Process {
    child: Child,
    group: Pid,
    foreground: Option<Foreground>,
    stdin: Option<(ChildStdin, io::Cursor<Vec<u8>>)>,
    /// The last signal that was passed on to it.
    forwarded: Option<Signal>,
    exit: Option<Exit>,
}

impl Process {
    pub(crate) fn new(
        mut child: Child,
        foreground: Option<Foreground>,
        input: Vec<u8>,
    ) -> io::Result<Self> {
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = group.ok_or(io::ErrorKind::NotFound)?;
        let stdin = child.stdin.take().map(|stdin| (stdin, io::Cursor::new(input)));
        Ok(Self { child, group, foreground, stdin, forwarded: None, exit: None })
    }

    /// Waits for the command to end, passing on its input and signals meanwhile. Safe to cancel.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let Self { child, group, foreground, stdin, forwarded, .. } = self;
        let serve = async {
            if let Some((pipe, input)) = stdin {
                // A command need not read its input.
                let _ = pipe.write_all_buf(input).await;
            }
            *stdin = None;
            let Some(foreground) = foreground else { return pending().await };
            loop {
                *forwarded = Some(foreground.serve(*group).await);
            }
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            never = serve => never,
        };
        self.foreground.iter_mut().for_each(Foreground::take_back);
        let exit = match status.signal() {
            Some(signal) => Exit::Signal(signal as u8),
            None => Exit::Code(status.code().unwrap_or_default() as u8),
        };
        Ok(*self.exit.insert(exit))
    }

    /// Ends the whole group: SIGTERM, and SIGKILL for whatever is left after a second.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn terminate(&mut self) -> io::Result<Exit> {
        let group = self.group;
        send(group, Signal::TERM);
        send(group, Signal::CONT);
        let all_gone = async {
            let _ = self.wait().await;
            while test_kill_process_group(group).is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout_at(Instant::now() + GRACE, all_gone).await.is_err() {
            send(group, Signal::KILL);
        }
        self.wait().await
    }

    /// Tells the group that nobody reads its output any more.
    pub fn break_pipe(&self) {
        send(self.group, Signal::PIPE);
    }

    /// Whether the command died of a signal that was meant for this process.
    pub fn was_interrupted(&self) -> bool {
        self.forwarded.is_some_and(|signal| self.exit == Some(Exit::Signal(signal.as_raw() as u8)))
    }

    /// Once the command has ended, waits for a signal that asks this process to end too.
    pub async fn interrupted(&mut self) {
        match &mut self.foreground {
            Some(foreground) => foreground.interrupted().await,
            None => pending().await,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.exit.is_none() {
            send(self.group, Signal::KILL);
        }
    }
}
