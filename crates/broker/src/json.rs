//! Redaction that leaves JSON whole: each string is cleaned as the text that it stands for, and all
//! else keeps its bytes.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_guard::Wrapper;
use keyfold_redact::{Policy, Redactor, Report, names_a_secret};
use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

/// What a protocol is steered by. Nothing short is masked there, nor anything for its name alone.
const STEERING: [&str; 6] = ["type", "jsonrpc", "method", "id", "requestId", "progressToken"];
/// A server's own state, which may look like a token. Only a known value is masked there.
const OPAQUE: [&str; 3] = ["cursor", "nextCursor", "requestState"];
const SHORT: usize = 12;
/// A wrapper is many times as long as a word, so past this many in one result only prose gets one.
const MAX_WRAPPED: usize = 10_000;
/// What holds a file in base64, in which a mask would break the rest.
const ENCODED: [&str; 3] = ["data", "blob", "base64"];
/// What holds the words of a tool's result, however few they are.
const WORDS: [&str; 8] =
    ["text", "content", "result", "results", "output", "snapshot", "description", "snippet"];

pub(crate) struct Cleaner<'a> {
    redactor: Redactor,
    policy: Policy,
    /// The tool, if its words are to be wrapped.
    pub(crate) source: Option<&'a str>,
    wrapped: usize,
    pub(crate) report: Report,
}

impl<'a> Cleaner<'a> {
    pub(crate) fn new(redactor: Redactor, policy: Policy) -> Self {
        Self { redactor, policy, source: None, wrapped: 0, report: Report::default() }
    }

    /// Cleans `json`, which must be valid.
    pub(crate) fn json<'j>(&mut self, json: &'j str) -> Cow<'j, str> {
        rewritten(json, |part, text| match part {
            Part::Key => self.value(Some(""), text),
            Part::String(key) => self.value(key, text),
            Part::Number(Some(key)) if STEERING.contains(&key) => text.into(),
            Part::Number(Some(key)) if names_a_secret(key) => {
                let is_secret = self
                    .redact(&[b"{\"", key.as_bytes(), b"\": ", text, b"}"].concat())
                    .1
                    .changed();
                if is_secret { self.value(Some(key), text) } else { text.into() }
            }
            Part::Number(_) => self.known_in(text),
        })
    }

    /// Cleans the text of a string that is under `key`, or that is the whole result.
    pub(crate) fn value(&mut self, key: Option<&str>, text: &[u8]) -> Vec<u8> {
        let is_in = |keys: &[&str]| key.is_some_and(|key| keys.contains(&key));
        if is_in(&STEERING) && text.len() < SHORT {
            return text.into();
        }
        if is_in(&OPAQUE) {
            return self.known_in(text);
        }
        let is_encoded = is_in(&ENCODED) && text.len() > 4 * SHORT;
        if let Some(file) = is_encoded.then(|| BASE64_STANDARD.decode(text).ok()).flatten() {
            // The whole of it may be a value.
            let (masked, report) = self.redact(text);
            let (clean, inside) = self.redact(&file);
            if inside.changed() {
                self.report.add(&inside);
                return BASE64_STANDARD.encode(clean).into();
            }
            return self.if_known(text, (masked, report));
        }
        let (mut clean, report) = self.redact(text);
        self.report.add(&report);
        if let Some(key) =
            key.filter(|key| !report.changed() && !is_in(&STEERING) && names_a_secret(key))
        {
            clean = self.under_its_key(key, &clean).unwrap_or(clean);
        }
        let Some(source) = self.source else { return clean };
        let mut wrapped = Vec::with_capacity(clean.len());
        let is_prose =
            !is_in(&["", "query"]) && clean.split(u8::is_ascii_whitespace).nth(3).is_some();
        let is_words = (key.is_none() || is_in(&WORDS)) && self.wrapped < MAX_WRAPPED;
        if (is_words || is_prose) && !clean.is_empty() {
            self.wrapped += 1;
            let mut wrapper = Wrapper::new(&self.redactor.redact_str(source), &mut wrapped);
            wrapper.feed(&clean, &mut wrapped);
            wrapper.finish(&mut wrapped);
        } else {
            Wrapper::default().feed(&clean, &mut wrapped);
        }
        wrapped
    }

    /// Some text is a secret only by the name that it is under.
    fn under_its_key(&mut self, key: &str, text: &[u8]) -> Option<Vec<u8>> {
        let start = format!("{{\"{key}\": ");
        let mut pair = start.clone().into_bytes();
        quote(text, &mut pair);
        pair.push(b'}');
        let (pair, report) = self.redact(&pair);
        let value = pair.strip_prefix(start.as_bytes())?.strip_suffix(b"}")?;
        let value = serde_json::from_slice::<String>(value).ok().filter(|_| report.changed())?;
        self.report.add(&report);
        Some(value.into())
    }

    fn known_in(&mut self, text: &[u8]) -> Vec<u8> {
        self.if_known(text, self.redact(text))
    }

    fn if_known(&mut self, text: &[u8], (clean, report): (Vec<u8>, Report)) -> Vec<u8> {
        if !report.masks.keys().any(|label| self.redactor.knows(label)) {
            return text.into();
        }
        self.report.add(&report);
        clean
    }

    fn redact(&self, text: &[u8]) -> (Vec<u8>, Report) {
        let (mut stream, mut clean) =
            (self.redactor.stream_with(self.policy), Vec::with_capacity(text.len()));
        stream.push(text, &mut clean);
        let report = stream.finish(&mut clean);
        (clean, report)
    }
}

/// A result of the same shape that has `notice` in place of each of its texts.
pub fn withheld(result: &RawValue, notice: &str) -> String {
    rewritten(result.get(), |part, text| match part {
        Part::String(key) if key != Some("type") && !text.is_empty() => notice.into(),
        _ => text.into(),
    })
    .into()
}

/// How many values valid JSON has, give or take its empty lists and objects.
pub fn count_values(json: &RawValue) -> usize {
    let (mut rest, mut count) = (json.get(), 1);
    while !rest.is_empty() {
        count += usize::from(rest.starts_with([',', '[', '{']));
        rest = &rest[token_len(rest)..];
    }
    count
}

/// A value comes with the key that it, or its list, is under.
enum Part<'a> {
    Key,
    String(Option<&'a str>),
    Number(Option<&'a str>),
}

/// Valid JSON with what `change` makes of each part. One that changes becomes a string.
fn rewritten(json: &str, mut change: impl FnMut(Part<'_>, &[u8]) -> Vec<u8>) -> Cow<'_, str> {
    let (mut clean, mut copied, mut rest) = (Vec::new(), 0, json);
    let (mut open, mut key) = (Vec::new(), None);
    while let Some(first) = rest.bytes().next() {
        let (token, after) = rest.split_at(token_len(rest));
        rest = after;
        let (part, text) = match first {
            b'"' if rest.trim_start().starts_with(':') => {
                key = Some(&token[1..token.len() - 1]);
                (Part::Key, unquoted(token))
            }
            b'"' => (Part::String(key), unquoted(token)),
            b'-' | b'0'..=b'9' => (Part::Number(key), token.as_bytes().into()),
            _ => {
                match first {
                    b'{' => open.push(key),
                    b'}' => key = open.pop().flatten(),
                    _ => {}
                }
                continue;
            }
        };
        let new = change(part, &text);
        if new != *text {
            drop(text);
            let end = json.len() - rest.len();
            clean.reserve(json.len() - copied + 256);
            clean.extend_from_slice(&json.as_bytes()[copied..end - token.len()]);
            quote(&new, &mut clean);
            copied = end;
        }
    }
    if copied == 0 {
        return json.into();
    }
    clean.extend_from_slice(&json.as_bytes()[copied..]);
    String::from_utf8(clean).expect("it is made of text").into()
}

/// The length of the string or number that valid JSON starts with, or else 1.
fn token_len(json: &str) -> usize {
    let bytes = json.as_bytes();
    match bytes[0] {
        b'"' => {
            let mut at = 1;
            while let Some(step) = memchr::memchr2(b'"', b'\\', &bytes[at..]) {
                if bytes[at + step] == b'"' {
                    return at + step + 1;
                }
                at += step + 2;
            }
            bytes.len()
        }
        b'-' | b'0'..=b'9' => {
            bytes.iter().take_while(|byte| b"+-.0123456789eE".contains(byte)).count()
        }
        _ => 1,
    }
}

/// As bytes, since JavaScript cuts text in the middle of a surrogate pair.
fn unquoted(token: &str) -> Cow<'_, [u8]> {
    struct Bytes;

    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }

    let inside = &token.as_bytes()[1..token.len() - 1];
    if !inside.contains(&b'\\') {
        return inside.into();
    }
    let text = serde_json::Deserializer::from_str(token).deserialize_bytes(Bytes);
    text.map_or(token.as_bytes().into(), Into::into)
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(text);
    serde_json::to_writer(out, &text).expect("memory takes it");
}
