//! One profile's keys and rules, as they are at one moment.

use std::sync::{Arc, OnceLock};

use hyper::header::HeaderValue;
use keyfold_core::Secret;
use keyfold_net::{Guard, Origin, OriginPattern, Url};
use keyfold_pool::{Fingerprint, Pool};
use keyfold_redact::{Eraser, Target};

use zeroize::Zeroizing;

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
    /// It is leased for each request.
    Pool {
        /// Whose pool it is.
        provider: String,
        /// Those of its keys that are bound elsewhere.
        except: Vec<Fingerprint>,
    },
}

/// All that a request is held to. Connections to servers are its own, so none is shared with another
/// profile or outlives a change.
#[derive(Debug)]
pub struct Rules {
    pub(crate) keys: Vec<Bound>,
    pub(crate) upstream: Upstream,
    /// The largest body that is kept to be sent again.
    pub(crate) resend: u64,
    pub(crate) eraser: Arc<Eraser>,
}

/// A [`Key`] in use.
#[derive(Debug)]
pub(crate) struct Bound {
    pub(crate) key: Key,
    pub(crate) label: HeaderValue,
    /// That of its base URL.
    pub(crate) base: Option<Origin>,
    pub(crate) pool: OnceLock<Arc<Pool>>,
}

impl Key {
    pub(crate) fn serves(&self, origin: &Origin) -> bool {
        self.origins.iter().any(|one| one.matches(origin))
    }

    /// Its pool's provider.
    pub fn provider(&self) -> Option<&str> {
        if let Source::Pool { provider, .. } = &self.source { Some(provider) } else { None }
    }
}

impl Rules {
    /// `targets` are taken out of the replies of bound hosts. A body of up to `resend` bytes is kept
    /// in case it must be sent again. Indexing many values takes a while.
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
            base: key.base_url.as_ref().and_then(|url| Origin::of(url).ok()),
            key,
        };
        Self {
            keys: keys.into_iter().map(bind).collect(),
            upstream: Upstream::new(proxy, usage, guard),
            resend,
            eraser: Eraser::new(targets).into(),
        }
    }

    /// Whether a placeholder may be swapped for `origin`.
    pub(crate) fn intercepts(&self, origin: &Origin) -> bool {
        self.keys.iter().any(|Bound { key, .. }| key.is_hidden && key.serves(origin))
    }

    /// Whether the key of this name may go to `origin`.
    pub(crate) fn lets(&self, name: &str, origin: &Origin) -> bool {
        self.keys.iter().any(|Bound { key, .. }| key.name == name && key.serves(origin))
            && self.upstream.dialler.guard.admit(origin).is_ok()
    }

    /// Masks the values in text that has a host's name, and so may have lost their letter case.
    pub(crate) fn mask(&self, text: &str) -> String {
        let long = self
            .eraser
            .targets()
            .iter()
            .filter(|one| (8..=text.len()).contains(&one.value.expose().len()));
        long.fold(text.into(), |text, Target { name, value, .. }| {
            let lower = Zeroizing::new(value.expose_str().unwrap_or("\0").to_ascii_lowercase());
            text.replace(&*lower, &format!("[REDACTED:{name}]"))
        })
    }
}
