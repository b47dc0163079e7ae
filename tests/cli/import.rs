//! `import hermes` and `import dotenv`.

use serde_json::{Value, json};

use crate::{
    stores::{ENV, column, files, has_secret, says},
    support::{Scratch, finish},
    token_server::TokenServer,
};

const IMPORT: &str = "import hermes hermes";
const ROOT_ENV: &str = "OPENROUTER_API_KEY=fake-key-env\nGITHUB_TOKEN=fake-key-github\nDB_PASSWORD=\"fake-key-#1 \\\"q\\\"\"\nTIMEOUT=120\nXAI_API_KEY=fake-key-suppressed\n";

fn root_auth(login: usize) -> Value {
    let tokens = json!({"access_token": format!("fake-key-access-{login}"), "refresh_token": format!("fake-key-refresh-{login}")});
    json!({
        "version": 1,
        "providers": {"openai-codex": {"tokens": tokens}},
        "credential_pool": {
            "openrouter": [
                {"id": "aaa003", "label": "OPENROUTER_API_KEY", "priority": 2, "source": "env:OPENROUTER_API_KEY"},
                {"id": "aaa001", "label": "tired", "priority": 0, "source": "manual", "access_token": "fake-key-tired",
                 "last_status": "exhausted", "last_error_code": 429, "last_error_reset_at": 4_070_908_800.0, "last_error_message": "fake-key-tired is over"},
                {"id": "aaa002", "label": "fake-key-main", "priority": 1, "source": "", "access_token": "fake-key-main", "base_url": "https://openrouter.ai/api/v1"},
                {"id": "aaa004", "label": "odd", "priority": 3, "source": "plugin:x", "access_token": "fake-key-borrowed"},
            ],
            "openai-api": [{"id": "bbb001", "label": "proxy", "source": "manual", "access_token": "fake-key-proxy", "base_url": "https://proxy.example/v1"}],
            "openai-codex": [{"id": "ccc001", "label": "codex", "auth_type": "oauth", "source": "device_code", "access_token": "fake-key-stale", "refresh_token": "fake-key-spent"}],
            "stepfun": [{"id": "ddd001", "label": "step", "source": "manual", "access_token": "fake-key-step", "last_status": "dead"}],
            "copilot": [{"id": "eee001", "label": "GITHUB_TOKEN", "source": "env:GITHUB_TOKEN"}],
            "custom:my-lab": [{"id": "fff001", "label": "My Lab", "source": "config:My Lab"}],
        },
        "suppressed_sources": {"xai": ["env:XAI_API_KEY"], "deepseek": ["env:DEEPSEEK_API_KEY"], "copilot": ["env:GITHUB_TOKEN", "gh_cli"]},
    })
}

fn hermes() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("hermes/.env", ROOT_ENV);
    scratch.write("hermes/auth.json", root_auth(0).to_string());
    scratch.write(
        "hermes/config.yaml",
        "credential_pool_strategies:\n  openrouter: round_robin\napprovals:\n  mode: off\ncustom_providers:\n\
         - name: My Lab\n  base_url: http://lab.example:8000/v1\n  api_key: fake-key-lab\n\
         providers:\n  second:\n    key_env: DB_PASSWORD\n",
    );
    scratch.write("hermes/profiles/work/.env", "OPENAI_API_KEY=fake-key-work\n");
    scratch
}

fn root(scratch: &Scratch, variable: &str) -> String {
    scratch.given_to("default", variable)
}

#[test]
fn every_profile_comes_over_sealed_and_the_source_stays_as_it_was() {
    let scratch = hermes();
    let before = files(&scratch.path("hermes"));
    let report = scratch.report(IMPORT);
    assert_eq!(files(&scratch.path("hermes")), before);
    assert!(scratch.stored().values().all(|content| !has_secret(content)));
    assert_eq!(column(&report, "profile"), ["default", "work"]);
    for words in [
        &["login", "--take-logins"][..],
        &["aaa004"],
        &["env:GITHUB_TOKEN", "opt-in"],
        &["XAI_API_KEY"],
    ] {
        assert!(says(&report[0]["skipped"], words), "{words:?} in {report}");
    }
    assert!(says(&report[1]["inherited"], &["openrouter"]) && report[0]["inherited"] == json!([]));

    let pool = scratch.report("auth list openrouter -p default");
    assert_eq!(column(&pool, "id"), ["aaa001", "aaa002", "aaa003"]);
    assert_eq!(column(&pool, "status"), ["resting", "ok", "ok"]);
    assert!(pool[0]["ready_in_s"].as_u64().unwrap() <= 3600);
    assert_eq!(
        ["OPENROUTER_API_KEY"; 2].map(|name| root(&scratch, name)),
        ["fake-key-main", "fake-key-env"]
    );
    let expected = [
        ("DB_PASSWORD", "fake-key-#1 \"q\""),
        ("SECOND_API_KEY", "fake-key-#1 \"q\""),
        ("TIMEOUT", "120"),
        ("GITHUB_TOKEN", "fake-key-github"),
        ("MY_LAB_API_KEY", "fake-key-lab"),
        ("PROXY_EXAMPLE_API_KEY", "fake-key-proxy"),
        ("OPENAI_API_KEY", "unset"),
        ("STEPFUN_API_KEY", "unset"),
        ("XAI_API_KEY", "unset"),
        ("OPENAI_CODEX_TOKEN", "unset"),
    ];
    assert_eq!(expected.map(|(name, _)| root(&scratch, name)), expected.map(|(_, value)| value));
    assert_eq!(
        ["OPENAI_API_KEY", "OPENROUTER_API_KEY"].map(|name| scratch.given_to("work", name)),
        ["fake-key-work", "unset"]
    );
}

#[test]
fn a_repeat_brings_it_up_to_date_and_restores_nothing() {
    let scratch = hermes();
    scratch.call(IMPORT).ok();
    let before = scratch.stored();
    assert_eq!((&scratch.report(IMPORT)[0]["imported"], scratch.stored()), (&json!([]), before));

    for words in [
        "auth remove openrouter aaa002",
        "auth remove openrouter aaa003",
        "auth remove custom:my-lab 1",
        "secret unset TIMEOUT",
        "auth reset",
        "auth restore xai",
    ] {
        scratch.call(&format!("{words} -p default")).ok();
    }
    scratch.feed("secret set DB_PASSWORD -p default", "fake-key-mine").ok();
    scratch.call("profile delete work").ok();
    std::fs::remove_dir_all(scratch.path("home/state/audit")).unwrap();
    scratch.write(
        "hermes/.env",
        ROOT_ENV.replace("fake-key-github", "fake-key-rotated") + "TIMEOUT=5\nNEW=1\n",
    );
    scratch.call(IMPORT).ok();
    let names = ["GITHUB_TOKEN", "NEW", "DB_PASSWORD", "TIMEOUT", "MY_LAB_API_KEY", "XAI_API_KEY"];
    assert_eq!(
        names.map(|name| root(&scratch, name)),
        ["fake-key-rotated", "1", "fake-key-mine", "unset", "unset", "fake-key-suppressed"]
    );
    assert!(!scratch.path("home/profiles/work").exists());

    scratch.call(&format!("{IMPORT} --overwrite")).ok();
    assert_eq!(root(&scratch, "TIMEOUT"), "5");
    let pool = scratch.report("auth list openrouter -p default");
    assert_eq!(
        (column(&pool, "id"), column(&pool, "status")),
        (vec!["aaa001".into()], vec!["ok".into()])
    );

    scratch.write("hermes/.env", "");
    assert!(says(&scratch.report(IMPORT)[0]["skipped"], &["GITHUB_TOKEN", "stays here"]));
    assert_eq!(root(&scratch, "GITHUB_TOKEN"), "fake-key-rotated");
}

#[test]
fn a_key_that_is_removed_in_hermes_later_is_suppressed_here() {
    let scratch = hermes();
    scratch.call(IMPORT).ok();
    scratch.write("hermes/profiles/work/.env", "");
    scratch.write(
        "hermes/profiles/work/auth.json",
        r#"{"suppressed_sources": {"openai-api": ["env:OPENAI_API_KEY"]}}"#,
    );
    scratch.call(IMPORT).ok();
    assert_eq!(scratch.given_to("work", "OPENAI_API_KEY"), "unset");
}

#[test]
fn a_login_moves_to_one_profile_and_a_repeat_never_brings_back_a_spent_token() {
    let (scratch, server) = (hermes(), TokenServer::start());
    let take = format!("{IMPORT} --take-logins");
    scratch.write(
        "home/keyfold.toml",
        format!("[profile_defaults.pools.openai-codex]\ntoken_url = '{}'", server.url),
    );
    scratch.write("hermes/profiles/work/auth.json", root_auth(0).to_string());
    assert!(says(&scratch.report(&take)[1]["skipped"], &["\"default\" has or had that login"]));
    assert_eq!(root(&scratch, "OPENAI_CODEX_TOKEN"), "fake-key-access-0");

    scratch.call("auth report openai-codex 1 --status 401 -p default").ok();
    scratch.call(&format!("{take} --overwrite")).ok();
    assert_eq!(root(&scratch, "OPENAI_CODEX_TOKEN"), "fake-key-access-1");
    scratch.write("hermes/auth.json", root_auth(7).to_string());
    scratch.call(&take).ok();
    assert_eq!(root(&scratch, "OPENAI_CODEX_TOKEN"), "fake-key-access-7");

    scratch.call("auth remove openai-codex codex -p default").ok();
    scratch.write("hermes/auth.json", root_auth(8).to_string());
    scratch.call(&take).ok();
    assert_eq!(
        [root(&scratch, "OPENAI_CODEX_TOKEN"), scratch.given_to("work", "OPENAI_CODEX_TOKEN")],
        ["unset"; 2]
    );
}

#[test]
fn the_policy_keeps_what_its_operator_wrote() {
    for (written, strategy) in [
        ("# mine\r\npublic = ['A']\r\n", "round_robin"),
        ("pools = { openrouter = { strategy = 'random' } }\n", "random"),
    ] {
        let scratch = hermes();
        scratch.write("home/profiles/default/profile.toml", written);
        scratch.call(IMPORT).ok();
        assert!(
            scratch
                .read("home/profiles/default/profile.toml")
                .starts_with(&written[..written.len() - 3])
        );
        assert_eq!(
            scratch.report("auth status openrouter -p default")["pools"][0]["strategy"],
            strategy
        );
    }
}

#[test]
fn a_broken_source_imports_nothing() {
    for (file, content) in [
        ("auth.json", "{\"credential_pool\": \"fake\"}"),
        ("auth.json", "{\"version\": 2}"),
        ("config.yaml", "a: [fake\nb: }"),
        (".env", "A='fake"),
    ] {
        let scratch = hermes();
        scratch.write(&format!("hermes/profiles/work/{file}"), content);
        let before = scratch.stored();
        scratch.call(IMPORT).fails(1, &[&format!("work/{file}"), "hint:"]);
        assert_eq!(scratch.stored(), before);
    }
    Scratch::new().call("import hermes nowhere").fails(1, &["not a Hermes home"]);
    Scratch::new().call("import hermes home").fails(1, &["keyfold home too"]);
}

#[test]
fn a_dotenv_is_sealed_and_expands_the_callers_variables_only_on_request() {
    let scratch = Scratch::new();
    scratch.write(ENV, "MINE=here\n");
    scratch.write("app.env", "\u{feff}MINE=there\r\nHOST=old\r\nHOST=localhost\r\nDB_PASSWORD=fake-key-$SUFFIX\r\nREF=ref+cmd://none\r\n");
    let report = scratch.report("import dotenv app.env");
    assert!(
        says(&report[0]["skipped"], &["MINE", "--overwrite"])
            && says(&report[0]["skipped"], &["REF"])
    );
    assert!(scratch.read(ENV).starts_with("MINE=here\nHOST=localhost\nDB_PASSWORD=sealed:"));
    assert_eq!(scratch.given("DB_PASSWORD"), "fake-key-$SUFFIX");

    finish(
        scratch
            .command(&["import", "dotenv", "app.env", "--expand", "-p", "new"])
            .env("SUFFIX", "x"),
        "",
    )
    .ok();
    assert_eq!(scratch.given_to("new", "DB_PASSWORD"), "fake-key-x");
    scratch.write("app.env", "A=1\nB=fake key\n");
    scratch.call("import dotenv app.env --expand").fails(1, &["assignment 2"]);
}

#[test]
fn another_source_is_no_repeat_and_never_lands_in_the_wrong_profile() {
    let scratch = hermes();
    assert_eq!(column(&scratch.report("import hermes hermes/profiles/work"), "profile"), ["work"]);
    assert_eq!(
        column(&scratch.report("import hermes hermes -p main"), "profile"),
        ["main", "work"]
    );
    scratch.write("dev.env", "OPENAI_API_KEY=fake-key-dev");
    assert!(says(&scratch.report("import dotenv dev.env -p work")[0]["skipped"], &["--overwrite"]));
    assert_eq!(scratch.given_to("work", "OPENAI_API_KEY"), "fake-key-work");
}

#[test]
fn a_key_joins_a_providers_pool_only_if_it_is_for_the_server_in_use() {
    let cases = [
        ("", "https://gw.example/v1?version=1", "unset"),
        ("", "gw.example:8000/v1", "unset"),
        ("OPENAI_BASE_URL=https://gw.example/v1", "https://api.openai.com/v1", "unset"),
        ("OPENAI_BASE_URL=https://gw.example/v1", "https://gw.example/v1", "fake-key-1"),
    ];
    for (env, url, given) in cases {
        let scratch = Scratch::new();
        scratch.write("hermes/.env", env);
        let pool = json!({"openai-api": [{"access_token": "fake-key-1", "base_url": url}]});
        scratch.write("hermes/auth.json", json!({"credential_pool": pool}).to_string());
        scratch.call(IMPORT).ok();
        assert_eq!(root(&scratch, "OPENAI_API_KEY"), given, "{url}");
    }
}

#[test]
fn approval_settings_become_policy_and_grants() {
    let scratch = Scratch::new();
    let keys = "- cargo test *\n- docker rm a\n- recursive delete\n- SQL DROP\n- script execution via -e/-c flag\n- sudo\n- ls | sh\n- login fake-key-1\n";
    scratch.write("hermes/.env", "A_KEY=fake-key-1");
    scratch.write(
        "hermes/config.yaml",
        format!(
            "approvals:\n  timeout: 90\n  deny: ['git push --force*']\ncommand_allowlist:\n{keys}"
        ),
    );
    scratch.write("hermes/profiles/work/config.yaml", "approvals: {mode: off}");
    let report = scratch.report(IMPORT);
    for words in
        [["-e/-c", "no rule"], ["sudo", "no rule"], ["ls | sh", "one simple"], ["login", "secret"]]
    {
        assert!(says(&report[0]["skipped"], &words), "{words:?} in {report}");
    }
    let check = |profile, script| scratch.keyfold(&["check", "-p", profile, "-c", script]).code;
    let scripts =
        ["rm -r a", "docker rm a", "docker rm b", "git push --force-with-lease", "sudo -i"];
    assert_eq!(scripts.map(|script| check("default", script)), [0, 0, 3, 4, 3]);
    assert_eq!(scripts.map(|script| check("work", script)), [0; 5]);
    assert!(scratch.read("home/profiles/default/profile.toml").contains("timeout_s = 90"));

    scratch.call("approvals revoke recursive-delete -p default").ok();
    scratch.call(IMPORT).ok();
    assert_eq!(column(&scratch.report("approvals grants -p default"), "rule"), ["sql-drop"]);
}

#[test]
fn expansion_takes_any_line_end_and_has_a_limit() {
    let scratch = Scratch::new();
    scratch.write("old.env", "# It's old.\rDB_HOST=db\rURL=$DB_HOST/app'$A_B'\"\\$C_D\"\r");
    scratch.call("import dotenv old.env --expand").ok();
    assert_eq!(scratch.given("URL"), "db/app$A_B$C_D");
    let doubling: String = (1..40).map(|n| format!("V{n}=${{V{0}}}${{V{0}}}\n", n - 1)).collect();
    let wide = format!("A={}\nB={}", "x".repeat(1 << 20), "${A}".repeat(100_000));
    for text in [format!("V0=xx\n{doubling}"), wide] {
        scratch.write("large.env", text);
        scratch.call("import dotenv large.env --expand").fails(1, &["4 MiB"]);
    }
}

#[test]
fn a_setting_of_an_odd_form_is_taken_or_reported() {
    let scratch = Scratch::new();
    let config =
        "approvals:\n  timeout: \"90\"\ncredential_pool_strategies:\n  openai:\u{a0}random\n";
    scratch.write("hermes/config.yaml", config);
    assert!(says(&scratch.report(IMPORT)[0]["skipped"], &["credential_pool_strategies"]));
    assert!(scratch.read("home/profiles/default/profile.toml").contains("timeout_s = 90"));
    scratch.write("hermes/config.yaml", "approvals:\n  timeout: soon\n");
    assert!(says(&scratch.report(IMPORT)[0]["skipped"], &["time-out"]));
    scratch.write("hermes/config.yaml", "approvals:\n\tmode: off\n");
    scratch.call(IMPORT).fails(1, &["tabs"]);
}
