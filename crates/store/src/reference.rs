//! `ref+...` values, which name a secret that is kept elsewhere.

use std::{path::Path, sync::Arc, time::Instant};

use keyfold_core::Secret;

use crate::{HelperError, KeyringError, KeyringItem, Policy, VaultError, master, vault::Vault};

const KEYRING: &str = "ref+keyring://";
const COMMAND: &str = "ref+cmd://";
const VAULT: &str = "ref+vault://";

/// A reference that the profile's policy allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// An item of the OS keyring.
    Keyring(KeyringItem),
    /// The output of one of the policy's `[commands]`.
    Command(String),
    /// A field of a secret in Vault or OpenBao.
    Vault {
        /// `MOUNT/PATH`.
        path: String,
        /// The field.
        field: String,
    },
}

/// Why a reference gives no value. A tenant may have written it, so it is not quoted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum ReferenceError {
    #[error(
        "it is malformed\nhint: write ref+keyring://SERVICE/USER or ref+vault://MOUNT/PATH#FIELD, with no `.` or `..` part"
    )]
    Malformed,
    #[error(
        "`refs` does not allow that keyring item\nhint: add it in profile.toml, as in refs = \
         [\"keyring://SERVICE/*\"]"
    )]
    NotAllowed,
    #[error("it names a master key, which no profile may read\nhint: name another item")]
    MasterKey,
    #[error(
        "profile.toml defines no such command\nhint: add [commands.NAME] with argv = [\"program\", \
         \"argument\"]"
    )]
    UnknownCommand,
    #[error(
        "`refs` does not allow that path in Vault\nhint: add it in profile.toml, as in refs = \
         [\"vault://MOUNT/FOLDER/*\"]"
    )]
    PathNotAllowed,
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error("the OS keyring has no such item\nhint: check its service and user")]
    NoItem,
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    #[error(
        "the command \"{name}\" {error}\nhint: run it by hand to see why, and list the variables \
         that it needs under its `env`"
    )]
    Helper { name: String, error: HelperError },
    #[error(
        "it gave an empty value\nhint: check that the item is filled in and its vault unlocked"
    )]
    Empty,
    #[error("it gave bytes that are not text\nhint: store the value as base64")]
    NotText,
}

impl Reference {
    /// Whether `value` is written as a reference, valid or not.
    pub fn is_meant(value: &[u8]) -> bool {
        [KEYRING, COMMAND, VAULT].iter().any(|start| value.starts_with(start.as_bytes()))
    }

    /// Reads one that [is meant](Self::is_meant).
    ///
    /// # Errors
    ///
    /// If it is malformed, or `policy` does not allow it.
    pub fn parse(value: &Secret, policy: &Policy) -> Result<Self, ReferenceError> {
        let text = value.expose_str().ok_or(ReferenceError::Malformed)?;
        if let Some(name) = text.strip_prefix(COMMAND) {
            policy.command(name).ok_or(ReferenceError::UnknownCommand)?;
            return Ok(Self::Command(name.into()));
        }
        // Nothing is decoded or collapsed, so what `refs` sees is exactly what is looked up.
        let odd = |part: &str| matches!(part, "" | "." | "..") || part.contains(char::is_control);
        if let Some(rest) = text.strip_prefix(VAULT) {
            // A proxy in front of Vault might decode an escape, or take a backslash for a slash.
            let is_plain =
                |path: &str| !path.split('/').any(odd) && !path.contains(['%', '\\', '?', ';']);
            let parts = rest
                .split_once('#')
                .filter(|(path, field)| path.contains('/') && is_plain(path) && !odd(field));
            let (path, field) = parts.ok_or(ReferenceError::Malformed)?;
            // A field is the tenant's text, and must not stand in for a part of the path.
            let is_allowed = policy.allows_field(&format!("vault://{path}"), field);
            return is_allowed
                .then(|| Self::Vault { path: path.into(), field: field.into() })
                .ok_or(ReferenceError::PathNotAllowed);
        }
        let path = text.strip_prefix(KEYRING).ok_or(ReferenceError::Malformed)?;
        let parts = path.split_once('/').filter(|_| !path.split('/').any(odd));
        let (service, user) = parts.ok_or(ReferenceError::Malformed)?;
        if service.trim().eq_ignore_ascii_case(master::SERVICE) {
            return Err(ReferenceError::MasterKey);
        }
        let item = KeyringItem { service: service.into(), user: user.into() };
        policy
            .allows(&item.to_string())
            .then_some(Self::Keyring(item))
            .ok_or(ReferenceError::NotAllowed)
    }

    /// Fetches the value, and says when it is to be fetched again if that is known. A command starts in `folder`.
    pub(crate) fn resolve(
        &self,
        policy: &Policy,
        folder: &Path,
        vault: &Arc<Vault>,
    ) -> Result<(Secret, Option<Instant>), ReferenceError> {
        let mut expires = None;
        let value = match self {
            Self::Keyring(item) => {
                let value = item.get()?.ok_or(ReferenceError::NoItem)?;
                crate::without_line_ending(value.expose()).into()
            }
            Self::Command(name) => {
                let helper = policy.command(name).ok_or(ReferenceError::UnknownCommand)?;
                let failed = |error| ReferenceError::Helper { name: name.clone(), error };
                helper.run(folder).map_err(failed)?
            }
            Self::Vault { path, field } => {
                let (value, until) = vault.read(path, field)?;
                expires = Some(until);
                value
            }
        };
        match value.expose_str() {
            Some(text) if text.trim().is_empty() => Err(ReferenceError::Empty),
            Some(text) if !text.contains('\0') => Ok((value, expires)),
            _ => Err(ReferenceError::NotText),
        }
    }
}
