//! The headers that concern one connection, and are not passed on.

use hyper::header::{self, HeaderMap, HeaderName};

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
