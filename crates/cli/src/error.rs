use std::io;

use keyfold_broker::{BrokerError, InvalidProfileName, LaunchError, StoreError, UnknownProvider};

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    ProfileName(#[from] InvalidProfileName),
    #[error(
        "no profile is chosen\nhint: pass -p NAME, set KEYFOLD_PROFILE, or tie this folder to one \
         with `keyfold profile link . -p NAME`"
    )]
    NoProfile,
    #[error("name the profile\nhint: give it after the command, or with -p")]
    Unnamed,
    #[error("two different profiles are named\nhint: give either the name or -p")]
    TwoProfiles,
    #[error(transparent)]
    Provider(#[from] UnknownProvider),
    #[error("{0}\nhint: `keyfold auth list` shows them")]
    Fingerprint(&'static str),
    #[error(
        "a value is never taken from an argument, which other users and the shell's history can \
         see\nhint: give it on standard input, or at the prompt"
    )]
    ValueInArguments,
    #[error("no value was given\nhint: pipe it to standard input, or type it at the prompt")]
    NoValue,
    #[error("the value is over 1 MiB\nhint: keep large data in a file of its own")]
    ValueTooLarge,
    #[error("{0}")]
    Unfinished(&'static str),
    #[error("--retry-after is no time\nhint: give seconds, or an HTTP date")]
    RetryAfter,
    #[error(
        "cannot tell the script's language, or it is none that can be judged\nhint: name it with --language"
    )]
    UnknownLanguage,
    #[error(transparent)]
    Gateway(#[from] keyfold_gateway::GatewayError),
    #[error("--url needs an approver's token\nhint: put it in KEYFOLD_TOKEN")]
    NoToken,
    #[error(
        "no such command waits: it may have been answered, or have timed out\nhint: see `keyfold approvals list`"
    )]
    NothingWaits,
    #[error(
        "commands of several profiles wait, and none was approved\nhint: name the profile with -p"
    )]
    ManyProfiles,
    #[error("no content was given\nhint: pipe the file to standard input, or name it with --from")]
    NoFile,
    #[error(
        "the tar holds secrets, so it is not written to a terminal\nhint: pipe it to a program"
    )]
    PackToTerminal,
    #[error("the hook's input {0}")]
    BadEvent(&'static str),
    #[error("{} was left as it is, since {why}\nhint: mend it, and try again", .path.display())]
    HostSettings { path: std::path::PathBuf, why: String },
    #[error("the arguments are not valid: {0}")]
    Arguments(String),
    #[error("the MCP session broke off\nhint: this command is for an MCP client to start")]
    Mcp,
    #[error("cancelled")]
    Cancelled,
    #[error("nothing was deleted")]
    NotConfirmed,
    #[error("{0} is also the output, so reading it would never end\nhint: write to another file")]
    InputIsOutput(String),
    #[error("cannot read {name}: {source}")]
    Read { name: String, source: io::Error },
    #[error("cannot write the output: {0}")]
    Write(io::Error),
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    #[error("the reader of the output has gone")]
    ReaderLeft,
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> Self {
        Self::Broker(error.into())
    }
}

impl CliError {
    /// The exit status. A command that `stands_in` for another keeps clear of that one's statuses.
    pub(crate) fn status(&self, stands_in: bool) -> u8 {
        use BrokerError::{Launch, Refused, Suspended};
        match self {
            Self::ReaderLeft => 141,
            Self::Cancelled => 130,
            Self::Broker(Launch { error: LaunchError::NotFound, .. }) => 127,
            Self::Broker(
                Launch {
                    error: LaunchError::NotExecutable(_) | LaunchError::Unconfined(_), ..
                }
                | Refused(_)
                | Suspended(_),
            ) if stands_in => 126,
            _ if stands_in => 125,
            Self::Provider(_)
            | Self::Fingerprint(_)
            | Self::RetryAfter
            | Self::UnknownLanguage
            | Self::ValueInArguments
            | Self::Broker(BrokerError::Store(StoreError::BadName))
            | Self::Broker(BrokerError::TokenOwner(_))
            | Self::NoToken
            | Self::ProfileName(_)
            | Self::NoProfile
            | Self::Unnamed
            | Self::TwoProfiles => 2,
            _ => 1,
        }
    }
}
