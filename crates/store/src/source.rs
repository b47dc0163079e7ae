//! Where a pool's entry comes from.

use std::fmt;

use keyfold_core::dotenv::is_variable_name;
use serde::{Deserialize, Serialize};

/// The source of an entry. It is exhaustive, so that one with no removal step does not compile.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum Source {
    /// A key that was handed to keyfold.
    Manual,
    /// An OAuth login that was handed to keyfold.
    OAuth,
    /// One of the profile's variables.
    Env(String),
    /// Another program's login.
    Program(Program),
    /// Something that this version cannot read.
    Unknown(String),
}

/// A program whose login a profile can borrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// Claude Code.
    ClaudeCode,
    /// The Codex CLI.
    Codex,
    /// Qwen Code.
    Qwen,
    /// GitHub's `gh`.
    Gh,
}

impl Program {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::ClaudeCode, Self::Codex, Self::Qwen, Self::Gh];

    /// Its name as a source, and the one provider that its token is for.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::ClaudeCode => ("claude_code", "anthropic"),
            Self::Codex => ("codex", "openai-codex"),
            Self::Qwen => ("qwen", "qwen-oauth"),
            Self::Gh => ("gh", "copilot"),
        }
    }
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        let program = Program::ALL.into_iter().find(|program| program.names().0 == text);
        match (&*text, text.strip_prefix("env:"), program) {
            ("manual", ..) => Self::Manual,
            ("oauth", ..) => Self::OAuth,
            (_, Some(name), _) if is_variable_name(name) => Self::Env(name.into()),
            (.., Some(program)) => Self::Program(program),
            _ => Self::Unknown(text),
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manual => f.write_str("manual"),
            Self::OAuth => f.write_str("oauth"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Program(program) => f.write_str(program.names().0),
            Self::Unknown(text) => f.write_str(text),
        }
    }
}
