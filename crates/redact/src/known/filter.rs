//! A Bloom filter over grams of 4 or 5 bytes, with all 3 of a gram's bits in one word.

use fearless_simd::{Simd, mask32x8, prelude::*, u8x32, u32x8};

use crate::block::{Blocks, first_word, look_up};

/// With more grams than this, too many share a bit of the nibble tables.
const FEW: usize = 16;
/// Odd, with well-mixed bits.
const FIRST: u32 = 0x9e37_79b1;
const SECOND: u32 = 0x85eb_ca6b;

pub(super) struct Filter {
    words: Box<[u32]>,
    /// Which byte the gram's last 4 start at.
    skew: usize,
    /// While there are few grams: for each of their first 4 bytes and each low nibble, a bit for
    /// each gram that has it, some grams sharing one.
    nibbles: Option<[[u8; 16]; 4]>,
}

impl Filter {
    /// Room for `count` grams of `len` bytes.
    pub(super) fn new(len: usize, count: usize) -> Self {
        // A big table is pushed out of the cache by the text, which costs more than false hits do.
        let words = (count * 4).clamp(64, 1 << 16).max(count / 2).min(1 << 22).next_power_of_two();
        Self {
            words: vec![0; words].into(),
            skew: len - 4,
            nibbles: (count <= FEW).then_some([[0; 16]; 4]),
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(&*self.words)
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
        for (table, byte) in self.nibbles.iter_mut().flatten().zip(gram.to_le_bytes()) {
            table[usize::from(byte & 15)] |= 1 << (word % 8);
        }
    }

    pub(super) fn may_hold(&self, gram: u64) -> bool {
        let (word, bits) = self.locate(gram);
        self.words[word] & bits == bits
    }

    /// Lists each multiple of `stride`, which is 1, 4 or 8, at which `bytes` may have a gram.
    #[inline(always)]
    pub(super) fn suspects<S: Simd>(
        &self,
        simd: S,
        bytes: &[u8],
        stride: usize,
        found: &mut Vec<u32>,
    ) {
        if let (1, Some(nibbles)) = (stride, self.nibbles) {
            return self.sift(simd, bytes, nibbles, found);
        }
        if stride == 8 {
            return self.probe::<S, 8>(simd, bytes, 0, found);
        }
        for phase in (0..4).step_by(stride) {
            self.probe::<S, 4>(simd, bytes, phase, found);
        }
    }

    /// Tries every byte by table lookups in vectors, which is much cheaper than hashing there.
    #[inline(always)]
    fn sift<S: Simd>(&self, simd: S, bytes: &[u8], nibbles: [[u8; 16]; 4], found: &mut Vec<u32>) {
        let mut blocks = Blocks::<35>::of(bytes);
        for base in (0..bytes.len()).step_by(32) {
            let (block, mut grams) = (blocks.at(base), u8x32::splat(simd, u8::MAX));
            for (at, table) in nibbles.into_iter().enumerate() {
                grams &= look_up(table, u8x32::from_slice(simd, &block[at..at + 32]) & 15);
            }
            let mut hits = !grams.simd_eq(0).to_bitmask() as u32;
            while hits != 0 {
                let at = hits.trailing_zeros() as usize;
                hits &= hits - 1;
                if self.may_hold(first_word(&block[at..])) {
                    note(found, base + at, bytes.len());
                }
            }
        }
    }

    #[inline(always)]
    fn probe<S: Simd, const STEP: usize>(
        &self,
        simd: S,
        bytes: &[u8],
        phase: usize,
        found: &mut Vec<u32>,
    ) {
        let (words, shift, skew) = (&self.words[..], self.shift(), self.skew & 1);
        let (mut blocks, one) = (Blocks::<{ BATCH + 1 }>::of(bytes), u32x8::splat(simd, 1));
        let (mut slots, mut bits) = ([0; BATCH / 4], [0; BATCH / 4]);
        for base in (phase..bytes.len()).step_by(BATCH) {
            let block = blocks.at(base);
            for at in (0..BATCH / STEP).step_by(8) {
                let head = lanes::<S, STEP>(simd, &block[STEP * at..]);
                let tail = lanes::<S, STEP>(simd, &block[STEP * at + skew..]);
                let (hash, other) = (((head * FIRST) ^ tail) * SECOND, tail * FIRST);
                (hash >> shift).store_slice(&mut slots[at..at + 8]);
                (one << (other >> 27) | one << (other >> 22 & 31) | one << (other >> 17 & 31))
                    .store_slice(&mut bits[at..at + 8]);
            }
            for eight in (0..BATCH / STEP).step_by(8) {
                for step in 0..8 {
                    let lane = eight + if STEP == 8 { step % 4 * 2 + step / 4 } else { step };
                    if bits[lane] & !words[slots[lane] as usize] == 0 {
                        note(found, base + STEP * (eight + step), bytes.len());
                    }
                }
            }
        }
    }
}

/// The 4 bytes at each of 8 steps. With steps of 8, the first 4 and the last 4 take turns.
#[inline(always)]
fn lanes<S: Simd, const STEP: usize>(simd: S, bytes: &[u8]) -> u32x8<S> {
    let first: u32x8<S> = u8x32::from_slice(simd, &bytes[..32]).bitcast();
    if STEP == 4 {
        return first;
    }
    let second: u32x8<S> = u8x32::from_slice(simd, &bytes[28..60]).bitcast();
    mask32x8::from_bitmask(simd, 0b1010_1010).select(second, first)
}

/// How many bytes are hashed before their words are looked up.
const BATCH: usize = 256;

#[cold]
#[inline(never)]
fn note(found: &mut Vec<u32>, at: usize, len: usize) {
    // The padding after the text can be a false hit too.
    found.extend((at < len).then_some(at as u32));
}
