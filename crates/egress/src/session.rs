//! One client's requests.

use std::{
    collections::HashMap,
    fmt,
    hash::BuildHasher,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared};
use hyper::{
    Method, Request, Response, StatusCode,
    header::HeaderValue,
    http::uri::{PathAndQuery, Scheme},
};
use keyfold_net::{InvalidOrigin, Origin};
use keyfold_pool::Pool;
use memchr::memmem;

use crate::{
    Body, BodyError, Refusal, Rules, boxed, exchange::Exchange, locked, reply::Watched,
    rules::Bound,
};

/// How long an event is not recorded again.
const REPEAT: Duration = Duration::from_secs(60);
const MAX_SEEN: usize = 4096;

/// It ends when a client may no longer use the proxy, and owns whatever is to be held until then.
pub type Until = Shared<BoxFuture<'static, ()>>;

/// The profile that a client has been authenticated to.
pub trait Client: Send + Sync {
    /// Its rules, if they are in memory and current. It never waits.
    fn current(&self) -> Option<Arc<Rules>>;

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

    /// Records an event, before it takes effect. One that repeats is given once a minute.
    ///
    /// # Errors
    ///
    /// If it cannot. The request is then refused.
    fn record(&self, event: &Event<'_>) -> Result<(), Refusal>;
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
    hasher: foldhash::quality::RandomState,
    seen: Mutex<HashMap<u64, Instant, foldhash::fast::RandomState>>,
}

impl Session {
    /// One for `client`.
    pub fn new(client: impl Client + 'static) -> Arc<Self> {
        Arc::new(Self {
            client: Box::new(client),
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

    /// Answers a request to the base URL of a provider or a variable. `rest` is its path and query
    /// beneath that, and the key goes wherever its headers have `token`.
    pub async fn route<B>(
        self: &Arc<Self>,
        (name, rest): (&str, &str),
        token: &[u8],
        request: Request<B>,
        until: Until,
    ) -> Response<Body>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
    {
        let mut request = request.map(boxed);
        let answer = async {
            let rules = self.rules().await?;
            let is_named =
                |Bound { key, .. }: &&Bound| key.name == name || key.provider() == Some(name);
            let found = rules
                .keys
                .iter()
                .filter(is_named)
                .find_map(|one| Some((one, one.key.base_url.as_ref()?)));
            let (bound, base) = found.ok_or_else(|| {
                let detail = "the profile has no key with a base URL for this provider or variable";
                Refusal::new(StatusCode::NOT_FOUND, "no-route", detail)
            })?;
            for value in request.headers_mut().values_mut() {
                if let Some(at) = memmem::find(value.as_bytes(), token) {
                    let (text, own) = (value.as_bytes(), bound.key.placeholder.as_str().as_bytes());
                    let swapped = [&text[..at], own, &text[at + token.len()..]].concat();
                    *value = HeaderValue::try_from(swapped).map_err(Refusal::bad)?;
                }
            }
            let path = format!("{}{rest}", base.path().trim_end_matches('/'));
            let path = if path.starts_with('/') { path } else { format!("/{path}") };
            *request.uri_mut() = PathAndQuery::try_from(path).map_err(Refusal::bad)?.into();
            let origin = &Origin::of(base)?;
            Exchange { session: self, rules: &rules, origin, is_route: true }
                .run(request, &until)
                .await
        };
        self.watch(answer, &until).await
    }

    async fn watch(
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
            let _ = self.record(Event::Refused { code: refusal.code, detail: &refusal.detail });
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
            None => self.blocking(|session| session.client.load()).await,
        }
    }

    /// Does work that may wait, on a thread that can. It is finished even if the client leaves.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let session = self.clone();
        let done = keyfold_core::spawn_blocking(move || work(&session)).await;
        done.map_err(|_| Refusal::unavailable("panic", "the proxy failed"))?
    }

    pub(crate) fn record(&self, event: Event<'_>) -> Result<(), Refusal> {
        let (id, now) = (self.hasher.hash_one(event), Instant::now());
        if locked(&self.seen).get(&id).is_some_and(|at| now < *at + REPEAT) {
            return Ok(());
        }
        self.client.record(&event)?;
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
