//! Which commands count as listing the environment. None of them is run.

use keyfold_guard::{
    argv_dumps_environment, script_dumps_environment,
    shell::{ParseError, commands},
};

#[test]
fn dumps_are_found_wherever_they_stand() {
    for script in [
        "env",
        "/usr/bin/env -0 | sort",
        "env -u A B=1",
        "printenv HOME",
        "set",
        "export",
        "export -p",
        "declare -x",
        "declare -p TOKEN",
        "'en'v",
        "A=1 env",
        "sudo -u bob env",
        "timeout -s KILL 5 nice printenv",
        "cd x && (env | grep A)",
        "echo \"$(env)\"",
        "echo `printenv`",
        "a $(b \"x$(c <(d $(env)))\")",
        "diff <(env) old",
        "if true; then for a in b; do env; done; fi",
        "bash -lc 'sh -c env'",
        "eval env",
        "bash <<EOF\nenv\nEOF",
        "ssh -p 22 host 'cd /; env'",
        "docker exec -it -u root box env",
        "kubectl -n prod exec pod -- printenv",
        "cat .env",
        "cat .env*",
        "grep KEY app/.env.local",
        "tr '\\0' '\\n' < /proc/1/environ",
        "echo 'unclosed",
    ] {
        assert!(script_dumps_environment(script), "{script}");
    }
}

#[test]
fn the_same_words_as_settings_or_data_are_no_dump() {
    for script in [
        "",
        "set -e; cat a.py",
        "set -- a b",
        "export A=1; make",
        "declare -a list",
        "env A=1 cargo test",
        "echo env",
        "echo 'a; env'",
        "ls env # printenv",
        "command -v env",
        "sudo apt install env",
        "cat <<EOF\nenv\nEOF",
        "python -m venv env",
        "cat .env.example",
        "grep -r process.env src",
    ] {
        assert!(!script_dumps_environment(script), "{script}");
    }
}

#[test]
fn arguments_are_not_shell_text() {
    let dumps =
        |argv: &[&str]| argv_dumps_environment(argv.iter().map(|&word| word.into()).collect());
    assert!(dumps(&["env"]) && dumps(&["sh", "-c", "true; env"]));
    assert!(!dumps(&["echo", "true; env"]));
}

#[test]
fn deep_or_long_text_is_refused_without_a_crash() {
    let nested =
        |open: &str, close: &str, n: usize| format!("{}a{}", open.repeat(n), close.repeat(n));
    assert_eq!(commands(&nested("$(", ")", 5000)), Err(ParseError::TooDeep));
    assert_eq!(commands(&nested("$(: } ", ")", 400)), Err(ParseError::TooDeep));
    assert_eq!(commands(&nested("$(: ')' ", ")", 400)), Err(ParseError::TooDeep));
    assert_eq!(commands(&nested("sudo ", "", 5000)), Err(ParseError::TooDeep));
    assert_eq!(commands(&"a".repeat(2 << 20)), Err(ParseError::TooLong));
    assert!(commands(&nested("if a; then ", "; fi", 5000)).is_err());
    assert_eq!(commands(&nested("echo $(", ")", 24)).map(|found| found.len()), Ok(25));
}
