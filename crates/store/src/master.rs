//! Where the master key is: `master.key`, or else the keyring item that `master.json` names.
//!
//! `master.json` also has the key's id, so that nothing is sealed with a stranger's key, and no new
//! key is made in place of a lost one.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

use crate::{
    Access, Fingerprint, Home, KeyringItem, StoreError, files,
    seal::{self, Keys},
    staged,
};

/// The keyring service of every home's master key. No reference may name it.
pub(crate) const SERVICE: &str = "keyfold-master-key";
const VERSION: u32 = 1;

/// Where a master key can be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyPlace {
    /// `master.key` in the home.
    File,
    /// The OS keyring.
    Keyring,
}

/// What is known of a home's master key.
#[derive(Clone, Debug, Serialize)]
pub struct KeyStatus {
    /// Where it is kept.
    pub place: KeyPlace,
    /// The file or the keyring item.
    pub location: String,
    /// Its fingerprint.
    pub id: Fingerprint,
    /// Whether a rotation was cut short, so that older keys are kept beside it.
    pub rotating: bool,
}

#[derive(Deserialize, Serialize)]
struct Marker {
    version: u32,
    id: Fingerprint,
    keyring_user: Option<String>,
}

/// The key as it was found.
pub(crate) struct Found {
    pub(crate) keys: Keys,
    place: KeyPlace,
    marker: Option<Marker>,
}

#[derive(Debug)]
pub(crate) struct Master {
    home: Home,
    /// Whether it is a database's, which keeps the key's id in place of `master.json`.
    is_shared: bool,
    cached: Mutex<Option<Arc<Keys>>>,
}

impl Marker {
    fn item(&self) -> Option<KeyringItem> {
        self.keyring_user.clone().map(|user| KeyringItem { service: SERVICE.into(), user })
    }
}

impl Found {
    fn item(&self) -> Option<KeyringItem> {
        self.marker.as_ref()?.item()
    }
}

impl Master {
    pub(crate) fn new(home: Home, is_shared: bool) -> Self {
        Self { home, is_shared, cached: Mutex::default() }
    }

    fn key_file(&self) -> PathBuf {
        self.home.key_file()
    }

    /// Whether the profiles in the home's own folders use this key too.
    pub(crate) fn is_the_homes(&self) -> bool {
        let (named, own) = (self.key_file(), self.home.root().join("master.key"));
        named == own
            || named
                .canonicalize()
                .is_ok_and(|named| own.canonicalize().is_ok_and(|own| own == named))
    }

    fn marker_file(&self) -> PathBuf {
        self.home.root().join("master.json")
    }

    /// Waits to be the only one that writes either file.
    fn lock(&self) -> Result<File, StoreError> {
        files::lock(&self.home.state().join("locks/_key"))
    }

    /// Keys that have `id`, if the home's do. The keyring is asked again only for a new id.
    pub(crate) fn for_opening(&self, id: Fingerprint) -> Result<Arc<Keys>, StoreError> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(keys) = cached.as_ref().filter(|keys| keys.has(id)) {
            return Ok(keys.clone());
        }
        let found = self.find()?.ok_or_else(|| self.missing(None))?;
        Ok(cached.insert(Arc::new(found.keys)).clone())
    }

    /// The keys as they are now. `may_create` is asked before a first one is made.
    pub(crate) fn for_sealing(
        &self,
        may_create: impl FnOnce() -> Result<bool, StoreError>,
    ) -> Result<Keys, StoreError> {
        if let Some(Found { keys, marker: Some(_), .. }) = self.find()? {
            return Ok(keys);
        }
        let _lock = self.lock()?;
        let keys = match self.find()? {
            Some(Found { keys, marker: Some(_), .. }) => return Ok(keys),
            Some(found) => found.keys,
            None if may_create()? => {
                let keys = Keys::generate(None)?;
                files::create_folder(files::folder_of(&self.key_file()))?;
                staged::replace(&self.key_file(), keys.to_text().expose()).map(|()| keys)?
            }
            None => return Err(self.missing(None)),
        };
        self.mark(&keys, None).map(|()| keys)
    }

    /// `None` if the home has never had a key.
    pub(crate) fn find(&self) -> Result<Option<Found>, StoreError> {
        match self.read() {
            // A move or rotation may have come between reading the marker and reading the key.
            Err(StoreError::MissingKey { .. } | StoreError::WrongKey { .. }) => self.read(),
            read => read,
        }
    }

    fn read(&self) -> Result<Option<Found>, StoreError> {
        let marker = files::read_text(&self.marker_file(), Access::Owner)?
            .map(|text| text.versioned::<Marker>(VERSION, "restore it from a backup"))
            .transpose()?
            .filter(|_| !self.is_shared || self.is_the_homes());
        let item = marker.as_ref().and_then(Marker::item);
        let file = match files::read_text(&self.key_file(), Access::Owner) {
            Err(StoreError::NotText { .. }) => Some(None),
            text => text?.map(|text| Keys::parse(text.as_str())),
        };
        let (keys, place, item) = match (file, item) {
            (Some(keys), _) => (keys, KeyPlace::File, None),
            (None, Some(item)) => {
                let text = item.get().map_err(StoreError::KeyInKeyring)?;
                let text = text.ok_or_else(|| self.missing(Some(&item)))?;
                (text.expose_str().and_then(Keys::parse), KeyPlace::Keyring, Some(item))
            }
            (None, None) if marker.is_some() => return Err(self.missing(None)),
            (None, None) => return Ok(None),
        };
        let location = self.location(item.as_ref());
        match keys {
            None => Err(StoreError::DamagedKey { location }),
            Some(keys)
                if !self.is_shared
                    && marker.as_ref().is_some_and(|marker| !keys.has(marker.id)) =>
            {
                Err(StoreError::WrongKey { location })
            }
            Some(keys) => Ok(Some(Found { keys, place, marker })),
        }
    }

    pub(crate) fn status(&self) -> Result<Option<KeyStatus>, StoreError> {
        Ok(self.find()?.map(|found| KeyStatus {
            place: found.place,
            location: self
                .location(found.item().filter(|_| found.place == KeyPlace::Keyring).as_ref()),
            id: found.keys.id(),
            rotating: found.keys.is_rotating(),
        }))
    }

    /// Puts what `change` makes of the keys in their place.
    pub(crate) fn update(
        &self,
        change: impl FnOnce(&Keys) -> Result<Keys, StoreError>,
    ) -> Result<(), StoreError> {
        let _lock = self.lock()?;
        let found = self.find()?.ok_or_else(|| self.missing(None))?;
        let keys = change(&found.keys)?;
        if found.place == KeyPlace::Keyring {
            return self.mark(&keys, Some(self.store_in_keyring(found.item(), &keys)?));
        }
        staged::replace(&self.key_file(), keys.to_text().expose())?;
        self.mark(&keys, found.item())
    }

    /// Copies the key, and only then removes the original. While there are two, the file counts.
    pub(crate) fn move_to(&self, place: KeyPlace) -> Result<(), StoreError> {
        if place == KeyPlace::Keyring && !self.is_the_homes() {
            return Err(StoreError::SharedKey);
        }
        let _lock = self.lock()?;
        let found = self.find()?.ok_or_else(|| self.missing(None))?;
        match (place, found.item()) {
            (KeyPlace::File, None) => Ok(()),
            (KeyPlace::File, Some(item)) => {
                staged::replace(&self.key_file(), found.keys.to_text().expose())?;
                if item.user.ends_with(&self.tag()?) {
                    item.delete()?;
                }
                self.mark(&found.keys, None)
            }
            (KeyPlace::Keyring, _) if found.place == KeyPlace::Keyring => Ok(()),
            (KeyPlace::Keyring, earlier) => {
                let item = self.store_in_keyring(earlier, &found.keys)?;
                self.mark(&found.keys, Some(item))?;
                for path in [staged::spare(&self.key_file()), self.key_file()] {
                    files::remove(&path).map_err(StoreError::io("remove", path))?;
                }
                files::sync_folder(self.home.root())
            }
        }
    }

    /// What this home's item has at the end of its name. A copy of the home has another, and so
    /// never changes or deletes the original's key.
    fn tag(&self) -> Result<String, StoreError> {
        let root =
            self.home.root().canonicalize().map_err(StoreError::io("read", self.home.root()))?;
        Ok(Fingerprint::of_bytes(root.as_os_str().as_encoded_bytes()).short())
    }

    /// Writes the keys to `item` if that is ours, else to a new one, and reads them back.
    fn store_in_keyring(
        &self,
        item: Option<KeyringItem>,
        keys: &Keys,
    ) -> Result<KeyringItem, StoreError> {
        let tag = self.tag()?;
        let user = format!("{:016x}-{tag}", u64::from_ne_bytes(seal::random()?));
        let item = item
            .filter(|item| item.user.ends_with(&tag))
            .unwrap_or(KeyringItem { service: SERVICE.into(), user });
        let text = keyfold_core::Secret::from(keys.to_text().expose().trim_ascii());
        item.set(text.clone())?;
        match item.get()? {
            Some(read) if read.expose() == text.expose() => Ok(item),
            _ => Err(StoreError::DamagedKey { location: item.to_string() }),
        }
    }

    fn mark(&self, keys: &Keys, item: Option<KeyringItem>) -> Result<(), StoreError> {
        if self.is_shared && !self.is_the_homes() {
            return Ok(());
        }
        let marker =
            Marker { version: VERSION, id: keys.id(), keyring_user: item.map(|item| item.user) };
        staged::replace(&self.marker_file(), &files::json(&self.marker_file(), &marker)?)
    }

    /// Gives `home` a copy of these keys, unless it has them.
    pub(crate) fn copy_to(home: &Home, keys: &Keys) -> Result<(), StoreError> {
        let (master, path) = (Self::new(home.clone(), false), home.root().join("master.key"));
        match files::read_text(&path, Access::Owner)?.map(|text| Keys::parse(text.as_str())) {
            Some(Some(own)) if own.has(keys.id()) => {}
            Some(_) => return Err(StoreError::OtherHomeKey(path)),
            None => staged::replace(&path, keys.to_text().expose())?,
        }
        master.mark(keys, None)
    }

    pub(crate) fn location(&self, item: Option<&KeyringItem>) -> String {
        item.map_or_else(|| self.key_file().display().to_string(), KeyringItem::to_string)
    }

    pub(crate) fn missing(&self, item: Option<&KeyringItem>) -> StoreError {
        StoreError::MissingKey { location: self.location(item) }
    }
}
