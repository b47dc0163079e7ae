//! The rules, by what they are about. Each looks at one program and its expanded arguments.

pub(crate) mod catalogue;
pub(crate) mod databases;
pub(crate) mod files;
pub(crate) mod find;
mod git;
pub(crate) mod network;
mod own;
pub(crate) mod packages;
mod system;
pub(crate) mod tools;
mod windows;

use self::catalogue::*;
use crate::{
    args::{Args, among},
    shell::{Call, Walk, launchers::SHELLS},
};

pub(crate) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    match call.name {
        // Their words are only data.
        "echo" | "printf" | "ls" | "cat" | "grep" | "test" | "[" => {}
        "git" => git::judge(walk, call),
        "find" | "fd" | "fdfind" => find::judge(walk, call),
        "keyfold" => own::judge(walk, call),
        _ => {
            files::judge(walk, call);
            system::judge(walk, call);
            databases::judge(walk, call);
            network::judge(walk, call);
            tools::judge(walk, call);
            windows::judge(walk, call);
        }
    }
}

/// Judges a launcher's own options. `command` is what it starts.
pub(crate) fn launcher(
    walk: &mut Walk<'_>,
    call: Call<'_>,
    options: &Args<'_>,
    command: &[String],
) {
    match call.name {
        "sudo" => {
            walk.flag_if(options.has("-S --stdin") && !walk.context.has_sudo_password, &SUDO_GUESS);
            let bare = match command {
                [] => options.has("-s -i --shell --login"),
                [program, rest @ ..] => {
                    (among(program, SHELLS) || program == "su")
                        && rest.iter().all(|arg| among(arg, "- -l -i root"))
                }
            };
            walk.flag_if(
                (bare && call.input.is_empty()) || options.has("-A --askpass"),
                &ROOT_SHELL,
            );
            if options.has("-e --edit") {
                command.iter().for_each(|file| walk.write(file));
            }
        }
        "ssh" => {
            network::judge(
                walk,
                Call { args: &call.args[..call.args.len() - command.len()], ..call },
            );
            let commands = options.values("-o").filter_map(|option| option.split_once(['=', ' ']));
            for (_, script) in commands.filter(|(name, _)| name.to_lowercase().ends_with("command"))
            {
                walk.subshell(|walk| walk.script(script, ""));
            }
        }
        "docker" | "podman" | "nerdctl" => {
            tools::engine(walk, call);
            let mounts = options.values("-v --volume").filter_map(|mount| mount.split(':').next());
            let sources = options
                .values("--mount")
                .flat_map(|mount| mount.split(','))
                .filter_map(|field| field.strip_prefix("source=").or(field.strip_prefix("src=")));
            for source in mounts.chain(sources).filter(|source| source.starts_with(['/', '.'])) {
                let path = walk.path(source);
                walk.flag_if(
                    walk.context.is_vital(&path) || path.ends_with("docker.sock"),
                    &CONTAINER_HOST,
                );
                walk.flag_if(
                    walk.context
                        .against_reading(&path)
                        .is_some_and(|rule| rule.id == READ_KEYFOLD.id),
                    &READ_KEYFOLD,
                );
            }
            walk.flag_if(
                options.has("--privileged") || options.value("--pid") == Some("host"),
                &CONTAINER_HOST,
            );
        }
        _ => {}
    }
}

/// Judges setting a variable that a program will act on.
pub(crate) fn assignment(walk: &mut Walk<'_>, name: &str, value: &str) {
    match name {
        "GIT_SSH_COMMAND"
        | "GIT_EDITOR"
        | "GIT_SEQUENCE_EDITOR"
        | "GIT_PAGER"
        | "GIT_EXTERNAL_DIFF"
        | "MANPAGER"
        | "PROMPT_COMMAND" => {
            walk.subshell(|walk| walk.payload(value, "", true));
        }
        "DOCKER_HOST" | "CONTAINER_HOST" | "DOCKER_CONTEXT" => {
            walk.flag_if(!value.starts_with("unix:") && !value.is_empty(), &CONTAINER_HOST)
        }
        _ => {}
    }
}

/// The arguments from the subcommand on, if options come before it.
pub(crate) fn without_global_options<'a>(call: Call<'a>) -> Option<&'a [String]> {
    let valued = match call.name {
        "git" => git::GLOBAL,
        "kubectl" | "helm" => "-n --namespace --context --kube-context --kubeconfig",
        "aws" => "--profile --region",
        _ => "",
    };
    Some(Args::leading(call.args, valued, 0).1).filter(|rest| rest.len() < call.args.len())
}
