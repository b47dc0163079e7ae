//! Finds secrets that nobody named, by their format or by the text around them.
//!
//! One vector pass lists the places worth a look. Each family of rules then goes through its own
//! list in order, in a lane of its own, so that a match of one family never hides another's.

mod assignment;
mod formats;
mod header;
mod heads;
mod lookalike;
mod masks;
mod pem;
mod scan;
mod syntax;
mod token;
mod triggers;
mod url;
mod value;
mod verdict;

use fearless_simd::{Level, dispatch};

#[cfg(test)]
pub(crate) use self::token::tests::examples;
pub use self::token::vendor_prefix;
pub(crate) use self::url::{query_secrets, userinfo_secret};
use self::{
    scan::{Hit, Input, Rest, Scan, Stop},
    triggers::{Trigger, Triggers},
};
use crate::findings::Findings;

/// How readily a value is masked for the name that it is assigned to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// For any output. Source code such as `key = load_key()` stays.
    #[default]
    Standard,
    /// For a listing of environment variables: any value under a secret's name is masked, to the
    /// end of its line, and so is a random-looking value under a name that says nothing.
    EnvDump,
}

/// How far before a trigger its keyword or its escape may be.
const LOOK_BEHIND: usize = syntax::MAX_NAME + 8;

/// The ids of the rules that go by context.
mod rule {
    pub(super) const ASSIGNMENT: &str = "secret-assignment";
    pub(super) const AUTHORIZATION: &str = "authorization";
    pub(super) const COOKIE: &str = "cookie";
    pub(super) const ENV_VALUE: &str = "env-value";
    pub(super) const FLAG: &str = "secret-flag";
    pub(super) const PRIVATE_KEY: &str = "private-key";
    pub(super) const QUERY: &str = "url-query";
    pub(super) const USERINFO: &str = "url-credential";
}

pub(crate) fn is_rule_id(label: &[u8]) -> bool {
    use rule::*;
    let context =
        [ASSIGNMENT, AUTHORIZATION, COOKIE, ENV_VALUE, FLAG, PRIVATE_KEY, QUERY, USERINFO];
    let formats = formats::PREFIXED.iter().chain(formats::SHAPES).map(|format| format.id);
    formats.chain(context).any(|id| id.as_bytes() == label)
}

pub(crate) struct Scanner {
    policy: Policy,
    triggers: Triggers,
    tokens: Lane,
    names: Lane,
    urls: Lane,
    keys: Lane,
}

/// How far one family of rules has got.
#[derive(Default)]
struct Lane {
    /// Everything before this is decided.
    from: usize,
    /// A match that goes on at `from`.
    rest: Option<Rest>,
}

impl Scanner {
    pub(crate) fn new(policy: Policy) -> Self {
        let [tokens, names, urls, keys] = Default::default();
        Self { policy, triggers: Triggers::default(), tokens, names, urls, keys }
    }

    /// Where the next pass starts.
    pub(crate) fn from(&self) -> usize {
        let lanes = [&self.tokens, &self.names, &self.urls, &self.keys];
        lanes.iter().fold(usize::MAX, |from, lane| from.min(lane.from))
    }

    pub(crate) fn shift(&mut self, by: usize) {
        let Self { tokens, names, urls, keys, .. } = self;
        for lane in [tokens, names, urls, keys] {
            lane.from -= by;
        }
    }

    /// Scans on from the last pass. A word may also start at each of the `cuts`.
    pub(crate) fn scan(
        &mut self,
        text: &[u8],
        cuts: impl Iterator<Item = usize>,
        at_end: bool,
        found: &mut Findings,
    ) {
        let input = Input { text, at_end, policy: self.policy };
        let from = self.from().saturating_sub(LOOK_BEHIND);
        self.triggers.reset(from, text.len(), cuts);
        dispatch!(Level::new(), simd => self.triggers.find(simd, input));
        self.confirm(input, found);
    }

    fn confirm(&mut self, input: Input<'_>, found: &mut Findings) {
        let Triggers { words, names, marks, .. } = &self.triggers;
        let (all, marks_seen) = (input.text.len(), input.text.len().saturating_sub(1));
        self.tokens.run(input, words, all, token::at, found);
        self.names.run(input, names, all, assignment::at, found);
        self.urls.run(input, marks, marks_seen, url::at, found);
        self.keys.run(input, marks, marks_seen, pem::at, found);
    }

    /// Tries every rule at every byte of a whole text, with no help from the triggers.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn scan_everywhere(mut self, text: &[u8], cuts: &[usize], found: &mut Findings) {
        use crate::class::{ALNUM, NAME, ends_word};
        let all = || (0..text.len()).map(|at| Trigger::new(at, true, cuts.contains(&at)));
        let starts_word = |at: usize| ends_word(&text[..at], &ALNUM) || cuts.contains(&at);
        let ends_name = |at: usize| at > 0 && NAME.has(text[at - 1]) && !NAME.has(text[at]);
        self.triggers.words =
            all().filter(|t| ALNUM.has(text[t.at()]) && starts_word(t.at())).collect();
        self.triggers.names = all().filter(|t| ends_name(t.at())).collect();
        self.triggers.marks = all().collect();
        self.confirm(Input { text, at_end: true, policy: self.policy }, found);
    }
}

impl Lane {
    /// Tries `rule` at each trigger. All triggers before `seen` are in the list.
    #[inline]
    fn run(
        &mut self,
        input: Input<'_>,
        triggers: &[Trigger],
        seen: usize,
        rule: impl Fn(Input<'_>, Trigger) -> Scan<Hit>,
        found: &mut Findings,
    ) {
        if !self.finish_match(input, found) {
            return;
        }
        for (index, &trigger) in triggers.iter().enumerate() {
            if trigger.at() < self.from {
                continue;
            }
            match rule(input, trigger) {
                Err(Stop::Miss) => {}
                Ok(hit) => {
                    self.take(hit, found);
                    if !self.finish_match(input, found) {
                        return;
                    }
                }
                Err(Stop::More(hold)) => {
                    self.from = trigger.at();
                    hold.apply(found);
                    if !hold.firmly {
                        // Silence may release this candidate, but not a better one inside it.
                        hold_later(triggers[index + 1..].iter().map(|&t| rule(input, t)), found);
                    }
                    return;
                }
            }
        }
        self.from = self.from.max(seen);
    }

    /// Follows an open match. Returns whether it has ended.
    fn finish_match(&mut self, input: Input<'_>, found: &mut Findings) -> bool {
        while let Some(rest) = self.rest {
            match rest.resume(input, self.from) {
                Ok(hit) => self.take(hit, found),
                Err(Stop::Miss) => self.rest = None,
                Err(Stop::More(hold)) => {
                    // What comes next joins the last mask, so that one must stay open.
                    found.hold(self.from - 1, false);
                    hold.apply(found);
                    return false;
                }
            }
        }
        true
    }

    fn take(&mut self, hit: Hit, found: &mut Findings) {
        if let Some(claim) = hit.claim {
            found.mask(hit.start..hit.end, claim);
        }
        (self.from, self.rest) = (hit.end, hit.rest);
    }
}

fn hold_later(outcomes: impl Iterator<Item = Scan<Hit>>, found: &mut Findings) {
    for outcome in outcomes {
        match outcome {
            Ok(hit) => return found.hold(hit.start, true),
            Err(Stop::More(hold)) if hold.firmly => return hold.apply(found),
            Err(_) => {}
        }
    }
}
