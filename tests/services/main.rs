//! Against real PostgreSQL and Vault. Each test starts its own, and fails if the programs are missing.
#![allow(clippy::unwrap_used)]

#[macro_use]
#[path = "../../crates/store/tests/contract/cases.rs"]
mod cases;
mod commands;
#[path = "../cli/gateway/harness.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod harness;
mod migrate;
mod nodes;
mod postgres;
#[path = "../cli/server.rs"]
mod server;
#[path = "../cli/support.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod support;
#[path = "../cli/token_server.rs"]
mod token_server;
mod vault;

contract!(contract, {
    let (server, home) = (postgres::Postgres::start(), tempfile::tempdir().unwrap());
    let (url, own) = (server.url().into(), keyfold_store::Home::at(home.path()));
    ((server, home), keyfold_store::Database::open(&url, &own, &Default::default()).unwrap())
});
