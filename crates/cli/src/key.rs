//! `keyfold key`.

use clap::{Subcommand, ValueEnum};
use keyfold_broker::{Broker, KeyPlace};
use serde_json::json;

use crate::{args::Format, console, context::Context, error::CliError};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum KeyCommand {
    /// Show where the master key is, and check that it is this home's
    Status(Format),
    /// Move the master key between its file and the OS keyring
    Move {
        /// Where to keep it
        #[arg(value_enum)]
        to: Place,
        #[command(flatten)]
        format: Format,
    },
    /// Seal everything with a new master key, and forget the old one
    Rotate(Format),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Place {
    /// master.key in the home
    File,
    /// The OS keyring
    Keyring,
}

pub(crate) fn key(context: &Context, command: KeyCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    match command {
        KeyCommand::Status(format) => status(&broker, None, format),
        KeyCommand::Move { to, format } => {
            broker.move_master_key(match to {
                Place::File => KeyPlace::File,
                Place::Keyring => KeyPlace::Keyring,
            })?;
            status(&broker, None, format)
        }
        KeyCommand::Rotate(format) => {
            let rotation = broker.rotate_master_key()?;
            rotation
                .failed
                .iter()
                .for_each(|(name, error)| console::note(format_args!("{name}: {error}")));
            status(&broker, Some(rotation.resealed), format)?;
            let unfinished =
                "the old key is kept for those profiles\nhint: mend them, and rotate again";
            rotation.failed.is_empty().then_some(()).ok_or(CliError::Unfinished(unfinished))
        }
    }
}

fn status(broker: &Broker, resealed: Option<usize>, format: Format) -> Result<(), CliError> {
    let key = broker.master_key()?;
    if format.json {
        let none = json!({"place": null, "location": null, "id": null, "rotating": false});
        let mut report = key.map_or(none, |key| json!(key));
        if let Some(count) = resealed {
            report["resealed"] = count.into();
        }
        return console::print_json(&report);
    }
    let Some(key) = key else {
        return console::print("there is no master key yet; the first sealed value makes one\n");
    };
    let mut text =
        resealed.map(|count| format!("values sealed again: {count}\n")).unwrap_or_default();
    let place = if key.place == KeyPlace::File { "file" } else { "OS keyring" };
    text += &format!("master key {} is in the {place} {}\n", key.id, key.location);
    if key.rotating && broker.database().is_some() {
        text += "this file has older keys too: copy the file of the node that rotated, or if that has them too, rotate again there\n";
    } else if key.rotating {
        text += "a rotation is not finished, so older keys are kept too; `keyfold key rotate` finishes it\n";
    }
    console::print(text)
}
