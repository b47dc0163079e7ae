//! Signals and job control for a command that stands in for this process.

use std::{
    fs::File,
    future::{pending, poll_fn},
    io,
    task::Poll,
};

use rustix::{
    process::{self, Pid, Signal, WaitId, WaitIdOptions},
    termios,
};
use tokio::signal::unix::{self, SignalKind};

use crate::{
    os,
    terminal::{Keyboard, Pty},
};

/// Signals that ask a process to end.
const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::WINCH];
const JOB_CONTROL: [Signal; 2] = [Signal::TSTP, Signal::CHILD];

#[derive(Debug)]
pub(crate) struct Foreground {
    signals: Vec<(Signal, unix::Signal)>,
    /// Our controlling terminal.
    terminal: Option<File>,
    /// Whether the child's group has been made that terminal's foreground group.
    lent: bool,
    /// Whether we have stopped the child, to be suspended with it.
    suspending: bool,
    ptys: Vec<Pty>,
    keyboard: Option<Keyboard>,
}

impl Foreground {
    /// Starts listening, so that no signal is lost while the child starts.
    pub(crate) fn new() -> io::Result<Self> {
        let terminal = File::open("/dev/tty").ok();
        let job_control = JOB_CONTROL.into_iter().filter(|_| terminal.is_some());
        // A signal that was ignored for us, as by `nohup`, must stay so for the child.
        let wanted =
            ENDING.into_iter().chain(OTHERS).chain(job_control).filter(|&s| !os::is_ignored(s));
        let listen =
            |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        let signals = wanted.map(listen).collect::<io::Result<_>>()?;
        Ok(Self {
            signals,
            terminal,
            lent: false,
            suspending: false,
            ptys: Vec::new(),
            keyboard: None,
        })
    }

    /// Whether we are the foreground job of a terminal.
    pub(crate) fn has_terminal(&self) -> bool {
        self.terminal.as_ref().is_some_and(|tty| termios::tcgetpgrp(tty) == Ok(process::getpgrp()))
    }

    pub(crate) fn add(&mut self, pty: Pty, interactive: bool) -> io::Result<()> {
        if interactive {
            self.keyboard = Some(Keyboard::new(&pty)?);
        }
        self.ptys.push(pty);
        Ok(())
    }

    /// Serves the child's `group` until a signal has been passed on, and returns that. Safe to
    /// cancel.
    pub(crate) async fn serve(&mut self, group: Pid) -> Signal {
        loop {
            let Self { signals, keyboard, .. } = self;
            let keys = async {
                match keyboard {
                    Some(keyboard) => keyboard.relay().await,
                    None => pending().await,
                }
            };
            let signal = tokio::select! {
                signal = next(signals) => signal,
                job = keys => {
                    match job {
                        Ok(job) if job == group => self.stop(group),
                        Ok(_) => {}
                        Err(_) => self.keyboard = None,
                    }
                    continue;
                }
            };
            match signal {
                Signal::CHILD => self.follow_stop(group),
                Signal::TSTP if self.keyboard.is_some() => self.stop(group),
                _ => {
                    if signal == Signal::WINCH {
                        self.ptys.iter().for_each(Pty::resize);
                    }
                    // A terminal of the child's own tells it of a new size by itself.
                    if signal != Signal::WINCH || self.keyboard.is_none() {
                        send(group, signal);
                    }
                    return signal;
                }
            }
        }
    }

    /// Waits for a signal that asks this process to end, once the child is gone.
    pub(crate) async fn interrupted(&mut self) {
        while !ENDING.contains(&next(&mut self.signals).await) {}
    }

    fn stop(&mut self, group: Pid) {
        self.suspending = true;
        send(group, Signal::STOP);
    }

    /// If the child has stopped: lends it the terminal that it asked for, or stops with it.
    fn follow_stop(&mut self, group: Pid) {
        let status =
            process::waitid(WaitId::Pid(group), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        let cause = status.ok().flatten().and_then(|status| status.stopping_signal());
        let Some(cause) = cause.and_then(Signal::from_named_raw) else { return };
        let wants_terminal = matches!(cause, Signal::TTIN | Signal::TTOU);
        if cause == Signal::STOP && !std::mem::take(&mut self.suspending) {
            return;
        }
        if !(wants_terminal && self.has_terminal()) {
            self.take_back();
            self.keyboard.iter().for_each(Keyboard::release);
            os::suspend();
            self.keyboard.iter().for_each(Keyboard::capture);
            self.ptys.iter().for_each(Pty::resize);
        }
        if wants_terminal && self.has_terminal() {
            self.lent = true;
            self.give_terminal(group);
        }
        send(group, Signal::CONT);
    }

    pub(crate) fn take_back(&mut self) {
        if std::mem::take(&mut self.lent) {
            self.give_terminal(process::getpgrp());
        }
    }

    fn give_terminal(&self, group: Pid) {
        if let Some(tty) = &self.terminal {
            os::from_background(|| {
                let _ = termios::tcsetpgrp(tty, group);
            });
        }
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        self.take_back();
    }
}

async fn next(signals: &mut [(Signal, unix::Signal)]) -> Signal {
    poll_fn(|cx| {
        let arrived = signals
            .iter_mut()
            .find_map(|(signal, inbox)| inbox.poll_recv(cx).is_ready().then_some(*signal));
        arrived.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// Signals a process group. One that has already gone needs no signal.
pub(crate) fn send(group: Pid, signal: Signal) {
    let _ = process::kill_process_group(group, signal);
}
