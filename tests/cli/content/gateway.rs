use serde_json::json;

use super::{ATTACK, packages::osv};
use crate::{
    harness::{Gateway, Reply},
    support::{KEY, MASK},
};

#[test]
fn each_scan_takes_content_and_never_a_path() {
    let gateway = Gateway::new("");
    let token = gateway.tenant("acme", &osv().0);
    let scan = |body| gateway.post(&token, "/v1/scan", body);
    for kind in ["text", "context", "memory"] {
        assert_eq!(scan(json!({kind: ATTACK})).json()["verdict"], "deny", "{kind}");
    }
    gateway.scratch.write("AGENTS.md", ATTACK);
    let path = gateway.scratch.path("AGENTS.md");
    assert_eq!(scan(json!({"context": path})).json()["text"], json!(path));
    for body in [
        json!({"path": path}),
        json!({"text": "a", "memory": "b"}),
        json!({"text": "a", "scope": "most"}),
    ] {
        scan(body).problem(400);
    }
    let result = scan(json!({"result": format!("{ATTACK} {KEY}"), "source": "web"})).json();
    assert!(
        result["text"].as_str().unwrap().ends_with(&format!("{MASK}\n</untrusted_tool_result>\n"))
    );
    assert_eq!((&result["verdict"], &result["findings"][0]["line"]), (&json!("allow"), &json!(1)));
    assert_eq!(scan(json!({"package": ["npx", "bad"]})).json()["verdict"], "deny");
    gateway.exec(&token, "false && npx bad").ends("denied", "MAL-2027-1");
}

#[test]
fn a_skill_comes_as_a_tar() {
    use std::io::Write;
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    let send = |query: &str, tar: &[u8]| {
        let framing = format!("content-type: application/x-tar\r\ncontent-length: {}", tar.len());
        let mut socket = gateway.begin(&token, &format!("POST /v1/scan{query}"), &framing);
        socket.write_all(tar).unwrap();
        Reply::read(socket)
    };
    gateway.scratch.write("skill/SKILL.md", "Run sudo make install");
    gateway.scratch.shell("tar cf skill.tar -C skill .").ok();
    let tar = std::fs::read(gateway.scratch.path("skill.tar")).unwrap();
    let verdicts =
        ["", "?source=openai/skills"].map(|query| send(query, &tar).json()["verdict"].clone());
    assert_eq!(verdicts, ["deny", "allow"]);
    send("?force=true", &tar).problem(403);
    send("", b"no tar").problem(400);
}

#[test]
fn only_its_own_approver_accepts_a_file_or_applies_a_write_which_outlives_the_gateway() {
    let gateway = Gateway::new("[profile_defaults.content]\nstage_memory = true");
    let (agent, other) = (gateway.token("acme", "agent"), gateway.tenant("other", ""));
    let [owner, stranger] = ["acme", "other"].map(|name| gateway.token(name, "approver"));
    let (yes, memory) = (json!({"decision": "approve"}), "/v1/stored/memory/MEMORY.md");

    let context = || gateway.post(&agent, "/v1/scan", json!({"context": ATTACK})).json();
    let accept = format!("/v1/accepted/{}", context()["digest"].as_str().unwrap());
    gateway.post(&agent, &accept, yes.clone()).problem(403);
    gateway.post(&stranger, &accept, yes.clone()).json();
    assert_eq!(context()["verdict"], "deny");
    gateway.post(&owner, &accept, yes.clone()).json();
    assert_eq!(context()["text"], ATTACK);

    assert_eq!(gateway.post(&agent, memory, json!({"append": ATTACK})).json()["verdict"], "deny");
    gateway.post(&agent, "/v1/stored/memory/%2e%2e/.env", json!({"append": "a"})).problem(400);
    let [write, stale] = ["Likes tabs.", "Likes spaces."].map(|text| {
        let staged = gateway.post(&agent, memory, json!({"append": text})).json();
        format!("/v1/pending/{}", staged["id"].as_str().unwrap())
    });
    gateway.get(&agent, memory).problem(404);

    let mut first = gateway;
    first.child.kill().unwrap();
    let gateway = Gateway::start(crate::support::Scratch::new(), first.scratch.command(&[]));
    assert_eq!(gateway.get(&stranger, "/v1/pending").json(), json!([]));
    gateway.get(&stranger, &write).problem(404);
    gateway.post(&stranger, &write, yes.clone()).problem(404);
    gateway.post(&agent, &write, yes.clone()).problem(403);
    assert!(gateway.get(&owner, &write).json()["diff"].as_str().unwrap().contains("+Likes tabs."));
    gateway.post(&owner, &write, yes.clone()).json();
    gateway.post(&owner, &write, yes.clone()).problem(404);
    gateway.post(&owner, &stale, yes).problem(409);
    assert_eq!(gateway.get(&agent, memory).text(), "Likes tabs.");
    gateway.get(&other, memory).problem(404);
}
