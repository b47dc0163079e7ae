//! Signals and job control for a command that stands in for this process.

use std::{
    fs::File,
    future::{pending, poll_fn},
    io,
    task::Poll,
    time::Duration,
};

use rustix::{
    process::{self, Pid, Signal, WaitId, WaitIdOptions},
    termios,
};
use tokio::{
    signal::unix::{self, SignalKind},
    time::sleep,
};

use crate::{
    os,
    terminal::{Keyboard, Pty},
};

/// Signals that ask a process to end.
const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::WINCH];
/// How often we look whether the child wants the keyboard and we may take it. No signal says so.
const KEYBOARD_CHECK: Duration = Duration::from_millis(50);

/// How long a stopped child's output has to reach the screen before we stop too.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

/// The command ended after Ctrl-C at our terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// The terminal did not signal our own process group, since the command had the keys.
    unseen: bool,
}

impl Interrupt {
    /// Ends this process by SIGINT, which is what makes a calling script or loop stop too.
    pub fn pass_on(self) {
        os::interrupt(self.unseen);
    }
}

#[derive(Debug)]
pub(crate) struct Foreground {
    signals: Vec<(Signal, unix::Signal)>,
    /// Our controlling terminal.
    terminal: Option<File>,
    /// Whether the child's group has been made that terminal's foreground group.
    lent: bool,
    /// Whether Ctrl-Z was passed on. A child that was stopped already never acts on it.
    suspending: bool,
    interrupt: Option<Interrupt>,
    /// The first is the one that may get the keyboard.
    ptys: Vec<Pty>,
    keyboard: Option<Keyboard>,
}

impl Foreground {
    /// Starts listening, so that no signal is lost while the child starts.
    pub(crate) fn new() -> io::Result<Self> {
        let terminal = File::open("/dev/tty").ok();
        let passed =
            ENDING.into_iter().chain(OTHERS).chain(terminal.as_ref().map(|_| Signal::TSTP));
        // A signal that was ignored for us, as by `nohup`, must stay so for the child. But with
        // SIGCHLD ignored there would be no status to wait for.
        let wanted = passed.filter(|&signal| !os::is_ignored(signal)).chain([Signal::CHILD]);
        let signals = wanted.map(listen).collect::<io::Result<_>>()?;
        Ok(Self {
            signals,
            terminal,
            lent: false,
            suspending: false,
            interrupt: None,
            ptys: Vec::new(),
            keyboard: None,
        })
    }

    /// Whether we are the foreground job of a terminal.
    pub(crate) fn has_terminal(&self) -> bool {
        self.terminal.as_ref().is_some_and(|tty| termios::tcgetpgrp(tty) == Ok(process::getpgrp()))
    }

    pub(crate) fn add(&mut self, pty: Pty) {
        self.ptys.push(pty);
        self.settle_keyboard();
    }

    fn has_session(&self) -> bool {
        self.ptys.first().is_some_and(Pty::is_controlling)
    }

    /// Captures the keyboard while the child wants it and we are in the foreground.
    fn settle_keyboard(&mut self) {
        match self.ptys.first().filter(|pty| self.has_terminal() && pty.wants_keys()) {
            Some(pty) if self.keyboard.is_none() => self.keyboard = Keyboard::capture(pty).ok(),
            Some(_) => {}
            None => self.keyboard = None,
        }
    }

    /// Serves the child's `group` until a signal has been passed on, and returns that. `spawned` is
    /// the process that we can wait for. Safe to cancel.
    pub(crate) async fn serve(&mut self, spawned: Pid, group: Pid) -> Signal {
        loop {
            let settled = self.ptys.is_empty() || (self.has_session() && self.keyboard.is_some());
            let Self { signals, keyboard, .. } = self;
            let keys = async {
                match keyboard {
                    Some(keyboard) => keyboard.relay().await,
                    None => pending().await,
                }
            };
            let signal = tokio::select! {
                signal = next(signals) => signal,
                ctrl_c = keys => {
                    match ctrl_c {
                        Ok(()) => self.interrupt = Some(Interrupt { unseen: true }),
                        Err(_) => self.keyboard = None,
                    }
                    continue;
                }
                () = sleep(KEYBOARD_CHECK), if !settled => {
                    self.settle_keyboard();
                    continue;
                }
            };
            match signal {
                Signal::CHILD => {
                    self.follow_stop(spawned, group).await;
                    continue;
                }
                // Another program of our pipeline, such as a pager, wants the terminal that we lent.
                Signal::TTIN | Signal::TTOU => {
                    self.take_back();
                    if self.has_terminal() {
                        send(process::getpgrp(), Signal::CONT)
                    } else {
                        os::suspend()
                    }
                    continue;
                }
                Signal::TSTP => self.suspending = true,
                Signal::WINCH => self.ptys.iter().for_each(Pty::resize),
                Signal::INT if self.has_terminal() => {
                    self.interrupt = Some(Interrupt { unseen: false })
                }
                _ => {}
            }
            // A terminal of the child's own tells it of a new size by itself.
            if signal != Signal::WINCH || !self.has_session() {
                send(group, signal);
            }
            return signal;
        }
    }

    /// The foreground job of the child's own terminal, which a shell there gives another group.
    pub(crate) fn job(&self) -> Option<Pid> {
        self.ptys.first().and_then(Pty::job)
    }

    /// Gives the terminal back once the child has ended. Returns the Ctrl-C that it may have died of.
    pub(crate) fn end(&mut self) -> Option<Interrupt> {
        let interrupt = self.interrupt.or(self.lent.then_some(Interrupt { unseen: true }));
        self.take_back();
        // The leader of a session was started by no shell, so there is no script to stop.
        interrupt.filter(|_| process::getsid(None) != Ok(process::getpid()))
    }

    /// Waits for a signal that asks this process to end, once the child is gone.
    pub(crate) async fn interrupted(&mut self) {
        while !ENDING.contains(&next(&mut self.signals).await) {}
    }

    /// If the child has stopped: lends it the terminal that it asked for, or stops with it.
    async fn follow_stop(&mut self, spawned: Pid, group: Pid) {
        let status =
            process::waitid(WaitId::Pid(spawned), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        let cause = status.ok().flatten().and_then(|status| status.stopping_signal());
        let Some(cause) = cause.and_then(Signal::from_named_raw) else { return };
        // Whoever sent the child SIGSTOP will continue it. A session's leader uses it to tell us.
        if self.terminal.is_none() || (cause == Signal::STOP && !self.has_session()) {
            return;
        }
        let suspending = std::mem::take(&mut self.suspending);
        let wants_terminal = matches!(cause, Signal::TTIN | Signal::TTOU) && !suspending;
        if !wants_terminal {
            sleep(LAST_OUTPUT).await;
        }
        self.keyboard = None;
        if !(wants_terminal && self.has_terminal()) {
            self.take_back();
            os::suspend();
            self.ptys.iter().for_each(Pty::resize);
        }
        if let Some(tty) = self.terminal.as_ref().filter(|_| wants_terminal && self.has_terminal())
        {
            os::take_terminal(tty, group);
            self.lent = true;
            if self.signals.iter().all(|(signal, _)| *signal != Signal::TTIN) {
                self.signals.extend([Signal::TTIN, Signal::TTOU].into_iter().flat_map(listen));
            }
        }
        self.settle_keyboard();
        send(spawned, Signal::CONT);
        send(group, Signal::CONT);
    }

    fn take_back(&mut self) {
        if let (true, Some(tty)) = (std::mem::take(&mut self.lent), &self.terminal) {
            os::take_terminal(tty, process::getpgrp());
        }
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        self.take_back();
    }
}

fn listen(signal: Signal) -> io::Result<(Signal, unix::Signal)> {
    Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?))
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

/// The signals that are passed on to a command on another machine.
#[derive(Debug)]
pub(crate) struct Relayed {
    signals: Vec<(Signal, unix::Signal)>,
    pub(crate) last: Option<Signal>,
}

impl Relayed {
    const NAMES: [(Signal, &str); 6] = [
        (Signal::HUP, "HUP"),
        (Signal::INT, "INT"),
        (Signal::QUIT, "QUIT"),
        (Signal::TERM, "TERM"),
        (Signal::USR1, "USR1"),
        (Signal::USR2, "USR2"),
    ];

    pub(crate) fn new() -> io::Result<Self> {
        let wanted = Self::NAMES
            .into_iter()
            .map(|(signal, _)| signal)
            .filter(|&signal| !os::is_ignored(signal));
        Ok(Self { signals: wanted.map(listen).collect::<io::Result<_>>()?, last: None })
    }

    /// The name of the next, since numbers differ between systems. Safe to cancel.
    pub(crate) async fn next(&mut self) -> &'static str {
        let signal = *self.last.insert(next(&mut self.signals).await);
        Self::NAMES
            .into_iter()
            .find_map(|(own, name)| (own == signal).then_some(name))
            .expect("only those are heard")
    }

    /// Set if the last was SIGINT, which our own process group has seen too.
    pub(crate) fn interrupt(&self) -> Option<Interrupt> {
        (self.last == Some(Signal::INT)).then_some(Interrupt { unseen: false })
    }
}
