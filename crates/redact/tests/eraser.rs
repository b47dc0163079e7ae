//! The eraser: whole values only, no change of length, and nothing to guess with.

use std::sync::Arc;

use base64::prelude::*;
use keyfold_redact::{Eraser, Target};

const KEY: &str = "fake-Hidden+Key/0123456789abcdefXYZ";
const STAND_IN: &str = "fake-placeholder-000000000000000000";

fn eraser(hidden: &str, given: &[&str]) -> Arc<Eraser> {
    let target = |name: &str, value: &str, placeholder| Target {
        name: name.into(),
        value: value.into(),
        placeholder,
    };
    let given = given.iter().map(|value| target("DB", value, None));
    Eraser::new(given.chain([target("KEY", hidden, Some(STAND_IN.into()))]).collect()).into()
}

fn erased(eraser: &Eraser, text: &str) -> String {
    String::from_utf8_lossy(&eraser.erase(text.as_bytes())).into()
}

fn forms(key: &str) -> Vec<String> {
    let hex: String = key.bytes().map(|byte| format!("{byte:02X}")).collect();
    let encoded = ["", "u", "u:"].into_iter().flat_map(|user| {
        [
            BASE64_STANDARD.encode(format!("{user}{key}")),
            BASE64_URL_SAFE_NO_PAD.encode(format!("{user}{key}!")),
        ]
    });
    let escaped = [key.replace('+', "%2b").replace('/', "%2f"), key.replace('/', "\\/")];
    [key.into(), hex.to_lowercase(), hex].into_iter().chain(encoded).chain(escaped).collect()
}

#[test]
fn each_form_goes_and_the_length_stays() {
    let eraser = eraser(KEY, &["fake pass phrase of the db", "postgres"]);
    assert_eq!(erased(&eraser, &format!("<{KEY}>")), format!("<{STAND_IN}>"));
    assert_eq!(
        erased(&eraser, "postgres: fake pass phrase of the db"),
        "postgres: [REDACTED:DB]*************"
    );
    for form in forms(KEY) {
        for margin in ["", "a", "ab", "abc"] {
            let clean = erased(&eraser, &format!("{margin}{form}"));
            assert_eq!(clean.len(), margin.len() + form.len());
            assert!(
                (8..form.len() - 8).all(|at| !clean.contains(&form[at..at + 6])),
                "{form}: {clean}"
            );
        }
    }
    assert_eq!(erased(&self::eraser("pw12", &[]), "is pw12."), "is ****.");
}

fn wrapped(text: &str, width: usize, ending: &str) -> String {
    text.as_bytes()
        .chunks(width)
        .map(|line| format!("{}{ending}", String::from_utf8_lossy(line)))
        .collect()
}

#[test]
fn wrapped_base64_is_erased_as_it_streams_and_disguised() {
    let eraser = eraser(KEY, &[]);
    for (width, ending) in [(76, "\n"), (64, "\r\n"), (60, "\\n"), (32, "\n    ")] {
        for lead in 0..70 {
            let file = |key| {
                wrapped(
                    &BASE64_STANDARD.encode(format!("{}{key} and the rest.", "-".repeat(lead))),
                    width,
                    ending,
                )
            };
            let (real, mut stream) = (file(KEY), eraser.clone().stream());
            let mut clean: Vec<_> = real
                .as_bytes()
                .chunks(1 + lead % 9)
                .flat_map(|chunk| stream.feed(chunk, false).into_owned())
                .collect();
            clean.extend_from_slice(&stream.feed(&[], true));
            let decoded = BASE64_STANDARD
                .decode(String::from_utf8(clean).unwrap().replace(ending, ""))
                .unwrap();
            assert!(
                decoded.ends_with(b"and the rest.")
                    && !String::from_utf8_lossy(&decoded).contains("Hidden")
            );
            assert_eq!(String::from_utf8_lossy(&eraser.disguise(real.as_bytes())), file(STAND_IN));
        }
    }
}

#[test]
fn a_near_guess_is_treated_as_any_other_text() {
    let (ours, other) = (eraser(KEY, &[]), eraser("fake-another-key-of-another-length", &[]));
    let guesses = (1..KEY.len()).flat_map(|len| {
        [KEY[..len].to_owned(), KEY[len..].to_owned(), format!("{}#", &KEY[..len])]
    });
    for guess in guesses.chain([KEY.to_uppercase(), KEY.repeat(200).replace('Z', "z")]) {
        assert_eq!(erased(&ours, &guess), guess);
        let [ours, other] = [&ours, &other]
            .map(|one| one.clone().stream().feed(guess.as_bytes(), false).into_owned());
        assert!(ours == other && guess.len() - ours.len() <= Eraser::REACH);
    }
}

#[test]
fn an_event_is_never_held_back() {
    for key in [KEY, "fake key with \"spaces\" {and} more"] {
        for event in [
            "data: {\"a\":\"fake\"}\n\n",
            "data: fake\r\n\r\n",
            "{\"a\":1}\n",
            &format!("data: {}\n\n", "A".repeat(76)),
        ] {
            assert_eq!(*eraser(key, &[]).stream().feed(event.as_bytes(), false), *event.as_bytes());
        }
    }
}

#[test]
fn the_cuts_do_not_matter() {
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..200 {
        let len = if round % 10 == 0 { 3000 } else { rng.usize(4..80) };
        let odd = ["", "+/", " \"é"][round % 3];
        let key = (0..len).map(|_| rng.alphanumeric()).collect::<String>() + odd + "x";
        let given = format!("https://u:{}@db.example/a b", &KEY[5..]);
        let (eraser, forms) = (
            eraser(&key, &[&given]),
            [forms(&key), vec![given, wrapped(&BASE64_STANDARD.encode(&key), 64, "\r\n  ")]]
                .concat(),
        );
        let mut text = String::new();
        for _ in 0..12 {
            text.extend([&*forms[rng.usize(..forms.len())], ["", " ", "\n", "zz"][rng.usize(..4)]]);
        }
        let (mut stream, mut out, mut rest) =
            (eraser.clone().stream(), Vec::new(), text.as_bytes());
        while !rest.is_empty() {
            let chunk = rest.split_off(..rng.usize(1..len).min(rest.len())).unwrap_or_default();
            out.extend_from_slice(&stream.feed(chunk, rest.is_empty()));
        }
        assert!(out == *eraser.erase(text.as_bytes()), "round {round}");
        assert!(!String::from_utf8_lossy(&out).contains(&key[..key.floor_char_boundary(40)]));
    }
}

#[test]
fn a_copy_is_disguised_inside_text_and_base64() {
    let eraser = eraser(KEY, &[]);
    let file = |key: &str, escaped: &str| {
        format!(
            "a=Bearer {key}\n{{\"auth\": \"{}\"}}\nhttps://u:{escaped}@host",
            BASE64_STANDARD.encode(format!("user:{key}"))
        )
    };
    let real = file(KEY, &KEY.replace('+', "%2B").replace('/', "%2F"));
    assert_eq!(
        String::from_utf8_lossy(&eraser.disguise(real.as_bytes())),
        file(STAND_IN, STAND_IN)
    );
}
