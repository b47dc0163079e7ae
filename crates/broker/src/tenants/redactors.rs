//! A redactor's index is far larger than its values, so only the latest are kept.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
};

use keyfold_redact::Redactor;

use crate::locked;

/// How many bytes the indexes may take together.
const BUDGET: usize = 64 << 20;

/// Where one profile's redactor is while it is kept.
pub(super) type Slot = Mutex<Option<Redactor>>;

#[derive(Debug, Default)]
pub(super) struct Redactors(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    oldest_first: VecDeque<(Weak<Slot>, usize)>,
    bytes: usize,
}

impl Redactors {
    /// Builds the index, and puts the redactor in `slot` until others need the room.
    pub(super) fn keep(&self, slot: &Arc<Slot>, redactor: Redactor) -> Redactor {
        let bytes = redactor.prepare();
        *locked(slot) = Some(redactor.clone());
        let mut kept = locked(&self.0);
        while kept.bytes + bytes > BUDGET
            && let Some((slot, bytes)) = kept.oldest_first.pop_front()
        {
            kept.bytes -= bytes;
            slot.upgrade().inspect(|slot| *locked(slot) = None);
        }
        kept.bytes += bytes;
        kept.oldest_first.push_back((Arc::downgrade(slot), bytes));
        redactor
    }
}
