//! Reading headers: lists, credentials, and those that concern one connection only.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

/// The items of a header that is a list.
pub(crate) fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(name).into_iter();
    let items = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

pub(crate) fn has(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    items(headers, name).any(|one| one.eq_ignore_ascii_case(item.as_bytes()))
}

pub(crate) fn strip(headers: &mut HeaderMap) {
    let is_own = |name: &&HeaderName| {
        let is_hop = matches!(
            name.as_str(),
            "connection"
                | "keep-alive"
                | "proxy-authenticate"
                | "proxy-authorization"
                | "proxy-connection"
                | "transfer-encoding"
                | "upgrade"
                | "http2-settings"
        );
        // A length beside an encoding is not the body's.
        is_hop
            || (*name == header::CONTENT_LENGTH && headers.contains_key(header::TRANSFER_ENCODING))
    };
    let named = items(headers, header::CONNECTION)
        .filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"))
        .filter_map(|name| HeaderName::from_bytes(name).ok());
    let own: Vec<_> = headers.keys().filter(is_own).cloned().chain(named).collect();
    own.into_iter().for_each(|name| _ = headers.remove(name));
}

/// What follows `scheme` in the value of an authorization header.
fn credential<'a>(scheme: &str, value: &'a [u8]) -> Option<&'a [u8]> {
    let (own, rest) = value.split_at_checked(scheme.len())?;
    (own.eq_ignore_ascii_case(scheme.as_bytes()) && rest.starts_with(b" "))
        .then(|| rest.trim_ascii())
}

pub(crate) fn basic(value: &[u8]) -> Option<Vec<u8>> {
    let unpadded = credential("basic", value)?.split(|&byte| byte == b'=').next()?;
    BASE64_STANDARD_NO_PAD.decode(unpadded).ok()
}

/// The token in a header's value.
pub fn bearer(value: &HeaderValue) -> Option<&[u8]> {
    credential("bearer", value.as_bytes())
}

/// What a client gave a proxy: a bearer token, or the password of `Basic`, or else its user.
pub fn proxy_credential(headers: &HeaderMap) -> Option<Vec<u8>> {
    let value = headers.get(header::PROXY_AUTHORIZATION)?;
    let from_basic = || {
        let pair = basic(value.as_bytes())?;
        pair.rsplit(|&byte| byte == b':').find(|part| !part.is_empty()).map(Into::into)
    };
    bearer(value).map(Into::into).or_else(from_basic)
}
