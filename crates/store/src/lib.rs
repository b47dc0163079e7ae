//! The keyfold home: profiles, settings and links to project folders.
#![forbid(unsafe_code)]

mod error;
pub mod files;
mod home;
mod links;
mod profile;
mod settings;

pub use error::StoreError;
pub use home::Home;
pub use links::Link;
pub use profile::{Access, StoredProfile, Variable};
pub use settings::{Glob, Policy, Settings};
