//! A child of this process, with its process group.

use std::{future::pending, io, os::unix::process::ExitStatusExt, time::Duration};

use rustix::process::{Pid, Signal, test_kill_process_group};
use tokio::{
    process::Child,
    time::{sleep, timeout},
};

use crate::{
    Exit,
    foreground::{Foreground, Interrupt, send},
    process::GRACE,
};

/// Dropping it before the child has ended kills the group.
#[derive(Debug)]
pub(crate) struct Group {
    child: Child,
    spawned: Pid,
    group: Pid,
    foreground: Option<Foreground>,
    /// The last signal that was passed on to it.
    pub(crate) forwarded: Option<Signal>,
    has_ended: bool,
    /// The Ctrl-C at our terminal that it may have died of.
    pub(crate) interrupt: Option<Interrupt>,
}

impl Group {
    /// `group` is given if it is not the child's own.
    pub(crate) fn new(
        child: Child,
        group: Option<i32>,
        foreground: Option<Foreground>,
    ) -> io::Result<Self> {
        let spawned = child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .ok_or(io::ErrorKind::NotFound)?;
        let group = group.and_then(Pid::from_raw).unwrap_or(spawned);
        Ok(Self {
            child,
            spawned,
            group,
            foreground,
            forwarded: None,
            has_ended: false,
            interrupt: None,
        })
    }

    /// Waits for the child to end, passing on signals meanwhile. Safe to cancel.
    pub(crate) async fn wait(&mut self) -> io::Result<Exit> {
        let Self { child, spawned, group, foreground, forwarded, .. } = self;
        let serve = async {
            let Some(foreground) = foreground else { return pending().await };
            loop {
                *forwarded = Some(foreground.serve(*spawned, *group).await);
            }
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            never = serve => never,
        };
        self.has_ended = true;
        self.interrupt = self.foreground.as_mut().and_then(Foreground::end);
        Ok(match status.signal() {
            Some(signal) => Exit::Signal(signal as u8),
            None => Exit::Code(status.code().unwrap_or_default() as u8),
        })
    }

    fn groups(&self) -> Vec<Pid> {
        let job = self.foreground.as_ref().and_then(Foreground::job);
        let job = job.filter(|&job| job != self.spawned && job != self.group);
        [self.group].into_iter().chain(job).collect()
    }

    /// Sends SIGTERM, and SIGKILL to whatever is left after a second.
    pub(crate) async fn terminate(&mut self) {
        let groups = self.groups();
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
        if timeout(GRACE, all_gone).await.is_err() {
            groups.iter().for_each(|&group| send(group, Signal::KILL));
        }
    }

    pub(crate) fn kill(&self) {
        self.groups().into_iter().for_each(|group| send(group, Signal::KILL));
    }

    /// Once the child has ended, waits for a signal that asks this process to end too.
    pub(crate) async fn interrupted(&mut self) {
        match &mut self.foreground {
            Some(foreground) => foreground.interrupted().await,
            None => pending().await,
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.has_ended {
            send(self.group, Signal::KILL);
        }
    }
}
