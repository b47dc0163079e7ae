//! Where a key goes, and where it does not.

use base64::prelude::*;

use super::harness::{Client, Inside, Message, REAL, Server, say, send};
use crate::support::eventually;

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[test]
fn a_key_goes_in_auth_headers_basic_and_declared_places() {
    for server in ["https", "http"].map(Server::echo) {
        let scratch = server
            .bound("[egress.query]\nAPI_KEY = ['key']\n[egress.headers]\nAPI_KEY = ['X-Own']");
        let inside = Inside::new(&scratch, &[]);
        type Spell = fn(&str) -> String;
        let places: [(&str, Spell); 6] = [
            ("authorization", |key| format!("Bearer {key}")),
            ("authorization", |key| format!("Token token=\"{key}\", v=2")),
            ("authorization", |key| basic(&format!("x-access-token:{key}"))),
            ("authorization", |key| basic(&format!("{key}:"))),
            ("x-api-key", |key| key.into()),
            ("x-own", |key| format!("realtime, key.{key}")),
        ];
        for (name, value) in places {
            let reply = inside
                .client
                .get(&server.url, &format!("{name}: {}", value(&inside.env["API_KEY"])));
            assert!(
                !reply.is("200").contains(&value(REAL))
                    && reply.header("keyfold-swapped") == "API_KEY"
            );
            let [seen] = &server.seen()[..] else { panic!() };
            assert_eq!(
                (seen.header(name), seen.header("proxy-authorization")),
                (&*value(REAL), "")
            );
        }
        let own = &inside.env["API_KEY"];
        inside.client.get(&format!("{}/a?q={own}&key={own}&b=%20+", server.url), "").is("200");
        assert_eq!(server.seen()[0].word(), format!("/a?q={own}&key={REAL}&b=%20+"));
    }
}

#[test]
fn a_key_is_escaped_for_a_query_and_cannot_add_a_header() {
    let server = Server::echo("http");
    let scratch = server.bound("[egress.query]\nAPI_KEY = ['key']");
    scratch.write("home/profiles/acme/.env", "API_KEY=\"fake&key=/+ é\\r\\nx-more: 1\"");
    let inside = Inside::new(&scratch, &[]);
    assert!(
        !inside
            .client
            .get(&format!("{}/?key={}", server.url, inside.env["API_KEY"]), "")
            .is("200")
            .contains("fake")
    );
    assert_eq!(server.seen()[0].word(), "/?key=fake%26key%3D%2F%2B%20%C3%A9%0D%0Ax-more%3A%201");
    assert!(!inside.client.get(&server.url, &inside.bearer("API_KEY")).is("503").contains("fake"));
    assert!(server.seen().is_empty());
}

#[test]
fn anywhere_else_a_placeholder_passes_untouched_and_that_is_reported() {
    let server = Server::echo("https");
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let own = inside.env["API_KEY"].clone();
    let headers = ["x-amz-meta-key", "idempotency-key", "cookie", "user-agent"]
        .map(|name| format!("{name}: {own}"))
        .join("\n");
    let reply = inside.client.post(&format!("{}/{own}?key={own}", server.url), &headers, &own);
    assert_eq!(
        (reply.is("200").matches(&own).count(), reply.header("keyfold-swapped")),
        (7, "none")
    );
    assert!(!server.seen()[0].whole().contains(REAL));

    // Padding would let it choose where a server's quote of a bad key ends.
    for padded in [format!("Bearer x{own}"), format!("Bearer {} {own}", "x".repeat(50))] {
        assert_eq!(
            inside
                .client
                .get(&server.url, &format!("authorization: {padded}"))
                .header("keyfold-swapped"),
            "none"
        );
    }
    server.seen();

    // A chat history that quotes it does not stop the request.
    inside.client.post(&server.url, &inside.bearer("API_KEY"), &own).is("200");
    let seen = &server.seen()[0];
    assert!(seen.text() == own && seen.header("authorization").ends_with(REAL));

    assert!(inside.fail().err.contains("got the placeholder of API_KEY, not its key"));
    let records = scratch.json(&["audit", "-p", "acme"]);
    let said = |at: usize| {
        format!(
            "{} {}",
            records[at]["action"].as_str().unwrap(),
            records[at]["subject"].as_str().unwrap()
        )
    };
    assert_eq!(
        [said(1), said(2)],
        ["unswapped", "swap"].map(|what| format!("egress.{what} {} API_KEY", server.url))
    );
}

#[test]
fn other_hosts_are_tunnelled_and_redirects_go_back() {
    let others = ["https", "http"].map(Server::echo);
    let elsewhere = others[0].url.clone();
    let server = Server::new("https", move |_, wire| {
        say(wire, &format!("302 Found\r\nlocation: {elsewhere}/?k={REAL}"), "")
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let reply = inside.client.get(&server.url, &inside.bearer("API_KEY"));
    reply.is("302");
    assert!(
        reply.header("location").ends_with(&inside.env["API_KEY"]) && others[0].seen().is_empty()
    );

    // The bundle has the usual roots too, and they alone are enough, so nothing was intercepted.
    for client in
        [&inside.client, &Client { roots: scratch.read("roots.pem"), ..inside.client.clone() }]
    {
        for other in &others {
            client.get(&other.url, &inside.bearer("API_KEY")).is("200");
            assert!(other.seen()[0].header("authorization").ends_with(&inside.env["API_KEY"]));
        }
    }
}

#[test]
fn a_forged_host_draws_the_key_nowhere() {
    let (server, plain, thief) =
        (Server::echo("https"), Server::echo("http"), Server::echo("http"));
    let scratch = server.bound("");
    scratch.write(
        crate::stores::POLICY,
        format!(
            "[egress]\nallow_private = true\nhosts.API_KEY = ['{}', '{}']",
            server.url, plain.url
        ),
    );
    let inside = Inside::new(&scratch, &[]);
    let forged =
        |host: &Server| format!("host: {}\n{}", host.authority(), inside.bearer("API_KEY"));
    inside.client.get(&thief.url, &forged(&plain)).is("200");
    let seen = &thief.seen()[0];
    assert!(seen.header("host") == thief.authority() && !seen.whole().contains(REAL));

    assert!(inside.client.get(&server.url, &forged(&thief)).is("421").contains("other_host"));
    let mut wire = inside.client.secure(inside.client.connect(server.authority()).unwrap());
    send(
        &mut wire,
        format!("GET {}/ HTTP/1.1\r\n{}\r\n\r\n", thief.url, forged(&server).replace('\n', "\r\n")),
    );
    Message::read(&mut wire).unwrap().is("421");
    assert!(server.seen().is_empty() && thief.seen().is_empty());

    inside
        .client
        .get(&plain.url, &format!("x-forwarded-host: evil.example\n{}", forged(&thief)))
        .is("200");
    let seen = &plain.seen()[0];
    assert_eq!((seen.header("host"), seen.header("x-forwarded-host")), (plain.authority(), ""));
    inside.client.get(&format!("http://{}@{}", plain.authority(), thief.authority()), "").is("400");

    // Some clients tunnel plain HTTP.
    let mut wire = inside.client.connect(plain.authority()).unwrap();
    send(&mut wire, format!("GET / HTTP/1.1\r\n{}\r\n\r\n", inside.bearer("API_KEY")));
    assert_eq!(Message::read(&mut wire).unwrap().header("keyfold-swapped"), "API_KEY");
}

#[test]
fn a_key_is_sent_only_over_verified_tls() {
    let server = Server::echo("https");
    let scratch = server.bound("");
    scratch.write(
        "roots.pem",
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem(),
    );
    let inside = Inside::new(&scratch, &[]);
    let said = inside.client.get(&server.url, &inside.bearer("API_KEY")).is("502");
    assert!(
        said.contains("certificate")
            && said.contains(server.authority())
            && server.seen().is_empty(),
        "{said}"
    );

    let plain = Server::echo("http");
    let scratch = plain.bound("");
    scratch.write(
        crate::stores::POLICY,
        format!("[egress]\nallow_private = true\nhosts.API_KEY = ['{}']", plain.authority()),
    );
    let inside = Inside::new(&scratch, &[]);
    inside.client.get(&plain.url, &inside.bearer("API_KEY")).is("200");
    assert!(!plain.seen()[0].whole().contains(REAL));
}

#[test]
fn the_proxy_is_one_commands_and_a_placeholder_one_profiles() {
    let server = Server::echo("https");
    let scratch = server.bound("");
    scratch.write("home/profiles/globex/.env", "API_KEY=fake-globex-key-value");
    scratch.write("home/profiles/globex/profile.toml", scratch.read(crate::stores::POLICY));
    let [acme, globex, bare] = [&[][..], &["-p", "globex"], &["--no-inject"]]
        .map(|options| Inside::new(&scratch, options));
    for other in [&globex, &bare] {
        other.client.get(&server.url, &acme.bearer("API_KEY")).is("200");
        assert!(server.seen()[0].header("authorization").ends_with(&acme.env["API_KEY"]));
    }
    for password in ["", "wrong", &globex.client.password] {
        let refusal =
            Client { password: password.into(), ..acme.client.clone() }.get(&server.url, "");
        assert!(
            refusal.is("407").contains("password")
                && refusal.header("proxy-authenticate").starts_with("Basic")
        );
    }
    let address = acme.client.address.clone();
    acme.fail();
    eventually(|| std::net::TcpStream::connect(&address).is_err());
}

#[test]
fn a_running_command_follows_rotation_removal_and_suspension() {
    let server = Server::echo("https");
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let call = || inside.client.get(&server.url, &inside.bearer("API_KEY"));
    scratch.feed("secret set API_KEY", "fake-rotated.key").ok();
    assert!(!call().is("200").contains("fake-rotated"));
    assert_eq!(server.seen()[0].header("authorization"), "Bearer fake-rotated.key");
    assert!(!inside.client.post(&server.url, "", REAL).is("200").contains("fake"));
    server.seen();
    scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    assert!(call().is("403").contains("suspended"));
    scratch.keyfold(&["profile", "resume", "acme"]).ok();
    scratch.call("secret unset API_KEY").ok();
    call().is("200");
    assert!(server.seen()[0].header("authorization").ends_with(&inside.env["API_KEY"]));
}
