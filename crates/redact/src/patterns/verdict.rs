//! Whether an assigned value is a secret, or code, a label or a placeholder.

use super::value::Extent;
use crate::{
    class::{ALNUM, ANY64, Class, DIGIT, HEX_DASH, NAME, UPPER_NAME, WORD},
    classify::{is_path, is_switch, scheme_end},
    mask::is_masked,
    names::{Meaning, meaning},
    shape::{Shape, is_wordy, shape},
};

/// How a value is tied to its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// `NAME=value`, or `name=value` at the start of a line or after `;`.
    Env,
    /// `?name=value`.
    Query,
    /// `--name value`.
    Flag,
    /// `name: value`.
    Field,
    /// `name = value` and `f(name=value)`.
    Code,
    /// `<name>value</name>`.
    Element,
    /// `name value`.
    Spaced,
}

/// All that is known of a value but its text.
pub(super) struct Site<'a> {
    pub(super) name: &'a [u8],
    pub(super) meaning: Meaning,
    pub(super) syntax: Syntax,
    pub(super) extent: Extent,
    /// It is a variable in an env dump.
    pub(super) listed: bool,
}

impl Site<'_> {
    /// Whether a value that reads as words can be a secret here.
    pub(super) fn takes_words(&self) -> bool {
        self.syntax != Syntax::Spaced
            && match self.meaning {
                Meaning::Neutral => false,
                Meaning::Cookie => self.listed,
                Meaning::Maybe | Meaning::Signature => self.listed || self.syntax == Syntax::Query,
                _ => true,
            }
    }

    /// Judges `value`, or the start of a long one. `next` is the byte after it.
    pub(super) fn is_secret(&self, value: &[u8], next: u8) -> bool {
        let quoted = matches!(self.extent, Extent::Quoted { .. });
        let shortest = match (self.meaning, self.syntax) {
            _ if !self.takes_words() => 16,
            (Meaning::Password | Meaning::Token, _) if self.listed => 1,
            (Meaning::Password, Syntax::Env | Syntax::Query | Syntax::Flag) => 4,
            _ if self.listed => 4,
            (Meaning::Password, _) | (_, Syntax::Env) => 6,
            _ => 8,
        };
        if value.len() < shortest {
            return false;
        }
        let shape = shape(value);
        if !self.takes_words() {
            return shape == Shape::Random && self.is_generated(value, next);
        }
        if shape == Shape::Random && value.len() >= 16 && next <= b'"' && ALNUM.all(value) {
            // The usual case needs few of the checks below.
            return !is_public(value) && !is_placeholder(value) && !is_hex_number(value);
        }
        let code =
            !quoted && !self.listed && self.syntax != Syntax::Element && is_expression(value, next);
        if code || is_placeholder(value) || is_public(value) || is_path(value) {
            return false;
        }
        if self.listed {
            return self.meaning == Meaning::Password || !DIGIT.all(value) || value.len() > 6;
        }
        // After `"password: "` the quote closes a string rather than opening one.
        if shape != Shape::Random
            && matches!(value[0], b' ' | b',' | b'+' | b')' | b';' | b'-' | b'\\')
        {
            return false;
        }
        if value.contains(&b' ') {
            let generated = |word: &[u8]| word.len() >= 8 && ANY64.all(word) && !is_wordy(word);
            let variable = self.syntax == Syntax::Env && UPPER_NAME.all(self.name);
            return value.split(|&b| b == b' ').any(generated)
                || (self.meaning == Meaning::Password
                    && (variable || self.syntax == Syntax::Flag));
        }
        if is_constant(value) || (shape != Shape::Random && is_label(value)) {
            return false;
        }
        let digits = value.iter().any(u8::is_ascii_digit);
        if DIGIT.all(value) || is_hex_number(value) {
            return self.meaning == Meaning::Password
                && self.syntax != Syntax::Code
                && DIGIT.all(value);
        }
        let password = self.meaning == Meaning::Password;
        let variable = self.syntax == Syntax::Env && UPPER_NAME.all(self.name);
        match self.syntax {
            _ if variable => true,
            _ if shape == Shape::Random => value.len() >= 12 || digits || quoted,
            Syntax::Query | Syntax::Flag | Syntax::Element => {
                password || digits || shape != Shape::Words
            }
            _ if quoted => password || digits || shape != Shape::Words,
            // What is left may be an identifier: a variable, a type or a word of prose.
            Syntax::Env => password || digits,
            Syntax::Field if password => {
                digits
                    || !NAME.all(value)
                    || (next < b' '
                        && value.len() >= 10
                        && value.iter().all(u8::is_ascii_lowercase))
            }
            _ => digits && (password || !WORD.all(value) || shape != Shape::Words),
        }
    }

    /// For a name that proves little: whether a random-looking value is a key and nothing else.
    fn is_generated(&self, value: &[u8], next: u8) -> bool {
        static KEY: Class = Class::alnum_and(b"+/=_-.~:");
        let mixed = || {
            let has = |kind: fn(&u8) -> bool| value.iter().any(kind);
            has(u8::is_ascii_digit) || (has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase))
        };
        // Prose names keys by their ids and fingerprints.
        let id = self.syntax == Syntax::Spaced && self.meaning == Meaning::Maybe
            || (self.meaning == Meaning::Neutral && value.len() == 36 && HEX_DASH.all(value));
        KEY.all(value)
            && mixed()
            && !id
            && !is_expression(value, next)
            && !is_constant(value)
            && !is_hex_number(value)
            && !is_public(value)
            && !is_masked(value)
            && !(self.meaning == Meaning::Neutral && (value[0] == b'/' || value.contains(&b':')))
    }
}

/// A reference, a template, a mask or a word for "nothing".
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    static FILLER: Class = Class::of(b"*xX.-_#?0");
    static SMALL_NAME: Class = Class::of(b"abcdefghijklmnopqrstuvwxyz_");
    let is_name = |name: &[u8]| {
        (UPPER_NAME.all(name) || SMALL_NAME.all(name) || is_wordy(name) && NAME.all(name))
            && !name.is_empty()
    };
    let reference = match value {
        [b'$' | b'#' | b'%', b'{' | b'(', ..]
        | [b'{', b'{', ..]
        | [b'{', .., b'}']
        | [b'<', .., b'>'] => true,
        [b'{' | b'<' | b'[' | b'(' | b'*' | b'&' | b'!' | b'@', rest @ ..] => {
            // A YAML alias or tag, a pointer or a bracket; but passwords start with these too.
            is_wordy(rest) && !rest.iter().any(u8::is_ascii_digit)
        }
        [b'$', name @ ..] | [b'%', name @ .., b'%'] => is_name(name),
        [b'%', b's' | b'r' | b'v' | b'q', rest @ ..] => is_wordy(rest),
        _ => false,
    };
    let yours =
        value.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"your")) && is_wordy(value);
    reference
        || yours
        || is_switch(value)
        || (value.len() > 2 && FILLER.all(value))
        || is_masked(value)
}

/// A URL, a digest, or the public half of a key. PEM blocks and URLs have rules of their own.
fn is_public(value: &[u8]) -> bool {
    const STARTS: &[&str] = &[
        "-----BEGIN",
        "ssh-",
        "ecdsa-",
        "AAAAB3Nza",
        "AAAAC3Nza",
        "age1",
        "pk_live_",
        "pk_test_",
        "sha256:",
        "SHA256:",
        "sha256-",
        "sha384-",
        "sha512-",
        "arn:",
        "ref+",
    ];
    let starts = |start: &&str| {
        value.first() == start.as_bytes().first() && value.starts_with(start.as_bytes())
    };
    STARTS.iter().any(starts) || scheme_end(value).is_some()
}

/// A call, an index, a generic type or a path to a field.
fn is_expression(value: &[u8], next: u8) -> bool {
    let (head, rest) = value.split_at(WORD.run(value));
    let named = head.first().is_some_and(|b| !b.is_ascii_digit());
    let word = || named && (head.len() <= 6 || shape(head) != Shape::Random);
    match rest {
        [b'(', ..] if head.is_empty() => shape(rest) != Shape::Random,
        [] => matches!(next, b'(' | b'[' | b'<') && named && (head.len() < 16 || word()),
        [b'(' | b'[' | b'<', ..]
        | [b':', b':', ..]
        | [b'-', b'>', ..]
        | [b'!', b'(' | b'[', ..] => word(),
        [b'.', field, ..] | [b'?', b'.', field, ..] => {
            word() && !field.is_ascii_digit() && (shape(rest) != Shape::Random || rest.len() < 8)
        }
        _ => matches!(next, b'(' | b'[') && shape(value) != Shape::Random,
    }
}

/// `SOME_CONSTANT`.
fn is_constant(value: &[u8]) -> bool {
    UPPER_NAME.all(value) && value.contains(&b'_')
}

fn is_hex_number(value: &[u8]) -> bool {
    value.starts_with(b"0x") && value.len() <= 24
}

/// The name of a secret rather than one: `access_token`, `X-Api-Key`, `Password:`.
fn is_label(value: &[u8]) -> bool {
    static LABEL: Class = Class::alnum_and(b"_-.:");
    LABEL.all(value)
        && !value.iter().any(u8::is_ascii_digit)
        && value.split(|b| !b.is_ascii_alphabetic()).count() <= 2
        && meaning(value) != Meaning::Neutral
}
