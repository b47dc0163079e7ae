//! A redactor's index is far larger than its values, so only the latest are kept.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use keyfold_redact::Redactor;

use crate::locked;

/// How many bytes the usual indexes may take together.
const BUDGET: usize = 32 << 20;
/// A larger one is kept apart, so that it does not push the usual ones out.
const LARGE: usize = 2 << 20;
const LARGE_BUDGET: usize = 256 << 20;

/// Where one profile's redactor is while it is kept.
#[derive(Debug, Default)]
pub(super) struct Slot(Mutex<Option<Kept>>);

#[derive(Debug)]
struct Kept {
    redactor: Redactor,
    bytes: usize,
    total: Arc<AtomicUsize>,
}

#[derive(Debug, Default)]
pub(super) struct Redactors([Shelf; 2]);

#[derive(Debug, Default)]
struct Shelf {
    oldest_first: Mutex<VecDeque<Weak<Slot>>>,
    bytes: Arc<AtomicUsize>,
}

impl Slot {
    pub(super) fn get(&self) -> Option<Redactor> {
        locked(&self.0).as_ref().map(|kept| kept.redactor.clone())
    }
}

impl Redactors {
    /// Builds the index, and puts the redactor in `slot` until others need the room.
    pub(super) fn keep(&self, slot: &Arc<Slot>, redactor: Redactor) -> Redactor {
        let bytes = redactor.prepare();
        let (shelf, budget) =
            if bytes < LARGE { (&self.0[0], BUDGET) } else { (&self.0[1], LARGE_BUDGET) };
        while shelf.bytes.load(Ordering::Relaxed) + bytes > budget {
            let Some(oldest) = locked(&shelf.oldest_first).pop_front() else { break };
            oldest.upgrade().inspect(|slot| *locked(&slot.0) = None);
        }
        shelf.bytes.fetch_add(bytes, Ordering::Relaxed);
        *locked(&slot.0) =
            Some(Kept { redactor: redactor.clone(), bytes, total: shelf.bytes.clone() });
        locked(&shelf.oldest_first).push_back(Arc::downgrade(slot));
        redactor
    }

    /// Forgets the slots of profiles that have changed.
    pub(super) fn sweep(&self) {
        self.0
            .iter()
            .for_each(|shelf| locked(&shelf.oldest_first).retain(|slot| slot.strong_count() > 0));
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
