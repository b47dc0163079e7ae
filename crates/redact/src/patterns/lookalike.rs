//! What stands where a secret could, and is none.

use crate::{
    class::{Class, NAME, UPPER_NAME, WORD, is_among},
    classify::{is_switch, scheme_end},
    mask::is_masked,
    names::{Meaning, meaning},
    shape::{Shape, is_identifier, is_random, is_wordy, shape},
};

/// A reference, a template, a mask or a word for "nothing".
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    static FORMAT: Class = Class::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-%s");
    let plain = |text: &[u8]| is_wordy(text) && !text.iter().any(u8::is_ascii_digit);
    let template = match value {
        [b'{', b'{', ..] | [b'#' | b'%', b'{' | b'(', ..] => !is_random(value),
        [b'{', .., b'}'] | [b'<', .., b'>'] => !is_random(value) || value.len() < 8,
        [b'{' | b'<' | b'[' | b'(' | b'`', rest @ ..] => plain(rest),
        [b'%', name @ .., b'%'] => is_variable(name),
        [b'%', b's' | b'r' | b'v' | b'q', rest @ ..] => {
            rest.len() < 4 || plain(rest) || FORMAT.all(rest)
        }
        [b'$', rest @ ..] => is_variable(rest),
        _ => false,
    };
    let yours =
        value.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"your")) && plain(value);
    template || yours || is_switch(value) || is_filler(value) || is_reference(value)
}

/// `xxxx` and its kin.
pub(super) fn is_filler(value: &[u8]) -> bool {
    static FILLER: Class = Class::of(b"*xX.-_#?0");
    value.len() > 2 && FILLER.all(value)
}

/// What is no secret even in a listing of variables: a shell's expansion, or a mask.
pub(super) fn is_reference(value: &[u8]) -> bool {
    let expansion = match value {
        [b'$', b'{' | b'(', rest @ ..] => {
            value.len() < 12 || !is_random(rest) || rest.contains(&b' ')
        }
        [b'$', rest @ ..] => {
            let (name, rest) = rest.split_at(UPPER_NAME.run(rest));
            let joined = matches!(rest, [b'/' | b'-' | b'.' | b':' | b'$', ..]) && name.len() > 2;
            !name.is_empty() && (rest.is_empty() || (joined && !is_random(&rest[1..])))
        }
        _ => false,
    };
    expansion || is_masked(value)
}

fn is_variable(name: &[u8]) -> bool {
    static SMALL_NAME: Class = Class::of(b"abcdefghijklmnopqrstuvwxyz_");
    !name.is_empty()
        && (UPPER_NAME.all(name) || SMALL_NAME.all(name) || (NAME.all(name) && is_wordy(name)))
}

/// A URL, a digest, a version or the public half of a key. PEM blocks and URLs have their own rules.
pub(super) fn is_public(value: &[u8]) -> bool {
    static VERSION: Class = Class::of(b"0123456789.^~<>=*%");
    let version = VERSION.all(value) && value.contains(&b'.');
    has_public_start(value) || version || (value.contains(&b':') && scheme_end(value).is_some())
}

pub(super) fn has_public_start(value: &[u8]) -> bool {
    #[rustfmt::skip]
    const STARTS: [&[u8]; 15] = [
        b"-----BEGIN", b"ssh-", b"ecdsa-", b"AAAAB3Nza", b"AAAAC3Nza", b"age1", b"pk_live_", b"pk_test_",
        b"sha256:", b"SHA256:", b"sha256-", b"sha384-", b"sha512-", b"arn:", b"ref+",
    ];
    STARTS.iter().any(|start| value.get(..4) == Some(&start[..4]) && value.starts_with(start))
}

/// A call, an index, a type, a pointer or a path to a field. `next` is the byte after it.
pub(super) fn is_expression(value: &[u8], next: u8) -> bool {
    static CODE: Class = Class::alnum_and(b"_.,\"'()[]<>:&*?=!-/+");
    let (head, rest) = value.split_at(WORD.run(value));
    let named = head.first().is_some_and(|b| !b.is_ascii_digit());
    let reads = |text: &[u8]| text.len() < 8 || shape(text) != Shape::Random;
    // A password with brackets or dots has stranger symbols too, or does not read as words.
    let code = || CODE.all(rest) && reads(head) && (reads(rest) || rest.contains(&b'"'));
    match rest {
        [b':' | b'.', ..] if is_qualified(value, next) => true,
        [] => matches!(next, b'(' | b'[' | b'<') && named && (head.len() < 16 || reads(head)),
        [b'(', ..] if head.is_empty() => code(),
        [b'*' | b'&' | b'!' | b'@', name @ ..] if head.is_empty() => {
            NAME.all(name) && is_wordy(name) && !name.iter().any(u8::is_ascii_digit)
        }
        [b'!' | b'?'] => is_among(head, "String str ID"),
        [b'(' | b'[' | b'<', ..]
        | [b':', b':', ..]
        | [b'-', b'>', ..]
        | [b'!', b'(' | b'[', ..] => named && code(),
        [b'.', field, ..] | [b'?', b'.', field, ..] => {
            let numbered =
                rest.iter().rev().take_while(|b| b.is_ascii_digit() || **b == b'!').count() > 1;
            named && !field.is_ascii_digit() && !numbered && code()
        }
        _ => matches!(next, b'(' | b'[') && reads(value),
    }
}

/// `::crate::Type`, or a call such as `keys.to_pkcs8(`, whose names need not read as words.
fn is_qualified(value: &[u8], next: u8) -> bool {
    let (path, rest) = value.split_at(value.iter().position(|&b| b == b'(').unwrap_or(value.len()));
    let mut names = path.split(|b| matches!(b, b':' | b'.')).filter(|name| !name.is_empty());
    if !names.clone().all(|name| WORD.all(name)) {
        return false;
    }
    let snake =
        |name: &[u8]| name[0].is_ascii_lowercase() && !name.iter().any(u8::is_ascii_uppercase);
    let (Some(first), Some(last)) = (names.next(), names.next_back()) else { return false };
    let called = (next == b'(' || !rest.is_empty()) && snake(last);
    let method = last.contains(&b'_') || last.iter().all(u8::is_ascii_lowercase);
    is_identifier(first) && (path.starts_with(b"::") || (called && method && last.len() >= 4))
}

/// `SOME_CONSTANT`.
pub(super) fn is_constant(value: &[u8]) -> bool {
    UPPER_NAME.all(value)
        && value.contains(&b'_')
        && value.split(|&b| b == b'_').all(|word| word.len() < 10 || !is_random(word))
}

pub(super) fn is_hex_number(value: &[u8]) -> bool {
    value.starts_with(b"0x") && value.len() <= 24
}

/// The name of a secret rather than one: `access_token`, `X-Api-Key`, `Password:`.
pub(super) fn is_label(value: &[u8]) -> bool {
    static LABEL: Class = Class::alnum_and(b"_-.:");
    LABEL.all(value)
        && !value.iter().any(u8::is_ascii_digit)
        && value.split(|b| !b.is_ascii_alphabetic()).count() <= 2
        && meaning(value) != Meaning::Neutral
}

/// What follows a flag in help text or prose.
pub(super) fn is_usage(value: &[u8]) -> bool {
    const WORDS: &str = "string text value option options flag argument parameter switch instead \
        when with that must should will cannot requires takes sets only unless from used";
    value.iter().all(u8::is_ascii_uppercase)
        || is_among(value.strip_suffix(b".").unwrap_or(value), WORDS)
}

/// A message or a caption, as opposed to a passphrase.
pub(super) fn is_prose(value: &[u8]) -> bool {
    const WORDS: &str = "a an the is are was be to of for in on or and not no your you this that must \
        with from enter invalid required wrong password passwords too at it";
    let words = || value.split(|&b| b == b' ');
    words().count() < 3
        || words().any(|word| !word.iter().all(u8::is_ascii_lowercase) || is_among(word, WORDS))
}

/// UTF-8, which may end inside a character if it is the start of a long value.
pub(super) fn is_text(value: &[u8]) -> bool {
    value.is_ascii()
        || std::str::from_utf8(value)
            .map_or_else(|error| error.error_len().is_none() && value.len() > 16, |_| true)
}
