//! An agent's memory and skills.

use axum::response::Response;
use keyfold_broker::{Change, FilePath, Shelf, Write, Written};
use serde::Deserialize;
use utoipa::ToSchema;

use super::redact::Binary;
use crate::{
    body::{self, At, Given, Json},
    gate::Caller,
    problem::Problem,
};

/// Exactly one of `content`, `append` and `delete`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"append": "The user prefers tabs."})))]
pub(crate) struct NewContent {
    /// All that the file is to be.
    content: Option<String>,
    /// Text for its end; in memory, one more entry.
    append: Option<String>,
    /// Whether it is to go.
    delete: Option<bool>,
    /// For the person who is asked.
    summary: Option<String>,
    /// Have it wait for an approval even if the policy does not ask for one.
    stage: Option<bool>,
}

fn target((kind, path): (String, String)) -> Result<(Shelf, FilePath), Problem> {
    let kind = [Shelf::Memory, Shelf::Skill].into_iter().find(|own| own.to_string() == kind);
    Ok((
        kind.ok_or_else(|| Problem::not_found("kind of file"))?,
        path.parse().map_err(Problem::bad)?,
    ))
}

/// Write to the profile's memory or skills: applied (`allow`), staged (`ask`) or refused (`deny`)
#[utoipa::path(post, path = "/v1/stored/{kind}/{*path}", operation_id = "write_stored",
    params(("kind" = String, Path, example = "memory"), ("path" = String, Path, example = "MEMORY.md")),
    request_body = NewContent, responses((status = OK, description = "What became of it", body = Written)))]
pub(crate) async fn write(
    caller: Caller,
    At(place): At<(String, String)>,
    Given(wanted, _held): Given<NewContent>,
) -> Result<Json<Written>, Problem> {
    let (kind, path) = target(place)?;
    let change = match (wanted.content, wanted.append, wanted.delete == Some(true)) {
        (Some(all), None, false) => Change::Replace(all.into()),
        (None, Some(more), false) => Change::Append(more.into()),
        (None, None, true) => Change::Delete,
        _ => return Err(Problem::bad("give exactly one of `content`, `append` and `delete`")),
    };
    let write = Write {
        kind,
        path,
        change,
        summary: wanted.summary,
        is_staged: wanted.stage == Some(true),
    };
    caller
        .blocking(move |caller| caller.tenant().0.chain(caller.tenant().1, None)?.write(&write))
        .await
        .map(Json)
}

/// Read one of those files as a model may have it
#[utoipa::path(get, path = "/v1/stored/{kind}/{*path}", operation_id = "read_stored",
    params(("kind" = String, Path, example = "memory"), ("path" = String, Path, example = "MEMORY.md")),
    responses((status = OK, description = "It is redacted, and memory's entries with a finding are hidden", body = Binary, content_type = "application/octet-stream")))]
pub(crate) async fn read(
    caller: Caller,
    At(place): At<(String, String)>,
) -> Result<Response, Problem> {
    let (kind, path) = target(place)?;
    let read = move |caller: &Caller| {
        caller.tenant().0.chain(caller.tenant().1, None)?.shelved(kind, &path)
    };
    Ok(body::typed("application/octet-stream", caller.blocking(read).await?))
}
