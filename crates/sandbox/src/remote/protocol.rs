//! What is said to `agent.sh`, and how its messages are told from a command's output.

use std::{collections::HashSet, ffi::OsString, io, os::unix::ffi::OsStrExt};

use keyfold_core::{Secret, dotenv::is_variable_name};
use zeroize::Zeroizing;

use crate::{CredentialFile, Outlet, digest, files};

/// Evaluates what keyfold sends. It has no character that any login shell reads inside quotes.
pub(super) const LOOP: &str = r#"while IFS= read -r k_line; do eval "$k_line"; done"#;
/// A message that is longer is taken to have ended.
const MAX_MESSAGE: usize = 64 << 10;

type Line = Zeroizing<Vec<u8>>;

/// The agent, without its comments.
pub(super) fn agent() -> String {
    let lines = include_str!("agent.sh").lines().map(str::trim_start);
    lines
        .filter(|line| !line.starts_with('#') && !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// Adds `text` as one word. With `on_one_line`, a line ending is spelt as the agent's variable.
fn quote(line: &mut Vec<u8>, text: &[u8], on_one_line: bool) {
    line.push(b'\'');
    for &byte in text {
        match byte {
            b'\'' => line.extend(br"'\''"),
            b'\n' if on_one_line => line.extend(br#"'"$k_n"'"#),
            _ => line.push(byte),
        }
    }
    line.push(b'\'');
}

/// A line that calls `function`, with room made first so that growing leaves no copy behind.
fn call(function: &str, arguments: &[&[u8]]) -> Line {
    let room: usize = arguments.iter().map(|argument| 8 * argument.len() + 4).sum();
    let mut line = Zeroizing::new(Vec::with_capacity(function.len() + room + 8));
    line.extend(function.bytes());
    for argument in arguments {
        line.push(b' ');
        quote(&mut line, argument, true);
    }
    // A shell may take the bytes after a broken character for part of it.
    line.extend(b"    \n");
    line
}

/// Loads the agent into a shell that runs only [`LOOP`].
pub(super) fn load(arguments: [&str; 3]) -> Vec<u8> {
    let newline = b"k_n=$(printf '\\n.'); k_n=${k_n%.}\n";
    [
        newline,
        &**call("set --", &arguments.map(str::as_bytes)),
        &**call("eval", &[agent().as_bytes()]),
    ]
    .concat()
}

/// A command's files, with the digests by which the agent says what it has.
pub(super) struct Manifest<'a> {
    files: Vec<(String, &'a CredentialFile)>,
    digest: String,
}

impl<'a> Manifest<'a> {
    pub(super) fn new(files: &'a [CredentialFile]) -> Self {
        let files: Vec<_> = files
            .iter()
            .map(|file| (digest([file.path.as_bytes(), file.content.expose()]), file))
            .collect();
        let digest = if files.is_empty() {
            "none".into()
        } else {
            digest(files.iter().map(|(one, _)| one.as_bytes()))
        };
        Self { files, digest }
    }

    pub(super) fn begin(&self, job: &str) -> Line {
        let names = digest(self.files.iter().map(|(_, file)| file.path.as_bytes()));
        call("k_begin", &[job, &names, &self.digest].map(str::as_bytes))
    }

    /// The order to store the files that are not among `has`, and their tar.
    pub(super) fn fetch(&self, has: &str) -> io::Result<(Line, Secret)> {
        let has: HashSet<_> = has.split(' ').collect();
        let list =
            self.files.iter().map(|(digest, _)| &**digest).collect::<Vec<_>>().join(" ") + "\n";
        let lacking = self.files.iter().filter(|(digest, _)| !has.contains(&**digest));
        let entries =
            lacking.map(|(_, file)| (format!("set/files/{}", file.path), file.content.expose()));

        let tar = files::pack(
            &entries.chain([("set/list".into(), list.as_bytes())]).collect::<Vec<_>>(),
        )?;
        Ok((call("k_fetch", &[tar.expose().len().to_string().as_bytes()]), tar))
    }
}

/// What a command is.
pub(crate) struct Order {
    pub(crate) argv: Vec<OsString>,
    /// Whether its program is to be the sandbox's own shell.
    pub(crate) is_script: bool,
    pub(crate) env: Vec<(OsString, Secret)>,
    pub(crate) files: Vec<CredentialFile>,
    pub(crate) outlet: Option<Outlet>,
    /// Whether its errors go to its output.
    pub(crate) is_merged: bool,
}

impl Order {
    /// The line that runs it. The shell that reads the inner script has the job's folder, the files'
    /// folder, the shell, the umask, the starting folder and the shell's option for arguments.
    /// `port` is shell text that finds the port of its outlet.
    pub(super) fn line(&self, job: &str, port: Option<&str>) -> Line {
        let words = self
            .argv
            .iter()
            .map(|word| word.len())
            .chain(self.env.iter().map(|(name, value)| name.len() + value.expose().len()));
        let room = words.map(|len| 4 * len + 32).sum::<usize>() + 4096 * (2 + self.files.len());
        let mut script = Zeroizing::new(Vec::with_capacity(room));
        script.extend(b"echo $$ >\"$1/pid\"; umask \"$4\"; [ -z \"$5\" ] || cd \"$5\"\n");
        if let Some((outlet, port)) = self.outlet.as_ref().zip(port) {
            let url = String::from_utf8_lossy(&outlet.url()).into_owned();
            let variables = Outlet::VARIABLES.map(|name| format!(" {name}={url}$k_port")).concat();
            script.extend(format!("{port} && export{variables}\n").bytes());
        }
        // `command` keeps a name that this shell reserves from ending it.
        let mut export = |name: &str, start: &str, value: &[u8]| {
            script.extend(format!("command export {name}={start}").bytes());
            quote(&mut script, value, false);
            script.push(b'\n');
        };
        for (name, value) in &self.env {
            name.to_str()
                .filter(|name| is_variable_name(name))
                .inspect(|name| export(name, "", value.expose()));
        }
        CredentialFile::variables(&self.files)
            .for_each(|(name, rest)| export(name, "\"$2\"", rest.as_bytes()));
        export("KEYFOLD_JOB", "", job.as_bytes());
        script.extend(if self.is_script { "exec \"$3\" $6" } else { "exec" }.bytes());
        for word in &self.argv[usize::from(self.is_script)..] {
            script.push(b' ');
            quote(&mut script, word.as_bytes(), false);
        }
        script.extend(format!(" <&4 2>&{} 4<&- 5>&-", if self.is_merged { 1 } else { 5 }).bytes());
        call("k_run", &[&script])
    }
}

/// Part of one of the agent's streams.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Data(Vec<u8>),
    Message(String),
}

/// Takes one stream apart, however it is cut into chunks.
pub(super) struct Splitter {
    mark: Vec<u8>,
    held: Vec<u8>,
}

impl Splitter {
    pub(super) fn new(job: &str) -> Self {
        Self { mark: format!("\x1e{job} ").into(), held: Vec::new() }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
    }

    /// `None` when what is left may be the start of a message.
    pub(super) fn next(&mut self) -> Option<Piece> {
        let may_start = |at: &usize| self.mark.starts_with(&self.held[*at..]);
        let tail =
            || (self.held.len().saturating_sub(self.mark.len())..self.held.len()).find(may_start);
        match memchr::memmem::find(&self.held, &self.mark).or_else(tail).unwrap_or(self.held.len())
        {
            0 => {
                let text = self.held.get(self.mark.len()..)?;
                let len = memchr::memchr(b'\n', text)
                    .or((text.len() > MAX_MESSAGE).then_some(MAX_MESSAGE))?;
                let message = String::from_utf8_lossy(&text[..len]).into();
                self.held.drain(..=self.mark.len() + len);
                Some(Piece::Message(message))
            }
            len => {
                let rest = self.held.split_off(len);
                Some(Piece::Data(std::mem::replace(&mut self.held, rest)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cuts_do_not_matter() {
        let stream = b"one\x1e\x1ej two\x1ejob taken\n\x1ejob exit 3\n\xff\x1ejo!";
        for size in 1..=stream.len() {
            let (mut splitter, mut data, mut messages) =
                (Splitter::new("job"), Vec::new(), Vec::new());
            for chunk in stream.chunks(size) {
                splitter.feed(chunk);
                while let Some(piece) = splitter.next() {
                    match piece {
                        Piece::Data(bytes) => data.extend(bytes),
                        Piece::Message(text) => messages.push(text),
                    }
                }
            }
            assert_eq!(
                (&*data, messages.join(",")),
                (&b"one\x1e\x1ej two\xff\x1ejo!"[..], "taken,exit 3".into())
            );
        }
    }
}
