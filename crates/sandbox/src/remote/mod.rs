//! Sandboxes that are reached through a channel: a Docker container, or an account by SSH.
//!
//! Either gives three streams to a POSIX shell. `agent.sh` runs there, and the driver speaks to it, so
//! files, input, signals and clean-up are the same in both, and nothing is installed.

mod daemon;
mod docker;
mod driver;
mod ledger;
mod outlet;
mod protocol;
mod ssh;

use std::{io, pin::Pin, time::Duration};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio::io::AsyncWrite;

pub use self::{
    daemon::Daemon,
    docker::Container,
    ledger::{Ledger, Record, Swept},
    ssh::{Account, Identity},
};
pub(crate) use self::{
    driver::{Errand, Handle},
    outlet::{USHER, usher},
    protocol::Order,
};

/// Where, and for whom, a command is to run.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The container or the account.
    pub target: Target,
    /// Where what is made for it is written down.
    pub ledger: Ledger,
    /// The profile's name.
    pub profile: String,
    /// The profile's random id.
    pub profile_id: String,
    /// With one, its container or its folder is kept for the next command.
    pub session: Option<String>,
    /// For how long they are kept.
    pub idle: Duration,
    /// How many containers the profile may keep.
    pub sessions: usize,
}

/// A kind of remote sandbox.
#[derive(Clone, Debug)]
pub enum Target {
    /// A container.
    Docker(Container),
    /// An account on a machine with OpenSSH.
    Ssh(Account),
}

/// The streams of an agent.
struct Channel {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    /// Each piece with its stream: 0 for output, 1 for errors.
    output: BoxStream<'static, io::Result<(usize, Bytes)>>,
}

/// What must be done when a channel has served.
enum Link {
    Docker(Box<docker::Link>),
    Ssh(Box<ssh::Link>),
}

impl Remote {
    /// The error is a sentence for a person.
    async fn open(&self) -> Result<(Channel, Link), String> {
        match &self.target {
            Target::Docker(container) => docker::open(self, container)
                .await
                .map(|(channel, link)| (channel, Link::Docker(link.into()))),
            Target::Ssh(account) => ssh::open(self, account)
                .await
                .map(|(channel, link)| (channel, Link::Ssh(link.into()))),
        }
    }

    /// A command with no session is one of its own.
    fn session_or_new(&self) -> io::Result<String> {
        self.session.clone().map_or_else(crate::random_name, Ok)
    }

    /// The seconds for which the agent outlasts a command.
    fn keeping(&self) -> u64 {
        if self.session.is_some() { self.idle.as_secs().max(1) } else { 0 }
    }
}

impl Link {
    /// Leads the far end to `outlet`. The error is a sentence for a person.
    async fn lead(&mut self, job: &str, outlet: crate::Outlet) -> Result<outlet::Way, String> {
        let way = match self {
            Self::Docker(link) => outlet::Way::new(&link.ways(), job, outlet, true),
            Self::Ssh(link) => link.forward(job, outlet).await,
        };
        way.map_err(|error| format!("the sandbox cannot be led to the egress proxy: {error}"))
    }

    /// `is_clean` says that the agent has cleared the job away.
    async fn close(self, is_clean: bool) {
        match self {
            Self::Docker(link) => link.close(is_clean).await,
            Self::Ssh(link) => link.close().await,
        }
    }

    /// Whether an agent that did not answer may only have been ending of idleness.
    fn was_warm(&self) -> bool {
        matches!(self, Self::Docker(link) if link.was_warm)
    }
}
