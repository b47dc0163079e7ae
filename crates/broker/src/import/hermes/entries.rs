//! Carrying the entries of Hermes' pools over.

use std::collections::HashSet;

use keyfold_pool::{MAX_REST, PoolError, login, now};
use keyfold_store::{
    Fingerprint, Health, Identity, ProviderId, Source, StoreError, Tokens, parse_base_url,
};

use super::{
    Importer,
    home::{PoolEntry, provider_id},
    source,
};

/// Why an entry was not carried over.
enum Left {
    Because(String),
    Failed(StoreError),
}

impl From<&str> for Left {
    fn from(why: &str) -> Self {
        Self::Because(why.into())
    }
}

impl From<StoreError> for Left {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

impl From<PoolError> for Left {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Store(error) => Self::Failed(error),
            other => Self::Because(other.to_string()),
        }
    }
}

fn describe(identity: &Identity) -> String {
    format!("{} entry {}", identity.provider, identity.id)
}

fn opt_in(Identity { provider, source, .. }: &Identity) -> Left {
    Left::Because(format!(
        "it joins only by opt-in: add sources = [\"{source}\"] under [pools.{provider}] in profile.toml"
    ))
}

impl Importer<'_, '_> {
    pub(super) fn pool(&mut self, name: &str, entries: &[PoolEntry]) -> Result<(), StoreError> {
        let mut ids = HashSet::new();
        for (index, entry) in entries.iter().enumerate() {
            let plain = |id: &&String| {
                (1..=16).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric())
            };
            let made_up = || {
                Fingerprint::of_bytes(format!("{name} {} {index}", entry.source()).as_bytes())
                    .short()
            };
            let id = entry
                .id
                .as_ref()
                .filter(plain)
                .filter(|id| ids.insert(*id))
                .cloned()
                .unwrap_or_else(made_up);
            let label =
                entry.label.clone().filter(|label| !label.is_empty()).unwrap_or_else(|| id.clone());
            let identity =
                Identity { provider: provider_id(name), id, label, source: Source::Manual };
            let what = describe(&identity);
            match self.entry(name, identity, entry) {
                Ok(()) => {}
                Err(Left::Because(why)) => self.merge.skip(&what, &why),
                Err(Left::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn entry(&mut self, pool: &str, mut identity: Identity, entry: &PoolEntry) -> Result<(), Left> {
        if !entry.is_owned(pool) {
            let unknown = "Hermes borrows it from a source that keyfold does not read";
            identity.source = source(&identity.provider, entry.source()).ok_or(unknown)?;
            return self.borrowed(&identity, entry);
        }
        let tokens = entry.tokens().ok_or("it has no value")?;
        let mut suppressed = self.home.suppressed.get(pool).into_iter().flatten();
        if suppressed.any(|one| one == entry.source() && one != "manual") {
            return Err("Hermes suppresses it".into());
        }
        if entry.is_login() {
            self.owned(&Identity { source: Source::OAuth, ..identity }, entry, &tokens)
        } else {
            identity.provider = self.pool_for_host(identity.provider, entry)?;
            self.owned(&identity, entry, &Tokens::key(tokens.access))
        }
    }

    /// A key must be handed out only for the server that Hermes sent it to. That is the provider's
    /// own, unless the `.env` sends the provider's requests elsewhere.
    fn pool_for_host(
        &mut self,
        provider: ProviderId,
        entry: &PoolEntry,
    ) -> Result<ProviderId, Left> {
        let Some(text) = entry.base_url.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(provider);
        };
        let url = parse_base_url(text).ok_or(
            "its base_url is no plain URL; add it to a custom pool with `keyfold auth add`",
        )?;
        if let Some(row) = provider.built_in() {
            let names = row.variables.iter().filter_map(|name| name.strip_suffix("_API_KEY"));
            let mut overrides = names
                .filter_map(|stem| self.home.variable(&format!("{stem}_BASE_URL"))?.expose_str());
            let elsewhere = overrides.find(|text| !text.is_empty());
            let fits =
                |base: &str| parse_base_url(base).is_some_and(|base| base.origin() == url.origin());
            match elsewhere {
                None if row.base_urls.iter().copied().any(fits) => return Ok(provider),
                Some(base) if fits(base) => {}
                _ => return self.pool_for_host(ProviderId::custom(url.authority()), entry),
            }
        }
        if !self.merge.seen.contains_key(&format!("pools {provider} base_url")) {
            self.base_url(&provider, text);
        }
        Ok(provider)
    }

    fn owned(
        &mut self,
        identity: &Identity,
        entry: &PoolEntry,
        tokens: &Tokens,
    ) -> Result<(), Left> {
        let Identity { provider, id, source, .. } = identity;
        let (key, is_login) = (format!("auth {provider} {id}"), *source == Source::OAuth);
        self.entries.insert(key.clone());
        let auth = &self.merge.edit.auth;
        let values: Vec<_> = tokens.secrets().map(Fingerprint::of).collect();
        // Hermes may have refreshed a login since it was removed here, so its id counts too.
        let removed = auth.suppressed.iter().any(|one| {
            one.fingerprints.iter().any(|value| values.contains(value))
                || (is_login && one.id == *id && one.provider.as_ref() == Some(provider))
        });
        if removed {
            return Err("it was removed".into());
        }
        let mut pool = auth
            .entries
            .iter()
            .filter(|ours| ours.identity().provider == *provider && ours.identity().is_owned());
        let mut ours =
            pool.clone().find(|ours| ours.identity().is(identity)).map(|ours| ours.fingerprint());
        // It may be here under another id, or be a login that we have refreshed since.
        if (is_login || ours.is_none())
            && pool.any(|ours| ours.fingerprints().any(|value| values.contains(&value)))
        {
            self.merge.report.unchanged.push(describe(identity));
            return Ok(());
        }
        if is_login {
            if !self.merge.options.take_logins {
                return Err("it is a login, and keyfold's first refresh would log Hermes out; --take-logins moves it".into());
            }
            if let Err(error) = self.merge.pools.may_own(provider, tokens) {
                // Its owner will spend this copy and then forget it, so a repeat must remember.
                self.merge.seen.insert(key, values[0]);
                return Err(error.into());
            }
            // Our refreshes are no change of the operator's, so a new login in Hermes wins.
            ours = ours.and(self.merge.seen.get(&key).copied());
            if ours.is_none() && self.merge.seen.get(&key) != Some(&values[0]) {
                self.merge.seen.remove(&key);
            }
        }
        if self.merge.takes(key, &describe(identity), values[0], ours) {
            self.merge.edit.put(identity.clone(), tokens)?;
        }
        self.health(identity, entry, values[0]);
        Ok(())
    }

    /// The value comes with the variables. Its entry only keeps its place, id and label.
    fn borrowed(&mut self, identity: &Identity, entry: &PoolEntry) -> Result<(), Left> {
        let Identity { provider, source: Source::Env(name), .. } = identity else {
            return Err(opt_in(identity));
        };
        let elsewhere = || {
            Left::Because(format!(
                "Hermes got {name} from its shell or a vault; set it with `keyfold secret set`"
            ))
        };
        let value = self.value(name).cloned().ok_or_else(elsewhere)?;
        match provider.built_in() {
            Some(row) if !row.variables.contains(&&**name) => return Err(opt_in(identity)),
            None if *name != provider.variable()
                && !self.merge.seen.contains_key(&format!("pools {provider} sources")) =>
            {
                self.merge.pool_setting(
                    provider,
                    "sources",
                    toml_edit::Array::from_iter([identity.source.to_string()]),
                );
            }
            _ => {}
        }
        let (auth, fingerprint) = (&self.merge.edit.auth, Fingerprint::of(&value));
        if auth.removed().contains(&fingerprint) {
            return Err("it was removed".into());
        }
        let placed = |ours: &Identity| {
            ours.is(identity) || (ours.provider == *provider && ours.source == identity.source)
        };
        if !auth.entries.iter().any(|ours| placed(ours.identity())) {
            self.merge.edit.put(identity.clone(), &Tokens::key(value))?;
        }
        self.health(identity, entry, fingerprint);
        Ok(())
    }

    /// Hermes' rests have no cap, and ours do.
    fn health(&mut self, identity: &Identity, entry: &PoolEntry, value: Fingerprint) {
        let status = entry.last_error_code.as_u64().and_then(|code| code.try_into().ok());
        let usual_end = || {
            Some(login::time(&entry.last_status_at)?.saturating_add(if status == Some(401) {
                300
            } else {
                3600
            }))
        };
        let until = login::time(&entry.last_error_reset_at).or_else(usual_end).unwrap_or(0);
        let dead = match entry.last_status.as_deref() {
            Some("dead") => true,
            Some("exhausted") if until > now() => false,
            _ => return,
        };
        let state = Fingerprint::of_bytes(format!("{value} {dead} {until}").as_bytes());
        if self.merge.is_news(format!("health {} {}", identity.provider, identity.id), state) {
            let until = until.min(now() + MAX_REST.as_secs());
            let health = Health {
                refreshing: false,
                status,
                reason: "as Hermes left it".into(),
                strikes: 1,
                until,
                refresh_after: 0,
                dead,
            };
            self.merge
                .edit
                .auth
                .health
                .entry(identity.provider.clone())
                .or_default()
                .insert(value, health);
        }
    }
}
