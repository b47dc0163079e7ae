//! What the rules share: reading a text that may go on, and saying what was found.

use std::ops::Range;

use super::{Policy, header, pem, token, value::Extent};
use crate::{
    class::Class,
    findings::{Claim, Findings},
};

/// A rule's answer, which must not depend on how much of the text has arrived: a rule that would
/// need a byte past the end says [`Stop::More`], and is asked again.
pub(super) type Scan<T> = Result<T, Stop>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Miss,
    More(Hold),
}

/// The text that must not be written while a rule waits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub(super) start: usize,
    /// Silence does not release it.
    pub(super) firmly: bool,
}

impl Hold {
    const NOTHING: Self = Self { start: usize::MAX, firmly: false };

    pub(super) fn apply(self, found: &mut Findings) {
        found.hold(self.start, self.firmly);
    }
}

pub(super) const MORE: Stop = Stop::More(Hold::NOTHING);

pub(super) trait Holding {
    /// If more input is needed, holds the text from `start` on meanwhile.
    fn holding(self, start: usize, firmly: impl FnOnce() -> bool) -> Self;
}

impl<T> Holding for Scan<T> {
    #[inline]
    fn holding(self, start: usize, firmly: impl FnOnce() -> bool) -> Self {
        match self {
            Err(Stop::More(_)) => Err(Stop::More(Hold { start, firmly: firmly() })),
            other => other,
        }
    }
}

#[inline]
pub(super) fn require(condition: bool) -> Scan<()> {
    if condition { Ok(()) } else { Err(Stop::Miss) }
}

#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub(super) start: usize,
    pub(super) end: usize,
    /// `None` to move on without a mask.
    pub(super) claim: Option<Claim>,
    /// How the match goes on at `end`.
    pub(super) rest: Option<Rest>,
}

impl Hit {
    pub(super) fn new(range: Range<usize>, claim: Claim, rest: Option<Rest>) -> Self {
        Self { start: range.start, end: range.end, claim: Some(claim), rest }
    }
}

/// A match that has no bound on its length is followed in steps, so none of it need be kept.
#[derive(Clone, Copy)]
pub(super) enum Rest {
    Token(&'static super::formats::Format),
    Value(Extent, &'static str),
    Cookies { masked: bool },
    Pem(pem::Place),
}

impl Rest {
    pub(super) fn resume(self, input: Input<'_>, from: usize) -> Scan<Hit> {
        let (reach, claim) = match self {
            Self::Cookies { masked } => return header::next_cookie(input, from, masked),
            Self::Pem(place) => return pem::body(input, from, place),
            Self::Token(format) => (token::reach(format, input, from), Claim::Format(format.id)),
            Self::Value(extent, rule) => {
                (extent.reach(input, from, usize::MAX), Claim::Context(rule))
            }
        };
        if reach.end == from {
            return Err(if reach.ended { Stop::Miss } else { MORE }).holding(from, || false);
        }
        Ok(Hit::new(from - 1..reach.end, claim, (!reach.ended).then_some(self)))
    }
}

/// How far a value goes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) end: usize,
    /// It ends there, rather than going on out of sight.
    pub(super) ended: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) text: &'a [u8],
    /// No more will come. The text then reads as if newlines followed it.
    pub(super) at_end: bool,
    pub(super) policy: Policy,
}

impl Input<'_> {
    #[inline]
    pub(super) fn byte(self, at: usize) -> Scan<u8> {
        match self.text.get(at) {
            Some(&byte) => Ok(byte),
            None if self.at_end => Ok(b'\n'),
            None => Err(MORE),
        }
    }

    /// Whether `literal` is at `at`.
    #[inline]
    pub(super) fn has(self, at: usize, literal: &[u8]) -> Scan<bool> {
        for (at, &expected) in (at..).zip(literal) {
            if self.byte(at)? != expected {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where the run of `class` at `at` ends, looking at no more than `max` bytes.
    #[inline]
    pub(super) fn run(self, at: usize, class: &Class, max: usize) -> Scan<usize> {
        let rest = self.text.get(at..).unwrap_or_default();
        let len = class.run(&rest[..rest.len().min(max)]);
        if len == rest.len() && len < max && !self.at_end { Err(MORE) } else { Ok(at + len) }
    }

    /// The byte before `at`; a newline at the start.
    #[inline]
    pub(super) fn before(self, at: usize) -> u8 {
        self.text[..at].last().copied().unwrap_or(b'\n')
    }
}
