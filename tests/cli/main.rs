//! The `keyfold` binary as its users meet it.
#![allow(clippy::unwrap_used)]

mod approvals;
mod audit;
mod bad_input;
mod check;
#[cfg(target_os = "linux")]
mod concealment;
mod content;
mod durability;
#[cfg(target_os = "linux")]
mod egress;
mod files;
#[cfg(target_os = "linux")]
mod formats;
#[cfg(target_os = "linux")]
mod gateway;
mod hooks;
mod import;
#[cfg(target_os = "linux")]
mod kinds;
mod logins;
mod manual;
mod mcp;
mod pools;
mod profiles;
mod redact;
mod references;
mod removal;
mod run;
mod scanner;
mod sealing;
mod server;
mod signals;
mod smart;
mod stores;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
mod token_server;

#[cfg(target_os = "linux")]
use gateway::harness;
#[cfg(target_os = "linux")]
kinds::suite!(unconfined, kinds::Site::plain("none"));
#[cfg(target_os = "linux")]
kinds::suite!(confined, kinds::Site::plain("local"));
