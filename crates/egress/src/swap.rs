//! Finding placeholders in the places that are declared for them, and putting keys there.

use std::{borrow::Cow, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use hyper::{
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
    http::uri::PathAndQuery,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use zeroize::Zeroizing;

use crate::{Key, Refusal, headers};

/// How far into a value a key may start. A server that quotes the start of a bad credential could
/// otherwise be made to cut the key anywhere.
const MAX_LEAD: usize = 48;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The parts of a request that a key can be in.
#[derive(Clone)]
pub(crate) struct Head {
    pub(crate) headers: HeaderMap,
    pub(crate) path: PathAndQuery,
}

/// A placeholder in a header's value.
struct Site<'a> {
    /// The value, or what its `Basic` decodes to.
    text: Cow<'a, [u8]>,
    range: Range<usize>,
}

/// Any other header may be stored or passed on, as `x-amz-meta-*` and `idempotency-key` are.
fn carries(key: &Key, name: &HeaderName) -> bool {
    let is_usual = matches!(
        name.as_str(),
        "authorization"
            | "api-key"
            | "apikey"
            | "x-api-key"
            | "x-api-token"
            | "x-access-token"
            | "x-auth-key"
            | "x-auth-token"
            | "x-goog-api-key"
            | "x-subscription-token"
            | "x-vault-token"
            | "xi-api-key"
            | "private-token"
            | "ocp-apim-subscription-key"
    );
    is_usual || key.headers.iter().any(|own| own == name.as_str())
}

impl<'a> Site<'a> {
    fn of(key: &Key, value: &'a HeaderValue) -> Option<Self> {
        let find = |text: Cow<'a, [u8]>| Some(Self { range: key.placeholder.find(&text)?, text });
        find(value.as_bytes().into()).or_else(|| find(headers::basic(value.as_bytes())?.into()))
    }

    fn with(&self, value: &[u8]) -> Zeroizing<Vec<u8>> {
        let parts = [&self.text[..self.range.start], value, &self.text[self.range.end..]];
        Zeroizing::new(parts.concat())
    }

    /// The header's bytes are wiped when the request has been sent.
    fn filled(&self, value: &[u8]) -> Option<HeaderValue> {
        let mut text = self.with(value);
        if let Cow::Owned(_) = self.text {
            let encoded = Zeroizing::new(BASE64_STANDARD.encode(&*text));
            text = Zeroizing::new([b"Basic ", encoded.as_bytes()].concat());
        }
        let mut header = HeaderValue::from_maybe_shared(Bytes::from_owner(text)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// Whether it is a word of its own near the start, or a whole half of `Basic`.
    fn is_fit(&self) -> bool {
        let before = &self.text[..self.range.start];
        match self.text {
            Cow::Owned(_) => before.is_empty() || before.ends_with(b":"),
            Cow::Borrowed(_) => {
                before.len() <= MAX_LEAD && !before.last().is_some_and(u8::is_ascii_alphanumeric)
            }
        }
    }
}

/// The name and the place, if one pair of a query has the placeholder under a declared name.
fn in_pair<'a>(key: &Key, pair: &'a str) -> Option<(&'a str, Site<'a>)> {
    let (name, value) = pair.split_once('=')?;
    let is_declared = key.query.iter().any(|own| percent_decode_str(name).eq(own.bytes()));
    let text: Cow<'_, [u8]> = is_declared.then(|| percent_decode_str(value))?.into();
    Some((
        name,
        Site { range: key.placeholder.find(&text).filter(|range| range.start == 0)?, text },
    ))
}

impl Head {
    fn credentials<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = Option<Site<'a>>> {
        let own = self.headers.iter().filter(|(name, _)| carries(key, name));
        own.map(|(_, value)| Site::of(key, value).filter(Site::is_fit))
    }

    fn is_in_query(&self, key: &Key) -> bool {
        let query = self.path.query().filter(|_| !key.query.is_empty());
        query.is_some_and(|query| query.split('&').any(|pair| in_pair(key, pair).is_some()))
    }

    /// Whether the placeholder is in a place that is declared for it.
    pub(crate) fn asks_for(&self, key: &Key) -> bool {
        self.credentials(key).any(|site| site.is_some()) || self.is_in_query(key)
    }

    /// Whether it is anywhere at all.
    pub(crate) fn mentions(&self, key: &Key) -> bool {
        self.headers.values().any(|value| Site::of(key, value).is_some())
            || key.placeholder.find(self.path.as_str().as_bytes()).is_some()
    }

    /// Whether it is all that a server could take for the credential. If not, a command could have a
    /// good key called invalid.
    pub(crate) fn relies_on(&self, key: &Key) -> bool {
        let token = self.headers.get(AUTHORIZATION).and_then(headers::bearer).unwrap_or_default();
        self.credentials(key).count() == 1 && key.placeholder.find(token) == Some(0..token.len())
    }

    /// Puts `value` in each declared place that has the placeholder.
    pub(crate) fn swap(&mut self, key: &Key, value: &[u8]) -> Result<(), Refusal> {
        let unfit =
            || Refusal::unavailable("bad_key", format!("{} cannot go in a request", key.name));
        let value = value.trim_ascii();
        for (_, header) in self.headers.iter_mut().filter(|(name, _)| carries(key, name)) {
            if let Some(site) = Site::of(key, header).filter(Site::is_fit) {
                *header = site.filled(value).ok_or_else(unfit)?;
            }
        }
        if self.is_in_query(key) {
            let fill = |pair| match in_pair(key, pair) {
                Some((name, site)) => {
                    format!("{name}={}", percent_encode(&site.with(value), RESERVED))
                }
                None => pair.to_owned(),
            };
            let pairs = self.path.query().unwrap_or_default().split('&').map(fill);
            let query = Zeroizing::new(pairs.collect::<Vec<_>>());
            let path = format!("{}?{}", self.path.path(), *Zeroizing::new(query.join("&")));
            self.path = PathAndQuery::from_maybe_shared(Bytes::from_owner(Zeroizing::new(path)))
                .map_err(|_| unfit())?;
        }
        if key.provider() == Some("anthropic") {
            self.suit_anthropic(value).ok_or_else(unfit)?;
        }
        Ok(())
    }

    /// One pool has keys and logins, which go in different headers, and the client cannot know which
    /// it will get.
    fn suit_anthropic(&mut self, value: &[u8]) -> Option<()> {
        const BETA: &str = "oauth-2025-04-20";
        let (key, beta) =
            (HeaderName::from_static("x-api-key"), HeaderName::from_static("anthropic-beta"));
        let (from, to, scheme) = match value {
            _ if value.starts_with(b"sk-ant-oat") => (key, AUTHORIZATION, &b"Bearer "[..]),
            _ if value.starts_with(b"sk-ant-api") => (AUTHORIZATION, key, &b""[..]),
            _ => return Some(()),
        };
        if to == AUTHORIZATION && !headers::has(&self.headers, beta.clone(), BETA) {
            let all: Vec<_> =
                headers::items(&self.headers, beta.clone()).chain([BETA.as_bytes()]).collect();
            let all = HeaderValue::from_bytes(&all.join(&b',')).ok()?;
            self.headers.insert(beta, all);
        }
        if self.headers.get(&from).is_some_and(|own| own.as_bytes().ends_with(value)) {
            self.headers.remove(from);
            let end = scheme.len()..scheme.len();
            self.headers.insert(to, Site { text: scheme.into(), range: end }.filled(value)?);
        }
        Some(())
    }
}
