use std::{collections::BTreeMap, fmt, time::Duration};

use crate::{Policy, Redactor, known::Effort, masker::Masker, tags::Scrubber};

/// How long input must pause before [`Stream::idle`] is due.
pub const IDLE: Duration = Duration::from_millis(50);

/// One stream of bytes on its way through the tag scrubber and the redactor.
///
/// How the input is cut into chunks does not change the output. Time is linear in the input and
/// memory is bounded. Call [`finish`](Self::finish) at the end, or the held tail is lost.
pub struct Stream {
    redactor: Redactor,
    scrubber: Option<Scrubber>,
    masker: Masker,
}

/// What a stream changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// How many masks were written, by variable name or rule id.
    pub masks: BTreeMap<String, u64>,
    /// How many bytes of tagged spans were dropped.
    pub scrubbed_bytes: u64,
}

/// More values for a stream that is under way.
#[derive(Debug)]
pub struct Lesson(Redactor);

impl Lesson {
    /// Adds the values of `other` and builds their index, unless none is new.
    pub fn of(self, other: &Redactor) -> Option<Self> {
        self.0.extended(other).inspect(|wider| _ = wider.prepare()).map(Self)
    }
}

impl Report {
    /// Whether the output differs from the input.
    pub fn changed(&self) -> bool {
        !self.masks.is_empty() || self.scrubbed_bytes > 0
    }

    /// Adds the counts of another stream.
    pub fn add(&mut self, other: &Self) {
        for (name, count) in &other.masks {
            *self.masks.entry(name.clone()).or_default() += count;
        }
        self.scrubbed_bytes += other.scrubbed_bytes;
    }
}

impl Stream {
    pub(crate) fn new(redactor: Redactor, policy: Policy) -> Self {
        let scrubber = (!redactor.0.tags.is_empty()).then(Scrubber::default);
        Self { redactor, scrubber, masker: Masker::new(policy) }
    }

    pub(crate) fn keeping_tags(self) -> Self {
        Self { scrubber: None, ..self }
    }

    /// Takes the next chunk and appends to `out` all but the tail that may still become a match.
    pub fn feed(&mut self, input: &[u8], out: &mut Vec<u8>) {
        self.push(input, out);
        self.masker.advance(&self.redactor.0, Effort::Exact, out);
    }

    /// As [`feed`](Self::feed), for a caller that has more input at hand: it may hold up to 64 KiB
    /// more, until the next call of another method.
    pub fn push(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let config = &*self.redactor.0;
        let mut next = |bytes: &[u8]| self.masker.push(config, bytes, out);
        match &mut self.scrubber {
            Some(scrubber) => scrubber.push(&config.tags, input, &mut next),
            None => next(input),
        }
    }

    /// The redactor that it is a stream of.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// What this stream knows, to be added to on another thread.
    pub fn lesson(&self) -> Lesson {
        Lesson(self.redactor.clone())
    }

    /// Masks the values of its latest lesson, from what is held back onwards.
    pub fn learn(&mut self, lesson: Lesson) {
        self.redactor = lesson.0;
    }

    /// Whether some input is held back, so that [`idle`](Self::idle) may have work to do.
    pub fn is_holding(&self) -> bool {
        self.masker.is_holding() || self.scrubber.as_ref().is_some_and(Scrubber::is_holding)
    }

    /// Call after [`IDLE`] with no input, so that a prompt does not hang. Releases the held tail if
    /// that shows at most the first 4 bytes, and at most half, of anything that may be a secret.
    /// Matching goes on, so the rest of it is still masked.
    pub fn idle(&mut self, out: &mut Vec<u8>) {
        let config = &*self.redactor.0;
        if let Some(scrubber) = &mut self.scrubber {
            scrubber.idle(&config.tags, &mut |bytes| self.masker.push(config, bytes, out));
        }
        self.masker.advance(config, Effort::Idle, out);
    }

    /// Ends the stream and appends what was held.
    pub fn finish(mut self, out: &mut Vec<u8>) -> Report {
        self.end(out);
        let scrubbed_bytes = self.scrubber.map_or(0, |scrubber| scrubber.dropped);
        let mut report = Report { scrubbed_bytes, ..Report::default() };
        for (claim, count) in self.masker.counts {
            *report.masks.entry(self.redactor.0.label(claim).to_owned()).or_default() += count;
        }
        report
    }

    /// Takes all of the input at once, and returns all of the output.
    pub fn whole(mut self, input: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(input.len());
        self.push(input, &mut out);
        self.end(&mut out);
        out
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        let config = &*self.redactor.0;
        if let Some(scrubber) = &mut self.scrubber {
            scrubber.finish(&config.tags, &mut |bytes| self.masker.push(config, bytes, out));
        }
        self.masker.advance(config, Effort::Last, out);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
