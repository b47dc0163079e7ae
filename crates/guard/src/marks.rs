//! Stand-ins for text that exists only once a command runs.
//!
//! A word, a variable and a program's output are all plain strings, with one of these Unicode
//! noncharacters wherever a part is not known. So where a download ends up is followed through
//! pipes, variables, files and a second parse with no bookkeeping.

/// The value of a variable that we do not know.
pub(crate) const UNKNOWN: char = '\u{fdd0}';
/// What some program prints.
pub(crate) const OUTPUT: char = '\u{fdd1}';
/// What a file on the disk holds.
pub(crate) const FILE: char = '\u{fdd2}';
/// What came from the network.
pub(crate) const DOWNLOAD: char = '\u{fdd3}';
/// What was decoded or rewritten.
pub(crate) const DECODED: char = '\u{fdd4}';
/// What a credential file or the environment holds.
pub(crate) const SECRET: char = '\u{fdd5}';
/// The ids of processes that were picked by name.
pub(crate) const PIDS: char = '\u{fdd6}';
/// The value of a variable that nothing in sight has set.
pub(crate) const UNSET: char = '\u{fdd7}';
/// In a path: it stands for any number of files.
pub(crate) const MANY: char = '\u{fdd8}';

pub(crate) fn is_mark(c: char) -> bool {
    (UNKNOWN..=MANY).contains(&c)
}

pub(crate) fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_mark)
}

/// `mark`, and each mark of origin that is in any of `sources`.
pub(crate) fn derived<'a>(mark: char, sources: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = String::from(mark);
    for source in sources.into_iter().filter(|source| !source.is_ascii()) {
        for origin in [DOWNLOAD, DECODED, SECRET, PIDS] {
            if source.contains(origin) && !text.contains(origin) {
                text.push(origin);
            }
        }
    }
    text
}
