//! A profile's `memories/` and `skills/`, and the writes to them that wait for an approval.

use std::{fmt, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{Access, Digest, FilePath, MAX_FILE, Profiles, RandomId, StoreError, files, staged};

const VERSION: u32 = 1;
const MAX_PENDING: usize = 128;
/// How many files and folders each shelf may have, and how many bytes.
const MAX_ENTRIES: usize = 8192;
const MAX_TOTAL: u64 = 128 << 20;

/// A folder that an agent writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shelf {
    /// `memories/`.
    Memory,
    /// `skills/`.
    Skill,
}

/// A write, with what it was made against.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pending {
    version: u32,
    /// Its id.
    pub id: String,
    /// The folder.
    pub kind: Shelf,
    /// The file there.
    pub path: FilePath,
    /// For a person.
    pub summary: String,
    /// The front end that asked.
    pub origin: String,
    /// When, in milliseconds since 1970.
    pub created_at: u64,
    /// What the file was then; none if it was not there.
    base: Option<Digest>,
    /// All that it is to be, in base64; none if it is to go.
    content: Option<String>,
}

/// Why a write was not staged or applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum PendingError {
    #[error("no such write waits: it may have been answered\nhint: see `keyfold pending list`")]
    Unknown,
    #[error(
        "its target has changed since it was staged, so nothing was written\nhint: reject it, and have it staged again"
    )]
    Stale,
    #[error("128 writes wait already\nhint: approve or reject some with `keyfold pending`")]
    Crowded,
    #[error("the file would be over 1 MiB, or its folder past 128 MiB or 8,192 entries")]
    TooLarge,
    #[error("a name that ends in .keyfold-new is kept for keyfold's own unfinished writes")]
    Reserved,
}

impl Shelf {
    fn folder(self) -> &'static str {
        ["memories", "skills"][self as usize]
    }
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["memory", "skill"][*self as usize])
    }
}

impl Pending {
    /// One that turns `old` into `new`.
    ///
    /// # Errors
    ///
    /// If `new` is too large, or the system gives no random numbers.
    pub fn new(
        kind: Shelf,
        path: FilePath,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<Self, StoreError> {
        if new.is_some_and(|new| new.len() > MAX_FILE) {
            return Err(PendingError::TooLarge.into());
        }
        if path.as_str().split('/').any(|part| part.ends_with(staged::ENDING)) {
            return Err(PendingError::Reserved.into());
        }
        Ok(Self {
            version: VERSION,
            id: RandomId::new()?.to_string()[..12].into(),
            kind,
            path,
            summary: String::new(),
            origin: String::new(),
            created_at: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            base: old.map(Digest::of),
            content: new.map(|new| BASE64_STANDARD.encode(new)),
        })
    }

    /// All that the file is to be; none if it is to go.
    pub fn content(&self) -> Option<Vec<u8>> {
        self.content.as_ref().map(|text| BASE64_STANDARD.decode(text).unwrap_or_default())
    }

    /// Whether the file is still what this was made against.
    pub fn fits(&self, current: Option<&[u8]>) -> bool {
        current.map(Digest::of) == self.base
    }

    /// `create`, `replace` or `delete`.
    pub fn action(&self) -> &'static str {
        match (&self.base, &self.content) {
            (_, None) => "delete",
            (None, _) => "create",
            _ => "replace",
        }
    }
}

impl Profiles {
    fn pending_folder(&self, name: &ProfileName) -> PathBuf {
        self.folder(name).join("pending")
    }

    fn pending_file(&self, name: &ProfileName, id: &str) -> Option<PathBuf> {
        let is_id = id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| self.pending_folder(name).join(format!("{id}.json")))
    }

    /// A memory or a skill's file, if it is there.
    ///
    /// # Errors
    ///
    /// If it is a link or is behind one, or cannot be read.
    pub fn shelved(
        &self,
        name: &ProfileName,
        kind: Shelf,
        path: &FilePath,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.beneath(name, kind.folder(), path).read()?.map(|(bytes, _)| bytes))
    }

    /// The ids of the writes that wait.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn pending_ids(&self, name: &ProfileName) -> Result<Vec<String>, StoreError> {
        let all = files::list(&self.pending_folder(name))?;
        Ok(all.iter().filter_map(|file| file.strip_suffix(".json")).map(Into::into).collect())
    }

    /// One of them.
    ///
    /// # Errors
    ///
    /// If its file is damaged or newer.
    pub fn pending(&self, name: &ProfileName, id: &str) -> Result<Option<Pending>, StoreError> {
        let Some(path) = self.pending_file(name, id) else { return Ok(None) };
        let Some(text) = files::read_text(&path, Access::Owner)? else { return Ok(None) };
        let write: Pending = text.versioned(VERSION, "reject it, and have it staged again")?;
        let damaged = |error| StoreError::io("read", &path)(std::io::Error::other(error));
        write
            .content
            .as_ref()
            .map(|text| BASE64_STANDARD.decode(text))
            .transpose()
            .map_err(damaged)?;
        Ok(Some(Pending { id: id.into(), ..write }))
    }

    /// Keeps a write until it is settled. Once this returns, it is on the disk.
    ///
    /// # Errors
    ///
    /// If there is no such profile, too many wait, or it cannot be written.
    pub fn stage(&self, name: &ProfileName, write: &Pending) -> Result<(), StoreError> {
        let _writer = self.store().begin(name)?;
        if self.pending_ids(name)?.len() >= MAX_PENDING {
            return Err(PendingError::Crowded.into());
        }
        let path = self.pending_file(name, &write.id).ok_or(PendingError::Unknown)?;
        files::create_folder(&self.pending_folder(name))?;
        staged::replace(&path, &files::json(&path, write)?)
    }

    /// Applies a write that does not wait.
    ///
    /// # Errors
    ///
    /// If its target has changed, or cannot be written.
    pub fn write_now(&self, name: &ProfileName, write: &Pending) -> Result<(), StoreError> {
        let _writer = self.store().begin(name)?;
        self.apply(name, write, false)
    }

    /// Applies a write that waits, or drops it. Of many callers, one does.
    ///
    /// # Errors
    ///
    /// If there is none such. If its target has changed or cannot be written, it goes on waiting.
    pub fn settle(&self, name: &ProfileName, id: &str, approves: bool) -> Result<(), StoreError> {
        let _writer = self.store().begin(name)?;
        let path = self
            .pending_file(name, id)
            .filter(|path| path.exists())
            .ok_or(PendingError::Unknown)?;
        if approves {
            self.apply(name, &self.pending(name, id)?.ok_or(PendingError::Unknown)?, true)?;
        }
        files::remove(&path).map_err(StoreError::io("remove", &path))?;
        files::sync_folder(&self.pending_folder(name))
    }

    /// With `may_be_done`, a target that is already the result counts as written, since a kill can come
    /// between that and the removal of its record.
    fn apply(
        &self,
        name: &ProfileName,
        write: &Pending,
        may_be_done: bool,
    ) -> Result<(), StoreError> {
        let (target, new) = (self.beneath(name, write.kind.folder(), &write.path), write.content());
        let (old, is_executable) = target.read()?.unzip();
        if !write.fits(old.as_deref()) {
            return (may_be_done && old == new).then_some(()).ok_or(PendingError::Stale.into());
        }
        let Some(new) = new else { return target.remove().map(drop) };
        if new.len() >= old.as_ref().map_or(0, |old| old.len() + 1)
            && is_full(self.folder(name).join(write.kind.folder()))?
        {
            return Err(PendingError::TooLarge.into());
        }
        target.put(&new, is_executable.unwrap_or(false))
    }
}

fn is_full(top: PathBuf) -> Result<bool, StoreError> {
    let (mut entries, mut bytes, mut waiting) = (0, 0, vec![top]);
    while let Some(folder) = waiting.pop().filter(|_| entries < MAX_ENTRIES) {
        for path in files::list(&folder)?.into_iter().map(|name| folder.join(name)) {
            let found = path.symlink_metadata().map_err(StoreError::io("read", &path))?;
            (entries, bytes) = (entries + 1, bytes + found.len());
            waiting.extend(found.is_dir().then_some(path));
        }
    }
    Ok(entries >= MAX_ENTRIES || bytes >= MAX_TOTAL)
}
