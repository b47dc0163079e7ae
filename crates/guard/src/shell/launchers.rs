//! Programs whose job is to run another command.

use super::{Call, Walk};
use crate::{
    Language,
    args::{Args, among, subcommand},
    marks::{MANY, OUTPUT, UNKNOWN, derived, is_known},
    rules,
};

pub(crate) const SHELLS: &str = "sh bash dash ash zsh ksh mksh fish csh tcsh";
pub(crate) use super::output::unescape;

struct Launcher {
    programs: &'static str,
    subcommand: &'static str,
    /// Its options that take a value.
    valued: &'static str,
    /// How many operands come before the command.
    operands: usize,
    /// Its options whose value is shell text.
    scripts: &'static str,
    /// Whether it joins the command's words and gives them to a shell.
    joins: bool,
    /// Whether the command runs on another machine or in a container.
    remote: bool,
}

const fn runs(
    programs: &'static str,
    subcommand: &'static str,
    valued: &'static str,
    operands: usize,
) -> Launcher {
    Launcher { programs, subcommand, valued, operands, scripts: "", joins: false, remote: false }
}

impl Launcher {
    const fn scripts(self, scripts: &'static str) -> Self {
        Self { scripts, ..self }
    }

    const fn joins(self) -> Self {
        Self { joins: true, ..self }
    }

    const fn remote(self) -> Self {
        Self { remote: true, ..self }
    }
}

const CONTAINER: &str = "-e -u -w -v -p -h -m -l -c --env --env-file --user --workdir --volume --publish --name \
    --network --net --mount --entrypoint --platform --label --memory --cpus --index --hostname --restart --gpus \
    --device --cap-add --cap-drop --security-opt --add-host --pid --ipc --tmpfs --shm-size --pull --ulimit";

#[rustfmt::skip]
const LAUNCHERS: &[Launcher] = &[
    runs("sudo", "", "-u -g -h -p -r -t -C -D -R -T -U --user --group --chdir --prompt --host", 0),
    runs("doas pkexec run0", "", "-u -C --user", 0),
    runs("su sg", "", "-c -s -g -G --command --shell", usize::MAX).scripts("-c --command"),
    runs("runuser", "", "-c -u -g -s --command --user", 0).scripts("-c --command"),
    runs("env", "", "-u -C -S --unset --chdir --split-string", 0).scripts("-S --split-string"),
    runs("command builtin busybox toybox nohup setsid unbuffer caffeinate eatmydata fakeroot chronic dbus-run-session cross-env corepack", "", "", 0),
    runs("exec", "", "-a", 0),
    runs("nice ionice", "", "-n -c --adjustment --class", 0),
    runs("stdbuf", "", "-i -o -e", 0),
    runs("time", "", "-f -o --format --output", 0),
    runs("timeout gtimeout", "", "-s -k --signal --kill-after", 1),
    runs("chroot chrt taskset gosu", "", "--userspec", 1),
    runs("flock", "", "-c -w -E --command --timeout", 1).scripts("-c --command"),
    runs("script", "", "-c -T --command", usize::MAX).scripts("-c --command"),
    runs("strace ltrace", "", "-e -o -p -s -u -E", 0),
    runs("unshare nsenter systemd-run xvfb-run proxychains proxychains4 torsocks", "", "-t -p -u -s --target --unit --property", 0),
    runs("setpriv numactl", "", "-C -m -N --reuid --regid --groups", 0),
    runs("sshpass", "", "-p -f -d", 0),
    runs("watch", "", "-n --interval", 0).joins(),
    runs("tmux", "new|new-session|new-window|neww|split-window|splitw", "-s -n -t -c -x -y -e", 0).joins(),
    runs("screen", "", "-S -c -t -p", 0),
    runs("nix-shell", "", "--run --command -p", usize::MAX).scripts("--run --command"),
    runs("direnv", "exec", "", 1),
    runs("poetry pipenv pdm hatch uv conda mamba micromamba op doppler", "run", "-n -p --name --with --env-file --python --project --package --group --extra", 0),
    runs("bundle npm pnpm yarn mise", "exec", "", 0),
    runs("npx bunx", "", "-p -c --package --call", 0).scripts("-c --call"),
    runs("aws-vault", "exec", "", 1),
    runs("ssh", "", "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -R -S -w -W", 1).joins().remote(),
    runs("ansible", "", "-a -m -i -u -e -l -f --args", usize::MAX).scripts("-a --args").remote(),
    runs("docker podman nerdctl docker-compose", "exec|run", CONTAINER, 1).remote(),
    runs("docker podman nerdctl", "compose|container exec|run", CONTAINER, 1).remote(),
    runs("kubectl oc", "exec|run|debug", "-c -n --container --namespace --context --image", 1).remote(),
];

impl Walk<'_> {
    /// If the program starts another or runs code, follows that, and returns what it prints.
    pub(super) fn launch(&mut self, call: Call<'_>) -> Option<String> {
        match call.name {
            "xargs" | "parallel" => return Some(self.for_each_line(call)),
            "command" if Args::leading(call.args, "", 0).0.has("-v -V") => return None,
            "at" | "batch" => {
                return Some(self.subshell(|walk| walk.payload(call.input, "", false)));
            }
            name if among(name, SHELLS) => return Some(self.subshell(|walk| walk.shell(call))),
            name if let Some(language) = Language::of_program(name) => {
                return Some(self.interpreter(language, call));
            }
            _ => {}
        }
        let named = LAUNCHERS.iter().filter(|launcher| among(call.name, launcher.programs));
        let (launcher, args) = { named }
            .find_map(|launcher| Some((launcher, subcommand(call.args, launcher.subcommand)?)))?;
        // `su` hands what follows `--` to the shell.
        let undashed: Vec<_> =
            args.iter().filter(|arg| call.name == "su" && *arg != "--").cloned().collect();
        let args = if call.name == "su" { &undashed } else { args };
        let (options, command) = Args::leading(args, launcher.valued, launcher.operands);
        if call.name == "env" && command.is_empty() && !options.has(launcher.scripts) {
            return None;
        }
        rules::launcher(self, call, &options, command);
        Some(self.subshell(|walk| walk.launched(launcher, &options, command, call)))
    }

    fn launched(
        &mut self,
        launcher: &Launcher,
        options: &Args<'_>,
        mut command: &[String],
        call: Call<'_>,
    ) -> String {
        if launcher.remote {
            self.place.remote = true;
            let shared = "-v --volume --mount --volumes-from --privileged --pid --device";
            self.place.contained = among(call.name, "docker podman")
                && call.args.first().is_some_and(|verb| verb == "run")
                && !options.has(shared);
            self.place.folder = if call.name == "ssh" {
                self.context.home.as_str().into()
            } else {
                String::from(UNKNOWN).into()
            };
        }
        self.place.elevated |= among(call.name, "sudo doas pkexec run0 su runuser");
        let moves = match call.name {
            "env" => "-C --chdir",
            "sudo" => "-D --chdir",
            "docker" | "podman" => "-w --workdir",
            _ => "",
        };
        if let Some(folder) = options.value(moves) {
            self.place.folder = self.path(folder).into();
        }
        while let [first, rest @ ..] = command
            && (first == "-" || (first.contains('=') && among(call.name, "env sudo cross-env")))
        {
            self.assign(first);
            self.export(first.split('=').next().unwrap_or_default());
            self.place.elevated |= first.starts_with("PATH=") || first.starts_with("LD_");
            command = rest;
        }
        match (options.value(launcher.scripts), options.value("--entrypoint")) {
            (Some(script), _) if call.name == "env" => {
                self.script(&format!("{script} {}", command.join(" ")), call.input)
            }
            (Some(script), _) => self.payload(script, call.input, false),
            (_, Some(program)) => self.simple(&[&[program.into()], command].concat(), call.input),
            _ if command.is_empty() && among(call.name, "ssh su sudo") => {
                self.payload(call.input, "", false)
            }
            _ if command.is_empty() && call.name == "env" => {
                self.found.dumps_environment = true;
                crate::marks::SECRET.into()
            }
            _ if launcher.joins => self.payload(&command.join(" "), call.input, false),
            _ => self.simple(command, call.input),
        }
    }

    fn shell(&mut self, call: Call<'_>) -> String {
        let words: Vec<_> = call
            .args
            .iter()
            .map(|word| {
                word.strip_prefix('+')
                    .map_or_else(|| word.clone(), |flags| format!("-{}", flags.replace('n', "x")))
            })
            .collect();
        let (options, rest) = Args::leading(&words, "-o -O --rcfile --init-file", 0);
        let rest = &call.args[call.args.len() - rest.len()..];
        self.start_shell();
        if options.has("-n --version --help") {
            return OUTPUT.into();
        }
        match rest {
            [script, arguments @ ..] if options.has("-c --command") => {
                self.set_arguments(arguments.get(1..).unwrap_or_default());
                self.payload(script, call.input, false)
            }
            [file, arguments @ ..] if !options.has("-s") => {
                self.set_arguments(arguments);
                let content = self.content(file, call.input);
                self.payload(&content, "", !file.starts_with("/dev/") && file != "-")
            }
            _ => {
                self.set_arguments(rest);
                self.payload(call.input, "", false)
            }
        }
    }

    /// `command` with `item` in each `slot`; nothing, if that would be too long.
    pub(crate) fn filled(&mut self, command: &[String], slot: &str, item: &str) -> Vec<String> {
        let size = self.spend(0).then(|| {
            command.iter().map(|word| word.len() + word.matches(slot).count() * item.len()).sum()
        });
        let fits = size.is_some_and(|size| self.spend(size));
        command.iter().take_while(|_| fits).map(|word| word.replace(slot, item)).collect()
    }

    /// `xargs` and GNU `parallel`.
    fn for_each_line(&mut self, call: Call<'_>) -> String {
        let valued =
            "-a -d -E -I -J -L -n -P -s -j -S --arg-file --delimiter --max-args --max-procs --jobs";
        let (options, rest) = Args::leading(call.args, valued, 0);
        let (command, listed) = rest
            .split_at(rest.iter().position(|word| word.starts_with(":::")).unwrap_or(rest.len()));
        let input = if listed.is_empty() { call.input.into() } else { listed[1..].join("\n") };
        let seen = !options.has("-a --arg-file")
            && !input.trim().is_empty()
            && (is_known(&input) || input.contains(MANY));
        let items: Vec<String> = match seen {
            true => input
                .split([' ', '\n', '\0'])
                .filter(|item| !item.is_empty())
                .map(Into::into)
                .collect(),
            false => vec![derived(UNKNOWN, [&*input]) + &MANY.to_string()],
        };
        let in_shell = call.name == "parallel";
        let implied = (options.has("-i --replace")
            || (in_shell && command.iter().any(|word| word.contains("{}"))))
        .then_some("{}");
        let run = |walk: &mut Self, words: Vec<String>| match walk
            .spend(words.iter().map(String::len).sum())
        {
            true if in_shell => drop(walk.script(&words.join(" "), "")),
            true => drop(walk.simple(&words, "")),
            false => {}
        };
        match options.value("-I -J --replace").or(implied) {
            _ if command.is_empty() && in_shell => drop(self.payload(&input, "", false)),
            _ if command.is_empty() => return input,
            Some(slot) => {
                for item in &items {
                    let words = self.filled(command, slot, item);
                    run(self, words);
                }
            }
            None => run(self, [command, &items].concat()),
        }
        derived(OUTPUT, [&*input])
    }
}
