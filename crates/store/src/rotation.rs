//! The master key's life: first need, moving and rotation.

use keyfold_core::ProfileName;

use crate::{
    Change, Database, Document, FileStore, Form, Job, KeyPlace, KeyStatus, Policy, Profiles,
    StoreError,
    env_file::EnvFile,
    seal::{Keys, SEALED, Sealed},
};

/// What a rotation did.
#[derive(Debug, Default)]
pub struct Rotation {
    /// How many values were sealed again.
    pub resealed: usize,
    /// The profiles that could not be, and why. While there are any, the old key is kept.
    pub failed: Vec<(ProfileName, StoreError)>,
}

impl Profiles {
    /// The master key, unless none has been needed yet.
    ///
    /// # Errors
    ///
    /// If it is missing, damaged or not this home's, or the keyring is locked.
    pub fn key_status(&self) -> Result<Option<KeyStatus>, StoreError> {
        match self.shared.master.status()? {
            None if self.has_sealed_values()? => Err(self.shared.master.missing(None)),
            status => Ok(status),
        }
    }

    /// Keeps the master key in `place` from now on, making one if need be.
    ///
    /// # Errors
    ///
    /// If either place cannot be used; the key is then still where it was.
    pub fn move_key(&self, place: KeyPlace) -> Result<(), StoreError> {
        self.sealing_keys()?;
        self.shared.master.move_to(place)
    }

    /// Seals everything with a new master key. The new key is stored beside the old before it is
    /// used, and the old one dropped only when nothing needs it, so a kill loses nothing. Readers
    /// and writers go on meanwhile.
    ///
    /// # Errors
    ///
    /// If the key cannot be read or written.
    pub fn rotate_key(&self) -> Result<Rotation, StoreError> {
        let (master, _only) = (&self.shared.master, self.store().exclusive(Job::Rotate)?);
        let old = self.sealing_keys()?;
        // With a database, one that is there already may be waiting for the other nodes to have it.
        master.update(|keys| {
            if keys.id() == old.id() { Keys::generate(Some(keys)) } else { Ok(keys.clone()) }
        })?;
        self.database().map(Database::switch_key).transpose()?;
        let mut rotation = Rotation::default();
        self.reseal_all(&mut rotation)?;
        if let Some(database) = self.database() {
            database.reseal(&mut rotation)?;
            if master.is_the_homes() {
                let home = self.shared.home.clone();
                Self::new(home.clone(), FileStore::new(home), Policy::default())
                    .reseal_all(&mut rotation)?;
            }
        }
        if rotation.failed.is_empty() {
            master.update(|keys| Ok(keys.newest()))?;
        }
        Ok(rotation)
    }

    fn reseal_all(&self, rotation: &mut Rotation) -> Result<(), StoreError> {
        let keys = self.sealing_keys()?;
        for name in self.store().profiles()? {
            match self.reseal(&name, &keys) {
                Ok(count) => rotation.resealed += count,
                Err(StoreError::UnknownProfile { .. }) => {}
                Err(error @ StoreError::Database(_)) => return Err(error),
                Err(error) => rotation.failed.push((name, error)),
            }
        }
        Ok(())
    }

    pub(crate) fn sealing_keys(&self) -> Result<Keys, StoreError> {
        match self.database() {
            Some(database) => database.sealing_keys(),
            None => self.shared.master.for_sealing(|| self.has_sealed_values().map(|any| !any)),
        }
    }

    /// Whether a key must once have existed. A file that cannot be read has no say.
    pub(crate) fn has_sealed_values(&self) -> Result<bool, StoreError> {
        let sealed = |name: &ProfileName| {
            let env = self.text(name, Document::Env).and_then(EnvFile::parse);
            env.is_ok_and(|env| sealed_lines(&env).next().is_some())
                || self.auth(name).is_ok_and(|mut auth| auth.sealed_mut().next().is_some())
                || self.sealed_files(name).is_ok_and(|files| !files.is_empty())
        };
        Ok(self.store().profiles()?.iter().any(sealed))
    }

    fn reseal(&self, name: &ProfileName, keys: &Keys) -> Result<usize, StoreError> {
        let mut transaction = self.store().begin(name)?;
        // A value that none of our keys sealed is no worse off after the rotation.
        let again = |slot: &str, sealed: &Sealed, what: &dyn Fn() -> String| {
            let stale = sealed.key() != keys.id() && keys.has(sealed.key());
            let value = stale.then(|| self.unseal(name, slot, sealed, what)).transpose()?;
            value.map(|value| keys.seal(name, slot, &value)).transpose()
        };

        let (mut auth, mut in_auth) = (self.auth(name)?, 0);
        for (slot, sealed) in auth.sealed_mut() {
            if let Some(new) = again(&slot, sealed, &|| self.in_auth_file(name, &slot))? {
                (*sealed, in_auth) = (new, in_auth + 1);
            }
        }
        let (text, mut env, mut in_env) = (self.text(name, Document::Env)?, None, 0);
        if text.as_str().contains(SEALED) {
            let mut file = EnvFile::parse(text)?;
            for (index, sealed) in sealed_lines(&file).collect::<Vec<_>>() {
                let (entry, path) = (&file.entries[index], file.text.origin().display());
                let what = || format!("{path}:{}: {}", entry.line, entry.name);
                if let Some(new) = again(&entry.name, &sealed, &what)? {
                    file.rewrite(index, &new.to_string());
                    in_env += 1;
                }
            }
            env = file.edited()?;
        }
        let auth = (in_auth > 0).then_some(Change::Auth(&auth));
        transaction.commit(&env.iter().map(Change::Env).chain(auth).collect::<Vec<_>>())?;
        let mut in_files = 0;
        for (path, sealed) in self.sealed_files(name)? {
            if sealed.key() != keys.id() && keys.has(sealed.key()) {
                self.write_file(
                    &mut *transaction,
                    name,
                    &path,
                    &self.open_file(name, &path).0?,
                    false,
                )?;
                in_files += 1;
            }
        }
        Ok(in_auth + in_env + in_files)
    }
}

fn sealed_lines(env: &EnvFile) -> impl Iterator<Item = (usize, Sealed)> {
    let sealed =
        env.entries.iter().enumerate().filter(|(_, entry)| Form::of_entry(entry) == Form::Sealed);
    sealed.filter_map(|(index, entry)| Some((index, entry.value.expose_str()?.parse().ok()?)))
}
