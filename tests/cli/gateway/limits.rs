//! A tenant that takes too much is stopped, and the rest are not.

use std::io::Read;

use serde_json::json;

use super::harness::{ASKS, Gateway, count_running, nap};
use crate::support::eventually;

const SECRET: &str = "/v1/secrets/API_KEY";

#[test]
fn a_flood_is_turned_away_alone() {
    let gateway = Gateway::new("");
    let (flooder, other) =
        (gateway.tenant("loud", "[limits]\nrequests_per_s = 3"), gateway.token("acme", "service"));
    let second = gateway.token("loud", "agent");
    let check = |token: &str| gateway.post(token, "/v1/check", json!({"command": "ls"}));
    eventually(|| check(&flooder).status == 429 && check(&second).status == 429);
    (0..20).for_each(|_| drop(check(&other).text()));
    gateway.get(&gateway.token("loud", "approver"), "/v1/approvals").text();
    eventually(|| check(&flooder).status == 200);
}

#[test]
fn commands_approvals_and_requests_are_counted_for_each_and_for_all() {
    let gateway = Gateway::new(
        "[limits]\ncommands = 3\nrequests = 5\n[profile_defaults.limits]\ncommands = 2\napprovals = 1",
    );
    let (one, two, admin) =
        (gateway.token("acme", "service"), gateway.tenant("two", ""), gateway.token("", "admin"));
    let detail =
        |token: &str, command| gateway.begin_exec(token, command).problem(429)["detail"].clone();
    let mut waiting = gateway.begin_exec(&one, ASKS);
    waiting.event();
    assert_eq!(detail(&one, ASKS), "the profile is at its limit of approvals");
    eventually(|| gateway.get(&admin, "/metrics").text().contains("requests_in_progress 1\n"));
    let mut running =
        vec![gateway.begin_exec(&one, "sleep 600"), gateway.begin_exec(&one, "sleep 600")];
    assert_eq!(detail(&one, "true"), "the profile is at its limit of commands");
    running.push(gateway.begin_exec(&two, "sleep 600"));
    assert_eq!(detail(&two, "true"), "the gateway is at its limit of commands");
    let stream = super::harness::Reply::read(gateway.begin(
        &two,
        "POST /v1/redact",
        "transfer-encoding: chunked",
    ));
    assert!(running.iter().chain([&stream]).all(|reply| reply.status == 200));
    assert_eq!(
        gateway.get(&one, SECRET).problem(429)["detail"],
        "the gateway is at its limit of requests"
    );

    let id = gateway.get(&admin, "/v1/admin/profiles/two/tokens").json()[0]["id"].clone();
    gateway.call(&admin, &format!("DELETE /v1/admin/tokens/{}", id.as_str().unwrap()), "").text();
    drop((running, waiting));
    eventually(|| gateway.get(&admin, "/metrics").text().contains("requests_in_progress 0\n"));
}

#[test]
fn idle_connections_make_room() {
    let gateway = Gateway::new("[gateway]\nconnections = 8");
    let token = gateway.token("acme", "service");
    let running = gateway.begin_exec(&token, "until test -e go; do sleep 0.02; done");
    let mut idle: Vec<_> = (0..50).map(|_| gateway.connect()).collect();
    gateway.exec(&token, "touch go").ok();
    running.said().ok();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn output_is_cut_at_its_limit() {
    let gateway = Gateway::new("");
    let token = gateway.tenant("loud", "[limits]\noutput_mib = 1");
    for command in ["yes", "yes | head -c 1048577"] {
        let said = gateway.exec(&token, command);
        said.ends("exit", "output_mib");
        assert_eq!(said.out.len(), 1 << 20);
    }
    gateway.exec(&token, "yes | head -c 1048576").ok();
    gateway.call(&token, "POST /v1/redact", vec![0; (1 << 20) + 1]).problem(413);
}

#[test]
fn forks_and_memory_are_bounded() {
    let gateway = Gateway::new("");
    let (greedy, other) = (
        gateway.tenant("greedy", "[limits]\nprocesses = 24\nmemory_mib = 64"),
        gateway.token("acme", "agent"),
    );
    let said = gateway.exec(&greedy, "head -c 200000000 /dev/zero | tail -c 200000000 | wc -c");
    assert!(said.out.trim() != "200000000" && said.err.contains("memory"), "{said:?}");

    let nap = nap();
    let mut forker =
        gateway.begin_exec(&greedy, &format!("for i in $(seq 100); do {nap} & done; wait"));
    assert!(forker.event()["text"].as_str().unwrap().contains("fork"));
    eventually(|| count_running(&nap) > 0);
    assert!(count_running(&nap) < 24);
    gateway.exec(&greedy, "true").ends("denied", "processes");
    gateway.exec(&other, "for i in $(seq 50); do sleep 0.1 & done; wait").ok();
    drop(forker);
    eventually(|| gateway.exec(&greedy, "true").last["code"] == 0);
}

#[test]
fn a_full_workspace_ends_its_commands_and_can_be_cleaned() {
    let gateway = Gateway::new("");
    let token = gateway.tenant("hoarder", "[approvals]\nmode = 'off'\n[limits]\nworkspace_mib = 8");
    let fills = [
        "for i in $(seq 40); do head -c 1000000 /dev/zero > f$i; done",
        "mkdir /tmp/f; for i in $(seq 40); do head -c 1000000 /dev/zero > /tmp/f/$i; done; chmod 0 /tmp/f",
        "mkdir f; seq -f f/%g 5000 | xargs touch",
    ];
    for fill in fills {
        gateway.exec(&token, &format!("{fill}; sleep 600")).ends("exit", "workspace");
        assert!(gateway.exec(&token, "echo x > more || mkdir more").err.contains("more"));
        gateway.exec(&gateway.token("acme", "agent"), "head -c 20000000 /dev/zero > big").ok();
        gateway.exec(&token, "chmod -f 700 /tmp/f; rm -rf /workspace/f* /tmp/f").ok();
        gateway.exec(&token, "echo x > again").ok();
    }
    let hidden =
        "for i in $(seq 40); do exec {n}> f; rm f; head -c 1000000 /dev/zero >&$n; done; sleep 600";
    gateway.exec(&token, hidden).ends("exit", "workspace");
}

#[test]
fn a_full_audit_log_stops_its_tenant_until_it_is_archived() {
    let gateway = Gateway::new("[audit]\nrotate_kib = 256");
    let (loud, other) =
        (gateway.tenant("loud", "[limits]\naudit_mib = 1"), gateway.token("acme", "service"));
    let check = || {
        gateway.post(&loud, "/v1/check", json!({"command": format!("echo {}", "x ".repeat(2000))}))
    };
    let allowed = (0..1000).take_while(|_| check().status == 200).count();
    assert!(check().problem(429)["detail"].to_string().contains("audit_mib"));
    assert_eq!(gateway.audit("loud", "check").len(), allowed);
    gateway.get(&other, SECRET).text();
    gateway.scratch.shell("mkdir archive; mv home/state/audit/loud/0* archive").ok();
    eventually(|| check().status == 200);
}
