//! The external scanner's contract, against stand-ins, and `scanner install` from a loopback mirror.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    server::serve,
    stores::{POLICY, column},
    support::{KEY, MASK, Ran, Scratch, finish},
};

fn scanned(settings: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "home/keyfold.toml",
        format!("[scanner]\nprogram = {:?}\n{settings}", scratch.path("bin/tirith")),
    );
    scratch
}

impl Scratch {
    fn scanner_says(&self, report: &Value, code: u8) {
        self.script(
            "bin/tirith",
            &format!(
                "echo \"$*|$API_KEY|$(cat)\" >> ~/calls\ncat <<'EOF'\n{report}\nEOF\nexit {code}"
            ),
        );
    }

    fn findings(&self, script: &str) -> Vec<String> {
        let report: Value = serde_json::from_str(
            &self.keyfold(&["check", "-p", "acme", "--json", "-c", script]).out,
        )
        .unwrap();
        column(&report["findings"], "rule")
    }
}

#[test]
fn the_exit_code_is_the_verdict_and_json_only_adds_detail() {
    let finding = |rule: &str, title: &str| json!({"rule_id": rule, "title": title});
    let (app, zip) = (
        finding("lookalike_tld", "Domain uses '.app' TLD"),
        finding("lookalike_tld", "Domain uses '.zip' TLD"),
    );
    let cases: [(Value, u8, &[&str]); 7] = [
        (json!({"findings": [finding("a", "")]}), 0, &[]),
        (json!({"action": "allow"}), 1, &["tirith:block"]),
        (json!("nonsense"), 2, &["tirith:warning"]),
        (json!({"findings": [app]}), 2, &[]),
        (json!({"findings": [app]}), 1, &["tirith:lookalike_tld"]),
        (json!({"findings": [zip]}), 2, &["tirith:lookalike_tld"]),
        (json!({"findings": [app, finding("b", "")]}), 2, &["tirith:lookalike_tld", "tirith:b"]),
    ];
    for (report, code, expected) in cases {
        let scratch = scanned("");
        scratch.scanner_says(&report, code);
        assert_eq!(scratch.findings("ls"), expected, "{report} {code}");
    }
}

#[test]
fn it_gets_the_masked_command_offline_and_joins_the_one_alert() {
    let scratch = scanned("");
    scratch.scanner_says(
        &json!({"findings": [{"rule_id": "a", "title": format!("\x1b[2J {KEY}")}]}),
        1,
    );
    scratch
        .run(&format!("rm -r gone {KEY}"))
        .fails(126, &["recursive-delete", "tirith:a: \\u{1b}[2J [REDACTED"]);
    assert_eq!(
        scratch.read("calls"),
        format!("check --json --non-interactive --offline --shell posix -- rm -r gone {MASK}||\n")
    );

    scratch.write(POLICY, "[approvals]\nallow = ['ls *']");
    assert_eq!([scratch.findings("ls a; ls b").len(), scratch.findings("ls a; id").len()], [0, 1]);
    scratch.keyfold(&["run", "-p", "acme", "--yolo", "true"]).ok();
}

#[test]
fn a_failure_obeys_the_setting_and_is_reported() {
    for script in ["exit 3", "kill -9 $$", "exec sleep 30", "missing"] {
        for fail_open in [true, false] {
            let scratch = scanned(&format!("timeout_s = 1\nfail_open = {fail_open}"));
            if script != "missing" {
                scratch.script("bin/tirith", script);
            }
            let ran = scratch.run("echo ran");
            assert!(
                ran.err.contains("scanner gave no verdict") && (ran.out == "ran\n") == fail_open,
                "{ran:?}"
            );
        }
    }
}

#[test]
fn the_breaker_opens_obeys_the_setting_and_closes_again() {
    let scratch = scanned("fail_open = false");
    let calls = || scratch.read("calls").lines().count();
    for code in [9, 9, 1, 9, 9, 9, 0, 0] {
        scratch.scanner_says(&Value::Null, code);
        assert_eq!(
            scratch.findings("ls"),
            [if code == 1 { "tirith:block" } else { "tirith:failed" }]
        );
    }
    assert!(calls() == 6 && scratch.call("doctor").ok().contains("failed 3 times in a row"));
    scratch.write("home/state/scanner.json", r#"{"version": 1, "failures": 3, "retry_at": 1}"#);
    assert_eq!((scratch.findings("ls").len(), scratch.findings("ls").len(), calls()), (0, 0, 8));
}

/// Installs from a mirror that redirects to the files which `spoil` leaves in `release`.
fn install(spoil: &str, cosign: Option<&str>) -> (Scratch, Ran) {
    let scratch = Scratch::new();
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    let asset = format!("tirith-{}-{system}.tar.gz", std::env::consts::ARCH);
    scratch.script("dist/tirith", "exit 1");
    let pack = format!(
        "pack() {{ tar czf release/{asset} dist; (cd release; sha256sum {asset} > checksums.txt); }}"
    );
    scratch
        .shell(&format!(
            "{pack}; mkdir release; pack; touch release/checksums.txt.{{sig,pem}}; {spoil}"
        ))
        .ok();
    let files = crate::stores::files(&scratch.path("release")).into_iter();
    let files: HashMap<_, _> = files
        .map(|(path, content)| (path.file_name().unwrap().to_str().unwrap().to_owned(), content))
        .collect();
    let url = serve(move |_, request| {
        let path = request.split(' ').nth(1).unwrap();
        match path.strip_prefix("/files/").map(|name| files.get(name)) {
            None => (format!("302 Found\r\nlocation: /files{path}"), Vec::new()),
            Some(None) => ("404 Not Found".into(), Vec::new()),
            Some(Some(content)) => ("200 OK".into(), content.clone()),
        }
    });
    if let Some(script) = cosign {
        scratch.script(
            "bin/cosign",
            &format!("[ $1 = version ] && exit; echo \"$*\" > ~/asked; {script}"),
        );
    }
    let ran = finish(
        scratch.command(&["scanner", "install", "--from", &url]).env("PATH", scratch.path("bin")),
        "",
    );
    (scratch, ran)
}

#[test]
fn an_install_is_verified_and_then_used() {
    let (scratch, ran) = install("", Some("[ -s checksums.txt -a -f checksums.txt.pem ]"));
    assert!(
        ran.ok().contains("and its signature")
            && scratch.read("asked").contains("--certificate-identity-regexp ^https://github")
    );
    assert_eq!(scratch.findings("ls"), ["tirith:block"]);
    assert!(install("", None).1.ok().contains("cosign is not installed"));
    assert!(install("rm release/*.sig", Some("exit 1")).1.ok().contains("has no signature"));
}

#[test]
fn what_does_not_verify_is_not_installed() {
    let cases = [
        ("", Some("exit 1"), "did not accept the signature"),
        ("for f in release/*.gz; do echo >> $f; done", None, "SHA-256"),
        ("rm release/checksums.txt", None, "HTTP 404"),
        ("ln -sf /bin/sh dist/tirith; pack", None, "no regular file"),
    ];
    for (spoil, cosign, cause) in cases {
        let (scratch, ran) = install(spoil, cosign);
        ran.fails(1, &[cause]);
        assert!(!scratch.path("home/bin/tirith").exists());
    }
}
