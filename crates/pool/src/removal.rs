//! Taking a credential away for good: suppress it, clean what is ours, and say what is left.

use std::path::Path;

use keyfold_core::{Secret, process_env};
use keyfold_store::{
    Edit, Fingerprint, Identity, KeyringItem, Profiles, ProviderId, Reference, Removed, Source,
    StoredProfile, Suppression, Text, Tokens, Variable, holds,
};
use serde::Serialize;

use crate::{PoolError, Pools, programs, roster::describe};

/// What a removal did, or would do, in sentences for a person.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Removal {
    /// What keyfold deleted.
    pub cleaned: Vec<String>,
    /// What it will no longer hand out.
    pub suppressed: Vec<String>,
    /// What only the user can see to.
    pub remaining: Vec<String>,
    /// The id of the entry.
    #[serde(skip)]
    pub id: String,
}

/// A removal under way.
struct Remover<'a> {
    edit: Edit<'a>,
    profile: StoredProfile,
    secrets: Vec<Secret>,
    /// The keyring item that held the value, for as long as nothing else is known to need it.
    item: Option<KeyringItem>,
    report: Removal,
}

impl Pools {
    /// Removes the entry that `target` names. With `dry_run` it only says what that would do.
    ///
    /// # Errors
    ///
    /// If there is no such entry, another line depends on its variable, or the store cannot be
    /// written. Nothing is then changed.
    pub fn remove(
        &self,
        provider: &ProviderId,
        target: &str,
        dry_run: bool,
    ) -> Result<Removal, PoolError> {
        let (edit, profile, roster) = self.edit(provider)?;
        let member = roster.find(target)?;
        let identity = &member.identity;
        if let (Source::Env(_), Err(problem)) = (&identity.source, &member.tokens) {
            return Err(PoolError::Unresolved(problem.clone()));
        }
        let secrets = member.tokens.iter().flat_map(Tokens::secrets).cloned().collect();
        let report = Removal { id: identity.id.clone(), ..Removal::default() };
        let mut remover = Remover { edit, profile, secrets, item: None, report };

        let cleaned_lines = remover.clean_source(identity)?;
        remover.suppress(identity, &cleaned_lines);
        remover.look_in_other_profiles(self)?;
        let Remover { edit, profile, secrets, item, mut report } = remover;
        report.remaining.extend(filed(&self.profiles, &profile, &secrets)?);
        report.remaining.extend(commented(&edit, &secrets).chain(exported(&secrets)));

        if !dry_run {
            edit.commit()?;
        }
        if let Some(item) = item {
            match if dry_run { Ok(()) } else { item.delete() } {
                Ok(()) => report.cleaned.push(item.to_string()),
                Err(error) => {
                    report.remaining.push(format!("{item} could not be deleted: {error}"))
                }
            }
        }
        report.remaining.push(format!("revoke it at {provider}: a copy made earlier still works"));
        Ok(report)
    }
}

impl Remover<'_> {
    /// Each source's own step. It returns the indices of the variables whose lines it dropped.
    #[deny(clippy::wildcard_enum_match_arm, reason = "a new source must get a step of its own")]
    fn clean_source(&mut self, identity: &Identity) -> Result<Vec<usize>, PoolError> {
        let left = match &identity.source {
            // The sealed value goes with its entry, in `suppress`.
            Source::Manual | Source::OAuth => return Ok(Vec::new()),
            Source::Env(name) => return self.clean_variable(name),
            Source::Program(program) => {
                format!("the login in {}: log out with that program", programs::location(*program))
            }
            Source::Unknown(source) => {
                format!("the value in {source}, which this version cannot reach")
            }
        };
        self.report.remaining.push(left);
        Ok(Vec::new())
    }

    /// Drops every line of the name, so that no older value takes the removed one's place. If the
    /// line that counts is a linked folder's, the profile's own is another key, and stays.
    fn clean_variable(&mut self, name: &str) -> Result<Vec<usize>, PoolError> {
        let named =
            || self.profile.variables.iter().enumerate().filter(|(_, one)| one.name == name);
        let Some((_, active)) = named().find(|(_, one)| one.active) else { return Ok(Vec::new()) };
        let same = |one: &Variable| self.secrets.iter().any(|secret| one.is(secret));
        let goes = !active.linked || named().any(|(_, one)| !one.linked && same(one));
        let doomed: Vec<_> =
            named().filter(|(_, one)| goes && !one.linked).map(|(index, _)| index).collect();
        let places = self.edit.remove(|index, _| doomed.binary_search(&index).is_ok())?;
        for (place, index) in places.into_iter().zip(&doomed) {
            let older = if same(&self.profile.variables[*index]) {
                ""
            } else {
                ", another value, which is not suppressed"
            };
            self.report.cleaned.push(format!("{name} at {place}{older}"));
        }

        let stays =
            named().filter(|(index, one)| !doomed.contains(index) && !one.removed && !same(one));
        self.report.remaining.extend(stays.map(|(_, one)| {
            format!("{name} has another value at {}, which can now apply", one.place())
        }));
        match &active.reference {
            Some(Reference::Keyring(item)) => self.item = Some(item.clone()),
            Some(Reference::Command(command)) => {
                self.report
                    .remaining
                    .push(format!("the value in the store that the command \"{command}\" reads"));
            }
            Some(Reference::Vault { path, field }) => {
                self.report.remaining.push(format!("the field {field} of {path} in Vault"));
            }
            None => {}
        }
        Ok(doomed)
    }

    /// Drops the entry and every sealed copy of its value, and records it and what contains it.
    fn suppress(&mut self, identity: &Identity, cleaned_lines: &[usize]) {
        let mut fingerprints: Vec<_> = self.secrets.iter().map(Fingerprint::of).collect();
        let is_copy = |entry: &keyfold_store::Entry| {
            entry.identity().is_owned() && fingerprints.contains(&entry.fingerprint())
        };
        let gone: Vec<_> = self
            .edit
            .auth
            .entries
            .extract_if(.., |entry| entry.identity() == identity || is_copy(entry))
            .collect();
        for entry in gone.iter().filter(|entry| entry.identity().is_owned()) {
            let Identity { provider, id, label, source } = entry.identity();
            self.report.cleaned.push(format!(
                "the sealed value of {provider} {} in auth.json",
                describe(id, label, source)
            ));
            fingerprints.extend(entry.fingerprints());
        }

        for (index, variable) in self.profile.variables.iter().enumerate() {
            if cleaned_lines.binary_search(&index).is_ok() {
                continue;
            }
            let shared = refers_to(variable, self.item.as_ref());
            if shared || self.secrets.iter().any(|secret| variable.holds(secret)) {
                fingerprints.extend(variable.value.as_ref().map(Fingerprint::of));
                let (name, place) = (&variable.name, variable.place());
                self.report.remaining.push(format!("{name} at {place} holds it too: commands no longer get that, but the line is yours to delete"));
            }
            if let Some(item) = self.item.take_if(|_| shared) {
                self.report.remaining.push(format!("{item}, which that line still names"));
            }
        }

        let mut seen = std::collections::HashSet::new();
        fingerprints.retain(|value| seen.insert(*value));
        fingerprints.iter().for_each(|value| self.edit.auth.forget_health(*value));
        let Identity { provider, id, label, source } = identity.clone();
        self.report.suppressed.push(match fingerprints.first() {
            Some(value) => format!("{source} ({value})"),
            None => source.to_string(),
        });
        self.edit.auth.suppress(Suppression {
            provider: Some(provider),
            id,
            label,
            source,
            fingerprints,
            length: self.secrets.first().and_then(Removed::length_of),
            leaked: false,
            at: crate::now(),
        });
    }

    /// Another profile is another tenant, so its copy is reported and left alone.
    fn look_in_other_profiles(&mut self, pools: &Pools) -> Result<(), PoolError> {
        let mut needed = false;
        for name in pools.profiles.store().profiles()?.iter().filter(|name| **name != pools.name) {
            let other = match pools.profiles.load(name, &|_| false) {
                Ok(other) => other,
                Err(_) => {
                    self.report.remaining.push(format!("profile {name} does not load, and was not searched: see `keyfold doctor -p {name}`"));
                    needed = true;
                    continue;
                }
            };
            for variable in &other.variables {
                let shared = refers_to(variable, self.item.as_ref());
                if shared || self.secrets.iter().any(|secret| variable.holds(secret)) {
                    self.report.remaining.push(format!(
                        "profile {name} has it as {} at {}",
                        variable.name,
                        variable.place()
                    ));
                }
                needed |= shared;
            }
            for (entry, tokens) in other.auth.entries.iter().zip(&other.tokens) {
                let Identity { provider, id, label, source } = entry.identity();
                if tokens
                    .iter()
                    .flat_map(Tokens::secrets)
                    .any(|held| self.secrets.iter().any(|secret| holds(held, secret)))
                {
                    self.report.remaining.push(format!(
                        "profile {name} has it as {provider} {}",
                        describe(id, label, source)
                    ));
                }
            }
        }
        if let Some(item) = self.item.take_if(|_| needed) {
            self.report.remaining.push(format!("{item}, which another profile may need"));
        }
        Ok(())
    }
}

fn refers_to(variable: &Variable, item: Option<&KeyringItem>) -> bool {
    matches!(&variable.reference, Some(Reference::Keyring(own)) if Some(own) == item)
}

/// A sentence for each comment in the profile's own `.env` that holds one of `secrets`.
pub(crate) fn commented(edit: &Edit<'_>, secrets: &[Secret]) -> impl Iterator<Item = String> {
    let holding =
        edit.comments().filter(|(_, text)| secrets.iter().any(|secret| holds(text, secret)));
    holding.map(|(place, _)| format!("a comment at {place} holds it: delete that"))
}

/// A sentence for each of the profile's credential files that holds one of `secrets`.
pub(crate) fn filed(
    profiles: &Profiles,
    StoredProfile { name, policy, .. }: &StoredProfile,
    secrets: &[Secret],
) -> Result<Vec<String>, PoolError> {
    let has_one = |content: &Secret| {
        let text = Text::value(Path::new(""), content.expose().to_vec().into());
        text.is_ok_and(|text| secrets.iter().any(|secret| holds(&text.as_str().into(), secret)))
    };
    let files = profiles.stored_files(name, policy)?.into_iter();
    let holding = files.filter(|file| file.content.as_ref().is_ok_and(has_one));
    Ok(holding.map(|file| format!("the credential file {} of profile {name} holds it: replace that with `keyfold files add`", file.path)).collect())
}

/// A sentence for each variable of this process that holds one of `secrets`.
pub(crate) fn exported(secrets: &[Secret]) -> impl Iterator<Item = String> {
    let holding =
        process_env::vars().filter(|(_, value)| secrets.iter().any(|secret| holds(value, secret)));
    holding.map(|(name, _)| format!("your shell exports it as {}: unset that, and take it out of the shell's start-up files", name.display()))
}
