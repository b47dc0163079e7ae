//! A profile's `memories/` and `skills/`, and the writes to them that wait for an approval.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{
    Area, Digest, FilePath, Item, MAX_FILE, Profiles, RandomId, StoreError, Text, Transaction,
    files, staged,
};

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
    fn area(self) -> Area {
        [Area::Memories, Area::Skills][self as usize]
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
        Ok(self.store().item(name, kind.area(), path)?.map(|item| item.content.expose().into()))
    }

    /// The ids of the writes that wait.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn pending_ids(&self, name: &ProfileName) -> Result<Vec<String>, StoreError> {
        let all = self.store().items(name, Area::Pending, usize::MAX)?;
        Ok(all
            .iter()
            .filter_map(|file| file.as_str().strip_suffix(".json"))
            .map(Into::into)
            .collect())
    }

    /// One of them.
    ///
    /// # Errors
    ///
    /// If its file is damaged or newer.
    pub fn pending(&self, name: &ProfileName, id: &str) -> Result<Option<Pending>, StoreError> {
        let Some(file) = file_of(id) else { return Ok(None) };
        let Some(item) = self.store().item(name, Area::Pending, &file)? else { return Ok(None) };
        let path = self.store().place(name).join(Area::Pending.name()).join(file.as_str());
        let text = Text::new(&path, item.content.expose().to_vec().into())?;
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
        let mut writer = self.store().begin(name)?;
        if self.pending_ids(name)?.len() >= MAX_PENDING {
            return Err(PendingError::Crowded.into());
        }
        let path = file_of(&write.id).ok_or(PendingError::Unknown)?;
        let content = files::json(path.as_str().as_ref(), write)?.into();
        writer.put(Area::Pending, &Item { path, content, is_executable: false })
    }

    /// Applies a write that does not wait.
    ///
    /// # Errors
    ///
    /// If its target has changed, or cannot be written.
    pub fn write_now(&self, name: &ProfileName, write: &Pending) -> Result<(), StoreError> {
        self.apply(&mut *self.store().begin(name)?, name, write, false)
    }

    /// Applies a write that waits, or drops it. Of many callers, one does.
    ///
    /// # Errors
    ///
    /// If there is none such. If its target has changed or cannot be written, it goes on waiting.
    pub fn settle(&self, name: &ProfileName, id: &str, approves: bool) -> Result<(), StoreError> {
        let (mut writer, file) =
            (self.store().begin(name)?, file_of(id).ok_or(PendingError::Unknown)?);
        if approves {
            self.apply(
                &mut *writer,
                name,
                &self.pending(name, id)?.ok_or(PendingError::Unknown)?,
                true,
            )?;
        }
        writer.remove(Area::Pending, &file)?.then_some(()).ok_or(PendingError::Unknown.into())
    }

    /// With `may_be_done`, a target that is already the result counts as written, since a kill can come
    /// between that and the removal of its record.
    fn apply(
        &self,
        writer: &mut dyn Transaction,
        name: &ProfileName,
        write: &Pending,
        may_be_done: bool,
    ) -> Result<(), StoreError> {
        let (area, path, new) = (write.kind.area(), write.path.clone(), write.content());
        let item = self.store().item(name, area, &path)?;
        let old = item.as_ref().map(|item| item.content.expose());
        if !write.fits(old) {
            return (may_be_done && old == new.as_deref())
                .then_some(())
                .ok_or(PendingError::Stale.into());
        }
        let Some(new) = new else { return writer.remove(area, &path).map(drop) };
        if old.is_none_or(|old| new.len() > old.len())
            && self.store().is_full(name, area, (MAX_ENTRIES, MAX_TOTAL))?
        {
            return Err(PendingError::TooLarge.into());
        }
        let is_executable = item.is_some_and(|item| item.is_executable);
        writer.put(area, &Item { path, content: new.into(), is_executable })
    }
}

fn file_of(id: &str) -> Option<FilePath> {
    let is_id = id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| FilePath(format!("{id}.json")))
}
