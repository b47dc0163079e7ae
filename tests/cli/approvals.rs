//! The guard chain inside `run`, with nobody to ask. Each command is a stand-in that would touch
//! only the scratch folder if it ran.

use crate::{
    stores::{ENV, POLICY, column},
    support::{KEY, Ran, Scratch, finish},
};

/// It draws `recursive-delete`.
pub(crate) const STAND_IN: &str = "mkdir -p gone; rm -r gone; echo ran";
/// It is on the floor.
const FLOOR: &str = "echo '# a' >> home/keyfold.toml";

fn run(scratch: &Scratch, options: &[&str], script: &str) -> Ran {
    finish(
        &mut scratch.command(&[&["run", "-p", "acme"], options, &["-c", script]].concat()),
        "o\n",
    )
}

#[test]
fn with_nobody_to_ask_it_is_refused_and_the_hint_works() {
    let scratch = Scratch::new();
    run(&scratch, &[], &format!("touch began; {STAND_IN} {KEY}")).fails(
        126,
        &[
            "nobody to ask",
            "recursive-delete",
            "safer:",
            "`keyfold approvals grant recursive-delete -p acme`",
        ],
    );
    assert!(!scratch.path("began").exists());
    let grant = &scratch.report("approvals grant recursive-delete")[0];
    assert_eq!(run(&scratch, &[], STAND_IN).ok(), "ran\n");
    run(&scratch, &[], &format!("{STAND_IN}; chmod 777 none")).fails(126, &["open-permissions"]);

    scratch.call(&format!("approvals revoke {}", grant["id"].as_str().unwrap())).ok();
    assert_eq!(run(&scratch, &[], STAND_IN).code, 126);
    let log = scratch.report("audit");
    assert_eq!(
        column(&log, "decided_by"),
        ["nobody", "-", "grant", "grant", "nobody", "-", "nobody"]
    );
    assert_eq!(
        (&log[0]["verdict"], &log[2]["findings"][0]),
        (&"deny".into(), &"recursive-delete".into())
    );
}

#[test]
fn a_grant_ends_with_its_time_and_with_its_profile() {
    let scratch = Scratch::new();
    let stored = || {
        serde_json::from_str::<serde_json::Value>(&scratch.read("home/profiles/acme/grants.json"))
            .unwrap()["grants"][0]
            .clone()
    };
    scratch.call("approvals grant recursive-delete").ok();
    let life = stored()["expires_at"].as_u64().unwrap() - stored()["granted_at"].as_u64().unwrap();
    assert_eq!(life / 86_400, 30);
    scratch.call("approvals grant recursive-delete --ttl 0s").ok();
    assert_eq!(
        (run(&scratch, &[], STAND_IN).code, &*scratch.report("approvals grants").to_string()),
        (126, "[]")
    );

    for words in ["approvals grant recursive-delete", "profile delete acme", "profile create acme"]
    {
        scratch.call(words).ok();
    }
    assert_eq!(run(&scratch, &[], STAND_IN).code, 126);
    for rule in ["wipe", "unparsed", "yolo", "tirith:a", "fake"] {
        scratch.call(&format!("approvals grant {rule}")).fails(1, &["cannot be granted"]);
    }
    scratch.call("approvals revoke git-reset").fails(1, &["no such grant"]);
    scratch.write("home/profiles/acme/grants.json", "{");
    run(&scratch, &[], "true").fails(125, &["grants.json", "damaged"]);
}

#[test]
fn nothing_lifts_the_floor_a_deny_rule_or_the_need_for_a_parse() {
    let switches: [(&str, &[&str]); 4] = [
        ("", &["--yolo"]),
        ("mode = 'off'", &[]),
        ("", &["--session", "wild"]),
        ("allow = ['*']", &[]),
    ];
    for (setting, options) in switches {
        let scratch = Scratch::new();
        scratch.write(POLICY, format!("[approvals]\ndeny = ['touch *']\n{setting}"));
        scratch.call("approvals grant yolo --session wild").ok();
        assert_eq!(run(&scratch, options, STAND_IN).ok(), "ran\n");
        run(&scratch, options, FLOOR).fails(126, &["no approval can allow", "write-keyfold"]);
        run(&scratch, options, "keyfold secret get API_KEY -p acme").fails(126, &["use-keyfold"]);
        run(&scratch, options, "touch a").fails(126, &["deny:touch *"]);
        run(&scratch, options, "echo ran\necho 'a").fails(126, &["unparsed"]);
    }
}

#[test]
fn no_variable_switches_approvals_off() {
    let scratch = Scratch::new();
    scratch.write(ENV, "KEYFOLD_YOLO=1\nYOLO=true\nCLEAN='rm -r'\n");
    assert_eq!(
        finish(
            scratch.command(&["run", "-p", "acme", "-c", STAND_IN]).env("KEYFOLD_YOLO", "1"),
            ""
        )
        .code,
        126
    );
    assert_eq!(run(&scratch, &[], "$CLEAN none").code, 126);
}

#[test]
fn a_value_that_would_mask_part_of_the_command_denies_it() {
    let cases = [
        ("; rm -r gone", "echo a; rm -r gone"),
        ("chmod", "chmod 777 none"),
        ("--recursive", "rm --recursive gone"),
        ("a; DROP TABLE b", "true || psql -c 'DROP TABLE c; SELECT a; DROP TABLE b'"),
        ("first second", "rm -r first second"),
        (
            "shutil.rmtree('gone')",
            "chmod 777 none; python3 -c \"import shutil; shutil.rmtree('gone')\"",
        ),
    ];
    for (value, script) in cases {
        let scratch = Scratch::new();
        scratch.write(ENV, format!("A_SECRET=\"{value}\""));
        let ran = run(&scratch, &[], script);
        assert!(!ran.err.contains(value) || value == "chmod", "{ran:?}");
        ran.fails(126, &["no approval can allow", "masked-command"]);
    }
    run(&Scratch::new(), &[], &format!("rm -r --a={KEY} 'b {KEY}'")).fails(126, &["nobody to ask"]);
}
