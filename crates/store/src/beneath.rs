//! Files beneath one of a profile's folders. Each path is opened one name at a time, from the folder
//! before it, and no link is followed.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, fsync, mkdirat, openat, renameat, unlinkat},
    io::Errno,
};

use crate::{FilePath, MAX_FILE, StoreError, staged};

const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// A file beneath `top`, in a profile's folder.
pub(crate) struct Beneath<'a> {
    pub(crate) profile: PathBuf,
    pub(crate) top: &'a str,
    pub(crate) path: &'a FilePath,
}

impl Beneath<'_> {
    /// Where it is, for a person.
    pub(crate) fn place(&self) -> PathBuf {
        self.profile.join(self.top).join(self.path.as_str())
    }

    /// The folder that holds it, and its last name.
    fn parent(&self, create: bool) -> Result<(OwnedFd, &str), Errno> {
        let mut folder = openat(CWD, &self.profile, FOLDER_FLAGS, Mode::empty())?;
        let mut last = self.top;
        for part in self.path.as_str().split('/') {
            if create {
                // If that fails for any reason but that it is there, so does opening it.
                let _ = mkdirat(&folder, last, Mode::RWXU);
            }
            (folder, last) =
                (openat(&folder, last, FOLDER_FLAGS | OFlags::NOFOLLOW, Mode::empty())?, part);
        }
        Ok((folder, last))
    }

    /// Its bytes, and whether it is executable; `None` if it is not there.
    pub(crate) fn read(&self) -> Result<Option<(Vec<u8>, bool)>, StoreError> {
        let read = || {
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let file = match self
                .parent(false)
                .and_then(|(folder, last)| openat(folder, last, flags, Mode::empty()))
            {
                Err(Errno::NOENT) => return Ok(None),
                Err(Errno::LOOP | Errno::NOTDIR) => {
                    return Err(io::Error::new(
                        io::ErrorKind::NotADirectory,
                        "a link or a file is in the way",
                    ));
                }
                opened => File::from(opened?),
            };
            let (found, mut bytes) = (file.metadata()?, Vec::new());
            if !found.is_file() || found.nlink() > 1 || found.len() > 2 * MAX_FILE as u64 {
                return Err(io::Error::new(
                    io::ErrorKind::IsADirectory,
                    "it is no regular file with one name and of at most 2 MiB",
                ));
            }
            file.take(found.len())
                .read_to_end(&mut bytes)
                .map(|_| Some((bytes, found.mode() & 0o100 != 0)))
        };
        read().map_err(StoreError::io("read", self.place()))
    }

    /// Replaces it atomically, for its owner alone. The caller is the profile's only writer.
    pub(crate) fn put(&self, bytes: &[u8], is_executable: bool) -> Result<(), StoreError> {
        let put = || -> io::Result<()> {
            let (folder, last) = self.parent(true)?;
            let spare = staged::spare(Path::new(last));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            // One that a kill left behind.
            let _ = unlinkat(&folder, &spare, AtFlags::empty());
            let mode = if is_executable { Mode::RWXU } else { Mode::RUSR | Mode::WUSR };
            let mut file = File::from(openat(&folder, &spare, flags, mode)?);
            let written = file.write_all(bytes).and_then(|()| file.sync_all());
            written.and_then(|()| Ok(renameat(&folder, &spare, &folder, last)?)).inspect_err(
                |_| {
                    let _ = unlinkat(&folder, &spare, AtFlags::empty());
                },
            )?;
            Ok(fsync(folder)?)
        };
        put().map_err(StoreError::io("write", self.place()))
    }

    /// Removes it, and returns whether it was there.
    pub(crate) fn remove(&self) -> Result<bool, StoreError> {
        let remove = |(folder, last)| {
            unlinkat(&folder, last, AtFlags::empty()).and_then(|()| fsync(&folder))
        };
        match self.parent(false).and_then(remove) {
            Ok(()) => Ok(true),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ISDIR) => Ok(false),
            Err(error) => Err(StoreError::io("remove", self.place())(error.into())),
        }
    }
}
