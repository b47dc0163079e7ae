//! Commands that wait for a person, and the calls that answer them.

pub(crate) mod content;
pub(crate) mod page;
mod queue;
mod waiter;
mod webhook;

use axum::http::StatusCode;
use keyfold_broker::{Broker, Decision};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use self::queue::Entry;
pub use self::queue::{Finding, Waiting};
pub(crate) use self::{queue::Queue, waiter::Waiter, webhook::Webhook};
use crate::{
    body::{At, Given, Json, With},
    gate::Caller,
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    /// Only this profile's.
    profile: Option<String>,
    /// Only this session's.
    session: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Answer {
    decision: Decision,
    /// Give the same answer to all that wait in this one's session, and that offer it.
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Answered {
    decision: Decision,
    /// The ids that it was applied to, oldest first.
    answered: Vec<String>,
}

fn may_see(caller: &Caller, entry: &Entry) -> bool {
    let tenant = caller.pass.access.as_ref().map(|access| access.tenant());
    tenant.is_none_or(|tenant| {
        (tenant.name().as_str(), tenant.id()) == (&entry.waiting.profile, entry.profile_id)
    })
}

/// List the commands that wait for an approval, oldest first
#[utoipa::path(get, path = "/v1/approvals", operation_id = "list_approvals", params(Filter),
    responses((status = OK, description = "Those of the token's profile, or of all", body = [Waiting])))]
pub(crate) async fn list(
    caller: Caller,
    With(filter): With<Filter>,
) -> Result<Json<Vec<Waiting>>, Problem> {
    let fits = |one: &Waiting| {
        filter.profile.as_ref().is_none_or(|name| *name == one.profile)
            && (filter.session.is_none() || filter.session == one.session)
    };
    let entries =
        caller.gateway().waiting(|entry| may_see(&caller, entry) && fits(&entry.waiting))?;
    Ok(Json(entries.iter().map(|entry| entry.waiting.clone()).collect()))
}

/// Answer one. Only the first answer counts; after it the id is unknown
#[utoipa::path(post, path = "/v1/approvals/{id}", operation_id = "answer_approval", params(("id" = String, Path)),
    request_body = Answer, responses((status = OK, description = "It was applied", body = Answered)))]
pub(crate) async fn answer(
    caller: Caller,
    At(id): At<String>,
    Given(Answer { decision, all }, _held): Given<Answer>,
) -> Result<Json<Answered>, Problem> {
    let gateway = caller.gateway();
    let visible = gateway.waiting(|entry| may_see(&caller, entry))?;
    let named = visible.iter().find(|entry| entry.waiting.id == id);
    let named = named.ok_or_else(|| Problem::not_found("waiting approval"))?;
    if !named.waiting.choices.contains(&decision) {
        let choices: Vec<_> = named.waiting.choices.iter().map(|choice| choice.name()).collect();
        let detail = format!("this command can only be answered with: {}", choices.join(", "));
        return Err(Problem::new(StatusCode::CONFLICT, "not_a_choice", detail));
    }
    let chosen = visible.iter().filter(|entry| {
        let is_sibling =
            all && entry.shares_queue_with(named) && entry.waiting.choices.contains(&decision);
        entry.waiting.id == id || is_sibling
    });
    let (broker, mut answered) = (caller.pass.broker(gateway), Vec::new());
    for entry in chosen {
        answered
            .extend(gateway.answer(&broker, entry, decision)?.then(|| entry.waiting.id.clone()));
    }
    match answered.is_empty() {
        true => Err(Problem::not_found("waiting approval")),
        false => Ok(Json(Answered { decision, answered })),
    }
}

impl crate::Gateway {
    fn waiting(
        &self,
        fits: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<std::sync::Arc<Entry>>, Problem> {
        self.queue.find(fits).map_err(|error| self.problem(&error.into()))
    }

    fn answer(&self, broker: &Broker, entry: &Entry, decision: Decision) -> Result<bool, Problem> {
        self.queue.answer(broker, entry, decision).map_err(|error| self.problem(&error))
    }
}
