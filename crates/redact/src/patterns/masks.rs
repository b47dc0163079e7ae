//! Sorts the text's bytes into classes, one bit for each byte, with vector table lookups.

use fearless_simd::{Simd, prelude::*, u8x32, u32x8, u64x4};

use crate::block::{Blocks, look_up};

/// What a bit says about its byte.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Alnum,
    /// A character of a name.
    Name,
    /// Any character that a token has among its first 12, and a few more.
    Token,
    /// It may start one of the `KEYWORDS`.
    Keyword,
    /// It may start a written-out escape: `\`, `%` or `[`.
    Escape,
    /// It starts one of the `PAIRS`.
    Pair,
    /// `.` or `:`.
    Separator,
}

const KINDS: usize = Kind::Separator as usize + 1;
/// How many bytes are sorted at a time: few enough for them to stay in the first-level cache.
pub(super) const STRETCH: usize = 4096;
const HALVES: usize = STRETCH / 32;

/// A row of bits for each kind, for a stretch of the text and 64 bytes on either side of it.
pub(super) struct Masks([[u32; HALVES + 4]; KINDS]);

impl Masks {
    pub(super) fn new() -> Self {
        Self([[0; _]; _])
    }

    /// Moves on to the stretch at `start`. If the text `goes_on`, what has not arrived yet reads as
    /// more of a name or token.
    #[inline(always)]
    pub(super) fn advance<S: Simd>(&mut self, simd: S, text: &[u8], start: usize, goes_on: bool) {
        let (mut blocks, left) = (Blocks::<35>::of(text), text.len() - start);
        let known = if start == 0 { 2 } else { 4 };
        let (filled, needed) = (2 + left.div_ceil(32), 4 + 8 * left.div_ceil(256));
        for row in self.0.iter_mut().filter(|_| start > 0) {
            row.copy_within(HALVES.., 0);
        }
        for half in known..filled.min(HALVES + 4) {
            let block = blocks.at(start + 32 * (half - 2));
            self.put(half, classes(simd, block));
            self.put(half, sequences(simd, block));
        }
        for half in 2 + left / 32..needed.min(HALVES + 4) {
            let missing = u32::MAX << left.saturating_sub(32 * (half - 2));
            for (kind, row) in self.0.iter_mut().enumerate() {
                let open = goes_on && (kind == Kind::Name as usize || kind == Kind::Token as usize);
                row[half] = if open { row[half] | missing } else { row[half] & !missing };
            }
        }
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, half: usize, found: [(Kind, u64); N]) {
        for (kind, bits) in found {
            self.0[kind as usize][half] = bits as u32;
        }
    }

    /// The bits of the stretch's `group` of 256 bytes.
    #[inline(always)]
    pub(super) fn bits<S: Simd>(&self, simd: S, kind: Kind, group: usize) -> Bits<S> {
        let halves = &self.0[kind as usize][8 * (group % (STRETCH / 256))..][..12];
        Bits {
            last: u32x8::from_slice(simd, &halves[..8]).bitcast(),
            this: u32x8::from_slice(simd, &halves[2..10]).bitcast(),
            next: u32x8::from_slice(simd, &halves[4..]).bitcast(),
        }
    }
}

/// The bits of 256 bytes, and the same one word earlier and one word later.
#[derive(Clone, Copy)]
pub(super) struct Bits<S: Simd> {
    pub(super) last: u64x4<S>,
    pub(super) this: u64x4<S>,
    next: u64x4<S>,
}

impl<S: Simd> Bits<S> {
    /// For each byte, the bit of the one `by` before it.
    #[inline(always)]
    pub(super) fn behind(self, by: u32) -> u64x4<S> {
        self.this << by | self.last >> (64 - by)
    }

    #[inline(always)]
    pub(super) fn ahead(self, by: u32) -> u64x4<S> {
        self.this >> by | self.next << (64 - by)
    }

    /// Keeps the bits that have another `by` after them, so that runs grow by that much.
    #[inline(always)]
    pub(super) fn run(self, by: u32) -> Self {
        Self {
            last: self.last & (self.last >> by | self.this << (64 - by)),
            this: self.this & self.ahead(by),
            next: self.next & self.next >> by,
        }
    }
}

/// Sets of bytes, each all the combinations of some high and some low nibbles. A byte has the bit of
/// its set, and their order makes each class one comparison.
const SETS: [&[u8]; 7] = [
    b":=>z}~",
    b"%+/",
    b"-.",
    b"_",
    b"0123456789",
    b"ABCDEFGHIJKLMNOabcdefghijklmno",
    b"PQRSTUVWXYZpqrstuvwxyz",
];
const DASH: i8 = 1 << 2;
const DIGIT: i8 = 1 << 4;

/// Every word that gives a name a meaning in text has one of these. Only low nibbles are compared,
/// which ignores case; `?` is any byte. The words of one row share a bit.
const KEYWORDS: [&[&[u8; 4]]; 8] = [
    &[b"key?"],
    &[b"toke"],
    &[b"cred", b"cret"],
    &[b"pass"],
    &[b"pw??"],
    &[b"auth", b"cook"],
    &[b"arer"],
    &[b"sig=", b"ure="],
];

/// From `://` plain and escaped, `-BEGIN`, its base64, and the markers of two shapes. Their second bytes' low nibbles differ.
const PAIRS: [&[u8; 2]; 6] = [b":/", b":\\", b"-B", b"S0", b"Q~", b"ZD"];

const fn set_table(shift: u8) -> [u8; 16] {
    let mut table = [0; 16];
    let mut set = 0;
    while set < SETS.len() {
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

/// For each low nibble, `offset` of the one of `groups` whose last byte has it.
const fn exact_table<const N: usize>(groups: &[&[u8; N]], offset: usize) -> [u8; 16] {
    // No byte equals the filler that its own low nibble picks.
    let mut table = [0; 16];
    table[0] = 1;
    let mut i = 0;
    while i < groups.len() {
        table[groups[i][N - 1] as usize & 15] = groups[i][offset];
        i += 1;
    }
    table
}

/// The kinds that depend on one byte.
#[inline(always)]
fn classes<S: Simd>(simd: S, block: &[u8; 35]) -> [(Kind, u64); 5] {
    let bytes = u8x32::from_slice(simd, &block[..32]);
    let low = bytes & 15;
    let sets = look_up(const { set_table(0) }, low) & look_up(const { set_table(4) }, bytes >> 4);
    let escapes = look_up(const { exact_table(&[b"\\", b"%", b"["], 0) }, low);
    let separators = look_up(const { exact_table(&[b".", b":"], 0) }, low);
    [
        (Kind::Alnum, sets.cast_signed().simd_gt(DIGIT - 1).to_bitmask()),
        (Kind::Name, sets.cast_signed().simd_gt(DASH - 1).to_bitmask()),
        (Kind::Token, sets.cast_signed().simd_gt(0).to_bitmask()),
        (Kind::Escape, escapes.simd_eq(bytes).to_bitmask()),
        (Kind::Separator, separators.simd_eq(bytes).to_bitmask()),
    ]
}

/// The kinds that depend on the bytes that follow.
#[inline(always)]
fn sequences<S: Simd>(simd: S, block: &[u8; 35]) -> [(Kind, u64); 2] {
    let a = u8x32::from_slice(simd, &block[..32]);
    let b = u8x32::from_slice(simd, &block[1..33]);
    let c = u8x32::from_slice(simd, &block[2..34]);
    let d = u8x32::from_slice(simd, &block[3..35]);
    let keyword = look_up(const { keyword_table(0) }, a & 15)
        & look_up(const { keyword_table(1) }, b & 15)
        & look_up(const { keyword_table(2) }, c & 15)
        & look_up(const { keyword_table(3) }, d & 15);
    // Digits share their low nibbles with letters, and numbers are common.
    let keyword = a.cast_signed().simd_gt(0x40) & !keyword.simd_eq(0);
    let pair = look_up(const { exact_table(&PAIRS, 0) }, b & 15).simd_eq(a)
        & look_up(const { exact_table(&PAIRS, 1) }, b & 15).simd_eq(b);
    [(Kind::Keyword, keyword.to_bitmask()), (Kind::Pair, pair.to_bitmask())]
}
