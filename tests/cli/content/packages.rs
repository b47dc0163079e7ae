//! Packages, against a server on loopback that answers as OSV's API does.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    server::serve,
    stores::POLICY,
    support::{KEY, Ran, Scratch},
};

pub(super) type Queries = Arc<Mutex<Vec<Value>>>;

fn answer(query: &Value) -> (&'static str, Value) {
    let page = |ids: &[&str], next: &str| {
        let vulns: Vec<_> = ids.iter().map(|id| json!({"id": id, "summary": "text"})).collect();
        json!({"vulns": vulns, "next_page_token": next})
    };
    let body = match (query["package"]["name"].as_str().unwrap(), query["page_token"].as_str()) {
        ("bad", _) if query["version"] != "2.0.0" => json!({"vulns": [{"id": "MAL-2027-1"}]}),
        ("flawed", _) => {
            json!({"vulns": [{"id": "GHSA-fake"}, {"id": "MAL-2027-2", "withdrawn": "2027-01-01T00:00:00Z"}]})
        }
        ("late", None) => page(&["GHSA-fake"], "second"),
        // A page may have nothing but the next one's token.
        ("late", Some("second")) => json!({"next_page_token": "third"}),
        ("late", Some("third")) => page(&["MAL-2027-3"], ""),
        ("half", None) => page(&["MAL-2027-4"], "second"),
        ("half" | "down", _) => {
            return ("503 Unavailable", json!({"code": 14, "message": "unavailable"}));
        }
        ("invalid", _) => {
            return ("400 Bad Request", json!({"code": 3, "message": "Invalid query."}));
        }
        ("circle", _) => page(&[], "again"),
        ("garbled", _) => json!("<html>"),
        ("stall", _) => {
            std::thread::sleep(Duration::from_secs(60));
            json!({})
        }
        _ => json!({}),
    };
    ("200 OK", body)
}

/// A policy that names the server, and the queries that the server gets.
pub(super) fn osv() -> (String, Queries) {
    let queries = Queries::default();
    let seen = queries.clone();
    let url = serve(move |_, request| {
        assert!(request.starts_with("POST /v1/query "));
        let query = serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap();
        let (status, body) = answer(&query);
        seen.lock().unwrap().push(query);
        (status.into(), body.to_string().into())
    });
    (format!("[content]\nosv_url = '{url}/v1/query'\n"), queries)
}

fn profile(more: &str) -> (Scratch, Queries) {
    let (scratch, (policy, queries)) = (Scratch::new(), osv());
    scratch.write(POLICY, policy + more);
    scratch.shell("printf '#!/bin/sh\\necho ran\\n' > npx; chmod +x npx").ok();
    (scratch, queries)
}

fn scan(scratch: &Scratch, argv: &str) -> Ran {
    scratch.shell(&format!("keyfold scan package -p acme -- {argv}"))
}

#[test]
fn only_a_malicious_id_denies_on_whichever_page_it_is() {
    let (scratch, queries) = profile("");
    for (argv, code, said) in [
        ("npx -y bad", 4, "MAL-2027-1"),
        ("uvx.exe bad==1.0", 4, "MAL-2027-1"),
        ("pipx run late", 4, "MAL-2027-3"),
        ("npx half", 4, "MAL-2027-4"),
        ("npx bad@2.0.0", 0, "allow"),
        ("npx flawed", 0, "allow"),
    ] {
        let ran = scan(&scratch, argv);
        assert!(ran.code == code && ran.out.contains(said), "{argv}: {ran:?}");
    }
    assert_eq!(
        queries.lock().unwrap()[1],
        json!({"package": {"name": "bad", "ecosystem": "PyPI"}, "version": "1.0"})
    );
}

#[test]
fn run_refuses_malware_even_with_yolo_and_asks_once_for_each_package() {
    let (scratch, queries) = profile("");
    for _ in 0..2 {
        assert_eq!(scratch.run("./npx good").ok(), "ran\n");
        scratch
            .keyfold(&["run", "-p", "acme", "--yolo", "--", "./npx", "bad"])
            .fails(126, &["MAL-2027-1"]);
    }
    assert_eq!(queries.lock().unwrap().len(), 2);
}

#[test]
fn a_failed_look_up_allows_says_so_and_is_not_kept() {
    let (scratch, queries) = profile("osv_timeout_s = 2");
    for (name, cause) in [
        ("down", "503"),
        ("down", "503"),
        ("invalid", "400"),
        ("garbled", "format"),
        ("circle", "circle"),
        ("stall", "did not answer"),
    ] {
        let ran = scratch.run(&format!("./npx {name}"));
        assert!(
            ran.out == "ran\n"
                && ran.err.contains("not checked for malware")
                && ran.err.contains(cause),
            "{ran:?}"
        );
    }
    assert_eq!(
        queries.lock().unwrap().iter().filter(|one| one["package"]["name"] == "down").count(),
        2
    );
}

#[test]
fn no_name_leaves_when_it_is_off_skipped_a_secret_or_only_checked() {
    for (policy, command) in [
        ("packages = false", "run -- ./npx bad"),
        ("skip_packages = ['@ours/*']", "run -- ./npx @ours/tool"),
        ("", &format!("run -- ./npx {KEY}")),
        ("", "check -c 'npx bad'"),
    ] {
        let (scratch, queries) = profile(policy);
        assert_eq!(scratch.shell(&format!("keyfold -p acme {command}")).code, 0, "{command}");
        assert!(queries.lock().unwrap().is_empty(), "{command}");
    }
}
