//! A Bloom filter over grams of 4 or 5 bytes, with all 3 of a gram's bits in one word.

use fearless_simd::{Simd, prelude::*, u8x32, u32x8};

use crate::block::Blocks;

/// Odd, with well-mixed bits.
const FIRST: u32 = 0x9e37_79b1;
const SECOND: u32 = 0x85eb_ca6b;

pub(super) struct Filter {
    words: Box<[u32]>,
    /// Which byte the gram's last 4 start at.
    skew: usize,
}

impl Filter {
    /// Room for `count` grams of `len` bytes.
    pub(super) fn new(len: usize, count: usize) -> Self {
        // A big table is pushed out of the cache by the text, which costs more than false hits do.
        let words = (count * 4).clamp(64, 1 << 16).max(count / 2).min(1 << 22).next_power_of_two();
        Self { words: vec![0; words].into(), skew: len - 4 }
    }

    /// The gram's word, and its bits. `suspects` does the same for 8 grams at once.
    #[inline]
    fn locate(&self, gram: u64) -> (usize, u32) {
        let (head, tail) = (gram as u32, (gram >> (8 * self.skew)) as u32);
        let hash = (head.wrapping_mul(FIRST) ^ tail).wrapping_mul(SECOND);
        let other = tail.wrapping_mul(FIRST);
        let bits = [27, 22, 17].map(|shift| 1 << (other >> shift & 31));
        ((hash >> self.shift()) as usize, bits[0] | bits[1] | bits[2])
    }

    #[inline]
    fn shift(&self) -> u32 {
        32 - self.words.len().trailing_zeros()
    }

    pub(super) fn insert(&mut self, gram: u64) {
        let (word, bits) = self.locate(gram);
        self.words[word] |= bits;
    }

    pub(super) fn may_hold(&self, gram: u64) -> bool {
        let (word, bits) = self.locate(gram);
        self.words[word] & bits == bits
    }

    /// Lists each multiple of `stride`, which divides 4, at which `bytes` may have a gram.
    #[inline(always)]
    pub(super) fn suspects<S: Simd>(
        &self,
        simd: S,
        bytes: &[u8],
        stride: usize,
        found: &mut Vec<u32>,
    ) {
        let words = &self.words[..];
        let (shift, skew, one) = (self.shift(), self.skew & 1, u32x8::splat(simd, 1));
        let (mut blocks, mut slots, mut bits) =
            (Blocks::<{ BATCH + 1 }>::of(bytes), [0; BATCH / 4], [0; BATCH / 4]);
        for phase in (0..4).step_by(stride) {
            for base in (phase..bytes.len()).step_by(BATCH) {
                let block = blocks.at(base);
                for at in (0..BATCH).step_by(32) {
                    let head: u32x8<S> = u8x32::from_slice(simd, &block[at..at + 32]).bitcast();
                    let tail: u32x8<S> =
                        u8x32::from_slice(simd, &block[at + skew..][..32]).bitcast();
                    let mixed = (head * FIRST ^ tail) * SECOND;
                    (mixed >> shift).store_slice(&mut slots[at / 4..][..8]);
                    let other = tail * FIRST;
                    (one << (other >> 27) | one << (other >> 22 & 31) | one << (other >> 17 & 31))
                        .store_slice(&mut bits[at / 4..][..8]);
                }
                for eight in (0..BATCH / 4).step_by(8) {
                    for at in eight..eight + 8 {
                        if bits[at] & !words[slots[at] as usize] == 0 {
                            note(found, base + 4 * at);
                        }
                    }
                }
            }
        }
    }
}

/// How many bytes are hashed before their words are looked up.
const BATCH: usize = 256;

#[cold]
#[inline(never)]
fn note(found: &mut Vec<u32>, at: usize) {
    found.push(at as u32);
}
