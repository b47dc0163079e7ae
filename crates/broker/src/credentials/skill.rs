//! The files that a skill requires, and the registry of a task's scope.

use keyfold_core::Scope;
use keyfold_store::FilePath;
use serde_json::Value;

const KEY: &str = "required_credential_files";
const MAX_FRONT_MATTER: usize = 256 << 10;

/// Why files could not be declared. It quotes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum SkillError {
    #[error("the skill's front matter is not YAML between two lines of ---, of at most 256 KiB")]
    Malformed,
    #[error(
        "the skill's {KEY} is not a list of paths\nhint: write each as a string, or under `path`"
    )]
    NotPaths,
    #[error("a credential file cannot be used: {0}")]
    Path(&'static str),
    #[error(
        "a file can only be registered inside a profile's scope\nhint: wrap the work in `Scope::run`"
    )]
    Unscoped,
}

/// The `required_credential_files` of a `SKILL.md`.
///
/// # Errors
///
/// If its front matter is not valid, or names a path that is not beneath `files/`.
pub fn skill_files(text: &str) -> Result<Vec<FilePath>, SkillError> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().split(['\n', '\r']);
    if lines.next().is_none_or(|first| first.trim_end() != "---") {
        return Ok(Vec::new());
    }
    let end = lines.clone().position(|line| matches!(line.trim_end(), "---" | "..."));
    let front = lines.take(end.unwrap_or(usize::MAX)).collect::<Vec<_>>().join("\n");
    // Skills' descriptions are often no valid YAML, which matters only if they ask for a file.
    if !front.contains(KEY) {
        return Ok(Vec::new());
    }
    let parsed = (end.is_some() && front.len() <= MAX_FRONT_MATTER)
        .then(|| serde_saphyr::from_str::<Value>(&front).ok());
    let front = parsed.flatten().ok_or(SkillError::Malformed)?;
    let listed = match &front[KEY] {
        Value::Null => &[],
        Value::Array(all) => &all[..],
        one => std::slice::from_ref(one),
    };
    let path = |one: &Value| {
        one.as_str()
            .or(one["path"].as_str())
            .ok_or(SkillError::NotPaths)?
            .trim()
            .parse()
            .map_err(SkillError::Path)
    };
    listed.iter().map(path).collect()
}

/// Has the commands that are run in the caller's scope get one more of its profile's files. No other
/// scope is affected, even one of the same profile.
///
/// # Errors
///
/// If there is no scope, or the path is not beneath `files/`.
pub fn register_file(path: &str) -> Result<(), SkillError> {
    register(vec![path.parse().map_err(SkillError::Path)?])
}

/// As [`register_file`], for all that a `SKILL.md` requires.
///
/// # Errors
///
/// As [`skill_files`], and if there is no scope. None is registered then.
pub fn register_skill(text: &str) -> Result<(), SkillError> {
    register(skill_files(text)?)
}

fn register(paths: Vec<FilePath>) -> Result<(), SkillError> {
    Scope::current()
        .ok_or(SkillError::Unscoped)
        .map(|scope| scope.add_files(paths.into_iter().map(Into::into)))
}
