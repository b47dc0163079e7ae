//! One request: its keys put in, sent until a key is taken, and its reply made clean.

use std::sync::Arc;

use hyper::{
    Method, Request, Response, StatusCode, Uri, Version,
    header::{self, HeaderMap, HeaderName, HeaderValue},
    http::uri::{PathAndQuery, Scheme},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use keyfold_core::Secret;
use keyfold_net::Origin;
use keyfold_pool::{Answer, Lease, Pool, PoolError};
use keyfold_redact::{Eraser, Target};

use crate::{
    Body, Event, Refusal, Rules, Session, Source, Until, boxed, headers,
    range::Wanted,
    replay::Replay,
    reply,
    rules::Bound,
    swap::Head,
    tunnel::{detach, splice},
    websocket,
};

/// In a bound host's reply: the variables whose keys were really sent, or `none`.
const SWAPPED: HeaderName = HeaderName::from_static("keyfold-swapped");
const GRPC_ENCODINGS: HeaderName = HeaderName::from_static("grpc-accept-encoding");
const IDENTITY: HeaderValue = HeaderValue::from_static("identity");
/// A server's front may choose by these who gets the request.
const REROUTING: [HeaderName; 2] = [header::FORWARDED, HeaderName::from_static("x-forwarded-host")];

pub(crate) struct Exchange<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) rules: &'a Rules,
    pub(crate) origin: &'a Origin,
    /// Whether it came by a base URL, which also serves keys that commands are given.
    pub(crate) is_route: bool,
}

/// What is the same for each attempt.
struct Line {
    method: Method,
    is_h2: bool,
}

/// A key for this request.
struct Drawn<'a> {
    bound: &'a Bound,
    value: Secret,
    lease: Option<(Arc<Pool>, Lease)>,
}

impl<'a> Exchange<'a> {
    pub(crate) async fn run(
        self,
        mut request: Request<Body>,
        until: &Until,
    ) -> Result<Response<Body>, Refusal> {
        self.rules.upstream.dialler.guard.admit(self.origin)?;
        let is_bound = self.is_route || self.rules.intercepts(self.origin);
        let upgrade = request.extensions_mut().remove::<OnUpgrade>();
        let (parts, body) = request.into_parts();
        let line = Line { method: parts.method, is_h2: parts.version == Version::HTTP_2 };
        let path = parts.uri.into_parts().path_and_query.unwrap_or(PathAndQuery::from_static("/"));
        let mut head = Head { headers: parts.headers, path };

        // No other protocol could be cleaned.
        let can_upgrade = !is_bound || headers::has(&head.headers, header::UPGRADE, "websocket");
        let upgrade = upgrade.filter(|_| can_upgrade);
        pass_on(&mut head.headers, upgrade.is_some());
        head.headers.remove(header::HOST);
        head.headers.remove(header::EXPECT);
        let wanted = if is_bound { ask_plainly(&mut head.headers) } else { None };

        let mut drawn = Vec::new();
        for bound in &self.rules.keys {
            let key = &bound.key;
            if (key.is_hidden || self.is_route) && key.serves(self.origin) && head.asks_for(key) {
                drawn.push(self.draw(bound).await?);
            }
        }
        if drawn.is_empty() {
            let unswapped = self.rules.keys.iter().find(|bound| head.mentions(&bound.key));
            let origin = self.origin;
            self.session.record(unswapped.map_or(Event::Passed(origin), |bound| {
                Event::Unswapped { origin, name: &bound.key.name }
            }))?;
        }
        if !is_bound {
            let reply = self.send(&line, head, &[], body).await?;
            return self.conclude(reply, upgrade, None, until);
        }

        let mut eraser = self.rules.eraser().clone();
        let reply = match &mut drawn[..] {
            [only] if only.lease.is_some() => {
                self.fail_over(&line, head, only, body, &mut eraser).await?
            }
            all => {
                all.iter().for_each(|one| one.teach(&mut eraser));
                self.decoded(self.send(&line, head, all, body).await?)?
            }
        };
        let (mut head, body) = reply.into_parts();
        let unreadable = || Refusal::upstream(self.origin, "sent a part that it was not asked for");
        let window = match wanted.filter(|_| head.status == StatusCode::PARTIAL_CONTENT) {
            Some(wanted) => Some(wanted.narrow(&mut head).ok_or_else(unreadable)?),
            None => None,
        };
        reply::erase_headers(&eraser, &mut head.headers);
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        head.headers.remove(SWAPPED);
        let none = drawn.is_empty().then_some(HeaderValue::from_static("none"));
        for name in drawn.iter().map(|one| one.bound.label.clone()).chain(none) {
            head.headers.append(SWAPPED, name);
        }
        let body = match hyper::body::Body::is_end_stream(&body) {
            true => body,
            false => reply::cleaned(eraser.clone(), &head.headers, body, window),
        };
        self.conclude(Response::from_parts(head, body), upgrade, Some(eraser), until)
    }

    async fn draw(&self, bound: &'a Bound) -> Result<Drawn<'a>, Refusal> {
        let provider = match &bound.key.source {
            Source::Value(value) => return Ok(Drawn { bound, value: value.clone(), lease: None }),
            Source::Pool(provider) => provider,
        };
        let open = bound.pool.get().cloned();
        if let Some((pool, lease)) =
            open.as_ref().and_then(|pool| Some((pool.clone(), pool.try_lease()?)))
        {
            return Ok(Drawn { bound, value: lease.value().clone(), lease: Some((pool, lease)) });
        }
        let provider = provider.clone();
        let lease = move |session: &Session| {
            let pool = open.map_or_else(|| session.client.pool(&provider), Ok)?;
            let (value, lease) = match pool.lease() {
                Ok(lease) => (lease.value().clone(), Some(lease)),
                // The provider knows best whether it will serve this request, and says so in its own words.
                Err(error @ PoolError::Exhausted { .. }) => {
                    (pool.soonest().ok_or_else(|| Refusal::unavailable("no-key", error))?, None)
                }
                Err(_) => {
                    return Err(Refusal::unavailable(
                        "pool",
                        format!("the {provider} pool cannot be used; see `keyfold auth status`"),
                    ));
                }
            };
            // The pool reads by name, which a new profile may have taken.
            session.client.load().map(|_| (pool, value, lease))
        };
        let (pool, value, lease) = self.session.blocking(lease).await?;
        let pool = bound.pool.get_or_init(|| pool).clone();
        Ok(Drawn { bound, value, lease: lease.map(|lease| (pool, lease)) })
    }

    /// Sends it with one key after another, until one is not to blame or it cannot be sent again.
    async fn fail_over(
        &self,
        line: &Line,
        head: Head,
        drawn: &mut Drawn<'a>,
        body: Body,
        eraser: &mut Arc<Eraser>,
    ) -> Result<Response<Body>, Refusal> {
        let replay = Replay::new(body, self.rules.resend, &self.rules.upstream.dialler.usage);
        let mut body = replay.attempt().unwrap_or_default();
        loop {
            drawn.teach(eraser);
            let sent = self.send(line, head.clone(), std::slice::from_ref(drawn), body).await?;
            let mut reply = self.decoded(sent)?;
            let status = reply.status().as_u16();
            let Some((pool, lease)) = drawn.lease.take() else { return Ok(reply) };
            if !matches!(status, 401 | 402 | 429) {
                if reply.status().is_success() && lease.is_on_trial() {
                    // If it cannot be stored, the next rest is only longer.
                    let report = move |_: &Session| Ok(pool.report(&lease, &Answer::new(status)));
                    let _ = self.session.blocking(report).await;
                }
                return Ok(reply);
            }

            let said = reply::peek(reply.body_mut()).await;
            let wait =
                reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
            let mut answer = Answer::from_http(status, wait, &said);
            answer.code = answer.code.filter(|_| status != 401 || head.relies_on(&drawn.bound.key));
            let (origin, name) = (self.origin, &*drawn.bound.key.name);
            self.session.record(Event::Blamed { origin, name, entry: lease.id(), status })?;
            let retry = move |session: &Session| {
                let next = pool.retry(lease, &answer).ok();
                session.client.load().map(|_| next.map(|next| (pool, next)))
            };
            let Some((pool, next)) = self.session.blocking(retry).await? else { return Ok(reply) };
            let Some(again) = replay.attempt() else { return Ok(reply) };
            (body, drawn.value, drawn.lease) = (again, next.value().clone(), Some((pool, next)));
        }
    }

    async fn send(
        &self,
        line: &Line,
        mut head: Head,
        keys: &[Drawn<'_>],
        body: Body,
    ) -> Result<Response<Body>, Refusal> {
        let origin = self.origin;
        for Drawn { bound, value, lease } in keys {
            let entry = lease.as_ref().map(|(_, lease)| lease.id());
            self.session.record(Event::Swapped { origin, name: &bound.key.name, entry })?;
            head.swap(&bound.key, value.expose())?;
        }
        let scheme = if origin.is_secure() { Scheme::HTTPS } else { Scheme::HTTP };
        let uri =
            Uri::builder().scheme(scheme).authority(origin.authority()).path_and_query(head.path);
        let mut request = Request::new(body);
        *request.uri_mut() = uri.build().map_err(Refusal::bad)?;
        *request.method_mut() = line.method.clone();
        *request.headers_mut() = head.headers;
        let reply = self.rules.upstream.client(line.is_h2).request(request).await;
        Ok(reply.map_err(|error| Refusal::failed(origin, &error))?.map(boxed))
    }

    fn decoded(&self, reply: Response<Body>) -> Result<Response<Body>, Refusal> {
        let unknown =
            || Refusal::upstream(self.origin, "sent a reply in an encoding that cannot be cleaned");
        reply::decoded(reply).ok_or_else(unknown)
    }

    /// Fits the reply to the client's connection, and carries on after a change of protocol.
    fn conclude(
        &self,
        mut reply: Response<Body>,
        upgrade: Option<OnUpgrade>,
        eraser: Option<Arc<Eraser>>,
        until: &Until,
    ) -> Result<Response<Body>, Refusal> {
        let switches = reply.status() == StatusCode::SWITCHING_PROTOCOLS;
        pass_on(reply.headers_mut(), switches);
        *reply.version_mut() = Version::default();
        if switches {
            let unasked = || Refusal::upstream(self.origin, "changed its protocol unasked");
            let (client, server) = (upgrade.ok_or_else(unasked)?, hyper::upgrade::on(&mut reply));
            detach(until.clone(), async move {
                let (client, server) =
                    (TokioIo::new(client.await.ok()?), TokioIo::new(server.await.ok()?));
                match eraser {
                    Some(eraser) => websocket::relay(client, server, eraser).await.ok(),
                    None => splice(client, server).await,
                }
            });
        }
        Ok(reply)
    }
}

impl Drawn<'_> {
    /// A login may have been refreshed since the rules were made.
    fn teach(&self, eraser: &mut Arc<Eraser>) {
        let is_known = |one: &Target| one.value.expose() == self.value.expose();
        if !eraser.targets().iter().any(is_known) {
            let (key, value) = (&self.bound.key, self.value.clone());
            let new = Target {
                name: key.name.clone(),
                value,
                placeholder: Some(key.placeholder.as_str().into()),
            };
            *eraser = Eraser::new([eraser.targets(), &[new]].concat()).into();
        }
    }
}

fn pass_on(headers: &mut HeaderMap, is_upgrade: bool) {
    let protocol = is_upgrade.then(|| headers.get(header::UPGRADE).cloned()).flatten();
    headers::strip(headers);
    if let Some(protocol) = protocol {
        headers.insert(header::UPGRADE, protocol);
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

/// Asks for a reply that can be cleaned, from the host that was matched.
fn ask_plainly(headers: &mut HeaderMap) -> Option<Wanted> {
    headers.insert(header::ACCEPT_ENCODING, IDENTITY);
    headers.get_mut(GRPC_ENCODINGS).into_iter().for_each(|offer| *offer = IDENTITY);
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    REROUTING.into_iter().for_each(|name| _ = headers.remove(name));
    Wanted::widen(headers)
}
