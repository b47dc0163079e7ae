//! A profile's side of the egress proxy: its placeholders, its rules, and what its commands get.

mod bindings;
mod client;
mod equip;

use std::sync::Arc;

use keyfold_core::ProfileName;
use keyfold_egress::{Proxy, Rules, Usage};
use keyfold_net::Guard;
use keyfold_redact::Target;
use keyfold_store::{ListFiles, Policy, Settings, StoreError, Watch};
use serde::Serialize;

pub(crate) use self::{
    bindings::Bindings,
    client::{Follower, Notes, Reporter, refusal},
};
use crate::{Broker, BrokerError, Profile, run};

/// A request has one to its client and one to its server.
const SOCKETS: u64 = 2;

/// What all of a broker's profiles share.
#[derive(Debug)]
pub(crate) struct Outbound {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) usage: Arc<Usage>,
    lists: ListFiles,
}

/// Rules, and a watch on the files that they were read from.
#[derive(Debug)]
pub(crate) struct Ruling {
    pub(crate) rules: Arc<Rules>,
    watch: Vec<Box<dyn Watch>>,
}

/// A variable that commands get a placeholder for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BindingRow {
    /// Its name.
    pub name: String,
    /// Where its key may go.
    pub hosts: Vec<String>,
    /// The provider whose pool it stands for.
    pub pool: Option<String>,
    /// Whether that holds only under the gateway, so that `run` gives the key itself.
    pub gateway_only: bool,
}

impl Outbound {
    pub(crate) fn new(proxy: Proxy, settings: &Settings) -> Self {
        let (usage, limits) = (Usage::default(), settings.limits());
        usage.limit(SOCKETS * limits.requests, limits.buffer);
        Self { proxy: proxy.into(), usage: usage.into(), lists: ListFiles::default() }
    }
}

impl Ruling {
    pub(crate) fn current(&self) -> Option<Arc<Rules>> {
        self.watch.is_current().then(|| self.rules.clone())
    }
}

impl Broker {
    /// A policy's address guard, and a watch on its list files.
    pub(crate) fn address_guard(
        &self,
        policy: &Policy,
        bindings: &Bindings,
    ) -> Result<(Guard, Vec<Box<dyn Watch>>), StoreError> {
        let egress = policy.egress();
        let files =
            egress.block_files.iter().map(|path| self.outbound.lists.read(&self.home, path));
        let (lists, watch): (Vec<_>, _) = files.collect::<Result<_, _>>()?;
        let guard = Guard {
            allow: egress.allow.clone(),
            bound: bindings
                .keys
                .iter()
                .filter(|key| key.is_hidden)
                .flat_map(|key| key.origins.clone())
                .collect(),
            block: [egress.block.clone(), lists].concat(),
            private: egress.allow_private.clone().unwrap_or_default(),
        };
        Ok((guard, watch))
    }

    /// Also sets the limits of `usage`, unless it is that of all. A key that is `retired` may still work.
    pub(crate) fn ruling(
        &self,
        profile: &Profile,
        bindings: &Bindings,
        retired: Vec<Target>,
        usage: &Arc<Usage>,
    ) -> Result<Ruling, StoreError> {
        let (guard, watch) = self.address_guard(profile.policy(), bindings)?;
        let limits = self.limit(profile, usage);
        let hidden = bindings.hidden.iter().cloned();
        // A value that is left as it is holds no hidden one, whose bytes would show in the hold-back.
        let given = profile.masked().into_iter().map(|(name, value)| Target {
            name: name.into(),
            value: bindings.disguise(&value),
            placeholder: None,
        });
        let is_real = |one: &Target| {
            bindings.hidden.iter().all(|own| own.placeholder.as_deref() != one.value.expose_str())
        };
        let targets = hidden.chain(retired).chain(given.filter(is_real)).collect();
        let shared = (self.outbound.proxy.clone(), usage.clone());
        let rules = Rules::new(shared, guard, bindings.keys.clone(), targets, limits.body).into();
        Ok(Ruling { rules, watch })
    }

    fn limit(&self, profile: &Profile, usage: &Arc<Usage>) -> keyfold_store::Limits {
        let limits = profile.policy().limits(&self.settings().limits());
        if !Arc::ptr_eq(usage, &self.outbound.usage) {
            usage.limit(SOCKETS * limits.requests, limits.buffer);
        }
        limits
    }

    /// The variables of a profile that commands get placeholders for.
    ///
    /// # Errors
    ///
    /// As [`profile`](Self::profile).
    pub fn bindings(&self, name: &ProfileName) -> Result<Vec<BindingRow>, BrokerError> {
        let profile = self.profile(name)?;
        let inherited = run::inherited(&profile, false);
        let [always, served] =
            [false, true].map(|by_default| Bindings::new(&profile, &inherited, None, by_default));
        let rows = served.keys.iter().filter(|key| key.is_hidden).map(|key| BindingRow {
            name: key.name.clone(),
            hosts: key.origins.iter().map(ToString::to_string).collect(),
            pool: key.provider().map(Into::into),
            gateway_only: always.named(&key.name).is_none(),
        });
        Ok(rows.collect())
    }
}
