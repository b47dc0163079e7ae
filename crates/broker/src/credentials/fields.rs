//! The secrets in a credential file, so that the rest of it stays readable.

use std::path::Path;

use keyfold_core::Secret;
use keyfold_redact::{Secrecy, classify};
use keyfold_store::Text;
use serde_json::Value;
use zeroize::Zeroize;

/// How much of a file with no fields is masked. It is enough for any key or key store.
const MAX_OPAQUE: usize = 64 << 10;
/// A line of a key this long is a secret by itself.
const LONG: usize = 16;

/// Each secret field of JSON, YAML, INI, `.env` or `.netrc`, and each PEM key. A file in which none is
/// found is a secret as a whole.
pub(crate) fn secrets_in(content: &Secret) -> Vec<Secret> {
    let mut found = Vec::new();
    if let Ok(text) = Text::value(Path::new(""), content.expose().to_vec().into()) {
        let text = text.as_str();
        let yaml = || text.contains(": ").then(|| serde_saphyr::from_str(text).ok()).flatten();
        match serde_json::from_str(text).ok().or_else(yaml) {
            Some(mut document @ (Value::Object(_) | Value::Array(_))) => {
                fields("", &mut document, &mut found);
                // Settings alone, such as a kubeconfig that only names its helper, are no secret.
                if text.trim_start().starts_with(['{', '[']) {
                    return found;
                }
                let before = found.len();
                lines(text, &mut found);
                if found.len() == before
                    && before == 0
                    && document.as_object().is_some_and(|map| map.len() > 1)
                {
                    return found;
                }
            }
            _ => lines(text, &mut found),
        }
    }
    if found.is_empty() {
        whole(&content.expose()[..content.expose().len().min(MAX_OPAQUE)], &mut found);
    }
    found.sort_by(|a, b| a.expose().cmp(b.expose()));
    found.dedup_by(|a, b| a.expose() == b.expose());
    found
}

fn field(name: &str, value: &str, found: &mut Vec<Secret>) {
    if matches!(
        classify(name, value.as_bytes()),
        Secrecy::SecretName | Secrecy::Embedded | Secrecy::Generated
    ) || is_key(value)
    {
        whole(value.as_bytes(), found);
    }
}

fn is_key(text: &str) -> bool {
    text.trim_start().starts_with("-----BEGIN") && text.contains("PRIVATE KEY")
}

/// A value, and each of its long lines: the file may escape or indent them, and then be encoded.
fn whole(value: &[u8], found: &mut Vec<Secret>) {
    let value = value.trim_ascii();
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let long = lines
        .filter(|line| (LONG..value.len()).contains(&line.len()) && !line.starts_with(b"-----"));
    found.extend([value].into_iter().chain(long).map(Secret::from));
}

/// The document is wiped on the way.
fn fields(name: &str, document: &mut Value, found: &mut Vec<Secret>) {
    match document {
        Value::Object(map) => map.iter_mut().for_each(|(name, value)| fields(name, value, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| fields(name, item, found)),
        Value::Number(number) if keyfold_redact::names_a_secret(name) => {
            field(name, &number.to_string(), found)
        }
        Value::String(text) => {
            // Docker and npm keep `user:password` in base64 under this name.
            field(if name == "auth" { "password" } else { name }, text, found);
            text.zeroize();
        }
        _ => {}
    }
}

fn lines(text: &str, found: &mut Vec<Secret>) {
    let mut in_key = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with("-----") {
            in_key = is_key(line);
        } else if in_key {
            found.extend((line.len() >= LONG / 2).then(|| line.into()));
        } else {
            assignment(line.trim_start_matches(['#', ';', ' ']), found);
        }
    }
}

fn assignment(line: &str, found: &mut Vec<Secret>) {
    let words: Vec<_> = line.split_whitespace().collect();
    let bare =
        |value: &str| value.trim().trim_end_matches(',').trim_matches(['"', '\'']).to_owned();
    match (line.split_once('='), line.split_once(": "), line.splitn(5, ':').nth(4)) {
        // A line of `.netrc`, which may have several settings.
        _ if matches!(words.first(), Some(&("machine" | "default" | "login" | "password")))
            && !line.contains(" = ") =>
        {
            words
                .windows(2)
                .filter(|pair| pair[0] == "password")
                .for_each(|pair| field(pair[0], &bare(pair[1]), found));
        }
        (Some((name, value)), colon, _)
            if colon.is_none_or(|(before, _)| name.len() < before.len())
                && !name.contains("://") =>
        {
            let name = name.trim().rsplit([' ', ':']).next().unwrap_or_default();
            let name = if name == "_auth" { "password" } else { name };
            [value, value.split(" #").next().unwrap_or(value)]
                .into_iter()
                .for_each(|value| field(name, &bare(value), found));
        }
        (_, Some((name, value)), _) => {
            field(name.trim_start_matches(['-', ' ']), &bare(value), found)
        }
        // A line of `.pgpass`.
        (.., Some(password)) if !line.contains("://") => field("password", password, found),
        _ if words.len() == 1 => field("", line, found),
        _ => {}
    }
}
