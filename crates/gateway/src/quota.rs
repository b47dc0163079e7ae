//! Counting what each tenant uses, and all together, against `[limits]`.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use keyfold_broker::Limits;

use crate::{Shared, problem::Problem};

const SECOND: u64 = 1_000_000_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Something that is held for a while and then given back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Resource {
    Requests,
    Commands,
    Approvals,
    Buffer,
}

#[derive(Debug, Default)]
pub(crate) struct Usage {
    held: [AtomicU64; 4],
    /// When the requests so far would have been sent at the allowed rate.
    paid_until: AtomicU64,
    /// Held while a webhook is sent, so that a tenant has one under way at a time.
    pub(crate) webhook: Arc<tokio::sync::Mutex<()>>,
}

/// One caller's use and limits, within those of all.
#[derive(Clone, Debug)]
pub(crate) struct Quota {
    pub(crate) gateway: Shared,
    pub(crate) own: Arc<Usage>,
    pub(crate) limits: Limits,
    /// Whether it counts towards the limits of all. An operator must get through a flood.
    pub(crate) is_tenant: bool,
}

/// Gives back what was taken when it is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct Held {
    own: Arc<Usage>,
    all: Option<&'static Usage>,
    resource: Resource,
    amount: u64,
}

impl Resource {
    fn limit(self, limits: &Limits) -> (u64, &'static str) {
        match self {
            Self::Requests => (limits.requests, "requests"),
            Self::Commands => (limits.commands, "commands"),
            Self::Approvals => (limits.approvals, "approvals"),
            Self::Buffer => (limits.buffer, "buffer_mib"),
        }
    }
}

impl Usage {
    pub(crate) fn of(&self, resource: Resource) -> u64 {
        self.held[resource as usize].load(Ordering::Relaxed)
    }

    /// Allows a second's worth at once.
    fn pay(&self, rate: u64, now: u64) -> bool {
        let next =
            |paid: u64| Some(paid.max(now) + SECOND / rate).filter(|&next| next <= now + SECOND);
        self.paid_until.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).is_ok()
    }
}

impl Quota {
    fn all(&self) -> Option<&'static Usage> {
        self.is_tenant.then_some(&*self.gateway.usage)
    }

    /// Counts one request.
    pub(crate) fn enter(&self) -> Result<Held, Problem> {
        let now = START.elapsed().as_nanos() as u64;
        if !self.own.pay(self.limits.rate, now) {
            return Err(Problem::limit("requests_per_s", false));
        }
        if self.all().is_some_and(|all| !all.pay(self.gateway.limits.rate, now)) {
            return Err(Problem::limit("requests_per_s", true));
        }
        self.take(Resource::Requests, 1)
    }

    pub(crate) fn take(&self, resource: Resource, amount: u64) -> Result<Held, Problem> {
        let mut held = self.none(resource);
        self.grow(&mut held, amount).map(|()| held)
    }

    /// Takes more of what is held.
    pub(crate) fn grow(&self, held: &mut Held, amount: u64) -> Result<(), Problem> {
        let index = held.resource as usize;
        let add = |usage: &Usage, limits, is_overall| {
            let (most, key) = held.resource.limit(limits);
            let within = |old: u64| Some(old + amount).filter(|&new| new <= most);
            let added =
                usage.held[index].fetch_update(Ordering::Relaxed, Ordering::Relaxed, within);
            added.map(drop).map_err(|_| Problem::limit(key, is_overall))
        };
        add(&self.own, &self.limits, false)?;
        if let Some(Err(problem)) = held.all.map(|all| add(all, &self.gateway.limits, true)) {
            self.own.held[index].fetch_sub(amount, Ordering::Relaxed);
            return Err(problem);
        }
        held.amount += amount;
        Ok(())
    }

    /// Holds nothing yet, so no limit can refuse it.
    pub(crate) fn none(&self, resource: Resource) -> Held {
        Held { own: self.own.clone(), all: self.all(), resource, amount: 0 }
    }
}

impl Held {
    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        [&*self.own].into_iter().chain(self.all).map(|usage| &usage.held[self.resource as usize])
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        for counter in self.counters() {
            counter.fetch_sub(self.amount, Ordering::Relaxed);
        }
    }
}
