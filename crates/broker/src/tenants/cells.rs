//! The warm sandboxes: one for each profile that has run a command lately.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use keyfold_core::ProfileName;
use keyfold_sandbox::{
    LaunchError,
    local::{Cell, Cgroups, Plan},
};
use keyfold_store::RandomId;

use crate::locked;

const IDLE: Duration = Duration::from_secs(600);
const MAX_IDLE: usize = 256;

type Key = (ProfileName, RandomId);

#[derive(Debug)]
pub(super) struct Cells {
    cgroups: Cgroups,
    processes: u64,
    warm: Mutex<HashMap<Key, (Arc<Cell>, Instant)>>,
}

fn is_busy(cell: &Arc<Cell>) -> bool {
    Arc::strong_count(cell) > 1
}

impl Cells {
    pub(super) fn new(cgroups: Cgroups, processes: u64) -> Self {
        Self { cgroups, processes, warm: Mutex::default() }
    }

    /// The caller keeps one profile's calls from overlapping.
    pub(super) fn get(&self, key: Key, plan: Plan) -> Result<Arc<Cell>, LaunchError> {
        let cgroups = self.cgroups.of(&format!("{}.{}", key.0, key.1));
        let plan = Plan { cgroups, all_processes: Some(self.processes), humble: true, ..plan };
        let kept = locked(&self.warm).get_mut(&key).map(|(cell, used)| {
            *used = Instant::now();
            cell.clone()
        });
        if let Some(cell) =
            kept.filter(|cell| *cell.plan() == plan && cell.is_usable() && cell.is_current())
        {
            return Ok(cell);
        }
        let cell = Arc::new(Cell::open(plan)?);
        let mut warm = locked(&self.warm);
        warm.insert(key, (cell.clone(), Instant::now()));
        let idle = || warm.iter().filter(|(_, (cell, _))| !is_busy(cell));
        let oldest =
            idle().min_by_key(|(_, (_, used))| *used).filter(|_| idle().count() > MAX_IDLE);
        if let Some(key) = oldest.map(|(key, _)| key.clone()) {
            warm.remove(&key);
        }
        Ok(cell)
    }

    pub(super) fn close(&self, key: &Key) {
        locked(&self.warm).remove(key);
    }

    pub(super) fn close_all(&self) {
        locked(&self.warm).clear();
        if self.has_cgroups() {
            // Their keepers must have left first.
            std::thread::sleep(Duration::from_millis(200));
            self.cgroups.sweep();
        }
    }

    pub(super) fn sweep(&self) {
        locked(&self.warm)
            .retain(|_, (cell, used)| is_busy(cell) || (used.elapsed() < IDLE && cell.is_usable()));
        self.cgroups.sweep();
    }

    pub(super) fn len(&self) -> usize {
        locked(&self.warm).len()
    }

    pub(super) fn has_cgroups(&self) -> bool {
        !self.cgroups.is_empty()
    }
}
