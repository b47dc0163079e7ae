//! A Bloom filter over short byte strings, with both of a string's bits in one word.

/// Odd, with well-mixed bits: the fraction of the golden ratio.
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) struct Filter {
    words: Box<[u32]>,
    /// Shifted so that multiplying also drops the bytes past the gram's length.
    multiplier: u64,
}

impl Filter {
    /// Room for `count` grams of `len` bytes.
    pub(super) fn new(len: usize, count: usize) -> Self {
        // Sparse while that is cheap; past the second-level cache, misses cost more than false hits.
        let words = (count * 4).min(count.max(1 << 16)).clamp(64, 1 << 22).next_power_of_two();
        Self { words: vec![0; words].into(), multiplier: MIX << (64 - 8 * len) }
    }

    #[inline(always)]
    fn locate(&self, gram: u64) -> (usize, u32, u32) {
        let hash = gram.wrapping_mul(self.multiplier);
        let word = (hash >> (64 - self.words.len().trailing_zeros())) as usize;
        (word, (hash >> 37) as u32, (hash >> 32) as u32)
    }

    pub(super) fn insert(&mut self, gram: u64) {
        let (word, a, b) = self.locate(gram);
        self.words[word] |= 1u32.wrapping_shl(a) | 1u32.wrapping_shl(b);
    }

    #[inline(always)]
    pub(super) fn may_hold(&self, gram: u64) -> bool {
        let (word, a, b) = self.locate(gram);
        let word = self.words[word];
        word.wrapping_shr(a) & word.wrapping_shr(b) & 1 != 0
    }

    /// Lists each multiple of `STRIDE` at which `bytes` may have one of the grams.
    #[inline(always)]
    pub(super) fn suspects<const STRIDE: usize>(&self, bytes: &[u8], found: &mut Vec<u32>) {
        let mut base = 0;
        while let Some(block) = bytes[base..].first_chunk::<40>() {
            for at in (0..32).step_by(STRIDE) {
                self.check(&block[at..], base + at, found);
            }
            base += 32;
        }
        for at in (base..bytes.len()).step_by(STRIDE) {
            self.check(&bytes[at..], at, found);
        }
    }

    #[inline(always)]
    fn check(&self, bytes: &[u8], at: usize, found: &mut Vec<u32>) {
        if bytes.first_chunk().is_some_and(|gram| self.may_hold(u64::from_le_bytes(*gram))) {
            note(found, at);
        }
    }
}

#[cold]
#[inline(never)]
fn note(found: &mut Vec<u32>, at: usize) {
    found.push(at as u32);
}
