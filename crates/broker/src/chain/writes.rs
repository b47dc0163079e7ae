//! An agent's writes to its memory and its skills.

use std::{collections::HashSet, time::Duration};

use keyfold_core::ProfileName;
use keyfold_guard::{
    Verdict,
    skill::{Risk, Trust},
    text::visible,
    threat::{self, Scope, Severity, Threat},
};
use keyfold_store::{FilePath, Pending, PendingError, Shelf, StoreError};
use serde::Serialize;

use super::{
    Chain,
    content::{entries, with_entry},
};
use crate::{Broker, BrokerError, Profile, time};

const MAX_SUMMARY: usize = 200;
/// How often a write is made again because another came between its reading and its writing.
const RACES: usize = 64;

/// What an agent wants written.
#[derive(Clone, Debug)]
pub struct Write {
    /// The folder.
    pub kind: Shelf,
    /// The file there.
    pub path: FilePath,
    /// The change.
    pub change: Change,
    /// For the person who is asked.
    pub summary: Option<String>,
    /// Whether it waits for an approval even if the policy does not ask for one.
    pub is_staged: bool,
}

/// A change to one file.
#[derive(Clone, Debug)]
pub enum Change {
    /// This is all of it.
    Replace(Vec<u8>),
    /// This goes at its end; in memory, as one more entry.
    Append(Vec<u8>),
    /// It goes.
    Delete,
}

/// What became of a write.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Written {
    /// `allow`: it was applied. `ask`: it waits. `deny`: it was refused.
    pub verdict: Verdict,
    /// Its id, if it waits.
    pub id: Option<String>,
    /// What was found in it.
    pub findings: Vec<Threat>,
}

/// A write that waits. Its texts are masked, and safe to put on a terminal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PendingRow {
    /// Its id.
    pub id: String,
    /// Whose it is.
    pub profile: String,
    /// `memory` or `skill`.
    pub kind: String,
    /// The file.
    pub path: String,
    /// `create`, `replace` or `delete`.
    pub action: &'static str,
    /// What it is for, in the agent's words, or else how much it changes.
    pub summary: String,
    /// The front end that staged it.
    pub origin: String,
    /// When.
    pub created: String,
}

/// The same, with all that a person needs to answer it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PendingView {
    /// Which it is.
    #[serde(flatten)]
    pub row: PendingRow,
    /// Whether its target has changed, so that it cannot be approved.
    pub stale: bool,
    /// From the file as it is now to what it would be.
    pub diff: String,
    /// What is found in that.
    pub findings: Vec<Threat>,
}

impl PendingRow {
    fn new(profile: &ProfileName, write: &Pending) -> Self {
        Self {
            id: write.id.clone(),
            profile: profile.to_string(),
            kind: write.kind.to_string(),
            path: visible(write.path.as_str()),
            action: write.action(),
            summary: write.summary.clone(),
            origin: write.origin.clone(),
            created: time(write.created_at / 1000),
        }
    }
}

fn diff(old: &str, new: &str, path: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    diff.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
}

impl Chain<'_> {
    fn owner(&self) -> Result<&Profile, BrokerError> {
        let profile = self.profile.ok_or(BrokerError::NoProfile)?;
        if profile.is_suspended() {
            Err(BrokerError::Suspended(profile.name().clone()))
        } else {
            Ok(profile)
        }
    }

    /// Refuses, stages or applies a write. Memory with a finding is refused. A skill's file that is
    /// dangerous waits for an approval, whatever the policy.
    ///
    /// # Errors
    ///
    /// If there is no profile or it is suspended, or the write cannot be stored or recorded.
    pub fn write(&self, write: &Write) -> Result<Written, BrokerError> {
        let mut tries = 1..RACES;
        loop {
            match self.try_write(write) {
                Err(BrokerError::Store(StoreError::Pending(PendingError::Stale)))
                    if tries.next().is_some() => {}
                written => return written,
            }
        }
    }

    fn try_write(
        &self,
        Write { kind, path, change, summary, is_staged }: &Write,
    ) -> Result<Written, BrokerError> {
        let (profiles, name, policy) =
            (&self.broker.profiles, self.owner()?.name(), self.policy().content());
        let old = profiles.shelved(name, *kind, path)?;
        let new = match (change, old.as_deref().unwrap_or_default()) {
            (Change::Delete, _) => old.as_ref().map(|_| None).ok_or(BrokerError::NoSuchFile)?,
            (Change::Append(more), old)
                if *kind == Shelf::Memory && !old.trim_ascii().is_empty() =>
            {
                Some(with_entry(&threat::decode(old), &threat::decode(more)).into())
            }
            (Change::Append(more), old) => Some([old, more].concat()),
            (Change::Replace(all), _) => Some(all.clone()),
        };
        let mut pending = Pending::new(*kind, path.clone(), old.as_deref(), new.as_deref())?;
        let mut findings = self.in_write(&pending, old.as_deref());
        // Memory's own rules find one in a new entry.
        let content = new.as_deref().map(|new| if *kind == Shelf::Skill { new } else { &[] });
        let is_leak = content.is_some_and(|new| {
            self.holds_a_value(new) || self.holds_a_value(path.as_str().as_bytes())
        });
        if is_leak {
            findings.insert(0, Self::own_secret());
        }
        let is_on = match kind {
            Shelf::Memory => policy.stage_memory,
            Shelf::Skill => policy.stage_skills,
        };
        let verdict = match kind {
            _ if is_leak => Verdict::Deny,
            Shelf::Memory if !findings.is_empty() => Verdict::Deny,
            _ if *is_staged || is_on == Some(true) => Verdict::Ask,
            _ => Trust::AgentCreated.decides(Risk::of(&findings)).0,
        };

        let size = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let summary = summary
            .clone()
            .unwrap_or_else(|| format!("{} bytes in place of {}", size(&new), size(&old)));
        pending.summary =
            self.shown(&summary).replace(['\n', '\t'], " ").chars().take(MAX_SUMMARY).collect();
        pending.origin = self.broker.caller().into();
        let id = (verdict == Verdict::Ask).then(|| pending.id.clone());
        let subject = format!("{kind} {path} {}", id.as_deref().unwrap_or(pending.action()));
        self.record_scan("write", &subject, (verdict, None), &findings)?;
        match verdict {
            Verdict::Allow => profiles.write_now(name, &pending)?,
            Verdict::Ask => profiles.stage(name, &pending)?,
            Verdict::Deny => {}
        }
        Ok(Written { verdict, id, findings })
    }

    /// An entry of memory that was there before does not count, so that others can be removed.
    fn in_write(&self, write: &Pending, old: Option<&[u8]>) -> Vec<Threat> {
        let Some(new) = write.content() else { return Vec::new() };
        if write.kind == Shelf::Skill {
            return self.auditing(|auditor| auditor.file(write.path.as_str(), &new));
        }
        let (old, new) = (threat::decode(old.unwrap_or_default()), threat::decode(&new));
        let known: HashSet<_> = entries(&old).into_iter().map(|(_, place)| &old[place]).collect();
        let fresh =
            entries(&new).into_iter().filter(|(_, place)| !known.contains(&new[place.clone()]));
        let mut found: Vec<_> =
            fresh.flat_map(|(first, place)| self.in_entry(first, &new[place])).take(100).collect();
        let across = |text: &str| threat::scan_text(text, Scope::Strict, &self.redactor);
        if found.is_empty() && across(&old).is_empty() {
            found = across(&new);
        }
        found
    }

    pub(crate) fn own_secret() -> Threat {
        Threat::new("own-secret", "holds one of the profile's values", Severity::Critical)
    }

    pub(crate) fn holds_a_value(&self, bytes: &[u8]) -> bool {
        let (mut stream, mut out) = (self.redactor.stream(), Vec::new());
        stream.push(bytes, &mut out);
        let masks = stream.finish(&mut out).masks;
        masks.keys().any(|label| self.redactor.knows(label))
    }

    fn shown(&self, text: &str) -> String {
        visible(&self.for_log(self.redactor.redact_command(text.replace("\r\n", "\n").as_bytes())))
    }

    /// One of the profile's writes that wait.
    ///
    /// # Errors
    ///
    /// If there is none such, or it or its target cannot be read.
    pub fn pending(&self, id: &str) -> Result<PendingView, BrokerError> {
        let (profiles, name) =
            (&self.broker.profiles, self.profile.ok_or(BrokerError::NoProfile)?.name());
        let write = profiles.pending(name, id)?.ok_or(StoreError::from(PendingError::Unknown))?;
        let (old, row) =
            (profiles.shelved(name, write.kind, &write.path)?, PendingRow::new(name, &write));
        let [before, after] = [old.clone(), write.content()]
            .map(|bytes| self.shown(&threat::decode(&bytes.unwrap_or_default())));
        Ok(PendingView {
            stale: !write.fits(old.as_deref()),
            diff: diff(&before, &after, &row.path),
            findings: self.in_write(&write, old.as_deref()),
            row,
        })
    }

    /// One of the profile's files as a model may have it.
    ///
    /// # Errors
    ///
    /// If there is none such, or it cannot be read.
    pub fn shelved(&self, kind: Shelf, path: &FilePath) -> Result<Vec<u8>, BrokerError> {
        let bytes = self
            .broker
            .profiles
            .shelved(self.owner()?.name(), kind, path)?
            .ok_or(BrokerError::NoSuchFile)?;
        Ok(match kind {
            Shelf::Memory => {
                self.scan_memory(path.as_str(), &bytes)?.text.unwrap_or_default().into()
            }
            Shelf::Skill => self.redactor.redact(&bytes),
        })
    }
}

impl Broker {
    /// The writes that wait, of one profile or of all, oldest first.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or one of them cannot be read.
    pub fn pending_writes(
        &self,
        only: Option<&ProfileName>,
    ) -> Result<Vec<PendingRow>, BrokerError> {
        let mut rows = Vec::new();
        for name in &self.one_or_all(only)? {
            for id in self.profiles.pending_ids(name)? {
                rows.extend(
                    self.profiles
                        .pending(name, &id)?
                        .map(|write| (write.created_at, PendingRow::new(name, &write))),
                );
            }
        }
        rows.sort_by_key(|(created, _)| *created);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// The profile, among one or all, that this write is for.
    ///
    /// # Errors
    ///
    /// If it is none of theirs.
    pub fn pending_owner(
        &self,
        only: Option<&ProfileName>,
        id: &str,
    ) -> Result<ProfileName, BrokerError> {
        let has = |name: &ProfileName| {
            self.profiles.pending_ids(name).is_ok_and(|ids| ids.iter().any(|own| own == id))
        };
        Ok(self
            .one_or_all(only)?
            .into_iter()
            .find(has)
            .ok_or(StoreError::from(PendingError::Unknown))?)
    }

    /// Applies a write that waits, or drops it.
    ///
    /// # Errors
    ///
    /// If there is none such, or its target has changed. Nothing is written then.
    pub fn settle_write(
        &self,
        name: &ProfileName,
        id: &str,
        approves: bool,
    ) -> Result<(), BrokerError> {
        self.profiles.settle(name, id, approves)?;
        self.changed(name, if approves { "pending.approve" } else { "pending.reject" }, Some(id))
    }

    fn one_or_all(&self, only: Option<&ProfileName>) -> Result<Vec<ProfileName>, BrokerError> {
        match only {
            Some(name) => Ok(self.profiles.is_suspended(name).map(|_| vec![name.clone()])?),
            None => Ok(self.profiles.store().holders(keyfold_store::Area::Pending)?),
        }
    }
}
