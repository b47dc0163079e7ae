//! Turns the global options and the environment into a broker and a profile.

use keyfold_broker::{Broker, Home, ProfileName, StoreError, process_env};

use crate::{
    args::{Global, Named},
    error::CliError,
};

pub(crate) struct Context(Global);

impl Context {
    pub(crate) fn new(global: Global) -> Self {
        Self(global)
    }

    pub(crate) fn home(&self) -> Result<Home, StoreError> {
        self.0.home.clone().map_or_else(Home::locate, |root| Ok(Home::at(root)))
    }

    pub(crate) fn broker(&self) -> Result<Broker, CliError> {
        let broker = Broker::open(self.home()?)?.called_by("cli").deferring_signals();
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
        match self.chosen()? {
            Some(name) => Ok(name),
            None => broker.linked_profile()?.ok_or(CliError::NoProfile),
        }
    }

    /// The profile that is named on the command line itself.
    pub(crate) fn named(&self, named: &Named) -> Result<Option<ProfileName>, CliError> {
        match (named.name.as_deref().map(str::parse).transpose()?, self.flagged()?) {
            (Some(a), Some(b)) if a != b => Err(CliError::TwoProfiles),
            (a, b) => Ok(a.or(b)),
        }
    }
}
