//! The `keyfold` binary as its users meet it.
#![allow(clippy::unwrap_used)]

mod audit;
mod bad_input;
mod manual;
mod profiles;
mod redact;
mod run;
mod signals;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
