//! One change to one profile, made under its lock.

use std::collections::BTreeMap;

use keyfold_core::{ProfileName, Secret, dotenv};
use zeroize::Zeroizing;

use crate::{
    AuthFile, Change, Entry, Fingerprint, Form, Identity, Policy, Profiles, Reference, StoreError,
    StoredProfile, Text, Tokens, Transaction, Wanted,
    auth_file::IMPORTED,
    profiles::Documents,
    seal::{self, Keys},
    settings,
};

/// For each thing that an import brought in, the fingerprint that it had there.
pub type Imported = BTreeMap<String, Fingerprint>;

/// A profile that nobody else can write. Nothing is stored before [`commit`](Self::commit).
#[derive(Debug)]
pub struct Edit<'a> {
    profiles: &'a Profiles,
    transaction: Box<dyn Transaction>,
    documents: Documents,
    /// What `auth.json` is to become.
    pub auth: AuthFile,
    policy: Option<Text>,
    /// Read under the profile's lock, so that a rotation cannot pass by what they seal.
    keys: Option<Keys>,
}

impl<'a> Edit<'a> {
    pub(crate) fn new(
        profiles: &'a Profiles,
        transaction: Box<dyn Transaction>,
        documents: Documents,
    ) -> Self {
        let auth = documents.auth.clone();
        Self { profiles, transaction, documents, auth, policy: None, keys: None }
    }

    /// The profile's name.
    pub fn name(&self) -> &ProfileName {
        &self.documents.name
    }

    /// Its policy before this edit, with the defaults filled in.
    pub fn policy(&self) -> &Policy {
        &self.documents.policy
    }

    /// Its `profile.toml` before this edit.
    pub fn policy_text(&self) -> &Text {
        &self.documents.policy_text
    }

    /// The profile before this edit. Its own variables come first, and their indices are the ones
    /// that [`rewrite`](Self::rewrite) and [`remove`](Self::remove) take.
    ///
    /// # Errors
    ///
    /// As [`Profiles::survey`].
    pub fn load(&self, wanted: Wanted<'_>) -> Result<StoredProfile, StoreError> {
        self.profiles.open(&self.documents, wanted, false)
    }

    /// The comments of its own `.env`, each with its place. An old key often lingers in one.
    pub fn comments(&self) -> impl Iterator<Item = (String, Secret)> {
        let env = &self.documents.env;
        env.comments()
            .map(|(line, text)| (format!("{}:{line}", env.text.origin().display()), text.into()))
    }

    /// Sets a variable in the profile's own `.env`. `form` says what `value` is to be stored as.
    ///
    /// # Errors
    ///
    /// If the name or the value cannot be in a `.env`, or the master key cannot be had.
    pub fn set(&mut self, name: &str, value: &Secret, form: Form) -> Result<(), StoreError> {
        let written = self.written(name, value, form)?;
        self.documents.env.set(name, &written);
        Ok(())
    }

    /// Gives one line of the profile's own `.env` a sealed value.
    ///
    /// # Errors
    ///
    /// As [`set`](Self::set).
    pub fn rewrite(&mut self, index: usize, value: &Secret) -> Result<(), StoreError> {
        let name = self.documents.env.entries[index].name.clone();
        let written = self.written(&name, value, Form::Sealed)?;
        self.documents.env.rewrite(index, &written);
        Ok(())
    }

    /// Drops the lines of the profile's own `.env` that `doomed` picks by index and name, and
    /// returns where they were.
    ///
    /// # Errors
    ///
    /// If a line that stays uses one of them.
    pub fn remove(
        &mut self,
        doomed: impl Fn(usize, &str) -> bool,
    ) -> Result<Vec<String>, StoreError> {
        let env = &mut self.documents.env;
        let picked: Vec<_> =
            (0..).zip(&env.entries).map(|(at, entry)| doomed(at, &entry.name)).collect();
        let lines = env.remove(|index| picked[index])?;
        Ok(lines
            .into_iter()
            .map(|line| format!("{}:{line}", env.text.origin().display()))
            .collect())
    }

    /// Puts a credential through the sanitiser, and then in the place of the entry with its id or
    /// at the end of its pool.
    ///
    /// # Errors
    ///
    /// If it is to be sealed and the master key cannot be had.
    pub fn put(&mut self, identity: Identity, tokens: &Tokens) -> Result<(), StoreError> {
        self.store(identity, tokens, false)
    }

    /// As [`put`](Self::put), for the refreshed tokens of a login. It stays known by its first.
    ///
    /// # Errors
    ///
    /// As [`put`](Self::put).
    pub fn renew(&mut self, identity: Identity, tokens: &Tokens) -> Result<(), StoreError> {
        self.store(identity, tokens, true)
    }

    fn store(
        &mut self,
        identity: Identity,
        tokens: &Tokens,
        renews: bool,
    ) -> Result<(), StoreError> {
        let index = self.auth.entries.iter().position(|entry| entry.identity().is(&identity));
        let earlier = index.filter(|_| renews).map(|at| self.auth.entries[at].clone());
        let name = self.name().clone();
        let entry = Entry::sanitise(&name, identity, tokens, earlier.as_ref(), || self.keys())?;
        match index {
            Some(index) => self.auth.entries[index] = entry,
            None => self.auth.entries.push(entry),
        }
        Ok(())
    }

    /// The tokens that `auth.json` keeps for an entry.
    ///
    /// # Errors
    ///
    /// If they do not open.
    pub fn tokens(&self, identity: &Identity) -> Result<Option<Tokens>, StoreError> {
        let entry = self.auth.entries.iter().find(|entry| entry.identity().is(identity));
        entry.map_or(Ok(None), |entry| self.profiles.open_entry(self.name(), entry))
    }

    /// An id for a new entry.
    ///
    /// # Errors
    ///
    /// If the system has no random numbers.
    pub fn new_id(&self) -> Result<String, StoreError> {
        loop {
            // It starts with a letter, so that it is never taken for an index.
            let id = format!("{:08x}", u32::from_ne_bytes(seal::random()?) | 0xc000_0000);
            if self.auth.entries.iter().all(|entry| entry.identity().id != id) {
                return Ok(id);
            }
        }
    }

    /// What one of the profile's credential files holds, if it can be read.
    pub fn file(&self, path: &crate::FilePath) -> Option<Secret> {
        self.profiles.open_file(self.name(), path).0.ok()
    }

    /// Stores a credential file. It does not wait for the commit.
    ///
    /// # Errors
    ///
    /// As [`Profiles::put_file`].
    pub fn put_file(
        &mut self,
        path: &crate::FilePath,
        content: &Secret,
        plain: bool,
    ) -> Result<(), StoreError> {
        self.profiles.write_file(&mut *self.transaction, &self.documents.name, path, content, plain)
    }

    /// Replaces `profile.toml`, and keeps its line endings.
    ///
    /// # Errors
    ///
    /// If `text` is not a valid policy.
    pub fn set_policy(&mut self, text: &str) -> Result<(), StoreError> {
        let old = self.policy_text();
        let ending = if old.as_str().contains("\r\n") { "\r\n" } else { "\n" };
        let text: String = text.lines().flat_map(|line| [line, ending]).collect();
        let text = old.spliced(&[(0..old.as_str().len(), &text)])?;
        settings::parse::<Policy>(&text)?;
        self.policy = Some(text);
        Ok(())
    }

    /// What earlier imports brought in.
    ///
    /// # Errors
    ///
    /// If the record does not open.
    pub fn imported(&self) -> Result<Imported, StoreError> {
        let Some(sealed) = &self.auth.imported else { return Ok(Imported::new()) };
        let what = || self.profiles.in_auth_file(self.name(), IMPORTED);
        let json = self.profiles.unseal(self.name(), IMPORTED, sealed, &what)?;
        serde_json::from_slice(json.expose()).map_err(|_| StoreError::DamagedSeal { what: what() })
    }

    /// Replaces that record. It is sealed, since a weak password can be guessed from a fingerprint.
    ///
    /// # Errors
    ///
    /// If the master key cannot be had.
    pub fn set_imported(&mut self, imported: &Imported) -> Result<(), StoreError> {
        if self.imported()? != *imported {
            let json = serde_json::to_vec(imported).expect("it has only strings");
            let name = self.name().clone();
            self.auth.imported = Some(self.keys()?.seal(&name, IMPORTED, &json.into())?);
        }
        Ok(())
    }

    /// Writes `auth.json` as it is, and reads the master key, to learn that a later commit can work.
    ///
    /// # Errors
    ///
    /// If either fails.
    pub fn rehearse(mut self) -> Result<(), StoreError> {
        self.keys()?;
        self.transaction.commit(&[Change::Auth(&self.auth)])
    }

    /// Stores what has changed. If a crash comes between two files, a removal's suppression is
    /// already in force, and the record of an import never claims more than was stored.
    ///
    /// # Errors
    ///
    /// If it cannot be written; nothing is then changed.
    pub fn commit(mut self) -> Result<(), StoreError> {
        let env = self.documents.env.edited()?;
        let mut changes: Vec<_> = env.iter().map(Change::Env).collect();
        changes.extend(self.policy.iter().map(Change::Policy));
        if self.auth != self.documents.auth {
            let imports = self.auth.imported != self.documents.auth.imported;
            changes.insert(if imports { changes.len() } else { 0 }, Change::Auth(&self.auth));
        }
        if !changes.is_empty() {
            self.transaction.commit(&changes)?;
            Profiles::count_commit();
        }
        Ok(())
    }

    fn keys(&mut self) -> Result<&Keys, StoreError> {
        let keys = self.keys.take().map_or_else(|| self.profiles.sealing_keys(), Ok)?;
        Ok(self.keys.insert(keys))
    }

    /// What the line of a variable is to say.
    fn written(
        &mut self,
        name: &str,
        value: &Secret,
        form: Form,
    ) -> Result<Zeroizing<String>, StoreError> {
        if !dotenv::is_variable_name(name) {
            return Err(StoreError::BadName);
        }
        let text = value.expose_str().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| StoreError::BadValue { name: name.into() })?;
        match (form, Form::of(value.expose())) {
            (Form::Sealed, _) => {
                let profile = self.name().clone();
                return Ok(self.keys()?.seal(&profile, name, value)?.to_string().into());
            }
            (Form::Plain, Form::Plain) => {}
            (Form::Reference, Form::Reference) => {
                let parsed = Reference::parse(value, self.policy());
                parsed.map_err(|error| StoreError::Reference { what: name.into(), error })?;
            }
            _ => return Err(StoreError::Reserved { name: name.into() }),
        }
        Ok(text.to_owned().into())
    }
}
