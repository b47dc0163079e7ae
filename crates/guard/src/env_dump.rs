//! Whether a command's output is a listing of variables, which is redacted more strictly.

use crate::{
    launchers,
    shell::{self, Command, ParseError},
};

/// Whether `script` lists the environment or prints a file of variables. One that does not parse
/// is taken to.
pub fn script_dumps_environment(script: &str) -> bool {
    any_dump(shell::commands(script))
}

/// As [`script_dumps_environment`], for a program that is started with no shell.
pub fn argv_dumps_environment(argv: Vec<String>) -> bool {
    any_dump(shell::commands_of_argv(argv))
}

fn any_dump(commands: Result<Vec<Command>, ParseError>) -> bool {
    commands.map_or(true, |commands| commands.iter().any(is_dump))
}

fn is_dump(command: &Command) -> bool {
    let args = command.args();
    let only_options = || args.iter().all(|arg| arg.starts_with('-'));
    let has = |letter: char| args.iter().any(|arg| arg.starts_with('-') && arg.contains(letter));
    let lists = match command.program() {
        "printenv" => true,
        "env" => launchers::is_bare(command),
        "set" => args.is_empty(),
        "export" | "declare" | "typeset" | "readonly" => has('p') || (only_options() && !has('f')),
        "cat" | "tac" | "head" | "tail" | "less" | "more" | "bat" | "nl" | "grep" | "egrep"
        | "rg" | "sed" | "awk" | "cut" | "sort" | "strings" | "diff" | "git" | "xargs" => {
            args.iter().any(|arg| is_variables_file(arg))
        }
        _ => false,
    };
    lists || command.inputs.iter().any(|path| is_variables_file(path))
}

fn is_variables_file(path: &str) -> bool {
    const SHELL_STARTUP: &[&str] =
        &[".envrc", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"];
    let name = path.rsplit('/').next().unwrap_or_default();
    let template = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    (name.ends_with(".env") && name != "process.env")
        || ((name.starts_with(".env.") || name == ".env*") && !template)
        || SHELL_STARTUP.contains(&name)
        || (name == "environ" && path.starts_with("/proc/"))
}
