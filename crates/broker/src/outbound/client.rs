//! What the proxy asks of a profile that is no tenant, and how its doings are recorded.

use std::{
    collections::HashMap,
    ffi::OsString,
    sync::{Arc, Mutex},
};

use keyfold_core::{ProfileName, Secret};
use keyfold_egress::{Client, Event, Refusal, Rules};
use keyfold_pool::Pool;
use keyfold_redact::{Redactor, Target};
use keyfold_store::Watch;

use super::{Bindings, Ruling};
use crate::{Broker, BrokerError, Profile, audit::Record, locked};

const MAX_NOTES: usize = 5;
const MAX_RETIRED: usize = 256;

/// For a person: what the proxy refused a command, or did not swap for it.
pub(crate) type Notes = Arc<Mutex<Vec<String>>>;

/// Writes one client's events to the audit log.
#[derive(Debug)]
pub(crate) struct Reporter {
    pub(crate) broker: Broker,
    pub(crate) profile: ProfileName,
    /// Masked.
    pub(crate) session: Option<String>,
    pub(crate) notes: Notes,
}

/// Follows one command's profile, so that a key that is removed is no longer sent.
pub(crate) struct Follower {
    pub(super) reporter: Reporter,
    /// The keys that it has had, the latest first.
    pub(super) earlier: Mutex<Vec<Target>>,
    pub(super) inherited: Vec<(OsString, Secret)>,
    /// What `placeholders` defaults to.
    pub(super) by_default: bool,
    /// Whether the command was given the profile's values.
    pub(super) has_keys: bool,
    pub(super) ruling: Mutex<Option<Arc<Ruling>>>,
    pub(super) loading: Mutex<()>,
    pub(super) pools: Mutex<HashMap<String, Arc<Pool>>>,
}

/// The cause may name the operator's files, which are not a command's to know.
pub(crate) fn refusal(error: &BrokerError) -> Refusal {
    match error {
        BrokerError::Suspended(_) => Refusal::forbidden("suspended", "the profile is suspended"),
        BrokerError::Audit(_) => Refusal::unavailable("audit", "the audit log cannot be written"),
        _ => Refusal::unavailable(
            "broken_profile",
            "the profile, or a file under its `block_files`, does not load; `keyfold doctor` says why",
        ),
    }
}

impl Reporter {
    pub(crate) fn record(
        &self,
        event: &Event<'_>,
        mask: &dyn Fn(&str) -> String,
    ) -> Result<(), Refusal> {
        let (action, text) = match *event {
            Event::Passed(origin) => ("egress", origin.to_string()),
            Event::Swapped { origin, name, entry: None } => {
                ("egress.swap", format!("{origin} {name}"))
            }
            Event::Swapped { origin, name, entry: Some(entry) } => {
                ("egress.swap", format!("{origin} {name} {entry}"))
            }
            Event::Unswapped { origin, name } => ("egress.unswapped", format!("{origin} {name}")),
            Event::Blamed { origin, name, entry, status } => {
                ("egress.blame", format!("{origin} {name} {entry} {status}"))
            }
            Event::Refused { detail, .. } => ("egress", detail.into()),
        };
        let mask = |text: &str| Redactor::default().redact_command(mask(text).as_bytes());
        let mut record = Record {
            subject: Some(mask(&text)),
            session: self.session.clone(),
            ..self.broker.record(&self.profile, action)
        };
        let note = match *event {
            Event::Refused { code, .. } => {
                (record.verdict, record.error) = ("deny".into(), Some(code.into()));
                Some(format!("egress: {code}: {text}"))
            }
            Event::Unswapped { origin, name } => Some(format!(
                "egress: {origin} got the placeholder of {name}, not its key\nhint: `keyfold egress list` has its hosts; declare other places under [egress.headers] or [egress.query]"
            )),
            _ => None,
        };
        if let (Some(note), mut notes) = (note.as_deref().map(mask), locked(&self.notes))
            && notes.len() < MAX_NOTES
            && !notes.contains(&note)
        {
            notes.push(note);
        }
        self.broker.audit().append(&record).map_err(|error| refusal(&error))
    }
}

impl Follower {
    pub(super) fn follow(
        &self,
        profile: &Profile,
        bindings: &Bindings,
        watch: Box<dyn Watch>,
    ) -> Result<Arc<Rules>, BrokerError> {
        let broker = &self.reporter.broker;
        if profile.is_suspended() {
            return Err(BrokerError::Suspended(profile.name().clone()));
        }
        let none = Bindings::default();
        let bindings = if self.has_keys { bindings } else { &none };
        let mut retired = std::mem::take(&mut *locked(&self.earlier));
        retired.retain(|old| {
            bindings.hidden.iter().all(|own| own.value.expose() != old.value.expose())
        });
        retired.truncate(MAX_RETIRED);
        *locked(&self.earlier) = [&bindings.hidden[..], &retired].concat();
        let mut ruling = broker.ruling(profile, bindings, retired, &broker.outbound.usage)?;
        ruling.watch.push(watch);
        locked(&self.pools).values().for_each(|pool| pool.recheck());
        Ok(locked(&self.ruling).insert(ruling.into()).rules.clone())
    }

    fn reload(&self) -> Result<Arc<Rules>, BrokerError> {
        let Reporter { broker, profile: name, .. } = &self.reporter;
        let (watch, profile) = (broker.profiles.watch(name)?, broker.profile(name)?);
        let bindings =
            Bindings::new(&profile, &self.inherited, broker.profiles.id(name)?, self.by_default);
        self.follow(&profile, &bindings, watch)
    }
}

impl Client for Follower {
    fn current(&self) -> Option<Arc<Rules>> {
        let ruling = locked(&self.ruling).clone()?;
        ruling.current()
    }

    fn latest(&self) -> Option<Arc<Rules>> {
        locked(&self.ruling).as_ref().map(|ruling| ruling.rules.clone())
    }

    fn load(&self) -> Result<Arc<Rules>, Refusal> {
        let _alone = locked(&self.loading);
        self.current().map_or_else(|| self.reload(), Ok).map_err(|error| refusal(&error))
    }

    fn pool(&self, provider: &str) -> Result<Arc<Pool>, Refusal> {
        let mut pools = locked(&self.pools);
        if let Some(pool) = pools.get(provider) {
            return Ok(pool.clone());
        }
        let Reporter { broker, profile, .. } = &self.reporter;
        let pool = Pool::resume(broker.pools(profile), &provider.parse().expect("it is a pool's"));
        let pool = Arc::new(pool.map_err(|error| refusal(&error.into()))?);
        Ok(pools.entry(provider.into()).or_insert(pool).clone())
    }

    fn record(&self, event: &Event<'_>, mask: &dyn Fn(&str) -> String) -> Result<(), Refusal> {
        self.reporter.record(event, mask)
    }
}
