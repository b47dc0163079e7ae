//! `keyfold approvals` and `keyfold scanner`.

use std::time::Duration;

use clap::Subcommand;
use keyfold_broker::{
    Endpoint, Grant,
    guard::{Level, RULES, Rule},
};
use serde_json::json;

use crate::{
    args::Format,
    context::Context,
    error::CliError,
    table::{or_dash, table, time},
    waiting::{WaitingCommand, waiting},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ApprovalsCommand {
    #[command(flatten)]
    Waiting(WaitingCommand),
    /// List the profile's grants
    Grants(Format),
    /// Approve commands whose only findings are of these rules
    Grant {
        /// A rule's id; or `yolo`, with --session, for all of them
        #[arg(required = true, value_name = "RULE")]
        rules: Vec<String>,
        /// Only in this session
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// For how long, such as 2h [default: 30 days, or 1 for a session]
        #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// End grants
    Revoke {
        /// A grant's id, its rule or its session
        #[arg(required_unless_present = "all")]
        target: Option<String>,
        /// All of the profile's
        #[arg(long, conflicts_with = "target")]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List the built-in rules
    Rules(Format),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ScannerCommand {
    /// Download tirith, verify it, and scan commands with it from now on
    Install {
        /// A mirror of a release's files
        #[arg(long, value_name = "URL")]
        from: Option<Endpoint>,
        #[command(flatten)]
        format: Format,
    },
}

pub(crate) fn approvals(context: &Context, command: ApprovalsCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let profile = || context.profile(&broker);
    let (grants, heading, format) = match command {
        ApprovalsCommand::Waiting(command) => return waiting(context, command),
        ApprovalsCommand::Rules(format) => return rules(format),
        ApprovalsCommand::Grants(format) => (broker.grants(&profile()?)?, "RULE", format),
        ApprovalsCommand::Grant { rules, session, ttl, format } => {
            (broker.grant(&profile()?, &rules, session.as_deref(), ttl)?, "GRANTED", format)
        }
        ApprovalsCommand::Revoke { target, format, .. } => {
            (broker.revoke(&profile()?, target.as_deref())?, "REVOKED", format)
        }
    };
    let row = |one: &Grant| json!({"id": one.id, "rule": one.rule, "session": one.session, "granted_at": time(one.granted_at), "expires_at": time(one.expires_at)});
    let cells = |one: &Grant| {
        [one.id.clone(), one.rule.clone(), or_dash(one.session.as_ref()), time(one.expires_at)]
    };
    format.print(
        &grants.iter().map(row).collect::<Vec<_>>(),
        table(["ID", heading, "SESSION", "EXPIRES"], grants.iter().map(cells)),
    )
}

fn rules(format: Format) -> Result<(), CliError> {
    let example = |rule: &Rule| rule.examples.map(|(fires, _)| fires);
    let row = |rule: &&Rule| json!({"rule": rule.id, "level": rule.level, "local": rule.is_local, "reason": rule.reason, "safer": rule.safer, "example": example(rule)});
    let cells = |rule: &&Rule| {
        let level = match rule.level {
            Level::Deny => "deny",
            Level::Person => "person",
            Level::Ask => "ask",
        };
        [rule.id.into(), level.into(), rule.reason.into()]
    };
    format.print(
        &RULES.iter().map(row).collect::<Vec<_>>(),
        table(["RULE", "LEVEL", "A COMMAND THAT"], RULES.iter().map(cells)),
    )
}

pub(crate) fn scanner(
    context: &Context,
    ScannerCommand::Install { from, format }: ScannerCommand,
) -> Result<(), CliError> {
    let installed = context.broker()?.install_scanner(from)?;
    let signature = installed
        .unsigned
        .map_or("and its signature".into(), |why| format!("but no signature, since {why}"));
    format.print(
        &installed,
        format!("installed {}; checked its SHA-256, {signature}\n", installed.path.display()),
    )
}
