//! Turns the global options and the environment into a broker and a profile.

use keyfold_broker::{Broker, Home, ProfileName, StoreError, process_env};

use crate::{
    args::{Global, Named},
    error::CliError,
};

/// This very program, even once an upgrade has replaced its file.
pub(crate) fn launcher() -> std::path::PathBuf {
    "/proc/self/exe".into()
}

#[derive(Clone)]
pub(crate) struct Context(Global);

impl Context {
    pub(crate) fn new(global: Global) -> Self {
        Self(global)
    }

    pub(crate) fn home(&self) -> Result<Home, StoreError> {
        self.0.home.clone().map_or_else(Home::locate, |root| Ok(Home::at(root)))
    }

    pub(crate) fn broker(&self) -> Result<Broker, CliError> {
        let broker = Broker::open(self.home()?)?
            .called_by("cli")
            .deferring_signals()
            .launching_with(&launcher());
        // A working folder that has been deleted is in no linked folder.
        Ok(match std::env::current_dir() {
            Ok(folder) => broker.working_in(folder),
            Err(_) => broker,
        })
    }

    /// The profile given with `-p`.
    pub(crate) fn flagged(&self) -> Result<Option<ProfileName>, CliError> {
        Ok(self.0.profile.as_deref().map(str::parse).transpose()?)
    }

    /// The profile given with `-p`, else by `$KEYFOLD_PROFILE`.
    pub(crate) fn chosen(&self) -> Result<Option<ProfileName>, CliError> {
        match process_env::var("KEYFOLD_PROFILE") {
            Some(name) if self.0.profile.is_none() && !name.is_empty() => {
                Ok(Some(name.to_string_lossy().parse()?))
            }
            _ => self.flagged(),
        }
    }

    /// The chosen profile, else that of the linked folder that we are in.
    pub(crate) fn profile(&self, broker: &Broker) -> Result<ProfileName, CliError> {
        self.profile_if_any(broker)?.ok_or(CliError::NoProfile)
    }

    pub(crate) fn profile_if_any(&self, broker: &Broker) -> Result<Option<ProfileName>, CliError> {
        self.chosen()?.map_or_else(|| Ok(broker.linked_profile()?), |name| Ok(Some(name)))
    }

    /// The profile that is named on the command line itself.
    pub(crate) fn named(&self, named: &Named) -> Result<Option<ProfileName>, CliError> {
        match (named.name.as_deref().map(str::parse).transpose()?, self.flagged()?) {
            (Some(a), Some(b)) if a != b => Err(CliError::TwoProfiles),
            (a, b) => Ok(a.or(b)),
        }
    }
}
