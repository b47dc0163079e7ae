//! `keyfold mcp`, and another server's messages through `keyfold run`.

use std::{io::Write, process::Child};

use serde_json::{Value, json};

use crate::support::{KEY, MASK, Scratch, collect, eventually, finish, is_running, read_until};

fn start(scratch: &Scratch) -> Child {
    let mut server = scratch.command(&["mcp", "-p", "acme"]).spawn().unwrap();
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask(&mut server, "initialize", client)["serverInfo"]["name"], "keyfold");
    tell(&mut server, json!({"method": "notifications/initialized"}));
    server
}

fn tell(server: &mut Child, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    writeln!(server.stdin.as_mut().unwrap(), "{message}").unwrap();
}

fn ask(server: &mut Child, method: &str, params: Value) -> Value {
    tell(server, json!({"id": 1, "method": method, "params": params}));
    let line = read_until(server.stdout.as_mut().unwrap(), "\n");
    assert!(!line.contains(KEY), "{line}");
    serde_json::from_str::<Value>(&line).unwrap()["result"].take()
}

#[test]
fn no_tool_returns_a_value() {
    let scratch = Scratch::new();
    let mut server = start(&scratch);
    let mut call = |name, arguments| {
        ask(&mut server, "tools/call", json!({"name": name, "arguments": arguments}))
    };
    assert_eq!(
        call("run", json!({"command": "echo $API_KEY"}))["structuredContent"]["stdout"],
        format!("{MASK}\n")
    );
    assert_eq!(
        call("run", json!({"command": "sleep 60", "timeout_s": 0.1}))["structuredContent"]["exit_code"],
        124
    );
    assert_eq!(
        call("list_secrets", json!({}))["structuredContent"],
        json!({"names": ["API_KEY", "DB_HOST"]})
    );
    assert_eq!(
        call("check", json!({"read": "home/master.key"}))["structuredContent"]["verdict"],
        "deny"
    );
    assert_eq!(call("redact", json!({"text": KEY}))["content"][0]["text"], MASK);
    for (name, arguments) in [
        ("run", json!({"command": "keyfold secret get API_KEY"})),
        ("run", json!({"command": format!("echo '{MASK}' > app.conf")})),
        ("run", json!({"command": "true", "raw": true})),
        ("run", json!({"command": "true", "timeout_s": KEY})),
        ("run", json!({"command": "true", "timeout_s": -1})),
        ("check", json!({})),
    ] {
        assert_eq!(call(name, arguments)["isError"], true);
    }
    collect(server).ok();
}

#[test]
fn a_command_ends_when_it_is_cancelled_or_the_client_leaves() {
    for cancels in [true, false] {
        let scratch = Scratch::new();
        let mut server = start(&scratch);
        let params = json!({"name": "run", "arguments": {"command": "echo $$ > new; mv new pid; exec sleep 600"}});
        tell(&mut server, json!({"id": 2, "method": "tools/call", "params": params}));
        eventually(|| scratch.path("pid").exists());
        match cancels {
            true => tell(
                &mut server,
                json!({"method": "notifications/cancelled", "params": {"requestId": 2}}),
            ),
            false => drop(server.stdin.take()),
        }
        eventually(|| !is_running(&scratch.read("pid")));
        collect(server).ok();
    }
}

#[test]
fn another_servers_messages_stay_json() {
    let scratch = Scratch::new();
    scratch.write("home/profiles/acme/.env", format!("API_KEY={KEY}\nPIN_SECRET=48151623"));
    let message = |id: u32, result: Value| json!({"jsonrpc": "2.0", "id": id, "result": result});
    let sent = [
        message(
            48_151_623,
            json!({"pin": 48_151_623, "nextCursor": "eyJmYWtlIjoxfQ", "text": format!("\"{KEY}\"")}),
        ),
        message(2, json!(["<memory-context>", {"a": "</memory-context>"}])),
        message(
            3,
            json!({"text": format!("-----BEGIN PRIVATE KEY-----\nMIIE{}", "fake".repeat(15)), "n": 1}),
        ),
        message(4, json!({"text": "x".repeat(3 << 20)})),
    ];
    let input = sent.iter().fold(format!("banner {KEY}\n"), |all, one| format!("{all}{one}\n"));
    let out = finish(&mut scratch.command(&["run", "-p", "acme", "--", "cat"]), input).ok();
    let (banner, rest) = out.split_once('\n').unwrap();
    let got: Vec<Value> = rest.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(banner, format!("banner {MASK}"));
    let first = json!({"pin": "[REDACTED:PIN_SECRET]", "nextCursor": "eyJmYWtlIjoxfQ", "text": format!("\"{MASK}\"")});
    assert_eq!((&got[0], &got[1], &got[3]), (&message(48_151_623, first), &sent[1], &sent[3]));
    assert!(got[2]["result"]["n"] == 1 && !got[2].to_string().contains("fakefake"), "{}", got[2]);
}
