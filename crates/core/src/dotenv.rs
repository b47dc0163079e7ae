//! The `.env` grammar: close to python-dotenv's, less its reads of the process environment.

use std::{collections::HashMap, ops::Range};

use zeroize::Zeroizing;

use crate::{Secret, process_env};

/// The most that a `.env` may hold, before or after expansion.
pub const MAX_BYTES: usize = 4 << 20;

/// One `NAME=value`.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The variable's name.
    pub name: String,
    /// Its value, unquoted and expanded.
    pub value: Secret,
    /// The line that it starts on, from 1.
    pub line: usize,
    /// The bytes of the text that it occupies, with its comment and line ending.
    pub span: Range<usize>,
    /// The bytes of the text that spell its value, with any quotes.
    pub value_span: Range<usize>,
    /// What `${NAME}` put into the value, in order.
    pub expansions: Vec<Expansion>,
}

/// A part of a value that was taken from another variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expansion {
    /// The bytes of the value.
    pub range: Range<usize>,
    /// The index of the entry that they came from; `None` for a global name.
    pub from: Option<usize>,
}

/// Why a `.env` was refused. It never holds a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ParseError {
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What can be wrong with a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Problem {
    #[error(
        "expected NAME=value\nhint: start a comment with `#`, and quote a value that spans lines"
    )]
    NotAnAssignment,
    #[error(
        "not a variable name before `=`\nhint: use letters, digits, `_`, `.` and `-`, starting \
         with a letter or `_`"
    )]
    BadName,
    #[error("the quote that opens here is never closed\nhint: add the closing {0}")]
    UnclosedQuote(char),
    #[error(
        "text follows the closing quote of the value that starts here\nhint: check for a missing \
         quote; to have a quote in a value, use double quotes and write \\\""
    )]
    TextAfterQuote,
    #[error(
        "the value is in typographic quotes\nhint: use plain \" or ', or put plain ones around \
         them if they are part of the value"
    )]
    TypographicQuotes,
    #[error(
        "{} is not set earlier in this file\nhint: set it above, give a default as in \
         ${{NAME:-default}}, or use single quotes to keep the text as it is",
        .0.as_deref().unwrap_or("the name in ${...}")
    )]
    Undefined(Option<String>),
    #[error(
        "this looks like the rest of the base64 on the line above\nhint: join the lines, or quote \
         the value"
    )]
    WrappedValue,
    #[error(
        "only ${{NAME}} and ${{NAME:-default}} are expanded\nhint: use one of those, or single quotes to keep the text as it is"
    )]
    UnknownExpansion,
    #[error("a default cannot hold another ${{...}}\nhint: give the inner one a line of its own")]
    NestedExpansion,
    #[error("the value holds a NUL byte, which no environment can\nhint: encode it as base64")]
    Nul,
    #[error("the file is over 4 MiB once expanded\nhint: keep large data in a file of its own")]
    TooLarge,
}

/// Every assignment in `text`, in order and with duplicates; the last of a name is the one that
/// counts.
///
/// # Errors
///
/// The first line that is not valid.
pub fn parse(text: &str) -> Result<Vec<Entry>, ParseError> {
    let mut parser = Parser::default();
    let mut line = 1;
    let mut at = 0;
    if text.len() > MAX_BYTES {
        return Err(ParseError { line, problem: Problem::TooLarge });
    }
    while at < text.len() {
        let rest = parser
            .statement(&text[at..], line, at)
            .map_err(|problem| ParseError { line, problem })?;
        let end = text.len() - rest.len();
        line += count_lines(&text[at..end]);
        at = end;
    }
    Ok(parser.entries)
}

/// Spells `value` so that [`parse`] reads it back as it is, after `NAME=`.
pub fn quote(value: &str) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(4 * value.len() + 2));
    let bare = |b: u8| b.is_ascii_alphanumeric() || b"-_./:+,@%".contains(&b);
    if value.bytes().all(bare) {
        text.push_str(value);
    } else if value.contains('$') && !value.contains(['\'', '\r']) && !value.ends_with('\\') {
        // Other readers expand `$NAME` in double quotes.
        text.extend(["'", value, "'"]);
    } else {
        text.push('"');
        for (at, c) in value.char_indices() {
            match c {
                '\n' => text.push_str("\\n"),
                '\r' => text.push_str("\\r"),
                '"' | '\\' => text.extend(['\\', c]),
                // There is no escape for `${`, but a default stays as it is and no name is empty.
                '$' if value[at..].starts_with("${") => text.push_str("${:-$}"),
                _ => text.push(c),
            }
        }
        text.push('"');
    }
    text
}

#[derive(Default)]
struct Parser<'a> {
    entries: Vec<Entry>,
    /// Where each name is among the first `indexed` entries. Filled when an expansion needs it.
    latest: HashMap<String, usize>,
    indexed: usize,
    total: usize,
    parts: Vec<Part<'a>>,
}

/// A stretch of a value. Values are gathered as parts so that their buffer never has to grow.
enum Part<'a> {
    Text(&'a str),
    Value(Secret, Option<usize>),
}

impl Part<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Value(value, _) => value.expose(),
        }
    }
}

impl<'a> Parser<'a> {
    /// Reads one assignment, comment or blank line, and returns what follows it.
    fn statement(&mut self, text: &'a str, line: usize, at: usize) -> Result<&'a str, Problem> {
        let (first_line, after_line) = split_line(text);
        if is_blank_or_comment(first_line) {
            return Ok(after_line);
        }
        let (left, right) = first_line.split_once('=').ok_or(Problem::NotAnAssignment)?;
        let name = variable_name(left)?;
        if self
            .entries
            .last()
            .is_some_and(|above| above.span.end == at && continues(above, first_line))
        {
            return Err(Problem::WrappedValue);
        }
        let value = right.trim_start_matches(is_space);
        let start = first_line.len() - value.len();
        let (len, rest) = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => self.quoted(&text[start + 1..], quote)?,
            _ => (self.unquoted(right)?, after_line),
        };
        // An empty value is placed at the `=`, so that filling it in keeps a comment a comment.
        let start = at + if len == 0 { left.len() + 1 } else { start };
        let expansions = self.expansions();
        let value = self.take_value(name)?;
        self.entries.push(Entry {
            name: name.to_owned(),
            value,
            line,
            span: at..at + text.len() - rest.len(),
            value_span: start..start + len,
            expansions,
        });
        Ok(rest)
    }

    /// Returns the length of the value's text.
    fn unquoted(&mut self, text: &'a str) -> Result<usize, Problem> {
        let comment = text.match_indices('#').find(|(at, _)| text[..*at].ends_with(is_space));
        let value = text[..comment.map_or(text.len(), |(at, _)| at)].trim_matches(is_space);
        let typographic = ['“', '”', '„', '‘', '’', '‚'];
        if value.starts_with(typographic) && value.ends_with(typographic) {
            return Err(Problem::TypographicQuotes);
        }
        self.expand(value, Quoting::None).map(|()| value.len())
    }

    /// Returns the length of the value's text with both quotes, and what follows its last line.
    fn quoted(&mut self, text: &'a str, quote: char) -> Result<(usize, &'a str), Problem> {
        let mut escaped = false;
        let close = text.bytes().position(|b| {
            let closes = !escaped && b == quote as u8;
            escaped = quote == '"' && !escaped && b == b'\\';
            closes
        });
        let close = close.ok_or(Problem::UnclosedQuote(quote))?;
        let (trailer, rest) = split_line(&text[close + 1..]);
        if !is_blank_or_comment(trailer) {
            return Err(Problem::TextAfterQuote);
        }
        match quote {
            '"' => self.expand(&text[..close], Quoting::Double)?,
            _ => self.literal(&text[..close], Quoting::None),
        }
        Ok((close + 2, rest))
    }

    fn expand(&mut self, mut text: &'a str, quoting: Quoting) -> Result<(), Problem> {
        let mut expanded = 0;
        while let Some((before, after)) = text.split_once("${") {
            let Some((inside, rest)) = after.split_once('}') else { break };
            self.literal(before, quoting);
            let (name, default) = match inside.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (inside, None),
            };
            if default.is_some_and(|default| default.contains("${")) {
                return Err(Problem::NestedExpansion);
            }
            match (self.lookup(name), default) {
                (Some(part), _) => {
                    expanded += part.bytes().len();
                    self.parts.push(part);
                }
                (None, Some(default)) => self.literal(default, quoting),
                (None, None) => return Err(undefined(name)),
            }
            if expanded > MAX_BYTES {
                return Err(Problem::TooLarge);
            }
            text = rest;
        }
        self.literal(text, quoting);
        Ok(())
    }

    fn lookup(&mut self, name: &str) -> Option<Part<'a>> {
        for (index, entry) in self.entries.iter().enumerate().skip(self.indexed) {
            self.latest.insert(entry.name.clone(), index);
        }
        self.indexed = self.entries.len();
        match self.latest.get(name) {
            Some(&index) => Some(Part::Value(self.entries[index].value.clone(), Some(index))),
            None => process_env::global(name)
                .map(|value| Part::Value(value.to_string_lossy().as_ref().into(), None)),
        }
    }

    /// Adds text with its line endings read as LF and, in double quotes, its escapes decoded.
    fn literal(&mut self, mut text: &'a str, quoting: Quoting) {
        let special = |b: u8| b == b'\r' || (b == b'\\' && quoting == Quoting::Double);
        while let Some(at) = text.bytes().position(special) {
            let (decoded, used) = match &text.as_bytes()[at..] {
                [b'\r', b'\n', ..] | [b'\\', b'n', ..] => ("\n", 2),
                [b'\r', ..] => ("\n", 1),
                [_, b'r', ..] => ("\r", 2),
                [_, b't', ..] => ("\t", 2),
                [_, b'"', ..] => ("\"", 2),
                [_, b'\\', ..] => ("\\", 2),
                _ => ("\\", 1),
            };
            self.parts.extend([Part::Text(&text[..at]), Part::Text(decoded)]);
            text = &text[at + used..];
        }
        self.parts.push(Part::Text(text));
    }

    fn expansions(&self) -> Vec<Expansion> {
        let mut end = 0;
        let expansion = |part: &Part<'_>| {
            let start = end;
            end += part.bytes().len();
            match part {
                Part::Text(_) => None,
                Part::Value(_, from) => Some(Expansion { range: start..end, from: *from }),
            }
        };
        self.parts.iter().filter_map(expansion).collect()
    }

    fn take_value(&mut self, name: &str) -> Result<Secret, Problem> {
        let len: usize = self.parts.iter().map(|part| part.bytes().len()).sum();
        self.total += name.len() + len;
        if self.total > MAX_BYTES {
            return Err(Problem::TooLarge);
        }
        let value = if let [only] = &self.parts[..] {
            Secret::from(only.bytes())
        } else {
            let mut joined = Zeroizing::new(Vec::with_capacity(len));
            self.parts.iter().for_each(|part| joined.extend_from_slice(part.bytes()));
            Secret::from(joined.as_slice())
        };
        self.parts.clear();
        if value.expose().contains(&0) { Err(Problem::Nul) } else { Ok(value) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Double,
}

/// Text between `${` and `}` may be part of a password, so it is shown only if it reads as a name.
fn undefined(name: &str) -> Problem {
    if !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
        return Problem::UnknownExpansion;
    }
    let conventional = |b: u8| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    let shown =
        name.starts_with(|c: char| c.is_ascii_uppercase()) && name.bytes().all(conventional);
    Problem::Undefined(shown.then(|| format!("${{{name}}}")))
}

/// The last line of wrapped base64 reads as an assignment, whose name would be part of a secret.
fn continues(above: &Entry, line: &str) -> bool {
    let base64 =
        |text: &[u8]| text.iter().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'+' | b'/'));
    let body = line.trim_end_matches('=');
    // The bits that padding stands for are zero.
    let ends = ["", "AEIMQUYcgkosw048", "AQgw"].get(line.len() - body.len());
    line.len().is_multiple_of(4)
        && ends.is_some_and(|ends| body.ends_with(|last| ends.contains(last)))
        && base64(body.as_bytes())
        && body.contains(char::is_lowercase)
        && matches!(above.value.expose().len(), 60 | 64 | 72 | 76)
        && base64(above.value.expose())
}

fn variable_name(left: &str) -> Result<&str, Problem> {
    let left = left.trim_matches(is_space);
    let name = match left.strip_prefix("export") {
        Some(name) if name.starts_with(is_space) => name.trim_start_matches(is_space),
        _ => left,
    };
    if is_variable_name(name) { Ok(name) } else { Err(Problem::BadName) }
}

/// Whether a `.env` can set a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'.' | b'-'))
}

/// White space, with the byte-order mark and zero-width space that joined or pasted files carry.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

fn is_blank_or_comment(line: &str) -> bool {
    matches!(line.trim_start_matches(is_space).chars().next(), None | Some('#'))
}

fn split_line(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|b| matches!(b, b'\n' | b'\r')).unwrap_or(text.len());
    let (line, ending) = text.split_at(end);
    (line, ending.strip_prefix("\r\n").or_else(|| ending.get(1..)).unwrap_or_default())
}

fn count_lines(mut text: &str) -> usize {
    let mut lines = 0;
    while !text.is_empty() {
        text = split_line(text).1;
        lines += 1;
    }
    lines
}
