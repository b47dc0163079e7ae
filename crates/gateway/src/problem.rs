//! Errors as RFC 9457 problem documents.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use keyfold_broker::{BrokerError, PendingError, StoreError, pool::PoolError, redact::Redactor};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Gateway;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// What went wrong. It quotes no secret.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`: `code` tells causes apart.
    r#type: &'static str,
    /// The status's name.
    title: &'static str,
    status: u16,
    /// A name for the cause that stays the same between versions.
    code: &'static str,
    /// For a person: the cause, and often what to do.
    #[schema(value_type = String)]
    pub(crate) detail: Box<str>,
    /// With status 428: repeat the call with this as its `confirm` parameter.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub(crate) confirm: Option<Box<str>>,
    #[serde(skip)]
    retry_after: Option<u32>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.into().into(),
            confirm: None,
            retry_after: None,
        }
    }

    pub(crate) fn bad(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail)
    }

    pub(crate) fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("there is no such {what}"))
    }

    pub(crate) fn too_large(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }

    pub(crate) fn too_slow() -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "the body did not arrive in time")
    }

    pub(crate) fn no_token() -> Self {
        let detail =
            "the token is missing, unknown, expired or revoked; send `Authorization: Bearer TOKEN`";
        Self::new(StatusCode::UNAUTHORIZED, "no_token", detail)
    }

    pub(crate) fn no_database() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "database",
            "this gateway cannot use its database now",
        )
        .retry_after(1)
    }

    pub(crate) fn is_unauthorized(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }

    pub(crate) fn suspended() -> Self {
        Self::new(StatusCode::FORBIDDEN, "suspended", "the profile is suspended")
    }

    /// `key` is that of `[limits]`.
    pub(crate) fn limit(key: &str, is_overall: bool) -> Self {
        let whose = if is_overall { "the gateway" } else { "the profile" };
        Self::new(
            StatusCode::TOO_MANY_REQUESTS,
            "limit",
            format!("{whose} is at its limit of {key}"),
        )
        .retry_after(1)
    }

    pub(crate) fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// The cause is the operator's business, so it goes to the log.
    pub(crate) fn internal(code: &'static str, cause: &dyn std::fmt::Display) -> Self {
        tracing::error!(code, %cause, "a request failed");
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            code,
            "the gateway cannot do that now; its log has the cause",
        )
    }
}

impl Gateway {
    /// What a caller may be told of an error: no path of the host's, and nothing like a secret.
    pub(crate) fn tell(&self, error: &BrokerError) -> String {
        Redactor::default().redact_command(self.within_home(&error.to_string()).as_bytes())
    }

    /// `text` with the home's paths made relative to it.
    pub(crate) fn within_home(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.broker().home().root().display()), "")
    }

    pub(crate) fn problem(&self, error: &BrokerError) -> Problem {
        use BrokerError as Broker;
        let status = match error {
            _ if error.code() == "database" => {
                tracing::error!(cause = %error, "a request failed");
                return Problem::no_database();
            }
            Broker::Gone(_) => return Problem::no_token(),
            Broker::Suspended(_) => return Problem::suspended(),
            Broker::Broken(cause) if matches!(**cause, Broker::Gone(_)) => {
                return Problem::no_token();
            }
            Broker::Broken(_) => {
                let detail = format!("the profile does not load: {}", self.tell(error));
                return Problem::new(StatusCode::SERVICE_UNAVAILABLE, "broken_profile", detail)
                    .retry_after(2);
            }
            Broker::Store(StoreError::UnknownProfile { .. }) => {
                return Problem::not_found("profile");
            }
            Broker::Pool(PoolError::NoSuchEntry { .. }) => {
                return Problem::not_found("pool or entry");
            }
            Broker::Store(StoreError::Pending(PendingError::Unknown)) => {
                return Problem::not_found("pending write");
            }
            Broker::NoSuchToken => return Problem::not_found("token"),
            Broker::UnknownSecret { .. } => {
                return Problem::new(
                    StatusCode::NOT_FOUND,
                    error.code(),
                    "the profile has no such variable",
                );
            }
            Broker::Pool(PoolError::Exhausted { ready_in: Some(seconds), .. }) => {
                let problem =
                    Problem::new(StatusCode::TOO_MANY_REQUESTS, "exhausted", self.tell(error));
                return problem.retry_after((*seconds).clamp(1, u32::MAX.into()) as u32);
            }
            Broker::Store(
                StoreError::File { .. } | StoreError::Pending(PendingError::TooLarge),
            ) => StatusCode::PAYLOAD_TOO_LARGE,
            Broker::NotInEnv { .. } | Broker::NoSuchFile => StatusCode::NOT_FOUND,
            Broker::TokenOwner(_)
            | Broker::Store(
                StoreError::BadName | StoreError::BadValue { .. } | StoreError::Reserved { .. },
            )
            | Broker::Pool(PoolError::NotAKey(_) | PoolError::BadLabel) => StatusCode::BAD_REQUEST,
            Broker::Store(StoreError::Io { source, .. }) if is_in_the_way(source) => {
                StatusCode::CONFLICT
            }
            Broker::Audit(_) | Broker::Store(StoreError::Io { .. } | StoreError::Random(_)) => {
                return Problem::internal(error.code(), error);
            }
            // What is stored does not allow it.
            _ => StatusCode::CONFLICT,
        };
        Problem::new(status, error.code(), self.tell(error))
    }
}

/// A file where a folder must be, or the other way round.
fn is_in_the_way(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::NotADirectory | std::io::ErrorKind::IsADirectory)
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it came from one");
        let mut response = crate::body::json(MEDIA_TYPE, &self);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
