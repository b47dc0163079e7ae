//! `secret set|unset|seal` and `key`.

use std::fs;

use crate::{
    stores::{AUTH, ENV, column, has_secret, says},
    support::Scratch,
};

#[test]
fn a_value_is_sealed_and_opens_for_commands_and_masks() {
    let scratch = Scratch::new();
    scratch.write(ENV, "");
    assert_eq!(scratch.report("key status")["id"], serde_json::Value::Null);
    scratch.feed("secret set DB_PASSWORD", "fake-key-db\r\n").ok();
    assert!(
        scratch.read(ENV).starts_with("DB_PASSWORD=sealed:v1:")
            && !has_secret(scratch.read(ENV).as_bytes())
    );
    assert_eq!(
        [ENV, "home/master.key", "home/master.json"].map(|name| scratch.mode(name)),
        [0o600; 3]
    );
    assert_eq!(column(&scratch.report("secret list"), "stored"), ["sealed"]);

    scratch.write(
        ENV,
        scratch.read(ENV) + "URL=pg://app:${DB_PASSWORD}@db/${DB_PASSWORD}\nCOPY=${URL}\n",
    );
    assert_eq!(scratch.given("COPY"), "pg://app:fake-key-db@db/fake-key-db");
    assert_eq!(scratch.call("secret get DB_PASSWORD").ok(), "fake-key-db\n");
    assert_eq!(
        scratch
            .keyfold(&[
                "run",
                "-p",
                "acme",
                "--yolo",
                "-c",
                "echo $DB_PASSWORD; cat home/master.key"
            ])
            .ok(),
        "[REDACTED:DB_PASSWORD]\n[REDACTED:keyfold-master-key]\n"
    );
}

#[test]
fn any_text_comes_back_as_it_was_given() {
    let values = [
        "a # b",
        " spaced ",
        "it's \"$HOME\" ${PATH}",
        "back\\n\\",
        "two\nlines\r\nand é",
        "#",
        "export A=1",
        "a\n",
    ];
    let scratch = Scratch::new();
    for flag in ["", " --plain"] {
        for value in values {
            scratch.feed(&format!("secret set VALUE{flag}"), format!("{value}\n")).ok();
            assert_eq!(scratch.given("VALUE"), value);
        }
    }
    let utf16: Vec<_> =
        "\u{feff}fake-key-é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.feed("secret set VALUE", utf16).ok();
    assert_eq!(scratch.given("VALUE"), "fake-key-é");
}

#[test]
fn edits_keep_every_other_byte() {
    let before = "# caf\u{e9}\r\nA=1\r\nexport B = 'x\r\ny'# note\r\nC= # blank\r\nA=2\r\n\r\nD=4";
    let after = "# caf\u{e9}\r\nexport B = new # note\r\nC=new # blank\r\n\r\nD=4\r\nE=new\r\n";
    let savers: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in savers {
        let scratch = Scratch::new();
        scratch.write(ENV, save(before));
        for name in ["B", "C", "E"] {
            scratch.feed(&format!("secret set {name} --plain"), "new").ok();
        }
        scratch.call("secret unset A").ok();
        assert_eq!(fs::read(scratch.path(ENV)).unwrap(), save(after));
    }
}

#[test]
fn seal_takes_the_secrets_and_says_what_it_leaves() {
    let scratch = Scratch::new();
    scratch.write(ENV, "A_KEY=fake-key-old\nexport A_KEY='fake-key-new' # mine\nHOST=localhost\nDB_PASSWORD=123\nURL=pg://u:${A_KEY}@db\n");
    scratch.write("project/.env", "B_KEY=fake-key-linked\n");
    scratch.call("profile link project").ok();
    let report = scratch.report("secret seal");
    assert_eq!(report["changed"].as_array().unwrap().len(), 3);
    assert!(
        says(&report["remaining"], &["B_KEY", "linked"]) && says(&report["remaining"], &["URL"])
    );
    let text = scratch.read(ENV);
    assert!(
        !has_secret(text.as_bytes())
            && text.contains(" # mine\nHOST=localhost\nDB_PASSWORD=sealed:"),
        "{text}"
    );
    assert_eq!(
        (&*scratch.given("URL"), &*scratch.read("project/.env")),
        ("pg://u:fake-key-new@db", "B_KEY=fake-key-linked\n")
    );

    assert_eq!(
        (&*scratch.report("secret seal")["changed"].to_string(), scratch.read(ENV)),
        ("[]", text)
    );
    scratch.call("secret seal HOST").ok();
    assert!(scratch.read(ENV).contains("HOST=sealed:"));
}

#[test]
fn bad_input_changes_nothing_and_is_not_repeated() {
    let scratch = Scratch::new();
    scratch.write(ENV, "A=fake-key-a\nB=${A:-x}\n");
    let before = scratch.stored();
    scratch.call("secret set C fake-key-c").fails(2, &["standard input"]);
    scratch.call("secret set C=fake-key-c").fails(2, &["not a variable's name"]);
    scratch.feed("secret set C", "\n").fails(1, &["no value"]);
    scratch.feed("secret set C", "fake\0key").fails(1, &["not text"]);
    scratch.feed("secret set C", b"#fake\xff").fails(1, &["UTF-8"]);
    scratch.feed("secret set C", vec![b'x'; 2 << 20]).fails(1, &["1 MiB"]);
    scratch.feed("secret set C --plain", "sealed:v1:fake").fails(1, &["--plain"]);
    scratch.feed("secret set C", "ref+cmd://fake").fails(1, &["no such command"]);
    scratch.call("secret unset fake-key-c").fails(1, &["no such variable"]);
    scratch.call("secret get fake-key-in-the-wrong-place").fails(1, &["has no"]);
    scratch.call("secret unset A").fails(1, &[".env:2", "B depends on A"]);
    assert_eq!(scratch.stored(), before);
}

#[test]
fn a_sealed_value_opens_only_where_it_was_sealed() {
    let scratch = Scratch::new();
    scratch.write(ENV, "");
    scratch.feed("secret set A", "fake-key-a").ok();
    scratch.add(&["pooled"]);
    let line = scratch.read(ENV);
    scratch.write("home/profiles/globex/.env", &line);
    scratch.call("secret get A -p globex").fails(1, &[".env:1: A does not open"]);

    let pooled = serde_json::from_str::<serde_json::Value>(&scratch.read(AUTH)).unwrap()["entries"]
        [0]["access"]
        .clone();
    let mut altered = line.clone().into_bytes();
    altered[60] = if altered[60] == b'A' { b'B' } else { b'A' };
    for text in [
        line.replacen('A', "B", 1).into(),
        format!("A={pooled}").into(),
        altered,
        line[..30].into(),
    ] {
        scratch.write(ENV, text);
        scratch.run("echo ran").fails(125, &["does not open"]);
    }
}

#[test]
fn a_wrong_or_missing_master_key_is_named_and_nothing_is_overwritten() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    for home in [&scratch, &other] {
        home.feed("secret set A", "fake-key-a").ok();
    }
    scratch.call("profile create globex").ok();
    let (path, key) = (scratch.path("home/master.key"), scratch.read("home/master.key"));
    let refused = |cause: &str| {
        let before = scratch.stored();
        for words in [
            "secret get A",
            "auth list",
            "secret set B -p globex",
            "auth add openai -p globex",
            "key rotate",
            "key status",
        ] {
            scratch.feed(words, "fake-key-b").fails(1, &["master.key", cause]);
        }
        assert_eq!(scratch.stored(), before);
    };
    fs::copy(other.path("home/master.key"), &path).unwrap();
    refused("wrong master key");
    fs::write(&path, [0xff; 32]).unwrap();
    refused("damaged");
    fs::remove_file(&path).unwrap();
    refused("missing");
    fs::remove_file(scratch.path("home/master.json")).unwrap();
    refused("missing");

    fs::write(&path, format!("\u{feff}{key}\r\n")).unwrap();
    assert_eq!(scratch.given("A"), "fake-key-a");
}

#[test]
fn rotation_reseals_everything_and_keeps_the_old_key_while_it_is_needed() {
    let scratch = Scratch::new();
    scratch.add(&["one"]);
    scratch.call("profile create globex").ok();
    scratch.feed("secret set A -p globex", "fake-key-a").ok();
    let (first, globex) =
        (scratch.read("home/master.key"), scratch.read("home/profiles/globex/.env"));

    scratch.write("home/profiles/globex/.env", format!("{globex}not an assignment\n"));
    let ran = scratch.call("key rotate");
    assert!(
        ran.code == 1
            && ran.err.contains("globex/.env:2")
            && scratch.read("home/master.key").contains(first.trim()),
        "{ran:?}"
    );
    assert_eq!(scratch.report("key status")["rotating"], true);

    scratch.write("home/profiles/globex/.env", &globex);
    assert_eq!(scratch.report("key rotate")["resealed"], 2);
    assert_eq!(scratch.read("home/master.key").len(), first.len());
    assert_eq!(
        [scratch.given("OPENAI_API_KEY"), scratch.given_to("globex", "A")],
        ["fake-key-one", "fake-key-a"]
    );
    scratch.write("home/profiles/globex/.env", &globex);
    scratch.call("secret get A -p globex").fails(1, &["another master key"]);
}

/// What version 1 wrote must open for ever.
#[test]
fn the_first_formats_open() {
    let scratch = Scratch::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/v1");
    scratch.shell(&format!("cp -R '{fixture}/.' home")).ok();
    assert_eq!(
        ["DB_PASSWORD", "OPENAI_API_KEY", "NOUS_API_KEY"].map(|name| scratch.given(name)),
        ["fake-key-db", "fake-key-live", "fake-key-access"]
    );
    assert_eq!(column(&scratch.report("auth list openai"), "status"), ["dead", "ok"]);
    scratch.feed("secret set OPENAI_API_KEY", "fake-key-gone").fails(1, &["was removed"]);
    scratch.call("secret unset DB_PASSWORD").ok();
    scratch.write("source.env", "DB_PASSWORD=fake-key-db");
    assert!(says(&scratch.report("import dotenv source.env")[0]["skipped"], &["was unset here"]));
}
