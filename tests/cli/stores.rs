//! Support for the tests of what keyfold stores. Every command that they run is followed by a
//! search of the whole home.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::{Ran, Scratch, finish};

pub(crate) const ENV: &str = "home/profiles/acme/.env";
pub(crate) const POLICY: &str = "home/profiles/acme/profile.toml";
pub(crate) const AUTH: &str = "home/profiles/acme/auth.json";
/// Every secret in these tests has this in it.
const MARKER: &str = "fake-key-";

pub(crate) fn fingerprint(value: &str) -> String {
    format!("sha256:{}", hex(&Sha256::digest(value)[..8]))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether `bytes` has the marker: raw, in hex, or in base64 at any alignment.
pub(crate) fn has_secret(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let groups = (0..3).map(|skip| &MARKER[skip..skip + 6]);
    let encoded =
        groups.flat_map(|group| [BASE64_STANDARD.encode(group), BASE64_URL_SAFE.encode(group)]);
    let hex = hex(MARKER.as_bytes());
    encoded.chain([MARKER.into(), hex.to_uppercase(), hex]).any(|form| text.contains(&form))
}

/// The content of each file beneath `folder`.
pub(crate) fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.append(&mut files(&path));
        } else {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}

/// One field of each object in an array.
pub(crate) fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap_or("-").into()).collect()
}

/// Whether one sentence in an array has all the words.
pub(crate) fn says(sentences: &Value, words: &[&str]) -> bool {
    let fits =
        |sentence: &Value| words.iter().all(|word| sentence.as_str().unwrap().contains(word));
    sentences.as_array().unwrap().iter().any(fits)
}

impl Scratch {
    /// Runs `keyfold WORDS` with `input`, for `acme` unless the words say otherwise.
    #[track_caller]
    pub(crate) fn feed(&self, words: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.command(&words.split(' ').collect::<Vec<_>>());
        let ran = finish(command.env("KEYFOLD_PROFILE", "acme"), input);
        assert!(words.starts_with("secret get") || !has_secret(ran.out.as_bytes()), "{ran:?}");
        self.assert_nothing_is_written_down();
        ran
    }

    #[track_caller]
    pub(crate) fn call(&self, words: &str) -> Ran {
        self.feed(words, "")
    }

    #[track_caller]
    pub(crate) fn report(&self, words: &str) -> Value {
        serde_json::from_str(&self.call(&format!("{words} --json")).ok()).unwrap()
    }

    /// Adds `fake-key-LABEL` to the OpenAI pool for each label.
    #[track_caller]
    pub(crate) fn add(&self, labels: &[&str]) {
        for label in labels {
            self.feed(&format!("auth add openai --label {label}"), format!("fake-key-{label}\n"))
                .ok();
        }
    }

    /// What a command of the profile finds in a variable.
    #[track_caller]
    pub(crate) fn given_to(&self, profile: &str, variable: &str) -> String {
        let script = format!("printf %s \"${{{variable}-unset}}\"");
        let value = self.keyfold(&["run", "-p", profile, "--raw", "-c", &script]).ok();
        self.assert_nothing_is_written_down();
        value
    }

    #[track_caller]
    pub(crate) fn given(&self, variable: &str) -> String {
        self.given_to("acme", variable)
    }

    /// The credential stores and the master key.
    pub(crate) fn stored(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut all = files(&self.path("home"));
        all.retain(|path, _| !path.starts_with(self.path("home/state")));
        all
    }

    pub(crate) fn script(&self, name: &str, text: &str) {
        // Written by another process, so that no fork of this one holds it open for writing.
        finish(
            &mut self.program(
                "sh",
                &["-c", "mkdir -p \"${0%/*}\"; cat > \"$0\"; chmod +x \"$0\"", name],
            ),
            format!("#!/bin/sh\n{text}\n"),
        )
        .ok();
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_written_down(&self) {
        for (path, content) in files(&self.path("home")) {
            assert!(path.ends_with(".env") || !has_secret(&content), "a value is in {path:?}");
        }
    }

    pub(crate) fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }
}

#[test]
fn the_search_finds_each_encoding() {
    for lead in ["", "a", "ab"] {
        let value = format!("{lead}fake-key-1");
        assert!(
            [BASE64_STANDARD.encode(&value), hex(value.as_bytes()), value]
                .iter()
                .all(|form| has_secret(form.as_bytes()))
        );
    }
}
