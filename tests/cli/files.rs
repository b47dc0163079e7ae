//! Credential files: where they may be, how they are stored, and what of them is masked.

use std::path::Path;

use keyfold_broker::{
    Broker, Command, Home, Request, redact::Report, register_file, register_skill,
};
use serde_json::json;

use crate::support::{KEY, Scratch, finish};

const FILES: &str = "home/profiles/acme/files";
const POLICY: &str = "home/profiles/acme/profile.toml";

fn add(scratch: &Scratch, args: &[&str], content: &str) -> crate::support::Ran {
    finish(&mut scratch.command(&[&["files", "add", "-p", "acme"], args].concat()), content)
}

#[test]
fn a_file_is_sealed_declared_packed_and_kept_through_a_rotation() {
    let scratch = Scratch::new();
    scratch.write(POLICY, "# mine\r\n[approvals]\r\nmode = 'manual'\r\n");
    add(&scratch, &["./gcp/key.json", "--env", "KEY"], "fake-content\r\n").ok();
    add(&scratch, &["spare", "--on-request", "--plain"], "sealed:v1:fake").ok();
    assert_eq!(
        scratch.read(POLICY),
        "# mine\r\n[approvals]\r\nmode = 'manual'\r\n\r\n[[files]]\r\npath = \"gcp/key.json\"\r\nenv = \"KEY\"\r\n"
    );
    let row = json!({"path": "gcp/key.json", "declared": true, "env": "KEY", "sealed": true, "bytes": 14});
    assert_eq!(scratch.json(&["files", "list", "-p", "acme"])[0], row);

    scratch.keyfold(&["key", "rotate"]).ok();
    assert_eq!(
        scratch.shell("grep -rl fake-content home; keyfold files pack -p acme | tar -xO").ok(),
        "fake-content\r\n"
    );
    assert_eq!(
        scratch.shell("keyfold files pack -p acme --file spare | tar -xO spare").ok(),
        "sealed:v1:fake"
    );
    assert_eq!(
        scratch.json(&["audit", "--last", "1"])[0]["files"],
        json!(["gcp/key.json", "spare"])
    );

    // A sealed file is bound to its profile and its path.
    scratch.shell(&format!("cd {FILES}; cp gcp/key.json copy; ln -s gcp/key.json link")).ok();
    scratch
        .keyfold(&["files", "pack", "-p", "acme", "--file", "copy"])
        .fails(1, &["does not open"]);
    assert_eq!(
        scratch.shell("keyfold files pack -p acme --file link | tar -xO link").ok(),
        "fake-content\r\n"
    );
    add(&scratch, &["empty"], "").fails(1, &["no content"]);
    add(&scratch, &["large"], &"x".repeat((1 << 20) + 1)).fails(1, &["1 MiB"]);
    scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    scratch.keyfold(&["files", "pack", "-p", "acme"]).fails(1, &["suspended"]);
}

#[test]
fn a_path_must_stay_beneath_files() {
    let scratch = Scratch::new();
    scratch.write(&format!("{FILES}/real/key"), "fake-inside");
    let links =
        "ln -s ../.env up; ln -s $PWD/../.env out; ln -s .. parent; ln -s loop loop; mkfifo pipe
        ln -s real folder; ln -s $PWD/real/key absolute; ln -s ../folder/./key real/near";
    scratch.shell(&format!("cd {FILES}; {links}")).ok();
    let run = |path: &str| {
        scratch.write(POLICY, format!("[[files]]\npath = '{path}'\nenv = 'F'"));
        scratch.run("wc -c < $F")
    };
    for path in ["folder/key", "absolute", "real/near"] {
        assert_eq!(run(path).ok(), "11\n");
    }
    for path in ["../.env", "/etc/hostname", "real/../../.env", "~/x", ""] {
        run(path).fails(125, &["profile.toml:2", "no path inside the profile"]);
    }
    for path in ["up", "out", "parent/.env", "parent/files/real/key", "loop"] {
        run(path).fails(125, &["leads out of files/"]);
    }
    ["pipe", "real"].into_iter().for_each(|path| run(path).fails(125, &["not a regular file"]));
    run("real/key/deeper").fails(125, &["is missing"]);
    assert_eq!(scratch.keyfold(&["doctor"]).code, 1);
}

#[test]
fn a_link_that_is_swapped_in_is_never_followed_out() {
    let scratch = Scratch::new();
    scratch.write(&format!("{FILES}/good/key"), "inside");
    scratch.write("outside/key", "outside");
    scratch.write(POLICY, "[[files]]\npath = 'dir/key'");
    let swap = format!(
        "cd {FILES}; ln -s $HOME/outside bad; until test -e $HOME/stop; do for one in good bad; do mv -T $one dir; mv -T dir $one; done; done"
    );
    let mut swapper = scratch.program("bash", &["-c", &swap]).spawn().unwrap();
    let packs =
        scratch.shell("for i in $(seq 150); do keyfold files pack -p acme; done; touch stop").out;
    swapper.wait().unwrap();
    assert!(packs.contains("inside") && !packs.contains("outside"));
}

#[test]
fn the_secret_fields_of_each_usual_format_are_masked_and_the_rest_is_not() {
    let body = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..64).map(|_| random.alphanumeric()).collect::<String>()
    };
    let (one, two) = (body(1), body(2));
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{one}\n{two}\n-----END PRIVATE KEY-----\n");
    let account = json!({"project_id": "shown-part", "private_key": pem, "token_uri": "https://example.com/token"});
    let cases = [
        (account.to_string(), &*two, "https://example.com/token"),
        (
            "\u{feff}{\r\n \"auths\": {\"shown-part\": {\"auth\": \"hidden.word\"}}}".into(),
            "hidden.word",
            "shown-part",
        ),
        (
            "kind: Config\r\nusers:\r\n- name: shown-part\r\n  user:\r\n    token: hidden.word\r\n"
                .into(),
            "hidden.word",
            "shown-part",
        ),
        (
            format!("name: shown-part\nclient-key-data: {one}\nold: 1\n# password: hidden.word\n"),
            "hidden.word",
            "shown-part",
        ),
        (
            "[default]\nregion = shown-part\naws_secret_access_key = hidden.word\n".into(),
            "hidden.word",
            "shown-part",
        ),
        (
            "export REGION=shown-part\nexport PASSWORD='hidden.word' # why\n".into(),
            "hidden.word",
            "shown-part",
        ),
        ("machine shown-part login me password hidden.word\n".into(), "hidden.word", "shown-part"),
        ("shown-part:5432:db:me:hidden.word\n".into(), "hidden.word", "shown-part"),
        ("//shown-part/:_authToken=hidden.word\n".into(), "hidden.word", "shown-part"),
        ("https://me:hidden.word@example.com\n".into(), "hidden.word", ""),
        (pem.clone(), &one, ""),
        (
            format!(
                "PuTTY-User-Key-File-3: shown-part\nPublic-Lines: 1\n{one}\nPrivate-Lines: 1\n{}==\n",
                &two[..42]
            ),
            &two[..42],
            "shown-part",
        ),
        (
            "h:5432:db:me:first.word\nshown-part:*:db:me:hid=den: word\n".into(),
            "hid=den: word",
            "shown-part",
        ),
        (
            "machine shown-part\n  password\n  \"hidden word here\"\n".into(),
            "hidden word here",
            "shown-part",
        ),
        (
            format!("<key>\n{pem}</key>\n<auth-user-pass>\nme\nhiddenword\n</auth-user-pass>\n"),
            "hiddenword",
            "<key>",
        ),
        (format!("hidden word here\n{one}\n"), "hidden word here", ""),
        (
            "kind: Secret\nmetadata: {name: shown-part}\nstringData:\n  a: hiddenword\n".into(),
            "hiddenword",
            "shown-part",
        ),
        (
            "env:\n- name: DB_PASSWORD\n  value: hiddenword\n- name: A\n  value: shown-part\n"
                .into(),
            "hiddenword",
            "shown-part",
        ),
        ("[\"hiddenword\"]".into(), "hiddenword", ""),
        (json!({"auth": "bWU6aGlkZGVud29yZA=="}).to_string(), "hiddenword", "auth"),
        (
            "[a]\rname = shown-part\rpassword = \"hiddenword\" ; why\r".into(),
            "hiddenword",
            "shown-part",
        ),
        ("hidden.word\n".into(), "hidden.word", ""),
    ];
    let scratch = Scratch::new();
    for (content, hidden, shown) in &cases {
        add(&scratch, &["creds", "--env", "F"], content).ok();
        // Alone, so that no pattern can have masked it.
        assert_eq!(
            finish(&mut scratch.command(&["redact", "-p", "acme"]), format!("a {hidden} b")).ok(),
            "a [REDACTED:creds] b",
            "{content}"
        );
        let out = scratch.run("cat $F").ok();
        assert!(out.contains(shown) && !out.contains(hidden), "{out}");
        assert!(scratch.run("base64 < $F").ok().contains("[REDACTED:creds]"), "{content}");
    }
    let settings = "[default]\nregion = us-east-1\noutput = json\n";
    add(&scratch, &["creds"], settings).ok();
    add(&scratch, &["other", "--env", "F"], "fake").fails(1, &["two files"]);
    add(&scratch, &["creds", "--env", "PATH"], "fake").fails(1, &["no name for a file's variable"]);
    assert_eq!(scratch.run("cat $F; ls $KEYFOLD_FILES").ok(), format!("{settings}creds\n"));
    assert!(!scratch.path(&format!("{FILES}/other")).exists());
}

#[test]
fn a_skill_names_files_and_nothing_else() {
    let scratch = Scratch::new();
    ["a", "b", "c"]
        .into_iter()
        .for_each(|name| scratch.write(&format!("{FILES}/{name}"), "fake-content"));
    let run = |skill: &str| {
        scratch.write("skill/SKILL.md", skill);
        scratch.keyfold(&[
            "run",
            "-p",
            "acme",
            "--skill",
            "skill",
            "-c",
            "ls ${KEYFOLD_FILES-skill}",
        ])
    };
    assert_eq!(run("\u{feff}---\r\nname: x\r\nrequired_credential_files:\r\n  - a\r\n  - path: ./b\r\n---\r\n").ok(), "a\nb\n");
    assert_eq!(
        run("---\ndescription: no: yaml\n---\nrequired_credential_files: [c]").ok(),
        "SKILL.md\n"
    );
    run("---\nrequired_credential_files: [../.env]\n---")
        .fails(125, &["no path inside the profile"]);
    run("---\nrequired_credential_files: [1]\n---").fails(125, &["not a list of paths"]);
    run("---\nrequired_credential_files: [a\n---").fails(125, &["not YAML"]);
}

#[test]
fn a_scopes_files_are_its_own_and_an_adapter_gets_all_that_it_needs() {
    let scratch = Scratch::new();
    ["a", "b"]
        .into_iter()
        .for_each(|name| scratch.write(&format!("{FILES}/{name}"), format!("fake-content-{name}")));
    scratch.write(POLICY, "[[files]]\npath = 'a'\nenv = 'A'");
    let (broker, name) =
        (Broker::open(Home::at(scratch.path("home"))).unwrap(), "acme".parse().unwrap());
    let consign = || {
        broker
            .consign(Request::new("acme".parse().unwrap(), Command::Script("rm -r /opt/x".into())))
            .unwrap()
    };
    let (one, other) = (broker.scope(&name).unwrap(), broker.scope(&name).unwrap());
    assert!(register_file("b").is_err() && one.enter(|| register_file("../.env")).is_err());
    one.enter(|| register_skill("---\nrequired_credential_files: [b]\n---")).unwrap();
    assert_eq!(
        [
            one.enter(consign).files().len(),
            other.enter(consign).files().len(),
            consign().files().len()
        ],
        [2, 1, 1]
    );

    let consignment = consign();
    let env = consignment.env(Path::new("/private"));
    let value = |name: &str| {
        env.iter().find(|(own, _)| own == name).and_then(|(_, value)| value.expose_str())
    };
    assert_eq!(
        [value("API_KEY"), value("A"), value("PATH")],
        [Some(KEY), Some("/private/a"), None]
    );
    let (mut stream, mut clean) = (consignment.stream().unwrap(), Vec::new());
    stream.feed(b"fake-content-a\n", &mut clean);
    let report: Report = stream.finish(&mut clean);
    consignment.finish(Some(0), report).unwrap();
    assert_eq!(
        (&*clean, &scratch.json(&["audit", "--last", "1"])[0]["masks"]),
        (&b"[REDACTED:a]\n"[..], &json!({"a": 1}))
    );
}

#[test]
fn an_import_brings_the_files_that_hermes_names() {
    let scratch = Scratch::new();
    scratch.write(
        "hermes/config.yaml",
        "terminal:\n  credential_files: [token.json, auth.json, gone, ../out, link]\n",
    );
    scratch.write(
        "hermes/skills/mail/send/SKILL.md",
        "---\nrequired_credential_files: [mail/key, .env]\n---\n",
    );
    ["hermes/token.json", "hermes/mail/key", "out"]
        .into_iter()
        .for_each(|path| scratch.write(path, "fake-first"));
    scratch.shell("cd hermes; echo {} > auth.json; touch .env; ln -s ../out link").ok();
    let import = || scratch.json(&["import", "hermes", "hermes"])[0].clone();
    let report = import();
    assert_eq!(
        report["imported"],
        json!(["the credential file token.json", "the credential file mail/key"])
    );
    assert_eq!(
        report["skipped"].to_string().matches("the credential file ").count(),
        5,
        "{report}"
    );
    let pack = || {
        scratch
            .shell("grep -rl fake- home/profiles/default; keyfold files pack -p default | tar -xO")
            .ok()
    };
    assert_eq!((pack(), import()["imported"].clone()), ("fake-first".into(), json!([])));
    scratch.write("hermes/token.json", "fake-second");
    import();
    assert_eq!(pack(), "fake-second");
    scratch.keyfold(&["files", "remove", "token.json", "-p", "default"]).ok();
    import();
    assert_eq!(scratch.json(&["files", "list", "-p", "default"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_sandboxs_settings_are_checked_for_its_kind() {
    let scratch = Scratch::new();
    let cases = [
        ("image = 'x'", "does not apply to a local"),
        ("kind = 'docker'", "needs `image`"),
        ("kind = 'ssh'\nhost = 'h'\nnetwork = false", "`network` does not apply"),
        ("kind = 'ssh'\nhost = '-oProxyCommand=x'", "is no name"),
        ("kind = 'ssh'\nhost = 'me@h'", "only the host"),
        ("kind = 'docker'\nimage = 'x'\nhost = 'tcp://docker.invalid:2375'", "in the clear"),
        (
            "kind = 'docker'\nimage = 'x'\nhost = 'unix:///no/such.sock'",
            "cannot reach the Docker daemon",
        ),
    ];
    for (table, cause) in cases {
        scratch.write(POLICY, format!("sandbox = 'box'\n[sandboxes.box]\n{table}"));
        scratch.run("true").fails(125, &[cause]);
    }
    scratch.write(
        POLICY,
        format!(
            "sandbox = 'box'\n[sandboxes.box]\nkind = 'docker'\nimage = 'x'\nread = [{:?}]",
            scratch.path("")
        ),
    );
    scratch.run("true").fails(126, &["keyfold's own files"]);
}

#[test]
fn a_named_value_is_masked_in_yaml_however_much_its_aliases_repeat() {
    for copies in [60, 3000] {
        let scratch = Scratch::new();
        let keys: String = (0..40).map(|n| format!("  k{n}: a\n")).collect();
        let uses: String = (0..copies).map(|n| format!("c{n}:\n  <<: *d\n")).collect();
        let pair = "env:\n- name: DB_PASSWORD\n  value: fakehorsestaple\n";
        scratch.write("home/profiles/acme/files/m.yaml", format!("d: &d\n{keys}{uses}{pair}"));
        assert_eq!(scratch.run("echo fakehorse''staple").ok(), "[REDACTED:m.yaml]\n");
    }
}
