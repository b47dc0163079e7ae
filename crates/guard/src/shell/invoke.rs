//! One simple command: the operator's globs, the shell's own commands, and then the rules.

use super::Walk;
use crate::{
    Finding, Level,
    args::{Args, among},
    context::Glob,
    marks::{DECODED, DOWNLOAD, FILE, MANY, OUTPUT, UNKNOWN, UNSET, derived, is_known},
    paths,
    rules::{self, catalogue::*},
};

pub(super) const DECLARES: [&str; 5] = ["export", "local", "declare", "typeset", "readonly"];

/// How many flags are also tried as the first, for a deny or ask glob.
const MAX_MOVED: usize = 32;
/// Programs that a pattern must not be able to name.
pub(super) const GRAVE: &str =
    "rm dd sh bash git find kill mkfs shred sudo halt reboot shutdown poweroff keyfold";
/// Arguments that spell trouble, whatever the program.
const DESTRUCTIVE: &str =
    "--hard --force --recursive --delete -delete -9 delete destroy prune drop";

/// A program that would be started.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// Its name, without a folder.
    pub(crate) name: &'a str,
    pub(crate) args: &'a [String],
    /// What it would read.
    pub(crate) input: &'a str,
}

impl Call<'_> {
    /// Whether it would only print its usage.
    fn wants_help(&self) -> bool {
        let mut flags = self.args.iter().filter(|arg| arg.starts_with('-'));
        flags.next().is_some_and(|flag| among(flag, "--help -help --version"))
            && flags.next().is_none()
    }
}

impl Walk<'_> {
    /// Judges a program and its arguments, and returns what it would print.
    pub(crate) fn simple(&mut self, words: &[String], input: &str) -> String {
        let Some((program, args)) = words.split_first() else { return String::new() };
        let original = self.original(program);
        let name = paths::name(original.as_ref().unwrap_or(program));
        let call = Call { name: name.strip_suffix(".exe").unwrap_or(name), args, input };
        self.note(program);
        let outer = (self.allowed, self.is_exact, std::mem::replace(&mut self.hands_down, true));
        self.allowed &= outer.2;
        self.operators_globs(program, call);
        rules::packages::collect(self, call);
        self.found.dumps_environment |= crate::env_dump::is_dump(call);
        let output = self.deeper(|walk| walk.call(program, call));
        (self.allowed, self.is_exact, self.hands_down) = outer;
        output
    }

    fn call(&mut self, program: &str, call: Call<'_>) -> String {
        if !is_known(call.name)
            || (call.name.contains(['*', '?', '{'])
                || call.name.contains('[') && call.name.len() > 2)
        {
            return self.unnamed(program, call);
        }
        if let Some(body) = self.functions.get(program).cloned() {
            self.call_function(program, &body, call);
        }
        if let Some(script) = self.aliases.remove(program) {
            self.script(&format!("{script} {}", call.args.join(" ")), call.input);
        }
        // A project's own `shutdown` script is not the system's.
        if program.starts_with("./")
            && among(call.name, "shutdown halt reboot")
            && !self.context.is_vital(&self.place.folder)
            && self.original(program).is_none()
            && self.linked(program).is_none()
        {
            return OUTPUT.into();
        }
        if program.contains('/')
            && self.original(program).is_none()
            && let Some(content) = self.written(program)
        {
            return self.run_file(&content, call);
        }
        if let Some(output) = self.built_in(call).or_else(|| self.launch(call)) {
            return output;
        }
        *if self.allowed { &mut self.found.covered.0 } else { &mut self.found.covered.1 } += 1;
        if !call.wants_help() {
            self.hands_down = self.is_exact;
            rules::judge(self, call);
        }
        self.output(call)
    }

    /// A program whose name is not known. A variable that nothing here sets is the user's name for
    /// some tool, or empty, so its arguments are all there is to go by.
    fn unnamed(&mut self, program: &str, call: Call<'_>) -> String {
        let is_pattern = call.name.contains(['*', '?', '[', '{']);
        let may_be_grave = is_pattern
            && (program.starts_with('/')
                || GRAVE.split(' ').any(|name| paths::fits(call.name, name)));
        let is_users = is_known(&call.name.replace(UNSET, "")) && !may_be_grave;
        let is_destructive = |arg: &String| {
            let path = self.path(arg);
            let forced = arg.strip_prefix('-').is_some_and(|flags| {
                flags.len() > 1
                    && flags.contains(['r', 'R'])
                    && flags.chars().all(|c| "rRfv".contains(c))
            });
            forced
                || among(arg, DESTRUCTIVE)
                || paths::is_disk(arg.trim_start_matches("of="))
                || (arg.starts_with('/') && self.context.is_vital(paths::container(&path)))
        };
        if call.input.contains([DOWNLOAD, DECODED]) && call.args.is_empty() {
            self.unseen(call.input);
        } else if !is_users || call.args.iter().any(is_destructive) {
            self.unseen(program);
        } else if call
            .args
            .first()
            .is_some_and(|first| is_known(first) && !first.contains(['*', '?', '[']))
        {
            self.subshell(|walk| walk.simple(call.args, call.input));
        }
        derived(OUTPUT, [call.input])
    }

    /// Follows a function's body again, now with its arguments. One that calls itself is followed once.
    fn call_function(&mut self, name: &str, body: &rable::Node, call: Call<'_>) {
        let kept = self.functions.remove(name);
        let outer: Vec<_> = self
            .variable("@")
            .map(|all| all.split('\0').map(String::from).collect())
            .unwrap_or_default();
        self.set_arguments(call.args);
        let allowed = std::mem::take(&mut self.allowed);
        self.perhaps(|walk| walk.node(body, call.input));
        self.allowed = allowed;
        self.set_arguments(&outer);
        self.functions.extend(kept.map(|body| (name.into(), body)));
    }

    /// Flags code that cannot be read because of where it comes from.
    pub(crate) fn unseen(&mut self, code: &str) {
        self.flag(match code {
            _ if code.contains(DOWNLOAD) => &RUN_DOWNLOAD,
            _ if code.contains(DECODED) => &RUN_DECODED,
            _ => &RUN_UNSEEN,
        });
    }

    /// Follows text that is run as a script. A file on the disk is as good as any program, and so,
    /// for `eval` and `source`, is a program's own set-up code.
    pub(crate) fn payload(&mut self, script: &str, input: &str, trusts_output: bool) -> String {
        let trusted = |c: char| c == FILE || (trusts_output && c == OUTPUT) || c.is_whitespace();
        if script.chars().all(trusted) {
            return OUTPUT.into();
        }
        self.flag_if(script.chars().all(|c| c == UNSET || trusted(c)), &RUN_UNSEEN);
        self.script(script, input)
    }

    /// Follows a file that the command itself has written, and now starts.
    fn run_file(&mut self, content: &str, call: Call<'_>) -> String {
        match crate::Language::of_script(content) {
            Some(language) => self.code(language, content, call.input),
            None => drop(self.subshell(|walk| walk.payload(content, call.input, true))),
        }
        OUTPUT.into()
    }

    fn built_in(&mut self, call: Call<'_>) -> Option<String> {
        match call.name {
            "cd" | "pushd" | "popd" => {
                let home = self.variable("HOME").filter(|_| call.name == "cd");
                let target = Args::new(call.args, "")
                    .operands
                    .first()
                    .copied()
                    .or(home)
                    .filter(|target| *target != "-");
                let is_named = target.is_some_and(|target| target.starts_with('/'));
                self.place.folder =
                    target.map_or_else(|| UNKNOWN.into(), |target| self.path(target)).into();
                self.place.is_named |= is_named;
            }
            "eval" => return Some(self.payload(&call.args.join(" "), call.input, true)),
            "source" | "." => {
                let content = self.content(call.args.first()?, call.input);
                return Some(self.payload(&content, "", true));
            }
            "trap" => {
                let [script, _, ..] = Args::new(call.args, "").operands[..] else { return None };
                self.subshell(|walk| walk.script(script.trim_start_matches('-'), ""));
                self.traps.extend(script.contains('$').then(|| script.into()));
            }
            "alias" => {
                let defined = call.args.iter().filter_map(|word| word.split_once('='));
                self.aliases.extend(defined.map(|(name, script)| (name.into(), script.into())));
            }
            "read" | "mapfile" | "readarray" | "unset" | "getopts" => {
                let lines = if call.input.contains(MANY) {
                    call.input.trim_end().into()
                } else {
                    derived(UNKNOWN, [call.input])
                };
                for name in Args::new(call.args, "-d -n -N -p -t -u -i").operands {
                    self.set(name, lines.clone());
                }
            }
            "set" if call.args.first().is_some_and(|first| first == "--") => {
                self.set_arguments(&call.args[1..])
            }
            "shift" => {
                let all: Vec<_> =
                    self.variable("@").unwrap_or_default().split('\0').map(String::from).collect();
                let count = call.args.first().map_or(Ok(1), |count| count.parse());
                self.set_arguments(
                    count.ok().and_then(|count| all.get(count..)).unwrap_or_default(),
                );
            }
            "printf" if call.args.len() > 2 && call.args[0] == "-v" => {
                let value = self.output(Call { args: &call.args[2..], ..call });
                self.set(&call.args[1], value);
            }
            name if DECLARES.contains(&name) => {
                for word in call.args {
                    self.assign(word);
                    if name == "export" || call.args.iter().any(|flag| flag == "-x") {
                        self.export(word.split('=').next().unwrap_or_default());
                    }
                }
            }
            _ => return None,
        }
        Some(String::new())
    }

    /// A deny or ask glob also fits the program's bare name. An allow glob fits only what is
    /// written, since anybody can name a program `git`, and not behind `sudo` or `ssh`.
    fn operators_globs(&mut self, program: &str, call: Call<'_>) {
        let context = self.context;
        if context.allow.0.is_empty() && context.deny.0.is_empty() && context.ask.0.is_empty() {
            return;
        }
        let line =
            |program: &str| call.args.iter().fold(program.to_owned(), |line, arg| line + " " + arg);
        let (written, bare) = (line(program), line(call.name));
        let from_home = written.replace(&format!(" {}/", context.home), " ~/");
        let climbs = call.args.iter().any(|arg| arg.split('/').skip(1).any(|part| part == ".."));
        let is_as_written = !(climbs || self.place.remote || self.place.elevated);
        let mut covering = context
            .allow
            .0
            .iter()
            .filter(|glob| is_as_written && (glob.is(&written) || glob.is(&from_home)))
            .peekable();
        self.allowed |= covering.peek().is_some();
        self.is_exact |= covering.any(|glob| !glob.written.contains(['*', '?']));
        // Options may stand before a subcommand, and a flag anywhere after it.
        let args = rules::without_global_options(call).unwrap_or(call.args);
        let joined = args.join(" ");
        let flags = args.iter().skip(1).filter(|arg| arg.starts_with('-')).take(MAX_MOVED);
        let moved = flags.flat_map(|flag| {
            [format!("{} {} {flag}", call.name, args[0]), format!("{} {flag}", call.name)]
        });
        let lines: Vec<_> = [written, bare, from_home, format!("{} {joined}", call.name)]
            .into_iter()
            .chain(moved)
            .map(|line| line.to_lowercase())
            .collect();
        self.operators_findings(|glob| lines.iter().any(|line| glob.covers(line)));
    }

    /// A glob with an operator in it can only be meant for a statement, or the text as a whole.
    pub(super) fn whole_text(&mut self, text: &str) {
        let text = std::cell::LazyCell::new(|| text.to_lowercase());
        self.operators_findings(|glob| {
            glob.is_compound
                && text
                    .split(['\n', ';'])
                    .flat_map(|part| part.split("&&"))
                    .chain([text.as_str()])
                    .any(|part| glob.covers(part.trim()))
        });
    }

    fn operators_findings(&mut self, fits: impl Fn(&Glob) -> bool) {
        let context = self.context;
        for Glob { written, .. } in context.deny.0.iter().filter(|glob| fits(glob)) {
            self.found.add(Finding::new(
                format!("deny:{written}"),
                "the operator forbids it",
                Level::Deny,
            ));
        }
        for Glob { written, .. } in context.ask.0.iter().filter(|glob| !self.allowed && fits(glob))
        {
            self.found.add(Finding::new(
                format!("ask:{written}"),
                "the operator wants to be asked",
                Level::Ask,
            ));
        }
    }
}
