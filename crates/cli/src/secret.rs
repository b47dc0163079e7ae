//! `keyfold secret`.

use keyfold_broker::Profile;
use serde::Serialize;

use crate::{args::SecretCommand, console, context::Context, error::CliError, table::table};

/// A variable, without its value.
#[derive(Serialize)]
pub(crate) struct Row<'a> {
    name: &'a str,
    masked: bool,
    reason: &'static str,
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
            let profile = broker.profile(&profile)?;
            let rows = rows(&profile);
            if format.json { console::print_json(&rows) } else { console::print(as_table(rows)) }
        }
    }
}

pub(crate) fn rows(profile: &Profile) -> Vec<Row<'_>> {
    let rows = profile.listing().map(|(name, file, line, masking)| Row {
        name,
        masked: masking.is_masked(),
        reason: masking.reason(),
        file: file.display().to_string(),
        line,
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by_key(|row| row.name);
    rows
}

pub(crate) fn as_table(rows: Vec<Row<'_>>) -> String {
    let cells = |row: Row<'_>| {
        let masked = if row.masked { "yes" } else { "no" };
        [row.name.into(), masked.into(), row.reason.into(), format!("{}:{}", row.file, row.line)]
    };
    table(["NAME", "MASKED", "WHY", "FROM"], rows.into_iter().map(cells))
}
