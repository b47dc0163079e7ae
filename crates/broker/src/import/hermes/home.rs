//! Reading a Hermes home.

use std::{collections::BTreeMap, path::Path};

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::login::LoginFields;
use keyfold_store::{Access, ProviderId, StoreError, Text, Tokens, files};
use serde::Deserialize;
use serde_json::Value;

use crate::{BrokerError, ImportError, import::variables};

const REMEDY: &str = "mend it, or move it away to import the rest";

/// One of Hermes' profiles.
pub(crate) struct HermesHome {
    pub(crate) name: ProfileName,
    pub(super) folder: std::path::PathBuf,
    pub(super) variables: Vec<(String, Secret)>,
    /// By Hermes' name for the provider, each in its order. A login is there once.
    pub(super) pools: BTreeMap<String, Vec<PoolEntry>>,
    pub(super) suppressed: BTreeMap<String, Vec<String>>,
    pub(super) config: Value,
    /// Its other stores of secrets.
    pub(super) others: Vec<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Auth {
    version: Option<u32>,
    providers: Option<BTreeMap<String, Login>>,
    credential_pool: Option<BTreeMap<String, Vec<PoolEntry>>>,
    suppressed_sources: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
struct Login {
    tokens: Option<LoginFields>,
    label: Option<String>,
    #[serde(flatten)]
    flat: LoginFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PoolEntry {
    pub(super) id: Option<String>,
    pub(super) label: Option<String>,
    auth_type: Option<String>,
    source: Option<String>,
    priority: Option<i64>,
    pub(super) base_url: Option<String>,
    pub(super) last_status: Option<String>,
    pub(super) last_status_at: Value,
    pub(super) last_error_code: Value,
    pub(super) last_error_reset_at: Value,
    #[serde(flatten)]
    fields: LoginFields,
}

impl PoolEntry {
    pub(super) fn source(&self) -> &str {
        self.source.as_deref().filter(|source| !source.is_empty()).unwrap_or("manual")
    }

    pub(super) fn tokens(&self) -> Option<Tokens> {
        self.fields.tokens()
    }

    pub(super) fn is_login(&self) -> bool {
        self.auth_type.as_deref() == Some("oauth")
            || self.tokens().is_some_and(|tokens| tokens.refresh.is_some())
    }

    /// Whether Hermes itself keeps the value, for the provider that it calls `provider`.
    pub(super) fn is_owned(&self, provider: &str) -> bool {
        let source = self.source();
        source == "manual"
            || source.starts_with("manual:")
            || Some(source) == login_source(provider)
    }
}

/// The source under which a provider's own login is in its pool.
fn login_source(provider: &str) -> Option<&'static str> {
    match provider {
        "anthropic" => Some("hermes_pkce"),
        "minimax-oauth" => Some("oauth"),
        "nous" | "openai-codex" | "xai-oauth" => Some("device_code"),
        _ => None,
    }
}

/// Our name for one of Hermes' providers. One that is not built in here becomes a custom one.
pub(super) fn provider_id(name: &str) -> ProviderId {
    name.parse()
        .unwrap_or_else(|_| ProviderId::custom(name.strip_prefix("custom:").unwrap_or(name)))
}

impl HermesHome {
    /// The root and then each named profile, and a sentence for each folder that can be none.
    pub(crate) fn read_all(
        root: &Path,
        name: Option<&ProfileName>,
    ) -> Result<(Vec<Self>, Vec<String>), BrokerError> {
        if [".env", "auth.json", "config.yaml", "profiles"]
            .iter()
            .all(|name| !root.join(name).exists())
        {
            return Err(ImportError::NotHermes(root.into()).into());
        }
        // One of its profiles' folders, named by itself, is not the root.
        let resolved = root
            .canonicalize()
            .ok()
            .filter(|path| path.parent().is_some_and(|up| up.ends_with("profiles")));
        let own = resolved.and_then(|path| path.file_name()?.to_str()?.parse().ok());
        let default =
            name.cloned().or(own).unwrap_or_else(|| "default".parse().expect("it is a valid name"));
        let (mut homes, mut strays) = (vec![Self::read(default.clone(), root)?], Vec::new());
        for name in files::list(&root.join("profiles"))? {
            let folder = root.join("profiles").join(&name);
            match name.parse() {
                _ if !folder.is_dir() => {}
                Ok(name) if name != default => homes.push(Self::read(name, &folder)?),
                _ => strays.push(format!("{}: that name is taken or not valid", folder.display())),
            }
        }
        Ok((homes, strays))
    }

    fn read(name: ProfileName, folder: &Path) -> Result<Self, StoreError> {
        let read = |name: &str| files::read_text(&folder.join(name), Access::Owner);
        let auth: Auth =
            read("auth.json")?.map(|text| text.json(REMEDY)).transpose()?.unwrap_or_default();
        if let Some(version @ 2..) = auth.version {
            return Err(StoreError::NewerFormat { path: folder.join("auth.json"), version });
        }
        let mut pools = auth.credential_pool.unwrap_or_default();
        pools.values_mut().for_each(|pool| pool.sort_by_key(|entry| entry.priority));

        // The pool has a copy of each login, which may be the older.
        let mut logins = auth.providers.unwrap_or_default();
        let anthropic = read(".anthropic_oauth.json")?.map(|text| text.json(REMEDY)).transpose()?;
        logins.extend(anthropic.map(|login| ("anthropic".to_owned(), login)));
        for (provider, Login { tokens, label, flat }) in logins {
            let (fields, source) =
                (tokens.unwrap_or(flat), login_source(&provider).unwrap_or("providers"));
            if fields.tokens().is_none() {
                continue;
            }
            let pool = pools.entry(provider).or_default();
            match pool.iter_mut().find(|entry| entry.source() == source) {
                Some(entry) => entry.fields = fields,
                None => {
                    let (source, auth_type) = (Some(source.into()), Some("oauth".into()));
                    pool.push(PoolEntry {
                        label,
                        source,
                        auth_type,
                        fields,
                        ..PoolEntry::default()
                    });
                }
            }
        }

        Ok(Self {
            name,
            folder: folder.into(),
            variables: files::read_env(folder)?
                .as_ref()
                .map(variables)
                .transpose()?
                .unwrap_or_default(),
            pools,
            suppressed: auth.suppressed_sources.unwrap_or_default(),
            config: read("config.yaml")?.as_ref().map(yaml).transpose()?.unwrap_or_default(),
            others: [".op.env", "mcp-tokens", "shared/nous_auth.json"]
                .into_iter()
                .filter(|name| folder.join(name).exists())
                .collect(),
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Secret> {
        self.variables.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// The providers for which Hermes lends this profile the keys of `root`.
    pub(crate) fn inherited_from(&self, root: &Self) -> Vec<String> {
        let lent = root.pools.iter().filter(|(provider, pool)| {
            pool.iter().any(|entry| entry.tokens().is_some())
                && self.pools.get(*provider).is_none_or(Vec::is_empty)
        });
        lent.map(|(provider, _)| provider_id(provider).to_string()).collect()
    }
}

fn yaml(text: &Text) -> Result<Value, StoreError> {
    let options =
        serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let tabs = if text.as_str().contains("\n\t") {
        "; YAML is indented with spaces, not tabs"
    } else {
        ""
    };
    let invalid = |line, column| StoreError::Syntax {
        path: text.origin().to_path_buf(),
        line,
        column,
        problem: format!("this is not a YAML mapping{tabs}\nhint: {REMEDY}"),
    };
    match serde_saphyr::from_str_with_options(text.as_str(), options) {
        Ok(config @ (Value::Object(_) | Value::Null)) => Ok(config),
        Ok(_) => Err(invalid(1, 1)),
        Err(error) => Err(error
            .location()
            .map_or(invalid(1, 1), |at| invalid(at.line() as usize, at.column() as usize))),
    }
}
