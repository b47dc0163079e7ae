//! Seeded tests that the real redactor agrees with the plain one however it is fed.

use base64::{Engine, engine::general_purpose as b64};
use fastrand::Rng;

use crate::{MaskStyle, Policy, Redactor, patterns};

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
                rng.choice(["\n", "\r\n    ", " ", "\0", "\x1b[1;31m", "\x1b[0m", "\u{feff}"])
                    .unwrap(),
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
            &super::redact(input, values, policy),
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
