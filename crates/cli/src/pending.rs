//! `keyfold pending`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, ValueHint};
use keyfold_broker::{
    Change, FilePath, MAX_FILE, PendingRow, PendingView, Shelf, Write, guard::Verdict,
};

use crate::{
    args::Format, check, console, context::Context, error::CliError, input, scan::lines,
    table::table,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum PendingCommand {
    /// Keep a write, from standard input, until it is approved
    Stage(WriteArgs),
    /// Make a write as the policy says. Exits with 0 if it was applied, 3 if staged and 4 if refused
    Write(WriteArgs),
    /// List the writes that wait: the profile's, or with none everyone's
    List(Format),
    /// Show one, with its diff
    Show {
        /// Its id
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Apply one, unless its target has changed
    Approve {
        /// Its id
        id: String,
    },
    /// Drop one
    Reject {
        /// Its id
        id: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Beneath the profile's memories/
    Memory,
    /// Beneath its skills/
    #[value(alias = "skills")]
    Skill,
}

#[derive(Args)]
pub(crate) struct WriteArgs {
    kind: Kind,
    /// The file there, such as MEMORY.md or deploy/SKILL.md
    path: FilePath,
    /// Read this file, in place of standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, default_value = "-", hide_default_value = true)]
    from: PathBuf,
    /// Add to the file's end; in memory, as one more entry
    #[arg(long)]
    append: bool,
    /// Delete the file
    #[arg(long, conflicts_with_all = ["append", "from"])]
    delete: bool,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn pending(context: &Context, command: PendingCommand) -> Result<u8, CliError> {
    let broker = context.broker()?;
    let only = context.profile_if_any(&broker)?;
    let settle = |id: &str, approves| {
        broker.settle_write(&broker.pending_owner(only.as_ref(), id)?, id, approves)?;
        console::print(format!("{} {id}\n", if approves { "applied" } else { "rejected" }))
    };
    match command {
        PendingCommand::Stage(args) => return write(context, args, true),
        PendingCommand::Write(args) => return write(context, args, false),
        PendingCommand::List(format) => {
            let rows = broker.pending_writes(only.as_ref())?;
            let cells = |row: &PendingRow| {
                [
                    &row.id,
                    &row.profile,
                    &row.created,
                    &row.kind,
                    row.action,
                    &row.path,
                    &row.summary,
                ]
                .map(String::from)
            };
            format.print(
                &rows,
                table(
                    ["ID", "PROFILE", "STAGED", "KIND", "ACTION", "PATH", "SUMMARY"],
                    rows.iter().map(cells),
                ),
            )
        }
        PendingCommand::Show { id, format } => {
            let profile = broker.profile(&broker.pending_owner(only.as_ref(), &id)?)?;
            let view = broker.chain(Some(&profile), None)?.pending(&id)?;
            format.print(&view, describe(&view))
        }
        PendingCommand::Approve { id } => settle(&id, true),
        PendingCommand::Reject { id } => settle(&id, false),
    }
    .map(|()| 0)
}

fn write(context: &Context, args: WriteArgs, is_staged: bool) -> Result<u8, CliError> {
    let broker = context.broker()?;
    let profile = broker.profile(&context.profile(&broker)?)?;
    let content = || {
        input::file(&args.from, MAX_FILE)
            .and_then(|bytes| (!bytes.is_empty()).then_some(bytes).ok_or(CliError::NoFile))
    };
    let change = match args.append {
        _ if args.delete => Change::Delete,
        true => Change::Append(content()?),
        false => Change::Replace(content()?),
    };
    let kind = match args.kind {
        Kind::Memory => Shelf::Memory,
        Kind::Skill => Shelf::Skill,
    };
    let written = broker.chain(Some(&profile), None)?.write(&Write {
        kind,
        path: args.path,
        change,
        summary: args.summary,
        is_staged,
    })?;
    let outcome = match (&written.id, written.verdict) {
        (Some(id), _) => format!("staged {id}"),
        (None, Verdict::Deny) => "refused".into(),
        (None, _) => "applied".into(),
    };
    args.format.print(&written, format!("{outcome}\n{}", lines(&written.findings)))?;
    Ok(if is_staged && written.id.is_some() { 0 } else { check::status(written.verdict) })
}

fn describe(PendingView { row, stale, diff, findings, .. }: &PendingView) -> String {
    let PendingRow { id, profile, kind, path, action, summary, origin, created, .. } = row;
    let stale =
        if *stale { "its target has changed since, so it cannot be approved\n" } else { "" };
    format!(
        "{id}: {action} the {kind} file {path} of {profile}, staged by {origin} at {created}\nsummary: {summary}\n{stale}{}\n{diff}",
        lines(findings)
    )
}
