//! The `keyfold` command line: arguments and the terminal. All else is the broker's.
#![forbid(unsafe_code)]

mod approvals;
mod args;
mod auth;
mod check;
mod console;
mod context;
mod egress;
mod error;
mod files;
mod hook;
mod import;
mod input;
mod key;
mod manual;
mod mcp;
mod pending;
mod profile;
mod prompt;
mod redact;
mod reports;
mod run;
mod scan;
mod secret;
mod serve;
mod store;
mod table;
mod waiting;

use std::process::ExitCode;

#[cfg(fuzzing)]
pub use crate::hook::answer_hook;
use crate::{
    args::{Cli, Command},
    context::Context,
    error::CliError,
};

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    if let Some(status) = keyfold_broker::serve_as_launcher() {
        return status;
    }
    keyfold_broker::conceal_process();
    // A panic's message may quote the text that was being read, and so a secret.
    std::panic::set_hook(Box::new(|panic| {
        panic.location().inspect(|place| console::note(format_args!("panicked at {place}")));
    }));
    let Cli { global, command } = manual::parse();
    let stands_in = match &command {
        Command::Run(_) | Command::Hook(hook::HookCommand::Shell { .. }) => true,
        Command::Redact(args) => !args.argv.is_empty(),
        _ => false,
    };
    let context = Context::new(global);
    let result = match command {
        Command::Run(args) => run::run(&context, args),
        Command::Redact(args) => redact::redact(&context, args),
        Command::Profile(command) => profile::profile(&context, command).map(|()| 0),
        Command::Secret(command) => secret::secret(&context, command).map(|()| 0),
        Command::Auth(command) => auth::auth(&context, command).map(|()| 0),
        Command::Key(command) => key::key(&context, command).map(|()| 0),
        Command::Store(command) => store::store(&context, command).map(|()| 0),
        Command::Import(command) => import::import(&context, command).map(|()| 0),
        Command::Check(args) => check::check(&context, args),
        Command::Scan(command) => scan::scan(&context, command),
        Command::Wrap { source, files } => redact::wrap(&context, &source, &files),
        Command::Pending(command) => pending::pending(&context, command),
        Command::Approvals(command) => approvals::approvals(&context, command).map(|()| 0),
        Command::Scanner(command) => approvals::scanner(&context, command).map(|()| 0),
        Command::Hook(command) => hook::hook(&context, command),
        Command::Mcp { session } => mcp::mcp(&context, session).map(|()| 0),
        Command::Serve(args) => serve::serve(&context, args).map(|()| 0),
        Command::Token(command) => serve::token(&context, command).map(|()| 0),
        Command::Files(command) => files::files(&context, command).map(|()| 0),
        Command::Sandbox(command) => files::sandbox(&context, command).map(|()| 0),
        Command::Egress(command) => egress::egress(&context, command).map(|()| 0),
        Command::Audit(args) => reports::audit(&context, &args).map(|()| 0),
        Command::Doctor(format) => reports::doctor(&context, format),
        Command::Completions { shell } => manual::completions(shell).map(|()| 0),
        Command::Man { dir } => manual::man(&dir).map(|()| 0),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        if !matches!(error, CliError::ReaderLeft) {
            console::note(&error);
        }
        error.status(stands_in)
    }))
}
