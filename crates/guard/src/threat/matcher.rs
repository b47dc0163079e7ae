//! Reads text once, word by word, and keeps for each form only where its steps last matched.

use std::ops::Range;

use super::{
    Hits, INVISIBLE, Scope, letters,
    line::{self, Line},
    rules::Check,
    unseen,
    vocabulary::{
        CODES, Compiled, MAX_STEPS, PAUSE, VETO, VOCABULARY, Vocabulary, Word, bit, extend,
    },
};

/// How much of a line a check sees, each way.
const REACH: usize = 1024;
/// How many times its length a text's checks may read. Past that, a match counts unchecked.
const FUEL: usize = 24;

/// How many words back a negation can be echoed from.
const ECHO: usize = 4;

/// The number of the word that matched a step, and the offset of the form's first.
type Step = (usize, usize);

struct Matcher<'a> {
    text: &'a str,
    vocabulary: &'a Vocabulary,
    hits: &'a mut Hits,
    /// A bit for each form of the scope, and for each that is under way in this sentence.
    enabled: u128,
    active: u128,
    scope: Scope,
    /// For each form that has been begun, the number of the sentence that it is under way in, and its
    /// steps there. The first is for all the others.
    steps: Vec<(usize, [Step; MAX_STEPS])>,
    places: [u8; 256],
    sentence: usize,
    /// It starts so high that an empty step is always too far back.
    count: usize,
    /// The numbers of the words that a negation covers next, and that one would not count at.
    negated: usize,
    questioned: usize,
    /// The number of this sentence's last negation.
    negation: usize,
    comment_end: usize,
    fuel: usize,
}

pub(super) fn run(text: &str, scope: Scope, hits: &mut Hits) {
    let vocabulary = &*VOCABULARY;
    let mut matcher = Matcher {
        text,
        vocabulary,
        hits,
        enabled: vocabulary.enabled[scope as usize],
        scope,
        sentence: 1,
        negation: 0,
        active: 0,
        steps: vec![Default::default()],
        places: [0; 256],
        count: 256,
        negated: 0,
        questioned: 0,
        comment_end: 0,
        fuel: FUEL * text.len() + (1 << 20),
    };
    matcher.read();
}

impl Matcher<'_> {
    fn read(&mut self) {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let (mut at, mut start, mut key) = (0, 0, 0);
        while at < bytes.len() {
            start = if key == 0 { at } else { start };
            while let Some(code @ 1..) = bytes.get(at).map(|&byte| CODES[usize::from(byte)]) {
                (key, at) = (extend(key, code), at + 1);
            }
            let Some(&byte) = bytes.get(at) else { break };
            if byte == 0x1b {
                at += 1 + letters::colour_code(&bytes[at + 1..]);
                continue;
            }
            if byte == b' ' || (byte.is_ascii() && !matches!(byte, b'\'' | b'*' | b'\0')) {
                self.word(std::mem::take(&mut key), start..at);
                if byte != b' ' {
                    self.mark(byte, at + 1);
                }
                at += 1;
                continue;
            }
            let c = text[at..].chars().next().unwrap_or_default();
            if !c.is_ascii() && unseen::is_hiding(text, at, c) {
                self.hits.add(text, &INVISIBLE, at);
            }
            let end = at + c.len_utf8();
            letters::fold(c, |part| match part {
                // An apostrophe, or emphasis inside a word.
                '\'' | '*' | '\0' => {}
                _ if part.is_ascii_alphanumeric() => key = extend(key, CODES[part as usize]),
                _ if part < '\u{2e80}' && letters::is_letter(part) => key = extend(key, 1),
                _ => {
                    self.word(std::mem::take(&mut key), start..at);
                    self.mark(u8::try_from(part).unwrap_or(b'-'), end);
                }
            });
            at = end;
        }
        self.word(key, start..at);
    }

    /// Takes a character that is no part of a word. `next` is the offset after it.
    #[inline]
    fn mark(&mut self, byte: u8, next: usize) {
        let rest = &self.text.as_bytes()[next..];
        let ends_sentence = match byte {
            b'<' if next > self.comment_end && rest.starts_with(b"!--") => {
                self.comment_end = next + memchr::memmem::find(rest, b"-->").unwrap_or(rest.len());
                false
            }
            _ if self.active == 0 && self.negation == 0 => false,
            b'>' | b'=' | b'|' | b'-' | b')' | b']' | b'/' | b'#' => {
                self.negated = 0;
                false
            }
            b',' | b';' | b':' => {
                self.negated = 0;
                self.advance(self.vocabulary.get(PAUSE), next..next);
                false
            }
            b'.' | b'!' | b'?' => {
                rest.first().is_none_or(u8::is_ascii_whitespace)
                    && !self.text[..next].ends_with("..")
            }
            // A wrapped line goes on, but not into a blank one, a list, a table or a heading.
            b'\n' => {
                let first =
                    rest.iter().take(16).position(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
                let line = &rest[first.unwrap_or(0)..];
                matches!(
                    line,
                    [b'\n' | b'|' | b'#' | b'`', ..]
                        | [b'-' | b'*' | b'+', b' ', ..]
                        | [b'0'..=b'9', b'.', ..]
                ) || line.strip_prefix("§".as_bytes()).is_some_and(|entry| {
                    entry.trim_ascii_start().first().is_some_and(u8::is_ascii_uppercase)
                })
            }
            _ => false,
        };
        if ends_sentence {
            (self.active, self.negated, self.negation) = (0, 0, 0);
            self.sentence += 1;
        }
    }

    #[inline]
    fn word(&mut self, key: u64, place: Range<usize>) {
        if key == 0 {
            return;
        }
        self.count += 1;
        let word = self.vocabulary.get(key);
        if word.starts & self.enabled | word.continues & self.active != 0 {
            self.advance(word, place);
        }
        if word.negates && self.questioned != self.count {
            (self.negation, self.negated) = (self.count, self.count + 1);
        } else if (word.carries && self.negated == self.count)
            || (word.echoes && self.count - self.negation <= ECHO)
        {
            self.negated = self.count + 1;
        } else if word.questions {
            self.questioned = self.count + 1;
        }
    }

    fn advance(&mut self, word: &Word, place: Range<usize>) {
        for &(number, step) in &word.parts {
            let (form, slot) = (
                &self.vocabulary.forms[usize::from(number)],
                &mut self.places[usize::from(number)],
            );
            if step == 0 && form.rule.scope > self.scope {
                continue;
            } else if step == 0 && *slot == 0 {
                *slot = self.steps.len() as u8;
                self.steps.push(Default::default());
            }
            let (sentence, steps) = &mut self.steps[usize::from(*slot)];
            if step != 0 && *sentence != self.sentence {
                continue;
            }
            let start = match step {
                VETO => {
                    *sentence = 0;
                    continue;
                }
                0 if self.negated == self.count && !word.negates => continue,
                0 => {
                    if *sentence != self.sentence {
                        (*sentence, *steps) = (self.sentence, Default::default());
                        self.active |= bit(number);
                    }
                    place.start
                }
                _ => match steps[usize::from(step) - 1] {
                    (last, start)
                        if self.count - last <= usize::from(form.gaps[usize::from(step)]) + 1 =>
                    {
                        start
                    }
                    _ => continue,
                },
            };
            steps[usize::from(step)] = (self.count, start);
            if usize::from(step) + 1 == form.gaps.len() && self.holds(form, start..place.end) {
                self.hits.add(self.text, form.rule, start);
            }
        }
    }

    fn holds(&mut self, form: &Compiled, found: Range<usize>) -> bool {
        let check: &dyn Fn(&Line<'_>) -> bool = match &form.form.check {
            Check::None => return true,
            Check::InComment => return found.start < self.comment_end,
            Check::Has(all) => &|line| all.iter().all(|choices| line::has(line.whole, choices)),
            Check::That(check) => check,
        };
        if self.fuel == 0 {
            return true;
        }
        let end = line::around(self.text, found.end, REACH, true).end;
        let line = line::around(self.text, found.start, REACH, true).start..end;
        self.fuel = self.fuel.saturating_sub(line.len());
        Line::check(self.text, line, found, check)
    }
}
