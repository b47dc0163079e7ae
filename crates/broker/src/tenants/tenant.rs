//! One profile in memory, and how it follows its files.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use keyfold_core::{ProfileName, Scope};
use keyfold_egress::{Rules, Usage};
use keyfold_guard::Turn;
use keyfold_pool::{Lease, Pool, PoolError};
use keyfold_redact::Redactor;
use keyfold_sandbox::{
    local::{Cell, Plan},
    remote::{Account, Ledger},
};
use keyfold_store::{Limits, ProviderId, REREAD, RandomId, StoreError, Watch};

use super::{
    Shared,
    content::{Content, Memory, bind},
    redactors::Slot,
};
use crate::{Broker, BrokerError, audit::AuditLog, locked, outbound::Bindings, run};

/// How soon a profile that did not load is tried again, though its files are the same.
const RETRY: Duration = Duration::from_secs(2);

/// One profile, for as long as it keeps its id.
#[derive(Debug)]
pub struct Tenant {
    pub(super) name: ProfileName,
    id: RandomId,
    pub(super) broker: Broker,
    pub(super) shared: Arc<Shared>,
    view: Mutex<Option<Arc<View>>>,
    /// Held through a load, so that there is one at a time.
    memory: Mutex<Memory>,
    pools: Mutex<HashMap<ProviderId, Arc<Leases>>>,
    opening_cell: Mutex<()>,
    turn: Arc<Turn>,
    traffic: Arc<Usage>,
    /// How many views it has had.
    pub(super) loads: AtomicU64,
}

#[derive(Debug)]
pub(super) struct Leases {
    pub(super) pool: Arc<Pool>,
    /// The last of each entry, so that a report blames the value that was handed out.
    pub(super) latest: Mutex<HashMap<String, Lease>>,
}

/// Whether a tenant may be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It may, though its files need not be valid.
    Active,
    /// It is suspended.
    Suspended,
    /// It was deleted, and perhaps another has its name.
    Gone,
    /// The database cannot be reached to tell.
    Unknown,
}

/// A tenant as it was at one moment.
#[derive(Debug)]
pub struct View {
    watch: Option<Box<dyn Watch>>,
    expires: Option<Instant>,
    standing: Standing,
    limits: Limits,
    is_news: AtomicBool,
    /// Which of its tenant's it is, from 1.
    pub(super) number: u64,
    pub(super) content: Result<Content, Arc<BrokerError>>,
}

impl View {
    /// Whether it may be served.
    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Its limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Its variables.
    ///
    /// # Errors
    ///
    /// If it did not load.
    pub fn scope(&self) -> Result<&Scope, BrokerError> {
        self.content().map(|content| &content.scope)
    }

    /// Its rules for the egress proxy, if they have been made. It never waits.
    pub fn rules(&self) -> Option<Arc<Rules>> {
        self.content.as_ref().ok()?.rules()
    }

    /// True the first time that it is asked, unless this is only one more failure like the last.
    pub fn is_news(&self) -> bool {
        self.is_news.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn content(&self) -> Result<&Content, BrokerError> {
        self.content.as_ref().map_err(|cause| BrokerError::Broken(cause.clone()))
    }

    fn is_unchanged(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_current())
    }
}

impl Tenant {
    pub(super) fn new(
        broker: &Broker,
        shared: Arc<Shared>,
        name: ProfileName,
        id: RandomId,
    ) -> Self {
        let mut broker = broker.clone();
        broker.audit = broker.audit.keeping(&name, shared.audit_bytes.clone());
        Self {
            name,
            id,
            traffic: Usage::within(broker.outbound.usage.clone()).into(),
            broker,
            shared,
            view: Mutex::default(),
            memory: Mutex::default(),
            pools: Mutex::default(),
            opening_cell: Mutex::default(),
            turn: Arc::default(),
            loads: AtomicU64::default(),
        }
    }

    /// The profile's name.
    pub fn name(&self) -> &ProfileName {
        &self.name
    }

    /// The profile's id.
    pub fn id(&self) -> RandomId {
        self.id
    }

    /// The profile as it is now, if that is in memory. It never waits.
    pub fn current(&self) -> Option<Arc<View>> {
        let view = locked(&self.view).clone()?;
        (view.expires.is_none_or(|at| Instant::now() < at) && view.is_unchanged()).then_some(view)
    }

    /// The limits that it last had. It never waits.
    pub fn limits(&self) -> Limits {
        let view = locked(&self.view).as_ref().map(|view| view.limits);
        view.unwrap_or_else(|| self.broker.profiles.defaults().limits(&self.shared.limits))
    }

    /// The profile as it is now.
    pub fn load(&self) -> Arc<View> {
        self.current().unwrap_or_else(|| self.reload(true))
    }

    pub(super) fn learn(&self) {
        if self.current().is_none() {
            self.reload(false);
        }
    }

    /// Whether it may be served now. It never waits.
    pub fn standing(&self) -> Standing {
        let view = locked(&self.view).clone();
        view.filter(|view| view.is_unchanged())
            .map_or_else(|| self.read_standing(), |view| view.standing)
    }

    fn read_standing(&self) -> Standing {
        let profiles = &self.broker.profiles;
        match (profiles.id(&self.name), profiles.is_suspended(&self.name)) {
            (Ok(id), _) if id != Some(self.id) => Standing::Gone,
            (Err(StoreError::UnknownProfile { .. }), _) => Standing::Gone,
            (Ok(_), Ok(false)) => Standing::Active,
            (Err(StoreError::Database(_)), _) | (_, Err(StoreError::Database(_))) => {
                Standing::Unknown
            }
            // What cannot be read is no reason to forget it, and none to serve it.
            _ => Standing::Suspended,
        }
    }

    fn reload(&self, fetch: bool) -> Arc<View> {
        let mut memory = locked(&self.memory);
        if let Some(view) = self.current() {
            return view;
        }
        let profiles = &self.broker.profiles;
        let with_files = |own| {
            Box::new(
                [own]
                    .into_iter()
                    .chain(profiles.store().watch_files(&self.name))
                    .collect::<Vec<_>>(),
            ) as _
        };
        let watch = profiles.watch(&self.name).ok().map(with_files);
        let is_active = self.read_standing() == Standing::Active;
        let loaded = profiles
            .load(&self.name, &|_| fetch && is_active)
            .map_err(BrokerError::from)
            .and_then(|stored| self.broker.with_files(stored));
        // Asked again, since what was read may be a new profile's that has taken the name.
        let standing = self.read_standing();
        let loaded = match standing {
            Standing::Gone => Err(BrokerError::Gone(self.name.clone())),
            _ => loaded,
        };
        let (limits, lasts) = match &loaded {
            Ok(profile) => {
                let fetches = profile.has_references();
                let borrows = profile.policy().pools().values().any(|pool| pool.sources.is_some());
                let lasts = if fetches && !(fetch && is_active) { Duration::ZERO } else { REREAD };
                let left =
                    profile.0.expires.map(|end| end.saturating_duration_since(Instant::now()));
                let lasts = left.map_or(lasts, |left| left.min(lasts));
                (
                    profile.policy().limits(&self.shared.limits),
                    (fetches || borrows).then_some(lasts),
                )
            }
            Err(_) => (self.limits(), Some(RETRY)),
        };
        let watch = watch.filter(|_| standing != Standing::Unknown);
        let content =
            loaded.map(|profile| memory.replace(profile.into(), self.id)).map_err(Arc::new);
        let expires = lasts.map(|lasts| Instant::now() + lasts);
        let cause =
            |content: &Result<_, Arc<BrokerError>>| content.as_ref().err().map(ToString::to_string);
        let is_told = |old: &Arc<View>| cause(&old.content) == cause(&content) && !old.is_news();
        let is_news = (!locked(&self.view).as_ref().is_some_and(is_told)).into();
        let number = self.loads.load(Ordering::Acquire) + 1;
        let view = Arc::new(View { number, watch, expires, standing, limits, is_news, content });
        let pools: Vec<_> = locked(&self.pools).values().cloned().collect();
        pools.iter().for_each(|leases| leases.pool.recheck());
        let mut current = locked(&self.view);
        self.loads.store(number, Ordering::Release);
        current.insert(view).clone()
    }

    pub(crate) fn bindings<'a>(&self, content: &'a Content) -> &'a Arc<Bindings> {
        content
            .bindings
            .get_or_init(|| bind(&content.profile, self.id).remembering(content.retired()).into())
    }

    /// With nothing hidden, one redactor serves both.
    pub(super) fn slot<'a>(&self, content: &'a Content, sees_all: bool) -> &'a Arc<Slot> {
        let hides = || {
            !self.bindings(content).hidden.is_empty()
                || content.retired.iter().any(|one| one.was_hidden)
        };
        &content.redactors[usize::from(sees_all && hides())]
    }

    /// Unless it `sees_all`, it knows no key that is behind a placeholder.
    pub(crate) fn redactor(&self, content: &Content, sees_all: bool) -> Redactor {
        let slot = self.slot(content, sees_all);
        if let Some(redactor) = slot.get() {
            return redactor;
        }
        let builder = run::teach_all(&content.profile, &run::inherited(&content.profile, false));
        let retired = content.retired.iter().filter(|one| sees_all || !one.was_hidden);
        let builder = retired.fold(builder, |builder, one| builder.secret(&one.name, &one.value));
        self.shared.redactors.keep(slot, self.bindings(content).teach(builder, sees_all).build())
    }

    /// Its last view, current or not.
    pub(super) fn latest(&self) -> Option<Arc<View>> {
        locked(&self.view).clone()
    }

    pub(super) fn latest_redactor(&self, sees_all: bool) -> Option<Redactor> {
        let view = self.latest()?;
        view.content.as_ref().ok().map(|content| self.redactor(content, sees_all))
    }

    pub(super) fn leases(
        &self,
        view: &View,
        provider: &ProviderId,
    ) -> Result<Arc<Leases>, BrokerError> {
        let rosters = &view.content()?.profile.rosters;
        if !rosters.iter().any(|roster| roster.provider == *provider && !roster.members.is_empty())
        {
            locked(&self.pools).remove(provider);
            return Err(PoolError::NoSuchEntry { provider: provider.clone() }.into());
        }
        if let Some(leases) = locked(&self.pools).get(provider) {
            return Ok(leases.clone());
        }
        let pool = Pool::open(self.broker.pools(&self.name), provider)?.into();
        let leases = Arc::new(Leases { pool, latest: Mutex::default() });
        Ok(locked(&self.pools).entry(provider.clone()).or_insert(leases).clone())
    }

    pub(crate) fn traffic(&self) -> &Arc<Usage> {
        &self.traffic
    }

    pub(super) fn has_audit_room(&self, limits: &Limits) -> bool {
        self.audit().has_room(limits.audit, self.shared.limits.audit)
    }

    pub(crate) fn cell(&self, plan: Plan) -> Result<Arc<Cell>, BrokerError> {
        let _alone = locked(&self.opening_cell);
        let cell = self.shared.cells.get((self.name.clone(), self.id), plan);
        cell.map_err(|error| BrokerError::Launch { program: "the command".into(), error })
    }

    /// Checks that no other profile has this remote account.
    pub(crate) fn claim(&self, account: &Account) -> Result<(), BrokerError> {
        self.shared.accounts.check(&self.broker, &self.name, account)
    }

    /// What is recorded in it ends with this process.
    pub(crate) fn ledger(&self) -> Result<Ledger, BrokerError> {
        let mut ledger = locked(&self.shared.ledger);
        let owned = ledger.take().map_or_else(|| self.broker.ledger().owned(), Ok);
        Ok(ledger
            .insert(owned.map_err(StoreError::io("write", self.broker.home().state()))?)
            .clone())
    }

    pub(crate) fn turn(&self) -> Arc<Turn> {
        self.turn.clone()
    }

    pub(super) fn audit(&self) -> &AuditLog {
        self.broker.audit()
    }

    pub(super) fn rest(&self) {
        self.audit().rest();
    }
}
