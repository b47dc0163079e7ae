//! Programs whose job is to run another command.

use crate::shell::Command;

pub(crate) enum Launched {
    Nothing,
    Argv(Vec<String>),
    Script(String),
    /// A script on standard input.
    Stdin,
}

struct Launcher {
    /// The program, and any subcommand.
    words: &'static [&'static str],
    /// Its options that take the next word as their value.
    valued: &'static str,
    /// How many operands come before the command.
    operands: usize,
}

const fn launcher(
    words: &'static [&'static str],
    valued: &'static str,
    operands: usize,
) -> Launcher {
    Launcher { words, valued, operands }
}

const CONTAINER: &str = "-e -u -w -v -p -h -m --env --env-file --user --workdir --volume --publish \
    --name --network --mount --entrypoint --platform --label --memory --cpus --index";

const LAUNCHERS: &[Launcher] = &[
    launcher(&["sudo"], "-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
    launcher(&["doas"], "-u -C", 0),
    launcher(&["env"], "-u -C --unset --chdir", 0),
    launcher(&["command"], "-v -V", 0),
    launcher(&["builtin"], "", 0),
    launcher(&["exec"], "-a", 0),
    launcher(&["busybox"], "", 0),
    launcher(&["nohup"], "", 0),
    launcher(&["setsid"], "", 0),
    launcher(&["nice"], "-n --adjustment", 0),
    launcher(&["stdbuf"], "-i -o -e", 0),
    launcher(&["time"], "-f -o", 0),
    launcher(&["timeout"], "-s -k --signal --kill-after", 1),
    launcher(&["xargs"], "-a -d -E -I -L -n -P -s", 0),
    launcher(&["ssh"], "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -R -S -w -W", 1),
    launcher(&["docker", "exec"], CONTAINER, 1),
    launcher(&["docker", "run"], CONTAINER, 1),
    launcher(&["docker", "compose", "exec"], CONTAINER, 1),
    launcher(&["docker", "compose", "run"], CONTAINER, 1),
    launcher(&["podman", "exec"], CONTAINER, 1),
    launcher(&["podman", "run"], CONTAINER, 1),
    launcher(&["kubectl", "exec"], "-c -n --container --namespace --context", 1),
    launcher(&["direnv", "exec"], "", 1),
    launcher(&["poetry", "run"], "", 0),
    launcher(&["uv", "run"], "--with --env-file --python", 0),
    launcher(&["bundle", "exec"], "", 0),
];

pub(crate) fn launched_by(command: &Command) -> Launched {
    let (program, args) = (command.program(), command.args());
    match program {
        "eval" => return Launched::Script(args.join(" ")),
        "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "su" => return shell_payload(args),
        // Its own options may stand before `exec`, but `--` always ends them.
        "kubectl" if args.iter().any(|arg| arg == "exec") => {
            if let Some(end) = args.iter().position(|arg| arg == "--") {
                return Launched::Argv(args[end + 1..].to_vec());
            }
        }
        _ => {}
    }
    let fits = |launcher: &&Launcher| {
        let (name, subcommand) = launcher.words.split_at(1);
        name == [program] && args.get(..subcommand.len()).is_some_and(|start| start == subcommand)
    };
    let Some(launcher) = LAUNCHERS.iter().find(fits) else { return Launched::Nothing };
    match launcher.command_in(&args[launcher.words.len() - 1..]) {
        [] if program == "ssh" => Launched::Stdin,
        [] => Launched::Nothing,
        words if program == "ssh" => Launched::Script(words.join(" ")),
        words => Launched::Argv(words.to_vec()),
    }
}

/// Whether `command` is a launcher that was given nothing to launch.
pub(crate) fn is_bare(command: &Command) -> bool {
    matches!(launched_by(command), Launched::Nothing)
}

impl Launcher {
    fn command_in<'a>(&self, mut args: &'a [String]) -> &'a [String] {
        let mut operands = self.operands;
        while let Some(arg) = args.first() {
            let skip = if self.valued.split(' ').any(|option| option == arg) {
                2
            } else if arg.starts_with('-') || (operands == 0 && is_assignment(arg)) {
                1
            } else if operands > 0 {
                operands -= 1;
                1
            } else {
                break;
            };
            args = args.get(skip..).unwrap_or_default();
        }
        args
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))
}

fn shell_payload(args: &[String]) -> Launched {
    let is_c = |arg: &String| arg.starts_with('-') && !arg.starts_with("--") && arg.contains('c');
    let Some(flag) = args.iter().position(is_c) else { return Launched::Stdin };
    let payload = args[flag + 1..].iter().find(|arg| !arg.starts_with('-'));
    payload.map_or(Launched::Nothing, |script| Launched::Script(script.clone()))
}
