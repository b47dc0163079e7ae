use super::*;
use crate::support::{Ran, eventually};

fn rewritten(scratch: &Scratch, command: &str) -> String {
    let reply = before(scratch, "claude-code", "Bash", json!({"command": command}));
    reply["updatedInput"]["command"].as_str().unwrap().into()
}

fn in_shell(scratch: &Scratch, shell: &str, args: &[&str], input: &str) -> Ran {
    let mut command = scratch.program(shell, args);
    command.current_dir(scratch.path("project")).env_remove("KEYFOLD_HOME");
    finish(command.envs([("MINE", "kept"), ("HOST_TOKEN", "fake-host-token")]), input)
}

fn run(scratch: &Scratch, command: &str) -> Ran {
    in_shell(scratch, "bash", &["-c", &rewritten(scratch, command)], "input")
}

#[test]
fn output_is_redacted_when_the_command_fails() {
    let scratch = project();
    let command =
        rewritten(&scratch, "cat - app.conf # it's\necho $HOST_TOKEN $MINE [$API_KEY] >&2; exit 3");
    for shell in if cfg!(target_os = "linux") { &["bash", "sh"][..] } else { &["bash"] } {
        let ran = in_shell(&scratch, shell, &["-c", &command], "in ");
        assert_eq!((ran.code, ran.out), (3, format!("in with {MASK}\n")));
        assert_eq!(ran.err, "[REDACTED:HOST_TOKEN] kept []\n");
    }
}

#[test]
fn a_cd_lasts_and_nothing_runs_twice() {
    let scratch = project();
    let (first, second) = (
        rewritten(&scratch, "echo once >> log; cd .."),
        rewritten(&scratch, "cat project/app.conf"),
    );
    let (script, expected) = (
        format!("{first}\n{second}\npwd\n"),
        format!("with {MASK}\n{}", scratch.path("").display()),
    );
    for (args, input) in
        [(&["-c", &*script][..], ""), (&[], &*script), (&["-c", "eval \"$1\"", "-", &script], "")]
    {
        assert_eq!(
            in_shell(&scratch, "bash", args, input).ok().trim_end(),
            expected.trim_end_matches('/')
        );
    }
    assert_eq!(scratch.read("project/log"), "once\n".repeat(3));
}

#[test]
fn a_profile_can_opt_in_and_what_was_approved_runs() {
    let scratch = project();
    scratch.write("home/profiles/acme/profile.toml", "[hooks]\ninject = true");
    scratch.write("project/old/file", "");
    assert_eq!(run(&scratch, "rm -r old; echo $API_KEY $MINE").ok(), format!("{MASK} kept\n"));
    assert!(!scratch.path("project/old").exists());
    assert_eq!(scratch.json(&["audit", "--last", "1"])[0]["decided_by"], "hook");
}

#[test]
fn a_background_child_goes_on_writing() {
    let scratch = project();
    run(&scratch, "(until [ -e go ]; do sleep 0.05; done; echo late; touch alive) &").ok();
    scratch.write("project/go", "");
    eventually(|| scratch.path("project/alive").exists());
}

#[test]
fn a_command_does_not_run_if_it_cannot_be_redacted() {
    let scratch = project();
    let command = rewritten(&scratch, "touch made");
    scratch.write("home/profiles/acme/.env", "A=\"");
    in_shell(&scratch, "bash", &["-c", &command], "").fails(125, &[".env"]);
    assert!(!scratch.path("project/made").exists());
}
