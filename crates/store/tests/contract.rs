//! What every [`Store`] must do. An implementation joins with one more call of `contract!`.
#![allow(clippy::unwrap_used)]

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use keyfold_core::ProfileName;
use keyfold_store::{
    AuthFile, Change, Document, FileStore, Home, Job, Picks, Store, StoreError, Text,
};

fn name(text: &str) -> ProfileName {
    text.parse().unwrap()
}

fn text(content: &[u8]) -> Text {
    Text::new("test".as_ref(), content.to_vec().into()).unwrap()
}

fn env(store: &dyn Store, profile: &str) -> String {
    store
        .read(&name(profile), Document::Env)
        .unwrap()
        .map(|text| text.as_str().into())
        .unwrap_or_default()
}

fn picks(store: &dyn Store, profile: &str, pool: &str) -> u64 {
    let mut count = 0;
    let mut update = |picks: &mut Picks| {
        let counted = picks.counts.entry("id".into()).or_default();
        *counted += 1;
        count = *counted;
    };
    store.picks(&name(profile), pool, &mut update).unwrap();
    count
}

fn profiles_come_and_go(store: &dyn Store) {
    assert_eq!(store.profiles().unwrap(), ["a", "b"].map(name));
    assert!(matches!(store.create(&name("a")), Err(StoreError::ProfileExists(_))));
    store
        .begin(&name("a"))
        .unwrap()
        .commit(&[Change::Env(&text(b"A=1")), Change::Suspended(true)])
        .unwrap();
    picks(store, "a", "openai");
    store.delete(&name("a")).unwrap();
    let errors = [
        store.begin(&name("a")).err(),
        store.read(&name("a"), Document::Auth).err(),
        store.watch(&name("a")).err(),
        store.delete(&name("a")).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(StoreError::UnknownProfile { .. }))));

    store.create(&name("a")).unwrap();
    assert_eq!((&*env(store, "a"), picks(store, "a", "openai")), ("", 1));
    assert!(store.read(&name("a"), Document::Suspended).unwrap().is_none());
}

fn a_commit_keeps_every_byte_and_touches_one_profile(store: &dyn Store) {
    let (content, auth) = (b"# caf\xe9\r\nA=1", AuthFile::default());
    // A watch distrusts a document that has only just changed.
    thread::sleep(std::time::Duration::from_millis(50));
    let watches = ["a", "b"].map(|profile| store.watch(&name(profile)).unwrap());
    let current = || watches.each_ref().map(|watch| watch.is_current());
    drop(store.begin(&name("a")).unwrap());
    picks(store, "a", "openai");
    assert_eq!(current(), [true, true]);

    let changes =
        [Change::Auth(&auth), Change::Env(&text(content)), Change::Policy(&text(b"public = []"))];
    store.begin(&name("a")).unwrap().commit(&changes).unwrap();
    let read = |document| store.read(&name("a"), document).unwrap().unwrap();
    assert_eq!(
        (read(Document::Env).as_bytes(), read(Document::Policy).as_str()),
        (&content[..], "public = []")
    );
    assert_eq!(AuthFile::parse(&read(Document::Auth)).unwrap(), auth);
    assert!(current() == [false, true] && env(store, "b").is_empty());
    store.begin(&name("b")).unwrap().commit(&[Change::Suspended(true)]).unwrap();
    assert_eq!(current(), [false, false]);
}

fn writers_take_turns_and_readers_see_whole_documents(store: &dyn Store) {
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..10 {
                    assert_eq!(env(store, "a").len() % 4000, 0);
                    let mut transaction = store.begin(&name("a")).unwrap();
                    let longer = env(store, "a") + &"A=1\n".repeat(1000);
                    transaction.commit(&[Change::Env(&text(longer.as_bytes()))]).unwrap();
                    picks(store, "b", "openai");
                }
            });
        }
    });
    assert_eq!(
        (env(store, "a").len(), picks(store, "b", "openai"), picks(store, "b", "xai")),
        (80 * 4000, 81, 1)
    );
}

fn there_is_one_refresher_and_it_holds_up_no_writer(store: &dyn Store) {
    let (first, released) =
        (store.exclusive(Job::Refresh(&name("a"))).unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _second = store.exclusive(Job::Refresh(&name("a"))).unwrap();
            assert!(released.load(Ordering::SeqCst));
        });
        store.exclusive(Job::Refresh(&name("b"))).unwrap();
        store.begin(&name("a")).unwrap().commit(&[Change::Suspended(true)]).unwrap();
        thread::sleep(std::time::Duration::from_millis(50));
        released.store(true, Ordering::SeqCst);
        drop(first);
    });
}

/// `$open` gives an empty store, after whatever must outlive it.
macro_rules! contract {
    ($store:ident, $open:expr) => {
        contract!($store, $open; profiles_come_and_go, a_commit_keeps_every_byte_and_touches_one_profile,
            writers_take_turns_and_readers_see_whole_documents, there_is_one_refresher_and_it_holds_up_no_writer);
    };
    ($store:ident, $open:expr; $($case:ident),*) => {
        mod $store {
            use super::*;
            $(#[test]
            fn $case() {
                let (_kept, store) = $open;
                for profile in ["b", "a"] {
                    store.create(&name(profile)).unwrap();
                }
                super::$case(&store);
            })*
        }
    };
}

contract!(files, {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(Home::at(folder.path()));
    (folder, store)
});
