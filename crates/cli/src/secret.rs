//! `keyfold secret`.

use clap::Subcommand;
use keyfold_broker::{Changed, Form, Outline, StoreError};
use serde::Serialize;

use crate::{
    args::{Format, NoValue},
    console,
    context::Context,
    error::CliError,
    input,
    table::{sections, table},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum SecretCommand {
    /// Set a variable to the value on standard input or from a hidden prompt, sealed
    Set {
        /// The variable
        name: String,
        /// Write the value as it is
        #[arg(long)]
        plain: bool,
        #[command(flatten)]
        no_value: NoValue,
        #[command(flatten)]
        format: Format,
    },
    /// Print a value, unmasked. The audit log says so
    Get {
        /// The variable
        name: String,
    },
    /// List the names, and whether each value is masked
    List(Format),
    /// Remove a variable's lines
    Unset {
        /// The variable
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Seal the secrets that the profile's .env holds in the clear
    Seal {
        /// Only this variable, whatever it holds
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
}

/// A variable, without its value.
#[derive(Serialize)]
pub(crate) struct Row<'a> {
    name: &'a str,
    masked: bool,
    reason: &'static str,
    stored: Form,
    file: String,
    line: usize,
}

pub(crate) fn secret(context: &Context, command: SecretCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let profile = context.profile(&broker)?;
    match command {
        SecretCommand::Get { name } => {
            console::print(broker.secret(&profile, &name)?.expose())?;
            console::print("\n")
        }
        SecretCommand::List(format) => {
            let profile = broker.outline(&profile)?;
            let rows = rows(&profile);
            if format.json { console::print_json(&rows) } else { console::print(as_table(rows)) }
        }
        SecretCommand::Set { name, plain, no_value, format } => {
            no_value.check()?;
            if !keyfold_broker::is_variable_name(&name) {
                return Err(StoreError::BadName.into());
            }
            broker.require(&profile)?;
            report(
                "set",
                &broker.set_secret(&profile, &name, &input::secret("Value")?, plain)?,
                format,
            )
        }
        SecretCommand::Unset { name, format } => {
            report("unset", &broker.unset_secret(&profile, &name)?, format)
        }
        SecretCommand::Seal { name, format } => {
            report("sealed", &broker.seal_secrets(&profile, name.as_deref())?, format)
        }
    }
}

fn report(verb: &str, changed: &Changed, format: Format) -> Result<(), CliError> {
    match sections(&[(verb, &changed.changed), ("note", &changed.remaining)]) {
        _ if format.json => console::print_json(changed),
        text if text.is_empty() => console::print("nothing needed that\n"),
        text => console::print(text),
    }
}

pub(crate) fn rows(profile: &Outline) -> Vec<Row<'_>> {
    let rows = profile.listing().map(|one| Row {
        name: one.name,
        masked: one.masking.is_masked(),
        reason: one.masking.reason(),
        stored: one.form,
        file: one.file.display().to_string(),
        line: one.line,
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by_key(|row| row.name);
    rows
}

pub(crate) fn as_table(rows: Vec<Row<'_>>) -> String {
    let cells = |row: Row<'_>| {
        let masked = if row.masked { "yes" } else { "no" };
        let stored = format!("{:?}", row.stored).to_lowercase();
        [
            row.name.into(),
            masked.into(),
            row.reason.into(),
            stored,
            format!("{}:{}", row.file, row.line),
        ]
    };
    table(["NAME", "MASKED", "WHY", "STORED", "FROM"], rows.into_iter().map(cells))
}
