//! `auth remove|restore|replace`.

use crate::{
    stores::{AUTH, ENV, POLICY, column, fingerprint, has_secret, says},
    support::{Scratch, finish},
};

const KEY: &str = "fake-key-that-has-leaked";

fn labels(scratch: &Scratch) -> Vec<String> {
    column(&scratch.report("auth list"), "label")
}

#[test]
fn a_target_is_an_id_a_label_or_an_index_and_siblings_stay() {
    let scratch = Scratch::new();
    scratch.add(&["a", "b", "c", "d", "e"]);
    scratch.feed("auth add openai --label E", "fake-key-twin").ok();
    let ids = column(&scratch.report("auth list"), "id");
    scratch.call("auth remove openai e").fails(1, &["more than one", &ids[4], &ids[5]]);
    for miss in ["0", "7", "fake-key-a"] {
        scratch.call(&format!("auth remove openai {miss}")).fails(1, &["no such entry"]);
    }
    for target in [&ids[0], "C", "2"] {
        assert!(says(
            &scratch.report(&format!("auth remove openai {target}"))["remaining"],
            &["revoke"]
        ));
    }
    assert_eq!(labels(&scratch), ["b", "e", "E"]);
    assert_eq!(
        (&*scratch.given("OPENAI_API_KEY"), scratch.read(AUTH).matches("sealed:").count()),
        ("fake-key-b", 3)
    );
}

#[test]
fn a_removed_variable_stays_dead_and_a_new_one_works() {
    let scratch = Scratch::new();
    let lines = format!(
        "# keys\nOPENAI_API_KEY=fake-key-older\nHOST=localhost\nexport OPENAI_API_KEY='{KEY}' # new\n"
    );
    scratch.write(ENV, &lines);
    let before = scratch.stored();
    let plan = scratch.report("auth remove openai OPENAI_API_KEY --dry-run");
    assert_eq!(scratch.stored(), before);
    assert_eq!(scratch.report("auth remove openai OPENAI_API_KEY"), plan);
    assert!(
        says(&plan["cleaned"], &[".env:2"])
            && says(&plan["cleaned"], &[".env:4"])
            && says(&plan["suppressed"], &[&fingerprint(KEY)])
    );
    assert_eq!(scratch.read(ENV), "# keys\nHOST=localhost\n");

    scratch.write(
        ENV,
        format!("OPENAI_API_KEY={KEY}\nXAI_API_KEY={KEY}\nHEADER=\"Bearer ${{XAI_API_KEY}}\"\n"),
    );
    assert_eq!(
        ["OPENAI_API_KEY", "XAI_API_KEY", "HEADER"].map(|name| scratch.given(name)),
        ["unset"; 3]
    );
    assert!(
        labels(&scratch).is_empty()
            && !has_secret(
                scratch.keyfold(&["run", "-p", "acme", "--yolo", "cat", ENV]).ok().as_bytes()
            )
    );
    for words in ["secret get OPENAI_API_KEY", "secret set OTHER", "auth add openai"] {
        scratch.feed(words, KEY).fails(1, &["was removed", "auth restore"]);
    }
    scratch.add(&["unrelated"]);
    assert_eq!(scratch.given("XAI_API_KEY"), "unset");

    scratch.feed("secret set OPENAI_API_KEY", "fake-key-new").ok();
    assert_eq!(labels(&scratch), ["unrelated", "OPENAI_API_KEY"]);
    scratch.call("auth restore openai").ok();
    assert_eq!(scratch.given("XAI_API_KEY"), KEY);
    scratch.call("auth restore openai").fails(1, &["nothing like that"]);
}

#[test]
fn what_is_not_ours_is_reported_withheld_and_masked() {
    let scratch = Scratch::new();
    scratch.write(ENV, format!("COPY={KEY}\nURL=https://api.example/?k={KEY}\n"));
    scratch.write("project/.env", format!("OPENAI_API_KEY={KEY}\n"));
    scratch.write("home/profiles/globex/.env", format!("THEIRS={KEY}\n"));
    scratch.call("profile link project").ok();
    scratch.feed("auth add xai", KEY).ok();
    let exported = |args: &[&str]| {
        finish(scratch.command(args).envs([("HARMLESS", KEY), ("KEYFOLD_PROFILE", "acme")]), "")
            .ok()
    };

    let report: serde_json::Value =
        serde_json::from_str(&exported(&["auth", "remove", "openai", "1", "--json"])).unwrap();
    for words in [
        &["COPY"][..],
        &["URL"],
        &["project/.env:1"],
        &["globex", "THEIRS"],
        &["shell", "HARMLESS"],
    ] {
        assert!(says(&report["remaining"], words), "{words:?} in {report}");
    }
    assert!(
        says(&report["cleaned"], &["xai"])
            && labels(&scratch).is_empty()
            && !has_secret(report.to_string().as_bytes())
    );
    assert_eq!(scratch.read("project/.env"), format!("OPENAI_API_KEY={KEY}\n"));
    assert_eq!(scratch.given_to("globex", "THEIRS"), KEY);

    scratch.call("profile unlink project").ok();
    scratch.call("secret unset COPY").ok();
    assert_eq!(scratch.given("URL"), "unset");
    let script = format!("echo ${{HARMLESS-unset}} {KEY}");
    assert_eq!(exported(&["run", "--inherit-env", "-c", &script]), "unset [REDACTED:URL]\n");
}

#[test]
fn a_line_that_depends_on_the_variable_stops_the_removal() {
    let scratch = Scratch::new();
    scratch.write(ENV, format!("OPENAI_API_KEY={KEY}\nHEADER=\"Bearer ${{OPENAI_API_KEY}}\"\n"));
    let before = scratch.stored();
    scratch.call("auth remove openai 1").fails(1, &[".env:2", "HEADER depends on OPENAI_API_KEY"]);
    assert_eq!(scratch.stored(), before);
}

#[test]
fn a_key_that_was_added_by_hand_can_be_added_again_and_lifts_nothing_else() {
    let scratch = Scratch::new();
    scratch.add(&["a", "b"]);
    for label in ["a", "b"] {
        scratch.call(&format!("auth remove openai {label}")).ok();
    }
    scratch.call("auth restore openai").fails(1, &["more than one"]);
    scratch.add(&["a"]);
    assert_eq!(column(&scratch.report("auth status")["suppressed"], "label"), ["b"]);
}

#[test]
fn a_new_profile_with_an_old_name_inherits_nothing() {
    let scratch = Scratch::new();
    scratch.write("home/keyfold.toml", "[profile_defaults.pools.openai]\nstrategy = 'round_robin'");
    scratch.add(&["a"]);
    scratch.given("OPENAI_API_KEY");
    assert!(scratch.path("home/state/picks/acme.json").exists());
    for words in ["profile delete acme", "profile create acme"] {
        scratch.call(words).ok();
    }
    assert!(labels(&scratch).is_empty() && !scratch.path("home/state/picks/acme.json").exists());
}

#[test]
fn replace_swaps_a_leaked_value_wherever_it_is_held() {
    let scratch = Scratch::new();
    scratch.write(
        ENV,
        format!(
            "COPY={KEY} # mine\nURL=https://api.example/?k={KEY}\nHEADER=\"Bearer ${{COPY}}\"\n"
        ),
    );
    scratch.feed("auth add openai --label main", KEY).ok();
    scratch.call("auth report openai main --status 401 --code token_revoked").ok();
    scratch.write("home/profiles/globex/.env", format!("XAI_API_KEY={KEY}\n"));
    scratch.write("home/profiles/initech/.env", "KEPT=ref+cmd://vault\n");
    scratch.write(
        "home/profiles/initech/profile.toml",
        "[commands.vault]\nargv = ['cat', '../../../vault']",
    );
    scratch.write("vault", KEY);
    let replace = format!("auth replace --fingerprint {}", fingerprint(KEY));

    let before = scratch.stored();
    let plan = scratch.report(&format!("{replace} --all-profiles --dry-run"));
    assert_eq!(plan["replaced"].as_array().unwrap().len(), 4);
    assert!(says(&plan["remaining"], &["initech", "KEPT"]));
    scratch.feed(&replace, format!("{KEY} ")).fails(1, &["new value is the one"]);
    scratch.feed(&replace, "fake key").fails(1, &["not one key"]);
    scratch
        .feed("auth replace --fingerprint sha256:0000000000000000", "fake-key-new")
        .fails(1, &["no value has"]);
    assert_eq!(scratch.stored(), before);

    scratch.feed(&replace, "fake-key-new \n").ok();
    let values = ["OPENAI_API_KEY", "COPY", "URL", "HEADER"].map(|name| scratch.given(name));
    assert_eq!(
        values,
        [
            "fake-key-new",
            "fake-key-new",
            "https://api.example/?k=fake-key-new",
            "Bearer fake-key-new"
        ]
    );
    assert!(!has_secret(scratch.read(ENV).as_bytes()) && scratch.read(ENV).contains(" # mine\n"));
    assert_eq!(
        (labels(&scratch), &*scratch.given_to("globex", "XAI_API_KEY")),
        (vec!["main".into()], KEY)
    );
    scratch.feed("auth add openai", KEY).fails(1, &["was removed"]);

    scratch.write(POLICY, "broken");
    let ran = scratch.feed(&format!("{replace} --all-profiles"), "fake-key-new");
    assert!(ran.code == 1 && ran.out.contains("acme/profile.toml"), "{ran:?}");
    assert_eq!(
        [scratch.given_to("globex", "XAI_API_KEY"), scratch.given_to("initech", "KEPT")],
        ["fake-key-new", "unset"]
    );
}

#[test]
fn a_removed_value_is_known_inside_a_longer_one_and_with_space_round_it() {
    let scratch = Scratch::new();
    scratch.write(ENV, format!("OPENAI_API_KEY='{KEY} '\n#OLD={KEY}\nNOTE='# {KEY}' # {KEY}\n"));
    assert!(says(&scratch.report("secret seal")["remaining"], &["comment", ".env:2"]));
    let report = scratch.report(&format!("auth remove openai {}", fingerprint(KEY)));
    assert!([".env:2", ".env:3"].iter().all(|line| says(&report["remaining"], &["comment", line])));

    scratch.write(ENV, format!("MODEL=proxy/{KEY}\nURL=https://h.example/?q=%3D{KEY}\n"));
    assert_eq!(["MODEL", "URL"].map(|name| scratch.given(name)), ["unset"; 2]);
    assert!(!has_secret(scratch.run(&format!("echo {KEY}")).ok().as_bytes()));
    scratch.feed("secret set HEADER", format!("Bearer {KEY}")).fails(1, &[&fingerprint(KEY)]);
    scratch.write("other.env", format!("HEADER='Bearer {KEY}'"));
    assert!(says(&scratch.report("import dotenv other.env")[0]["skipped"], &["HEADER", "removed"]));
    let mut command =
        scratch.command(&["run", "-p", "acme", "--inherit-env", "-c", "echo ${X-unset}"]);
    assert_eq!(finish(command.env("X", format!("Bearer {KEY}")), "").ok(), "unset\n");
}

#[test]
fn a_removed_value_that_looks_like_a_word_is_still_masked() {
    let scratch = Scratch::new();
    scratch.write(ENV, "NOTE=fakehorsebattery");
    scratch.feed("auth add openai", "fakehorsebattery").ok();
    scratch.call("auth remove openai 1").ok();
    assert_eq!(scratch.run("echo fakehorsebattery").ok(), "[REDACTED:NOTE]\n");
}

#[test]
fn a_locked_vault_does_not_keep_another_key_from_being_removed() {
    let scratch = Scratch::new();
    scratch.write(POLICY, "[commands.vault]\nargv = ['false']");
    scratch.write(ENV, "OPENAI_API_KEY=ref+cmd://vault");
    scratch.add(&["leak"]);
    let listed = scratch.call("auth list");
    assert!(
        listed.code == 1 && listed.out.contains("missing") && listed.out.contains("leak"),
        "{listed:?}"
    );
    scratch.call("auth remove openai leak").ok();
    scratch.call("auth remove openai 1").fails(1, &["does not resolve", "secret unset"]);
}

#[test]
fn a_credential_file_is_delivered_without_a_removed_value() {
    let scratch = Scratch::new();
    scratch.feed("auth add openai", KEY).ok();
    scratch.feed("files add a.json", format!(r#"{{"api_key": "{KEY}", "user": "me"}}"#)).ok();
    scratch.feed("files add netrc", format!("machine a login me password {KEY}\n")).ok();
    let remaining = &scratch.report("auth remove openai 1")["remaining"];
    assert!(says(remaining, &["credential file a.json"]) && says(remaining, &["netrc"]));
    let show =
        || scratch.keyfold(&["run", "-p", "acme", "--raw", "-c", "cat $KEYFOLD_FILES/*"]).ok();
    let expected = "{\"api_key\": \"KEY\", \"user\": \"me\"}machine a login me password KEY\n";
    assert_eq!(show(), expected.replace("KEY", "removed-by-keyfold"));
    scratch
        .feed("files add old.ini --on-request", format!("[a]\n# {KEY}\nopenai = {KEY}\nb = c"))
        .ok();
    let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    scratch.feed("files add wide --on-request", wide(&format!("\u{feff}key = {KEY}\n"))).ok();
    let tar = scratch.call("files pack --file old.ini --file wide").ok().replace('\0', "");
    assert_eq!((tar.matches("removed-by-keyfold").count(), tar.contains(KEY)), (5, false));
    scratch.call("auth restore openai").ok();
    assert_eq!(show(), expected.replace("KEY", KEY));
}
