//! Files beneath one of a profile's folders. Each path is opened one name at a time, from the folder
//! before it, and no link leads out of the folder.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, fsync, mkdirat, openat, readlinkat, renameat, unlinkat},
    io::Errno,
};

use zeroize::Zeroizing;

use crate::{
    FilePath, FileProblem, Item, MAX_FILE, StoreError, Watch, files, staged, watch::FileWatch,
};

const MAX_LINKS: usize = 16;
/// Sealed, or in a staged write, a file takes more than its own bytes.
const MOST: u64 = 2 * MAX_FILE as u64;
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

    /// What is there, if that is no link and is behind none.
    pub(crate) fn read(&self) -> Result<Option<Item>, StoreError> {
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
            let found = file.metadata()?;
            if !found.is_file() || found.nlink() > 1 || found.len() > MOST {
                return Err(io::Error::new(
                    io::ErrorKind::IsADirectory,
                    "it is no regular file with one name and of at most 2 MiB",
                ));
            }
            item(self.path.clone(), file, &found).map(Some)
        };
        read().map_err(StoreError::io("read", self.place()))
    }

    /// What is there, by way of links that stay beneath `top`.
    pub(crate) fn follow(&self) -> Result<Option<Item>, StoreError> {
        let problem = |problem| StoreError::File { path: self.place(), problem };
        let failed = |error: io::Error| StoreError::io("read", self.place())(error);
        let (real, file) = match self.resolve() {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
            Err(Errno::LOOP | Errno::XDEV) => return Err(problem(FileProblem::Escapes)),
            resolved => resolved.map_err(|error| failed(error.into()))?,
        };
        let found = file.metadata().map_err(failed)?;
        // Another name for it may be another tenant's.
        if !found.is_file() || (found.nlink() > 1 && keyfold_core::is_multiplexing()) {
            return Err(problem(FileProblem::NotRegular));
        }
        if found.len() > MOST {
            return Err(problem(FileProblem::TooLarge));
        }
        item(real, file, &found).map(Some).map_err(failed)
    }

    /// Follows links for as long as they stay beneath `top`. `XDEV` is one that leaves.
    fn resolve(&self) -> Result<(FilePath, File), Errno> {
        let top = self.profile.join(self.top);
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut open = vec![(String::new(), openat(CWD, &top, flags, Mode::empty())?)];
        let (mut ahead, mut links): (Vec<String>, _) =
            (self.path.0.rsplit('/').map(Into::into).collect(), 0);
        while let Some(part) = ahead.pop() {
            let (_, folder) = open.last().ok_or(Errno::XDEV)?;
            match &*part {
                "" | "." => {}
                ".." => drop(open.pop()),
                _ => match openat(folder, &part, flags, Mode::empty()) {
                    Err(Errno::LOOP) if links < MAX_LINKS => {
                        let target = PathBuf::from(
                            readlinkat(folder, &part, Vec::new())?.to_string_lossy().into_owned(),
                        );
                        let inside =
                            top.canonicalize().ok().and_then(|top| target.strip_prefix(top).ok());
                        open.truncate(if target.is_absolute() {
                            usize::from(inside.is_some())
                        } else {
                            usize::MAX
                        });
                        ahead.extend(
                            inside
                                .unwrap_or(&target)
                                .to_string_lossy()
                                .rsplit('/')
                                .map(String::from),
                        );
                        links += 1;
                    }
                    opened => open.push((part, opened?)),
                },
            }
        }
        let real =
            FilePath(open.iter().skip(1).map(|(name, _)| &**name).collect::<Vec<_>>().join("/"));
        open.pop().map(|(_, file)| (real, file.into())).ok_or(Errno::XDEV)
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

fn item(path: FilePath, file: File, found: &std::fs::Metadata) -> io::Result<Item> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(found.len() as usize));
    file.take(MOST).read_to_end(&mut bytes)?;
    Ok(Item { path, content: bytes.as_slice().into(), is_executable: found.mode() & 0o100 != 0 })
}

/// What is not a folder, and a watch on each folder but the top one.
pub(crate) fn walk(root: &Path, most: usize) -> (Vec<FilePath>, Vec<Box<dyn Watch>>) {
    let (mut found, mut watches, mut waiting) = (Vec::new(), Vec::new(), vec![String::new()]);
    while let Some(folder) = waiting.pop().filter(|_| found.len() <= most && !root.is_symlink()) {
        for path in files::list(&root.join(&folder))
            .unwrap_or_default()
            .into_iter()
            .map(|last| folder.clone() + &last)
        {
            match (path.parse(), root.join(&path).symlink_metadata()) {
                (Ok(_), Ok(entry)) if entry.is_dir() => {
                    watches.push(Box::new(FileWatch::new(root.join(&path))) as _);
                    waiting.push(path + "/");
                }
                (Ok(own), Ok(_)) if !path.ends_with(staged::ENDING) => found.push(own),
                _ => {}
            }
        }
    }
    (found, watches)
}
