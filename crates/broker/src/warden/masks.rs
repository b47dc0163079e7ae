//! A model reads a file with masks in it, and may write it back that way.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use keyfold_guard::{Finding, Level};
use keyfold_redact::{Policy, Redactor};

use crate::{Assessment, Chain};

const OPEN: &str = "[REDACTED:";
/// What other redactors, such as a host's own, leave in place of a value.
const FOREIGN: [&str; 7] =
    ["«redacted", "[REDACTED ", "[REDACTED]", "=***", ": ***", "\"***\"", ":***@"];
/// How much of a file is searched for the value that a mask stands for.
const MAX_READ: u64 = 64 << 20;
/// Files in which a mask is only spoken of.
const PROSE: [&str; 5] = ["md", "mdx", "rst", "txt", "log"];

fn labels(text: &str) -> BTreeSet<&str> {
    text.split(OPEN).skip(1).filter_map(|rest| Some(rest.split_once(']')?.0)).collect()
}

/// The first `most` bytes of a file. What cannot be read was never shown to the model.
pub(super) fn start_of(path: &Path, most: u64) -> Vec<u8> {
    let (file, mut bytes) = (path.is_file().then(|| File::open(path).ok()).flatten(), Vec::new());
    file.and_then(|file| file.take(most).read_to_end(&mut bytes).ok());
    bytes
}

/// The labels of the masks that a file would get, and its text.
pub(super) fn held(redactor: &Redactor, path: &Path) -> (Vec<String>, String) {
    let (old, mut stream) = (start_of(path, MAX_READ), redactor.stream_with(Policy::EnvDump));
    stream.push(&old, &mut Vec::new());
    (
        stream.finish(&mut Vec::new()).masks.into_keys().collect(),
        String::from_utf8_lossy(&old).into(),
    )
}

/// Each `abcdef...wxyz`, with its two ends.
fn shortened(text: &str) -> impl Iterator<Item = (&str, (&str, &str))> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.+/".contains(c));
    let cut = words.filter_map(|word| Some((word, word.split_once("...")?)));
    cut.filter(|(_, (start, end))| (4..=8).contains(&start.len()) && end.len() == 4).take(64)
}

/// The masks in a text that is to be written.
struct Written<'a> {
    own: BTreeSet<&'a str>,
    foreign: Vec<&'static str>,
    shortened: Vec<(&'a str, (&'a str, &'a str))>,
}

impl<'a> Written<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (own, foreign) =
            (labels(text), Vec::from_iter(FOREIGN.into_iter().filter(|one| text.contains(one))));
        let shortened = if text.contains("...") { shortened(text).collect() } else { Vec::new() };
        let is_empty = own.is_empty() && foreign.is_empty() && shortened.is_empty();
        (!is_empty).then_some(Self { own, foreign, shortened })
    }
}

/// Refuses them for the file at `path` if one is the mask of a value that the file holds, or that
/// of a known value where a program would read it.
fn against(redactor: &Redactor, path: &Path, written: &Written<'_>) -> Option<Finding> {
    if path.starts_with("/dev") {
        return None;
    }
    let (held, old) = held(redactor, path);
    let is_prose = PROSE.iter().any(|ending| path.extension().is_some_and(|own| own == *ending));
    let spoken_of = labels(&old);
    let own = written.own.iter().copied().find(|label| {
        held.iter().any(|one| one == label)
            || (redactor.knows(label) && !is_prose && !spoken_of.contains(label))
    });
    let is_foreign = written.foreign.iter().any(|mask| !old.contains(*mask))
        || written.shortened.iter().any(|&(word, (start, end))| {
            !old.contains(word) && old.contains(start) && old.contains(end)
        });
    let label = own.or(held.first().filter(|_| is_foreign).map(|label| &**label))?;
    let reason = format!("would write the mask of {label} in place of its value");
    let mut finding = Finding::new("write-mask", reason, Level::Deny);
    finding.safer =
        Some("edit only the lines that have no mask, or refer to the variable by its name");
    Some(finding)
}

impl Chain<'_> {
    /// Adds a refusal if `text` would put a mask in one of the files that the assessment says it writes.
    pub(crate) fn keeping_values(
        &self,
        redactor: &Redactor,
        mut assessment: Assessment,
        text: &str,
    ) -> Assessment {
        let paths = std::mem::take(&mut assessment.writes);
        let written = paths.first().and_then(|_| Written::of(text));
        let refusal = written.and_then(|written| {
            paths.iter().find_map(|path| against(redactor, &self.path(path), &written))
        });
        refusal.into_iter().fold(assessment, Assessment::adding)
    }
}
