//! The lines that `exec` answers with, and how output becomes them.

use std::{
    io,
    pin::Pin,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    task::{Context, Poll, ready},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::Serialize;
use tokio::{
    io::AsyncWrite,
    sync::{Notify, mpsc},
};
use tokio_util::sync::PollSender;
use utoipa::ToSchema;

/// The most output in one line.
const PIECE: usize = 64 << 10;

/// One line. The last is `exit` or `denied`. Ignore any kind that you do not know.
#[derive(Serialize, ToSchema)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Event<'a> {
    /// The command waits for a person.
    Approval {
        id: &'a str,
    },
    /// Nothing has happened for five seconds.
    Heartbeat,
    Stdout(Output<'a>),
    Stderr(Output<'a>),
    Exit {
        /// As a shell gives it: 128 + N for a signal, and 124 for a time-out.
        code: u8,
        /// Why keyfold ended it, if it did.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
        /// Checks that it ran without, and pools that had no usable key.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    },
    /// It was not run.
    Denied {
        reason: &'a str,
    },
}

/// Either `text`, or `base64` for bytes that are not UTF-8.
#[derive(Serialize, ToSchema)]
pub(crate) struct Output<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

/// What both streams of a command may still write.
pub(super) struct Allowance {
    left: AtomicU64,
    pub(super) exceeded: Notify,
    pub(super) was_exceeded: AtomicBool,
}

/// One of a command's streams. A write waits while the client is behind.
pub(super) struct Sink<'a> {
    lines: PollSender<Bytes>,
    kind: for<'b> fn(Output<'b>) -> Event<'b>,
    allowance: &'a Allowance,
    /// The start of a character whose end has not come.
    partial: Vec<u8>,
}

impl Event<'_> {
    pub(crate) fn line(&self) -> Bytes {
        crate::body::line(self, 0)
    }
}

impl Allowance {
    pub(super) fn new(bytes: u64) -> Self {
        Self { left: bytes.into(), exceeded: Notify::new(), was_exceeded: false.into() }
    }
}

impl<'a> Sink<'a> {
    /// Standard output's and standard error's.
    pub(super) fn pair(lines: &mpsc::Sender<Bytes>, allowance: &'a Allowance) -> [Self; 2] {
        let kinds: [for<'b> fn(Output<'b>) -> Event<'b>; 2] =
            [|out| Event::Stdout(out), |err| Event::Stderr(err)];
        kinds.map(|kind| Self {
            lines: PollSender::new(lines.clone()),
            kind,
            allowance,
            partial: Vec::new(),
        })
    }

    /// The line for a character that never ended.
    pub(super) fn rest(self) -> Option<Bytes> {
        (!self.partial.is_empty()).then(|| self.line(&self.partial, None))
    }

    fn line(&self, bytes: &[u8], text: Option<&str>) -> Bytes {
        let output = Output { text, base64: text.is_none().then(|| BASE64_STANDARD.encode(bytes)) };
        crate::body::line(&(self.kind)(output), bytes.len() / 2 * 3)
    }

    fn encode(&mut self, bytes: &[u8]) -> Option<Bytes> {
        let joined = (!self.partial.is_empty())
            .then(|| [&std::mem::take(&mut self.partial), bytes].concat());
        let mut bytes = joined.as_deref().unwrap_or(bytes);
        let mut text = str::from_utf8(bytes);
        if let Some(cut) = text.err().filter(|error| error.error_len().is_none()) {
            self.partial = bytes[cut.valid_up_to()..].into();
            bytes = &bytes[..cut.valid_up_to()];
            text = str::from_utf8(bytes);
        }
        (!bytes.is_empty()).then(|| self.line(bytes, text.ok()))
    }
}

impl AsyncWrite for Sink<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let left = self.allowance.left.load(Ordering::Relaxed);
        if left == 0 {
            self.allowance.exceeded.notify_one();
            self.allowance.was_exceeded.store(true, Ordering::Relaxed);
            return Poll::Ready(Ok(bytes.len()));
        }
        ready!(self.lines.poll_reserve(cx)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        // Both sinks are polled by one task, so nothing has been taken meanwhile.
        let bytes = &bytes[..bytes.len().min(PIECE).min(left as usize)];
        self.allowance.left.store(left - bytes.len() as u64, Ordering::Relaxed);
        match self.encode(bytes) {
            Some(line) => self.lines.send_item(line).map_err(|_| io::ErrorKind::BrokenPipe)?,
            None => drop(self.lines.abort_send()),
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
