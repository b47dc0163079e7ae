use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const SETTINGS: [(&str, &str); 3] = [
    ("claude-code", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("hermes", ".hermes/config.yaml"),
];

#[track_caller]
fn there_and_back(host: &str, file: &str, original: &str, back: &str) {
    let scratch = Scratch::new();
    scratch.write(file, original);
    assert!(
        scratch
            .keyfold(&["hook", "install", host, "--dry-run"])
            .ok()
            .contains(&format!("hook {host}"))
    );
    assert!(scratch.read(file) == original && !scratch.path("home/hooks").exists());

    scratch.keyfold(&["hook", "install", host, "-p", "acme"]).ok();
    scratch.keyfold(&["hook", "install", host]).ok();
    let installed = scratch.read(file);
    assert_eq!(
        installed.matches(&format!("hook {host}")).count(),
        if host == "hermes" { 1 } else { 2 }
    );
    assert!(!installed.contains("acme"), "{installed}");
    assert_eq!(scratch.json(&["hook", "install", host])["changed"], json!([]));
    assert!(scratch.keyfold(&["doctor"]).ok().contains("has not called it yet"));

    scratch.keyfold(&["hook", "uninstall", host]).ok();
    assert_eq!(scratch.read(file), back, "{installed}");
    assert_eq!(scratch.json(&["hook", "uninstall", host])["changed"], json!([]));
}

#[test]
fn only_its_own_entries_are_edited() {
    let json = "{\n\t\"z\": 1.50,\n\t\"env\": {\n\t\t\"A\": \"\\u00e9\"\n\t},\n\t\"hooks\": {\n\t\t\"PreToolUse\": [\n\t\t\t{\"matcher\": \"Bash\", \"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}\n\t\t]\n\t}\n}\n";
    let yaml = "# mine\nhooks:\n  pre_tool_call:\n  - command: mine  # why\n    timeout: 5\n\n# next\nmodel: a\n";
    for (host, file) in SETTINGS {
        let own = if host == "hermes" {
            [yaml, "model: a\n", ""]
        } else {
            [json, "{\n  \"a\": 1\n}", "{}"]
        };
        for text in own
            .into_iter()
            .flat_map(|text| [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n"))])
        {
            there_and_back(host, file, &text, &text);
        }
    }
    there_and_back("hermes", SETTINGS[2].1, "hooks: {}\na: 1", "a: 1\n");
    there_and_back(
        "hermes",
        SETTINGS[2].1,
        "hooks:\n    other: []\n    pre_tool_call: []\n",
        "hooks:\n    other: []\n",
    );
}

#[test]
fn settings_that_cannot_be_edited_are_left_alone() {
    for (at, text) in [
        (0, "{\"a\": fake"),
        (0, "[]"),
        (1, "{\"hooks\": 1}"),
        (2, "a: [fake"),
        (2, "hooks: {a: [b]}"),
    ] {
        let (scratch, (host, file)) = (Scratch::new(), SETTINGS[at]);
        scratch.write(file, text);
        scratch.keyfold(&["hook", "install", host]).fails(1, &[file, "left as it is"]);
        assert_eq!(scratch.read(file), text);
    }
}

#[test]
fn a_linked_file_stays_one_and_keeps_its_mode() {
    let scratch = Scratch::new();
    scratch.write("dotfiles/settings.json", "{}");
    scratch.write(".claude/other", "");
    symlink(scratch.path("dotfiles/settings.json"), scratch.path(SETTINGS[0].1)).unwrap();
    let mode = || scratch.path("dotfiles/settings.json").metadata().unwrap().permissions().mode();
    let old = mode();
    scratch.keyfold(&["hook", "install", "claude-code"]).ok();
    assert!(scratch.read("dotfiles/settings.json").contains("keyfold") && mode() == old);
}

#[test]
fn doctor_finds_a_hook_that_would_not_fire() {
    let (scratch, file) = (project(), SETTINGS[0].1);
    scratch.keyfold(&["hook", "install", "claude-code"]).ok();
    before(&scratch, "claude-code", "Read", json!({"file_path": "a"}));
    assert!(scratch.keyfold(&["doctor"]).ok().contains("last called it"));
    let good = scratch.read(file);
    for (text, why) in [
        (good.replacen('{', "{\"disableAllHooks\": true,", 1), "disableAllHooks"),
        (good.replace("/keyfold --home", "/gone/keyfold --home"), "the hook failed"),
        (good.replace("keyfold-prefix", "keyfold-prefix-gone"), "does not start"),
        (good.replace("PostToolUse", "Stop"), "only one"),
        (good.clone() + ",", "not valid"),
    ] {
        scratch.write(file, text);
        let ran = scratch.keyfold(&["doctor"]);
        assert!(ran.code == 1 && ran.out.contains(why), "{ran:?}");
    }
}
