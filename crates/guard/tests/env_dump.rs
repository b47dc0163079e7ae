//! Which commands count as listing the environment. None of them is run.

use keyfold_guard::Subject;

fn script_dumps_environment(script: &str) -> bool {
    Subject::Script(script.into()).dumps_environment()
}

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
    let dumps = |argv: &[&str]| {
        Subject::Argv(argv.iter().map(|&word| word.into()).collect()).dumps_environment()
    };
    assert!(dumps(&["env"]) && dumps(&["sh", "-c", "true; env"]));
    assert!(!dumps(&["echo", "true; env"]));
}
