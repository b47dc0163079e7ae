//! The answers that the proxy gives by itself.

use std::error::Error;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Response, StatusCode,
    ext::ReasonPhrase,
    header::{self, HeaderValue},
};
use keyfold_net::{Denial, DialError, InvalidOrigin, Origin};

use crate::{Body, ProxyError, boxed};

/// Why a request was not passed on, or got no reply. It holds no key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Refusal {
    /// The status to answer with.
    pub status: StatusCode,
    /// The rule, or a name for the cause, that stays the same between versions.
    pub code: &'static str,
    /// For a person.
    pub detail: String,
}

impl Refusal {
    /// One that the rules of a profile give.
    pub fn forbidden(code: &'static str, detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, detail)
    }

    /// One that is keyfold's own trouble.
    pub fn unavailable(code: &'static str, detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
    }

    /// For a client that has not said who it is.
    pub fn unknown_client() -> Self {
        let detail = "the proxy's password is missing or no longer valid";
        Self::new(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "no_credentials", detail)
    }

    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self { status, code, detail: detail.to_string() }
    }

    pub(crate) fn bad(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail)
    }

    pub(crate) fn crowded() -> Self {
        let detail = "the proxy has as many connections as `requests` under [limits] allows";
        Self::new(StatusCode::TOO_MANY_REQUESTS, "limit", detail)
    }

    pub(crate) fn upstream(origin: &Origin, what: impl std::fmt::Display) -> Self {
        Self::new(
            StatusCode::BAD_GATEWAY,
            "upstream",
            format_args!("{} {what}", origin.authority()),
        )
    }

    /// By the root cause of `error`, which may be a refusal itself.
    pub(crate) fn failed(origin: &Origin, error: &(dyn Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last();
        let root = root.unwrap_or(error);
        let own = || Self::upstream(origin, format_args!("gave no reply: {root}"));
        root.downcast_ref().cloned().unwrap_or_else(own)
    }

    pub(crate) fn undialled(origin: &Origin, error: DialError) -> Self {
        match error {
            DialError::Denied(denial) => denial.into(),
            DialError::Failed(why) => {
                Self::upstream(origin, format_args!("cannot be reached: {why}"))
            }
        }
    }

    /// A problem document. Clients drop the body of an answer to `CONNECT`, so the status line has
    /// the cause too.
    pub fn into_response(self) -> Response<Body> {
        let title = self.status.canonical_reason().unwrap_or_default();
        let problem = serde_json::json!({
            "type": "about:blank",
            "title": title,
            "status": self.status.as_u16(),
            "code": self.code,
            "detail": self.detail,
        });
        let mut response = Response::new(boxed(Full::new(Bytes::from(format!("{problem}\n")))));
        *response.status_mut() = self.status;
        let phrase = format!("{title} (keyfold: {self})");
        if let Ok(phrase) = ReasonPhrase::try_from(phrase.replace(char::is_control, " ")) {
            response.extensions_mut().insert(phrase);
        }
        let more = match self.status.as_u16() {
            407 => Some((header::PROXY_AUTHENTICATE, "Basic realm=\"keyfold\"")),
            429 => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let headers = more.into_iter().chain([(header::CONTENT_TYPE, "application/problem+json")]);
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Denial> for Refusal {
    fn from(Denial { rule, reason }: Denial) -> Self {
        let is_rule = rule != Denial::UNRESOLVED;
        Self::new(
            if is_rule { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY },
            rule,
            reason,
        )
    }
}

impl From<InvalidOrigin> for Refusal {
    fn from(why: InvalidOrigin) -> Self {
        Self { status: StatusCode::BAD_REQUEST, ..Denial::from(why).into() }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::unavailable("panic", "the proxy failed")
    }
}

impl From<ProxyError> for Refusal {
    fn from(error: ProxyError) -> Self {
        Self::unavailable("proxy", error)
    }
}
