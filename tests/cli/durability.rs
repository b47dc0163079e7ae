//! Many writers, kills and a full disk.

use std::{collections::BTreeSet, io::Write, thread, time::Instant};

use crate::{
    stores::{ENV, column, files, has_secret},
    support::{Scratch, finish},
};

#[test]
fn thirty_two_writers_lose_nothing() {
    let scratch = Scratch::new();
    let feed = |words: String, input: String| {
        finish(
            scratch.command(&words.split(' ').collect::<Vec<_>>()).env("KEYFOLD_PROFILE", "acme"),
            input,
        )
        .ok()
    };
    thread::scope(|scope| {
        for n in 0..32 {
            scope.spawn(move || {
                for label in [format!("gone-{n}"), format!("kept-{n}")] {
                    feed(format!("auth add openai --label {label}"), format!("fake-key-{label}"));
                }
                feed(format!("secret set KEY_{n}"), format!("fake-key-{n}"));
                feed(format!("auth remove openai gone-{n}"), String::new());
                assert_eq!(
                    feed(format!("secret get KEY_{n}"), String::new()),
                    format!("fake-key-{n}\n")
                );
            });
        }
        for _ in 0..2 {
            scope.spawn(|| (0..4).for_each(|_| drop(feed("key rotate".into(), String::new()))));
        }
    });
    let labels = |rows| column(rows, "label").into_iter().collect::<BTreeSet<_>>();
    let (kept, status) = (scratch.report("auth list"), scratch.report("auth status"));
    assert_eq!(labels(&kept), (0..32).map(|n| format!("kept-{n}")).collect());
    assert_eq!(labels(&status["suppressed"]), (0..32).map(|n| format!("gone-{n}")).collect());
    assert_eq!(scratch.report("secret list").as_array().unwrap().len(), 2 + 32);
    assert_eq!(scratch.report("key status")["rotating"], false);
}

#[test]
fn two_hundred_kills_always_leave_a_home_that_opens() {
    let scratch = Scratch::new();
    scratch.write(ENV, "");
    scratch.add(&["first"]);
    scratch.call("profile create globex").ok();
    scratch.feed("secret set STEADY -p globex", "fake-key-steady").ok();
    scratch.feed("secret set VALUE", "fake-key-start").ok();
    let commands =
        ["key rotate", "secret set VALUE", "auth add openai", "key rotate", "auth remove xai 1"];
    let mut lengths = [None; 5];
    let (mut random, mut value, mut keys, mut kills) =
        (fastrand::Rng::with_seed(6), "fake-key-start".to_owned(), 1, 0);

    for round in 0.. {
        let (kind, input) = (round % commands.len(), format!("fake-key-{round}"));
        if commands[kind].starts_with("auth remove") {
            scratch.feed("secret set XAI_API_KEY", &input).ok();
        }
        let mut command = scratch.command(&commands[kind].split(' ').collect::<Vec<_>>());
        let mut child = command.env("KEYFOLD_PROFILE", "acme").spawn().unwrap();
        let start = Instant::now();
        // One that reads nothing may have ended already.
        drop(child.stdin.take().unwrap().write_all(input.as_bytes()));
        // The kill comes at any moment of the time that this command last took in full.
        if let Some(length) = lengths[kind].filter(|_| random.u8(..10) > 0) {
            thread::sleep(std::time::Duration::mul_f64(length, random.f64()));
            child.kill().unwrap();
        }
        match child.wait().unwrap().code() {
            None => kills += 1,
            Some(code) => (lengths[kind], _) = (Some(start.elapsed()), assert_eq!(code, 0)),
        }

        let now = scratch.given("VALUE");
        assert!(now == value || now == input, "round {round}");
        let rows = scratch.report("auth list openai").as_array().unwrap().len();
        assert!(rows == keys || (rows == keys + 1 && kind == 2), "round {round}");
        (value, keys) = (now, rows);
        assert_eq!(scratch.given_to("globex", "STEADY"), "fake-key-steady");
        if kills == 200 {
            break;
        }
    }
    scratch.call("key rotate").ok();
    for (path, content) in files(&scratch.path("home")) {
        assert!(!has_secret(&content) && !path.to_string_lossy().ends_with("-new"), "{path:?}");
    }
}

/// A limit on file size fails a write as a full disk does.
#[test]
fn a_write_that_fails_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write(ENV, format!("OPENAI_API_KEY=fake-key-env\n#{}\n", "x".repeat(8000)));
    scratch.add(&["a"]);
    let before = scratch.stored();
    // With 4 KiB, auth.json fits and the .env does not.
    for (blocks, words) in [
        (0, "auth add openai"),
        (0, "secret set A"),
        (0, "key rotate"),
        (4, "auth remove openai 1"),
    ] {
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; echo fake-key-b | keyfold -p acme {words}");
        scratch.shell(&script).fails(1, &["cannot write", "too large"]);
        assert_eq!(scratch.stored(), before);
    }
}
