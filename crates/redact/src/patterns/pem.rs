//! The bodies of PEM and PGP private keys: whole or cut off, in a file, a string or a log.
//!
//! The `BEGIN` and `END` lines stay. So does whatever stands between the lines of a body and is
//! more than a line break, such as line numbers or a log's time stamps.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    rule,
    scan::{Hit, Hold, Holding, Input, Rest, Scan, Stop, require},
    triggers::Trigger,
};
use crate::{
    class::{ALNUM, BASE64, Class, ends_word},
    findings::{Claim, RELEASABLE},
    mask,
    shape::is_wordy,
};

/// How far the next line of a body is looked for.
const MAX_DISTANCE: usize = 256;
/// A run of base64 this long is a line of the body, and a shorter one can only be its last.
const FULL: usize = 32;

/// Where in a key the text so far has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    AfterHeader,
    InLine,
}

/// Tries the `-B` or `S0` at the trigger.
pub(super) fn at(input: Input<'_>, trigger: Trigger) -> Scan<Hit> {
    static LABEL: Class = Class::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ");
    if input.before(trigger.at()) == b'L' {
        return encoded(input, trigger.at() - 1);
    }
    require(input.has(trigger.at(), b"-BEGIN ")? && input.before(trigger.at()) == b'-')?;
    let end = input.run(trigger.at() + 1, &LABEL, 64)?;
    let label = &input.text[trigger.at()..end];
    require(label.ends_with(b" PRIVATE KEY") || label.ends_with(b" PRIVATE KEY BLOCK"))?;
    require(input.has(end, b"-----")?)?;
    Ok(Hit { start: end, end: end + 5, claim: None, rest: Some(Rest::Pem(Place::AfterHeader)) })
}

/// A whole PEM block in base64.
fn encoded(input: Input<'_>, start: usize) -> Scan<Hit> {
    const BEGIN: &[u8] = b"LS0tLS1CRUdJTi";
    /// Enough for the longest label.
    const HEAD: usize = 56;
    require(ends_word(&input.text[..start], &ALNUM))?;
    require(input.has(start, BEGIN).holding(start, || false)?)?;
    let firm = || input.text.len() - start > HEAD - RELEASABLE;
    let end = input.run(start, &BASE64, HEAD).holding(start, firm)?;
    let head = STANDARD.decode(&input.text[start..end]).unwrap_or_default();
    require(head.windows(11).any(|label| label == b"PRIVATE KEY"))?;
    Ok(Hit::new(start..end, Claim::Context(rule::PRIVATE_KEY), Some(Rest::Pem(Place::InLine))))
}

/// Finds the next stretch of the body from `from` on.
pub(super) fn body(input: Input<'_>, from: usize, place: Place) -> Scan<Hit> {
    let claim = Claim::Context(rule::PRIVATE_KEY);
    if place == Place::InLine {
        let end = line_end(input.text, from, usize::MAX);
        if end > from {
            return Ok(Hit::new(from - 1..end, claim, Some(Rest::Pem(place))));
        }
    }
    let mut search = Search { input, at: from, adjacent: true, short: None };
    let (run, goes_on) = match search.next_line(from + MAX_DISTANCE) {
        Ok(Some(run)) => (run, true),
        Ok(None) => (search.short.ok_or(Stop::Miss)?, false),
        Err(_) => {
            let tail = BASE64.suffix(&input.text[from..], FULL);
            let start = search.short.map_or(input.text.len() - tail.len(), |run| run.start);
            let firmly = search.short.is_some()
                || (tail.len() > RELEASABLE && (search.adjacent || !is_wordy(tail)));
            return Err(Stop::More(Hold { start, firmly }));
        }
    };
    let start = if run.adjacent && place == Place::InLine { from - 1 } else { run.start };
    Ok(Hit::new(start..run.end, claim, goes_on.then_some(Rest::Pem(Place::InLine))))
}

/// A run of base64.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    end: usize,
    /// Only line breaks and white space come before it.
    adjacent: bool,
}

struct Search<'a> {
    input: Input<'a>,
    at: usize,
    adjacent: bool,
    /// The best guess at a last line.
    short: Option<Run>,
}

impl Search<'_> {
    /// The next full line, or `None` if the body ends first.
    fn next_line(&mut self, limit: usize) -> Scan<Option<Run>> {
        let Input { text, at_end, .. } = self.input;
        while self.at < limit && !(at_end && self.at >= text.len()) {
            let (start, byte) = (self.at, self.input.byte(self.at)?);
            if byte == b'-' && self.input.has(start, b"-----END")? {
                return Ok(None);
            }
            if byte == b'-' && self.input.has(start, b"-----BEGIN")? {
                break;
            }
            if byte == b'[' && self.input.has(start, mask::OPEN)? {
                // The body has been through a redactor already.
                self.short = None;
                return Ok(None);
            }
            let end = line_end(text, start, FULL);
            if end == start {
                await_escape(self.input, start)?;
                let escape =
                    byte == b'\\' && matches!(self.input.byte(start + 1)?, b'n' | b'r' | b't');
                self.adjacent &= byte <= b' ' || byte == b'\\';
                self.at += 1 + usize::from(escape);
                continue;
            }
            let run = Run { start, end, adjacent: self.adjacent };
            if end - start >= FULL {
                if run.adjacent || !is_wordy(&text[start..end]) {
                    // Narrow lines before it belong to the body too.
                    let narrow = self.short.filter(|short| short.adjacent && run.adjacent);
                    return Ok(Some(narrow.map_or(run, |short| Run { end, ..short })));
                }
                self.adjacent = false;
            } else {
                self.consider(run)?;
            }
            self.at = self.at.max(end);
        }
        // With no `END` in sight, only what directly follows the body can be the rest of it.
        self.short = self.short.filter(|run| {
            run.adjacent && (run.end == text.len() || !is_wordy(&text[run.start..run.end]))
        });
        Ok(None)
    }

    /// Remembers a short run if it ends its line and could be the body's last.
    fn consider(&mut self, run: Run) -> Scan<()> {
        let next = self.input.byte(run.end)?;
        await_escape(self.input, run.end)?;
        let text = &self.input.text[run.start..run.end];
        let ends_line = matches!(next, b'\n' | b'\r' | b'\\' | b'"' | b'\'')
            || self.input.has(run.end, b"-----")?
            || self.input.has(run.end, b" -----")?;
        let generated = text.len() >= 8 && !is_wordy(text);
        // In a JSON log, the names of the other fields end with a quote too.
        let quoted = matches!(next, b'"' | b'\'') && !text.ends_with(b"=");
        let padded = ends_line && !quoted && text.len().is_multiple_of(4);
        // A lone `+` is a diff's, and `abcdef...wxyz` is a partial mask.
        let masked = text.len() <= 6 && self.input.has(run.end, b"...")?;
        let last = ends_line && run.adjacent && self.short.is_none() && text != b"+";
        if masked {
            self.at = usize::MAX;
        } else if generated || padded || last {
            match &mut self.short {
                Some(short) if run.adjacent => short.end = run.end,
                Some(short) if short.adjacent => {}
                short => *short = Some(run),
            }
        } else {
            self.adjacent = false;
        }
        Ok(())
    }
}

/// Where the base64 at `from` ends, after `max` bytes at most. JSON may escape its `/` and `+`.
fn line_end(text: &[u8], from: usize, max: usize) -> usize {
    let limit = text.len().min(from.saturating_add(max));
    let mut end = from;
    loop {
        end += BASE64.run(&text[end..limit.max(end)]);
        match ESCAPES.iter().find(|escape| end < limit && text[end..].starts_with(escape)) {
            Some(escape) => end += escape.len(),
            None => return end,
        }
    }
}

const ESCAPES: [&[u8]; 3] = [br"\/", br"\u002B", br"\u003d"];

/// Waits if the text ends at `at` with what may be the start of an escape.
fn await_escape(input: Input<'_>, at: usize) -> Scan<()> {
    ESCAPES.iter().try_for_each(|escape| input.has(at, escape).map(drop))
}
