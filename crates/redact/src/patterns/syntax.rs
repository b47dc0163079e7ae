//! Reads the name, the separator and the opening quote of an assignment.

use super::{
    scan::{Holding, Input, Scan, Stop, require},
    value::Extent,
    verdict::Syntax,
};
use crate::class::{ALNUM, BLANK, Class, NAME, UPPER_NAME, ends_word};

/// How much of a name is read.
pub(super) const MAX_NAME: usize = 80;
const MAX_BLANKS: usize = 48;

/// What can follow a name that has a value.
pub(super) static AFTER_NAME: Class = Class::of(b"=:> \t\"'\\\r\n");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Separator {
    /// `name=value`.
    Tight,
    /// `name = value`, `:=` and `=>`.
    Equals,
    Colon,
    Space,
    /// `'--flag', 'value'`.
    Comma,
    /// `<name>value`.
    Angle,
}

/// Reads what follows a name, and says where the value or its quote starts.
#[inline]
pub(super) fn separator(input: Input<'_>, name_end: usize) -> Scan<(Separator, usize)> {
    static BACKSLASH: Class = Class::of(b"\\");
    let mut at = input.run(name_end, &BACKSLASH, 7)?;
    let quoted = matches!(input.byte(at)?, b'"' | b'\'');
    require(quoted || at == name_end)?;
    if quoted {
        at += 1 + usize::from(input.byte(at + 1)? == b']');
    }
    let mark = input.run(at, &BLANK, MAX_BLANKS)?;
    let (separator, len) = match input.byte(mark)? {
        b'=' if mark == name_end && input.byte(mark + 1)? == b'>' => (Separator::Equals, 2),
        // What follows a tight `=` after a space is the next word, not the value.
        b'=' if mark == name_end => {
            return require(input.byte(mark + 1)? != b'=').map(|()| (Separator::Tight, mark + 1));
        }
        byte @ (b'=' | b':') => match (byte, input.byte(mark + 1)?) {
            (b'=', b'>') | (b':', b'=') => (Separator::Equals, 2),
            (b'=', b'=') | (b':', b':' | b'/') => return Err(Stop::Miss),
            (b'=', _) => (Separator::Equals, 1),
            _ => (Separator::Colon, 1),
        },
        b',' if quoted => (Separator::Comma, 1),
        b'>' if mark == name_end => return Ok((Separator::Angle, mark + 1)),
        _ if mark > at && !quoted => return Ok((Separator::Space, mark)),
        _ => return Err(Stop::Miss),
    };
    Ok((separator, input.run(mark + len, &BLANK, MAX_BLANKS)?))
}

/// The name that ends at `end`, and the text before it.
#[inline]
pub(super) fn name(text: &[u8], end: usize) -> (&[u8], &[u8]) {
    let mut start = end - NAME.suffix(&text[..end], MAX_NAME).len();
    // The `n` of a written-out `\n` is not part of the name after it.
    if start + 1 < end && text[..start].ends_with(b"\\") && ends_word(&text[..=start], &ALNUM) {
        start += 1;
    }
    (&text[start..end], &text[..start])
}

pub(super) fn syntax(separator: Separator, name: &[u8], before: &[u8]) -> Option<Syntax> {
    let flag = name.starts_with(b"--") || (name.starts_with(b"-") && before.ends_with(b" "));
    // A diff's `-` may stand before a name.
    let capitals = UPPER_NAME.all(name.strip_prefix(b"-").unwrap_or(name));
    Some(match separator {
        Separator::Tight if matches!(before, [.., b'?' | b'&']) || before.ends_with(b"&amp;") => {
            Syntax::Query
        }
        Separator::Tight if capitals => Syntax::Env,
        // A sentence that ends with a flag.
        Separator::Space if name.ends_with(b".") => return None,
        Separator::Tight | Separator::Space | Separator::Comma if flag => Syntax::Flag,
        Separator::Tight if matches!(before, [] | [.., ..b' ' | b';']) => Syntax::Env,
        Separator::Tight | Separator::Equals => Syntax::Code,
        // A test's result, or a file's name in the output of `grep`.
        Separator::Colon if matches!(name, b"PASS" | b"Pass") || before.ends_with(b"/") => {
            return None;
        }
        Separator::Colon => Syntax::Field,
        Separator::Space => Syntax::Spaced,
        Separator::Angle if before.ends_with(b"<") => Syntax::Element,
        Separator::Angle | Separator::Comma => return None,
    })
}

/// Where a value's text starts, and its extent if it is quoted.
#[inline]
pub(super) fn opening_quote(input: Input<'_>, at: usize) -> Scan<(usize, Option<Extent>)> {
    let is_quote = |byte: u8| matches!(byte, b'"' | b'\'');
    let first = input.byte(at)?;
    // In JavaScript a backtick opens a string; after a shell's `=` it opens a command.
    if is_quote(first) || (first == b'`' && input.before(at) == b' ') {
        let triple = input.has(at + 1, &[first; 2]).holding(at + 1, || false)?;
        return Ok((
            at + if triple { 3 } else { 1 },
            Some(Extent::Quoted { quote: first, nested: false }),
        ));
    }
    if matches!(first, b'\\' | b'b' | b'r' | b'u' | b'$') {
        let quote = input.byte(at + 1).holding(at, || false)?;
        if is_quote(quote) {
            return Ok((at + 2, Some(Extent::Quoted { quote, nested: first == b'\\' })));
        }
    }
    Ok((at, None))
}

/// The quoted value of `: Type = "value"`, if the text at `at` is that type.
pub(super) fn after_type(input: Input<'_>, at: usize) -> Scan<Option<(usize, Extent)>> {
    static TYPE: Class = Class::alnum_and(b"_[]");
    let name = at + usize::from(input.byte(at)? == b'&');
    let end = input.run(name, &TYPE, 24)?;
    if end == name || !input.has(end, b" = ")? {
        return Ok(None);
    }
    let (start, quoted) = opening_quote(input, end + 3)?;
    Ok(quoted.map(|extent| (start, extent)))
}

/// In `name: DB_PASSWORD` followed by `value: ...`, as Kubernetes and ECS list variables, where the
/// word `value` ends.
pub(super) fn value_field(input: Input<'_>, name_end: usize) -> Scan<usize> {
    static BETWEEN: Class = Class::of(b"\", \t\r\n");
    let quoted = input.byte(name_end)? == b'"';
    require(matches!(input.byte(name_end + usize::from(quoted))?, b',' | b'\r' | b'\n'))?;
    let before = name(input.text, name_end).1;
    require(
        [&b"name: "[..], b"name: \"", b"name\":\"", b"name\": \""]
            .iter()
            .any(|key| before.ends_with(key)),
    )?;
    let at = input.run(name_end, &BETWEEN, MAX_BLANKS)?;
    require(input.has(at, b"value")? && !NAME.has(input.byte(at + 5)?)).map(|()| at + 5)
}
