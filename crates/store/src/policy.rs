//! `profile.toml`: the operator's rules for one profile.

use std::collections::BTreeMap;

use keyfold_core::{dotenv::is_variable_name, process_env};
use keyfold_net::{Endpoint, Url};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use wildmatch::WildMatch;

use crate::{
    Approvals, ContentPolicy, Declared, Egress, Helper, Limits, ProviderId, Sandbox, Source,
    StoreError, Text,
    gateway::some_endpoint,
    limits,
    settings::{self, table, tables},
};

/// `profile.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    public: Option<Vec<Glob>>,
    secret: Option<Vec<Glob>>,
    pass_env: Option<Vec<Glob>>,
    refs: Option<Vec<RefGlob>>,
    #[serde(deserialize_with = "tables")]
    commands: BTreeMap<String, Helper>,
    #[serde(deserialize_with = "pools")]
    pools: BTreeMap<ProviderId, PoolPolicy>,
    #[serde(deserialize_with = "table")]
    approvals: Approvals,
    #[serde(deserialize_with = "files")]
    files: Option<Vec<Declared>>,
    sandbox: Option<String>,
    #[serde(deserialize_with = "sandboxes")]
    sandboxes: BTreeMap<String, Sandbox>,
    #[serde(deserialize_with = "table")]
    limits: limits::Table,
    #[serde(deserialize_with = "table")]
    egress: Egress,
    #[serde(deserialize_with = "table")]
    content: ContentPolicy,
    #[serde(deserialize_with = "table")]
    hooks: HookPolicy,
}

/// `[hooks]`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HookPolicy {
    /// Whether the shell commands of an agent host get the profile's values.
    pub inject: Option<bool>,
}

/// A `[pools.PROVIDER]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PoolPolicy {
    /// How a key is picked.
    pub strategy: Option<Strategy>,
    /// More variables, and other programs' logins, that join the pool.
    pub sources: Option<Vec<Source>>,
    /// The variable that the pick goes in.
    pub variable: Option<String>,
    /// Where its keys may be sent.
    #[serde(deserialize_with = "base_url")]
    pub base_url: Option<Url>,
    /// Where its logins are refreshed.
    #[serde(deserialize_with = "some_endpoint")]
    pub token_url: Option<Endpoint>,
    /// The OAuth client of its logins.
    pub client_id: Option<String>,
}

/// How a pool picks among its usable entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// The first.
    #[default]
    FillFirst,
    /// Each in turn.
    RoundRobin,
    /// Any, with equal chances.
    Random,
    /// The one that was picked least often.
    LeastUsed,
}

impl Strategy {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::FillFirst, Self::RoundRobin, Self::Random, Self::LeastUsed];

    /// Whether a pick depends on the picks before it.
    pub fn counts_turns(self) -> bool {
        matches!(self, Self::RoundRobin | Self::LeastUsed)
    }

    /// Its name in `profile.toml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::FillFirst => "fill_first",
            Self::RoundRobin => "round_robin",
            Self::Random => "random",
            Self::LeastUsed => "least_used",
        }
    }
}

impl Policy {
    /// Reads a `profile.toml`.
    ///
    /// # Errors
    ///
    /// If it is not valid.
    pub fn parse(text: &Text) -> Result<Self, StoreError> {
        settings::parse(text)
    }

    /// The credential files that every command gets.
    pub fn files(&self) -> &[Declared] {
        self.files.as_deref().unwrap_or_default()
    }

    /// The sandboxes that it defines.
    pub fn sandboxes(&self) -> impl Iterator<Item = &Sandbox> {
        self.sandboxes.values()
    }

    /// The name of the sandbox that its commands run in, if it gives one.
    pub fn default_sandbox(&self) -> Option<&str> {
        self.sandbox.as_deref()
    }

    /// The sandbox that it picks, if it picks one.
    ///
    /// # Errors
    ///
    /// If it defines none of that name.
    pub fn chosen_sandbox(&self) -> Result<Option<Sandbox>, StoreError> {
        self.default_sandbox().map_or(Ok(None), |name| self.sandbox(name))
    }

    /// The sandbox of this name; `None` for [`Sandbox::NONE`].
    ///
    /// # Errors
    ///
    /// If it defines none such.
    pub fn sandbox(&self, name: &str) -> Result<Option<Sandbox>, StoreError> {
        match self.sandboxes.get(name) {
            Some(sandbox) => Ok(Some(sandbox.clone())),
            None if name == Sandbox::LOCAL => Ok(Some(Sandbox::default())),
            None if name == Sandbox::NONE => Ok(None),
            None => {
                let own = self
                    .sandboxes
                    .keys()
                    .map(|name| &**name)
                    .filter(|name| *name != Sandbox::LOCAL);
                let known: Vec<_> =
                    [Sandbox::NONE, Sandbox::LOCAL].into_iter().chain(own).collect();
                Err(StoreError::UnknownSandbox { known: known.join(", ") })
            }
        }
    }

    /// Its limits, given those of all profiles together.
    pub fn limits(&self, all: &Limits) -> Limits {
        self.limits.for_one(all)
    }

    /// Variables that are not masked.
    pub fn public(&self) -> &[Glob] {
        self.public.as_deref().unwrap_or_default()
    }

    /// Variables that are masked whatever they look like. This overrules `public`.
    pub fn secret(&self) -> &[Glob] {
        self.secret.as_deref().unwrap_or_default()
    }

    /// Variables of keyfold's own environment that a child gets too.
    pub fn pass_env(&self) -> &[Glob] {
        self.pass_env.as_deref().unwrap_or_default()
    }

    /// The pools that it says something about.
    pub fn pools(&self) -> &BTreeMap<ProviderId, PoolPolicy> {
        &self.pools
    }

    /// How its commands are approved.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// Where its commands may connect, and where its keys may go.
    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    /// How what comes in is guarded.
    pub fn content(&self) -> &ContentPolicy {
        &self.content
    }

    /// What an agent host's commands get.
    pub fn hooks(&self) -> HookPolicy {
        self.hooks
    }

    pub(crate) fn allows(&self, reference: &str) -> bool {
        self.refs.iter().flatten().any(|glob| glob.0.matches(reference))
    }

    /// A glob with no `#` allows every field.
    pub(crate) fn allows_field(&self, path: &str, field: &str) -> bool {
        self.refs.iter().flatten().map(|glob| glob.0.pattern()).any(|glob| {
            let (paths, fields) = glob.split_once('#').unwrap_or((&glob, "*"));
            WildMatch::new(paths).matches(path) && WildMatch::new(fields).matches(field)
        })
    }

    pub(crate) fn command(&self, name: &str) -> Option<&Helper> {
        self.commands.get(name)
    }

    pub(crate) fn or(mut self, defaults: &Self) -> Self {
        for (name, helper) in &defaults.commands {
            self.commands.entry(name.clone()).or_insert_with(|| helper.clone());
        }
        for (provider, default) in &defaults.pools {
            let own = self.pools.remove(provider).unwrap_or_default();
            self.pools.insert(provider.clone(), own.or(default.clone()));
        }
        for (name, sandbox) in &defaults.sandboxes {
            self.sandboxes.entry(name.clone()).or_insert_with(|| sandbox.clone());
        }
        Self {
            files: self.files.or_else(|| defaults.files.clone()),
            sandbox: self.sandbox.or_else(|| defaults.sandbox.clone()),
            limits: self.limits.or(&defaults.limits),
            public: self.public.or_else(|| defaults.public.clone()),
            secret: self.secret.or_else(|| defaults.secret.clone()),
            pass_env: self.pass_env.or_else(|| defaults.pass_env.clone()),
            refs: self.refs.or_else(|| defaults.refs.clone()),
            approvals: self.approvals.or(defaults.approvals.clone()),
            egress: self.egress.or(defaults.egress.clone()),
            content: self.content.or(defaults.content.clone()),
            hooks: HookPolicy { inject: self.hooks.inject.or(defaults.hooks.inject) },
            ..self
        }
    }
}

impl PoolPolicy {
    fn or(self, default: Self) -> Self {
        Self {
            strategy: self.strategy.or(default.strategy),
            sources: self.sources.or(default.sources),
            variable: self.variable.or(default.variable),
            base_url: self.base_url.or(default.base_url),
            token_url: self.token_url.or(default.token_url),
            client_id: self.client_id.or(default.client_id),
        }
    }

    fn check(&self, provider: &ProviderId) -> Result<(), String> {
        if self
            .variable
            .as_deref()
            .is_some_and(|name| !is_variable_name(name) || process_env::is_global(name))
        {
            return Err(format!(
                "the variable of {provider} cannot be used\nhint: write a name such as LAB_API_KEY"
            ));
        }
        self.sources.iter().flatten().try_for_each(|source| match source {
            Source::Env(_) => Ok(()),
            Source::Program(program) if program.names().1 == provider.as_str() => Ok(()),
            Source::Program(program) => Err(format!(
                "{source} is no source for {provider}\nhint: its token is for {}",
                program.names().1
            )),
            _ => Err(format!(
                "a source of {provider} is unknown\nhint: write env:NAME, claude_code, codex, qwen or gh"
            )),
        })
    }
}

fn pools<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<ProviderId, PoolPolicy>, D::Error> {
    let pools: BTreeMap<ProviderId, PoolPolicy> = tables(from)?;
    let mut variables = BTreeMap::new();
    for (provider, pool) in &pools {
        pool.check(provider).map_err(D::Error::custom)?;
        if let Some(other) =
            pool.variable.as_ref().and_then(|name| variables.insert(name, provider))
        {
            let problem =
                format!("{other} and {provider} have one variable\nhint: give each its own");
            return Err(D::Error::custom(problem));
        }
    }
    Ok(pools)
}

fn sandboxes<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Sandbox>, D::Error> {
    let sandboxes: BTreeMap<String, Sandbox> = tables(from)?;
    let checked = sandboxes.iter().try_for_each(|(name, sandbox)| sandbox.check(name));
    checked.map(|()| sandboxes).map_err(D::Error::custom)
}

fn files<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Declared>>, D::Error> {
    let (files, mut seen) = (settings::list_of_tables::<_, Declared>(from)?, BTreeMap::new());
    let clashes = |file: &&Declared| {
        file.env
            .clone()
            .and_then(|env| seen.insert(env, file.path.clone()))
            .is_some_and(|other| other != file.path)
    };
    match files.iter().find(clashes).and_then(|file| file.env.as_ref()) {
        Some(env) => Err(D::Error::custom(format!(
            "two files have the variable {env}\nhint: give each its own"
        ))),
        None => Ok(Some(files)),
    }
}

fn base_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    let expected =
        "this is no base URL\nhint: write one such as https://host/v1, with no password or query";
    parse_base_url(&String::deserialize(from)?).map(Some).ok_or_else(|| D::Error::custom(expected))
}

/// An `http` or `https` URL that has no place for a credential.
pub fn parse_base_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().is_none()
    })
}

pub(crate) fn endpoint<'de, D: Deserializer<'de>>(from: D) -> Result<Endpoint, D::Error> {
    let refused = |error| D::Error::custom(format!("a token cannot be sent there\nhint: {error}"));
    String::deserialize(from)?.parse().map_err(refused)
}

/// An item of `refs`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct RefGlob(WildMatch);

impl TryFrom<String> for RefGlob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.strip_prefix("ref+").unwrap_or(&text);
        let valid = text == "*"
            || ["keyring://", "vault://", "cmd://"].iter().any(|start| text.starts_with(start));
        let expected = "this can match no reference\nhint: write keyring://SERVICE/USER or vault://MOUNT/PATH, in which `*` and `?` are wildcards";
        valid.then(|| Self(WildMatch::new(text))).ok_or(expected)
    }
}

/// A variable's name, in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(WildMatch);

impl Glob {
    /// Whether any of `globs` fits `name`.
    pub fn any(globs: &[Self], name: &str) -> bool {
        globs.iter().any(|glob| glob.0.matches(name))
    }
}

impl TryFrom<String> for Glob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Refusing the rest catches `"A, B"` and `"A=1"`, which would silently match nothing.
        let text = text.trim();
        let valid = is_variable_name(&text.replace(['*', '?'], "_"));
        let expected = "expected one variable's name, in which `*` and `?` are wildcards";
        valid.then(|| Self(WildMatch::new(text))).ok_or(expected)
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.to_string()
    }
}
