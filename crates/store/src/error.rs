use std::{io, path::PathBuf};

use keyfold_core::{ProfileName, dotenv};

/// Why the home could not be read or changed. It never holds a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum StoreError {
    #[error("cannot tell where the home is\nhint: pass --home DIR, or set KEYFOLD_HOME or HOME")]
    NoHome,
    #[error(
        "no profile \"{name}\" in {}\nhint: {}create it with `keyfold profile create {name}`",
        .profiles.display(),
        .nearest.as_ref().map_or(String::new(), |near| format!("did you mean \"{near}\"? If not, "))
    )]
    UnknownProfile { name: ProfileName, profiles: PathBuf, nearest: Option<String> },
    #[error("profile \"{0}\" already exists\nhint: see `keyfold profile show {0}`")]
    ProfileExists(ProfileName),
    #[error("{}:{}: {}", .path.display(), .error.line, .error.problem)]
    Dotenv { path: PathBuf, error: dotenv::ParseError },
    #[error(
        "{}:{line}: {name} is a sealed value or a reference, which this version cannot open\n\
         hint: put the value itself there",
        .path.display()
    )]
    Unresolvable { path: PathBuf, line: usize, name: String },
    #[error("{}:{line}:{column}: {problem}", .path.display())]
    Syntax { path: PathBuf, line: usize, column: usize, problem: String },
    #[error("{}:{line}: this is not UTF-8 text\nhint: save the file as UTF-8", .path.display())]
    NotText { path: PathBuf, line: usize },
    #[error("{} is over 4 MiB\nhint: keep large data in a file of its own", .0.display())]
    TooLarge(PathBuf),
    #[error(
        "{} is a link or a special file, which could lead to another tenant's\nhint: replace it \
         with a regular file",
        .0.display()
    )]
    NotRegular(PathBuf),
    #[error(
        "{} has format version {version}, which is newer than this keyfold\nhint: upgrade keyfold",
        .path.display()
    )]
    NewerFormat { path: PathBuf, version: u32 },
    #[error(
        "{} is linked to profile \"{profile}\"\nhint: run `keyfold profile unlink` on it first",
        .folder.display()
    )]
    AlreadyLinked { folder: PathBuf, profile: String },
    #[error("{} is not linked to a profile\nhint: `keyfold profile show` lists links", .0.display())]
    NotLinked(PathBuf),
    #[error("cannot {action} {}: {source}", .path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

impl StoreError {
    /// For `map_err`: names what was being done, and to which file.
    pub fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }
}

/// The one of `known` that `wrong` is most likely a slip for.
pub(crate) fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let scored = known.map(|name| (strsim::jaro_winkler(&wrong, name), name));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
