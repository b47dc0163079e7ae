//! Making, listing and revoking tokens. A revocation needs no confirmation: it must not wait.

use std::{num::NonZeroU32, time::Duration};

use axum::http::StatusCode;
use keyfold_broker::{Broker, ProfileName, Role, TokenRow};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::name;
use crate::{
    body::{At, Given, Json},
    gate::Caller,
    problem::Problem,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"role": "agent", "ttl_s": 3600})))]
pub(crate) struct Wanted {
    /// For a profile `agent`, `service` or `approver`; for the operator `approver` or `admin`.
    #[schema(value_type = String, pattern = "^(agent|service|approver|admin)$")]
    role: Role,
    /// How long it lasts; with none, until it is revoked.
    #[schema(value_type = Option<u32>, minimum = 1)]
    ttl_s: Option<NonZeroU32>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Created {
    /// It is not stored, and cannot be had again.
    token: String,
    #[serde(flatten)]
    row: TokenRow,
}

type Made = Result<(StatusCode, Json<Created>), Problem>;

async fn list(
    caller: Caller,
    profile: Option<ProfileName>,
) -> Result<Json<Vec<TokenRow>>, Problem> {
    let read = move |broker: &Broker| {
        profile.as_ref().map(|name| broker.profile_id(name)).transpose()?;
        broker.tokens(profile.as_ref())
    };
    let note = |error: &_| tracing::warn!(%error, "a token is left out of a list");
    Ok(Json(caller.manage(read).await?.into_iter().flat_map(|row| row.inspect_err(note)).collect()))
}

async fn create(
    caller: Caller,
    profile: Option<ProfileName>,
    Wanted { role, ttl_s }: Wanted,
) -> Made {
    let (life, tenants) =
        (ttl_s.map(|seconds| Duration::from_secs(seconds.get().into())), &caller.gateway().tenants);
    let create = move |broker: &Broker| {
        let (secret, token) = broker.create_token(profile.as_ref(), role, life)?;
        profile.iter().for_each(|name| tenants.learn(name));
        Ok(Created {
            token: secret.expose_str().unwrap_or_default().into(),
            row: broker.token_row(&token),
        })
    };
    caller.manage(create).await.map(|created| (StatusCode::CREATED, Json(created)))
}

async fn revoke(
    caller: Caller,
    profile: Option<ProfileName>,
    id: String,
) -> Result<StatusCode, Problem> {
    caller
        .manage(move |broker| broker.revoke_token(profile.as_ref(), &id.into()))
        .await
        .map(|_| StatusCode::NO_CONTENT)
}

/// List a profile's tokens
#[utoipa::path(get, path = "/v1/admin/profiles/{name}/tokens", params(("name" = String, Path, example = "acme")),
    responses((status = OK, description = "Oldest first", body = [TokenRow])))]
pub(crate) async fn list_tokens(
    caller: Caller,
    At(text): At<String>,
) -> Result<Json<Vec<TokenRow>>, Problem> {
    list(caller, Some(name(&text)?)).await
}

/// Make a token for a profile
#[utoipa::path(post, path = "/v1/admin/profiles/{name}/tokens", params(("name" = String, Path, example = "acme")),
    request_body = Wanted, responses((status = CREATED, description = "The token", body = Created)))]
pub(crate) async fn create_token(
    caller: Caller,
    At(text): At<String>,
    Given(wanted, _held): Given<Wanted>,
) -> Made {
    create(caller, Some(name(&text)?), wanted).await
}

/// Revoke one of a profile's tokens
#[utoipa::path(delete, path = "/v1/admin/profiles/{name}/tokens/{id}",
    params(("name" = String, Path, example = "acme"), ("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It no longer works")))]
pub(crate) async fn revoke_token(
    caller: Caller,
    At((text, id)): At<(String, String)>,
) -> Result<StatusCode, Problem> {
    revoke(caller, Some(name(&text)?), id).await
}

/// List every token
#[utoipa::path(get, path = "/v1/admin/tokens", responses((status = OK, description = "Oldest first", body = [TokenRow])))]
pub(crate) async fn list_all_tokens(caller: Caller) -> Result<Json<Vec<TokenRow>>, Problem> {
    list(caller, None).await
}

/// Make a token for the operator
#[utoipa::path(post, path = "/v1/admin/tokens", request_body = Wanted,
    responses((status = CREATED, description = "The token", body = Created)))]
pub(crate) async fn create_operator_token(
    caller: Caller,
    Given(wanted, _held): Given<Wanted>,
) -> Made {
    create(caller, None, wanted).await
}

/// Revoke any token
#[utoipa::path(delete, path = "/v1/admin/tokens/{id}", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It no longer works")))]
pub(crate) async fn revoke_any_token(
    caller: Caller,
    At(id): At<String>,
) -> Result<StatusCode, Problem> {
    revoke(caller, None, id).await
}
