//! A range could cut a key in two, and neither half would be found. So a wider one is asked for, and
//! cut down once it is clean.

use std::ops::Range;

use hyper::{
    StatusCode,
    header::{CONTENT_LENGTH, CONTENT_RANGE, HeaderMap, HeaderValue, RANGE},
    http::response::Parts,
};
use keyfold_redact::Eraser;

const MARGIN: u64 = Eraser::REACH as u64;

/// What the client asked for.
#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    /// The first byte and the last.
    Span(u64, u64),
    /// So many at the end.
    Last(u64),
}

impl Wanted {
    /// Anything but one range of bytes is dropped, as any server may do, and gets the whole.
    pub(crate) fn widen(headers: &mut HeaderMap) -> Option<Self> {
        let asked = headers.remove(RANGE)?;
        let (first, last) = asked.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
        let (wanted, wider) = if first.is_empty() {
            let count: u64 = last.parse().ok()?;
            (Self::Last(count), format!("bytes=-{}", count.checked_add(MARGIN)?))
        } else {
            let first: u64 = first.parse().ok()?;
            let start = first.saturating_sub(MARGIN);
            match last {
                "" => (Self::Span(first, u64::MAX), format!("bytes={start}-")),
                _ => {
                    let last = last.parse().ok().filter(|&last| last >= first)?;
                    (
                        Self::Span(first, last),
                        format!("bytes={start}-{}", last.checked_add(MARGIN)?),
                    )
                }
            }
        };
        headers.insert(RANGE, wider.try_into().ok()?);
        Some(wanted)
    }

    /// Fits a partial reply's head to what was asked for, and returns the part of its body to pass on.
    pub(crate) fn narrow(self, head: &mut Parts) -> Option<Range<u64>> {
        let given = head.headers.get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
        let (span, total) = given.split_once('/')?;
        let (from, to) = span.split_once('-')?;
        let (from, to): (u64, u64) = (from.parse().ok()?, to.parse().ok()?);
        let end = to.checked_add(1).filter(|&end| end > from)?;
        // A server may send less than it was asked for, and so stop inside a key.
        let asked_end = if let Self::Span(_, last) = self { last.saturating_add(1) } else { end };
        let sure_end =
            if total.parse() == Ok(end) || total == "*" { end } else { end.saturating_sub(MARGIN) };
        let start = match self {
            Self::Span(first, _) => first,
            Self::Last(count) => end.saturating_sub(count),
        };
        let (start, end) = (start.max(from), asked_end.min(sure_end));
        let (range, kept) = if start < end {
            (format!("bytes {start}-{}/{total}", end - 1), start - from..end - from)
        } else {
            head.status = StatusCode::RANGE_NOT_SATISFIABLE;
            (format!("bytes */{total}"), 0..0)
        };
        head.headers.insert(CONTENT_RANGE, range.try_into().ok()?);
        head.headers.insert(CONTENT_LENGTH, HeaderValue::from(kept.end - kept.start));
        Some(kept)
    }
}
