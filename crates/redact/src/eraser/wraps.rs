//! Base64 and hex that is wrapped into lines, also inside a JSON string or an indented block.

use std::ops::Range;

use zeroize::Zeroizing;

use crate::class::ANY64;

/// No encoder wraps at fewer characters.
const SHORTEST_LINE: usize = 32;
const MAX_INDENT: usize = 16;
const ENDINGS: [&[u8]; 4] = [b"\r\n", b"\n", br"\r\n", br"\n"];

/// A text without the breaks between its wrapped lines.
pub(super) struct Unwrapped {
    pub(super) text: Zeroizing<Vec<u8>>,
    /// For each break: where it would be in that, and where it is in the original.
    breaks: Vec<(usize, Range<usize>)>,
}

fn ends_a_line(text: &[u8]) -> bool {
    text.last_chunk::<SHORTEST_LINE>().is_some_and(|end| ANY64.all(end))
}

/// How many bytes at the end of `text` are, or may become, a break in wrapped lines.
pub(super) fn open_break(text: &[u8]) -> usize {
    let spaces = text.iter().rev().take(MAX_INDENT).take_while(|&&byte| byte == b' ').count();
    let (line, mut endings) =
        (&text[..text.len() - spaces], ENDINGS.into_iter().chain([&b"\r"[..]]));
    endings
        .find(|ending| line.strip_suffix(*ending).is_some_and(ends_a_line))
        .map_or(0, |ending| spaces + ending.len())
}

impl Unwrapped {
    /// `None` if nothing in it is wrapped.
    pub(super) fn of(text: &[u8]) -> Option<Self> {
        let (mut breaks, mut removed) = (Vec::new(), 0);
        for at in
            memchr::memchr3_iter(b'\n', b'\r', b'\\', text).filter(|&at| ends_a_line(&text[..at]))
        {
            let Some(rest) = ENDINGS.iter().find_map(|ending| text[at..].strip_prefix(*ending))
            else {
                continue;
            };
            let next = text.len() - rest.len()
                + rest.iter().take(MAX_INDENT).take_while(|&&byte| byte == b' ').count();
            if text.get(next).is_some_and(|&byte| ANY64.has(byte)) {
                breaks.push((at - removed, at..next));
                removed += next - at;
            }
        }
        breaks.first()?;
        let (mut joined, mut from) = (Zeroizing::new(Vec::with_capacity(text.len())), 0);
        for (_, gap) in &breaks {
            joined.extend_from_slice(&text[from..gap.start]);
            from = gap.end;
        }
        joined.extend_from_slice(&text[from..]);
        Some(Self { text: joined, breaks })
    }

    /// Where the bytes in `range` are in the original, line by line.
    pub(super) fn pieces(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let first = self.breaks.partition_point(|(at, _)| *at <= range.start);
        let mut shift = self.breaks[..first].last().map_or(0, |(at, gap)| gap.end - at);
        let (mut pieces, mut start) = (Vec::new(), range.start + shift);
        for (at, gap) in self.breaks[first..].iter().take_while(|(at, _)| *at < range.end) {
            pieces.push(start..gap.start);
            (start, shift) = (gap.end, gap.end - at);
        }
        pieces.push(start..range.end + shift);
        pieces
    }
}
