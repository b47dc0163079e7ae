//! Credential files on their way to a command.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use keyfold_core::{Secret, process_env};

/// The variable that names the folder which a command's files are in.
pub const FILES_VARIABLE: &str = "KEYFOLD_FILES";
/// The time that packed files have: the start of 2001.
const PACKED_AT: u64 = 978_307_200;
const PREFIX: &str = "keyfold-files.";

/// One file for a command.
#[derive(Clone, Debug)]
pub struct CredentialFile {
    /// Relative, and with no `..`.
    pub path: String,
    /// The variables that are set to where it is.
    pub variables: Vec<String>,
    /// What it holds.
    pub content: Secret,
}

impl CredentialFile {
    /// The variables that lead to `files`, each with what follows their folder in its value.
    pub fn variables(files: &[Self]) -> impl Iterator<Item = (&str, String)> {
        let own = files.iter().flat_map(|file| {
            file.variables.iter().map(|name| (&**name, format!("/{}", file.path)))
        });
        own.chain((!files.is_empty()).then(|| (FILES_VARIABLE, String::new())))
    }

    /// The same, for files that are in `folder`.
    pub fn env<'a>(
        files: &'a [Self],
        folder: &'a Path,
    ) -> impl Iterator<Item = (OsString, Secret)> + 'a {
        let value =
            |rest: String| [folder.as_os_str().as_encoded_bytes(), rest.as_bytes()].concat().into();
        Self::variables(files).map(move |(name, rest)| (name.into(), value(rest)))
    }

    /// A tar of `files`, each for its owner alone.
    ///
    /// # Errors
    ///
    /// If a path is not relative.
    pub fn pack(files: &[Self]) -> io::Result<Secret> {
        pack(
            &files
                .iter()
                .map(|file| (file.path.clone(), file.content.expose()))
                .collect::<Vec<_>>(),
        )
    }

    /// Writes it beneath a folder that nobody else can.
    pub(crate) fn write(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(&self.path);
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(folder))?;
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?
            .write_all(self.content.expose())
    }
}

pub(crate) fn pack(entries: &[(String, &[u8])]) -> io::Result<Secret> {
    // With room for all, so that growing leaves no copy behind.
    let room =
        entries.iter().map(|(path, content)| path.len() + content.len() + 2048).sum::<usize>();
    let mut archive = tar::Builder::new(Vec::with_capacity(room + 1024));
    for (path, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(PACKED_AT);
        archive.append_data(&mut header, path, *content)?;
    }
    archive.into_inner().map(Secret::from)
}

/// A private folder on this machine, in memory where that can be had. It goes when it is dropped.
#[derive(Debug)]
pub(crate) struct HostFolder {
    pub(crate) path: PathBuf,
    /// While it is locked, it is no leftover.
    _lock: fs::File,
}

impl HostFolder {
    pub(crate) fn with(files: &[CredentialFile]) -> io::Result<Self> {
        let base = Self::base();
        Self::sweep();
        let (name, unfinished) =
            (crate::random_name()?, base.join(format!(".{PREFIX}{}", crate::random_name()?)));
        DirBuilder::new().mode(0o700).create(&unfinished)?;
        let (lock, path) = (fs::File::open(&unfinished)?, base.join(format!("{PREFIX}{name}")));
        lock.lock().and_then(|()| fs::rename(unfinished, &path))?;
        let folder = Self { path, _lock: lock };
        files.iter().try_for_each(|file| file.write(&folder.path)).map(|()| folder)
    }

    fn base() -> PathBuf {
        let named =
            ["XDG_RUNTIME_DIR", "TMPDIR"].map(|name| process_env::var(name).map(PathBuf::from));
        let [runtime, temporary] = named;
        let is_usable = |path: &PathBuf| {
            path.is_absolute() && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
        };
        [runtime, Some("/dev/shm".into()), temporary]
            .into_iter()
            .flatten()
            .find(is_usable)
            .unwrap_or("/tmp".into())
    }

    /// Removes those that a killed keyfold of this user has left, and returns how many.
    pub(crate) fn sweep() -> usize {
        let is_left = |entry: &fs::DirEntry| {
            entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.metadata().is_ok_and(|found| {
                    found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
                })
                && fs::File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        };
        let left = fs::read_dir(Self::base()).into_iter().flatten().flatten().filter(is_left);
        left.filter(|entry| crate::local::remove_workspace(&entry.path()).is_ok()).count()
    }
}

impl Drop for HostFolder {
    fn drop(&mut self) {
        // What cannot be removed now is a leftover, for the next sweep.
        let _ = crate::local::remove_workspace(&self.path);
    }
}
