//! Fixed-size views of a text, for vector code.

use fearless_simd::{Simd, prelude::*, u8x16};

/// Hands out `N` bytes at a time, with zeros in place of those past the end.
pub(crate) struct Blocks<'a, const N: usize> {
    bytes: &'a [u8],
    padded: [u8; N],
}

impl<'a, const N: usize> Blocks<'a, N> {
    #[inline(always)]
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, padded: [0; N] }
    }

    #[inline(always)]
    pub(crate) fn at(&mut self, start: usize) -> &[u8; N] {
        match self.bytes.get(start..start + N).and_then(<[u8]>::as_array) {
            Some(block) => block,
            None => self.last(start),
        }
    }

    #[cold]
    fn last(&mut self, start: usize) -> &[u8; N] {
        let rest = self.bytes.get(start..).unwrap_or_default();
        self.padded = [0; N];
        self.padded[..rest.len()].copy_from_slice(rest);
        &self.padded
    }
}

/// The first 8 of `bytes` as a little-endian number, with zeros for any that are missing.
#[inline]
pub(crate) fn first_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Ones in place of the first `len` bytes of such a number.
#[inline]
pub(crate) fn word_mask(len: usize) -> u64 {
    if len >= 8 { u64::MAX } else { (1 << (8 * len)) - 1 }
}

/// Looks each of the `nibbles` up in `table`.
#[inline(always)]
pub(crate) fn look_up<S: Simd, V>(table: [u8; 16], nibbles: V) -> V
where
    V: SimdBase<S, Block = u8x16<S>, ByteVector = V>,
{
    V::block_splat(u8x16::load_array(nibbles.token(), table)).swizzle_dyn_within_blocks(nibbles)
}
