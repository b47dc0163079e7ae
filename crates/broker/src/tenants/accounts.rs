//! Two profiles on one remote account could read each other's files and environments.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use keyfold_core::ProfileName;
use keyfold_sandbox::remote::{Account, Identity};
use keyfold_store::Kind;

use crate::{Broker, BrokerError, locked};

/// How often every policy is read again. A profile that is new to an account has them read at once.
const REREAD: Duration = Duration::from_secs(5);
/// How long a host's addresses and keys are taken to stay the same.
const REMEMBER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Accounts(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    read: Option<Instant>,
    chosen: Vec<(ProfileName, Account)>,
    identities: HashMap<Account, (Identity, Instant)>,
}

impl Accounts {
    /// Refuses both, and not only the later: what the first has left there would be the second's after
    /// a restart.
    pub(super) fn check(
        &self,
        broker: &Broker,
        name: &ProfileName,
        account: &Account,
    ) -> Result<(), BrokerError> {
        let known = &mut *locked(&self.0);
        let is_listed = known.chosen.iter().any(|(own, chosen)| own == name && chosen == account);
        if !is_listed || known.read.is_none_or(|at| at.elapsed() > REREAD) {
            let chosen = |name: ProfileName| {
                let sandbox = broker
                    .profiles
                    .policy(&name)
                    .ok()?
                    .chosen_sandbox()
                    .ok()?
                    .filter(|one| one.kind == Kind::Ssh)?;
                broker.account(&name, &sandbox).ok().map(|account| (name, account))
            };
            known.chosen = broker.profile_names()?.into_iter().filter_map(chosen).collect();
            known.identities.retain(|_, (_, at)| at.elapsed() < REMEMBER);
            known.read = Some(Instant::now());
        }
        let mut identity = |account: &Account| match known.identities.get(account) {
            Some((identity, _)) => Ok(identity.clone()),
            None => account.identity().inspect(|identity| {
                _ = known.identities.insert(account.clone(), (identity.clone(), Instant::now()))
            }),
        };
        let own = identity(account).map_err(|error| {
            BrokerError::unconfined(format!("ssh does not accept the sandbox's settings: {error}"))
        })?;
        let may_meet = |other: &Account| {
            other.user.is_none() || account.user.is_none() || other.user == account.user
        };
        // One that ssh does not accept cannot log in either.
        let mut others =
            known.chosen.iter().filter(|(other, account)| other != name && may_meet(account));
        match others.any(|(_, other)| identity(other).is_ok_and(|other| other.meets(&own))) {
            true => Err(BrokerError::unconfined("another profile has the same remote account, so each could read the other\nhint: give each profile a user of its own there".into())),
            false => Ok(()),
        }
    }
}
