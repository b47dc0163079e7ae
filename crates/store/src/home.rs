use std::path::{Path, PathBuf};

use keyfold_core::{ProfileName, process_env};

use crate::{Access, Settings, StoreError, error::nearest, files, settings};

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

    /// A path from `keyfold.toml`, in which `~` is the user's home and the rest is relative to this.
    ///
    /// # Errors
    ///
    /// If the folder that it starts from cannot be worked out.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, StoreError> {
        let path = match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().ok_or(StoreError::NoHome)?.join(rest),
            Err(_) => self.root.join(path),
        };
        std::path::absolute(&path).map_err(StoreError::io("find", path))
    }

    /// The master key's file: `$KEYFOLD_MASTER_KEY_FILE`, else `master.key`.
    pub fn key_file(&self) -> PathBuf {
        let named = process_env::var("KEYFOLD_MASTER_KEY_FILE").filter(|path| !path.is_empty());
        named
            .and_then(|path| std::path::absolute(path).ok())
            .unwrap_or_else(|| self.root.join("master.key"))
    }

    /// The folder of what keyfold writes by itself.
    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// An empty file that is there once the home has been copied to a database.
    pub fn moved_mark(&self) -> PathBuf {
        self.state().join("moved")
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
        let text = files::read_text(&self.root.join("keyfold.toml"), Access::Owner)?;
        text.map_or_else(|| Ok(Settings::default()), |text| settings::parse(&text))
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
        // One tenant's slip must neither name another nor cost a look at them all.
        let known = if keyfold_core::is_multiplexing() { Vec::new() } else { self.profiles()? };
        let nearest = nearest(name.as_str(), known.iter().map(ProfileName::as_str)).map(Into::into);
        Err(StoreError::UnknownProfile {
            name: name.clone(),
            profiles: self.profiles_folder(),
            nearest,
        })
    }
}
