//! Matches the token formats.

use std::sync::LazyLock;

use super::{
    formats::{Format, PREFIXED, Part, SHAPES, Trust},
    scan::{Hit, Holding, Input, Reach, Rest, Scan, Stop, require},
    triggers::Trigger,
};
use crate::{
    block::{first_word, word_mask},
    class::{ALNUM, BASE64, Class, HEX, URL64, ends_word},
    findings::{Claim, RELEASABLE},
    shape::{is_identifier, is_random, is_wordy},
};

/// A body this long and random is masked under a sure prefix, even if it is cut short.
const MIN_CUT: usize = 16;
/// How much of a body is read to judge it.
const SAMPLE: usize = 48;

const SLOTS: usize = 1 << 13;
/// The shortest token that is recognised as the later part of an identifier.
pub(super) const MIN_JOINED: usize = 24;
/// No shape starts with a longer run of base64url.
pub(super) const MAX_SHAPE_START: usize = 85;

static TOKEN: Class = Class::alnum_and(b":=%+/-._~");

/// The prefixed formats, chained by a hash of their first 3 bytes, longest prefix first.
struct Table {
    /// The first link of each chain. Link 0 is no format.
    slots: [u16; SLOTS],
    links: Vec<Link>,
}

struct Link {
    format: &'static Format,
    /// The prefix's first 8 bytes, and ones in place of each.
    head: u64,
    mask: u64,
    next: u16,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let link = |format: &'static Format, next: u16| {
        let prefix = format.prefix.as_bytes();
        Link { format, head: first_word(prefix), mask: word_mask(prefix.len()), next }
    };
    let mut table = Table { slots: [0; _], links: vec![link(&SHAPES[0], 0)] };
    let mut formats: Vec<_> = PREFIXED.iter().rev().collect();
    formats.sort_by_key(|format| format.prefix.len());
    for format in formats {
        let mut add = |head: u64| {
            let next = std::mem::replace(&mut table.slots[slot(head)], table.links.len() as u16);
            table.links.push(link(format, next));
        };
        let head = first_word(format.prefix.as_bytes());
        if format.prefix.len() >= 3 {
            add(head);
        } else {
            let class = format.first_part().class;
            (0..128).filter(|&b| class.has(b)).for_each(|b| add(head | u64::from(b) << 16));
        }
    }
    table
});

#[inline]
fn slot(head: u64) -> usize {
    ((head as u32).wrapping_mul(0x9e37_79b1 << 8) >> 19) as usize
}

/// The formats whose prefix `text`, of 3 bytes or more, may start with or be the start of.
#[inline]
fn formats_at(text: &[u8]) -> impl Iterator<Item = &'static Format> {
    let (table, word, seen) = (&*TABLE, first_word(text), word_mask(text.len()));
    let get = |id: u16| table.links.get(usize::from(id)).filter(|_| id > 0);
    std::iter::successors(get(table.slots[slot(word)]), move |link| get(link.next))
        .filter(move |link| (word ^ link.head) & link.mask & seen == 0)
        .map(|link| link.format)
}

/// The length of the vendor's prefix that `value` starts with, if any.
pub fn vendor_prefix(value: &[u8]) -> usize {
    let mut prefixes = formats_at(value).map(|format| format.prefix.as_bytes());
    prefixes.find(|prefix| value.starts_with(prefix)).map_or(0, <[u8]>::len)
}

/// Whether a shape may start in the `len` characters of base64url before the marker in `rest`.
#[inline]
pub(super) fn may_end_shape_start(len: usize, rest: &[u8]) -> bool {
    match rest {
        [b'.', ..] => len >= 23 || b".atlasv1.".iter().zip(rest).all(|(a, b)| a == b),
        [b':', ..] => len >= 8,
        [b'Z', ..] => len >= 77,
        _ => true,
    }
}

/// Tries the word at the trigger.
pub(super) fn at(input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    let start = trigger.at();
    require(trigger.after_cut() || ends_word(&input.text[..start], &ALNUM))?;
    input.byte(start + 2).holding(start, || false)?;
    for format in formats_at(&input.text[start..]) {
        match matches(format, input, trigger) {
            Err(Stop::Miss) => {}
            outcome => return outcome,
        }
    }
    let in_escape = input.before(start) == b'\\' && ends_word(&input.text[..=start], &ALNUM);
    require(trigger.may_be_shape() && !in_escape && stands_alone(input, trigger))?;

    // Each shape starts with a run of base64url, and the byte after it says which it can be.
    let looks_generated = || {
        let run = &input.text[start..];
        let has = |kind: fn(&u8) -> bool| run.iter().any(kind);
        run.len() > RELEASABLE
            && has(u8::is_ascii_lowercase)
            && has(u8::is_ascii_uppercase)
            && is_random(run)
    };
    let end = input.run(start, &URL64, MAX_SHAPE_START).holding(start, looks_generated)?;
    let next = input.byte(end).holding(start, looks_generated)?;
    for format in SHAPES.iter().filter(|format| format.may_break_at(end - start, next)) {
        match matches(format, input, trigger) {
            Err(Stop::Miss) => {}
            outcome => return outcome,
        }
    }
    Err(Stop::Miss)
}

fn matches(format: &'static Format, input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    let (text, start) = (input.text, trigger.at());
    require(input.has(start, format.prefix.as_bytes()).holding(start, || false)?)?;
    let sure = format.trust == Trust::Prefix;
    if !stands_alone(input, trigger) {
        require(sure)?;
        let firm = || text.len() - start > format.prefix.len() + RELEASABLE;
        require(input.run(start, &TOKEN, MIN_JOINED).holding(start, firm)? == start + MIN_JOINED)?;
    }

    let body = start + format.prefix.len();
    let end = body_end(format, input, body).holding(start, || {
        // A shape's first part is an id, and its secret starts after a separator.
        let secret =
            if format.prefix.is_empty() { URL64.suffix(text, SAMPLE) } else { &text[body..] };
        secret.len() > RELEASABLE && (sure || !is_wordy(secret))
    })?;
    require(sure || !is_identifier(&text[body..end]))?;
    // Wrapped base64 hardly ever has both a format's prefix and its length, but a list of keys does.
    let fills_line = has_one_length(format)
        && input.before(start) == b'\n'
        && !text.get(end).is_some_and(|&next| BASE64.has(next));
    if BASE64.all(&text[start..end]) && !format.keeps_prefix && !fills_line {
        require(!in_base64(input, start, format.prefix.as_bytes()).holding(start, || true)?)?;
    }
    let rest = (format.trust != Trust::Exact).then_some(Rest::Token(format));
    Ok(Hit::new(
        if format.keeps_prefix { body } else { start }..end,
        Claim::Format(format.id),
        rest,
    ))
}

fn has_one_length(format: &Format) -> bool {
    format.trust == Trust::Exact && format.last.min == format.last.max
}

/// Reads enough of the body at `at` to judge it, and says how far that was.
fn body_end(format: &Format, input: Input<'_>, mut at: usize) -> Scan<usize> {
    for part in format.parts {
        let end = input.run(at, part.class, part.max.into())?;
        require(end - at >= part.min.into() && input.has(end, part.then.as_bytes())?)?;
        at = end + part.then.len();
    }
    let Part { class, min, max, .. } = format.last;
    let (min, max) = (usize::from(min), usize::from(max));
    let end = match format.trust {
        Trust::Prefix => input.run(at, class, min)?,
        Trust::Body => input.run(at, class, min.max(SAMPLE))?,
        Trust::Exact => input.run(at, class, max)?,
    };
    let body = &input.text[at..end];
    let cut_short = format.trust == Trust::Prefix && body.len() >= MIN_CUT;
    require(body.len() >= min || (cut_short && is_random(body)))?;
    require(format.trust != Trust::Exact || !URL64.has(input.byte(end)?))?;
    Ok(end)
}

/// How far a token goes on from `from`. A separator belongs to it only if more of the body follows.
pub(super) fn reach(format: &Format, input: Input<'_>, from: usize) -> Reach {
    let class = format.last.class;
    let mut end = from;
    loop {
        end += class.run(&input.text[end..]);
        let joins =
            |byte: u8| matches!(byte, b'_' | b'-') || format.joiners.as_bytes().contains(&byte);
        match input.byte(end).and_then(|byte| Ok(joins(byte) && class.has(input.byte(end + 1)?))) {
            Ok(true) => end += 1,
            outcome => return Reach { end, ended: outcome.is_ok() },
        }
    }
}

/// Whether the word at the trigger is not the later part of a longer identifier.
#[inline]
fn stands_alone(input: Input<'_>, trigger: Trigger) -> bool {
    let joined = matches!(input.text[..trigger.at()], [.., a, b'_' | b'-'] if URL64.has(a));
    !joined || trigger.after_cut()
}

/// Whether a match, all of whose characters are base64, is only a stretch of some larger base64.
fn in_base64(input: Input<'_>, start: usize, prefix: &[u8]) -> Scan<bool> {
    let blob = |text: &[u8]| text.iter().any(u8::is_ascii_uppercase) && !is_wordy(text);
    let lead = BASE64.suffix(&input.text[..start], 32);
    if !matches!(lead, [] | [.., b'+' | b'/']) || lead.contains(&b'=') {
        return Ok(false);
    }
    let line_start = start - lead.len();
    Ok(match &input.text[..line_start] {
        _ if lead.len() == 32 => blob(lead),
        // A wrapped line is as long as the one above it.
        [above @ .., b'\r', b'\n'] | [above @ .., b'\n'] => {
            let line = BASE64.suffix(above, 80);
            (60..=76).contains(&line.len())
                && !line.starts_with(prefix)
                && blob(line)
                && !HEX.all(line)
                && !line.contains(&b'=')
                && input.run(line_start, &BASE64, 80)? - line_start == line.len()
        }
        _ => false,
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::Redactor;

    pub(crate) fn examples(rng: &mut fastrand::Rng) -> Vec<String> {
        PREFIXED.iter().chain(SHAPES).map(|format| example(format, rng)).collect()
    }

    /// A made-up token of this format.
    fn example(format: &Format, rng: &mut fastrand::Rng) -> String {
        loop {
            let mut body = String::new();
            for part in format.parts.iter().chain([&format.last]) {
                let members: Vec<u8> =
                    (0..128).filter(|&b| part.class.has(b) && b != b'=').collect();
                let len = rng.u16(part.min..=part.max.min(part.min + 20).max(part.min));
                body.extend((0..len).map(|_| char::from(*rng.choice(&members).unwrap())));
                body.push_str(part.then);
            }
            if is_random(body.as_bytes()) && ALNUM.has(body.as_bytes()[0]) {
                return format!("{}{body}", format.prefix);
            }
        }
    }

    #[test]
    fn every_format_masks_its_examples_whole() {
        let (redactor, mut rng) = (Redactor::default(), fastrand::Rng::with_seed(1));
        for format in PREFIXED.iter().chain(SHAPES) {
            for (before, after) in [("", ""), ("bad (", ")."), ("\"a\\n", "\""), ("-", "\n")] {
                let token = example(format, &mut rng);
                let kept = if format.keeps_prefix { format.prefix } else { "" };
                assert_eq!(
                    redactor.redact_str(&format!("{before}{token}{after}")),
                    format!("{before}{kept}[REDACTED:{}]{after}", format.id),
                    "{token}"
                );
            }
        }
    }

    #[test]
    fn a_token_of_fixed_length_is_masked_under_another_key_as_long() {
        let (redactor, mut rng) = (Redactor::default(), fastrand::Rng::with_seed(1));
        for format in PREFIXED.iter().filter(|format| has_one_length(format)) {
            let token = example(format, &mut rng);
            let above: String = token.chars().map(|_| rng.alphanumeric()).collect();
            for end in ["\n", "\r\n"] {
                let clean = redactor.redact_str(&format!("{above}{end}{token}{end}"));
                assert!(clean.ends_with(&format!("[REDACTED:{}]{end}", format.id)), "{clean}");
            }
        }
    }

    #[test]
    fn no_format_masks_an_identifier_with_its_prefix() {
        let redactor = Redactor::default();
        for format in PREFIXED.iter().chain(SHAPES) {
            let name =
                if format.trust == Trust::Prefix { "init" } else { "handle_the_next_request" };
            let text = format!("call {}{name}(x)", format.prefix);
            assert_eq!(redactor.redact_str(&text), text);
        }
    }
}
