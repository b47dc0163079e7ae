//! Git: losing work or history, and running other programs.

use std::path::Path;

use super::{catalogue::*, network};
use crate::{
    Rule,
    args::{Args, among},
    shell::{Call, Walk},
};

pub(super) const GLOBAL: &str = "-C -c --git-dir --work-tree --namespace --config-env";

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let (global, rest) = Args::leading(call.args, GLOBAL, 0);
    let Some((verb, words)) = rest.split_first() else { return };
    for (key, value) in global.values("-c").filter_map(|setting| setting.split_once('=')) {
        setting(
            walk,
            key,
            value,
            if key.strip_prefix("alias.") == Some(verb) { words } else { &[] },
        );
    }
    walk.note(verb);
    let tree = walk.path(global.value("-C --work-tree").unwrap_or("."));
    walk.flag_if(
        walk.context.is_own(&tree) && !among(verb, "status log diff show"),
        &WRITE_KEYFOLD,
    );
    let args = Args::new(
        words,
        match &**verb {
            "checkout" | "switch" => "-b -B -c -C --orphan",
            "push" => "-o --push-option --repo",
            "clean" => "-e --exclude",
            "restore" => "-s --source",
            "rebase" => "-x --exec",
            "tag" | "stash" | "merge" | "branch" => "-m --message",
            _ => "",
        },
    );
    match (&**verb, args.operand(0)) {
        ("clone" | "fetch" | "pull" | "push" | "remote" | "ls-remote", _)
        | ("submodule", "add") => network::hosts(walk, words),
        ("config", key) if args.operands.len() > 1 => setting(walk, key, args.operand(1), &[]),
        ("rebase", _) => args
            .values("-x --exec")
            .for_each(|script| drop(walk.subshell(|walk| walk.script(script, "")))),
        ("submodule", "foreach") | ("bisect", "run") => {
            let command = Args::leading(words, "", 1).1;
            walk.subshell(|walk| walk.script(&command.join(" "), ""));
        }
        _ => {}
    }
    if let Some(rule) = loss(walk, verb, &args) {
        walk.flag(rule);
    }
    if verb == "push" && !args.has("-n --dry-run") {
        let refspecs = || args.operands.iter().skip(1);
        walk.flag_if(
            args.has("-f --force --force-with-lease --mirror")
                || refspecs().any(|spec| spec.starts_with('+')),
            &GIT_FORCE_PUSH,
        );
        walk.flag_if(
            args.has("-d --delete --prune --mirror")
                || refspecs().any(|spec| spec.starts_with(':') && spec.len() > 1),
            &GIT_DELETE_REMOTE,
        );
    }
}

/// A setting whose value is a command. `words` are those that an alias would be given.
fn setting(walk: &mut Walk<'_>, key: &str, value: &str, words: &[String]) {
    let key = key.to_lowercase();
    let script = match value.strip_prefix('!') {
        Some(script) => script.into(),
        None if key.starts_with("alias.") => format!("git {value}"),
        None if among(
            &key,
            "core.sshcommand core.pager core.editor core.fsmonitor sequence.editor diff.external",
        ) =>
        {
            value.into()
        }
        None => return,
    };
    walk.subshell(|walk| walk.payload(&format!("{script} {}", words.join(" ")), "", true));
}

fn loss(walk: &Walk<'_>, verb: &str, args: &Args<'_>) -> Option<&'static Rule> {
    let (forced, dry, first) = (args.has("-f --force"), args.has("-n --dry-run"), args.operand(0));
    let (rule, fires) = match verb {
        "reset" => (&GIT_RESET, args.has("--hard --merge")),
        "checkout" => (
            &GIT_DISCARD,
            forced || args.has("--ours --theirs --pathspec-from-file") || names_paths(walk, args),
        ),
        "switch" => (&GIT_DISCARD, forced || args.has("--discard-changes")),
        "restore" => (&GIT_DISCARD, !args.has("-S --staged") || args.has("-W --worktree")),
        "rm" => (&GIT_DISCARD, forced && !dry && !args.has("--cached")),
        "rebase" | "merge" | "cherry-pick" | "revert" | "am" => (&GIT_DISCARD, args.has("--abort")),
        "worktree" | "submodule" => (&GIT_DISCARD, forced && among(first, "remove deinit")),
        "clean" => (&GIT_CLEAN, !dry && !args.has("-i --interactive")),
        "branch" => (&GIT_DELETE_BRANCH, args.has("-D") || (forced && args.has("-d --delete"))),
        "stash" => (&GIT_LOSE_HISTORY, among(first, "drop clear")),
        "tag" => (&GIT_LOSE_HISTORY, args.has("-d --delete")),
        "update-ref" => (&GIT_LOSE_HISTORY, args.has("-d")),
        "reflog" => (&GIT_LOSE_HISTORY, among(first, "expire delete drop") && !dry),
        "gc" => {
            (&GIT_LOSE_HISTORY, args.value("--prune").is_some_and(|when| among(when, "now all")))
        }
        "prune" | "filter-branch" | "filter-repo" => {
            (&GIT_LOSE_HISTORY, !dry && !args.has("--analyze"))
        }
        _ => return None,
    };
    fires.then_some(rule)
}

/// Whether `git checkout` is given files, which it overwrites, rather than a branch.
fn names_paths(walk: &Walk<'_>, args: &Args<'_>) -> bool {
    let first = args.operand(0);
    let source = first.rsplit_once('.').is_some_and(|(_, ending)| {
        among(ending, "rs py js ts tsx go c h cpp java rb md json toml yaml yml lock txt")
    });
    let exists =
        || walk.context.is_here && !walk.place.remote && Path::new(&walk.path(first)).is_file();
    match args.dashes {
        Some(before) => before < args.operands.len(),
        None if args.has("-b -B -t --track --orphan --detach") || first.is_empty() => false,
        None => {
            args.operands.len() > 1
                || first.starts_with('.')
                || first.ends_with(['/', '*'])
                || source
                || exists()
        }
    }
}
