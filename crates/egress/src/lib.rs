//! The outbound proxy. A command holds a [`Placeholder`]; the proxy puts the key in its place on the
//! way to the host that the key is bound to, and takes it out of whatever comes back.
//!
//! A [`Proxy`] is one process's. [`Rules`] are one profile's at one moment, and a [`Client`] says what
//! they are now. A [`Session`] answers one client's requests, and a [`Door`] is a session for one
//! command, behind a password.
#![forbid(unsafe_code)]

mod authority;
mod carrier;
mod door;
mod exchange;
mod headers;
mod placeholder;
mod range;
mod refusal;
mod replay;
mod reply;
mod route;
mod rules;
mod session;
mod swap;
mod tunnel;
mod upstream;
mod usage;
mod websocket;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use authority::{Proxy, ProxyError};
pub use door::Door;
pub use headers::{bearer, proxy_credential};
pub use placeholder::Placeholder;
pub use refusal::Refusal;
pub use rules::{Key, Rules, Source};
pub use session::{Client, Event, Session, Until};
pub use usage::Usage;

/// What can break a body.
pub type BodyError = Box<dyn std::error::Error + Send + Sync>;
/// The body of a request or a reply, as a stream.
pub type Body = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, BodyError>;

fn boxed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = bytes::Bytes, Error: Into<BodyError>> + Send + 'static,
{
    use http_body_util::BodyExt;
    if body.is_end_stream() { Body::default() } else { body.map_err(Into::into).boxed_unsync() }
}

/// Takes a lock whose content no panic can leave half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn random() -> Result<[u8; 16], ProxyError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(ProxyError::new)
}
