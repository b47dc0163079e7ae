use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::AsyncWrite;

use crate::{Report, Stream, writer::Outbox};

/// Redacts what is written through it.
///
/// `flush` never releases the held tail, since a secret may be cut there. `shutdown` ends the
/// stream and writes it.
#[derive(Debug)]
pub struct AsyncWriter<W> {
    /// `None` once shut down.
    stream: Option<Stream>,
    inner: W,
    out: Outbox,
    report: Report,
}

impl<W: AsyncWrite + Unpin> AsyncWriter<W> {
    /// Sends the output of `stream` to `inner`.
    pub fn new(stream: Stream, inner: W) -> Self {
        Self { stream: Some(stream), inner, out: Outbox::default(), report: Report::default() }
    }

    /// Whether [`idle`](Self::idle) may have work to do.
    pub fn is_holding(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::is_holding)
    }

    /// [`Stream::idle`]. The next flush or write sends what it released.
    pub fn idle(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.idle(&mut self.out.bytes);
        }
    }

    /// The inner writer and, after `shutdown`, what was changed.
    pub fn into_parts(self) -> (W, Report) {
        (self.inner, self.report)
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(bytes) = self.out.unsent() {
            let sent = ready!(Pin::new(&mut self.inner).poll_write(cx, bytes))?;
            self.out.mark_sent(sent)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for AsyncWriter<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        input: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        ready!(this.poll_send(cx))?;
        this.stream.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.feed(input, &mut this.out.bytes);
        // The input is taken: what cannot be sent now stays in the outbox for the next call.
        if let Poll::Ready(Err(error)) = this.poll_send(cx) {
            return Poll::Ready(Err(error));
        }
        Poll::Ready(Ok(input.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.poll_send(cx))?;
        Pin::new(&mut this.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(stream) = self.stream.take() {
            self.report = stream.finish(&mut self.out.bytes);
        }
        ready!(self.as_mut().poll_flush(cx))?;
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
