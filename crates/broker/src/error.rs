use std::io;

use keyfold_core::ProfileName;
use keyfold_pool::PoolError;
use keyfold_sandbox::LaunchError;
use keyfold_store::{PendingError, Role, StoreError};

use crate::{ImportError, InstallError, Refusal, Stop};

/// Why the broker did not do what was asked. It never holds a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum BrokerError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Pool(PoolError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Proxy(#[from] keyfold_egress::ProxyError),
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error(
        "one of those rules cannot be granted\nhint: `keyfold approvals rules` lists those of level ask; yolo and the scanner's need --session"
    )]
    NotGrantable,
    #[error("there is no such grant\nhint: see `keyfold approvals grants`")]
    NoSuchGrant,
    #[error("{}", PoolError::Suspended(.0.clone()))]
    Suspended(ProfileName),
    #[error("profile \"{profile}\" has no {name}\nhint: see `keyfold secret list -p {profile}`")]
    UnknownSecret { profile: ProfileName, name: String },
    #[error(
        "the .env of profile \"{profile}\" has no such variable\nhint: {}",
        .elsewhere.clone().unwrap_or_else(|| format!("see `keyfold secret list -p {profile}`"))
    )]
    NotInEnv { profile: ProfileName, elsewhere: Option<String> },
    #[error("the audit log cannot be written: {0}\nhint: the home's state folder must be writable")]
    Audit(StoreError),
    #[error("{}{error}", match .error {
        LaunchError::Unconfined(_) | LaunchError::Unavailable(_) => String::new(),
        _ => format!("{}: ", .program),
    })]
    Launch { program: String, error: LaunchError },
    #[error("the command was not started: {}", .0.reason)]
    Stopped(Stop),
    #[error(
        "the profile has no sandbox, and the gateway runs nothing without one\nhint: take `sandbox = \"none\"` out of its policy, or set allow_unsandboxed under [gateway]"
    )]
    Unsandboxed,
    #[error("cannot use the cgroup {0}\nhint: see `cgroups` under [sandbox] in keyfold.toml")]
    Cgroup(io::Error),
    #[error("a token of the role {} {}", .0.name(), if *.0 == Role::Admin { "is the operator's, and belongs to no profile" } else { "needs a profile" })]
    TokenOwner(Role),
    #[error("there is no such token\nhint: see `keyfold token list`")]
    NoSuchToken,
    #[error("profile \"{0}\" has been deleted")]
    Gone(ProfileName),
    #[error(transparent)]
    Broken(std::sync::Arc<BrokerError>),
    #[error(transparent)]
    File(std::sync::Arc<StoreError>),
    #[error(transparent)]
    Skill(#[from] crate::SkillError),
    #[error("the connection to the sandbox was lost, and the command is being ended")]
    Lost,
    #[error("this needs a profile")]
    NoProfile,
    #[error("the profile has no such file")]
    NoSuchFile,
    #[error("cannot pass on the command's output: {0}")]
    Output(io::Error),
}

impl From<PoolError> for BrokerError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Store(error) => Self::Store(error),
            PoolError::Suspended(name) => Self::Suspended(name),
            other => Self::Pool(other),
        }
    }
}

impl BrokerError {
    /// A name for the cause that stays the same between versions, as the audit log gives it.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Store(StoreError::Pending(PendingError::Stale)) => "stale",
            Self::NoProfile => "no_profile",
            Self::Store(StoreError::Database(_)) => "database",
            Self::Store(_) => "store",
            Self::Suspended(_) => "suspended",
            Self::Pool(PoolError::Removed(_)) => "removed",
            Self::Pool(_) => "pool",
            Self::Import(_) => "import",
            Self::Install(_) => "install",
            Self::Proxy(_) => "proxy",
            Self::Refused(_) => "refused",
            Self::NotGrantable | Self::NoSuchGrant => "grant",
            Self::UnknownSecret { .. } | Self::NotInEnv { .. } => "unknown_secret",
            Self::Audit(_) => "audit",
            Self::Launch { error: LaunchError::NotFound, .. } => "not_found",
            Self::Launch { error: LaunchError::Unconfined(_), .. }
            | Self::Unsandboxed
            | Self::Cgroup(_) => "unconfined",
            Self::Stopped(stop) => stop.code,
            Self::TokenOwner(_) | Self::NoSuchToken => "token",
            Self::NoSuchFile | Self::File(_) | Self::Skill(_) => "file",
            Self::Lost => "lost",
            Self::Launch { error: LaunchError::Unavailable(_), .. } => "unavailable",
            Self::Gone(_) => "deleted",
            Self::Broken(cause) => cause.code(),
            Self::Launch { .. } => "launch",
            Self::Output(_) => "output",
        }
    }
}
