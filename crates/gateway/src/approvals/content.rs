//! An owner's word on staged writes and on context files.

use keyfold_broker::{BrokerError, Digest, PendingRow, PendingView, ProfileName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    body::{At, Given, Json},
    gate::Caller,
    problem::Problem,
};

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Word {
    Approve,
    Reject,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ruling {
    decision: Word,
}

/// The token's profile; none for an approver of all.
fn own(caller: &Caller) -> Option<&ProfileName> {
    caller.pass.access.as_ref().map(|access| access.tenant().name())
}

fn owner(caller: &Caller, id: &str) -> Result<(keyfold_broker::Broker, ProfileName), BrokerError> {
    let broker = caller.pass.broker(caller.gateway());
    broker.pending_owner(own(caller), id).map(|name| (broker, name))
}

/// List the writes that wait for an approval, oldest first
#[utoipa::path(get, path = "/v1/pending", operation_id = "list_pending",
    responses((status = OK, description = "Those of the token's profile, or of all", body = [PendingRow])))]
pub(crate) async fn list(caller: Caller) -> Result<Json<Vec<PendingRow>>, Problem> {
    caller.blocking(|caller| caller.gateway().broker().pending_writes(own(caller))).await.map(Json)
}

/// Show one, with its diff
#[utoipa::path(get, path = "/v1/pending/{id}", operation_id = "show_pending", params(("id" = String, Path)),
    responses((status = OK, description = "The write", body = PendingView)))]
pub(crate) async fn show(caller: Caller, At(id): At<String>) -> Result<Json<PendingView>, Problem> {
    let show = move |caller: &Caller| {
        let (broker, name) = owner(caller, &id)?;
        broker.chain(Some(&broker.profile(&name)?), None)?.pending(&id)
    };
    caller.blocking(show).await.map(Json)
}

/// Apply one or drop it. Only the first answer counts; 409 if its target has changed
#[utoipa::path(post, path = "/v1/pending/{id}", operation_id = "answer_pending", params(("id" = String, Path)),
    request_body = Ruling, responses((status = OK, description = "It was done", body = Ruling)))]
pub(crate) async fn answer(
    caller: Caller,
    At(id): At<String>,
    Given(ruling, _held): Given<Ruling>,
) -> Result<Json<Ruling>, Problem> {
    let settle = move |caller: &Caller| {
        let (broker, name) = owner(caller, &id)?;
        broker.settle_write(&name, &id, ruling.decision == Word::Approve).map(|()| ruling)
    };
    caller.blocking(settle).await.map(Json)
}

/// Let a context file with this digest through, for the token's profile or for all; or take that back
#[utoipa::path(post, path = "/v1/accepted/{digest}", params(("digest" = String, Path)),
    request_body = Ruling, responses((status = OK, description = "It was done", body = Ruling)))]
pub(crate) async fn accept(
    caller: Caller,
    At(digest): At<String>,
    Given(ruling, _held): Given<Ruling>,
) -> Result<Json<Ruling>, Problem> {
    let digest: Digest =
        digest.parse().map_err(|why| Problem::bad(format!("the digest is wrong; {why}")))?;
    let accept = move |caller: &Caller| {
        let broker = caller.pass.broker(caller.gateway());
        broker.accept(own(caller), &digest, ruling.decision == Word::Approve).map(|()| ruling)
    };
    caller.blocking(accept).await.map(Json)
}
