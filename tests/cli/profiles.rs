//! `keyfold profile`, `secret` and `doctor`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{KEY, Scratch};

#[test]
fn a_profile_is_made_private_suspended_resumed_and_deleted() {
    let scratch = Scratch::new();
    scratch.keyfold(&["profile", "create", "new"]).ok();
    let mode = |name: &str| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("home/profiles/new"), mode("home/profiles/new/.env")), (0o700, 0o600));
    scratch.keyfold(&["profile", "create", "acme"]).fails(1, &["already exists"]);

    scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    scratch.run("touch ran").fails(126, &["suspended"]);
    scratch.keyfold(&["secret", "get", "-p", "acme", "API_KEY"]).fails(1, &["suspended"]);
    assert!(!scratch.path("ran").exists());
    scratch.write("home/profiles/bad/.env", "broken");
    assert_eq!(
        scratch.json(&["profile", "list"]),
        json!([
            {"name": "acme", "status": "suspended", "variables": 2},
            {"name": "bad", "status": "broken", "variables": null},
            {"name": "new", "status": "active", "variables": 0},
        ])
    );
    scratch.keyfold(&["profile", "resume", "-p", "acme"]).ok();
    assert_eq!(
        scratch.keyfold(&["secret", "get", "-p", "acme", "API_KEY"]).ok(),
        format!("{KEY}\n")
    );

    scratch.shell("KEYFOLD_PROFILE=acme keyfold profile delete").fails(2, &["name the profile"]);
    scratch.keyfold(&["profile", "delete", "acme"]).ok();
    assert_eq!(scratch.shell("ls -A home/profiles").ok(), "bad\nnew\n");
}

#[test]
fn the_policy_overrules_the_split_and_defaults_fill_it_in() {
    let scratch = Scratch::new();
    scratch
        .write("home/keyfold.toml", "[profile_defaults]\nsecret = ['DB_*']\npublic = ['UNUSED']");
    scratch.write("good.toml", "public = ['API_KEY']");
    scratch.write("bad.toml", "public = 1");
    scratch.keyfold(&["profile", "apply", "-p", "acme", "good.toml"]).ok();
    scratch.keyfold(&["profile", "apply", "-p", "acme", "bad.toml"]).fails(1, &["bad.toml:1:10"]);

    assert_eq!(
        scratch.run("echo API_KEY=$API_KEY $DB_HOST").ok(),
        format!("API_KEY={KEY} [REDACTED:DB_HOST]\n")
    );
    let list = scratch.json(&["secret", "list", "-p", "acme"]);
    assert_eq!((&list[0]["masked"], &list[1]["masked"]), (&json!(false), &json!(true)));
    let shown = scratch.json(&["profile", "show", "acme"]);
    assert_eq!(shown["policy"], json!({"public": ["API_KEY"], "secret": ["DB_*"], "pass_env": []}));
}

#[test]
fn a_linked_folder_picks_the_profile_and_adds_its_env_in_place() {
    let scratch = Scratch::new();
    scratch.write("one/.env", "API_KEY=fake-first-project\nONE=1");
    scratch.write("two/.env", "TWO_TOKEN=fake-second-project");
    scratch
        .shell(
            "keyfold profile link one -p acme && keyfold profile link two -p acme && mkdir one/sub",
        )
        .ok();
    let in_one = |script: &str| scratch.shell(&format!("cd one/sub && {script}"));

    assert_eq!(in_one("keyfold secret get API_KEY").ok(), "fake-first-project\n");
    assert_eq!(
        in_one("keyfold run -c 'echo $ONE $DB_HOST ${TWO_TOKEN-unset}'").ok(),
        "1 localhost unset\n"
    );
    let hidden = in_one(&format!("echo {KEY} fake-second-project | keyfold redact"));
    assert_eq!(hidden.ok(), "[REDACTED:API_KEY] [REDACTED:TWO_TOKEN]\n");
    assert_eq!(scratch.run("echo $ONE $TWO_TOKEN").ok(), "1 [REDACTED:TWO_TOKEN]\n");

    scratch.keyfold(&["profile", "create", "other"]).ok();
    assert_eq!(in_one("KEYFOLD_PROFILE=other keyfold run -c 'echo ${ONE-unset}'").ok(), "unset\n");
    scratch
        .keyfold(&["profile", "link", "one", "-p", "other"])
        .fails(1, &["linked to profile \"acme\""]);
    scratch.shell("keyfold profile unlink two && keyfold profile delete acme && keyfold profile create acme").ok();
    in_one("keyfold secret list").fails(2, &["no profile is chosen"]);
    assert_eq!(scratch.read("one/.env"), "API_KEY=fake-first-project\nONE=1");
}

#[test]
fn a_new_profile_inherits_no_link_and_a_folder_named_env_is_no_file() {
    let scratch = Scratch::new();
    scratch.write("project/.env/pyvenv.cfg", "");
    scratch.shell("keyfold profile link project -p acme && rm -r home/profiles/acme && keyfold profile create acme").ok();
    assert_eq!(scratch.json(&["profile", "show", "acme"])["links"], json!([]));
}

#[test]
fn links_made_at_once_are_all_kept() {
    let scratch = Scratch::new();
    scratch
        .shell("for n in {1..16}; do mkdir $n; keyfold profile link $n -p acme & done; wait")
        .ok();
    assert_eq!(scratch.json(&["profile", "show", "acme"])["links"].as_array().unwrap().len(), 16);
}

#[test]
fn doctor_shows_the_split_and_what_is_wrong() {
    let scratch = Scratch::new();
    scratch
        .write("home/profiles/acme/.env", format!("API_KEY={KEY}\nDB_HOST=localhost\nDB_PW=abc"));
    scratch.write("home/profiles/acme/profile.toml", "secret = ['DB_HOTS']");
    let report = scratch.shell("chmod 644 home/profiles/acme/.env; keyfold doctor").ok();
    for finding in
        ["masked: API_KEY", "not masked: DB_HOST", "chmod 600", "DB_PW is too short", "DB_HOTS"]
    {
        assert!(report.contains(finding) && !report.contains(KEY), "{report}");
    }
    scratch.write("home/profiles/bad/.env", "broken");
    let ran = scratch.keyfold(&["doctor", "--json"]);
    assert!(ran.code == 1 && ran.out.contains("bad/.env:1"), "{ran:?}");
}

#[test]
fn completions_are_valid_shell() {
    let script = "source <(keyfold completions bash) && complete -p keyfold";
    assert!(Scratch::new().shell(script).ok().contains("_keyfold"));
}
