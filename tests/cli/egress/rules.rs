//! `[egress]` as an operator writes it, `check --url`, and the import. No name is looked up here: the
//! address rules have their own tests, with a resolver of their own.

use serde_json::json;

use super::harness::{Inside, Server};
use crate::{stores::POLICY, support::Scratch};

#[track_caller]
fn rule(scratch: &Scratch, profile: &str, url: &str) -> String {
    let ran = scratch.keyfold(&["check", "-p", profile, "--json", "--url", url]);
    let verdict: serde_json::Value =
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.code, if verdict["verdict"] == "deny" { 4 } else { 0 });
    verdict["findings"][0]["rule"].as_str().unwrap_or("allow").into()
}

#[test]
fn a_refusal_names_the_rule_and_the_host() {
    let (server, other) = (Server::echo("https"), Server::echo("http"));
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let hosts = format!("hosts.API_KEY = ['{}']", server.url);
    for (policy, rule, is_bound_served) in [
        (String::new(), "private-address", false),
        (format!("allow_private = ['{}']", server.authority()), "private-address", true),
        ("allow_private = true\nallow = []".into(), "not-allowed", true),
        (
            "allow_private = true\nallow = ['127.0.0.1']\nblock = ['127.0.0.0/8']".into(),
            "blocked-site",
            false,
        ),
    ] {
        scratch.write(POLICY, format!("[egress]\n{policy}\n{hosts}"));
        for refusal in [
            inside.client.get(&other.url, ""),
            inside.client.connect(other.authority()).err().unwrap(),
        ] {
            let line = refusal.head.lines().next().unwrap();
            assert!(
                [line, &refusal.is("403")]
                    .iter()
                    .all(|said| said.contains(rule) && said.contains(other.authority()))
            );
        }
        inside.client.get(&server.url, "").is(if is_bound_served { "200" } else { "403" });
    }
    assert!(
        other.seen().is_empty() && inside.fail().err.contains("egress: not-allowed: 127.0.0.1:")
    );
    let records = scratch.report("audit");
    assert!(
        records
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["verdict"] == "deny" && one["error"] == "blocked-site")
    );
}

#[test]
fn a_shared_list_applies_at_once_and_fails_closed() {
    let server = Server::echo("http");
    let scratch = server.bound("");
    scratch.write(
        "home/keyfold.toml",
        "[profile_defaults.egress]\nblock_files = ['lists/ads.txt']\nblock = ['all.example']",
    );
    scratch.run("true").fails(125, &["ads.txt"]);
    scratch.write("home/lists/ads.txt", "\u{feff}ads.example\r\n");
    let inside = Inside::new(&scratch, &[]);
    inside.client.get(&server.url, "").is("200");
    scratch.write("home/lists/ads.txt", "ads.example\n127.0.0.1\n");
    assert!(inside.client.get(&server.url, "").is("403").contains("127.0.0.1 in ads.txt"));

    scratch.write(POLICY, "egress.block = ['*.own.example']\negress.block_files = []");
    for url in ["https://www.ads.example/x", "http://all.example", "http://a.own.example"] {
        assert_eq!(rule(&scratch, "acme", url), "blocked-site");
    }
    scratch.write("home/lists/ads.txt", "ads.example\nnot a host\n");
    assert!(inside.client.get(&server.url, "").is("503").contains("block_files"));
    scratch
        .keyfold(&["check", "--url", "http://8.8.8.8"])
        .fails(1, &["ads.txt:2", "names no host"]);
    assert!(scratch.keyfold(&["doctor"]).out.contains("ads.txt:2"));
}

#[test]
fn check_judges_a_url_and_masks_it() {
    let scratch = Scratch::new();
    let urls = [
        "https://8.8.8.8/?k=fake-acme-key-value",
        "http://10.0.0.1",
        "http://169.254.169.254/latest",
        "file:///etc/passwd",
    ];
    let rules = || urls.map(|url| rule(&scratch, "acme", url));
    assert_eq!(rules(), ["allow", "private-address", "metadata-address", "bad-url"]);
    scratch.write(POLICY, "egress.allow_private = true");
    assert_eq!(rules(), ["allow", "allow", "metadata-address", "bad-url"]);
    let first = &scratch.report("audit")[0];
    assert_eq!(
        (&first["action"], &first["subject"]),
        (&json!("check.url"), &json!("https://8.8.8.8/?k=[REDACTED:API_KEY]"))
    );
}

#[test]
fn a_mistake_in_the_policy_is_named() {
    let scratch = Scratch::new();
    for (policy, hint) in [
        ("placeholder = true", "did you mean `placeholders`"),
        ("allow_private = 'yes'", "true, false, or a list"),
        ("allow = ['https://fake.example/x']", "names no host"),
        ("block = ['fake host']", "names no host"),
        ("hosts.API_KEY = 'fake.example'", "a list"),
        ("hosts.API_KEY = ['fake.example/v1']", "no path"),
        ("hosts.'fake.example' = ['API_KEY']", "a variable"),
        ("headers.API_KEY = ['host']", "cannot go in this header"),
    ] {
        scratch.write(POLICY, format!("[egress]\n{policy}"));
        scratch.run("true").fails(125, &["profile.toml:2:", hint]);
    }
    scratch
        .write(POLICY, "[egress.hosts]\nAPI_KYE = ['a.example']\nAPI_KEY = ['http://127.0.0.1:1']");
    let said = scratch.keyfold(&["doctor"]).out;
    assert!(
        said.contains("names API_KYE") && said.contains("API_KEY cannot be sent: private-address"),
        "{said}"
    );
}

#[test]
fn hermes_rules_are_imported() {
    let scratch = Scratch::new();
    let list = |enabled| {
        format!(
            "  website_blocklist:\n    enabled: {enabled}\n    domains: ['https://www.One.example/a', 'no host']\n    shared_files: [own.txt, ~/shared.txt, gone.txt]\n"
        )
    };
    scratch.write(
        "hermes/config.yaml",
        format!("security:\n  allow_private_urls: true\n{}", list(true)),
    );
    scratch.write("hermes/own.txt", "# ours\n*.two.example\n");
    scratch.write("shared.txt", "three.example\n");
    scratch.write(
        "hermes/profiles/off/config.yaml",
        format!("security:\n  allow_private_urls: true\n{}", list(false)),
    );
    scratch.write("hermes/profiles/off/.env", "HERMES_ALLOW_PRIVATE_URLS=false");
    let said = scratch.keyfold(&["import", "hermes", "hermes"]).ok();
    assert!(
        ["gone.txt", "rule \"no host\"", "it is not enabled"]
            .iter()
            .all(|text| said.contains(text)),
        "{said}"
    );
    assert_eq!(scratch.json(&["import", "hermes", "hermes"])[0]["imported"], json!([]));

    std::fs::remove_dir_all(scratch.path("hermes")).unwrap();
    for url in ["http://one.example", "http://a.two.example", "http://three.example"] {
        assert_eq!(rule(&scratch, "default", url), "blocked-site");
    }
    assert_eq!(
        ["default", "off"].map(|name| rule(&scratch, name, "http://10.0.0.1")),
        ["allow", "private-address"]
    );
}

#[test]
fn a_secret_in_a_hosts_name_is_not_written_down() {
    let scratch = Server::echo("http").bound("");
    scratch.write(crate::stores::ENV, "API_KEY=fake-key\nDB_PASSWORD=Fake0Mixed1Case");
    scratch.write(
        POLICY,
        "[egress]\nallow = []\nhosts.API_KEY = ['a.example']\nhosts.DB_PASWORD = ['a.example']",
    );
    let inside = Inside::new(&scratch, &[]);
    inside.client.get("http://Fake0Mixed1Case.example", "").is("403");
    let (said, log) = (inside.fail().err, scratch.call("audit").ok());
    assert!(
        [&said, &log]
            .iter()
            .all(|text| text.contains("[REDACTED:DB_PASSWORD].example") && !text.contains("mixed"))
    );
    assert!(
        said.contains("binds DB_PASWORD, which is not set, and the command got DB_PASSWORD itself")
    );
}
