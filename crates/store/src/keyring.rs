//! The OS keyring: the Secret Service, or the Keychain on macOS.

use std::{fmt, sync::mpsc, time::Duration};

#[cfg(target_os = "macos")]
use apple_native_keyring_store::keychain::Store;
use keyfold_core::Secret;
use keyring_core::{Entry, Error, api::CredentialStoreApi};
#[cfg(not(target_os = "macos"))]
use zbus_secret_service_keyring_store::Store;

/// Long enough for a person to answer the keyring's prompt.
const PATIENCE: Duration = Duration::from_secs(60);

/// One item's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyringItem {
    /// Its `service` attribute.
    pub service: String,
    /// Its `username` attribute.
    pub user: String,
}

/// Why the keyring did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum KeyringError {
    #[error("the OS keyring is locked\nhint: unlock it, and try again")]
    Locked,
    #[error(
        "the OS keyring did not answer within a minute\nhint: see whether it waits to be unlocked"
    )]
    TimedOut,
    #[error("the OS keyring has several items of that name\nhint: remove all but one")]
    Ambiguous,
    #[error(
        "the OS keyring cannot be used: {0}\nhint: on Linux it needs a Secret Service, such as \
         gnome-keyring, on the session's D-Bus"
    )]
    Unavailable(String),
}

impl KeyringItem {
    /// Its value, if there is such an item.
    ///
    /// # Errors
    ///
    /// If the keyring is locked or cannot be reached.
    pub fn get(&self) -> Result<Option<Secret>, KeyringError> {
        self.call(|entry| entry.get_secret().map(Secret::from))
    }

    /// Sets its value.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    pub fn set(&self, value: Secret) -> Result<(), KeyringError> {
        let set = self.call(move |entry| entry.set_secret(value.expose()))?;
        set.ok_or_else(|| KeyringError::Unavailable("it has no default collection".into()))
    }

    /// Removes it, if it is there.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    pub fn delete(&self) -> Result<(), KeyringError> {
        self.call(Entry::delete_credential).map(drop)
    }

    /// The keyring's calls have no time limit of their own, so they get a thread.
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Entry) -> Result<T, Error> + Send + 'static,
    ) -> Result<Option<T>, KeyringError> {
        let (Self { service, user }, (sender, receiver)) = (self.clone(), mpsc::channel());
        keyfold_core::spawn_thread(move || {
            let entry = Store::new().and_then(|store| store.build(&service, &user, None));
            drop(sender.send(entry.and_then(|entry| work(&entry))));
        });
        match receiver.recv_timeout(PATIENCE).map_err(|_| KeyringError::TimedOut)? {
            Ok(value) => Ok(Some(value)),
            Err(Error::NoEntry) => Ok(None),
            Err(Error::NoStorageAccess(_)) => Err(KeyringError::Locked),
            Err(Error::Ambiguous(_)) => Err(KeyringError::Ambiguous),
            Err(Error::PlatformFailure(cause)) => Err(KeyringError::Unavailable(cause.to_string())),
            Err(other) => Err(KeyringError::Unavailable(other.to_string())),
        }
    }
}

impl fmt::Display for KeyringItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "keyring://{}/{}", self.service, self.user)
    }
}
