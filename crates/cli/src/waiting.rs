//! `keyfold approvals list|watch|approve|deny`: the commands that wait at a running gateway.

use std::{collections::HashSet, time::Duration};

use clap::{Args, Subcommand, ValueEnum};
use keyfold_broker::{Decision, Endpoint, process_env};
use keyfold_gateway::{Client, GatewayError, Waiting};

use crate::{args::Format, context::Context, error::CliError, prompt, table::sections};

const LOOK_AGAIN: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum WaitingCommand {
    /// List the commands that wait at a gateway, oldest first
    List(Which),
    /// Print each command as it comes to wait, until interrupted
    Watch(Which),
    /// Let a waiting command run
    Approve {
        #[command(flatten)]
        target: Target,
        /// How far the approval goes
        #[arg(long = "for", value_enum, default_value_t, value_name = "SCOPE")]
        reach: Reach,
    },
    /// Refuse a waiting command
    Deny(Target),
}

#[derive(Args)]
pub(crate) struct Which {
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// A gateway to ask with the approver's token in $KEYFOLD_TOKEN [default: those of this home]
    #[arg(long, env = "KEYFOLD_URL")]
    url: Option<Endpoint>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(crate) struct Target {
    /// Its id [default: the oldest of --session]
    #[arg(required_unless_present_any = ["session", "all"])]
    id: Option<String>,
    /// All that wait, of the profile given with -p and of --session
    #[arg(long, conflicts_with = "id")]
    all: bool,
    #[command(flatten)]
    which: Which,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Reach {
    /// This command
    #[default]
    Once,
    /// And any with only its findings, in its session
    Session,
    /// And any with only its findings, until the grant ends
    Always,
}

impl Which {
    fn client(&self, context: &Context) -> Result<Client, CliError> {
        let Some(url) = self.url.clone() else { return Ok(Client::local(context.broker()?)) };
        let token = process_env::var("KEYFOLD_TOKEN").ok_or(CliError::NoToken)?;
        Ok(Client::remote(url, token.as_encoded_bytes().trim_ascii().into()))
    }

    fn waiting(&self, context: &Context, client: &Client) -> Result<Vec<Waiting>, CliError> {
        let (profile, mut all) = (context.flagged()?, client.waiting()?);
        all.retain(|one| profile.as_ref().is_none_or(|name| name.as_str() == one.profile));
        all.retain(|one| self.session.is_none() || self.session == one.session);
        Ok(all)
    }
}

pub(crate) fn waiting(context: &Context, command: WaitingCommand) -> Result<(), CliError> {
    match command {
        WaitingCommand::List(which) => {
            let all = which.waiting(context, &which.client(context)?)?;
            let text = if all.is_empty() {
                "nothing waits\n".into()
            } else {
                all.iter().map(describe).collect()
            };
            which.format.print(&all, text)
        }
        WaitingCommand::Watch(which) => watch(context, &which),
        WaitingCommand::Deny(target) => answer(context, target, Decision::Deny),
        WaitingCommand::Approve { target, reach: Reach::Once } => {
            answer(context, target, Decision::Once)
        }
        WaitingCommand::Approve { target, reach: Reach::Session } => {
            answer(context, target, Decision::Session)
        }
        WaitingCommand::Approve { target, reach: Reach::Always } => {
            answer(context, target, Decision::Always)
        }
    }
}

fn describe(one: &Waiting) -> String {
    let session =
        one.session.as_ref().map(|session| format!(", session {session}")).unwrap_or_default();
    let findings =
        one.findings.iter().map(|finding| format!("{}: {}", finding.rule, finding.reason));
    let lines: Vec<_> =
        findings.chain(one.notes.iter().map(|note| format!("note: {note}"))).collect();
    let heading = format!("{}  profile {}{session}, until {}", one.id, one.profile, one.expires_at);
    format!("{heading}\n{}{}\n", prompt::quoted(&one.command), sections(&[("", &lines)]))
}

fn watch(context: &Context, which: &Which) -> Result<(), CliError> {
    let (client, mut seen) = (which.client(context)?, None::<HashSet<String>>);
    loop {
        let all = match which.waiting(context, &client) {
            // A gateway that restarts is worth waiting for.
            Err(CliError::Gateway(GatewayError::NotRunning | GatewayError::Net(_)))
                if seen.is_some() =>
            {
                Vec::new()
            }
            all => all?,
        };
        let before =
            seen.replace(all.iter().map(|one| one.id.clone()).collect()).unwrap_or_default();
        all.iter()
            .filter(|one| !before.contains(&one.id))
            .try_for_each(|one| which.format.print(one, describe(one)))?;
        std::thread::sleep(LOOK_AGAIN);
    }
}

fn answer(
    context: &Context,
    Target { id, all, which }: Target,
    decision: Decision,
) -> Result<(), CliError> {
    let client = which.client(context)?;
    let mut chosen = which.waiting(context, &client)?;
    chosen.retain(|one| id.as_ref().is_none_or(|id| *id == one.id));
    // Tenants choose their sessions' names, so one's command could pass for another's.
    if id.is_none()
        && decision != Decision::Deny
        && chosen.iter().any(|one| one.profile != chosen[0].profile)
    {
        return Err(CliError::ManyProfiles);
    }
    chosen.truncate(if all { usize::MAX } else { 1 });
    let (mut answered, mut failure) = (Vec::new(), None);
    for one in chosen {
        match client.answer(&one.id, decision) {
            Ok(()) => answered.push(one),
            Err(GatewayError::Refused { status: 404, .. }) => {}
            Err(error) => failure = Some(error.into()),
        }
    }
    if answered.is_empty() {
        return Err(failure.unwrap_or(CliError::NothingWaits));
    }
    let verb = if decision == Decision::Deny { "denied" } else { "approved" };
    which.format.print(
        &answered,
        answered.iter().map(|one| format!("{verb} {}", describe(one))).collect(),
    )?;
    failure.map_or(Ok(()), Err)
}
