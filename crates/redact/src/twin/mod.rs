//! A slow, plain redactor, for the tests and the fuzzer to hold the real one to.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use crate::{
    Policy,
    findings::{Claim, Findings},
    known::{Forms, MAX_SPACE, MIN_FRAGMENT, Spelling},
    masker::{MAX_KEPT, leading_reset},
    noise::{Noise, noise},
    patterns,
    window::MAX_GAP,
};

/// Redacts with no filter, index, window or stream: every form and rule is tried at every byte.
pub fn redact(input: &[u8], values: &[String], policy: Policy) -> Vec<u8> {
    let (mut hidden, mut gap) = (Vec::new(), 0);
    while hidden.len() < input.len() {
        match noise(&input[hidden.len()..]) {
            Noise::Of(len) if gap + len <= MAX_GAP => {
                gap += len;
                hidden.extend([true].repeat(len));
            }
            _ => {
                gap = 0;
                hidden.push(false);
            }
        }
    }
    let places: Vec<usize> = (0..input.len()).filter(|&at| !hidden[at]).collect();
    let text: Vec<u8> = places.iter().map(|&at| input[at]).collect();

    let mut found = Findings::default();
    known_values(&text, values, &mut found);
    let after_noise = (0..text.len())
        .filter(|&at| at > 0 && hidden[places[at] - 1] && text[at - 1].is_ascii_alphanumeric());
    let cuts: Vec<usize> = after_noise.chain(found.spans.iter().map(|span| span.end)).collect();
    patterns::Scanner::new(policy).scan_everywhere(&text, &cuts, &mut found);
    found.merge();

    let (mut out, mut done) = (Vec::new(), 0);
    for span in found.spans {
        out.extend(&input[done..places[span.start]]);
        out.extend(match span.claim {
            Claim::Known { name, .. } => format!("[REDACTED:V{}]", name.0).into_bytes(),
            Claim::Context(rule) | Claim::Format(rule) => format!("[REDACTED:{rule}]").into_bytes(),
        });
        done = places[span.end - 1] + 1;
        let (raw, len) = (&input[places[span.start]..done], span.end - span.start);
        out.extend(if len <= MAX_KEPT && raw.len() > len { leading_reset(raw) } else { &[] });
    }
    out.extend(&input[done..]);
    out
}

fn known_values(text: &[u8], values: &[String], found: &mut Findings) {
    let forms = Forms::of(values.iter().map(String::as_bytes));
    let solid: Vec<usize> = (0..text.len()).filter(|&at| text[at] > b' ').collect();
    let is_word = |byte: Option<&u8>| byte.is_some_and(|&b| b.is_ascii_alphanumeric() || b == b'_');
    for form in &forms.list {
        let bytes = forms.bytes(form);
        let same = |i: usize, offset: usize| match (form.spelling, text[solid[i]]) {
            (Spelling::AnyCase, byte) => byte.eq_ignore_ascii_case(&bytes[offset]),
            (Spelling::Base64 { .. }, b'-') => bytes[offset] == b'+',
            (Spelling::Base64 { .. }, b'_') => bytes[offset] == b'/',
            (_, byte) => byte == bytes[offset],
        };
        let joins = |i: usize| {
            let gap = &text[solid[i - 1] + 1..solid[i]];
            let has = |these: &[u8]| gap.iter().any(|b| these.contains(b));
            gap.len() <= MAX_SPACE && (form.spaced || !has(b" \t") || has(b"\r\n"))
        };
        for first in 0..solid.len() {
            for offset in 0..=bytes.len() - form.needed() {
                let goes_on =
                    |k: &usize| same(first + k, offset + k) && (*k == 0 || joins(first + k));
                let len = (0..(solid.len() - first).min(bytes.len() - offset))
                    .take_while(goes_on)
                    .count();
                if len < form.needed()
                    || (first > 0 && offset > 0 && same(first - 1, offset - 1) && joins(first))
                {
                    continue;
                }
                let mut kept = &solid[first..first + len];
                let broken = |pair: &[usize]| pair[1] > pair[0] + 1;
                let head = kept.windows(2).position(broken).filter(|at| at + 1 < MIN_FRAGMENT);
                let tail =
                    kept.windows(2).rev().position(broken).filter(|at| at + 1 < MIN_FRAGMENT);
                kept = &kept[head.filter(|_| offset > 0).map_or(0, |at| at + 1)..];
                kept = &kept[..kept.len()
                    - tail.filter(|_| offset + len < bytes.len()).map_or(0, |at| at + 1)];
                let (start, mut end) = (kept[0], kept[kept.len() - 1] + 1);
                if form.word
                    && (!crate::class::ends_word(&text[..start], &crate::class::WORD)
                        || is_word(text.get(end)))
                {
                    continue;
                }
                if form.spelling == (Spelling::Base64 { ragged: true })
                    && offset + len == bytes.len()
                    && text.get(end).is_some_and(|&b| crate::class::ANY64.has(b))
                {
                    end += 1 + text[end + 1..].iter().take(2).take_while(|&&b| b == b'=').count();
                }
                let claim =
                    Claim::Known { len: len as u16, whole: form.whole, name: Reverse(form.name) };
                found.mask(start..end, claim);
            }
        }
    }
}
