//! A slow, plain redactor, and seeded tests that the real one agrees with it however it is fed.

use std::cmp::Reverse;

use base64::{Engine, engine::general_purpose as b64};
use fastrand::Rng;
use regex::bytes::Regex;

use crate::{
    MaskStyle, Policy, Redactor,
    findings::{Claim, Findings},
    known::{Forms, MAX_SPACE, MIN_FRAGMENT, Spelling},
    patterns,
};

/// Redacts with no filter, index, window or stream: every form and rule is tried at every byte.
fn plainly(input: &[u8], values: &[String], policy: Policy) -> Vec<u8> {
    thread_local! {
        static NOISE: Regex = Regex::new("\x1b\\[[0-?]*[@-~]|\u{200b}|\u{feff}").unwrap();
    }
    let mut hidden = vec![false; input.len()];
    NOISE.with(|noise| noise.find_iter(input).for_each(|code| hidden[code.range()].fill(true)));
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

fn random(rng: &mut Rng, len: std::ops::Range<usize>) -> String {
    (0..rng.usize(len)).map(|_| rng.alphanumeric()).collect()
}

fn values(rng: &mut Rng) -> Vec<String> {
    let long = random(rng, 24..70);
    vec![
        format!("{long}{}", random(rng, 1..9)),
        long,
        // The index changes with the length of the shortest forms.
        if rng.bool() { random(rng, 4..8) } else { random(rng, 12..14) },
        random(rng, 10..20),
        format!("fake \"p&{}'é/+", random(rng, 3..6)),
        format!("postgres://fake:{}@db.example/app", random(rng, 12..14)),
        format!("{}\n{}", random(rng, 20..30), random(rng, 20..30)),
    ]
}

/// Secrets, pieces of them and the syntax that the rules look at, in no sensible order.
fn input(rng: &mut Rng, values: &[String], tokens: &[String], glued: bool) -> Vec<u8> {
    #[rustfmt::skip]
    const SYNTAX: &[&str] = &[
        " ", " ", "\n", "\n", "\r\n", "\0", "=", ": ", " = ", "\"", "'", "\\\"", "\\n", "\\/", ",", ";", "&",
        "?", "@", "/", ".", "-", "_", "(", ")", "<", ">", "%3D", "[1m", "é", "\x1b[31m", "\u{200b}",
        "\nDB_PW=", "password", "\"api_key\": \"", "token", "--password ", "key", "Authorization: ",
        "Bearer ", "Cookie: sid=", "; b=", "https://", "redis://u:", "?sig=", "\nNAME=", "word", "1234",
        "-----BEGIN PRIVATE KEY-----\n", "-----END PRIVATE KEY-----", "secret: str = ", "<secret>",
        "name: DB_PW\n  value: ", "`", "\\u002B", "|", "\x1b[K\x1b[1m", "\nexport A_KEY=", "@sha256:",
        "LS0tLS1CRUdJTiBFQyBQUklWQVRFIEtFWS0tLS0tCkZBS0VGQUtFRkFLRUZBS0U\n",
    ];
    let mut input = Vec::new();
    for _ in 0..rng.usize(1..50) {
        let value = rng.choice(values).unwrap();
        let mut piece = match rng.u8(..20) {
            0 => value.clone(),
            1 => b64::STANDARD.encode(format!("{}{value}", random(rng, 0..3))),
            2 => b64::URL_SAFE.encode(value),
            3 => value.bytes().map(|b| format!("{b:02X}")).collect(),
            4 => serde_json::to_string(value).unwrap(),
            5 => value.chars().skip(rng.usize(..20)).take(rng.usize(..40)).collect(),
            6 | 7 => rng.choice(tokens).unwrap().clone(),
            8 | 9 => random(rng, 1..70),
            10 if rng.u8(..10) == 0 => {
                rng.choice([" ", "x7Q", "a,"]).unwrap().repeat(rng.usize(..200))
            }
            _ => rng.choice(SYNTAX).unwrap().to_string(),
        };
        if piece.len() > 8 && rng.u8(..4) == 0 && !piece.starts_with('\x1b') {
            let at = piece.floor_char_boundary(rng.usize(..piece.len()));
            piece.insert_str(
                at,
                rng.choice(["\n", "\r\n    ", " ", "\0", "\x1b[1;31m", "\u{feff}"]).unwrap(),
            );
        }
        if !glued && piece.len() > 3 && !SYNTAX.contains(&&piece[..]) {
            piece = format!(
                "{}{piece}{}",
                if input.last().is_some_and(u8::is_ascii_alphanumeric) { " " } else { "" },
                rng.choice([" ", "\n", "\" "]).unwrap()
            );
        }
        input.extend(piece.bytes());
    }
    input
}

fn streamed(redactor: &Redactor, policy: Policy, mut input: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut stream, mut out) = (redactor.stream_with(policy), Vec::new());
    let longest = *rng.choice(&[1, 3, 40, 400]).unwrap();
    while let Some(chunk) = input.split_off(..rng.usize(..=longest).min(input.len())) {
        if rng.u8(..4) == 0 {
            stream.push(chunk, &mut out)
        } else {
            stream.feed(chunk, &mut out)
        }
        if input.is_empty() {
            break;
        }
    }
    stream.finish(&mut out);
    out
}

/// Calls `check` on generated inputs. `KEYFOLD_TEST_ROUNDS` multiplies their number.
fn for_inputs(
    mask: MaskStyle,
    glued: bool,
    check: impl Fn(&Redactor, &[String], Policy, &[u8], &mut Rng),
) {
    let rounds = keyfold_core::process_env::var("KEYFOLD_TEST_ROUNDS");
    let rounds: u64 = rounds.map_or(1, |rounds| rounds.to_str().unwrap().parse().unwrap());
    for seed in 0..40 * rounds {
        let rng = &mut Rng::with_seed(seed);
        let (values, tokens) = (values(rng), patterns::examples(rng));
        let named = values.iter().enumerate();
        let builder = named
            .fold(Redactor::builder(), |b, (n, v)| b.secret(&format!("V{n}"), &v.as_str().into()));
        let redactor = builder.mask(mask).build();
        for _ in 0..100 {
            let policy = if rng.u8(..4) == 0 { Policy::EnvDump } else { Policy::Standard };
            check(&redactor, &values, policy, &input(rng, &values, &tokens, glued), rng);
        }
    }
}

#[track_caller]
fn assert_same(a: &[u8], b: &[u8], input: &[u8]) {
    let from = a.iter().zip(b).take_while(|(a, b)| a == b).count().saturating_sub(60);
    let show = |bytes: &[u8]| bytes[from..bytes.len().min(from + 200)].escape_ascii().to_string();
    assert!(a == b, "\n{}\n{}\nfor\n{}", show(a), show(b), input.escape_ascii());
}

#[test]
fn the_fast_matcher_agrees_with_the_plain_one() {
    for_inputs(MaskStyle::Label, true, |redactor, values, policy, input, _| {
        assert_same(
            &redactor.stream_with(policy).whole(input),
            &plainly(input, values, policy),
            input,
        );
    });
}

#[test]
fn any_chunking_gives_the_same_output() {
    for mask in [MaskStyle::Label, MaskStyle::Partial] {
        for_inputs(mask, true, |redactor, _, policy, input, rng| {
            let whole = redactor.stream_with(policy).whole(input);
            assert_same(&streamed(redactor, policy, input, rng), &whole, input);
        });
    }
}

#[test]
fn redacting_twice_changes_nothing() {
    for_inputs(MaskStyle::Label, false, |redactor, _, policy, input, _| {
        let once = redactor.stream_with(policy).whole(input);
        assert_same(&redactor.stream_with(policy).whole(&once), &once, input);
    });
}

#[test]
fn silence_at_any_moment_shows_no_more_of_a_value_than_its_start() {
    for_inputs(MaskStyle::Label, true, |redactor, values, policy, input, rng| {
        let (mut stream, mut out) = (redactor.stream_with(policy), Vec::new());
        for chunk in input.chunks(rng.usize(1..30)) {
            stream.feed(chunk, &mut out);
            stream.idle(&mut out);
        }
        stream.finish(&mut out);
        let out = String::from_utf8_lossy(&out);
        for value in [&values[1], &values[3], &values[4]] {
            let whole = String::from_utf8_lossy(&redactor.redact(input)).into_owned();
            let start = &value[..value.floor_char_boundary(if value.len() < 20 { 8 } else { 12 })];
            assert!(!out.contains(start) || whole.contains(start), "{out:?}");
        }
    });
}
