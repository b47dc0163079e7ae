//! Values under a secret's name: env, JSON, YAML, TOML, XML, source code, flags and URL queries.

use super::{
    Policy, header,
    lookalike::is_placeholder,
    rule,
    scan::{Hit, Holding, Input, MORE, Rest, Scan, Stop, require},
    syntax::{Separator, after_type, name, opening_quote, separator, syntax, value_field},
    triggers::Trigger,
    value::Extent,
    verdict::{Site, Syntax},
};
use crate::{
    class::{ANY64, UPPER_NAME},
    findings::{Claim, RELEASABLE},
    names::{Meaning, meaning, meaning_in_text},
    shape::is_wordy,
};

/// How much of a value is read to judge it.
const SAMPLE: usize = 96;

/// Tries the name that ends at the trigger.
pub(super) fn at(input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    let name_end = trigger.at();
    let (separator, after) = match value_field(input, name_end) {
        Err(Stop::Miss) => separator(input, name_end)?,
        field_end => separator(input, field_end?)?,
    };
    let (name, before) = name(input.text, name_end);
    let syntax = syntax(separator, name, before).ok_or(Stop::Miss)?;
    // Most keywords are in prose, where only a long word after one can be a key.
    let ahead = input.text.get(after..after + 16).unwrap_or_default();
    require(syntax != Syntax::Spaced || ahead.iter().all(|&b| b > b' '))?;
    let dump = input.policy == Policy::EnvDump;
    let meaning = if dump { meaning(name) } else { meaning_in_text(name) };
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
    let starts_line =
        matches!(before.strip_suffix(b"export ").unwrap_or(before), [] | [.., ..b' ']);
    let extent = quoted.unwrap_or(match syntax {
        Syntax::Query => Extent::Query,
        Syntax::Element => Extent::Element,
        // Line numbers, file names and a diff's marks may come first.
        Syntax::Env if dump && matches!(before, [] | [.., ..=b' ' | b':' | b'+']) => Extent::Line,
        Syntax::Env if starts_line && UPPER_NAME.all(name) => Extent::Shell,
        Syntax::Env => Extent::Word,
        Syntax::Spaced => Extent::Bare,
        Syntax::Field | Syntax::Flag if meaning == Meaning::Token => Extent::Word,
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
        require(
            nested > 8
                && site.syntax != Syntax::Spaced
                && !value.contains(&b' ')
                && is_wordy(value),
        )?;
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
    value.len() > RELEASABLE && (site.takes_words() || !is_wordy(value)) && !is_placeholder(value)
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
