//! The open connections. When there are too many, the one that has been idle longest makes room, so
//! that holding connections open locks nobody out.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
    },
};

use keyfold_broker::locked;
use tokio::sync::Notify;

const STALL: std::time::Duration = std::time::Duration::from_secs(15);

/// Orders connections' activity.
static CLOCK: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub(crate) struct Connections {
    most: usize,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
}

#[derive(Debug)]
pub(crate) struct Connection {
    id: u64,
    /// Whether it came by the control socket.
    pub(crate) is_operator: bool,
    /// How many requests with a valid token it carries.
    requests: AtomicUsize,
    active: AtomicU64,
    was_used: AtomicBool,
    closing: Notify,
}

/// Keeps a connection from being taken for idle.
#[derive(Debug)]
pub(crate) struct Busy(Arc<Connection>);

impl Connections {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, open: Mutex::default() }
    }

    /// `None` if there is no room and all are busy.
    pub(crate) fn add(&self, is_operator: bool) -> Option<Arc<Connection>> {
        let id = CLOCK.fetch_add(1, Ordering::Relaxed);
        let mut open = locked(&self.open);
        if open.len() >= self.most && !is_operator {
            let idle = open
                .values()
                .filter(|one| !one.is_operator && one.requests.load(Ordering::Relaxed) == 0);
            let oldest = idle.min_by_key(|one| one.active.load(Ordering::Relaxed))?.id;
            open.remove(&oldest)?.closing.notify_one();
        }
        let new = Connection {
            id,
            is_operator,
            requests: 0.into(),
            active: id.into(),
            was_used: true.into(),
            closing: Notify::new(),
        };
        Some(open.entry(id).or_insert(new.into()).clone())
    }

    pub(crate) fn remove(&self, connection: &Connection) {
        locked(&self.open).remove(&connection.id);
    }

    pub(crate) fn len(&self) -> usize {
        locked(&self.open).len()
    }
}

impl Connection {
    pub(crate) fn touch(&self) {
        self.active.store(CLOCK.load(Ordering::Relaxed), Ordering::Relaxed);
        self.was_used.store(true, Ordering::Relaxed);
    }

    /// Waits until it is to be dropped: it must make room, or its client neither asks nor reads.
    pub(crate) async fn ended(&self) {
        while tokio::time::timeout(STALL, self.closing.notified()).await.is_err()
            && (self.was_used.swap(false, Ordering::Relaxed)
                || self.requests.load(Ordering::Relaxed) > 0)
        {}
    }

    pub(crate) fn busy(self: Arc<Self>) -> Busy {
        self.requests.fetch_add(1, Ordering::Relaxed);
        Busy(self)
    }
}

impl Busy {
    /// Drops the connection, with whatever is unsent.
    pub(crate) fn cut(&self) {
        self.0.closing.notify_one();
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.touch();
        self.0.requests.fetch_sub(1, Ordering::Relaxed);
    }
}
