//! The queue, the command line that answers it, and the webhook with its page.

use std::{io::Read, sync::mpsc, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::{ASKS, Gateway, Reply};
use crate::{
    server,
    support::{KEY, MASK, PATIENCE, Scratch, eventually, finish, read_until},
};

fn ask(gateway: &Gateway, token: &str, session: &str) -> (Reply, String) {
    let mut reply = gateway.post(
        token,
        "/v1/exec",
        json!({"command": format!("{ASKS} # {KEY} <b>"), "session": session}),
    );
    let event = reply.event();
    assert_eq!(event["event"], "approval");
    (reply, event["id"].as_str().unwrap().into())
}

/// One that has the key which [`ask`] puts in its command.
fn tenant(gateway: &Gateway, name: &str, policy: &str) -> String {
    gateway.scratch.write(&format!("home/profiles/{name}/.env"), format!("API_KEY={KEY}"));
    gateway.tenant(name, policy)
}

fn answer(gateway: &Gateway, token: &str, id: &str, body: Value) -> Reply {
    gateway.post(token, &format!("/v1/approvals/{id}"), body)
}

fn waiting(gateway: &Gateway, token: &str) -> Vec<Value> {
    gateway
        .get(token, "/v1/approvals")
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["id"].clone())
        .collect()
}

#[test]
fn one_of_many_answers_counts_and_only_the_profiles_approver_sees_it() {
    let gateway = Gateway::new("");
    tenant(&gateway, "globex", "");
    let [agent, own, other] = [("acme", "agent"), ("acme", "approver"), ("globex", "approver")]
        .map(|(name, role)| gateway.token(name, role));
    let (reply, id) = ask(&gateway, &agent, "s");
    let listed = &gateway.get(&own, "/v1/approvals").json()[0];
    assert_eq!(listed["command"], format!("{ASKS} # {MASK} <b>"));
    assert_eq!((&listed["profile"], &listed["session"]), (&json!("acme"), &json!("s")));
    assert!(listed["findings"][0]["rule"].is_string() && waiting(&gateway, &other).is_empty());
    answer(&gateway, &other, &id, json!({"decision": "once"})).problem(404);
    answer(&gateway, &own, &id, json!({"decision": "fake"})).problem(400);

    let mut statuses: Vec<_> = thread::scope(|scope| {
        let once = || answer(&gateway, &own, &id, json!({"decision": "once"})).status;
        [(); 16].map(|()| scope.spawn(once)).map(|racer| racer.join().unwrap()).into()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[404; 15]].concat());
    assert_eq!(reply.said().out, "ran\n");
    assert_eq!(gateway.audit("acme", "approvals.answer").len(), 1);
}

#[test]
fn a_session_has_its_own_queue_and_its_own_grants() {
    let gateway = Gateway::new("");
    let (agent, twin, approver) = (
        gateway.token("acme", "agent"),
        tenant(&gateway, "globex", ""),
        gateway.token("", "approver"),
    );
    let [a, b, c, d] = [(&agent, "s"), (&agent, "t"), (&twin, "s"), (&agent, "s")]
        .map(|(token, session)| ask(&gateway, token, session));
    assert_eq!(waiting(&gateway, &approver), [&*a.1, &b.1, &c.1, &d.1]);
    let all = answer(&gateway, &approver, &d.1, json!({"decision": "session", "all": true})).json();
    assert_eq!(all["answered"], json!([a.1, d.1]));
    assert_eq!([a.0.said().out, d.0.said().out], ["ran\n"; 2]);
    assert_eq!(
        gateway.post(&agent, "/v1/exec", json!({"command": ASKS, "session": "s"})).event()["text"],
        "ran\n"
    );

    answer(&gateway, &approver, &b.1, json!({"decision": "deny"})).text();
    b.0.said().ends("denied", "approver denied");
    let mut nameless = gateway.begin_exec(&agent, ASKS);
    let id = nameless.event()["id"].as_str().unwrap().to_owned();
    answer(&gateway, &approver, &id, json!({"decision": "session"})).problem(409);
    answer(&gateway, &approver, &id, json!({"decision": "always"})).text();
    assert_eq!([nameless.said().out, gateway.exec(&agent, ASKS).out], ["ran\n"; 2]);
    assert_eq!(waiting(&gateway, &approver), [&*c.1]);
}

#[test]
fn a_time_out_or_an_interruption_denies() {
    let gateway = Gateway::new("");
    let (agent, approver) = (gateway.token("acme", "agent"), gateway.token("", "approver"));
    let (mut reply, id) =
        ask(&gateway, &tenant(&gateway, "hasty", "[approvals]\ntimeout_s = 7"), "s");
    assert_eq!(reply.event(), json!({"event": "heartbeat"}));
    reply.said().ends("denied", "none came in time");
    answer(&gateway, &approver, &id, json!({"decision": "once"})).problem(404);

    drop(ask(&gateway, &agent, "s"));
    eventually(|| gateway.audit("acme", "run").len() == 1);
    assert!(waiting(&gateway, &approver).is_empty());
    let (reply, _) = ask(&gateway, &agent, "s");
    gateway.signal(Signal::TERM);
    reply.said().ends("denied", "shutting down");
    let runs = gateway.audit("acme", "run");
    assert!(
        runs.len() == 2
            && runs
                .iter()
                .all(|run| run["verdict"] == "deny" && run["decided_by"] == "interrupted")
    );
}

#[test]
fn a_key_that_is_removed_during_the_wait_is_not_given() {
    let gateway = Gateway::new("");
    let mut reply = gateway
        .begin_exec(&gateway.token("acme", "agent"), &format!("echo ${{API_KEY-none}}; {ASKS}"));
    let id = reply.event()["id"].clone();
    gateway.scratch.keyfold(&["secret", "unset", "API_KEY", "-p", "acme"]).ok();
    gateway.scratch.keyfold(&["approvals", "approve", id.as_str().unwrap()]).ok();
    assert_eq!(reply.said().out, "none\nran\n");
}

#[test]
fn the_command_line_answers_a_running_gateway() {
    let scratch = Scratch::new();
    scratch.keyfold(&["approvals", "list"]).fails(1, &["no gateway is running"]);
    let gateway = Gateway::on(scratch);
    let (scratch, agent, twin) =
        (&gateway.scratch, gateway.token("acme", "agent"), tenant(&gateway, "globex", ""));
    let mut watch = scratch.command(&["approvals", "watch", "-p", "acme"]).spawn().unwrap();
    let [a, b, c, d] = [&agent, &agent, &agent, &twin].map(|token| ask(&gateway, token, "s"));
    read_until(watch.stdout.as_mut().unwrap(), &c.1);
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert!(scratch.keyfold(&["approvals", "list"]).ok().contains(&format!("  | {ASKS} # {MASK}")));

    scratch.keyfold(&["approvals", "approve", "--session", "s"]).fails(1, &["several profiles"]);
    assert_eq!(scratch.json(&["approvals", "deny", "--session", "s", "-p", "acme"])[0]["id"], a.1);
    a.0.said().ends("denied", "approver");
    scratch.keyfold(&["approvals", "approve", &a.1]).fails(1, &["no such command waits"]);
    scratch.keyfold(&["approvals", "approve", "--all", "-p", "acme"]).ok();
    assert_eq!([b.0.said().out, c.0.said().out], ["ran\n"; 2]);

    let remote = |token: &str| {
        let mut command = scratch.command(&[
            "approvals",
            "approve",
            &d.1,
            "--url",
            &format!("http://{}", gateway.address),
        ]);
        finish(command.env("KEYFOLD_TOKEN", token), "")
    };
    remote(&twin).fails(1, &["403"]);
    remote(&gateway.token("globex", "approver")).ok();
    assert_eq!(d.0.said().out, "ran\n");
}

#[test]
fn a_signed_webhook_is_retried_and_its_link_works_once() {
    let ((sent, received), key, mut attempts) =
        (mpsc::channel(), b"a fake key of thirty-two bytes..", 0);
    let url = server::serve(move |_, request| {
        attempts += 1;
        sent.send(request.to_owned()).unwrap();
        (if attempts == 1 { "503 Busy" } else { "204 Taken" }.into(), Vec::new())
    });
    let scratch = Scratch::new();
    scratch.write("home/hook.key", format!("whsec_{}\r\n", BASE64_STANDARD.encode(key)));
    scratch.write(
        "home/keyfold.toml",
        format!("[gateway.webhook]\nurl = '{url}'\nsecret_file = 'hook.key'"),
    );
    let gateway = Gateway::on(scratch);
    let (reply, id) = ask(&gateway, &gateway.token("acme", "agent"), "s");

    let [_, request] = [(); 2].map(|()| received.recv_timeout(PATIENCE).unwrap());
    let header = |name| {
        request.lines().find_map(|line| line.strip_prefix(&format!("webhook-{name}: "))).unwrap()
    };
    let (body, mut mac) = (
        request.split_once("\r\n\r\n").unwrap().1,
        Hmac::<sha2::Sha256>::new_from_slice(key).unwrap(),
    );
    mac.update(format!("{}.{}.{body}", header("id"), header("timestamp")).as_bytes());
    assert_eq!(
        header("signature"),
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    );
    let data = &serde_json::from_str::<Value>(body).unwrap()["data"];
    assert!(data["id"] == id && !body.contains(KEY));

    let link = data["url"].as_str().unwrap().split_once(&gateway.address).unwrap().1;
    for path in [link.to_owned(), format!("{link}?decision=once")] {
        assert!(gateway.get("", &path).text().contains(&format!("{MASK} &lt;b&gt;")));
    }
    let decide = |path: &str, form| gateway.call("", &format!("POST {path}"), form);
    // The agent knows the id, so that must be no link.
    assert_eq!(decide(&format!("/approve/{id}"), "decision=once").status, 404);
    decide(link, "decision=always").problem(400);
    assert!(decide(link, "decision=once").text().contains("Approved"));
    assert_eq!(reply.said().out, "ran\n");
    let (mut again, mut page) = (decide(link, "decision=deny"), String::new());
    again.body.read_to_string(&mut page).unwrap();
    assert!(
        again.status == 404
            && page.contains("has ended")
            && !gateway.scratch.read("log").contains(&link[9..])
    );
}

#[test]
fn an_approval_is_for_the_sandbox_as_it_was() {
    let gateway = Gateway::new("");
    let (reply, id) =
        ask(&gateway, &tenant(&gateway, "wide", "[sandboxes.local]\nread = ['/var']"), "s");
    gateway.scratch.write("home/profiles/wide/profile.toml", "");
    gateway.scratch.keyfold(&["approvals", "approve", &id]).ok();
    reply.said().ends("denied", "sandbox was changed");
}

#[test]
fn approved_commands_keep_to_the_limit_on_running_ones() {
    let gateway = Gateway::new("[profile_defaults.limits]\ncommands = 1");
    let (agent, command) =
        (gateway.token("acme", "agent"), format!("mkdir alone; sleep 0.1; rmdir alone; {ASKS}"));
    let replies = [(); 4].map(|()| gateway.begin_exec(&agent, &command));
    gateway.scratch.keyfold(&["approvals", "approve", "--all"]).ok();
    assert!(replies.map(Reply::said).iter().all(|said| said.out == "ran\n" && said.err.is_empty()));
}
