//! Choosing among a pool's usable entries.

use std::sync::Arc;

use keyfold_core::Secret;
use keyfold_store::{Fingerprint, Picks, Source, Strategy};

use crate::{Member, PoolError, Pools, Roster, Status};

/// What a command is to get from one pool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pick {
    /// The variable.
    pub variable: String,
    /// Its value; `None` if it is to be unset, since no key is alive.
    pub value: Option<Secret>,
    /// For a person, if no key was usable.
    pub note: Option<String>,
}

/// [`Picks`], by index.
#[derive(Debug)]
pub(crate) struct Turns {
    last: Option<usize>,
    counts: Vec<u64>,
}

impl Turns {
    pub(crate) fn new(picks: &Picks, roster: &Roster) -> Self {
        let ids = || roster.members.iter().map(|member| &member.identity.id);
        Self {
            last: ids().position(|id| picks.last.as_ref() == Some(id)),
            counts: ids().map(|id| picks.counts.get(id).copied().unwrap_or(0)).collect(),
        }
    }

    pub(crate) fn to_picks(&self, roster: &Roster) -> Picks {
        let id = |index: usize| roster.members[index].identity.id.clone();
        Picks {
            last: self.last.map(id),
            counts: (0..self.counts.len()).map(id).zip(self.counts.clone()).collect(),
        }
    }

    pub(crate) fn take(
        &mut self,
        strategy: Strategy,
        usable: &dyn Fn(usize) -> bool,
    ) -> Option<usize> {
        let len = self.counts.len();
        let start =
            if strategy == Strategy::RoundRobin { self.last.map_or(0, |last| last + 1) } else { 0 };
        let mut candidates = (start..len).chain(0..start).filter(|&index| usable(index));
        let index = match strategy {
            Strategy::FillFirst | Strategy::RoundRobin => candidates.next(),
            Strategy::LeastUsed => candidates.min_by_key(|&index| self.counts[index]),
            Strategy::Random => {
                let count = candidates.clone().count();
                candidates.nth(fastrand::usize(..count.max(1)))
            }
        }?;
        self.counts[index] = self.counts[index].saturating_add(1);
        self.last = Some(index);
        Some(index)
    }
}

/// Takes a turn among the indices that the function allows.
pub(crate) type Turn<'a> =
    &'a mut dyn FnMut(&Roster, &dyn Fn(usize) -> bool) -> Result<Option<usize>, PoolError>;

impl Member {
    fn is_outside(&self, values: &[Fingerprint]) -> bool {
        self.fingerprint.is_some_and(|value| !values.contains(&value))
    }

    pub(crate) fn is_usable(&self, now: u64, except: &[Fingerprint]) -> bool {
        self.status(now) == Status::Ok && self.is_outside(except)
    }
}

impl Roster {
    /// The entry whose rest ends first, and when.
    pub(crate) fn soonest(&self, now: u64, except: &[Fingerprint]) -> Option<(u64, &Arc<Member>)> {
        let resting = self.members.iter().filter_map(|member| match member.status(now) {
            Status::Resting(until) if member.is_outside(except) => Some((until, member)),
            _ => None,
        });
        resting.min_by_key(|(until, _)| *until)
    }

    /// That entry's value, unless it has ended.
    pub(crate) fn last_resort(&self, now: u64, except: &[Fingerprint]) -> Option<Secret> {
        let (_, member) = self.soonest(now, except)?;
        member.value().filter(|_| member.expires_at().is_none_or(|end| now < end)).cloned()
    }

    /// Whether its entries are only the provider's other usual variables. Their owner chose those
    /// names, and a program may treat the same value differently under the first.
    fn is_elsewhere(&self) -> bool {
        let others = self.provider.built_in().map_or(&[][..], |row| &row.variables[1..]);
        self.policy.strategy.is_none()
            && self.policy.variable.is_none()
            && self.members.iter().all(|member| matches!(&member.identity.source, Source::Env(name) if others.contains(&&**name)))
    }
}

impl Pools {
    /// A usable entry whose value is not among `tried`, refreshed if it is due.
    pub(crate) fn choose(
        &self,
        roster: &mut Roster,
        now: u64,
        tried: &[Fingerprint],
        turn: Turn<'_>,
    ) -> Result<Option<Arc<Member>>, PoolError> {
        let usable = |index: usize| roster.members[index].is_usable(now, tried);
        let Some(index) = turn(roster, &usable)? else { return Ok(None) };
        if !roster.members[index].is_due(now) {
            return Ok(Some(roster.members[index].clone()));
        }
        let fresh = Arc::new(self.refresh(&roster.members[index], None)?);
        let old = std::mem::replace(&mut roster.members[index], fresh.clone());
        roster.withheld.extend(old.value().cloned());
        if fresh.status(crate::now()) == Status::Ok {
            return Ok(Some(fresh));
        }
        let tried: Vec<_> = tried.iter().copied().chain(fresh.fingerprint).collect();
        self.choose(roster, now, &tried, turn)
    }

    /// Picks for one command. Turns are counted across processes, apart from the credentials.
    ///
    /// The command may not need this provider at all, so an exhausted pool does not stop it: it
    /// gets the key that will be ready first, or none.
    ///
    /// # Errors
    ///
    /// If the counts, or a refreshed login, cannot be saved.
    pub fn pick(&self, roster: &mut Roster) -> Result<Option<Pick>, PoolError> {
        let idle = roster.members.is_empty() || roster.is_elsewhere();
        let Some(variable) = roster.variable.clone().filter(|_| !idle) else { return Ok(None) };
        let mut turn = |roster: &Roster, usable: &dyn Fn(usize) -> bool| {
            let mut index = None;
            let mut take = |picks: &mut Picks| {
                let mut turns = Turns::new(picks, roster);
                index = turns.take(roster.strategy(), usable);
                *picks = turns.to_picks(roster);
            };
            if roster.strategy().counts_turns() {
                self.profiles.store().picks(&self.name, roster.provider.as_str(), &mut take)?;
            } else {
                take(&mut Picks::default());
            }
            Ok(index)
        };
        let now = crate::now();
        if let Some(member) = self.choose(roster, now, &[], &mut turn)? {
            return Ok(Some(Pick { variable, value: member.value().cloned(), note: None }));
        }
        let (value, provider) = (roster.last_resort(now, &[]), &roster.provider);
        let what = if value.is_some() { "held a key that is resting" } else { "was not set" };
        let note = format!(
            "{variable} {what}, since the {provider} pool has no usable one\nhint: see `keyfold auth status {provider}`"
        );
        Ok(Some(Pick { variable, value, note: Some(note) }))
    }
}
