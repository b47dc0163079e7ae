//! The two ways to put the redactor in front of a host's shell: a program that the host starts in its
//! place, and a line that is put before a command.

use std::path::{Path, PathBuf};

use keyfold_broker::{StoreError, files, process_env};

use crate::{context::Context, error::CliError};

pub(super) const PREFIX_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";
const PREFIX: &str = "keyfold-prefix";

/// A script in the home's `hooks` folder.
pub(super) struct Script {
    pub(super) path: PathBuf,
    pub(super) text: String,
}

/// Words as a shell is to be given them.
pub(super) fn line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = words.into_iter().map(|word| keyfold_broker::quote(word.as_ref().into()));
    quoted.collect::<Vec<_>>().join(" ")
}

fn absolute_home(context: &Context) -> Result<PathBuf, CliError> {
    let home = context.home()?;
    Ok(std::path::absolute(home.root()).map_err(StoreError::io("find", home.root()))?)
}

/// This program with its home and its `-p`, for a host that has another `PATH` and folder.
pub(super) fn keyfold(context: &Context) -> Result<String, CliError> {
    let program = std::env::current_exe().map_err(CliError::Runtime)?;
    let paths = [program, "--home".into(), absolute_home(context)?];
    let mut words: Vec<String> = paths.iter().map(|path| path.to_string_lossy().into()).collect();
    words.extend(context.flagged()?.iter().flat_map(|name| ["-p".into(), name.to_string()]));
    Ok(line(words))
}

impl Script {
    fn new(context: &Context, name: &str, template: &str) -> Result<Self, CliError> {
        let profile = context.flagged()?.map(|name| format!("-{name}")).unwrap_or_default();
        Ok(Self {
            path: absolute_home(context)?.join(format!("hooks/{name}{profile}.sh")),
            text: template.replace("{keyfold}", &keyfold(context)?),
        })
    }

    pub(super) fn prefix(context: &Context) -> Result<Self, CliError> {
        Self::new(context, PREFIX, include_str!("prefix.sh"))
    }

    pub(super) fn shell(context: &Context) -> Result<Self, CliError> {
        Self::new(context, "keyfold-shell", include_str!("shell.sh"))
    }
}

pub(super) fn is_prefix(program: &str) -> bool {
    Path::new(program).file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
}

/// Whether the host that started this process starts its commands through keyfold.
pub(super) fn has_prefix() -> bool {
    process_env::var(PREFIX_VARIABLE).is_some_and(|program| is_prefix(&program.to_string_lossy()))
}

/// `command`, made to have its output redacted.
pub(super) fn redacting(context: &Context, command: &str) -> Result<String, CliError> {
    let Script { path, text } = Script::shell(context)?;
    if !std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
        files::put(&path, text.as_bytes(), 0o700)?;
    }
    Ok(format!(". {}\n{command}", line([path.to_string_lossy()])))
}
