//! Appending to one profile's log, beside any number of other processes.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use keyfold_store::{StoreError, files};
use rustix::process::{Resource, getrlimit};

use super::{CURRENT, Record, lock_if_current, rotated};

/// How soon a log that is over its limit is measured again, in case some of it was archived.
const REMEASURE: Duration = Duration::from_secs(1);

/// How many more logs may stay open. The other descriptors are for connections and commands.
static SPARE: LazyLock<AtomicU64> =
    LazyLock::new(|| (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 5 * 3).into());

#[derive(Debug)]
pub(super) struct Writer {
    path: PathBuf,
    open: Option<Open>,
    is_busy: bool,
    size: Option<Size>,
}

#[derive(Debug)]
struct Open {
    file: File,
    inode: u64,
    /// Its length after our last line.
    end: u64,
    is_kept: bool,
}

/// What a profile's logs hold, as part of a total.
#[derive(Debug)]
struct Size {
    total: Arc<AtomicU64>,
    closed: u64,
    current: u64,
    measured: Option<Instant>,
}

impl Writer {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { path: folder.join(CURRENT), open: None, is_busy: false, size: None }
    }

    pub(super) fn counted(self, total: Arc<AtomicU64>) -> Self {
        Self { size: Some(Size { total, closed: 0, current: 0, measured: None }), ..self }
    }

    fn folder(&self) -> &std::path::Path {
        self.path.parent().expect("it was joined to one")
    }

    pub(super) fn is_for(&self, profile: &str) -> bool {
        self.folder().file_name().is_some_and(|name| name == profile)
    }

    pub(super) fn append(&mut self, record: &Record, rotate_bytes: u64) -> Result<(), StoreError> {
        let failed = |action, path: &PathBuf, error| StoreError::io(action, path)(error);
        self.is_busy = true;
        // Whatever goes wrong drops the file, and its lock with it.
        let mut open = loop {
            let mut open = self.open.take().map_or_else(|| self.reopen(), Ok)?;
            let locked = lock_if_current(&open.file, open.inode, &self.path);
            match locked.map_err(|error| failed("lock", &self.path, error))? {
                None => {}
                Some(len) if len >= rotate_bytes => {
                    let next = rotated(self.folder())?.last().map_or(1, |(number, _)| number + 1);
                    fs::rename(&self.path, self.folder().join(format!("{next:06}.jsonl")))
                        .map_err(|error| failed("rotate", &self.path, error))?;
                }
                Some(len) => {
                    open.write(len, record).map_err(|error| failed("write", &self.path, error))?;
                    break open;
                }
            }
            self.size.iter_mut().for_each(|size| size.measured = None);
        };
        let Some(size) = &mut self.size else { return Ok(()) };
        size.set(size.closed, open.end);
        let take_one = |spare: u64| spare.checked_sub(1);
        open.is_kept = open.is_kept
            || SPARE.fetch_update(Ordering::AcqRel, Ordering::Acquire, take_one).is_ok();
        self.open = (open.is_kept && open.file.unlock().is_ok()).then_some(open);
        Ok(())
    }

    fn reopen(&self) -> Result<Open, StoreError> {
        let file = files::open_append(&self.path)?;
        let inode = file.metadata().map_err(StoreError::io("write", &self.path))?.ino();
        Ok(Open { file, inode, end: 0, is_kept: false })
    }

    pub(super) fn has_room(&mut self, most: u64, most_of_all: u64) -> bool {
        let Some(mut size) = self.size.take() else { return true };
        let fits = |size: &Size| {
            size.closed + size.current < most
                && (size.closed == 0 || size.total.load(Ordering::Relaxed) < most_of_all)
        };
        if size.measured.is_none_or(|at| !fits(&size) && at.elapsed() > REMEASURE) {
            let len = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
            let closed = rotated(self.folder()).unwrap_or_default();
            size.set(closed.iter().map(|(_, path)| len(path)).sum(), len(&self.path));
            size.measured = Some(Instant::now());
        }
        fits(self.size.insert(size))
    }

    pub(super) fn rest(&mut self) {
        if !std::mem::take(&mut self.is_busy) {
            self.open = None;
        }
        // An idle profile's archived logs must leave the total too.
        if let Some(size) = self.size.as_mut().filter(|size| size.closed > 0) {
            size.measured = None;
            self.has_room(u64::MAX, u64::MAX);
        }
    }
}

impl Open {
    fn write(&mut self, len: u64, record: &Record) -> io::Result<()> {
        // A line that a crash or a full disk cut short must not swallow this one.
        let (mut last, mut line) = (*b"\n", Vec::with_capacity(256));
        if len != self.end {
            self.file.read_at(&mut last, len.saturating_sub(1))?;
        }
        line.extend((last != *b"\n").then_some(b'\n'));
        serde_json::to_writer(&mut line, record)?;
        line.push(b'\n');
        self.end = len + line.len() as u64;
        self.file.write_all(&line)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // A child between fork and exec shares the lock, so closing the file might not end it.
        let _ = self.file.unlock();
        if self.is_kept {
            SPARE.fetch_add(1, Ordering::AcqRel);
        }
    }
}

impl Size {
    fn set(&mut self, closed: u64, current: u64) {
        let growth = (closed + current).wrapping_sub(self.closed + self.current);
        self.total.fetch_add(growth, Ordering::Relaxed);
        (self.closed, self.current) = (closed, current);
    }
}

impl Drop for Size {
    fn drop(&mut self) {
        self.set(0, 0);
    }
}
