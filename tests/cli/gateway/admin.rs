//! The operator's calls.

use serde_json::json;

use super::harness::{Gateway, count_running, nap};
use crate::support::eventually;

const SHOP: &str = "/v1/admin/profiles/shop";

#[test]
fn a_tenant_is_set_up_and_taken_down_over_http() {
    let gateway = Gateway::new("");
    let admin = gateway.token("", "admin");
    let call = |method: &str, rest: &str, body: &str| {
        gateway.call(&admin, &format!("{method} {SHOP}{rest}"), body)
    };
    let confirmed = |rest: &str| gateway.confirmed(&admin, &format!("DELETE {SHOP}{rest}"));
    assert!(
        call("PUT", "", "pubic = ['fake']").problem(400)["detail"].to_string().contains("`public`")
    );
    call("PUT", "", "sandbox = 'nope'").problem(400);
    call("GET", "", "").problem(404);
    assert_eq!(
        [(); 2].map(
            |()| call("PUT", "", r#"{"public": ["REGION"], "limits": {"commands": 2}}"#).status
        ),
        [201, 200]
    );
    assert_eq!(
        call("PUT", "", "").json()["policy"],
        "public = [\"REGION\"]\n\n[limits]\ncommands = 2\n"
    );

    call("PUT", "/secrets/PASSWORD", r#"{"value": "fake 'first'\nvalue"}"#).text();
    let token = call("POST", "/tokens", r#"{"role": "service", "ttl_s": 600}"#).json()["token"]
        .as_str()
        .unwrap()
        .to_owned();
    call("PUT", "/secrets/PASSWORD", r#"{"value": "fake-second"}"#).text();
    assert_eq!(gateway.redact(&token, "fake 'first'\nvalue"), "[REDACTED:PASSWORD]");
    assert_eq!(call("GET", "/secrets", "").json()[0]["stored"], "sealed");
    confirmed("/secrets/PASSWORD").text();
    gateway.get(&token, "/v1/secrets/PASSWORD").problem(404);

    let entry =
        call("POST", "/pools/openai", r#"{"value": "fake-pool-key", "label": "main"}"#).json();
    assert_eq!(
        call("GET", "/pools", "").json(),
        gateway.scratch.json(&["auth", "list", "-p", "shop"])
    );
    assert_eq!(gateway.call(&token, "POST /v1/pools/openai/lease", "").json()["id"], entry["id"]);
    assert!(confirmed("/pools/openai/main").json()["cleaned"].is_array());

    call("PUT", "/files/gcp/a%20b.json", "{}").text();
    assert_eq!(
        call("GET", "/files", "").json(),
        json!([{"path": "gcp/a b.json", "bytes": 2, "declared": false, "env": null, "sealed": true}])
    );
    confirmed("/files/gcp/a%20b.json").text();

    let nap = nap();
    let running = gateway.begin_exec(&token, &format!("mkdir -p a/b; chmod 0 a; {nap}"));
    eventually(|| count_running(&nap) == 1);
    assert_eq!(confirmed("").status, 204);
    running.said().ends("exit", "token");
    gateway.get(&token, "/v1/secrets/X").problem(401);
    assert_eq!(gateway.scratch.shell("ls .local/state/keyfold/work").ok(), "");
    assert_eq!(gateway.get(&admin, "/v1/admin/tokens").json().as_array().unwrap().len(), 1);
    let audit = call("GET", "/audit?last=1000", "").text();
    assert!(audit.contains("profile.delete") && !audit.contains("fake"));
    assert!(
        gateway
            .get(&admin, "/metrics")
            .text()
            .contains("keyfold_commands_total{outcome=\"revoked\"} 1")
    );
}

#[test]
fn a_confirmation_works_once_for_one_deed_of_one_token() {
    let gateway = Gateway::new("");
    let (admin, other) = (gateway.token("", "admin"), gateway.token("", "admin"));
    let create = || gateway.call(&admin, &format!("PUT {SHOP}"), "").text();
    create();
    let id = gateway.call(&admin, &format!("DELETE {SHOP}"), "").problem(428)["confirm"].clone();
    let delete = |token: &str, path: &str| {
        gateway.call(token, &format!("DELETE {path}?confirm={}", id.as_str().unwrap()), "")
    };
    delete(&other, SHOP).problem(409);
    delete(&admin, "/v1/admin/profiles/acme").problem(409);
    assert_eq!(delete(&admin, SHOP).status, 204);
    create();
    delete(&admin, SHOP).problem(409);
    assert_eq!(
        gateway.get(&admin, "/v1/admin/profiles").json(),
        json!([{"name": "acme"}, {"name": "shop"}])
    );
}

#[test]
fn a_file_stays_beneath_its_profile() {
    let gateway = Gateway::new("");
    let admin = gateway.token("", "admin");
    gateway.scratch.shell("mkdir outside home/profiles/acme/files; ln -s $PWD/outside home/profiles/acme/files/link").ok();
    let put =
        |path| gateway.call(&admin, &format!("PUT /v1/admin/profiles/acme/files/{path}"), "x");
    for path in ["../.env", "%2e%2e%2f.env", "%2Fetc%2Fx", "a//b", "a%00"] {
        put(path).problem(400);
    }
    put("link/x").problem(409);
    assert_eq!(gateway.scratch.shell("ls outside").ok(), "");
}
