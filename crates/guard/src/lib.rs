//! Verdicts on commands, code and paths, from a real parse, and on text and skills. Nothing is run, and nobody is asked.
//!
//! ```
//! use keyfold_guard::{Context, Subject, Verdict};
//!
//! let context = Context::new("/home/me", "/home/me/project");
//! let verdict = |text: &str| context.judge(&Subject::Script(text.into())).verdict();
//! assert_eq!(verdict("sudo /bin/rm -r -f \"$HOME\""), Verdict::Deny);
//! assert_eq!(verdict("git -C api reset --hard"), Verdict::Ask);
//! assert_eq!(verdict("echo 'rm -rf /'"), Verdict::Allow);
//! ```
#![forbid(unsafe_code)]

mod args;
mod code;
mod context;
mod env_dump;
mod judge;
mod marks;
mod paths;
mod rules;
mod shell;
#[cfg(feature = "skills")]
pub mod skill;
pub mod text;
pub mod threat;
mod turn;
mod verdict;
mod wrap;

pub use code::Language;
pub use context::{Context, Globs, Subject};
pub use judge::MAX_BYTES;
pub use rules::catalogue::{MASKED_COMMAND, RULES, Rule};
pub use rules::packages::Package;
pub use turn::Turn;
pub use verdict::{Finding, Judgement, Level, Verdict};
pub use wrap::Wrapper;
