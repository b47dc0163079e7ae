//! The calls that hand out a value: secrets, and pools' keys.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use keyfold_broker::{ProviderId, Secret, pool::Answer};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    body::{At, Given, Json},
    gate::Caller,
    problem::Problem,
};

#[derive(Serialize, ToSchema)]
struct Value<'a> {
    value: &'a str,
}

#[derive(Serialize, ToSchema)]
struct Leased<'a> {
    /// The entry's id, for the report.
    id: &'a str,
    value: &'a str,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Report {
    /// The id that the lease gave.
    id: String,
    /// The HTTP status that the provider answered with.
    #[schema(minimum = 100, maximum = 599)]
    status: u16,
    /// How long it asked to wait.
    #[schema(minimum = 0)]
    retry_after_s: Option<f64>,
    /// Its code for the error, such as `insufficient_quota`.
    code: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Reported {
    id: String,
}

fn text(value: &Secret) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(value.expose())
}

pub(crate) fn provider(name: &str) -> Result<ProviderId, Problem> {
    name.parse().map_err(|_| Problem::not_found("provider"))
}

/// Read one of the profile's variables
#[utoipa::path(get, path = "/v1/secrets/{name}", params(("name" = String, Path, example = "OPENAI_API_KEY")),
    responses((status = OK, description = "Its value", body = Value)))]
pub(crate) async fn secret(caller: Caller, At(name): At<String>) -> Result<Response, Problem> {
    let is_set = caller.tenant().1.scope().is_ok_and(|scope| scope.own(&name).is_some());
    let read = move |caller: &Caller| {
        let (access, view) = caller.tenant();
        access.secret(view, &name)
    };
    let value = match is_set {
        true => read(&caller).map_err(|error| caller.gateway().problem(&error))?,
        // The name is masked for the audit log, which may need an index built.
        false => caller.blocking(read).await?,
    };
    Ok(Json(Value { value: &text(&value) }).into_response())
}

/// Lease the next key of a pool
#[utoipa::path(post, path = "/v1/pools/{provider}/lease", params(("provider" = String, Path, example = "openai")),
    responses((status = OK, description = "The key", body = Leased)))]
pub(crate) async fn lease(caller: Caller, At(name): At<String>) -> Result<Response, Problem> {
    let provider = provider(&name)?;
    let lease = caller
        .blocking(move |caller| caller.tenant().0.lease(caller.tenant().1, &provider))
        .await?;
    Ok(Json(Leased { id: lease.id(), value: &text(lease.value()) }).into_response())
}

/// Say what the provider answered to a leased key
#[utoipa::path(post, path = "/v1/pools/{provider}/report", params(("provider" = String, Path, example = "openai")),
    request_body = Report, responses((status = OK, description = "It was recorded", body = Reported)))]
pub(crate) async fn report(
    caller: Caller,
    At(name): At<String>,
    Given(report, _held): Given<Report>,
) -> Result<Json<Reported>, Problem> {
    let provider = provider(&name)?;
    if !(100..600).contains(&report.status)
        || report.retry_after_s.is_some_and(|seconds| seconds < 0.0)
    {
        return Err(Problem::bad("`status` must be 100 to 599, and `retry_after_s` not negative"));
    }
    let mut answer = Answer::new(report.status);
    answer.retry_after =
        report.retry_after_s.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
    answer.code = report.code;
    let record = move |caller: &Caller| {
        let (access, view) = caller.tenant();
        access.report(view, &provider, &report.id, &answer).map(|()| Reported { id: report.id })
    };
    caller.blocking(record).await.map(Json)
}
