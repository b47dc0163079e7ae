//! The text with white space squeezed out and spellings folded: what the filter reads.

use fearless_simd::{Simd, prelude::*, u8x32, u8x64};

use crate::{
    block::{Blocks, first_word, word_mask},
    squeeze::{REACH, origin, squeeze},
};

/// Room after the end, so that a block can be stored and a gram loaded anywhere.
const PADDING: usize = REACH;

/// White space and control characters, which may break a value without hiding it.
#[inline]
pub(super) fn is_space(byte: u8) -> bool {
    byte <= b' '
}

/// Makes the two cases of hex, and the two alphabets of base64, the same.
#[inline]
pub(super) fn fold(byte: u8) -> u8 {
    match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => byte | 0x20,
    }
}

/// The first 8 of `bytes`, folded, with zeros for any that are missing.
#[inline]
pub(super) fn gram_of(bytes: &[u8]) -> u64 {
    const EACH: u64 = u64::MAX / 255;
    let word = first_word(bytes);
    // 1 in each byte that equals `byte`.
    let equal = |byte: u8| {
        let differs = word ^ (EACH * u64::from(byte));
        !(((differs & (EACH * 0x7f)) + EACH * 0x7f) | differs) >> 7 & EACH
    };
    let change = |byte: u8| equal(byte) * u64::from((byte | 0x20) ^ fold(byte));
    ((word | (EACH * 0x20)) ^ change(b'-') ^ change(b'_')) & word_mask(bytes.len())
}

#[derive(Default)]
pub(super) struct Dense {
    bytes: Vec<u8>,
    len: usize,
    /// Where in the text the first block starts.
    origin: usize,
    blocks: Vec<Block>,
}

/// 64 bytes of the text.
#[derive(Clone, Copy, Default)]
struct Block {
    /// A bit for each byte that was kept.
    kept: u64,
    /// How many were kept before it.
    before: usize,
}

impl Dense {
    #[inline(always)]
    pub(super) fn fill<S: Simd>(&mut self, simd: S, text: &[u8], from: usize) {
        let text = &text[from..];
        if self.bytes.len() < text.len() + PADDING {
            self.bytes.resize(text.len() + PADDING, 0);
        }
        self.blocks.resize(text.len().div_ceil(64), Block::default());
        let (out, mut len) = (&mut self.bytes[..], 0);
        let mut source = Blocks::of(text);
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let bytes = source.at(64 * index);
            let kept = !u8x64::from_slice(simd, &bytes[..64]).simd_le(b' ').to_bitmask();
            squeeze(simd, bytes, kept, &mut out[len..]);
            *block = Block { kept, before: len };
            len += kept.count_ones() as usize;
        }
        for chunk in out[..len.next_multiple_of(32)].as_chunks_mut::<32>().0 {
            let bytes = u8x32::load_array_ref(simd, chunk);
            let folded = bytes.simd_eq(b'-').select(u8x32::splat(simd, b'+'), bytes | 0x20);
            bytes.simd_eq(b'_').select(u8x32::splat(simd, b'/'), folded).store_array(chunk);
        }
        out[len..len + 8].fill(0);
        (self.len, self.origin) = (len, from);
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The 8 bytes at `at`.
    #[inline]
    pub(super) fn gram(&self, at: usize) -> u64 {
        first_word(&self.bytes[at..])
    }

    /// Where the byte at `at` is in the text. `hint` remembers the block, for the next call.
    #[inline(always)]
    pub(super) fn position(&self, at: usize, hint: &mut usize) -> usize {
        *hint -= self.blocks[1..=*hint].iter().rev().take_while(|block| block.before > at).count();
        *hint += self.blocks[*hint + 1..].iter().take_while(|block| block.before <= at).count();
        let Block { kept, before } = self.blocks[*hint];
        self.origin + 64 * *hint + origin(kept, at - before)
    }
}
