//! What a place that keeps profiles must offer.

use std::{collections::BTreeMap, fmt::Debug};

use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{AuthFile, Grants, RandomId, StoreError, Text, Watch};

/// One of the texts that make up a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Document {
    /// `.env`.
    Env,
    /// `profile.toml`.
    Policy,
    /// `auth.json`.
    Auth,
    /// `grants.json`.
    Grants,
    /// Empty, and present while the profile is suspended.
    Suspended,
    /// `id.json`.
    Id,
}

impl Document {
    /// All of them.
    pub const ALL: [Self; 6] =
        [Self::Env, Self::Policy, Self::Auth, Self::Grants, Self::Suspended, Self::Id];

    /// The name that users know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Env => ".env",
            Self::Policy => "profile.toml",
            Self::Auth => "auth.json",
            Self::Grants => "grants.json",
            Self::Suspended => "suspended",
            Self::Id => "id.json",
        }
    }
}

/// New content for one document.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// For `.env`.
    Env(&'a Text),
    /// For `profile.toml`.
    Policy(&'a Text),
    /// For `auth.json`. Its entries can only have come from the sanitiser.
    Auth(&'a AuthFile),
    /// For `grants.json`.
    Grants(&'a Grants),
    /// Whether the profile is suspended.
    Suspended(bool),
    /// For `id.json`.
    Id(RandomId),
}

/// Work that only one caller may do at a time.
#[derive(Clone, Copy, Debug)]
pub enum Job<'a> {
    /// Refreshing this profile's logins.
    Refresh(&'a ProfileName),
    /// Checking that no profile has a login, and giving it to one.
    Adopt,
}

/// How often one pool's entries were picked. It only spreads load, so it need not be durable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Picks {
    /// The id of the latest.
    pub last: Option<String>,
    /// The count for each id.
    pub counts: BTreeMap<String, u64>,
}

/// Keeps profiles. Any number of threads and processes may use one at once, and its calls block.
///
/// # Errors
///
/// Each call fails if the store cannot be reached, and those that take a profile to change fail if
/// it does not exist.
pub trait Store: Debug + Send + Sync {
    /// The names of all profiles, sorted.
    fn profiles(&self) -> Result<Vec<ProfileName>, StoreError>;

    /// Makes an empty profile; it is an error if there is one.
    fn create(&self, profile: &ProfileName) -> Result<(), StoreError>;

    /// Removes a profile with its documents and counts.
    fn delete(&self, profile: &ProfileName) -> Result<(), StoreError>;

    /// A document as last committed. It neither waits nor writes.
    fn read(&self, profile: &ProfileName, document: Document) -> Result<Option<Text>, StoreError>;

    /// A watch that ends when any of the profile's documents changes.
    fn watch(&self, profile: &ProfileName) -> Result<Box<dyn Watch>, StoreError>;

    /// Waits to be the profile's only writer. What is read from then on stays current.
    fn begin(&self, profile: &ProfileName) -> Result<Box<dyn Transaction>, StoreError>;

    /// Waits to be the only one that does `job`, until the guard is dropped. Take it before any
    /// transaction. Writers are not held up.
    fn exclusive(&self, job: Job<'_>) -> Result<Box<dyn Send>, StoreError>;

    /// Lets `update` see and change a pool's counts, with no other caller in between.
    fn picks(
        &self,
        profile: &ProfileName,
        pool: &str,
        update: &mut dyn FnMut(&mut Picks),
    ) -> Result<(), StoreError>;
}

/// The right to change one profile. Dropping it changes nothing.
pub trait Transaction: Debug + Send {
    /// Makes the changes durable. Each is atomic, and a crash between two keeps the earlier.
    ///
    /// # Errors
    ///
    /// If there is no room for all of them, none is made.
    fn commit(&mut self, changes: &[Change<'_>]) -> Result<(), StoreError>;
}
