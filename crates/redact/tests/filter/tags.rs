//! The tag scrubber.

use keyfold_redact::{Redactor, Tag};

use crate::{clean, knowing};

#[test]
fn spans_are_dropped() {
    for (input, expected) in [
        ("a\n<memory-context>\nx\ny\n</memory-context>\nb", "a\n\nb"),
        ("ok <memory-context>\nx</memory-context>b", "ok b"),
        ("<MEMORY-Context> \r\nİİİ</memory-CONTEXT>b", "b"),
        ("\x1b[1m<memory-context>\x1b[0m\nx</memory-context>b", "\x1b[1mb"),
        ("a <memory-context>x</memory-context> b <memory-context>y</memory-context>", "a  b "),
        ("<memory-context>\n<memory-context>\n</memory-context>b", "b"),
        (
            "`<memory-context>` then <memory-context>\nx</memory-context>",
            "`<memory-context>` then ",
        ),
        (
            "ok <memory-context>\nx\n</memory",
            "ok [keyfold: 27 bytes withheld: memory-context was never closed]\n",
        ),
    ] {
        assert_eq!(clean(&Redactor::default(), input), expected);
    }
}

#[test]
fn mentions_survive() {
    for input in [
        "open = \"<memory-context>\"\nclose = \"</memory-context>\"\n",
        "a </memory-context> b",
        "<memory-contexts>\nx",
        "a <memory-con",
        "a <memory-context>",
        "<",
    ] {
        assert_eq!(clean(&Redactor::default(), input), input);
    }
}

#[test]
fn a_span_inside_a_line_must_close_within_64_kib() {
    let line = |len: usize| format!("<memory-context>{}</memory-context>.", "x".repeat(len - 17));
    assert_eq!(clean(&Redactor::default(), line(65_536)), ".");
    assert!(clean(&Redactor::default(), line(65_537)) == line(65_537));
}

#[test]
fn a_span_cannot_split_a_secret() {
    assert_eq!(
        clean(&knowing("fake-value"), "fake-<memory-context>x</memory-context>value"),
        "[REDACTED:V]"
    );
}

#[test]
fn tags_can_be_chosen_and_a_displayed_command_keeps_them() {
    let input = "<a>1</a><b>2</b><memory-context>3</memory-context>";
    let with = |tags: &[&str]| {
        clean(&Redactor::builder().tags(tags.iter().map(|t| t.parse().unwrap())).build(), input)
    };
    assert_eq!(with(&["A", "b"]), "<memory-context>3</memory-context>");
    assert_eq!(with(&[]), input);
    assert_eq!(Redactor::default().redact_command(input.as_bytes()), input);
    assert!("<a>".parse::<Tag>().is_err() && "".parse::<Tag>().is_err());
}

#[test]
fn any_chunking_agrees_with_a_regular_expression() {
    let span =
        regex::Regex::new(r"(?i)<t>(?: *[\r\n](?s:.*?)(?:</t>|(\z))|[^\r\n]*?</t>)").unwrap();
    let redactor = Redactor::builder().tags(["t".parse().unwrap()]).build();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let pieces = ["<t>", "</T>", "<", "</", "t", ">", "\n", "\r", " ", "x"];
        let input: String = (0..rng.usize(..14)).map(|_| rng.choice(pieces).unwrap()).collect();
        let expected = span.replace_all(&input, |found: &regex::Captures<'_>| match found.get(1) {
            Some(_) => {
                format!("[keyfold: {} bytes withheld: t was never closed]\n", found[0].len())
            }
            None => String::new(),
        });
        let (mut stream, mut out) = (redactor.stream(), Vec::new());
        input.as_bytes().chunks(rng.usize(1..9)).for_each(|chunk| stream.feed(chunk, &mut out));
        stream.finish(&mut out);
        assert_eq!(String::from_utf8(out).unwrap(), expected, "{input:?}");
    }
}
