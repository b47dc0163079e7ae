//! Which call is whose, and the OpenAPI document that the same table gives.

use axum::{
    Router, extract::State, http::StatusCode, middleware::from_fn_with_state, response::Response,
};
use bytes::Bytes;
use keyfold_broker::Role;
use serde::Serialize;
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    Shared,
    admin::{credentials, profiles, tokens},
    approvals::{self, content, page},
    body::{self, Json},
    calls::{check, egress, exec, keys, redact, scan, writes},
    gate::gate,
    metrics,
    problem::{self, Problem},
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "keyfold",
        description = "The token alone decides the profile. Each call's tag lists the roles that may make it."
    ),
    components(schemas(Problem))
)]
struct Document;

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether the gateway is ready. One that has lost its database answers 503
#[utoipa::path(get, path = "/healthz", responses((status = OK, description = "It is", body = Health)))]
async fn health(State(gateway): State<Shared>) -> Result<Json<Health>, Problem> {
    gateway.require_database().map(|()| Json(Health { status: "ok" }))
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, description = "OpenAPI 3.1", body = Object)))]
async fn document() -> Response {
    static TEXT: std::sync::LazyLock<Bytes> =
        std::sync::LazyLock::new(|| body::line(&describe(), 0));
    body::typed("application/json", TEXT.clone())
}

fn groups() -> [(&'static [Role], OpenApiRouter<Shared>); 5] {
    let new = OpenApiRouter::new;
    let open = new()
        .routes(routes!(health))
        .routes(routes!(document))
        .routes(routes!(page::show, page::decide));
    let agent = new()
        .routes(routes!(exec::exec))
        .routes(routes!(redact::redact))
        .routes(routes!(check::check))
        .routes(routes!(egress::describe))
        .routes(routes!(scan::scan))
        .routes(routes!(writes::write, writes::read));
    let service = new()
        .routes(routes!(keys::secret))
        .routes(routes!(keys::lease))
        .routes(routes!(keys::report));
    let approver = new()
        .routes(routes!(approvals::list))
        .routes(routes!(approvals::answer))
        .routes(routes!(content::list))
        .routes(routes!(content::show, content::answer))
        .routes(routes!(content::accept));
    let admin = new()
        .routes(routes!(metrics::metrics))
        .routes(routes!(profiles::list_profiles))
        .routes(routes!(profiles::put_profile, profiles::get_profile, profiles::delete_profile))
        .routes(routes!(profiles::suspend))
        .routes(routes!(profiles::resume))
        .routes(routes!(profiles::audit))
        .routes(routes!(credentials::list_secrets))
        .routes(routes!(credentials::put_secret, credentials::delete_secret))
        .routes(routes!(credentials::list_files))
        .routes(routes!(credentials::put_file, credentials::delete_file))
        .routes(routes!(credentials::list_pools))
        .routes(routes!(credentials::add_key))
        .routes(routes!(credentials::remove_key))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(tokens::list_all_tokens, tokens::create_operator_token))
        .routes(routes!(tokens::revoke_any_token));
    [
        (&[], open),
        (&[Role::Agent, Role::Service], agent),
        (&[Role::Service], service),
        (&[Role::Approver], approver),
        (&[Role::Admin], admin),
    ]
}

pub(crate) fn router(gateway: Shared) -> Router {
    let wrong_method = async || {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "see the Allow header")
    };
    let gated = |roles| from_fn_with_state((gateway, roles), gate);
    let unknown = Router::new().fallback(async || Problem::not_found("call")).layer(gated(&[][..]));
    let add = |all: Router<Shared>, (roles, group)| {
        all.merge(
            Router::from(group).method_not_allowed_fallback(wrong_method).route_layer(gated(roles)),
        )
    };
    groups().into_iter().fold(unknown, add).with_state(gateway)
}

fn describe() -> openapi::OpenApi {
    let mut document = Document::openapi();
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem document")
        .content(problem::MEDIA_TYPE, problem)
        .build();
    for (roles, group) in groups() {
        let mut part = group.into_openapi();
        let tag = roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(", ");
        for (path, mut item) in std::mem::take(&mut part.paths.paths) {
            for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete]
                .into_iter()
                .flatten()
            {
                operation.tags =
                    Some(vec![if roles.is_empty() { "anybody".into() } else { tag.clone() }]);
                operation.security =
                    (!roles.is_empty()).then(|| vec![SecurityRequirement::new("token", [""; 0])]);
                operation.responses.responses.insert("default".into(), problem.clone().into());
            }
            // Only the router has a notation for a parameter that may hold slashes.
            part.paths.paths.insert(path.replace("{*", "{"), item);
        }
        document.merge(part);
    }
    document
}
