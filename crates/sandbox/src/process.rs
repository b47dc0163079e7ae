use std::{future::pending, io, time::Duration};

use rustix::process::Signal;
use tokio::{io::AsyncWriteExt, net::unix::pipe, time::timeout};

use crate::{
    files::HostFolder,
    foreground::{Interrupt, Relayed},
    group::Group,
    local::Job,
    outlet::Open,
    remote::Handle,
};

/// How long a command has between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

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
    pub(crate) const KILLED: Self = Self::by(Signal::KILL);

    const fn by(signal: Signal) -> Self {
        Self::Signal(signal.as_raw() as u8)
    }

    /// The status as a shell gives it: 128 + N for a signal, and 124 for a time-out.
    pub fn code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 | signal,
            Self::TimedOut => 124,
        }
    }
}

/// A running command. Dropping it before the command has ended kills its process group, and in a
/// sandbox dropping it at any time kills all that the command started.
#[derive(Debug, Default)]
pub struct Process {
    /// The command, or a launcher in its place.
    pub(crate) group: Option<Group>,
    /// The command, if it is confined.
    pub(crate) job: Option<Job>,
    /// The command, if it is elsewhere.
    pub(crate) remote: Option<Handle>,
    pub(crate) signals: Option<Relayed>,
    pub(crate) files: Option<HostFolder>,
    pub(crate) outlet: Option<Open>,
    pub(crate) stdin: Option<(pipe::Sender, io::Cursor<Vec<u8>>)>,
    pub(crate) exit: Option<Exit>,
}

impl Process {
    /// Waits for the command to end, passing on its input and signals meanwhile. Safe to cancel.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let Self { group, job, remote, signals, stdin, .. } = self;
        if let Some(remote) = remote {
            loop {
                tokio::select! {
                    exit = remote.wait() => return exit.map(|exit| *self.exit.insert(exit)),
                    Some(name) = async { Some(signals.as_mut()?.next().await) } => remote.signal(name),
                }
            }
        }
        let feed = async {
            if let Some((pipe, input)) = stdin {
                // A command need not read its input.
                let _ = pipe.write_all_buf(input).await;
            }
            *stdin = None;
            pending().await
        };
        let end = async {
            let exit = match group {
                Some(group) => group.wait().await?,
                None => Exit::KILLED,
            };
            io::Result::Ok(match job {
                Some(job) => job.wait().await,
                None => exit,
            })
        };
        let exit = tokio::select! {
            exit = end => exit?,
            never = feed => never,
        };
        Ok(*self.exit.insert(exit))
    }

    /// Ends the command and its group or sandbox: SIGTERM, and SIGKILL for whatever is left after a
    /// second.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn terminate(&mut self) -> io::Result<Exit> {
        match self {
            Self { remote: Some(remote), .. } => remote.signal("TERM"),
            Self { job: Some(job), .. } => job.ask_to_end().await,
            Self { group: Some(group), .. } => {
                group.terminate().await;
                return self.wait().await;
            }
            _ => {}
        }
        match timeout(GRACE, self.wait()).await {
            Ok(exit) => exit,
            Err(_) => self.kill().await,
        }
    }

    /// Ends them at once.
    ///
    /// # Errors
    ///
    /// If the system cannot wait for it.
    pub async fn kill(&mut self) -> io::Result<Exit> {
        self.group.iter().for_each(Group::kill);
        self.remote.iter().for_each(Handle::kill);
        self.job.iter_mut().for_each(Job::kill);
        self.wait().await
    }

    /// Whether the sandbox ended the command because its workspace was full.
    pub fn filled_workspace(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_full)
    }

    /// Whether the command died of a signal that was meant for this process.
    pub fn was_signalled(&self) -> bool {
        let died_of = |signal| self.exit.is_some_and(|exit| exit.code() == Exit::by(signal).code());
        let forwarded = self.group.as_ref().and_then(|group| group.forwarded);
        self.interrupt().is_some()
            || forwarded.or_else(|| self.signals.as_ref()?.last).is_some_and(died_of)
    }

    /// Set if the command died of Ctrl-C at our terminal.
    pub fn interrupt(&self) -> Option<Interrupt> {
        match &self.signals {
            // A shell tells only the status.
            Some(signals) => signals.interrupt().filter(|_| self.exit == Some(Exit::Code(130))),
            None => {
                self.group.as_ref()?.interrupt.filter(|_| self.exit == Some(Exit::by(Signal::INT)))
            }
        }
    }

    /// Once the command has ended, waits for a signal that asks this process to end too.
    pub async fn interrupted(&mut self) {
        match self {
            Self { group: Some(group), .. } => group.interrupted().await,
            Self { signals: Some(signals), .. } => while signals.next().await.starts_with("USR") {},
            _ => pending().await,
        }
    }
}
