//! One profile in memory, and how it follows its files.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use keyfold_core::{ProfileName, Scope, Secret};
use keyfold_egress::{Rules, Usage};
use keyfold_guard::Turn;
use keyfold_pool::{Lease, Pool, PoolError};
use keyfold_redact::{Redactor, Target};
use keyfold_sandbox::{
    local::{Cell, Plan},
    remote::{Account, Ledger},
};
use keyfold_store::{Limits, ProviderId, RandomId, StoreError, Watch};

use super::{Shared, redactors::Slot};
use crate::{
    Broker, BrokerError, Profile,
    audit::AuditLog,
    locked,
    outbound::{Bindings, Ruling},
    run,
};

/// How often references and other programs' logins are read again, since nothing announces those.
const REREAD: Duration = Duration::from_secs(60);
/// How soon a profile that did not load is tried again, though its files are the same.
const RETRY: Duration = Duration::from_secs(2);
/// How long a value stays masked once it has left the profile.
const RETIREMENT: Duration = Duration::from_secs(86_400);
/// How many bytes of such values are kept, or twice what the profile has had if that is more.
const RETIRED_BYTES: usize = 64 << 10;
const SMALL_BYTES: usize = 4 << 10;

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

#[derive(Debug, Default)]
struct Memory {
    /// As it last loaded.
    profile: Option<Arc<Profile>>,
    retired: VecDeque<Retired>,
    /// The most bytes that it has had masked.
    largest: usize,
}

/// A value that has left the profile.
#[derive(Clone, Debug)]
struct Retired {
    name: String,
    value: Secret,
    since: Instant,
    /// Whether it was behind a placeholder. It may still work, so it must not be guessed either.
    was_hidden: bool,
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

#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) profile: Arc<Profile>,
    pub(super) scope: Scope,
    retired: Vec<Retired>,
    /// One for what its commands are given, and one for all.
    redactors: [Arc<Slot>; 2],
    bindings: OnceLock<Arc<Bindings>>,
    pub(super) ruling: Mutex<Option<Arc<Ruling>>>,
    /// Whether its index is built sooner than another thread could be woken to build it.
    pub(super) is_small: bool,
}

impl Content {
    pub(super) fn retired(&self) -> Vec<Target> {
        let target = |Retired { name, value, was_hidden, .. }| Target {
            name,
            value,
            placeholder: was_hidden.then(String::new),
        };
        self.retired.iter().cloned().map(target).collect()
    }

    /// Those of the egress proxy, if they have been made and their list files are unchanged.
    pub(super) fn rules(&self) -> Option<Arc<Rules>> {
        let ruling = locked(&self.ruling).clone()?;
        ruling.current()
    }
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
        content.bindings.get_or_init(|| bind(&content.profile, self.id).into())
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

/// Under the gateway, placeholders are the default.
fn bind(profile: &Profile, id: RandomId) -> Bindings {
    Bindings::new(profile, &run::inherited(profile, false), Some(id), true)
}

impl Memory {
    /// Takes in the profile as it is now, and retires the values that it no longer has.
    fn replace(&mut self, profile: Arc<Profile>, id: RandomId) -> Content {
        let masked = profile.masked();
        let own_bytes: usize = masked.iter().map(|(_, value)| value.expose().len()).sum();
        self.largest = self.largest.max(own_bytes);
        if let Some(old) = self.profile.replace(profile.clone()) {
            let retired = self.retired.iter().map(|one| &one.value);
            let known: Vec<_> =
                profile.valued().map(|(_, value)| value).chain(retired).cloned().collect();
            let known = known.iter().chain(masked.iter().map(|(_, value)| value));
            let known: HashSet<_> = known.map(Secret::expose).collect();
            let gone =
                old.masked().into_iter().filter(|(_, value)| !known.contains(value.expose()));
            let bindings = std::cell::LazyCell::new(|| bind(&old, id));
            self.retired.extend(gone.map(|(name, value)| Retired {
                was_hidden: bindings.disguise(&value).expose() != value.expose(),
                name: name.into(),
                value,
                since: Instant::now(),
            }));
        }
        let mut bytes: usize = self.retired.iter().map(|one| one.value.expose().len()).sum();
        let is_due = |since: &Instant, bytes| {
            bytes > RETIRED_BYTES.max(2 * self.largest) || since.elapsed() > RETIREMENT
        };
        while let Some(oldest) = self.retired.pop_front_if(|one| is_due(&one.since, bytes)) {
            bytes -= oldest.value.expose().len();
        }
        let own = profile.active().map(|(variable, value)| (variable.name.clone(), value.clone()));
        Content {
            scope: Scope::new(profile.name().clone(), own),
            retired: self.retired.iter().cloned().collect(),
            redactors: Default::default(),
            bindings: OnceLock::new(),
            ruling: Mutex::default(),
            is_small: own_bytes + bytes <= SMALL_BYTES,
            profile: profile.clone(),
        }
    }
}
