//! `[gateway]` of `keyfold.toml`.

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf};

use keyfold_net::Endpoint;
use serde::{Deserialize, Deserializer};

use crate::{policy::endpoint, settings::some_table};

/// `[gateway]`. Its paths are relative to the home.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GatewaySettings {
    /// The address to listen on.
    pub listen: Option<SocketAddr>,
    /// Whether a proxy in front provides TLS, so that any address may be served without.
    pub behind_proxy: bool,
    /// Whether a profile may choose to run with no sandbox.
    pub allow_unsandboxed: bool,
    /// How many connections are kept open.
    pub connections: Option<NonZeroU32>,
    /// How many profiles, and how many tokens, are kept in memory.
    pub cache_profiles: Option<NonZeroU32>,
    /// The URL that people reach it by, for the links to approvals.
    #[serde(deserialize_with = "some_endpoint")]
    pub public_url: Option<Endpoint>,
    /// Its certificate.
    #[serde(deserialize_with = "some_table")]
    pub tls: Option<Tls>,
    /// Who is told of a waiting approval.
    #[serde(deserialize_with = "some_table")]
    pub webhook: Option<Webhook>,
}

/// `[gateway.tls]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A PEM file with the chain of certificates.
    pub certificate: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

/// `[gateway.webhook]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Where it is sent.
    #[serde(deserialize_with = "endpoint")]
    pub url: Endpoint,
    /// A file with the signing secret.
    pub secret_file: PathBuf,
}

pub(crate) fn some_endpoint<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Endpoint>, D::Error> {
    endpoint(from).map(Some)
}
