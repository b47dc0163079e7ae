//! Hiding a file among those that are shown. A cover on the file itself would come off when an editor
//! replaced it, so each folder on the way to it is covered with a copy of its listing.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, open},
    io::Errno,
    mount::{OpenTreeFlags, mount, open_tree},
};

use super::{
    step, sys,
    view::{INERT, READ_ONLY, Source, WHOLE, place},
};

/// Paths are as a command sees them.
#[derive(Default)]
pub(super) struct Frozen {
    /// Each entry, with its target if it is a link.
    folders: BTreeMap<PathBuf, Vec<(OsString, Option<PathBuf>)>>,
    files: BTreeSet<PathBuf>,
}

impl Frozen {
    /// Hides `file`, which is relative to a folder that is at `real` and is shown at `shown`.
    pub(super) fn hide(&mut self, real: &Path, shown: &Path, file: &Path) {
        self.files.insert(shown.join(file));
        for folder in file.ancestors().skip(1) {
            let entries = || {
                let all = fs::read_dir(real.join(folder)).into_iter().flatten().flatten();
                all.map(|entry| (entry.file_name(), entry.path().read_link().ok())).collect()
            };
            self.folders.entry(shown.join(folder)).or_insert_with(entries);
        }
    }

    /// The innermost comes first, and goes with its parent's entries to their new place.
    pub(super) fn mount(&self) -> Result<(), String> {
        self.folders.iter().rev().try_for_each(|(folder, entries)| {
            self.cover(folder, entries).map_err(step(format_args!("show {}", folder.display())))
        })
    }

    fn cover(&self, folder: &Path, entries: &[(OsString, Option<PathBuf>)]) -> io::Result<()> {
        let old = match open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            // Its parent's copy will not lead there either.
            Err(Errno::NOENT | Errno::ACCESS | Errno::NOTDIR) => return Ok(()),
            opened => opened?,
        };
        let mode = if fs::read_dir(folder).is_ok() { c"mode=555" } else { c"mode=111" };
        mount("none", folder, "tmpfs", INERT, mode)?;
        for (name, link) in entries {
            let path = folder.join(name);
            let tree = open_tree(&old, name, WHOLE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW);
            let source = match (tree, link) {
                // It has just been deleted, or is closed to commands.
                (Err(Errno::NOENT | Errno::ACCESS), _) => continue,
                _ if self.files.contains(&path) => Source::Copy(Vec::new()),
                (_, Some(target)) => Source::Link(target.clone()),
                (tree, None) => Source::Tree(tree?),
            };
            place(&path, source)?;
        }
        sys::restrict_mount(
            open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
            READ_ONLY,
            false,
        )
    }
}
