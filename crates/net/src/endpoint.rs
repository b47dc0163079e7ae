use std::str::FromStr;

use url::{Host, Url};

/// A URL that a credential may be sent to: `https`, or `http` on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(Url);

/// Text that is no [`Endpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected an https URL, or an http one on this machine, with no user or password")]
pub struct InvalidEndpoint;

impl Endpoint {
    /// The URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// This with more parts at the end of its path.
    #[must_use]
    pub fn joined(&self, parts: &[&str]) -> Self {
        let mut url = self.0.clone();
        url.path_segments_mut().expect("it has a host").pop_if_empty().extend(parts);
        Self(url)
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

impl FromStr for Endpoint {
    type Err = InvalidEndpoint;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let endpoint = Self(text.parse().map_err(|_| InvalidEndpoint)?);
        let url = endpoint.url();
        let private = url.scheme() == "https" || (url.scheme() == "http" && endpoint.is_loopback());
        let anonymous = url.username().is_empty() && url.password().is_none();
        (private && anonymous).then_some(endpoint).ok_or(InvalidEndpoint)
    }
}
