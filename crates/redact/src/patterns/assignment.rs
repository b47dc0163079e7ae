//! Values under a secret's name: env, JSON, YAML, TOML, XML, source code, flags and URL queries.

use super::{
    Policy, header, rule,
    scan::{Hit, Holding, Input, MORE, Rest, Scan, Stop, require},
    triggers::Trigger,
    value::Extent,
    verdict::{Site, Syntax},
};
use crate::{
    class::{ALNUM, ANY64, BLANK, Class, NAME, UPPER_NAME, WORD, ends_word},
    findings::{Claim, RELEASABLE},
    names::{Meaning, meaning, meaning_in_text},
    shape::is_wordy,
};

/// How much of a name is read.
pub(super) const MAX_NAME: usize = 80;
/// How much of a value is read to judge it.
const SAMPLE: usize = 96;
const MAX_BLANKS: usize = 48;

/// What a separator can start with.
pub(super) static AFTER_NAME: Class = Class::of(b"=:> \t\"'\\");

/// Tries the name that ends at the trigger.
pub(super) fn at(input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    let name_end = trigger.at();
    let (separator, after) = separator(input, name_end)?;
    let (name, before) = name(input.text, name_end);
    let dump = input.policy == Policy::EnvDump;
    let meaning = if dump { meaning(name) } else { meaning_in_text(name) };
    let syntax = syntax(separator, name, before).ok_or(Stop::Miss)?;
    match meaning {
        Meaning::Metadata => return Err(Stop::Miss),
        Meaning::Neutral => require(dump && syntax == Syntax::Env)?,
        Meaning::Signature => require(separator == Separator::Tight)?,
        _ => {}
    }

    let (start, quoted) = opening_quote(input, after)?;
    let listed = dump && syntax == Syntax::Env;
    let is_header = !listed && !matches!(syntax, Syntax::Spaced | Syntax::Element);
    if is_header
        && meaning == Meaning::Cookie
        && (separator != Separator::Tight || quoted.is_some())
    {
        return header::cookie(input, start);
    }
    let extent = quoted.unwrap_or(match syntax {
        Syntax::Query => Extent::Query,
        Syntax::Element => Extent::Element,
        Syntax::Env if dump && matches!(before, [] | [.., ..b' ']) => Extent::Line,
        Syntax::Env => Extent::Word,
        Syntax::Spaced => Extent::Bare,
        _ if meaning == Meaning::Password => Extent::Word,
        _ => Extent::Bare,
    });
    let mut site = Site { name, meaning, syntax, extent, listed };
    if is_header && meaning == Meaning::Authorization {
        return header::authorization(input, start, site);
    }
    if separator == Separator::Colon && quoted.is_none() {
        // In `api_key: str = "..."` the value comes after the type.
        let typed = after_type(input, start).holding(start, || is_firm(input, start, &site));
        if let Some((start, extent)) = typed? {
            (site.syntax, site.extent) = (Syntax::Code, extent);
            return value(input, start, &site, rule::ASSIGNMENT);
        }
    }
    let rule = match syntax {
        _ if meaning == Meaning::Neutral => rule::ENV_VALUE,
        Syntax::Query => rule::QUERY,
        Syntax::Flag => rule::FLAG,
        _ => rule::ASSIGNMENT,
    };
    value(input, start, &site, rule)
}

/// Reads and judges the value at `start`.
pub(super) fn value(
    input: Input<'_>,
    start: usize,
    site: &Site<'_>,
    rule: &'static str,
) -> Scan<Hit> {
    let reach = site.extent.reach(input, start, SAMPLE);
    let next =
        if reach.ended || reach.end - start >= SAMPLE { input.byte(reach.end) } else { Err(MORE) };
    let next = next.holding(start, || is_firm(input, start, site))?;
    let mut value = &input.text[start..reach.end];
    if reach.ended && site.extent == Extent::Word {
        value = without_closers(value);
    }
    if !site.is_secret(value, next) {
        // Reading a long value again for each name inside it would take quadratic time.
        let nested = value.iter().filter(|&&b| matches!(b, b'=' | b':')).count();
        require(nested > 8 && !value.contains(&b' ') && is_wordy(value))?;
        return Ok(Hit { start, end: start + value.len() / 2, claim: None, rest: None });
    }
    // Nobody types a password this long, so the punctuation after it is syntax.
    let generated = site.extent == Extent::Word && ANY64.all(value);
    let rest = (!reach.ended)
        .then_some(Rest::Value(if generated { Extent::Bare } else { site.extent }, rule));
    Ok(Hit::new(start..start + value.len(), Claim::Context(rule), rest))
}

/// Whether the unfinished value at `start` must wait out a silence.
pub(super) fn is_firm(input: Input<'_>, start: usize, site: &Site<'_>) -> bool {
    let value = &input.text[start.min(input.text.len())..];
    value.len() > RELEASABLE && (site.takes_words() || !is_wordy(value))
}

/// `value` without the brackets at its end that it did not open.
fn without_closers(mut value: &[u8]) -> &[u8] {
    while let [rest @ .., last @ (b')' | b']' | b'}' | b'>')] = value
        && !rest.contains(&(last - if *last == b')' { 1 } else { 2 }))
    {
        value = rest;
    }
    value
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Separator {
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
fn separator(input: Input<'_>, name_end: usize) -> Scan<(Separator, usize)> {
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
fn name(text: &[u8], end: usize) -> (&[u8], &[u8]) {
    let mut start = end - NAME.suffix(&text[..end], MAX_NAME).len();
    // The `n` of a written-out `\n` is not part of the name after it.
    if start + 1 < end && text[..start].ends_with(b"\\") && ends_word(&text[..=start], &ALNUM) {
        start += 1;
    }
    (&text[start..end], &text[..start])
}

fn syntax(separator: Separator, name: &[u8], before: &[u8]) -> Option<Syntax> {
    let flag = name.starts_with(b"--") || (name.starts_with(b"-") && before.ends_with(b" "));
    // A diff's `-` may stand before a name.
    let capitals = UPPER_NAME.all(name.strip_prefix(b"-").unwrap_or(name));
    Some(match separator {
        Separator::Tight if matches!(before, [.., b'?' | b'&']) || before.ends_with(b"&amp;") => {
            Syntax::Query
        }
        Separator::Tight if capitals => Syntax::Env,
        Separator::Tight | Separator::Space | Separator::Comma if flag => Syntax::Flag,
        Separator::Tight if matches!(before, [] | [.., ..b' ' | b';']) => Syntax::Env,
        Separator::Tight | Separator::Equals => Syntax::Code,
        Separator::Colon => Syntax::Field,
        Separator::Space => Syntax::Spaced,
        Separator::Angle if before.ends_with(b"<") => Syntax::Element,
        Separator::Angle | Separator::Comma => return None,
    })
}

/// Where a value's text starts, and its extent if it is quoted.
#[inline]
fn opening_quote(input: Input<'_>, at: usize) -> Scan<(usize, Option<Extent>)> {
    let is_quote = |byte: u8| matches!(byte, b'"' | b'\'');
    let first = input.byte(at)?;
    if is_quote(first) {
        return Ok((at + 1, Some(Extent::Quoted { quote: first, nested: false })));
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
fn after_type(input: Input<'_>, at: usize) -> Scan<Option<(usize, Extent)>> {
    let name = at + usize::from(input.byte(at)? == b'&');
    let end = input.run(name, &WORD, 16)?;
    if end == name || !input.has(end, b" = ")? {
        return Ok(None);
    }
    let (start, quoted) = opening_quote(input, end + 3)?;
    Ok(quoted.map(|extent| (start, extent)))
}
