//! Secrets that the redactor was never told. In each case `@@` marks what must be masked.

use base64::{Engine, engine::general_purpose as b64};
use keyfold_redact::{Policy, Redactor};

use crate::{clean, clean_as, github_token, opaque};

#[track_caller]
fn assert_masks(rule: &str, secret: &str, cases: &[&str]) {
    for case in cases {
        let output = clean(&Redactor::default(), case.replace("@@", secret));
        assert_eq!(output, case.replace("@@", &format!("[REDACTED:{rule}]")));
    }
}

#[test]
fn tokens_after_punctuation_an_escape_or_a_colour() {
    let cases = [
        "bad key @@",
        "\x1b[1m@@\x1b[0m",
        "word\x1b[1m@@",
        r#""a\n@@""#,
        r"\u001b[1;31m@@\u001b[0m",
        "x%3D@@&y",
        "${T:-@@}",
        "old_@@.\nnext line",
    ];
    assert_masks("github-token", &github_token(), &cases);
    assert_masks("github-token", &github_token()[..22], &["@@... [omitted]"]);
    assert_masks("github-token", &github_token().repeat(2), &["@@"]);
}

#[test]
fn all_parts_of_a_dotted_token() {
    assert_masks("sendgrid-key", &format!("SG.{}.{}", opaque(22), opaque(43)), &["use @@."]);
    let part = |json: &str| b64::URL_SAFE_NO_PAD.encode(json);
    for payload in ["{}".into(), format!("{{\"fake\":\"{}\"}}", opaque(9000))] {
        assert_masks(
            "jwt",
            &format!("{}.{}.{}", part(r#"{"alg":"HS256"}"#), part(&payload), opaque(43)),
            &["(@@)"],
        );
    }
}

#[test]
fn assignments_in_every_syntax() {
    let cases = [
        "DB_PW=@@\nNEXT=1",
        "export STRIPE_KEY='@@'",
        "A=1 API_TOKEN=@@ make",
        "6:API_TOKEN: @@",
        "-SECRET_KEY_BASE=@@",
        r#"{"client_secret":"@@","next":1}"#,
        r#"{"log":"{\"password\": \"@@\"}"}"#,
        r#"{"out":"A=1\nDB_PASSWORD=@@\nB=2"}"#,
        r#"["API_KEY=@@","B=2"]"#,
        "{'API_KEY': '@@'}",
        "  password: @@\n  user: x",
        "api_key = \"@@\"",
        "aws_secret_access_key = @@",
        "const API_KEY: &str = \"@@\";",
        "os.environ[\"X_TOKEN\"] = b'@@'",
        "connect(user=x, password=@@)",
        "Server=db;Password=@@;Port=1",
        "<password>@@</password>",
        "apiKey = `@@`;",
        "password = \"\"\"@@\"\"\"",
        "api_key: Optional[str] = '@@'",
        "- name: DB_PASSWORD\n  value: @@\n",
        r#"{"name":"API_TOKEN","value":"@@"}"#,
        r#"{"a":"password='@@","b":"<secret>@@"}"#,
        "DBPASS=@@",
        "X-Api-Key: @@\r\n",
        "//registry.example.com/:_authToken=@@",
        "machine example.com login x password @@",
        "\x1b[34m\"token\"\x1b[0m: \x1b[32m\"@@\"\x1b[0m",
    ];
    for secret in [opaque(16), opaque(300), format!("{}+/=", opaque(40)), "fa4e".repeat(8)] {
        assert_masks("secret-assignment", &secret, &cases);
    }
}

#[test]
fn passwords_that_people_choose() {
    let cases = ["DB_PASSWORD=@@\n", "password: @@\n", r#"{"password": "@@"}"#];
    for password in [
        "fakehunter2",
        "f@ke&w0rd;x!",
        "fakehorsebattery",
        "f4(Ke2pLq7$z",
        "Fake.Time2024",
        "Fk9;m2=vL8qZ",
    ] {
        assert_masks("secret-assignment", password, &cases);
    }
    assert_masks("secret-assignment", &format!("{} two", opaque(16)), &["PASSWORD=\"@@\" x"]);
    assert_masks("secret-assignment", "fake horse battery", &[r#"{"password": "@@"}"#]);
    for password in ["FAKE_SECRET_123", "fa4e&ab=9x!\"(k", "fakexqzvjkwpxqzvjkwpxqzv"] {
        assert_masks("secret-assignment", password, &["SECRET_KEY=@@\n", "export DB_PW=@@; make"]);
    }
    assert_masks("secret-assignment", r#"fake\"w0rd"#, &[r#"{"password":"@@"}"#]);
}

#[test]
fn headers_urls_and_flags() {
    let secret = opaque(24);
    let header = [
        "> Authorization: Basic @@",
        "-H 'authorization: Bearer @@'",
        r#"{"Proxy-Authorization":"@@"}"#,
    ];
    assert_masks("authorization", &secret, &header);
    assert_masks(
        "cookie",
        &secret,
        &[
            "Cookie: sid=@@",
            "Cookie: a=1; b=@@; c=@@\n",
            "Set-Cookie: a=@@; Path=/",
            r#"Cookie: a=b,c; d={"e":1}; f; sid=@@"#,
        ],
    );
    assert_masks("authorization", &format!("12|{secret}"), &header);
    assert_masks("url-credential", &secret, &["postgres://app:@@... [omitted]"]);
    let urls = [
        "rediss://:@@@h",
        "https://u:@@@h/r.git",
        "https://@@@h/r.git",
        "https://@@@h:8443/r",
        "amqp://a@b.c:@@@h:1",
        r"postgres:\/\/u:@@@h\/x",
    ];
    assert_masks("url-credential", &secret, &urls);
    assert_masks("url-credential", &format!("/{secret}"), &["postgres://u:@@@h/db"]);
    assert_masks("url-credential", "fake/p@ss", &["postgres://u:@@@h/db"]);
    assert_masks(
        "url-query",
        &secret,
        &["/a?X-Amz-Signature=@@", "/a?b=1&access_token=@@&c=2", "/a?key=@@#top"],
    );
    assert_masks(
        "secret-flag",
        &secret,
        &["x --password @@ y", "--api-key=@@", "['--token', '@@']"],
    );
}

fn pem(label: &str, newline: &str, last: &str) -> (String, String) {
    let body = [&opaque(64), &opaque(65)[1..], last].join(newline);
    (format!("-----BEGIN {label}-----{newline}@@{newline}-----END {label}-----{newline}"), body)
}

#[test]
fn private_keys_whole_cut_off_or_inside_json() {
    for label in ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        for (newline, last) in [
            ("\n", "FAKE"),
            ("\r\n", "Fk=="),
            ("\\n", "FAKEfake"),
            (" ", "Fk=="),
            ("\n    ", "Fk=="),
        ] {
            let (case, body) = pem(label, newline, last);
            assert_masks(
                "private-key",
                &body,
                &[&case, &format!("{{\"private_key\":\"{case}\"}}")],
            );
        }
    }
    let (case, body) = pem("RSA PRIVATE KEY", "\n", &opaque(13));
    let header = case.split('@').next().unwrap();
    assert_masks(
        "private-key",
        &body,
        &[&format!("{header}@@"), &format!("{header}@@\nall done\n")],
    );
    assert_masks(
        "private-key",
        &b64::STANDARD.encode(case.replace("@@", &body)),
        &["data: @@\nnext: 1"],
    );
}

#[test]
fn a_private_key_behind_line_numbers_keeps_them() {
    let (case, body) = pem("EC PRIVATE KEY", "\n", "Fk==");
    let number = |text: &str| {
        (1..)
            .zip(text.lines())
            .map(|(n, line)| format!("key.pem:{n}: {line}\n"))
            .collect::<String>()
    };
    let expected = number(&case.replace("@@", &["[REDACTED:private-key]"; 3].join("\n")));
    assert_eq!(clean(&Redactor::default(), number(&case.replace("@@", &body))), expected);
}

#[test]
fn a_private_key_in_a_diff_keeps_its_last_line() {
    let case = format!("+{}", pem("PRIVATE KEY", "\n+", "").0).replacen("+@@", "@@", 1);
    assert_masks("private-key", &format!("+{}", opaque(64)), &[&case]);
}

#[test]
fn a_partly_masked_private_key_is_not_masked_again() {
    let (case, body) = pem("PRIVATE KEY", "\n", "FAKE");
    let redactor = Redactor::builder().mask(keyfold_redact::MaskStyle::Partial).build();
    assert_eq!(
        clean(&redactor, case.replace("@@", &body)),
        case.replace("@@", &format!("{}...FAKE", &body[..6]))
    );
}

#[test]
fn a_private_key_in_a_json_log_or_with_escaped_signs() {
    let (case, body) = pem("EC PRIVATE KEY", "\n", "FAKEfake");
    let record = |line| format!("{{\"log\":\"{line}\\n\",\"time\":\"2027-01-01T00:00:00Z\"}}\n");
    let log = |text: String| text.lines().map(|line| record(line.to_owned())).collect::<String>();
    let expected = log(case.replace("@@", &["[REDACTED:private-key]"; 3].join("\n")));
    assert_eq!(clean(&Redactor::default(), log(case.replace("@@", &body))), expected);

    let (case, body) = pem("PRIVATE KEY", "\\n", r"FAKE\u002BFA\/");
    assert_masks("private-key", &format!(r"Fa\u002B\/{body}"), &[&case]);
}

#[test]
fn a_listed_password_is_masked_whatever_it_looks_like() {
    for gutter in ["", "12:", ".env:", "+", "     3\t"] {
        for password in ["two words", "!Fake", "$fakePass", "yourfake"] {
            let output = clean_as(
                &Redactor::default(),
                Policy::EnvDump,
                format!("{gutter}DB_PW={password}\n"),
            );
            assert_eq!(output, format!("{gutter}DB_PW=[REDACTED:secret-assignment]\n").as_bytes());
        }
    }
}

#[test]
fn an_env_dump_is_held_to_the_stricter_policy() {
    let harmless = format!(
        "PATH=/bin\nSSH_AUTH_SOCK=/run/a\nMAX_TOKENS=100\nGIT_COMMIT={}\nUSE_TOKEN=true\n",
        "fa4e".repeat(10)
    );
    let input = format!(
        "{harmless}DB_PW=a b\"c\nMY_KEY=fake\ndeclare -x X_TOKEN=\"ab\"\nTHING={}\0",
        opaque(24)
    );
    let mask = "[REDACTED:secret-assignment]";
    assert_eq!(
        String::from_utf8(clean_as(&Redactor::default(), Policy::EnvDump, &input)).unwrap(),
        format!(
            "{harmless}DB_PW={mask}\nMY_KEY={mask}\ndeclare -x X_TOKEN=\"{mask}\"\nTHING=[REDACTED:env-value]\0"
        )
    );
    assert!(clean(&Redactor::default(), &input).contains("MY_KEY=fake\n"));
}

#[test]
fn a_value_declared_public_is_not_masked_by_a_rule() {
    let line = format!("MAPS_KEY={}", opaque(24));
    assert_ne!(clean(&Redactor::default(), &line), line);
    assert_eq!(clean(&Redactor::builder().public(&opaque(24).into()).build(), &line), line);
}

#[test]
fn a_match_of_any_length_is_one_mask() {
    let long = opaque(300_000);
    assert_masks("secret-assignment", &long, &["PASSWORD=\"@@\" x"]);
    assert_masks("github-token", &format!("ghp_{long}"), &["a @@ b"]);
    let lines =
        long.as_bytes().chunks(60).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n");
    assert_masks("private-key", &lines, &[&pem("PRIVATE KEY", "\n", "").0]);
}
