use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::{Pools, Roster};
use keyfold_redact::{Builder, Eraser, Redactor, Target};
use keyfold_store::{Form, Policy, Removed, StoreError, StoredFile, StoredProfile, Variable};

use crate::{Broker, BrokerError, Masking, credentials::secrets_in};

/// What a command finds in a credential file in place of a removed value.
const REMOVED: &str = "removed-by-keyfold";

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
    /// Sorted by path.
    pub(crate) files: Vec<StoredFile>,
    /// The secrets in those, each with its file's place among them.
    in_files: Vec<(usize, Secret)>,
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
    /// The pools that changed in the picking, since a login was refreshed.
    pub(crate) refreshed: Vec<Roster>,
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

    pub(crate) fn has_references(&self) -> bool {
        self.0.variables.iter().any(|one| one.form == Form::Reference)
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
        let mut rosters = Roster::all(&stored);
        rosters.shrink_to_fit();
        Self {
            files: Vec::new(),
            in_files: Vec::new(),
            rosters,
            removed: stored.auth.removed(),
            outline: Outline(stored),
        }
    }

    /// The names that its commands get, its pools' too, sorted.
    pub fn names(&self) -> std::collections::BTreeSet<&str> {
        let pools = self.rosters.iter().filter(|pool| !pool.members.is_empty());
        self.listing()
            .map(|one| one.name)
            .chain(pools.filter_map(|pool| pool.variable.as_deref()))
            .collect()
    }

    /// A redactor that knows its secrets. Keep it: it builds its index once, on first use.
    pub fn redactor(&self) -> Redactor {
        self.teach(Redactor::builder()).build()
    }

    /// Adds its values, those in use first so that their names label the masks.
    pub(crate) fn teach(&self, builder: Builder) -> Builder {
        let public = self.valued().filter(|(variable, _)| {
            !variable.removed && self.masking(variable) == Masking::ListedPublic
        });
        let builder = public.fold(builder, |builder, (_, value)| builder.public(value));
        self.masked().iter().fold(builder, |builder, (name, value)| builder.secret(name, value))
    }

    /// Each value that is masked, with its mask's name.
    pub(crate) fn masked(&self) -> Vec<(&str, Secret)> {
        let mut masked = Vec::new();
        for (variable, value) in self.active().chain(self.valued().filter(|(one, _)| !one.active)) {
            let whole =
                (variable.removed || self.masking(variable).is_masked()).then(|| value.clone());
            let part = variable.removed.then(|| self.removed.find_in(value)).flatten();
            masked.extend(whole.into_iter().chain(part).map(|value| (&*variable.name, value)));
        }
        masked.extend(self.rosters.iter().flat_map(pool_secrets));
        let label = |at: usize| self.files[at].path.as_str().rsplit('/').next().unwrap_or_default();
        masked.extend(self.in_files.iter().map(|(at, value)| (label(*at), value.clone())));
        masked
    }

    /// Adds the removed value that a variable, which may be from anywhere, is or holds.
    pub(crate) fn teach_removed(&self, builder: Builder, name: &str, value: &Secret) -> Builder {
        self.removed.find_in(value).iter().fold(builder, |builder, part| builder.secret(name, part))
    }

    /// The content of the file at this place among its files, less the values that were removed.
    pub(crate) fn deliverable(&self, at: usize) -> Result<Secret, Arc<StoreError>> {
        let content = self.files[at].content.clone()?;
        let own = self.in_files[self.in_files.partition_point(|(file, _)| *file < at)..].iter();
        let own = own.take_while(|(file, _)| *file == at);
        let fields = own.filter_map(|(_, one)| self.removed.find_in(one));
        let gone = Vec::from_iter(fields.chain(self.removed.words_in(content.expose())));
        if gone.is_empty() {
            return Ok(content);
        }
        // In UTF-16 of either order, a zero stands between the letters.
        let targets = gone.iter().flat_map(|value| {
            let spelt = |text: &str, gap| Vec::from_iter(text.split_inclusive(|_| true)).join(gap);
            ["", "\0"].map(|gap| Target {
                name: String::new(),
                value: value.expose_str().map_or(value.clone(), |text| spelt(text, gap).into()),
                placeholder: Some(spelt(REMOVED, gap)),
            })
        });
        Ok(Eraser::new(targets.collect()).disguise(content.expose()).into_owned().into())
    }

    /// Its variables, with each pool's pick.
    pub(crate) fn values(&self, pools: &Pools) -> Result<Values, BrokerError> {
        let mut values = Values::default();
        values
            .set
            .extend(self.active().map(|(variable, value)| (variable.name.clone(), value.clone())));
        for before in &self.rosters {
            let mut roster = before.clone();
            let Some(pick) = pools.pick(&mut roster)? else { continue };
            values.set.retain(|(name, _)| *name != pick.variable);
            values.notes.extend(pick.note);
            match pick.value {
                Some(value) => values.set.push((pick.variable, value)),
                None => values.unset.push(pick.variable),
            }
            let same = before.members.iter().zip(&roster.members).all(|(a, b)| Arc::ptr_eq(a, b));
            values.refreshed.extend((!same).then_some(roster));
        }
        Ok(values)
    }
}

impl Broker {
    /// A profile with its credential files.
    pub(crate) fn with_files(&self, stored: StoredProfile) -> Result<Profile, BrokerError> {
        let files = self.profiles.stored_files(&stored.name, &stored.policy)?;
        let contents = files
            .iter()
            .enumerate()
            .filter_map(|(at, file)| Some((at, file.content.as_ref().ok()?)));
        let in_files = contents
            .flat_map(|(at, content)| secrets_in(content).into_iter().map(move |value| (at, value)))
            .collect();
        Ok(Profile { files, in_files, ..Profile::new(stored) })
    }
}

impl Values {
    /// `redactor`, which knows the profile as it was loaded, and what the picking brought.
    pub(crate) fn known_to(&self, redactor: Redactor) -> Redactor {
        if self.refreshed.is_empty() {
            return redactor;
        }
        let fresh = self.refreshed.iter().flat_map(pool_secrets);
        fresh
            .fold(redactor.to_builder(), |builder, (name, value)| builder.secret(name, &value))
            .build()
    }
}

/// A redactor can be used to guess what it knows, so a tenant's does not know refresh tokens.
fn pool_secrets(roster: &Roster) -> impl Iterator<Item = (&str, Secret)> {
    let name = roster.variable.as_deref().unwrap_or(roster.provider.as_str());
    roster.secrets(!keyfold_core::is_multiplexing()).map(move |secret| (name, secret.clone()))
}

impl Deref for Profile {
    type Target = Outline;

    fn deref(&self) -> &Outline {
        &self.outline
    }
}
