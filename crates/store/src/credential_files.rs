//! `profiles/NAME/files`. Every path is opened one name at a time, following no link, so that
//! there is no gap between checking it and using it.

use std::{
    fmt,
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    str::FromStr,
};

use keyfold_core::{ProfileName, Secret};
use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, fsync, mkdirat, openat, renameat, unlinkat},
    io::Errno,
};

use crate::{Profiles, StoreError, files, staged};

const FOLDER: &str = "files";
const MAX_DEPTH: usize = 16;

/// A path beneath `files/`: relative, and with no `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilePath(String);

impl FromStr for FilePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.len() <= 200
                && !part.contains(char::is_control)
        };
        let is_valid = text.split('/').all(is_name) && text.split('/').count() <= MAX_DEPTH;
        let expected = "this is no path inside files/\nhint: write one such as gcloud/key.json, with no `..` and no `/` at its start";
        is_valid.then(|| Self(text.into())).ok_or(expected)
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Profiles {
    /// Stores a credential file, atomically and for its owner alone.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or a link or a file is where a folder must be.
    pub fn put_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
        content: &Secret,
    ) -> Result<(), StoreError> {
        let _writer = self.store().begin(name)?;
        let put = || -> io::Result<()> {
            let (folder, last) = self.parent(name, path, true)?;
            let spare = staged::spare(Path::new(last));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            // One that a kill left behind.
            let _ = unlinkat(&folder, &spare, AtFlags::empty());
            let mut file = File::from(openat(&folder, &spare, flags, Mode::RUSR | Mode::WUSR)?);
            let written = file.write_all(content.expose()).and_then(|()| file.sync_all());
            written.and_then(|()| Ok(renameat(&folder, &spare, &folder, last)?)).inspect_err(
                |_| {
                    let _ = unlinkat(&folder, &spare, AtFlags::empty());
                },
            )?;
            Ok(fsync(folder)?)
        };
        put().map_err(StoreError::io("write", self.file_place(name, path)))
    }

    /// Removes a credential file, and returns whether there was one.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be removed.
    pub fn remove_file(&self, name: &ProfileName, path: &FilePath) -> Result<bool, StoreError> {
        let _writer = self.store().begin(name)?;
        let remove = |(folder, last)| {
            unlinkat(&folder, last, AtFlags::empty()).and_then(|()| fsync(&folder))
        };
        match self.parent(name, path, false).and_then(remove) {
            Ok(()) => Ok(true),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ISDIR) => Ok(false),
            Err(error) => Err(StoreError::io("remove", self.file_place(name, path))(error.into())),
        }
    }

    /// The regular files in a profile's `files/`, sorted, with their sizes.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or a folder cannot be read.
    pub fn stored_files(&self, name: &ProfileName) -> Result<Vec<(FilePath, u64)>, StoreError> {
        let root = self.shared.home.profile_folder(name)?.join(FOLDER);
        let (mut found, mut waiting) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = waiting.pop() {
            for path in
                files::list(&root.join(&folder))?.into_iter().map(|last| folder.clone() + &last)
            {
                match (path.parse(), root.join(&path).symlink_metadata()) {
                    (Ok(_), Ok(entry)) if entry.is_dir() => waiting.push(path + "/"),
                    (Ok(path), Ok(entry)) if entry.is_file() => found.push((path, entry.len())),
                    _ => {}
                }
            }
        }
        found.sort();
        Ok(found)
    }

    fn file_place(&self, name: &ProfileName, path: &FilePath) -> PathBuf {
        self.folder(name).join(FOLDER).join(&path.0)
    }

    /// The folder that holds `path`, and its last name.
    fn parent<'a>(
        &self,
        name: &ProfileName,
        path: &'a FilePath,
        create: bool,
    ) -> Result<(OwnedFd, &'a str), Errno> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut folder = openat(CWD, self.folder(name), flags, Mode::empty())?;
        let mut last = FOLDER;
        for part in path.0.split('/') {
            if create {
                // If that fails for any reason but that it is there, so does opening it.
                let _ = mkdirat(&folder, last, Mode::RWXU);
            }
            (folder, last) =
                (openat(&folder, last, flags | OFlags::NOFOLLOW, Mode::empty())?, part);
        }
        Ok((folder, last))
    }
}
