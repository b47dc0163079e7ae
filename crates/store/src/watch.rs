//! Telling cheaply whether files have changed.

use std::{
    borrow::Cow,
    fmt::Debug,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, UNIX_EPOCH},
};

/// A file's clock may tick this seldom, so a second change this soon can leave the same times.
const TICK: Duration = Duration::from_millis(20);

/// Begun before something is read, it tells whether what was read still holds.
pub trait Watch: Debug + Send + Sync {
    /// False after any change, and perhaps for a moment when there was none. It does not wait.
    fn is_current(&self) -> bool;
}

/// Something that may be there, with a watch on it.
pub type Watching<T> = Option<(T, Box<dyn Watch>)>;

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
type Name = Cow<'static, str>;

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

/// Some names in a folder. A file that is only ever made, replaced or removed changes the folder
/// too, so it needs a look only then.
#[derive(Debug)]
pub(crate) struct FolderWatch {
    folder: Mutex<FileWatch>,
    edited: Box<[FileWatch]>,
    others: Box<[(Name, Option<Stamp>)]>,
}

impl FolderWatch {
    /// Each name comes with whether its file may be changed in place.
    pub(crate) fn new(folder: PathBuf, names: impl IntoIterator<Item = (Name, bool)>) -> Self {
        let (folder, mut edited, mut others) = (FileWatch::new(folder), Vec::new(), Vec::new());
        for (name, is_edited) in names {
            match FileWatch::new(folder.path.join(&*name)) {
                file if is_edited && (file.seen.is_some() || file.path.is_symlink()) => {
                    edited.push(file)
                }
                file => others.push((name, file.seen)),
            }
        }
        Self { folder: folder.into(), edited: edited.into(), others: others.into() }
    }
}

impl Watch for FolderWatch {
    fn is_current(&self) -> bool {
        if !self.edited.iter().all(Watch::is_current) {
            return false;
        }
        let path = {
            let folder = self.folder.lock().unwrap_or_else(PoisonError::into_inner);
            if folder.is_current() {
                return true;
            }
            folder.path.to_path_buf()
        };
        let now = FileWatch::new(path);
        let is_same = |(name, seen): &(Name, _)| {
            let path = now.path.join(&**name);
            stamp(&path) == *seen && (seen.is_some() || !path.is_symlink())
        };
        let is_current = now.seen.is_some() && self.others.iter().all(is_same);
        if is_current {
            *self.folder.lock().unwrap_or_else(PoisonError::into_inner) = now;
        }
        is_current
    }
}
