//! The gateway: HTTP in front of the broker, for many tenants that do not trust each other.
//!
//! It has no rule, parser or mask of its own. It finds a request's tenant by its token, holds it to
//! its limits, and keeps the approvals that wait.
#![forbid(unsafe_code)]

mod admin;
mod approvals;
mod body;
mod calls;
mod connections;
mod control;
mod error;
mod gate;
mod listener;
mod metrics;
mod passes;
mod problem;
mod quota;
mod routes;
mod server;
mod tls;

use keyfold_broker::{Broker, Limits, Stop, tenants::Tenants};
use tokio_util::sync::CancellationToken;

pub use self::{
    approvals::{Finding, Waiting},
    control::Client,
    error::GatewayError,
    server::serve,
};

/// What all requests share.
#[derive(Debug)]
struct Gateway {
    tenants: Tenants,
    /// Those of all profiles together.
    limits: Limits,
    usage: std::sync::Arc<quota::Usage>,
    passes: passes::Passes,
    connections: connections::Connections,
    queue: approvals::Queue,
    webhook: Option<approvals::Webhook>,
    confirmations: admin::Confirmations,
    metrics: metrics::Metrics,
    shutdown: CancellationToken,
}

/// It lives as long as the process does.
type Shared = &'static Gateway;

impl Gateway {
    fn broker(&self) -> &Broker {
        self.tenants.broker()
    }

    /// Refuses once a revocation may have gone unheard for too long.
    fn require_database(&self) -> Result<(), problem::Problem> {
        let trouble = self.broker().database().and_then(|database| database.trouble());
        trouble.map_or(Ok(()), |_| Err(problem::Problem::no_database()))
    }
}

/// Why the gateway ends a command or a stream.
mod stops {
    use super::Stop;

    pub(crate) const LEFT: Stop = Stop { code: "client_left", reason: "the client left" };
    pub(crate) const SHUTDOWN: Stop =
        Stop { code: "shutdown", reason: "the gateway is shutting down" };
    pub(crate) const REVOKED: Stop =
        Stop { code: "revoked", reason: "the token is no longer valid" };
    pub(crate) const SUSPENDED: Stop =
        Stop { code: "suspended", reason: "the profile was suspended" };
    pub(crate) const DATABASE: Stop =
        Stop { code: "database", reason: "the gateway has lost its database" };
    pub(crate) const OUTPUT: Stop =
        Stop { code: "output_limit", reason: "the output is over output_mib" };
    pub(crate) const STALLED: Stop = Stop { code: "stalled", reason: "the client stopped reading" };
}
