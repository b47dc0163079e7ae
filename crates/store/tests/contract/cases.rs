//! What every [`Store`] must do. An implementation joins with one more call of `contract!`.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use keyfold_core::ProfileName;
use keyfold_store::{
    Area, AuthFile, Book, Change, Document, FilePath, Item, Job, Picks, Store, StoreError, Text,
};

pub(crate) fn name(text: &str) -> ProfileName {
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

pub(crate) fn profiles_come_and_go(store: &dyn Store) {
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

pub(crate) fn a_commit_keeps_every_byte_and_touches_one_profile(store: &dyn Store) {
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

pub(crate) fn writers_take_turns_and_readers_see_whole_documents(store: &dyn Store) {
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

pub(crate) fn there_is_one_refresher_and_it_holds_up_no_writer(store: &dyn Store) {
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

pub(crate) fn folders_are_trees_that_go_with_their_profile(store: &dyn Store) {
    let path = |text: &str| text.parse::<FilePath>().unwrap();
    let item =
        |text| Item { path: path(text), content: b"\0\xff".as_slice().into(), is_executable: true };
    let (a, b) = (name("a"), name("b"));
    for area in Area::ALL {
        let mut writer = store.begin(&a).unwrap();
        writer.put(area, &item("é/100%_")).unwrap();
        assert!(
            writer.put(area, &item("é")).is_err() && writer.put(area, &item("é/100%_/c")).is_err()
        );
        writer.put(area, &item("gone")).unwrap();
        assert_eq!([(); 2].map(|()| writer.remove(area, &path("gone")).unwrap()), [true, false]);
        drop(writer);
        assert_eq!(store.items(&a, area, 10).unwrap(), [path("é/100%_")]);
        let found = store.item(&a, area, &path("é/100%_")).unwrap().unwrap();
        assert!(found.is_executable && found.content.expose() == b"\0\xff");
        assert!(
            store.item(&b, area, &found.path).unwrap().is_none()
                && store.holders(area).unwrap().contains(&a)
        );
        let is_full = |most| store.is_full(&a, area, most).unwrap();
        assert!(is_full((1, 1 << 20)) && is_full((9, 2)) && !is_full((9, 1 << 20)));
    }
    store.delete(&a).and_then(|()| store.create(&a)).unwrap();
    assert!(Area::ALL.iter().all(|&area| store.items(&a, area, 10).unwrap().is_empty()));
}

pub(crate) fn a_record_is_watched_until_it_is_removed(store: &dyn Store) {
    assert!(store.record(Book::Tokens, "ab").unwrap().is_none());
    for own in ["ab", "ac", "b"] {
        store.set_record(Book::Tokens, own, Some(own.as_bytes())).unwrap();
    }
    thread::sleep(std::time::Duration::from_millis(50));
    let names = |book, start| {
        Vec::from_iter(store.records(book, start).unwrap().into_iter().map(|one| one.0))
    };
    assert!(names(Book::Tokens, "a") == ["ab", "ac"] && names(Book::Tokens, "%").is_empty());
    assert!(names(Book::Imported, "").is_empty());
    let (text, watch) = store.record(Book::Tokens, "ab").unwrap().unwrap();
    store.set_record(Book::Tokens, "b", None).unwrap();
    assert!(text.as_str() == "ab" && watch.is_current());
    store.set_record(Book::Tokens, "ab", None).unwrap();
    assert!(!watch.is_current() && store.record(Book::Tokens, "ab").unwrap().is_none());
}

/// `$open` gives an empty store, after whatever must outlive it.
macro_rules! contract {
    ($store:ident, $open:expr) => {
        contract!($store, $open; profiles_come_and_go, a_commit_keeps_every_byte_and_touches_one_profile,
            writers_take_turns_and_readers_see_whole_documents, there_is_one_refresher_and_it_holds_up_no_writer,
            folders_are_trees_that_go_with_their_profile, a_record_is_watched_until_it_is_removed);
    };
    ($store:ident, $open:expr; $($case:ident),*) => {
        mod $store {
            use super::*;
            $(#[test]
            fn $case() {
                let (_kept, store) = $open;
                for profile in ["b", "a"] {
                    keyfold_store::Store::create(&store, &$crate::cases::name(profile)).unwrap();
                }
                $crate::cases::$case(&store);
            })*
        }
    };
}
