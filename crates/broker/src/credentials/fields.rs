//! The secrets in a credential file, so that the rest of it stays readable. What is not understood
//! counts as secret.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_core::Secret;
use keyfold_redact::{Secrecy, classify, names_a_secret};
use keyfold_store::Text;
use serde_json::Value;
use serde_saphyr::{alias_limits, options};
use zeroize::Zeroize;

/// How much of a file with no fields is masked. It is enough for any key or key store.
const MAX_OPAQUE: usize = 64 << 10;
/// A line this long is a secret by itself.
const LONG: usize = 8;
/// Stands for the name of what is known to be a secret.
const SECRET: &str = "password";

#[derive(Default)]
struct Found(Vec<Secret>);

pub(crate) fn secrets_in(content: &Secret) -> Vec<Secret> {
    let mut found = Found::default();
    let text = Text::value(Path::new(""), content.expose().to_vec().into()).ok();
    if !text.is_some_and(|text| !text.as_str().contains('\0') && found.text(text.as_str())) {
        found.whole(&content.expose()[..content.expose().len().min(MAX_OPAQUE)]);
    }
    found.0.sort_by(|a, b| a.expose().cmp(b.expose()));
    found.0.dedup_by(|a, b| a.expose() == b.expose());
    found.0
}

impl Found {
    /// Returns whether it has a structure.
    fn text(&mut self, text: &str) -> bool {
        let lines = || text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        let is_comment = |line: &&str| line.starts_with(['#', ';']);
        // An old secret often lingers in a comment.
        for comment in lines().filter(is_comment) {
            self.assignment(comment.trim_start_matches(['#', ';', ' ']));
        }
        let lines: Vec<_> = lines().filter(|line| !is_comment(line)).collect();
        let yaml = || {
            // Every load reads every file, and a few aliases can stand for millions of values.
            let limits = alias_limits! { max_total_replayed_events: 50_000 };
            serde_saphyr::from_str_with_options(text, options! { alias_limits: limits })
                .ok()
                .filter(|_| lines.len() > 1 && !lines[0].starts_with('['))
        };
        if let Some(mut document @ (Value::Object(_) | Value::Array(_))) =
            serde_json::from_str(text).ok().or_else(yaml)
        {
            self.document("", &mut document, false);
        } else if lines.first().is_some_and(|line| {
            matches!(line.split_whitespace().next(), Some("machine" | "default"))
        }) {
            self.netrc(&lines.join(" "));
        } else if !lines.is_empty() && lines.iter().all(|line| pgpass(line).is_some()) {
            let passwords = lines.iter().filter_map(|line| pgpass(line));
            passwords.for_each(|one| {
                [one, &one.replace("\\:", ":")].into_iter().for_each(|one| self.field(SECRET, one))
            });
        } else {
            let before = self.0.len();
            // YAML that does not parse still has its pairs of a name and a value.
            for pair in lines.windows(2).filter(|pair| pair[1].starts_with("value:")) {
                let name = pair[0].rsplit(' ').next().unwrap_or_default().trim_matches(['"', '\'']);
                self.assignment(&pair[1].replacen("value", name, 1));
            }
            let understood = lines.iter().filter(|line| self.line(line)).count();
            return understood > 1 || (understood == 1 && self.0.len() > before);
        }
        true
    }

    fn field(&mut self, name: &str, value: &str) {
        let is_key = value.contains("-----BEGIN") && value.contains("PRIVATE KEY");
        let is_secret = match classify(name, value.as_bytes()) {
            Secrecy::SecretName | Secrecy::Embedded | Secrecy::Generated => true,

            _ => {
                is_key
                    || (name.starts_with("private_key")
                        && classify("", value.as_bytes()) == Secrecy::Generated)
            }
        };
        if is_secret {
            self.whole(value.as_bytes());
        }
    }

    /// A value, and each of its lines: the file may escape or indent them, and then be encoded.
    fn whole(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let long = lines.filter(|line| {
            (LONG..value.len()).contains(&line.len()) && !line.starts_with(b"-----")
        });
        self.0.extend([value].into_iter().chain(long).map(Secret::from));
    }

    /// A secret that may be in base64, and may then be `user:password`.
    fn encoded(&mut self, value: &str) {
        self.field(SECRET, value);
        if let Some(plain) =
            BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok())
        {
            plain.split_once(':').iter().for_each(|(_, password)| self.field(SECRET, password));
            self.field(SECRET, &zeroize::Zeroizing::new(plain));
        }
    }

    /// The document is wiped on the way.
    fn document(&mut self, name: &str, document: &mut Value, is_secret: bool) {
        match document {
            Value::Object(map) => {
                let is_kubernetes = map.get("kind").is_some_and(|kind| kind == "Secret");
                let own_name =
                    map.get("name").or(map.get("key")).and_then(Value::as_str).map(String::from);
                for (name, value) in map {
                    let holds_secrets = is_kubernetes && matches!(&**name, "data" | "stringData");
                    let name = own_name.as_ref().filter(|_| name == "value").unwrap_or(name);
                    self.document(name, value, is_secret || holds_secrets);
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.document(name, item, is_secret))
            }
            Value::Number(number) if is_secret || names_a_secret(name) => {
                self.field(SECRET, &number.to_string())
            }
            Value::String(text) => {
                match name {
                    _ if is_secret || name == "auth" => self.encoded(text),
                    "" => self.field(SECRET, text),
                    _ => self.field(name, text),
                }
                text.zeroize();
            }
            _ => {}
        }
    }

    fn netrc(&mut self, text: &str) {
        let mut rest = text;
        let words = std::iter::from_fn(|| {
            let text = Some(rest.trim_start()).filter(|text| !text.is_empty())?;
            let word;
            (word, rest) = quoted(text)
                .unwrap_or_else(|| text.split_once(char::is_whitespace).unwrap_or((text, "")));
            Some(word)
        });
        let words: Vec<_> = words.collect();
        let secret = words.windows(2).filter(|pair| matches!(pair[0], "password" | "account"));
        secret.for_each(|pair| self.field(SECRET, pair[1]));
    }

    /// Returns whether it is a heading or a setting.
    fn line(&mut self, line: &str) -> bool {
        let is_markup = [('[', ']'), ('<', '>')]
            .iter()
            .any(|&(open, close)| line.starts_with(open) && line.ends_with(close));
        let is_understood = (is_markup && !line[1..].contains(['<', '='])) || self.assignment(line);
        if !is_understood
            && !line.starts_with("-----")
            && (line.len() >= LONG || !line.contains(' '))
        {
            self.0.push(line.into());
            // A directive and its value, as in `password hunter2`.
            line.split_once(char::is_whitespace)
                .iter()
                .for_each(|(name, value)| self.field(name, value.trim()));
        }
        is_understood
    }

    fn assignment(&mut self, line: &str) -> bool {
        let line = line.strip_prefix("export ").unwrap_or(line);
        let is_name = |name: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@".contains(c);
            !name.is_empty()
                && name.chars().all(is_plain)
                && !name.contains("://")
                && (name.len() < 20 || name.contains(['_', '-', '.']))
        };
        // The padding of base64 assigns nothing.
        let is_whole = |(name, value): &(&str, &str)| {
            is_name(name.trim()) && !value.trim_start_matches('=').is_empty()
        };
        let Some((name, value)) =
            [line.split_once('='), line.split_once(": ")].into_iter().flatten().find(is_whole)
        else {
            return line
                .strip_suffix('=')
                .is_some_and(|name| name.contains(['_', ' ']) && is_name(name.trim()));
        };
        let (name, value) = (name.trim().rsplit(':').next().unwrap_or_default(), value.trim());
        let uncommented =
            [" #", " ;"].map(|start| value.split(start).next().unwrap_or(value).trim_end());
        for value in quoted(value).map_or_else(
            || [value, uncommented[0], uncommented[1]].into(),
            |(inner, _)| vec![inner],
        ) {
            if name == "_auth" { self.encoded(value) } else { self.field(name, value) }
        }
        true
    }
}

/// What is in the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (end, _) = text
        .match_indices(quote)
        .skip(1)
        .find(|(at, _)| quote == '\'' || !text[..*at].ends_with('\\'))?;
    Some((&text[1..end], &text[end + 1..]))
}

/// The password of `host:port:database:user:password`.
fn pgpass(line: &str) -> Option<&str> {
    let fields: Vec<_> = line.splitn(5, ':').collect();
    fields.get(4).copied().filter(|_| fields[1] == "*" || fields[1].parse::<u16>().is_ok())
}
