use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::{Pools, Roster};
use keyfold_redact::{Builder, Redactor};
use keyfold_store::{Form, Policy, Removed, StoredProfile, Variable};

use crate::{BrokerError, Masking};

/// What can be said of a profile without fetching its references.
#[derive(Clone, Debug)]
pub struct Outline(pub(crate) StoredProfile);

/// A profile with all its values, as it was when loaded. Loading releases no value and writes no
/// audit record.
#[derive(Clone, Debug)]
pub struct Profile {
    outline: Outline,
    pub(crate) rosters: Vec<Roster>,
    pub(crate) removed: Removed,
}

/// A variable, without its value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listed<'a> {
    /// Its name.
    pub name: &'a str,
    /// The file that it is in.
    pub file: &'a Path,
    /// The line that it starts on.
    pub line: usize,
    /// How that line holds the value.
    pub form: Form,
    /// Whether the value is masked.
    pub masking: Masking,
}

/// What a command or a scope gets.
#[derive(Debug, Default)]
pub(crate) struct Values {
    pub(crate) set: Vec<(String, Secret)>,
    /// The variables of pools that have no live key.
    pub(crate) unset: Vec<String>,
    pub(crate) notes: Vec<String>,
}

impl Outline {
    /// Its name.
    pub fn name(&self) -> &ProfileName {
        &self.0.name
    }

    /// Its folder in the home.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The project folders that are linked to it.
    pub fn links(&self) -> &[PathBuf] {
        &self.0.links
    }

    /// Its policy, with the defaults filled in.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// Whether it is suspended.
    pub fn is_suspended(&self) -> bool {
        self.0.suspended
    }

    /// The variables that its commands get.
    pub fn listing(&self) -> impl Iterator<Item = Listed<'_>> {
        self.0.variables.iter().filter(|variable| variable.active).map(|variable| Listed {
            name: &variable.name,
            file: &variable.file,
            line: variable.line,
            form: variable.form,
            masking: self.masking(variable),
        })
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = (&Variable, &Secret)> {
        self.valued().filter(|(variable, _)| variable.active)
    }

    pub(crate) fn valued(&self) -> impl Iterator<Item = (&Variable, &Secret)> {
        self.0.variables.iter().filter_map(|variable| Some((variable, variable.value.as_ref()?)))
    }

    fn masking(&self, variable: &Variable) -> Masking {
        match &variable.value {
            Some(value) => Masking::of(self.policy(), &variable.name, value),
            None => Masking::listed(self.policy(), &variable.name).unwrap_or(Masking::Reference),
        }
    }
}

impl Profile {
    pub(crate) fn new(stored: StoredProfile) -> Self {
        Self {
            rosters: Roster::all(&stored),
            removed: stored.auth.removed(),
            outline: Outline(stored),
        }
    }

    /// A redactor that knows its secrets. Keep it: it builds its index once, on first use.
    pub fn redactor(&self) -> Redactor {
        self.teach(Redactor::builder()).build()
    }

    /// Adds its values, those in use first so that their names label the masks.
    pub(crate) fn teach(&self, builder: Builder) -> Builder {
        let overridden = self.valued().filter(|(variable, _)| !variable.active);
        let builder =
            self.active().chain(overridden).fold(builder, |builder, (variable, value)| match self
                .masking(variable)
            {
                _ if variable.removed => {
                    self.teach_removed(builder.secret(&variable.name, value), &variable.name, value)
                }
                Masking::ListedPublic => builder.public(value),
                masking if masking.is_masked() => builder.secret(&variable.name, value),
                _ => builder,
            });
        self.rosters.iter().fold(builder, |builder, roster| {
            let name = roster.variable.as_deref().unwrap_or(roster.provider.as_str());
            roster.secrets().fold(builder, |builder, secret| builder.secret(name, secret))
        })
    }

    /// Adds the removed value that a variable, which may be from anywhere, is or holds.
    pub(crate) fn teach_removed(&self, builder: Builder, name: &str, value: &Secret) -> Builder {
        self.removed.find_in(value).iter().fold(builder, |builder, part| builder.secret(name, part))
    }

    /// Its variables, with each pool's pick. That may refresh a login, so teach a redactor after it.
    pub(crate) fn values(&mut self, pools: &Pools) -> Result<Values, BrokerError> {
        let mut values = Values::default();
        values
            .set
            .extend(self.active().map(|(variable, value)| (variable.name.clone(), value.clone())));
        for roster in &mut self.rosters {
            let Some(pick) = pools.pick(roster)? else { continue };
            values.set.retain(|(name, _)| *name != pick.variable);
            values.notes.extend(pick.note);
            match pick.value {
                Some(value) => values.set.push((pick.variable, value)),
                None => values.unset.push(pick.variable),
            }
        }
        Ok(values)
    }
}

impl Deref for Profile {
    type Target = Outline;

    fn deref(&self) -> &Outline {
        &self.outline
    }
}
