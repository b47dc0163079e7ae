//! Where an assigned value ends.

use super::scan::{Input, Reach, Scan};
use crate::{
    class::{ALNUM, Class},
    shape::is_random,
};

/// How a value is delimited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// By this quote. If `nested`, the text is itself inside a string, and the quote is escaped.
    Quoted { quote: u8, nested: bool },
    /// By the end of the line.
    Line,
    /// By white space, or by the `;` before it.
    Shell,
    /// By white space or by the syntax around it: it may hold any punctuation, as passwords do.
    Word,
    /// By any punctuation that generated secrets do not have.
    Bare,
    /// By the next parameter.
    Query,
    /// By the next XML tag.
    Element,
}

static LINE: Class = Class::visible_but(b"").with(b" \t");
static QUOTED: Class = Class::visible_but(b"\"'`\\").with(b" \t");
static SHELL: Class = Class::visible_but(b";");
static WORD: Class = Class::visible_but(b"\"'`\\,;&<");
static BARE: Class = Class::visible_but(b"\"'`\\,;&<>()[]{}|");
static QUERY: Class = Class::visible_but(b"\"'`\\,;&<>)]}|#");
static ELEMENT: Class = Class::visible_but(b"<\"\\");
static AFTER_STRING: Class = Class::of(b",:;)]}>\\\"'");
static FIELD: Class = Class::alnum_and(b"_-.");

impl Extent {
    /// Follows the value from `from` for about `max` bytes.
    pub(super) fn reach(self, input: Input<'_>, from: usize, max: usize) -> Reach {
        let plain = match self {
            Self::Quoted { .. } => &QUOTED,
            Self::Line => &LINE,
            Self::Shell => &SHELL,
            Self::Word => &WORD,
            Self::Bare => &BARE,
            Self::Query => &QUERY,
            Self::Element => &ELEMENT,
        };
        let limit = from.saturating_add(max);
        let mut end = from;
        loop {
            end += plain.run(&input.text[end..input.text.len().min(limit).max(end)]);
            if end >= limit {
                return Reach { end, ended: false };
            }
            match self.special(input, end) {
                Ok(len) if len > 0 => end += len,
                outcome => return Reach { end, ended: outcome.is_ok() },
            }
        }
    }

    /// How many bytes of punctuation at `at` belong to the value; none if it ends there.
    fn special(self, input: Input<'_>, at: usize) -> Scan<usize> {
        let byte = input.byte(at)?;
        let next = |by: usize| input.byte(at + by);
        let inside = |yes: bool, len: usize| Ok(if yes { len } else { 0 });
        match (self, byte) {
            (_, ..=b' ') => Ok(0),
            (Self::Quoted { quote, nested: true }, b'\\') => {
                // One level down, an escaped quote has three backslashes.
                let escaped = input.has(at, &[b'\\', b'\\', b'\\', quote])?;
                if escaped { Ok(4) } else { inside(next(1)? != quote && next(1)? >= b' ', 2) }
            }
            (Self::Quoted { .. }, b'\\') => inside(next(1)? >= b' ', 2),
            (Self::Quoted { quote: b'\'', .. }, b'\'') => inside(input.has(at, br"'\''")?, 4),
            (Self::Quoted { quote: b'\'' | b'`', nested: false }, b'"') => {
                // The quote was never closed, and this ends the JSON string that it is in.
                let ends = matches!(next(1)?, b'}' | b']')
                    || input.has(at, b"\",\"")?
                    || input.has(at, b"\", \"")?;
                inside(!ends, 1)
            }
            (Self::Quoted { quote, .. }, _) => inside(byte != quote, 1),
            (Self::Word, b'\\') => {
                inside(!matches!(next(1)?, 0..=b' ' | b'n' | b'r' | b't' | b'"' | b'\''), 2)
            }
            (Self::Shell, _) => inside(next(1)? > b' ', 1),
            // `12|abc`, as Laravel's tokens are.
            (Self::Bare, b'|') => {
                inside(input.before(at).is_ascii_digit() && ALNUM.has(next(1)?), 1)
            }
            (Self::Word, b'<') => inside(!matches!(next(1)?, 0..=b' ' | b'/'), 1),
            (Self::Word, b'"' | b'\'' | b'`') => {
                inside(!AFTER_STRING.has(next(1)?) && next(1)? > b' ', 1)
            }
            (Self::Word, _) => {
                // A separator ends the value before white space or the next `name=`.
                let name_end = input.run(at + 1, &FIELD, 32)?;
                let follows = input.byte(name_end)?;
                let ends = match name_end - at - 1 {
                    0 => matches!(follows, 0..=b' ' | b'"' | b'\''),
                    _ => matches!(follows, b'=' | b':') && is_field(&input.text[at + 1..name_end]),
                };
                inside(!ends, 1)
            }
            _ => Ok(0),
        }
    }
}

/// Whether `name` reads as the next field's name, rather than as more of a password.
fn is_field(name: &[u8]) -> bool {
    name.len() >= 2 && !is_random(name) && !name[..2].iter().any(u8::is_ascii_digit)
}
