//! What is held back, and what a pause releases.

use keyfold_redact::Redactor;

use crate::{github_token, knowing, opaque};

/// The output after `first` and a pause, and all of it after `second` too.
fn paused(redactor: &Redactor, first: &str, second: &str) -> (String, String) {
    let (mut stream, mut out) = (redactor.stream(), Vec::new());
    stream.feed(first.as_bytes(), &mut out);
    stream.idle(&mut out);
    let early = String::from_utf8(out.clone()).unwrap();
    stream.feed(second.as_bytes(), &mut out);
    stream.finish(&mut out);
    (early, String::from_utf8(out).unwrap())
}

#[test]
fn only_a_tail_that_may_become_a_match_is_held() {
    let (mut stream, mut out) = (knowing("fake-value").stream(), Vec::new());
    stream.feed(b"one line.\n", &mut out);
    assert!(out == b"one line.\n" && !stream.is_holding());
    stream.feed(b"(fake-v", &mut out);
    assert!(out == b"one line.\n(" && stream.is_holding());
}

#[test]
fn a_prompt_does_not_hang() {
    let redactor = Redactor::builder()
        .secret("A", &format!("sk-ant-api03-{}", opaque(40)).into())
        .secret("B", &"postgres://u:fake-password@h/db".into())
        .build();
    for prompt in [
        "Name? ",
        "Password: ",
        "Enter your API key:",
        "Enter password again",
        "Downloading",
        "open http://localhost:8080/admin/login",
        "Enter password: [hidden]",
        "Checking token: .......",
        "key sk-ant-api03-",
        "token ghp_",
        "open postgres://",
        "see https://example.com",
        "listening on http://localhost:8080",
        "Authorization: Bearer ",
        "a <memory-con",
        "\x1b[1m> \x1b[0m",
    ] {
        assert_eq!(paused(&redactor, prompt, "\n"), (prompt.into(), format!("{prompt}\n")));
    }
}

#[test]
fn a_pause_shows_at_most_four_bytes_and_half_of_a_value() {
    for (value, releasable) in
        [("fake", 2), ("fakepw7", 3), ("fake-value", 4), (&opaque(40)[..], 4)]
    {
        for at in 1..value.len() {
            let (head, tail) = value.split_at(at);
            let shown = if at <= releasable { head } else { "" };
            let expected = (format!("= {shown}"), format!("= {shown}[REDACTED:V]."));
            assert_eq!(
                paused(&knowing(value), &format!("= {head}"), &format!("{tail}.")),
                expected
            );
        }
    }
}

#[test]
fn a_pause_shows_at_most_four_bytes_of_an_unknown_secret() {
    let (token, secret) = (github_token(), opaque(40));
    let pem = format!("-----BEGIN {}-----\n", "PRIVATE KEY");
    let cases = [
        ("ghp_", &token[4..], ""),
        ("DB_PW=", &secret, ""),
        ("redis://:", &secret, "@h"),
        (&pem, &secret, ""),
    ];
    for (before, secret, after) in cases {
        for at in 0..secret.len() {
            let (head, tail) = secret.split_at(at);
            let (_, all) = paused(
                &Redactor::default(),
                &format!("{before}{head}"),
                &format!("{tail}{after}\n"),
            );
            assert!(
                !all.contains(&secret[..5]) && !all.contains(&secret[secret.len() - 5..]),
                "{all}"
            );
            assert_eq!(all.matches("[REDACTED:").count(), 1, "{all}");
        }
    }
}

#[test]
fn a_whole_secret_before_a_pause_shows_as_its_mask() {
    assert_eq!(paused(&knowing("fake-value"), "a fake-value", "").0, "a [REDACTED:V]");
    assert_eq!(paused(&Redactor::default(), &github_token(), "").0, "[REDACTED:github-token]");
}

#[test]
fn a_pause_does_not_open_a_tagged_span() {
    let (early, all) =
        paused(&Redactor::default(), "<memory-context>private", " note</memory-context>.");
    assert_eq!((&*early, &*all), ("", "."));
    assert_eq!(
        paused(&Redactor::default(), "<memory-", "context>\nprivate</memory-context>.").1,
        "<memory-."
    );
}
