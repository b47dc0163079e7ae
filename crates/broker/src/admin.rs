//! Changes to profiles. Each is made, then recorded.

use std::path::{Path, PathBuf};

use keyfold_core::ProfileName;
use keyfold_store::{Document, Link};

use crate::{Broker, BrokerError};

impl Broker {
    /// Makes an empty profile, and returns the path of its `.env`.
    ///
    /// # Errors
    ///
    /// If it exists or the home cannot be written.
    pub fn create_profile(&self, name: &ProfileName) -> Result<PathBuf, BrokerError> {
        self.profiles.store().create(name)?;
        let env = self.home.profile_folder(name)?.join(Document::Env.name());
        self.changed(name, "profile.create", None).map(|()| env)
    }

    /// Removes a profile and its links. Linked folders and its audit log stay.
    ///
    /// # Errors
    ///
    /// If it does not exist or the home cannot be written.
    pub fn delete_profile(&self, name: &ProfileName) -> Result<(), BrokerError> {
        self.profiles.delete(name)?;
        self.changed(name, "profile.delete", None)
    }

    /// Sets a profile's policy from a file.
    ///
    /// # Errors
    ///
    /// If the file is not a valid policy; the old one then stays.
    pub fn apply_policy(&self, name: &ProfileName, file: &Path) -> Result<(), BrokerError> {
        self.profiles.apply_policy(name, file)?;
        self.changed(name, "profile.apply", Some(&file.to_string_lossy()))
    }

    /// Stops or resumes the release of a profile's values. Running commands go on.
    ///
    /// # Errors
    ///
    /// If it does not exist or the home cannot be written.
    pub fn set_suspended(&self, name: &ProfileName, suspended: bool) -> Result<(), BrokerError> {
        self.profiles.set_suspended(name, suspended)?;
        self.changed(name, if suspended { "profile.suspend" } else { "profile.resume" }, None)
    }

    /// Ties a project folder to a profile, and returns its resolved path.
    ///
    /// # Errors
    ///
    /// If it is no folder, belongs to another profile, or has a `.env` that is not valid.
    pub fn link(&self, folder: &Path, name: &ProfileName) -> Result<PathBuf, BrokerError> {
        let folder = self.home.link(folder, name)?;
        self.changed(name, "profile.link", Some(&folder.to_string_lossy())).map(|()| folder)
    }

    /// Ends a folder's link, and returns it.
    ///
    /// # Errors
    ///
    /// If it has none.
    pub fn unlink(&self, folder: &Path) -> Result<Link, BrokerError> {
        let link = self.home.unlink(folder)?;
        if let Ok(name) = link.profile.parse() {
            self.changed(&name, "profile.unlink", Some(&link.folder.to_string_lossy()))?;
        }
        Ok(link)
    }
}
