//! Wardens for a process that runs for long.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use keyfold_core::ProfileName;

use super::{Reach, Warden};
use crate::{Broker, BrokerError, locked};

/// With more than this many, those that have not been used lately are dropped.
const MOST: usize = 1024;

type Key = (Option<ProfileName>, Reach);

/// Each profile's [`Warden`], loaded on first use and again after a change. Share it between threads.
#[derive(Debug)]
pub struct Wardens {
    broker: Broker,
    kept: Mutex<HashMap<Key, Arc<Warden>>>,
}

impl Wardens {
    /// None is loaded yet.
    pub fn new(broker: Broker) -> Self {
        Self { broker, kept: Mutex::default() }
    }

    /// As [`get`](Self::get), if that takes no loading.
    pub fn current(&self, name: Option<&ProfileName>, reach: Reach) -> Option<Arc<Warden>> {
        let kept = locked(&self.kept).get(&(name.cloned(), reach)).cloned();
        kept.filter(|warden| warden.is_current())
    }

    /// The warden of a profile as it is now.
    ///
    /// # Errors
    ///
    /// As [`Broker::warden`].
    pub fn get(
        &self,
        name: Option<&ProfileName>,
        reach: Reach,
    ) -> Result<Arc<Warden>, BrokerError> {
        if let Some(warden) = self.current(name, reach) {
            return Ok(warden);
        }
        let warden = Arc::new(self.broker.warden(name, reach)?);
        let mut kept = locked(&self.kept);
        if kept.len() >= MOST {
            let mut ages: Vec<_> =
                kept.values().map(|one| locked(&one.freshness).checked()).collect();
            let middle = *ages.select_nth_unstable(MOST / 2).1;
            kept.retain(|_, one| locked(&one.freshness).checked() > middle);
        }
        kept.insert((name.cloned(), reach), warden.clone());
        Ok(warden)
    }
}
