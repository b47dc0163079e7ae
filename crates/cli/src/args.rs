//! The commands and their options. Parsing only validates.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use keyfold_broker::{
    Glob,
    redact::{MaskStyle, Tag},
};

use crate::{
    approvals::{ApprovalsCommand, ScannerCommand},
    auth::AuthCommand,
    check::CheckArgs,
    console,
    egress::EgressCommand,
    error::CliError,
    files::{FilesCommand, More, SandboxCommand},
    hook::HookCommand,
    import::ImportCommand,
    key::KeyCommand,
    pending::PendingCommand,
    scan::ScanCommand,
    secret::SecretCommand,
    serve::{ServeArgs, TokenCommand},
    store::StoreCommand,
};

/// A secret broker for AI agents: runs commands with one profile's secrets and masks them in the
/// output.
#[derive(Parser)]
#[command(name = "keyfold", version)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) global: Global,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The home [default: $KEYFOLD_HOME, else ~/.keyfold]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) home: Option<PathBuf>,
    /// The profile [default: $KEYFOLD_PROFILE, else that of the linked folder you are in]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub(crate) profile: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Judge a command, run it with a profile's values, and redact its output
    #[command(
        after_help = "Exits as the command did (128+N for a signal), or with 124 on a time-out, \
        125 if keyfold failed, 126 if it was refused and 127 if it was not found."
    )]
    Run(RunArgs),
    /// Mask secrets in files, in standard input or in a command's output
    Redact(RedactArgs),
    /// Judge a command, a script or a path, and run nothing
    #[command(after_help = "Exits 0 for allow, 3 for ask and 4 for deny.")]
    Check(CheckArgs),
    /// Look for attacks in text, context files, memory, skills and packages
    #[command(subcommand)]
    Scan(ScanCommand),
    /// Redact a tool's result and mark it as untrusted, as it streams
    Wrap {
        /// The tool's name
        #[arg(long, value_name = "TOOL")]
        source: String,
        /// The result [default: standard input]
        #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
        files: Vec<PathBuf>,
    },
    /// Stage, review and apply writes to a profile's memory and skills
    #[command(subcommand)]
    Pending(PendingCommand),
    /// Guard and redact the tools of Claude Code, Codex or Hermes
    #[command(subcommand)]
    Hook(HookCommand),
    /// Serve a profile's commands and guards to an MCP client, on standard input and output
    Mcp {
        /// Name the session, for its grants, its container and the audit log
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
    /// Serve every profile over HTTP, each in its own sandbox
    Serve(ServeArgs),
    /// Make, list and revoke the gateway's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Answer waiting commands, list the rules, and show, make and end grants
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Set up the optional external scanner
    #[command(subcommand)]
    Scanner(ScannerCommand),
    /// Make, inspect and change profiles
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Set, list, print and seal a profile's variables
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Keep several keys for each model provider, and remove one for good
    #[command(subcommand)]
    Auth(AuthCommand),
    /// Store, list and pack a profile's credential files
    #[command(subcommand)]
    Files(FilesCommand),
    /// List and end the containers and SSH connections that are kept warm
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// See which keys the egress proxy keeps from commands
    #[command(subcommand)]
    Egress(EgressCommand),
    /// Inspect, move and rotate the master key
    #[command(subcommand)]
    Key(KeyCommand),
    /// Copy a home to PostgreSQL, and back
    #[command(subcommand)]
    Store(StoreCommand),
    /// Copy secrets from a Hermes home or a .env, and seal them
    #[command(subcommand)]
    Import(ImportCommand),
    /// Show the audit log of the profile given with -p, or of all
    Audit(AuditArgs),
    /// Check the home and the hooks, and show which values are masked
    Doctor(Format),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder, which is made if need be
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Shell text to run with bash, in place of ARGV
    #[arg(short = 'c', value_name = "TEXT", conflicts_with = "argv", allow_hyphen_values = true)]
    pub(crate) script: Option<OsString>,
    /// The program and its arguments
    #[arg(required_unless_present = "script", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub(crate) argv: Vec<OsString>,
    /// Where it runs: none, local, or one of the profile's [default: the profile's, else none]
    #[arg(long, value_name = "NAME")]
    pub(crate) sandbox: Option<String>,
    #[command(flatten)]
    pub(crate) more: More,
    /// Keep your own variables too, and mask the secret ones
    #[arg(long)]
    pub(crate) inherit_env: bool,
    /// Mask the profile's values, but do not give them to the command
    #[arg(long)]
    pub(crate) no_inject: bool,
    /// Do not redact, as for `pg_dump > file`. The audit log says so
    #[arg(long, conflicts_with = "mask")]
    pub(crate) raw: bool,
    /// Ask for no approval. What is always refused still is
    #[arg(long)]
    pub(crate) yolo: bool,
    /// Name the session, for its grants, its container and the audit log
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// End the command's process group after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
    /// What a secret is replaced with
    #[arg(long, value_enum, default_value_t)]
    pub(crate) mask: Mask,
}

#[derive(Args)]
pub(crate) struct RedactArgs {
    /// Files to read in turn; `-` or none for standard input
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) files: Vec<PathBuf>,
    /// A command to run in your environment, with both of its streams cleaned
    #[arg(last = true, conflicts_with = "files")]
    pub(crate) argv: Vec<OsString>,
    /// Also mask the variables of this environment that match; can be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = |text: &str| Glob::try_from(text.to_owned()))]
    pub(crate) env: Vec<Glob>,
    /// What a secret is replaced with
    #[arg(long, value_enum, default_value_t)]
    pub(crate) mask: Mask,
    /// Treat the input as a listing of variables, and mask more strictly
    #[arg(long)]
    pub(crate) env_dump: bool,
    /// Also drop the spans of this tag, as those of memory-context are; can be repeated
    #[arg(long, value_name = "NAME")]
    pub(crate) tag: Vec<Tag>,
    /// Drop no tagged span
    #[arg(long, conflicts_with = "tag")]
    pub(crate) no_tags: bool,
    /// Print the counts of masks to standard error at the end
    #[arg(long)]
    pub(crate) stats: bool,
    /// Print those counts as JSON
    #[arg(long, requires = "stats")]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ProfileCommand {
    /// Make a profile with an empty .env
    Create(Named),
    /// List the profiles
    List(Format),
    /// Show a profile's policy, links and variable names
    Show {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a profile with its secrets, tokens and workspace. Its audit log and linked folders stay
    Delete {
        #[command(flatten)]
        named: Named,
        /// Do not ask, even at a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// Check a file and make it the profile's profile.toml
    Apply {
        /// The policy
        file: PathBuf,
    },
    /// Refuse to run commands for a profile or to release its values; a gateway ends its commands
    Suspend(Named),
    /// End a suspension
    Resume(Named),
    /// Tie a project folder to the profile: its .env is read too, and -p is not needed inside it
    Link {
        /// The folder
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// End a folder's link
    Unlink {
        /// The folder
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct AuditArgs {
    /// Show only the newest N records
    #[arg(long, value_name = "N")]
    pub(crate) last: Option<usize>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct Named {
    /// The profile, in place of -p
    pub(crate) name: Option<String>,
}

// Catches a value that is given as an argument, which the usual error would repeat.
#[derive(Args)]
pub(crate) struct NoValue {
    #[arg(hide = true)]
    stray: Vec<OsString>,
}

impl NoValue {
    pub(crate) fn check(&self) -> Result<(), CliError> {
        if self.stray.is_empty() { Ok(()) } else { Err(CliError::ValueInArguments) }
    }
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints the report as JSON, or else the text.
    pub(crate) fn print(
        self,
        report: &impl serde::Serialize,
        text: String,
    ) -> Result<(), CliError> {
        if self.json { console::print_json(report) } else { console::print(text) }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Mask {
    /// The name of the variable or rule
    #[default]
    Label,
    /// The first 6 and last 4 characters of a token of 18 or more, else ***
    Partial,
}

impl From<Mask> for MaskStyle {
    fn from(mask: Mask) -> Self {
        match mask {
            Mask::Label => Self::Label,
            Mask::Partial => Self::Partial,
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("expected a number of seconds above zero")
}
