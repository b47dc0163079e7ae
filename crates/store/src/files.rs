//! Reading and writing the home's files: bounded, private and atomic.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use keyfold_core::dotenv::MAX_BYTES;
use rustix::{fs::OFlags, io::Errno};
use zeroize::Zeroizing;

use crate::{Access, StoreError};

/// The text of the file at `path`, or `None` if there is none.
pub(crate) fn read_text(
    path: &Path,
    access: Access,
) -> Result<Option<Zeroizing<String>>, StoreError> {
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
    if bytes.len() > MAX_BYTES {
        return Err(StoreError::TooLarge(path.into()));
    }

    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = Zeroizing::new(text.into_owned());
    // A comment saved in some other encoding does no harm.
    let damaged = |line: &str| line.contains('\u{fffd}') && !line.trim_start().starts_with('#');
    match malformed.then(|| text.lines().position(damaged)).flatten() {
        Some(index) => Err(StoreError::NotText { path: path.into(), line: index + 1 }),
        None => Ok(Some(text)),
    }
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
    let open = || OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_folder(folder_of(path))?;
            open()
        }
        opened => opened,
    }
    .map_err(StoreError::io("write", path))
}

/// Replaces the file at `path`, so that a crash leaves either the old content or the new.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<(), StoreError> {
    let folder = folder_of(path);
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(StoreError::io("write", path))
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

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
