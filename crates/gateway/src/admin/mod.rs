//! The operator's calls. One that destroys something must be confirmed.

pub(crate) mod credentials;
pub(crate) mod profiles;
pub(crate) mod tokens;

use std::{
    collections::VecDeque,
    sync::Mutex,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use keyfold_broker::{
    Broker, BrokerError, Database, Digest, Note, ProfileName, RandomId, StoreError, locked,
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{gate::Caller, problem::Problem};

const LIFE: Duration = Duration::from_secs(300);
const MAX_OPEN: usize = 4096;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Confirm {
    /// From the 428 that the same call gets without it. It works once, within five minutes.
    confirm: Option<String>,
}

/// Those that were handed out and not yet used, newest first. With a database they are there, so that
/// any node takes them.
#[derive(Debug, Default)]
pub(crate) struct Confirmations(Mutex<VecDeque<(String, Instant)>>);

fn name(text: &str) -> Result<ProfileName, Problem> {
    text.parse().map_err(|_| {
        Problem::bad(
            "a profile's name is 1 to 64 of a-z, 0-9, `_` and `-`, starting with a letter or digit",
        )
    })
}

impl Caller {
    /// Does work on the home, audited under this token.
    async fn manage<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Broker) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, Problem> {
        self.blocking(|caller| work(&caller.pass.broker(caller.gateway()))).await
    }

    /// The same, for a change to a profile's values. Those that it replaces stay masked.
    async fn change<T: Send + 'static>(
        &self,
        name: ProfileName,
        work: impl FnOnce(&Broker, &ProfileName) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, Problem> {
        let tenants = &self.gateway().tenants;
        self.manage(move |broker| {
            tenants.learn(&name);
            work(broker, &name)
        })
        .await
    }

    /// Uses up the confirmation of exactly this deed, or hands one out. `object` is the caller's
    /// text, so it is not repeated.
    async fn confirm(
        &self,
        given: Confirm,
        name: &ProfileName,
        deed: String,
        object: &str,
    ) -> Result<(), Problem> {
        let name = name.clone();
        let id = self.manage(move |broker| broker.profile_id(&name)).await?;
        let terms = (self.pass.id.clone(), id, deed, object.to_owned());
        let (gateway, confirmations) = (self.gateway(), &self.gateway().confirmations);
        let (database, failed) =
            (gateway.broker().database(), |error: StoreError| gateway.problem(&error.into()));
        // It is known by its terms too, so that it is found for no other deed.
        let key = |id: &str| Digest::of(format!("{id} {terms:?}").as_bytes()).to_string();
        let Some(given) = given.confirm else {
            let id = RandomId::new().map_err(|error| Problem::internal("random", &error))?;
            let detail =
                format!("nothing has changed: to {}, repeat the call with ?confirm={id}", terms.2);
            let mut problem = Problem::new(StatusCode::PRECONDITION_REQUIRED, "confirm", detail);
            problem.confirm = Some(id.to_string().into());
            confirmations.give(database, key(&id.to_string())).map_err(failed)?;
            return Err(problem);
        };
        let detail = "that confirmation was used, has expired or is for something else; ask again without it";
        let is_good = confirmations.take(database, &key(&given)).map_err(failed)?;
        is_good.then_some(()).ok_or_else(|| Problem::new(StatusCode::CONFLICT, "confirm", detail))
    }
}

impl Confirmations {
    fn give(&self, database: Option<&Database>, key: String) -> Result<(), StoreError> {
        let Some(database) = database else {
            let mut open = locked(&self.0);
            open.truncate(MAX_OPEN - 1);
            open.push_front((key, Instant::now()));
            return Ok(());
        };
        database.post(Note::Confirmation, &key, b"", LIFE)
    }

    fn take(&self, database: Option<&Database>, key: &str) -> Result<bool, StoreError> {
        let Some(database) = database else {
            let mut open = locked(&self.0);
            let found = open.iter().position(|(own, made)| own == key && made.elapsed() <= LIFE);
            return Ok(found.and_then(|index| open.remove(index)).is_some());
        };
        database.take(Note::Confirmation, key)
    }
}
