//! The proxy under the gateway: for its commands, for a token's holder, and beneath a base URL.

use std::io::Read;

use serde_json::json;

use super::{
    failover::{keys, pooled, provider},
    harness::{Client, Message, REAL, Server, chunk, send},
};
use crate::{
    harness::{Gateway, Reply},
    stores::{ENV, POLICY},
    support::{Scratch, eventually},
};

fn serve(scratch: Scratch) -> (Gateway, String) {
    let mut command = scratch.command(&[]);
    command.env("SSL_CERT_FILE", scratch.path("roots.pem"));
    let gateway = Gateway::start(scratch, command);
    let token = gateway.token("acme", "agent");
    (gateway, token)
}

/// A client of the gateway's own port, and the header with the placeholder of `API_KEY`.
fn outside(gateway: &Gateway, token: &str) -> (Client, String) {
    let given = gateway.get(token, "/v1/egress").json();
    let roots = gateway.scratch.read("roots.pem") + given["certificate"].as_str().unwrap();
    let client = Client { address: gateway.address.clone(), password: token.into(), roots };
    (
        client,
        format!(
            "authorization: Bearer {}",
            given["placeholders"]["API_KEY"].as_str().unwrap_or_default()
        ),
    )
}

#[test]
fn an_agent_cannot_guess_a_key_and_a_service_has_it_masked() {
    let (key, next) =
        ("fake0Hidden1Value2Of3No4Known5Shape", "fake9Rotated8Value7Of6No5Known4Shape");
    let scratch = Scratch::new();
    scratch.write(
        ENV,
        format!("OPENAI_API_KEY={key}\nCOPY=\"Bearer {key}\"\nDB_PASSWORD=fake-db-password"),
    );
    scratch.write("home/keyfold.toml", "profile_defaults.approvals.mode = 'off'");
    scratch.feed("files add a.json", json!({"token": key}).to_string()).ok();
    let (gateway, agent) = serve(scratch);
    let service = gateway.token("acme", "service");
    let search = format!(
        "(env; cat $KEYFOLD_FILES/a.json /proc/*/environ) 2>&1 | grep -ac {}; echo $OPENAI_API_KEY",
        &key[..9].replace('0', "[0]")
    );
    assert_eq!(gateway.exec(&agent, &search).ok(), "0\n[REDACTED:OPENAI_API_KEY]\n");

    let guesses = format!("{} {key}", &key[..24]);
    for _ in 0..2 {
        assert_eq!(
            gateway.redact(&agent, &format!("{guesses} fake-db-password")),
            format!("{guesses} [REDACTED:DB_PASSWORD]")
        );
        for token in [&agent, &service] {
            assert_eq!(gateway.exec(token, &format!("printf '{guesses}'")).ok(), guesses);
        }
        assert!(!gateway.redact(&service, &guesses).contains("fake"));
        gateway.post(&agent, "/v1/check", json!({"command": format!("echo {key}")})).text();
        assert!(!gateway.scratch.keyfold(&["audit"]).ok().contains(key));
        // One that has been rotated away may still work.
        gateway.scratch.shell("keyfold files remove a.json -p acme");
        gateway.scratch.write(ENV, format!("OPENAI_API_KEY={next}\nDB_PASSWORD=fake-db-password"));
    }
    assert_eq!(gateway.get(&service, "/v1/secrets/OPENAI_API_KEY").json()["value"], next);
    gateway.scratch.write(POLICY, "egress.placeholders = false");
    assert_eq!(
        gateway.exec(&agent, "echo ${OPENAI_API_KEY:0:6} ${CURL_CA_BUNDLE-none}").ok(),
        "fake9R none\n"
    );
}

#[test]
fn a_sandbox_has_the_proxy_as_its_only_way_out() {
    let server = Server::echo("http");
    let (gateway, agent) = serve(Scratch::new());
    let direct = format!("exec 3<>/dev/tcp/{}", server.authority().replace(':', "/"));
    let ask = format!("{}; echo $NO_PROXY", crate::kinds::fetch(&server.url));
    gateway.scratch.write(POLICY, "approvals.mode = 'off'");
    assert!(gateway.exec(&agent, &direct).err.contains("refused"));
    let said = gateway.exec(&agent, &ask).ok();
    assert!(
        said.contains("private-address") && said.ends_with("localhost,127.0.0.1,::1\n"),
        "{said}"
    );
    gateway.scratch.write(POLICY, "approvals.mode = 'off'\negress.allow_private = true");
    assert!(gateway.exec(&agent, &ask).ok().contains("200 OK") && server.seen().len() == 1);
    gateway.scratch.write(POLICY, "[sandboxes.local]\nkind = 'local'\nnetwork = false");
    assert_eq!(gateway.exec(&agent, "echo ${HTTPS_PROXY-none}").ok(), "none\n");
}

#[test]
fn a_token_is_the_proxys_password_for_its_own_profile() {
    let server = Server::echo("https");
    let (gateway, agent) = serve(server.bound(""));
    let (client, bearer) = outside(&gateway, &agent);
    assert_eq!(client.get(&server.url, &bearer).header("keyfold-swapped"), "API_KEY");
    assert!(server.seen()[0].header("authorization").ends_with(REAL));
    assert_eq!(
        gateway.audit("acme", "egress.swap")[0]["token"],
        gateway.scratch.json(&["token", "list"])[0]["id"]
    );

    gateway.scratch.write("home/profiles/globex/.env", "API_KEY=fake-globex-key-value");
    let globex = gateway.tenant("globex", &gateway.scratch.read(POLICY));
    outside(&gateway, &globex).0.get(&server.url, &bearer).is("200");
    assert!(bearer.ends_with(server.seen()[0].header("authorization")));
    for (password, status) in [
        ("fake".into(), "407"),
        (gateway.token("acme", "approver"), "403"),
        (gateway.token("", "admin"), "403"),
    ] {
        Client { password, ..client.clone() }.get(&server.url, &bearer).is(status);
    }
    let verdict =
        gateway.post(&agent, "/v1/check", json!({"url": "http://169.254.169.254/"})).json();
    assert_eq!(verdict["findings"][0]["rule"], "metadata-address");
}

#[test]
fn a_revoked_token_loses_its_tunnels_and_streams() {
    let endless = |_: &Message, wire: &mut _| {
        send(
            wire,
            [&b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"[..], &chunk("one\n")]
                .concat(),
        )
    };
    let servers = ["https", "https", "http"].map(|scheme| Server::new(scheme, endless));
    let (gateway, agent) = serve(servers[0].bound(""));
    let (client, _) = outside(&gateway, &agent);
    let mut streams =
        servers.each_ref().map(|server| client.begin("GET", &server.url, "").unwrap());
    streams.iter_mut().for_each(|wire| _ = Message::head_of(wire).unwrap());
    gateway.scratch.shell("keyfold token revoke --all -p acme").ok();
    for mut wire in streams {
        let mut rest = Vec::new();
        let ended = wire.read_to_end(&mut rest).map_err(|error| error.kind());
        assert!(ended != Err(std::io::ErrorKind::WouldBlock) && !rest.ends_with(b"0\r\n\r\n"));
    }
}

#[test]
fn an_sdk_needs_only_a_base_url_and_its_token() {
    let server = provider();
    let (gateway, agent) = serve(pooled(&server, &["429-a", "good"], ""));
    let echoed = gateway.call(&agent, "POST /v1/proxy/openai/chat/completions?a=1", "{}").text();
    let seen = server.seen();
    assert_eq!(
        (keys(&seen), seen[1].word(), &*seen[1].text()),
        (vec!["429-a", "good"], "/v1/chat/completions?a=1", "{}")
    );
    assert!(
        !echoed.contains("fake")
            && !seen[1].whole().contains(&agent)
            && seen[1].header("host") == server.authority()
    );

    // It also serves a variable, and a pool whose keys commands are given.
    let policy = gateway.scratch.read(POLICY).replace(
        "placeholders = true",
        &format!("placeholders = false\nhosts.API_KEY = ['{}']", server.url),
    );
    gateway.scratch.write(POLICY, policy);
    for (route, path, key) in [
        ("openai", "/v1", "fake-key-good"),
        ("API_KEY//evil.example/x", "//evil.example/x", crate::support::KEY),
    ] {
        let mut socket = gateway.connect();
        std::io::Write::write_all(
            &mut socket,
            format!("GET /v1/proxy/{route} HTTP/1.1\r\nx-api-key: {agent}\r\n\r\n").as_bytes(),
        )
        .unwrap();
        assert!(!Reply::read(socket).text().contains("fake"));
        let seen = &server.seen()[0];
        assert_eq!((seen.word(), seen.header("x-api-key")), (path, key));
    }
    assert_eq!(
        gateway.get(&agent, "/v1/proxy/anthropic/v1/messages").problem(404)["code"],
        "no_route"
    );
    gateway.get(&agent, "/v1/proxy/openai/%2e%2e/admin").problem(400);
    gateway.get(&agent, &format!("/v1/proxy/openai/models?key={agent}")).text();
    assert!(!server.seen()[0].whole().contains(&agent));
    gateway.get("wrong", "/v1/proxy/openai/models").problem(401);
}

#[test]
fn connections_count_towards_the_profiles_limit() {
    let server = Server::echo("https");
    let (gateway, agent) = serve(server.bound("[limits]\nrequests = 2\n[approvals]\nmode = 'off'"));
    let flood = "for n in 3 4 5 6 7; do eval \"exec $n<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}\"; done; cat <&7; echo closed";
    assert_eq!(gateway.exec(&agent, flood).ok(), "closed\n");
    let (client, bearer) = outside(&gateway, &agent);
    let open = [0, 1].map(|_| client.connect(server.authority()).unwrap());
    client.get(&server.url, &bearer).is("429");
    drop(open);
    eventually(|| client.get(&server.url, &bearer).word() == "200");
}
