//! A model reads a file with masks in it, and may write it back that way.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use keyfold_guard::{Finding, Level};
use keyfold_redact::{Policy, Redactor};

const OPEN: &str = "[REDACTED:";
/// How much of a file is searched for the value that a mask stands for.
const MAX_READ: u64 = 64 << 20;
/// Files in which a mask is only spoken of.
const PROSE: [&str; 5] = ["md", "mdx", "rst", "txt", "log"];

fn labels(text: &str) -> BTreeSet<&str> {
    text.split(OPEN).skip(1).filter_map(|rest| Some(rest.split_once(']')?.0)).collect()
}

/// Refuses `text` for the file at `path` if it has the mask of a value that the file holds, or that
/// of a known value where a program would read it.
pub(super) fn against(redactor: &Redactor, path: &Path, text: &str) -> Option<Finding> {
    let written = labels(text);
    if written.is_empty() || path.starts_with("/dev") {
        return None;
    }
    let mut old = Vec::new();
    // What cannot be read was never shown to the model.
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.and_then(|file| file.take(MAX_READ).read_to_end(&mut old).ok());
    let mut stream = redactor.stream_with(Policy::EnvDump);
    stream.push(&old, &mut Vec::new());
    let (held, old) = (stream.finish(&mut Vec::new()).masks, String::from_utf8_lossy(&old));
    let is_prose = PROSE.iter().any(|ending| path.extension().is_some_and(|own| own == *ending));
    let spoken_of = labels(&old);
    let label = written.into_iter().find(|label| {
        held.contains_key(*label)
            || (redactor.knows(label) && !is_prose && !spoken_of.contains(label))
    })?;
    let reason = format!("would write the mask of {label} in place of its value");
    let mut finding = Finding::new("write-mask", reason, Level::Deny);
    finding.safer =
        Some("edit only the lines that have no mask, or refer to the variable by its name");
    Some(finding)
}
