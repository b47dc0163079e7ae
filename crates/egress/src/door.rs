//! One command's way to the proxy.

use std::{convert::Infallible, fmt, sync::Arc};

use futures_util::FutureExt;
use hyper::{HeaderMap, Request, body::Incoming, header::PROXY_AUTHORIZATION, service::service_fn};
use hyper_util::rt::TokioIo;
use keyfold_core::Secret;
use keyfold_net::Socket;
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    ProxyError, Refusal, Session, Usage, boxed, hex, random,
    reply::Watched,
    swap,
    tunnel::{detach, http1},
    usage::Resource,
};

/// A session behind a password of its own. Dropping it ends every connection that came through it.
pub struct Door {
    session: Arc<Session>,
    usage: Arc<Usage>,
    password: Secret,
    closed: DropGuard,
}

/// What a client gave a proxy: a bearer token, or the password of `Basic`, or else its user.
pub fn proxy_credential(headers: &HeaderMap) -> Option<Vec<u8>> {
    let value = headers.get(PROXY_AUTHORIZATION)?.as_bytes();
    let from_basic = || {
        let pair = swap::basic(value)?;
        pair.rsplit(|&byte| byte == b':').find(|part| !part.is_empty()).map(Into::into)
    };
    swap::credential("bearer", value).map(Into::into).or_else(from_basic)
}

impl Door {
    /// Its connections count towards `usage`.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn new(session: Arc<Session>, usage: Arc<Usage>) -> Result<Self, ProxyError> {
        let password = hex(&random()?).into();
        Ok(Self { session, usage, password, closed: CancellationToken::new().drop_guard() })
    }

    /// What a client must give, with any user.
    pub fn password(&self) -> &Secret {
        &self.password
    }

    /// Serves a connection in a task of its own.
    pub fn serve(&self, socket: impl Socket + 'static) {
        let (held, closed) =
            (self.usage.take(Resource::Sockets, 1), self.closed.token().child_token());
        let has_room = held.is_some();
        let until = closed.cancelled_owned().map(move |()| drop(held)).boxed().shared();
        let shared = Arc::new((self.session.clone(), self.password.clone(), until.clone()));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (session, password, until) = &*shared;
                let given = proxy_credential(request.headers()).unwrap_or_default();
                // Many clients ask once without it, so that is no event.
                if !bool::from(given.ct_eq(password.expose())) {
                    return Ok(Refusal::unknown_client()
                        .into_response()
                        .map(|body| Watched::new(body, None)));
                }
                let answer = match has_room {
                    true => session.proxy(request.map(boxed), until).await,
                    false => Err(Refusal::crowded()),
                };
                Ok::<_, Infallible>(session.respond(answer, None))
            }
        });
        let mut http = http1();
        if !has_room {
            let brief = std::time::Duration::from_millis(100);
            http.keep_alive(false)
                .timer(hyper_util::rt::TokioTimer::new())
                .header_read_timeout(brief);
        }
        detach(until, http.serve_connection(TokioIo::new(socket), service).with_upgrades());
    }
}

impl fmt::Debug for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Door").finish_non_exhaustive()
    }
}
