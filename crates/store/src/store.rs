//! What a place that keeps profiles must offer.

use std::{collections::BTreeMap, fmt::Debug, path::PathBuf};

use keyfold_core::{ProfileName, Secret};
use serde::{Deserialize, Serialize};

use crate::{AuthFile, FilePath, Grants, RandomId, StoreError, Text, Watch, Watching};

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

impl Change<'_> {
    pub(crate) fn document(self) -> Document {
        match self {
            Self::Env(_) => Document::Env,
            Self::Policy(_) => Document::Policy,
            Self::Auth(_) => Document::Auth,
            Self::Grants(_) => Document::Grants,
            Self::Suspended(_) => Document::Suspended,
            Self::Id(_) => Document::Id,
        }
    }

    /// What its document is to hold; `None` if that is to go.
    pub(crate) fn content(self) -> Result<Option<Secret>, StoreError> {
        let path = self.document().name().as_ref();
        Ok(Some(match self {
            Self::Env(text) | Self::Policy(text) => text.as_bytes().into(),
            Self::Auth(auth) => crate::files::json(path, auth)?.into(),
            Self::Grants(grants) => crate::files::json(path, grants)?.into(),
            Self::Id(id) => id.to_file(path)?.into(),
            Self::Suspended(true) => "".into(),
            Self::Suspended(false) => return Ok(None),
        }))
    }
}

/// One of a profile's folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// Its credential files.
    Files,
    /// What its agent remembers.
    Memories,
    /// Its agent's skills.
    Skills,
    /// The writes to those two that wait.
    Pending,
    /// An empty file for each context file that its owner let through.
    Accepted,
}

impl Area {
    /// All of them.
    pub const ALL: [Self; 5] =
        [Self::Files, Self::Memories, Self::Skills, Self::Pending, Self::Accepted];

    /// The name that users know it by.
    pub fn name(self) -> &'static str {
        ["files", "memories", "skills", "pending", "accepted"][self as usize]
    }
}

/// A file in an [`Area`].
#[derive(Clone, Debug)]
pub struct Item {
    /// Its own path, which is not the one asked for if that is a link.
    pub path: FilePath,
    /// What it holds.
    pub content: Secret,
    /// Whether it is a program.
    pub is_executable: bool,
}

/// A kind of record that belongs to no profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Book {
    /// The gateway's tokens, by digest.
    Tokens,
    /// The context files that are let through for all.
    Accepted,
    /// The names of the profiles that came from Hermes.
    Imported,
}

impl Book {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Tokens, Self::Accepted, Self::Imported];

    /// Its folder.
    pub fn name(self) -> &'static str {
        ["tokens", "accepted", "imported"][self as usize]
    }
}

/// Records by name. Each that cannot be read is an error of its own.
pub type Records = Vec<(String, Result<Text, StoreError>)>;

/// Work that only one caller may do at a time.
#[derive(Clone, Copy, Debug)]
pub enum Job<'a> {
    /// Refreshing this profile's logins.
    Refresh(&'a ProfileName),
    /// Checking that no profile has a login, and giving it to one.
    Adopt,
    /// Changing the master key.
    Rotate,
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

    /// What a person is told a profile's documents are in.
    fn place(&self, profile: &ProfileName) -> PathBuf;

    /// A document as last committed, or at most a moment ago by another process. It waits for no writer.
    fn read(&self, profile: &ProfileName, document: Document) -> Result<Option<Text>, StoreError>;

    /// A watch that ends when any of the profile's documents changes.
    fn watch(&self, profile: &ProfileName) -> Result<Box<dyn Watch>, StoreError>;

    /// Watches that, with that one, end when any of its credential files changes.
    fn watch_files(&self, _profile: &ProfileName) -> Vec<Box<dyn Watch>> {
        Vec::new()
    }

    /// The paths in one of a profile's folders. It may stop once it has more than `most`.
    fn items(
        &self,
        profile: &ProfileName,
        area: Area,
        most: usize,
    ) -> Result<Vec<FilePath>, StoreError>;

    /// What is at one of them.
    fn item(
        &self,
        profile: &ProfileName,
        area: Area,
        path: &FilePath,
    ) -> Result<Option<Item>, StoreError>;

    /// Whether the folder has this many entries or this many bytes.
    fn is_full(
        &self,
        profile: &ProfileName,
        area: Area,
        most: (usize, u64),
    ) -> Result<bool, StoreError>;

    /// The profiles that may have anything in `area`, sorted.
    fn holders(&self, _area: Area) -> Result<Vec<ProfileName>, StoreError> {
        self.profiles()
    }

    /// A record, and a watch that ends when it is removed.
    fn record(&self, book: Book, name: &str) -> Result<Watching<Text>, StoreError>;

    /// The records whose names have this start, sorted.
    fn records(&self, book: Book, start: &str) -> Result<Records, StoreError>;

    /// Stores a record for good, or removes it.
    fn set_record(&self, book: Book, name: &str, content: Option<&[u8]>) -> Result<(), StoreError>;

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

    /// Stores a file at once, atomically and for good.
    ///
    /// # Errors
    ///
    /// If it cannot be written, as when a file is where a folder must be.
    fn put(&mut self, area: Area, item: &Item) -> Result<(), StoreError>;

    /// Removes one likewise, and returns whether it was there.
    ///
    /// # Errors
    ///
    /// If it cannot be removed.
    fn remove(&mut self, area: Area, path: &FilePath) -> Result<bool, StoreError>;
}
