//! Secrets, profile names, the `.env` grammar and task-local scopes.
//!
//! Scopes are behind the `scope` feature, which brings in `tokio`.
#![forbid(unsafe_code)]

pub mod dotenv;
mod name;
pub mod process_env;
#[cfg(feature = "scope")]
mod scope;
mod secret;

pub use name::{InvalidProfileName, ProfileName};
#[cfg(feature = "scope")]
pub use scope::{
    Scope, UnscopedSecretError, enable_multiplexing, get_secret, is_multiplexing, spawn,
    spawn_blocking, spawn_thread,
};
pub use secret::Secret;
