//! A command as characters: those that deceive, and copies of it for a reader.

use std::borrow::Cow;

use unicode_normalization::char::decompose_compatible;

use crate::marks::is_mark;

/// Whether a reader would not see `c`, or would see other text changed by it.
fn is_unseen(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || is_mark(c)
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Whether `text` has such a character. Emoji and many scripts need joiners and marks between
/// their own letters, a line may end in CRLF, and text may be coloured.
pub(crate) fn has_hidden(text: &str) -> bool {
    let mut chars = text.chars().peekable();
    let mut before = ' ';
    while let Some(c) = chars.next() {
        let fine = match c {
            '\x1b' => {
                let mut code = chars.clone();
                code.next() == Some('[')
                    && code.find(|c| !matches!(c, '0'..='9' | ';')) == Some('m')
            }
            '\r' => chars.peek().is_none_or(|next| *next == '\n'),
            '\u{200c}'..='\u{200f}' => !before.is_ascii(),
            '\u{e0020}'..='\u{e007f}' => before == '🏴' || before > '\u{e0000}',
            _ => !is_unseen(c),
        };
        if !fine {
            return true;
        }
        before = c;
    }
    false
}

/// `text` as it looks: no colour codes or unseen characters, and plain letters for styled ones.
pub(crate) fn as_it_looks(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|b| matches!(b, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    let (mut plain, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        if c == '\x1b' && chars.next_if_eq(&'[').is_some() {
            chars.find(|c| ('@'..='~').contains(c));
        } else if !is_unseen(c) {
            let start = plain.len();
            decompose_compatible(c, |part| plain.push(part));
            // Full-width punctuation is ordinary in prose, and no syntax to a shell.
            if !plain[start..].chars().all(|c| c.is_ascii_alphanumeric() || "-/.~* ".contains(c)) {
                plain.truncate(start);
                plain.push(c);
            }
        }
    }
    plain.into()
}

/// `text` with each character that could hide or move something spelt out. Lines stay lines.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unseen(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// `script` without its comments. This reads quotes but not all of the shell's grammar, so check
/// the result with [`Judgement::reads_as`](crate::Judgement::reads_as).
pub fn without_comments(script: &str) -> String {
    let (mut kept, mut quote, mut chars) =
        (String::with_capacity(script.len()), None, script.chars());
    while let Some(c) = chars.next() {
        let starts_word = kept.chars().next_back().is_none_or(|last| " \t\n;&|(".contains(last));
        match (c, quote) {
            ('#', None) if starts_word => {
                kept.extend(chars.find(|c| *c == '\n'));
                continue;
            }
            ('\\', None | Some('"')) => {
                kept.push(c);
                kept.extend(chars.next());
                continue;
            }
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        kept.push(c);
    }
    kept
}
