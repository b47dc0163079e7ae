//! `keyfold serve` and `keyfold token`.

use std::{net::SocketAddr, time::Duration};

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use keyfold_broker::{Broker, Home, Role, Secret, StoreError, TokenRow};

use crate::{
    args::Format,
    console,
    context::{Context, launcher},
    error::CliError,
    input,
    table::{or_dash, table},
};

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address; port 0 picks a free one [default: that of keyfold.toml, else 127.0.0.1:8787]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum TokenCommand {
    /// Make a token and print it. Only its digest is kept
    Create {
        /// What it may do. An admin has no -p, nor has an approver of every profile
        #[arg(long, value_parser = PossibleValuesParser::new(["agent", "service", "approver", "admin"]).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// How long it lasts, such as 12h [default: until it is revoked]
        #[arg(long, value_name = "D", value_parser = life)]
        ttl: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// List the tokens of the profile given with -p, or all
    List(Format),
    /// End tokens. A running gateway ends their commands too
    Revoke {
        /// A token's id [default: read the token itself from standard input]
        id: Option<String>,
        /// All of the profile given with -p
        #[arg(long, conflicts_with = "id", requires = "profile")]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let local = text.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    local
        .as_deref()
        .unwrap_or(text)
        .parse()
        .map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8787")
}

fn life(text: &str) -> Result<Duration, &'static str> {
    let life =
        text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text)).ok();
    life.filter(|life| !life.is_zero()).ok_or("expected a time above zero, such as 90s, 12h or 30d")
}

pub(crate) fn serve(context: &Context, args: ServeArgs) -> Result<(), CliError> {
    let home = context.home()?;
    keyfold_broker::files::create_folder(home.root())?;
    let root = home.root().canonicalize().map_err(StoreError::io("open", home.root()))?;
    let broker = Broker::open(Home::at(root))?.launching_with(&launcher());
    // Nobody need be reading.
    let ready = |url: &str| drop(console::print(format!("listening on {url}\n")));
    Ok(keyfold_gateway::serve(broker, args.listen, ready)?)
}

pub(crate) fn token(context: &Context, command: TokenCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    match command {
        TokenCommand::Create { role, ttl, format } => {
            let profile = match role {
                Role::Admin => context.flagged()?,
                // The narrower reading, if the environment or the folder suggests one.
                Role::Approver => context.profile_if_any(&broker)?,
                Role::Agent | Role::Service => Some(context.profile(&broker)?),
            };
            let (secret, token) = broker.create_token(profile.as_ref(), role, ttl)?;
            let (secret, mut report) = (
                secret.expose_str().unwrap_or_default(),
                serde_json::json!(broker.token_row(&token)),
            );
            report["token"] = secret.into();
            format.print(&report, format!("{secret}\n"))
        }
        TokenCommand::List(format) => {
            let rows = rows(context, &broker)?;
            let cells = |row: &TokenRow| {
                let (profile, end) =
                    (or_dash(row.profile.as_ref()), or_dash(row.expires_at.as_ref()));
                [
                    row.id.clone(),
                    row.role.into(),
                    profile,
                    row.status.into(),
                    row.created_at.clone(),
                    end,
                ]
            };
            format.print(
                &rows,
                table(
                    ["ID", "ROLE", "PROFILE", "STATUS", "CREATED", "EXPIRES"],
                    rows.iter().map(cells),
                ),
            )
        }
        TokenCommand::Revoke { id, all, format } => {
            let targets: Vec<Secret> = match id {
                Some(id) => vec![id.into()],
                None if all => {
                    rows(context, &broker)?.into_iter().map(|row| row.id.into()).collect()
                }
                None => vec![input::secret("Token")?.expose().trim_ascii().into()],
            };
            let profile = context.flagged()?;
            // All are ended before any failure is reported.
            let results: Vec<_> = targets
                .iter()
                .map(|target| broker.revoke_token(profile.as_ref(), target))
                .collect();
            let ids = results.into_iter().collect::<Result<Vec<_>, _>>()?;
            format.print(
                &serde_json::json!({"revoked": ids}),
                ids.iter().map(|id| format!("revoked {id}\n")).collect(),
            )
        }
    }
}

fn rows(context: &Context, broker: &Broker) -> Result<Vec<TokenRow>, CliError> {
    let rows = broker.tokens(context.flagged()?.as_ref())?.into_iter();
    Ok(rows.flat_map(|row| row.inspect_err(|error| console::note(error))).collect())
}
