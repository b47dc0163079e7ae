//! How full a workspace is. No quota is at hand without root, so its files are counted.

use std::{
    collections::HashSet,
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    time::{Duration, Instant},
};

use rustix::fs::{AtFlags, CWD, FileType, statat, statvfs};

use crate::local::{
    Plan, WORKSPACE,
    plan::WRITABLE,
    workspace::{names, open_folder},
};

/// What any file counts for at least, so that empty ones cannot use up the inodes.
const BLOCK: u64 = 4096;
/// Folders that nest deeper count as a full workspace.
const MAX_DEPTH: usize = 256;
/// While the file system is quiet, counting takes at most one part in this of the time.
const THRIFT: u32 = 50;

pub(super) struct Gauge<'a> {
    plan: &'a Plan,
    used: u64,
    /// How much of the file system was free at the last count.
    free: u64,
    recount: Instant,
}

impl<'a> Gauge<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self { plan, used: 0, free: 0, recount: Instant::now() }
    }

    pub(super) fn is_full(&mut self) -> bool {
        let Ok(disk) = statvfs(WORKSPACE) else { return true };
        let (free, size) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
        let may_be_over =
            self.used.saturating_add(self.free.saturating_sub(free)) > self.plan.space;
        if may_be_over || self.recount <= Instant::now() {
            let start = Instant::now();
            // Before the first count there is no command that could hold a file open.
            (self.used, self.free) = (if self.free == 0 { 0 } else { unlinked() }, free);
            for folder in WRITABLE.iter().flat_map(|(_, path)| open_folder(CWD, *path)) {
                self.count(&folder, 0);
            }
            self.recount = start + (THRIFT * start.elapsed()).max(Duration::from_secs(1));
        }
        self.used > self.plan.space || free < self.plan.reserve.min(size / 20)
    }

    fn count(&mut self, folder: &OwnedFd, depth: usize) {
        for name in names(folder).unwrap_or_default() {
            let Ok(found) = statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
            let sharers = if is_folder { 1 } else { found.st_nlink.max(1) as usize };
            let bytes = (512 * found.st_blocks as u64 / sharers as u64).max(BLOCK);
            self.used = self.used.saturating_add(if depth < MAX_DEPTH { bytes } else { u64::MAX });
            if self.used > self.plan.space {
                return;
            }
            if let Some(Ok(inner)) = is_folder.then(|| open_folder(folder, &name)) {
                self.count(&inner, depth + 1);
            }
        }
    }
}

/// The bytes of deleted files that commands hold open. No other process lets us look.
fn unlinked() -> u64 {
    let device = fs::metadata(WORKSPACE).map(|folder| folder.dev()).ok();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    let ours = processes.filter(|process| process.join("root").read_link().is_ok());
    let open = ours.flat_map(|process| fs::read_dir(process.join("fd"))).flatten().flatten();
    let mut seen = HashSet::new();
    open.flat_map(|entry| fs::metadata(entry.path()))
        .filter(|file| file.nlink() == 0 && Some(file.dev()) == device && seen.insert(file.ino()))
        .map(|file| 512 * file.blocks())
        .sum()
}
