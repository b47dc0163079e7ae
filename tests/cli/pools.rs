//! `auth add|list|report|reset|status`, and what `run` gets from a pool.

use crate::{
    stores::{AUTH, ENV, POLICY, column, fingerprint},
    support::{Scratch, finish},
};

fn picks(scratch: &Scratch, count: usize) -> String {
    (0..count).map(|_| scratch.given("OPENAI_API_KEY").replace("fake-key-", "")).collect()
}

fn pool(strategy: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(POLICY, format!("[pools.openai-api]\nstrategy = '{strategy}'"));
    scratch.add(&["a", "b", "c"]);
    scratch
}

#[test]
fn entries_are_listed_in_the_order_of_their_arrival() {
    let scratch = Scratch::new();
    scratch.write(ENV, "OPENAI_API_KEY=fake-key-env\nXAI_API_KEY=\n");
    scratch.feed("auth add OpenAI-API", "\u{feff} fake-key-pasted\r\n\n").ok();
    let rows = scratch.report("auth list");
    assert_eq!(column(&rows, "provider"), ["openai"; 2]);
    assert_eq!(column(&rows, "label"), ["OPENAI_API_KEY", "api-key-1"]);
    assert_eq!(column(&rows, "source"), ["env:OPENAI_API_KEY", "manual"]);
    assert_eq!(column(&rows, "fingerprint"), ["fake-key-env", "fake-key-pasted"].map(fingerprint));
    assert_eq!(scratch.mode(AUTH), 0o600);
    assert_eq!(scratch.run("printf fake-key-pasted | base64").ok(), "[REDACTED:OPENAI_API_KEY]\n");
}

#[test]
fn each_strategy_picks_across_processes_and_never_writes_the_store() {
    for (strategy, expected) in
        [("fill_first", "aaaaa"), ("round_robin", "abcab"), ("least_used", "abcab")]
    {
        let scratch = pool(strategy);
        let before = scratch.stored();
        assert_eq!(picks(&scratch, 5), expected);
        for words in ["auth list", "auth status", "doctor"] {
            scratch.call(words).ok();
        }
        assert_eq!(scratch.stored(), before);
        scratch.add(&["d"]);
        assert_eq!(
            picks(&scratch, 2),
            match strategy {
                "fill_first" => "aa",
                "round_robin" => "cd",
                _ => "dc",
            }
        );
    }
    let random = picks(&pool("random"), 60);
    assert!(
        ["a", "b", "c"].iter().all(|key| random.contains(key)) && random != "abc".repeat(20),
        "{random}"
    );
}

#[test]
fn a_resting_key_is_skipped_and_a_dead_one_is_never_given() {
    let scratch = pool("round_robin");
    let rows = scratch.report("auth report openai a --status 429 --retry-after 900");
    assert!((850..=901).contains(&rows[0]["ready_in_s"].as_u64().unwrap()));
    scratch.call("auth report openai b --status 401 --code token_revoked").ok();
    scratch.call("auth report openai c --status 503").ok();
    assert_eq!(column(&scratch.report("auth list"), "status"), ["resting", "dead", "ok"]);
    assert!(scratch.call("auth status").ok().contains("token_revoked"));
    assert_eq!(picks(&scratch, 3), "ccc");

    scratch.call("auth report openai c --status 402 --retry-after 2000").ok();
    assert_eq!(picks(&scratch, 1), "a");
    scratch.run("exit 7").fails(7, &["OPENAI_API_KEY held a key that is resting"]);
    assert_eq!(scratch.report("auth reset openai b")["reset"], 1);
    assert_eq!(picks(&scratch, 2), "bb");
    scratch.call("auth reset").ok();
    assert_eq!(picks(&scratch, 3), "cab");
}

#[test]
fn a_status_belongs_to_the_value_and_not_to_its_name() {
    let scratch = Scratch::new();
    scratch.write(ENV, "OPENAI_API_KEY=fake-key-old");
    scratch.call("auth report openai 1 --status 401 --code invalid_api_key").ok();
    assert_eq!(scratch.given("OPENAI_API_KEY"), "unset");
    scratch.write(ENV, "OPENAI_API_KEY=fake-key-new");
    assert_eq!(scratch.given("OPENAI_API_KEY"), "fake-key-new");
}

#[test]
fn a_pool_takes_nothing_from_the_process_or_another_profile() {
    let scratch = pool("fill_first");
    scratch.write("home/profiles/globex/.env", "");
    let mut command = scratch.program(
        "sh",
        &["-c", "keyfold auth list --json; keyfold run -c 'echo ${OPENAI_API_KEY-unset}'"],
    );
    command.envs([("OPENAI_API_KEY", "fake-key-shell"), ("KEYFOLD_PROFILE", "globex")]);
    assert_eq!(finish(&mut command, "").ok(), "[]\nunset\n");
    assert_eq!(
        scratch
            .keyfold(&["run", "-p", "acme", "--no-inject", "-c", "echo ${OPENAI_API_KEY-unset}"])
            .ok(),
        "unset\n"
    );
}

#[test]
fn a_general_name_joins_only_by_opt_in_and_is_left_as_it_is() {
    let scratch = Scratch::new();
    scratch.write(ENV, "GITHUB_TOKEN=fake-key-github\nGOOGLE_API_KEY=fake-key-maps\n");
    assert_eq!(scratch.report("auth list").to_string(), "[]");
    assert_eq!(scratch.given("COPILOT_GITHUB_TOKEN"), "unset");
    scratch.write(POLICY, "[pools.copilot]\nsources = ['env:GITHUB_TOKEN']");
    assert_eq!(scratch.given("COPILOT_GITHUB_TOKEN"), "fake-key-github");
    scratch.write(POLICY, "");
    scratch.feed("auth add copilot", "fake-key-copilot").ok();
    assert_eq!(
        ["COPILOT_GITHUB_TOKEN", "GITHUB_TOKEN"].map(|name| scratch.given(name)),
        ["fake-key-copilot", "fake-key-github"]
    );
}

#[test]
fn a_key_under_a_providers_other_name_is_not_copied_to_the_first() {
    let scratch = Scratch::new();
    scratch.write(ENV, "CLAUDE_CODE_OAUTH_TOKEN=fake-key-subscription\n");
    assert_eq!(column(&scratch.report("auth list"), "provider"), ["anthropic"]);
    assert_eq!(scratch.given("ANTHROPIC_API_KEY"), "unset");
}

#[test]
fn providers_are_told_apart_by_name_and_never_share_a_variable() {
    let scratch = Scratch::new();
    let shared = "base_url = 'https://llm.example/v1'";
    scratch.write(POLICY, format!("[pools.'custom:lab-a']\n{shared}\n[pools.'custom:lab-b']\n{shared}\nvariable = 'XAI_API_KEY'"));
    for provider in ["custom:lab-a", "custom:lab-b", "custom:openai", "minimax", "minimax-oauth"] {
        scratch.feed(&format!("auth add {provider}"), format!("fake-key-{provider}")).ok();
    }
    let variables = [
        "LAB_A_API_KEY",
        "XAI_API_KEY",
        "CUSTOM_OPENAI_API_KEY",
        "MINIMAX_API_KEY",
        "OPENAI_API_KEY",
    ];
    assert_eq!(
        variables.map(|name| scratch.given(name).replace("fake-key-", "")),
        ["custom:lab-a", "custom:lab-b", "custom:openai", "minimax", "unset"]
    );
    for provider in ["xai", "custom:lab_a"] {
        scratch
            .feed(&format!("auth add {provider}"), "fake-key-x")
            .fails(1, &["another pool's pick"]);
    }
}

#[test]
fn what_is_no_new_key_is_refused_and_not_repeated() {
    let scratch = pool("fill_first");
    let before = scratch.stored();
    for (input, cause) in [
        ("fake-key-a", "already has"),
        ("fake-key-1\nfake-key-2", "line break"),
        ("OPENAI_API_KEY=fake-key", "name"),
        ("\"fake-key\"", "quotes"),
        ("fake-key-…", "character"),
        ("  \n", "empty"),
    ] {
        scratch.feed("auth add openai", input).fails(1, &[cause]);
    }
    scratch.feed("auth add openai --label fake-key-z", "fake-key-z").fails(1, &["label"]);
    scratch.call("auth add openai fake-key-z").fails(2, &["standard input"]);
    scratch.call("auth add fake-key-z").fails(2, &["no such provider"]);
    scratch.call("auth report openai 1 --status 429 --retry-after 60s").fails(2, &["seconds"]);
    scratch.call("auth list opnai").fails(2, &["did you mean \"openai\""]);
    scratch.call("auth replace --fingerprint fake-key-z").fails(2, &["16 hex digits"]);
    assert_eq!(scratch.stored(), before);
}

#[test]
fn a_store_that_does_not_parse_is_reported_and_left_as_it_is() {
    let scratch = pool("fill_first");
    let whole = scratch.read(AUTH);
    let cases = [
        (whole[..whole.len() / 2].to_owned(), "damaged"),
        (String::new(), "damaged"),
        ("{\"version\": 1, \"credential_pool\": {}}".into(), "import hermes"),
        (whole.replacen("sealed:v1:", "fake", 1), "damaged"),
        (whole.replacen("\"version\": 1", "\"version\": 2", 1), "newer"),
    ];
    for (content, cause) in cases {
        scratch.write(AUTH, content);
        let before = scratch.stored();
        for words in
            ["auth list", "auth add openai", "auth remove openai 1", "auth reset", "secret set A"]
        {
            scratch.feed(words, "fake-key-z").fails(1, &["auth.json", cause]);
        }
        scratch.run("echo ran").fails(125, &["auth.json", cause]);
        assert_eq!(scratch.stored(), before);
    }
}

#[test]
fn an_unknown_source_is_borrowed() {
    let scratch = pool("fill_first");
    scratch.write(AUTH, scratch.read(AUTH).replacen("\"manual\"", "\"plugin:x\"", 1));
    assert_eq!(column(&scratch.report("auth list"), "status"), ["missing", "ok", "ok"]);
    assert_eq!(picks(&scratch, 1), "b");
    scratch.add(&["d"]);
    assert_eq!(scratch.read(AUTH).matches("sealed:").count(), 3);
    scratch.call("auth remove openai a").ok();
    assert_eq!(column(&scratch.report("auth list"), "label"), ["b", "c", "d"]);
}
