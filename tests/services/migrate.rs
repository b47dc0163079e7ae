//! `keyfold store migrate`.

use crate::{
    commands::{FILL, SHOW},
    postgres::Postgres,
    support::{Ran, Scratch, finish},
};

fn on(server: &Postgres, machine: &Scratch, script: &str) -> Ran {
    let files = "files() (unset KEYFOLD_DATABASE_URL; eval \"$1\")";
    let mut command =
        server.on(machine, "bash", &["-ec", &format!("{files}\n{script}"), "-", FILL, SHOW]);
    finish(command.env_remove("KEYFOLD_MASTER_KEY_FILE").env("KEYFOLD_PROFILE", "acme"), "")
}

fn filled(server: &Postgres) -> Scratch {
    let machine = Scratch::new();
    on(server, &machine, "rm -r home; files \"$1\"").ok();
    machine.write("home/profiles/globex/.env", b"\xff\xfeA\0=\0b\0\r\0\n\0");
    machine.write("home/keyfold.toml", "[profile_defaults]\npublic = []");
    machine.write("home/profiles/empty/skills/run.sh", "true");
    machine.shell("chmod 700 home/profiles/empty/skills/run.sh").ok();
    machine
}

#[test]
fn a_home_comes_back_byte_for_byte() {
    let server = Postgres::start();
    let machine = filled(&server);
    let shown = on(&server, &machine, "files \"$2\"").ok();
    let copied = on(&server, &machine, "keyfold store migrate");
    assert!(
        copied.out.starts_with("copied 3 profile(s)") && copied.err.contains("verifying"),
        "{copied:?}"
    );
    assert!(!server.dump().contains("fake"));
    let script = "keyfold store migrate --json; keyfold store migrate --to files --into back --json > /dev/null
        for part in profiles state/tokens state/audit master.key keyfold.toml; do diff -r home/$part back/$part; done
        test -x back/profiles/empty/skills/run.sh; test -z \"$(find back -perm /077)\"";
    let script = format!("export KEYFOLD_MASTER_KEY_FILE=home/master.key; {script}");
    assert!(on(&server, &machine, &script).ok().contains("\"was_there\":true"));
    assert_eq!(on(&server, &machine, "eval \"$2\"").ok(), shown);

    // The home's own profiles share the key, so they are sealed again too. The backup has the old one.
    on(&server, &machine, "keyfold key rotate").ok();
    for script in ["eval \"$2\"", "files \"$2\"", "KEYFOLD_HOME=back files \"$2\""] {
        assert_eq!(on(&server, &machine, script).ok(), shown);
    }
}

#[test]
fn nothing_is_overwritten_or_brought_back() {
    let server = Postgres::start();
    let machine = filled(&server);
    on(&server, &machine, "keyfold store migrate --json; keyfold auth remove openai two; keyfold profile delete globex").ok();
    let items = || server.sql("table keyfold_items");
    let before = items();
    on(&server, &machine, "keyfold store migrate --json").fails(1, &["the database already has"]);
    on(&server, &machine, "keyfold store migrate --to files --json")
        .fails(1, &["the home already has"]);
    on(&server, &machine, "files 'keyfold token revoke --all -p acme'")
        .fails(1, &["copied to a database"]);
    assert!(items() == before && machine.path("home/profiles/globex").exists());
}

#[test]
fn a_mistyped_source_changes_nothing() {
    let (server, machine) = (Postgres::start(), Scratch::new());
    for args in ["--home bakup", "--to files --into backup"] {
        on(&server, &machine, &format!("keyfold store migrate {args}"))
            .fails(1, &["nothing to copy"]);
    }
    assert_eq!(server.sql("select to_regclass('keyfold_home')"), "");
}

#[test]
fn a_link_stays_with_its_profile_and_not_with_the_name() {
    let (server, machine) = (Postgres::start(), Scratch::new());
    machine.write("project/.env", "OLD_KEY=fake-old-value");
    on(&server, &machine, "files 'keyfold profile link project'; keyfold store migrate --json")
        .ok();
    assert_eq!(on(&server, &machine, "keyfold secret get OLD_KEY").ok(), "fake-old-value\n");
    let elsewhere = "export KEYFOLD_HOME=other KEYFOLD_MASTER_KEY_FILE=home/master.key
        keyfold profile delete acme; keyfold profile create acme; keyfold token create --role agent";
    on(&server, &machine, elsewhere).ok();
    on(&server, &machine, "keyfold secret get OLD_KEY").fails(1, &["has no OLD_KEY"]);
}

#[test]
fn a_home_that_cannot_be_read_leaves_the_database_empty() {
    let server = Postgres::start();
    let machine = filled(&server);
    machine
        .shell(
            "mkdir home/profiles/globex/files; ln -s /etc/hostname home/profiles/globex/files/out",
        )
        .ok();
    on(&server, &machine, "keyfold store migrate --json").fails(1, &["files/out", "link"]);
    assert_eq!(server.sql("select count(*) from keyfold_items"), "0");
}

#[test]
fn a_database_of_version_1_opens_whole() {
    let whole = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/v1-whole");
    let server = Postgres::start();
    server.sql(include_str!("../formats/v1-whole/database.sql"));
    server.put("key", Some(include_str!("../formats/v1-whole/home/master.key")));
    server.shell(&format!("bash '{whole}/check.sh'")).ok();
    let token = format!("kfgt_{}", "fa4e".repeat(16));
    let secret = server.node("").get(&token, "/v1/secrets/DB_PASSWORD").json();
    assert_eq!(secret["value"], "fake-key-db");
}
