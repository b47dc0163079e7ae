//! `keyfold files` and `keyfold sandbox`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use clap::{Args, Subcommand, ValueHint};
use keyfold_broker::{
    BrokerError, FilePath, FileRow, MAX_FILE, Secret, files, is_variable_name, skill_files,
};
use serde_json::json;

use crate::{
    args::Format,
    console,
    context::Context,
    error::CliError,
    table::{or_dash, sections, table},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum FilesCommand {
    /// List the profile's credential files
    List(Format),
    /// Store a file from standard input, sealed, and declare it
    Add {
        /// Its path beneath the profile's files/
        path: FilePath,
        /// Read this file, in place of standard input
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        from: Option<PathBuf>,
        /// Set this variable to where a command finds it
        #[arg(long, value_name = "NAME", value_parser = variable)]
        env: Option<String>,
        /// Do not seal it
        #[arg(long)]
        plain: bool,
        /// Do not declare it: only a command or skill that asks gets it
        #[arg(long, conflicts_with = "env")]
        on_request: bool,
    },
    /// Remove a file and its declaration
    Remove {
        /// Its path beneath the profile's files/
        path: FilePath,
    },
    /// Write the declared files to standard output as a tar, unsealed
    Pack(More),
}

// Files beside those that the profile declares.
#[derive(Args)]
pub(crate) struct More {
    /// One more of the profile's credential files; can be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<FilePath>,
    /// Also the files that this skill, a SKILL.md or its folder, requires; can be repeated
    #[arg(long, value_name = "SKILL", value_hint = ValueHint::AnyPath)]
    skill: Vec<PathBuf>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum SandboxCommand {
    /// List the containers and SSH connections that are kept warm
    List(Format),
    /// End all of the profile's, with their commands and files
    Close(Format),
    /// Remove what a killed keyfold has left
    Clean(Format),
}

fn variable(name: &str) -> Result<String, &'static str> {
    is_variable_name(name).then(|| name.into()).ok_or("expected a variable's name")
}

impl More {
    pub(crate) fn paths(mut self) -> Result<Vec<FilePath>, CliError> {
        for skill in self.skill {
            let text = files::read(&if skill.is_dir() { skill.join("SKILL.md") } else { skill })?;
            self.file.extend(skill_files(text.as_str()).map_err(BrokerError::Skill)?);
        }
        Ok(self.file)
    }
}

pub(crate) fn files(context: &Context, command: FilesCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let profile = context.profile(&broker)?;
    match command {
        FilesCommand::List(format) => {
            let rows = broker.files(&profile)?;
            let cells = |row: &FileRow| {
                let given = if row.declared { "always" } else { "on request" };
                let stored =
                    row.bytes.map_or("unusable", |_| if row.sealed { "sealed" } else { "plain" });
                [
                    row.path.clone(),
                    given.into(),
                    or_dash(row.env.as_ref()),
                    stored.into(),
                    or_dash(row.bytes),
                ]
            };
            let problems: Vec<_> = rows.iter().filter_map(|row| row.problem.clone()).collect();
            format.print(
                &rows,
                table(["PATH", "GIVEN", "ENV", "STORED", "BYTES"], rows.iter().map(cells))
                    + &sections(&[("note", &problems)]),
            )
        }
        FilesCommand::Add { path, from, env, plain, on_request } => {
            broker.files(&profile)?;
            match on_request {
                true => broker.put_file(&profile, &path, &content(from)?, plain)?,
                false => {
                    broker.declare_file(&profile, &path, &content(from)?, plain, env.as_deref())?
                }
            }
            console::print(format!("added {path}\n"))
        }
        FilesCommand::Remove { path } => {
            broker.remove_file(&profile, &path)?;
            console::print(format!("removed {path}\n"))
        }
        FilesCommand::Pack(_) if io::stdout().is_terminal() => Err(CliError::PackToTerminal),
        FilesCommand::Pack(more) => {
            console::print(broker.pack_files(&profile, &more.paths()?)?.expose())
        }
    }
}

fn content(from: Option<PathBuf>) -> Result<Secret, CliError> {
    let name = from.as_ref().map_or("standard input".into(), |path| path.display().to_string());
    let file = match from {
        Some(path) => File::open(path),
        None if io::stdin().is_terminal() => return Err(CliError::NoFile),
        // Not through `Stdin`, whose buffer would keep a copy.
        None => rustix::stdio::stdin().try_clone_to_owned().map(File::from),
    };
    let mut bytes = Vec::with_capacity(MAX_FILE + 1);
    file.and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|source| CliError::Read { name, source })?;
    if bytes.is_empty() { Err(CliError::NoFile) } else { Ok(bytes.into()) }
}

pub(crate) fn sandbox(context: &Context, command: SandboxCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let (swept, format) = match command {
        SandboxCommand::Close(format) => {
            (broker.close_sandboxes(&context.profile(&broker)?), format)
        }
        SandboxCommand::Clean(format) => (broker.clean_sandboxes(), format),
        SandboxCommand::List(format) => {
            let (only, mut kept) = (context.flagged()?, broker.sandboxes());
            kept.retain(|(record, _)| {
                only.as_ref().is_none_or(|name| name.as_str() == record.profile)
            });
            let rows = kept.iter().map(|(one, idle)| json!({"key": one.key, "profile": one.profile, "what": one.place, "idle_s": idle.as_secs()}));
            let cells = kept.iter().map(|(one, idle)| {
                [
                    one.profile.clone(),
                    one.place.clone(),
                    format!("{} s", idle.as_secs()),
                    one.key.clone(),
                ]
            });
            return format.print(
                &rows.collect::<Vec<_>>(),
                table(["PROFILE", "WHAT", "IDLE", "KEY"], cells),
            );
        }
    };
    let text = sections(&[("removed", &swept.removed), ("failed", &swept.failed)]);
    format.print(&swept, if text.is_empty() { "nothing needed that\n".into() } else { text })?;
    swept.failed.is_empty().then_some(()).ok_or(CliError::Unfinished(
        "some could not be removed\nhint: run it again once they can be reached",
    ))
}
