//! Help with examples, man pages and completions. A command that is run pays for none of them.

use std::{fs, io, path::Path};

use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;
use clap_mangen::Man;
use keyfold_broker::StoreError;

use crate::{args::Cli, console, error::CliError};

/// Each is shown by its own command, and by those above it while they have room.
const EXAMPLES: &str = include_str!("examples.txt");
const MOST: usize = 3;

/// Parses the arguments, or exits with the help or the error.
pub(crate) fn parse() -> Cli {
    Cli::try_parse()
        .unwrap_or_else(|error| documented().try_get_matches().err().unwrap_or(error).exit())
}

fn documented() -> Command {
    let mut command = Cli::command();
    command.build();
    with_examples(command, "keyfold ")
}

fn with_examples(command: Command, words: &str) -> Command {
    let lines = EXAMPLES.lines().filter(|line| format!("{line} ").contains(words));
    let lines = Vec::from_iter(lines.take(MOST));
    if lines.is_empty() {
        return command;
    }
    let note = command.get_after_help().map(|note| format!("{note}\n\n")).unwrap_or_default();
    let heading = if lines.len() == 1 { "Example" } else { "Examples" };
    command.after_help(format!("{note}{heading}:\n  {}", lines.join("\n  "))).mut_subcommands(
        |one| {
            let words = format!("{words}{} ", one.get_name());
            with_examples(one, &words)
        },
    )
}

pub(crate) fn completions(shell: Shell) -> Result<(), CliError> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keyfold", &mut script);
    console::print(script)
}

pub(crate) fn man(folder: &Path) -> Result<(), CliError> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    fs::create_dir_all(folder)
        .and_then(|()| write_pages(&with_examples(command, "keyfold "), folder))
        .map_err(|error| StoreError::io("write", folder)(error).into())
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    let source = concat!("keyfold ", env!("CARGO_PKG_VERSION"));
    Man::new(command.clone()).source(source).generate_to(folder)?;
    let mut shown = command.get_subcommands().filter(|one| !one.is_hide_set());
    shown.try_for_each(|one| write_pages(one, folder))
}

#[test]
fn every_example_parses() {
    for line in EXAMPLES.lines() {
        let command = line[line.rfind("keyfold ").unwrap()..].split(['<', '>', '|', ')']).next();
        let parsed = Cli::try_parse_from(shlex::split(command.unwrap()).unwrap());
        assert_eq!(parsed.err().map(|error| error.to_string()), None, "{line}");
    }
}
