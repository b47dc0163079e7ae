//! One request made fit to be passed on, and its reply made clean.

use std::sync::Arc;

use hyper::{
    Request, Response, StatusCode, Version,
    body::Body as _,
    header::{self, HeaderMap, HeaderName, HeaderValue},
    http::uri::PathAndQuery,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use keyfold_net::Origin;
use keyfold_redact::Eraser;

use crate::{
    Body, Event, Refusal, Rules, Session, Until,
    carrier::Carrier,
    headers,
    range::Wanted,
    replay::Replay,
    reply,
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

#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) rules: &'a Rules,
    pub(crate) origin: &'a Origin,
    /// Whether it came by a base URL, which also serves keys that commands are given.
    pub(crate) is_route: bool,
}

impl Exchange<'_> {
    pub(crate) async fn run(
        self,
        mut request: Request<Body>,
        until: &Until,
    ) -> Result<Response<Body>, Refusal> {
        let Self { rules, origin, is_route, .. } = self;
        let upgrade = request.extensions_mut().remove::<OnUpgrade>();
        let (parts, body) = request.into_parts();
        let body = Replay::new(body, rules.resend, &rules.upstream.dialler.usage);
        rules.upstream.dialler.guard.admit(origin)?;
        let (is_bound, mut headers) = (is_route || rules.intercepts(origin), parts.headers);

        // No other protocol could be cleaned.
        let upgrade = upgrade.filter(|_| !is_bound || is_websocket(&headers));
        pass_on(&mut headers, upgrade.is_some());
        headers.remove(header::HOST);
        headers.remove(header::EXPECT);
        if !body.is_empty() && !headers.contains_key(header::CONTENT_LENGTH) {
            headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let wanted = if is_bound { ask_plainly(&mut headers) } else { None };
        let path = parts.uri.into_parts().path_and_query.unwrap_or(PathAndQuery::from_static("/"));
        let mut carrier = Carrier {
            exchange: self,
            method: parts.method,
            is_h2: parts.version == Version::HTTP_2,
            head: Head { headers, path },
            body,
            keys: Vec::new(),
            eraser: rules.eraser.clone(),
        };

        for bound in &rules.keys {
            let key = &bound.key;
            if (key.is_hidden || is_route) && key.serves(origin) && carrier.head.asks_for(key) {
                carrier.draw(bound).await?;
            }
        }
        if carrier.keys.is_empty() {
            self.record(match rules.keys.iter().find(|bound| carrier.head.mentions(&bound.key)) {
                Some(bound) => Event::Unswapped { origin, name: &bound.key.name },
                None => Event::Passed(origin),
            })?;
        }
        if is_bound {
            let reply = carrier.fail_over().await?;
            return self.conclude(
                self.clean(reply, &carrier, wanted)?,
                upgrade,
                Some(carrier.eraser),
                until,
            );
        }
        let body = carrier.body.attempt().unwrap_or_default();
        let reply = Box::pin(carrier.send(body)).await?;
        if headers::items(reply.headers(), header::TRANSFER_ENCODING)
            .any(|name| !name.eq_ignore_ascii_case(b"chunked"))
        {
            return Err(Refusal::upstream(
                origin,
                "sent a transfer encoding that it was not asked for",
            ));
        }
        self.conclude(reply, upgrade, None, until)
    }

    pub(crate) fn record(&self, event: Event<'_>) -> Result<(), Refusal> {
        self.session.record(event, || Some(self.rules))
    }

    fn clean(
        &self,
        reply: Response<Body>,
        carrier: &Carrier<'_>,
        wanted: Option<Wanted>,
    ) -> Result<Response<Body>, Refusal> {
        let (mut head, mut body) = reply.into_parts();
        let unclean = || {
            Refusal::upstream(
                self.origin,
                "sent a part that `Range` did not ask for, which cannot be cleaned",
            )
        };
        let is_part = head.status == StatusCode::PARTIAL_CONTENT;
        let window = is_part
            .then(|| wanted.and_then(|wanted| wanted.narrow(&mut head)).ok_or_else(unclean))
            .transpose()?;
        reply::erase_headers(&carrier.eraser, &mut head.headers);
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        head.headers.remove(SWAPPED);
        let none = carrier.keys.is_empty().then_some(HeaderValue::from_static("none"));
        for name in carrier.keys.iter().map(|one| one.bound.label.clone()).chain(none) {
            head.headers.append(SWAPPED, name);
        }
        if !body.is_end_stream() {
            body = reply::cleaned(carrier.eraser.clone(), &head.headers, body, window);
        }
        Ok(Response::from_parts(head, body))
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

fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"))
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
