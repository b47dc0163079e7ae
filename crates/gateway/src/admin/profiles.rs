//! `/v1/admin/profiles`.

use std::path::Path;

use axum::http::StatusCode;
use keyfold_broker::{Broker, BrokerError, ProfileName, Text, audit::Record};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Confirm, name};
use crate::{
    body::{self, At, Json, Whole, With},
    gate::Caller,
    problem::Problem,
};

const MAX_RECORDS: usize = 10_000;

#[derive(Serialize, ToSchema)]
pub(crate) struct Profile {
    name: String,
    /// `active`, `suspended` or `broken`.
    status: &'static str,
    /// Why it does not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    /// Its `profile.toml`.
    policy: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Named {
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Last {
    /// How many of the newest records; 100 if not given.
    #[param(maximum = 10_000)]
    last: Option<usize>,
}

fn describe(caller: &Caller, broker: &Broker, name: &ProfileName) -> Result<Profile, BrokerError> {
    let (policy, is_suspended) = broker.profile_standing(name)?;
    let problem = broker.outline(name).err().map(|error| caller.gateway().tell(&error));
    let status = match problem {
        _ if is_suspended => "suspended",
        Some(_) => "broken",
        None => "active",
    };
    Ok(Profile { name: name.to_string(), status, problem, policy: policy.as_str().into() })
}

/// Does `work` to a profile, and says how that stands afterwards.
async fn after<T: Send + 'static>(
    caller: Caller,
    text: &str,
    work: impl FnOnce(&Broker, &ProfileName) -> Result<T, BrokerError> + Send + 'static,
) -> Result<(T, Json<Profile>), Problem> {
    let (name, same) = (name(text)?, caller.clone());
    caller
        .manage(move |broker| Ok((work(broker, &name)?, Json(describe(&same, broker, &name)?))))
        .await
}

/// List the profiles
#[utoipa::path(get, path = "/v1/admin/profiles", responses((status = OK, description = "Sorted by name", body = [Named])))]
pub(crate) async fn list_profiles(caller: Caller) -> Result<Json<Vec<Named>>, Problem> {
    let names = caller.manage(Broker::profile_names).await?;
    Ok(Json(names.iter().map(|name| Named { name: name.to_string() }).collect()))
}

/// Show a profile
#[utoipa::path(get, path = "/v1/admin/profiles/{name}", params(("name" = String, Path, example = "acme")),
    responses((status = OK, description = "How it stands", body = Profile)))]
pub(crate) async fn get_profile(
    caller: Caller,
    At(name): At<String>,
) -> Result<Json<Profile>, Problem> {
    Ok(after(caller, &name, |_, _| Ok(())).await?.1)
}

/// Make a profile if there is none, and set its policy
///
/// The body is a `profile.toml`, or the same as a JSON object. With no body the policy stays as it is.
#[utoipa::path(put, path = "/v1/admin/profiles/{name}", params(("name" = String, Path, example = "acme")),
    request_body(content((Option<Object> = "application/json"), (String = "application/toml"))),
    responses((status = OK, description = "It was there", body = Profile), (status = CREATED, description = "It was made", body = Profile)))]
pub(crate) async fn put_profile(
    caller: Caller,
    At(name): At<String>,
    Whole(mut bytes, _held): Whole,
) -> Result<(StatusCode, Json<Profile>), Problem> {
    let is_given = !bytes.trim_ascii().is_empty();
    let is_json = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .trim_ascii_start()
        .starts_with(b"{");
    if is_json {
        let toml = toml::to_string(&body::parse::<serde_json::Value>(&bytes)?);
        bytes = toml
            .map_err(|_| {
                Problem::bad("a policy has no null and no such number; leave the key out")
            })?
            .into_bytes()
            .into();
    }
    let origin = Path::new(if is_json { "the policy, as TOML" } else { "the policy" });
    let policy = Text::new(origin, bytes).map_err(BrokerError::from);
    let policy =
        policy.and_then(|text| caller.gateway().broker().check_policy(&text).map(|()| text));
    let policy = policy.map_err(|error| Problem::bad(caller.gateway().tell(&error)))?;
    let (is_new, profile) = after(caller, &name, move |broker, name| {
        broker.put_profile(name, is_given.then_some(&policy))
    })
    .await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, profile))
}

/// Delete a profile with its secrets, tokens and workspace. It must be confirmed
#[utoipa::path(delete, path = "/v1/admin/profiles/{name}", params(("name" = String, Path, example = "globex"), Confirm),
    responses((status = NO_CONTENT, description = "It is gone; its audit log stays")))]
pub(crate) async fn delete_profile(
    caller: Caller,
    At(text): At<String>,
    With(given): With<Confirm>,
) -> Result<StatusCode, Problem> {
    let name = name(&text)?;
    caller
        .confirm(
            given,
            &name,
            format!("delete profile {name} with its secrets, tokens and workspace"),
            "",
        )
        .await?;
    caller.manage(move |broker| broker.delete_profile(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Refuse a profile's calls, and end its commands
#[utoipa::path(post, path = "/v1/admin/profiles/{name}/suspend", params(("name" = String, Path, example = "globex")),
    responses((status = OK, description = "How it stands", body = Profile)))]
pub(crate) async fn suspend(
    caller: Caller,
    At(name): At<String>,
) -> Result<Json<Profile>, Problem> {
    Ok(after(caller, &name, |broker, name| broker.set_suspended(name, true)).await?.1)
}

/// End a suspension
#[utoipa::path(post, path = "/v1/admin/profiles/{name}/resume", params(("name" = String, Path, example = "globex")),
    responses((status = OK, description = "How it stands", body = Profile)))]
pub(crate) async fn resume(caller: Caller, At(name): At<String>) -> Result<Json<Profile>, Problem> {
    Ok(after(caller, &name, |broker, name| broker.set_suspended(name, false)).await?.1)
}

/// Read a profile's audit log, even once it is deleted
#[utoipa::path(get, path = "/v1/admin/profiles/{name}/audit", params(("name" = String, Path, example = "acme"), Last),
    responses((status = OK, description = "Oldest first", body = [Record])))]
pub(crate) async fn audit(
    caller: Caller,
    At(text): At<String>,
    With(Last { last }): With<Last>,
) -> Result<Json<Vec<Record>>, Problem> {
    let (name, last) = (name(&text)?, last.unwrap_or(100));
    if last > MAX_RECORDS {
        return Err(Problem::bad("`last` is at most 10000; `keyfold audit` reads a whole log"));
    }
    let read = move |broker: &Broker| {
        if !broker.audit().has(&name) {
            broker.profile_id(&name)?;
        }
        Ok(broker.audit().read(Some(&name), last)?.records)
    };
    caller.manage(read).await.map(Json)
}
