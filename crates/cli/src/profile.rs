//! `keyfold profile`.

use std::io::{self, IsTerminal};

use keyfold_broker::{Broker, Glob, Outline, ProfileName};
use serde::Serialize;

use crate::{
    args::{Format, Named, ProfileCommand},
    console,
    context::Context,
    error::CliError,
    secret,
    table::table,
};

pub(crate) fn profile(context: &Context, command: ProfileCommand) -> Result<(), CliError> {
    let broker = context.broker()?;
    let current =
        |named: &Named| context.named(named)?.map_or_else(|| context.profile(&broker), Ok);
    // Making or deleting a profile never goes by the environment or the working folder.
    let explicit = |named: &Named| context.named(named)?.ok_or(CliError::Unnamed);
    let done = match command {
        ProfileCommand::List(format) => return list(&broker, format),
        ProfileCommand::Show { named, format } => {
            return show(&broker.outline(&current(&named)?)?, format);
        }
        ProfileCommand::Create(named) => {
            let name = explicit(&named)?;
            let env = broker.create_profile(&name)?;
            match broker.database() {
                Some(_) => format!("created {name}; give it secrets with `keyfold secret set`"),
                None => format!("created {name}; put its secrets in {}", env.display()),
            }
        }
        ProfileCommand::Delete { named, yes } => {
            let name = explicit(&named)?;
            broker.require(&name)?;
            if !yes && io::stdin().is_terminal() {
                confirm(&name)?;
            }
            broker.delete_profile(&name)?;
            format!("deleted {name}")
        }
        ProfileCommand::Apply { file } => {
            let name = context.profile(&broker)?;
            broker.apply_policy(&name, &file)?;
            format!("set the policy of {name}")
        }
        ProfileCommand::Suspend(named) => {
            let name = current(&named)?;
            broker.set_suspended(&name, true)?;
            format!("suspended {name}")
        }
        ProfileCommand::Resume(named) => {
            let name = current(&named)?;
            broker.set_suspended(&name, false)?;
            format!("resumed {name}")
        }
        ProfileCommand::Link { dir } => {
            let name = context.profile(&broker)?;
            format!("linked {} to {name}", broker.link(&dir, &name)?.display())
        }
        ProfileCommand::Unlink { dir } => {
            let link = broker.unlink(&dir)?;
            format!("unlinked {} from {}", link.folder.display(), link.profile)
        }
    };
    console::print(done + "\n")
}

fn confirm(name: &ProfileName) -> Result<(), CliError> {
    console::print_aside(&format!(
        "Delete profile {name} with all its secrets and its workspace? [y/N] "
    ));
    let mut answer = String::new();
    let read = io::stdin().read_line(&mut answer);
    read.map_err(|source| CliError::Read { name: "the answer".into(), source })?;
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
        .then_some(())
        .ok_or(CliError::NotConfirmed)
}

fn status(profile: &Outline) -> &'static str {
    if profile.is_suspended() { "suspended" } else { "active" }
}

#[derive(Serialize)]
struct Summary {
    name: String,
    status: &'static str,
    variables: Option<usize>,
}

fn list(broker: &Broker, format: Format) -> Result<(), CliError> {
    let summary = |name: ProfileName| {
        // One that does not load must not hide the rest. `show` and `doctor` give the cause.
        let profile = broker.outline(&name).ok();
        Summary {
            name: name.to_string(),
            status: profile.as_ref().map_or("broken", status),
            variables: profile.map(|profile| profile.listing().count()),
        }
    };
    let rows: Vec<_> = broker.profile_names()?.into_iter().map(summary).collect();
    if format.json {
        return console::print_json(&rows);
    }
    let cells = |row: Summary| {
        [row.name, row.status.into(), row.variables.map_or("-".into(), |n| n.to_string())]
    };
    console::print(table(["NAME", "STATUS", "VARIABLES"], rows.into_iter().map(cells)))
}

fn show(profile: &Outline, format: Format) -> Result<(), CliError> {
    let (policy, variables) = (profile.policy(), secret::rows(profile));
    let folder = profile.folder().display().to_string();
    let links: Vec<_> = profile.links().iter().map(|link| link.display().to_string()).collect();
    if format.json {
        return console::print_json(&serde_json::json!({
            "name": profile.name().as_str(),
            "status": status(profile),
            "folder": folder,
            "links": links,
            "policy": {"public": policy.public(), "secret": policy.secret(), "pass_env": policy.pass_env()},
            "variables": variables,
        }));
    }
    let globs =
        |globs: &[Glob]| globs.iter().cloned().map(String::from).collect::<Vec<_>>().join(", ");
    let facts = [
        ("status", status(profile).into()),
        ("folder", folder),
        ("links", links.join(", ")),
        ("public", globs(policy.public())),
        ("secret", globs(policy.secret())),
        ("pass_env", globs(policy.pass_env())),
    ];
    let facts = facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| [key.into(), value]);
    console::print(
        table(["profile", profile.name().as_str()], facts) + "\n" + &secret::as_table(variables),
    )
}
