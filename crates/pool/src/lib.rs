//! Credential pools: the interchangeable keys that a profile has for one provider.
//!
//! A [`Roster`] is a pool as it stands, worked out from the profile on each read. A [`Pool`] leases
//! its keys to a program that runs for long, and [`Pools`] has what an operator does to them.
#![forbid(unsafe_code)]

mod error;
mod health;
mod lease;
pub mod login;
mod manage;
mod pick;
mod programs;
mod refresh;
mod removal;
mod replace;
mod roster;

pub use error::PoolError;
pub use health::{Answer, MAX_REST};
pub use keyfold_store::Fingerprint;
pub use lease::{Lease, Pool};
pub use manage::{Added, Pools, Shield};
pub use pick::Pick;
pub use removal::Removal;
pub use replace::Replacement;
pub use roster::{Member, Roster, Status};

/// Seconds since 1970.
pub fn now() -> u64 {
    since_1970().as_secs()
}

/// The same, more finely.
pub fn since_1970() -> std::time::Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}
