//! The egress proxy for a token's holder: as a proxy, or beneath a base URL.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    body::Body,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use hyper::{Request, body::Incoming};
use keyfold_broker::{
    Role, TokenDigest,
    egress::{Refusal, proxy_credential},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Shared,
    body::Json,
    connections::Connection,
    gate::{self, Caller},
    problem::Problem,
};

const ROUTE: &str = "/v1/proxy/";
/// Where SDKs put a key, beside `Authorization`.
const KEY_HEADERS: [&str; 3] = ["x-api-key", "api-key", "x-goog-api-key"];

#[derive(Serialize, ToSchema)]
pub(crate) struct Egress {
    /// The certificate of the proxy's authority, in PEM. It is new each time that the gateway starts.
    certificate: String,
    /// Each variable's placeholder.
    placeholders: BTreeMap<String, String>,
}

/// What a client of the egress proxy needs
///
/// The proxy is at this address, with the token as its password. `/v1/proxy/PROVIDER` is a base URL for an SDK, with the token as its key.
#[utoipa::path(get, path = "/v1/egress", responses((status = OK, description = "The certificate and the placeholders", body = Egress)))]
pub(crate) async fn describe(caller: Caller) -> Result<Json<Egress>, Problem> {
    let (certificate, placeholders) =
        caller.blocking(|caller| caller.tenant().0.placeholders(caller.tenant().1)).await?;
    Ok(Json(Egress { certificate, placeholders }))
}

fn is_for_proxy(request: &Request<Incoming>) -> bool {
    request.method() == Method::CONNECT || request.uri().scheme().is_some()
}

/// Whether it is for [`serve`], and not for the router.
pub(crate) fn claims(request: &Request<Incoming>) -> bool {
    is_for_proxy(request) || request.uri().path().starts_with(ROUTE)
}

pub(crate) async fn serve(
    gateway: Shared,
    connection: Arc<Connection>,
    request: Request<Incoming>,
) -> Response {
    let (headers, is_proxied) = (request.headers(), is_for_proxy(&request));
    let as_key =
        || KEY_HEADERS.iter().find_map(|name| headers.get(*name)).map(|value| value.as_bytes());
    let token = match is_proxied {
        true => proxy_credential(headers),
        false => gate::bearer(headers).or_else(as_key).map(Into::into),
    };
    let (roles, digest) = (&[Role::Agent, Role::Service], token.as_deref().map(TokenDigest::of));
    let caller = match gate::admit(gateway, roles, "egress", digest, connection)
        .await
        .map_err(Problem::into_response)
    {
        Ok(caller) => caller,
        Err(refused) if is_proxied && refused.status() == StatusCode::UNAUTHORIZED => {
            return Refusal::unknown_client().into_response().map(Body::new);
        }
        Err(refused) => return refused,
    };
    let (session, rules) = (caller.tenant().0.egress().clone(), caller.tenant().1.rules());
    let until = async move { _ = caller.ousted().await }.boxed().shared();
    let answer = if is_proxied {
        Box::pin(session.answer(request, until)).await
    } else {
        let uri = request.uri().clone();
        let whole = &uri.path_and_query().map_or(ROUTE, |whole| whole.as_str())[ROUTE.len()..];
        let place = whole.split_at(whole.find(['/', '?']).unwrap_or(whole.len()));
        session
            .route(
                rules,
                place,
                &String::from_utf8_lossy(&token.unwrap_or_default()),
                request,
                until,
            )
            .await
    };
    answer.map(Body::new)
}
