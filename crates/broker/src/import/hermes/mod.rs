//! Carrying one Hermes profile over.

mod approvals;
mod egress;
mod entries;
mod files;
mod home;

use std::collections::HashSet;

use keyfold_core::{Secret, dotenv::is_variable_name};
use keyfold_pool::{Roster, now};
use keyfold_store::{
    Fingerprint, Identity, Program, ProviderId, Removed, Source, Strategy, Suppression,
    parse_base_url,
};
use serde_json::Value;

pub(super) use self::home::HermesHome;
use self::home::provider_id;
use super::merge::Merge;
use crate::BrokerError;

/// The keys of `config.yaml` that are carried over, or say nothing.
const CARRIED: [&str; 6] = [
    "approvals",
    "command_allowlist",
    "credential_pool_strategies",
    "custom_providers",
    "providers",
    "_config_version",
];

struct Importer<'a, 'b> {
    merge: &'a mut Merge<'b>,
    home: &'a HermesHome,
    /// Those of its `.env`, and the keys in its `config.yaml`.
    variables: Vec<(String, Secret)>,
    /// The keys under which [`Merge`] knows the entries that Hermes has now.
    entries: HashSet<String>,
}

/// Returns the rules that are to be granted.
pub(super) fn import(
    merge: &mut Merge<'_>,
    home: &HermesHome,
) -> Result<Vec<&'static str>, BrokerError> {
    let mut importer =
        Importer { merge, home, variables: home.variables.clone(), entries: HashSet::new() };
    importer.custom_providers();
    importer.strategies();
    for (provider, sources) in &home.suppressed {
        sources.iter().for_each(|source| importer.suppression(&provider_id(provider), source));
    }
    importer.merge.variables(&importer.variables)?;
    for (provider, pool) in &home.pools {
        importer.pool(provider, pool)?;
    }
    let grants = importer.approvals();
    importer.egress();
    importer.staging();
    importer.files()?;
    importer.leftovers();
    Ok(grants)
}

impl Importer<'_, '_> {
    fn value(&self, name: &str) -> Option<&Secret> {
        self.variables.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    fn custom_providers(&mut self) {
        let config = &self.home.config;
        let listed =
            config["custom_providers"].as_array().into_iter().flatten().map(|one| (None, one));
        let mapped = config["providers"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, one)| (Some(&**key), one));
        let mut done = HashSet::new();
        for (key, settings) in listed.chain(mapped) {
            let name = settings["name"].as_str().or(key).filter(|_| settings.is_object());
            if let Some(provider) = name
                .map(|name| ProviderId::custom(name.trim()))
                .filter(|id| done.insert(id.clone()))
            {
                self.custom_provider(&provider, settings);
            }
        }
        if config["model"]["api_key"].as_str().is_some_and(|key| !key.is_empty()) {
            self.custom_provider(&ProviderId::custom("model"), &config["model"]);
        }
    }

    fn custom_provider(&mut self, provider: &ProviderId, settings: &Value) {
        let text =
            |key: &str| settings[key].as_str().map(str::trim).filter(|text| !text.is_empty());
        if let Some(url) = text("base_url").or_else(|| text("api")).or_else(|| text("url")) {
            self.base_url(provider, url);
        }
        let key = text("api_key");
        let named = key.and_then(|key| key.strip_prefix("${")?.strip_suffix('}'));
        if let Some(name) = text("key_env").or(named).filter(|name| is_variable_name(name)) {
            self.merge.pool_setting(
                provider,
                "sources",
                toml_edit::Array::from_iter([format!("env:{name}")]),
            );
        }
        let (Some(key), None) = (key, named) else { return };
        let (what, variable) = (format!("the api_key of {provider}"), provider.variable());
        match self.value(&variable) {
            _ if key.contains("${") => {
                self.merge.skip(&what, "it is built with ${...}; add it with `keyfold auth add`")
            }
            Some(taken) if taken.expose() != key.as_bytes() => {
                self.merge.skip(
                    &what,
                    &format!("{variable} has another value; add it with `keyfold auth add`"),
                );
            }
            Some(_) => {}
            None => self.variables.push((variable, key.into())),
        }
    }

    fn base_url(&mut self, provider: &ProviderId, url: &str) {
        match parse_base_url(url).filter(|_| !url.contains("${")) {
            Some(_) => self.merge.pool_setting(provider, "base_url", url),
            None => self.merge.skip(
                &format!("the base_url of {provider}"),
                "it is no plain URL; set it in profile.toml",
            ),
        }
    }

    fn staging(&mut self) {
        for (theirs, ours) in [("memory", "stage_memory"), ("skills", "stage_skills")] {
            if egress::is_on(&self.home.config[theirs]["write_approval"]) {
                self.merge.setting(&["content"], ours, &format!("{theirs}.write_approval"), true);
            }
        }
    }

    fn strategies(&mut self) {
        for (provider, name) in
            self.home.config["credential_pool_strategies"].as_object().into_iter().flatten()
        {
            let (provider, name) =
                (provider_id(provider), name.as_str().unwrap_or_default().trim().to_lowercase());
            match Strategy::ALL.into_iter().find(|strategy| strategy.name() == name) {
                Some(strategy) => self.merge.pool_setting(&provider, "strategy", strategy.name()),
                None => self.merge.skip(
                    &format!("the strategy of {provider}"),
                    "it is unknown, so fill_first applies, as in Hermes",
                ),
            }
        }
    }

    /// Hermes suppresses a name, and we the value that the name has, or had when last imported.
    fn suppression(&mut self, provider: &ProviderId, theirs: &str) {
        let what = format!("the suppression of {theirs} for {provider}");
        let Some(source) = source(provider, theirs) else { return };
        let (mut value, mut length) = (None, None);
        if let Source::Env(name) = &source {
            if provider.built_in().is_some_and(|row| row.general.contains(&&**name)) {
                return self.merge.skip(&what, "that name joins no pool here unless you opt in");
            }
            length = self.value(name).and_then(Removed::length_of);
            let imported = self.merge.seen.get(&format!("env {name}")).copied();
            value = self
                .value(name)
                .filter(|value| !value.expose().is_empty())
                .map(Fingerprint::of)
                .or(imported);
        }
        let state = Fingerprint::of_bytes(format!("{value:?}").as_bytes());
        if !self.merge.is_news(format!("suppressed {provider} {theirs}"), state) {
            return self.merge.report.unchanged.push(what);
        }
        let Identity { id, label, source, .. } = Roster::identity(provider, source);
        let fingerprints = value.into_iter().collect();
        self.merge.edit.auth.suppress(Suppression {
            provider: Some(provider.clone()),
            id,
            label,
            source,
            fingerprints,
            length,
            leaked: false,
            at: now(),
        });
        self.merge.report.imported.push(what);
    }

    fn leftovers(&mut self) {
        // Deleting the plain copy in Hermes is the natural last step of a move, so ours stays.
        let names: HashSet<_> = self.variables.iter().map(|(name, _)| &**name).collect();
        let auth = &self.merge.edit.auth;
        let kept = |key: &String| match key.split_once(' ')? {
            ("env", name) if !names.contains(name) && self.merge.own.get(name)?.active => {
                Some(name.to_owned())
            }
            ("auth", entry) if !self.entries.contains(key) => {
                let mut ours = auth
                    .entries
                    .iter()
                    .map(|ours| format!("{} {}", ours.identity().provider, ours.identity().id));
                ours.find(|ours| ours == entry)
            }
            _ => None,
        };
        for what in self.merge.seen.keys().filter_map(kept).collect::<Vec<_>>() {
            self.merge
                .skip(&what, "Hermes does not have it now, and it stays here until you remove it");
        }

        for name in &self.home.others {
            self.merge.skip(name, "keyfold has no place for it");
        }
        let config = &self.home.config;
        if config["secrets"].as_object().is_some_and(|vaults| !vaults.is_empty()) {
            self.merge.skip(
                "the variables under `secrets` in config.yaml",
                "give each a ref+cmd:// value",
            );
        }
        for key in ["approvals", "credential_pool_strategies", "providers"] {
            if !config[key].is_object() && !config[key].is_null() {
                self.merge.skip(&format!("{key} in config.yaml"), "it is no mapping");
            }
        }
        let settings = config.as_object().into_iter().flatten().map(|(key, _)| &**key);
        let is_carried = |key: &&str| key == &"allow_private_urls" || key == &"website_blocklist";
        let has_more = |key: &&str| {
            let mut inner = config[key].as_object().into_iter().flatten().map(|(key, _)| &**key);
            *key != "security" || !inner.all(|key| is_carried(&key))
        };
        let settings: Vec<_> =
            settings.filter(|key| !CARRIED.contains(key)).filter(has_more).collect();
        if !settings.is_empty() {
            self.merge.skip("other settings in config.yaml", &settings.join(", "));
        }
    }
}

/// Our name for one of the sources that Hermes borrows from. A key in `config.yaml` becomes a
/// variable here.
fn source(provider: &ProviderId, theirs: &str) -> Option<Source> {
    match theirs {
        "claude_code" => Some(Source::Program(Program::ClaudeCode)),
        "qwen-cli" => Some(Source::Program(Program::Qwen)),
        "gh_cli" => Some(Source::Program(Program::Gh)),
        "model_config" => Some(Source::Env(ProviderId::custom("model").variable())),
        _ if theirs.starts_with("config:") => Some(Source::Env(provider.variable())),
        _ => {
            Some(Source::from(theirs.to_owned())).filter(|source| matches!(source, Source::Env(_)))
        }
    }
}
