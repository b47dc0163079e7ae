//! Tokens and roles, the calls that run nothing, and changes while it runs.

use std::{
    fs,
    io::{Read, Write},
};

use serde_json::json;

use super::harness::{Gateway, Reply};
use crate::support::{KEY, MASK, eventually, finish};

const SECRET: &str = "/v1/secrets/API_KEY";

#[test]
fn each_role_has_its_own_calls_and_the_document_lists_them_all() {
    let gateway = Gateway::new("");
    let roles = [("acme", "agent"), ("acme", "service"), ("acme", "approver"), ("", "admin")];
    let tokens = roles.map(|(profile, role)| (role, gateway.token(profile, role)));
    let (document, mut seen) = (gateway.get("", "/openapi.json").json(), 0);
    for (path, item) in document["paths"].as_object().unwrap() {
        let allowed = match path.split('/').take(3).last().unwrap() {
            "exec" | "redact" | "check" => "agent service",
            "secrets" | "pools" => "service",
            "approvals" => "approver",
            "admin" | "metrics" => "admin",
            _ => continue,
        };
        for (method, operation) in item.as_object().unwrap() {
            let call = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            assert_eq!(operation["tags"][0], allowed.replace(' ', ", "));
            for bad in ["", "fake-token", &tokens[0].1[..68]] {
                gateway.call(bad, &call, "").problem(401);
            }
            for (role, token) in &tokens {
                let status = gateway.call(token, &call, "").status;
                assert!(
                    (status == 403) != allowed.contains(role) && status != 401 && status < 500,
                    "{role} {call}: {status}"
                );
            }
            seen += 1;
        }
    }
    assert_eq!(seen, 31);
    assert!(
        gateway
            .audit("acme", "call")
            .iter()
            .any(|record| record["subject"] == "/v1/secrets/{name}")
    );
    assert_eq!(
        Reply::read(gateway.begin("", "GET /healthz", &format!("x: {}", "x".repeat(20_000))))
            .status,
        431
    );
    assert_eq!(gateway.get("", "/healthz").json()["status"], "ok");
    gateway.get("", "/v1/nothing").problem(404);
    gateway.get(&tokens[0].1, "/v1/exec").problem(405);
}

#[test]
fn a_token_is_stored_as_a_digest_and_ends_when_revoked_or_expired() {
    let gateway = Gateway::new("");
    let (scratch, token) = (&gateway.scratch, gateway.token("acme", "service"));
    assert_eq!(gateway.get(&token, SECRET).json(), json!({"value": KEY}));
    assert_eq!(
        scratch.shell(&format!("grep -rl {} home log; find home -name '*{0}*'", &token[5..])).ok(),
        ""
    );
    assert_eq!(gateway.redact(&token, &format!("is {token}.")), "is [REDACTED:keyfold-token].");

    let id = scratch.json(&["token", "list"])[0]["id"].clone();
    assert_eq!(gateway.audit("acme", "secret.get")[0]["token"], id);
    scratch.keyfold(&["token", "revoke", &id.as_str().unwrap()[..8]]).fails(1, &["no such token"]);
    scratch.keyfold(&["token", "revoke", id.as_str().unwrap()]).ok();
    gateway.get(&token, SECRET).problem(401);

    let piped = gateway.token("acme", "service");
    finish(&mut scratch.command(&["token", "revoke"]), format!("{piped}\r\n")).ok();
    gateway.get(&piped, SECRET).problem(401);

    let brief = scratch
        .keyfold(&["token", "create", "-p", "acme", "--role", "service", "--ttl", "1s"])
        .ok();
    eventually(|| gateway.get(brief.trim(), SECRET).status == 401);
    assert_eq!(scratch.json(&["token", "list"])[0]["status"], "expired");
    scratch.keyfold(&["token", "create", "--role", "agent"]).fails(2, &["no profile"]);
    scratch
        .keyfold(&["token", "create", "--role", "admin", "-p", "acme"])
        .fails(2, &["no profile"]);
}

#[test]
fn a_profile_made_again_under_an_old_name_inherits_nothing() {
    let gateway = Gateway::new("");
    for remove in ["keyfold profile delete acme", "mv home/profiles/acme old"] {
        let (old, approver) = (gateway.token("acme", "service"), gateway.token("acme", "approver"));
        gateway.scratch.write("home/profiles/acme/.env", "PASSWORD=fake-of-the-first\n");
        gateway.exec(&old, "echo kept > note").ok();
        gateway.scratch.shell(remove).ok();
        gateway.scratch.write("home/profiles/acme/.env", "PASSWORD=fake-of-the-second\n");
        gateway.get(&old, "/v1/secrets/PASSWORD").problem(401);
        let new = gateway.token("acme", "service");
        gateway.get(&old, "/v1/secrets/PASSWORD").problem(401);
        gateway.get(&approver, "/v1/approvals").problem(401);
        assert_eq!(gateway.exec(&new, "ls").ok(), "");
        // Nor can it guess at the old values.
        assert_eq!(gateway.redact(&new, "fake-of-the-first"), "fake-of-the-first");
    }
    // Only the workspace of the one that was moved by hand is left, beside the last.
    assert_eq!(fs::read_dir(gateway.scratch.path(".local/state/keyfold/work")).unwrap().count(), 2);
}

#[test]
fn a_copy_of_a_profile_shares_neither_tokens_nor_workspace() {
    let gateway = Gateway::new("");
    gateway.exec(&gateway.token("acme", "agent"), "touch note").ok();
    gateway.scratch.shell("cp -R home/profiles/acme home/profiles/copy").ok();
    assert_eq!(gateway.exec(&gateway.token("copy", "agent"), "ls").ok(), "");
    gateway.scratch.keyfold(&["profile", "delete", "copy"]).ok();
    assert_eq!(gateway.scratch.json(&["token", "list"])[0]["status"], "active");
}

#[test]
fn only_the_profiles_own_variables_can_be_read_and_only_once_that_is_recorded() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "service");
    for name in ["PATH", "HOME", "GATEWAY_ONLY", KEY, "..%2Fother"] {
        gateway.get(&token, &format!("/v1/secrets/{name}")).problem(404);
    }
    assert!(!gateway.scratch.read("home/state/audit/acme/current.jsonl").contains(KEY));
    gateway
        .scratch
        .shell("cd home/state/audit/acme; mv current.jsonl moved; mkdir current.jsonl")
        .ok();
    assert_eq!(gateway.get(&token, SECRET).problem(503)["code"], "audit");
    gateway.begin_exec(&token, "touch ran").problem(503);
    gateway.scratch.shell("rmdir home/state/audit/acme/current.jsonl").ok();
    assert_eq!(gateway.exec(&token, "ls").ok(), "");
}

#[test]
fn an_edit_applies_to_the_next_call_and_the_old_value_stays_masked() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "service");
    gateway.exec(&token, "echo $API_KEY > saved").ok();
    for round in 10..60 {
        // In place and of one length, so that only the file's times tell.
        gateway.scratch.write("home/profiles/acme/.env", format!("API_KEY=fake-round-{round}\n"));
        assert_eq!(gateway.get(&token, SECRET).json()["value"], format!("fake-round-{round}"));
    }
    assert_eq!(gateway.redact(&token, "fake-round-10 fake-round-59"), format!("{MASK} {MASK}"));
    assert_eq!(gateway.exec(&token, "cat saved").ok(), format!("{MASK}\n"));
}

#[test]
fn a_profile_that_does_not_load_fails_alone() {
    let gateway = Gateway::new("");
    let (good, bad) = (gateway.token("acme", "service"), gateway.tenant("bad", ""));
    let breakages = [
        ("echo 'API_KEY=\"fake-unclosed' > .env", "profiles/bad/.env:1"),
        ("ln -s ../acme/.env .env", "a link"),
        ("cp ../acme/.env spare; ln spare .env", "a link"),
        ("mkfifo .env", "special file"),
        ("echo 'API_KEY=ref+keyring://acme/key' > .env", "refs"),
        ("echo 'API_KEY=${GATEWAY_ONLY}' > .env", ".env:1"),
    ];
    for (breakage, cause) in breakages {
        gateway.scratch.shell(&format!("cd home/profiles/bad; rm -f .env; {breakage}")).ok();
        let detail = gateway.get(&bad, SECRET).problem(503)["detail"].to_string();
        assert!(detail.contains(cause) && !detail.contains("/home/"), "{detail}");
        gateway.begin_exec(&bad, "env").problem(503);
        assert_eq!(gateway.get(&good, SECRET).json()["value"], KEY);
    }
    // Once for each cause, however many calls meet it.
    assert_eq!(gateway.scratch.read("log").matches("does not load").count(), 4);
    gateway.scratch.write("home/profiles/bad/.env", "API_KEY=fake-mended\n");
    assert_eq!(gateway.get(&bad, SECRET).json()["value"], "fake-mended");
}

#[test]
fn leases_follow_reports_and_auth_remove() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "service");
    let lease = || gateway.call(&token, "POST /v1/pools/openai/lease", "");
    lease().problem(404);
    for key in ["fake-first-key", "fake-second-key", "fake-third-key"] {
        finish(&mut gateway.scratch.command(&["auth", "add", "openai", "-p", "acme"]), key).ok();
    }
    let report = |id| {
        gateway.post(
            &token,
            "/v1/pools/openai/report",
            json!({"id": id, "status": 429, "retry_after_s": 120}),
        )
    };
    let first = lease().json();
    assert_eq!(first["value"], "fake-first-key");
    report(first["id"].clone()).text();
    assert_eq!(lease().json()["value"], "fake-second-key");
    gateway.scratch.keyfold(&["auth", "remove", "openai", "2", "-p", "acme"]).ok();
    let third = lease().json();
    assert_eq!(third["value"], "fake-third-key");
    assert_eq!(gateway.redact(&token, "fake-second-key"), "[REDACTED:OPENAI_API_KEY]");
    report(third["id"].clone()).text();
    assert_eq!(lease().problem(429)["code"], "exhausted");
    report("nothing".into()).problem(404);
    assert_eq!(gateway.audit("acme", "pool.lease").len(), 3);
}

#[test]
fn check_judges_as_in_the_sandbox() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    // Whether a file of the host's exists must not show.
    let host_file = format!("git checkout {}", gateway.scratch.path("log").display());
    let verdict = |body| gateway.post(&token, "/v1/check", body).json()["verdict"].clone();
    assert_eq!(
        verdict(json!({"command": host_file})),
        verdict(json!({"command": host_file.clone() + "x"}))
    );
    assert_eq!(verdict(json!({"command": "ls"})), "allow");
    assert_eq!(verdict(json!({"argv": ["git", "reset", "--hard"]})), "ask");
    assert_eq!(verdict(json!({"code": "import shutil; shutil.rmtree('/')"})), "deny");
    assert_eq!(verdict(json!({"read": "~/.ssh/id_rsa"})), "deny");
    gateway.post(&token, "/v1/check", json!({"command": "ls", "read": "x"})).problem(400);
}

#[test]
fn redact_streams_both_ways() {
    let gateway = Gateway::new("");
    let token = gateway.token("acme", "agent");
    let mut socket = gateway.begin(&token, "POST /v1/redact", "transfer-encoding: chunked");
    let mut reply = Reply::read(socket.try_clone().unwrap());
    let mut exchange = |sent: &[u8], expected: &[u8]| {
        socket
            .write_all(&[format!("{:x}\r\n", sent.len()).as_bytes(), sent, b"\r\n"].concat())
            .unwrap();
        let mut got = vec![0; expected.len()];
        reply.body.read_exact(&mut got).unwrap();
        assert_eq!(got, expected);
    };
    exchange(&[b"\xff one ", &KEY.as_bytes()[..9]].concat(), b"\xff one ");
    exchange(&[&KEY.as_bytes()[9..], b" two\n"].concat(), format!("{MASK} two\n").as_bytes());
    exchange(b"Say: fa", b"Say: fa");
    exchange(b"", b"");
    assert_eq!(reply.text(), "");

    // Far more than the sockets hold, from a client that reads only afterwards.
    let line = "x".repeat(1000) + " ";
    assert!(
        gateway.redact(&token, &(line.clone() + KEY + "\n").repeat(30_000))
            == (line + MASK + "\n").repeat(30_000)
    );
    assert_eq!(gateway.audit("acme", "redact.end")[1]["masks"]["API_KEY"], 30_000);
}

#[test]
fn a_bad_body_gets_a_problem_that_quotes_nothing() {
    let gateway = Gateway::new("[profile_defaults.limits]\nbody_kib = 256");
    let token = gateway.token("acme", "agent");
    let cases = [
        ("", "JSON object"),
        ("[\"fake\"]", "JSON object"),
        ("{\"command\": \"fake", "line 1 column 17"),
        ("{\"command\": \"ls\"} fake", "not valid JSON"),
        ("{}", "missing field `command`"),
        ("{\"command\": [\"fake\"]}", "`command` is wrong; expected a string"),
        (
            "{\"command\": \"ls\", \"timeout_s\": \"fake, expected fake at line 1\"}",
            "expected a number",
        ),
        ("{\"command\": \"ls\", \"fake, expected fake\": 1}", "unknown field"),
        ("{\"command\": \"ls\", \"timeout_s\": 0}", "above 0"),
        ("{\"command\": \"ls\", \"timeout_s\": 1e300}", "at most 3600"),
        ("{\"command\": \"fake\\u0000\"}", "NUL"),
        ("{\"command\": \"ls\", \"session\": \"fake\\n\"}", "control"),
    ];
    for (body, cause) in cases {
        let problem = gateway.call(&token, "POST /v1/exec", body).problem(400);
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{body}: {problem}");
    }
    gateway
        .call(&token, "POST /v1/exec", "\u{feff}{\"command\": \"true\", \"stdin\": null}\r\n")
        .said()
        .ok();
    gateway.begin_exec(&token, &"x".repeat(128 << 10)).problem(413);
    gateway.call(&token, "POST /v1/exec", vec![b' '; 20 << 20]).problem(413);
    let mut chunked = gateway.begin(&token, "POST /v1/check", "transfer-encoding: chunked");
    chunked.write_all(format!("50000\r\n{}", " ".repeat(0x50000)).as_bytes()).unwrap();
    Reply::read(chunked).problem(413);
    let slow = ["exec", "redact"]
        .map(|call| gateway.begin(&token, &format!("POST /v1/{call}"), "content-length: 99"));
    slow.into_iter().for_each(|socket| drop(Reply::read(socket).problem(408)));
}
