//! OAuth logins: those that keyfold owns and refreshes, and those that it borrows.

use serde_json::json;

use crate::{
    stores::{POLICY, column, says},
    support::{Scratch, collect, eventually, finish},
    token_server::TokenServer,
};

const VARIABLE: &str = "ANTHROPIC_API_KEY";
const PRINT: [&str; 6] = ["run", "-p", "acme", "--raw", "printenv", VARIABLE];

fn login(expires_in: u64) -> String {
    json!({"access_token": "fake-key-access-0", "refresh_token": "fake-key-refresh-0", "expires_in": expires_in}).to_string()
}

fn logged_in(provider: &str, path: &str, expires_in: u64) -> (Scratch, TokenServer) {
    let (scratch, server) = (Scratch::new(), TokenServer::start());
    scratch.write(
        "home/keyfold.toml",
        format!("[profile_defaults.pools.{provider}]\ntoken_url = '{}{path}'", server.url),
    );
    scratch.feed(&format!("auth add {provider} --oauth"), login(expires_in)).ok();
    (scratch, server)
}

fn statuses(scratch: &Scratch) -> Vec<String> {
    column(&scratch.report("auth list"), "status")
}

#[test]
fn a_login_is_refreshed_only_near_its_end_and_the_new_tokens_are_masked() {
    let (scratch, _server) = logged_in("anthropic", "/token", 1000);
    assert_eq!(scratch.given(VARIABLE), "fake-key-access-0");

    let (scratch, server) = logged_in("anthropic", "/token", 60);
    scratch.call("auth status").ok();
    assert!(server.state().requests.is_empty());
    let ran = scratch.run("echo $ANTHROPIC_API_KEY fake-key-refresh-1 fake-key-access-0");
    assert_eq!(ran.ok().matches("[REDACTED:ANTHROPIC_API_KEY]").count(), 3);
    assert_eq!(scratch.given(VARIABLE), "fake-key-access-1");
    let [request] = &server.state().requests[..] else { panic!() };
    assert!(
        request.contains("\r\n\r\ngrant_type=refresh_token&client_id=")
            && request.ends_with("&refresh_token=fake-key-refresh-0")
    );
}

#[test]
fn many_processes_spend_the_refresh_token_once() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    server.state().held = true;
    let children: Vec<_> = (0..16).map(|_| scratch.command(&PRINT).spawn().unwrap()).collect();
    eventually(|| !server.state().requests.is_empty());
    scratch.add(&["meanwhile"]);
    scratch.call("key rotate").ok();
    server.state().held = false;
    for child in children {
        assert_eq!(collect(child).ok(), "fake-key-access-1\n");
    }
    assert_eq!(
        (server.state().requests.len(), &*scratch.given("OPENAI_API_KEY")),
        (1, "fake-key-meanwhile")
    );
}

#[test]
fn a_login_that_is_removed_during_its_refresh_stays_removed() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    server.state().held = true;
    let child = scratch.command(&PRINT).spawn().unwrap();
    eventually(|| !server.state().requests.is_empty());
    scratch.call("auth remove anthropic 1").ok();
    server.state().held = false;
    assert_eq!((&*collect(child).out, statuses(&scratch).len()), ("", 0));
}

#[test]
fn a_token_that_could_not_be_saved_is_not_spent() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    scratch
        .shell("trap '' XFSZ; ulimit -f 0; keyfold run -p acme true")
        .fails(125, &["cannot write", "auth.json"]);
    assert!(server.state().requests.is_empty());
}

#[test]
fn a_refused_token_is_refreshed_twice_at_most() {
    let (scratch, server) = logged_in("anthropic", "/token", 1000);
    for _ in 0..3 {
        scratch.call("auth report anthropic 1 --status 401").ok();
    }
    assert_eq!((server.state().generation, statuses(&scratch)), (2, vec!["resting".into()]));
}

#[test]
fn a_revoked_login_is_dead_and_the_next_entry_serves() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    scratch.feed("auth add anthropic", "fake-key-spare").ok();
    server.state().generation = 5;
    assert_eq!([scratch.given(VARIABLE), scratch.given(VARIABLE)], ["fake-key-spare"; 2]);
    assert_eq!(
        (server.state().requests.len(), statuses(&scratch)),
        (1, vec!["dead".into(), "ok".into()])
    );
}

#[test]
fn a_failing_endpoint_loses_nothing_and_a_redirect_is_not_followed() {
    let elsewhere = TokenServer::start();
    let redirect = format!("307 Temporary Redirect\r\nlocation: {}/token", elsewhere.url);
    for (status, body, cause) in [
        ("503 Busy", "", "HTTP 503"),
        ("200 OK", "<html>", "no access_token"),
        (&redirect, "", "redirect"),
    ] {
        for (expires_in, given) in [(100, "fake-key-access-0"), (0, "unset")] {
            let (scratch, server) = logged_in("anthropic", "/token", expires_in);
            server.state().canned = Some((status.into(), body.into()));
            assert_eq!(scratch.given(VARIABLE), given);
            assert!(scratch.call("auth status").ok().contains(cause));
            server.state().canned = None;
            scratch.call("auth reset").ok();
            assert_eq!(scratch.given(VARIABLE), "fake-key-access-1");
        }
    }
    assert!(elsewhere.state().requests.is_empty());
}

#[test]
fn each_providers_way_of_refreshing() {
    let (scratch, server) = logged_in("nous", "/token", 0);
    assert_eq!(scratch.given("NOUS_API_KEY"), "fake-key-access-1");
    let request = server.state().requests[0].clone();
    assert!(
        request.contains("x-nous-refresh-token: fake-key-refresh-0")
            && !request.contains("refresh_token=")
    );

    let (scratch, _server) = logged_in("xai-oauth", "/.well-known/openid-configuration", 0);
    assert_eq!(scratch.given("XAI_OAUTH_TOKEN"), "fake-key-access-1");

    let ((scratch, server), elsewhere) =
        (logged_in("xai-oauth", "/.well-known/openid-configuration", 0), TokenServer::start());
    server.state().canned =
        Some(("200 OK".into(), json!({"token_endpoint": elsewhere.url}).to_string()));
    assert_eq!(
        (&*scratch.given("XAI_OAUTH_TOKEN"), elsewhere.state().requests.len()),
        ("unset", 0)
    );

    // No new refresh token keeps the old.
    let (scratch, server) = logged_in("minimax-oauth", "/token", 0);
    server.state().canned = Some((
        "200 OK".into(),
        json!({"access_token": "fake-key-only", "expired_in": 4_070_908_800_000_u64}).to_string(),
    ));
    assert_eq!(scratch.given("MINIMAX_OAUTH_TOKEN"), "fake-key-only");
    assert_eq!(column(&scratch.report("auth list"), "expires_at"), ["2099-01-01T00:00:00Z"]);
    server.state().canned = None;
    scratch.call("auth report minimax-oauth 1 --status 401").ok();
    assert_eq!(scratch.given("MINIMAX_OAUTH_TOKEN"), "fake-key-access-1");
}

#[test]
fn a_grant_has_one_owner() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    scratch.call("profile create globex").ok();
    for _before_and_after_a_refresh in 0..2 {
        scratch
            .feed("auth add anthropic --oauth -p globex", login(0))
            .fails(1, &["\"acme\" has or had that login"]);
        scratch.given(VARIABLE);
    }
    scratch.shell("cp -R home/profiles/acme home/profiles/clone").ok();
    scratch.keyfold(&["run", "-p", "clone", "true"]).fails(125, &["another profile"]);
    assert_eq!(server.state().requests.len(), 1);

    let codex = json!({"tokens": {"access_token": "fake-key-a", "refresh_token": "fake-key-r"}});
    scratch.write(".codex/auth.json", codex.to_string());
    for input in [&codex, &codex["tokens"]] {
        scratch
            .feed("auth add openai-codex --oauth", input.to_string())
            .fails(1, &["another program's login"]);
    }
    scratch.feed("auth add openai --oauth", login(0)).fails(1, &["no OAuth logins"]);
    scratch
        .feed("auth add nous --oauth", "{\"access_token\": [\"fake-key\"]}")
        .fails(1, &["not a login"]);
    scratch
        .feed("auth add custom:lab --oauth", codex["tokens"].to_string())
        .fails(1, &["token_url"]);
}

#[test]
fn another_programs_login_is_borrowed_only_by_opt_in_and_never_spent_or_changed() {
    let programs = [
        (
            "anthropic",
            "claude_code",
            VARIABLE,
            ".claude/.credentials.json",
            r#"{"claudeAiOauth":{"accessToken":"fake-key-N","refreshToken":"fake-key-refresh-0","expiresAt":END000}}"#,
        ),
        (
            "qwen-oauth",
            "qwen",
            "QWEN_OAUTH_TOKEN",
            ".qwen/oauth_creds.json",
            r#"{"access_token":"fake-key-N","refresh_token":"fake-key-refresh-0","expiry_date":END000}"#,
        ),
        (
            "openai-codex",
            "codex",
            "OPENAI_CODEX_TOKEN",
            ".codex/auth.json",
            r#"{"tokens":{"access_token":"fake-key-N","refresh_token":"fake-key-refresh-0","expires_at":END}}"#,
        ),
    ];
    for (provider, source, variable, file, template) in programs {
        let (scratch, server) = (Scratch::new(), TokenServer::start());
        let content = |n: &str, end: &str| template.replace("END", end).replace('N', n);
        scratch.write(file, content("1", "4070908800"));
        assert_eq!(scratch.given(variable), "unset");
        scratch.write(
            POLICY,
            format!("[pools.{provider}]\nsources = ['{source}']\ntoken_url = '{}'", server.url),
        );
        assert_eq!(scratch.given(variable), "fake-key-1");
        scratch.feed(&format!("auth add {provider}"), "fake-key-own").ok();

        scratch.write(file, content("1", "1000000000"));
        scratch.call(&format!("auth report {provider} 1 --status 401")).ok();
        assert_eq!(
            (&*scratch.given(variable), statuses(&scratch)),
            ("fake-key-own", vec!["expired".into(), "ok".into()])
        );
        assert!(says(
            &scratch.report(&format!("auth remove {provider} {source}"))["remaining"],
            &[file]
        ));
        assert_eq!(
            (scratch.read(file), server.state().requests.len()),
            (content("1", "1000000000"), 0)
        );

        scratch.write(file, content("2", "4070908800"));
        assert_eq!(statuses(&scratch).len(), 1);
        assert_eq!(scratch.run("echo fake-key-2").ok(), format!("[REDACTED:{variable}]\n"));
        scratch.call(&format!("auth restore {provider} {source}")).ok();
        assert_eq!(statuses(&scratch), ["ok"; 2]);
    }
}

#[test]
fn gh_is_asked_with_none_of_the_profiles_values() {
    let scratch = Scratch::new();
    scratch.write(POLICY, "[pools.copilot]\nsources = ['gh']");
    let with_gh = |script: &str, args: &[&str]| {
        scratch.script("bin/gh", script);
        let path = format!("{}:/usr/bin:/bin", scratch.path("bin").display());
        finish(scratch.command(args).envs([("PATH", &*path), ("GH_TOKEN", "shell")]), "").ok()
    };
    let print = ["run", "-p", "acme", "--raw", "printenv", "COPILOT_GITHUB_TOKEN"];
    assert_eq!(with_gh("echo fake-key-$1-$2$API_KEY$GH_TOKEN", &print), "fake-key-auth-token\n");
    assert!(
        with_gh("exit 4", &["auth", "status", "-p", "acme"]).contains("`gh auth token` failed")
    );
}

#[test]
fn neither_a_signal_nor_a_broken_env_loses_a_token_that_was_spent() {
    let (scratch, server) = logged_in("anthropic", "/token", 0);
    server.state().held = true;
    let mut child = scratch.command(&PRINT).spawn().unwrap();
    eventually(|| !server.state().requests.is_empty());
    scratch.write(crate::stores::ENV, "not an assignment");
    scratch.shell(&format!("kill -TERM {}", child.id())).ok();
    server.state().held = false;
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(15));
    scratch.write(crate::stores::ENV, "");
    assert_eq!(
        (&*scratch.given(VARIABLE), server.state().requests.len()),
        ("fake-key-access-1", 1)
    );
}

#[test]
fn of_many_profiles_that_add_one_login_at_once_one_gets_it() {
    let scratch = Scratch::new();
    scratch.write("login.json", login(9999));
    let script = "for p in a b c d e f g h; do keyfold profile create $p >/dev/null; done
                  for p in a b c d e f g h; do keyfold auth add nous --oauth -p $p < login.json & done; wait";
    assert_eq!(scratch.shell(script).out.lines().count(), 1);
}
