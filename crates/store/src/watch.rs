//! Telling cheaply whether files have changed.

use std::{
    fmt::Debug,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

/// A file's clock may tick this seldom, so a second change this soon can leave the same times.
const TICK: Duration = Duration::from_millis(20);

/// Begun before something is read, it tells whether what was read still holds.
pub trait Watch: Debug + Send + Sync {
    /// False after any change, and perhaps for a moment when there was none. It does not wait.
    fn is_current(&self) -> bool;
}

impl Watch for Vec<Box<dyn Watch>> {
    fn is_current(&self) -> bool {
        self.iter().all(|one| one.is_current())
    }
}

/// One path, with or without a file.
#[derive(Debug)]
pub(crate) struct FileWatch {
    path: Box<Path>,
    seen: Option<Stamp>,
    is_settled: bool,
}

/// The inode, the length, and when either the file or its entry last changed.
type Stamp = (u64, u64, Duration);

impl FileWatch {
    pub(crate) fn new(path: PathBuf) -> Self {
        let (now, seen) = (UNIX_EPOCH.elapsed().unwrap_or_default(), stamp(&path));
        let is_settled = seen.is_none_or(|(.., changed)| now.abs_diff(changed) > TICK);
        Self { path: path.into(), seen, is_settled }
    }
}

impl Watch for FileWatch {
    fn is_current(&self) -> bool {
        self.is_settled && stamp(&self.path) == self.seen
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)))
}

/// Some names in a folder. While the folder is unchanged, those with no file need no look.
#[derive(Debug)]
pub(crate) struct FolderWatch {
    folder: FileWatch,
    present: Vec<FileWatch>,
    absent: Vec<&'static str>,
}

impl FolderWatch {
    pub(crate) fn new(folder: PathBuf, names: &[&'static str]) -> Self {
        let mut watch =
            Self { folder: FileWatch::new(folder), present: Vec::new(), absent: Vec::new() };
        for name in names {
            match FileWatch::new(watch.folder.path.join(name)) {
                file if file.seen.is_some() || file.path.is_symlink() => watch.present.push(file),
                _ => watch.absent.push(name),
            }
        }
        watch.present.shrink_to_fit();
        watch
    }
}

impl Watch for FolderWatch {
    fn is_current(&self) -> bool {
        let folder = &self.folder.path;
        let is_absent = |name: &&str| folder.join(name).symlink_metadata().is_err();
        self.present.iter().all(Watch::is_current)
            && (self.folder.is_current() || (folder.is_dir() && self.absent.iter().all(is_absent)))
    }
}
