//! `state/links.json`: which project folder belongs to which profile.

use std::path::{Path, PathBuf};

use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{Access, Home, Profiles, RandomId, StoreError, env_file::EnvFile, files, staged};

const VERSION: u32 = 1;

/// A project folder that is tied to a profile.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Link {
    /// The folder, with every symbolic link resolved.
    pub folder: PathBuf,
    /// The profile's name.
    pub profile: String,
    /// With a database, its id: another node may have given the name to a new profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile_id: Option<RandomId>,
}

#[derive(Deserialize, Serialize)]
struct Links {
    version: u32,
    links: Vec<Link>,
}

impl Link {
    /// The innermost of `links` that holds `path`.
    pub fn holding<'a>(links: &'a [Self], path: &Path) -> Option<&'a Self> {
        let around = links.iter().filter(|link| path.starts_with(&link.folder));
        around.max_by_key(|link| link.folder.as_os_str().len())
    }
}

impl Home {
    pub(crate) fn links_file(&self) -> PathBuf {
        self.state().join("links.json")
    }

    /// Every link, oldest first.
    ///
    /// # Errors
    ///
    /// If the file is damaged or was written by a newer keyfold.
    pub fn links(&self) -> Result<Vec<Link>, StoreError> {
        let path = self.links_file();
        let Some(text) = files::read_text(&path, Access::Owner)? else { return Ok(Vec::new()) };
        let remedy = "mend it, or remove it and link the folders again";
        Ok(text.versioned::<Links>(VERSION, remedy)?.links)
    }

    /// Ties `folder` to a profile, and returns its resolved path.
    ///
    /// # Errors
    ///
    /// If it is no folder, belongs to another profile, or has a `.env` that is not valid.
    pub fn link(
        &self,
        folder: &Path,
        name: &ProfileName,
        profile_id: Option<RandomId>,
    ) -> Result<PathBuf, StoreError> {
        let resolved = folder.canonicalize().and_then(|path| path.read_dir().map(|_| path));
        let link = Link {
            folder: resolved.map_err(StoreError::io("link", folder))?,
            profile: name.to_string(),
            profile_id,
        };
        files::read_env(&link.folder)?.map(EnvFile::parse).transpose()?;
        self.edit_links(|links| {
            match links.iter_mut().find(|old| old.folder == link.folder) {
                Some(old) if old.profile != link.profile => {
                    let Link { folder, profile, .. } = old.clone();
                    return Err(StoreError::AlreadyLinked { folder, profile });
                }
                Some(old) => old.profile_id = profile_id,
                None => links.push(link.clone()),
            }
            Ok(link.folder)
        })
    }

    /// Ends the link of `folder`, which need not exist any more, and returns it.
    ///
    /// # Errors
    ///
    /// If it has none.
    pub fn unlink(&self, folder: &Path) -> Result<Link, StoreError> {
        let resolved = folder.canonicalize().or_else(|_| std::path::absolute(folder));
        let folder = resolved.map_err(StoreError::io("unlink", folder))?;
        self.edit_links(|links| match links.iter().position(|link| link.folder == folder) {
            Some(index) => Ok(links.remove(index)),
            None => Err(StoreError::NotLinked(folder)),
        })
    }

    pub(crate) fn unlink_profile(&self, name: &ProfileName) -> Result<(), StoreError> {
        if self.links()?.iter().all(|link| link.profile != name.as_str()) {
            return Ok(());
        }
        self.edit_links(|links| {
            links.retain(|link| link.profile != name.as_str());
            Ok(())
        })
    }

    pub(crate) fn edit_links<T>(
        &self,
        edit: impl FnOnce(&mut Vec<Link>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let path = self.links_file();
        let _lock = files::lock(&path.with_extension("lock"))?;
        let mut links = self.links()?;
        let result = edit(&mut links)?;
        staged::replace(&path, &files::json(&path, &Links { version: VERSION, links })?)?;
        Profiles::count_commit();
        Ok(result)
    }
}
