//! `Authorization` and `Cookie` headers.

use super::{
    assignment::{is_firm, value},
    lookalike::is_placeholder,
    rule,
    scan::{Hit, Holding, Input, Rest, Scan, require},
    value::Extent,
    verdict::{Site, Syntax},
};
use crate::{
    class::{BLANK, Class, NAME, URL64, is_among},
    findings::{Claim, RELEASABLE},
    names::{Meaning, meaning_in_text},
    shape::is_wordy,
};

/// The header's value at `start`: a credential, after a scheme that stays.
pub(super) fn authorization(input: Input<'_>, start: usize, site: Site<'_>) -> Scan<Hit> {
    const SCHEMES: &str = "basic bearer token bot apikey api-key key ntlm negotiate dpop oauth ssws sharedkey splunk jwt";
    let mut site =
        Site { meaning: Meaning::Token, syntax: Syntax::Flag, extent: Extent::Bare, ..site };
    let begun = |scheme: &str| {
        let rest = input.text.get(start..).unwrap_or_default();
        scheme.as_bytes().get(..rest.len()).is_some_and(|head| head.eq_ignore_ascii_case(rest))
    };
    let firm = || is_firm(input, start, &site) && !SCHEMES.split(' ').any(begun);
    let end = input.run(start, &URL64, 24).holding(start, firm)?;
    let word = &input.text[start..end];
    let known = is_among(word, SCHEMES);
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
    // A value may hold commas, quotes or JSON.
    static ODD: Class = Class::visible_but(b";");
    let at = input.run(from, &ODD, 96)?;
    require(input.byte(at)? == b';')?;
    cookie(input, input.run(at + 1, &BLANK, 8)?)
}

static VALUE: Class = Class::visible_but(b"\"'`\\,;<>");

/// One `name=value` of a `Cookie` or `Set-Cookie` header.
pub(super) fn cookie(input: Input<'_>, at: usize) -> Scan<Hit> {
    let name_end = input.run(at, &NAME, 128)?;
    let name = &input.text[at..name_end];
    require(!name.is_empty() && matches!(input.byte(name_end)?, b'=' | b';'))?;
    if input.text[name_end] == b';'
        || is_among(name, "domain path expires max-age samesite comment")
    {
        return Ok(Hit {
            start: at,
            end: name_end,
            claim: None,
            rest: Some(Rest::Cookies { masked: false }),
        });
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
