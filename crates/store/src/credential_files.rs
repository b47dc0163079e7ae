//! A profile's credential files.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use keyfold_core::{ProfileName, Secret, dotenv::is_variable_name};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{
    Area, Item, Policy, Profiles, StoreError, Transaction,
    seal::{SEALED, Sealed},
};

/// The largest credential file.
pub const MAX_FILE: usize = 1 << 20;
/// The most that one profile's hold together.
const MAX_TOTAL: usize = 32 << 20;
pub(crate) const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 16;

/// A path beneath one of a profile's folders, such as `files/`: relative, and with no `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct FilePath(pub(crate) String);

/// One `[[files]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Declared {
    /// The file.
    pub path: FilePath,
    /// The variable that is set to where it is.
    #[serde(default, deserialize_with = "variable")]
    pub env: Option<String>,
}

/// What is at one path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredFile {
    /// Where.
    pub path: FilePath,
    /// What it holds, opened; or why that cannot be had.
    pub content: Result<Secret, Arc<StoreError>>,
    /// Whether it is sealed at rest.
    pub is_sealed: bool,
}

/// Why a credential file cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum FileProblem {
    #[error("is missing\nhint: add it with `keyfold files add`")]
    Missing,
    #[error("is a link that leads out of files/, or round in a circle\nhint: put a copy there")]
    Escapes,
    #[error("is not a regular file with one name\nhint: put a copy there")]
    NotRegular,
    #[error("is over 1 MiB, or past the 32 MiB or 4,096 files that a profile may have")]
    TooLarge,
}

impl FromStr for FilePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<_> = text.split('/').filter(|part| *part != ".").collect();
        let is_name = |part: &&str| {
            !matches!(*part, "" | "..") && part.len() <= 200 && !part.contains(char::is_control)
        };
        let is_valid =
            (1..=MAX_DEPTH).contains(&parts.len()) && parts.iter().all(is_name) && parts[0] != "~";
        let expected = "this is no path inside the profile's folder\nhint: write one such as gcloud/key.json, with no `..` and no `/` or `~` at its start";
        is_valid.then(|| Self(parts.join("/"))).ok_or(expected)
    }
}

impl FilePath {
    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What a sealed one is bound to. No variable or pool entry can have this name.
    pub(crate) fn slot(&self) -> String {
        format!("./files/{self}")
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::text_conversions!(FilePath);

fn variable<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let name = Some(String::deserialize(from)?)
        .filter(|name| is_variable_name(name) && !keyfold_core::process_env::is_global(name));
    name.map(Some).ok_or_else(|| {
        D::Error::custom(
            "this is no name for a file's variable\nhint: write one such as KUBECONFIG",
        )
    })
}

impl Profiles {
    /// Stores a credential file, atomically and for its owner alone, and sealed unless `plain`.
    ///
    /// # Errors
    ///
    /// If there is no such profile, it is too large, or a link or a file is where a folder must be.
    pub fn put_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
        content: &Secret,
        plain: bool,
    ) -> Result<(), StoreError> {
        self.write_file(&mut *self.store().begin(name)?, name, path, content, plain)
    }

    pub(crate) fn write_file(
        &self,
        writer: &mut dyn Transaction,
        name: &ProfileName,
        path: &FilePath,
        content: &Secret,
        plain: bool,
    ) -> Result<(), StoreError> {
        if content.expose().len() > MAX_FILE {
            return Err(self.file_problem(name, path, FileProblem::TooLarge));
        }
        // One that looks sealed can only be told from one that is by sealing it.
        let sealed = match plain && !content.expose().starts_with(SEALED.as_bytes()) {
            true => None,
            false => Some(format!("{}\n", self.sealing_keys()?.seal(name, &path.slot(), content)?)),
        };
        let content = sealed.map_or_else(|| content.clone(), Into::into);
        writer.put(Area::Files, &Item { path: path.clone(), content, is_executable: false })
    }

    /// Removes a credential file, and returns whether there was one.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be removed.
    pub fn remove_file(&self, name: &ProfileName, path: &FilePath) -> Result<bool, StoreError> {
        self.store().begin(name)?.remove(Area::Files, path)
    }

    /// All that is in a profile's `files/` or is declared, sorted. One that cannot be used stops no other.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached.
    pub fn stored_files(
        &self,
        name: &ProfileName,
        policy: &Policy,
    ) -> Result<Vec<StoredFile>, StoreError> {
        let declared: Vec<_> = policy.files().iter().map(|file| file.path.clone()).collect();
        let mut paths = self.store().items(name, Area::Files, MAX_FILES)?;
        paths.retain(|path| !declared.contains(path));
        let (mut room, mut seen) = (MAX_TOTAL, std::collections::HashSet::new());
        let load = |(count, path): (usize, FilePath)| {
            let fits = |content: Secret| {
                room = room
                    .checked_sub(content.expose().len())
                    .ok_or_else(|| self.file_problem(name, &path, FileProblem::TooLarge))?;
                Ok(content)
            };
            let (content, is_sealed) = match count < MAX_FILES {
                true => self.open_file(name, &path),
                false => (Err(self.file_problem(name, &path, FileProblem::TooLarge)), false),
            };
            match content.and_then(fits) {
                Err(error @ StoreError::Database(_)) => Err(error),
                content => Ok(StoredFile { content: content.map_err(Arc::new), path, is_sealed }),
            }
        };
        let all = declared.into_iter().chain(paths).filter(|path| seen.insert(path.clone()));
        let mut files = all.enumerate().map(load).collect::<Result<Vec<_>, _>>()?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Its content, and whether that was sealed.
    pub(crate) fn open_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
    ) -> (Result<Secret, StoreError>, bool) {
        let unseal = |(real, sealed): (FilePath, Option<Sealed>)| {
            let what = || self.file_place(name, path).display().to_string();
            self.unseal(
                name,
                &real.slot(),
                &sealed.ok_or_else(|| StoreError::DamagedSeal { what: what() })?,
                &what,
            )
        };
        let read = || self.read_file(name, path);
        let open =
            |(real, bytes): (FilePath, Secret)| match bytes.expose().starts_with(SEALED.as_bytes())
            {
                true => (unseal((real, sealed(&bytes))), true),
                false if bytes.expose().len() > MAX_FILE => {
                    (Err(self.file_problem(name, path, FileProblem::TooLarge)), false)
                }
                false => (Ok(bytes), false),
            };
        match read().map_or_else(|error| (Err(error), false), open) {
            // A rotation may have resealed it and dropped the old key since it was read.
            (Err(StoreError::OtherKey { .. }), _) => {
                read().map_or_else(|error| (Err(error), false), open)
            }
            opened => opened,
        }
    }

    /// The files that are sealed, each under its own path.
    pub(crate) fn sealed_files(
        &self,
        name: &ProfileName,
    ) -> Result<Vec<(FilePath, Sealed)>, StoreError> {
        let own = |path: FilePath| match self.read_file(name, &path) {
            Ok((real, bytes)) => {
                sealed(&bytes).filter(|_| real == path).map(|sealed| Ok((path, sealed)))
            }
            Err(StoreError::File { .. }) => None,
            Err(error) => Some(Err(error)),
        };
        self.store().items(name, Area::Files, MAX_FILES)?.into_iter().filter_map(own).collect()
    }

    /// The path that it really has, and its bytes as they are stored.
    fn read_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
    ) -> Result<(FilePath, Secret), StoreError> {
        let item = self.store().item(name, Area::Files, path)?;
        let item = item.ok_or_else(|| self.file_problem(name, path, FileProblem::Missing))?;
        Ok((item.path, item.content))
    }

    fn file_place(&self, name: &ProfileName, path: &FilePath) -> PathBuf {
        self.store().place(name).join(Area::Files.name()).join(path.as_str())
    }

    /// The error for a file of this profile's.
    pub fn file_problem(
        &self,
        name: &ProfileName,
        path: &FilePath,
        problem: FileProblem,
    ) -> StoreError {
        StoreError::File { path: self.file_place(name, path), problem }
    }
}

fn sealed(bytes: &Secret) -> Option<Sealed> {
    bytes.expose_str()?.trim_end().parse().ok()
}
