//! Runs a command and streams its output through the scrubber and the redactor.

use std::{future::pending, io, os::unix::ffi::OsStrExt, time::Duration};

use keyfold_redact::{IDLE, Policy, Redactor, Report};
use keyfold_sandbox::{
    Attach, Exit, Interrupt, Launch, LaunchError, Output, Process, Started, widen_pipe,
};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::{BrokerError, messages::Messages, tenants::Tutor};

const CHUNK: usize = 256 << 10;
/// After this much output, a command's pipe is widened.
const BUSY: usize = 4 << 20;
/// How long after a command's end its background children may still write.
const LINGER: Duration = Duration::from_millis(250);
/// How long a stalled reader can delay the end after a time-out or an interruption.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// The least time that a sandbox has to start. It does not count towards the command's.
const START: Duration = Duration::from_secs(10);

/// How a command ended, and what was changed in its output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// How it ended.
    pub exit: Exit,
    /// Set if it died of Ctrl-C at this process's terminal.
    pub interrupt: Option<Interrupt>,
    /// What was changed in its standard output.
    pub stdout: Report,
    /// What was changed in its standard error.
    pub stderr: Report,
    /// For a person: the pools that had no usable key for it.
    pub notes: Vec<String>,
    /// For a person: the checks that it ran without.
    pub warnings: Vec<String>,
    /// Why it was killed, if keyfold killed it for anything but its time.
    pub stopped: Option<Stop>,
}

/// Why keyfold killed a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// A name that stays the same between versions, as the audit log gives it.
    pub code: &'static str,
    /// For a person.
    pub reason: &'static str,
}

impl Stop {
    /// It was approved for a sandbox that is no longer the same.
    pub const MOVED: Self =
        Self { code: "sandbox_changed", reason: "its sandbox was changed while it waited" };
    /// It filled its workspace.
    pub const FULL: Self = Self {
        code: "workspace_full",
        reason: "the workspace or its disk is full; until there is room, commands can only read and delete",
    };
}

impl Outcome {
    /// What was changed in both streams.
    pub fn report(&self) -> Report {
        let mut report = self.stdout.clone();
        report.add(&self.stderr);
        report
    }
}

pub(crate) struct Relay<'a> {
    pub(crate) redactor: &'a Redactor,
    pub(crate) tutor: Option<Tutor>,
    /// `None` passes the output on as it is.
    pub(crate) policy: Option<Policy>,
    pub(crate) timeout: Option<Duration>,
    /// Whether a background child may go on writing, to nowhere, as it could in a host's shell.
    pub(crate) spares_children: bool,
}

impl Relay<'_> {
    pub(crate) async fn run(
        self,
        launch: Launch,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
        stop: impl Future<Output = Stop>,
    ) -> Result<Outcome, BrokerError> {
        let mut stop = std::pin::pin!(stop);
        let program = launch
            .argv
            .first()
            .filter(|_| !launch.is_script)
            .cloned()
            .unwrap_or("the command".into());
        let may_serve = matches!(launch.attach, Attach::Foreground);
        let started = tokio::select! {
            biased;
            stop = &mut stop => return Err(BrokerError::Stopped(stop)),
            started = launch.start() => started,
            () = until(self.timeout.and_then(|timeout| Instant::now().checked_add(timeout.max(START)))) => {
                Err(LaunchError::Unavailable("its sandbox did not start in its time".into()))
            }
        };
        let Started { mut process, stdout: out, stderr: err } = started.map_err(|error| {
            let program = self.redactor.redact_command(program.as_bytes());
            // It may quote what the far end said.
            let error = match error {
                LaunchError::Unavailable(why) => {
                    LaunchError::Unavailable(self.redactor.redact_command(why.as_bytes()))
                }
                other => other,
            };
            BrokerError::Launch { program: program.escape_debug().to_string(), error }
        })?;

        let (ended, failed) = (watch::Sender::new(None), Notify::new());
        let pump = |may_serve| Pump {
            stream: self.policy.map(|policy| Messages::new(self.redactor, policy, may_serve)),
            tutor: self.tutor.clone(),
            report: Report::default(),
            error: None,
            ended: ended.subscribe(),
            failed: &failed,
            spares_children: self.spares_children,
        };
        let (mut out_pump, mut err_pump) = (pump(may_serve), pump(false));
        let (mut exit, mut stopped) = (None, None);
        {
            let pumps = async {
                tokio::join!(out_pump.run(Some(out), stdout), err_pump.run(err, stderr));
                // The command may outlive its output.
                let _ = ended.subscribe().wait_for(Option::is_some).await;
            };
            let supervisor = async {
                let result = tokio::select! {
                    biased;
                    result = supervise(&mut process, self.timeout, &failed) => result,
                    why = &mut stop => {
                        stopped = Some(why);
                        process.kill().await
                    }
                };
                let was_ended = matches!(exit.insert(result), Ok(Exit::TimedOut) | Err(_));
                ended.send_replace(Some(Instant::now()));
                if was_ended || stopped.is_some() || process.was_signalled() {
                    return sleep(LAST_WRITES).await;
                }
                tokio::select! {
                    () = process.interrupted() => {}
                    why = &mut stop => stopped = Some(why),
                }
            };
            tokio::select! {
                () = pumps => {}
                () = supervisor => {}
            }
        }
        let exit = exit.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()));
        let finish = || {
            Ok(Outcome {
                notes: Vec::new(),
                warnings: Vec::new(),
                exit: exit?,
                interrupt: process.interrupt(),
                stopped: stopped.or(process.filled_workspace().then_some(Stop::FULL)),
                stdout: out_pump.close()?,
                stderr: err_pump.close()?,
            })
        };
        finish().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::ConnectionAborted => BrokerError::Lost,
            _ => BrokerError::Output(error),
        })
    }
}

async fn supervise(
    process: &mut Process,
    timeout: Option<Duration>,
    failed: &Notify,
) -> io::Result<Exit> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    tokio::select! {
        biased;
        exit = process.wait() => exit,
        () = until(deadline) => process.terminate().await.map(|_| Exit::TimedOut),
        () = failed.notified() => process.terminate().await,
    }
}

async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => pending().await,
    }
}

/// Carries one output stream.
struct Pump<'a> {
    stream: Option<Messages>,
    tutor: Option<Tutor>,
    report: Report,
    error: Option<io::Error>,
    /// When the command ended.
    ended: watch::Receiver<Option<Instant>>,
    /// Told when the output cannot be passed on.
    failed: &'a Notify,
    spares_children: bool,
}

impl Pump<'_> {
    async fn run(&mut self, source: Option<Output>, mut sink: impl AsyncWrite + Unpin) {
        let Some(source) = source else { return };
        // If the reader has left, closing our end gives the command's next write its SIGPIPE.
        let error = self.carry(&source, &mut sink).await.err();
        if self.spares_children && error.is_none() {
            source.discard();
        }
        self.error = error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        if self.error.is_some() {
            self.failed.notify_one();
        }
    }

    async fn carry(
        &mut self,
        source: &Output,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let (mut input, mut clean) = (Vec::with_capacity(CHUNK), Vec::new());
        let (mut owed, mut total) = (None, 0);
        while self.read(source, &mut input, &mut clean, sink).await? > 0 {
            if total < BUSY && total + input.len() >= BUSY {
                widen_pipe(source);
            }
            total = total.saturating_add(input.len());
            if let Some((tutor, own)) = self.tutor.as_mut().zip(self.stream.as_mut()) {
                tutor.teach(&mut own.stream).await;
            }
            match &mut self.stream {
                Some(stream) => stream.push(&input, &mut clean),
                None => clean.extend_from_slice(&input),
            }
            send(&mut clean, sink).await?;
            // A background child may write for ever. What was waiting when its time ended is owed.
            owed = owed.map(|bytes: usize| bytes.saturating_sub(input.len()));
            if self.ended.borrow().is_some_and(|at| at.elapsed() > LINGER)
                && *owed.get_or_insert_with(|| source.backlog()) == 0
            {
                break;
            }
            // A command that never pauses must not starve the time-out and the other stream.
            tokio::task::yield_now().await;
        }
        if let Some(stream) = self.stream.take() {
            self.report = stream.finish(&mut clean);
        }
        send(&mut clean, sink).await?;
        sink.flush().await
    }

    /// Reads the next chunk, or none at the end. Before waiting for one, sends on all that it can.
    async fn read(
        &mut self,
        source: &Output,
        input: &mut Vec<u8>,
        clean: &mut Vec<u8>,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<usize> {
        let just_fed = !input.is_empty();
        input.clear();
        if let Some(len) = source.try_read(input)? {
            return Ok(len);
        }
        let mut idle_at = None;
        if let Some(own) = self.stream.as_mut().filter(|_| just_fed) {
            own.stream.feed(&[], clean);
            idle_at = own.is_holding().then(|| Instant::now() + IDLE);
        }
        loop {
            send(clean, sink).await?;
            sink.flush().await?;
            let ended = *self.ended.borrow_and_update();
            tokio::select! {
                biased;
                len = source.read(input) => return len,
                _ = self.ended.changed() => {}
                () = until(ended.map(|at| at + LINGER)) => return Ok(source.try_read(input)?.unwrap_or(0)),
                () = until(idle_at) => {
                    self.stream.iter_mut().for_each(|stream| stream.idle(clean));
                    idle_at = None;
                }
            }
        }
    }

    /// What was changed, also if the stream was cut short.
    fn close(&mut self) -> io::Result<Report> {
        let cut_short = self.stream.take().map(|stream| stream.finish(&mut Vec::new()));
        self.error.take().map_or(Ok(cut_short.unwrap_or(std::mem::take(&mut self.report))), Err)
    }
}

async fn send(clean: &mut Vec<u8>, sink: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    sink.write_all(clean).await?;
    clean.clear();
    Ok(())
}
