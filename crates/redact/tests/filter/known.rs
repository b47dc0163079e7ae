//! Known values, in all their forms.

use base64::{Engine, engine::general_purpose as b64};
use keyfold_redact::{MaskStyle, Redactor};

use crate::{clean, knowing, opaque};

const MASK: &str = "[REDACTED:V]";

#[test]
fn bare_or_inside_a_word() {
    for value in
        [opaque(8), opaque(40), opaque(3000), "fake horse battery".into(), "fäke-pässword".into()]
    {
        assert_eq!(
            clean(&knowing(&value), format!("{value}\nx{value}y")),
            format!("{MASK}\nx{MASK}y")
        );
    }
}

#[test]
fn with_invalid_utf8_inside() {
    assert_eq!(clean(&knowing(b"fake\xffvalue"), b"a fake\xffvalue b"), format!("a {MASK} b"));
}

#[test]
fn a_short_value_counts_only_as_a_whole_word() {
    let input = "fake fakes a_fake (fake) \\nfake fake";
    assert_eq!(
        clean(&knowing("fake"), input),
        format!("{MASK} fakes a_fake ({MASK}) \\n{MASK} {MASK}")
    );
    assert_eq!(clean(&knowing("fake"), b64::STANDARD.encode("fake\n")), MASK);
}

#[test]
fn overlaps_merge_and_the_longest_value_names_the_mask() {
    let builder = Redactor::builder().secret("SHORT", &"fake-start".into());
    let redactor = builder
        .secret("LONG", &"fake-start-and-more".into())
        .secret("NEXT", &"more-fake".into())
        .build();
    assert_eq!(
        clean(&redactor, "fake-start, fake-start-and-more-fake."),
        "[REDACTED:SHORT], [REDACTED:LONG]."
    );
}

#[test]
fn a_name_wins_over_a_rule() {
    let token = crate::github_token();
    assert_eq!(clean(&knowing(&token), format!("TOKEN={token}-more")), format!("TOKEN={MASK}"));
}

#[test]
fn broken_by_colours_invisible_characters_or_a_wrap() {
    for value in ["fakepw", "fake-pw1", "fake-password", &opaque(40)] {
        for at in 1..value.len() {
            let (a, b) = value.split_at(at);
            for gap in
                ["\x1b[31m", "\x1b[1m\x1b[K", "\u{200b}", "\u{ad}", "\0", "\r", "\n", "\r\n    "]
            {
                assert_eq!(
                    clean(&knowing(value), format!("<{a}{gap}{b}>")),
                    format!("<{MASK}>"),
                    "{a}{gap:?}"
                );
            }
        }
    }
}

#[test]
fn a_colour_that_ends_inside_a_mask_still_ends() {
    assert_eq!(
        clean(&knowing("fake-password"), "\x1b[31mfake\x1b[m-password."),
        format!("\x1b[31m{MASK}\x1b[m.")
    );
}

#[test]
fn words_that_spell_a_value_only_without_their_spaces_stay() {
    assert_eq!(clean(&knowing("myfakepassword"), "my fake password"), "my fake password");
}

#[test]
fn any_piece_of_twenty_bytes() {
    let value = opaque(70);
    let redactor = knowing(&value);
    for start in 0..=50 {
        let piece = &value[start..start + 20];
        assert_eq!(
            clean(&redactor, format!("{piece}... [omitted]")),
            format!("{MASK}... [omitted]")
        );
        assert_eq!(clean(&redactor, &piece[1..]), piece[1..]);
    }
    // The next line starts as the value goes on, by chance.
    assert_eq!(
        clean(&redactor, format!("{}\n{}!", &value[..30], &value[30..32])),
        format!("{MASK}\n{}!", &value[30..32])
    );
}

#[test]
fn many_lines_reflowed_or_one_at_a_time() {
    let (first, second) = (opaque(30), opaque(31));
    let redactor = knowing(format!("{first}\n{second}\n"));
    for between in ["\n", " ", "\r\n", "\\n"] {
        assert_eq!(clean(&redactor, format!("<{first}{between}{second}>")), format!("<{MASK}>"));
    }
    assert_eq!(clean(&redactor, format!("2: {second}")), format!("2: {MASK}"));
}

#[test]
fn the_secret_fields_of_json_and_not_its_syntax() {
    let json = "{\n  \"type\": \"service_account\",\n  \"hosts\": [\n  ],\n  \"password\": \"fake-field\"\n}";
    let redactor = knowing(json);
    assert_eq!(clean(&redactor, json), MASK);
    assert_eq!(clean(&redactor, "it is fake-field"), format!("it is {MASK}"));
    assert_eq!(clean(&redactor, "password: fake-field"), format!("password: {MASK}"));
    let harmless = "{\n],\n  \"type\": \"service_account\",\n}e";
    assert_eq!(clean(&redactor, harmless), harmless);
}

#[test]
fn the_password_inside_a_url_or_connection_string() {
    let redactor = knowing("postgres://app:fake%40word@db.internal.example.com:5432/app");
    assert_eq!(clean(&redactor, "fake%40word fake@word"), format!("{MASK} {MASK}"));
    assert_eq!(
        clean(&redactor, "db.internal.example.com:5432/app"),
        "db.internal.example.com:5432/app"
    );
    for value in ["host:6379,password=fake-word", "app:fake-word@tcp(db)/app", "[a]\npw=fake-word"]
    {
        assert_eq!(clean(&knowing(value), "fake-word"), MASK, "{value}");
    }
    assert_eq!(clean(&knowing("Server=db;Password=fake-word;"), "fake-word"), MASK);
}

#[test]
fn base64_at_every_alignment_in_both_alphabets_and_wrapped() {
    for value in ["fake-pw", "fake~~~>>>???value", &opaque(100)] {
        let redactor = knowing(value);
        assert_eq!(clean(&redactor, b64::STANDARD.encode(value)), MASK);
        for (before, engine) in
            [("", b64::URL_SAFE), ("u:", b64::STANDARD), ("use:", b64::URL_SAFE_NO_PAD)]
        {
            let encoded = engine.encode(format!("{before}{value} and more"));
            let wrapped = encoded.as_bytes().chunks(76).collect::<Vec<_>>().join(&b'\n');
            let output = clean(&redactor, wrapped);
            let (head, tail) = output.split_once(MASK).expect(&output);
            assert!(head.len() <= before.len() * 4 / 3 + 1 && tail.len() <= 15, "{output}");
        }
    }
}

#[test]
fn wrapped_base64_with_something_between_its_lines() {
    let value = opaque(164);
    let encoded = b64::STANDARD.encode(&value);
    let lines: Vec<_> = encoded.as_bytes().chunks(76).collect();
    assert_eq!(clean(&knowing(&value), lines.join(&b"\n  7: "[..])), [MASK; 3].join("\n  7: "));
    assert_eq!(clean(&knowing(&value), lines[0]), MASK);
}

#[test]
fn hex_in_both_cases() {
    let hex: String = "fake-value".bytes().map(|b| format!("{b:02x}")).collect();
    assert_eq!(
        clean(&knowing("fake-value"), format!("{hex} {}", hex.to_uppercase())),
        format!("{MASK} {MASK}")
    );
}

#[test]
fn escaped_for_a_url_json_xml_or_a_shell() {
    let redactor = knowing("fake \"a\"&b'c/é<$");
    for escaped in [
        "fake%20%22a%22%26b%27c%2F%C3%A9%3C%24",
        "fake%20%22a%22%26b'c%2f%c3%a9%3c%24",
        "fake+%22a%22%26b%27c%2F%C3%A9%3C%24",
        "fake%20%22a%22%26b%27c/%C3%A9%3C%24",
        r#"fake \"a\"&b'c/é<$"#,
        r#"fake \"a\"&b'c\/\u00e9<$"#,
        r#"fake \"a\"\u0026b'c/é\u003c$"#,
        r#"fake \\\"a\\\"&b'c/é<$"#,
        r#"fake \\\"a\\\"&b'c/\\u00e9<$"#,
        r"fake \u0022a\u0022\u0026b\u0027c/\u00E9\u003C$",
        r#"fake "a"&b\'c/é<$"#,
        "fake \"a\"&amp;b'c/é&lt;$",
        "fake &quot;a&quot;&amp;b&#x27;c/é&lt;$",
        r#"fake "a"&b'\''c/é<$"#,
        r#"fake "a"&b'"'"'c/é<$"#,
        r#"fake \"a\"&b'c/é<\$"#,
        r#"fake\ \"a\"\&b\'c/é\<\$"#,
    ] {
        assert_eq!(clean(&redactor, format!("+ echo '{escaped}'")), format!("+ echo '{MASK}'"));
    }
}

#[test]
fn a_value_that_is_part_of_a_mask_is_not_masked_there() {
    for value in ["REDACTED", "github", "DB_PASSWORD"] {
        let redactor = Redactor::builder().secret("DB_PASSWORD", &value.into()).build();
        let input = format!("{value} {}", crate::github_token());
        assert_eq!(clean(&redactor, input), "[REDACTED:DB_PASSWORD] [REDACTED:github-token]");
    }
    assert_eq!(
        clean(&knowing("fake-value"), "[REDACTED:fake-value]"),
        format!("[REDACTED:{MASK}]")
    );
}

#[test]
fn thousands_of_values_with_a_long_common_start() {
    let value = |n: u32| format!("https://hooks.example.com/services/team/channel/fake-{n:05}");
    let redactor = (0..3000)
        .fold(Redactor::builder(), |b, n| b.secret(&format!("V{n}"), &value(n).into()))
        .build();
    for n in [0, 17, 2999] {
        assert_eq!(
            clean(&redactor, format!("{} {}", value(n), value(3000))),
            format!("[REDACTED:V{n}] {}", value(3000))
        );
    }
}

#[test]
fn a_partial_mask_shows_the_ends_of_a_long_token_only() {
    let partly = |value: &str| {
        let redactor =
            Redactor::builder().secret("V", &value.into()).mask(MaskStyle::Partial).build();
        clean(&redactor, format!("TOKEN={value} x"))
    };
    assert_eq!(partly("fake-0123456789abc"), "TOKEN=fake-0...9abc x");
    assert_eq!(partly("fake-0123456789ab"), "TOKEN=*** x");
    assert_eq!(partly("fäke-0123456789abç"), "TOKEN=fäke-0...9abç x");
}

#[test]
fn a_short_message_is_safe_whatever_the_filter_holds() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let value: String = (0..200).map(|_| rng.alphanumeric()).collect();
        assert_eq!(knowing(&value).redact_str("ok"), "ok");
    }
}

#[test]
fn few_or_many_short_values() {
    for count in [1, 4, 300] {
        let value = |n: u32| format!("f{n:03}k");
        let builder = (0..count).fold(Redactor::builder(), |b, n| b.secret("V", &value(n).into()));
        let input: String = (0..=count).map(|n| value(n) + " ").collect();
        let expected = format!("{MASK} ").repeat(count as usize) + &value(count) + " ";
        assert_eq!(clean(&builder.build(), input), expected);
    }
}
