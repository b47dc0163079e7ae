//! Credentials in URLs and connection strings.

use super::{
    Policy,
    lookalike::{is_placeholder, is_text},
    rule,
    scan::{Hit, Holding, Input, Scan, Stop, require},
    triggers::Trigger,
};
use crate::{
    class::{ALNUM, Class, DIGIT, NAME, URL64},
    classify::scheme_end,
    findings::{Claim, RELEASABLE},
    names::{Meaning, meaning},
    shape::{is_random, is_wordy},
};

/// Cloud databases take signed requests as passwords, which are this long at most.
const MAX_USERINFO: usize = 4096;
/// How far a password may go on past a `/`, `?` or `#` that should have been escaped.
const MAX_UNESCAPED: usize = 96;

static USER: Class = Class::visible_but(b"\"'`<>\\/?#:[]");
static AUTHORITY: Class = Class::visible_but(b"\"`<>\\/?#");
static UNESCAPED: Class = Class::visible_but(b"\"'`<>\\@:");

/// Tries the `://` at the trigger.
pub(super) fn at(input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    require(ALNUM.has(input.before(trigger.at())))?;
    // JSON may escape the slashes.
    let slashes: &[u8] = if input.byte(trigger.at() + 1)? == b'/' { b"://" } else { br":\/\/" };
    require(input.has(trigger.at(), slashes)?)?;
    let (start, end) = userinfo(input, trigger.at() + slashes.len())?;
    require(is_text(&input.text[trigger.at()..end]) && !is_placeholder(&input.text[start..end]))?;
    Ok(Hit::new(start..end, Claim::Context(rule::USERINFO), None))
}

/// The secret in the authority at `at`: a password, or a token in place of the user.
fn userinfo(input: Input<'_>, at: usize) -> Scan<(usize, usize)> {
    let text = input.text;
    let may_be_token = || {
        let user = text[at..].split(|&b| b == b'@').next().unwrap_or_default();
        user.len() >= 8 && !user.contains(&b'.') && !is_wordy(user)
    };
    let user_end = input.run(at, &USER, 512).holding(at, may_be_token)?;
    let user = &text[at..user_end];
    let token = |len: usize| (len >= 8 && is_random(&user[..len])).then_some((at, at + len));
    let before_host = user.iter().position(|&b| b == b'@').and_then(token);
    if input.byte(user_end).holding(at, may_be_token)? != b':' {
        return before_host.ok_or(Stop::Miss);
    }

    let start = user_end + 1;
    let lone = token(user.len()).filter(|_| user.len() >= 20 && !user.contains(&b'.'));
    let user_is_secret = lone.or(before_host).is_some();
    let firm = || {
        let (digits, rest) = text[start..].split_at(DIGIT.run(&text[start..]));
        let port = digits.len() <= 5 && (rest.is_empty() || (rest[0] == b'/' && !is_random(rest)));
        user_is_secret || (text.len() - start > RELEASABLE && !port)
    };
    let end =
        match password_end(input, start).holding(if user_is_secret { at } else { start }, firm) {
            // `token@host:port`.
            Err(Stop::Miss) => return before_host.ok_or(Stop::Miss),
            end => end?,
        };
    match &text[start..end] {
        // `docker://image:tag@sha256:digest`.
        _ if input.has(end, b"@sha256:").holding(start, firm)? => Err(Stop::Miss),
        b"" | b"x-oauth-basic" => lone.ok_or(Stop::Miss),
        _ => Ok((start, end)),
    }
}

/// Where the password at `start` ends.
fn password_end(input: Input<'_>, start: usize) -> Scan<usize> {
    let end = input.run(start, &AUTHORITY, MAX_USERINFO)?;
    let authority = &input.text[start..end];
    // In a list of quoted URLs, an apostrophe ends this one.
    let closing = authority.windows(2).position(|w| w[0] == b'\'' && !ALNUM.has(w[1]));
    let authority = &authority[..closing.unwrap_or(authority.len())];
    if let Some(at) = authority.iter().rposition(|&b| b == b'@') {
        return Ok(start + at);
    }
    let len = URL64.run(authority);
    if len >= 10 && !matches!(input.byte(end)?, b'/' | b'?' | b'#') && is_random(&authority[..len])
    {
        // No port looks like this, so the URL was cut off inside its password.
        return Ok(start + len);
    }
    require(
        closing.is_none()
            && matches!(input.byte(end)?, b'/' | b'?' | b'#')
            && !is_placeholder(authority),
    )?;
    let end = input.run(end, &UNESCAPED, MAX_UNESCAPED)?;
    // After a port comes a path, which may hold an `@` too.
    let password = &input.text[start..end];
    require(
        input.byte(end)? == b'@'
            && (!DIGIT.all(authority) || (password.len() >= 16 && is_random(password))),
    )?;
    let host = &input.text[end..input.run(end, &AUTHORITY, MAX_UNESCAPED)?];
    Ok(end + host.iter().rposition(|&b| b == b'@').unwrap_or(0))
}

/// The password or token of a value that is a URL.
pub(crate) fn userinfo_secret(value: &[u8]) -> Option<&[u8]> {
    let input = Input { text: value, at_end: true, policy: Policy::Standard };
    // Go's database drivers take `user:password@tcp(host)/name`, with no scheme.
    let authority = scheme_end(value).map(|end| end + 3).or(value.contains(&b'@').then_some(0))?;
    let (start, end) =
        userinfo(input, authority).ok().filter(|(start, _)| authority > 0 || *start > 0)?;
    Some(&value[start..end])
}

/// The values under a secret's name in a query or a connection string.
pub(crate) fn query_secrets(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|b| matches!(b, b'?' | b'&' | b';' | b',' | b' ')).filter_map(|field| {
        let (name, rest) = field.split_at(NAME.run(field));
        let secret = rest.strip_prefix(b"=").filter(|secret| !secret.is_empty())?;
        (!matches!(meaning(name), Meaning::Neutral | Meaning::Metadata)).then_some(secret)
    })
}
