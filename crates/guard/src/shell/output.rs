//! What a program prints, and what the files that it touches hold.

use super::{Call, Walk};
use crate::{
    args::{Args, among},
    marks::{DECODED, DOWNLOAD, FILE, OUTPUT, PIDS, SECRET, UNKNOWN, derived, is_known},
    rules::{self, catalogue::WRITE_PROJECT_CONFIG},
};

const MAX_WRITES: usize = 64;

impl Walk<'_> {
    /// Judges reading a file, and returns what it holds.
    pub(crate) fn read(&mut self, word: &str) -> String {
        let path = self.path(word);
        self.found.dumps_environment |= crate::env_dump::is_variables_file(&path);
        let against = |path: &str| self.context.against_reading(path);
        match against(&path).or_else(|| against(&self.linked(word)?)) {
            Some(rule) => {
                self.flag(rule);
                SECRET.into()
            }
            None if path.starts_with("/dev/tcp/") => DOWNLOAD.into(),
            None => self.content(word, ""),
        }
    }

    /// Judges changing a file.
    pub(crate) fn write(&mut self, word: &str) {
        let path = self.path(word);
        let against = |path: &str| self.context.against_writing(path);
        let rules = [against(&path), self.linked(word).and_then(|real| against(&real))];
        rules.into_iter().flatten().for_each(|rule| self.flag(rule));
        self.flag_if(
            path.ends_with("/config.yaml")
                && rules[0].is_none()
                && !self.context.is_temporary(&path),
            &WRITE_PROJECT_CONFIG,
        );
        if is_known(&path) && !self.place.remote && self.found.writes.len() < MAX_WRITES {
            self.found.writes.push(path);
        }
    }

    /// What the command itself has put in a file.
    pub(super) fn written(&mut self, word: &str) -> Option<String> {
        let content = self.files.get(&(!self.files.is_empty()).then(|| self.path(word))?)?.clone();
        self.spend(content.len()).then_some(content)
    }

    /// What a file holds, for a program whose own input is `input`.
    pub(crate) fn content(&mut self, word: &str, input: &str) -> String {
        match word {
            "-" | "/dev/stdin" | "/dev/fd/0" => input.into(),
            "/dev/null" => String::new(),
            _ => self.written(word).unwrap_or_else(|| FILE.into()),
        }
    }

    pub(crate) fn fill(&mut self, word: &str, content: String, appends: bool) {
        let held = self.files.entry(self.path(word)).or_default();
        if appends { *held += &content } else { *held = content }
    }

    /// The name under which a process substitution's output can be read.
    pub(super) fn pipe_file(&mut self, output: String) -> String {
        let name = format!("/dev/fd/{}", 63 + self.files.len());
        self.fill(&name, output, false);
        name
    }

    pub(super) fn output(&mut self, call: Call<'_>) -> String {
        let Call { name, args, input } = call;
        let files = rules::files::read_by(call)
            .into_iter()
            .map(|file| if file == "-" { input.into() } else { self.read(file) });
        let files: Vec<String> = files.collect();
        let from =
            |mark| derived(mark, files.iter().chain(args).map(|text| &**text).chain([input]));
        let has = |flags| Args::new(args, "").has(flags);
        match name {
            "echo" => {
                let flags = args.iter().take_while(|arg| among(arg, "-n -e -E -ne -en")).count();
                let text = args[flags..].join(" ") + "\n";
                if flags > 0 { unescape(&text) } else { text }
            }
            "printf" => printf(args.strip_prefix(&["--".into()]).unwrap_or(args)),
            "cat" | "tee" | "pv" if files.is_empty() => input.into(),
            "cat" => files.concat(),
            "pwd" => self.place.folder.to_string(),
            "which" | "command" | "type" => args.last().cloned().unwrap_or_default(),
            "mktemp"
                if has("-p --tmpdir")
                    || args.iter().any(|arg| arg.contains('/') && !arg.starts_with("/tmp/")) =>
            {
                UNKNOWN.into()
            }
            "mktemp" => "/tmp/tmp.XXXXXXXXXX".into(),
            "realpath" | "readlink" if args.last().is_some_and(|last| is_known(last)) => {
                self.path(&args[args.len() - 1])
            }
            "true" | "false" | ":" | "test" | "[" | "exit" | "return" | "sleep" | "set"
                if name != "set" || !args.is_empty() =>
            {
                String::new()
            }
            "pgrep" | "pidof" => PIDS.into(),
            "find" => rules::find::found(args),
            "env" | "printenv" | "set" if args.is_empty() => SECRET.into(),
            "base64" | "base32" | "basenc" if has("-d -D --decode") => from(DECODED),
            "xxd" if args.iter().any(|arg| arg.starts_with("-r") || arg == "-pr") => from(DECODED),
            "openssl" if args.iter().any(|arg| arg == "-d") => from(DECODED),
            "gunzip" | "zcat" | "bunzip2" | "bzcat" | "xzcat" | "uudecode" | "rev" | "tr" => {
                from(DECODED)
            }
            "gzip" | "bzip2" | "xz" | "zstd" | "gpg" if has("-d --decompress --decrypt") => {
                from(DECODED)
            }
            _ if among(name, rules::network::FETCHERS) => DOWNLOAD.into(),
            // Text that we know, rewritten in a way that we do not.
            _ if !input.is_empty() && is_known(input) => from(DECODED),
            _ => from(OUTPUT),
        }
    }
}

/// `\n`, `\t`, `\xHH` and `\NNN`.
pub(crate) fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let (skip, radix, most) = if after.starts_with('x') {
            (1, 16, 2)
        } else {
            (0, 8, 3 + usize::from(after.starts_with('0')))
        };
        let digits = after[skip..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (decoded, used) = match after.chars().next() {
            _ if digits > 0 => (
                u8::from_str_radix(&after[skip..skip + digits], radix).map_or(UNKNOWN, char::from),
                skip + digits,
            ),
            Some('n') => ('\n', 1),
            Some('t') => ('\t', 1),
            Some(c @ ('\\' | '\'' | '"')) => (c, 1),
            _ => ('\\', 0),
        };
        plain.push(decoded);
        rest = &after[used..];
    }
    plain + rest
}

fn printf(args: &[String]) -> String {
    let Some((format, mut values)) = args.split_first() else { return String::new() };
    let (format, mut text) = (unescape(format), String::new());
    // The format is used again for each further value, so its length is counted each time.
    while text.len() <= crate::MAX_BYTES {
        let (left, mut pieces) = (values.len(), format.split('%'));
        text.extend(pieces.next());
        for piece in pieces {
            let Some(at) = piece.find(|c: char| c.is_ascii_alphabetic()) else {
                text.extend(["%", piece]);
                continue;
            };
            text.extend(values.split_off_first().map(|value| {
                if piece[at..].starts_with('b') { unescape(value) } else { value.clone() }
            }));
            text.push_str(&piece[at + 1..]);
        }
        if values.is_empty() || values.len() == left {
            return text;
        }
    }
    UNKNOWN.into()
}
