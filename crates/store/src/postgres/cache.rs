//! Rows in memory. One is kept while something watches it, and ends with a notice of a change.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Condvar, Mutex, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use super::{DatabaseError, locked};
use crate::{StoreError, Watch};

/// How many are kept though nothing watches them.
const RECENT: usize = 256;

/// Paths, each with its sealed content if that was fetched. `None` is a profile that is not there.
pub(super) type Rows = Option<Vec<(Box<str>, Option<Box<[u8]>>)>>;

#[derive(Debug)]
pub(super) struct Cache {
    start: Instant,
    grace: Duration,
    /// Until when, in milliseconds from `start`, what is kept may be used. 0 while nothing listens.
    until: AtomicU64,
    cause: Mutex<String>,
    state: Mutex<State>,
    turns: Condvar,
}

#[derive(Debug, Default)]
struct State {
    entries: HashMap<Box<str>, Weak<Entry>>,
    /// How many there were after the last sweep.
    swept: usize,
    recent: VecDeque<Arc<Entry>>,
    /// The profiles that this process is the writer of. What it reads of those must be the latest.
    writing: Vec<String>,
}

/// It is registered before its rows are asked for, so that no notice can pass it by.
#[derive(Debug, Default)]
pub(super) struct Entry {
    has_ended: AtomicBool,
    pub(super) rows: OnceLock<Rows>,
}

#[derive(Debug)]
pub(super) struct Watched(pub(super) Arc<Cache>, pub(super) Arc<Entry>);

impl Watch for Watched {
    fn is_current(&self) -> bool {
        !self.1.has_ended.load(Ordering::Acquire) && self.0.is_fresh()
    }
}

impl Cache {
    pub(super) fn new(grace: Duration) -> Self {
        let (until, cause) =
            (AtomicU64::new(0), Mutex::new("the database has not answered".into()));
        Self {
            start: Instant::now(),
            grace,
            until,
            cause,
            state: Mutex::default(),
            turns: Condvar::new(),
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        (self.start.elapsed().as_millis() as u64) < self.until.load(Ordering::Acquire)
    }

    /// Every change from before `at` has been heard of.
    pub(super) fn heard(&self, at: Instant) {
        self.until.store((at + self.grace - self.start).as_millis() as u64, Ordering::Release);
    }

    pub(super) fn lost(&self, cause: String) {
        *locked(&self.cause) = cause;
    }

    pub(super) fn trouble(&self) -> Option<StoreError> {
        let is_cut_off = self.until.load(Ordering::Acquire) > 0 && !self.is_fresh();
        is_cut_off.then(|| DatabaseError::Lost(locked(&self.cause).clone()).into())
    }

    /// The entry under `key`, which may have no rows yet. With nothing listening, it is a new one.
    pub(super) fn entry(&self, key: &str) -> Arc<Entry> {
        if !self.is_fresh() {
            return Entry { has_ended: true.into(), rows: OnceLock::new() }.into();
        }
        let mut state = locked(&self.state);
        if let Some(entry) = state.entries.get(key).and_then(Weak::upgrade) {
            return entry;
        }
        if state.entries.len() > 2 * state.swept + RECENT {
            state.entries.retain(|_, entry| entry.strong_count() > 0);
            state.swept = state.entries.len();
        }
        let entry = Arc::<Entry>::default();
        state.entries.insert(key.into(), Arc::downgrade(&entry));
        state.recent.truncate(RECENT - 1);
        state.recent.push_front(entry.clone());
        entry
    }

    pub(super) fn end(&self, key: &str) {
        let entry = locked(&self.state).entries.remove(key);
        entry.iter().for_each(end);
    }

    /// After notices may have been missed.
    pub(super) fn end_all(&self) {
        let mut state = locked(&self.state);
        state.entries.drain().for_each(|(_, entry)| end(&entry));
        state.recent.clear();
    }

    pub(super) fn is_writing(&self, profile: &str) -> bool {
        locked(&self.state).writing.iter().any(|one| one == profile)
    }

    /// Waits to be this process's only writer of the profile, so that those who wait hold no connection.
    pub(super) fn begin_writing(&self, profile: &str, limit: Duration) -> Result<(), StoreError> {
        let is_taken = |state: &mut State| state.writing.iter().any(|one| one == profile);
        let waited = self.turns.wait_timeout_while(locked(&self.state), limit, is_taken);
        let (mut state, wait) = waited.unwrap_or_else(std::sync::PoisonError::into_inner);
        if wait.timed_out() {
            return Err(DatabaseError::Lost(
                "another writer has held the profile for too long".into(),
            )
            .into());
        }
        state.writing.push(profile.into());
        Ok(())
    }

    pub(super) fn end_writing(&self, profile: &str) {
        locked(&self.state).writing.retain(|one| one != profile);
        self.turns.notify_all();
    }
}

fn end(entry: &Weak<Entry>) {
    entry.upgrade().inspect(|entry| entry.has_ended.store(true, Ordering::Release));
}
