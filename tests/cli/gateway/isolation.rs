//! Many tenants at once, through every call, while their files and tokens change.

use std::{io::Read, sync::Barrier, thread};

use serde_json::json;

use super::harness::{ASKS, Gateway, Reply};
use crate::support::Scratch;

const TENANTS: usize = 200;

/// No pattern masks it, so one tenant's would show in another's output.
fn marker(tenant: usize, kind: &str) -> String {
    format!("marker.{tenant:03}.{kind}.fake")
}

/// The tenants whose markers are in `text`.
fn owners(text: &str) -> Vec<usize> {
    text.split("marker.").skip(1).map(|rest| rest[..3].parse().unwrap()).collect()
}

fn live(gateway: &Gateway, admin: &str, tenant: usize, start: &Barrier) {
    let (name, mut seen) = (format!("t{tenant}"), String::new());
    let base = format!("/v1/admin/profiles/{name}");
    let token = |role| gateway.post(admin, &format!("{base}/tokens"), json!({"role": role})).json();
    let approver = token("approver")["token"].as_str().unwrap().to_owned();
    gateway
        .post(admin, &format!("{base}/pools/openai"), json!({"value": marker(tenant, "pool")}))
        .text();
    let mut keep = |mut reply: Reply| {
        let before = seen.len();
        reply.body.read_to_string(&mut seen).unwrap();
        assert_eq!(reply.status, 200, "{seen}");
        seen[before..].to_owned()
    };
    start.wait();
    for round in ["first", "second", "third"] {
        let (made, value) = (token("service"), marker(tenant, round));
        let service = made["token"].as_str().unwrap();
        gateway.scratch.write(&format!("home/profiles/{name}/.env"), format!("PASSWORD={value}\n"));
        assert!(keep(gateway.get(service, "/v1/secrets/PASSWORD")).contains(&value));
        let lease = keep(gateway.call(service, "POST /v1/pools/openai/lease", ""));
        assert!(lease.contains(&marker(tenant, "pool")));
        let id = serde_json::from_str::<serde_json::Value>(&lease).unwrap()["id"].clone();
        keep(gateway.post(service, "/v1/pools/openai/report", json!({"id": id, "status": 200})));
        assert_eq!(keep(gateway.call(service, "POST /v1/redact", &value)), "[REDACTED:PASSWORD]");
        keep(gateway.post(
            service,
            "/v1/check",
            json!({"command": format!("echo {value}"), "session": value}),
        ));

        let look = "echo $PASSWORD | tee -a note /tmp/note /dev/shm/note; env; cat /tmp/* /dev/shm/* /proc/[0-9]*/{environ,cmdline}";
        let mut reply = gateway.post(
            service,
            "/v1/exec",
            json!({"command": format!("{look}; {ASKS} {value}"), "session": "same"}),
        );
        let id = reply.event()["id"].clone();
        assert_eq!(keep(gateway.get(&approver, "/v1/approvals")).matches("\"id\"").count(), 1);
        keep(gateway.post(
            &approver,
            &format!("/v1/approvals/{}", id.as_str().unwrap()),
            json!({"decision": "once"}),
        ));
        let output = keep(reply);
        assert!(
            output.contains("PASSWORD=[REDACTED:PASSWORD]") && owners(&output).is_empty(),
            "{output}"
        );

        for rest in ["", "/secrets", "/pools", "/files", "/tokens", "/audit"] {
            assert_eq!(owners(&keep(gateway.get(admin, &format!("{base}{rest}")))), [0; 0]);
        }
        gateway
            .call(admin, &format!("DELETE {base}/tokens/{}", made["id"].as_str().unwrap()), "")
            .text();
        gateway.get(service, "/v1/secrets/PASSWORD").problem(401);
    }
    assert_eq!(owners(&seen), [tenant; 6]);
}

#[test]
fn no_tenants_marker_reaches_another_or_a_record() {
    let scratch = Scratch::new();
    (0..TENANTS).for_each(|tenant| scratch.write(&format!("home/profiles/t{tenant}/.env"), ""));
    let gateway = Gateway::on(scratch);
    let (admin, start) = (gateway.token("", "admin"), Barrier::new(TENANTS));
    thread::scope(|scope| {
        for tenant in 0..TENANTS {
            let (gateway, admin, start) = (&gateway, &admin, &start);
            scope.spawn(move || live(gateway, admin, tenant, start));
        }
    });
    let (metrics, state) = (
        gateway.get(&admin, "/metrics").text(),
        gateway.scratch.shell("find log home/state -type f -exec cat {} +").ok(),
    );
    assert!(
        metrics.contains(&format!("keyfold_approvals_total{{outcome=\"once\"}} {}", 3 * TENANTS))
    );
    assert_eq!(state.matches("\"secret.get\"").count(), 3 * TENANTS);
    assert_eq!(owners(&(metrics + &state)), [0; 0]);
}
