//! `keyfold import`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use keyfold_broker::{ImportOptions, ImportReport};

use crate::{args::Format, console, context::Context, error::CliError, table::sections};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ImportCommand {
    /// Copy every profile of a Hermes home; its root becomes `default`, or the one given with -p
    Hermes {
        /// The Hermes home, usually ~/.hermes
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        /// Take its OAuth logins too. keyfold's first refresh of one logs Hermes out
        #[arg(long)]
        take_logins: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Copy the variables of a .env into the profile, which is made if need be
    Dotenv {
        /// The file
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Expand $NAME as well as ${NAME}, also from your environment
        #[arg(long)]
        expand: bool,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// Let the source win over what was set, changed or unset here
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn import(context: &Context, command: ImportCommand) -> Result<(), CliError> {
    let (broker, mut options) = (context.broker()?, ImportOptions::default());
    let (reports, format) = match command {
        ImportCommand::Hermes { dir, take_logins, common } => {
            (options.take_logins, options.overwrite) = (take_logins, common.overwrite);
            (broker.import_hermes(&dir, context.flagged()?.as_ref(), options)?, common.format)
        }
        ImportCommand::Dotenv { file, expand, common } => {
            (options.expand, options.overwrite) = (expand, common.overwrite);
            (vec![broker.import_dotenv(&context.profile(&broker)?, &file, options)?], common.format)
        }
    };
    if format.json {
        return console::print_json(&reports);
    }
    console::print(reports.iter().map(describe).collect::<Vec<_>>().join("\n"))
}

fn describe(report: &ImportReport) -> String {
    let lent = |provider| {
        format!(
            "Hermes let {0} inherit the root's {provider} keys, and keyfold does not: `keyfold auth add {provider} -p {0}`",
            report.profile
        )
    };
    sections(&[
        ("profile", std::slice::from_ref(&report.profile)),
        ("imported", &report.imported),
        ("unchanged", &report.unchanged),
        ("skipped", &report.skipped),
        ("note", &report.inherited.iter().map(lent).collect::<Vec<_>>()),
    ])
}
