//! A store, its master key and the home's links, put together to read and change profiles.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use keyfold_core::{ProfileName, Secret};

use crate::{
    AuthFile, Database, Document, Edit, Entry, FileStore, Home, Link, Policy, Settings, Store,
    StoreError, StoredProfile, Text, Tokens, Wanted, Watch,
    env_file::EnvFile,
    files,
    master::Master,
    profile::{Opener, settle},
    seal::Sealed,
    vault::Vault,
    watch::FileWatch,
};

/// All profiles of a home. Clones share the store and the master key.
#[derive(Clone, Debug)]
pub struct Profiles {
    pub(crate) shared: Arc<Shared>,
    working_folder: Option<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) home: Home,
    pub(crate) store: Box<dyn Store>,
    pub(crate) master: Arc<Master>,
    database: Option<Database>,
    pub(crate) vault: Arc<Vault>,
    pub(crate) defaults: Policy,
}

/// How many changes this process has committed, to any home.
static COMMITS: AtomicU64 = AtomicU64::new(0);

/// A profile's documents, parsed, with nothing opened.
#[derive(Debug)]
pub(crate) struct Documents {
    pub(crate) name: ProfileName,
    pub(crate) env: EnvFile,
    pub(crate) policy_text: Text,
    pub(crate) policy: Policy,
    pub(crate) auth: AuthFile,
    suspended: bool,
}

impl Shared {
    fn new(home: Home, store: Box<dyn Store>, defaults: Policy) -> Self {
        let (master, vault) =
            (Master::new(home.clone(), false).into(), Vault::new(home.clone(), Default::default()));
        Self { home, store, master, database: None, vault, defaults }
    }
}

impl Profiles {
    /// The profiles in `store`. `defaults` fills in their policies.
    pub fn new(home: Home, store: impl Store + 'static, defaults: Policy) -> Self {
        Self::of(Shared::new(home, Box::new(store), defaults))
    }

    /// Those in the database at `$KEYFOLD_DATABASE_URL`, or with no such variable those in the home.
    ///
    /// # Errors
    ///
    /// As [`Database::open`].
    pub fn locate(home: Home, settings: &Settings) -> Result<Self, StoreError> {
        let (files, defaults) = (
            Box::new(FileStore::new(home.clone()).unless_moved()),
            settings.profile_defaults.clone(),
        );
        let mut shared = Shared::new(home.clone(), files, defaults);
        shared.vault = Vault::new(home.clone(), settings.vault.clone());
        if let Some(url) = Database::url() {
            let database = Database::open(&url, &home, &settings.database)?;
            (shared.store, shared.master) = (Box::new(database.clone()), database.master());
            shared.database = Some(database);
        }
        Ok(Self::of(shared))
    }

    fn of(shared: Shared) -> Self {
        Self { shared: Arc::new(shared), working_folder: None }
    }

    /// The database, if that is where they are.
    pub fn database(&self) -> Option<&Database> {
        self.shared.database.as_ref()
    }

    /// Checks that there is such a profile.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn require(&self, name: &ProfileName) -> Result<(), StoreError> {
        self.is_suspended(name).map(drop)
    }

    /// Says where the caller works, as a resolved path. Inside one of a profile's linked folders,
    /// that folder's `.env` applies on top of the profile's own; anywhere else, those of all do.
    #[must_use]
    pub fn working_in(self, folder: PathBuf) -> Self {
        Self { working_folder: Some(folder), ..self }
    }

    /// Where the caller works.
    pub fn working_folder(&self) -> Option<&Path> {
        self.working_folder.as_deref()
    }

    /// The policy of a profile that has none of its own.
    pub fn defaults(&self) -> &Policy {
        &self.shared.defaults
    }

    /// The store.
    pub fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    /// Reads a profile, and fetches the references of the `wanted` variables. It takes no lock.
    ///
    /// # Errors
    ///
    /// If there is no such profile, one of its files is not valid, or a value does not open.
    pub fn load(
        &self,
        name: &ProfileName,
        wanted: Wanted<'_>,
    ) -> Result<StoredProfile, StoreError> {
        self.read(name, wanted, true)
    }

    /// As [`load`](Self::load), but a reference that fails is only its variable's `problem`. One
    /// locked vault must not stop an operator from taking another key away.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load) otherwise.
    pub fn survey(
        &self,
        name: &ProfileName,
        wanted: Wanted<'_>,
    ) -> Result<StoredProfile, StoreError> {
        self.read(name, wanted, false)
    }

    fn read(
        &self,
        name: &ProfileName,
        wanted: Wanted<'_>,
        strict: bool,
    ) -> Result<StoredProfile, StoreError> {
        loop {
            let documents = self.documents(name)?;
            match self.open(&documents, wanted, strict) {
                // A rotation may have resealed it and dropped the old key since it was read.
                Err(StoreError::OtherKey { .. }) if !self.documents(name)?.seals_as(&documents) => {
                }
                opened => return opened,
            }
        }
    }

    /// A profile's policy and `auth.json`, with no value opened.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or one of its files is not valid.
    pub fn outline(&self, name: &ProfileName) -> Result<(Policy, AuthFile), StoreError> {
        self.documents(name).map(|documents| (documents.policy, documents.auth))
    }

    /// Waits to be the only writer of a profile, and reads it.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or one of its files is not valid.
    pub fn edit(&self, name: &ProfileName) -> Result<Edit<'_>, StoreError> {
        let transaction = self.store().begin(name)?;
        Ok(Edit::new(self, transaction, self.documents(name)?))
    }

    /// As [`edit`](Self::edit), with the `.env` and the policy taken as empty and left alone. What
    /// must be saved then does not depend on a file that somebody may be editing.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or its `auth.json` is not valid.
    pub fn edit_auth(&self, name: &ProfileName) -> Result<Edit<'_>, StoreError> {
        let (transaction, empty) = (self.store().begin(name)?, Text::empty(&self.folder(name)));
        let documents = Documents {
            name: name.clone(),
            env: EnvFile::parse(empty.clone())?,
            policy_text: empty,
            policy: Policy::default(),
            auth: self.auth(name)?,
            suspended: false,
        };
        Ok(Edit::new(self, transaction, documents))
    }

    /// Makes `text` a profile's `profile.toml`, whatever state the old one is in.
    ///
    /// # Errors
    ///
    /// If it is not a valid policy; the old one then stays.
    pub fn apply_policy(&self, name: &ProfileName, text: &Text) -> Result<(), StoreError> {
        let mut transaction = self.store().begin(name)?;
        self.check_policy(text)?;
        transaction.commit(&[crate::Change::Policy(text)]).map(|()| Self::count_commit())
    }

    /// Checks that `text` would be a valid policy here.
    ///
    /// # Errors
    ///
    /// If it does not parse, or picks a sandbox that neither it nor the defaults define.
    pub fn check_policy(&self, text: &Text) -> Result<(), StoreError> {
        Policy::parse(text)?.or(&self.shared.defaults).chosen_sandbox().map(drop)
    }

    /// Stops or resumes the release of a profile's values, whatever state its files are in.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be written.
    pub fn set_suspended(&self, name: &ProfileName, suspended: bool) -> Result<(), StoreError> {
        let change = crate::Change::Suspended(suspended);
        self.store().begin(name)?.commit(&[change]).map(|()| Self::count_commit())
    }

    /// Removes a profile.
    ///
    /// # Errors
    ///
    /// If there is none, or it cannot be removed.
    pub fn delete(&self, name: &ProfileName) -> Result<(), StoreError> {
        self.store().delete(name).map(|()| Self::count_commit())
    }

    /// A watch on the profile's documents, its links and their `.env` files.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or the links cannot be read.
    pub fn watch(&self, name: &ProfileName) -> Result<Box<dyn Watch>, StoreError> {
        let file = |path| Box::new(FileWatch::new(path)) as Box<dyn Watch>;
        let mut all = vec![self.store().watch(name)?, file(self.shared.home.links_file())];
        all.extend(
            self.links(name)?.iter().map(|link| file(link.folder.join(Document::Env.name()))),
        );
        Ok(Box::new(all))
    }

    /// Whether a profile is suspended, whatever state its other files are in.
    ///
    /// # Errors
    ///
    /// If there is no such profile.
    pub fn is_suspended(&self, name: &ProfileName) -> Result<bool, StoreError> {
        Ok(self.store().read(name, Document::Suspended)?.is_some())
    }

    /// A profile's policy, with the defaults filled in.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or its policy is not valid.
    pub fn policy(&self, name: &ProfileName) -> Result<Policy, StoreError> {
        Ok(Policy::parse(&self.text(name, Document::Policy)?)?.or(&self.shared.defaults))
    }

    /// A number that changes whenever this process changes a profile. It costs no system call.
    pub fn commits() -> u64 {
        COMMITS.load(Ordering::Acquire)
    }

    pub(crate) fn count_commit() {
        COMMITS.fetch_add(1, Ordering::Release);
    }

    /// A profile's links on this machine.
    ///
    /// # Errors
    ///
    /// If they or its id cannot be read.
    pub fn links(&self, name: &ProfileName) -> Result<Vec<Link>, StoreError> {
        let mut links = self.shared.home.links()?;
        links.retain(|link| link.profile == name.as_str());
        if self.database().is_some() && !links.is_empty() {
            let id = self.id(name)?;
            links.retain(|link| link.profile_id.is_some() && link.profile_id == id);
        }
        Ok(links)
    }

    pub(crate) fn folder(&self, name: &ProfileName) -> PathBuf {
        self.store().place(name)
    }

    /// One of a profile's texts; an empty one if it has none.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be read.
    pub fn text(&self, name: &ProfileName, document: Document) -> Result<Text, StoreError> {
        let empty = || Text::empty(&self.folder(name).join(document.name()));
        Ok(self.store().read(name, document)?.unwrap_or_else(empty))
    }

    /// A profile's `auth.json`, with no value opened.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or the file is not valid.
    pub fn auth(&self, name: &ProfileName) -> Result<AuthFile, StoreError> {
        let text = self.store().read(name, Document::Auth)?;
        text.map_or_else(|| Ok(AuthFile::default()), |text| AuthFile::parse(&text))
    }

    fn documents(&self, name: &ProfileName) -> Result<Documents, StoreError> {
        let policy_text = self.text(name, Document::Policy)?;
        // A removal writes `auth.json` first, so whoever misses the line finds the suppression.
        let env = EnvFile::parse(self.text(name, Document::Env)?)?;
        Ok(Documents {
            name: name.clone(),
            env,
            policy: Policy::parse(&policy_text)?.or(&self.shared.defaults),
            policy_text,
            auth: self.auth(name)?,
            suspended: self.is_suspended(name)?,
        })
    }

    pub(crate) fn open(
        &self,
        documents: &Documents,
        wanted: Wanted<'_>,
        strict: bool,
    ) -> Result<StoredProfile, StoreError> {
        let Documents { name, env, policy, auth, suspended, .. } = documents;
        let folder = self.folder(name);
        let tokens = auth.entries.iter().map(|entry| self.open_entry(name, entry));
        let tokens = tokens.collect::<Result<_, _>>()?;

        let mut opener = Opener {
            policy,
            // A database has no folders.
            folder: if self.database().is_some() { self.shared.home.root() } else { &folder },
            wanted,
            strict,
            profiles: self,
            name,
            fetched: Vec::new(),
            expires: None,
        };
        let mut variables = opener.variables(env, false)?;
        let links = self.links(name)?;
        let here = self.working_folder().and_then(|path| Link::holding(&links, path));
        for link in &links {
            let Some(text) = files::read_env(&link.folder)? else { continue };
            let mut linked = opener.variables(&EnvFile::parse(text)?, true)?;
            linked.iter_mut().for_each(|one| one.active = here.is_none_or(|here| here == link));
            variables.append(&mut linked);
        }
        settle(&mut variables, auth);
        Ok(StoredProfile {
            name: name.clone(),
            expires: opener.expires,
            folder,
            links: links.into_iter().map(|link| link.folder).collect(),
            policy: policy.clone(),
            suspended: *suspended,
            variables,
            auth: auth.clone(),
            tokens,
        })
    }

    pub(crate) fn open_entry(
        &self,
        name: &ProfileName,
        entry: &Entry,
    ) -> Result<Option<Tokens>, StoreError> {
        entry
            .open(|slot, sealed| self.unseal(name, slot, sealed, &|| self.in_auth_file(name, slot)))
    }

    pub(crate) fn unseal(
        &self,
        profile: &ProfileName,
        name: &str,
        sealed: &Sealed,
        what: &dyn Fn() -> String,
    ) -> Result<Secret, StoreError> {
        let keys = self.shared.master.for_opening(sealed.key())?;
        if !keys.has(sealed.key()) {
            return Err(StoreError::OtherKey { what: what() });
        }
        keys.open(profile, name, sealed).ok_or_else(|| StoreError::DamagedSeal { what: what() })
    }

    pub(crate) fn in_auth_file(&self, profile: &ProfileName, slot: &str) -> String {
        format!("{}: {slot}", self.folder(profile).join(Document::Auth.name()).display())
    }
}

impl Documents {
    fn seals_as(&self, other: &Self) -> bool {
        self.env.text.as_bytes() == other.env.text.as_bytes() && self.auth == other.auth
    }
}
