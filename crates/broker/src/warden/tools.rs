//! What the tools of each host do, by their names and arguments.

use std::path::Path;

use keyfold_guard::{Language, Subject};
use serde_json::Value;

/// A call that a model has made, in its host's own names.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ToolCall<'a> {
    /// The tool.
    pub tool: &'a str,
    /// Its arguments.
    pub input: &'a Value,
    /// The host's session.
    pub session: Option<&'a str>,
    /// Where it would run.
    pub folder: Option<&'a Path>,
    /// Whether its result is a stranger's words, to be wrapped. By default its name says.
    pub is_untrusted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Does {
    Shell,
    /// Runs a command in something that keyfold's redactor cannot be put in front of.
    Runs,
    Python,
    Reads,
    /// Reads, and in its own folder if it names none.
    Searches,
    Writes,
    Patches,
    Remembers,
    WritesSkill,
    Fetches,
}

/// Tools, what they do, and the arguments of which one says to what.
const TOOLS: &[(&str, Does, &str)] = &[
    ("Bash", Does::Shell, "command"),
    ("terminal Monitor PowerShell", Does::Runs, "command"),
    ("execute_code", Does::Python, "code"),
    ("Read read_file read_text_file read_media_file view_image", Does::Reads, "file_path path"),
    ("read_multiple_files", Does::Reads, "paths"),
    ("Grep search_files", Does::Searches, "path"),
    ("Write Edit MultiEdit write_file edit_file", Does::Writes, "file_path path"),
    ("NotebookEdit", Does::Writes, "notebook_path"),
    ("move_file", Does::Writes, "source destination"),
    ("apply_patch patch", Does::Patches, "command patch path"),
    ("memory", Does::Remembers, ""),
    ("skill_manage", Does::WritesSkill, ""),
    ("WebFetch web_extract browser_navigate", Does::Fetches, "url urls"),
];
/// The arguments that hold what is written.
const NEW_TEXT: &str = "content new_string new_source newText file_content";
/// How the names of tools start whose results are a stranger's words.
const UNTRUSTED: [&str; 7] =
    ["mcp_", "WebFetch", "WebSearch", "ReadMcpResource", "web_", "browser_", "x_search"];
const PATCH_FILES: [&str; 5] =
    ["Add File:", "Update File:", "Delete File:", "Move to:", "Move File:"];

/// One thing that a call would do.
pub(super) enum Act {
    Judged(Subject),
    Write {
        path: String,
        text: String,
    },
    /// Claude Code goes on following a file that it has edited, with no hook.
    Track(String),
    /// Shows lines from all beneath a folder, hidden files too.
    Search(String),
    Memory(String),
    Skill {
        path: String,
        text: String,
    },
    Fetch(String),
}

impl<'a> ToolCall<'a> {
    /// One of no session, where the broker works.
    pub fn new(tool: &'a str, input: &'a Value) -> Self {
        let is_untrusted = UNTRUSTED.iter().any(|start| tool.starts_with(start));
        Self { tool, input, session: None, folder: None, is_untrusted }
    }

    /// An MCP server's tool counts by its own name, if it has the arguments that go with that.
    fn row(&self) -> Option<(Does, &'static str)> {
        let served = self.tool.strip_prefix("mcp__").and_then(|rest| rest.rsplit("__").next());
        let is_named = |names: &str| names.split(' ').any(|one| one == served.unwrap_or(self.tool));
        let &(_, does, keys) = TOOLS.iter().find(|(names, ..)| is_named(names))?;
        let is_file_tool = matches!(does, Does::Reads | Does::Searches | Does::Writes);
        (served.is_none() || (is_file_tool && !self.given(keys).is_empty())).then_some((does, keys))
    }

    fn given(&self, keys: &str) -> Vec<&'a str> {
        let values = keys.split(' ').map(|key| &self.input[key]);
        let each =
            values.flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), |all| all));
        each.filter_map(Value::as_str).collect()
    }

    /// The command, if a POSIX shell of the host's would run it.
    pub fn shell_command(&self) -> Option<&'a str> {
        let is_shell = self.row().is_some_and(|(does, _)| does == Does::Shell);
        self.command().filter(|command| is_shell && !is_only_a_patch(command))
    }

    pub(super) fn command(&self) -> Option<&'a str> {
        self.row().filter(|(does, _)| matches!(does, Does::Shell | Does::Runs))?;
        self.input["command"].as_str()
    }

    /// The file whose text it shows.
    pub(super) fn file(&self) -> Option<&'a str> {
        self.row()
            .filter(|(does, _)| *does == Does::Reads)
            .and_then(|(_, keys)| self.given(keys).pop())
    }

    /// What it would do, or else the argument that it lacks.
    pub(super) fn acts(&self) -> Result<Vec<Act>, &'static str> {
        let Some((does, keys)) = self.row() else { return Ok(Vec::new()) };
        let (given, lacks) = (self.given(keys), keys.split(' ').next().unwrap_or_default());
        let is_optional = matches!(does, Does::Searches | Does::Remembers | Does::WritesSkill);
        if !self.input.is_object() || (given.is_empty() && !is_optional) {
            return Err(if lacks.is_empty() { "action" } else { lacks });
        }
        let texts = || {
            let mut texts = Vec::new();
            new_texts(self.input, &mut texts);
            texts
        };
        let write = |path: &str| Act::Write { path: path.into(), text: texts().join("\n") };
        let given = given.into_iter();
        Ok(match does {
            Does::Shell | Does::Runs => {
                let command = self.command().ok_or(lacks)?;
                let applies = ["apply_patch", "applypatch", "git apply", "patch -"]
                    .iter()
                    .any(|one| command.contains(one));
                let folder =
                    command.strip_prefix("cd ").and_then(|rest| Some(rest.split_once("&&")?.0));
                let folder = Path::new(folder.unwrap_or_default().trim().trim_matches(['"', '\'']));
                let patches = if applies { patched(command, folder) } else { Vec::new() };
                [Act::Judged(Subject::Script(command.into()))].into_iter().chain(patches).collect()
            }
            Does::Python => given
                .map(|code| Act::Judged(Subject::Code(Language::Python, code.into())))
                .collect(),
            Does::Reads | Does::Searches => {
                let shows = self.tool == "Grep" && self.input["output_mode"] == "content";
                let search =
                    shows.then(|| Act::Search(self.input["path"].as_str().unwrap_or(".").into()));
                given.map(|path| Act::Judged(Subject::Read(path.into()))).chain(search).collect()
            }
            Does::Writes => {
                let tracked = given.clone().filter(|_| ["Edit", "MultiEdit"].contains(&self.tool));
                given.map(write).chain(tracked.map(|path| Act::Track(path.into()))).collect()
            }
            Does::Patches => {
                let patches = self
                    .given("command patch")
                    .into_iter()
                    .flat_map(|patch| patched(patch, Path::new("")));
                self.given("path").into_iter().map(write).chain(patches).collect()
            }
            Does::Remembers => texts().into_iter().map(|text| Act::Memory(text.into())).collect(),
            Does::WritesSkill => {
                let path = self.input["file_path"].as_str().unwrap_or("SKILL.md");
                let skill = |text: &str| Act::Skill { path: path.into(), text: text.into() };
                texts().into_iter().map(skill).collect()
            }
            Does::Fetches => given.map(|url| Act::Fetch(url.into())).collect(),
        })
    }
}

impl std::fmt::Debug for ToolCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolCall").field("tool", &self.tool).finish_non_exhaustive()
    }
}

fn new_texts<'a>(input: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(NEW_TEXT.split(' ').filter_map(|key| input[key].as_str()));
    let lists = input.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_array());
    lists.flatten().for_each(|item| new_texts(item, texts));
}

/// Codex applies such a command itself, and starts no shell.
fn is_only_a_patch(command: &str) -> bool {
    let (first, rest) = command.trim().split_once('\n').unwrap_or_default();
    let call = first
        .split_once("&&")
        .filter(|(before, _)| before.starts_with("cd "))
        .map_or(first, |(_, call)| call);
    let Some((program, end)) = call.split_once("<<") else { return false };
    let end = end.trim().trim_matches(['"', '\'']);
    ["apply_patch", "applypatch"].contains(&program.trim())
        && !first.contains(['$', '`', ';', '|'])
        && rest
            .lines()
            .position(|line| line == end)
            .is_some_and(|at| at + 1 == rest.lines().count())
}

/// Each file of a patch in Codex's format or in Git's, with the lines that it gains.
fn patched(patch: &str, folder: &Path) -> Vec<Act> {
    let mut files: Vec<(&str, String)> = Vec::new();
    for line in patch.lines() {
        let heading = line.trim().strip_prefix("***").map(|rest| rest.split_whitespace().take(2));
        let heading = heading.map(|words| words.collect::<Vec<_>>().join(" ")).unwrap_or_default();
        if PATCH_FILES.iter().any(|start| heading.starts_with(start)) {
            let paths = line.split_once(':').unwrap_or_default().1.split("->");
            files.extend(paths.map(|path| (path.trim(), String::new())));
        } else if let Some(path) = line.strip_prefix("+++ b/") {
            files.push((path.trim(), String::new()));
        } else if let Some(((_, text), added)) = files.last_mut().zip(line.strip_prefix('+')) {
            text.extend([added, "\n"]);
        }
    }
    files
        .into_iter()
        .map(|(path, text)| Act::Write { path: folder.join(path).to_string_lossy().into(), text })
        .collect()
}
