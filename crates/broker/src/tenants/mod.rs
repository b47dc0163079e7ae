//! Many profiles, kept in memory by a program that runs for long.
//!
//! A [`Tenant`] follows one profile. Each use checks that its files are unchanged, so an edit applies
//! to the very next one. Calls that say so never wait; the rest may, for a reference or a person.

mod access;
mod accounts;
mod cells;
mod content;
mod outbound;
mod redactors;
mod tenant;
mod tutor;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use keyfold_core::ProfileName;
use keyfold_sandbox::{local::Cgroups, remote::Ledger};
use keyfold_store::{Limits, RandomId, StoreError};

pub use self::{
    access::{Access, Redaction},
    tenant::{Standing, Tenant, View},
    tutor::Tutor,
};
use self::{cells::Cells, redactors::Redactors};
use crate::{Broker, BrokerError, locked};

/// The tenants of one home.
#[derive(Debug)]
pub struct Tenants {
    broker: Broker,
    shared: Arc<Shared>,
    all: Mutex<HashMap<(ProfileName, RandomId), Arc<Tenant>>>,
}

#[derive(Debug)]
struct Shared {
    limits: Limits,
    redactors: Redactors,
    cells: Cells,
    accounts: accounts::Accounts,
    ledger: Mutex<Option<Ledger>>,
    audit_bytes: Arc<AtomicU64>,
}

impl Tenants {
    /// Switches multiplexing on, and tunes the allocator for many threads. No profile is read yet.
    ///
    /// # Errors
    ///
    /// If the cgroups that the settings name cannot be used.
    pub fn open(broker: Broker) -> Result<Self, BrokerError> {
        let (broker, all) = (broker.multiplexed(), Mutex::default());
        keyfold_sandbox::heap::share();
        let limits = broker.settings().limits();
        let cgroups =
            Cgroups::open(&broker.settings().sandbox.cgroups, limits.processes, limits.memory);
        let cells = Cells::new(cgroups.map_err(BrokerError::Cgroup)?, limits.processes);
        let shared = Shared {
            limits,
            redactors: Redactors::default(),
            cells,
            accounts: Default::default(),
            ledger: Mutex::default(),
            audit_bytes: Arc::default(),
        };
        Ok(Self { broker, shared: shared.into(), all })
    }

    /// The broker behind them.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// The profile of this name while it has this id. It never waits.
    pub fn get(&self, name: &ProfileName, id: RandomId) -> Arc<Tenant> {
        let new = || Arc::new(Tenant::new(&self.broker, self.shared.clone(), name.clone(), id));
        let (mut all, most) = (locked(&self.all), self.capacity());
        // Whoever holds tenants keeps to the capacity too, so each such round frees an eighth.
        let over = if all.len() > most + most / 8 { all.len() - most } else { 0 };
        let unused =
            Vec::from_iter(all.extract_if(|_, one| Arc::strong_count(one) == 1).take(over));
        let tenant = all.entry((name.clone(), id)).or_insert_with(new).clone();
        drop((all, unused));
        tenant
    }

    /// How many are kept in memory, and at times an eighth more, beside those that are in use.
    pub fn capacity(&self) -> usize {
        self.broker.settings().gateway.cache_profiles.map_or(16_384, |most| most.get() as usize)
    }

    /// Reads a profile that has ever had a token, so that its values stay masked once they are
    /// rotated away. It fetches no reference.
    pub fn learn(&self, name: &ProfileName) {
        if let Ok(Some(id)) = self.broker.profiles.id(name) {
            self.get(name, id).learn();
        }
    }

    /// Forgets deleted profiles, and closes the logs and sandboxes of idle ones. Call it now and then.
    pub fn sweep(&self) {
        let all: Vec<_> =
            locked(&self.all).iter().map(|(key, one)| (key.clone(), one.clone())).collect();
        for (key, tenant) in all {
            tenant.rest();
            if tenant.standing() == Standing::Gone {
                locked(&self.all).remove(&key);
                self.shared.cells.close(&key);
            }
        }
        self.shared.cells.sweep();
        self.shared.redactors.sweep();

        keyfold_sandbox::heap::trim();
    }

    /// Removes the containers and connections that are idle, were left by a killed keyfold, or are of
    /// a profile that is suspended or gone.
    pub fn sweep_remote(&self) {
        let is_served = |name: &str| {
            let asked = name.parse().map(|name| self.broker.profiles.is_suspended(&name));
            matches!(asked, Ok(Ok(false) | Err(StoreError::Database(_))))
        };
        self.broker.ledger().sweep(&[], |record| !is_served(&record.profile));
    }

    /// Ends its sandboxes. Call it once its commands have ended.
    pub fn close(&self) {
        if let Some(ledger) = locked(&self.shared.ledger).take() {
            ledger.close(|record| ledger.owns(record));
        }
        self.shared.cells.close_all();
    }

    /// How many profiles are in memory, and how many have a warm sandbox.
    pub fn counts(&self) -> (usize, usize) {
        (locked(&self.all).len(), self.shared.cells.len())
    }

    /// Whether limits on processes and memory hold for each profile's commands together.
    pub fn has_cgroups(&self) -> bool {
        self.shared.cells.has_cgroups()
    }
}
