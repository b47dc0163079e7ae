//! The vector pass: the few places where a rule could match. Listing too many only costs time.

use fearless_simd::{Simd, prelude::*, u8x16, u8x64};

use super::{Policy, scan::Input};
use crate::window::with_block;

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
    /// `://` and `--B`.
    pub(super) marks: Vec<Trigger>,
    from: usize,
    cuts: Vec<u64>,
}

/// One bit for each of 64 bytes.
#[derive(Clone, Copy, Default)]
struct Masks {
    digit: u64,
    alnum: u64,
    name: u64,
    /// Any character that a token has among its first 12.
    token: u64,
    /// `\`, `%` and `~`.
    escape: u64,
    /// The `m` that ends a colour code.
    m: u64,
    keyword: u64,
    mark: u64,
}

impl Triggers {
    pub(super) fn reset(&mut self, from: usize, end: usize, cuts: impl Iterator<Item = usize>) {
        self.from = from;
        self.words.clear();
        self.names.clear();
        self.marks.clear();
        self.cuts.clear();
        for cut in cuts.filter(|cut| (from..end).contains(cut)) {
            if self.cuts.is_empty() {
                self.cuts.resize((end - from).div_ceil(64), 0);
            }
            self.cuts[(cut - from) / 64] |= 1 << ((cut - from) % 64);
        }
    }

    #[inline(always)]
    pub(super) fn find<S: Simd>(&mut self, simd: S, input: Input<'_>) {
        let text = &input.text[self.from..];
        let any_name = if input.policy == Policy::EnvDump { u64::MAX } else { 0 };
        let (mut last, mut this) = (Masks::default(), Masks::default());
        let mut in_name = false;
        for index in 0..=text.len().div_ceil(64) {
            let mut next = with_block(
                text,
                64 * index,
                #[inline(always)]
                |block| masks(simd, block),
            );
            let inside = below(text.len().saturating_sub(64 * index));
            if !input.at_end {
                // What has not arrived yet may be anything.
                next.digit |= !inside;
                next.name |= !inside;
                next.token |= !inside;
            }
            if let Some(index) = index.checked_sub(1) {
                let base = self.from + 64 * index;
                let cuts = self.cuts.get(index).copied().unwrap_or(0);
                let (words, shapes) = words(&last, &this, &next, cuts);
                for_bits(words, |bit| {
                    let (shape, cut) = (shapes >> bit & 1 != 0, cuts >> bit & 1 != 0);
                    self.words.push(Trigger::new(base + bit, shape, cut));
                });

                // Adding a keyword's bit to a name's carries it to the byte after the name.
                let keywords = (this.keyword & !this.digit | any_name) & this.name;
                let sum;
                (sum, in_name) = this.name.carrying_add(keywords, in_name);
                let ends = sum & !this.name & below(text.len() - 64 * index);
                for_bits(ends, |bit| self.names.push(Trigger::new(base + bit, false, false)));
                for_bits(this.mark, |bit| self.marks.push(Trigger::new(base + bit, false, false)));
            }
            (last, this) = (this, next);
        }
    }
}

/// The starts of words with 12 token characters ahead, and those of them that may start a shape.
#[inline(always)]
fn words(last: &Masks, this: &Masks, next: &Masks, cuts: u64) -> (u64, u64) {
    let after = |this: u64, last: u64, by: u32| this << by | last >> (64 - by);
    let escape = |by| after(this.escape, last.escape, by);
    let colour = after(this.m, last.m, 1) & after(this.digit, last.digit, 2);
    let breaks = !after(this.alnum, last.alnum, 1) | cuts | colour;
    let starts = this.alnum & (breaks | escape(2) | escape(3) | escape(4) | escape(6));

    let ahead = |this: u64, next: u64| u128::from(next) << 64 | u128::from(this);
    let eight = |run: u128| {
        let two = run & run >> 1;
        let four = two & two >> 2;
        four & four >> 4
    };
    let token = eight(ahead(this.token, next.token));
    let name = eight(ahead(this.name, next.name));
    let digits = eight(ahead(this.digit, next.digit));
    let tilde = ahead(this.escape, next.escape);
    let shapes =
        name & name >> 8 & name >> 16 | digits | tilde >> 2 | tilde >> 3 | tilde >> 4 | tilde >> 5;
    (starts & (token & token >> 4) as u64, shapes as u64)
}

#[inline(always)]
fn below(len: usize) -> u64 {
    if len >= 64 { u64::MAX } else { (1 << len) - 1 }
}

#[inline(always)]
fn for_bits(mut bits: u64, mut each: impl FnMut(usize)) {
    while bits != 0 {
        each(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

/// Eight sets of bytes, each all the combinations of some high and some low nibbles.
const SETS: [&[u8]; 8] = [
    b"0123456789",
    b"ABCDEFGHIJKLMNOabcdefghijklmno",
    b"PQRSTUVWXYZpqrstuvwxyz",
    b"-.",
    b"_",
    b"%+/",
    b":=",
    b"~",
];
const DIGIT: u8 = 0b1;
const ALNUM: u8 = 0b111;
const NAME: u8 = 0b1_1111;

/// Every word that gives a name a meaning in text has one of these. Only low nibbles are compared,
/// which ignores case; `?` is any byte. The words of one row share a bit.
const KEYWORDS: [&[&[u8; 4]]; 8] = [
    &[b"key?"],
    &[b"toke"],
    &[b"cred", b"cret"],
    &[b"pass"],
    &[b"pw??"],
    &[b"auth", b"cook"],
    &[b"bear"],
    &[b"sig=", b"ure="],
];

const fn set_table(shift: u8) -> [u8; 16] {
    let mut table = [0; 16];
    let mut set = 0;
    while set < 8 {
        let mut i = 0;
        while i < SETS[set].len() {
            table[(SETS[set][i] >> shift & 15) as usize] |= 1 << set;
            i += 1;
        }
        set += 1;
    }
    table
}

const fn keyword_table(offset: usize) -> [u8; 16] {
    let mut table = [0; 16];
    let mut cell = 0;
    while cell < 8 * 16 {
        let (row, nibble) = (cell / 16, cell % 16);
        let mut i = 0;
        while i < KEYWORDS[row].len() {
            let byte = KEYWORDS[row][i][offset];
            if byte == b'?' || byte as usize & 15 == nibble {
                table[nibble] |= 1 << row;
            }
            i += 1;
        }
        cell += 1;
    }
    table
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, table: [u8; 16], nibbles: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::load_array(simd, table)).swizzle_dyn_within_blocks(nibbles)
}

#[inline(always)]
fn any_of<S: Simd>(bytes: u8x64<S>, bits: u8) -> u64 {
    !(bytes & bits).simd_eq(0).to_bitmask()
}

#[inline(always)]
fn masks<S: Simd>(simd: S, block: &[u8; 67]) -> Masks {
    let a = u8x64::from_slice(simd, &block[..64]);
    let b = u8x64::from_slice(simd, &block[1..65]);
    let c = u8x64::from_slice(simd, &block[2..66]);
    let d = u8x64::from_slice(simd, &block[3..]);
    let sets = look_up(simd, const { set_table(0) }, a & 15)
        & look_up(simd, const { set_table(4) }, a >> 4);
    let keyword = look_up(simd, const { keyword_table(0) }, a & 15)
        & look_up(simd, const { keyword_table(1) }, b & 15)
        & look_up(simd, const { keyword_table(2) }, c & 15)
        & look_up(simd, const { keyword_table(3) }, d & 15);
    let url = a.simd_eq(b':') & b.simd_eq(b'/') & c.simd_eq(b'/');
    let pem = a.simd_eq(b'-') & b.simd_eq(b'-') & c.simd_eq(b'B');
    Masks {
        digit: any_of(sets, DIGIT),
        alnum: any_of(sets, ALNUM),
        name: any_of(sets, NAME),
        token: any_of(sets, u8::MAX),
        escape: (a.simd_eq(b'\\') | a.simd_eq(b'%') | a.simd_eq(b'~')).to_bitmask(),
        m: a.simd_eq(b'm').to_bitmask(),
        keyword: any_of(keyword, u8::MAX),
        mark: (url | pem).to_bitmask(),
    }
}
