//! A pool as it stands: its stored entries joined with what its sources hold now.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use keyfold_core::Secret;
use keyfold_net::Url;
use keyfold_store::{
    AuthFile, Fingerprint, Health, Identity, PROVIDERS, Policy, PoolPolicy, ProviderId, Removed,
    Source, StoredProfile, Strategy, Tokens,
};

use crate::{PoolError, programs};

/// A login is refreshed this many seconds before it ends.
pub(crate) const MARGIN: u64 = 120;

/// One provider's pool in one profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Roster {
    /// The provider.
    pub provider: ProviderId,
    /// The variable that its pick goes in, unless the policy gives that to another pool.
    pub variable: Option<String>,
    /// Its entries, in order. What was removed is not among them.
    pub members: Vec<Arc<Member>>,
    pub(crate) policy: PoolPolicy,
    /// Values that are handed to nobody, and still in sight.
    pub(crate) withheld: Vec<Secret>,
}

/// One entry of a pool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// Which it is.
    pub identity: Identity,
    /// That of its value, if it has one.
    pub fingerprint: Option<Fingerprint>,
    /// What its provider last said of that value.
    pub health: Option<Health>,
    /// Its tokens, or why it has none.
    pub(crate) tokens: Result<Tokens, String>,
}

/// Whether an entry can be picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It can.
    Ok,
    /// Not before this time, in seconds since 1970.
    Resting(u64),
    /// Not until it is reset or replaced.
    Dead,
    /// Its token has ended, and is not keyfold's to refresh.
    Expired,
    /// Its source has no value.
    Missing,
}

impl Status {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Resting(_) => "resting",
            Self::Dead => "dead",
            Self::Expired => "expired",
            Self::Missing => "missing",
        }
    }
}

impl Member {
    pub(crate) fn new(identity: Identity, tokens: Result<Tokens, String>, auth: &AuthFile) -> Self {
        let fingerprint = tokens.as_ref().ok().map(|tokens| Fingerprint::of(&tokens.access));
        let health = fingerprint.and_then(|value| auth.health.get(&identity.provider)?.get(&value));
        Self { fingerprint, health: health.cloned(), identity, tokens }
    }

    /// Its status at `now`.
    pub fn status(&self, now: u64) -> Status {
        let Ok(tokens) = &self.tokens else { return Status::Missing };
        let expired = tokens.expires_at.is_some_and(|end| end <= now);
        match &self.health {
            Some(health) if health.dead => Status::Dead,
            _ if expired && !self.is_refreshable() => Status::Expired,
            Some(health) if now < health.until => Status::Resting(health.until),
            Some(health) if expired && now < health.refresh_after => {
                Status::Resting(health.refresh_after)
            }
            _ => Status::Ok,
        }
    }

    /// What is, or last was, wrong with it.
    pub fn problem(&self) -> Option<&str> {
        let failure = self.health.as_ref().map(|health| &*health.reason);
        self.tokens.as_ref().err().map(|why| &**why).or(failure).filter(|text| !text.is_empty())
    }

    /// When its token ends, in seconds since 1970.
    pub fn expires_at(&self) -> Option<u64> {
        self.tokens.as_ref().ok()?.expires_at
    }

    pub(crate) fn value(&self) -> Option<&Secret> {
        self.tokens.as_ref().ok().map(|tokens| &tokens.access)
    }

    /// A borrowed refresh token is single-use and somebody else's.
    pub(crate) fn is_refreshable(&self) -> bool {
        self.identity.source == Source::OAuth
            && self.tokens.as_ref().is_ok_and(|tokens| tokens.refresh.is_some())
    }

    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.expires_at().is_some_and(|end| end <= now + MARGIN)
            && self.is_refreshable()
            && self.health.as_ref().is_none_or(|health| health.refresh_after <= now)
    }
}

/// `ID "LABEL" (SOURCE)`.
pub(crate) fn describe(id: &str, label: &str, source: &Source) -> String {
    format!("{id} {label:?} ({source})")
}

/// Every provider that the profile may have a pool for, with the variable that its pick goes in.
/// The policy's choices come first, and no two pools share a variable.
fn providers(policy: &Policy, auth: &AuthFile) -> Vec<(ProviderId, Option<String>)> {
    let stored = auth.entries.iter().map(|entry| &entry.identity().provider);
    let mut all: BTreeSet<_> = PROVIDERS.iter().map(ProviderId::from).collect();
    all.extend(policy.pools().keys().chain(stored).cloned());
    let chosen = |provider: &ProviderId| policy.pools().get(provider)?.variable.clone();
    let (mut by_choice, mut taken) =
        (HashSet::new(), all.iter().filter_map(chosen).collect::<HashSet<_>>());
    let assign = |provider: ProviderId| {
        let variable = match chosen(&provider) {
            Some(name) => by_choice.insert(name.clone()).then_some(name),
            None => Some(provider.variable()).filter(|name| taken.insert(name.clone())),
        };
        (provider, variable)
    };
    all.into_iter().map(assign).collect()
}

/// The sources that a pool reads, beside the entries that keyfold owns.
fn sources(provider: &ProviderId, variable: Option<&str>, policy: &Policy) -> Vec<Source> {
    let claimed =
        |name: &str| policy.pools().values().any(|pool| pool.variable.as_deref() == Some(name));
    let usual = provider.built_in().into_iter().flat_map(|row| row.variables.iter().copied());
    let names = variable.into_iter().chain(usual.filter(|name| !claimed(name)));
    let opted =
        policy.pools().get(provider).into_iter().flat_map(|pool| pool.sources.iter().flatten());
    let mut sources = Vec::new();
    for source in names.map(|name| Source::Env(name.into())).chain(opted.cloned()) {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

impl Roster {
    /// The pools of a profile that have an entry, a suppression or a policy.
    pub fn all(profile: &StoredProfile) -> Vec<Self> {
        let values = active_values(profile);
        let all = providers(&profile.policy, &profile.auth).into_iter();
        let mut rosters: Vec<_> =
            all.map(|(id, variable)| Self::build(profile, &values, id, variable)).collect();
        rosters.retain(|roster| {
            let provider = Some(&roster.provider);
            !roster.members.is_empty()
                || profile.policy.pools().contains_key(&roster.provider)
                || profile.auth.suppressed.iter().any(|one| one.provider.as_ref() == provider)
        });
        rosters
    }

    /// One of a profile's pools, which may be empty.
    pub fn of(profile: &StoredProfile, provider: &ProviderId) -> Self {
        let variable = variable_of(provider, &profile.policy, &profile.auth);
        Self::build(profile, &active_values(profile), provider.clone(), variable)
    }

    /// The names of the variables that feed one pool, or any.
    pub fn feeds(policy: &Policy, auth: &AuthFile, only: Option<&ProviderId>) -> HashSet<String> {
        let pools = match only {
            Some(provider) => vec![(provider.clone(), variable_of(provider, policy, auth))],
            None => providers(policy, auth),
        };
        let all = pools.iter().flat_map(|(id, variable)| sources(id, variable.as_deref(), policy));
        all.filter_map(|source| if let Source::Env(name) = source { Some(name) } else { None })
            .collect()
    }

    fn build(
        profile: &StoredProfile,
        values: &Values<'_>,
        provider: ProviderId,
        variable: Option<String>,
    ) -> Self {
        let mut unplaced = sources(&provider, variable.as_deref(), &profile.policy);
        let mut found = Vec::new();
        for (entry, tokens) in profile.auth.entries.iter().zip(&profile.tokens) {
            let identity = entry.identity();
            if identity.provider != provider {
                continue;
            }
            // A stored reference keeps a place, an id and a label. It opts nothing in.
            if let Some(at) = unplaced.iter().position(|source| *source == identity.source) {
                unplaced.remove(at);
                found.push((identity.clone(), None));
            } else if !matches!(identity.source, Source::Env(_) | Source::Program(_)) {
                found.push((identity.clone(), tokens.clone()));
            }
        }
        unplaced
            .retain(|source| !matches!(source, Source::Env(name) if !values.contains_key(&**name)));
        found.extend(unplaced.into_iter().map(|source| (Self::identity(&provider, source), None)));

        let policy = profile.policy.pools().get(&provider).cloned().unwrap_or_default();
        let mut roster =
            Self { provider, variable, members: Vec::new(), policy, withheld: Vec::new() };
        let removed = if found.is_empty() { Removed::default() } else { profile.auth.removed() };
        for (identity, owned) in found {
            let mut suppressed = false;
            let tokens = match &identity.source {
                Source::Env(name) => match values.get(&**name) {
                    Some(value) => value.cloned().map(Tokens::key).map_err(Into::into),
                    None => continue,
                },
                Source::Program(program) => {
                    suppressed = profile
                        .auth
                        .suppressed
                        .iter()
                        .any(|one| one.source == identity.source && !one.leaked);
                    programs::read(*program, &profile.folder)
                }
                _ => owned.ok_or_else(|| "this version cannot read that source".into()),
            };
            let member = Member::new(identity, tokens, &profile.auth);
            if suppressed || member.fingerprint.is_some_and(|value| removed.contains(&value)) {
                roster.withheld.extend(member.tokens.iter().flat_map(Tokens::secrets).cloned());
            } else {
                roster.members.push(Arc::new(member));
            }
        }
        roster
    }

    /// What a borrowed entry is called until one is stored for it.
    pub fn identity(provider: &ProviderId, source: Source) -> Identity {
        let id = Fingerprint::of_bytes(format!("{provider} {source}").as_bytes()).short();
        let label = if let Source::Env(name) = &source { name.clone() } else { source.to_string() };
        Identity { provider: provider.clone(), id, label, source }
    }

    /// How it picks.
    pub fn strategy(&self) -> Strategy {
        self.policy.strategy.unwrap_or_default()
    }

    /// Where its keys may be sent: the policy's URL, else the provider's own.
    pub fn base_urls(&self) -> Vec<Url> {
        let usual = self.provider.built_in().into_iter().flat_map(|row| row.base_urls);
        let usual = || usual.filter_map(|url| url.parse().ok()).collect();
        self.policy.base_url.clone().map_or_else(usual, |url| vec![url])
    }

    /// The secrets that it holds, or can see, other than the profile's variables. No command is
    /// ever given a refresh token, so those can be left out.
    pub fn secrets(&self, with_refresh: bool) -> impl Iterator<Item = &Secret> {
        let wanted = if with_refresh { usize::MAX } else { 1 };
        let own =
            self.members.iter().filter(|member| !matches!(member.identity.source, Source::Env(_)));
        own.flat_map(|member| &member.tokens)
            .flat_map(move |tokens| tokens.secrets().take(wanted))
            .chain(&self.withheld)
    }

    /// The keys of its entries, in order.
    pub fn keys(&self) -> impl Iterator<Item = &Secret> {
        self.members.iter().filter_map(|member| member.value())
    }

    /// The variables that its entries are read from.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.members.iter().filter_map(|member| match &member.identity.source {
            Source::Env(name) => Some(&**name),
            _ => None,
        })
    }

    /// The entry that `target` names: by id, else label in any letter case, else index from 1, else
    /// source or fingerprint.
    ///
    /// # Errors
    ///
    /// If it names none, or several.
    pub fn find(&self, target: &str) -> Result<&Arc<Member>, PoolError> {
        type Way<'a> = &'a dyn Fn(usize, &Member) -> bool;
        let (lower, fingerprint) = (target.to_lowercase(), target.parse().ok());
        let ways: [Way<'_>; 5] = [
            &|_, member| member.identity.id == target,
            &|_, member| member.identity.label.to_lowercase() == lower,
            &|index, _| target.parse() == Ok(index),
            &|_, member| member.identity.source.to_string() == target,
            &|_, member| fingerprint.is_some() && member.fingerprint == fingerprint,
        ];
        let line = |(index, member): &(usize, &Arc<Member>)| {
            let Identity { id, label, source, .. } = &member.identity;
            format!("{index}. {}", describe(id, label, source))
        };
        for way in ways {
            let fits: Vec<_> =
                (1..).zip(&self.members).filter(|(index, member)| way(*index, member)).collect();
            match fits[..] {
                [] => {}
                [(_, member)] => return Ok(member),
                _ => return Err(PoolError::Ambiguous(fits.iter().map(line).collect())),
            }
        }
        Err(PoolError::NoSuchEntry { provider: self.provider.clone() })
    }
}

fn variable_of(provider: &ProviderId, policy: &Policy, auth: &AuthFile) -> Option<String> {
    let all = providers(policy, auth);
    match all.iter().find(|(id, _)| id == provider) {
        Some((_, variable)) => variable.clone(),
        None => Some(provider.variable())
            .filter(|name| all.iter().all(|(_, other)| other.as_ref() != Some(name))),
    }
}

/// Each variable's value, or why its reference gave none.
type Values<'a> = HashMap<&'a str, Result<&'a Secret, &'a str>>;

/// An empty variable is a blank that was never filled in, and no key.
fn active_values(profile: &StoredProfile) -> Values<'_> {
    let active = profile.variables.iter().filter(|variable| variable.active);
    let values = active.filter_map(|variable| match &variable.value {
        Some(value) if value.expose().trim_ascii().is_empty() => None,
        Some(value) => Some((&*variable.name, Ok(value))),
        None => Some((&*variable.name, Err(variable.problem.as_deref()?))),
    });
    values.collect()
}
