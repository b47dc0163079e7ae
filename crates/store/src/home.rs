use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use keyfold_core::{ProfileName, process_env};

use crate::{Access, Policy, Settings, StoreError, error::nearest, files, settings};

pub(crate) const POLICY: &str = "profile.toml";
pub(crate) const SUSPENDED: &str = "suspended";

/// The folder that holds everything keyfold stores. It need not exist yet.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// The home at `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// `$KEYFOLD_HOME`, else `~/.keyfold`.
    ///
    /// # Errors
    ///
    /// If neither can be worked out.
    pub fn locate() -> Result<Self, StoreError> {
        let named = process_env::var("KEYFOLD_HOME").filter(|path| !path.is_empty());
        let usual = || std::env::home_dir().map(|home| home.join(".keyfold"));
        named.map(PathBuf::from).or_else(usual).map(Self::at).ok_or(StoreError::NoHome)
    }

    /// Where it is.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of what keyfold writes by itself.
    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The folder with one folder for each profile.
    pub fn profiles_folder(&self) -> PathBuf {
        self.root.join("profiles")
    }

    /// Reads `keyfold.toml`.
    ///
    /// # Errors
    ///
    /// If it exists and is not valid.
    pub fn settings(&self) -> Result<Settings, StoreError> {
        settings::read(&self.root.join("keyfold.toml"))
    }

    /// The names of all profiles, sorted.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read.
    pub fn profiles(&self) -> Result<Vec<ProfileName>, StoreError> {
        let folder = self.profiles_folder();
        let names = files::list(&folder)?.into_iter().filter(|name| folder.join(name).is_dir());
        Ok(names.filter_map(|name| name.parse().ok()).collect())
    }

    /// The folder of a profile.
    ///
    /// # Errors
    ///
    /// If there is no such profile.
    pub fn profile_folder(&self, name: &ProfileName) -> Result<PathBuf, StoreError> {
        let folder = self.profiles_folder().join(name.as_str());
        if folder.is_dir() {
            return Ok(folder);
        }
        let known = self.profiles()?;
        let nearest = nearest(name.as_str(), known.iter().map(ProfileName::as_str)).map(Into::into);
        Err(StoreError::UnknownProfile {
            name: name.clone(),
            profiles: self.profiles_folder(),
            nearest,
        })
    }

    /// Makes a profile with an empty `.env`, and returns that file's path.
    ///
    /// # Errors
    ///
    /// If it exists, or cannot be made.
    pub fn create_profile(&self, name: &ProfileName) -> Result<PathBuf, StoreError> {
        files::create_folder(&self.profiles_folder())?;
        let folder = self.profiles_folder().join(name.as_str());
        match fs::DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(StoreError::ProfileExists(name.clone()));
            }
            made => made.map_err(StoreError::io("create", &folder))?,
        }
        // A profile of this name may have been removed by hand.
        self.unlink_profile(name)?;
        let env = folder.join(".env");
        files::open_append(&env).map(|_| env)
    }

    /// Removes a profile and its links. Linked folders and its audit log stay.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be removed.
    pub fn delete_profile(&self, name: &ProfileName) -> Result<(), StoreError> {
        let folder = self.profile_folder(name)?;
        self.unlink_profile(name)?;
        // Moved aside first, so that an interruption never leaves a profile with half its files.
        let bin = tempfile::Builder::new().prefix(".deleted").tempdir_in(self.profiles_folder());
        bin.and_then(|bin| {
            fs::rename(&folder, bin.path().join("profile")).and_then(|()| bin.close())
        })
        .map_err(StoreError::io("delete", &folder))
    }

    /// Makes the file at `source` a profile's `profile.toml`.
    ///
    /// # Errors
    ///
    /// If it is not a valid policy; the old one then stays.
    pub fn apply_policy(&self, name: &ProfileName, source: &Path) -> Result<(), StoreError> {
        let target = self.profile_folder(name)?.join(POLICY);
        let missing = || StoreError::io("read", source)(rustix::io::Errno::NOENT.into());
        let text = files::read_text(source, Access::Owner)?.ok_or_else(missing)?;
        settings::parse::<Policy>(&text, source)?;
        files::replace(&target, text.as_bytes())
    }

    /// Stops or resumes the release of a profile's values.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or its folder cannot be written.
    pub fn set_suspended(&self, name: &ProfileName, suspended: bool) -> Result<(), StoreError> {
        let marker = self.profile_folder(name)?.join(SUSPENDED);
        if suspended {
            return files::replace(&marker, b"");
        }
        match fs::remove_file(&marker) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(StoreError::io("remove", marker)),
        }
    }
}
