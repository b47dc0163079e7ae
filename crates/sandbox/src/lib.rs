//! Starts a command with an exact environment, on this machine or confined, and supervises it.

mod foreground;
mod group;
#[allow(unsafe_code, reason = "two calls that have no safe wrapper")]
pub mod heap;
mod launch;
pub mod local;
#[expect(unsafe_code, reason = "the calls that have no safe wrapper")]
mod os;
mod output;
mod process;
mod terminal;

pub use foreground::Interrupt;
pub use launch::{Attach, Launch, LaunchError, Place, Started, same_file};
pub use os::Reprieve;
pub use output::{Output, widen_pipe};
pub use process::{Exit, Process};
