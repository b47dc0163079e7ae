use std::{io, path::PathBuf};

use keyfold_core::{ProfileName, dotenv};

use crate::{DatabaseError, FileProblem, KeyringError, ReferenceError};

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
    #[error("{what} is a reference that does not resolve: {error}")]
    Reference { what: String, error: ReferenceError },
    #[error(
        "{what} does not open: it was altered, or sealed for another profile or name\nhint: set it \
         again; a sealed value cannot be copied or renamed"
    )]
    DamagedSeal { what: String },
    #[error(
        "{what} was sealed with another master key\nhint: put that key back, or set the value again"
    )]
    OtherKey { what: String },
    #[error(
        "{what} is sealed, but other tools read a linked folder's .env\nhint: keep it in the \
         profile's own, with `keyfold secret set`"
    )]
    SealedInLink { what: String },
    #[error(
        "the master key is missing from {location}\nhint: restore it from a backup; nothing sealed \
         opens without it"
    )]
    MissingKey { location: String },
    #[error(
        "{location} is the wrong master key for this home\nhint: put back the one whose id is in \
         master.json"
    )]
    WrongKey { location: String },
    #[error("{location} is not a master key, or is damaged\nhint: restore it from a backup")]
    DamagedKey { location: String },
    #[error(
        "the master key is the file that KEYFOLD_MASTER_KEY_FILE names, so it stays there\nhint: unset that to use the keyring"
    )]
    SharedKey,
    #[error("this home was copied to a database, so a change here would not count\nhint: set KEYFOLD_DATABASE_URL; or delete {} to use the files again", .0.display())]
    Moved(PathBuf),
    #[error("{} is another master key than the database's, so nothing was copied\nhint: name a new folder with --into", .0.display())]
    OtherHomeKey(PathBuf),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error("cannot read the master key: {0}")]
    KeyInKeyring(KeyringError),
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    #[error("the system gives no random numbers: {0}")]
    Random(io::Error),
    #[error(
        "{}:{line}: {dependent} depends on {name}, so nothing was removed\nhint: change or unset \
         {dependent} first",
        .path.display()
    )]
    Depended { path: PathBuf, line: usize, dependent: String, name: String },
    #[error(
        "that is not a variable's name\nhint: use letters, digits and `_`, and give the value on \
         standard input"
    )]
    BadName,
    #[error("the value of {name} is not text\nhint: encode it as base64")]
    BadValue { name: String },
    #[error("the value of {name} would be read as a sealed one\nhint: leave out --plain")]
    Reserved { name: String },
    #[error(transparent)]
    Pending(#[from] crate::PendingError),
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
    #[error(
        "the profile has no sandbox of that name\nhint: it has {known}; define more under [sandboxes.NAME]"
    )]
    UnknownSandbox { known: String },
    #[error("the credential file {} {problem}", .path.display())]
    File { path: PathBuf, problem: FileProblem },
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
