use std::{io, net::SocketAddr, path::PathBuf};

use keyfold_broker::{BrokerError, StoreError, net::NetError};

/// Why a gateway did not start, or could not be asked. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum GatewayError {
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "{0} is not a loopback address, so tokens and secrets would cross the network in the clear\nhint: \
         set [gateway.tls] in keyfold.toml, or behind_proxy = true under [gateway] if a proxy provides TLS"
    )]
    Exposed(SocketAddr),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot use {}: {problem}\nhint: [gateway.tls] takes a PEM certificate chain and its PEM key", .path.display())]
    Tls { path: PathBuf, problem: String },
    #[error(
        "{} is no signing secret\nhint: make one with `echo \"whsec_$(openssl rand -base64 32)\"`",
        .0.display()
    )]
    WebhookSecret(PathBuf),
    #[error(
        "a webhook's links need the gateway's URL\nhint: set public_url under [gateway] in keyfold.toml"
    )]
    NoPublicUrl,
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    #[error(
        "no gateway is running on this home\nhint: start one with `keyfold serve`, or give --url and set KEYFOLD_TOKEN"
    )]
    NotRunning,
    #[error(transparent)]
    Net(#[from] NetError),
    #[error("the gateway answered {status}: {detail}")]
    Refused { status: u16, detail: String },
}
