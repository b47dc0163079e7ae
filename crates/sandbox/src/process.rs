use std::{future::pending, io, os::unix::process::ExitStatusExt, time::Duration};

use rustix::process::{Pid, Signal, test_kill_process_group};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin},
    time::{Instant, sleep, timeout_at},
};

use crate::foreground::{Foreground, Interrupt, send};

/// How long a group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Code(u8),
    /// This signal killed it. On a terminal of its own, any but SIGINT shows as the status 128 + N.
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
    spawned: Pid,
    group: Pid,
    foreground: Option<Foreground>,
    stdin: Option<(ChildStdin, io::Cursor<Vec<u8>>)>,
    /// The last signal that was passed on to it.
    forwarded: Option<Signal>,
    exit: Option<Exit>,
    interrupt: Option<Interrupt>,
}

impl Process {
    /// `group` is given if it is not the child's own.
    pub(crate) fn new(
        mut child: Child,
        group: Option<i32>,
        foreground: Option<Foreground>,
        input: Vec<u8>,
    ) -> io::Result<Self> {
        let spawned = child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .ok_or(io::ErrorKind::NotFound)?;
        let group = group.and_then(Pid::from_raw).unwrap_or(spawned);
        let stdin = child.stdin.take().map(|stdin| (stdin, io::Cursor::new(input)));
        Ok(Self {
            child,
            spawned,
            group,
            foreground,
            stdin,
            forwarded: None,
            exit: None,
            interrupt: None,
        })
    }

    /// Waits for the command to end, passing on its input and signals meanwhile. Safe to cancel.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let Self { child, spawned, group, foreground, stdin, forwarded, .. } = self;
        let serve = async {
            if let Some((pipe, input)) = stdin {
                // A command need not read its input.
                let _ = pipe.write_all_buf(input).await;
            }
            *stdin = None;
            let Some(foreground) = foreground else { return pending().await };
            loop {
                *forwarded = Some(foreground.serve(*spawned, *group).await);
            }
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            never = serve => never,
        };
        let exit = match status.signal() {
            Some(signal) => Exit::Signal(signal as u8),
            None => Exit::Code(status.code().unwrap_or_default() as u8),
        };
        self.exit = Some(exit);
        let interrupt = self.foreground.as_mut().and_then(Foreground::end);
        self.interrupt = interrupt.filter(|_| status.signal() == Some(Signal::INT.as_raw()));
        Ok(exit)
    }

    /// Ends the whole group: SIGTERM, and SIGKILL for whatever is left after a second.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn terminate(&mut self) -> io::Result<Exit> {
        let job = self.foreground.as_ref().and_then(Foreground::job);
        let job = job.filter(|&job| job != self.spawned && job != self.group);
        let groups: Vec<_> = [self.group].into_iter().chain(job).collect();
        for signal in [Signal::TERM, Signal::CONT] {
            groups.iter().for_each(|&group| send(group, signal));
        }
        send(self.spawned, Signal::CONT);
        let all_gone = async {
            let _ = self.wait().await;
            while groups.iter().any(|&group| test_kill_process_group(group).is_ok()) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout_at(Instant::now() + GRACE, all_gone).await.is_err() {
            groups.iter().for_each(|&group| send(group, Signal::KILL));
        }
        self.wait().await
    }

    /// Whether the command died of a signal that was meant for this process.
    pub fn was_signalled(&self) -> bool {
        self.interrupt.is_some() || self.forwarded.is_some_and(|signal| self.died_of(signal))
    }

    /// Set if the command died of Ctrl-C at our terminal.
    pub fn interrupt(&self) -> Option<Interrupt> {
        self.interrupt
    }

    fn died_of(&self, signal: Signal) -> bool {
        self.exit.is_some_and(|exit| exit.code() == Exit::Signal(signal.as_raw() as u8).code())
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
