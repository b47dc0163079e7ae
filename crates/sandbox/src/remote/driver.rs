//! One command's conversation with an agent. It runs in a task of its own, so that the sandbox is left
//! in order even if whoever asked has gone.

use std::{io, os::fd::OwnedFd, time::Duration};

use futures_util::StreamExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::unix::pipe,
    sync::{mpsc, oneshot},
    time::{interval, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Channel, Link, Remote,
    protocol::{Manifest, Order, Piece, Splitter},
};
use crate::{Exit, LaunchError};

/// How long a sandbox has to start and take a command's files, and again to clear them away.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long it has to confirm a kill. After that its container or its channel is ended.
const LAST_WORDS: Duration = Duration::from_secs(3);
const AGAIN: Duration = Duration::from_millis(200);
const HEARTBEAT: Duration = Duration::from_secs(5);
const CHUNK: usize = 1 << 20;
/// How much of what a sandbox said is kept, to explain why it did not start.
const MAX_NOISE: usize = 2048;

/// A command, and its ends of the pipes that stand for its streams here.
pub(crate) struct Errand {
    pub(crate) order: Order,
    pub(crate) stdin: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) outputs: [OwnedFd; 2],
}

/// A running command. Dropping it kills that.
#[derive(Debug)]
pub(crate) struct Handle {
    signals: mpsc::UnboundedSender<&'static str>,
    killed: DropGuard,
    ended: oneshot::Receiver<Option<u8>>,
    code: Option<Option<u8>>,
}

/// The agent's two streams, taken apart.
struct Ears {
    output: futures_util::stream::BoxStream<'static, io::Result<(usize, bytes::Bytes)>>,
    splitters: [Splitter; 2],
}

type Mouth = std::pin::Pin<Box<dyn AsyncWrite + Send>>;

impl Handle {
    pub(crate) async fn start(remote: Remote, errand: Errand) -> Result<Self, LaunchError> {
        let (job, killed) = (crate::random_name()?, CancellationToken::new());
        let ((signals, orders), (began, begun), (end, ended)) =
            (mpsc::unbounded_channel(), oneshot::channel(), oneshot::channel());
        let handle = Self { signals, killed: killed.clone().drop_guard(), ended, code: None };
        keyfold_core::spawn(async move {
            end.send(conduct(&remote, &job, errand, began, orders, &killed).await)
        });
        begun.await.map_err(io::Error::other)?.map(|()| handle).map_err(LaunchError::Unavailable)
    }

    /// Waits until the command has ended, and all that was only for it is gone. Safe to cancel.
    pub(crate) async fn wait(&mut self) -> io::Result<Exit> {
        if self.code.is_none() {
            self.code = Some((&mut self.ended).await.ok().flatten());
        }
        match self.code.flatten() {
            Some(code) => Ok(Exit::Code(code)),
            None if self.killed.token().is_cancelled() => Ok(Exit::KILLED),
            None => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    /// Takes a signal's name, without `SIG`.
    pub(crate) fn signal(&self, name: &'static str) {
        // One that has ended needs none.
        let _ = self.signals.send(name);
    }

    pub(crate) fn kill(&self) {
        self.killed.token().cancel();
    }
}

/// Returns the command's status, if that was heard.
async fn conduct(
    remote: &Remote,
    job: &str,
    errand: Errand,
    began: oneshot::Sender<Result<(), String>>,
    orders: mpsc::UnboundedReceiver<&'static str>,
    killed: &CancellationToken,
) -> Option<u8> {
    let given_up = || async {
        killed.cancelled().await;
        sleep(LAST_WORDS).await;
    };
    // What is dropped half made has a record, by which a sweep finds it.
    let reached = tokio::select! {
        reached = timeout(PATIENCE, reach(remote, job, &errand.order)) => {
            reached.unwrap_or_else(|_| Err("the sandbox did not answer within a minute".into()))
        }
        () = given_up() => return None,
    };
    let (mut mouth, mut ears, mut link) = match reached {
        Ok(reached) => reached,
        Err(reason) => return began.send(Err(reason)).ok().and(None),
    };
    let mut code = None;
    let talk = async {
        let mut last: &[u8] = b"k_clear\n";
        let way = match errand.order.outlet.clone() {
            Some(outlet) => link.lead(job, outlet).await.map(Some),
            None => Ok(None),
        };
        let verdict = way.as_ref().map(drop).map_err(Clone::clone);
        if let (Ok(()), Ok(way)) = (began.send(verdict), way) {
            let port = way.as_ref().map(|way| &*way.script);
            say(&mut mouth, &errand.order.line(job, port)).await?;
            let (own, is_owed) = follow(&mut mouth, &mut ears, errand, orders, killed).await?;
            (code, last) = (Some(own), if is_owed { &b": owed\n"[..] } else { b":\n" });
        }
        say(&mut mouth, last).await?;
        // The agent's `head` may have read it along with the last of the input.
        for _ in 0..PATIENCE.div_duration_f32(AGAIN) as usize {
            match timeout(AGAIN, ears.until("clear")).await {
                Ok(cleared) => return cleared,
                Err(_) => say(&mut mouth, if code.is_some() { last } else { b"\n" }).await?,
            }
        }
        None
    };
    let is_clean = tokio::select! {
        cleared = talk => cleared.is_some(),
        () = given_up() => false,
    };
    drop((mouth, ears));
    link.close(is_clean).await;
    code
}

/// An agent that is ready for the command.
async fn reach(remote: &Remote, job: &str, order: &Order) -> Result<(Mouth, Ears, Link), String> {
    loop {
        let (Channel { input: mut mouth, output }, link) = remote.open().await?;
        let (mut ears, mut noise) =
            (Ears { output, splitters: [job; 2].map(Splitter::new) }, Vec::new());
        let Err(reason) = prepare(&mut mouth, &mut ears, job, order, &mut noise).await else {
            return Ok((mouth, ears, link));
        };
        let was_warm = link.was_warm();
        drop((mouth, ears));
        link.close(false).await;
        if !was_warm {
            return Err(explain(&reason, &noise));
        }
    }
}

fn explain(reason: &str, noise: &[u8]) -> String {
    let noise = String::from_utf8_lossy(noise);
    let lines = noise
        .lines()
        .map(|line| line.trim_matches(['@', ' ', '\r']))
        .filter(|line| !line.is_empty());
    let visible = |line: &str| format!("\n  {}", line.replace(char::is_control, " "));
    format!(
        "the sandbox {}{}",
        reason.replace(char::is_control, " "),
        lines.map(visible).collect::<String>()
    )
}

async fn say(mouth: &mut Mouth, bytes: &[u8]) -> Option<()> {
    mouth.write_all(bytes).await.ok()?;
    mouth.flush().await.ok()
}

/// Brings the files up to date. What a login prints comes before the agent's first words.
async fn prepare(
    mouth: &mut Mouth,
    ears: &mut Ears,
    job: &str,
    order: &Order,
    noise: &mut Vec<u8>,
) -> Result<(), String> {
    let manifest = Manifest::new(&order.files);
    // If it cannot be told, what it says as it ends is the better explanation.
    say(mouth, &manifest.begin(job)).await;
    let (mut is_ready, mut has_begun) = (false, false);
    while !(is_ready && has_begun) {
        match ears.next().await.ok_or("could not be reached")? {
            (1, Piece::Data(bytes)) => noise.extend(bytes.iter().take(MAX_NOISE - noise.len())),
            (_, Piece::Data(_)) => {}
            (0, Piece::Message(_)) => has_begun = true,
            (_, Piece::Message(message)) => match message.split_once(' ').unwrap_or((&message, ""))
            {
                ("begin", _) => noise.clear(),
                ("ready", _) => is_ready = true,
                ("has", has) => {
                    let (line, tar) = manifest
                        .fetch(has)
                        .map_err(|error| format!("cannot be sent its files: {error}"))?;
                    say(mouth, &line).await;
                    say(mouth, tar.expose()).await;
                }
                _ => return Err(message),
            },
        }
    }
    Ok(())
}

/// Carries input and signals in and output out, until the command has ended. Returns its status,
/// and whether input is still on its way.
async fn follow(
    mouth: &mut Mouth,
    ears: &mut Ears,
    Errand { mut stdin, outputs, .. }: Errand,
    mut orders: mpsc::UnboundedReceiver<&'static str>,
    killed: &CancellationToken,
) -> Option<(u8, bool)> {
    let (heard, mut news) = mpsc::channel(16);
    let mut pipes = outputs.map(|pipe| pipe::Sender::from_owned_fd(pipe).ok());
    let listen = async {
        loop {
            let (stream, message) = match ears.next().await? {
                (stream, Piece::Message(message)) => (stream, message),
                (stream, Piece::Data(bytes)) => {
                    let Some(pipe) = &mut pipes[stream] else { continue };
                    match killed.run_until_cancelled(pipe.write_all(&bytes)).await {
                        Some(Err(_)) => (stream, "unread".into()),
                        _ => continue,
                    }
                }
            };
            if message != "taken" {
                pipes[stream] = None;
            }
            heard.send(message).await.ok()?;
        }
    };
    let speak = async {
        let (mut chunk, mut beats, mut kills) =
            (Vec::with_capacity(CHUNK), interval(HEARTBEAT), interval(AGAIN));
        let (mut is_open, mut is_owed, mut codes) = (true, false, Vec::new());
        beats.reset();
        while codes.len() < 2 {
            chunk.clear();
            let line = tokio::select! {
                message = news.recv() => match &*message? {
                    "unread" => "signal PIPE\n".into(),
                    "taken" => {
                        is_owed = false;
                        continue;
                    }
                    other => {
                        codes.push(other.strip_prefix("exit ")?.parse().ok()?);
                        continue;
                    }
                },
                Some(name) = orders.recv() => format!("signal {name}\n"),
                // Again and again, since one may come before the command has started.
                _ = async { killed.cancelled().await; kills.tick().await } => "signal KILL\n".into(),
                _ = beats.tick() => "beat\n".into(),
                // One chunk at a time, so that the agent's `head` cannot read into the next.
                read = stdin.read_buf(&mut chunk), if is_open && !is_owed && codes.is_empty() => {
                    is_owed = read.is_ok_and(|len| len > 0);
                    is_open = is_owed;
                    if is_owed { format!("input {}\n", chunk.len()) } else { "close\n".into() }
                }
            };
            say(mouth, line.as_bytes()).await?;
            say(mouth, &chunk).await?;
        }
        Some((codes.pop()?, is_owed))
    };
    tokio::select! {
        biased;
        code = speak => code,
        lost = listen => lost,
    }
}

impl Ears {
    /// `None` if the channel has ended. Safe to cancel.
    async fn next(&mut self) -> Option<(usize, Piece)> {
        loop {
            if let Some(piece) =
                (0..).zip(&mut self.splitters).find_map(|(stream, one)| Some((stream, one.next()?)))
            {
                return Some(piece);
            }
            let (stream, bytes) = self.output.next().await?.ok()?;
            self.splitters[stream].feed(&bytes);
        }
    }

    async fn until(&mut self, wanted: &str) -> Option<()> {
        while !matches!(self.next().await?, (_, Piece::Message(message)) if message == wanted) {}
        Some(())
    }
}
