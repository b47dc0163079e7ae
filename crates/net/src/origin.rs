use std::{fmt, net::IpAddr, str::FromStr};

use url::{Host, Url};

/// A scheme, a host and a port. It is parsed once, and then matched, dialled and verified as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    is_secure: bool,
    host: Host,
    port: u16,
}

/// Why text is no [`Origin`]. It is not quoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidOrigin {
    #[error("only http and https are allowed")]
    Scheme,
    #[error("it has no valid host and port")]
    Host,
    #[error("programs disagree on where its host is")]
    Ambiguous,
}

/// In lower case and ASCII, with no final dot, and with every spelling of an address as that address.
pub(crate) fn host(text: &str) -> Option<Host> {
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_plain);
            (name.len() <= 253 && name.split('.').all(is_label)).then(|| Host::Domain(name.into()))
        }
        address => Some(address),
    }
}

/// `HOST` or `HOST:PORT`, with an IPv6 address in brackets.
pub(crate) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some((host, Some(port.parse().ok().filter(|&port| port > 0)?)))
        }
        Some(_) => None,
        None => Some((text, None)),
    }
}

pub(crate) fn usual_port(is_secure: bool) -> u16 {
    if is_secure { 443 } else { 80 }
}

impl Origin {
    /// That of `HOST` or `HOST:PORT`, which has no user.
    ///
    /// # Errors
    ///
    /// If it is neither.
    pub fn new(is_secure: bool, authority: &str) -> Result<Self, InvalidOrigin> {
        let (name, port) = split_port(authority).ok_or(InvalidOrigin::Host)?;
        let host = host(name).ok_or(InvalidOrigin::Host)?;
        Ok(Self { is_secure, host, port: port.unwrap_or(usual_port(is_secure)) })
    }

    /// That of a URL.
    ///
    /// # Errors
    ///
    /// If it is not `http` or `https`.
    pub fn of(url: &Url) -> Result<Self, InvalidOrigin> {
        let is_secure = match url.scheme() {
            "https" => true,
            "http" => false,
            _ => return Err(InvalidOrigin::Scheme),
        };
        Self::new(is_secure, url.authority().rsplit('@').next().unwrap_or_default())
    }

    /// The same host and port, with this scheme.
    #[must_use]
    pub fn with_security(self, is_secure: bool) -> Self {
        Self { is_secure, ..self }
    }

    /// Whether it is `https`.
    pub fn is_secure(&self) -> bool {
        self.is_secure
    }

    /// Its host, as a certificate names it.
    pub fn host(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its host, with its port unless that is the usual one.
    pub fn authority(&self) -> String {
        match self.port == usual_port(self.is_secure) {
            true => self.host.to_string(),
            false => format!("{}:{}", self.host, self.port),
        }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        if let Host::Domain(name) = &self.host { Some(name) } else { None }
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }
}

/// Reads a URL that somebody else will fetch, so it must mean the same to every parser.
impl FromStr for Origin {
    type Err = InvalidOrigin;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => InvalidOrigin::Scheme,
            _ => InvalidOrigin::Host,
        })?;
        let origin = Self::of(&url)?;
        let rest = text.trim().split_once(':').and_then(|(_, rest)| rest.strip_prefix("//"));
        let written = rest.and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or_default();
        let is_odd = |c: char| c == '\\' || c.is_whitespace() || c.is_control();
        let is_clear =
            !written.is_empty() && !written.contains(is_odd) && written.matches('@').count() < 2;
        is_clear.then_some(origin).ok_or(InvalidOrigin::Ambiguous)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_secure { "https" } else { "http" }, self.authority())
    }
}
