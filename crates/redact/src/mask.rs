//! What stands in for a secret.

use crate::class::Class;

pub(crate) const OPEN: &[u8] = b"[REDACTED:";
/// The characters that a label is written with.
pub(crate) static LABEL: Class = Class::alnum_and(b"_-.");
pub(crate) const MAX_LABEL: usize = 128;

const HEAD: usize = 6;
const TAIL: usize = 4;
const MIN_PARTIAL: usize = 18;

/// What a secret is replaced with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaskStyle {
    /// `[REDACTED:NAME]` for a known value and `[REDACTED:rule-id]` for a pattern.
    #[default]
    Label,
    /// The first 6 and last 4 characters of a token of 18 or more, and `***` for a shorter one.
    Partial,
}

impl MaskStyle {
    pub(crate) fn write(self, label: &str, secret: &[u8], out: &mut Vec<u8>) {
        let parts: [&[u8]; 3] = match self {
            Self::Label => [OPEN, label.as_bytes(), b"]"],
            Self::Partial => match ends(secret) {
                Some((head, tail)) => [head.as_bytes(), b"...", tail.as_bytes()],
                None => [b"***", b"", b""],
            },
        };
        parts.iter().for_each(|part| out.extend_from_slice(part));
    }
}

/// The ends that a partial mask shows, unless they could break the syntax around it.
fn ends(secret: &[u8]) -> Option<(&str, &str)> {
    let secret = std::str::from_utf8(secret).ok()?;
    secret.chars().nth(MIN_PARTIAL - 1)?;
    let head = &secret[..secret.char_indices().nth(HEAD)?.0];
    let tail = &secret[secret.char_indices().nth_back(TAIL - 1)?.0..];
    let breaks = |c: char| c.is_control() || matches!(c, '"' | '\'' | '\\');
    (!head.contains(breaks) && !tail.contains(breaks)).then_some((head, tail))
}

/// Whether `value` is, or was cut from, something already masked: by keyfold or by another tool.
pub(crate) fn is_masked(value: &[u8]) -> bool {
    let has = |needle: &[u8]| value.windows(needle.len()).any(|window| window == needle);
    static SIGNS: Class = Class::of(b"[.*\xab");
    SIGNS.any(value) && (has(OPEN) || has(b"...") || has(b"***") || has("«redacted".as_bytes()))
}

/// `name`, made safe to stand in a mask inside any syntax.
pub(crate) fn label(name: &str) -> Box<str> {
    if name.len() <= MAX_LABEL && LABEL.all(name.as_bytes()) {
        return name.into();
    }
    name.bytes().take(MAX_LABEL).map(|b| if LABEL.has(b) { char::from(b) } else { '_' }).collect()
}
