//! keyfold's one HTTP client. Every request has a time limit and a bounded answer, travels over
//! verified TLS unless it stays on this machine, and is never redirected with a credential.
#![forbid(unsafe_code)]

mod client;
mod endpoint;

pub use client::{NetError, Request, Response};
pub use endpoint::{Endpoint, InvalidEndpoint};
pub use url::Url;
