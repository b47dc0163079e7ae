//! `auth.json`: a profile's pools, what was removed from them, and how their keys fare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Entry, Fingerprint, ProviderId, Removed, Source, StoreError, Text, seal::Sealed};

const VERSION: u32 = 1;
/// The name that the record of imports is sealed for.
pub(crate) const IMPORTED: &str = "auth.json/imported";

/// The content of `auth.json`. It cannot hold a value in the clear.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct AuthFile {
    version: u32,
    /// The entries of all pools, in the order of their arrival.
    pub entries: Vec<Entry>,
    /// What was removed.
    pub suppressed: Vec<Suppression>,
    /// For each pool, its values that have failed.
    pub health: BTreeMap<ProviderId, BTreeMap<Fingerprint, Health>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) imported: Option<Sealed>,
}

/// A credential that was removed, and must not come back by itself.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Suppression {
    /// The pool that it was in, if any.
    pub provider: Option<ProviderId>,
    /// The id that it had.
    pub id: String,
    /// The label that it had.
    pub label: String,
    /// Where it came from. Another program's login stays out whatever its value becomes.
    pub source: Source,
    /// Its value's fingerprint, then those of its refresh tokens and of values that contain it.
    pub fingerprints: Vec<Fingerprint>,
    /// Its value's length, if that is enough to look for it inside longer ones.
    pub length: Option<usize>,
    /// Whether it was replaced because it had leaked.
    pub leaked: bool,
    /// When, in seconds since 1970.
    pub at: u64,
}

/// What a provider last said of a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Health {
    /// The HTTP status; none if there was no answer.
    pub status: Option<u16>,
    /// keyfold's own words for what went wrong.
    pub reason: String,
    /// How many times in a row it failed.
    pub strikes: u32,
    /// When its rest ends, in seconds since 1970.
    pub until: u64,
    /// For a login, the time before which it is not refreshed.
    pub refresh_after: u64,
    /// Whether it is out until somebody resets it.
    pub dead: bool,
    /// Whether its refresh token has been sent, and the answer is not yet stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refreshing: bool,
}

impl Default for AuthFile {
    fn default() -> Self {
        Self {
            version: VERSION,
            entries: Vec::new(),
            suppressed: Vec::new(),
            health: BTreeMap::new(),
            imported: None,
        }
    }
}

impl AuthFile {
    /// Reads what a store returned.
    ///
    /// # Errors
    ///
    /// If it is damaged, or was written by a newer keyfold.
    pub fn parse(text: &Text) -> Result<Self, StoreError> {
        let remedy = "mend it or restore it from a backup; if it is Hermes', move it away and use \
                      `keyfold import hermes`";
        let mut file: Self = text.versioned(VERSION, remedy)?;
        file.entries.iter_mut().for_each(Entry::confine);
        Ok(file)
    }

    /// All that was removed.
    pub fn removed(&self) -> Removed {
        Removed::new(&self.suppressed)
    }

    /// Records a removal. A variable's id outlives its values, so a second removal gets its own.
    pub fn suppress(&mut self, mut new: Suppression) {
        if let Some(value) = new.fingerprints.first() {
            self.suppressed.retain(|old| {
                old.source != new.source
                    || old.fingerprints != new.fingerprints
                    || old.leaked != new.leaked
            });
            if self.suppressed.iter().any(|old| old.id == new.id) {
                new.id = value.short();
            }
        }
        self.suppressed.push(new);
    }

    /// Forgets how a value fared, in every pool.
    pub fn forget_health(&mut self, value: Fingerprint) {
        self.health.retain(|_, pool| {
            pool.remove(&value);
            !pool.is_empty()
        });
    }

    /// Each sealed value, with the name that it is sealed for.
    pub(crate) fn sealed_mut(&mut self) -> impl Iterator<Item = (String, &mut Sealed)> {
        let imported = self.imported.as_mut().map(|sealed| (IMPORTED.into(), sealed));
        self.entries.iter_mut().flat_map(Entry::sealed_mut).chain(imported)
    }
}
