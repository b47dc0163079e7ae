//! The file store keeps the contract. `tests/services` holds PostgreSQL to the same.
#![allow(clippy::unwrap_used)]

#[macro_use]
mod cases;

use keyfold_store::{FileStore, Home};

contract!(files, {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(Home::at(folder.path()));
    (folder, store)
});
