//! `keyfold hook install` and `uninstall`.

use std::{
    io,
    path::{Path, PathBuf},
};

use keyfold_broker::{StoreError, files, redact::Redactor};
use serde::Serialize;

use super::{
    Host, InstallArgs, json_settings,
    scripts::{self, Script},
    yaml_settings,
};
use crate::{context::Context, error::CliError};

/// A host lets the call through on any status but 2, as when the program is gone.
pub(super) const OR_ELSE: &str =
    " || { echo 'keyfold: the hook failed; run `keyfold doctor`' >&2; exit 2; }";

/// A file as it is and as it is to be. With no text there is no file.
struct Change {
    path: PathBuf,
    old: Option<String>,
    new: Option<String>,
    mode: u32,
}

#[derive(Serialize)]
struct Report<'a> {
    changed: Vec<&'a Path>,
    dry_run: bool,
    notes: Vec<&'a str>,
}

const MAX_BYTES: usize = 16 << 20;

pub(super) fn read(path: &Path) -> Result<Option<String>, CliError> {
    let start =
        |file: std::fs::File| io::read_to_string(io::Read::take(file, MAX_BYTES as u64 + 1));
    match std::fs::File::open(path).and_then(start) {
        Ok(text) if text.len() > MAX_BYTES => {
            Err(CliError::HostSettings { path: path.into(), why: "it is over 16 MiB".into() })
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text.map_err(StoreError::io("read", path))?)),
    }
}

impl Change {
    fn to(path: PathBuf, new: Option<String>, mode: u32) -> Result<Self, CliError> {
        Ok(Self { old: read(&path)?, path, new, mode })
    }

    fn apply(&self) -> Result<(), StoreError> {
        match &self.new {
            Some(new) => files::put(&self.path, new.as_bytes(), self.mode),
            None => std::fs::remove_file(&self.path).map_err(StoreError::io("remove", &self.path)),
        }
    }

    /// The lines round an entry may hold a key.
    fn diff(&self) -> String {
        let masked = |text: &Option<String>| {
            Redactor::default().redact_str(text.as_deref().unwrap_or_default())
        };
        let (old, new, path) = (masked(&self.old), masked(&self.new), self.path.to_string_lossy());
        let diff = similar::TextDiff::from_lines(&old, &new);
        diff.unified_diff().context_radius(0).header(&path, &path).to_string()
    }
}

pub(super) fn edit(context: &Context, args: &InstallArgs, installs: bool) -> Result<(), CliError> {
    let (host, home) = (args.host, context.home()?);
    if let Some(name) = context.flagged()?.filter(|_| installs) {
        context.broker()?.require(&name)?;
    }
    let (mut changes, notes) = plan(context, host, installs)?;
    changes.retain(|change| change.old != change.new);
    let mut text = String::new();
    for change in &changes {
        if args.dry_run {
            text += &change.diff();
        } else {
            change.apply()?;
            let verb = if change.new.is_some() { "wrote" } else { "removed" };
            text += &format!("{verb} {}\n", change.path.display());
        }
    }
    if changes.is_empty() {
        text += "nothing to change\n";
    } else if !args.dry_run {
        // The host has yet to call what is there now.
        let _ = std::fs::remove_file(host.mark(&home));
    }
    notes.iter().for_each(|note| text += &format!("note: {note}\n"));
    let changed = changes.iter().map(|change| &*change.path).collect();
    args.format.print(&Report { changed, dry_run: args.dry_run, notes }, text)
}

/// The changes, with the scripts before the settings that name them, and what is left to the user.
fn plan(
    context: &Context,
    host: Host,
    installs: bool,
) -> Result<(Vec<Change>, Vec<&'static str>), CliError> {
    let path = host.settings().ok_or(StoreError::NoHome)?;
    let ending = if host == Host::Hermes { "" } else { OR_ELSE };
    let command = format!("{} hook {}{ending}", scripts::keyfold(context)?, host.name());
    let (command, prefix) = (installs.then_some(&*command), Script::prefix(context)?);
    let old = read(&path)?;
    let text = old.as_deref().unwrap_or_default();
    let (mark, text) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
    let program = prefix.path.to_string_lossy().into_owned();
    let new = match host {
        Host::Hermes => yaml_settings::edited(text, command),
        _ => json_settings::edited(text, host, command, installs.then_some(&program)),
    };
    let new = new.map_err(|why| CliError::HostSettings { path: path.clone(), why })?;

    let (mut changes, mut notes) = (Vec::new(), Vec::new());
    match host {
        // A running host still starts its commands through it, so it stays after an uninstall.
        Host::ClaudeCode if installs => {
            if !new.contains(&serde_json::Value::from(program).to_string()) {
                notes.push("another program is CLAUDE_CODE_SHELL_PREFIX, so commands are rewritten and your `allow` rules will not match them");
            }
            notes.push("start Claude Code again");
            changes.push(Change::to(prefix.path, Some(prefix.text), 0o700)?);
        }
        Host::ClaudeCode => {}
        Host::Codex => {
            let script = serde_json::Value::from(Script::shell(context)?.path.to_string_lossy());
            let rule = format!(
                "# The line that keyfold puts before each command, so that your own rules decide.\n\
                 prefix_rule(pattern = [\".\", {script}], decision = \"allow\")\n"
            );
            let rules = path.with_file_name("rules/keyfold.rules");
            changes.push(Change::to(rules, installs.then_some(rule), 0o600)?);
            notes.extend(installs.then_some("Codex skips the hooks until you trust them: start it, and type /hooks"));
        }
        Host::Hermes => notes.extend(installs.then_some(
            "Hermes asks once whether to run the hook. It can only block; the plugin also asks and redacts",
        )),
    }
    let new = (old.is_some() || installs).then(|| format!("{mark}{new}"));
    changes.push(Change { path, old, new, mode: 0o600 });
    Ok((changes, notes))
}
