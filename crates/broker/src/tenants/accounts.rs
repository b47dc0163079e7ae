//! Two profiles on one remote account could read each other's files and environments.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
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

type Chosen = Arc<[(ProfileName, Account)]>;

/// No lock is held while OpenSSH or the resolver is asked.
#[derive(Debug, Default)]
pub(super) struct Accounts {
    chosen: Mutex<Option<(Chosen, Instant)>>,
    identities: Mutex<HashMap<Account, (Identity, Instant)>>,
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
        let chosen = self.chosen(broker, name, account)?;
        let refused = |error| {
            BrokerError::unconfined(format!("ssh does not accept the sandbox's settings: {error}"))
        };
        let own = self.identity(account).map_err(refused)?;
        let may_meet = |other: &Account| {
            other.user.is_none() || account.user.is_none() || other.user == account.user
        };
        let mut others =
            chosen.iter().filter(|(other, account)| other != name && may_meet(account));
        // One that ssh does not accept cannot log in either.
        if others.any(|(_, other)| self.identity(other).is_ok_and(|other| other.meets(&own))) {
            let reason = "another profile has the same remote account, so each could read the other\nhint: give each profile a user of its own there";
            return Err(BrokerError::unconfined(reason.into()));
        }
        Ok(())
    }

    /// The account that each profile's commands run on.
    fn chosen(
        &self,
        broker: &Broker,
        name: &ProfileName,
        account: &Account,
    ) -> Result<Chosen, BrokerError> {
        let is_good = |(all, at): &(Chosen, Instant)| {
            at.elapsed() < REREAD
                && all.iter().any(|(own, chosen)| own == name && chosen == account)
        };
        if let Some((all, _)) = locked(&self.chosen).clone().filter(is_good) {
            return Ok(all);
        }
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
        let (at, all) = (
            Instant::now(),
            broker.profile_names()?.into_iter().filter_map(chosen).collect::<Chosen>(),
        );
        locked(&self.identities).retain(|_, (_, at)| at.elapsed() < REMEMBER);
        *locked(&self.chosen) = Some((all.clone(), at));
        Ok(all)
    }

    fn identity(&self, account: &Account) -> std::io::Result<Identity> {
        if let Some((identity, _)) = locked(&self.identities).get(account) {
            return Ok(identity.clone());
        }
        let identity = account.identity()?;
        locked(&self.identities).insert(account.clone(), (identity.clone(), Instant::now()));
        Ok(identity)
    }
}
