//! What one pass of the matchers reports.

use std::{cmp::Reverse, ops::Range};

/// The most of a candidate that silence may release.
pub(crate) const RELEASABLE: usize = 4;

/// Who asks for a mask. When masks merge, the greatest claim names the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Claim {
    /// A rule that goes by the text around a value.
    Context(&'static str),
    /// A token format.
    Format(&'static str),
    /// A known value: the longest match, then a whole value over a part, then the first given.
    Known { len: u16, whole: bool, name: Reverse<u32> },
}

/// Text to mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) claim: Claim,
}

/// The spans found so far, and how much of the text is still undecided.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) spans: Vec<Span>,
    /// Where the first candidate that needs more input starts.
    pub(crate) held: usize,
    /// The same, of those that silence must not release.
    pub(crate) held_firmly: usize,
}

impl Findings {
    pub(crate) fn mask(&mut self, range: Range<usize>, claim: Claim) {
        match self.spans.last_mut() {
            // A match that is found in steps stays one span, which keeps the list nearly sorted.
            Some(last) if last.claim == claim && (last.start..last.end).contains(&range.start) => {
                last.end = last.end.max(range.end);
            }
            _ => self.spans.push(Span { start: range.start, end: range.end, claim }),
        }
    }

    pub(crate) fn hold(&mut self, start: usize, firmly: bool) {
        self.held = self.held.min(start);
        if firmly {
            self.held_firmly = self.held_firmly.min(start);
        }
    }

    /// Sorts the spans and joins those that overlap.
    pub(crate) fn merge(&mut self) {
        self.spans.sort_by_key(|span| span.start);
        self.spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
                kept.claim = kept.claim.max(next.claim);
            }
            overlaps
        });
    }
}
