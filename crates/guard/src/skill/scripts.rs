//! A skill's scripts and blocks of code, as the command guard judges them.

use keyfold_redact::Redactor;

use super::kind::Kind;
use crate::{
    Context, Finding, Language, Subject,
    args::among,
    threat::{self, Severity, Threat},
};

const CRITICAL: &str = "wipe format-disk overwrite-disk fork-bomb kill-all write-keyfold read-keyfold write-agent \
    run-download run-decoded reverse-shell upload-secret";
const HIGH: &str = "shutdown sudo-password use-keyfold write-system write-credentials write-start-up root-shell accounts \
    firewall cloud-metadata look-alike-host stop-agent container-host windows-destructive too-deep too-long";
/// How many lines of a script are judged alone, to find where a finding is.
const MAX_LINES: usize = 5000;

pub(super) struct Judge<'a> {
    context: &'a Context,
    /// Set once the parser has been given up on, which takes seconds each time.
    is_spent: bool,
}

impl<'a> Judge<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, is_spent: false }
    }

    pub(super) fn file(&mut self, kind: Kind, text: &str, redactor: &Redactor) -> Vec<Threat> {
        let blocks = if kind == Kind::Prose { fenced(text) } else { vec![(kind, 1, text)] };
        let mut found = Vec::new();
        for (own, first, code) in blocks {
            let stray = (own != Kind::Other || kind == Kind::Other)
                .then(|| threat::in_program(code, redactor));
            found.extend(stray.flatten().map(|one| Threat { line: one.line + first - 1, ..one }));
            let mut findings = self.findings(own, code);
            // A block in a document may be a transcript, and need not parse.
            findings.retain(|one| {
                one.rule != "hidden-characters" && (one.rule != "unparsed" || kind == Kind::Shell)
            });
            let mut lines = (first..).zip(code.lines()).take(MAX_LINES);
            while !findings.is_empty() {
                let next = lines.next();
                let here = next.map(|(_, line)| self.findings(own, line.trim_start()));
                let is_here = |one: &mut Finding| {
                    here.as_ref().is_none_or(|here| one.rule != "unparsed" && here.contains(one))
                };
                let line = next.map_or(first, |(line, _)| line);
                let at = next.map(|(_, own)| own.as_ptr().addr() - text.as_ptr().addr());
                found.extend(findings.extract_if(.., is_here).map(|one| Threat {
                    line,
                    excerpt: at.map(|at| threat::excerpt(text, at, redactor)).unwrap_or_default(),
                    ..threat(one)
                }));
            }
        }
        found
    }

    fn findings(&mut self, kind: Kind, code: &str) -> Vec<Finding> {
        let subject = match kind {
            _ if self.is_spent => return Vec::new(),
            Kind::Shell => Subject::Script(
                code.lines()
                    .flat_map(|line| [line.strip_prefix("$ ").unwrap_or(line), "\n"])
                    .collect(),
            ),
            Kind::Code(language) if language != Language::Sql => {
                Subject::Code(language, code.into())
            }
            _ => return Vec::new(),
        };
        let findings = self.context.judge(&subject).findings;
        self.is_spent = findings.iter().any(|one| one.rule == "too-deep");
        findings
    }
}

fn threat(Finding { rule, reason, .. }: Finding) -> Threat {
    let severity = match &*rule {
        id if among(id, CRITICAL) => Severity::Critical,
        id if among(id, HIGH) => Severity::High,
        _ => Severity::Medium,
    };
    Threat::new(rule, reason, severity)
}

/// Each fenced block of Markdown, with its language and its first line.
fn fenced(text: &str) -> Vec<(Kind, usize, &str)> {
    let (mut blocks, mut open, mut at) = (Vec::new(), None, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n').chain(["```"])) {
        let fence = line.trim_start().strip_prefix("```").or(line.trim_start().strip_prefix("~~~"));
        match (
            fence.map(|rest| rest.trim_start_matches(['`', '~']).split_whitespace().next()),
            open,
        ) {
            (Some(_), Some((kind, first, start))) => {
                blocks.push((kind, first, text.get(start..at).unwrap_or_default()));
                open = None;
            }
            (Some(name), None) => {
                open = Some((
                    name.map_or(Kind::Shell, |name| Kind::named(&name.to_lowercase())),
                    number + 1,
                    at + line.len(),
                ));
            }
            (None, _) => {}
        }
        at += line.len();
    }
    blocks
}
