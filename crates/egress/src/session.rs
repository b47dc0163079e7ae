//! One client's requests.

use std::{
    collections::HashMap,
    fmt,
    hash::BuildHasher,
    ops::Deref,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared};
use hyper::{Method, Request, Response, http::uri::Scheme};
use keyfold_net::{InvalidOrigin, Origin};
use keyfold_pool::Pool;
use tokio::sync::Semaphore;

use crate::{Body, BodyError, Refusal, Rules, boxed, exchange::Exchange, locked, reply::Watched};

/// How long an event is not recorded again.
const REPEAT: Duration = Duration::from_secs(60);
const MAX_SEEN: usize = 4096;
/// How many threads may wait for one client.
const MAX_WAITING: usize = 4;

/// It ends when a client may no longer use the proxy, and owns whatever is to be held until then.
pub type Until = Shared<BoxFuture<'static, ()>>;

/// The profile that a client has been authenticated to.
pub trait Client: Send + Sync {
    /// Its rules, if they are in memory and current. It never waits.
    fn current(&self) -> Option<Arc<Rules>>;

    /// The last that it had, current or not. It never waits.
    fn latest(&self) -> Option<Arc<Rules>>;

    /// Its rules as they are now.
    ///
    /// # Errors
    ///
    /// If it is suspended or does not load.
    fn load(&self) -> Result<Arc<Rules>, Refusal>;

    /// One of its pools. It may wait.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    fn pool(&self, provider: &str) -> Result<Arc<Pool>, Refusal>;

    /// Records an event, before it takes effect. One that repeats is given once a minute. A host's name
    /// is the client's own text, so what is written of it goes through `mask`.
    ///
    /// # Errors
    ///
    /// If it cannot. The request is then refused.
    fn record(&self, event: &Event<'_>, mask: &dyn Fn(&str) -> String) -> Result<(), Refusal>;
}

/// What the proxy did.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "`name` is a key's variable, and `entry` the id of a pool's entry")]
pub enum Event<'a> {
    /// It let something through with no key.
    Passed(&'a Origin),
    /// It sent a key.
    Swapped { origin: &'a Origin, name: &'a str, entry: Option<&'a str> },
    /// It sent a placeholder, which was in no declared place or is not bound to this origin.
    Unswapped { origin: &'a Origin, name: &'a str },
    /// It blamed a pool's key for this status.
    Blamed { origin: &'a Origin, name: &'a str, entry: &'a str, status: u16 },
    /// It answered by itself.
    Refused { code: &'static str, detail: &'a str },
}

/// Answers the requests of one client.
pub struct Session {
    pub(crate) client: Box<dyn Client>,
    waiting: Arc<Semaphore>,
    hasher: foldhash::quality::RandomState,
    seen: Mutex<HashMap<u64, Instant, foldhash::fast::RandomState>>,
}

impl Session {
    /// One for `client`.
    pub fn new(client: impl Client + 'static) -> Arc<Self> {
        Arc::new(Self {
            client: Box::new(client),
            waiting: Semaphore::new(MAX_WAITING).into(),
            hasher: Default::default(),
            seen: Mutex::default(),
        })
    }

    /// Answers a `CONNECT`, or a request for an absolute URL.
    pub async fn answer<B>(self: &Arc<Self>, request: Request<B>, until: Until) -> Response<Body>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
    {
        self.watch(self.proxy(request.map(boxed), &until), &until).await
    }

    pub(crate) async fn watch(
        &self,
        answer: impl Future<Output = Result<Response<Body>, Refusal>>,
        until: &Until,
    ) -> Response<Body> {
        tokio::select! {
            biased;
            answer = answer => self.respond(answer, Some(until.clone())).map(boxed),
            () = until.clone() => Refusal::unavailable("ended", "the client may no longer use the proxy").into_response(),
        }
    }

    pub(crate) fn respond(
        &self,
        answer: Result<Response<Body>, Refusal>,
        until: Option<Until>,
    ) -> Response<Watched> {
        let response = answer.unwrap_or_else(|refusal| {
            // It is refused either way.
            let _ = self.refused(&refusal);
            refusal.into_response()
        });
        response.map(|body| Watched::new(body, until))
    }

    pub(crate) async fn proxy(
        self: &Arc<Self>,
        request: Request<Body>,
        until: &Until,
    ) -> Result<Response<Body>, Refusal> {
        let uri = request.uri();
        let not_for_a_proxy = || Refusal::bad("a proxy takes CONNECT, or an absolute URL");
        let authority = uri.authority().ok_or_else(not_for_a_proxy)?.as_str();
        if request.method() == Method::CONNECT {
            return Box::pin(self.connect(Origin::new(true, authority)?, request, until.clone()))
                .await;
        }
        let is_secure = uri.scheme() == Some(&Scheme::HTTPS);
        if !is_secure && uri.scheme() != Some(&Scheme::HTTP) {
            return Err(InvalidOrigin::Scheme.into());
        }
        self.forward(&Origin::new(is_secure, authority)?, request, until).await
    }

    pub(crate) async fn forward(
        self: &Arc<Self>,
        origin: &Origin,
        request: Request<Body>,
        until: &Until,
    ) -> Result<Response<Body>, Refusal> {
        let rules = &self.rules().await?;
        Exchange { session: self, rules, origin, is_route: false }.run(request, until).await
    }

    pub(crate) async fn rules(self: &Arc<Self>) -> Result<Arc<Rules>, Refusal> {
        match self.client.current() {
            Some(rules) => Ok(rules),
            None => Box::pin(self.blocking(|session| session.client.load())).await,
        }
    }

    /// Does work that may wait, on a thread that can. It is finished even if the client leaves.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (session, place) = (self.clone(), self.waiting.clone().acquire_owned().await);
        keyfold_core::spawn_blocking(move || (work(&session), place).0).await?
    }

    pub(crate) fn refused(&self, Refusal { code, detail, .. }: &Refusal) -> Result<(), Refusal> {
        self.record(Event::Refused { code, detail }, || self.client.latest())
    }

    pub(crate) fn record<R: Deref<Target = Rules>>(
        &self,
        event: Event<'_>,
        rules: impl FnOnce() -> Option<R>,
    ) -> Result<(), Refusal> {
        let (id, now) = (self.hasher.hash_one(event), Instant::now());
        if locked(&self.seen).get(&id).is_some_and(|at| now < *at + REPEAT) {
            return Ok(());
        }
        let rules = rules();
        self.client.record(&event, &|text| {
            rules.as_ref().map_or_else(|| text.into(), |rules| rules.mask(text))
        })?;
        let mut seen = locked(&self.seen);
        if seen.len() >= MAX_SEEN {
            seen.clear();
        }
        seen.insert(id, now);
        Ok(())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
