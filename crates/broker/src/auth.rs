//! A profile's pools, and the master key. Each change is made, then recorded.

use std::sync::Arc;

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::{Added, Answer, Member, Pool, Pools, Removal, Replacement, Roster};
use keyfold_sandbox::Reprieve;
use keyfold_store::{Fingerprint, KeyPlace, KeyStatus, ProviderId, Rotation, Suppression};

use crate::{Broker, BrokerError, audit::Record};

/// How a profile's pools stand. It holds no value that can be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolStatus {
    /// The pools.
    pub pools: Vec<Roster>,
    /// What was removed from them, or replaced.
    pub suppressed: Vec<Suppression>,
    /// Why a reference that feeds one of them gives no value, if one does not.
    pub unresolved: Option<String>,
}

impl Broker {
    pub(crate) fn pools(&self, name: &ProfileName) -> Pools {
        let pools = Pools::new(self.profiles.clone(), name.clone());
        if self.defers_signals { pools.shielded_by(|| Box::new(Reprieve::begin())) } else { pools }
    }

    /// Opens one of a profile's pools, to lease keys from. The opening is audited; a lease is not.
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope).
    pub fn pool(&self, name: &ProfileName, provider: &ProviderId) -> Result<Pool, BrokerError> {
        let record = Record { subject: Some(provider.to_string()), ..self.record(name, "pool") };
        self.release(&self.outline(name)?, &record)?;
        Ok(Pool::open(self.pools(name), provider)?)
    }

    /// How one of a profile's pools stands, or all. It writes nothing.
    ///
    /// # Errors
    ///
    /// If the profile does not load.
    pub fn pool_status(
        &self,
        name: &ProfileName,
        provider: Option<&ProviderId>,
    ) -> Result<PoolStatus, BrokerError> {
        let profile = self.pools(name).load(provider)?;
        let pools =
            provider.map_or_else(|| Roster::all(&profile), |one| vec![Roster::of(&profile, one)]);
        let mut suppressed = profile.auth.suppressed;
        suppressed.retain(|one| provider.is_none() || one.provider.as_ref() == provider);
        let unresolved = profile.variables.into_iter().find_map(|variable| variable.problem);
        Ok(PoolStatus { pools, suppressed, unresolved })
    }

    /// Adds an API key to a pool.
    ///
    /// # Errors
    ///
    /// As [`Pools::add_key`].
    pub fn add_key(
        &self,
        name: &ProfileName,
        provider: &ProviderId,
        label: Option<&str>,
        key: &Secret,
    ) -> Result<Added, BrokerError> {
        let added = self.pools(name).add_key(provider, label, key)?;
        self.entry_changed(name, "auth.add", provider, &added.member.identity.id).map(|()| added)
    }

    /// Adds an OAuth login, given as JSON, to a pool.
    ///
    /// # Errors
    ///
    /// As [`Pools::add_login`], and if it is no login.
    pub fn add_login(
        &self,
        name: &ProfileName,
        provider: &ProviderId,
        label: Option<&str>,
        json: &Secret,
    ) -> Result<Added, BrokerError> {
        let added =
            self.pools(name).add_login(provider, label, keyfold_pool::login::parse(json)?)?;
        self.entry_changed(name, "auth.add", provider, &added.member.identity.id).map(|()| added)
    }

    /// Removes an entry for good, or with `dry_run` says what that would do.
    ///
    /// # Errors
    ///
    /// As [`Pools::remove`].
    pub fn remove_key(
        &self,
        name: &ProfileName,
        provider: &ProviderId,
        target: &str,
        dry_run: bool,
    ) -> Result<Removal, BrokerError> {
        let removal = self.pools(name).remove(provider, target, dry_run)?;
        if !dry_run {
            self.entry_changed(name, "auth.remove", provider, &removal.id)?;
        }
        Ok(removal)
    }

    /// Swaps a leaked value for `new` in each of the profiles; with none, says what that would do.
    ///
    /// # Errors
    ///
    /// As [`Replacement::run`].
    pub fn replace_key(
        &self,
        names: &[ProfileName],
        leaked: Fingerprint,
        new: Option<&Secret>,
    ) -> Result<Replacement, BrokerError> {
        let replacement = Replacement::run(&self.profiles, names, leaked, new)?;
        for name in
            replacement.suppressed.iter().filter(|_| new.is_some()).flat_map(|name| name.parse())
        {
            self.changed(&name, "auth.replace", Some(&leaked.to_string()))?;
        }
        Ok(replacement)
    }

    /// Records what a provider said to an entry.
    ///
    /// # Errors
    ///
    /// As [`Pools::report`].
    pub fn report_key(
        &self,
        name: &ProfileName,
        provider: &ProviderId,
        target: &str,
        answer: &Answer,
    ) -> Result<Arc<Member>, BrokerError> {
        let member = self.pools(name).report(provider, target, answer)?;
        self.entry_changed(name, "auth.report", provider, &member.identity.id).map(|()| member)
    }

    /// Ends rests and revives the dead, and returns how many.
    ///
    /// # Errors
    ///
    /// As [`Pools::reset`].
    pub fn reset_keys(
        &self,
        name: &ProfileName,
        provider: Option<&ProviderId>,
        target: Option<&str>,
    ) -> Result<usize, BrokerError> {
        let count = self.pools(name).reset(provider, target)?;
        self.changed(name, "auth.reset", provider.map(ProviderId::as_str)).map(|()| count)
    }

    /// Undoes a suppression.
    ///
    /// # Errors
    ///
    /// As [`Pools::restore`].
    pub fn restore_key(
        &self,
        name: &ProfileName,
        provider: Option<&ProviderId>,
        target: Option<&str>,
    ) -> Result<Suppression, BrokerError> {
        let restored = self.pools(name).restore(provider, target)?;
        self.changed(name, "auth.restore", Some(&restored.id)).map(|()| restored)
    }

    /// The master key, unless none has been needed yet.
    ///
    /// # Errors
    ///
    /// If it is missing, damaged or not this home's, or the keyring is locked.
    pub fn master_key(&self) -> Result<Option<KeyStatus>, BrokerError> {
        Ok(self.profiles.key_status()?)
    }

    /// Keeps the master key in `place` from now on.
    ///
    /// # Errors
    ///
    /// If either place cannot be used; the key is then still where it was.
    pub fn move_master_key(&self, place: KeyPlace) -> Result<(), BrokerError> {
        self.profiles.move_key(place)?;
        self.audit().append(&self.home_record("key.move"))
    }

    /// Seals everything with a new master key.
    ///
    /// # Errors
    ///
    /// If the key cannot be read or written.
    pub fn rotate_master_key(&self) -> Result<Rotation, BrokerError> {
        let rotation = self.profiles.rotate_key()?;
        self.audit().append(&self.home_record("key.rotate")).map(|()| rotation)
    }

    fn entry_changed(
        &self,
        name: &ProfileName,
        action: &str,
        provider: &ProviderId,
        id: &str,
    ) -> Result<(), BrokerError> {
        self.changed(name, action, Some(&format!("{provider} {id}")))
    }
}
