//! Judgements on shell commands, from a real parse. No I/O, no async and no prompts.
#![forbid(unsafe_code)]

mod env_dump;
mod launchers;
pub mod shell;

pub use env_dump::{argv_dumps_environment, script_dumps_environment};
