//! `CONNECT`: a bound host is intercepted, and any other is passed on unread.

use std::{convert::Infallible, sync::Arc, time::Duration};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::HOST,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use keyfold_net::{Origin, Socket};
use tokio::{io::copy_bidirectional_with_sizes, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{Body, Event, Refusal, Session, Until, boxed, upstream::BUFFER};

const HANDSHAKE: Duration = Duration::from_secs(30);
const PIECE: usize = 64 << 10;

/// Runs `work` by itself until it or the client's leave ends. An error in it closes both ends.
pub(crate) fn detach<T>(until: Until, work: impl Future<Output = T> + Send + 'static) {
    keyfold_core::spawn(async move {
        tokio::select! {
            biased;
            _ = work => {}
            () = until => {}
        }
    });
}

pub(crate) async fn splice(mut client: impl Socket, mut server: impl Socket) -> Option<()> {
    copy_bidirectional_with_sizes(&mut client, &mut server, PIECE, PIECE).await.ok().map(drop)
}

pub(crate) fn http1() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER);
    http
}

impl Session {
    pub(crate) async fn connect(
        self: &Arc<Self>,
        origin: Origin,
        request: Request<Body>,
        until: Until,
    ) -> Result<Response<Body>, Refusal> {
        let (rules, upgrade) = (self.rules().await?, hyper::upgrade::on(request));
        let (dialler, client) =
            (&rules.upstream.dialler, async { upgrade.await.ok().map(TokioIo::new) });
        // Some clients tunnel plain HTTP too.
        let either = [origin.clone(), origin.clone().with_security(false)];
        let bound = either.into_iter().find(|one| rules.intercepts(one));
        dialler.guard.admit(bound.as_ref().unwrap_or(&origin))?;
        let Some(origin) = bound else {
            self.record(Event::Passed(&origin), || Some(&*rules))?;
            let server = dialler.dial(&origin).await?;
            detach(until, async move { splice(client.await?, server).await });
            return Ok(Response::default());
        };
        let tls = origin.is_secure().then(|| dialler.proxy.server_tls(&origin)).transpose()?;
        let session = self.clone();
        detach(until.clone(), async move {
            let client = client.await?;
            let Some(tls) = tls else {
                return session.intercept(origin, client, false, until).await;
            };
            match timeout(HANDSHAKE, TlsAcceptor::from(tls).accept(client)).await.ok()? {
                Ok(client) => {
                    let is_h2 = client.get_ref().1.alpn_protocol() == Some(b"h2");
                    session.intercept(origin, client, is_h2, until).await
                }
                Err(why) if why.kind() == std::io::ErrorKind::InvalidData => {
                    let host = origin.authority();
                    let detail = format!(
                        "a client of {host} gave up on TLS, perhaps for not trusting the proxy: {why}"
                    );
                    session.refused(&Refusal::forbidden("client_tls", detail)).ok()
                }
                Err(_) => None,
            }
        });
        Ok(Response::default())
    }

    async fn intercept(
        self: Arc<Self>,
        origin: Origin,
        client: impl Socket + 'static,
        is_h2: bool,
        until: Until,
    ) -> Option<()> {
        let shared = Arc::new((self, origin.authority(), origin, until));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (session, authority, origin, until) = &*shared;
                let answer = match is_for(&request, authority, origin) {
                    true => session.forward(origin, request.map(boxed), until).await,
                    false => Err(Refusal::new(
                        StatusCode::MISDIRECTED_REQUEST,
                        "other_host",
                        format!("a request in the tunnel to {authority} names another host"),
                    )),
                };
                Ok::<_, Infallible>(session.respond(answer, None))
            }
        });
        let client = TokioIo::new(client);
        if !is_h2 {
            return http1().serve_connection(client, service).with_upgrades().await.ok();
        }
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.max_concurrent_streams(100).max_send_buf_size(BUFFER / 4);
        http.serve_connection(client, service).await.ok()
    }
}

fn is_for(request: &Request<Incoming>, authority: &str, origin: &Origin) -> bool {
    let hosts =
        request.headers().get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default());
    let is_same =
        |named| named == authority || Origin::new(origin.is_secure(), named).as_ref() == Ok(origin);
    request.method() != hyper::Method::CONNECT
        && hosts.chain(request.uri().authority().map(|one| one.as_str())).all(is_same)
}
