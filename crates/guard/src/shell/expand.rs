//! Words: quotes, escapes, `~`, braces, variables and substitutions.

use rable::{Node, NodeKind};

use super::Walk;
use crate::{
    marks::{DOWNLOAD, UNKNOWN, UNSET, derived, is_known, is_mark},
    rules::catalogue::UNPARSED,
};

const MAX_ALTERNATIVES: usize = 64;
/// Stands for the gap between two positional parameters in `$@`.
const GAP: char = '\0';
/// Variables that by custom name the program that they are called after.
const PROGRAMS: &str = "AR AWK BROWSER CARGO CAT CC CMAKE CP CPP CURL CXX DOCKER ECHO EDITOR EGREP FIND GIT GO GREP \
    INSTALL JAVA KUBECTL LD LN MAKE MKDIR MV NODE NPM PAGER PERL PIP PYTHON RM RUBY RUSTC SED SSH SUDO TAR VISUAL WGET";

/// The fields that a word is becoming.
#[derive(Default)]
struct Fields {
    done: Vec<String>,
    /// `None` until something, if only an empty pair of quotes, has begun one.
    current: Option<String>,
    quote: Option<char>,
    splits: bool,
    /// `$IFS`, if the command has set it.
    separators: Option<String>,
}

impl Fields {
    fn push(&mut self, text: &str) {
        self.current.get_or_insert_default().push_str(text);
    }

    /// Adds what an expansion gave, which is split at white space unless it is quoted.
    fn expanded(&mut self, text: &str) {
        let (splits, quoted, separators) =
            (self.splits, self.quote.is_some(), self.separators.clone().unwrap_or_default());
        let mut pieces = text.split(|c: char| {
            splits && (c == GAP || (!quoted && (c.is_ascii_whitespace() || separators.contains(c))))
        });
        let mut piece = pieces.next();
        while let Some(text) = piece {
            if !text.is_empty() {
                self.push(&text.replace(GAP, " "));
            }
            piece = pieces.next();
            self.done.extend(self.current.take_if(|_| piece.is_some()));
        }
    }
}

impl Walk<'_> {
    /// A command's words, expanded and split.
    pub(super) fn words(&mut self, nodes: &[Node]) -> Vec<String> {
        let mut all = Vec::with_capacity(nodes.len());
        for node in nodes {
            // An assignment after `export` and its kin is not split.
            let declares = all
                .first()
                .is_some_and(|first: &String| super::invoke::DECLARES.contains(&&**first));
            if declares {
                all.push(self.assignment(node))
            } else {
                self.fields(node, true, &mut all)
            }
        }
        all
    }

    /// A word that stays one.
    pub(super) fn word(&mut self, node: &Node) -> String {
        let mut all = Vec::new();
        self.fields(node, false, &mut all);
        all.into_iter().next().unwrap_or_default()
    }

    /// `NAME=value`, whose value may start with `~`.
    pub(super) fn assignment(&mut self, node: &Node) -> String {
        let word = self.word(node);
        let written = if let NodeKind::Word { value, .. } = &node.kind { value } else { &word };
        match (word.split_once('='), written.split_once('=')) {
            (Some((name, value)), Some((_, raw))) if raw.starts_with('~') => {
                format!("{name}={}", self.tilde(value))
            }
            _ => word.clone(),
        }
    }

    fn fields(&mut self, node: &Node, splits: bool, all: &mut Vec<String>) {
        let NodeKind::Word { value, parts, .. } = &node.kind else { return self.flag(&UNPARSED) };
        if !value.contains(['\'', '"', '\\', '$', '`', '~', '{', '(']) {
            return all.push(value.clone());
        }
        let braces =
            parts.iter().position(|part| matches!(part.kind, NodeKind::BraceExpansion { .. }));
        if splits
            && braces.is_some()
            && let Some(spelt) = alternatives(value)
        {
            // Each alternative is a word of its own, with its own quotes and expansions.
            return self.deeper(|walk| walk.reparsed(&spelt.join(" "), all));
        }
        let mut fields = Fields {
            splits,
            separators: self.place.variables.get("IFS").cloned(),
            ..Fields::default()
        };
        if value.contains('`') && value.contains('\\') {
            // The parser does not take the escapes out of what is between backticks.
            self.literal(value, &mut fields);
        } else {
            parts.iter().for_each(|part| self.part(part, value, &mut fields));
        }
        let start = all.len();
        all.append(&mut fields.done);
        all.extend(fields.current);
        if let Some(first) = all.get_mut(start).filter(|_| value.starts_with('~')) {
            *first = self.tilde(first);
        }
    }

    fn reparsed(&mut self, words: &str, all: &mut Vec<String>) {
        match self.spend(words.len()).then(|| rable::parse(&format!(": {words}"), true)) {
            Some(Ok(ref nodes))
                if let [Node { kind: NodeKind::Command { words, .. }, .. }] = &nodes[..] =>
            {
                words[1..].iter().for_each(|word| self.fields(word, true, all));
            }
            _ => self.flag(&UNPARSED),
        }
    }

    fn part(&mut self, part: &Node, whole: &str, fields: &mut Fields) {
        let expanded = match &part.kind {
            NodeKind::WordLiteral { value } | NodeKind::BraceExpansion { content: value } => {
                return self.literal(value, fields);
            }
            NodeKind::LocaleString { content, .. } => return self.literal(content, fields),
            NodeKind::AnsiCQuote { decoded, .. } => return fields.push(decoded),
            NodeKind::ParamExpansion { param, op, arg } => {
                self.parameter(param, op.as_deref(), arg.as_deref())
            }
            NodeKind::CommandSubstitution { command, .. } => {
                self.substitution(|walk| walk.deeper(|walk| walk.node(command, "")))
            }
            NodeKind::ProcessSubstitution { direction, command } => {
                // What `>(...)` reads is not known here, and may be a download.
                let input = if direction == ">" { DOWNLOAD.into() } else { String::new() };
                let output =
                    self.substitution(|walk| walk.deeper(|walk| walk.node(command, &input)));
                self.pipe_file(output)
            }
            // `$((a) )` is a subshell in a substitution.
            NodeKind::ArithmeticExpansion { expression: None } if whole.contains(") )") => {
                self.deeper(|walk| walk.embedded(&whole.replace("$((", "$( (")))
            }
            // Arithmetic, a length or an indirection: only what is inside matters.
            _ => {
                self.deeper(|walk| {
                    walk.embedded(
                        &whole.replace("$((", "((").replace("${#", "${").replace("${!", "${"),
                    )
                });
                UNKNOWN.into()
            }
        };
        if self.spend(expanded.len()) {
            fields.expanded(&expanded);
        }
    }

    /// Takes the quotes and escapes out. The parser leaves a substitution in here as text when it is
    /// more than two deep or does not parse.
    fn literal(&mut self, text: &str, fields: &mut Fields) {
        let mut rest = text;
        while let Some(c) = rest.chars().next() {
            let opens = fields.quote != Some('\'')
                && (c == '`'
                    || (c == '$'
                        && (rest[1..].starts_with(['(', '{', '[']) || name_len(&rest[1..]) > 0)));
            let piped =
                fields.quote.is_none() && (rest.starts_with("<(") || rest.starts_with(">("));
            if opens || piped {
                let whole = c != '`'
                    && !text.contains('`')
                    && rest.len() == text.len()
                    && text.ends_with(')')
                    && text[1..].starts_with('(');
                let (value, after) = if whole {
                    (self.substitution(|walk| walk.script(&text[2..text.len() - 1], "")), "")
                } else {
                    self.expansion(rest)
                };
                fields.expanded(&if piped { self.pipe_file(value) } else { value });
                rest = after;
                continue;
            }
            rest = &rest[c.len_utf8()..];
            match (c, fields.quote) {
                ('\'' | '"', None) => {
                    fields.quote = Some(c);
                    fields.push("");
                }
                _ if fields.quote == Some(c) => fields.quote = None,
                ('\\', quote)
                    if quote.is_none()
                        || (quote == Some('"')
                            && rest.starts_with(['$', '`', '"', '\\', '\n'])) =>
                {
                    let len = rest.chars().next().map_or(0, char::len_utf8);
                    fields.push(rest[..len].trim_matches('\n'));
                    rest = &rest[len..];
                }
                _ => fields.current.get_or_insert_default().push(c),
            }
        }
    }

    /// Expands text in which quotes are nothing special, as that of a here-document.
    pub(super) fn embedded(&mut self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(at) = rest.find(['$', '`', '\\']) {
            expanded.push_str(&rest[..at]);
            rest = &rest[at..];
            if let Some(escaped) = rest.strip_prefix('\\') {
                let special = escaped.starts_with(['$', '`', '\\']);
                expanded.push_str(if special { &escaped[..1] } else { "\\" });
                rest = &escaped[usize::from(special)..];
            } else {
                let (value, after) = self.expansion(rest);
                if !self.spend(value.len()) {
                    return UNKNOWN.into();
                }
                expanded.push_str(&value.replace(GAP, " "));
                rest = after;
            }
        }
        expanded + rest
    }

    /// The value of the expansion that `text` starts with, and what follows it.
    fn expansion<'t>(&mut self, text: &'t str) -> (String, &'t str) {
        let (open, close) = match text.as_bytes() {
            [b'`', ..] => (1, b'`'),
            [_, b'(', ..] => (2, b')'),
            [_, b'{', ..] => (2, b'}'),
            [_, b'[', ..] => (2, b']'),
            _ => {
                let len = name_len(&text[1..]);
                return (
                    if len == 0 { "$".into() } else { self.parameter(&text[1..=len], None, None) },
                    &text[1 + len..],
                );
            }
        };
        let Some(end) = closing(&text.as_bytes()[open - 1..], close).map(|end| end + open - 1)
        else {
            self.flag(&UNPARSED);
            return (UNKNOWN.into(), "");
        };
        let inside = &text[open..end];
        let value = self.deeper(|walk| match close {
            b'}' => {
                let (name, rest) = inside.split_at(name_len(inside));
                let op =
                    [":-", ":=", ":?", "-", "=", "?"].into_iter().find(|op| rest.starts_with(op));
                walk.parameter(
                    name,
                    op.or(Some(rest)).filter(|op| !op.is_empty()),
                    Some(&rest[op.map_or(0, str::len)..]),
                )
            }
            _ if close == b']' || (inside.starts_with('(') && inside.ends_with(')')) => {
                derived(UNKNOWN, [&*walk.embedded(inside)])
            }
            b'`' => {
                let pieces =
                    inside.split("\\\\").map(|piece| piece.replace("\\`", "`").replace("\\$", "$"));
                walk.substitution(|walk| walk.script(&pieces.collect::<Vec<_>>().join("\\"), ""))
            }
            _ => walk.substitution(|walk| walk.script(inside, "")),
        });
        (value, &text[end + 1..])
    }

    fn substitution(&mut self, work: impl FnOnce(&mut Self) -> String) -> String {
        let (allowed, forking) =
            (std::mem::take(&mut self.allowed), std::mem::take(&mut self.forking));
        let mut output = self.subshell(work);
        (self.allowed, self.forking) = (allowed, forking);
        output.truncate(output.trim_end_matches('\n').len());
        output
    }

    fn parameter(&mut self, name: &str, op: Option<&str>, arg: Option<&str>) -> String {
        if name.starts_with([' ', '\t', '\n', '|']) {
            // `${ command; }`
            let script =
                [name.trim_start_matches('|'), op.unwrap_or_default(), arg.unwrap_or_default()]
                    .concat();
            return self.substitution(|walk| walk.script(&script, ""));
        }
        if name.contains(['$', '`']) && name.len() > 1 {
            self.deeper(|walk| walk.embedded(name));
        }
        let arg = arg
            .map(|arg| {
                self.deeper(|walk| walk.embedded(&arg.replace("<(", "$(").replace(">(", "$(")))
                    .replace(['"', '\''], "")
            })
            .unwrap_or_default();
        let name = name
            .strip_suffix("[@]")
            .or(name.strip_suffix("[*]"))
            .unwrap_or(if name == "*" { "@" } else { name });
        let usual = || match name {
            "SHELL" | "BASH" => Some("bash".into()),
            "$" | "!" | "?" | "#" | "RANDOM" | "UID" => Some("1000".into()),
            _ => crate::args::among(name, PROGRAMS).then(|| name.to_lowercase()),
        };
        let value = self.variable(name).map(String::from).or_else(usual);
        if matches!(op, Some(":=" | "=")) && value.as_ref().is_none_or(String::is_empty) {
            self.set(name, arg.clone());
        }
        let is_plain = is_known(&arg) && !arg.contains(['*', '?', '[']);
        match (value, op) {
            (Some(value), Some(":-" | ":=")) if value.is_empty() => arg,
            (Some(value), None | Some(":-" | "-" | ":=" | "=" | ":?" | "?")) => value,
            (Some(value), Some("%" | "%%")) if is_plain => {
                value.strip_suffix(&arg).unwrap_or(&value).into()
            }
            (Some(value), Some("#" | "##")) if is_plain => {
                value.strip_prefix(&arg).unwrap_or(&value).into()
            }
            (Some(value), Some(":")) if arg == "0" => value,
            // The default is the one value that we can judge, unless it makes things look harmless.
            (None, Some(":-" | "-" | ":=" | "="))
                if !arg.is_empty() && !self.context.is_temporary(&self.path(&arg)) =>
            {
                self.tilde(&arg)
            }
            (None, _)
                if is_known(&arg) && self.place.variables.len() < super::place::MAX_VARIABLES =>
            {
                UNSET.into()
            }
            (value, _) => derived(UNKNOWN, [&*value.unwrap_or_default(), &arg]),
        }
    }

    fn tilde(&self, word: &str) -> String {
        let Some(rest) = word.strip_prefix('~') else { return word.into() };
        let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        match user {
            "" => self.variable("HOME").unwrap_or_default().to_owned() + rest,
            "+" => format!("{}{rest}", self.place.folder),
            "root" => format!("/root{rest}"),
            _ if user == "-" || !is_known(user) => format!("{UNKNOWN}{rest}"),
            _ => format!("/home/{user}{rest}"),
        }
    }

    /// Follows `NAME=value`, `NAME+=value` and `NAME=(words)`.
    pub(super) fn assign(&mut self, word: &str) {
        let Some((name, value)) = word.split_once('=') else { return };
        crate::rules::assignment(self, name, value);
        let value = match value.strip_prefix('(').and_then(|list| list.strip_suffix(')')) {
            Some(list) => list.split_whitespace().collect::<Vec<_>>().join(&GAP.to_string()),
            None => value.into(),
        };
        match name.split_once(['+', '[']) {
            Some((name, _)) => {
                self.set(name, derived(UNKNOWN, [self.variable(name).unwrap_or_default(), &value]))
            }
            None => self.set(name, value),
        }
    }

    /// Sets `$1` and so on; with none, they are not known.
    pub(super) fn set_arguments(&mut self, arguments: &[String]) {
        let unknown = || String::from(UNSET);
        if !arguments.is_empty() || self.variable("@").is_some_and(|old| !old.starts_with(is_mark))
        {
            for index in 0..9 {
                self.set(
                    &(index + 1).to_string(),
                    arguments.get(index).cloned().unwrap_or_else(unknown),
                );
            }
            self.set(
                "@",
                if arguments.is_empty() { unknown() } else { arguments.join(&GAP.to_string()) },
            );
        }
    }
}

fn name_len(text: &str) -> usize {
    match text.bytes().next() {
        Some(b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-') => 1,
        _ => text.bytes().take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count(),
    }
}

/// Where the bracket or backtick that `text` starts with is closed.
fn closing(text: &[u8], close: u8) -> Option<usize> {
    let (mut depth, mut quote, mut at) = (1, None, 0);
    loop {
        at += 1;
        match (*text.get(at)?, quote) {
            (b'\\', None | Some(b'"')) => at += 1,
            (byte @ (b'\'' | b'"'), None) if close == b')' => quote = Some(byte),
            (byte, Some(open)) => quote = (byte != open).then_some(open),
            (byte, None) if byte == close && depth == 1 => return Some(at),
            (byte, None) if byte == close => depth -= 1,
            (byte, None) => depth += usize::from(byte == text[0]),
        }
    }
}

/// The words that the first `{a,b}` in `word` makes of it, as they would be written.
fn alternatives(word: &str) -> Option<Vec<String>> {
    let bytes = word.as_bytes();
    let open =
        (0..bytes.len()).find(|&at| bytes[at] == b'{' && (at == 0 || bytes[at - 1] != b'$'))?;
    let close = open + closing(&bytes[open..], b'}')?;
    let mut depth = 0;
    let choices = word[open + 1..close].split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    let spelt: Vec<_> =
        choices.map(|choice| [&word[..open], choice, &word[close + 1..]].concat()).collect();
    (2..=MAX_ALTERNATIVES).contains(&spelt.len()).then_some(spelt)
}
