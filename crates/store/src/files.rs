//! Reading and opening the home's files: bounded and private.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use keyfold_core::dotenv::MAX_BYTES;
use rustix::{fs::OFlags, io::Errno};
use serde::{Serialize, de::DeserializeOwned};
use zeroize::Zeroizing;

use crate::{Document, StoreError, Text};

/// Who may have written a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The user that keyfold runs for.
    Owner,
    /// One tenant among many, so it must be a regular file and no link.
    Shared,
}

/// The text of the file at `path`, or `None` if there is none.
///
/// # Errors
///
/// If it cannot be read, is over 4 MiB or is not text.
pub fn read_text(path: &Path, access: Access) -> Result<Option<Text>, StoreError> {
    let shared = access == Access::Shared;
    let flags = if shared { OFlags::NOFOLLOW | OFlags::NONBLOCK } else { OFlags::empty() };
    let file =
        match OpenOptions::new().read(true).custom_flags(flags.bits().cast_signed()).open(path) {
            // A link whose target is gone is a lost file, not an empty one.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(None);
            }
            Err(error) if shared && Errno::from_io_error(&error) == Some(Errno::LOOP) => {
                return Err(StoreError::NotRegular(path.into()));
            }
            opened => opened.map_err(StoreError::io("read", path))?,
        };
    let metadata = file.metadata().map_err(StoreError::io("read", path))?;
    if shared && !(metadata.is_file() && metadata.nlink() <= 1) {
        return Err(StoreError::NotRegular(path.into()));
    }
    let limit = MAX_BYTES as u64 + 1;
    let expected = if metadata.is_file() { metadata.len().min(limit) } else { limit };
    let mut bytes = Zeroizing::new(Vec::with_capacity(expected as usize));
    file.take(limit).read_to_end(&mut bytes).map_err(StoreError::io("read", path))?;
    Text::new(path, bytes).map(Some)
}

/// The text of a file that the user named.
///
/// # Errors
///
/// As [`read_text`], and if there is none.
pub fn read(path: &Path) -> Result<Text, StoreError> {
    read_text(path, Access::Owner)?.ok_or_else(|| StoreError::io("read", path)(Errno::NOENT.into()))
}

/// The `.env` in `folder`, if it has one.
///
/// # Errors
///
/// As [`read_text`].
pub fn read_env(folder: &Path) -> Result<Option<Text>, StoreError> {
    let path = folder.join(Document::Env.name());
    let access = if keyfold_core::is_multiplexing() { Access::Shared } else { Access::Owner };
    // `.env` is also a common name for a Python virtual environment.
    if path.is_dir() { Ok(None) } else { read_text(&path, access) }
}

/// Makes the folder and its parents, for their owner alone.
///
/// # Errors
///
/// If one cannot be made.
pub fn create_folder(path: &Path) -> Result<(), StoreError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(StoreError::io("create", path))
}

/// Opens a file that only its owner can read, to append to it, making it and its folder if need be.
///
/// # Errors
///
/// If it cannot be opened or made.
pub fn open_append(path: &Path) -> Result<File, StoreError> {
    open_private(path, OpenOptions::new().append(true))
}

/// Replaces a file that is not keyfold's to lock, at once, and makes its folder if need be. A link stays
/// one. The file gets `mode` if it is new, and else keeps its own.
///
/// # Errors
///
/// If it cannot be written.
pub fn put(path: &Path, content: &[u8], mode: u32) -> Result<(), StoreError> {
    let write = || {
        let target = if path.is_symlink() { path.canonicalize()? } else { path.into() };
        let mut new = tempfile::NamedTempFile::new_in(folder_of(&target))?;
        let old = target.metadata().map(|old| old.permissions());
        new.as_file()
            .set_permissions(old.unwrap_or(std::os::unix::fs::PermissionsExt::from_mode(mode)))?;
        io::Write::write_all(&mut new, content)?;
        new.as_file().sync_all()?;
        new.persist(target).map(drop).map_err(|failed| failed.error)
    };
    create_folder(folder_of(path))?;
    write().map_err(StoreError::io("write", path))
}

/// Opens such a file to read and write, and waits to be the only one that holds it.
pub(crate) fn lock(path: &Path) -> Result<File, StoreError> {
    let file = open_private(path, OpenOptions::new().write(true))?;
    file.lock().map_err(StoreError::io("lock", path)).map(|()| file)
}

/// Changes a small JSON file of counts under its lock, in place and with no sync, since any command
/// may do so. `update` gets `None` if the file is new or torn.
///
/// # Errors
///
/// If it cannot be locked or written, or `update` fails.
pub fn update_in_place<T: Serialize + DeserializeOwned>(
    path: &Path,
    update: impl FnOnce(Option<T>) -> io::Result<T>,
) -> Result<(), StoreError> {
    let mut file = lock(path)?;
    let rewrite = || {
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut new = serde_json::to_vec(&update(serde_json::from_slice(&old).ok())?)?;
        new.resize(new.len().max(old.len()), b' ');
        file.write_all_at(&new, 0)
    };
    rewrite().map_err(StoreError::io("write", path))
}

fn open_private(path: &Path, options: &mut OpenOptions) -> Result<File, StoreError> {
    match options.read(true).create(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_folder(folder_of(path))?;
            options.open(path)
        }
        opened => opened,
    }
    .map_err(StoreError::io("write", path))
}

/// What a JSON file at `path` is to hold. One that could not be read again is refused.
pub(crate) fn json(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    let json = serde_json::to_vec_pretty(value).map_err(io::Error::from);
    let mut json = json.map_err(StoreError::io("write", path))?;
    json.push(b'\n');
    if json.len() > MAX_BYTES { Err(StoreError::TooLarge(path.into())) } else { Ok(json) }
}

/// Removes a file, if it is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

pub(crate) fn sync_folder(folder: &Path) -> Result<(), StoreError> {
    File::open(folder).and_then(|file| file.sync_all()).map_err(StoreError::io("sync", folder))
}

/// The names in a folder, sorted; none if it does not exist.
///
/// # Errors
///
/// If it cannot be read.
pub fn list(folder: &Path) -> Result<Vec<String>, StoreError> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(StoreError::io("list", folder))?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names =
        names.collect::<io::Result<Vec<_>>>().map_err(StoreError::io("list", folder))?;
    names.sort_unstable();
    Ok(names)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}
