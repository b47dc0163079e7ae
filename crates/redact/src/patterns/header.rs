//! `Authorization` and `Cookie` headers.

use super::{
    assignment::{is_firm, value},
    rule,
    scan::{Hit, Holding, Input, Rest, Scan, Stop, require},
    value::Extent,
    verdict::{Site, Syntax, is_placeholder},
};
use crate::{
    class::{BLANK, Class, NAME, URL64},
    findings::{Claim, RELEASABLE},
    names::{Meaning, meaning_in_text},
    shape::is_wordy,
};

/// The header's value at `start`: a credential, after a scheme that stays.
pub(super) fn authorization(input: Input<'_>, start: usize, site: Site<'_>) -> Scan<Hit> {
    const SCHEMES: &[&str] = &[
        "basic",
        "bearer",
        "token",
        "bot",
        "apikey",
        "api-key",
        "key",
        "ntlm",
        "negotiate",
        "dpop",
        "oauth",
        "ssws",
        "sharedkey",
        "splunk",
        "jwt",
    ];
    let mut site =
        Site { meaning: Meaning::Token, syntax: Syntax::Flag, extent: Extent::Bare, ..site };
    let begun = |scheme: &&str| {
        let rest = input.text.get(start..).unwrap_or_default();
        scheme.as_bytes().get(..rest.len()).is_some_and(|head| head.eq_ignore_ascii_case(rest))
    };
    let firm = || is_firm(input, start, &site) && !SCHEMES.iter().any(begun);
    let end = input.run(start, &URL64, 24).holding(start, firm)?;
    let word = &input.text[start..end];
    let known = SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme.as_bytes()));
    if input.byte(end).holding(start, firm)? != b' ' || !(known || is_wordy(word)) {
        site.syntax = Syntax::Field;
        return value(input, start, &site, rule::AUTHORIZATION);
    }
    if !known {
        site.syntax = Syntax::Spaced;
    }
    value(input, input.run(end, &BLANK, 8)?, &site, rule::AUTHORIZATION)
}

/// Goes on after a cookie: through what is left of its value, or to the next one.
pub(super) fn next_cookie(input: Input<'_>, from: usize, masked: bool) -> Scan<Hit> {
    let end = from + VALUE.run(&input.text[from..]);
    if end > from {
        let claim = masked.then_some(Claim::Context(rule::COOKIE));
        return Ok(Hit { start: from - 1, end, claim, rest: Some(Rest::Cookies { masked }) });
    }
    let at = from + usize::from(input.byte(from)? == b'"' && input.byte(from + 1)? == b';');
    require(input.byte(at)? == b';')?;
    cookie(input, input.run(at + 1, &BLANK, 8)?)
}

static VALUE: Class = Class::visible_but(b"\"'`\\,;<>");

/// One `name=value` of a `Cookie` or `Set-Cookie` header.
pub(super) fn cookie(input: Input<'_>, at: usize) -> Scan<Hit> {
    const ATTRIBUTES: &[&str] = &["domain", "path", "expires", "max-age", "samesite", "comment"];
    let name_end = input.run(at, &NAME, 128)?;
    let name = &input.text[at..name_end];
    require(!name.is_empty() && input.byte(name_end)? == b'=')?;
    if ATTRIBUTES.iter().any(|attribute| name.eq_ignore_ascii_case(attribute.as_bytes())) {
        return Err(Stop::Miss);
    }
    let start = name_end + 1 + usize::from(input.byte(name_end + 1)? == b'"');
    let end =
        input.run(start, &VALUE, 64).holding(start, || input.text.len() - start > RELEASABLE)?;
    let value = &input.text[start..end];
    let session = [&b"sid"[..], b"sess"]
        .iter()
        .any(|part| name.windows(part.len()).any(|w| w.eq_ignore_ascii_case(part)));
    let named = session || matches!(meaning_in_text(name), Meaning::Token | Meaning::Password);
    let generated = value.len() >= 8 && !is_wordy(value);
    let masked = (generated || (named && value.len() >= 6)) && !is_placeholder(value);
    let claim = masked.then_some(Claim::Context(rule::COOKIE));
    Ok(Hit { start, end, claim, rest: Some(Rest::Cookies { masked }) })
}
