//! Tries each installed hook as its host would start it.

use std::{
    io::{self, Write},
    path::Path,
    process::{Command, Stdio},
};

use clap::ValueEnum;
use keyfold_broker::{Check, Health, Home};
use serde_json::{Value, json};

use super::{
    Host, install,
    scripts::{PREFIX_VARIABLE, is_prefix},
    yaml_settings,
};

/// The session of a call that is only a trial.
pub(super) const PROBE: &str = "keyfold-doctor";
const FAKE: &str = "keyfold-doctor-fake-value";

/// One check for each host that has the hook.
pub(crate) fn checks(home: &Home) -> Vec<Check> {
    let check = |&host: &Host| {
        let (status, message) = match try_hook(host)? {
            Err(why) => {
                (Health::Error, format!("{why}\nhint: run `keyfold hook install {}`", host.name()))
            }
            Ok(()) => match host.mark(home).metadata().and_then(|mark| mark.modified()) {
                Ok(time) => {
                    let time = humantime::format_rfc3339_seconds(time);
                    (
                        Health::Ok,
                        format!("the hook refuses what it must; the host last called it at {time}"),
                    )
                }
                Err(_) => {
                    let hint = match host {
                        Host::ClaudeCode => "start Claude Code again, and have it run a command",
                        Host::Codex => "trust it under /hooks, and have Codex run a command",
                        Host::Hermes => "start Hermes, accept the hook, and have it run a command",
                    };
                    let message =
                        "the hook refuses what it must, but the host has not called it yet";
                    (Health::Warning, format!("{message}\nhint: {hint}"))
                }
            },
        };
        Some(Check { status, subject: host.name().into(), message })
    };
    Host::value_variants().iter().filter_map(check).collect()
}

/// `None` if it is not installed.
fn try_hook(host: Host) -> Option<Result<(), String>> {
    let path = host.settings()?;
    let text = install::read(&path).ok().flatten().filter(|text| text.contains("keyfold"))?;
    let text = text.trim_start_matches('\u{feff}');
    let settings = match host {
        Host::Hermes => yaml_settings::parse(text).ok(),
        _ => serde_json::from_str(text).ok(),
    };
    let Some(settings) = settings else {
        return Some(Err(format!("{} is not valid, so the host ignores it", path.display())));
    };
    let commands: Vec<_> =
        host.events().iter().map(|event| installed(host, &settings["hooks"][event])).collect();
    let command = commands.iter().find_map(|command| *command)?;
    if commands.contains(&None) {
        return Some(Err(
            "the hook is set for only one of its two events, or for only some tools".into()
        ));
    }
    if let Some(switch) = switched_off(host, &path, &settings) {
        return Some(Err(format!("hooks are switched off by {switch}; take that out")));
    }
    let prefix = settings["env"][PREFIX_VARIABLE].as_str().filter(|program| is_prefix(program));
    Some(refuses(host, command).and_then(|()| prefix.map_or(Ok(()), redacts)))
}

fn installed(host: Host, groups: &Value) -> Option<&str> {
    let for_all = |group: &&Value| {
        group["matcher"].as_str().is_none_or(|tools| ["", "*", ".*"].contains(&tools))
    };
    let groups = groups.as_array()?.iter().filter(for_all);
    let entries = groups
        .flat_map(|group| group["hooks"].as_array().map_or(std::slice::from_ref(group), |all| all));
    entries.filter_map(|entry| entry["command"].as_str()).find(|command| host.is_ours(command))
}

fn switched_off(host: Host, path: &Path, settings: &Value) -> Option<String> {
    let read = |path: &Path| install::read(path).ok().flatten().unwrap_or_default();
    match host {
        Host::ClaudeCode => {
            let says = |own: &Value| own["disableAllHooks"] == true;
            let mut project =
                [".claude/settings.json", ".claude/settings.local.json"].into_iter().map(Path::new);
            let file =
                project.find(|file| serde_json::from_str(&read(file)).is_ok_and(|own| says(&own)));
            Some(format!(
                "disableAllHooks in {}",
                file.or(says(settings).then_some(path))?.display()
            ))
        }
        Host::Codex => {
            let file = path.with_file_name("config.toml");
            let config: Value = toml::from_str(&read(&file)).ok()?;
            (config["features"]["hooks"] == false)
                .then(|| format!("[features] in {}", file.display()))
        }
        Host::Hermes => None,
    }
}

/// Asks for a verdict on a read of keyfold's own key. Nothing is read.
fn refuses(host: Host, command: &str) -> Result<(), String> {
    let event = json!({
        "hook_event_name": host.events()[0],
        "session_id": PROBE,
        "tool_name": "read_file",
        "tool_input": {"path": "~/.keyfold/master.key"},
    });
    let said = output(Command::new("/bin/sh").args(["-c", command]), &event.to_string())?;
    match said.contains("read-keyfold") {
        true => Ok(()),
        false => Err(format!("the hook does not work: {}", said.trim())),
    }
}

fn redacts(prefix: &str) -> Result<(), String> {
    let mut command = Command::new(prefix);
    command.arg("echo $PROBE_TOKEN").env("PROBE_TOKEN", FAKE).env_remove("CLAUDE_PROJECT_DIR");
    match output(&mut command, "")? {
        said if said.contains("[REDACTED:PROBE_TOKEN]") => Ok(()),
        said => Err(format!("the shell prefix does not redact: {}", said.trim())),
    }
}

fn output(command: &mut Command, input: &str) -> Result<String, String> {
    let mut run = || -> io::Result<_> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // One that has gone already says why.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    };
    let output = run()
        .map_err(|error| format!("{} does not start: {error}", command.get_program().display()))?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}
