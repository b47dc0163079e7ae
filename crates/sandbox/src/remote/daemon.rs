//! Reaching a Docker daemon, and saying why that failed.

use std::{error::Error as _, net::IpAddr, path::PathBuf, time::Duration};

use bollard::{API_DEFAULT_VERSION, Docker, errors::Error};
use serde::{Deserialize, Serialize};

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

/// A Docker daemon.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Daemon {
    /// `unix://PATH` or `tcp://HOST:PORT`.
    pub host: String,
    /// A folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub tls: Option<PathBuf>,
}

impl Daemon {
    pub(super) async fn connect(&self) -> Result<Docker, String> {
        let address = self
            .host
            .strip_prefix("tcp://")
            .map(|rest| rest.rsplit_once(':').map_or(rest, |(host, _)| host));
        let is_here = |host: &str| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let docker = match (address, &self.tls) {
            (Some(_), Some(folder)) => {
                let [key, certificate, ca] =
                    ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
                let docker = Docker::connect_with_ssl(
                    &self.host,
                    &key,
                    &certificate,
                    &ca,
                    TIMEOUT.as_secs(),
                    API_DEFAULT_VERSION,
                );
                docker.map_err(|error| self.explain(&error))?.negotiate_version().await
            }
            (Some(host), None) if !is_here(host) => {
                return Err(format!(
                    "secrets would reach {} in the clear\nhint: give the sandbox a `tls` folder",
                    self.host
                ));
            }
            (None, _) if !self.host.starts_with("unix://") => {
                return Err("a Docker host is unix://PATH or tcp://HOST:PORT\nhint: for ssh://, forward its socket".into());
            }
            _ => Docker::connect_with_host(&self.host),
        };
        docker.map(|docker| docker.with_timeout(TIMEOUT)).map_err(|error| self.explain(&error))
    }

    pub(super) fn explain(&self, error: &Error) -> String {
        match error {
            Error::DockerResponseServerError { message, .. }
                if message.contains("No such image") =>
            {
                format!("{message}\nhint: keyfold pulls nothing; `docker pull` it on {}", self.host)
            }
            Error::DockerResponseServerError { message, .. } => {
                format!("Docker refused: {message}")
            }
            _ => {
                let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                format!(
                    "cannot reach the Docker daemon at {}: {}",
                    self.host,
                    cause.unwrap_or(error)
                )
            }
        }
    }
}
