//! The address guard: which hosts a tenant may reach.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use crate::{
    Blocklist, HostPattern, InvalidOrigin, Network, Origin, OriginPattern, Socket,
    address::{self, Class, METADATA_NAMES},
};

const RESOLVING: Duration = Duration::from_secs(10);
const CONNECTING: Duration = Duration::from_secs(20);
/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// One profile's rules. The default lets every public address through.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// If set, the only hosts, beside [`bound`](Self::bound).
    pub allow: Option<Vec<HostPattern>>,
    /// The origins that keys are bound to.
    pub bound: Vec<OriginPattern>,
    /// Hosts that are refused whatever else allows them.
    pub block: Vec<Arc<Blocklist>>,
    /// Which addresses that are not public may be reached.
    pub private: Private,
}

/// Which addresses that are not public may be reached. A metadata address never may.
#[derive(Clone, Debug)]
pub enum Private {
    /// Those of these names, and in these ranges.
    Only(Vec<HostPattern>),
    /// All.
    All,
}

/// A refusal, with the rule and the host.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule}: {reason}")]
pub struct Denial {
    /// The rule's stable id.
    pub rule: &'static str,
    /// For a person.
    pub reason: String,
}

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// The rules do not allow it.
    #[error(transparent)]
    Denied(#[from] Denial),
    /// None of its addresses took it.
    #[error("{0}")]
    Failed(io::Error),
}

impl Default for Private {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Private {
    /// Whether it allows any port of this machine's loopback.
    pub fn has_loopback(&self) -> bool {
        match self {
            Self::Only(patterns) => patterns.iter().any(HostPattern::has_loopback),
            Self::All => true,
        }
    }

    fn allows(&self, origin: &Origin, address: IpAddr) -> bool {
        let fits = |one: &HostPattern| one.matches(origin) || one.holds(address, origin.port());
        match self {
            Self::Only(patterns) => patterns.iter().any(fits),
            Self::All => true,
        }
    }
}

impl Denial {
    /// The rule for a name with no address.
    pub const UNRESOLVED: &str = "unresolved-host";

    fn unresolved(origin: &Origin, why: impl std::fmt::Display) -> Self {
        Self::new(Self::UNRESOLVED, origin, format_args!("does not resolve: {why}"))
    }

    fn new(rule: &'static str, origin: &Origin, what: impl std::fmt::Display) -> Self {
        Self { rule, reason: format!("{} {what}", origin.authority()) }
    }
}

impl From<InvalidOrigin> for Denial {
    fn from(why: InvalidOrigin) -> Self {
        Self { rule: "bad-url", reason: format!("the URL is refused: {why}") }
    }
}

impl Guard {
    /// Applies the rules that need no look-up, so that a refused name never reaches a resolver.
    ///
    /// # Errors
    ///
    /// With the rule that refuses it.
    pub fn admit(&self, origin: &Origin) -> Result<(), Denial> {
        if origin.name().is_some_and(|name| METADATA_NAMES.contains(&name)) {
            return Err(Denial::new("metadata-address", origin, "is a cloud's metadata service"));
        }
        self.check(origin, origin.address().as_slice())?;
        let is_listed = |list: &[HostPattern]| {
            list.iter().any(|one| one.matches(origin))
                || self.bound.iter().any(|one| one.matches(origin))
        };
        match self.allow.as_deref().is_none_or(is_listed) {
            true => Ok(()),
            false => Err(Denial::new("not-allowed", origin, "is not under `allow` in [egress]")),
        }
    }

    fn check(&self, origin: &Origin, addresses: &[IpAddr]) -> Result<(), Denial> {
        // A tenant is not told the addresses of the operator's own names.
        let is = if origin.name().is_some() { "resolves to" } else { "is" };
        let mut classes = addresses.iter().map(|&address| (address, address::class(address)));
        if classes.clone().any(|(_, class)| class == Class::Metadata) {
            let what = format_args!("{is} a cloud's metadata address");
            return Err(Denial::new("metadata-address", origin, what));
        }
        if let Some(rule) = self.block.iter().find_map(|list| list.find(origin, addresses)) {
            return Err(Denial::new("blocked-site", origin, format_args!("is blocked by {rule}")));
        }
        classes.try_for_each(|(address, class)| match class {
            Class::Private(kind) if !self.private.allows(origin, address) => Err(Denial::new(
                "private-address",
                origin,
                format_args!("{is} {kind}, which `allow_private` in [egress] does not allow"),
            )),
            _ => Ok(()),
        })
    }

    /// The addresses of `origin`, if all of them pass.
    ///
    /// # Errors
    ///
    /// With the rule that refuses it, or if it has none.
    pub async fn resolve(
        &self,
        network: &dyn Network,
        origin: &Origin,
    ) -> Result<Vec<IpAddr>, Denial> {
        self.admit(origin)?;
        let Some(name) = origin.name() else { return Ok(origin.address().into_iter().collect()) };
        let unresolved = |why: &dyn std::fmt::Display| Denial::unresolved(origin, why);
        match timeout(RESOLVING, network.resolve(name)).await {
            Ok(Ok(addresses)) if addresses.is_empty() => Err(unresolved(&"it has no address")),
            Ok(Ok(addresses)) => self.check(origin, &addresses).map(|()| addresses),
            Ok(Err(error)) => Err(unresolved(&error)),
            Err(_) => Err(unresolved(&"the resolver did not answer")),
        }
    }

    /// Judges a URL that somebody else would fetch. It blocks, and connects to nothing.
    ///
    /// # Errors
    ///
    /// As [`resolve`](Self::resolve), and if it is no `http` or `https` URL.
    pub fn judge(&self, network: &dyn Network, url: &str) -> Result<(), Denial> {
        let origin = url.parse()?;
        let resolved = crate::aside(async || self.resolve(network, &origin).await);
        resolved.map_err(|error| Denial::unresolved(&origin, error))?.map(drop)
    }

    /// Connects to one of the addresses that passed. The name is looked up once.
    ///
    /// # Errors
    ///
    /// As [`resolve`](Self::resolve), and if none answers in time.
    pub async fn dial(
        &self,
        network: &dyn Network,
        origin: &Origin,
    ) -> Result<Box<dyn Socket>, DialError> {
        let mut waiting = self.resolve(network, origin).await?.into_iter();
        let mut attempts = FuturesUnordered::new();
        let race = async {
            loop {
                attempts
                    .extend(waiting.next().map(|one| network.dial((one, origin.port()).into())));
                match timeout(HEAD_START, attempts.next()).await {
                    Ok(Some(Ok(socket))) => return Ok(socket),
                    Ok(Some(Err(error))) if attempts.is_empty() && waiting.len() == 0 => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
        };
        let timed_out = |_| Err(io::ErrorKind::TimedOut.into());
        timeout(CONNECTING, race).await.unwrap_or_else(timed_out).map_err(DialError::Failed)
    }
}
