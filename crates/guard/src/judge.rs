//! The way in: limits, a stack for the parser, and what is said when there is no parse.

use std::{
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use crate::{
    Context, Finding, Judgement, Level, Subject, Verdict, paths,
    rules::catalogue::{
        FORK_BOMB, HIDDEN_CHARACTERS, TOO_DEEP, TOO_LONG, UNPARSED, WRITE_OUTSIDE_ROOTS,
    },
    shell::{SHALLOW_BYTES, Walk},
    text,
};

/// The longest text that is parsed.
pub const MAX_BYTES: usize = 1 << 20;
/// Quotes can hide nesting from the cap, and the parser may then take minutes.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many times its own patience a text waits for its turn.
const QUEUE: u32 = 2;
/// One of these is in any piece of text that the floor refuses.
const FLOOR_WORDS: [&str; 15] = [
    "rm", "find", "mk", "/dev/", "kill", "boot", "shutdown", "halt", "poweroff", "init", "sudo",
    "keyfold", "cd", "mv", "rsync",
];

impl Context {
    /// Judges `subject` by the built-in rules and the operator's. It reads no file's content.
    pub fn judge(&self, subject: &Subject) -> Judgement {
        let texts = match subject {
            Subject::Read(path) => return self.judge_path(path, false),
            Subject::Write(path) => return self.judge_path(path, true),
            Subject::Script(text) | Subject::Code(_, text) => std::slice::from_ref(text),
            Subject::Argv(words) => words,
        };
        let len = texts.iter().map(String::len).sum();
        let mut judgement = Judgement::default();
        if len > MAX_BYTES {
            judgement.add(&TOO_LONG);
        } else {
            judgement = self.walk(subject, len);
            // What a person would take it for counts as well as what it is.
            if let Some(looks) = as_it_looks(subject, texts) {
                let findings = self.walk(&looks, len).findings.into_iter();
                findings
                    .filter(|finding| finding.level != Level::Person)
                    .for_each(|finding| judgement.add(finding));
                if texts.iter().any(|text| text::has_hidden(text)) {
                    judgement.add(&HIDDEN_CHARACTERS);
                }
            }
        }
        if !judgement.is_complete()
            && judgement.verdict() != Verdict::Deny
            && !matches!(subject, Subject::Code(..))
        {
            self.plain_floor(&text::as_it_looks(&texts.join(" ")), &mut judgement);
        }
        judgement
    }

    fn walk(&self, subject: &Subject, len: usize) -> Judgement {
        let len = len + self.input.len().min(MAX_BYTES);
        let attempt = move |context: &Self, subject: &Subject, roomy| {
            let walked = panic::catch_unwind(AssertUnwindSafe(|| {
                Walk::new(context, len, roomy).subject(subject)
            }));
            walked.unwrap_or_else(|_| Some(only(&UNPARSED)))
        };
        if let Some(judgement) = attempt(self, subject, false) {
            return judgement;
        }
        // The parser recurses as deep as the text nests, and so does dropping its tree.
        let (context, subject, (sender, receiver)) =
            (self.clone(), subject.clone(), mpsc::channel());
        let patience = PATIENCE * (1 + (len >> 18) as u32);
        let turn = match self.turn.as_ref().map(|turn| turn.take(QUEUE * patience)) {
            Some(None) => return only(&TOO_DEEP),
            turn => turn,
        };
        let parser = thread::Builder::new().stack_size((32 << 20) + 1024 * len);
        drop(parser.spawn(move || drop((sender.send(attempt(&context, &subject, true)), turn))));
        receiver.recv_timeout(patience).ok().flatten().unwrap_or_else(|| only(&TOO_DEEP))
    }

    /// Cuts text that has no parse at anything that may end a command, and looks for the floor and
    /// for what the operator forbids in each piece.
    fn plain_floor(&self, text: &str, judgement: &mut Judgement) {
        let pieces = text.split(['\n', ';', '&', '|', '(', ')', '`']);
        let (mut script, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for piece in pieces {
            let quoted = &piece[..piece.floor_char_boundary(SHALLOW_BYTES)];
            let bare = quoted.replace(['"', '\''], "");
            if !self.deny.0.is_empty() || FLOOR_WORDS.iter().any(|word| bare.contains(word)) {
                for piece in [quoted, &bare] {
                    let words = piece.split_whitespace().skip_while(|word| {
                        crate::args::among(word, "if then else elif while until do { !")
                    });
                    script.extend(
                        Some(words.collect::<Vec<_>>().join(" "))
                            .filter(|piece| seen.insert(piece.clone())),
                    );
                }
            }
        }
        let floor = panic::catch_unwind(AssertUnwindSafe(|| {
            Walk::new(self, text.len(), false).pieces(&script)
        }));
        floor
            .unwrap_or_default()
            .into_iter()
            .filter(|finding| finding.level == Level::Deny)
            .for_each(|finding| judgement.add(finding));
        if !self.is_contained && text.split_whitespace().collect::<String>().contains("(){:|:&}") {
            judgement.add(&FORK_BOMB);
        }
    }

    /// A file tool has nobody to ask, so what a command is asked about is refused.
    fn judge_path(&self, path: &str, writes: bool) -> Judgement {
        let from_home =
            path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let path = from_home.map_or_else(|| path.into(), |rest| format!("{}{rest}", self.home));
        let written = paths::resolve(&path, &self.folder);
        let real = if self.is_here {
            paths::real(&Path::new(&self.folder).join(&path))
        } else {
            written.clone().into()
        };

        let mut judgement = Judgement::default();
        for path in [&*written, &real.to_string_lossy()] {
            let rule = if writes { self.against_writing(path) } else { self.against_reading(path) };
            if let Some(rule) = rule.filter(|rule| !(self.is_contained && rule.is_local)) {
                judgement.add(Finding { level: Level::Deny, ..rule.into() });
            }
        }
        let root = |root| {
            let root = Path::new(&self.folder).join(root);
            if self.is_here { paths::real(&root) } else { root }
        };
        if writes
            && !self.write_roots.is_empty()
            && !self.write_roots.iter().any(|one| real.starts_with(root(one)))
        {
            judgement.add(&WRITE_OUTSIDE_ROOTS);
        }
        judgement
    }
}

fn only(rule: &crate::Rule) -> Judgement {
    Judgement { findings: vec![rule.into()], ..Judgement::default() }
}

/// The subject as it looks, if that is not how it is.
fn as_it_looks(subject: &Subject, texts: &[String]) -> Option<Subject> {
    if texts.iter().all(|text| text::as_it_looks(text) == **text) {
        return None;
    }
    let mut plain = texts.iter().map(|text| text::as_it_looks(text).into_owned());
    Some(match subject {
        Subject::Code(language, _) => Subject::Code(*language, plain.next()?),
        Subject::Argv(_) => Subject::Argv(plain.collect()),
        _ => Subject::Script(plain.next()?),
    })
}
