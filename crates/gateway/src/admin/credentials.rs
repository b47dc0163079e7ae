//! A profile's variables, credential files and pools. No call here gives a value back.

use axum::http::StatusCode;
use keyfold_broker::{
    Changed, EntryRow, FilePath, FileRow, Secret, is_variable_name, pool::Removal,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Confirm, name};
use crate::{
    body::{At, Given, Json, Whole, With},
    calls::{keys::provider, redact::Binary},
    gate::Caller,
    problem::Problem,
};

#[derive(Serialize, ToSchema)]
pub(crate) struct Variable {
    name: String,
    masked: bool,
    /// Why it is masked, or is not.
    reason: &'static str,
    /// `plain`, `sealed` or `reference`.
    #[schema(value_type = String)]
    stored: keyfold_broker::Form,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewValue {
    #[schema(min_length = 1)]
    value: String,
    /// Store it unsealed.
    #[serde(default)]
    plain: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewKey {
    value: String,
    label: Option<String>,
}

fn variable(text: String) -> Result<String, Problem> {
    let wrong = || {
        Problem::bad("a variable's name has only letters, digits and `_`, and starts with no digit")
    };
    is_variable_name(&text).then_some(text).ok_or_else(wrong)
}

fn file(text: &str) -> Result<FilePath, Problem> {
    text.parse().map_err(Problem::bad)
}

/// What a caller is told: no path of the host's.
fn told<'a>(caller: &Caller, sentences: impl Iterator<Item = &'a mut String>) {
    for sentence in sentences {
        *sentence = caller.gateway().within_home(sentence);
    }
}

/// List a profile's variables, without their values
#[utoipa::path(get, path = "/v1/admin/profiles/{name}/secrets", params(("name" = String, Path, example = "acme")),
    responses((status = OK, description = "In the order of its .env", body = [Variable])))]
pub(crate) async fn list_secrets(
    caller: Caller,
    At(text): At<String>,
) -> Result<Json<Vec<Variable>>, Problem> {
    let name = name(&text)?;
    let outline = caller.manage(move |broker| broker.outline(&name)).await?;
    let rows = outline.listing().map(|one| Variable {
        name: one.name.into(),
        masked: one.masking.is_masked(),
        reason: one.masking.reason(),
        stored: one.form,
    });
    Ok(Json(rows.collect()))
}

/// Set a variable, sealed
#[utoipa::path(put, path = "/v1/admin/profiles/{name}/secrets/{variable}", request_body = NewValue,
    params(("name" = String, Path, example = "acme"), ("variable" = String, Path, example = "DATABASE_URL")),
    responses((status = OK, description = "What changed", body = Changed)))]
pub(crate) async fn put_secret(
    caller: Caller,
    At((profile, text)): At<(String, String)>,
    Given(NewValue { value, plain }, _held): Given<NewValue>,
) -> Result<Json<Changed>, Problem> {
    let (variable, value) = (variable(text)?, Secret::from(value));
    if value.expose().is_empty() {
        return Err(Problem::bad("`value` is empty; DELETE removes a variable"));
    }
    let set = caller.change(name(&profile)?, move |broker, name| {
        broker.set_secret(name, &variable, &value, plain)
    });
    let mut changed = set.await?;
    told(&caller, changed.changed.iter_mut().chain(&mut changed.remaining));
    Ok(Json(changed))
}

/// Remove a variable. It must be confirmed
#[utoipa::path(delete, path = "/v1/admin/profiles/{name}/secrets/{variable}",
    params(("name" = String, Path, example = "acme"), ("variable" = String, Path, example = "DATABASE_URL"), Confirm),
    responses((status = OK, description = "What changed", body = Changed)))]
pub(crate) async fn delete_secret(
    caller: Caller,
    At((profile, text)): At<(String, String)>,
    With(given): With<Confirm>,
) -> Result<Json<Changed>, Problem> {
    let (name, variable) = (name(&profile)?, variable(text)?);
    caller
        .confirm(given, &name, format!("remove that variable of profile {name}"), &variable)
        .await?;
    let mut changed =
        caller.change(name, move |broker, name| broker.unset_secret(name, &variable)).await?;
    told(&caller, changed.changed.iter_mut().chain(&mut changed.remaining));
    Ok(Json(changed))
}

/// List a profile's credential files
#[utoipa::path(get, path = "/v1/admin/profiles/{name}/files", params(("name" = String, Path, example = "acme")),
    responses((status = OK, description = "Sorted by path", body = [FileRow])))]
pub(crate) async fn list_files(
    caller: Caller,
    At(text): At<String>,
) -> Result<Json<Vec<FileRow>>, Problem> {
    let name = name(&text)?;
    let mut rows = caller.manage(move |broker| broker.files(&name)).await?;
    told(&caller, rows.iter_mut().flat_map(|row| &mut row.problem));
    Ok(Json(rows))
}

/// Store a credential file, sealed. `[[files]]` in the policy gives it to every command
#[utoipa::path(put, path = "/v1/admin/profiles/{name}/files/{*path}",
    params(("name" = String, Path, example = "acme"), ("path" = String, Path, example = "gcloud.json")),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = OK, description = "It is stored", body = FileRow)))]
pub(crate) async fn put_file(
    caller: Caller,
    At((profile, text)): At<(String, String)>,
    Whole(content, _held): Whole,
) -> Result<Json<FileRow>, Problem> {
    let (path, content) = (file(&text)?, Secret::from(content.as_slice()));
    let put = caller.change(name(&profile)?, move |broker, name| {
        broker.put_file(name, &path, &content, false)?;
        broker
            .files(name)?
            .into_iter()
            .find(|row| row.path == path.as_str())
            .ok_or(keyfold_broker::BrokerError::NoSuchFile)
    });
    put.await.map(Json)
}

/// Remove a credential file and its declaration. It must be confirmed
#[utoipa::path(delete, path = "/v1/admin/profiles/{name}/files/{*path}",
    params(("name" = String, Path, example = "acme"), ("path" = String, Path, example = "gcloud.json"), Confirm),
    responses((status = NO_CONTENT, description = "It is gone")))]
pub(crate) async fn delete_file(
    caller: Caller,
    At((profile, text)): At<(String, String)>,
    With(given): With<Confirm>,
) -> Result<StatusCode, Problem> {
    let (name, path) = (name(&profile)?, file(&text)?);
    caller.confirm(given, &name, format!("remove that file of profile {name}"), &text).await?;
    caller
        .change(name, move |broker, name| broker.remove_file(name, &path))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// List the entries of a profile's pools
#[utoipa::path(get, path = "/v1/admin/profiles/{name}/pools", params(("name" = String, Path, example = "acme")),
    responses((status = OK, description = "As `keyfold auth list` gives them", body = [EntryRow])))]
pub(crate) async fn list_pools(
    caller: Caller,
    At(text): At<String>,
) -> Result<Json<Vec<EntryRow>>, Problem> {
    let name = name(&text)?;
    let status = caller.manage(move |broker| broker.pool_status(&name, None)).await?;
    let mut rows: Vec<_> = status.pools.iter().flat_map(EntryRow::all).collect();
    told(&caller, rows.iter_mut().flat_map(|row| &mut row.problem));
    Ok(Json(rows))
}

/// Add a key to a pool
#[utoipa::path(post, path = "/v1/admin/profiles/{name}/pools/{provider}", request_body = NewKey,
    params(("name" = String, Path, example = "acme"), ("provider" = String, Path, example = "openai")),
    responses((status = CREATED, description = "The new entry", body = EntryRow)))]
pub(crate) async fn add_key(
    caller: Caller,
    At((profile, text)): At<(String, String)>,
    Given(NewKey { value, label }, _held): Given<NewKey>,
) -> Result<(StatusCode, Json<EntryRow>), Problem> {
    let (provider, key) = (provider(&text)?, Secret::from(value));
    let add = caller.change(name(&profile)?, move |broker, name| {
        broker.add_key(name, &provider, label.as_deref(), &key)
    });
    add.await.map(|added| (StatusCode::CREATED, Json(EntryRow::new(added.index, &added.member))))
}

/// Remove an entry for good, as `keyfold auth remove` does. It must be confirmed
#[utoipa::path(delete, path = "/v1/admin/profiles/{name}/pools/{provider}/{entry}",
    params(("name" = String, Path, example = "acme"), ("provider" = String, Path, example = "openai"),
        ("entry" = String, Path, description = "Its id, label or index"), Confirm),
    responses((status = OK, description = "What was done, and what is left to do", body = Removal)))]
pub(crate) async fn remove_key(
    caller: Caller,
    At((profile, text, target)): At<(String, String, String)>,
    With(given): With<Confirm>,
) -> Result<Json<Removal>, Problem> {
    let (name, provider) = (name(&profile)?, provider(&text)?);
    // An index may come to mean another entry, so it is the id that is confirmed.
    let same = (name.clone(), provider.clone());
    let id =
        caller.manage(move |broker| broker.remove_key(&same.0, &same.1, &target, true)).await?.id;
    caller
        .confirm(
            given,
            &name,
            format!("remove entry {id} of the {provider} pool of profile {name}"),
            "",
        )
        .await?;
    let mut removal = caller
        .change(name, move |broker, name| broker.remove_key(name, &provider, &id, false))
        .await?;
    told(
        &caller,
        [&mut removal.cleaned, &mut removal.suppressed, &mut removal.remaining]
            .into_iter()
            .flatten(),
    );
    Ok(Json(removal))
}
