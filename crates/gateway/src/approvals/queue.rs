//! The waiting approvals, oldest first. Whoever takes one out decides it, so only one answer, time-out
//! or interruption ever counts.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    time::SystemTime,
};

use keyfold_broker::{
    Alert, Decision, ProfileName, RandomId, StoreError, TokenDigest, locked, pool::now, time,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A command that waits for an approval. Its texts are masked, with control characters made visible.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Waiting {
    /// What it is answered by.
    pub id: String,
    /// Whose command it is.
    pub profile: String,
    /// The session that its caller named.
    pub session: Option<String>,
    /// All of it.
    pub command: String,
    /// Why it needs an approval.
    pub findings: Vec<Finding>,
    /// Which checks could not be made.
    pub notes: Vec<String>,
    /// The answers that would work.
    pub choices: Vec<Decision>,
    /// When it began to wait, in RFC 3339.
    pub created_at: String,
    /// When it will be denied.
    pub expires_at: String,
}

/// One reason to ask.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[schema(as = Concern)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// What would happen.
    pub reason: String,
    /// A safer way to the same end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safer: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    place: u64,
    pub(super) waiting: Waiting,
    pub(super) profile: ProfileName,
    pub(super) profile_id: RandomId,
    /// Of the secret in its link, so that a comparison tells nothing of that.
    pub(super) link: TokenDigest,
}

type Reply = mpsc::Sender<Decision>;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    next: AtomicU64,
    entries: Mutex<BTreeMap<u64, (Arc<Entry>, Reply)>>,
}

impl Entry {
    pub(super) fn shares_queue_with(&self, other: &Self) -> bool {
        (&self.profile, self.profile_id, &self.waiting.session)
            == (&other.profile, other.profile_id, &other.waiting.session)
    }
}

impl Queue {
    pub(super) fn add(
        &self,
        alert: &Alert<'_>,
        profile_id: RandomId,
        link: &str,
        reply: Reply,
    ) -> Result<Arc<Entry>, StoreError> {
        let finding = |one: &keyfold_broker::guard::Finding| Finding {
            rule: one.rule.to_string(),
            reason: one.reason.to_string(),
            safer: one.safer.map(Into::into),
        };
        let waiting = Waiting {
            id: RandomId::new()?.to_string()[..16].into(),
            profile: alert.profile.to_string(),
            session: alert.session.map(keyfold_broker::guard::text::visible),
            command: alert.command.into(),
            findings: alert.findings.iter().map(finding).collect(),
            notes: alert.notes.into(),
            choices: alert.choices.into(),
            created_at: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            expires_at: time(now() + alert.timeout.as_secs()),
        };
        let (place, link) =
            (self.next.fetch_add(1, Ordering::Relaxed), TokenDigest::of(link.as_bytes()));
        let entry =
            Arc::new(Entry { place, waiting, profile: alert.profile.clone(), profile_id, link });
        locked(&self.entries).insert(place, (entry.clone(), reply));
        Ok(entry)
    }

    pub(super) fn find(&self, fits: impl Fn(&Entry) -> bool) -> Vec<Arc<Entry>> {
        locked(&self.entries)
            .values()
            .map(|(entry, _)| entry)
            .filter(|entry| fits(entry))
            .cloned()
            .collect()
    }

    /// The only way to answer it, if nobody has taken that. Dropping it denies.
    pub(super) fn take(&self, entry: &Entry) -> Option<Reply> {
        locked(&self.entries).remove(&entry.place).map(|(_, reply)| reply)
    }
}
