//! What is judged, and where it would run.

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use wildmatch::WildMatch;

use crate::{Language, Turn};

/// What is to be judged. It may hold a secret, so `Debug` does not show it.
#[derive(Clone)]
pub enum Subject {
    /// Text for `bash`.
    Script(String),
    /// A program and its arguments, with no shell.
    Argv(Vec<String>),
    /// A program's source.
    Code(Language, String),
    /// A path that a file tool would read.
    Read(String),
    /// A path that a file tool would write.
    Write(String),
}

/// The place where a command would run, and the operator's rules for it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Context {
    /// The home folder there.
    pub home: String,
    /// The working folder there.
    pub folder: String,
    /// keyfold's own home, if the command could reach it. `~/.keyfold` always counts.
    pub own_home: Option<String>,
    /// The files of keyfold's own keys that may be outside that.
    pub own_files: Vec<String>,
    /// The profile that it runs for.
    pub profile: Option<String>,
    pub(crate) variables: HashMap<String, String>,
    /// What it is given to read, if that is known.
    pub input: String,
    /// Whether it has `SUDO_PASSWORD`.
    pub has_sudo_password: bool,
    /// Whether those paths are this machine's, so that links can be followed.
    pub is_here: bool,
    /// Whether it is a container with no writable host mount, whose files and processes are its own.
    pub is_contained: bool,
    /// Commands that are refused.
    pub deny: Globs,
    /// Commands that need an approval.
    pub ask: Globs,
    /// Commands that need none.
    pub allow: Globs,
    /// If there are any, a file tool may write only beneath these.
    pub write_roots: Vec<PathBuf>,
    /// Contexts that share this parse one long or deeply nested text at a time.
    pub turn: Option<Arc<Turn>>,
}

/// Patterns for one simple command, in which `*` is any text and `?` any character.
#[derive(Clone, Debug, Default)]
pub struct Globs(pub(crate) Vec<Glob>);

#[derive(Clone, Debug)]
pub(crate) struct Glob {
    pub(crate) written: String,
    exact: WildMatch,
    lower: WildMatch,
    /// How all that it covers starts, in lower case.
    start: String,
    /// Whether it has an operator, and so is meant for a whole statement.
    pub(crate) is_compound: bool,
}

impl Context {
    /// A place with these two absolute folders, and no rules of the operator's.
    pub fn new(home: &str, folder: &str) -> Self {
        Self {
            home: crate::paths::resolve(home, "/"),
            folder: crate::paths::resolve(folder, "/"),
            ..Self::default()
        }
    }

    /// Says that the command gets a variable. Give no value for a secret one.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        self.variables
            .insert(name.into(), value.map_or_else(|| crate::marks::UNKNOWN.into(), Into::into));
    }

    /// Whether it is known to get that variable.
    pub fn is_set(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }
}

impl Globs {
    /// Reads the patterns. Quotes and spacing count as they would in a command.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Self {
        let glob = |written: &String| {
            let words = shlex::split(written)
                .unwrap_or_else(|| written.split_whitespace().map(Into::into).collect());
            let text = words.join(" ");
            let lower = text.to_lowercase();
            Glob {
                start: lower.split(['*', '?']).next().unwrap_or_default().trim_end().into(),
                is_compound: written.contains(['|', ';', '&', '>', '<']),
                written: written.clone(),
                exact: WildMatch::new(&text),
                lower: WildMatch::new(&lower),
            }
        };
        Self(patterns.into_iter().map(glob).collect())
    }
}

impl Glob {
    pub(crate) fn is(&self, command: &str) -> bool {
        self.exact.matches(command)
    }

    /// `command` is in lower case. `rm *` also stands for `rm` alone.
    pub(crate) fn covers(&self, command: &str) -> bool {
        command.starts_with(&self.start)
            && (self.lower.matches(command) || self.lower.matches(&format!("{command} ")))
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Subject(..)")
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("folder", &self.folder).finish_non_exhaustive()
    }
}
