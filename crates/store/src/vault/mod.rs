//! Vault and OpenBao, KV version 2. What is read is kept for a while in memory, and never stored.

mod login;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use keyfold_core::{Secret, process_env};
use keyfold_net::{Endpoint, NetError, Request, Response};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Home, gateway::some_endpoint};

const PATIENCE: Duration = Duration::from_secs(10);

/// `[vault]` of `keyfold.toml`. Its paths are relative to the home.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct VaultSettings {
    #[serde(deserialize_with = "some_endpoint")]
    address: Option<Endpoint>,
    namespace: Option<String>,
    ca_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
    role_id: Option<String>,
    secret_id_file: Option<PathBuf>,
    approle_mount: Option<String>,
    cache_s: Option<std::num::NonZeroU32>,
}

/// Why Vault gave no value. It quotes no path, since a tenant may have written that.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum VaultError {
    #[error(
        "Vault has no address, or one that is neither https nor on this machine\nhint: set VAULT_ADDR, or `address` under [vault] in keyfold.toml"
    )]
    NoAddress,
    #[error(
        "there is nothing to log in to Vault with\nhint: set VAULT_TOKEN, or VAULT_ROLE_ID and VAULT_SECRET_ID, or see [vault] in keyfold.toml"
    )]
    NoLogin,
    #[error("cannot read Vault's {0}: {1}")]
    File(&'static str, std::io::Error),
    #[error("Vault is sealed\nhint: unseal it")]
    Sealed,
    #[error(
        "Vault refused the AppRole login\nhint: check the role's id, and that its secret id has not ended"
    )]
    Login,
    #[error("Vault refused keyfold's token\nhint: it may have ended, or be another server's")]
    Token,
    #[error(
        "Vault's policy does not let keyfold read that path\nhint: allow `read` on MOUNT/data/PATH"
    )]
    Denied,
    #[error(
        "Vault has no such secret, or its latest version is deleted\nhint: the mount must be KV version 2, and the path has no `data/`"
    )]
    NoSecret,
    #[error("the secret in Vault has no such field")]
    NoField,
    #[error("Vault answered with HTTP {0}, and not as its API does")]
    Answer(u16),
    #[error("{0}")]
    Again(String),
    #[error("Vault: {0}")]
    Net(#[from] NetError),
}

type Fields = Arc<HashMap<String, Secret>>;

#[derive(Debug)]
pub(crate) struct Vault {
    home: Home,
    settings: VaultSettings,
    token: Mutex<Option<login::Token>>,
    failure: Mutex<Option<(String, Instant)>>,
    cache: Mutex<Cache>,
}

#[derive(Debug, Default)]
struct Cache {
    secrets: HashMap<String, (Fields, Instant)>,
    swept: Option<Instant>,
}

#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `VAULT_NAME`, or else OpenBao's.
fn variable(name: &str) -> Option<String> {
    let own = |start| process_env::var(&format!("{start}_{name}"))?.into_string().ok();
    ["VAULT", "BAO"].into_iter().filter_map(own).find(|value| !value.is_empty())
}

impl VaultSettings {
    /// The files that hold its credentials.
    pub fn secret_files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.token_file.iter().chain(&self.secret_id_file).map(|path| &**path)
    }
}

impl Vault {
    pub(crate) fn new(home: Home, settings: VaultSettings) -> Arc<Self> {
        Arc::new(Self {
            home,
            settings,
            token: Mutex::default(),
            failure: Mutex::default(),
            cache: Mutex::default(),
        })
    }

    /// One field of `MOUNT/PATH`, and when it is to be read again.
    pub(crate) fn read(
        self: &Arc<Self>,
        path: &str,
        field: &str,
    ) -> Result<(Secret, Instant), VaultError> {
        let (now, life) = (Instant::now(), self.settings.cache_s.map_or(60, |life| life.get()));
        let life = Duration::from_secs(life.into());
        let cached =
            locked(&self.cache).secrets.get(path).filter(|(_, until)| now < *until).cloned();
        let (fields, until) = match cached {
            Some(cached) => cached,
            None => {
                let (fields, mut cache) = (self.fetch(path)?, locked(&self.cache));
                if cache.swept.is_none_or(|at| at.elapsed() > life) {
                    cache.secrets.retain(|_, (_, until)| now < *until);
                    cache.swept = Some(now);
                }
                cache.secrets.insert(path.into(), (fields.clone(), now + life));
                (fields, now + life)
            }
        };
        Ok((fields.get(field).ok_or(VaultError::NoField)?.clone(), until))
    }

    fn fetch(self: &Arc<Self>, path: &str) -> Result<Fields, VaultError> {
        let mut parts: Vec<_> = path.split('/').collect();
        parts.insert(1, "data");
        let token = self.token(None)?;
        let mut answer = self.ask(&parts, Some(&token), None)?;
        // A tenant's forbidden path must not use up logins.
        if answer.status == 403 && !self.is_alive(&token)? {
            let token = self.token(Some(&token))?;
            answer = self.ask(&parts, Some(&token), None)?;
            if answer.status == 403 && !self.is_alive(&token)? {
                return Err(VaultError::Token);
            }
        }
        let fields: Data<Data<HashMap<String, &RawValue>>> = match answer.status {
            403 => return Err(VaultError::Denied),
            404 => return Err(VaultError::NoSecret),
            _ => parse(&answer)?,
        };
        let text = |raw: &RawValue| {
            serde_json::from_str::<String>(raw.get())
                .map_or_else(|_| raw.get().into(), Secret::from)
        };
        let given = fields.data.data.into_iter().filter(|(_, raw)| raw.get() != "null");
        Ok(Arc::new(given.map(|(name, raw)| (name, text(raw))).collect()))
    }

    fn ask(
        &self,
        path: &[&str],
        token: Option<&Secret>,
        body: Option<String>,
    ) -> Result<Response, VaultError> {
        let settings = &self.settings;
        let address = settings.address.clone().or_else(|| variable("ADDR")?.parse().ok());
        let endpoint = address.ok_or(VaultError::NoAddress)?.joined(&["v1"]).joined(path);
        let mut request = match body {
            Some(body) => Request::json(endpoint, body),
            None => Request::get(endpoint),
        };
        let namespace = settings.namespace.clone().or_else(|| variable("NAMESPACE"));
        for (name, value) in
            [("x-vault-token", token.cloned()), ("x-vault-namespace", namespace.map(Into::into))]
        {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        let named = || std::path::absolute(variable("CACERT")?).ok();
        if let Some(path) = settings.ca_file.clone().or_else(named) {
            request = request.trusting(self.file("CA file", &path)?.expose().into());
        }
        let answer = request.timeout(PATIENCE).send()?;
        match answer.status == 503
            && answer.body.expose_str().is_some_and(|text| text.contains("sealed"))
        {
            true => Err(VaultError::Sealed),
            false => Ok(answer),
        }
    }

    fn file(&self, what: &'static str, path: &std::path::Path) -> Result<Secret, VaultError> {
        let text = self.home.resolve(path).and_then(|path| crate::files::read(&path));
        let failed = |error| match error {
            crate::StoreError::Io { source, .. } => VaultError::File(what, source),
            _ => VaultError::File(what, std::io::ErrorKind::InvalidData.into()),
        };
        Ok(text.map_err(failed)?.as_str().trim().into())
    }
}

fn parse<'a, T: Deserialize<'a>>(answer: &'a Response) -> Result<T, VaultError> {
    let parsed = serde_json::from_slice(answer.body.expose()).ok().filter(|_| answer.status == 200);
    parsed.ok_or(VaultError::Answer(answer.status))
}
