//! Follows what shell text would do: its words, its variables, its folder and what flows through
//! its pipes. Each program that it would start is put to the rules.

mod expand;
mod invoke;
pub(crate) mod launchers;
mod output;
mod place;
mod tree;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

pub(crate) use self::invoke::Call;
use self::place::{Copy, Place};
use crate::{
    Context, Finding, Judgement, Level, Rule, Subject,
    marks::UNKNOWN,
    rules::catalogue::{TOO_DEEP, UNPARSED},
};

/// How deep substitutions, launchers and payloads may nest.
const MAX_DEPTH: usize = 24;
/// Text up to this long that nests little is parsed on the caller's stack.
pub(crate) const SHALLOW_BYTES: usize = 512;

pub(crate) struct Walk<'a> {
    pub(crate) context: &'a Context,
    pub(crate) place: Place,
    /// What the command itself has put in files.
    files: HashMap<String, String>,
    functions: HashMap<String, Rc<rable::Node>>,
    copies: Vec<Copy>,
    /// They run last, with the variables of that time.
    traps: Vec<String>,
    aliases: HashMap<String, String>,
    pub(crate) found: Judgement,
    shape: DefaultHasher,
    /// Whether the allowlist covers the simple command that we are in.
    allowed: bool,
    /// Whether the glob that covers it has no wildcard.
    is_exact: bool,
    /// Whether it also covers what that command starts. `git *` is not meant for a git alias.
    hands_down: bool,
    /// The function that is being defined, how often it surely calls itself, and whether it forks to.
    function: Option<(String, usize, bool)>,
    forking: bool,
    depth: usize,
    /// How many more bytes may be parsed or expanded, so that the time is linear.
    fuel: usize,
    /// Whether this is a stack of our own.
    roomy: bool,
    needs_room: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(context: &'a Context, len: usize, roomy: bool) -> Self {
        Self {
            context,
            place: Place::new(&context.folder, context.is_contained),
            copies: Vec::new(),
            traps: Vec::new(),
            aliases: HashMap::new(),
            hands_down: true,
            is_exact: false,
            files: HashMap::new(),
            functions: HashMap::new(),
            found: Judgement::default(),
            shape: DefaultHasher::new(),
            allowed: false,
            function: None,
            forking: false,
            depth: 0,
            fuel: (256 << 10) + 16 * len,
            roomy,
            needs_room: false,
        }
    }

    /// `None` if it takes more stack than the caller's.
    pub(crate) fn subject(mut self, subject: &Subject) -> Option<Judgement> {
        let (input, unknown) = (&*self.context.input, UNKNOWN.to_string());
        let input = if input.len() > crate::MAX_BYTES { &unknown } else { input };
        match subject {
            Subject::Script(text) => drop(self.subshell(|walk| walk.script(text, input))),
            Subject::Argv(words) => drop(self.simple(words, input)),
            Subject::Code(language, source) => self.code(*language, source, input),
            Subject::Read(_) | Subject::Write(_) => {}
        }
        (!self.needs_room).then(|| Judgement { shape: self.shape.finish(), ..self.found })
    }

    /// The findings in pieces of text, each of which may or may not parse.
    pub(crate) fn pieces(mut self, pieces: &[String]) -> Vec<Finding> {
        for piece in pieces {
            self.needs_room = false;
            self.script(piece, "");
        }
        self.found.findings
    }

    pub(crate) fn flag(&mut self, rule: &Rule) {
        let contained = self.place.contained && rule.is_local;
        let forbidden = || {
            self.context
                .deny
                .0
                .iter()
                .any(|glob| glob.written.strip_prefix("rule:") == Some(rule.id))
        };
        if !contained && forbidden() {
            self.found.add(Finding { level: Level::Deny, ..rule.into() });
        } else if !(contained || (self.allowed && rule.level == Level::Ask)) {
            self.found.add(rule);
        }
    }

    pub(crate) fn flag_if(&mut self, condition: bool, rule: &Rule) {
        if condition {
            self.flag(rule);
        }
    }

    /// Counts something towards [`Judgement::reads_as`].
    pub(crate) fn note(&mut self, part: impl Hash) {
        part.hash(&mut self.shape);
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(bytes + 1);
        self.flag_if(self.fuel == 0, &TOO_DEEP);
        self.fuel > 0 && !self.needs_room
    }

    /// Does `work` one level further in, if there is one.
    pub(crate) fn deeper<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        // The text itself takes a level, and so does its innermost program.
        if self.depth >= MAX_DEPTH + 2 {
            self.flag(&TOO_DEEP);
            return T::default();
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Follows shell text that reads `input`, and returns what it prints.
    pub(crate) fn script(&mut self, text: &str, input: &str) -> String {
        let (substitutions, openings) = nesting(text);
        self.flag_if(substitutions > MAX_DEPTH, &TOO_DEEP);
        self.needs_room |= !self.roomy && (text.len() > SHALLOW_BYTES || openings > MAX_DEPTH);
        if substitutions > MAX_DEPTH || !self.spend(text.len()) {
            return UNKNOWN.into();
        }
        self.whole_text(text);
        match rable::parse(text, true) {
            Ok(nodes) => self.deeper(|walk| walk.sequence(&nodes, input)),
            Err(_) => {
                self.flag(if openings > 500 { &TOO_DEEP } else { &UNPARSED });
                UNKNOWN.into()
            }
        }
    }
}

/// How deep substitutions nest, and how many things open a level of any kind. It is a
/// quick estimate, which reads only the plainest quoting and starts afresh on each line.
fn nesting(text: &str) -> (usize, usize) {
    let (mut open, mut depth, mut deepest, mut openings, mut before) = (Vec::new(), 0, 0, 0, b' ');
    for (at, byte) in text.bytes().enumerate() {
        let quoted = before == b'\\'
            || (matches!(before, b'\'' | b'"')
                && text.as_bytes().get(at + 1) == Some(&before)
                && at > 1
                && text.as_bytes()[at - 2] == b' ');
        match byte {
            _ if quoted => {}
            b'(' => {
                open.push(matches!(before, b'$' | b'<' | b'>'));
                depth += usize::from(open.last() == Some(&true));
                deepest = deepest.max(depth);
            }
            b')' => depth -= usize::from(open.pop() == Some(true)),
            b'\n' => (open, depth) = (Vec::new(), 0),
            _ => {}
        }
        openings += usize::from(matches!(byte, b'(' | b'{' | b'`' | b'!'));
        before = byte;
    }
    let keywords = text.split([' ', '\t', '\n', ';']).filter(|word| {
        matches!(
            *word,
            "if" | "elif" | "while" | "until" | "for" | "case" | "select" | "time" | "coproc"
        )
    });
    (deepest, openings + keywords.count())
}
