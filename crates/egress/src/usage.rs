//! What one profile's traffic takes of the process, within what all take together.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

/// Counts against limits.
#[derive(Debug, Default)]
pub struct Usage {
    all: Option<Arc<Usage>>,
    used: [AtomicU64; 2],
    most: [AtomicU64; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Resource {
    /// To clients and to servers.
    Sockets,
    /// Of bodies that are kept to be sent again.
    Bytes,
}

/// Gives back what was taken when it is dropped.
#[derive(Debug)]
pub(crate) struct Held {
    usage: Arc<Usage>,
    resource: Resource,
    amount: u64,
}

impl Usage {
    /// One that also counts towards `all`. It allows nothing until it has limits.
    pub fn within(all: Arc<Self>) -> Self {
        Self { all: Some(all), ..Self::default() }
    }

    /// Sets how many sockets may be open, and how many bytes of bodies kept.
    pub fn limit(&self, sockets: u64, bytes: u64) {
        self.most
            .iter()
            .zip([sockets, bytes])
            .for_each(|(most, new)| most.store(new, Ordering::Relaxed));
    }

    pub(crate) fn take(self: &Arc<Self>, resource: Resource, amount: u64) -> Option<Held> {
        let mut held = Held { usage: self.clone(), resource, amount: 0 };
        held.grow(amount).then_some(held)
    }

    fn add(&self, index: usize, amount: u64) -> bool {
        let most = self.most[index].load(Ordering::Relaxed);
        let within = |old: u64| Some(old + amount).filter(|&new| new <= most);
        if self.used[index].fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).is_err() {
            return false;
        }
        let has_room = self.all.as_ref().is_none_or(|all| all.add(index, amount));
        if !has_room {
            self.used[index].fetch_sub(amount, Ordering::Relaxed);
        }
        has_room
    }
}

impl Held {
    pub(crate) fn grow(&mut self, amount: u64) -> bool {
        let has_room = self.usage.add(self.resource as usize, amount);
        self.amount += if has_room { amount } else { 0 };
        has_room
    }

    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        for usage in std::iter::successors(Some(&self.usage), |usage| usage.all.as_ref()) {
            usage.used[self.resource as usize].fetch_sub(self.amount, Ordering::Relaxed);
        }
    }
}
