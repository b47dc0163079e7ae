//! The audit log.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{KEY, MASK, Scratch};

#[test]
fn it_says_who_ran_what_and_what_was_masked_and_never_a_value() {
    let scratch = Scratch::new();
    let script = format!("echo $API_KEY {KEY} '<memory-context>x</memory-context>'; exit 3");
    scratch.keyfold(&["run", "-p", "acme", "--session", "s1", "--mask", "partial", "-c", &script]);
    scratch
        .keyfold(&["run", "-p", "acme", "--raw", "--", "echo", KEY, "--password", "fake-flag-1"])
        .ok();
    scratch.keyfold(&["secret", "get", "-p", "acme", "API_KEY"]).ok();
    scratch.keyfold(&["secret", "get", "-p", "acme", KEY]).fails(1, &["has no"]);

    let log = scratch.json(&["audit", "-p", "acme"]);
    let column = |key: &str| {
        log.as_array().unwrap().iter().map(|record| record[key].clone()).collect::<Vec<_>>()
    };
    assert_eq!(column("action"), ["run", "run.end", "run", "run.end", "secret.get", "secret.get"]);
    assert_eq!(column("verdict"), ["allow", "allow", "allow", "allow", "allow", "deny"]);
    assert_eq!(log[0]["subject"], script.replace(KEY, MASK));
    assert_eq!((&log[0]["caller"], &log[0]["session"]), (&json!("cli"), &json!("s1")));
    assert_eq!((&log[1]["exit"], &log[1]["masks"]), (&json!(3), &json!({"API_KEY": 2})));
    assert_eq!(log[2]["raw"], true);
    assert!(!scratch.read("home/state/audit/acme/current.jsonl").contains("fake"));
    assert_eq!(scratch.keyfold(&["audit", "--last", "2"]).ok().lines().count(), 3);
}

#[test]
fn nothing_is_released_unless_its_record_is_written() {
    let scratch = Scratch::new();
    scratch.write("home/state/audit/acme", "a file where the folder should be");
    scratch.run("touch ran").fails(125, &["audit log"]);
    scratch.keyfold(&["secret", "get", "-p", "acme", "API_KEY"]).fails(1, &["audit log"]);
    assert!(!scratch.path("ran").exists());
}

#[test]
fn many_writers_and_rotation_lose_nothing() {
    let scratch = Scratch::new();
    scratch.write("home/keyfold.toml", "[audit]\nrotate_kib = 1");
    let writers = "for w in {1..12}; do (for n in {1..10}; do keyfold run -p acme -- true $w-$n; done) & done; wait";
    scratch.shell(writers).ok();
    let log = scratch.json(&["audit"]);
    let distinct: BTreeSet<_> = log
        .as_array()
        .unwrap()
        .iter()
        .map(|r| format!("{} {}", r["action"], r["subject"]))
        .collect();
    assert_eq!((log.as_array().unwrap().len(), distinct.len()), (240, 240));
    assert!(scratch.path("home/state/audit/acme/000020.jsonl").exists());
}

#[test]
fn a_torn_line_is_reported_and_spoils_no_other() {
    let scratch = Scratch::new();
    scratch.write("home/state/audit/acme/current.jsonl", "{\"version\":1,\"ti");
    scratch.run("true").ok();
    let ran = scratch.keyfold(&["audit"]);
    assert!(ran.out.lines().count() == 3 && ran.err.contains("current.jsonl:1"), "{ran:?}");
}

#[test]
fn a_command_cannot_forge_a_row_of_the_listing() {
    let scratch = Scratch::new();
    scratch.keyfold(&["run", "-p", "acme", "--yolo", "-c", "true\n# \x1b[2K\u{202e}forged"]).ok();
    let listing = scratch.keyfold(&["audit"]).ok();
    assert!(listing.lines().count() == 3 && !listing.contains(['\x1b', '\u{202e}']), "{listing}");
}
