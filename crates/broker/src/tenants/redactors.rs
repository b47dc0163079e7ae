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

/// How many bytes the indexes may take together.
const BUDGET: usize = 32 << 20;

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
pub(super) struct Redactors {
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
        while self.bytes.load(Ordering::Relaxed) + bytes > BUDGET {
            let Some(oldest) = locked(&self.oldest_first).pop_front() else { break };
            oldest.upgrade().inspect(|slot| *locked(&slot.0) = None);
        }
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        *locked(&slot.0) =
            Some(Kept { redactor: redactor.clone(), bytes, total: self.bytes.clone() });
        locked(&self.oldest_first).push_back(Arc::downgrade(slot));
        redactor
    }

    /// Forgets the slots of profiles that have changed.
    pub(super) fn sweep(&self) {
        locked(&self.oldest_first).retain(|slot| slot.strong_count() > 0);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
