//! A profile in memory, and how its variables are worked out.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use keyfold_core::{ProfileName, Secret, dotenv};
use zeroize::Zeroizing;

use crate::{
    AuthFile, Form, Policy, Profiles, Reference, StoreError, Tokens, env_file::EnvFile, holds,
};

/// One assignment in one of a profile's `.env` files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its value; `None` if that needs a reference which was not asked for.
    pub value: Option<Secret>,
    /// Why a reference that was asked for gave none.
    pub problem: Option<String>,
    /// How its line holds the value.
    pub form: Form,
    /// What it refers to.
    pub reference: Option<Reference>,
    /// Whether part of its value comes from a `${NAME}`.
    pub expands: bool,
    /// The file that it is in.
    pub file: Arc<Path>,
    /// The line that it starts on.
    pub line: usize,
    /// Whether the file is a linked folder's, which keyfold never writes.
    pub linked: bool,
    /// Whether its value is, or contains, one that was removed.
    pub removed: bool,
    /// Whether commands get it. One that is removed or overridden, or belongs to another of the
    /// profile's project folders, is only masked.
    pub active: bool,
}

/// A profile, with its sealed values opened.
#[derive(Clone, Debug)]
pub struct StoredProfile {
    /// Its name.
    pub name: ProfileName,
    /// When the first of the values that it has from Vault is to be fetched again.
    pub expires: Option<Instant>,
    /// Its folder in the home.
    pub folder: PathBuf,
    /// The project folders that are linked to it.
    pub links: Vec<PathBuf>,
    /// Its policy, with the defaults filled in.
    pub policy: Policy,
    /// Whether it is suspended.
    pub suspended: bool,
    /// Its own variables, then those of each linked folder.
    pub variables: Vec<Variable>,
    /// Its `auth.json`.
    pub auth: AuthFile,
    /// For each of that file's entries, the tokens if keyfold keeps them.
    pub tokens: Vec<Option<Tokens>>,
}

/// Says, of a variable's name, whether to fetch the references that its value needs.
pub type Wanted<'a> = &'a dyn Fn(&str) -> bool;

impl Variable {
    /// Whether its value is `value`.
    pub fn is(&self, value: &Secret) -> bool {
        self.value
            .as_ref()
            .is_some_and(|own| own.expose().trim_ascii() == value.expose().trim_ascii())
    }

    /// Whether `value` is its value, or is plainly a part of it.
    pub fn holds(&self, value: &Secret) -> bool {
        self.value.as_ref().is_some_and(|own| holds(own, value))
    }

    /// `FILE:LINE`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }
}

/// Turns the lines of a profile's files into variables.
pub(crate) struct Opener<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) folder: &'a Path,
    pub(crate) wanted: Wanted<'a>,
    pub(crate) profiles: &'a Profiles,
    pub(crate) name: &'a ProfileName,
    /// Whether a reference that fails is an error, rather than its variable's `problem`.
    pub(crate) strict: bool,
    /// So that no reference is fetched twice.
    pub(crate) fetched: Vec<(Reference, Secret)>,
    pub(crate) expires: Option<Instant>,
}

impl Opener<'_> {
    pub(crate) fn variables(
        &mut self,
        file: &EnvFile,
        linked: bool,
    ) -> Result<Vec<Variable>, StoreError> {
        let mut needed: Vec<_> =
            file.entries.iter().map(|entry| (self.wanted)(&entry.name)).collect();
        for (index, entry) in file.entries.iter().enumerate().rev() {
            for from in entry.expansions.iter().filter_map(|part| part.from) {
                needed[from] |= needed[index];
            }
        }
        let mut variables: Vec<Variable> = Vec::with_capacity(file.entries.len());
        let mut room = dotenv::MAX_BYTES;
        for (entry, needed) in file.entries.iter().zip(needed) {
            let too_large = || StoreError::Dotenv {
                path: file.text.origin().to_path_buf(),
                error: dotenv::ParseError { line: entry.line, problem: dotenv::Problem::TooLarge },
            };
            let mut variable = Variable {
                name: entry.name.clone(),
                value: expand(entry, &variables, room).ok_or_else(too_large)?,
                form: Form::of_entry(entry),
                reference: None,
                problem: None,
                expands: !entry.expansions.is_empty(),
                file: file.text.origin().clone(),
                line: entry.line,
                linked,
                removed: false,
                active: true,
            };
            match self.open(&mut variable, needed) {
                Err(error @ StoreError::Reference { .. }) if !self.strict => {
                    (variable.value, variable.problem) = (None, Some(error.to_string()));
                }
                opened => opened?,
            }
            if variable.value.is_none() && variable.problem.is_none() {
                let mut used = entry.expansions.iter().filter_map(|part| part.from);
                variable.problem = used.find_map(|from| variables[from].problem.clone());
            }
            let len = variable.value.as_ref().map_or(0, |value| value.expose().len());
            room = room.checked_sub(len).ok_or_else(too_large)?;
            variables.push(variable);
        }
        Ok(variables)
    }

    /// Replaces a sealed value or a reference with what it stands for.
    fn open(&mut self, variable: &mut Variable, needed: bool) -> Result<(), StoreError> {
        let Some(written) = &variable.value else { return Ok(()) };
        let what = || format!("{}: {}", variable.place(), variable.name);
        match variable.form {
            Form::Plain => {}
            // A rotation could not follow it there.
            Form::Sealed if variable.linked => {
                return Err(StoreError::SealedInLink { what: what() });
            }
            Form::Sealed => {
                let sealed = written.expose_str().and_then(|text| text.parse().ok());
                let sealed = sealed.ok_or_else(|| StoreError::DamagedSeal { what: what() })?;
                variable.value =
                    Some(self.profiles.unseal(self.name, &variable.name, &sealed, &what)?);
            }
            Form::Reference => {
                let failed = |error| StoreError::Reference { what: what(), error };
                let reference = match Reference::parse(written, self.policy) {
                    Err(error) if needed => return Err(failed(error)),
                    parsed => parsed.ok(),
                };
                let value = reference.as_ref().filter(|_| needed).map(|one| self.fetch(one));
                variable.value = value.transpose().map_err(failed)?;
                variable.reference = reference;
            }
        }
        Ok(())
    }

    fn fetch(&mut self, reference: &Reference) -> Result<Secret, crate::ReferenceError> {
        if let Some((_, value)) = self.fetched.iter().find(|(known, _)| known == reference) {
            return Ok(value.clone());
        }
        let (value, expires) =
            reference.resolve(self.policy, self.folder, &self.profiles.shared.vault)?;
        self.expires = self.expires.into_iter().chain(expires).min();
        self.fetched.push((reference.clone(), value.clone()));
        Ok(value)
    }
}

/// The entry's value with the opened values of `earlier` lines in it; `None` if that is over `room`.
fn expand(entry: &dotenv::Entry, earlier: &[Variable], room: usize) -> Option<Option<Secret>> {
    if entry.expansions.is_empty() {
        return Some(Some(entry.value.clone()));
    }
    let (written, mut parts, mut at) = (entry.value.expose(), Vec::new(), 0);
    for dotenv::Expansion { range, from } in &entry.expansions {
        let Some(from) = from else { continue };
        let Some(value) = &earlier[*from].value else { return Some(None) };
        parts.extend([&written[at..range.start], value.expose()]);
        at = range.end;
    }
    parts.push(&written[at..]);
    let fits = parts.iter().map(|part| part.len()).sum::<usize>() <= room;
    fits.then(|| Some(Zeroizing::new(parts.concat()).as_slice().into()))
}

/// Withholds what was removed, and lets the last of each name that is left win.
pub(crate) fn settle(variables: &mut [Variable], auth: &AuthFile) {
    let removed = auth.removed();
    for variable in variables.iter_mut() {
        variable.removed =
            variable.value.as_ref().and_then(|value| removed.find_in(value)).is_some();
    }
    let mut later = HashSet::with_capacity(variables.len());
    for Variable { name, active, removed, .. } in variables.iter_mut().rev() {
        *active = *active && !*removed && later.insert(name.as_str());
    }
}
