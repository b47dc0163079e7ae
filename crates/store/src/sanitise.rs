//! The sanitiser: the only way from a credential in memory to an entry that a store accepts.

use keyfold_core::{ProfileName, Secret};
use serde::{Deserialize, Serialize};

use crate::{
    Fingerprint, ProviderId, Source, StoreError,
    seal::{Keys, Sealed},
};

/// What tells one entry of a profile's pools from another.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Identity {
    /// Its pool.
    pub provider: ProviderId,
    /// Unique in that pool.
    pub id: String,
    /// For people, and not unique.
    pub label: String,
    /// Where its value comes from.
    pub source: Source,
}

/// A key or a login, in memory.
#[derive(Clone, Debug)]
pub struct Tokens {
    /// What is sent to the provider.
    pub access: Secret,
    /// What gets a new `access`.
    pub refresh: Option<Secret>,
    /// When `access` ends, in seconds since 1970.
    pub expires_at: Option<u64>,
    /// The OAuth client that it was issued to, if not the provider's usual one.
    pub client_id: Option<String>,
}

/// A pool's entry as it is stored: sealed if keyfold owns it, else a reference and a fingerprint.
/// Only the sanitiser makes one:
///
/// ```compile_fail,E0451
/// # fn forge(other: keyfold_store::Entry) -> keyfold_store::Entry {
/// keyfold_store::Entry { access: None, ..other }
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    identity: Identity,
    fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Sealed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refresh: Option<Sealed>,
    /// The fingerprints of a login's first and latest refresh tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    grant: Vec<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expires_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
}

impl Identity {
    /// Whether keyfold keeps the value. Any pair that is not listed here is borrowed.
    pub fn is_owned(&self) -> bool {
        match self.source {
            Source::Manual => true,
            Source::OAuth => self.provider.has_logins(),
            _ => false,
        }
    }

    /// Whether both stand for one entry.
    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.provider == other.provider
    }

    /// The name that a value is sealed for. No variable can have it, so a tenant cannot have a
    /// pool's value opened by copying it to a `.env`.
    fn slot(&self, field: &str) -> String {
        format!("{}/{}/{field}", self.provider, self.id)
    }
}

impl Tokens {
    /// An API key.
    pub fn key(access: Secret) -> Self {
        Self { access, refresh: None, expires_at: None, client_id: None }
    }

    /// The secrets in it.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        [&self.access].into_iter().chain(&self.refresh)
    }
}

impl Entry {
    /// `keys` is called only if there is something to seal. `earlier` is the entry it follows.
    pub(crate) fn sanitise<'a>(
        profile: &ProfileName,
        mut identity: Identity,
        tokens: &Tokens,
        earlier: Option<&Self>,
        keys: impl FnOnce() -> Result<&'a Keys, StoreError>,
    ) -> Result<Self, StoreError> {
        let gives_away = |secret: &Secret| {
            secret.expose_str().is_some_and(|text| text.len() >= 8 && identity.label.contains(text))
        };
        if tokens.secrets().any(gives_away) {
            identity.label.clone_from(&identity.id);
        }
        let mut entry = Self {
            identity,
            fingerprint: Fingerprint::of(&tokens.access),
            access: None,
            refresh: None,
            grant: Vec::new(),
            expires_at: None,
            client_id: None,
        };
        if entry.identity.is_owned() {
            let keys = keys()?;
            let seal = |field, value| keys.seal(profile, &entry.identity.slot(field), value);
            entry.access = Some(seal("access", &tokens.access)?);
            entry.refresh =
                tokens.refresh.as_ref().map(|token| seal("refresh", token)).transpose()?;
            entry.grant.extend(earlier.and_then(|earlier| earlier.grant.first()));
            entry.grant.extend(tokens.refresh.as_ref().map(Fingerprint::of));
            entry.grant.dedup();
            entry.expires_at = tokens.expires_at;
            entry.client_id.clone_from(&tokens.client_id);
        }
        Ok(entry)
    }

    /// Which entry it is.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// That of its value; for a borrowed one, of the value that was last seen.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// The fingerprints of its value and of the refresh tokens that it is known by.
    pub fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        [self.fingerprint].into_iter().chain(self.grant.iter().copied())
    }

    /// Holds an entry that was read from a store to the sanitiser's rule.
    pub(crate) fn confine(&mut self) {
        if !self.identity.is_owned() {
            (self.access, self.refresh) = (None, None);
        }
    }

    /// Each sealed value, with the name that it is sealed for.
    pub(crate) fn sealed_mut(&mut self) -> impl Iterator<Item = (String, &mut Sealed)> {
        let fields = [("access", &mut self.access), ("refresh", &mut self.refresh)];
        fields
            .into_iter()
            .filter_map(|(field, value)| Some((self.identity.slot(field), value.as_mut()?)))
    }

    /// Its tokens, if keyfold keeps them.
    pub(crate) fn open(
        &self,
        open: impl Fn(&str, &Sealed) -> Result<Secret, StoreError>,
    ) -> Result<Option<Tokens>, StoreError> {
        let field = |name, sealed: &Option<Sealed>| {
            sealed.as_ref().map(|sealed| open(&self.identity.slot(name), sealed)).transpose()
        };
        let Some(access) = field("access", &self.access)? else { return Ok(None) };
        Ok(Some(Tokens {
            access,
            refresh: field("refresh", &self.refresh)?,
            expires_at: self.expires_at,
            client_id: self.client_id.clone(),
        }))
    }
}
