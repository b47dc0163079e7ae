//! Carrying Hermes' address rules and website blocklist over.

use std::path::Path;

use keyfold_net::Blocklist;
use keyfold_store::files;
use serde_json::Value;
use toml_edit::Array;

use super::{Importer, approvals::strings};

const TABLE: [&str; 1] = ["egress"];
const VARIABLE: &str = "HERMES_ALLOW_PRIVATE_URLS";

fn switch(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub(super) fn is_on(value: &Value) -> bool {
    switch(&value.as_str().map_or_else(|| value.to_string(), Into::into)) == Some(true)
}

impl Importer<'_, '_> {
    pub(super) fn egress(&mut self) {
        let config = &self.home.config;
        let in_settings = || {
            ["security", "browser"].iter().any(|table| is_on(&config[table]["allow_private_urls"]))
        };
        if self
            .value(VARIABLE)
            .and_then(|value| switch(value.expose_str()?))
            .unwrap_or_else(in_settings)
        {
            self.merge.setting(&TABLE, "allow_private", "allow_private_urls", true);
        }

        let list = &config["security"]["website_blocklist"];
        if !is_on(&list["enabled"]) {
            if strings(&list["domains"]).chain(strings(&list["shared_files"])).next().is_some() {
                self.merge.skip("the website blocklist", "it is not enabled");
            }
            return;
        }
        let (mut rules, mut shared) =
            (Vec::from_iter(strings(&list["domains"]).map(String::from)), Array::new());
        for named in strings(&list["shared_files"]) {
            let path = match Path::new(named).strip_prefix("~") {
                Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
                Err(_) => self.home.folder.join(named),
            };
            let is_shared = named.starts_with(['/', '~']);
            match files::read(&path) {
                Ok(text) if is_shared && Blocklist::parse(named, text.as_str()).is_ok() => {
                    shared.push(named)
                }
                // One in the Hermes home may go with that, so its rules are copied.
                Ok(text) => {
                    let lines =
                        text.as_str().split(['\n', '\r']).filter_map(|line| line.split('#').next());
                    rules.extend(
                        lines.map(str::trim).filter(|line| !line.is_empty()).map(String::from),
                    );
                }
                Err(why) => self.merge.skip(&format!("the blocklist {named}"), &why.to_string()),
            }
        }
        let (rules, bad): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| Blocklist::default().add(rule).is_ok());
        for rule in bad {
            let rule = keyfold_redact::Redactor::default().redact_command(rule.as_bytes());
            self.merge.skip(&format!("the blocklist's rule {rule:?}"), "it names no host");
        }
        if !rules.is_empty() {
            self.merge.setting(&TABLE, "block", "the website blocklist", Array::from_iter(rules));
        }
        if !shared.is_empty() {
            self.merge.setting(&TABLE, "block_files", "the shared blocklists", shared);
        }
    }
}
