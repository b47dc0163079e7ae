//! The waiting approvals, oldest first. Whoever takes one out decides it, so only one answer, time-out
//! or interruption ever counts.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant, SystemTime},
};

use keyfold_broker::{
    Alert, Broker, BrokerError, Database, Decision, Digest, Note, ProfileName, RandomId,
    StoreError, Watch, locked, pool::now, time,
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

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Entry {
    pub(crate) waiting: Waiting,
    pub(super) profile_id: RandomId,
    /// Of the secret in its link, so that a comparison tells nothing of that.
    pub(super) link: Digest,
    /// The id of its note in the database.
    #[serde(skip)]
    note: String,
}

type Reply = mpsc::Sender<Decision>;

/// With a database, each entry is a note there too, and it is the note that is taken.
#[derive(Debug)]
pub(crate) struct Queue {
    database: Option<Database>,
    /// Those of this process, by id.
    own: Mutex<HashMap<String, (Arc<Entry>, Reply)>>,
}

/// How a wait ended.
pub(super) enum Ending {
    Answered(Decision),
    TimedOut,
    Interrupted,
}

/// How often a wait looks, in memory, for a notice of its answer.
const GLANCE: Duration = Duration::from_millis(20);
/// How long another node has to record and pass on an answer that it took in time.
const HANDOVER: Duration = Duration::from_secs(5);

impl Entry {
    pub(super) fn shares_queue_with(&self, other: &Self) -> bool {
        (&self.waiting.profile, self.profile_id, &self.waiting.session)
            == (&other.waiting.profile, other.profile_id, &other.waiting.session)
    }
}

impl Queue {
    pub(crate) fn new(database: Option<Database>) -> Self {
        Self { database, own: Mutex::default() }
    }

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
        let link = Digest::of(link.as_bytes());
        let note =
            self.database.iter().map(|own| format!("{}-{}", own.node(), waiting.id)).collect();
        let entry = Arc::new(Entry { waiting, profile_id, link, note });
        if let Some(database) = &self.database {
            database.post(Note::Approval, &entry.note, &json(&*entry), alert.timeout + HANDOVER)?;
        }
        locked(&self.own).insert(entry.waiting.id.clone(), (entry.clone(), reply));
        Ok(entry)
    }

    /// Those that fit, oldest first.
    pub(crate) fn find(
        &self,
        fits: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Arc<Entry>>, StoreError> {
        let mut all = match &self.database {
            Some(database) => shared(database)?,
            None => Vec::from_iter(locked(&self.own).values().map(|(entry, _)| entry.clone())),
        };
        all.retain(|entry| fits(entry));
        all.sort_by(|a, b| a.waiting.created_at.cmp(&b.waiting.created_at));
        Ok(all)
    }

    /// Returns whether this was the answer that counts. One that cannot be recorded denies.
    pub(crate) fn answer(
        &self,
        broker: &Broker,
        entry: &Entry,
        decision: Decision,
    ) -> Result<bool, BrokerError> {
        let Waiting { id, session, command, .. } = &entry.waiting;
        let Ok(profile) = entry.waiting.profile.parse::<ProfileName>() else { return Ok(false) };
        let record = || {
            broker.record_answer(
                &profile,
                session.as_deref(),
                &format!("{id} {}", decision.name()),
                command,
            )
        };
        let Some(database) = &self.database else {
            let Some(reply) = self.withdraw(entry) else { return Ok(false) };
            return record().map(|()| reply.send(decision).is_ok());
        };
        if !database.take(Note::Approval, &entry.note)? {
            return Ok(false);
        }
        let recorded = record();
        let decision = if recorded.is_ok() { decision } else { Decision::Deny };
        database.post(Note::Answer, id, &json(&decision), 12 * HANDOVER)?;
        recorded.map(|()| true)
    }

    /// Takes one of this process's out. Dropping what it returns ends the wait.
    pub(super) fn withdraw(&self, entry: &Entry) -> Option<Reply> {
        locked(&self.own).remove(&entry.waiting.id).map(|(_, reply)| reply)
    }

    pub(super) fn wait(
        &self,
        entry: &Entry,
        answer: &mpsc::Receiver<Decision>,
        limit: Duration,
    ) -> Ending {
        let Some(database) = &self.database else {
            return match answer.recv_timeout(limit) {
                Err(RecvTimeoutError::Timeout) if self.withdraw(entry).is_some() => {
                    Ending::TimedOut
                }
                // Somebody may have taken it in time, and be recording the answer.
                first => {
                    first.or_else(|_| answer.recv()).map_or(Ending::Interrupted, Ending::Answered)
                }
            };
        };
        let follow = |limit: Duration| {
            let (start, mut watch) = (Instant::now(), None::<Box<dyn Watch>>);
            while start.elapsed() < limit {
                if !watch.as_ref().is_some_and(|watch| watch.is_current()) {
                    let (given, new) = database.note(Note::Answer, &entry.waiting.id).ok().unzip();
                    watch = new;
                    if let Some(decision) =
                        given.flatten().and_then(|own| serde_json::from_slice(own.expose()).ok())
                    {
                        return Ending::Answered(decision);
                    }
                }
                if answer.recv_timeout(GLANCE) == Err(RecvTimeoutError::Disconnected) {
                    return Ending::Interrupted;
                }
            }
            Ending::TimedOut
        };
        let mut ending = follow(limit);
        if !matches!(ending, Ending::Answered(_))
            && matches!(database.take(Note::Approval, &entry.note), Ok(false))
        {
            ending = follow(HANDOVER);
        }
        self.withdraw(entry);
        ending
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only text")
}

/// Those of every node.
fn shared(database: &Database) -> Result<Vec<Arc<Entry>>, StoreError> {
    let all = database.approvals()?.into_iter();
    Ok(all
        .filter_map(|(note, own)| {
            Some(Entry { note, ..serde_json::from_slice(own.expose()).ok()? }.into())
        })
        .collect())
}
