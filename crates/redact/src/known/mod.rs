//! Finds known values, in all their forms, however they are wrapped.
//!
//! White space is squeezed out of the text, a filter picks the few places where an anchor (a few
//! bytes of a form) may be, and each anchor is extended both ways against the text itself.

mod dense;
mod escapes;
mod extend;
mod filter;
mod forms;
mod index;
mod parts;
mod tails;

use fearless_simd::{Level, Simd, dispatch};

#[cfg(any(test, fuzzing))]
pub(crate) use self::extend::{MAX_SPACE, MIN_FRAGMENT};
use self::{dense::Dense, extend::Outcome};
pub(crate) use self::{
    forms::{Form, Forms, MAX_SLICE, Spelling},
    index::{Index, Secrets},
};
use crate::findings::Findings;

/// The shortest value that is masked.
pub const MIN_LEN: usize = 4;
/// A value shorter than this is masked only as a whole word.
pub(crate) const SHORT_LEN: usize = 8;
/// The shortest cut-off piece of a random-looking value that is masked.
pub(crate) const MIN_PIECE: usize = 20;

/// How hard a pass tries to hold back no more than it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// More input is at hand: hold any tail too short to have shown its anchor.
    Quick,
    /// Hold only a tail that really starts a form.
    Exact,
    /// Also find out whether silence may release it.
    Idle,
    /// No more input will come.
    Last,
}

#[derive(Default)]
pub(crate) struct Scanner {
    /// Where the next pass starts.
    pub(crate) from: usize,
    /// Where the recent matches end.
    pub(crate) ends: Vec<usize>,
    dense: Dense,
    suspects: Vec<u32>,
}

impl Scanner {
    pub(crate) fn scan(
        &mut self,
        index: &Index,
        text: &[u8],
        effort: Effort,
        found: &mut Findings,
    ) {
        if index.forms.list.is_empty() {
            self.from = text.len();
            return;
        }
        let first_new = found.spans.len();
        dispatch!(Level::new(), simd => self.find(simd, index, text, effort == Effort::Last, found));
        if effort != Effort::Last {
            tails::hold(index, &self.dense, text, effort, found);
        }
        self.ends.extend(found.spans[first_new..].iter().map(|span| span.end));
        self.from = found.held.max(self.from);
    }

    #[inline(always)]
    fn find<S: Simd>(
        &mut self,
        simd: S,
        index: &Index,
        text: &[u8],
        at_end: bool,
        found: &mut Findings,
    ) {
        let Self { dense, suspects, from, .. } = self;
        dense.fill(simd, text, *from);
        for tier in index.tiers() {
            suspects.clear();
            tier.suspects(simd, dense.bytes(), suspects);
            // A long form has many anchors: one extension settles all those of an occurrence.
            let (mut settled, mut settled_until, mut block) = ((0, 0), 0, 0);
            for at in
                suspects.iter().flat_map(|&suspect| tier.anchor_starts(suspect as usize, dense))
            {
                for anchor in
                    tier.anchors(u128::from(dense.gram(at + 8)) << 64 | u128::from(dense.gram(at)))
                {
                    let occurrence = (anchor.form, at.wrapping_sub(anchor.offset()));
                    if occurrence == settled && at < settled_until {
                        continue;
                    }
                    let position = dense.position(at, &mut block);
                    let (outcome, reached) =
                        index.extend(anchor.form, anchor.offset(), text, position, at_end);
                    match outcome {
                        Outcome::Miss => continue,
                        Outcome::Wait { start, firmly } => found.hold(start, firmly),
                        Outcome::Hit(span) => found.spans.push(span),
                    }
                    (settled, settled_until) = (occurrence, at + reached);
                }
            }
        }
    }

    pub(crate) fn shift(&mut self, by: usize) {
        self.from -= by;
        self.ends.retain(|&end| end >= by);
        self.ends.iter_mut().for_each(|end| *end -= by);
        self.ends.sort_unstable();
        self.ends.dedup();
    }
}
