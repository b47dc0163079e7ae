//! The shell's grammar: lists, pipelines, compound commands and redirects.

use rable::{ListItem, ListOperator, Node, NodeKind};

use super::{Walk, place::is_grave};
use crate::{
    args::among,
    marks::{OUTPUT, UNKNOWN, UNSET, is_known},
    rules::catalogue::{FORK_BOMB, REVERSE_SHELL, UNPARSED},
};

/// A loop over no more words than this is followed once for each.
const UNROLLED: usize = 8;

/// What a command's redirects came to.
#[derive(Default)]
struct Streams {
    input: Option<String>,
    /// Where its output goes, and whether it is appended.
    output: Option<(String, bool)>,
    has_socket: bool,
}

impl Walk<'_> {
    pub(super) fn sequence(&mut self, nodes: &[Node], input: &str) -> String {
        // The allowlist covers a payload only if that is one simple command too.
        let simple = matches!(nodes, [Node { kind: NodeKind::Command { .. }, .. }]);
        let allowed = self.allowed;
        self.allowed &= simple;
        let statement = |node: &Node| {
            let output = self.node(node, input);
            if !matches!(node.kind, NodeKind::List { .. }) {
                self.go_on_regardless();
            }
            output
        };
        let output = nodes.iter().map(statement).collect();
        self.allowed = allowed;
        output
    }

    pub(super) fn node(&mut self, node: &Node, input: &str) -> String {
        use NodeKind::*;
        if !self.spend(input.len() / 16) {
            return String::new();
        }
        self.note(std::mem::discriminant(&node.kind));
        match &node.kind {
            Command { assignments, words, redirects } => {
                self.command(assignments, words, redirects, input)
            }
            List { items } => self.list(items, input),
            Pipeline { commands, .. } => {
                let forking = std::mem::replace(&mut self.forking, true);
                let output = commands.iter().fold(input.into(), |flow: String, stage| {
                    self.subshell(|walk| walk.node(stage, &flow))
                });
                self.forking = forking;
                output
            }
            Subshell { body, redirects } => self.redirected(redirects, input, |walk, input| {
                walk.subshell(|walk| walk.node(body, input))
            }),
            BraceGroup { body, redirects } => {
                self.redirected(redirects, input, |walk, input| walk.node(body, input))
            }
            If { condition, then_body, else_body, redirects } => {
                self.redirected(redirects, input, |walk, input| {
                    let output = walk.node(condition, input);
                    [Some(&**then_body), else_body.as_deref()]
                        .into_iter()
                        .flatten()
                        .fold(output, |all, body| {
                            all + &walk.perhaps(|walk| walk.node(body, input))
                        })
                })
            }
            While { condition, body, redirects } | Until { condition, body, redirects } => self
                .redirected(redirects, input, |walk, input| {
                    let before = walk.place.variables.clone();
                    let output =
                        walk.node(condition, input) + &walk.perhaps(|walk| walk.node(body, input));
                    // A later turn sees what this one has set.
                    if before != walk.place.variables {
                        walk.perhaps(|walk| walk.node(body, input));
                    }
                    output
                }),
            For { var, words, body, redirects } | Select { var, words, body, redirects } => self
                .redirected(redirects, input, |walk, input| {
                    walk.each(var, words.as_deref(), body, input)
                }),
            ForArith { init, cond, incr, body, redirects } => {
                self.redirected(redirects, input, |walk, input| {
                    walk.embedded(&[&**init, cond, incr].join(" "));
                    walk.perhaps(|walk| walk.node(body, input))
                })
            }
            Case { word, patterns, redirects } => {
                self.redirected(redirects, input, |walk, input| {
                    for word in
                        patterns.iter().flat_map(|pattern| &pattern.patterns).chain([&**word])
                    {
                        walk.word(word);
                    }
                    let bodies = patterns.iter().filter_map(|pattern| pattern.body.as_ref());
                    bodies.map(|body| walk.perhaps(|walk| walk.node(body, input))).collect()
                })
            }
            Function { name, body } => self.function(name, body),
            ConditionalExpr { body, redirects } => {
                self.redirected(redirects, input, |walk, input| walk.node(body, input))
            }
            ArithmeticCommand { raw_content, redirects, .. } => {
                self.redirected(redirects, input, |walk, _| {
                    walk.embedded(raw_content);
                    String::new()
                })
            }
            Coproc { command: inner, .. }
            | Negation { pipeline: inner }
            | Time { pipeline: inner, .. }
            | UnaryTest { operand: inner, .. }
            | CondNot { operand: inner }
            | CondParen { inner } => self.node(inner, input),
            BinaryTest { left, right, .. } | CondAnd { left, right } | CondOr { left, right } => {
                self.node(left, input) + &self.node(right, input)
            }
            CondTerm { value, .. } => {
                self.embedded(&value.replace("<(", "$(").replace(">(", "$("));
                String::new()
            }
            Empty | Comment { .. } => String::new(),
            // Something that we do not follow could run anything.
            _ => {
                self.flag(&UNPARSED);
                String::new()
            }
        }
    }

    /// The parser nests a list to the left, as deep as it is long, so that side is not recursed on.
    fn list(&mut self, items: &[ListItem], input: &str) -> String {
        let (mut later, mut first) = (vec![items], &items[0]);
        while let NodeKind::List { items } = &first.command.kind
            && first.operator != Some(ListOperator::Background)
        {
            later.push(items);
            first = &items[0];
        }
        // Each command, after the operator that is before it.
        let rest = later
            .iter()
            .rev()
            .flat_map(|items| items.windows(2).map(|pair| (pair[0].operator, &pair[1])));
        let mut steps = [(None, first)].into_iter().chain(rest).peekable();
        let mut output = String::new();
        while let Some((_, item)) = steps.next() {
            output += &self.item(item, input);
            let chained = |(operator, _): &(Option<ListOperator>, _)| {
                matches!(operator, Some(ListOperator::And | ListOperator::Or))
            };
            let mut is_caught = false;
            self.perhaps(|walk| {
                while let Some((operator, item)) = steps.next_if(chained) {
                    walk.note(operator == Some(ListOperator::And));
                    is_caught |= operator == Some(ListOperator::Or);
                    output += &match operator {
                        Some(ListOperator::And) => walk.item(item, input),
                        _ => walk.perhaps(|walk| walk.item(item, input)),
                    };
                }
            });
            if !is_caught {
                self.go_on_regardless();
            }
        }
        output
    }

    fn item(&mut self, item: &ListItem, input: &str) -> String {
        if item.operator != Some(ListOperator::Background) {
            return self.node(&item.command, input);
        }
        let forking = std::mem::replace(&mut self.forking, true);
        let output = self.deeper(|walk| walk.subshell(|walk| walk.node(&item.command, input)));
        self.forking = forking;
        output
    }

    fn each(&mut self, name: &str, words: Option<&[Node]>, body: &Node, input: &str) -> String {
        let mut values: Vec<_> =
            words.map_or_else(|| vec![UNKNOWN.into()], |words| self.words(words));
        if values.len() > UNROLLED || values.is_empty() {
            let rest = crate::marks::derived(UNKNOWN, values.iter().map(|value| &**value));
            values.retain(|value| is_grave(self.context, value));
            values.truncate(UNROLLED);
            values.push(rest);
        }
        let mut turn = |value| {
            self.set(name, value);
            self.perhaps(|walk| walk.node(body, input))
        };
        values.into_iter().map(&mut turn).collect()
    }

    /// A body is judged where it is defined too, since it may be called from out of sight.
    fn function(&mut self, name: &str, body: &Node) -> String {
        let outer =
            (self.function.replace((name.into(), 0, false)), std::mem::take(&mut self.forking));
        self.functions.remove(name);
        self.subshell(|walk| {
            walk.set_arguments(&[UNSET.into(), UNSET.into()]);
            walk.node(body, "")
        });
        self.functions.insert(name.into(), body.clone().into());
        self.flag_if(
            self.function.as_ref().is_some_and(|(_, calls, forks)| *calls >= 2 && *forks),
            &FORK_BOMB,
        );
        (self.function, self.forking) = outer;
        String::new()
    }

    /// Bash reads `a[ ; reboot ; ]` as one word, and any other shell as three commands. Both count.
    fn without_subscripts(&mut self, assignments: &[Node], words: &[Node]) {
        let written = assignments.iter().chain(words).filter_map(|word| match &word.kind {
            NodeKind::Word { value, .. } => Some(&**value),
            _ => None,
        });
        let may_differ = |word: &str| {
            word.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').starts_with('[')
                && word.contains(['\n', ';', '&', '|', '<', '>'])
        };
        if written.clone().take(assignments.len() + 1).any(may_differ) {
            // As arguments, they have no subscripts.
            let script = written.fold(":".to_owned(), |line, word| line + " " + word);
            self.perhaps(|walk| walk.script(&script, ""));
        }
    }

    fn command(
        &mut self,
        assignments: &[Node],
        words: &[Node],
        redirects: &[Node],
        input: &str,
    ) -> String {
        // What a substitution or a redirect does is no part of the command that a glob covers.
        let allowed = std::mem::take(&mut self.allowed);
        self.without_subscripts(assignments, words);
        let assigned: Vec<_> = assignments.iter().map(|word| self.assignment(word)).collect();
        for word in words {
            self.note_flag(word);
        }
        let mut words = self.words(words);
        let mut streams = self.streams(redirects);
        self.allowed = allowed;

        let input = streams.input.take().map_or(input.into(), std::borrow::Cow::Owned);
        let output = if words.is_empty() {
            assigned.iter().for_each(|word| self.assign(word));
            input.into()
        } else {
            let program = crate::paths::name(&words[0]);
            let talks =
                among(program, super::launchers::SHELLS) || (program == "exec" && words.len() == 1);
            self.flag_if(streams.has_socket && talks, &REVERSE_SHELL);
            if let Some((_, calls, forks)) =
                self.function.as_mut().filter(|(name, ..)| *name == words[0])
            {
                (*calls, *forks) = (*calls + 1, *forks || self.forking);
            }
            if words == ["exec"] && is_known(&input) {
                // It becomes the input of whatever follows, which may be a shell.
                self.subshell(|walk| walk.payload(&input, "", true));
            }
            if !assigned.is_empty() {
                words.splice(..0, [String::from("env")].into_iter().chain(assigned));
            }
            self.simple(&words, &input)
        };
        self.deliver(streams, output)
    }

    /// Counts a flag's name as it is written, or that a word is no flag.
    fn note_flag(&mut self, word: &Node) {
        let NodeKind::Word { value, .. } = &word.kind else { return };
        let value = value.trim_matches(['\'', '"']);
        let end = if value.starts_with("--") { value.find('=').unwrap_or(value.len()) } else { 2 };
        self.note(value.starts_with('-').then(|| value.get(..end)));
    }

    fn redirected(
        &mut self,
        redirects: &[Node],
        input: &str,
        body: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let streams = self.streams(redirects);
        let output = self.deeper(|walk| body(walk, streams.input.as_deref().unwrap_or(input)));
        self.deliver(streams, output)
    }

    fn streams(&mut self, redirects: &[Node]) -> Streams {
        let mut streams = Streams::default();
        for redirect in redirects {
            match &redirect.kind {
                NodeKind::HereDoc { content, quoted, fd, .. } => {
                    self.note("<<");
                    let content = if *quoted { content.clone() } else { self.embedded(content) };
                    self.attach(&mut streams, *fd, content);
                }
                NodeKind::Redirect { op, target, fd, .. } => {
                    self.note(op);
                    let target = self.word(target);
                    streams.has_socket |=
                        target.starts_with("/dev/tcp/") || target.starts_with("/dev/udp/");
                    match op.as_str() {
                        "<<<" => self.attach(&mut streams, *fd, target + "\n"),
                        "<" => {
                            let content = self.read(&target);
                            self.attach(&mut streams, *fd, content);
                        }
                        _ if op.contains('&')
                            && op != "&>"
                            && op != "&>>"
                            && target.trim_end_matches('-').bytes().all(|b| b.is_ascii_digit()) => {
                        }
                        _ => {
                            self.write(&target);
                            if *fd < 2 {
                                streams.output = Some((target, op.ends_with(">>")));
                            }
                        }
                    }
                }
                _ => self.flag(&UNPARSED),
            }
        }
        streams
    }

    fn attach(&mut self, streams: &mut Streams, fd: i32, content: String) {
        if fd > 0 {
            self.fill(&format!("/dev/fd/{fd}"), content, false)
        } else {
            streams.input = Some(content)
        }
    }

    fn deliver(&mut self, streams: Streams, output: String) -> String {
        let Some((target, appends)) = streams.output else { return output };
        let nowhere =
            target.starts_with("/dev/") && !target.starts_with("/dev/fd/") && is_known(&target);
        if nowhere {
            return if target == "/dev/stdout" { output } else { String::new() };
        }
        self.fill(&target, if output.is_empty() { OUTPUT.into() } else { output }, appends);
        String::new()
    }
}
