//! The keyfold library. A [`Broker`] gives each profile its scope, runs commands with its values,
//! cleans their output and writes the audit log. Every front end goes through it.
//!
//! ```no_run
//! use keyfold_broker::{Broker, Home, get_secret};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::open(Home::locate()?)?.multiplexed();
//! let scope = broker.scope(&"acme".parse()?)?;
//! let key = scope.run(async { get_secret("OPENAI_API_KEY") }).await?;
//! # Ok(()) }
//! ```
//!
//! A [`Secret`] cannot end up in JSON by accident:
//!
//! ```compile_fail,E0277
//! serde_json::to_string(&keyfold_broker::Secret::from("fake"));
//! ```
#![forbid(unsafe_code)]

mod admin;
pub mod audit;
mod auth;
mod broker;
mod chain;
mod command;
mod consign;
mod credentials;
mod doctor;
mod error;
mod filter;
mod import;
mod json;
mod masking;
mod messages;
mod outbound;
mod place;
mod profile;
mod relay;
mod rows;
mod run;
mod secrets;
pub mod tenants;
mod tokens;
mod warden;

pub use auth::PoolStatus;
pub use broker::Broker;
pub use chain::{
    Alert, Approver, Assessment, Chain, Change, Decision, InstallError, Installed, PendingRow,
    PendingView, Refusal, Scan, Write, Written,
};
pub use command::{Command, quote};
pub use consign::Consignment;
pub use credentials::{FileRow, SkillError, register_file, register_skill, skill_files};
pub use doctor::{Check, Health, doctor};
pub use error::BrokerError;
pub use filter::Filter;
pub use import::{ImportError, ImportOptions, ImportReport};
pub use json::{count_values, withheld};
pub use keyfold_core::{
    InvalidProfileName, ProfileName, Scope, Secret, UnscopedSecretError, dotenv::is_variable_name,
    get_secret, process_env, spawn, spawn_blocking, spawn_thread,
};
pub use keyfold_egress as egress;
pub use keyfold_guard as guard;
pub use keyfold_net::{self as net, Endpoint};
pub use keyfold_pool as pool;
pub use keyfold_redact as redact;
pub use keyfold_sandbox::{
    Attach, CredentialFile, Exit, Interrupt, LaunchError, conceal_process,
    local::serve_as_launcher, remote, same_file, widen_pipe,
};
pub use keyfold_store::{
    Database, DatabaseError, Digest, FilePath, Fingerprint, Form, GatewaySettings, Glob, Grant,
    Home, KeyPlace, KeyStatus, Limits, Link, MAX_FILE, Migration, Note, PendingError, Policy,
    ProviderId, RandomId, Role, Rotation, Settings, Shelf, StoreError, Suppression, Text, Tls,
    Token, TokenDigest, UnknownProvider, Watch, Webhook, files, without_line_ending,
};
pub use masking::Masking;
pub use outbound::BindingRow;
pub use profile::{Listed, Outline, Profile};
pub use relay::{Outcome, Stop};
pub use rows::{EntryRow, TokenRow, time};
pub use run::{Admitted, Request};
pub use secrets::Changed;
pub use warden::{Reach, Ruling, ToolCall, Warden, Wardens};

/// Takes a lock whose content no panic can leave half changed.
pub fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
