//! A `.env`, and edits to it that keep every other byte.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use keyfold_core::dotenv::{self, Entry};
use zeroize::Zeroizing;

use crate::{Reference, StoreError, Text, seal::SEALED};

/// How a line holds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// As it is.
    Plain,
    /// Sealed with the master key.
    Sealed,
    /// As a `ref+` that names it.
    Reference,
}

impl Form {
    /// How a line that says `value` would be read.
    pub fn of(value: &[u8]) -> Self {
        if value.starts_with(SEALED.as_bytes()) {
            Self::Sealed
        } else if Reference::is_meant(value) {
            Self::Reference
        } else {
            Self::Plain
        }
    }

    /// What an expansion brings in is already a value, and is not opened a second time.
    pub(crate) fn of_entry(entry: &Entry) -> Self {
        let own =
            entry.expansions.first().map_or(entry.value.expose().len(), |first| first.range.start);
        Self::of(&entry.value.expose()[..own])
    }
}

/// A parsed `.env`, with the edits that are to be made to it.
#[derive(Debug)]
pub(crate) struct EnvFile {
    pub(crate) text: Text,
    pub(crate) entries: Vec<Entry>,
    /// The index of the last entry of each name. Filled by the first edit that needs it.
    last: Option<HashMap<String, usize>>,
    /// By index: the new spelling of an entry's value, or `None` to drop its line.
    changed: BTreeMap<usize, Option<Spelling>>,
    added: Vec<(String, Spelling)>,
}

struct Spelling(Zeroizing<String>);

impl std::fmt::Debug for Spelling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl EnvFile {
    pub(crate) fn parse(text: Text) -> Result<Self, StoreError> {
        let entries = text.dotenv()?;
        Ok(Self { text, entries, last: None, changed: BTreeMap::new(), added: Vec::new() })
    }

    /// Each comment, and its line.
    pub(crate) fn comments(&self) -> impl Iterator<Item = (usize, &str)> {
        let (mut start, mut values) =
            (0, self.entries.iter().map(|entry| &entry.value_span).peekable());
        (1..).zip(self.text.as_str().split_inclusive('\n')).filter_map(move |(number, line)| {
            let (mut from, end) = (start, start + line.len());
            while let Some(value) = values.next_if(|value| value.end < end) {
                from = value.end;
            }
            let inside = values.peek().is_some_and(|value| value.start < end);
            let rest = &line[from - std::mem::replace(&mut start, end)..];
            rest.find('#').filter(|_| !inside).map(|at| (number, &rest[at..]))
        })
    }

    /// Gives the entry at `index` another value.
    pub(crate) fn rewrite(&mut self, index: usize, value: &str) {
        self.changed.insert(index, Some(Spelling(dotenv::quote(value))));
    }

    /// Rewrites the assignment of `name` that counts, or adds one at the end.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        let names = self.entries.iter().map(|entry| entry.name.clone());
        match self.last.get_or_insert_with(|| names.zip(0..).collect()).get(name).copied() {
            Some(index) => self.rewrite(index, value),
            None => self.added.push((name.into(), Spelling(dotenv::quote(value)))),
        }
    }

    /// Drops the entries that `doomed` picks by index, and returns their lines.
    pub(crate) fn remove(
        &mut self,
        doomed: impl Fn(usize) -> bool,
    ) -> Result<Vec<usize>, StoreError> {
        for (_, entry) in self.entries.iter().enumerate().filter(|(index, _)| !doomed(*index)) {
            if let Some(used) =
                entry.expansions.iter().filter_map(|part| part.from).find(|&from| doomed(from))
            {
                return Err(StoreError::Depended {
                    path: self.text.origin().to_path_buf(),
                    line: entry.line,
                    dependent: entry.name.clone(),
                    name: self.entries[used].name.clone(),
                });
            }
        }
        let gone: Vec<_> = (0..self.entries.len()).filter(|&index| doomed(index)).collect();
        self.changed.extend(gone.iter().map(|&index| (index, None)));
        Ok(gone.into_iter().map(|index| self.entries[index].line).collect())
    }

    /// The file after the edits, if there are any. It is sure to parse.
    pub(crate) fn edited(&self) -> Result<Option<Text>, StoreError> {
        if self.changed.is_empty() && self.added.is_empty() {
            return Ok(None);
        }
        let text = self.text.as_str();
        let mut edits: Vec<(Range<usize>, &str)> = Vec::new();
        for (&index, change) in &self.changed {
            let Entry { span, value_span, .. } = &self.entries[index];
            match change {
                None => edits.push((span.clone(), "")),
                Some(Spelling(value)) => {
                    edits.push((value_span.clone(), value));
                    // A comment may touch a closing quote, but would join an unquoted value.
                    if text[value_span.end..].starts_with('#') {
                        edits.push((value_span.end..value_span.end, " "));
                    }
                }
            }
        }
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut open = !text.is_empty() && !text.ends_with(['\n', '\r']);
        for (name, Spelling(value)) in &self.added {
            let parts =
                [if std::mem::take(&mut open) { ending } else { "" }, name, "=", value, ending];
            edits.extend(parts.map(|part| (text.len()..text.len(), part)));
        }
        Ok(Some(Self::parse(self.text.spliced(&edits)?)?.text))
    }
}
