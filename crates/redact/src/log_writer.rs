use std::io::{self, Write};

use tracing_subscriber::fmt::MakeWriter;

use crate::Redactor;

/// Redacts each `tracing` event on its way to another `MakeWriter`.
///
/// ```
/// use keyfold_redact::{LogWriter, Redactor};
///
/// let writer = LogWriter::new(Redactor::default(), std::io::stderr);
/// tracing_subscriber::fmt().with_writer(writer).init();
/// ```
#[derive(Clone, Debug)]
pub struct LogWriter<M> {
    redactor: Redactor,
    inner: M,
}

/// One event. It is written in one piece when dropped, so that threads' lines do not mix.
#[derive(Debug)]
pub struct Event<'a, W: Write> {
    redactor: &'a Redactor,
    inner: W,
    text: zeroize::Zeroizing<Vec<u8>>,
}

impl<M> LogWriter<M> {
    /// Sends events through `redactor` to `inner`.
    pub fn new(redactor: Redactor, inner: M) -> Self {
        Self { redactor, inner }
    }

    fn event<W: Write>(&self, inner: W) -> Event<'_, W> {
        Event { redactor: &self.redactor, inner, text: Vec::new().into() }
    }
}

impl<'a, M: MakeWriter<'a>> MakeWriter<'a> for LogWriter<M> {
    type Writer = Event<'a, M::Writer>;

    fn make_writer(&'a self) -> Self::Writer {
        self.event(self.inner.make_writer())
    }

    fn make_writer_for(&'a self, metadata: &tracing::Metadata<'_>) -> Self::Writer {
        self.event(self.inner.make_writer_for(metadata))
    }
}

impl<W: Write> Write for Event<'_, W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        self.text.write(input)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<W: Write> Drop for Event<'_, W> {
    fn drop(&mut self) {
        // A log that cannot be written has nowhere to say so.
        let _ = self.inner.write_all(&self.redactor.redact(&self.text));
    }
}
