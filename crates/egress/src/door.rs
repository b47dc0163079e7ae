//! One command's way to the proxy.

use std::{
    convert::Infallible,
    fmt,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::select};
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use keyfold_core::Secret;
use keyfold_net::Socket;
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    ProxyError, Refusal, Session, Usage, boxed, hex, proxy_credential, random,
    reply::Watched,
    tunnel::{detach, http1},
    usage::Resource,
};

/// How long a connection has to give the password.
const INTRODUCTION: Duration = Duration::from_secs(10);

/// A session behind a password of its own. Dropping it ends every connection that came through it.
pub struct Door {
    session: Arc<Session>,
    usage: Arc<Usage>,
    password: Secret,
    closed: DropGuard,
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
        let Some(held) = self.usage.take(Resource::Sockets, 1) else {
            // Answering would hold the descriptor that there is no room for.
            return drop(self.session.refused(&Refusal::crowded()));
        };
        let closed = self.closed.token().child_token().cancelled_owned();
        let until = closed.map(move |()| drop(held)).boxed().shared();
        let shared = Arc::new((
            self.session.clone(),
            self.password.clone(),
            until.clone(),
            AtomicBool::new(false),
        ));
        let stranger = {
            let shared = shared.clone();
            async move {
                tokio::time::sleep(INTRODUCTION).await;
                if shared.3.load(Ordering::Relaxed) {
                    pending().await
                }
            }
        };
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (session, password, until, is_known) = &*shared;
                let given = proxy_credential(request.headers()).unwrap_or_default();
                // Many clients ask once without it, so that is no event.
                if !bool::from(given.ct_eq(password.expose())) {
                    return Ok(Refusal::unknown_client()
                        .into_response()
                        .map(|body| Watched::new(body, None)));
                }
                is_known.store(true, Ordering::Relaxed);
                Ok::<_, Infallible>(
                    session.respond(session.proxy(request.map(boxed), until).await, None),
                )
            }
        });
        let serving = http1().serve_connection(TokioIo::new(socket), service).with_upgrades();
        detach(until, select(serving, Box::pin(stranger)));
    }
}

impl fmt::Debug for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Door").finish_non_exhaustive()
    }
}
