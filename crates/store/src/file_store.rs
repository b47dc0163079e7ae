//! The [`Store`] that keeps each profile in a folder of the home.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{
    Access, Change, Document, Home, Job, Picks, Store, StoreError, Text, Transaction, Watch, files,
    staged::{self, Staged},
    watch::FolderWatch,
};

const PICKS_VERSION: u32 = 1;

/// Profiles as files: locked, atomic, synced and for their owner alone.
#[derive(Clone, Debug)]
pub struct FileStore {
    home: Home,
}

#[derive(Debug)]
struct Locked {
    folder: PathBuf,
    _lock: File,
}

#[derive(Deserialize, Serialize)]
struct PicksFile {
    version: u32,
    pools: BTreeMap<String, Picks>,
}

impl FileStore {
    /// The store in `home`, which need not exist yet.
    pub fn new(home: Home) -> Self {
        Self { home }
    }

    fn folder(&self, profile: &ProfileName) -> PathBuf {
        self.home.profiles_folder().join(profile.as_str())
    }

    fn picks_file(&self, profile: &ProfileName) -> PathBuf {
        self.home.state().join(format!("picks/{profile}.json"))
    }

    fn lock(&self, profile: &ProfileName, job: &str) -> Result<Locked, StoreError> {
        self.home.profile_folder(profile)?;
        let lock = files::lock(&self.home.state().join(format!("locks/{profile}.{job}")))?;
        // It may have been deleted while we waited.
        Ok(Locked { folder: self.home.profile_folder(profile)?, _lock: lock })
    }

    /// Drops what the home knows of a profile outside its folder.
    fn forget(&self, profile: &ProfileName) -> Result<(), StoreError> {
        let picks = self.picks_file(profile);
        files::remove(&picks).map_err(StoreError::io("remove", picks))?;
        self.home.unlink_profile(profile)
    }
}

impl Store for FileStore {
    fn profiles(&self) -> Result<Vec<ProfileName>, StoreError> {
        self.home.profiles()
    }

    fn create(&self, profile: &ProfileName) -> Result<(), StoreError> {
        let (parent, folder) = (self.home.profiles_folder(), self.folder(profile));
        files::create_folder(&parent)?;
        match fs::DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(StoreError::ProfileExists(profile.clone()));
            }
            made => made.map_err(StoreError::io("create", &folder))?,
        }
        // A profile of this name may have been removed by hand.
        self.forget(profile)?;
        files::open_append(&folder.join(Document::Env.name()))?;
        files::sync_folder(&parent)
    }

    fn delete(&self, profile: &ProfileName) -> Result<(), StoreError> {
        let (locked, parent) = (self.lock(profile, "write")?, self.home.profiles_folder());
        self.forget(profile)?;
        // Moved aside first, so that an interruption never leaves a profile with half its files.
        let bin = tempfile::Builder::new().prefix(".deleted").tempdir_in(&parent);
        bin.and_then(|bin| {
            fs::rename(&locked.folder, bin.path().join("profile")).and_then(|()| bin.close())
        })
        .map_err(StoreError::io("delete", &locked.folder))?;
        files::sync_folder(&parent)
    }

    fn read(&self, profile: &ProfileName, document: Document) -> Result<Option<Text>, StoreError> {
        let folder = self.folder(profile);
        let text = match document {
            Document::Env => files::read_env(&folder),
            _ => files::read_text(&folder.join(document.name()), Access::Owner),
        };
        if !matches!(text, Ok(Some(_))) {
            self.home.profile_folder(profile)?;
        }
        text
    }

    fn watch(&self, profile: &ProfileName) -> Result<Box<dyn Watch>, StoreError> {
        let folder = self.home.profile_folder(profile)?;
        let names =
            Document::ALL.map(|document| (document.name().into(), document != Document::Id));
        let files = (crate::credential_files::FOLDER.into(), true);
        Ok(Box::new(FolderWatch::new(folder, names.into_iter().chain([files]))))
    }

    fn begin(&self, profile: &ProfileName) -> Result<Box<dyn Transaction>, StoreError> {
        let locked = self.lock(profile, "write")?;
        for document in Document::ALL {
            let left = staged::spare(&locked.folder.join(document.name()));
            files::remove(&left).map_err(StoreError::io("remove", left))?;
        }
        Ok(Box::new(locked))
    }

    fn exclusive(&self, job: Job<'_>) -> Result<Box<dyn Send>, StoreError> {
        Ok(match job {
            Job::Refresh(profile) => Box::new(self.lock(profile, "refresh")?),
            Job::Adopt => Box::new(files::lock(&self.home.state().join("locks/_adopt"))?),
        })
    }

    fn picks(
        &self,
        profile: &ProfileName,
        pool: &str,
        update: &mut dyn FnMut(&mut Picks),
    ) -> Result<(), StoreError> {
        files::update_in_place(&self.picks_file(profile), |old| {
            let mut all =
                old.unwrap_or(PicksFile { version: PICKS_VERSION, pools: BTreeMap::new() });
            if all.version > PICKS_VERSION {
                return Err(io::Error::other(
                    "it is from a newer keyfold\nhint: upgrade, or delete it",
                ));
            }
            update(all.pools.entry(pool.into()).or_default());
            Ok(all)
        })
    }
}

impl Transaction for Locked {
    fn commit(&mut self, changes: &[Change<'_>]) -> Result<(), StoreError> {
        let path = |document: Document| self.folder.join(document.name());
        let mut staged = Vec::new();
        let mut resumed = false;
        for change in changes {
            staged.push(match *change {
                Change::Env(text) => Staged::new(&path(Document::Env), text.as_bytes())?,
                Change::Policy(text) => Staged::new(&path(Document::Policy), text.as_bytes())?,
                Change::Auth(auth) => {
                    let path = path(Document::Auth);
                    Staged::new(&path, &files::json(&path, auth)?)?
                }
                Change::Grants(grants) => {
                    let path = path(Document::Grants);
                    Staged::new(&path, &files::json(&path, grants)?)?
                }
                Change::Id(id) => {
                    Staged::new(&path(Document::Id), &id.to_file(&path(Document::Id))?)?
                }
                Change::Suspended(true) => Staged::new(&path(Document::Suspended), b"")?,
                Change::Suspended(false) => {
                    resumed = true;
                    continue;
                }
            });
        }
        Staged::commit(staged)?;
        if resumed {
            let marker = path(Document::Suspended);
            files::remove(&marker).map_err(StoreError::io("remove", marker))?;
        }
        Ok(())
    }
}
