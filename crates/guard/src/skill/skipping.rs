//! What a skill's own ignore file may keep from the audit: documents and data that nothing else in it
//! names, and never `SKILL.md` or code.

use std::{borrow::Cow, collections::HashSet};

use wildmatch::WildMatch;

use super::{
    Bundle, Content, is_manifest,
    kind::{Kind, ending},
};
use crate::{args::among, paths, threat::decode};

const IGNORE_FILES: [&str; 2] = [".skillignore", ".clawhubignore"];
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN: usize = 256;

/// Whether one line of an ignore file covers `path`.
fn covers((pattern, is_anchored): &(WildMatch, bool), path: &str) -> bool {
    let mut parents = path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]);
    parents.any(|parent| pattern.matches(if *is_anchored { parent } else { paths::name(parent) }))
}

fn is_inert(path: &str, content: &Content) -> bool {
    let Content::File { bytes, is_executable: false } = content else { return false };
    let text = decode(bytes);
    match Kind::of(path, bytes, &text) {
        Kind::Media => true,
        Kind::Prose => {
            !is_manifest(path)
                && !text.contains("```")
                && !text.contains("~~~")
                && !is_settings(path)
        }
        Kind::Other => among(&ending(path), "csv tsv log"),
        _ => false,
    }
}

/// Text that a tool or an agent reads with no word from the skill.
fn is_settings(path: &str) -> bool {
    let name = paths::name(path).to_ascii_lowercase();
    name.starts_with("requirements")
        || among(&name, "agents.md claude.md gemini.md cmakelists.txt constraints.txt")
}

/// What git keeps in a clone, and never runs.
fn is_gits(path: &str) -> bool {
    let is_object = |rest: &str| {
        rest.starts_with("objects/")
            && (!rest.contains('.') || among(&ending(rest), "pack idx rev"))
    };
    path.strip_prefix(".git/").is_some_and(|rest| {
        rest == "index"
            || is_object(rest)
            || (rest.starts_with("hooks/") && rest.ends_with(".sample"))
    })
}

fn text(content: &Content) -> Option<Cow<'_, str>> {
    if let Content::File { bytes, .. } = content { Some(decode(bytes)) } else { None }
}

pub(super) fn skipped(bundle: &Bundle) -> HashSet<&str> {
    let files: Vec<_> =
        IGNORE_FILES.iter().filter_map(|name| text(bundle.entries.get(*name)?)).collect();
    let lines = files.iter().flat_map(|file| file.lines()).map(str::trim);
    let lines =
        lines.filter(|line| (1..=MAX_PATTERN).contains(&line.len()) && !line.starts_with('#'));
    let pattern = |line: &str| {
        let own =
            line.strip_prefix('!').unwrap_or(line).trim_end_matches('/').trim_start_matches("**/");
        (!line.starts_with('!'), (WildMatch::new(own.trim_start_matches('/')), own.contains('/')))
    };
    let patterns: Vec<_> = lines.take(MAX_PATTERNS).map(pattern).collect();
    let is_ignored = |path: &str| {
        patterns.iter().rfind(|(_, one)| covers(one, path)).is_some_and(|(ignores, _)| *ignores)
    };

    let may_go = bundle
        .entries
        .iter()
        .filter(|(path, content)| is_gits(path) || (is_ignored(path) && is_inert(path, content)));
    let mut skipped: HashSet<&str> = may_go.map(|(path, _)| &**path).collect();
    let mut reading: Vec<_> = bundle
        .entries
        .keys()
        .map(|path| &**path)
        .filter(|path| !skipped.contains(path) && !IGNORE_FILES.contains(path))
        .collect();
    // What is read may name more, a file, its folder or its ending, which is then read too.
    while !skipped.is_empty() && !reading.is_empty() {
        let texts: Vec<_> = std::mem::take(&mut reading)
            .into_iter()
            .filter_map(|path| match &bundle.entries[path] {
                Content::Link(_) => {
                    bundle.follow(path).ok().map(|target| format!("{target} {target}/").into())
                }
                content => text(content),
            })
            .collect();
        let words = texts
            .iter()
            .flat_map(|text| text.split(|c: char| !(c.is_alphanumeric() || "-_./*".contains(c))));
        let named: HashSet<_> = words
            .filter_map(|word| word.trim_end_matches(['.', '/', '*']).rsplit('/').next())
            .collect();
        let is_named = |path: &&str| {
            let has_odd_name =
                paths::name(path).contains(|c: char| !(c.is_alphanumeric() || "-_.".contains(c)));
            has_odd_name
                || path
                    .split('/')
                    .take(if is_gits(path) { 1 } else { usize::MAX })
                    .any(|part| named.contains(part))
                || named.contains(&*format!("*.{}", ending(path)))
        };
        reading.extend(skipped.extract_if(is_named));
    }
    skipped
}
