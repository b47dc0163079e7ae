//! The credential files that a Hermes home's settings and skills name.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use keyfold_core::Secret;
use keyfold_store::{FilePath, MAX_FILE, StoreError, files};
use serde_json::Value;

use super::Importer;
use crate::skill_files;

/// Hermes' own stores, whose secrets come over one by one, and whose logins only on request.
const STORES: [&str; 8] = [
    ".anthropic_oauth.json",
    ".env",
    ".op.env",
    "auth",
    "auth.json",
    "config.yaml",
    "mcp-tokens",
    "profiles",
];
const MAX_DEPTH: usize = 6;

impl Importer<'_, '_> {
    pub(super) fn files(&mut self) -> Result<(), StoreError> {
        let listed = match &self.home.config["terminal"]["credential_files"] {
            Value::Array(all) => all.iter().filter_map(Value::as_str).collect(),
            one => Vec::from_iter(one.as_str()),
        };
        let mut wanted = Vec::new();
        for text in listed {
            match text.trim().parse::<FilePath>() {
                Ok(path) => wanted.push((path, true)),
                Err(why) => self.merge.skip(&format!("the credential file {text}"), why),
            }
        }
        for skill in skills(&self.home.folder.join("skills"), MAX_DEPTH) {
            let text = files::read(&skill).map_err(|error| error.to_string());
            match text
                .and_then(|text| skill_files(text.as_str()).map_err(|error| error.to_string()))
            {
                Ok(paths) => wanted.extend(paths.into_iter().map(|path| (path, false))),
                Err(why) => {
                    self.merge.skip(&format!("the credential files of {}", skill.display()), &why)
                }
            }
        }
        let mut seen = std::collections::HashSet::new();
        for (path, is_declared) in wanted.into_iter().filter(|(path, _)| seen.insert(path.clone()))
        {
            let what = format!("the credential file {path}");
            match read(&self.home.folder, &path) {
                Ok(content) => self.merge.file(&path, &what, &content, is_declared)?,
                Err(why) => self.merge.skip(&what, &why),
            }
        }
        Ok(())
    }
}

fn skills(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let own = folder.join("SKILL.md");
    if own.is_file() || depth == 0 {
        return Vec::from_iter(own.is_file().then_some(own));
    }
    let names =
        files::list(folder).unwrap_or_default().into_iter().filter(|name| !name.starts_with('.'));
    names.flat_map(|name| skills(&folder.join(name), depth - 1)).collect()
}

fn read(home: &Path, path: &FilePath) -> Result<Secret, String> {
    let unread = |error: std::io::Error| format!("it cannot be read: {error}");
    let (home, real) = (
        home.canonicalize().map_err(unread)?,
        home.join(path.as_str()).canonicalize().map_err(unread)?,
    );
    let inside =
        real.strip_prefix(home).map_err(|_| "it is a link that leads out of the Hermes home")?;
    if STORES.iter().any(|store| inside.starts_with(store)) {
        return Err("it is one of Hermes' own stores, which no command is given".into());
    }
    if !real.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE as u64) {
        return Err("it is not a regular file of at most 1 MiB".into());
    }
    let mut bytes = Vec::with_capacity(MAX_FILE);
    File::open(real)
        .and_then(|file| file.take(MAX_FILE as u64).read_to_end(&mut bytes))
        .map_err(unread)?;
    Ok(bytes.into())
}
