use std::io::{self, Write};

use crate::{Report, Stream};

/// Redacts what is written through it.
///
/// `flush` never releases the held tail, since a secret may be cut there. [`finish`](Self::finish)
/// does, and so does dropping the writer, which cannot report an error.
#[derive(Debug)]
pub struct Writer<W: Write> {
    /// `None` once finished.
    open: Option<(Stream, W)>,
    out: Outbox,
}

/// Clean bytes that the inner writer has not taken yet.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub(crate) bytes: Vec<u8>,
    sent: usize,
}

impl Outbox {
    /// What is left to send. Empties itself when that is nothing.
    pub(crate) fn unsent(&mut self) -> Option<&[u8]> {
        if self.sent == self.bytes.len() {
            self.bytes.clear();
            self.sent = 0;
            return None;
        }
        Some(&self.bytes[self.sent..])
    }

    pub(crate) fn mark_sent(&mut self, len: usize) -> io::Result<()> {
        self.sent += len;
        if len == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(()) }
    }

    fn send(&mut self, to: &mut impl Write) -> io::Result<()> {
        while let Some(bytes) = self.unsent() {
            match to.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => self.mark_sent(result?)?,
            }
        }
        Ok(())
    }
}

impl<W: Write> Writer<W> {
    /// Sends the output of `stream` to `inner`.
    pub fn new(stream: Stream, inner: W) -> Self {
        Self { open: Some((stream, inner)), out: Outbox::default() }
    }

    /// [`Stream::idle`], then a flush.
    ///
    /// # Errors
    ///
    /// Those of the inner writer.
    pub fn idle(&mut self) -> io::Result<()> {
        if let Some((stream, _)) = &mut self.open {
            stream.idle(&mut self.out.bytes);
        }
        self.flush()
    }

    /// Ends the stream and gives back the inner writer.
    ///
    /// # Errors
    ///
    /// Those of the inner writer.
    pub fn finish(mut self) -> io::Result<(W, Report)> {
        self.close()
    }

    fn close(&mut self) -> io::Result<(W, Report)> {
        let (stream, mut inner) = self.open.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let report = stream.finish(&mut self.out.bytes);
        self.out.send(&mut inner)?;
        inner.flush()?;
        Ok((inner, report))
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        let (stream, inner) = self.open.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        self.out.send(inner)?;
        stream.feed(input, &mut self.out.bytes);
        // The input is taken, so a failure must not make the caller write it again. The bytes stay
        // in the outbox, and the next call meets the error.
        let _ = self.out.send(inner);
        Ok(input.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (_, inner) = self.open.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        self.out.send(inner)?;
        inner.flush()
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
