//! `POST /v1/exec`: its events, and each way that a command ends.

use rustix::process::Signal;
use serde_json::json;

use super::harness::{ASKS, Gateway, Reply, count_running, nap};
use crate::support::{MASK, eventually};

/// Starts a command with children that shrug off signals and leave its session.
fn stubborn(gateway: &Gateway, token: &str, timeout_s: f64) -> (Reply, String) {
    let nap = nap();
    let command = format!("trap '' TERM HUP; (setsid {nap} >/dev/null 2>&1 &); {nap} & wait");
    let reply =
        gateway.post(token, "/v1/exec", json!({"command": command, "timeout_s": timeout_s}));
    eventually(|| count_running(&nap) == 2);
    (reply, nap)
}

#[test]
fn a_command_gets_its_values_and_its_input_and_is_redacted() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    let command =
        "cat; echo $DB_HOST $API_KEY ${GATEWAY_ONLY-none}; echo $API_KEY > /dev/stderr; exit 7";
    let said = gateway
        .post(&token, "/v1/exec", json!({"command": command, "stdin": "é\n", "session": "s"}))
        .said();
    assert_eq!((said.out, said.err), (format!("é\nlocalhost {MASK} none\n"), format!("{MASK}\n")));
    assert_eq!(said.last, json!({"event": "exit", "code": 7}));
    let end = &gateway.audit("acme", "run.end")[0];
    assert_eq!(
        (&end["exit"], &end["session"], &end["caller"]),
        (&json!(7), &json!("s"), &json!("gateway"))
    );

    let large = json!({"command": "wc -c", "stdin": "x".repeat(3 << 20)});
    assert_eq!(gateway.post(&token, "/v1/exec", large).said().ok(), "3145728\n");
    assert_eq!(gateway.exec(&token, "kill -TERM $$").last["code"], 143);
    assert_eq!(gateway.exec(&token, "echo late > >(sleep 0.05; cat)").ok(), "late\n");
    gateway.exec(&token, "rm -rf /").ends("denied", "no approval can allow");
}

#[test]
fn text_is_never_cut_inside_a_character_and_other_bytes_are_base64() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    assert_eq!(gateway.exec(&token, r"printf 'a\xc3'; sleep 0.2; printf '\xa9'").ok(), "aé");
    assert!(gateway.exec(&token, "yes €€€ | head -n 100000").ok() == "€€€\n".repeat(100_000));
    assert_eq!(
        gateway.begin_exec(&token, r"printf '\xff\x00'").event(),
        json!({"event": "stdout", "base64": "/wA="})
    );
    assert_eq!(
        gateway.begin_exec(&token, r"printf '\xc3'").event(),
        json!({"event": "stdout", "base64": "ww=="})
    );
}

#[test]
fn a_client_that_does_not_read_holds_the_command_up() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    let reply = gateway
        .begin_exec(&token, "touch begun; yes $(printf %0999d 0) | head -c 40000000; touch done");
    eventually(|| gateway.exec(&token, "ls").ok() == "begun\n");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(gateway.exec(&token, "ls").ok(), "begun\n");
    assert_eq!(reply.said().ok().len(), 40_000_000);
}

#[test]
fn all_that_a_command_started_ends_with_it() {
    let gateway = Gateway::new("");
    let (token, revoked) = (gateway.token("acme", "agent"), gateway.token("acme", "agent"));
    let left = nap();
    gateway.exec(&token, &format!("(setsid {left} >/dev/null 2>&1 &); sleep 0.1")).ok();

    let (reply, abandoned) = stubborn(&gateway, &token, 600.0);
    drop(reply);
    eventually(|| gateway.audit("acme", "run.end").iter().any(|end| end["error"] == "client_left"));

    let (reply, timed) = stubborn(&gateway, &token, 2.0);
    assert_eq!(reply.said().last, json!({"event": "exit", "code": 124, "reason": "it timed out"}));

    let (reply, ousted) = stubborn(&gateway, &revoked, 600.0);
    gateway.scratch.keyfold(&["token", "revoke", &revoked]).ok();
    reply.said().ends("exit", "token");

    let (reply, suspended) = stubborn(&gateway, &token, 600.0);
    gateway.scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    reply.said().ends("exit", "suspended");
    gateway.begin_exec(&token, "true").problem(403);
    gateway.scratch.keyfold(&["profile", "resume", "acme"]).ok();
    gateway.exec(&token, "true").ok();
    eventually(|| {
        [&left, &abandoned, &timed, &ousted, &suspended].iter().all(|nap| count_running(nap) == 0)
    });
}

#[test]
fn no_command_outlives_the_gateway() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut gateway = Gateway::new("");
        let (reply, nap) = stubborn(&gateway, &gateway.token("acme", "agent"), 600.0);
        let _idle = gateway.connect();
        gateway.signal(signal);
        if signal == Signal::TERM {
            reply.said().ends("exit", "shutting down");
            assert!(gateway.child.wait().unwrap().success());
            assert_eq!(gateway.audit("acme", "run.end")[0]["error"], "shutdown");
            assert!(!gateway.scratch.read("log").contains("did not finish"));
        }
        eventually(|| count_running(&nap) == 0);
    }
}

#[test]
fn nothing_runs_unconfined_unless_the_operator_allows_it() {
    let gateway = Gateway::new("");
    gateway
        .exec(&gateway.tenant("bare", "sandbox = 'none'"), "pwd")
        .ends("denied", "allow_unsandboxed");
    let gateway = Gateway::new("[gateway]\nallow_unsandboxed = true");
    assert_ne!(
        gateway.exec(&gateway.tenant("bare", "sandbox = 'none'"), "pwd").ok(),
        "/workspace\n"
    );
    assert_eq!(gateway.exec(&gateway.token("acme", "agent"), "pwd").ok(), "/workspace\n");
}

#[test]
fn input_that_would_be_run_is_judged_and_shown() {
    let gateway = Gateway::new("");
    let (token, approver) = (gateway.token("acme", "agent"), gateway.token("", "approver"));
    let feed = |command, stdin: &str| {
        gateway.post(&token, "/v1/exec", json!({"command": command, "stdin": stdin}))
    };
    assert_eq!(feed("cat", ASKS).said().ok(), ASKS);
    assert_eq!(feed("bash", "echo fine").said().ok(), "fine\n");
    let python = "import os; os.system('git reset --hard')";
    for (command, stdin) in [
        ("bash", ASKS),
        ("cat > s; sh s", ASKS),
        ("python3 -", python),
        ("bash", &"#".repeat(2 << 20)),
    ] {
        let mut reply = feed(command, stdin);
        let id = reply.event()["id"].clone();
        let shown = gateway.get(&approver, "/v1/approvals").json()[0]["command"].clone();
        assert!(shown.as_str().unwrap().ends_with(stdin), "{command}");
        gateway
            .post(
                &approver,
                &format!("/v1/approvals/{}", id.as_str().unwrap()),
                json!({"decision": "deny"}),
            )
            .text();
    }
    let runs = gateway.audit("acme", "run");
    assert!(
        runs[0]["subject"] == "cat" && runs[1]["subject"].as_str().unwrap().ends_with("echo fine")
    );
}

#[test]
fn a_running_command_masks_a_value_that_is_newer_than_it() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    let mut follower = gateway.begin_exec(
        &token,
        "echo $API_KEY; until test -e log; do sleep 0.01; done; cat log; echo $API_KEY",
    );
    assert_eq!(follower.event()["text"], format!("{MASK}\n"));
    gateway.scratch.write("home/profiles/acme/.env", "NEW_KEY=fake-rotated-in\n");
    gateway.exec(&token, "echo $NEW_KEY > new; mv new log").ok();
    assert_eq!(follower.said().ok(), format!("[REDACTED:NEW_KEY]\n{MASK}\n"));
}
