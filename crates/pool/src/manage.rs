//! Adding to a profile's pools, and changing how their entries stand.

use std::sync::Arc;

use keyfold_core::{ProfileName, Secret};
use keyfold_store::{
    Edit, Fingerprint, Form, Identity, Job, Profiles, ProviderId, Source, StoredProfile,
    Suppression, Tokens,
};

use crate::{
    Answer, Member, PoolError, Roster, health, programs, refresh::token_url, roster::describe,
};

const MAX_KEY: usize = 16 << 10;
/// How many times in a row a refused login is refreshed before it rests instead.
const REFRESHES: u32 = 2;

/// The pools of one profile.
#[derive(Clone, Debug)]
pub struct Pools {
    pub(crate) profiles: Profiles,
    pub(crate) name: ProfileName,
    pub(crate) shield: Shield,
}

/// Called before a refresh token is spent. What it returns is dropped once the new one is saved.
pub type Shield = fn() -> Box<dyn std::any::Any>;

/// A new entry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Added {
    /// The entry.
    pub member: Member,
    /// Its place in the pool, from 1.
    pub index: usize,
}

/// A key as it was pasted, less the white space round it.
pub(crate) fn key(pasted: &Secret) -> Result<Secret, PoolError> {
    let text = pasted.expose_str().ok_or(PoolError::NotAKey("is not text"))?;
    let text =
        text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    let named = text
        .split_once('=')
        .is_some_and(|(name, _)| name.ends_with("_KEY") || name.ends_with("_TOKEN"));
    let problem = match text {
        "" => "is empty",
        _ if text.len() > MAX_KEY => "is over 16 KiB",
        _ if text.contains(char::is_whitespace) => "has a space or a line break in it",
        _ if !text.bytes().all(|b| b.is_ascii_graphic()) => {
            "has a character that no header can hold"
        }
        _ if text.starts_with(['"', '\'', '{']) => "is in quotes or braces",
        _ if named => "starts with a variable's name",
        _ if Form::of(text.as_bytes()) != Form::Plain => {
            "is a reference or a sealed value, which belongs in the .env"
        }
        _ => return Ok(text.into()),
    };
    Err(PoolError::NotAKey(problem))
}

impl Pools {
    /// The pools of profile `name`.
    pub fn new(profiles: Profiles, name: ProfileName) -> Self {
        Self { profiles, name, shield: || Box::new(()) }
    }

    /// Sets what keeps the process alive through a refresh.
    #[must_use]
    pub fn shielded_by(self, shield: Shield) -> Self {
        Self { shield, ..self }
    }

    /// The profile, with only those references fetched that feed one pool, or any. One that fails
    /// makes its entry `missing`.
    ///
    /// # Errors
    ///
    /// If it does not load.
    pub fn load(&self, provider: Option<&ProviderId>) -> Result<StoredProfile, PoolError> {
        let (policy, auth) = self.profiles.outline(&self.name)?;
        let feeds = Roster::feeds(&policy, &auth, provider);
        Ok(self.profiles.survey(&self.name, &|name| feeds.contains(name))?)
    }

    /// Locks the profile, and reads one of its pools.
    pub(crate) fn edit(
        &self,
        provider: &ProviderId,
    ) -> Result<(Edit<'_>, StoredProfile, Roster), PoolError> {
        let edit = self.profiles.edit(&self.name)?;
        let feeds = Roster::feeds(edit.policy(), &edit.auth, Some(provider));
        let profile = edit.load(&|name| feeds.contains(name))?;
        let roster = Roster::of(&profile, provider);
        Ok((edit, profile, roster))
    }

    /// Adds an API key at the end of a pool.
    ///
    /// # Errors
    ///
    /// If it is no key, is there already, or was removed from any source but this one.
    pub fn add_key(
        &self,
        provider: &ProviderId,
        label: Option<&str>,
        pasted: &Secret,
    ) -> Result<Added, PoolError> {
        self.add(provider, label, Source::Manual, Tokens::key(key(pasted)?))
    }

    /// Adds an OAuth login, which keyfold then refreshes. Nothing else may.
    ///
    /// # Errors
    ///
    /// As [`add_key`](Self::add_key), and if a profile already has this login.
    pub fn add_login(
        &self,
        provider: &ProviderId,
        label: Option<&str>,
        tokens: Tokens,
    ) -> Result<Added, PoolError> {
        let _only = self.profiles.store().exclusive(Job::Adopt)?;
        self.may_own(provider, &tokens)?;
        self.add(provider, label, Source::OAuth, tokens)
    }

    /// Checks that a login has no other owner: no profile, and no program that keyfold knows. Hold
    /// [`Job::Adopt`] from here until it is stored.
    ///
    /// # Errors
    ///
    /// If it has, or the provider has no logins.
    pub fn may_own(&self, provider: &ProviderId, tokens: &Tokens) -> Result<(), PoolError> {
        if !provider.has_logins() {
            return Err(PoolError::NoLogins(provider.clone()));
        }
        let Some(grant) = tokens.refresh.as_ref().map(Fingerprint::of) else { return Ok(()) };
        if programs::grant(provider) == Some(grant) {
            return Err(PoolError::ForeignLogin);
        }
        // The copy of a login that another profile has removed may be spent.
        let owns = |name: &ProfileName| {
            let auth = self.profiles.auth(name).unwrap_or_default();
            auth.entries.iter().any(|entry| entry.fingerprints().any(|one| one == grant))
                || (*name != self.name && auth.removed().contains(&grant))
        };
        let owner = self.profiles.store().profiles()?.into_iter().find(owns);
        owner.map_or(Ok(()), |owner| Err(PoolError::GrantTaken(owner)))
    }

    fn add(
        &self,
        provider: &ProviderId,
        label: Option<&str>,
        source: Source,
        tokens: Tokens,
    ) -> Result<Added, PoolError> {
        let is_key = |label: &str| {
            tokens.secrets().any(|secret| keyfold_store::holds(&label.into(), secret))
        };
        let label = label.map(str::trim);
        if label.is_some_and(|text| {
            !(1..=100).contains(&text.chars().count())
                || text.contains(char::is_control)
                || is_key(text)
        }) {
            return Err(PoolError::BadLabel);
        }
        let (mut edit, _, roster) = self.edit(provider)?;
        if roster.variable.is_none() {
            return Err(PoolError::VariableTaken(provider.clone()));
        }
        if tokens.refresh.is_some() && token_url(provider, &roster.policy).is_none() {
            return Err(PoolError::NoTokenUrl(provider.clone()));
        }
        let new: Vec<_> = tokens.secrets().map(Fingerprint::of).collect();
        for member in &roster.members {
            let Ok(held) = &member.tokens else { continue };
            if held.secrets().any(|secret| new.contains(&Fingerprint::of(secret))) {
                let Identity { id, label, source, .. } = &member.identity;
                return Err(PoolError::Duplicate {
                    provider: provider.clone(),
                    entry: describe(id, label, source),
                });
            }
            // What is borrowed now keeps its place in front of the new entry.
            if !member.identity.is_owned() {
                edit.put(member.identity.clone(), held)?;
            }
        }
        // Only by hand can a key that was added by hand come back, so this is its `restore`.
        edit.auth.suppressed.retain(|old| {
            old.leaked
                || old.source != source
                || !old.fingerprints.iter().any(|one| new.contains(one))
        });
        let removed = edit.auth.removed();
        if let Some(value) = new.iter().find(|value| removed.contains(value)) {
            return Err(PoolError::Removed(*value));
        }

        let stem = if source == Source::OAuth { "oauth" } else { "api-key" };
        let labels: std::collections::HashSet<_> =
            roster.members.iter().map(|member| &member.identity.label).collect();
        let free = || (1..).map(|n| format!("{stem}-{n}")).find(|label| !labels.contains(label));
        let label = label.map(Into::into).or_else(free).unwrap_or_default();
        let identity = Identity { provider: provider.clone(), id: edit.new_id()?, label, source };
        edit.put(identity.clone(), &tokens)?;
        let member = Member::new(identity, Ok(tokens), &edit.auth);
        edit.commit()?;
        Ok(Added { member, index: roster.members.len() + 1 })
    }

    /// Records what a provider said to the entry that `target` names, and returns that entry.
    ///
    /// # Errors
    ///
    /// If there is no such entry, or the store cannot be written.
    pub fn report(
        &self,
        provider: &ProviderId,
        target: &str,
        answer: &Answer,
    ) -> Result<Arc<Member>, PoolError> {
        let member = Roster::of(&self.load(Some(provider))?, provider).find(target)?.clone();
        self.blame(&member, answer).map(|()| member)
    }

    pub(crate) fn blame(&self, member: &Member, answer: &Answer) -> Result<(), PoolError> {
        let recovers =
            answer.is_success() && member.health.as_ref().is_some_and(|health| health.strikes > 0);
        let Some(value) = member.fingerprint.filter(|_| recovers || answer.blame().is_some())
        else {
            return Ok(());
        };
        let strikes = member.health.as_ref().map_or(0, |health| health.strikes);
        if answer.status == 401 && member.is_refreshable() && strikes < REFRESHES {
            return self.refresh(member, Some(strikes + 1)).map(drop);
        }
        let (mut edit, provider) =
            (self.profiles.edit_auth(&self.name)?, &member.identity.provider);
        let gone = member.identity.is_owned()
            && edit.auth.entries.iter().all(|entry| entry.fingerprint() != value);
        if !gone {
            let old = edit.auth.health.get(provider).and_then(|pool| pool.get(&value));
            let new = answer.applied_to(old, crate::since_1970());
            health::set(&mut edit.auth, provider, value, new);
        }
        Ok(edit.commit()?)
    }

    /// Ends the rests and revives the dead of one entry, one pool or all, and returns how many.
    ///
    /// # Errors
    ///
    /// If there is no such entry, or the store cannot be written.
    pub fn reset(
        &self,
        provider: Option<&ProviderId>,
        target: Option<&str>,
    ) -> Result<usize, PoolError> {
        let (mut edit, only) = match provider.zip(target) {
            Some((provider, target)) => {
                let (edit, _, roster) = self.edit(provider)?;
                (edit, Some(roster.find(target)?.fingerprint))
            }
            None => (self.profiles.edit(&self.name)?, None),
        };
        let mut count = 0;
        edit.auth.health.retain(|id, pool| {
            let chosen = |value| {
                provider.is_none_or(|one| one == id) && only.is_none_or(|one| one == Some(value))
            };
            count += pool.extract_if(.., |value, _| chosen(*value)).count();
            !pool.is_empty()
        });
        edit.commit()?;
        Ok(count)
    }

    /// Undoes the suppression that `target` names by id, label, source or fingerprint; with no
    /// target, the only one. What the removal deleted does not come back.
    ///
    /// # Errors
    ///
    /// If that names none or several, or the store cannot be written.
    pub fn restore(
        &self,
        provider: Option<&ProviderId>,
        target: Option<&str>,
    ) -> Result<Suppression, PoolError> {
        let mut edit = self.profiles.edit(&self.name)?;
        let named = |one: &Suppression, target: &str| {
            one.id == target
                || one.label.to_lowercase() == target.to_lowercase()
                || one.source.to_string() == target
                || target.parse().is_ok_and(|value| one.fingerprints.contains(&value))
        };
        let fits = |one: &mut Suppression| {
            (provider.is_none() || one.provider.as_ref() == provider)
                && target.is_none_or(|target| named(one, target))
        };
        let mut fits: Vec<_> = edit.auth.suppressed.extract_if(.., fits).collect();
        let line = |one: &Suppression| describe(&one.id, &one.label, &one.source);
        let by_value = target.is_some_and(|target| target.parse::<Fingerprint>().is_ok());
        if fits.len() > 1 && !by_value {
            return Err(PoolError::Ambiguous(fits.iter().map(line).collect()));
        }

        // The next import is to see the value as new, and not as one that was unset here.
        let mut imported = edit.imported()?;
        imported.retain(|_, value| fits.iter().all(|one| !one.fingerprints.contains(value)));
        let restored = fits.pop().ok_or(PoolError::NoSuchSuppression)?;
        edit.set_imported(&imported)?;
        edit.commit()?;
        Ok(restored)
    }
}
