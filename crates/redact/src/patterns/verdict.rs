//! Whether an assigned value is a secret.

use super::{
    lookalike::{
        has_public_start, is_constant, is_expression, is_filler, is_hex_number, is_label,
        is_placeholder, is_prose, is_public, is_reference, is_text, is_usage,
    },
    value::Extent,
};
use crate::{
    class::{ALNUM, ANY64, Class, DIGIT, HEX_DASH, NAME, UPPER_NAME, WORD},
    classify::{is_path, is_switch},
    mask::is_masked,
    names::Meaning,
    shape::{Shape, is_identifier, is_wordy, shape},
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
        let variable = self.syntax == Syntax::Env && UPPER_NAME.all(self.name);
        let shortest = match (self.meaning, self.syntax) {
            (Meaning::Maybe, _) if variable && !self.listed => 12,
            _ if !self.takes_words() => 16,
            (Meaning::Password | Meaning::Token, _) if self.listed => 1,
            (Meaning::Password, Syntax::Env | Syntax::Query | Syntax::Flag) => 4,
            _ if self.listed => 4,
            (Meaning::Password, _) | (_, Syntax::Env) => 6,
            _ => 8,
        };
        // Compressed data has a short name and a separator every few megabytes.
        let chance = self.name.len() < 8 && !(is_text(value) && is_text_end(next));
        if value.len() < shortest || chance {
            return false;
        }
        let shape = shape(value);
        if !self.takes_words() {
            let least = if variable && self.meaning == Meaning::Maybe {
                Shape::Mixed
            } else {
                Shape::Random
            };
            return shape >= least && self.is_generated(value, next);
        }
        if shape == Shape::Random && value.len() >= 16 && next <= b'"' && ALNUM.all(value) {
            // The usual case needs few of the checks below.
            return !has_public_start(value) && !is_hex_number(value) && !is_filler(value);
        }
        if is_public(value) || is_path(value) {
            return false;
        }
        let password = self.meaning == Meaning::Password;
        if self.listed {
            let count = !password
                && DIGIT.all(value)
                && (self.meaning != Meaning::Token || value.len() < 4);
            return !(count || is_switch(value) || is_reference(value));
        }
        let code = !quoted && self.syntax != Syntax::Element && is_expression(value, next);
        // After `"password: "` the quote closes a string rather than opening one.
        let outside = shape != Shape::Random
            && matches!(value[0], b' ' | b',' | b'+' | b')' | b';' | b'-' | b'\\');
        if code || outside || is_placeholder(value) {
            return false;
        }
        if value.contains(&b' ') {
            let generated = |word: &[u8]| word.len() >= 8 && ANY64.all(word) && !is_wordy(word);
            return value.split(|&b| b == b' ').any(generated)
                || (password && (variable || self.syntax == Syntax::Flag || !is_prose(value)));
        }
        let digits = value.iter().any(u8::is_ascii_digit);
        if (is_constant(value) && !(variable && digits))
            || (shape != Shape::Random && is_label(value))
        {
            return false;
        }
        if DIGIT.all(value) || is_hex_number(value) {
            // `PASS=1234` counts tests.
            let counts = self.name.eq_ignore_ascii_case(b"pass");
            return password && !counts && self.syntax != Syntax::Code && DIGIT.all(value);
        }
        let unusual = digits || shape != Shape::Words;
        match self.syntax {
            _ if variable => true,
            Syntax::Code
                if !quoted && value.len() < 16 && value.contains(&b'_') && WORD.all(value) =>
            {
                false
            }
            _ if is_one_long_word(value) => true,
            _ if shape == Shape::Random => value.len() >= 12 || digits || quoted,
            Syntax::Flag if !quoted && is_usage(value) => false,
            Syntax::Query | Syntax::Flag | Syntax::Element => password || unusual,
            _ if quoted => password || unusual,
            // What is left may be an identifier: a variable, a type or a word of prose.
            Syntax::Env => password || digits,
            Syntax::Field if password => {
                let word =
                    next < b' ' && value.len() >= 10 && value.iter().all(u8::is_ascii_lowercase);
                digits || word || !NAME.all(value)
            }
            _ if WORD.all(value) && shape == Shape::Words => digits && password,
            _ => digits,
        }
    }

    /// For a name that proves little: whether a random-looking value is a key and nothing else.
    fn is_generated(&self, value: &[u8], next: u8) -> bool {
        static KEY: Class = Class::alnum_and(b"+/=_-.~:");
        let mixed = || {
            let has = |kind: fn(&u8) -> bool| value.iter().any(kind);
            value.len() >= 20
                || has(u8::is_ascii_digit)
                || (has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase))
        };
        // Prose names keys by their ids and fingerprints.
        let id = self.syntax == Syntax::Spaced && self.meaning == Meaning::Maybe
            || ((self.meaning == Meaning::Neutral || self.name == b"key")
                && value.len() == 36
                && HEX_DASH.all(value));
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

fn is_text_end(byte: u8) -> bool {
    byte >= b' ' || matches!(byte, 0 | b'\t' | b'\n' | b'\r' | 0x1b)
}

/// Letters and digits that may read as words by chance, but that nobody would write as a name.
fn is_one_long_word(value: &[u8]) -> bool {
    let small = value.len() >= 16 && !value.iter().any(u8::is_ascii_uppercase);
    value.len() >= 12
        && ALNUM.all(value)
        && (small || (!is_identifier(value) && !value[0].is_ascii_uppercase()))
}
