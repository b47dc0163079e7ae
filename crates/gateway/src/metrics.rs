//! Prometheus metrics. No label holds anything that a tenant chose, or names one.

use std::{
    hash::{Hash, Hasher},
    time::Duration,
};

use axum::{
    extract::{MatchedPath, State},
    http::StatusCode,
    response::Response,
};
use prometheus_client::{
    encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{Shared, body, quota::Resource};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Outcomes = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Debug)]
pub(crate) struct Metrics {
    requests: Family<Answered, Counter>,
    seconds: Histogram,
    commands: Outcomes,
    approvals: Outcomes,
    webhooks: Outcomes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    route: Route,
    status: u16,
}

/// The pattern that a path matched, and never the path.
#[derive(Clone, Debug)]
struct Route(Option<MatchedPath>);

impl Route {
    fn as_str(&self) -> &str {
        self.0.as_ref().map_or("unknown", MatchedPath::as_str)
    }
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Route {}

impl Hash for Route {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl EncodeLabelValue for Route {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> std::fmt::Result {
        EncodeLabelValue::encode(&self.as_str(), encoder)
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.000_025, 4.0, 10)),
            commands: Family::default(),
            approvals: Family::default(),
            webhooks: Family::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn answered(&self, route: Option<MatchedPath>, status: StatusCode, took: Duration) {
        self.requests
            .get_or_create(&Answered { route: Route(route), status: status.as_u16() })
            .inc();
        self.seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn command(&self, outcome: &'static str) {
        self.commands.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn approval(&self, outcome: &'static str) {
        self.approvals.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn webhook(&self, outcome: &'static str) {
        self.webhooks.get_or_create(&[("outcome", outcome)]).inc();
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
pub(crate) async fn metrics(State(gateway): State<Shared>) -> Response {
    let (own, mut registry) = (&gateway.metrics, Registry::with_prefix("keyfold"));
    registry.register("requests", "Requests that were answered", own.requests.clone());
    registry.register("request_seconds", "Time until an answer began", own.seconds.clone());
    registry.register("commands", "Commands, by how they ended", own.commands.clone());
    registry.register("approvals", "Approvals, by how they ended", own.approvals.clone());
    registry.register("webhooks", "Attempts to send a webhook", own.webhooks.clone());
    let (profiles, sandboxes) = gateway.tenants.counts();
    let gauges = [
        ("connections", "Open connections", gateway.connections.len() as u64),
        (
            "requests_in_progress",
            "Tenants' requests under way",
            gateway.usage.of(Resource::Requests),
        ),
        ("commands_running", "Running commands", gateway.usage.of(Resource::Commands)),
        (
            "approvals_waiting",
            "Commands that wait for an approval",
            gateway.usage.of(Resource::Approvals),
        ),
        (
            "buffered_bytes",
            "Bodies and redacted text in memory",
            gateway.usage.of(Resource::Buffer),
        ),
        ("profiles", "Profiles in memory", profiles as u64),
        ("sandboxes", "Warm sandboxes", sandboxes as u64),
    ];
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    body::typed(MEDIA_TYPE, page)
}
