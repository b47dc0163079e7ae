use std::{ffi::OsString, fmt, path::PathBuf};

use keyfold_core::process_env;
use keyfold_guard::Subject;
use keyfold_redact::Redactor;
use keyfold_sandbox::local::Plan;

use crate::place::Site;

/// How much of a command the audit log keeps.
const MAX_SHOWN: usize = 4096;

/// What to run. It may hold a secret, so `Debug` does not show it.
#[derive(Clone)]
pub enum Command {
    /// A program and its arguments.
    Argv(Vec<OsString>),
    /// Text for `bash`, or for `sh` where there is none.
    Script(OsString),
}

impl Command {
    pub(crate) fn argv(&self, site: &Site) -> Vec<OsString> {
        let shell = || match site {
            Site::Host => find("bash").unwrap_or_else(|| "/bin/sh".into()),
            Site::Sandbox(_) => Plan::shell().into(),
            Site::Adapter => "bash".into(),
        };
        match self {
            Self::Argv(argv) => argv.clone(),
            Self::Script(text) => {
                vec![PathBuf::into_os_string(shell()), "-c".into(), "--".into(), text.clone()]
            }
        }
    }

    /// What the guard chain judges.
    pub fn subject(&self) -> Subject {
        match self {
            Self::Argv(argv) => {
                Subject::Argv(argv.iter().map(|word| word.to_string_lossy().into()).collect())
            }
            Self::Script(text) => Subject::Script(text.to_string_lossy().into()),
        }
    }
}

/// `subject` as a person would type it.
pub(crate) fn as_text(subject: &Subject) -> String {
    spelt(subject, str::to_owned)
}

/// The same, masked. What runs is never this copy.
pub(crate) fn masked(subject: &Subject, redactor: &Redactor) -> String {
    // Quoting could disguise a value, and a flag's value is only known next to the flag.
    let mask = |text: &str| redactor.redact_command(text.as_bytes());
    mask(&spelt(subject, mask))
}

fn spelt(subject: &Subject, word: impl Fn(&str) -> String) -> String {
    match subject {
        Subject::Argv(argv) => {
            argv.iter().map(|one| quote(word(one))).collect::<Vec<_>>().join(" ")
        }
        Subject::Script(text)
        | Subject::Code(_, text)
        | Subject::Read(text)
        | Subject::Write(text) => text.clone(),
    }
}

/// As much of a masked command as the audit log keeps.
pub(crate) fn cut(mut shown: String) -> String {
    if shown.len() > MAX_SHOWN {
        shown.truncate(shown.floor_char_boundary(MAX_SHOWN));
        shown.push_str(" [cut]");
    }
    shown
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Command(..)")
    }
}

/// `word` as a shell is to be given it.
pub fn quote(word: String) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./=:,@%+[]".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A program on keyfold's own `PATH`, so that a profile's cannot choose or lose it.
pub(crate) fn find(program: impl AsRef<std::path::Path>) -> Option<PathBuf> {
    let path = process_env::var("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.chain(["/bin".into()]).map(|folder| folder.join(&program)).find(|one| one.is_file())
}
