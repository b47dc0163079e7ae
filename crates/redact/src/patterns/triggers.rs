//! The few places where a rule could match. Listing too many only costs time.

use fearless_simd::{Simd, prelude::*, u64x4};

use super::{
    Policy, heads,
    masks::{Kind, Masks},
    scan::Input,
    token,
};
use crate::{block::Blocks, class::URL64};

/// A position in the text, and two facts about a word that starts there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Trigger(u32);

impl Trigger {
    #[inline]
    pub(super) fn new(at: usize, may_be_shape: bool, after_cut: bool) -> Self {
        Self((at as u32) << 2 | u32::from(!may_be_shape) << 1 | u32::from(after_cut))
    }

    #[inline]
    pub(super) fn at(self) -> usize {
        (self.0 >> 2) as usize
    }

    /// Whether a format with no prefix could start here.
    #[inline]
    pub(super) fn may_be_shape(self) -> bool {
        self.0 & 2 == 0
    }

    /// Whether a colour code or a known value ends here.
    #[inline]
    pub(super) fn after_cut(self) -> bool {
        self.0 & 1 != 0
    }
}

#[derive(Default)]
pub(super) struct Triggers {
    /// Starts of words that may start a token.
    pub(super) words: Vec<Trigger>,
    /// Ends of names that may hold a keyword.
    pub(super) names: Vec<Trigger>,
    /// `:/`, `-B` and `S0`.
    pub(super) marks: Vec<Trigger>,
    from: usize,
    masks: Masks,
    /// For 256 bytes at a time.
    groups: Vec<Group>,
}

#[derive(Clone, Copy, Default)]
struct Group {
    cuts: [u64; 4],
    /// Starts of words with 12 token characters ahead.
    words: [u64; 4],
    /// Pairs, and separators inside something long.
    markers: [u64; 4],
    name_ends: [u64; 4],
}

impl Triggers {
    pub(super) fn reset(
        &mut self,
        from: usize,
        end: usize,
        gaps: impl Iterator<Item = usize>,
        ends: &[usize],
    ) {
        self.from = from;
        self.words.clear();
        self.names.clear();
        self.marks.clear();
        self.groups.clear();
        self.groups.resize((end - from).div_ceil(256), Group::default());
        let inside = |cut: usize| cut.checked_sub(from).filter(|_| cut < end);
        // Gaps are many and in order: gathering a word's bits here spares reading it back each time.
        let (mut word, mut bits) = (0, 0);
        for cut in gaps.filter_map(inside) {
            (word, bits) = (cut / 64, if cut / 64 == word { bits } else { 0 } | 1 << (cut % 64));
            self.groups[word / 4].cuts[word % 4] = bits;
        }
        for cut in ends.iter().copied().filter_map(inside) {
            self.groups[cut / 256].cuts[cut / 64 % 4] |= 1 << (cut % 64);
        }
    }

    #[inline(always)]
    pub(super) fn find<S: Simd>(&mut self, simd: S, input: Input<'_>) {
        let (from, text) = (self.from, &input.text[self.from..]);
        self.masks.fill(simd, text, !input.at_end);
        self.combine(simd, input.policy);
        let Self { groups, words, names, marks, .. } = self;
        let has = |row: &[u64; 4], at: usize| row[at / 64 % 4] >> (at % 64) & 1 != 0;
        let word = |at: usize, shape: bool| {
            Trigger::new(from + at, shape, has(&groups[at / 256].cuts, at))
        };
        // A shape is known by a marker inside it, so its start is looked for backwards.
        let shapes = |marker: usize, words: &mut Vec<Trigger>| {
            let end = marker + usize::from(text.get(marker) == Some(&b'Q'));
            let run = end - URL64.suffix(&text[..end], token::MAX_SHAPE_START).len()..end;
            if token::may_end_shape_start(run.len(), &text[marker..]) {
                words.extend(
                    run.filter(|&at| has(&groups[at / 256].words, at)).map(|at| word(at, true)),
                );
            }
        };

        let mut blocks = Blocks::of(text);
        for (base, group) in (0..).step_by(256).zip(groups.iter()) {
            let mut prefixed = [0; 4];
            for (index, found) in prefixed.iter_mut().enumerate() {
                *found = heads::among(group.words[index], blocks.at(base + 64 * index));
            }
            for_bits(prefixed, base, |at| words.push(word(at, false)));
            for_bits(group.name_ends, base, |at| names.push(Trigger::new(from + at, false, false)));
            for_bits(group.markers, base, |at| match text[at..] {
                [b':', b'/', ..] | [b'-' | b'S', ..] => {
                    marks.push(Trigger::new(from + at, false, false))
                }
                _ => shapes(at, words),
            });
        }
        names.pop_if(|end| end.at() >= input.text.len());
        if !input.at_end {
            // The end may come before a marker, or inside a prefix's first 4 bytes.
            shapes(text.len(), words);
            let last = text.len().saturating_sub(3)..text.len();
            words.extend(
                last.filter(|&at| has(&groups[at / 256].words, at)).map(|at| word(at, false)),
            );
        }
        words.sort();
        words.dedup_by_key(|trigger| trigger.at());
    }

    #[inline(always)]
    fn combine<S: Simd>(&mut self, simd: S, policy: Policy) {
        let any_name = if policy == Policy::EnvDump { u64::MAX } else { 0 };
        let mut in_name = false;
        for (index, group) in self.groups.iter_mut().enumerate() {
            let alnum = Bits::load(simd, &self.masks, Kind::Alnum, index);
            let escape = Bits::load(simd, &self.masks, Kind::Escape, index);
            let escaped = escape.behind(2) | escape.behind(3) | escape.behind(4) | escape.behind(6);
            let cuts = u64x4::load_array(simd, group.cuts);
            let starts = alnum.this & (!alnum.behind(1) | escaped | cuts);
            let name = Bits::load(simd, &self.masks, Kind::Name, index);
            let separator = Bits::load(simd, &self.masks, Kind::Separator, index);
            // The later words of identifiers are most of all words, and need more ahead of them.
            let joined =
                alnum.behind(2) & name.behind(1) & !(alnum.behind(1) | separator.behind(1) | cuts);
            let twelve =
                Bits::load(simd, &self.masks, Kind::Token, index).run(1).run(2).run(4).run(4);
            group.words =
                (starts & twelve.this & (!joined | twelve.ahead(token::MIN_JOINED as u32 - 12)))
                    .to_array();

            let eight = name.run(1).run(2).run(4);
            let inside = eight.behind(8) & eight.ahead(1) & eight.ahead(9);
            let pair = Bits::load(simd, &self.masks, Kind::Pair, index).this;
            group.markers = (separator.this & inside | pair).to_array();

            // Adding a keyword's bit to a name's carries it to the byte after the name.
            let keywords = &self.masks.row(Kind::Keyword)[4 * index + 1..][..4];
            let names = &self.masks.row(Kind::Name)[4 * index + 1..][..4];
            for ((end, &name), &keyword) in group.name_ends.iter_mut().zip(names).zip(keywords) {
                let sum;
                (sum, in_name) = name.carrying_add((keyword | any_name) & name, in_name);
                *end = sum & !name;
            }
        }
    }
}

/// The bits of 256 bytes, and the same one word earlier and one word later.
#[derive(Clone, Copy)]
struct Bits<S: Simd> {
    last: u64x4<S>,
    this: u64x4<S>,
    next: u64x4<S>,
}

impl<S: Simd> Bits<S> {
    #[inline(always)]
    fn load(simd: S, masks: &Masks, kind: Kind, group: usize) -> Self {
        let words = &masks.row(kind)[4 * group..][..6];
        Self {
            last: u64x4::from_slice(simd, &words[..4]),
            this: u64x4::from_slice(simd, &words[1..5]),
            next: u64x4::from_slice(simd, &words[2..]),
        }
    }

    /// For each byte, the bit of the one `by` before it.
    #[inline(always)]
    fn behind(self, by: u32) -> u64x4<S> {
        self.this << by | self.last >> (64 - by)
    }

    #[inline(always)]
    fn ahead(self, by: u32) -> u64x4<S> {
        self.this >> by | self.next << (64 - by)
    }

    /// Keeps the bits that have another `by` after them, so that runs grow by that much.
    #[inline(always)]
    fn run(self, by: u32) -> Self {
        Self {
            last: self.last & (self.last >> by | self.this << (64 - by)),
            this: self.this & self.ahead(by),
            next: self.next & self.next >> by,
        }
    }
}

/// Calls `each` with the position of every set bit. Most groups have none.
#[inline(always)]
fn for_bits(words: [u64; 4], base: usize, mut each: impl FnMut(usize)) {
    let mut filled =
        (0..4).fold(0u32, |filled, index| filled | u32::from(words[index] != 0) << index);
    while filled != 0 {
        let index = filled.trailing_zeros() as usize % 4;
        filled &= filled - 1;
        let mut bits = words[index];
        while bits != 0 {
            each(base + 64 * index + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}
