//! Several gateways on one database.

use std::thread;

use serde_json::json;

use crate::{
    harness::{ASKS, Gateway},
    postgres::Postgres,
    support::{Scratch, eventually, finish},
    token_server::TokenServer,
};

const SECRET: &str = "/v1/secrets/API_KEY";

fn with_profile() -> (Postgres, String) {
    let server = Postgres::start();
    server
        .shell("keyfold profile create acme; echo fake-first-value | keyfold secret set API_KEY")
        .ok();
    let service = token(&server, "service");
    (server, service)
}

fn token(server: &Postgres, role: &str) -> String {
    server.shell(&format!("keyfold token create --role {role}")).ok().trim().into()
}

fn value(node: &Gateway, token: &str) -> String {
    node.get(token, SECRET).json()["value"].as_str().unwrap().into()
}

#[test]
fn a_change_reaches_every_node_and_a_request_costs_no_query() {
    let (server, service) = with_profile();
    let nodes = [(); 2].map(|()| server.node(""));
    assert!(nodes.iter().all(|node| value(node, &service) == "fake-first-value"));
    nodes[0].get("kfgt_unknown", SECRET).problem(401);
    server.sql("alter table keyfold_items rename to hidden");
    assert_eq!(value(&nodes[0], &service), "fake-first-value");
    assert_eq!(
        nodes[0].post(&service, "/v1/check", json!({"command": "ls"})).json()["verdict"],
        "allow"
    );
    assert_eq!(nodes[0].exec(&service, "echo $API_KEY").ok(), "[REDACTED:API_KEY]\n");
    nodes[0].get("kfgt_unknown", SECRET).problem(401);
    server.sql("alter table hidden rename to keyfold_items");

    server.shell("echo fake-second-value | keyfold secret set API_KEY").ok();
    eventually(|| nodes.iter().all(|node| value(node, &service) == "fake-second-value"));
    assert_eq!(nodes[1].redact(&service, "fake-first-value"), "[REDACTED:API_KEY]");
    let mut running = nodes[1].begin_exec(&service, "echo up; sleep 600");
    assert_eq!(running.event()["text"], "up\n");
    server.shell(&format!("echo {service} | keyfold token revoke")).ok();
    eventually(|| nodes.iter().all(|node| node.get(&service, SECRET).status == 401));
    running.said().ends("exit", "no longer valid");
    eventually(|| server.shell("keyfold audit -p acme").ok().contains("revoked"));
}

#[test]
fn a_missed_notice_is_caught_up_with() {
    let (server, service) = with_profile();
    let node = server.node("");
    value(&node, &service);
    server.sql("delete from keyfold_items where path like 'tokens/%'");
    assert_eq!(value(&node, &service), "fake-first-value");
    server.sql("select pg_terminate_backend(pid) from pg_stat_activity where application_name like 'keyfold%'");
    eventually(|| node.get(&service, SECRET).status == 401);
}

#[test]
fn a_node_that_is_cut_off_refuses_and_recovers_and_loses_no_record() {
    let (server, service) = with_profile();
    let node = server.node("[database]\ngrace_s = 3");
    value(&node, &service);
    let mut running = node.begin_exec(&service, "echo up; sleep 600");
    running.event();
    server.control("stop");
    let mut reads = 1;
    eventually(|| {
        let status = node.get(&service, SECRET).status;
        reads += usize::from(status == 200);
        status == 503
    });
    assert!(reads > 1);
    assert_eq!(node.get("", "/healthz").problem(503)["code"], "database");
    running.said().ends("exit", "lost its database");
    server.control("start");
    eventually(|| node.get("", "/healthz").status == 200);
    assert_eq!(value(&node, &service), "fake-first-value");
    eventually(|| {
        server.shell("keyfold audit -p acme").ok().matches("secret.get").count() == reads + 1
    });
    server.sql("update keyfold_home set version = 2");
    eventually(|| node.get("", "/healthz").status == 503);
    eventually(|| node.scratch.read("log").contains("newer than this keyfold"));
}

#[test]
fn an_approval_is_answered_once_on_any_node() {
    let (server, service) = with_profile();
    let (approver, mut nodes) = (token(&server, "approver"), [(); 3].map(|()| server.node("")));
    let mut waiting = nodes[0].begin_exec(&service, ASKS);
    let id = waiting.event()["id"].as_str().unwrap().to_owned();
    assert_eq!(nodes[1].get(&approver, "/v1/approvals").json()[0]["command"], ASKS);
    let answer = |node: &Gateway| {
        node.post(&approver, &format!("/v1/approvals/{id}"), json!({"decision": "once"})).status
    };
    let mut statuses = thread::scope(|scope| {
        nodes.each_ref().map(|node| scope.spawn(|| answer(node))).map(|one| one.join().unwrap())
    });
    statuses.sort();
    assert_eq!((statuses, &*waiting.said().out), ([200, 404, 404], "ran\n"));

    let mut waiting = nodes[1].begin_exec(&service, ASKS);
    server
        .shell(&format!("keyfold approvals deny {}", waiting.event()["id"].as_str().unwrap()))
        .ok();
    waiting.said().ends("denied", "the approver denied");

    let mut waiting = [1, 2].map(|at| nodes[at].begin_exec(&service, ASKS));
    waiting.iter_mut().for_each(|one| drop(one.event()));
    let [left, _kept] = waiting;
    drop(left);
    nodes[2].child.kill().unwrap();
    eventually(|| nodes[0].get(&approver, "/v1/approvals").json() == json!([]));
}

#[test]
fn a_confirmation_and_a_cool_down_are_shared() {
    let (server, service) = with_profile();
    server.shell("for key in one two; do echo fake-pool-$key | keyfold auth add openai; done").ok();
    let (admin, [a, b]) = (token(&server, "admin"), [(); 2].map(|()| server.node("")));
    let lease = |node: &Gateway| node.post(&service, "/v1/pools/openai/lease", json!({})).json();
    assert_eq!(lease(&b)["value"], "fake-pool-one");
    a.post(&service, "/v1/pools/openai/report", json!({"id": lease(&a)["id"], "status": 429}))
        .json();
    eventually(|| lease(&b)["value"] == "fake-pool-two");

    let call = "DELETE /v1/admin/profiles/acme";
    let confirmed = format!(
        "{call}?confirm={}",
        a.call(&admin, call, "").problem(428)["confirm"].as_str().unwrap()
    );
    assert!(b.call(&admin, &confirmed, "").status < 300);
    eventually(|| a.get(&service, SECRET).status == 401);
}

#[test]
fn a_refresh_token_is_spent_once_whatever_befalls_its_node() {
    for fate in ["nothing", "restart", "kill"] {
        let ((server, service), provider) = (with_profile(), TokenServer::start());
        let login = json!({"access_token": "fake-key-access-0", "refresh_token": "fake-key-refresh-0", "expires_in": 0});
        let policy = format!("[pools.anthropic]\ntoken_url = \"{}/token\"", provider.url);
        server.shell(&format!("echo '{policy}' > p; keyfold profile apply p; echo '{login}' | keyfold auth add anthropic --oauth")).ok();
        let [mut a, b] = [(); 2].map(|()| server.node(""));
        let begin = |node: &Gateway| {
            node.begin(&service, "POST /v1/pools/anthropic/lease", "content-length: 0")
        };
        provider.state().held = true;
        let _first = begin(&a);
        eventually(|| provider.state().requests.len() == 1);
        match fate {
            "restart" => server.control("restart"),
            "kill" => a.child.kill().unwrap(),
            _ => {}
        }
        let second = (fate == "nothing").then(|| begin(&b));
        let lease = || b.call(&service, "POST /v1/pools/anthropic/lease", "");
        if second.is_none() {
            eventually(|| lease().status == 429);
        }
        provider.state().held = false;
        match fate {
            "kill" => assert!(server.shell("keyfold auth status").out.contains("log in again")),
            "restart" => eventually(|| lease().status == 200),
            _ => assert_eq!(
                crate::harness::Reply::read(second.unwrap()).json()["value"],
                "fake-key-access-1"
            ),
        }
        assert_eq!(provider.state().requests.len(), 1, "{fate}");
    }
}

#[test]
fn a_new_key_seals_nothing_until_every_node_has_it() {
    let (server, service) = with_profile();
    let (near, machine) = (server.node(""), Scratch::new());
    let copy = || std::fs::copy(server.path("key"), machine.path("key")).unwrap();
    copy();
    let mut command = server.on(&machine, "keyfold", &[]);
    command.env("KEYFOLD_MASTER_KEY_FILE", machine.path("key"));
    let far = Gateway::start(Scratch::new(), command);
    server.shell("keyfold key rotate").fails(1, &["1 running node(s) lack the new key"]);
    server.shell("echo fake-second-value | keyfold secret set API_KEY").ok();
    assert_eq!(value(&far, &service), "fake-second-value");
    let old = server.sql("select key_id from keyfold_home");
    copy();
    server.shell("keyfold key rotate; echo fake-third-value | keyfold secret set API_KEY").ok();
    eventually(|| [&near, &far].iter().all(|node| value(node, &service) == "fake-third-value"));
    assert_ne!(server.sql("select key_id from keyfold_home"), old);
    assert_eq!(std::fs::read_to_string(server.path("key")).unwrap().matches("kfmk1_").count(), 1);
    assert_eq!(
        server.sql("select count(distinct substring(content for 8)) from keyfold_items"),
        "1"
    );
}

#[test]
fn only_so_many_profiles_are_kept_in_memory() {
    let (server, machine) = (Postgres::start(), Scratch::new());
    (0..40).for_each(|n| {
        machine.write(&format!("home/profiles/p{n}/.env"), format!("API_KEY=fake-{n}"))
    });
    let script = "for n in $(seq 0 39); do KEYFOLD_DATABASE_URL= keyfold token create -p p$n --role service; done; keyfold store migrate --json >&2";
    let tokens = finish(&mut server.on(&machine, "bash", &["-ec", script]), "").out;
    let node = server.node("[gateway]\ncache_profiles = 8");
    for (n, token) in tokens.lines().enumerate().cycle().take(80) {
        assert_eq!(value(&node, token), format!("fake-{n}"));
    }
    let metrics = node.get(&token(&server, "admin"), "/metrics").text();
    let kept = metrics
        .lines()
        .find_map(|line| line.strip_prefix("keyfold_profiles ")?.parse::<u32>().ok());
    assert!(kept.is_some_and(|kept| (1..=10).contains(&kept)), "{metrics}");
}

#[test]
fn a_refresh_whose_answer_is_lost_is_not_made_again() {
    let ((server, _), provider) = (with_profile(), TokenServer::start());
    provider.state().canned = Some(("200 OK".into(), "{".into()));
    let login = json!({"access_token": "fake-key-access-0", "refresh_token": "fake-key-refresh-0", "expires_in": 0});
    let policy = format!("[pools.anthropic]\ntoken_url = \"{}/token\"", provider.url);
    server.shell(&format!("echo '{policy}' > p; keyfold profile apply p; echo '{login}' | keyfold auth add anthropic --oauth")).ok();
    eventually(|| {
        server.shell("keyfold run true; keyfold auth status").out.contains("log in again")
    });
    assert_eq!(provider.state().requests.len(), 1);
}

#[test]
fn one_locked_profile_holds_up_no_other() {
    let (server, _) = with_profile();
    let (admin, node) = (token(&server, "admin"), server.node("[database]\nconnections = 4"));
    let (url, home) = (server.url().into(), keyfold_store::Home::at(server.path("other")));
    keyfold_store::files::put(&home.key_file(), &std::fs::read(server.path("key")).unwrap(), 0o600)
        .unwrap();
    let other = keyfold_store::Database::open(&url, &home, &Default::default()).unwrap();
    let _held = keyfold_store::Store::begin(&other, &"acme".parse().unwrap()).unwrap();
    let _waiting = [(); 6]
        .map(|()| node.begin(&admin, "POST /v1/admin/profiles/acme/resume", "content-length: 0"));
    eventually(|| server.sql("select count(*) from pg_locks where not granted") != "0");
    assert_eq!(node.call(&admin, "PUT /v1/admin/profiles/globex", "").status, 201);
    assert!(
        node.call(&admin, "PUT /v1/admin/profiles/globex/secrets/A", r#"{"value": "b"}"#).status
            < 300
    );
}

#[test]
fn audit_records_that_cannot_be_sent_are_reported_and_kept() {
    let (server, service) = with_profile();
    let node = server.node("");
    server.sql("alter table keyfold_audit add constraint shut check (false) not valid");
    value(&node, &service);
    eventually(|| node.scratch.read("log").contains("audit records wait"));
    assert_eq!(server.shell("keyfold run true; keyfold audit > /dev/null; keyfold doctor").code, 1);
    server.sql("alter table keyfold_audit drop constraint shut");
    eventually(|| server.shell("keyfold audit").ok().contains("secret.get"));
}

#[test]
fn a_rotated_key_stays_hidden_from_a_warm_sandbox() {
    let ((server, service), shown) = (with_profile(), Scratch::new());
    shown
        .shell(&format!("chmod 755 .; mkdir keys; cp {} keys/key", server.path("key").display()))
        .ok();
    let (root, key) = (shown.path(""), shown.path("keys/key"));
    server.shell(&format!("echo '[sandboxes.local]\nkind = \"local\"\nread = [{root:?}]' > p; keyfold profile apply p")).ok();
    let machine = Scratch::new();
    let mut command = server.on(&machine, "keyfold", &[]);
    command.env("KEYFOLD_MASTER_KEY_FILE", &key);
    let (node, look) =
        (Gateway::start(machine, command), format!("cd {root:?} && find . -path './k*'"));
    assert_eq!(node.exec(&service, &look).out, "./keys\n");
    server.shell(&format!("KEYFOLD_MASTER_KEY_FILE={key:?} keyfold key rotate")).ok();
    assert_eq!(node.exec(&service, &look).out, "./keys\n");
}
