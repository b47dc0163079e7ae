//! The `.env` grammar.
#![allow(clippy::unwrap_used)]

use keyfold_core::dotenv::{self, MAX_BYTES, ParseError, Problem, parse};
use keyfold_core::process_env;

fn last_value(text: &str) -> String {
    parse(text).unwrap().last().unwrap().value.expose_str().unwrap().to_owned()
}

#[test]
fn values_are_read_as_written() {
    for (text, expected) in [
        ("A=b", "b"),
        ("\u{feff}A=b\r\n", "b"),
        ("  export   A = b  \n", "b"),
        ("export=b", "b"),
        ("A=", ""),
        ("A= # note", ""),
        ("A=#b", "#b"),
        ("A=x#y # note", "x#y"),
        ("A=x y\t#note", "x y"),
        ("A=a=b==", "a=b=="),
        ("A=it's", "it's"),
        ("A=pa$$word$HOME", "pa$$word$HOME"),
        ("A=x${open", "x${open"),
        (r"A=a\nb", r"a\nb"),
        (r#"A="a\n\r\t\"\\\x" # note"#, "a\n\r\t\"\\\\x"),
        (r#"A="a\\""#, "a\\"),
        (r"A='a\n${B}\'", r"a\n${B}\"),
        ("A=\"one\r\ntwo\"\r\n", "one\ntwo"),
        ("A='one\r\n# two'\r\n", "one\n# two"),
        ("A=1\rA=2\r", "2"),
        ("A\u{a0}=\u{a0}b\u{a0}", "b"),
        ("B=1\nB=2\nA=x${B}y", "x2y"),
        ("B=1\nB=${B}${B}\nA=\"${B}\"", "11"),
        ("B='\\n${C}'\nA=\"${B}\"", "\\n${C}"),
        ("A=${NOPE:-a b}", "a b"),
        ("A=${NOPE:-}", ""),
        ("B=\nA=${B:-unused}", ""),
    ] {
        assert_eq!(last_value(text), expected, "{text:?}");
    }
}

#[test]
fn expansion_sees_global_names_and_no_other_variable() {
    assert_eq!(last_value("A=${PATH}"), process_env::var("PATH").unwrap().to_str().unwrap());
    assert!(process_env::var("CARGO_PKG_NAME").is_some());
    assert_eq!(last_value("A=${CARGO_PKG_NAME:-unset}"), "unset");
}

#[test]
fn errors_give_the_line_and_never_the_value() {
    for (text, line, problem) in [
        ("A=1\nfakevalue\n", 2, Problem::NotAnAssignment),
        ("A='1\n2'\r\n\r\nB: fakevalue", 4, Problem::NotAnAssignment),
        ("fakevalue+/x==", 1, Problem::BadName),
        ("=fakevalue", 1, Problem::BadName),
        ("\nA=\"fakevalue\nB=2", 2, Problem::UnclosedQuote('"')),
        ("A=\"fakevalue\nB=\"2\"", 1, Problem::TextAfterQuote),
        ("A=“fakevalue”", 1, Problem::TypographicQuotes),
        ("A=${fakevalue}", 1, Problem::Undefined(None)),
        ("A=fakevalue${B}\nB=1", 1, Problem::Undefined(Some("${B}".into()))),
        ("A=${B:-${C:-fakevalue}}", 1, Problem::NestedExpansion),
        ("B=1\nA=${B-fakevalue}", 2, Problem::UnknownExpansion),
        (&format!("A={}\nfakevalueA==", "fake".repeat(19)), 2, Problem::WrappedValue),
        ("A=fakevalue\0", 1, Problem::Nul),
    ] {
        let error = parse(text).unwrap_err();
        assert_eq!(error, ParseError { line, problem }, "{text:?}");
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("hint:") && !shown.contains("fakevalue"), "{shown}");
    }
}

#[test]
fn size_is_limited_before_and_after_expansion() {
    assert!(parse(&format!("A={}", "x".repeat(MAX_BYTES - 2))).is_ok());
    assert_eq!(parse(&"#".repeat(MAX_BYTES + 1)).unwrap_err().problem, Problem::TooLarge);
    let doubling = format!("A=xx\n{}", "A=${A}${A}\n".repeat(64));
    assert_eq!(parse(&doubling).unwrap_err().problem, Problem::TooLarge);
}

#[test]
fn spans_cover_whole_statements() {
    let text = "# c\r\nA=1 # note\r\nB='x\ny'\nC=3";
    let spans: Vec<_> = parse(text).unwrap().into_iter().map(|entry| &text[entry.span]).collect();
    assert_eq!(spans, ["A=1 # note\r\n", "B='x\ny'\n", "C=3"]);
}

#[test]
fn agrees_with_dotenvy_on_quoted_values() {
    let mut rng = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "ab9 #=\"\\\né".chars().collect();
    for _ in 0..2000 {
        let value: String = (0..rng.usize(..12)).map(|_| *rng.choice(&alphabet).unwrap()).collect();
        let text = format!("A=\"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\""));
        assert_eq!(last_value(&text), value);
        assert_eq!(dotenvy::from_read_iter(text.as_bytes()).next().unwrap().unwrap().1, value);
    }
}

#[test]
fn arbitrary_text_is_parsed_or_refused_with_a_line_inside_it() {
    let mut rng = fastrand::Rng::with_seed(2);
    let pieces = ["A", "=", "\"", "'", "\\", "${", "}", ":-", "\n", "\r", " ", "#", "é", "export "];
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(..14)).map(|_| rng.choice(pieces).unwrap()).collect();
        match parse(&text) {
            Ok(entries) => assert!(entries.iter().all(|e| text[e.span.clone()].contains(&e.name))),
            Err(error) => assert!(error.line <= 1 + text.matches(['\r', '\n']).count()),
        }
    }
}

#[test]
fn any_value_reads_back_as_it_was_written() {
    let pieces = [
        "a", " ", "#", "'", "\"", "\\", "$", "${", "}", "\n", "\r", "\t", "=", "é", "“", "n",
        "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..20_000 {
        let value: String =
            (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let spelt = dotenv::quote(&value);
        let text = format!("export A={} # note\r\nB=1\n", *spelt);
        let entries = dotenv::parse(&text).unwrap();
        assert_eq!(entries[0].value.expose_str().unwrap(), value, "{text:?}");
        assert_eq!(&text[entries[0].value_span.clone()], *spelt);
        assert_eq!((entries.len(), entries[0].expansions.len()), (2, 0));

        // dotenvy has no `\r`, and expands any `$` in double quotes.
        if !(value.contains('\r') || value.contains('$') && spelt.starts_with('"')) {
            let text = format!("A={}\n", *spelt);
            let theirs = dotenvy::from_read_iter(text.as_bytes()).next().unwrap();
            assert_eq!(theirs.unwrap().1, value, "{text:?}");
        }
    }
}

#[test]
fn an_expansion_says_where_it_came_from() {
    let entries = dotenv::parse("A=1\nA=22\nB=x${A}y${NONE:-z}${A}").unwrap();
    let from = |range| dotenv::Expansion { range, from: Some(1) };
    assert_eq!(entries[2].expansions, [from(1..3), from(5..7)]);
}

#[test]
fn a_short_name_after_a_long_key_is_not_taken_for_its_last_line() {
    let after_a_key =
        |line: &str| keyfold_core::dotenv::parse(&format!("A={}\n{line}", "FAKE".repeat(16)));
    assert!(["fake====", "npm=", "db=="].iter().all(|line| after_a_key(line).is_ok()));
    assert!(["ZmE=", "Zg=="].iter().all(|line| after_a_key(line).is_err()));
}
