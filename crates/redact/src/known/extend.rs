//! Confirms a candidate by comparing a form with the text, outwards from one place in it.

use std::cmp::Reverse;

use super::{
    Index,
    dense::is_space,
    forms::{Form, Spelling},
};
use crate::{
    class::{ANY64, Class, WORD, ends_word},
    findings::{Claim, RELEASABLE, Span},
    mask,
    patterns::is_rule_id,
};

/// The most white space that may break a value.
pub(crate) const MAX_SPACE: usize = 160;
/// A piece does not reach across white space for fewer bytes than this: they match by chance.
pub(crate) const MIN_FRAGMENT: usize = 4;

pub(super) enum Outcome {
    Miss,
    /// More input is needed to tell.
    Wait {
        start: usize,
        firmly: bool,
    },
    Hit(Span),
}

/// How far a comparison in one direction got.
#[derive(Default)]
struct Walk {
    /// Bytes of the form that matched.
    matched: usize,
    /// Bytes of the text that they cover.
    covered: usize,
    /// The text ended before the form did.
    ran_out: bool,
}

impl Walk {
    /// Compares the `expected` bytes with the `text`, both in the order of the walk.
    #[inline]
    fn run(
        mut self,
        form: &Form,
        expected: impl Iterator<Item = u8>,
        mut text: impl Iterator<Item = u8>,
    ) -> Self {
        for expected in expected {
            let (mut space, mut blank, mut wrapped) = (0, false, false);
            let byte = loop {
                match text.next() {
                    Some(byte) if is_space(byte) && space < MAX_SPACE => {
                        space += 1;
                        blank |= matches!(byte, b' ' | b'\t');
                        wrapped |= matches!(byte, b'\n' | b'\r');
                    }
                    Some(byte) => break byte,
                    None => return Self { ran_out: true, ..self },
                }
            };
            if !form.spelling.accepts(expected, byte) || (blank && !wrapped && !form.spaced) {
                break;
            }
            self.matched += 1;
            self.covered += space + 1;
        }
        self
    }
}

/// How much of a piece's cut end, read inwards, is a fragment too short to count and its space.
fn stray(mut end: impl Iterator<Item = u8>) -> usize {
    let fragment = end.by_ref().take(MIN_FRAGMENT).position(is_space);
    fragment.map_or(0, |len| len + 1 + end.take_while(|&b| is_space(b)).count())
}

impl Index {
    /// Compares a form with the text, given that its byte `offset` would be at `at`. Also says how
    /// many of its bytes matched from there on.
    pub(super) fn extend(
        &self,
        form: u32,
        offset: usize,
        text: &[u8],
        at: usize,
        at_end: bool,
    ) -> (Outcome, usize) {
        let form = &self.forms.list[form as usize];
        let (before, after) = self.forms.bytes(form).split_at(offset);
        let same = common_prefix(after, &text[at..]);
        let ahead = Walk { matched: same, covered: same, ..Walk::default() };
        let ahead =
            ahead.run(form, after[same..].iter().copied(), text[at + same..].iter().copied());
        let open = ahead.ran_out && !at_end;
        let reachable = if open { after.len() } else { ahead.matched };
        let needed = form.needed();
        if ahead.matched == 0 || offset + reachable < needed {
            return (Outcome::Miss, 0);
        }
        let behind = if text[..at].ends_with(before) {
            Walk { matched: offset, covered: offset, ..Walk::default() }
        } else {
            Walk::default().run(
                form,
                before.iter().rev().copied(),
                text[..at].iter().rev().copied(),
            )
        };
        let start = at - behind.covered;
        if behind.matched + reachable < needed || (form.word && !ends_word(&text[..start], &WORD)) {
            return (Outcome::Miss, 0);
        }

        let outcome = if open {
            let first = (offset - behind.matched).max(form.public.into());
            let shown = (offset + ahead.matched).saturating_sub(first);
            let secret = form.len().saturating_sub(form.public.into());
            Outcome::Wait { start, firmly: shown > RELEASABLE || 2 * shown > secret }
        } else {
            let len = (behind.matched + ahead.matched) as u16;
            let claim = Claim::Known { len, whole: form.whole, name: Reverse(form.name) };
            let mut span = Span { start, end: at + ahead.covered, claim };
            let piece = text[span.start..span.end].iter().copied();
            if behind.matched < before.len() {
                span.start += stray(piece.clone());
            }
            if ahead.matched < after.len() {
                span.end -= stray(piece.rev());
            }
            self.conclude(form, span, ahead.matched == after.len(), text, at_end)
                .unwrap_or(Outcome::Wait { start, firmly: true })
        };
        (outcome, ahead.matched)
    }

    /// Looks at what surrounds a match, which is `complete` if it reaches the form's end. `None`
    /// if that has not all arrived.
    fn conclude(
        &self,
        form: &Form,
        mut span: Span,
        complete: bool,
        text: &[u8],
        at_end: bool,
    ) -> Option<Outcome> {
        let byte = |at: usize| text.get(at).copied().or(at_end.then_some(b'\n'));
        if form.word && WORD.has(byte(span.end)?) {
            return Some(Outcome::Miss);
        }
        if complete
            && form.spelling == (Spelling::Base64 { ragged: true })
            && ANY64.has(byte(span.end)?)
        {
            span.end += 1;
            for _ in 0..2 {
                span.end += usize::from(byte(span.end)? == b'=');
            }
        }
        // A value such as `password` is also part of masks, which a second pass must leave alone.
        static INSIDE: Class = Class::alnum_and(b"_-.:");
        let longest = mask::OPEN.len() + mask::MAX_LABEL;
        let inside = span.start - INSIDE.suffix(&text[..span.start], longest).len();
        if text[..inside].ends_with(b"[") {
            let rest = &text[inside - 1..];
            let end = inside + INSIDE.run(&rest[1..rest.len().min(longest)]);
            let opens = rest.iter().zip(mask::OPEN).all(|(a, b)| a == b);
            if opens && span.end <= end && byte(end)? == b']' {
                let label = &text[inside - 1 + mask::OPEN.len()..end];
                if self.has_name(label) || is_rule_id(label) {
                    return Some(Outcome::Miss);
                }
            }
        }
        Some(Outcome::Hit(span))
    }
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    8 * words.take_while(|(a, b)| a == b).count()
}
