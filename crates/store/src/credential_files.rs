//! `profiles/NAME/files`. Every path is opened one name at a time, from the folder before it, so there
//! is no gap between checking it and using it.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    str::FromStr,
    sync::Arc,
};

use keyfold_core::{ProfileName, Secret, dotenv::is_variable_name};
use rustix::{
    fs::{CWD, Mode, OFlags, openat, readlinkat},
    io::Errno,
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use zeroize::Zeroizing;

use crate::{
    Policy, Profiles, StoreError, Watch,
    beneath::Beneath,
    files,
    seal::{SEALED, Sealed},
    staged,
    watch::FileWatch,
};

pub(crate) const FOLDER: &str = "files";
/// The largest credential file.
pub const MAX_FILE: usize = 1 << 20;
/// The most that one profile's hold together.
const MAX_TOTAL: usize = 32 << 20;
const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 16;
const MAX_LINKS: usize = 16;

/// A path beneath one of a profile's folders, such as `files/`: relative, and with no `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct FilePath(String);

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
    fn slot(&self) -> String {
        format!("./{FOLDER}/{self}")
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
        let _writer = self.store().begin(name)?;
        self.write_file(name, path, content, plain)
    }

    /// The caller is the profile's only writer.
    pub(crate) fn write_file(
        &self,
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
        let bytes = sealed.as_ref().map_or(content.expose(), String::as_bytes);
        self.beneath(name, FOLDER, path).put(bytes, false)
    }

    /// Removes a credential file, and returns whether there was one.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be removed.
    pub fn remove_file(&self, name: &ProfileName, path: &FilePath) -> Result<bool, StoreError> {
        let _writer = self.store().begin(name)?;
        self.beneath(name, FOLDER, path).remove()
    }

    /// All that is in a profile's `files/` or is declared, sorted. One that cannot be used stops no other.
    pub fn stored_files(&self, name: &ProfileName, policy: &Policy) -> Vec<StoredFile> {
        let declared: Vec<_> = policy.files().iter().map(|file| file.path.clone()).collect();
        let mut paths = self.walk(name).0;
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
            StoredFile { content: content.and_then(fits).map_err(Arc::new), path, is_sealed }
        };
        let all = declared.into_iter().chain(paths).filter(|path| seen.insert(path.clone()));
        let mut files: Vec<_> = all.enumerate().map(load).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files
    }

    /// A watch on all that is beneath `files/`.
    pub fn watch_files(&self, name: &ProfileName) -> Vec<Box<dyn Watch>> {
        let (files, mut watches) = self.walk(name);
        watches.extend(
            files.iter().map(|path| Box::new(FileWatch::new(self.file_place(name, path))) as _),
        );
        watches
    }

    /// What is not a folder, and a watch on each folder but the top one.
    fn walk(&self, name: &ProfileName) -> (Vec<FilePath>, Vec<Box<dyn Watch>>) {
        let root = self.folder(name).join(FOLDER);
        let (mut found, mut watches, mut waiting) = (Vec::new(), Vec::new(), vec![String::new()]);
        while let Some(folder) =
            waiting.pop().filter(|_| found.len() <= MAX_FILES && !root.is_symlink())
        {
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
    ) -> impl Iterator<Item = Result<(FilePath, Sealed), StoreError>> {
        self.walk(name).0.into_iter().filter_map(|path| match self.read_file(name, &path) {
            Ok((real, bytes)) => {
                sealed(&bytes).filter(|_| real == path).map(|sealed| Ok((path, sealed)))
            }
            Err(error @ StoreError::Io { .. }) => Some(Err(error)),
            Err(_) => None,
        })
    }

    /// The path that it really has, and its bytes as they are stored.
    fn read_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
    ) -> Result<(FilePath, Secret), StoreError> {
        let problem = |problem| self.file_problem(name, path, problem);
        let failed = |error: io::Error| StoreError::io("read", self.file_place(name, path))(error);
        let (real, file) = match self.resolve(name, path) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Err(problem(FileProblem::Missing)),
            Err(Errno::LOOP | Errno::XDEV) => return Err(problem(FileProblem::Escapes)),
            resolved => resolved.map_err(|error| failed(error.into()))?,
        };
        let found = file.metadata().map_err(failed)?;
        // Another name for it may be another tenant's.
        if !found.is_file() || (found.nlink() > 1 && keyfold_core::is_multiplexing()) {
            return Err(problem(FileProblem::NotRegular));
        }
        let most = 2 * MAX_FILE as u64;
        let mut bytes = Zeroizing::new(Vec::with_capacity(found.len().min(most) as usize));
        file.take(most).read_to_end(&mut bytes).map_err(failed)?;
        Ok((real, bytes.as_slice().into()))
    }

    /// Follows links for as long as they stay beneath `files/`. `XDEV` is one that leaves.
    fn resolve(&self, name: &ProfileName, path: &FilePath) -> Result<(FilePath, File), Errno> {
        let top = self.folder(name).join(FOLDER);
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut open = vec![(String::new(), openat(CWD, &top, flags, Mode::empty())?)];
        let (mut ahead, mut links): (Vec<String>, _) =
            (path.0.rsplit('/').map(Into::into).collect(), 0);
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

    fn file_place(&self, name: &ProfileName, path: &FilePath) -> PathBuf {
        self.beneath(name, FOLDER, path).place()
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

    pub(crate) fn beneath<'a>(
        &self,
        name: &ProfileName,
        top: &'a str,
        path: &'a FilePath,
    ) -> Beneath<'a> {
        Beneath { profile: self.folder(name), top, path }
    }
}

fn sealed(bytes: &Secret) -> Option<Sealed> {
    bytes.expose_str()?.trim_end().parse().ok()
}
