//! `keyfold auth`.

mod listing;

use clap::{Args, Subcommand};
use keyfold_broker::{Broker, Fingerprint, ProviderId, pool::Answer};

use crate::{
    args::{Format, NoValue},
    context::Context,
    error::CliError,
    input,
    table::sections,
};

// Providers and fingerprints are parsed afterwards: clap would repeat a key pasted in their place.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum AuthCommand {
    /// Add the key on standard input, or from a hidden prompt, to a pool
    Add {
        /// The provider, such as openai, or custom:NAME
        provider: String,
        /// A name to know it by
        #[arg(long)]
        label: Option<String>,
        /// The input is an OAuth login in JSON, which keyfold will refresh
        #[arg(long)]
        oauth: bool,
        #[command(flatten)]
        no_value: NoValue,
        #[command(flatten)]
        format: Format,
    },
    /// List the entries of one pool, or all
    List(Pools),
    /// Remove an entry for good, and say what is left for you to do
    Remove {
        #[command(flatten)]
        entry: Target,
        /// Only say what that would do
        #[arg(long)]
        dry_run: bool,
    },
    /// Swap a leaked value, wherever it is held, for the one on standard input
    Replace(Replace),
    /// End the rests, and revive the dead, of one entry, one pool or all
    Reset {
        #[command(flatten)]
        pools: Pools,
        /// An id, a label or an index
        target: Option<String>,
    },
    /// Show each pool's health, and what is suppressed
    Status(Pools),
    /// Undo a suppression. What the removal deleted does not come back
    Restore {
        #[command(flatten)]
        pools: Pools,
        /// Its id, label or source, unless it is the only one
        #[arg(conflicts_with = "fingerprint")]
        target: Option<String>,
        /// Name it by its value's fingerprint
        #[arg(long, value_name = "F")]
        fingerprint: Option<String>,
    },
    /// Tell a pool what the provider answered to one of its keys
    Report {
        #[command(flatten)]
        entry: Target,
        /// The HTTP status
        #[arg(long, value_parser = clap::value_parser!(u16).range(100..600))]
        status: u16,
        /// The Retry-After header: seconds, or a date
        #[arg(long, value_name = "WHEN")]
        retry_after: Option<String>,
        /// The provider's code for the error, such as invalid_api_key
        #[arg(long)]
        code: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Pools {
    /// Only this provider's
    provider: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(crate) struct Target {
    /// The provider
    provider: String,
    /// An id, a label, an index from 1, a source or a fingerprint
    target: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(crate) struct Replace {
    /// The leaked value's fingerprint, as `auth list` shows it
    #[arg(long, value_name = "F")]
    fingerprint: String,
    /// Look in every profile
    #[arg(long)]
    all_profiles: bool,
    /// Only say where it is held. No new value is read
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    no_value: NoValue,
    #[command(flatten)]
    format: Format,
}

impl Pools {
    fn provider(&self) -> Result<Option<ProviderId>, CliError> {
        Ok(self.provider.as_deref().map(str::parse).transpose()?)
    }
}

pub(crate) fn auth(context: &Context, command: AuthCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let profile = || context.profile(&broker);
    match command {
        AuthCommand::Add { provider, label, oauth, no_value, format } => {
            no_value.check()?;
            let (name, provider, label) = (profile()?, provider.parse()?, label.as_deref());
            broker.require(&name)?;
            let added = match oauth {
                true => {
                    broker.add_login(&name, &provider, label, &input::secret("Login, as JSON")?)?
                }
                false => broker.add_key(&name, &provider, label, &input::secret("Key")?)?,
            };
            let row = keyfold_broker::EntryRow::new(added.index, &added.member);
            let text = format!(
                "added {} {:?} to the {provider} pool, at index {}\n",
                row.id, row.label, row.index
            );
            format.print(&row, text)
        }
        AuthCommand::List(pools) => listing::list(
            &broker.pool_status(&profile()?, pools.provider()?.as_ref())?,
            pools.format,
        ),
        AuthCommand::Status(pools) => listing::status(
            &broker.pool_status(&profile()?, pools.provider()?.as_ref())?,
            pools.format,
        ),
        AuthCommand::Remove { entry, dry_run } => {
            let removal =
                broker.remove_key(&profile()?, &entry.provider.parse()?, &entry.target, dry_run)?;
            let [cleaned, suppressed] =
                if dry_run { ["would clean", "would suppress"] } else { ["cleaned", "suppressed"] };
            let parts = [
                (cleaned, &*removal.cleaned),
                (suppressed, &removal.suppressed),
                ("remaining", &removal.remaining),
            ];
            entry.format.print(&removal, sections(&parts))
        }
        AuthCommand::Replace(args) => replace(context, &broker, &args),
        AuthCommand::Reset { pools, target } => {
            let count =
                broker.reset_keys(&profile()?, pools.provider()?.as_ref(), target.as_deref())?;
            pools
                .format
                .print(&serde_json::json!({"reset": count}), format!("keys reset: {count}\n"))
        }
        AuthCommand::Restore { pools, target, fingerprint } => {
            fingerprint.as_deref().map(parse_fingerprint).transpose()?;
            let restored = broker.restore_key(
                &profile()?,
                pools.provider()?.as_ref(),
                target.or(fingerprint).as_deref(),
            )?;
            let text = format!(
                "{:?} ({}) is no longer suppressed; a value that was deleted must be added again\n",
                restored.label, restored.source
            );
            pools.format.print(&restored, text)
        }
        AuthCommand::Report { entry, status, retry_after, code } => {
            let (name, provider) = (profile()?, entry.provider.parse()?);
            let mut answer = Answer::from_http(status, retry_after.as_deref(), b"");
            if retry_after.is_some() && answer.retry_after.is_none() {
                return Err(CliError::RetryAfter);
            }
            answer.code = code;
            broker.report_key(&name, &provider, &entry.target, &answer)?;
            listing::list(&broker.pool_status(&name, Some(&provider))?, entry.format)
        }
    }
}

fn parse_fingerprint(text: &str) -> Result<Fingerprint, CliError> {
    text.parse().map_err(CliError::Fingerprint)
}

fn replace(context: &Context, broker: &Broker, args: &Replace) -> Result<(), CliError> {
    args.no_value.check()?;
    let leaked = parse_fingerprint(&args.fingerprint)?;
    let names =
        if args.all_profiles { broker.profile_names()? } else { vec![context.profile(broker)?] };
    let new = (!args.dry_run).then(|| input::secret("New value")).transpose()?;
    let done = broker.replace_key(&names, leaked, new.as_ref())?;
    let [replaced, suppressed] = if args.dry_run {
        ["would replace", "would suppress in"]
    } else {
        ["replaced", "suppressed in"]
    };
    let parts = [
        (replaced, &*done.replaced),
        (suppressed, &done.suppressed),
        ("remaining", &done.remaining),
        ("failed", &done.failed),
    ];
    args.format.print(&done, sections(&parts))?;
    let unfinished =
        "the old value may still be in use\nhint: mend what failed, and run this again";
    done.failed.is_empty().then_some(()).ok_or(CliError::Unfinished(unfinished))
}
