//! The text with white space squeezed out and spellings folded: what the filter reads.

use fearless_simd::{Simd, prelude::*, u8x32};

use crate::window::with_block;

/// Zeros after the end, so that a vector can be stored and a gram loaded anywhere.
const PADDING: usize = 32;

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
    let fold_all = |word: &[u8; 8]| u64::from_le_bytes(word.map(fold));
    match bytes.first_chunk() {
        Some(word) => fold_all(word),
        None => with_block(bytes, 0, fold_all) & ((1 << (8 * bytes.len())) - 1),
    }
}

#[derive(Default)]
pub(super) struct Dense {
    bytes: Vec<u8>,
    len: usize,
    /// Where in the text the first block starts.
    origin: usize,
    blocks: Vec<Block>,
}

/// 32 bytes of the text.
#[derive(Clone, Copy, Default)]
struct Block {
    /// A bit for each byte that was kept.
    kept: u32,
    /// How many were kept before it.
    before: u32,
}

impl Dense {
    #[inline(always)]
    pub(super) fn fill<S: Simd>(&mut self, simd: S, text: &[u8], from: usize) {
        let text = &text[from..];
        if self.bytes.len() < text.len() + PADDING {
            self.bytes.resize(text.len() + PADDING, 0);
        }
        self.blocks.resize(text.len().div_ceil(32), Block::default());
        let (out, mut len) = (&mut self.bytes[..], 0);
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let bytes = with_block::<32, _>(
                text,
                32 * index,
                #[inline(always)]
                |b| u8x32::from_slice(simd, b),
            );
            let keep = bytes.simd_gt(b' ');
            let folded = bytes.simd_eq(b'-').select(u8x32::splat(simd, b'+'), bytes | 0x20);
            let folded = bytes.simd_eq(b'_').select(u8x32::splat(simd, b'/'), folded);
            folded.compress(keep).store_slice(&mut out[len..len + 32]);
            *block = Block { kept: keep.to_bitmask() as u32, before: len as u32 };
            len += block.kept.count_ones() as usize;
        }
        out[len..len + PADDING].fill(0);
        (self.len, self.origin) = (len, from);
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The bytes, and 7 zeros.
    pub(super) fn padded(&self) -> &[u8] {
        &self.bytes[..self.len + 7]
    }

    /// The 8 bytes at `at`.
    #[inline]
    pub(super) fn gram(&self, at: usize) -> u64 {
        with_block(&self.bytes, at, |word| u64::from_le_bytes(*word))
    }

    /// Where the byte at `at` is in the text.
    pub(super) fn position(&self, at: usize) -> usize {
        let index = self.blocks.partition_point(|block| block.before as usize <= at) - 1;
        let Block { mut kept, before } = self.blocks[index];
        for _ in before as usize..at {
            kept &= kept - 1;
        }
        self.origin + 32 * index + kept.trailing_zeros() as usize
    }
}
