//! Pools behind a placeholder.

use serde_json::json;

use super::harness::{Inside, Message, Server, Wire, chunk, say, trusting};
use crate::{
    stores::{POLICY, column},
    support::Scratch,
    token_server::TokenServer,
};

const VARIABLE: &str = "OPENAI_API_KEY";

/// It answers `fake-key-STATUS-...` with that status, and echoes every request.
pub(super) fn provider() -> Server {
    Server::new("https", |request, wire| {
        let key = format!("{}{}", request.header("authorization"), request.header("x-api-key"));
        match key.split('-').find(|word| ["401", "402", "429", "500"].contains(word)) {
            Some(status) => {
                let error = json!({"error": {"code": (status == "401").then_some("invalid_api_key"), "message": key}});
                say(wire, &format!("{status} No\r\nretry-after: 600"), error.to_string())
            }
            None if key.ends_with("access-0") => say(wire, "401 Expired", ""),
            None => say(wire, "200 OK", &request.head),
        }
    })
}

pub(super) fn pooled(server: &Server, keys: &[&str], more: &str) -> Scratch {
    let scratch = trusting();
    let egress = "[egress]\nplaceholders = true\nallow_private = true";
    scratch
        .write(POLICY, format!("{egress}\n[pools.openai]\nbase_url = '{}/v1'\n{more}", server.url));
    keys.iter().for_each(|key| _ = scratch.feed("auth add openai", format!("fake-key-{key}")).ok());
    scratch
}

pub(super) fn keys(seen: &[Message]) -> Vec<&str> {
    seen.iter()
        .map(|one| one.header("authorization").trim_start_matches("Bearer fake-key-"))
        .collect()
}

fn statuses(scratch: &Scratch) -> Vec<String> {
    column(&scratch.report("auth list"), "status")
}

#[test]
fn a_dead_key_fails_over_unseen_and_is_not_sent_again() {
    let server = provider();
    let scratch = pooled(&server, &["429-a", "402-b", "401-c", "good"], "");
    let inside = Inside::new(&scratch, &[]);
    let body = "x".repeat(1 << 20);
    assert!(
        !inside
            .client
            .post(&server.url, &inside.bearer(VARIABLE), &body)
            .is("200")
            .contains("fake")
    );
    let seen = server.seen();
    assert_eq!(keys(&seen), ["429-a", "402-b", "401-c", "good"]);
    assert!(seen.iter().all(|one| one.text() == body && one.header("content-length") == "1048576"));
    assert_eq!(statuses(&scratch), ["resting", "resting", "dead", "ok"]);

    for inside in [inside, Inside::new(&scratch, &[])] {
        inside.client.get(&server.url, &inside.bearer(VARIABLE)).is("200");
        assert_eq!(keys(&server.seen()), ["good"]);
    }
    let log = scratch.call("audit").ok();
    assert!(log.matches("egress.blame").count() == 3 && !log.contains("fake"), "{log}");
}

#[test]
fn a_body_is_sent_again_only_if_it_was_kept() {
    let server = provider();
    let scratch = pooled(&server, &["429-a", "good"], "[limits]\nbody_kib = 64");
    let inside = Inside::new(&scratch, &[]);
    let chunked = format!("transfer-encoding: chunked\n{}", inside.bearer(VARIABLE));
    let chunks = |len| [chunk("a".repeat(len)), chunk("b"), chunk("")].concat();
    inside.client.post(&server.url, &chunked, chunks(3)).is("200");
    assert_eq!(server.seen().iter().map(Message::text).collect::<Vec<_>>(), ["aaab"; 2]);

    for (headers, body) in [(chunked, chunks(100_000)), (inside.bearer(VARIABLE), vec![0; 100_000])]
    {
        scratch.call("auth reset").ok();
        let reply = inside.client.post(&server.url, &headers, &body);
        assert!(
            reply.is("429").contains("error")
                && !reply.text().contains("fake")
                && reply.header("retry-after") == "600"
        );
        inside.client.post(&server.url, &headers, &body).is("200");
        assert_eq!(keys(&server.seen()), ["429-a", "good"]);
    }
}

#[test]
fn with_no_good_key_the_client_gets_the_providers_own_answer() {
    let server = provider();
    let scratch = pooled(&server, &["401-a", "429-b"], "");
    let inside = Inside::new(&scratch, &[]);
    let call = || inside.client.get(&server.url, &inside.bearer(VARIABLE));
    assert!([call(), call()].iter().all(|reply| !reply.is("429").contains("fake")));
    assert_eq!(keys(&server.seen()), ["401-a", "429-b", "429-b"]);
    scratch.call("auth remove openai 2").ok();
    assert!(call().is("503").contains("no_key") && server.seen().is_empty());
}

#[test]
fn a_key_is_not_blamed_for_the_servers_fault_or_killed_for_the_commands() {
    let server = provider();
    let scratch = pooled(&server, &["500-a", "good"], "");
    let inside = Inside::new(&scratch, &[]);
    inside.client.get(&server.url, &inside.bearer(VARIABLE)).is("500");
    assert_eq!(statuses(&scratch), ["ok", "ok"]);
    let spoilt = format!("authorization: Bearer junk-401-\n{}", inside.bearer(VARIABLE));
    inside.client.get(&server.url, &spoilt).is("401");
    assert_eq!(statuses(&scratch), ["resting", "resting"]);
    scratch.call("auth reset").ok();
    let misplaced = format!("x-api-key: junk-401- {}", inside.env[VARIABLE]);
    inside.client.get(&server.url, &misplaced).is("401");
    assert_eq!(statuses(&scratch), ["resting", "resting"]);
}

#[test]
fn turns_go_on_from_request_to_request_and_from_command_to_command() {
    let server = provider();
    let scratch = pooled(&server, &["one", "two"], "strategy = 'round_robin'");
    for requests in [1, 1, 3] {
        let inside = Inside::new(&scratch, &[]);
        (0..requests)
            .for_each(|_| _ = inside.client.get(&server.url, &inside.bearer(VARIABLE)).is("200"));
    }
    assert_eq!(keys(&server.seen()), ["two", "one", "two", "one", "two"]);
}

#[test]
fn a_refused_login_is_refreshed_at_once_and_the_new_token_is_cleaned() {
    let (server, tokens) = (provider(), TokenServer::start());
    let scratch = pooled(
        &server,
        &[],
        &format!("[pools.nous]\nbase_url = '{}'\ntoken_url = '{}/token'", server.url, tokens.url),
    );
    let login = json!({"access_token": "fake-key-access-0", "refresh_token": "fake-key-refresh-0", "expires_in": 9999});
    scratch.feed("auth add nous --oauth", login.to_string()).ok();
    let inside = Inside::new(&scratch, &[]);
    assert!(
        !inside
            .client
            .post(&server.url, &inside.bearer("NOUS_API_KEY"), "body")
            .is("200")
            .contains("fake")
    );
    assert_eq!(
        (keys(&server.seen()), tokens.state().generation),
        (vec!["access-0", "access-1"], 1)
    );
}

#[test]
fn anthropics_keys_and_logins_each_go_in_their_own_header() {
    let server = provider();
    let scratch = pooled(&server, &[], &format!("[pools.anthropic]\nbase_url = '{}'", server.url));
    for key in ["sk-ant-api03-429-fake", "sk-ant-oat01-fake"] {
        scratch.feed("auth add anthropic", key).ok();
    }
    let inside = Inside::new(&scratch, &[]);
    inside
        .client
        .get(
            &server.url,
            &format!("anthropic-beta: own\nx-api-key: {}", inside.env["ANTHROPIC_API_KEY"]),
        )
        .is("200");
    let seen = server.seen();
    let sent = |at: usize| {
        ["x-api-key", "authorization", "anthropic-beta"].map(|name| seen[at].header(name))
    };
    assert_eq!(
        [sent(0), sent(1)],
        [
            ["sk-ant-api03-429-fake", "", "own"],
            ["", "Bearer sk-ant-oat01-fake", "own,oauth-2025-04-20"]
        ]
    );
}

#[test]
fn a_server_that_answers_early_and_closes_is_still_heard() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    keyfold_broker::spawn_thread(move || {
        for socket in listener.incoming() {
            let mut wire: Wire = std::io::BufReader::new(Box::new(socket.unwrap()));
            let is_spent = Message::head_of(&mut wire).unwrap().head.contains("429");
            say(
                &mut wire,
                if is_spent {
                    "429 No\r\nconnection: close"
                } else {
                    "200 OK\r\nconnection: close"
                },
                "",
            );
        }
    });
    let scratch = pooled(&provider(), &["429-a", "good"], "");
    scratch.write(POLICY, format!("[egress]\nallow_private = true\nhosts.{VARIABLE} = ['{url}']"));
    let inside = Inside::new(&scratch, &[]);
    inside.client.post(&url, &inside.bearer(VARIABLE), vec![0; 3 << 20]).is("200");
    inside.client.post(&url, &inside.bearer(VARIABLE), vec![0; 30 << 20]).is("200");
}

#[test]
fn only_a_safe_request_is_sent_again_when_its_connection_ends() {
    let count = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::new("https", move |_, wire| {
        count.fetch_add(1, std::sync::atomic::Ordering::Relaxed).is_multiple_of(2)
            && say(wire, "200 OK", "")
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    (0..2).for_each(|_| _ = inside.client.get(&server.url, "").is("200"));
    inside.client.post(&server.url, "", "once").is("502");
    assert_eq!(server.seen().len(), 4);
}

#[test]
fn the_next_key_is_held_to_the_rules_as_they_are_by_then() {
    let scratch = std::sync::Arc::new(pooled(&provider(), &["one", "two"], ""));
    let shared = scratch.clone();
    let old = Server::new("https", move |_, wire| {
        shared.write(POLICY, "egress.placeholders = true");
        say(wire, "401 No", "")
    });
    scratch.write(
        POLICY,
        format!("[egress]\nallow_private = true\nhosts.{VARIABLE} = ['{}']", old.url),
    );
    let inside = Inside::new(&scratch, &[]);
    inside.client.get(&old.url, &inside.bearer(VARIABLE)).is("401");
    assert_eq!(keys(&old.seen()), ["one"]);
}

#[test]
fn a_variable_that_is_bound_elsewhere_is_not_its_pools_to_send() {
    let server = provider();
    let scratch = pooled(
        &server,
        &["429-a"],
        "sources = ['env:API_KEY']\n[egress.hosts]\nAPI_KEY = ['other.example']",
    );
    let inside = Inside::new(&scratch, &[]);
    (0..2).for_each(|_| _ = inside.client.get(&server.url, &inside.bearer(VARIABLE)).is("429"));
    assert_eq!(keys(&server.seen()), ["429-a"; 2]);
}
