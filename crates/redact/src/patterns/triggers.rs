//! The few places where a rule could match. Listing too many only costs time.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*, u64x4};

use super::{
    Policy, heads,
    masks::{Kind, Masks, STRETCH},
    scan::Input,
    syntax::AFTER_NAME,
    token,
};
use crate::{block::Blocks, class::URL64};

/// A position in the text, and two facts about a word that starts there.
#[derive(Clone, Copy)]
pub(super) struct Trigger(u32);

impl Trigger {
    #[inline]
    pub(super) fn new(at: usize, may_be_shape: bool, after_cut: bool) -> Self {
        Self((at as u32) << 2 | u32::from(may_be_shape) << 1 | u32::from(after_cut))
    }

    #[inline]
    pub(super) fn at(self) -> usize {
        (self.0 >> 2) as usize
    }

    /// Whether a format with no prefix could start here.
    #[inline]
    pub(super) fn may_be_shape(self) -> bool {
        self.0 & 2 != 0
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
    /// `:/`, `:\`, `-B` and `S0`.
    pub(super) marks: Vec<Trigger>,
    from: usize,
    groups: Vec<Group>,
}

/// A bit for each of 256 bytes.
#[derive(Clone, Copy, Default)]
struct Group {
    cuts: [u64; 4],
    /// Starts of words with enough token characters ahead.
    starts: [u64; 4],
}

impl Triggers {
    pub(super) fn reset(&mut self, from: usize, end: usize, cuts: impl Iterator<Item = usize>) {
        self.from = from;
        self.words.clear();
        self.names.clear();
        self.marks.clear();
        self.groups.clear();
        self.groups.resize((end - from).div_ceil(256), Group::default());
        for cut in cuts.filter(|cut| (from..end).contains(cut)).map(|cut| cut - from) {
            self.groups[cut / 256].cuts[cut / 64 % 4] |= 1 << (cut % 64);
        }
    }

    #[inline(always)]
    pub(super) fn find<S: Simd>(&mut self, simd: S, input: Input<'_>) {
        let (from, text) = (self.from, &input.text[self.from..]);
        let any_name = if input.policy == Policy::EnvDump { u64::MAX } else { 0 };
        let (mut masks, mut blocks) = (Masks::new(), Blocks::of(text));
        for start in (0..text.len()).step_by(STRETCH) {
            masks.advance(simd, text, start, !input.at_end);
            for index in start / 256..self.groups.len().min((start + STRETCH) / 256) {
                let (base, group) = (256 * index, &mut self.groups[index]);
                let [starts, name_ends, markers] =
                    combine(simd, &masks, index, group.cuts, any_name);
                group.starts = starts;
                let mut prefixed = [0; 4];
                for word in 0..4 {
                    prefixed[word] = heads::among(starts[word], blocks.at(base + 64 * word));
                }
                let all =
                    std::array::from_fn(|word| prefixed[word] | name_ends[word] | markers[word]);
                for_bits(
                    all,
                    base,
                    #[inline(always)]
                    |at| {
                        push_if(has(&prefixed, at), self.word(at, false), &mut self.words);
                        let plain = Trigger::new(from + at, false, false);
                        push_if(
                            has(&name_ends, at) & text.get(at).is_some_and(|&b| AFTER_NAME.has(b)),
                            plain,
                            &mut self.names,
                        );
                        if has(&markers, at) {
                            match text[at..] {
                                [b':', b'/' | b'\\', ..] | [b'-' | b'S', ..] => {
                                    self.marks.push(plain)
                                }
                                _ => self.add_shapes(text, at),
                            }
                        }
                    },
                );
            }
        }
        if !input.at_end {
            // The end may come before a marker, or inside a prefix's first 4 bytes.
            self.add_shapes(text, text.len());
            self.add_words(text.len().saturating_sub(3)..text.len(), false);
        }
    }

    #[inline(always)]
    fn word(&self, at: usize, may_be_shape: bool) -> Trigger {
        Trigger::new(self.from + at, may_be_shape, has(&self.groups[at / 256].cuts, at))
    }

    /// Adds the starts in `range` to the list, in order.
    fn add_words(&mut self, range: Range<usize>, may_be_shape: bool) {
        for at in range {
            if has(&self.groups[at / 256].starts, at) {
                let word = self.word(at, may_be_shape);
                let later = self.words.iter().rev().take_while(|other| other.at() >= word.at());
                let place = self.words.len() - later.count();
                match self.words.get_mut(place) {
                    Some(same) if same.at() == word.at() => same.0 |= word.0,
                    _ => self.words.insert(place, word),
                }
            }
        }
    }

    /// A shape is known by a marker inside it, so its start is looked for backwards.
    fn add_shapes(&mut self, text: &[u8], marker: usize) {
        let end = marker + usize::from(text.get(marker) == Some(&b'Q'));
        let len = URL64.suffix(&text[..end], token::MAX_SHAPE_START).len();
        if token::may_end_shape_start(len, &text[marker..]) {
            self.add_words(end - len..end, true);
        }
    }
}

/// For one group: the starts of words, the ends of names with a keyword, and the markers.
#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    masks: &Masks,
    group: usize,
    cuts: [u64; 4],
    any_name: u64,
) -> [[u64; 4]; 3] {
    let cuts = u64x4::load_array(simd, cuts);
    let alnum = masks.bits(simd, Kind::Alnum, group);
    let name = masks.bits(simd, Kind::Name, group);
    let separator = masks.bits(simd, Kind::Separator, group);

    let escape = masks.bits(simd, Kind::Escape, group);
    let escaped = escape.behind(2)
        | escape.behind(3)
        | escape.behind(4)
        | escape.behind(6)
        | escape.behind(7);
    let twelve = masks.bits(simd, Kind::Token, group).run(1).run(2).run(4).run(4);
    let starts = alnum.this & (!alnum.behind(1) | escaped | cuts) & twelve.this;
    // The later words of identifiers are most of all words, and need more ahead of them.
    let joined = alnum.behind(2) & name.behind(1) & !(alnum.behind(1) | separator.behind(1) | cuts);
    let starts = starts & (!joined | twelve.ahead(token::MIN_JOINED as u32 - 12));

    // Adding a keyword's bit to a name's carries it to the byte after the name. A name that fills a
    // whole word counts as having one.
    let keyword = masks.bits(simd, Kind::Keyword, group);
    let earlier = (keyword.last | any_name | 1) & name.last;
    let carry = (earlier | name.last & !(name.last + earlier)) >> 63;
    let name_ends = (name.this + ((keyword.this | any_name) & name.this | carry)) & !name.this;

    let eight = name.run(1).run(2).run(4);
    let inside = separator.this & eight.behind(8) & eight.ahead(1) & eight.ahead(9);
    let markers = inside | masks.bits(simd, Kind::Pair, group).this;
    [starts.to_array(), name_ends.to_array(), markers.to_array()]
}

#[inline(always)]
fn has(group: &[u64; 4], at: usize) -> bool {
    group[at / 64 % 4] >> (at % 64) & 1 != 0
}

/// `push`, without a branch that cannot be predicted.
#[inline(always)]
fn push_if(wanted: bool, trigger: Trigger, list: &mut Vec<Trigger>) {
    list.push(trigger);
    list.truncate(list.len() - usize::from(!wanted));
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
