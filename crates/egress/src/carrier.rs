//! Gets one request to its server: with its keys, and again if a connection or a key fails.

use std::{error::Error, sync::Arc};

use hyper::{Method, Request, Response, Uri, header::RETRY_AFTER, http::uri::Scheme};
use keyfold_core::Secret;
use keyfold_pool::{Answer, Lease, Pool, PoolError};
use keyfold_redact::{Eraser, Target};

use crate::{
    Body, Event, Refusal, Session, Source, boxed, exchange::Exchange, replay::Replay, reply,
    rules::Bound, swap::Head,
};

/// How often a request is sent again for its connection's fault.
const RESENDS: usize = 3;

pub(crate) struct Carrier<'a> {
    pub(crate) exchange: Exchange<'a>,
    pub(crate) method: Method,
    pub(crate) is_h2: bool,
    pub(crate) head: Head,
    pub(crate) body: Replay,
    pub(crate) keys: Vec<Drawn<'a>>,
    /// It knows every key that was sent.
    pub(crate) eraser: Arc<Eraser>,
}

/// A key for this request.
pub(crate) struct Drawn<'a> {
    pub(crate) bound: &'a Bound,
    value: Secret,
    lease: Option<(Arc<Pool>, Lease)>,
}

impl<'a> Carrier<'a> {
    /// Takes a value for a key.
    pub(crate) async fn draw(&mut self, bound: &'a Bound) -> Result<(), Refusal> {
        let (provider, except) = match &bound.key.source {
            Source::Value(value) => {
                self.keys.push(Drawn { bound, value: value.clone(), lease: None });
                return Ok(());
            }
            Source::Pool { provider, except } => (provider, except),
        };
        let open = bound.pool.get().cloned();
        if let Some((pool, lease)) =
            open.as_ref().and_then(|pool| Some((pool.clone(), pool.try_lease(except)?)))
        {
            self.keys.push(Drawn {
                bound,
                value: lease.value().clone(),
                lease: Some((pool, lease)),
            });
            return Ok(());
        }
        let (provider, except) = (provider.clone(), except.clone());
        let lease = move |session: &Session| {
            let pool = open.map_or_else(|| session.client.pool(&provider), Ok)?;
            let (value, lease) = match pool.lease_except(except.clone()) {
                Ok(lease) => (lease.value().clone(), Some(lease)),
                // The provider knows best whether it will serve this request, and says so in its own words.
                Err(error @ PoolError::Exhausted { .. }) => (
                    pool.soonest(&except).ok_or_else(|| Refusal::unavailable("no_key", error))?,
                    None,
                ),
                Err(_) => {
                    let detail =
                        format!("the {provider} pool cannot be used; see `keyfold auth status`");
                    return Err(Refusal::unavailable("pool", detail));
                }
            };
            Ok((pool, value, lease))
        };
        let (pool, value, lease) = Box::pin(self.consult(bound, lease)).await?;
        let pool = bound.pool.get_or_init(|| pool).clone();
        self.keys.push(Drawn { bound, value, lease: lease.map(|lease| (pool, lease)) });
        Ok(())
    }

    /// A pool reads the profile as it is by then, so its keys are held to the rules of that moment.
    fn consult<T: Send + 'static, F: FnOnce(&Session) -> Result<T, Refusal> + Send + 'static>(
        &self,
        bound: &Bound,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<'a, T, F> {
        let (name, origin) = (bound.key.name.clone(), self.exchange.origin.clone());
        self.exchange.session.blocking(move |session| {
            let done = work(session)?;
            let moved = || {
                Refusal::unavailable("changed", format!("{name} is no longer bound to {origin}"))
            };
            session.client.load()?.lets(&name, &origin).then_some(done).ok_or_else(moved)
        })
    }

    /// Sends it with one of a pool's keys after another, until one is not to blame or it cannot be sent
    /// again. The reply is decoded.
    pub(crate) async fn fail_over(&mut self) -> Result<Response<Body>, Refusal> {
        let mut body = self.body.attempt().unwrap_or_default();
        loop {
            let unknown = "sent a reply in an encoding that cannot be cleaned";
            let reply = reply::decoded(self.send(body).await?);
            let mut reply =
                reply.ok_or_else(|| Refusal::upstream(self.exchange.origin, unknown))?;
            let status = reply.status();
            // With two pools' keys there is no telling which was refused.
            let mut leased = self
                .keys
                .iter_mut()
                .enumerate()
                .filter_map(|(at, one)| Some((at, one.lease.take()?)));
            let (Some((at, (pool, lease))), None) = (leased.next(), leased.next()) else {
                return Ok(reply);
            };
            if !matches!(status.as_u16(), 401 | 402 | 429) {
                if status.is_success() && lease.is_on_trial() {
                    // If it cannot be stored, the next rest is only longer.
                    let report =
                        move |_: &Session| Ok(pool.report(&lease, &Answer::new(status.as_u16())));
                    let _ = Box::pin(self.exchange.session.blocking(report)).await;
                }
                return Ok(reply);
            }
            let next =
                Box::pin(self.blame(self.keys[at].bound, pool.clone(), lease, &mut reply)).await?;
            let Some((next, again)) = next.and_then(|next| Some((next, self.body.attempt()?)))
            else {
                return Ok(reply);
            };
            (body, self.keys[at].value, self.keys[at].lease) =
                (again, next.value().clone(), Some((pool, next)));
        }
    }

    /// Returns a key that this request has not tried, if there is one.
    async fn blame(
        &mut self,
        bound: &Bound,
        pool: Arc<Pool>,
        lease: Lease,
        reply: &mut Response<Body>,
    ) -> Result<Option<Lease>, Refusal> {
        let (status, said) = (reply.status().as_u16(), reply::peek(reply.body_mut()).await);
        let wait = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let mut answer = Answer::from_http(status, wait, &said);
        answer.code = answer.code.filter(|_| status != 401 || self.head.relies_on(&bound.key));
        let (origin, name) = (self.exchange.origin, &*bound.key.name);
        self.exchange.record(Event::Blamed { origin, name, entry: lease.id(), status })?;
        Ok(self
            .consult(bound, move |_| Ok(pool.retry(lease, &answer).ok()))
            .await
            .unwrap_or_default())
    }

    pub(crate) async fn send(&mut self, mut body: Body) -> Result<Response<Body>, Refusal> {
        let (Exchange { origin, rules, .. }, mut resends) = (self.exchange, 0..RESENDS);
        loop {
            let mut head = self.head.clone();
            for Drawn { bound: Bound { key, .. }, value, lease } in &self.keys {
                let entry = lease.as_ref().map(|(_, lease)| lease.id());
                self.exchange.record(Event::Swapped { origin, name: &key.name, entry })?;
                head.swap(key, value.expose())?;
                // A login may have been refreshed since the rules were made.
                if self.eraser.targets().iter().all(|one| one.value.expose() != value.expose()) {
                    let placeholder = Some(key.placeholder.as_str().into());
                    let new = Target { name: key.name.clone(), value: value.clone(), placeholder };
                    self.eraser = Eraser::new([self.eraser.targets(), &[new]].concat()).into();
                }
            }
            let scheme = if origin.is_secure() { Scheme::HTTPS } else { Scheme::HTTP };
            let uri = Uri::builder()
                .scheme(scheme)
                .authority(origin.authority())
                .path_and_query(head.path);
            let mut request = Request::new(body);
            *request.uri_mut() = uri.build().map_err(Refusal::bad)?;
            *request.method_mut() = self.method.clone();
            *request.headers_mut() = head.headers;
            let error = match rules.upstream.client(self.is_h2).request(request).await {
                Ok(reply) => return Ok(reply.map(boxed)),
                Err(error) => error,
            };
            let is_safe =
                !error.is_connect() && (self.method.is_idempotent() || was_not_read(&error));
            let again = resends.next().filter(|_| is_safe).and_then(|_| self.body.attempt());
            body = again.ok_or_else(|| Refusal::failed(origin, &error))?;
        }
    }
}

/// Whether the server has said that it did not act on the request.
fn was_not_read(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| {
        let is_closing = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        error.is_remote() && (is_closing || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
