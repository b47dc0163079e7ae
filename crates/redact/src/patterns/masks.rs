//! Sorts the text's bytes into classes, one bit for each byte, with vector table lookups.

use fearless_simd::{Simd, prelude::*, u8x32};

use crate::block::{Blocks, look_up};

/// What a bit says about its byte.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Alnum,
    /// A character of a name.
    Name,
    /// Any character that a token has among its first 12.
    Token,
    /// It may start one of the `KEYWORDS`.
    Keyword,
    /// It may start a written-out escape: `\`, `%`, or the digit and `m` that end a colour code.
    Escape,
    /// It starts one of the `PAIRS`.
    Pair,
    /// `.` or `:`.
    Separator,
}

const KINDS: usize = Kind::Separator as usize + 1;
/// Words of padding after each row, for reading 4 at a time and one ahead.
const PADDING: usize = 5;

/// A row of bits for each kind. Word 0 of a row is empty, and word 1 has the first 64 bytes.
#[derive(Default)]
pub(super) struct Masks {
    bits: Vec<u64>,
    /// How many words of each row the text fills.
    pub(super) words: usize,
}

impl Masks {
    #[inline(always)]
    pub(super) fn row(&self, kind: Kind) -> &[u64] {
        let len = 1 + self.words + PADDING;
        &self.bits[kind as usize * len..][..len]
    }

    /// If `goes_on`, what has not arrived yet reads as more of a name or token.
    #[inline(always)]
    pub(super) fn fill<S: Simd>(&mut self, simd: S, text: &[u8], goes_on: bool) {
        let words = text.len().div_ceil(64);
        let len = 1 + words + PADDING;
        self.words = words;
        self.bits.resize(KINDS * len, 0);
        let mut chunks = self.bits.chunks_exact_mut(len);
        let rows: [&mut [u64]; KINDS] = std::array::from_fn(|_| {
            let row = chunks.next().unwrap_or_default();
            row[0] = 0;
            row[1 + words..].fill(0);
            &mut row[1..][..words]
        });
        let mut blocks = Blocks::<67>::of(text);
        for word in 0..words {
            let block = blocks.at(64 * word);
            let (low, high) = (classify(simd, &block[..35]), classify(simd, &block[32..]));
            for kind in 0..KINDS {
                rows[kind][word] = low[kind] | high[kind] << 32;
            }
        }
        for kind in [Kind::Name, Kind::Token].into_iter().filter(|_| goes_on) {
            let row = &mut self.bits[kind as usize * len + 1 + text.len() / 64..];
            row[0] |= u64::MAX << (text.len() % 64);
            row[1] = u64::MAX;
        }
    }
}

/// Sets of bytes, each all the combinations of some high and some low nibbles. A byte has the bit of
/// its set, and their order makes each class one comparison.
const SETS: [&[u8]; 7] = [
    b":=",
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
    &[b"bear"],
    &[b"sig=", b"ure="],
];

/// From `://`, `-BEGIN`, its base64, and the markers of two shapes. Their second bytes' low nibbles differ.
const PAIRS: [&[u8; 2]; 5] = [b":/", b"-B", b"S0", b"Q~", b"ZD"];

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

/// For a high nibble: every bit if letters have it.
const LETTER_ROWS: [u8; 16] = [0, 0, 0, 0, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0, 0, 0];

#[inline(always)]
fn classify<S: Simd>(simd: S, block: &[u8]) -> [u64; KINDS] {
    let a = u8x32::from_slice(simd, &block[..32]);
    let b = u8x32::from_slice(simd, &block[1..33]);
    let c = u8x32::from_slice(simd, &block[2..34]);
    let d = u8x32::from_slice(simd, &block[3..35]);
    let (low, high, next) = (a & 15, a >> 4, b & 15);
    let sets = look_up(const { set_table(0) }, low) & look_up(const { set_table(4) }, high);
    let sets = sets.cast_signed();
    let keyword = look_up(LETTER_ROWS, high)
        & look_up(const { keyword_table(0) }, low)
        & look_up(const { keyword_table(1) }, next)
        & look_up(const { keyword_table(2) }, c & 15)
        & look_up(const { keyword_table(3) }, d & 15);
    let colour_end = sets.simd_eq(DIGIT) & b.simd_eq(b'm');
    let pair = look_up(const { exact_table(&PAIRS, 0) }, next).simd_eq(a)
        & look_up(const { exact_table(&PAIRS, 1) }, next).simd_eq(b);
    [
        sets.simd_gt(DIGIT - 1).to_bitmask(),
        sets.simd_gt(DASH - 1).to_bitmask(),
        (sets.simd_gt(0) | a.simd_eq(b'~')).to_bitmask(),
        keyword.simd_eq(0).to_bitmask() ^ 0xffff_ffff,
        (look_up(const { exact_table(&[b"\\", b"%"], 0) }, low).simd_eq(a) | colour_end)
            .to_bitmask(),
        pair.to_bitmask(),
        look_up(const { exact_table(&[b".", b":"], 0) }, low).simd_eq(a).to_bitmask(),
    ]
}
