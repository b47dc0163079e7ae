//! Other programs' logins. They are read where they are, and never copied, refreshed or written.

use std::path::{Path, PathBuf};

use keyfold_core::process_env;
use keyfold_store::{
    Access, Fingerprint, Glob, Helper, KeyringItem, Program, ProviderId, Text, Tokens, files,
};
use serde::Deserialize;

use crate::login::LoginFields;

/// What `gh` needs to find its own login. `GH_TOKEN` is left out: it would only be echoed.
const GH_ENV: [&str; 4] = ["GH_CONFIG_DIR", "GH_HOST", "XDG_*", "DBUS_SESSION_BUS_ADDRESS"];

#[derive(Deserialize)]
struct Nested {
    #[serde(alias = "claudeAiOauth")]
    tokens: Option<LoginFields>,
}

/// The file that the program keeps its login in, if that is how we read it.
fn file(program: Program) -> Option<PathBuf> {
    let (variable, folder, name) = match program {
        Program::ClaudeCode => (Some("CLAUDE_CONFIG_DIR"), ".claude", ".credentials.json"),
        Program::Codex => (Some("CODEX_HOME"), ".codex", "auth.json"),
        Program::Qwen => (None, ".qwen", "oauth_creds.json"),
        Program::Gh => return None,
    };
    let chosen = variable.and_then(process_env::var).filter(|path| !path.is_empty());
    let usual = || std::env::home_dir().unwrap_or_else(|| "/".into()).join(folder);
    Some(chosen.map_or_else(usual, PathBuf::from).join(name))
}

/// Where the login is, for a person.
pub(crate) fn location(program: Program) -> String {
    file(program).map_or_else(|| "gh's own store".into(), |path| path.display().to_string())
}

/// The program's tokens, or why there are none. A helper starts in `folder`.
pub(crate) fn read(program: Program, folder: &Path) -> Result<Tokens, String> {
    let Some(path) = file(program) else { return gh(folder) };
    let text = match files::read_text(&path, Access::Owner).map_err(|error| error.to_string())? {
        None if cfg!(target_os = "macos") && program == Program::ClaudeCode => keychain(&path)?,
        text => text,
    };
    let absent = || format!("there is no login in {}", path.display());
    let (text, remedy) = (text.ok_or_else(absent)?, "log in again with that program");
    let fields = match program {
        Program::Qwen => text.json(remedy),
        _ => text.json(remedy).map(|nested: Nested| nested.tokens),
    };
    fields.map_err(|error| error.to_string())?.and_then(|fields| fields.tokens()).ok_or_else(absent)
}

/// The fingerprint of the refresh token that the provider's own program has.
pub(crate) fn grant(provider: &ProviderId) -> Option<Fingerprint> {
    let program = Program::ALL.into_iter().find(|one| one.names().1 == provider.as_str())?;
    read(program, file(program)?.parent()?).ok()?.refresh.as_ref().map(Fingerprint::of)
}

fn keychain(origin: &Path) -> Result<Option<Text>, String> {
    let user = process_env::var("USER").unwrap_or_default().to_string_lossy().into();
    let item = KeyringItem { service: "Claude Code-credentials".into(), user };
    let json = item.get().map_err(|error| error.to_string())?;
    json.map(|json| Text::new(origin, json.expose().to_vec().into()))
        .transpose()
        .map_err(|error| error.to_string())
}

fn gh(folder: &Path) -> Result<Tokens, String> {
    let helper = Helper {
        argv: ["gh", "auth", "token"].map(Into::into).into(),
        env: GH_ENV.iter().filter_map(|name| Glob::try_from(name.to_string()).ok()).collect(),
        timeout_s: 10.try_into().ok(),
    };
    let token = helper.run(folder).map_err(|error| format!("`gh auth token` {error}"))?;
    crate::manage::key(&token)
        .map(Tokens::key)
        .map_err(|_| "`gh auth token` printed no token".into())
}
