//! The parts of a value that are secrets on their own.

use serde_json::Value;
use zeroize::{Zeroize, Zeroizing};

use super::SHORT_LEN;
use crate::{
    class::{Class, HEX, URL64},
    classify::{Secrecy, classify, is_token, scheme_end},
    patterns::{query_secrets, userinfo_secret},
    shape::{is_random, is_wordy},
};

/// A line or a generated word this long is a secret without the rest.
const LONG: usize = 16;
/// How deep parts of parts are followed: a key's lines, in a field, in a document.
const MAX_DEPTH: usize = 4;

/// Takes a part, and whether its base64 and hex forms are wanted too.
type Sink<'a> = dyn FnMut(&[u8], bool) + 'a;

pub(super) fn each(value: &[u8], found: &mut Sink<'_>) {
    split(value, MAX_DEPTH, found);
}

/// Whether `value` has a structure, most of which is no secret.
pub(super) fn is_document(value: &[u8]) -> bool {
    let value = value.trim_ascii();
    value.contains(&b'\n') || matches!(value, [b'{', .., b'}'] | [b'[', .., b']'])
}

fn split(value: &[u8], depth: usize, found: &mut Sink<'_>) {
    let Some(depth) = depth.checked_sub(1).filter(|_| !is_token(value)) else { return };
    let mut part = |part: &[u8], encoded: bool| {
        if part.len() < value.len() {
            found(part, encoded);
            split(part, depth, found);
        }
    };
    let trimmed = value.trim_ascii();
    part(trimmed, true);
    if trimmed.len() < value.len() {
        return;
    }
    if !is_document(value) {
        return words(value, &mut part);
    }
    if let Ok(mut json) = serde_json::from_slice(value) {
        return fields("", &mut json, &mut part);
    }
    for line in value.split(|&b| b == b'\n').map(<[u8]>::trim_ascii) {
        let long = line.len() >= LONG || (line.len() >= SHORT_LEN && !is_wordy(line));
        if long && !line.starts_with(b"-----") {
            part(line, false);
        } else {
            query_secrets(line).for_each(|secret| part(secret, true));
        }
    }
}

/// The secret fields of a JSON document, which is wiped on the way.
fn fields(name: &str, json: &mut Value, found: &mut Sink<'_>) {
    match json {
        Value::Object(map) => map.iter_mut().for_each(|(name, value)| fields(name, value, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| fields(name, item, found)),
        Value::String(text) => {
            let value = text.as_bytes();
            if matches!(
                classify(name, value),
                Secrecy::SecretName | Secrecy::Embedded | Secrecy::Generated
            ) {
                found(value, true);
            }
            text.zeroize();
        }
        _ => {}
    }
}

/// The password of a URL, the secret fields of a query or connection string, and the generated
/// words of either or of text such as `Bearer ...`.
fn words(value: &[u8], found: &mut Sink<'_>) {
    static BREAKS: Class = Class::of(b" \t:;,\"'");
    for secret in userinfo_secret(value).into_iter().chain(query_secrets(value)) {
        found(secret, true);
        if secret.contains(&b'%') {
            found(&percent_decode(secret), true);
        }
    }
    let url = scheme_end(value).is_some();
    for word in value.split(|&b| if url { !URL64.has(b) } else { BREAKS.has(b) }) {
        if word.len() >= LONG && is_random(word) {
            found(word, true);
        }
    }
}

fn percent_decode(mut text: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut decoded = Zeroizing::new(Vec::with_capacity(text.len()));
    let digit = |b: u8| (b & 15) + 9 * (b >> 6);
    loop {
        let byte;
        (byte, text) = match text {
            [b'%', a, b, rest @ ..] if HEX.all(&[*a, *b]) => (digit(*a) << 4 | digit(*b), rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return decoded,
        };
        decoded.push(byte);
    }
}
