//! A `.env` is read or refused, its spans are true, and any value can be written to one.
#![no_main]

use keyfold_core::dotenv::{self, Entry, Problem};

fn pairs(entries: &[Entry]) -> Vec<(&str, &[u8])> {
    entries.iter().map(|one| (&*one.name, one.value.expose())).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    if !text.contains('\0') {
        let written = dotenv::parse(&format!("A={}\nB=2", *dotenv::quote(text))).unwrap();
        assert_eq!(pairs(&written), [("A", text.as_bytes()), ("B", b"2")]);
    }
    let Ok(entries) = dotenv::parse(text) else { return };
    if !text.contains('\r') {
        assert_eq!(pairs(&dotenv::parse(&text.replace('\n', "\r\n")).unwrap()), pairs(&entries));
    }
    assert!(entries.is_sorted_by(|a, b| a.span.end <= b.span.start && a.line < b.line));

    // `secret set` and `secret unset` edit by these spans, and must change nothing else.
    let is_expanded = entries.iter().any(|one| !one.expansions.is_empty());
    for (at, entry) in entries.iter().enumerate().take(if is_expanded { 0 } else { 4 }) {
        let check = |span: &std::ops::Range<usize>, new: &str, expected: &[(&str, &[u8])]| {
            match dotenv::parse(&[&text[..span.start], new, &text[span.end..]].concat()) {
                // Two lines that now meet read as wrapped base64. Such an edit is refused.
                Err(error) if new.is_empty() && error.problem == Problem::WrappedValue => {}
                edited => assert_eq!(pairs(&edited.unwrap()), expected),
            }
        };
        let mut expected = pairs(&entries);
        for new in ["new", "a #b\n"] {
            expected[at].1 = new.as_bytes();
            check(&entry.value_span, &format!("{} ", *dotenv::quote(new)), &expected);
        }
        expected.remove(at);
        check(&entry.span, "", &expected);
    }
});
