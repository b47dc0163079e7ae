//! One profile's keys and rules, as they are at one moment.

use std::sync::{Arc, OnceLock};

use hyper::header::HeaderValue;
use keyfold_core::Secret;
use keyfold_net::{Guard, Origin, OriginPattern, Url};
use keyfold_pool::Pool;
use keyfold_redact::{Eraser, Target};

use crate::{Placeholder, Proxy, Usage, upstream::Upstream};

/// A key or a pool, and where it may go.
#[derive(Clone, Debug)]
pub struct Key {
    /// Its variable.
    pub name: String,
    /// What stands for it.
    pub placeholder: Placeholder,
    /// Where its value comes from.
    pub source: Source,
    /// The only origins that get it.
    pub origins: Vec<OriginPattern>,
    /// The headers that it may be in, beside the usual ones.
    pub headers: Vec<String>,
    /// The query keys that it may be in.
    pub query: Vec<String>,
    /// Where its base-URL route leads.
    pub base_url: Option<Url>,
    /// Whether commands get the placeholder. If not, only the base-URL route uses it.
    pub is_hidden: bool,
}

/// Where a key's value comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// It is this.
    Value(Secret),
    /// It is leased for each request, from this provider's pool.
    Pool(String),
}

/// All that a request is held to. Connections to servers are its own, so none is shared with another
/// profile or outlives a change.
#[derive(Debug)]
pub struct Rules {
    pub(crate) keys: Vec<Bound>,
    pub(crate) upstream: Upstream,
    /// The largest body that is kept to be sent again.
    pub(crate) resend: u64,
    targets: Vec<Target>,
    eraser: OnceLock<Arc<Eraser>>,
}

/// A [`Key`] in use.
#[derive(Debug)]
pub(crate) struct Bound {
    pub(crate) key: Key,
    pub(crate) label: HeaderValue,
    pub(crate) pool: OnceLock<Arc<Pool>>,
}

impl Key {
    pub(crate) fn serves(&self, origin: &Origin) -> bool {
        self.origins.iter().any(|one| one.matches(origin))
    }

    /// Its pool's provider.
    pub fn provider(&self) -> Option<&str> {
        if let Source::Pool(provider) = &self.source { Some(provider) } else { None }
    }
}

impl Rules {
    /// `targets` are taken out of the replies of bound hosts. A body of up to `resend` bytes is kept
    /// for a pool's next key.
    pub fn new(
        (proxy, usage): (Arc<Proxy>, Arc<Usage>),
        guard: Guard,
        keys: Vec<Key>,
        targets: Vec<Target>,
        resend: u64,
    ) -> Self {
        let bind = |key: Key| Bound {
            label: key.name.parse().unwrap_or(HeaderValue::from_static("a key")),
            pool: OnceLock::new(),
            key,
        };
        Self {
            keys: keys.into_iter().map(bind).collect(),
            upstream: Upstream::new(proxy, usage, guard),
            resend,
            targets,
            eraser: OnceLock::new(),
        }
    }

    /// Whether a placeholder may be swapped for `origin`.
    pub(crate) fn intercepts(&self, origin: &Origin) -> bool {
        self.keys.iter().any(|Bound { key, .. }| key.is_hidden && key.serves(origin))
    }

    pub(crate) fn eraser(&self) -> &Arc<Eraser> {
        self.eraser.get_or_init(|| Eraser::new(self.targets.clone()).into())
    }
}
