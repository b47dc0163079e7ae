//! Changes to profiles. Each is made, then recorded.

use std::path::{Path, PathBuf};

use keyfold_core::ProfileName;
use keyfold_sandbox::local::remove_workspace;
use keyfold_store::{Document, Link, RandomId, StoreError, Text, files};

use crate::{Broker, BrokerError};

impl Broker {
    /// Makes an empty profile, and returns the path of its `.env`.
    ///
    /// # Errors
    ///
    /// If it exists or the home cannot be written.
    pub fn create_profile(&self, name: &ProfileName) -> Result<PathBuf, BrokerError> {
        self.profiles.store().create(name)?;
        let env = self.profiles.store().place(name).join(Document::Env.name());
        self.changed(name, "profile.create", None).map(|()| env)
    }

    /// Removes a profile with its links, tokens and workspace. Linked folders and its audit log stay.
    ///
    /// # Errors
    ///
    /// If it does not exist or the home cannot be written.
    pub fn delete_profile(&self, name: &ProfileName) -> Result<(), BrokerError> {
        let id = self.profile_id(name)?;
        self.profiles.delete(name)?;
        self.changed(name, "profile.delete", None)?;
        self.close_sandboxes(name);
        let Some(id) = id else { return Ok(()) };
        for token in self.profiles.tokens()?.iter().flatten() {
            if token.profile_id == Some(id) && token.is_of(name) {
                self.profiles.revoke_token(&token.id, |_| true)?;
            }
        }
        let workspace = self.workspace(name, id)?;
        Ok(remove_workspace(&workspace).map_err(StoreError::io("remove", workspace))?)
    }

    /// Sets a profile's policy from a file.
    ///
    /// # Errors
    ///
    /// If the file is not a valid policy; the old one then stays.
    pub fn apply_policy(&self, name: &ProfileName, file: &Path) -> Result<(), BrokerError> {
        self.profiles.apply_policy(name, &files::read(file)?)?;
        self.changed(name, "profile.apply", Some(&file.to_string_lossy()))
    }

    /// Makes the profile if there is none, and gives it this policy if there is one. Returns whether
    /// it was made.
    ///
    /// # Errors
    ///
    /// If the policy is not valid, which changes nothing, or the home cannot be written.
    pub fn put_profile(
        &self,
        name: &ProfileName,
        policy: Option<&Text>,
    ) -> Result<bool, BrokerError> {
        policy.map(|text| self.check_policy(text)).transpose()?;
        let is_new = match self.create_profile(name) {
            Err(BrokerError::Store(StoreError::ProfileExists(_))) => false,
            made => made.map(|_| true)?,
        };
        if let Some(policy) = policy {
            self.profiles.apply_policy(name, policy)?;
            self.changed(name, "profile.apply", None)?;
        }
        Ok(is_new)
    }

    /// Checks that `text` would be a valid policy.
    ///
    /// # Errors
    ///
    /// If it would not.
    pub fn check_policy(&self, text: &Text) -> Result<(), BrokerError> {
        Ok(self.profiles.check_policy(text)?)
    }

    /// A profile's `profile.toml`, valid or not, and whether it is suspended.
    ///
    /// # Errors
    ///
    /// If there is no such profile.
    pub fn profile_standing(&self, name: &ProfileName) -> Result<(Text, bool), BrokerError> {
        Ok((self.profiles.text(name, Document::Policy)?, self.profiles.is_suspended(name)?))
    }

    /// A profile's id, if it has needed one yet and that can be read.
    ///
    /// # Errors
    ///
    /// If there is no such profile.
    pub fn profile_id(&self, name: &ProfileName) -> Result<Option<RandomId>, BrokerError> {
        match self.profiles.id(name) {
            Err(error @ (StoreError::UnknownProfile { .. } | StoreError::Database(_))) => {
                Err(error.into())
            }
            // A damaged id must not keep a profile from being managed.
            id => Ok(id.unwrap_or_default()),
        }
    }

    /// Stops or resumes the release of a profile's values. A gateway ends its running commands.
    ///
    /// # Errors
    ///
    /// If it does not exist or the home cannot be written.
    pub fn set_suspended(&self, name: &ProfileName, suspended: bool) -> Result<(), BrokerError> {
        self.profiles.set_suspended(name, suspended)?;
        let recorded =
            self.changed(name, if suspended { "profile.suspend" } else { "profile.resume" }, None);
        if suspended {
            self.close_sandboxes(name);
        }
        recorded
    }

    /// Ties a project folder to a profile, and returns its resolved path.
    ///
    /// # Errors
    ///
    /// If it is no folder, belongs to another profile, or has a `.env` that is not valid.
    pub fn link(&self, folder: &Path, name: &ProfileName) -> Result<PathBuf, BrokerError> {
        self.require(name)?;
        let id = self.database().map(|_| self.profiles.identify(name)).transpose()?;
        let folder = self.home.link(folder, name, id)?;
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
