use std::path::{Path, PathBuf};

use keyfold_core::{ProfileName, Scope, Secret};
use keyfold_store::{Access, Home, Link, Settings};

use crate::{
    BrokerError, Profile,
    audit::{AuditLog, Record},
};

/// The one way to a home's secrets. Its settings are frozen when it is opened; a profile is read
/// afresh for each call.
#[derive(Clone, Debug)]
pub struct Broker {
    pub(crate) home: Home,
    settings: Settings,
    audit: AuditLog,
    caller: String,
    working_folder: Option<PathBuf>,
}

impl Broker {
    /// Opens `home`, which need not exist yet.
    ///
    /// # Errors
    ///
    /// If its `keyfold.toml` is not valid.
    pub fn open(home: Home) -> Result<Self, BrokerError> {
        let settings = home.settings()?;
        let audit = AuditLog::new(home.state().join("audit"), settings.audit_rotate_bytes());
        Ok(Self { home, settings, audit, caller: "library".into(), working_folder: None })
    }

    /// Declares that this process serves many tenants. From now on, in the whole process, a secret
    /// read outside a scope is an error and a `.env` must be a regular file.
    #[must_use]
    pub fn multiplexed(self) -> Self {
        keyfold_core::enable_multiplexing();
        self
    }

    /// Names the front end in audit records.
    #[must_use]
    pub fn called_by(self, caller: &str) -> Self {
        Self { caller: caller.into(), ..self }
    }

    /// Says where the caller works, as a resolved path. That picks among linked project folders.
    #[must_use]
    pub fn working_in(self, folder: PathBuf) -> Self {
        Self { working_folder: Some(folder), ..self }
    }

    /// The home.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The audit log.
    pub fn audit(&self) -> &AuditLog {
        &self.audit
    }

    /// The profile of the linked folder that holds the working folder, if there is one.
    ///
    /// # Errors
    ///
    /// If the links cannot be read.
    pub fn linked_profile(&self) -> Result<Option<ProfileName>, BrokerError> {
        let links = self.home.links()?;
        let link = self.working_folder.as_deref().and_then(|folder| Link::holding(&links, folder));
        Ok(link.and_then(|link| link.profile.parse().ok()))
    }

    /// Loads a profile.
    ///
    /// # Errors
    ///
    /// If there is none of that name, or one of its files is not valid.
    pub fn profile(&self, name: &ProfileName) -> Result<Profile, BrokerError> {
        self.profile_in(name, None)
    }

    pub(crate) fn profile_in(
        &self,
        name: &ProfileName,
        folder: Option<&Path>,
    ) -> Result<Profile, BrokerError> {
        let access = if keyfold_core::is_multiplexing() { Access::Shared } else { Access::Owner };
        let folder = folder.or(self.working_folder.as_deref());
        Ok(Profile(self.home.load(name, &self.settings, access, folder)?))
    }

    /// A profile's values, to run code in.
    ///
    /// # Errors
    ///
    /// If the profile does not load or is suspended, or the audit record cannot be written.
    pub fn scope(&self, name: &ProfileName) -> Result<Scope, BrokerError> {
        let profile = self.profile(name)?;
        self.release(&profile, &self.record(name, "scope"))?;
        Ok(profile.scope())
    }

    /// One of a profile's own values.
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope), and if the profile has no such variable.
    pub fn secret(&self, name: &ProfileName, variable: &str) -> Result<Secret, BrokerError> {
        let profile = self.profile(name)?;
        let found = profile.active().find(|candidate| candidate.name == variable);
        // What was asked for may be a value pasted in place of a name.
        let shown = || profile.redactor().redact_command(variable.as_bytes());
        let subject = found.map_or_else(shown, |found| found.name.clone());
        let record = Record { subject: Some(subject.clone()), ..self.record(name, "secret.get") };
        let Some(found) = found else {
            return Err(self.refuse(
                record,
                BrokerError::UnknownSecret { profile: name.clone(), name: subject },
            ));
        };
        self.release(&profile, &record)?;
        Ok(found.value.clone())
    }

    pub(crate) fn record(&self, profile: &ProfileName, action: &str) -> Record {
        Record::new(profile, &self.caller, action)
    }

    /// Decides whether a profile's values may be handed out, and records that before they are.
    pub(crate) fn release(&self, profile: &Profile, record: &Record) -> Result<(), BrokerError> {
        if profile.is_suspended() {
            return Err(self.refuse(record.clone(), BrokerError::Suspended(profile.name().clone())));
        }
        self.audit.append(record)
    }

    fn refuse(&self, record: Record, cause: BrokerError) -> BrokerError {
        let denied = Record { verdict: "deny".into(), error: Some(cause.code().into()), ..record };
        self.audit.append(&denied).err().unwrap_or(cause)
    }
}
