//! `keyfold check`. It runs nothing, so the commands here are data.

use std::io::Write;

use serde_json::Value;

use crate::{
    stores::{POLICY, column},
    support::{KEY, MASK, Scratch, finish, read_until},
};

#[test]
fn the_status_is_the_verdict_and_every_finding_is_listed() {
    let scratch = Scratch::new();
    let check = |args: &[&str]| scratch.keyfold(&[&["check"], args].concat());
    assert_eq!(
        check(&["-c", "touch made", "--json"]).ok(),
        "{\"verdict\":\"allow\",\"findings\":[]}\n"
    );
    let asked = check(&["-c", "git reset --hard && git push -f", "--json"]);
    let report: Value = serde_json::from_str(&asked.out).unwrap();
    assert_eq!(
        (asked.code, column(&report["findings"], "rule")),
        (3, vec!["git-reset".into(), "git-force-push".into()])
    );
    assert!(check(&["-c", "git reset --hard"]).out.starts_with("ask\n  git-reset: discards"));
    let codes = [
        &["--", "rm", "-rf", "/"][..],
        &["--", "echo", "; reboot"],
        &["--write", "home/keyfold.toml"],
        &["--read", "home/profiles/acme/.env"],
        &["--read", "notes"],
        &[],
    ];
    assert_eq!(codes.map(|args| check(args).code), [4, 0, 4, 4, 0, 2]);
    assert!(!scratch.path("made").exists() && !scratch.path("home/state").exists());
}

#[test]
fn a_script_is_judged_by_what_it_calls() {
    let scratch = Scratch::new();
    let scripts = [
        ("a.py", "\u{feff}import shutil\r\n\r\ndef clean(path):\r\n    shutil.rmtree(path)\r\n", 3),
        ("b.py", "'''Never call shutil.rmtree('/').'''\nprint(1)\n", 0),
        ("c.mjs", "import { execSync } from 'node:child_process';\nexecSync(`sudo reboot`);\n", 4),
        ("d", "#!/usr/bin/env ruby\nsystem('git clean -fd')\n", 3),
        ("e.sh", "git stash clear\n", 3),
        ("f.sql", "DROP TABLE a;", 3),
        ("g.go", "os.RemoveAll(a)", 2),
        ("h", "git reset --hard", 2),
    ];
    for (name, source, code) in scripts {
        scratch.write(name, source);
        assert_eq!(scratch.keyfold(&["check", "--code", name]).code, code, "{name}");
    }
    assert_eq!(scratch.feed("check --code - --language perl", "`reboot`").code, 4);
    assert_eq!(scratch.feed("check --code -", "#".repeat(9 << 20)).code, 3);
    scratch.call("check --code none.py").fails(1, &["none.py"]);
}

#[test]
fn each_line_gets_a_verdict_at_once_and_a_bad_one_is_denied() {
    let scratch = Scratch::new();
    let long = format!("{{\"command\": \"{}\"}}", "a".repeat(9 << 20));
    let input = format!(
        "\u{feff}{{\"command\": \"ls\", \"more\": 1}}\r\n\n{{\"command\": 1}}\n{long}\n{{\"command\": \"reboot\"}}"
    );
    let verdicts = finish(&mut scratch.command(&["check", "--jsonl"]), input).ok();
    let verdicts: Value =
        verdicts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(column(&verdicts, "verdict"), ["allow", "deny", "ask", "deny"]);

    let mut child = scratch.command(&["check", "--jsonl"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"{\"command\": \"ls\"}\n").unwrap();
    read_until(child.stdout.as_mut().unwrap(), "[]}\n");
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_profiles_policy_counts_and_the_decision_is_audited_masked() {
    let scratch = Scratch::new();
    scratch.write("home/keyfold.toml", "[profile_defaults.approvals]\ndeny = ['make release*']");
    scratch.write(
        POLICY,
        "[approvals]\ndeny = ['npm publish*']\nask = ['make *']\nwrite_roots = ['src']",
    );
    let check = |args: &[&str]| scratch.keyfold(&[&["check", "-p", "acme"], args].concat()).code;
    assert_eq!(
        [&["--write", "src/a"], &["--write", "a"], &["-c", "make"], &["-c", "npm publish"]]
            .map(|args| check(args)),
        [0, 4, 3, 4]
    );
    assert_eq!(check(&["-c", &format!("/usr/bin/make release {KEY}")]), 4);
    let record = &scratch.report("audit --last 1")[0];
    assert_eq!(record["subject"], format!("/usr/bin/make release {MASK}"));
    assert_eq!(
        (&record["verdict"], &record["findings"][0]),
        (&"deny".into(), &"deny:make release*".into())
    );
    assert_eq!(scratch.keyfold(&["check", "-c", "make release"]).code, 4);
}
