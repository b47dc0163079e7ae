//! The ways that an operator names hosts.

use std::{collections::HashSet, fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use url::Host;
use wildmatch::WildMatch;

use crate::{
    Origin, address,
    origin::{self, split_port, usual_port},
};

/// A name, a name with `*` in it, an address or a range; with a port, only that one.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    Name(String),
    Glob(WildMatch),
    Range(IpNet),
}

/// Where a key may go: one host or those beneath `*.`, on one port, and over TLS unless it was
/// written with `http://`.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginPattern {
    is_secure: bool,
    pattern: HostPattern,
}

/// Text that names no host. It is not quoted, since it may be a key in the wrong place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this names no host\nhint: {0}")]
pub struct InvalidHost(&'static str);

const A_PATTERN: InvalidHost =
    InvalidHost("write one such as example.com, *.example.com, example.com:8080 or 10.0.0.0/8");
const AN_ORIGIN: InvalidHost = InvalidHost(
    "write one such as api.example.com, *.example.com or http://localhost:8080, with no path, and `*` only before a whole domain",
);

impl HostPattern {
    /// Whether it fits the host as that is written.
    pub fn matches(&self, origin: &Origin) -> bool {
        match (&self.hosts, origin.name()) {
            _ if self.port.is_some_and(|port| port != origin.port()) => false,
            (Hosts::Name(own), Some(name)) => own == name,
            (Hosts::Glob(glob), Some(name)) => glob.matches(name),
            (Hosts::Glob(glob), None) => *glob == WildMatch::new("*"),
            _ => origin.address().is_some_and(|address| self.holds(address, origin.port())),
        }
    }

    pub(crate) fn holds(&self, address: IpAddr, port: u16) -> bool {
        let Hosts::Range(range) = &self.hosts else { return false };
        self.port.is_none_or(|own| own == port)
            && [address]
                .into_iter()
                .chain(address::embedded(address))
                .any(|one| range.contains(&one))
    }

    pub(crate) fn has_loopback(&self) -> bool {
        match &self.hosts {
            Hosts::Name(name) => name == "localhost",
            Hosts::Glob(glob) => glob.matches("localhost"),
            Hosts::Range(range) => {
                range.addr().is_loopback() || range.contains(&IpAddr::from([127, 0, 0, 1]))
            }
        }
    }
}

impl FromStr for HostPattern {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(range) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self { hosts: Hosts::Range(range), port: None });
        }
        let (name, port) = split_port(text).ok_or(A_PATTERN)?;
        let hosts = if name.contains(['*', '?']) {
            let label = |label: &str| match label.contains(['*', '?']) {
                true => Some(label.to_ascii_lowercase()).filter(|label| {
                    label
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"-_*?".contains(&byte))
                }),
                false => origin::host(&format!("{label}.x"))?
                    .to_string()
                    .strip_suffix(".x")
                    .map(Into::into),
            };
            let labels = name.strip_suffix('.').unwrap_or(name).split('.').map(label);
            let labels: Vec<_> = labels.collect::<Option<_>>().ok_or(A_PATTERN)?;
            // `10.*` would fit no address, and look as if it did.
            let is_numeric = name.contains('.') && !name.contains(char::is_alphabetic);
            (!is_numeric)
                .then(|| Hosts::Glob(WildMatch::new(&labels.join("."))))
                .ok_or(A_PATTERN)?
        } else {
            match origin::host(name).ok_or(A_PATTERN)? {
                Host::Domain(name) => Hosts::Name(name),
                Host::Ipv4(address) => Hosts::Range(IpAddr::from(address).into()),
                Host::Ipv6(address) => Hosts::Range(IpAddr::from(address).into()),
            }
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Name(name) => f.write_str(name),
            Hosts::Glob(glob) => glob.fmt(f),
            Hosts::Range(range) if range.prefix_len() < range.max_prefix_len() => range.fmt(f),
            Hosts::Range(IpNet::V4(range)) => range.addr().fmt(f),
            Hosts::Range(IpNet::V6(range)) => write!(f, "[{}]", range.addr()),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl OriginPattern {
    /// Whether it fits scheme, host and port.
    pub fn matches(&self, origin: &Origin) -> bool {
        self.is_secure == origin.is_secure() && self.pattern.matches(origin)
    }

    /// Whether it names the machine that it is used on.
    pub fn is_loopback(&self) -> bool {
        self.pattern.has_loopback()
    }

    /// The one origin that it fits, unless it has a `*`.
    pub fn only(&self) -> Option<Origin> {
        Origin::new(self.is_secure, &self.pattern.to_string()).ok()
    }
}

impl From<&Origin> for OriginPattern {
    fn from(origin: &Origin) -> Self {
        let name = || Hosts::Name(origin.host());
        let hosts = origin.address().map_or_else(name, |address| Hosts::Range(address.into()));
        let pattern = HostPattern { hosts, port: Some(origin.port()) };
        Self { is_secure: origin.is_secure(), pattern }
    }
}

impl FromStr for OriginPattern {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let (is_secure, rest) = match text.strip_prefix("http://") {
            Some(rest) => (false, rest),
            None => (true, text.strip_prefix("https://").unwrap_or(&text)),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        // Anybody can get a name that fits `api*.com` or `*.com`.
        let parent = rest.strip_prefix("*.").filter(|parent| parent.contains('.')).unwrap_or(rest);
        let pattern = rest.parse().ok().filter(|_| !parent.contains(['*', '?', '/']));
        let HostPattern { hosts, port } = pattern.ok_or(AN_ORIGIN)?;
        let port = port.or(Some(usual_port(is_secure)));
        Ok(Self { is_secure, pattern: HostPattern { hosts, port } })
    }
}

impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.pattern.port.filter(|&port| port != usual_port(self.is_secure));
        let scheme = if self.is_secure { "" } else { "http://" };
        write!(f, "{scheme}{}", HostPattern { port, ..self.pattern.clone() })
    }
}

/// Websites that are refused. A name covers those beneath it too.
#[derive(Clone, Debug, Default)]
pub struct Blocklist {
    /// Where it was written, for a person.
    source: String,
    names: HashSet<Box<str>>,
    others: Vec<HostPattern>,
}

impl Blocklist {
    /// An empty one, which refusals call `source`.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// Reads a file that has a rule on each line, or is in the format of `/etc/hosts`.
    ///
    /// # Errors
    ///
    /// With the number of the first line that is no rule.
    pub fn parse(source: impl Into<String>, text: &str) -> Result<Self, (usize, InvalidHost)> {
        let mut list = Self::new(source);
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let line = line.split('#').next().unwrap_or_default().trim();
            let added = match line.split_once(char::is_whitespace) {
                // Such a file starts with the machine's own names, which have no dot or are addresses.
                Some((address, names)) if address.split('%').next().is_some_and(is_address) => {
                    names
                        .split_whitespace()
                        .filter(|name| name.contains('.') && !is_address(name))
                        .try_for_each(|name| list.add(name))
                }
                _ if line.is_empty() => Ok(()),
                _ => list.add(line),
            };
            added.map_err(|error| (number, error))?;
        }
        Ok(list)
    }

    /// Adds a rule. A URL stands for its host, and `www.` at the start is dropped.
    ///
    /// # Errors
    ///
    /// If it names no host.
    pub fn add(&mut self, rule: &str) -> Result<(), InvalidHost> {
        let rest = rule.split_once("://").map_or(rule, |(_, rest)| rest).trim();
        let host =
            || rest.split(['/', '#']).next().unwrap_or_default().trim_start_matches('.').parse();
        match rest.parse().or_else(|_| host())? {
            HostPattern { hosts: Hosts::Name(name), port: None } => {
                let site = name.strip_prefix("www.").filter(|site| site.contains('.'));
                self.names.insert(site.unwrap_or(&name).into());
            }
            HostPattern { hosts: Hosts::Name(name), port } => {
                let beneath = Hosts::Glob(WildMatch::new(&format!("*.{name}")));
                self.others
                    .extend([Hosts::Name(name), beneath].map(|hosts| HostPattern { hosts, port }));
            }
            other => self.others.push(other),
        }
        Ok(())
    }

    /// Whether it has no rule.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.others.is_empty()
    }

    /// The rule that covers `origin`, or an address of its, with where that was written.
    pub(crate) fn find(&self, origin: &Origin, addresses: &[IpAddr]) -> Option<String> {
        let mut parents =
            std::iter::successors(origin.name(), |name| Some(name.split_once('.')?.1));
        let covers = |rule: &&HostPattern| {
            rule.matches(origin) || addresses.iter().any(|&one| rule.holds(one, origin.port()))
        };
        let rule = match parents.find(|name| self.names.contains(*name)) {
            Some(name) => name.to_owned(),
            None => self.others.iter().find(covers)?.to_string(),
        };
        Some(format!("{rule} in {}", self.source))
    }
}

fn is_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}
