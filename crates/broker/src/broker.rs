use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use keyfold_core::{ProfileName, Scope};
use keyfold_egress::Proxy;
use keyfold_store::{Database, Home, Link, Profiles, Settings};

use crate::{
    BrokerError, Outline, Profile,
    audit::{AuditLog, Record},
    chain::Scanner,
    outbound::Outbound,
};

/// The one way to a home's secrets. Its settings are frozen when it is opened; a profile is read
/// afresh for each call.
#[derive(Clone, Debug)]
pub struct Broker {
    pub(crate) home: Home,
    pub(crate) profiles: Profiles,
    pub(crate) audit: AuditLog,
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) outbound: Arc<Outbound>,
    settings: Arc<Settings>,
    pub(crate) launcher: Arc<Path>,
    caller: Arc<str>,
    token: Option<Arc<str>>,
    pub(crate) defers_signals: bool,
}

impl Broker {
    /// Opens `home`, which need not exist yet, and the database at `$KEYFOLD_DATABASE_URL` if that is set.
    ///
    /// # Errors
    ///
    /// If its `keyfold.toml` is not valid, or the database cannot be used.
    pub fn open(home: Home) -> Result<Self, BrokerError> {
        let settings = home.settings()?;
        let profiles = Profiles::locate(home.clone(), &settings)?;
        let audit = AuditLog::new(
            home.state().join("audit"),
            settings.audit_rotate_bytes(),
            profiles.database().cloned(),
        );
        Ok(Self {
            scanner: Scanner::new(settings.scanner.clone(), home.clone()).into(),
            outbound: Outbound::new(Proxy::default(), &settings).into(),
            settings: settings.into(),
            launcher: Path::new("keyfold").into(),
            token: None,
            home,
            profiles,
            audit,
            caller: "library".into(),
            defers_signals: false,
        })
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

    /// Names the gateway token that asks, by its id, in audit records.
    #[must_use]
    pub fn with_token(self, id: &str) -> Self {
        Self { token: Some(id.into()), ..self }
    }

    pub(crate) fn caller(&self) -> &str {
        &self.caller
    }

    pub(crate) fn without_token(self) -> Self {
        Self { token: None, ..self }
    }

    /// Names the program that starts local sandboxes: `keyfold` of this version, or one whose `main`
    /// begins with [`serve_as_launcher`](crate::serve_as_launcher). By default it is the `keyfold`
    /// on the `PATH`.
    #[must_use]
    pub fn launching_with(self, program: &Path) -> Self {
        Self { launcher: program.into(), ..self }
    }

    /// Sends commands' traffic through this proxy, which may have its own resolver, dialler and roots.
    #[must_use]
    pub fn through(self, proxy: Proxy) -> Self {
        Self { outbound: Outbound::new(proxy, &self.settings).into(), ..self }
    }

    /// Makes HUP, INT and TERM wait while a login is refreshed, since a token that is spent and not
    /// saved is lost. It is for a short-lived program with no signal handlers of its own.
    #[must_use]
    pub fn deferring_signals(self) -> Self {
        Self { defers_signals: true, ..self }
    }

    /// Says where the caller works, as a resolved path. That picks among linked project folders.
    #[must_use]
    pub fn working_in(self, folder: PathBuf) -> Self {
        Self { profiles: self.profiles.working_in(folder), ..self }
    }

    /// The home.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Its `keyfold.toml`, as it was when the broker was opened.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The database, if the profiles are in one.
    pub fn database(&self) -> Option<&Database> {
        self.profiles.database()
    }

    /// Checks that there is such a profile.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn require(&self, name: &ProfileName) -> Result<(), BrokerError> {
        Ok(self.profiles.require(name)?)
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
        let link = self.profiles.working_folder().and_then(|folder| Link::holding(&links, folder));
        let Some((link, name)) = link.and_then(|link| Some((link, link.profile.parse().ok()?)))
        else {
            return Ok(None);
        };
        Ok((self.database().is_none() || self.profiles.links(&name)?.contains(link))
            .then_some(name))
    }

    /// Loads a profile, and fetches its references.
    ///
    /// # Errors
    ///
    /// If there is none of that name, one of its files is not valid, or a value cannot be had.
    pub fn profile(&self, name: &ProfileName) -> Result<Profile, BrokerError> {
        self.with_files(self.profiles.load(name, &|_| true)?)
    }

    /// Loads a profile without fetching its references, so that it starts no program.
    ///
    /// # Errors
    ///
    /// As [`profile`](Self::profile).
    pub fn outline(&self, name: &ProfileName) -> Result<Outline, BrokerError> {
        Ok(Outline(self.profiles.load(name, &|_| false)?))
    }

    /// The names of all profiles, sorted.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn profile_names(&self) -> Result<Vec<ProfileName>, BrokerError> {
        Ok(self.profiles.store().profiles()?)
    }

    /// A profile's values and its pools' picks, to run code in.
    ///
    /// # Errors
    ///
    /// If the profile does not load or is suspended, or the audit record cannot be written.
    pub fn scope(&self, name: &ProfileName) -> Result<Scope, BrokerError> {
        let profile = self.profile(name)?;
        self.release(&profile, &self.record(name, "scope"))?;
        Ok(Scope::new(name.clone(), profile.values(&self.pools(name))?.set))
    }

    pub(crate) fn record(&self, profile: &ProfileName, action: &str) -> Record {
        self.record_in(profile.as_str(), action)
    }

    /// A record of something that concerns every profile. No profile can have its log's name.
    pub(crate) fn home_record(&self, action: &str) -> Record {
        self.record_in("_home", action)
    }

    fn record_in(&self, log: &str, action: &str) -> Record {
        Record {
            token: self.token.as_deref().map(Into::into),
            ..Record::new(log, &self.caller, action)
        }
    }

    /// Records a change that has been made.
    pub(crate) fn changed(
        &self,
        name: &ProfileName,
        action: &str,
        subject: Option<&str>,
    ) -> Result<(), BrokerError> {
        self.audit.append(&Record { subject: subject.map(Into::into), ..self.record(name, action) })
    }

    /// Decides whether a profile's values may be handed out, and records that before they are.
    pub(crate) fn release(&self, profile: &Outline, record: &Record) -> Result<(), BrokerError> {
        if profile.is_suspended() {
            return Err(self.refuse(record.clone(), BrokerError::Suspended(profile.name().clone())));
        }
        self.audit.append(record)
    }

    pub(crate) fn refuse(&self, record: Record, cause: BrokerError) -> BrokerError {
        let denied = Record { verdict: "deny".into(), error: Some(cause.code().into()), ..record };
        self.audit.append(&denied).err().unwrap_or(cause)
    }
}
