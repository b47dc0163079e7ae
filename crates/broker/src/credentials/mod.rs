//! A profile's credential files: storing, declaring and choosing them.

mod fields;
mod skill;

use keyfold_core::{ProfileName, Scope, Secret};
use keyfold_sandbox::CredentialFile;
use keyfold_store::{Edit, FilePath, FileProblem, Policy, StoredFile};
use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

pub(crate) use self::fields::secrets_in;
pub use self::skill::{SkillError, register_file, register_skill, skill_files};
use crate::{Broker, BrokerError, Profile, audit::Record};

/// A credential file, without its content.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FileRow {
    /// Its path beneath `files/`.
    pub path: String,
    /// Whether every command gets it. Any other is for those that ask.
    pub declared: bool,
    /// The variable that is set to where it is.
    pub env: Option<String>,
    /// Whether it is sealed at rest.
    pub sealed: bool,
    /// Its size, once opened.
    pub bytes: Option<usize>,
    /// Why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl FileRow {
    pub(crate) fn new(file: &StoredFile, policy: &Policy) -> Self {
        let declared = policy.files().iter().find(|one| one.path == file.path);
        Self {
            path: file.path.to_string(),
            declared: declared.is_some(),
            env: declared.and_then(|one| one.env.clone()),
            sealed: file.is_sealed,
            bytes: file.content.as_ref().ok().map(|content| content.expose().len()),
            problem: file.content.as_ref().err().map(ToString::to_string),
        }
    }
}

impl Broker {
    /// A profile's credential files, and those that it declares and lacks.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or its policy is not valid.
    pub fn files(&self, name: &ProfileName) -> Result<Vec<FileRow>, BrokerError> {
        let policy = self.profiles.policy(name)?;
        Ok(self
            .profiles
            .stored_files(name, &policy)?
            .iter()
            .map(|file| FileRow::new(file, &policy))
            .collect())
    }

    /// Stores a credential file, sealed unless `plain`.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be written there.
    pub fn put_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
        content: &Secret,
        plain: bool,
    ) -> Result<(), BrokerError> {
        self.profiles.put_file(name, path, content, plain)?;
        self.changed(name, "files.add", Some(path.as_str()))
    }

    /// The same, and has every command of the profile get it, with `env` set to where it is.
    ///
    /// # Errors
    ///
    /// As [`put_file`](Self::put_file), and if another file has that variable. Nothing is stored then.
    pub fn declare_file(
        &self,
        name: &ProfileName,
        path: &FilePath,
        content: &Secret,
        plain: bool,
        env: Option<&str>,
    ) -> Result<(), BrokerError> {
        let mut edit =
            self.redeclare(name, |policy, in_force| declare(policy, in_force, path, env))?;
        edit.put_file(path, content, plain)?;
        edit.commit()?;
        self.changed(name, "files.add", Some(path.as_str()))
    }

    /// Removes a credential file, and first its declaration.
    ///
    /// # Errors
    ///
    /// If the profile has neither.
    pub fn remove_file(&self, name: &ProfileName, path: &FilePath) -> Result<(), BrokerError> {
        let is_declared = self.profiles.policy(name)?.files().iter().any(|one| one.path == *path);
        if is_declared {
            self.redeclare(name, |policy, in_force| {
                set_files(policy, in_force, |files| files.retain(|one| !is_for(one, path)))
            })?
            .commit()?;
        }
        (self.profiles.remove_file(name, path)? || is_declared)
            .then_some(())
            .ok_or(BrokerError::NoSuchFile)?;
        self.changed(name, "files.remove", Some(path.as_str()))
    }

    fn redeclare(
        &self,
        name: &ProfileName,
        change: impl FnOnce(&mut DocumentMut, &Policy),
    ) -> Result<Edit<'_>, BrokerError> {
        let mut edit = self.profiles.edit(name)?;
        let mut policy = edit.policy_text().as_str().parse().expect("it was read as a policy");
        change(&mut policy, edit.policy());
        edit.set_policy(&policy.to_string())?;
        Ok(edit)
    }

    /// A tar of the files that a profile declares, those of the caller's scope, and `more`, once that
    /// is recorded.
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope), and if one of them cannot be used.
    pub fn pack_files(&self, name: &ProfileName, more: &[FilePath]) -> Result<Secret, BrokerError> {
        let profile = self.with_files(self.outline(name)?.0)?;
        let files = self.chosen_files(&profile, more)?;
        self.release(
            &profile,
            &Record { files: paths(&files), ..self.record(name, "files.pack") },
        )?;
        CredentialFile::pack(&files).map_err(BrokerError::Output)
    }

    /// Those that a command gets.
    pub(crate) fn chosen_files(
        &self,
        profile: &Profile,
        more: &[FilePath],
    ) -> Result<Vec<CredentialFile>, BrokerError> {
        let (declared, scope) = (
            profile.policy().files(),
            Scope::current().filter(|scope| scope.profile() == profile.name()),
        );
        let registered = scope.iter().flat_map(Scope::files).filter_map(|path| path.parse().ok());
        let mut paths: Vec<FilePath> =
            declared.iter().map(|one| &one.path).chain(more).cloned().chain(registered).collect();
        paths.sort_unstable();
        paths.dedup();
        let file = |path: FilePath| {
            let found = profile.files.binary_search_by(|file| file.path.cmp(&path));
            let missing =
                |_| self.profiles.file_problem(profile.name(), &path, FileProblem::Missing).into();
            let content = found.map_err(missing).and_then(|at| profile.deliverable(at));
            let variables =
                declared.iter().filter(|one| one.path == path).filter_map(|one| one.env.clone());
            Ok(CredentialFile {
                variables: variables.collect(),
                content: content.map_err(BrokerError::File)?,
                path: path.into(),
            })
        };
        paths.into_iter().map(file).collect()
    }
}

/// As many as an audit record keeps.
pub(crate) fn paths(files: &[CredentialFile]) -> Vec<String> {
    const MOST: usize = 32;
    let rest = files
        .len()
        .checked_sub(MOST)
        .filter(|&rest| rest > 0)
        .map(|rest| format!("and {rest} more"));
    files.iter().take(MOST).map(|file| file.path.clone()).chain(rest).collect()
}

fn is_for(table: &Table, path: &FilePath) -> bool {
    table.get("path").and_then(Item::as_str).is_some_and(|own| own.parse().as_ref() == Ok(path))
}

/// Adds or changes one `[[files]]` table, and keeps the rest of the policy as it is.
pub(crate) fn declare(
    policy: &mut DocumentMut,
    in_force: &Policy,
    path: &FilePath,
    env: Option<&str>,
) {
    set_files(policy, in_force, |files| {
        if !files.iter().any(|one| is_for(one, path)) {
            files.push(Table::from_iter([("path", path.as_str())]));
        }
        if let Some((table, env)) = files.iter_mut().find(|one| is_for(one, path)).zip(env) {
            table["env"] = value(env);
        }
    });
}

fn set_files(policy: &mut DocumentMut, in_force: &Policy, change: impl FnOnce(&mut ArrayOfTables)) {
    // A list of its own replaces that of the defaults, so it starts as a copy.
    let copy = |one: &keyfold_store::Declared| {
        Table::from_iter(
            [("path", one.path.as_str())]
                .into_iter()
                .chain(one.env.as_deref().map(|env| ("env", env))),
        )
    };
    let own = policy.remove("files").and_then(|files| files.into_array_of_tables().ok());
    let mut files = own.unwrap_or_else(|| in_force.files().iter().map(copy).collect());
    change(&mut files);
    policy["files"] = if files.is_empty() { value(toml_edit::Array::new()) } else { files.into() };
}
