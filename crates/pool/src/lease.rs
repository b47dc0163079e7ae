//! A pool in the memory of a program that runs for long.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use keyfold_core::Secret;
use keyfold_net::Url;
use keyfold_store::{Fingerprint, Freshness, Picks, ProviderId};

use crate::{Answer, Member, PoolError, Pools, Roster, pick::Turns};

/// Leases one provider's keys from memory, and follows the store. Share one between threads.
#[derive(Debug)]
pub struct Pool {
    pools: Pools,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    roster: Roster,
    turns: Turns,
    freshness: Freshness,
}

/// One key, for one request. It remembers the exact value, so that a report blames no other.
#[derive(Clone, Debug)]
pub struct Lease {
    member: Arc<Member>,
    value: Secret,
    /// The values that were tried for this request before this one.
    tried: Vec<Fingerprint>,
}

impl Lease {
    /// The entry's id.
    pub fn id(&self) -> &str {
        &self.member.identity.id
    }

    /// The entry's label.
    pub fn label(&self) -> &str {
        &self.member.identity.label
    }

    /// The key.
    pub fn value(&self) -> &Secret {
        &self.value
    }

    /// Whether its key has failed lately, so that a success is worth a report.
    pub fn is_on_trial(&self) -> bool {
        self.member.health.as_ref().is_some_and(|health| health.strikes > 0)
    }
}

impl State {
    fn load(
        pools: &Pools,
        provider: &ProviderId,
        picks: &Picks,
        now: Duration,
    ) -> Result<Self, PoolError> {
        let mut freshness = Freshness::begin(now);
        freshness.watch([pools.profiles.watch(&pools.name)?]);
        let profile = pools.load(Some(provider))?;
        if profile.suspended {
            return Err(PoolError::Suspended(profile.name));
        }
        if let Some(problem) =
            profile.variables.iter().find_map(|variable| variable.problem.clone())
        {
            return Err(PoolError::Unresolved(problem));
        }
        let roster = Roster::of(&profile, provider);
        let turns = Turns::new(picks, &roster);
        freshness.end_by(profile.expires);
        Ok(Self { roster, turns, freshness })
    }

    /// After an error nothing is marked as checked, so no stale key is leased.
    fn follow(&mut self, pools: &Pools, now: Duration) -> Result<(), PoolError> {
        if !self.freshness.is_current(now) {
            *self =
                Self::load(pools, &self.roster.provider, &self.turns.to_picks(&self.roster), now)?;
        }
        Ok(())
    }
}

impl Pool {
    /// Reads one of a profile's pools.
    ///
    /// # Errors
    ///
    /// If the profile does not load, or is suspended.
    pub fn open(pools: Pools, provider: &ProviderId) -> Result<Self, PoolError> {
        let state = State::load(&pools, provider, &Picks::default(), crate::since_1970())?;
        Ok(Self { pools, state: Mutex::new(state) })
    }

    /// As [`open`](Self::open), but its turns go on from those of the profile's commands.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn resume(pools: Pools, provider: &ProviderId) -> Result<Self, PoolError> {
        let mut state = State::load(&pools, provider, &Picks::default(), crate::since_1970())?;
        if state.roster.strategy().counts_turns() {
            let mut read = |picks: &mut Picks| state.turns = Turns::new(picks, &state.roster);
            pools.profiles.store().picks(&pools.name, provider.as_str(), &mut read)?;
        }
        Ok(Self { pools, state: Mutex::new(state) })
    }

    /// As [`lease_except`](Self::lease_except), if that takes no reading, refreshing or waiting.
    pub fn try_lease(&self, except: &[Fingerprint]) -> Option<Lease> {
        let (mut state, now) = (self.state.try_lock().ok()?, crate::since_1970());
        let is_current = state.freshness.is_current(now);
        let (State { roster, turns, .. }, now) = (&mut *state, now.as_secs());
        let usable = |index: usize| roster.members[index].is_usable(now, except);
        if !is_current || (0..).zip(&roster.members).any(|(at, one)| one.is_due(now) && usable(at))
        {
            return None;
        }
        let member = roster.members[turns.take(roster.strategy(), &usable)?].clone();
        Some(Lease { value: member.value()?.clone(), member, tried: except.into() })
    }

    /// The resting key that will be ready first, for a request that would otherwise have none.
    pub fn soonest(&self, except: &[Fingerprint]) -> Option<Secret> {
        self.state
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .roster
            .last_resort(crate::now(), except)
    }

    /// The next key. It blocks only to read a change or to refresh a login.
    ///
    /// # Errors
    ///
    /// If no key is usable, or the profile has been suspended, deleted or broken.
    pub fn lease(&self) -> Result<Lease, PoolError> {
        self.lease_except(Vec::new())
    }

    /// Makes the next lease look for another process's change, however soon it comes.
    pub fn recheck(&self) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).freshness.recheck();
    }

    /// Records what the provider said to the leased key. A success costs nothing.
    ///
    /// # Errors
    ///
    /// If that cannot be stored.
    pub fn report(&self, lease: &Lease, answer: &Answer) -> Result<(), PoolError> {
        self.pools.blame(&lease.member, answer)
    }

    /// Reports a failure, and leases a key that this request has not yet tried.
    ///
    /// # Errors
    ///
    /// As [`lease`](Self::lease), once every usable key has had its turn.
    pub fn retry(&self, failed: Lease, answer: &Answer) -> Result<Lease, PoolError> {
        self.report(&failed, answer)?;
        self.lease_except(failed.tried.into_iter().chain(failed.member.fingerprint).collect())
    }

    /// Whether `url` has the scheme, host and port of this provider. Send its keys nowhere else.
    pub fn serves(&self, url: &str) -> bool {
        let bases = self.state.lock().unwrap_or_else(PoisonError::into_inner).roster.base_urls();
        Url::parse(url).is_ok_and(|url| bases.iter().any(|base| base.origin() == url.origin()))
    }

    /// The next key that is none of these. Nor is one that [`retry`](Self::retry) gives for it.
    ///
    /// # Errors
    ///
    /// As [`lease`](Self::lease).
    pub fn lease_except(&self, tried: Vec<Fingerprint>) -> Result<Lease, PoolError> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = crate::since_1970();
        state.follow(&self.pools, now)?;
        let (State { roster, turns, .. }, now) = (&mut *state, now.as_secs());
        let mut turn = |roster: &Roster, usable: &dyn Fn(usize) -> bool| {
            Ok(turns.take(roster.strategy(), usable))
        };
        let member = self.pools.choose(roster, now, &tried, &mut turn)?;
        let lease =
            member.and_then(|member| Some(Lease { value: member.value()?.clone(), member, tried }));
        lease.ok_or_else(|| PoolError::Exhausted {
            provider: roster.provider.clone(),
            ready_in: roster.soonest(now, &[]).map(|(until, _)| until - now),
        })
    }
}
