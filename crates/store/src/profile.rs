//! Loading a profile.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use keyfold_core::{ProfileName, Secret, dotenv};

use crate::{
    Home, Link, Policy, Settings, StoreError, files,
    home::{POLICY, SUSPENDED},
    settings,
};

/// Who may have written a `.env`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The user that keyfold runs for.
    Owner,
    /// One tenant among many, so it must be a regular file and no link.
    Shared,
}

/// One assignment in one of a profile's `.env` files.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Secret,
    /// The file that it is in.
    pub file: Arc<Path>,
    /// The line that it starts on.
    pub line: usize,
    /// Whether commands get it. One that is overridden, or belongs to another of the profile's
    /// project folders, is only masked.
    pub active: bool,
}

/// A profile as it is on disk.
#[derive(Clone, Debug)]
pub struct StoredProfile {
    /// Its name.
    pub name: ProfileName,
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
}

impl Home {
    /// Reads a profile for use in `working_folder`. Inside one of its linked folders, that folder's
    /// `.env` applies on top of the profile's own; anywhere else, those of all of them do.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or one of its files is not valid.
    pub fn load(
        &self,
        name: &ProfileName,
        settings: &Settings,
        access: Access,
        working_folder: Option<&Path>,
    ) -> Result<StoredProfile, StoreError> {
        let folder = self.profile_folder(name)?;
        let policy = settings::read::<Policy>(&folder.join(POLICY))?.or(&settings.profile_defaults);
        let marker = folder.join(SUSPENDED);
        let suspended = marker.try_exists().map_err(StoreError::io("read", marker))?;

        let mut variables = read_variables(&folder, access)?;
        let mut links = self.links()?;
        links.retain(|link| link.profile == name.as_str());
        let here = working_folder.and_then(|path| Link::holding(&links, path));
        for link in &links {
            let active = here.is_none_or(|here| here == link);
            let linked = read_variables(&link.folder, access)?;
            variables.extend(linked.into_iter().map(|variable| Variable { active, ..variable }));
        }
        let mut later = HashSet::with_capacity(variables.len());
        for Variable { name, active, .. } in variables.iter_mut().rev() {
            *active = *active && later.insert(name.as_str());
        }
        let links = links.into_iter().map(|link| link.folder).collect();
        Ok(StoredProfile { name: name.clone(), folder, links, policy, suspended, variables })
    }
}

/// The variables of the `.env` in `folder`, if it has one.
pub(crate) fn read_variables(folder: &Path, access: Access) -> Result<Vec<Variable>, StoreError> {
    const INDIRECT: [&str; 4] = ["sealed:v1:", "ref+keyring://", "ref+vault://", "ref+cmd://"];
    let file: Arc<Path> = folder.join(".env").into();
    // `.env` is also a common name for a Python virtual environment.
    if file.is_dir() {
        return Ok(Vec::new());
    }
    let Some(text) = files::read_text(&file, access)? else { return Ok(Vec::new()) };
    let entries = dotenv::parse(&text)
        .map_err(|error| StoreError::Dotenv { path: file.to_path_buf(), error })?;
    let variable = |dotenv::Entry { name, value, line, .. }| {
        if INDIRECT.iter().any(|start| value.expose().starts_with(start.as_bytes())) {
            return Err(StoreError::Unresolvable { path: file.to_path_buf(), line, name });
        }
        Ok(Variable { name, value, file: file.clone(), line, active: true })
    };
    entries.into_iter().map(variable).collect()
}
