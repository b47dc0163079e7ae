//! A tenant's values: those that it has, and those that it had and that are still masked.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use keyfold_core::{Scope, Secret};
use keyfold_egress::Rules;
use keyfold_guard::Context;
use keyfold_redact::Target;
use keyfold_store::{Grant, RandomId};

use super::redactors::Slot;
use crate::{
    Profile, locked,
    outbound::{Bindings, Ruling},
    run,
};

/// How long a value stays masked once it has left the profile.
const RETIREMENT: Duration = Duration::from_secs(86_400);
/// How many bytes of such values are kept, or twice what the profile has had if that is more.
const RETIRED_BYTES: usize = 64 << 10;
const SMALL_BYTES: usize = 4 << 10;

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// As it last loaded.
    profile: Option<Arc<Profile>>,
    retired: VecDeque<Retired>,
    /// The most bytes that it has had masked.
    largest: usize,
}

/// A value that has left the profile.
#[derive(Clone, Debug)]
pub(super) struct Retired {
    pub(super) name: String,
    pub(super) value: Secret,
    since: Instant,
    /// Whether it was behind a placeholder. It may still work, so it must not be guessed either.
    pub(super) was_hidden: bool,
}

#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) profile: Arc<Profile>,
    pub(super) scope: Scope,
    pub(super) retired: Vec<Retired>,
    /// One for what its commands are given, and one for all.
    pub(super) redactors: [Arc<Slot>; 2],
    pub(super) bindings: OnceLock<Arc<Bindings>>,
    /// What its verdicts rest on.
    pub(super) grounds: OnceLock<Box<(Context, Vec<Grant>)>>,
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

/// Under the gateway, placeholders are the default.
pub(super) fn bind(profile: &Profile, id: RandomId) -> Bindings {
    Bindings::new(profile, &run::inherited(profile, false), Some(id), true)
}

impl Memory {
    /// Takes in the profile as it is now, and retires the values that it no longer has.
    pub(super) fn replace(&mut self, profile: Arc<Profile>, id: RandomId) -> Content {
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
            grounds: OnceLock::new(),
            ruling: Mutex::default(),
            is_small: own_bytes + bytes <= SMALL_BYTES,
            profile: profile.clone(),
        }
    }
}
