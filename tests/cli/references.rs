//! `ref+cmd://` values, and the rules for `ref+keyring://` that need no keyring.

use crate::{
    stores::{ENV, POLICY, column},
    support::{Scratch, finish},
};

fn with_helper(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.script("bin/vault", script);
    scratch.write(ENV, "OTHER=fake-key-other\nTOKEN=ref+cmd://vault\nAGAIN=ref+cmd://vault\nHEADER=\"Bearer ${TOKEN}\"\n");
    let program = scratch.path("bin/vault");
    scratch.write(
        POLICY,
        format!(
            "[commands.vault]\nargv = [{program:?}, 'a b; $(c)']\nenv = ['BW_*']\ntimeout_s = 2\n"
        ),
    );
    scratch
}

#[test]
fn a_command_runs_once_with_its_own_environment() {
    let scratch =
        with_helper("echo \"$1|$BW_SESSION|$OTHER|$STRAY|$(cat)\" >> ~/calls; echo fake-key-vault");
    let mut command = scratch.command(&[
        "run",
        "-p",
        "acme",
        "-c",
        "echo $TOKEN ${#HEADER} ${BW_SESSION-unset}; cat",
    ]);
    let ran = finish(command.envs([("BW_SESSION", "session"), ("STRAY", "stray")]), "input");
    assert_eq!(ran.ok(), "[REDACTED:TOKEN] 21 unset\ninput");
    assert_eq!(scratch.read("calls"), "a b; $(c)|session|||\n");
    scratch.assert_nothing_is_written_down();
}

#[test]
fn only_what_needs_the_value_runs_the_command() {
    let scratch = with_helper("touch ~/called; exit 1");
    assert_eq!(
        column(&scratch.report("secret list"), "stored"),
        ["reference", "plain", "plain", "reference"]
    );
    scratch.add(&["one"]);
    for words in [
        "profile list",
        "profile show",
        "secret get OTHER",
        "secret seal",
        "auth list",
        "auth remove openai 1",
        "key rotate",
    ] {
        scratch.call(words).ok();
    }
    assert!(
        !scratch.path("called").exists() && scratch.read(ENV).contains("TOKEN=ref+cmd://vault\n")
    );
    scratch.call("secret get HEADER").fails(1, &["TOKEN", "does not resolve"]);
}

#[test]
fn a_reference_that_does_not_resolve_is_an_error_and_never_an_empty_value() {
    let cases = [
        ("echo fake-key-out; echo fake-key-err >&2; exit 3", "exit status: 3"),
        ("echo", "empty value"),
        ("printf 'fake\\377'", "not text"),
        ("exec sleep 30", "within 2 s"),
        ("exec yes", "1 MiB"),
    ];
    for (script, cause) in cases {
        with_helper(script).run("echo ran").fails(125, &[".env:2: TOKEN", cause, "hint:"]);
    }
}

#[test]
fn a_daemon_that_keeps_the_output_open_is_not_waited_for() {
    assert_eq!(with_helper("sleep 5 & printf fake-key-vault").given("TOKEN"), "fake-key-vault");
}

#[test]
fn a_fetched_value_is_never_itself_a_reference() {
    let scratch = with_helper("echo ref+cmd://other");
    scratch.write(ENV, "TOKEN=ref+cmd://vault\nCOPY=${TOKEN}\n");
    assert_eq!(scratch.given("COPY"), "ref+cmd://other");
}

#[test]
fn a_tenant_can_name_only_what_the_operator_allows() {
    let cases = [
        ("", "ref+keyring://acme/fake", "`refs` does not allow"),
        ("refs = ['keyring://acme/*']", "ref+keyring://globex/fake", "`refs` does not allow"),
        ("refs = ['keyring://acme/*']", "ref+keyring://acme/../globex/fake", "malformed"),
        ("refs = ['keyring://acme/*']", "ref+keyring://acme%2Ffake/x", "`refs` does not allow"),
        ("refs = ['*']", "ref+keyring://Keyfold-Master-Key/fake", "master key"),
        ("refs = ['*']", "ref+cmd:///bin/fake", "no such command"),
    ];
    for (policy, value, cause) in cases {
        let scratch = Scratch::new();
        scratch.write(POLICY, policy);
        scratch.write(ENV, format!("A={value}"));
        scratch.run("echo ran").fails(125, &[".env:1: A", cause]);
    }
}
