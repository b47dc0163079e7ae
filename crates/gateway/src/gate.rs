//! What every request passes first: its token, its role, its limits and its tenant's scope.

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use keyfold_broker::{
    BrokerError, Limits, Role, Stop, TokenDigest, spawn_blocking,
    tenants::{Access, Standing, View},
};

use crate::{
    Shared,
    connections::{Busy, Connection},
    passes::Pass,
    problem::Problem,
    quota::{Held, Quota},
    stops,
};

/// How often a command or a stream checks that its token and its profile still stand.
const RECHECK: Duration = Duration::from_millis(100);

/// Who is asking. While a clone lives, the request counts towards its limits.
#[derive(Clone, Debug)]
pub(crate) struct Caller(Arc<Admission>);

#[derive(Debug)]
pub(crate) struct Admission {
    pub(crate) pass: Arc<Pass>,
    pub(crate) quota: Quota,
    pub(crate) connection: Busy,
    view: Option<Arc<View>>,
    _request: Held,
}

impl Deref for Caller {
    type Target = Admission;

    fn deref(&self) -> &Admission {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(Problem::no_token)
    }
}

/// With no roles, a call is open to anybody.
pub(crate) async fn gate(
    State((gateway, roles)): State<(Shared, &'static [Role])>,
    mut request: Request,
    next: Next,
) -> Response {
    let (start, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let connection =
        request.extensions_mut().remove::<Arc<Connection>>().expect("the listener adds it");
    let mut response = if roles.is_empty() {
        next.run(request).await
    } else {
        match admit(
            gateway,
            roles,
            route.as_ref().map_or("", MatchedPath::as_str),
            bearer(request.headers()).map(TokenDigest::of),
            connection,
        )
        .await
        {
            Err(problem) => problem.into_response(),
            Ok(caller) => {
                request.extensions_mut().insert(caller.clone());
                match caller.view.as_ref().and_then(|view| view.scope().ok()) {
                    Some(scope) => scope.run(next.run(request)).await,
                    None => next.run(request).await,
                }
            }
        }
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    gateway.metrics.answered(route, response.status(), start.elapsed());
    response
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    keyfold_broker::egress::bearer(headers.get(header::AUTHORIZATION)?)
}

pub(crate) async fn admit(
    gateway: Shared,
    roles: &[Role],
    call: &str,
    digest: Option<TokenDigest>,
    connection: Arc<Connection>,
) -> Result<Caller, Problem> {
    gateway.require_database()?;
    let pass = match digest {
        _ if connection.is_operator => Arc::new(Pass::operator()),
        Some(digest) => gateway.passes.find(gateway, digest)?,
        None => return Err(Problem::no_token()),
    };
    let is_allowed = roles.contains(&pass.role);
    let tenant = pass.access.as_ref().filter(|_| pass.role != Role::Approver);
    if (tenant.is_none() || !is_allowed) && pass.is_orphaned() {
        return Err(Problem::no_token());
    }
    let mut view = tenant.and_then(|access| access.tenant().current());
    let limits = match (&view, &pass.access) {
        (Some(view), _) => *view.limits(),
        (None, Some(access)) => access.tenant().limits(),
        (None, None) => gateway.limits,
    };
    let mut quota = Quota { gateway, own: pass.usage.clone(), limits, is_tenant: tenant.is_some() };
    let mut request = quota.enter()?;
    if !is_allowed {
        return Err(trespass(gateway, &pass, &limits, call));
    }
    if let Some(access) = tenant {
        if view.is_none() {
            // The load holds the request's place, which a client cannot then free by leaving.
            let access = access.clone();
            let loaded = spawn_blocking(move || (Some(access.tenant().load()), request)).await;
            (view, request) = loaded.map_err(|error| Problem::internal("panic", &error))?;
        }
        let view = view.as_deref().expect("it was just loaded");
        quota.limits = *view.limits();
        may_serve(gateway, access, view)?;
    }
    Ok(Caller(Arc::new(Admission {
        pass,
        quota,
        connection: connection.busy(),
        view,
        _request: request,
    })))
}

/// `call` is the pattern of its path, so it holds nothing of the caller's.
fn trespass(gateway: Shared, pass: &Pass, limits: &Limits, call: &str) -> Problem {
    let recorded = match &pass.access {
        Some(access) if !access.has_audit_room(limits) => Ok(()),
        Some(access) => access.record_trespass(call),
        None => pass.broker(gateway).record_trespass(None, call),
    };
    let detail = format!("a token of the role {} may not make this call", pass.role.name());
    recorded.map_or_else(
        |error| gateway.problem(&error),
        |()| Problem::new(StatusCode::FORBIDDEN, "wrong_role", detail),
    )
}

fn may_serve(gateway: Shared, access: &Access, view: &View) -> Result<(), Problem> {
    match view.standing() {
        Standing::Gone => Err(Problem::no_token()),
        Standing::Suspended => Err(Problem::suspended()),
        Standing::Unknown => Err(Problem::no_database()),
        Standing::Active if !access.has_audit_room(view.limits()) => {
            Err(Problem::limit("audit_mib, until its closed logs are archived", false).retry_after(60))
        }
        Standing::Active => view.scope().map(drop).map_err(|error| {
            if view.is_news() {
                tracing::warn!(profile = %access.tenant().name(), cause = %error, "a profile does not load");
            }
            gateway.problem(&error)
        }),
    }
}

impl Caller {
    pub(crate) fn gateway(&self) -> Shared {
        self.quota.gateway
    }

    /// The tenant of an agent's or a service's token, as it was when the request came.
    pub(crate) fn tenant(&self) -> (&Access, &View) {
        self.pass
            .access
            .as_ref()
            .zip(self.view.as_deref())
            .expect("only those roles reach a tenant's calls")
    }

    /// Does work that may wait, on a thread that can.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, Problem> {
        let caller = self.clone();
        let done = spawn_blocking(move || work(&caller)).await;
        done.map_err(|error| Problem::internal("panic", &error))?
            .map_err(|error| self.gateway().problem(&error))
    }

    /// Waits until the gateway, the token or the profile no longer stands.
    pub(crate) async fn ousted(&self) -> Stop {
        let gateway = self.gateway();
        loop {
            if tokio::time::timeout(RECHECK, gateway.shutdown.cancelled()).await.is_ok() {
                return stops::SHUTDOWN;
            }
            if gateway.require_database().is_err() {
                return stops::DATABASE;
            }
            let is_revoked = self.pass.digest.is_some_and(|digest| {
                gateway.passes.find(gateway, digest).is_err_and(|why| {
                    why.is_unauthorized() || gateway.broker().database().is_none()
                })
            });
            match self.tenant().0.tenant().standing() {
                Standing::Active | Standing::Unknown if !is_revoked => {}
                Standing::Suspended => return stops::SUSPENDED,
                _ => return stops::REVOKED,
            }
        }
    }
}
