//! Replacing a file, so that a crash leaves either the old content or the new.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

use crate::{StoreError, files};

/// Content that is on the disk but not yet in its place. The caller holds the file's lock.
///
/// Where the system allows, the content has no name until the last moment, so that a kill leaves no
/// second copy of a `.env`. Elsewhere the next writer removes that copy.
pub(crate) struct Staged {
    target: PathBuf,
    file: File,
    named: bool,
}

impl Staged {
    /// Writes and syncs `content`. If `path` is a link, the file that it leads to will be replaced.
    pub(crate) fn new(path: &Path, content: &[u8]) -> Result<Self, StoreError> {
        let stage = || {
            let target = if path.is_symlink() { path.canonicalize()? } else { path.into() };
            files::remove(&spare(&target))?;
            let mut staged = match unnamed(files::folder_of(&target)) {
                Some(file) => Self { target, file, named: false },
                None => {
                    let file = private().create_new(true).open(spare(&target))?;
                    Self { target, file, named: true }
                }
            };
            // An edit by root must not lock the file's owner out of it.
            if let Ok(old) = staged.target.metadata()
                && rustix::process::geteuid().is_root()
            {
                fchown(&staged.file, Some(old.uid()), Some(old.gid()))?;
            }
            staged.file.write_all(content)?;
            staged.file.sync_all().map(|()| staged)
        };
        stage().map_err(StoreError::io("write", path))
    }

    /// Puts each in its place, in order, and syncs their folders.
    pub(crate) fn commit(mut all: Vec<Self>) -> Result<(), StoreError> {
        for staged in &mut all {
            staged.name().map_err(StoreError::io("write", &staged.target))?;
        }
        for staged in &mut all {
            fs::rename(spare(&staged.target), &staged.target)
                .map_err(StoreError::io("write", &staged.target))?;
            staged.named = false;
        }
        let mut folders: Vec<_> = all.iter().map(|one| files::folder_of(&one.target)).collect();
        folders.dedup();
        folders.into_iter().try_for_each(files::sync_folder)
    }

    fn name(&mut self) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, linkat};
        if !self.named {
            let open = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            linkat(CWD, open, CWD, spare(&self.target), AtFlags::SYMLINK_FOLLOW)?;
            self.named = true;
        }
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if self.named {
            // The error that brought us here is the one to report.
            let _ = fs::remove_file(spare(&self.target));
        }
    }
}

/// Replaces one file. The caller holds its lock.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<(), StoreError> {
    Staged::commit(vec![Staged::new(path, content)?])
}

pub(crate) const ENDING: &str = ".keyfold-new";

/// Where the next content of `path` is for a moment.
pub(crate) fn spare(path: &Path) -> PathBuf {
    path.with_added_extension(&ENDING[1..])
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

#[cfg(target_os = "linux")]
fn unnamed(folder: &Path) -> Option<File> {
    let flags = rustix::fs::OFlags::TMPFILE.bits().cast_signed();
    Path::new("/proc/self/fd").exists().then(|| private().custom_flags(flags).open(folder).ok())?
}

#[cfg(not(target_os = "linux"))]
fn unnamed(_: &Path) -> Option<File> {
    None
}
