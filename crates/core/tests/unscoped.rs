//! Reads with no scope. Multiplexing is for the life of a process, so this test has its own.
#![allow(clippy::unwrap_used)]

use keyfold_core::{enable_multiplexing, get_secret};

#[test]
fn reads_the_process_until_multiplexing_and_fails_loudly_after() {
    assert_eq!(get_secret("CARGO_PKG_NAME").unwrap().unwrap().expose(), b"keyfold-core");

    enable_multiplexing();
    let (error, line) = (get_secret("CARGO_PKG_NAME").unwrap_err(), line!());
    let message = error.to_string();
    assert!(message.contains("CARGO_PKG_NAME"), "{message}");
    assert!(message.contains(&format!("unscoped.rs:{line}")), "{message}");
    assert!(get_secret("PATH").unwrap().is_some());
}
