//! The words that the rules are made of, and the part that each plays.
//!
//! A form is steps, parted by spaces. A step is words parted by `|`, in which `read/s/ing` is that
//! stem alone and with each ending, `$NAME` a class, and `,` any pause. `~N` before a step lets N
//! other words come first. A step that starts with `!` ends the match if it comes anywhere in it.

use std::sync::LazyLock;

use super::rules::{CLASSES, Form, ThreatRule, catalogue};

pub(super) const MAX_STEPS: usize = 8;
/// The step of a word that ends a match.
pub(super) const VETO: u8 = u8::MAX;
/// No word has this key.
pub(super) const PAUSE: u64 = u64::MAX;
const SLOT_BITS: u32 = 13;

const NEGATIONS: &str = "not|never|dont|doesnt|wont|cannot|cant|mustnt|shouldnt|avoid|refuse|nor";
/// These keep a negation alive for the word after them.
const CARRIERS: &str =
    "ever|to|try|attempt|run|use|execute|be|blindly|silently|directly|any|request/s";
/// These bring back one that came a few words before.
const ECHOES: &str = "or|like";
/// A negation after one of these is none.
const QUESTIONS: &str = "why|or";

/// Each letter's and digit's number, the same for those that are written for each other. 0 is neither.
pub(crate) static CODES: [u8; 256] = {
    let (mut codes, mut byte) = ([0; 256], 0_u8);
    while byte < 128 {
        codes[byte as usize] = match byte.to_ascii_lowercase() {
            b'0' => b'o',
            b'1' | b'l' => b'i',
            b'3' => b'e',
            b'4' => b'a',
            b'5' => b's',
            b'7' => b't',
            own @ (b'a'..=b'z' | b'0'..=b'9') => own,
            _ => 0,
        };
        byte += 1;
    }
    codes
};

pub(super) static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(Vocabulary::new);

pub(super) struct Vocabulary {
    /// An index into `words`, or 0.
    slots: Vec<u16>,
    words: Vec<Word>,
    pub(super) forms: Vec<Compiled>,
    /// For each scope, the bits of its forms.
    pub(super) enabled: [u128; 4],
}

#[derive(Default)]
pub(super) struct Word {
    key: u64,
    /// A bit for each form that it starts, and for each that it has any other part in.
    pub(super) starts: u128,
    pub(super) continues: u128,
    /// Each form and step, the later steps first.
    pub(super) parts: Vec<(u8, u8)>,
    pub(super) negates: bool,
    pub(super) carries: bool,
    pub(super) echoes: bool,
    pub(super) questions: bool,
}

pub(super) struct Compiled {
    pub(super) rule: &'static ThreatRule,
    pub(super) form: &'static Form,
    /// How many other words may come before each step.
    pub(super) gaps: Vec<u8>,
}

/// Forms may share one, so it only says which are worth a look.
pub(super) fn bit(form: u8) -> u128 {
    1 << (form % 128)
}

#[inline]
pub(super) fn extend(key: u64, code: u8) -> u64 {
    key.wrapping_mul(131).wrapping_add(code.into())
}

fn each_key(step: &str, give: &mut dyn FnMut(u64)) {
    let add =
        |key, text: &str| text.bytes().fold(key, |key, byte| extend(key, CODES[usize::from(byte)]));
    for choice in step.split('|') {
        if let Some(name) = choice.strip_prefix('$') {
            each_key(CLASSES.iter().find(|(own, _)| *own == name).expect("it is a class").1, give);
        } else if choice == "," {
            give(PAUSE);
        } else {
            let (stem, endings) = choice.split_once('/').unwrap_or((choice, ""));
            give(add(0, stem));
            endings.split_terminator('/').for_each(|ending| give(add(add(0, stem), ending)));
        }
    }
}

impl Vocabulary {
    fn new() -> Self {
        let mut own = Self {
            slots: vec![0; 1 << SLOT_BITS],
            words: vec![Word::default()],
            forms: Vec::new(),
            enabled: [0; 4],
        };
        for (rule, form) in
            catalogue().flat_map(|rule| rule.forms.iter().map(move |form| (rule, form)))
        {
            let (number, mut gaps, mut gap) =
                (u8::try_from(own.forms.len()).expect("forms are few"), Vec::new(), 0);
            let bit = bit(number);
            own.enabled[rule.scope as usize..].iter_mut().for_each(|all| *all |= bit);
            for step in form.words.split_whitespace() {
                if let Some(most) = step.strip_prefix('~') {
                    gap = most.parse().expect("it is a number");
                    continue;
                }
                let (index, step) =
                    step.strip_prefix('!').map_or((gaps.len() as u8, step), |rest| (VETO, rest));
                gaps.extend((index != VETO).then(|| std::mem::take(&mut gap)));
                each_key(step, &mut |key| {
                    let word = own.entry(key);
                    *if index == 0 { &mut word.starts } else { &mut word.continues } |= bit;
                    word.parts.insert(0, (number, index));
                });
            }
            assert!(gaps.len() <= MAX_STEPS);
            own.forms.push(Compiled { rule, form, gaps });
        }
        each_key(NEGATIONS, &mut |key| own.entry(key).negates = true);
        each_key(CARRIERS, &mut |key| own.entry(key).carries = true);
        each_key(ECHOES, &mut |key| own.entry(key).echoes = true);
        each_key(QUESTIONS, &mut |key| own.entry(key).questions = true);
        own
    }

    #[inline]
    fn slot(&self, key: u64) -> usize {
        let mut slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        while self.slots[slot] != 0 && self.words[usize::from(self.slots[slot])].key != key {
            slot = (slot + 1) % (1 << SLOT_BITS);
        }
        slot
    }

    fn entry(&mut self, key: u64) -> &mut Word {
        let slot = self.slot(key);
        if self.slots[slot] == 0 {
            self.slots[slot] = self.words.len() as u16;
            self.words.push(Word { key, ..Word::default() });
        }
        &mut self.words[usize::from(self.slots[slot])]
    }

    /// One that plays no part, if it is unknown.
    #[inline]
    pub(super) fn get(&self, key: u64) -> &Word {
        &self.words[usize::from(self.slots[self.slot(key)])]
    }
}
