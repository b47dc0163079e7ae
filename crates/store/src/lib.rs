//! The keyfold home: profiles and their settings, references, sealing and the sanitiser.
//!
//! A [`Store`] keeps each profile's documents. [`Profiles`] reads them with the master key, and
//! changes them through an [`Edit`].
#![forbid(unsafe_code)]

mod approvals;
mod auth_file;
mod beneath;
mod content;
mod credential_files;
mod edit;
mod egress;
mod env_file;
mod error;
mod file_store;
pub mod files;
mod fingerprint;
mod freshness;
mod gateway;
mod helper;
mod home;
mod identity;
mod keyring;
mod limits;
mod links;
mod master;
mod pending;
mod policy;
mod postgres;
mod profile;
mod profiles;
mod provider;
mod reference;
mod removed;
mod rotation;
mod sandboxes;
mod sanitise;
mod seal;
mod settings;
mod source;
mod staged;
mod store;
mod text;
mod tokens;
mod vault;
mod watch;

pub use approvals::{Approvals, Grant, Grants, Mode, Reviewer};
pub use auth_file::{AuthFile, Health, Suppression};
pub use content::{ContentPolicy, Digest};
pub use credential_files::{Declared, FilePath, FileProblem, MAX_FILE, StoredFile};
pub use edit::{Edit, Imported};
pub use egress::{Egress, Header, ListFiles};
pub use env_file::Form;
pub use error::StoreError;
pub use file_store::FileStore;
pub use files::Access;
pub use fingerprint::Fingerprint;
pub use freshness::{Freshness, REREAD};
pub use gateway::{GatewaySettings, Tls, Webhook};
pub use helper::{Helper, HelperError, without_line_ending};
pub use home::Home;
pub use identity::RandomId;
pub use keyring::{KeyringError, KeyringItem};
pub use limits::Limits;
pub use links::Link;
pub use master::{KeyPlace, KeyStatus};
pub use pending::{Pending, PendingError, Shelf};
pub use policy::{Glob, HookPolicy, Policy, PoolPolicy, Strategy, parse_base_url};
pub use postgres::{Database, DatabaseError, DatabaseSettings, Migration, Note};
pub use profile::{StoredProfile, Variable, Wanted};
pub use profiles::Profiles;
pub use provider::{Login, PROVIDERS, Provider, ProviderId, UnknownProvider};
pub use reference::{Reference, ReferenceError};
pub use removed::{Removed, holds};
pub use rotation::Rotation;
pub use sandboxes::{Kind, Sandbox, SandboxSettings};
pub use sanitise::{Entry, Identity, Tokens};
pub use settings::{ScannerSettings, Settings};
pub use source::{Program, Source};
pub use store::{Area, Book, Change, Document, Item, Job, Picks, Records, Store, Transaction};
pub use text::Text;
pub use tokens::{Role, Token, TokenDigest};
pub use vault::{VaultError, VaultSettings};
pub use watch::{Watch, Watching};

/// Sends serde through a type's `FromStr` and `Display`, so that stored text gets the same check.
macro_rules! text_conversions {
    ($name:ty) => {
        impl TryFrom<String> for $name {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}
use text_conversions;
