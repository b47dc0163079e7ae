//! `keyfold hook`: the guards inside Claude Code, Codex and Hermes.

mod doctor;
mod event;
mod install;
mod json_settings;
mod reply;
mod scripts;
mod yaml_settings;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand, ValueEnum};
use keyfold_broker::{Home, Reach, process_env};

pub(crate) use self::doctor::checks;
use crate::{
    args::Format,
    console::{self, Sink},
    context::Context,
    error::CliError,
    run::{block_on, status},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum HookCommand {
    /// Add keyfold to a host's settings for this user
    Install(InstallArgs),
    /// Take it out of them
    Uninstall(InstallArgs),
    /// Answer one event of Claude Code's, from standard input
    ClaudeCode,
    /// Answer one event of Codex's, from standard input
    Codex,
    /// Answer one event of a Hermes shell hook, from standard input
    Hermes,
    /// Run a host's shell, whose command the hook has judged, and redact its output
    #[command(hide = true)]
    Shell {
        #[arg(last = true, required = true)]
        argv: Vec<OsString>,
    },
}

#[derive(Args)]
pub(crate) struct InstallArgs {
    host: Host,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Host {
    ClaudeCode,
    Codex,
    Hermes,
}

impl Host {
    fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Hermes => "hermes",
        }
    }

    /// The user's settings file that holds its hooks.
    fn settings(self) -> Option<PathBuf> {
        let (variable, folder, file) = match self {
            Self::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
            Self::Codex => ("CODEX_HOME", ".codex", "hooks.json"),
            Self::Hermes => ("HERMES_HOME", ".hermes", "config.yaml"),
        };
        let named = process_env::var(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        Some(named.or_else(|| Some(std::env::home_dir()?.join(folder)))?.join(file))
    }

    /// Its names for the events before and after a call.
    fn events(self) -> &'static [&'static str] {
        if self == Self::Hermes { &["pre_tool_call"] } else { &["PreToolUse", "PostToolUse"] }
    }

    /// Whether a hook's command line is keyfold's for this host.
    fn is_ours(self, command: &str) -> bool {
        let words = shlex::split(command).unwrap_or_default();
        words.first().is_some_and(|program| Path::new(program).ends_with("keyfold"))
            && words.windows(2).any(|pair| pair == ["hook", self.name()])
    }

    /// An empty file that was last changed when the host last called.
    fn mark(self, home: &Home) -> PathBuf {
        home.state().join("hooks").join(self.name())
    }
}

pub(crate) fn hook(context: &Context, command: HookCommand) -> Result<u8, CliError> {
    let answer = |host| console::print(event::answer(context, host, std::io::stdin()));
    match command {
        HookCommand::Install(args) => install::edit(context, &args, true),
        HookCommand::Uninstall(args) => install::edit(context, &args, false),
        HookCommand::ClaudeCode => answer(Host::ClaudeCode),
        HookCommand::Codex => answer(Host::Codex),
        HookCommand::Hermes => answer(Host::Hermes),
        HookCommand::Shell { argv } => {
            let broker = context.broker()?.called_by("hook");
            let warden =
                broker.warden(context.profile_if_any(&broker)?.as_ref(), reach(context)?)?;
            return Ok(status(&block_on(warden.shell(argv, Sink::stdout(), Sink::stderr()))?));
        }
    }
    .map(|()| 0)
}

/// What `keyfold hook HOST` prints for `event`.
#[cfg(fuzzing)]
pub fn answer_hook(home: &Path, profile: &str, host: &str, event: &[u8]) -> String {
    let global = crate::args::Global { home: Some(home.into()), profile: Some(profile.into()) };
    event::answer(&Context::new(global), Host::from_str(host, false).expect("a host"), event)
}

fn reach(context: &Context) -> Result<Reach, CliError> {
    Ok(if context.flagged()?.is_some() { Reach::Process } else { Reach::Linked })
}
