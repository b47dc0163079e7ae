//! Refreshing a login that keyfold owns: lock, read again, refresh, save, and only then use.

use std::time::{Duration, Instant};

use keyfold_net::{Endpoint, NetError, Request, Response};
use keyfold_store::{
    Fingerprint, Health, Identity, Job, PoolPolicy, ProviderId, StoreError, Tokens,
};

use crate::{
    Answer, Member, PoolError, Pools,
    health::{self, rest_ends},
    login::LoginFields,
    roster::MARGIN,
};

const DISCOVERY: &str = "/.well-known/openid-configuration";
/// How long new tokens are held on to for a database that is away.
const PERSIST: Duration = Duration::from_secs(600);
const SPENT: &str = "its token was sent and no answer was stored; if this stays, log in again";

struct Failure {
    answer: Option<Answer>,
    reason: String,
    /// Whether the provider may have taken the token, with no word of that.
    is_open: bool,
}

impl<T: ToString> From<T> for Failure {
    fn from(reason: T) -> Self {
        Self { answer: None, reason: reason.to_string(), is_open: false }
    }
}

pub(crate) fn token_url(provider: &ProviderId, policy: &PoolPolicy) -> Option<Endpoint> {
    policy.token_url.clone().or_else(|| provider.built_in()?.login?.token_url.parse().ok())
}

impl Pools {
    /// The entry as it is after a refresh, by this caller or by one that it waited for. `strikes`
    /// is given if the provider refused the token, and then follows the login to its new one.
    pub(crate) fn refresh(&self, seen: &Member, strikes: Option<u32>) -> Result<Member, PoolError> {
        let _only = self.profiles.store().exclusive(Job::Refresh(&self.name))?;
        let mut edit = self.profiles.edit(&self.name)?;
        let current = stored(&edit, &seen.identity)?;
        let now = crate::now();
        let renewed = current.fingerprint != seen.fingerprint
            && current.expires_at().is_none_or(|end| now < end);
        let wanted = (strikes.is_some() || current.is_due(now)) && !renewed;
        let alive = current.health.as_ref().is_none_or(|health| !health.dead);
        let Some(tokens) = current.tokens.as_ref().ok().filter(|_| wanted && alive) else {
            return Ok(current);
        };
        let provider = &seen.identity.provider;
        let policy = edit.policy().pools().get(provider).cloned().unwrap_or_default();
        let health = current.health.clone().unwrap_or_default();
        let is_spent = health.refreshing;
        // A node can lose its lock and go on, or die with the answer, so it first says what it is about.
        if let Some(own) = current.fingerprint.filter(|_| self.profiles.database().is_some()) {
            health::set(&mut edit.auth, provider, own, Some(Health { refreshing: true, ..health }));
        }
        // The token can be spent only once, so find a full disk or a locked keyring first.
        edit.rehearse()?;

        let _shield = (self.shield)();
        let exchanged =
            if is_spent { Err(Failure::open(SPENT)) } else { exchange(provider, &policy, tokens) };
        let start = Instant::now();
        loop {
            match self.store_refreshed(&current, &exchanged, strikes) {
                Err(PoolError::Store(StoreError::Database(_)))
                    if !is_spent && start.elapsed() < PERSIST =>
                {
                    std::thread::sleep(Duration::from_millis(250));
                }
                stored => return stored,
            }
        }
    }

    fn store_refreshed(
        &self,
        current: &Member,
        exchanged: &Result<Tokens, Failure>,
        strikes: Option<u32>,
    ) -> Result<Member, PoolError> {
        let provider = &current.identity.provider;
        let mut edit = self.profiles.edit_auth(&self.name)?;
        let after = stored(&edit, &current.identity)?;
        let Some(old) = after.fingerprint.filter(|_| after.fingerprint == current.fingerprint)
        else {
            // It was removed or replaced meanwhile, and that stands.
            return Ok(after);
        };
        let tokens = match exchanged {
            Ok(fresh) => {
                edit.renew(after.identity.clone(), fresh)?;
                health::set(&mut edit.auth, provider, old, None);
                health::set(
                    &mut edit.auth,
                    provider,
                    Fingerprint::of(&fresh.access),
                    after_success(fresh, strikes),
                );
                Ok(fresh.clone())
            }
            Err(failure) => {
                health::set(
                    &mut edit.auth,
                    provider,
                    old,
                    Some(Health {
                        refreshing: failure.is_open && self.profiles.database().is_some(),
                        ..failure.health(after.health, strikes.is_some())
                    }),
                );
                after.tokens
            }
        };
        let member = Member::new(after.identity, tokens, &edit.auth);
        edit.commit()?;
        Ok(member)
    }
}

/// The owned entry as the store has it now.
fn stored(edit: &keyfold_store::Edit<'_>, identity: &Identity) -> Result<Member, PoolError> {
    let tokens = edit.tokens(identity)?.ok_or_else(|| "it was removed".into());
    Ok(Member::new(identity.clone(), tokens, &edit.auth))
}

/// A token that is due from the start gets half its life before the next refresh.
fn after_success(fresh: &Tokens, strikes: Option<u32>) -> Option<Health> {
    let now = crate::now();
    let life =
        fresh.expires_at.map(|end| end.saturating_sub(now)).filter(|life| *life < 2 * MARGIN);
    let refresh_after = life.map_or(0, |life| now + (life / 2).max(1));
    Some(Health { strikes: strikes.unwrap_or(0), refresh_after, ..Health::default() })
        .filter(|health| *health != Health::default())
}

impl Failure {
    fn open(reason: impl ToString) -> Self {
        Self { is_open: true, ..reason.into() }
    }

    /// A token that has not ended or been `refused` is still used while the refresh waits.
    fn health(&self, old: Option<Health>, refused: bool) -> Health {
        let old = old.unwrap_or_default();
        let (strikes, answer) = (old.strikes.saturating_add(1), self.answer.as_ref());
        let again = rest_ends(
            5,
            strikes,
            answer.and_then(|answer| answer.retry_after),
            crate::since_1970(),
        );
        Health {
            status: answer.map(|answer| answer.status),
            reason: format!("refresh failed: {}", self.reason),
            strikes,
            until: if refused { again.max(old.until) } else { old.until },
            refresh_after: again,
            dead: old.dead || answer.is_some_and(|answer| answer.terminal().is_some()),
            refreshing: false,
        }
    }
}

fn exchange(provider: &ProviderId, policy: &PoolPolicy, old: &Tokens) -> Result<Tokens, Failure> {
    let refresh = old.refresh.as_ref().ok_or("it has no refresh token")?;
    let endpoint = discover(token_url(provider, policy).ok_or("profile.toml has no token_url")?)?;
    let login = provider.built_in().and_then(|row| row.login);
    let client = old
        .client_id
        .as_deref()
        .or(policy.client_id.as_deref())
        .or(login.map(|login| login.client_id));

    let mut form = vec![("grant_type", &b"refresh_token"[..])];
    form.extend(client.map(|client| ("client_id", client.as_bytes())));
    let request = match login.and_then(|login| login.header) {
        Some(header) => Request::form(endpoint, &form).header(header, refresh.clone()),
        None => {
            Request::form(endpoint, &[&form[..], &[("refresh_token", refresh.expose())]].concat())
        }
    };
    let fields = serde_json::from_slice::<LoginFields>(ask(request)?.body.expose()).ok();
    let fresh = fields
        .and_then(|fields| fields.tokens())
        .ok_or(Failure::open("the answer has no access_token"))?;
    Ok(Tokens {
        refresh: fresh.refresh.or(old.refresh.clone()),
        client_id: old.client_id.clone(),
        ..fresh
    })
}

/// The token endpoint that an OpenID configuration names, which must be on the same server.
fn discover(endpoint: Endpoint) -> Result<Endpoint, Failure> {
    if !endpoint.url().path().ends_with(DISCOVERY) {
        return Ok(endpoint);
    }
    let origin = endpoint.url().origin();
    let body = ask(Request::get(endpoint)).map_err(|failure| failure.reason)?.body;
    let configuration: serde_json::Value =
        serde_json::from_slice(body.expose()).unwrap_or_default();
    let named =
        configuration["token_endpoint"].as_str().and_then(|url| url.parse::<Endpoint>().ok());
    Ok(named
        .filter(|named| named.url().origin() == origin)
        .ok_or("the OpenID configuration names no token endpoint on its own server")?)
}

fn ask(request: Request) -> Result<Response, Failure> {
    let response =
        request.header("accept", "application/json".into()).send().map_err(
            |error| match error {
                NetError::Failed { .. } | NetError::Redirected { .. } => error.into(),
                sent => Failure::open(sent),
            },
        )?;
    let answer =
        Answer::from_http(response.status, response.retry_after.as_deref(), response.body.expose());
    if answer.is_success() {
        return Ok(response);
    }
    let reason = answer.terminal().map_or_else(|| format!("HTTP {}", answer.status), Into::into);
    Err(Failure { answer: Some(answer), reason, is_open: false })
}
