//! Reading requests within their limits, with errors that quote nothing; and writing JSON.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{HeaderValue, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};
use zeroize::Zeroizing;

use crate::{
    gate::Caller,
    problem::Problem,
    quota::{Held, Resource},
};

/// How long a body may pause. It also has this long in all, and more as it arrives.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
/// The bytes that earn one more second.
const SLOWEST: f64 = 16_384.0;

/// A whole body, which counts towards its caller's `buffer_mib`.
pub(crate) struct Whole(pub(crate) Zeroizing<Vec<u8>>, pub(crate) Held);

/// A JSON object, and the room that its body took.
pub(crate) struct Given<T>(pub(crate) T, pub(crate) Held);

/// The parameters in a path.
pub(crate) struct At<T>(pub(crate) T);

/// The parameters in a query.
pub(crate) struct With<T>(pub(crate) T);

/// An answer in JSON.
pub(crate) struct Json<T>(pub(crate) T);

/// The next piece of a body. Safe to cancel.
pub(crate) async fn next(body: &mut Body) -> Result<Option<Bytes>, Problem> {
    while let Some(frame) = body.frame().await {
        if let Ok(data) =
            frame.map_err(|_| Problem::bad("the body is cut short or malformed"))?.into_data()
        {
            return Ok(Some(data));
        }
    }
    Ok(None)
}

/// Reads at most `most` bytes. `reserve` is told of each piece.
pub(crate) async fn read(
    mut body: Body,
    most: u64,
    mut reserve: impl FnMut(u64) -> Result<(), Problem>,
) -> Result<Zeroizing<Vec<u8>>, Problem> {
    let too_large = || Problem::too_large(format!("the body is over {} KiB", most >> 10));
    if body.size_hint().lower() > most {
        return Err(too_large());
    }
    let (start, mut pieces, mut len) = (Instant::now(), Vec::new(), 0);
    loop {
        let earned = start + Duration::from_secs_f64(len as f64 / SLOWEST);
        let piece = timeout_at(earned.min(Instant::now()) + PATIENCE, next(&mut body)).await;
        let Some(piece) = piece.map_err(|_| Problem::too_slow())?? else {
            let pieces: Vec<&[u8]> =
                pieces.iter().map(|piece: &Zeroizing<Vec<u8>>| &***piece).collect();
            return Ok(pieces.concat().into());
        };
        len += piece.len() as u64;
        if len > most {
            return Err(too_large());
        }
        // A tiny piece takes more room than its length.
        reserve(piece.len().max(64) as u64)?;
        pieces.push(piece.to_vec().into());
    }
}

impl<S: Sync> FromRequest<S> for Whole {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let caller: Caller = request.extensions().get().cloned().ok_or_else(Problem::no_token)?;
        let (quota, body) = (&caller.quota, request.into_body());
        let mut held = quota.none(Resource::Buffer);
        let most = quota.limits.body.min(quota.limits.buffer);
        Ok(Self(read(body, most, |len| quota.grow(&mut held, len)).await?, held))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Given<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Whole(bytes, held) = Whole::from_request(request, state).await?;
        Ok(Self(parse(&bytes)?, held))
    }
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::bad("the body must be a JSON object"));
    }
    let malformed = |error: &serde_json::Error| {
        Problem::bad(format!(
            "the body is not valid JSON, at line {} column {}",
            error.line(),
            error.column()
        ))
    };
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner() {
            inner if inner.is_data() => {
                Problem::bad(explain(&inner.to_string(), &error.path().to_string()))
            }
            inner => malformed(inner),
        })?;
    reader.end().map(|()| value).map_err(|error| malformed(&error))
}

/// Rewrites a deserialiser's message, which may quote what was sent, into one that does not.
fn explain(message: &str, field: &str) -> String {
    let message = message.rsplit_once(" at line ").map_or(message, |(before, _)| before);
    let expected =
        message.rsplit_once(", expected ").map_or("something else", |(_, expected)| expected);
    match message.split(' ').take(2).collect::<Vec<_>>()[..] {
        ["missing" | "duplicate", "field"] => format!("the body has a {message}"),
        ["unknown", "field"] => format!("the body has an unknown field; expected {expected}"),
        _ => {
            let expected = match expected {
                "f64" => "a number",
                "u16" | "u32" => "a whole number in range",
                "a nonzero u32" => "a whole number above zero",
                other => other,
            };
            format!("`{field}` is wrong; expected {expected}")
        }
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for At<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(value)| Self(value)).map_err(|_| Problem::bad("the path is not UTF-8"))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for With<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let wrong = |_| {
            Problem::bad("the query has an unknown parameter or a wrong value; see /openapi.json")
        };
        Query::try_from_uri(&parts.uri).map(|Query(value)| Self(value)).map_err(wrong)
    }
}

pub(crate) fn typed(media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// `value` and a line ending.
pub(crate) fn line(value: &impl Serialize, room: usize) -> Bytes {
    let mut line = Vec::with_capacity(room + 128);
    serde_json::to_writer(&mut line, value).expect("every map of ours has text for keys");
    line.push(b'\n');
    line.into()
}

pub(crate) fn json(media_type: &'static str, value: &impl Serialize) -> Response {
    typed(media_type, line(value, 0))
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        json("application/json", &self.0)
    }
}
