//! What a released keyfold stored opens, whole.

use crate::{gateway::harness::Gateway, support::Scratch};

const WHOLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/v1-whole");

#[test]
fn a_home_of_version_1() {
    let scratch = Scratch::new();
    scratch.shell(&format!("rm -r home; cp -R '{WHOLE}/home' .; bash '{WHOLE}/check.sh'")).ok();
    let token = format!("kfgt_{}", "fa4e".repeat(16));
    let secret = Gateway::on(scratch).get(&token, "/v1/secrets/DB_PASSWORD").json();
    assert_eq!(secret["value"], "fake-key-db");
}
