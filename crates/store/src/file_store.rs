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
    Access, Area, Book, Change, Document, FilePath, Home, Item, Job, Picks, Records, Store,
    StoreError, Text, Transaction, Watch, Watching,
    beneath::{Beneath, walk},
    credential_files::MAX_FILES,
    files,
    staged::{self, Staged},
    watch::{FileWatch, FolderWatch},
};

const PICKS_VERSION: u32 = 1;

/// Profiles as files: locked, atomic, synced and for their owner alone.
#[derive(Clone, Debug)]
pub struct FileStore {
    home: Home,
    heeds_move: bool,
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
        Self { home, heeds_move: false }
    }

    /// Makes it refuse changes once the home has been copied to a database, where they would not count.
    pub(crate) fn unless_moved(self) -> Self {
        Self { heeds_move: true, ..self }
    }

    fn may_change(&self) -> Result<(), StoreError> {
        let mark = self.home.moved_mark();
        if self.heeds_move && mark.exists() { Err(StoreError::Moved(mark)) } else { Ok(()) }
    }

    fn book(&self, book: Book) -> PathBuf {
        self.home.state().join(book.name())
    }

    fn picks_file(&self, profile: &ProfileName) -> PathBuf {
        self.home.state().join(format!("picks/{profile}.json"))
    }

    fn lock(&self, profile: &ProfileName, job: &str) -> Result<Locked, StoreError> {
        self.may_change()?;
        self.home.profile_folder(profile)?;
        let lock = files::lock(&self.home.state().join(format!("locks/{profile}.{job}")))?;
        // It may have been deleted while we waited.
        Ok(Locked { folder: self.home.profile_folder(profile)?, _lock: lock })
    }

    /// Drops what the home knows of a profile outside its folder.
    pub(crate) fn forget(&self, profile: &ProfileName) -> Result<(), StoreError> {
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
        self.may_change()?;
        let (parent, folder) = (self.home.profiles_folder(), self.place(profile));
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

    fn place(&self, profile: &ProfileName) -> PathBuf {
        self.home.profiles_folder().join(profile.as_str())
    }

    fn read(&self, profile: &ProfileName, document: Document) -> Result<Option<Text>, StoreError> {
        let folder = self.place(profile);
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
        let files = (Area::Files.name().into(), true);
        Ok(Box::new(FolderWatch::new(folder, names.into_iter().chain([files]))))
    }

    fn watch_files(&self, profile: &ProfileName) -> Vec<Box<dyn Watch>> {
        let root = self.place(profile).join(Area::Files.name());
        let (files, mut watches) = walk(&root, MAX_FILES);
        watches.extend(
            files.iter().map(|path| Box::new(FileWatch::new(root.join(path.as_str()))) as _),
        );
        watches
    }

    fn items(
        &self,
        profile: &ProfileName,
        area: Area,
        most: usize,
    ) -> Result<Vec<FilePath>, StoreError> {
        Ok(walk(&self.place(profile).join(area.name()), most).0)
    }

    fn item(
        &self,
        profile: &ProfileName,
        area: Area,
        path: &FilePath,
    ) -> Result<Option<Item>, StoreError> {
        let file = Beneath { profile: self.place(profile), top: area.name(), path };
        if area == Area::Files { file.follow() } else { file.read() }
    }

    fn is_full(
        &self,
        profile: &ProfileName,
        area: Area,
        most: (usize, u64),
    ) -> Result<bool, StoreError> {
        let (mut entries, mut bytes, mut waiting) =
            (0, 0, vec![self.place(profile).join(area.name())]);
        while let Some(folder) = waiting.pop().filter(|_| entries < most.0) {
            for path in files::list(&folder)?.into_iter().map(|name| folder.join(name)) {
                let found = path.symlink_metadata().map_err(StoreError::io("read", &path))?;
                (entries, bytes) = (entries + 1, bytes + found.len());
                waiting.extend(found.is_dir().then_some(path));
            }
        }
        Ok(entries >= most.0 || bytes >= most.1)
    }

    fn record(&self, book: Book, name: &str) -> Result<Watching<Text>, StoreError> {
        let watch = FolderWatch::new(self.book(book), [(name.to_owned().into(), false)]);
        let text = files::read_text(&self.book(book).join(name), Access::Owner)?;
        Ok(text.map(|text| (text, Box::new(watch) as _)))
    }

    fn records(&self, book: Book, start: &str) -> Result<Records, StoreError> {
        let read = |name: String| {
            let text = files::read_text(&self.book(book).join(&name), Access::Owner);
            Some((name, text.transpose()?))
        };
        let fits = |name: &String| name.starts_with(start) && !name.ends_with(staged::ENDING);
        Ok(files::list(&self.book(book))?.into_iter().filter(fits).filter_map(read).collect())
    }

    fn set_record(&self, book: Book, name: &str, content: Option<&[u8]>) -> Result<(), StoreError> {
        self.may_change()?;
        let (folder, path) = (self.book(book), self.book(book).join(name));
        files::create_folder(&folder)?;
        let Some(content) = content else {
            files::remove(&path).map_err(StoreError::io("remove", path))?;
            return files::sync_folder(&folder);
        };
        staged::replace(&path, content)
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
            Job::Rotate => Box::new(
                self.may_change()
                    .and_then(|()| files::lock(&self.home.state().join("locks/_rotation")))?,
            ),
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
        let (mut staged, mut gone) = (Vec::new(), Vec::new());
        for change in changes {
            let path = self.folder.join(change.document().name());
            match change.content()? {
                Some(content) => staged.push(Staged::new(&path, content.expose())?),
                None => gone.push(path),
            }
        }
        Staged::commit(staged)?;
        gone.iter().try_for_each(|path| files::remove(path).map_err(StoreError::io("remove", path)))
    }

    fn put(&mut self, area: Area, item: &Item) -> Result<(), StoreError> {
        let target = Beneath { profile: self.folder.clone(), top: area.name(), path: &item.path };
        target.put(item.content.expose(), item.is_executable)
    }

    fn remove(&mut self, area: Area, path: &FilePath) -> Result<bool, StoreError> {
        Beneath { profile: self.folder.clone(), top: area.name(), path }.remove()
    }
}
