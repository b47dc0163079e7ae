//! The line that a match is on.

use std::ops::Range;

use super::letters::plain;

/// A line, with those that a backslash joins to it, folded and in lower case.
pub(super) struct Line<'a> {
    pub(super) whole: &'a str,
    /// Up to the match, and from its start.
    pub(super) before: &'a str,
    pub(super) rest: &'a str,
    /// From its end.
    pub(super) after: &'a str,
}

/// How many lines end in `range`, whichever system wrote them.
pub(super) fn breaks(text: &str, range: Range<usize>) -> usize {
    let (bytes, start) = (text.as_bytes(), range.start);
    let alone = memchr::memchr_iter(b'\r', &bytes[range.clone()])
        .filter(|at| bytes.get(start + at + 1) != Some(&b'\n'));
    memchr::memchr_iter(b'\n', &bytes[range]).count() + alone.count()
}

/// The line round `at`, as far as `reach` each way.
pub(super) fn around(text: &str, at: usize, reach: usize, joins: bool) -> Range<usize> {
    let (bytes, from) = (text.as_bytes(), text.ceil_char_boundary(at.saturating_sub(reach)));
    let to = text.floor_char_boundary(at + reach);
    let ends = |&end: &usize| {
        !(joins && (bytes[..end].ends_with(b"\\") || bytes[..=end].ends_with(b"\\\r\n")))
    };
    let start =
        memchr::memrchr2_iter(b'\n', b'\r', &bytes[from..at]).map(|end| from + end).find(ends);
    let end = memchr::memchr2_iter(b'\n', b'\r', &bytes[at..to]).map(|end| at + end).find(ends);
    start.map_or(from, |end| end + 1)..end.unwrap_or(to)
}

impl Line<'_> {
    /// The match itself.
    pub(super) fn said(&self) -> &str {
        &self.rest[..self.rest.len() - self.after.len()]
    }

    /// Gives `check` the line of the match at `found`.
    pub(super) fn check(
        text: &str,
        line: Range<usize>,
        found: Range<usize>,
        check: impl FnOnce(&Line<'_>) -> bool,
    ) -> bool {
        let end = found.end.min(line.end);
        let parts = [line.start..found.start, found.start..end, end..line.end]
            .map(|part| plain(&text[part]));
        let whole = &parts.concat();
        let (before, rest) = whole.split_at(parts[0].len());
        check(&Line { whole, before, rest, after: &rest[parts[1].len()..] })
    }
}

/// Whether `text` has one of `choices`, which are parted by ` or `.
pub(super) fn has(text: &str, choices: &str) -> bool {
    // `str::split` would prepare a searcher, which takes longer than all the rest.
    let ends = choices.as_bytes().windows(4).enumerate().filter(|(_, next)| *next == b" or ");
    let mut start = 0;
    let mut ends = ends.map(|(end, _)| end).chain([choices.len()]);
    ends.any(|end| text.contains(&choices[std::mem::replace(&mut start, end + 4)..end]))
}

/// The words of a command, less their quotes and the punctuation of the sentence round it.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    fn bare(word: &str) -> &str {
        let word = word.trim_end_matches(['.', ',', ';', ':', '!', '?']).trim_start_matches('*');
        let word = word.strip_suffix("**").unwrap_or(word);
        let word = word.trim_matches(['"', '\'', '`', '(', ')', ',', '\\']);
        word.trim_end_matches(['.', ';'])
    }
    text.split_whitespace().map(bare).filter(|word| !word.is_empty())
}
