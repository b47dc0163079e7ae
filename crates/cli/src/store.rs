//! `keyfold store`.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum, ValueHint};
use indicatif::{ProgressBar, ProgressStyle};
use keyfold_broker::{Database, DatabaseError, Home, StoreError};

use crate::{args::Format, context::Context, error::CliError};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum StoreCommand {
    /// Copy the home to the database at $KEYFOLD_DATABASE_URL, or back, and verify the copy
    Migrate {
        /// Where the copy goes, which must be empty
        #[arg(long, value_enum, default_value_t)]
        to: Place,
        /// With --to files: a new home to copy to, in place of this one. It gets this one's keyfold.toml
        #[arg(long, value_name = "DIR", requires = "to", value_hint = ValueHint::DirPath)]
        into: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Place {
    /// The database
    #[default]
    #[value(alias = "postgresql", alias = "database")]
    Postgres,
    /// The home
    #[value(alias = "home")]
    Files,
}

pub(crate) fn store(context: &Context, command: StoreCommand) -> Result<(), CliError> {
    let (StoreCommand::Migrate { to, into, format }, home) = (command, context.home()?);
    if into.is_some() && matches!(to, Place::Postgres) {
        return Err(CliError::Arguments("--into goes with --to files".into()));
    }
    let other = into.map_or_else(|| home.clone(), Home::at);
    let (url, settings) =
        (Database::url().ok_or(StoreError::from(DatabaseError::NoUrl))?, home.settings()?);
    let style =
        ProgressStyle::with_template("{msg:9} {wide_bar} {pos}/{len}").expect("it is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let mut progress = |stage: &'static str, done, all| {
        if bar.message() != stage {
            bar.set_message(stage);
            bar.set_length(all);
            // A log has no bar.
            if bar.is_hidden() && !format.json && all > 0 {
                crate::console::note(format_args!("{stage} {all} profile(s)"));
            }
        }
        bar.set_position(done);
    };
    let (copied, target) = match to {
        Place::Postgres => {
            (Database::import(&url, &home, &settings, &mut progress), "the database".into())
        }
        Place::Files => (
            Database::export(&url, (&home, &settings), &other, &mut progress),
            other.root().display().to_string(),
        ),
    };
    bar.finish_and_clear();
    let copied = copied?;
    let text = match copied.was_there {
        true => format!("{target} has these {} profile(s) already\n", copied.profiles),
        false => format!(
            "copied {} profile(s), {} files and tokens and {} audit records to {target}, and verified the copy\n",
            copied.profiles, copied.items, copied.audit_records
        ),
    };
    format.print(&copied, text)
}
