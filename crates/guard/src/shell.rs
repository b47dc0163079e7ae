//! Turns shell text into the simple commands that it would run.

use std::{
    panic,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use rable::{Node, NodeKind};

use crate::launchers::{self, Launched};

/// The longest text that is parsed.
pub const MAX_BYTES: usize = 1 << 20;
/// How deep brackets may nest, and launchers and `sh -c` payloads.
const MAX_DEPTH: usize = 24;
/// The parser recurses as deep as the text nests, so longer text gets a stack of its own.
const SHALLOW_BYTES: usize = 256;

/// Quoted brackets can hide nesting from the cap, and the parser may then take minutes.
const PATIENCE: Duration = Duration::from_secs(1);

/// A program and its arguments, unquoted. Expansions stay as they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// The program, then its arguments. Never empty.
    pub words: Vec<String>,
    /// The files that it reads by `<`.
    pub inputs: Vec<String>,
}

impl Command {
    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        self.words[0].rsplit('/').next().unwrap_or_default()
    }

    /// The words after the program.
    pub fn args(&self) -> &[String] {
        &self.words[1..]
    }
}

/// Why text could not be read as commands. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum ParseError {
    #[error("the command is not valid shell syntax")]
    Syntax,
    #[error("the command nests too deep")]
    TooDeep,
    #[error("the command is over 1 MiB")]
    TooLong,
}

/// Every command in `script`, with those in substitutions, behind launchers such as `sudo`, and in
/// the payloads of `sh -c` and `eval`.
///
/// # Errors
///
/// If it, or a payload in it, does not parse or is past a limit.
pub fn commands(script: &str) -> Result<Vec<Command>, ParseError> {
    let script = script.to_owned();
    collect(script.len(), move |found| found.script(&script, 0))
}

/// As [`commands`], for a program that is started with no shell.
///
/// # Errors
///
/// If a payload in it does not parse or is past a limit.
pub fn commands_of_argv(argv: Vec<String>) -> Result<Vec<Command>, ParseError> {
    let len = argv.iter().map(String::len).sum();
    collect(len, |found| found.command(Command { words: argv, inputs: Vec::new() }, &[], 0))
}

type Walk = Result<(), ParseError>;

fn collect(
    len: usize,
    walk: impl FnOnce(&mut Found) -> Walk + Send + 'static,
) -> Result<Vec<Command>, ParseError> {
    let work = || {
        let mut found = Found::default();
        walk(&mut found).map(|()| found.0)
    };
    if len > MAX_BYTES {
        return Err(ParseError::TooLong);
    }
    if len <= SHALLOW_BYTES {
        return panic::catch_unwind(panic::AssertUnwindSafe(work))
            .unwrap_or(Err(ParseError::Syntax));
    }
    let (sender, receiver) = mpsc::channel();
    let parser = thread::Builder::new().stack_size((64 << 20) + 2048 * len);
    // If it cannot start, the sender is dropped as it is by a panic.
    drop(parser.spawn(move || drop(sender.send(work()))));
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|error| match error {
        RecvTimeoutError::Timeout => Err(ParseError::TooDeep),
        RecvTimeoutError::Disconnected => Err(ParseError::Syntax),
    })
}

#[derive(Default)]
struct Found(Vec<Command>);

impl Found {
    fn script(&mut self, script: &str, depth: usize) -> Walk {
        if depth > MAX_DEPTH || bracket_depth(script) > MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        let nodes = rable::parse(script, true).map_err(|_| ParseError::Syntax)?;
        self.nodes(&nodes, depth)
    }

    fn nodes<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>, depth: usize) -> Walk {
        nodes.into_iter().try_for_each(|node| self.node(node, depth))
    }

    fn node(&mut self, node: &Node, depth: usize) -> Walk {
        use NodeKind::*;
        match &node.kind {
            Command { assignments, words, redirects } => {
                self.nodes(assignments.iter().chain(words).chain(redirects), depth)?;
                self.simple(words, redirects, depth)
            }
            Word { parts: nodes, .. }
            | Pipeline { commands: nodes, .. }
            | Array { elements: nodes } => self.nodes(nodes, depth),
            List { items } => self.nodes(items.iter().map(|item| &item.command), depth),
            If { condition, then_body, else_body, .. } => {
                self.nodes([&**condition, then_body].into_iter().chain(else_body.as_deref()), depth)
            }
            While { condition, body, .. } | Until { condition, body, .. } => {
                self.nodes([&**condition, body], depth)
            }
            For { words, body, .. } | Select { words, body, .. } => {
                self.nodes(words.iter().flatten().chain([&**body]), depth)
            }
            Case { word, patterns, .. } => {
                let bodies = patterns.iter().filter_map(|pattern| pattern.body.as_ref());
                self.nodes(bodies.chain([&**word]), depth)
            }
            ForArith { body: inner, .. }
            | Function { body: inner, .. }
            | Subshell { body: inner, .. }
            | BraceGroup { body: inner, .. }
            | Coproc { command: inner, .. }
            | CommandSubstitution { command: inner, .. }
            | ProcessSubstitution { command: inner, .. }
            | Redirect { target: inner, .. }
            | Negation { pipeline: inner }
            | Time { pipeline: inner, .. } => self.node(inner, depth),
            // The parser leaves a substitution as text when it is more than two deep.
            WordLiteral { value } => {
                substitution(value).map_or(Ok(()), |body| self.script(body, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn simple(&mut self, words: &[Node], redirects: &[Node], depth: usize) -> Walk {
        let mut command =
            Command { words: words.iter().map(unquote).collect(), inputs: Vec::new() };
        let mut stdin = Vec::new();
        for redirect in redirects {
            match &redirect.kind {
                NodeKind::Redirect { op, target, .. } if op == "<" => {
                    command.inputs.push(unquote(target))
                }
                NodeKind::Redirect { op, target, .. } if op == "<<<" => stdin.push(unquote(target)),
                NodeKind::HereDoc { content, .. } => stdin.push(content.clone()),
                _ => {}
            }
        }
        self.command(command, &stdin, depth)
    }

    /// Adds `command` and what it launches. `stdin` is the text of its here-documents.
    fn command(&mut self, command: Command, stdin: &[String], depth: usize) -> Walk {
        if command.words.is_empty() {
            return Ok(());
        }
        if depth > MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        let launched = launchers::launched_by(&command);
        self.0.push(command);
        match launched {
            Launched::Nothing => Ok(()),
            Launched::Argv(words) => {
                self.command(Command { words, inputs: Vec::new() }, stdin, depth + 1)
            }
            Launched::Script(script) => self.script(&script, depth + 1),
            Launched::Stdin => stdin.iter().try_for_each(|script| self.script(script, depth + 1)),
        }
    }
}

fn substitution(text: &str) -> Option<&str> {
    let opened = ["$(", "<(", ">("].iter().find_map(|open| text.strip_prefix(open));
    opened.map_or_else(|| text.strip_prefix('`')?.strip_suffix('`'), |rest| rest.strip_suffix(')'))
}

fn unquote(word: &Node) -> String {
    let NodeKind::Word { value, parts, .. } = &word.kind else { return String::new() };
    if let [Node { kind: NodeKind::AnsiCQuote { decoded, .. }, .. }] = &parts[..] {
        return decoded.clone();
    }
    match shlex::split(value).as_deref_mut() {
        Some([only]) => std::mem::take(only),
        _ => value.clone(),
    }
}

/// The parser reads a substitution again for each level around it, so depth is capped beforehand.
fn bracket_depth(script: &str) -> usize {
    let depth = |open: u8, close: u8| {
        let depths = script.bytes().scan(0usize, |depth, byte| {
            *depth =
                (*depth + usize::from(byte == open)).saturating_sub(usize::from(byte == close));
            Some(*depth)
        });
        depths.max().unwrap_or(0)
    };
    depth(b'(', b')').max(depth(b'{', b'}'))
}
