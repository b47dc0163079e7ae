use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use zeroize::Zeroizing;

use crate::known::Spelling;

/// Finds forms by `GRAM` bytes from their middle, which no vendor's prefix gives away. The text is
/// sampled at every `STRIDE`th byte.
pub(super) struct Anchors<const GRAM: usize, const STRIDE: usize> {
    seed: u64,
    bitmap: Vec<u64>,
    /// Sorted: a gram, its form, and where it is in that.
    grams: Zeroizing<Vec<(u64, u32, u16)>>,
}

impl<const GRAM: usize, const STRIDE: usize> Anchors<GRAM, STRIDE> {
    pub(super) const SHORTEST: usize = GRAM + STRIDE - 1;

    pub(super) fn new<'a>(forms: impl Iterator<Item = (u32, &'a [u8], Spelling)> + Clone) -> Self {
        let mut grams = Zeroizing::new(Vec::with_capacity(2 * STRIDE * forms.clone().count()));
        for (form, bytes, spelling) in forms {
            let middle = (bytes.len() - Self::SHORTEST) / 2;
            for at in middle..middle + STRIDE {
                let gram: [u8; GRAM] = std::array::from_fn(|index| bytes[at + index]);
                let url_safe = gram.map(|byte| match (spelling, byte) {
                    (Spelling::Base64 { .. }, b'+') => b'-',
                    (Spelling::Base64 { .. }, b'/') => b'_',
                    _ => byte,
                });
                grams.extend([gram, url_safe].map(|gram| (Self::gram(&gram), form, at as u16)));
            }
        }
        grams.sort_unstable();
        grams.dedup();
        let bitmap = vec![0; (4 * grams.len()).next_power_of_two()];
        let mut anchors = Self { seed: RandomState::default().hash_one(0) | 1, bitmap, grams };
        for index in 0..anchors.grams.len() {
            let (word, bit) = anchors.place(anchors.grams[index].0);
            anchors.bitmap[word] |= bit;
        }
        anchors
    }

    /// The same in either letter case.
    #[inline]
    fn gram(bytes: &[u8]) -> u64 {
        let mut word = [0; 8];
        word[..GRAM].copy_from_slice(&bytes[..GRAM]);
        u64::from_le_bytes(word) | 0x2020_2020_2020_2020
    }

    #[inline]
    fn place(&self, gram: u64) -> (usize, u64) {
        let hash = gram.wrapping_mul(self.seed).swap_bytes();
        ((hash >> 6) as usize & (self.bitmap.len() - 1), 1 << (hash & 63))
    }

    /// Gives each form that may be in `text`, and where it would start.
    pub(super) fn scan(&self, text: &[u8], mut found: impl FnMut(usize, usize)) {
        if self.grams.is_empty() {
            return;
        }
        for (at, window) in text.windows(GRAM).enumerate().step_by(STRIDE) {
            let gram = Self::gram(window);
            let (word, bit) = self.place(gram);
            if self.bitmap[word] & bit != 0 {
                let first = self.grams.partition_point(|one| one.0 < gram);
                for &(_, form, offset) in self.grams[first..].iter().take_while(|one| one.0 == gram)
                {
                    at.checked_sub(offset.into()).inspect(|&start| found(form as usize, start));
                }
            }
        }
    }
}
