//! Recognising a removed value, of which only a fingerprint and a length are kept.

use std::collections::{BTreeSet, HashSet};

use keyfold_core::Secret;
use zeroize::Zeroizing;

use crate::{Fingerprint, Suppression};

/// A shorter value may be part of another by chance.
const MIN_EMBEDDED: usize = 16;

/// All that was removed from one profile.
#[derive(Clone, Debug, Default)]
pub struct Removed {
    fingerprints: HashSet<Fingerprint>,
    lengths: BTreeSet<usize>,
}

impl Removed {
    pub(crate) fn new(suppressed: &[Suppression]) -> Self {
        Self {
            fingerprints: suppressed.iter().flat_map(|one| &one.fingerprints).copied().collect(),
            lengths: suppressed.iter().filter_map(|one| one.length).collect(),
        }
    }

    /// What [`Suppression::length`] is to be for `value`.
    pub fn length_of(value: &Secret) -> Option<usize> {
        Some(value.expose().trim_ascii().len()).filter(|len| *len >= MIN_EMBEDDED)
    }

    /// Whether the value with this fingerprint was removed.
    pub fn contains(&self, value: &Fingerprint) -> bool {
        self.fingerprints.contains(value)
    }

    /// The removed values that stand in `text` as words, in UTF-8 or UTF-16. It is quick on long text.
    pub fn words_in(&self, text: &[u8]) -> Vec<Secret> {
        if self.lengths.is_empty() {
            return Vec::new();
        }
        let mut text = Zeroizing::new(text.to_vec());
        text.retain(|byte| *byte != 0);
        let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
        let wider =
            text.split(|byte| !byte.is_ascii_graphic() || b"\"'`=,;<>()[]{}".contains(byte));
        let is_removed = |word: &&[u8]| {
            self.lengths.contains(&word.len()) && self.contains(&Fingerprint::of_bytes(word))
        };
        BTreeSet::from_iter(words.chain(wider).filter(is_removed))
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// The removed value that `value` is, or has in it next to an edge or punctuation.
    pub fn find_in(&self, value: &Secret) -> Option<Secret> {
        let bytes = value.expose();
        let apart = |at: Option<usize>| {
            at.and_then(|at| bytes.get(at)).is_none_or(|b| !b.is_ascii_alphanumeric())
        };
        let parts = self.lengths.range(..bytes.len()).flat_map(|&len| {
            let starts = (0..=bytes.len() - len)
                .filter(move |at| apart(at.checked_sub(1)) || apart(Some(at + len)));
            starts.map(move |at| &bytes[at..at + len])
        });
        let mut candidates =
            parts.chain((!self.fingerprints.is_empty()).then(|| bytes.trim_ascii()));
        candidates.find(|part| self.contains(&Fingerprint::of_bytes(part))).map(Secret::from)
    }
}

/// Whether `part` is `whole`, or is in it and too long to be there by chance.
pub fn holds(whole: &Secret, part: &Secret) -> bool {
    match (whole.expose_str(), part.expose_str().map(str::trim_ascii)) {
        (Some(whole), Some(part)) if part.len() >= MIN_EMBEDDED => whole.contains(part),
        _ => whole.expose().trim_ascii() == part.expose().trim_ascii(),
    }
}
