//! Enough of a lexer to tell names from strings, comments and regular expressions.

use super::Language::{self, Awk, JavaScript, Perl, Php, Python, Ruby};
use crate::{args::among, shell::launchers::unescape};

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Text(String),
    /// Anything else; a line's end is `\n`. What a string interpolates stands between `(` and `)`.
    Sign(char),
}

pub(super) fn read(language: Language, source: &str) -> Vec<Token<'_>> {
    let mut lexer = Lexer { language, tokens: Vec::new(), depth: 0 };
    lexer.code(source);
    lexer.tokens
}

struct Lexer<'a> {
    language: Language,
    tokens: Vec<Token<'a>>,
    depth: usize,
}

fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The text between the delimiter that `rest` starts with and its partner, and what follows.
fn delimited(rest: &str) -> (&str, &str) {
    let open = rest.chars().next().unwrap_or_default();
    let close = "([{<".find(open).map_or(open, |at| char::from(b")]}>"[at]));
    let (body, mut depth, mut escaped) = (&rest[open.len_utf8().min(rest.len())..], 0, false);
    for (at, c) in body.char_indices() {
        match c {
            _ if std::mem::take(&mut escaped) => {}
            '\\' => escaped = true,
            _ if c == close && depth == 0 => return (&body[..at], &body[at + c.len_utf8()..]),
            _ => depth += i32::from(c == open) - i32::from(c == close),
        }
    }
    (body, "")
}

impl<'a> Lexer<'a> {
    fn code(&mut self, mut rest: &'a str) {
        let slashes = matches!(self.language, JavaScript | Php);
        while let Some(c) = rest.chars().next() {
            let after = &rest[c.len_utf8()..];
            rest = match c {
                ' ' | '\t' | '\r' => after,
                '#' if self.language != JavaScript => after.trim_start_matches(|c| c != '\n'),
                '/' if slashes && after.starts_with('/') => after.trim_start_matches(|c| c != '\n'),
                '/' if slashes && after.starts_with('*') => {
                    after.split_once("*/").map_or("", |(_, rest)| rest)
                }
                '/' if self.language != Python
                    && self.expects_value()
                    && after.matches(['/', '\n']).next() == Some("/") =>
                {
                    delimited(rest).1
                }
                '"' | '\'' | '`' => self.string(
                    rest,
                    c != '\''
                        && self.language != Python
                        && (c == '`' || self.language != JavaScript),
                ),
                '%' if self.language == Ruby
                    && self.expects_value()
                    && after.starts_with(['x', 'w', 'q', 'Q']) =>
                {
                    self.quoted(&after[..1], &after[1..])
                }
                '$' | '@' if matches!(self.language, Perl | Php) => {
                    let len = after.find(|c| !is_name(c)).unwrap_or(after.len());
                    let len = if len == 0 {
                        usize::from(after.starts_with(['#', '\'', '"', '`', '/']))
                    } else {
                        len
                    };
                    self.tokens.push(Token::Name(&rest[..=len]));
                    &after[len..]
                }
                _ if is_name(c) => self.name(rest),
                _ => {
                    self.tokens.push(Token::Sign(c));
                    after
                }
            };
        }
    }

    fn expects_value(&self) -> bool {
        match self.tokens.last() {
            Some(Token::Name(name)) => {
                among(name, "if unless and or not while return split grep when")
            }
            Some(Token::Sign(sign)) => !matches!(sign, ')' | ']') && !crate::marks::is_mark(*sign),
            Some(Token::Text(_)) => false,
            None => true,
        }
    }

    fn name(&mut self, rest: &'a str) -> &'a str {
        let (name, after) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
        let opens = after.starts_with(['/', '(', '{', '[', '|', '!', '#', '\'', '"']);
        match self.language {
            Python
                if after.starts_with(['"', '\''])
                    && among(&name.to_lowercase(), "r b f u rb br rf fr") =>
            {
                self.string(after, name.contains(['f', 'F']))
            }
            Perl if opens && among(name, "q qq qx qw") => {
                self.quoted(&name[name.len() - 1..], after)
            }
            Perl if opens && among(name, "m qr") => delimited(after).1,
            Perl if opens && among(name, "s tr y") => {
                let (pattern, next) = delimited(after);
                let second = if after.starts_with(['(', '{', '[']) {
                    next
                } else {
                    after.get(1 + pattern.len()..).unwrap_or_default()
                };
                let (replacement, flags) = delimited(second);
                if flags.split(|c| !is_name(c)).next().is_some_and(|flags| flags.contains('e')) {
                    self.inside(replacement);
                }
                flags
            }
            _ => {
                self.tokens.push(Token::Name(name));
                after
            }
        }
    }

    /// Perl's and Ruby's quotes with a letter: `x` runs it, and `w` makes a list of it.
    fn quoted(&mut self, kind: &str, rest: &'a str) -> &'a str {
        let (body, after) = delimited(rest);
        match kind {
            "x" => self.run(body),
            "w" => self
                .tokens
                .push(Token::Text(body.split_whitespace().collect::<Vec<_>>().join("\0"))),
            _ => self.text(body, true),
        }
        after
    }

    fn string(&mut self, rest: &'a str, interpolates: bool) -> &'a str {
        let triple =
            rest.get(..3).filter(|start| self.language == Python && among(start, "\"\"\" '''"));
        let (body, after) = triple.map_or_else(
            || delimited(rest),
            |quotes| rest[3..].split_once(quotes).unwrap_or((&rest[3..], "")),
        );
        if rest.starts_with('`') && self.language != JavaScript {
            self.run(body)
        } else {
            self.text(body, interpolates)
        }
        after
    }

    fn run(&mut self, command: &'a str) {
        self.tokens.extend([Token::Name("system"), Token::Sign('(')]);
        self.text(command, true);
        self.tokens.push(Token::Sign(')'));
    }

    fn text(&mut self, mut body: &'a str, interpolates: bool) {
        let opening = match self.language {
            Python => "{",
            JavaScript => "${",
            Ruby => "#{",
            Perl | Php => "$",
            Awk | Language::Sql => "",
        };
        while let Some(at) = body.find(opening).filter(|_| interpolates && !opening.is_empty()) {
            self.tokens.push(Token::Text(unescape(&body[..at])));
            let from = &body[at + opening.len() - 1..];
            let (code, after) = match opening {
                "$" => {
                    let len = 1 + from[1..].find(|c| !is_name(c)).unwrap_or(from.len() - 1);
                    from.split_at(if from[len..].starts_with('{') {
                        from.len() - delimited(&from[len..]).1.len()
                    } else {
                        len
                    })
                }
                _ => delimited(from),
            };
            self.inside(code);
            body = after;
        }
        self.tokens.push(Token::Text(unescape(body)));
    }

    fn inside(&mut self, code: &'a str) {
        self.tokens.push(Token::Sign('('));
        self.depth += 1;
        if self.depth < 8 {
            self.code(code)
        } else {
            self.tokens.push(Token::Name("eval"))
        }
        self.depth -= 1;
        self.tokens.push(Token::Sign(')'));
    }
}
