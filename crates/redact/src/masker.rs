//! The redactor's stream: runs the matchers over a window and writes out what is decided.

use foldhash::HashMap;

use crate::{
    findings::{Claim, Findings, Span},
    known::{self, Effort},
    patterns::{self, Policy},
    redactor::Config,
    window::Window,
};

/// How much input is scanned at a time: small enough for every copy of it to stay in cache.
const BLOCK: usize = 64 << 10;
/// How far a matcher may look behind the position that it resumes at.
const CONTEXT: usize = 192;
/// A masked span's text is kept only while it is at most this long.
pub(crate) const MAX_KEPT: usize = 4096;

pub(crate) struct Masker {
    window: Window,
    known: known::Scanner,
    patterns: patterns::Scanner,
    findings: Findings,
    /// How much of the raw window has been written out or masked.
    written: usize,
    /// Whether the last thing written was a mask.
    after_mask: bool,
    /// Whether the first span has lost its start, for being too long to keep.
    beheaded: bool,
    pub(crate) counts: HashMap<Claim, u64>,
}

impl Masker {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            window: Window::default(),
            known: known::Scanner::default(),
            patterns: patterns::Scanner::new(policy),
            findings: Findings::default(),
            written: 0,
            after_mask: false,
            beheaded: false,
            counts: HashMap::default(),
        }
    }

    /// Takes input, and scans it once there is a block's worth.
    pub(crate) fn push(&mut self, config: &Config, input: &[u8], out: &mut Vec<u8>) {
        for block in input.chunks(BLOCK) {
            self.window.push(block, false);
            if self.window.raw.len() - self.written >= BLOCK {
                self.advance(config, Effort::Quick, out);
            }
        }
    }

    /// Scans what has been pushed and writes what is decided.
    pub(crate) fn advance(&mut self, config: &Config, effort: Effort, out: &mut Vec<u8>) {
        let at_end = effort == Effort::Last;
        if at_end {
            self.window.push(&[], true);
        }
        let Self { window, findings, .. } = self;
        let text = window.text();
        (findings.held, findings.held_firmly) = (text.len(), text.len());
        self.known.scan(config.index(), text, effort, findings);
        // A word may start where a colour code was, or where a known value ends.
        self.patterns.scan(
            text,
            window.cuts.iter().chain(&self.known.ends).copied(),
            at_end,
            findings,
        );
        findings.merge();

        let decided = if effort == Effort::Idle { findings.held_firmly } else { findings.held };
        self.write(config, decided, out);
        if !at_end {
            self.trim();
        }
    }

    /// Whether any input is neither written nor masked yet.
    pub(crate) fn is_holding(&self) -> bool {
        self.written < self.window.raw.len() || self.beheaded
    }

    fn write(&mut self, config: &Config, decided: usize, out: &mut Vec<u8>) {
        let done = self.findings.spans.partition_point(|span| span.end <= decided);
        for index in 0..done {
            self.write_span(config, self.findings.spans[index], out);
        }
        self.findings.spans.drain(..done);

        let open = self.findings.spans.first().copied().filter(|span| span.start < decided);
        if !self.beheaded {
            self.copy_until(self.window.raw_start(open.map_or(decided, |span| span.start)), out);
        }
        if let Some(span) = open
            && (self.beheaded || self.continues_mask(span) || decided - span.start > MAX_KEPT)
        {
            self.beheaded |= !self.continues_mask(span);
            self.written = self.written.max(self.window.raw_end(decided));
        }
    }

    fn write_span(&mut self, config: &Config, span: Span, out: &mut Vec<u8>) {
        let (start, end) = (self.window.raw_start(span.start), self.window.raw_end(span.end));
        let beheaded = std::mem::take(&mut self.beheaded);
        if !beheaded && (end <= self.written || self.continues_mask(span)) {
            self.written = self.written.max(end);
            return;
        }
        let kept = !beheaded && span.end - span.start <= MAX_KEPT;
        let text = if kept { &self.window.text()[span.start..span.end] } else { &[] };
        if !matches!(span.claim, Claim::Known { .. }) && config.is_public(text) {
            return;
        }
        out.extend_from_slice(self.window.raw.get(self.written..start).unwrap_or_default());
        // After a release, the start of the secret has been shown once already.
        let unseen = if start < self.written { &[] } else { text };
        config.mask.write(config.label(span.claim), unseen, out);
        if kept && end - start > text.len() {
            out.extend_from_slice(leading_reset(&self.window.raw[start..end]));
        }
        *self.counts.entry(span.claim).or_default() += 1;
        (self.written, self.after_mask) = (end, true);
    }

    /// Whether `span` extends a mask that silence made us write early.
    fn continues_mask(&self, span: Span) -> bool {
        self.after_mask && self.window.raw_start(span.start) < self.written
    }

    fn copy_until(&mut self, end: usize, out: &mut Vec<u8>) {
        if end > self.written {
            out.extend_from_slice(&self.window.raw[self.written..end]);
            (self.written, self.after_mask) = (end, false);
        }
    }

    /// Forgets the text that no matcher and no mask needs any more.
    fn trim(&mut self) {
        let mut needed = self.findings.held.min(self.known.from).min(self.patterns.from());
        if let Some(span) = self.findings.spans.first()
            && !(self.beheaded || self.continues_mask(*span))
        {
            needed = needed.min(span.start);
        }
        let cut = needed.saturating_sub(CONTEXT);
        self.written -= self.window.trim(cut);
        self.known.shift(cut);
        self.patterns.shift(cut);
        for span in &mut self.findings.spans {
            (span.start, span.end) = (span.start.saturating_sub(cut), span.end - cut);
        }
    }
}

/// If the first colour code inside a masked span is a reset, that code: without it a colour that
/// was switched on before the span would run on.
pub(crate) fn leading_reset(raw: &[u8]) -> &'static [u8] {
    let code = memchr::memchr(0x1b, raw).map_or(&[][..], |at| &raw[at..]);
    let resets: [&[u8]; 4] = [b"\x1b[m", b"\x1b[0m", b"\x1b[00m", b"\x1b[39m"];
    resets.into_iter().find(|reset| code.starts_with(reset)).unwrap_or_default()
}
