//! The ways that common encoders escape a value.

use std::io::Write;

use super::forms::{Spelling, Wiped};
use crate::class::Class;

/// No encoder touches these.
static PLAIN: Class = Class::alnum_and(b"-_.");

/// How an encoder writes the characters that it does not leave alone.
struct Escaper {
    /// Characters with a spelling of their own. The first that fits is used.
    named: &'static [Names],
    /// Further ASCII characters, and how they are written.
    ascii: (Which, Style),
    /// How other characters are written.
    wide: Style,
}

type Names = &'static [(u8, &'static str)];

#[derive(Clone, Copy)]
enum Which {
    /// Control characters and these.
    Only(&'static [u8]),
    /// Everything that is not plain, less these.
    AllBut(&'static [u8]),
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Keep,
    Percent,
    /// `\u00e9`, in UTF-16.
    Unicode,
    UnicodeTwice,
    /// `\xc3\xa9`.
    HexBytes,
    /// `\303\251`.
    Octal,
    Backslash,
    /// `&#233;`.
    Entity,
}

use {Style::*, Which::*};

const CONTROLS: Names = &[(b'\\', r"\\"), (b'\n', r"\n"), (b'\r', r"\r"), (b'\t', r"\t")];
const JSON: Names = &[(b'"', "\\\""), (8, r"\b"), (12, r"\f")];
const TWICE: Names =
    &[(b'\\', r"\\\\"), (b'"', "\\\\\\\""), (b'\n', r"\\n"), (b'\r', r"\\r"), (b'\t', r"\\t")];
const APOSTROPHE: Names = &[(b'\'', r"\'")];
const MARKUP: Names = &[(b'&', "&amp;"), (b'<', "&lt;"), (b'>', "&gt;")];
const QUOT: Names = &[(b'"', "&quot;")];
const PLUS: Names = &[(b' ', "+")];

const fn percent(named: &'static [Names], safe: &'static [u8]) -> Escaper {
    Escaper { named, ascii: (AllBut(safe), Percent), wide: Percent }
}

const fn json(named: &'static [Names], also: &'static [u8], wide: Style) -> Escaper {
    Escaper { named, ascii: (Only(also), Unicode), wide }
}

const fn only(named: &'static [Names], wide: Style) -> Escaper {
    Escaper { named, ascii: (Only(b""), Keep), wide }
}

const ESCAPERS: &[Escaper] = &[
    // URLs: RFC 3986, Python's `quote`, JavaScript's two, a userinfo, and forms.
    percent(&[], b"~"),
    percent(&[], b"~/"),
    percent(&[], b""),
    percent(&[], b"~!*'()"),
    percent(&[], b"~!*'();/?:@&=+$,#"),
    percent(&[], b"~$&+,;="),
    percent(&[PLUS], b"~"),
    percent(&[PLUS], b"*"),
    percent(&[PLUS], b""),
    // JSON: most encoders, Python, Go, PHP, Gson, .NET, and JSON inside JSON.
    json(&[CONTROLS, JSON], b"", Keep),
    json(&[CONTROLS, JSON], b"", Unicode),
    json(&[CONTROLS, JSON], b"<>&", Keep),
    json(&[CONTROLS, JSON, &[(b'/', r"\/")]], b"", Unicode),
    json(&[CONTROLS, JSON], b"<>&='", Keep),
    json(&[CONTROLS], b"<>&+`'\"", Unicode),
    only(&[TWICE], Keep),
    only(&[TWICE], UnicodeTwice),
    // Python's `repr` of text and of bytes, and the shell's `$'...'`.
    only(&[CONTROLS], Keep),
    only(&[CONTROLS, APOSTROPHE], Keep),
    only(&[CONTROLS, APOSTROPHE], HexBytes),
    only(&[CONTROLS, APOSTROPHE], Octal),
    // XML and HTML: text, attributes, and each library's apostrophe.
    only(&[MARKUP], Keep),
    only(&[MARKUP, QUOT], Keep),
    only(&[MARKUP, QUOT], Entity),
    only(&[MARKUP, QUOT, &[(b'\'', "&apos;")]], Keep),
    only(&[MARKUP, QUOT, &[(b'\'', "&#39;")]], Keep),
    only(&[MARKUP, QUOT, &[(b'\'', "&#039;")]], Keep),
    only(&[MARKUP, QUOT, &[(b'\'', "&#x27;")]], Keep),
    only(&[MARKUP, &[(b'"', "&#34;"), (b'\'', "&#39;")]], Keep),
    // Shells: single quotes in two ways, double quotes, and `printf %q` with and without `#` and `~`.
    only(&[&[(b'\'', r"'\''")]], Keep),
    only(&[&[(b'\'', "'\"'\"'")]], Keep),
    only(&[&[(b'"', "\\\""), (b'\\', r"\\"), (b'$', r"\$"), (b'`', r"\`")]], Keep),
    Escaper { named: &[], ascii: (AllBut(b"%+/:=@#~"), Backslash), wide: Keep },
    Escaper { named: &[], ascii: (AllBut(b"%+/:=@,"), Backslash), wide: Keep },
    // SQL, YAML and CSV double their quotes.
    only(&[&[(b'\'', "''")]], Keep),
    only(&[&[(b'"', "\"\"")]], Keep),
];

/// Calls `found` with each distinct escaped spelling of `value`.
pub(super) fn each(value: &[u8], found: &mut dyn FnMut(&[u8], Spelling)) {
    if PLAIN.all(value) {
        return;
    }
    // Two escapers agree on a value if they agree on one of each of its special characters.
    let mut sample = Vec::new();
    for chunk in value.utf8_chunks() {
        let special = chunk.valid().chars().filter(|&c| !(c.is_ascii() && PLAIN.has(c as u8)));
        for c in special.chain((!chunk.invalid().is_empty()).then_some('é')) {
            let c = if c.is_ascii() { c } else { 'é' };
            if !sample.contains(&c) {
                sample.push(c);
            }
        }
    }
    let sample = String::from_iter(sample).into_bytes();
    let mut seen = vec![sample.clone()];
    let mut effect = Vec::new();
    for escaper in ESCAPERS {
        effect.clear();
        escaper.apply(&sample, &mut effect);
        if seen.contains(&effect) {
            continue;
        }
        seen.push(effect.clone());
        let mut escaped = Wiped::default();
        let escaped = escaped.room(7 * value.len());
        escaper.apply(value, escaped);
        let hex = matches!(escaper.ascii.1, Percent | Unicode);
        found(escaped, if hex { Spelling::AnyCase } else { Spelling::Exact });
    }
}

impl Escaper {
    fn apply(&self, value: &[u8], out: &mut Vec<u8>) {
        for chunk in value.utf8_chunks() {
            for c in chunk.valid().chars() {
                match u8::try_from(c) {
                    Ok(byte) if PLAIN.has(byte) => out.push(byte),
                    Ok(byte) if byte.is_ascii() => self.apply_ascii(byte, out),
                    _ => self.wide.write(c.encode_utf8(&mut [0; 4]).as_bytes(), c, out),
                }
            }
            for &byte in chunk.invalid() {
                self.wide.write(&[byte], char::REPLACEMENT_CHARACTER, out);
            }
        }
    }

    fn apply_ascii(&self, byte: u8, out: &mut Vec<u8>) {
        let mut names = self.named.iter().copied().flatten();
        if let Some((_, spelling)) = names.find(|(named, _)| *named == byte) {
            return out.extend_from_slice(spelling.as_bytes());
        }
        let escaped = match self.ascii.0 {
            Only(these) => byte < b' ' || these.contains(&byte),
            AllBut(these) => !these.contains(&byte),
        };
        if escaped { self.ascii.1.write(&[byte], byte.into(), out) } else { out.push(byte) }
    }
}

impl Style {
    fn write(self, bytes: &[u8], c: char, out: &mut Vec<u8>) {
        let written = match self {
            Keep => out.write_all(bytes),
            Backslash => out.write_all(&[b'\\', bytes[0]]),
            Percent => bytes.iter().try_for_each(|b| write!(out, "%{b:02X}")),
            HexBytes => bytes.iter().try_for_each(|b| write!(out, "\\x{b:02x}")),
            Octal => bytes.iter().try_for_each(|b| write!(out, "\\{b:03o}")),
            Entity => write!(out, "&#{};", u32::from(c)),
            UnicodeTwice => {
                c.encode_utf16(&mut [0; 2]).iter().try_for_each(|u| write!(out, "\\\\u{u:04x}"))
            }
            Unicode => {
                c.encode_utf16(&mut [0; 2]).iter().try_for_each(|u| write!(out, "\\u{u:04x}"))
            }
        };
        written.expect("a vector takes any write");
    }
}
