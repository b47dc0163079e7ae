//! The calls that matter, and the values that they are given.

use std::collections::{HashMap, HashSet};

use super::{
    Language::{self, Awk, JavaScript, Perl, Python, Ruby},
    tokens::Token::{self, Name, Sign, Text},
};
use crate::{
    args::among,
    marks::{DECODED, DOWNLOAD, FILE, MANY, UNKNOWN, derived, is_known},
    rules::{catalogue::*, databases, files::delete, network},
    shell::Walk,
};

/// Separates the items of a list in a value.
const ITEM: char = '\0';
const TREE_DELETERS: &str = "rmtree rm_rf rm_r remove_dir remove_entry remove_entry_secure remove_tree rimraf rimrafSync removeSync emptyDirSync";
const SPAWNERS: &str = "system popen popen3 Popen check_call check_output getoutput getstatusoutput execSync execFile \
    execFileSync spawnSync execv execvp execl execlp shell_exec passthru capture2 capture3 create_subprocess_shell create_subprocess_exec";
const DOWNLOADERS: &str = "urlopen requests httpx fetch axios HTTP LWP URI";
const DECODERS: &str = "b64decode b32decode b85decode unhexlify fromhex decompress atob decode64 decode_base64 base64_decode rot13";
const TEMPORARIES: &str =
    "mkdtemp mkdtempSync TemporaryDirectory mktmpdir tempdir gettempdir tmpdir";
/// Names that only build a path or a string from what they are given.
const BUILDERS: &str = "os path pathlib Path Pathname File Dir new join resolve expanduser expand_path abspath str String \
    process shlex split list sys await strip";

struct Program<'w, 'a, 't> {
    walk: &'w mut Walk<'a>,
    language: Language,
    input: &'w str,
    values: HashMap<&'t str, String>,
    /// Every name and short string in it, such as those of the modules that it loads.
    mentions: HashSet<&'t str>,
    /// What `import a as b` and `{a: b} = require(...)` have renamed.
    aliases: HashMap<&'t str, &'t str>,
}

pub(super) fn follow(walk: &mut Walk<'_>, language: Language, tokens: &[Token<'_>], input: &str) {
    let mentions = tokens.iter().filter_map(|token| match token {
        Name(name) => Some(*name),
        Text(text) => Some(text.trim_start_matches("node:")),
        Sign(_) => None,
    });
    let mut program = Program {
        walk,
        language,
        input,
        values: HashMap::new(),
        mentions: mentions.collect(),
        aliases: HashMap::new(),
    };
    // A comprehension names its variable after using it.
    for run in tokens.windows(3) {
        if let [Name("for" | "const" | "let"), Name(name), Name("in" | "of")] = run {
            program.values.insert(name, format!("{UNKNOWN}{MANY}"));
        }
    }
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[..at], &tokens[at + 1..]);
        match (token, after) {
            (Name(name), [Name("as"), Name(alias), ..]) => {
                program.aliases.extend([(*alias, *name)])
            }
            (Name(name), [Sign('='), value @ ..])
                if !matches!(value, [Sign('=' | '>' | '~'), ..]) =>
            {
                program.assign(name, value)
            }
            (Name("delete_all" | "destroy_all"), _)
                if !receiver(before).contains(&Name("where")) =>
            {
                program.walk.flag(&SQL_ALL_ROWS)
            }
            (Name(name), _) => {
                program.call(program.aliases.get(name).copied().unwrap_or(name), before, after)
            }
            // awk's `print | "command"` and `"command" | getline`.
            (Sign('|'), [Text(command), ..])
            | (Text(command), [Sign('|'), Name("getline"), ..])
                if language == Awk && before.last() != Some(&Sign('|')) =>
            {
                program.walk.script(command, &UNKNOWN.to_string());
            }
            _ => {}
        }
    }
    let has = |names: &str| names.split(' ').any(|name| program.mentions.contains(name));
    let connected = has("socket Socket TCPSocket fsockopen")
        && has("connect TCPSocket fsockopen")
        && has("dup2 pty /bin/sh /bin/bash");
    let forks = tokens
        .windows(2)
        .any(|pair| matches!(pair, [Name("fork"), Name("while")] | [Name("while"), Name("fork")]))
        || tokens.windows(6).any(|run| {
            matches!(
                run,
                [Name("while"), Name("True" | "1"), Sign(':'), Name("os"), Sign('.'), Name("fork")]
            )
        });
    walk.flag_if(connected, &REVERSE_SHELL);
    walk.flag_if(forks, &FORK_BOMB);
}

/// The tokens up to the first one outside any brackets that `ends` picks, or a bracket that closes.
fn until<'t, 's>(tokens: &'t [Token<'s>], ends: impl Fn(&Token<'_>) -> bool) -> &'t [Token<'s>] {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(matches!(token, Sign('(' | '[' | '{')))
            - i32::from(matches!(token, Sign(')' | ']' | '}')));
        depth < 0 || (depth == 0 && ends(token))
    });
    &tokens[..end.unwrap_or(tokens.len())]
}

fn ends_statement(token: &Token<'_>) -> bool {
    matches!(token, Sign(';' | '\n') | Name("if" | "unless" | "or" | "for"))
}

/// The pieces between the commas.
fn items<'t, 's>(mut tokens: &'t [Token<'s>]) -> Vec<&'t [Token<'s>]> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let item = until(tokens, |token| *token == Sign(','));
        tokens = tokens.get(item.len() + 1..).unwrap_or_default();
        items.push(&item[item.iter().take_while(|token| **token == Sign('\n')).count()..]);
    }
    items.retain(|item| !item.is_empty());
    items
}

/// What a method is called on: the names, dots and brackets before it.
fn receiver<'t, 's>(before: &'t [Token<'s>]) -> &'t [Token<'s>] {
    let ([rest @ .., Sign('.')] | [rest @ .., Sign(':'), Sign(':')]) = before else { return &[] };
    let (mut depth, mut joined) = (0, true);
    let len = rest.iter().rev().take(64).take_while(|token| {
        let inside = depth > 0;
        depth += i32::from(matches!(token, Sign(')' | ']')))
            - i32::from(matches!(token, Sign('(' | '[')));
        let continues = inside
            || matches!(token, Sign('.' | ')' | ']'))
            || (joined && matches!(token, Name(_)));
        joined = matches!(token, Sign(_));
        continues
    });
    &rest[rest.len() - len.count()..]
}

impl<'t> Program<'_, '_, 't> {
    fn assign(&mut self, name: &'t str, value: &'t [Token<'t>]) {
        let tokens = until(value, |token| ends_statement(token) || *token == Sign(','));
        if let [.., Sign('.'), Name(function)] = tokens {
            self.aliases.insert(name, function);
        }
        let value = match self.value(tokens) {
            // It may be set in a branch that is not taken.
            value if self.values.get(name).is_some_and(|old| *old != value) => {
                derived(UNKNOWN, [&*value])
            }
            value => value,
        };
        self.values.insert(name, value);
    }

    /// What an expression comes to, as far as strings, paths and lists go.
    fn value(&mut self, tokens: &[Token<'_>]) -> String {
        if !self.walk.spend(tokens.len()) {
            return UNKNOWN.into();
        }
        if let [Sign('[' | '('), inside @ .., Sign(']' | ')')] = tokens
            && until(inside, |_| false).len() == inside.len()
        {
            let words: Vec<_> = items(inside).into_iter().map(|item| self.flat(item)).collect();
            return words.join(&ITEM.to_string());
        }
        self.flat(tokens)
    }

    fn flat(&mut self, tokens: &[Token<'_>]) -> String {
        let (mut value, mut rest) = (String::new(), tokens);
        while let Some(token) = rest.split_off_first() {
            match token {
                Text(text) if text == "base64" => value.push(DECODED),
                Text(text) => {
                    value += &text.replace("%s", "{}").replace("{}", &UNKNOWN.to_string())
                }
                Sign(',' | '/') => value.push('/'),
                // What fills the gaps in a format is already marked in it.
                Sign('%') | Name("format") => break,
                Sign(mark) if crate::marks::is_mark(*mark) => value.push(*mark),
                Sign(_) => {}
                Name("environ" | "getenv" | "env" | "ENV" | "$ENV") => {
                    let named = rest.iter().take(4).position(|token| {
                        matches!(token, Text(_)) || matches!(token, Name(name) if *name != "get")
                    });
                    let name = named.map(|at| {
                        if let Text(name) = &rest[at] {
                            &**name
                        } else if let Name(name) = rest[at] {
                            name
                        } else {
                            ""
                        }
                    });
                    match name.and_then(|name| self.walk.variable(name)) {
                        Some(known) => value += known,
                        None => value.push(UNKNOWN),
                    }
                    rest = &rest[named.map_or(0, |at| at + 1)..];
                }
                Name("home" | "homedir") => value += &self.walk.context.home,
                Name("executable" | "execPath") => {
                    value += if self.language == Python { "python3" } else { "node" }
                }
                Name("stdin" | "STDIN") => value += self.input,
                Name("tempfile") => {}
                // The module's name is no part of the value.
                Name("require" | "__import__" | "import_module")
                    if let [Sign('('), Text(module), Sign(')'), after @ ..] = rest =>
                {
                    value.extend(
                        among(module, "urllib.request requests https http").then_some(DOWNLOAD),
                    );
                    rest = after;
                }
                Name(name) if let Some(known) = self.values.get(name) => value += known,
                Name(name) if among(name, TEMPORARIES) => value = "/tmp/tmp.XXXXXXXXXX".into(),
                Name(name) if among(name, DOWNLOADERS) => value.push(DOWNLOAD),
                Name(name) if among(name, DECODERS) => value.push(DECODED),
                Name("open" | "read_text" | "readFileSync") => return FILE.into(),
                Name(name)
                    if among(name, BUILDERS)
                        && matches!(rest, [Sign('.' | '(' | ':') | Name(_), ..]) => {}
                Name(_) => value.push(UNKNOWN),
            }
            if !self.walk.spend(0) || value.len() > crate::MAX_BYTES {
                return UNKNOWN.into();
            }
        }
        self.walk.spend(value.len());
        match value.strip_prefix('~') {
            Some(rest) => self.walk.context.home.clone() + rest,
            None => value,
        }
    }

    fn call(&mut self, name: &str, before: &[Token<'_>], after: &[Token<'_>]) {
        let bare = matches!(self.language, Perl | Ruby) && matches!(after, [Text(_) | Name(_), ..]);
        let defined = matches!(before.last(), Some(Name("def" | "function" | "sub")));
        if defined || !(bare || after.first() == Some(&Sign('('))) || !self.walk.spend(0) {
            return;
        }
        self.walk.note(name);
        let target = receiver(before);
        let on = |names: &str| {
            target.iter().any(|token| match token {
                Name(name) => among(self.aliases.get(name).unwrap_or(name), names),
                Text(module) => among(module.trim_start_matches("node:"), names),
                Sign(_) => false,
            })
        };
        let loads = |module: &str| self.mentions.contains(module);
        let plain = target.is_empty() && before.last() != Some(&Sign('.'));
        let kind = match name {
            _ if among(name, TREE_DELETERS) => Kind::Delete(true),
            "rm" | "rmSync" | "rmdir" | "rmdirSync" if self.language == JavaScript => {
                Kind::DeleteAsTold
            }
            "unlink" | "unlinkSync" => Kind::Delete(false),
            "remove" | "delete" | "rm" | "rm_f" if on("os File FileUtils Deno") => {
                Kind::DeleteAsTold
            }
            _ if among(name, SPAWNERS) && !on("platform") => Kind::Spawn,
            "run" | "call"
                if on("subprocess") || (plain && loads("subprocess") && !loads("def")) =>
            {
                Kind::Spawn
            }
            "exec" | "eval" | "Function" | "instance_eval"
                if plain && (name != "exec" || self.language == Python) =>
            {
                Kind::Evaluate
            }
            "exec" | "spawn"
                if plain || on("child_process cp childProcess Kernel Process Bun pty") =>
            {
                Kind::Spawn
            }
            "open" | "openSync" | "fopen" if !on("webbrowser") => Kind::Open,
            "write_text" | "write_bytes" | "touch" => Kind::Write,
            "writeFile" | "writeFileSync" | "appendFile" | "appendFileSync"
            | "createWriteStream" | "file_put_contents" => Kind::Write,
            "write" | "read" if on("File IO") => {
                if name == "write" {
                    Kind::Write
                } else {
                    Kind::Read
                }
            }
            "read_text" | "read_bytes" | "readFile" | "readFileSync" | "file_get_contents" => {
                Kind::Read
            }
            "copy" | "copy2" | "copyfile" | "copytree" | "cp" | "copyFileSync"
                if on("shutil fs FileUtils") =>
            {
                Kind::Like("cp")
            }
            "move" | "rename" | "renameSync" | "replace" | "mv"
                if on("shutil os fs File FileUtils") && !on("environ") =>
            {
                Kind::Like("mv")
            }
            "execute" | "executescript" | "executemany" | "query" | "exec" | "do" | "raw"
            | "run" => Kind::Sql,
            "dropDatabase" | "drop_database" | "drop_all" => return self.walk.flag(&SQL_DROP),
            _ if loads("boto3")
                && ["delete", "terminate"].iter().any(|verb| name.starts_with(verb)) =>
            {
                return self.walk.flag(&CLOUD);
            }
            "delete" if on("objects") && !on("filter get exclude") => {
                return self.walk.flag(&SQL_ALL_ROWS);
            }
            "drop" if on("db") => return self.walk.flag(&SQL_DROP),
            "flushall" | "flushdb" | "flushAll" => return self.walk.flag(&SQL_TRUNCATE),
            "deleteMany" | "delete_many" => {
                return self.walk.flag_if(
                    matches!(after, [_, Sign('{'), Sign('}'), ..] | [_, Sign(')'), ..]),
                    &SQL_ALL_ROWS,
                );
            }
            "kill" => {
                return self.walk.flag_if(
                    matches!(after, [Sign('('), Sign('-'), Name("1"), Sign(','), ..]),
                    &KILL_ALL,
                );
            }
            "urlopen" | "fetch" | "get" | "post" | "put" | "Request"
                if plain || on("requests httpx axios urllib http https") =>
            {
                Kind::Connect
            }
            _ => return,
        };
        let arguments =
            if bare { until(after, ends_statement) } else { until(&after[1..], |_| false) };
        if self.walk.spend(arguments.len()) {
            // Python's `Path(...).unlink()` acts on what it is called on.
            let on_path = self.language == Python
                && among(name, "unlink write_text write_bytes touch read_text read_bytes open")
                && !plain
                && !on_module(target);
            self.act(kind, arguments, on_path.then_some(target));
        }
    }

    fn act(&mut self, kind: Kind, arguments: &[Token<'_>], target: Option<&[Token<'_>]>) {
        let is_option = |item: &&[Token<'_>]| {
            matches!(item, [Name(_), Sign('=' | ':'), ..] | [Sign('{'), ..])
                && !matches!(item, [Name("args" | "path" | "mode"), ..])
        };
        let positional = target.into_iter().chain(items(arguments)).filter(|item| !is_option(item));
        let positional: Vec<_> = positional
            .map(|item| if let [Name(_), Sign('='), value @ ..] = item { value } else { item })
            .collect();
        let values: Vec<_> = positional.into_iter().map(|item| self.value(item)).collect();
        let Some(first) = values.first() else { return };
        let (walk, language) = (&mut *self.walk, self.language);
        match kind {
            Kind::Delete(recursive) => {
                first.split(ITEM).for_each(|path| delete(walk, path, recursive))
            }
            Kind::DeleteAsTold => delete(walk, first, arguments.contains(&Name("recursive"))),
            Kind::Spawn if values.len() == 1 && !first.contains(ITEM) => {
                drop(walk.subshell(|walk| walk.script(first, "")))
            }
            // What follows a command line is a callback or a mode.
            Kind::Spawn if !first.contains(ITEM) && first.contains(' ') => {
                drop(walk.subshell(|walk| walk.script(first, "")))
            }
            Kind::Spawn => {
                let mut words: Vec<String> =
                    values.iter().flat_map(|value| value.split(ITEM)).map(Into::into).collect();
                words.dedup_by(|second, program| crate::paths::name(program) == second);
                walk.subshell(|walk| walk.simple(&words, ""));
            }
            Kind::Evaluate if is_known(first) => walk.code(language, first, self.input),
            Kind::Evaluate if first.contains([DOWNLOAD, DECODED]) => walk.unseen(first),
            Kind::Evaluate => {}
            Kind::Open if language == Perl => {
                let (mode, path) = (
                    values.get(1).map_or("", |mode| mode.trim_start()),
                    values.last().map_or("", |path| path.trim_start_matches(['<', '>', '+', ' '])),
                );
                if mode.starts_with(['>', '+']) { walk.write(path) } else { drop(walk.read(path)) }
            }
            Kind::Open
                if values
                    .get(1)
                    .is_some_and(|mode| mode.len() < 4 && mode.contains(['w', 'a', 'x', '+'])) =>
            {
                walk.write(first)
            }
            Kind::Write => walk.write(first),
            Kind::Open | Kind::Read => drop(walk.read(first)),
            Kind::Like(program) => {
                drop(walk.simple(&[&[program.into()], &values[..values.len().min(2)]].concat(), ""))
            }
            Kind::Sql => databases::sql(walk, first),
            Kind::Connect => {
                network::host(walk, first, false);
                let whole = arguments
                    .windows(2)
                    .any(|pair| matches!(pair, [Name("environ" | "env"), Sign(')' | ',' | '}')]))
                    || arguments.last() == Some(&Name("environ"));
                walk.flag_if(whole, &UPLOAD_SECRET);
            }
        }
    }
}

fn on_module(target: &[Token<'_>]) -> bool {
    matches!(target, [Name("os" | "io" | "gzip" | "codecs" | "tarfile" | "Image")])
}

#[derive(Clone, Copy)]
enum Kind {
    /// Whether with all that is in it.
    Delete(bool),
    /// With all that is in it, if an option says `recursive`.
    DeleteAsTold,
    Spawn,
    Evaluate,
    Open,
    Read,
    Write,
    /// As the program of this name does.
    Like(&'static str),
    Sql,
    Connect,
}
