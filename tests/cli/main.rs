//! The `keyfold` binary as its users meet it.
#![allow(clippy::unwrap_used)]

mod audit;
mod bad_input;
mod durability;
mod import;
mod logins;
mod manual;
mod pools;
mod profiles;
mod redact;
mod references;
mod removal;
mod run;
mod sealing;
mod signals;
mod stores;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
mod token_server;
