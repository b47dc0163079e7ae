//! Swapping a leaked value for a new one, wherever it is held.

use keyfold_core::{ProfileName, Secret};
use keyfold_store::{
    Edit, Fingerprint, Identity, KeyringItem, Profiles, Reference, Removed, Source, StoredProfile,
    Suppression, Tokens, holds,
};
use serde::Serialize;

use crate::{
    PoolError, Roster,
    manage::key,
    removal::{commented, exported, filed},
    roster::describe,
};

/// What a replacement did, or would do, in sentences for a person.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Replacement {
    /// Where the new value now is.
    pub replaced: Vec<String>,
    /// The profiles that will no longer hand out the old one.
    pub suppressed: Vec<String>,
    /// What only the user can see to.
    pub remaining: Vec<String>,
    /// The profiles that could not be searched in full or changed, and why.
    pub failed: Vec<String>,
}

struct Swap<'a> {
    old: &'a Secret,
    /// `None` for a dry run.
    new: Option<&'a Secret>,
    report: Replacement,
    items: Vec<KeyringItem>,
    fingerprints: Vec<Fingerprint>,
}

impl Replacement {
    /// Replaces the value whose fingerprint is `leaked` in each of the profiles `names`. With no
    /// `new` value it only says what that would do. One profile's failure does not stop the rest.
    ///
    /// # Errors
    ///
    /// If none of them holds the value, or `new` is that value.
    pub fn run(
        profiles: &Profiles,
        names: &[ProfileName],
        leaked: Fingerprint,
        new: Option<&Secret>,
    ) -> Result<Self, PoolError> {
        let (old, new) = (find(profiles, names, leaked)?, new.map(trimmed));
        let new = new.as_ref();
        match new {
            Some(new) if new.expose().is_empty() => return Err(PoolError::NotAKey("is empty")),
            Some(new) if holds(new, &old) => return Err(PoolError::SameValue),
            _ => {}
        }
        let (mut all, mut items) = (Self::default(), Vec::new());
        for name in names {
            let mut swap = Swap {
                old: &old,
                new,
                report: Self::default(),
                items: Vec::new(),
                fingerprints: Vec::new(),
            };
            match swap.profile(profiles, name) {
                Ok(()) => {
                    all.replaced.append(&mut swap.report.replaced);
                    all.suppressed.append(&mut swap.report.suppressed);
                    all.remaining.append(&mut swap.report.remaining);
                    all.failed.append(&mut swap.report.failed);
                    swap.items.retain(|item| !items.contains(item));
                    items.append(&mut swap.items);
                }
                Err(error) if names.len() == 1 => return Err(error),
                Err(error) => all.failed.push(format!("{name}: {error}")),
            }
        }
        // Last, so that each profile which shares an item has seen the old value in it.
        for item in items {
            match new.map_or(Ok(()), |new| item.set(new.clone())) {
                Ok(()) => all.replaced.push(format!("{item}, for every profile that names it")),
                Err(error) => all.failed.push(format!("{item}: {error}")),
            }
        }
        all.remaining.extend(exported(&[old]));
        all.remaining.push("revoke the old value at its provider".into());
        Ok(all)
    }
}

/// The value itself, so that it is also found inside longer ones.
fn find(
    profiles: &Profiles,
    names: &[ProfileName],
    leaked: Fingerprint,
) -> Result<Secret, PoolError> {
    let mut unsearched = None;
    for name in names {
        match profiles.survey(name, &|_| true) {
            Ok(profile) => {
                let rosters = Roster::all(&profile);
                let variables =
                    profile.variables.iter().filter_map(|variable| variable.value.as_ref());
                let mut values = variables
                    .chain(rosters.iter().flat_map(|roster| roster.secrets(true)))
                    .map(trimmed);
                if let Some(value) = values
                    .find(|value| !value.expose().is_empty() && Fingerprint::of(value) == leaked)
                {
                    return Ok(value);
                }
                unsearched = unsearched.or(problems(&profile).next().map(PoolError::Unresolved));
            }
            Err(error) => unsearched = unsearched.or(Some(error.into())),
        }
    }
    Err(unsearched.unwrap_or(PoolError::NotHeld(leaked)))
}

fn trimmed(value: &Secret) -> Secret {
    value.expose().trim_ascii().into()
}

fn problems(profile: &StoredProfile) -> impl Iterator<Item = String> {
    profile.variables.iter().filter(|one| !one.expands).filter_map(|one| one.problem.clone())
}

impl Swap<'_> {
    fn profile(&mut self, profiles: &Profiles, name: &ProfileName) -> Result<(), PoolError> {
        let mut edit = profiles.edit(name)?;
        let profile = edit.load(&|_| true)?;
        self.report.failed.extend(problems(&profile).map(|problem| format!("{name}: {problem}")));
        self.report.remaining.extend(commented(&edit, std::slice::from_ref(self.old)));
        self.report.remaining.extend(filed(profiles, &profile, std::slice::from_ref(self.old))?);
        let leaked = Fingerprint::of(self.old);
        let in_pool = self.entries(&mut edit, &profile)?;
        let in_variable = self.variables(&mut edit, &profile)?;
        let Some(mut suppression) = in_pool.or(in_variable) else { return Ok(()) };
        let Some(new) = self.new else {
            self.report.suppressed.push(name.to_string());
            return Ok(());
        };
        if edit.auth.removed().contains(&Fingerprint::of(new)) {
            return Err(PoolError::Removed(Fingerprint::of(new)));
        }
        self.fingerprints.retain(|value| *value != leaked);
        suppression.fingerprints.append(&mut self.fingerprints);
        edit.auth.forget_health(leaked);
        edit.auth.suppress(suppression);
        edit.commit()?;
        self.report.suppressed.push(name.to_string());
        Ok(())
    }

    fn suppression(
        &self,
        provider: Option<keyfold_store::ProviderId>,
        label: &str,
        source: Source,
    ) -> Suppression {
        let leaked = Fingerprint::of(self.old);
        Suppression {
            provider,
            id: leaked.short(),
            label: label.into(),
            source,
            fingerprints: vec![leaked],
            length: Removed::length_of(self.old),
            leaked: true,
            at: crate::now(),
        }
    }

    fn entries(
        &mut self,
        edit: &mut Edit<'_>,
        profile: &StoredProfile,
    ) -> Result<Option<Suppression>, PoolError> {
        let mut first = None;
        for member in Roster::all(profile).iter().flat_map(|roster| &roster.members) {
            if !member
                .tokens
                .iter()
                .flat_map(Tokens::secrets)
                .any(|held| held.expose().trim_ascii() == self.old.expose())
            {
                continue;
            }
            let Identity { provider, id, label, source } = &member.identity;
            let entry = format!("{}: {provider} {}", profile.name, describe(id, label, source));
            let mut suppression = self.suppression(Some(provider.clone()), label, source.clone());
            let new = self.new.map(key);
            match source {
                Source::Env(_) => drop(new.transpose()?),
                Source::Manual => {
                    if let Some(new) = new {
                        edit.put(member.identity.clone(), &Tokens::key(new?))?;
                    }
                    self.report.replaced.push(entry);
                }
                Source::OAuth => {
                    let gone = edit
                        .auth
                        .entries
                        .extract_if(.., |stored| *stored.identity() == member.identity);
                    gone.for_each(|stored| self.fingerprints.extend(stored.fingerprints()));
                    suppression.id.clone_from(id);
                    self.report
                        .remaining
                        .push(format!("{entry} is a login, and is removed instead: log in again"));
                }
                Source::Program(_) | Source::Unknown(_) => {
                    self.fingerprints.extend(member.fingerprint);
                    self.report
                        .remaining
                        .push(format!("{entry} is another program's login: log in again there"));
                }
            }
            first.get_or_insert(suppression);
        }
        Ok(first)
    }

    fn variables(
        &mut self,
        edit: &mut Edit<'_>,
        profile: &StoredProfile,
    ) -> Result<Option<Suppression>, PoolError> {
        let (mut first, old) = (None, self.old.expose_str().unwrap_or_default());
        for (index, variable) in
            profile.variables.iter().enumerate().filter(|(_, one)| one.holds(self.old))
        {
            let Some(value) = &variable.value else { continue };
            first.get_or_insert_with(|| {
                self.suppression(None, &variable.name, Source::Env(variable.name.clone()))
            });
            self.fingerprints.push(Fingerprint::of(value));
            let line = format!("{}: {} at {}", profile.name, variable.name, variable.place());
            let why = match &variable.reference {
                Some(Reference::Keyring(item)) if variable.is(self.old) => {
                    if !self.items.contains(item) {
                        self.items.push(item.clone());
                    }
                    continue;
                }
                Some(_) => "is a reference: change the value where it is kept",
                None if variable.linked => "is in a linked folder, which keyfold never writes",
                None if variable.expands => "is built with ${...}: check that it follows",
                None => {
                    if let Some(new) = self.new.and_then(Secret::expose_str) {
                        edit.rewrite(
                            index,
                            &value.expose_str().unwrap_or_default().replace(old, new).into(),
                        )?;
                    }
                    self.report.replaced.push(line);
                    continue;
                }
            };
            self.report.remaining.push(format!("{line} {why}"));
        }
        Ok(first)
    }
}
