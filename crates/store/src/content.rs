//! `[content]` of a policy, and the context files that their owner has accepted.

use std::num::NonZeroU32;

use keyfold_core::ProfileName;
use keyfold_net::Endpoint;
use serde::Deserialize;

use crate::{Area, Book, FilePath, Item, Profiles, StoreError, gateway::some_endpoint};

/// `[content]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContentPolicy {
    /// Whether writes to memory wait for an approval.
    pub stage_memory: Option<bool>,
    /// Whether writes to skills do.
    pub stage_skills: Option<bool>,
    /// The repositories whose skills are trusted, in place of the usual ones.
    pub trusted: Option<Vec<String>>,
    /// Whether packages are looked up before they are run.
    pub packages: Option<bool>,
    /// Those that never are, by names in which `*` is any text.
    pub skip_packages: Option<Vec<String>>,
    /// Where they are looked up.
    #[serde(deserialize_with = "some_endpoint")]
    pub osv_url: Option<Endpoint>,
    /// How many seconds a command's look-ups may take.
    pub osv_timeout_s: Option<NonZeroU32>,
}

impl ContentPolicy {
    /// Whether `skip_packages` has this name.
    pub fn skips(&self, package: &str) -> bool {
        self.skip_packages
            .iter()
            .flatten()
            .any(|name| wildmatch::WildMatch::new_case_insensitive(name.trim()).matches(package))
    }

    pub(crate) fn or(self, defaults: Self) -> Self {
        Self {
            stage_memory: self.stage_memory.or(defaults.stage_memory),
            stage_skills: self.stage_skills.or(defaults.stage_skills),
            trusted: self.trusted.or(defaults.trusted),
            packages: self.packages.or(defaults.packages),
            skip_packages: self.skip_packages.or(defaults.skip_packages),
            osv_url: self.osv_url.or(defaults.osv_url),
            osv_timeout_s: self.osv_timeout_s.or(defaults.osv_timeout_s),
        }
    }
}

/// The SHA-256 of some content, written as 64 hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(String);

impl Digest {
    /// That of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        use sha2::Digest;
        Self(sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl std::str::FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| Self(text.to_ascii_lowercase())).ok_or("expected 64 hex digits")
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

crate::text_conversions!(Digest);

impl Profiles {
    /// Whether this content was accepted for the profile, or for all.
    pub fn is_accepted(&self, name: Option<&ProfileName>, digest: &Digest) -> bool {
        let own = |name| self.store().item(name, Area::Accepted, &FilePath(digest.0.clone()));
        name.is_some_and(|name| matches!(own(name), Ok(Some(_))))
            || matches!(self.store().record(Book::Accepted, &digest.0), Ok(Some(_)))
    }

    /// Accepts this content for a profile, or with none for all; or takes that back.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be written.
    pub fn set_accepted(
        &self,
        name: Option<&ProfileName>,
        digest: &Digest,
        is_accepted: bool,
    ) -> Result<(), StoreError> {
        let Some(name) = name else {
            return self.store().set_record(Book::Accepted, &digest.0, is_accepted.then_some(b""));
        };
        let (mut writer, path) = (self.store().begin(name)?, FilePath(digest.0.clone()));
        match is_accepted {
            true => {
                writer.put(Area::Accepted, &Item { path, content: "".into(), is_executable: false })
            }
            false => writer.remove(Area::Accepted, &path).map(drop),
        }
    }
}
