//! A program's arguments, read as most programs read them.

/// How many words may stand before each word of a subcommand.
const MAX_LEAD: usize = 100;

/// Whether `word` is one of the words in `list`.
pub(crate) fn among(word: &str, list: &str) -> bool {
    // Most differ in their first byte, which is cheaper to compare than all of it.
    let Some(first) = word.as_bytes().first() else { return false };
    let mut all = list.as_bytes().split(|&byte| byte == b' ');
    all.any(|one| one.first() == Some(first) && one == word.as_bytes())
}

#[derive(Clone, Copy)]
enum Flag<'a> {
    Short(char),
    Long(&'a str),
}

impl Flag<'_> {
    /// Whether it is one of `list`, such as `-r -R --recursive`. A long one may be cut short.
    fn is(self, list: &str) -> bool {
        list.split(' ').any(|spelt| match self {
            Self::Short(letter) => spelt.len() == 2 && spelt.ends_with(letter),
            Self::Long(given) => spelt == given || (given.len() > 3 && spelt.starts_with(given)),
        })
    }
}

/// Flags in any order and in clusters, their values, and the operands.
pub(crate) struct Args<'a> {
    flags: Vec<(Flag<'a>, Option<&'a str>)>,
    pub(crate) operands: Vec<&'a str>,
    /// How many operands come before `--`, if there is one.
    pub(crate) dashes: Option<usize>,
}

impl<'a> Args<'a> {
    /// `valued` lists the flags that take a value.
    pub(crate) fn new(words: &'a [String], valued: &str) -> Self {
        Self::leading(words, valued, usize::MAX).0
    }

    /// Stops at the first word after `operands` operands that is no flag, and returns the rest too.
    pub(crate) fn leading(
        words: &'a [String],
        valued: &str,
        operands: usize,
    ) -> (Self, &'a [String]) {
        let mut args = Self { flags: Vec::new(), operands: Vec::new(), dashes: None };
        let mut rest = words.iter();
        while let Some(word) = rest.as_slice().first() {
            let is_flag = args.dashes.is_none() && word.len() > 1 && word.starts_with('-');
            if !is_flag && args.operands.len() == operands {
                break;
            }
            rest.next();
            if !is_flag {
                args.operands.push(word);
            } else if word == "--" {
                args.dashes = Some(args.operands.len());
            } else if word.starts_with("--") {
                let (name, value) = word
                    .split_once('=')
                    .map_or((&**word, None), |(name, value)| (name, Some(value)));
                let value = value
                    .or_else(|| among(name, valued).then(|| rest.next().map(|next| &**next))?);
                args.flags.push((Flag::Long(name), value));
            } else {
                for (at, letter) in word.char_indices().skip(1) {
                    let flag = Flag::Short(letter);
                    if flag.is(valued) {
                        let joined =
                            Some(&word[at + letter.len_utf8()..]).filter(|value| !value.is_empty());
                        args.flags.push((flag, joined.or_else(|| rest.next().map(|next| &**next))));
                        break;
                    }
                    args.flags.push((flag, None));
                }
            }
        }
        (args, rest.as_slice())
    }

    pub(crate) fn has(&self, list: &str) -> bool {
        self.flags.iter().any(|(flag, _)| flag.is(list))
    }

    pub(crate) fn values(&self, list: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(move |(flag, _)| flag.is(list)).filter_map(|(_, value)| *value)
    }

    pub(crate) fn value(&self, list: &'a str) -> Option<&'a str> {
        self.values(list).last()
    }

    /// The operand at `index`, or nothing.
    pub(crate) fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }
}

/// Whether the words start with the subcommand `pattern`, and if so those that follow it. In it,
/// `a|b` is either, a last `*` in a word is any ending, and `..` is any number of words. A word
/// that follows a flag may be that flag's value, so no program's flags need to be known.
pub(crate) fn subcommand<'a>(words: &'a [String], pattern: &str) -> Option<&'a [String]> {
    let pattern = pattern.trim_start();
    if pattern.is_empty() {
        return Some(words);
    }
    let (skipping, pattern) =
        pattern.strip_prefix(".. ").map_or((false, pattern), |rest| (true, rest));
    let (choices, later) = pattern.split_once(' ').unwrap_or((pattern, ""));
    let mut before = "";
    for (at, word) in words.iter().enumerate().take(MAX_LEAD) {
        let flag = std::mem::replace(&mut before, word);
        let may_be_value = flag.starts_with('-') && !flag.contains('=');
        let fits = |choice: &str| {
            choice.strip_suffix('*').map_or(word == choice, |start| word.starts_with(start))
        };
        let is_value = skipping && may_be_value && !among(flag, "-q -y --quiet --yes");
        if word.starts_with('-') {
            continue;
        } else if !is_value
            && choices.split('|').any(fits)
            && let Some(rest) = subcommand(&words[at + 1..], later)
        {
            return Some(rest);
        } else if !(may_be_value || skipping) {
            break;
        }
    }
    None
}
