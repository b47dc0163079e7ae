//! `keyfold run`: how a command ends.

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Scratch, collect, eventually, is_running, read_until};

/// Starts `script`, and returns once it has printed a line.
fn start(scratch: &Scratch, flags: &[&str], script: &str) -> (Child, String) {
    let mut child = scratch
        .command(&[&["run", "-p", "acme"], flags, &["-c", script]].concat())
        .spawn()
        .unwrap();
    let line = read_until(child.stdout.as_mut().unwrap(), "\n");
    (child, line)
}

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn signals_reach_the_command() {
    let scratch = Scratch::new();
    for signal in [Signal::TERM, Signal::HUP, Signal::USR1] {
        let (child, _) = start(
            &scratch,
            &[],
            "trap 'echo caught; exit 9' TERM HUP USR1; echo; while :; do :; done",
        );
        send(&child, signal);
        let ran = collect(child);
        assert_eq!((ran.code, &*ran.out), (9, "caught\n"));

        let (child, _) = start(&scratch, &[], "echo; exec sleep 600");
        send(&child, signal);
        assert_eq!(collect(child).code, 128 + signal.as_raw());
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let ran = Scratch::new()
        .shell("trap '' HUP; keyfold run -p acme -c 'kill -HUP $$ $PPID; echo alive'");
    assert_eq!(ran.ok(), "alive\n");
}

#[test]
#[cfg(target_os = "linux")]
fn the_command_dies_with_keyfold() {
    let scratch = Scratch::new();
    let (child, pid) = start(&scratch, &[], "echo $$; exec sleep 600");
    send(&child, Signal::KILL);
    collect(child);
    eventually(|| !is_running(&pid));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let scratch = Scratch::new();
    for script in ["yes", "while echo y; do sleep 0.05; done"] {
        let ran = scratch.shell(&format!(
            "keyfold run -p acme -c '{script}' | head -1; echo ${{PIPESTATUS[0]}}"
        ));
        assert_eq!(ran.ok(), "y\n141\n");
    }
}

#[test]
fn a_closed_pipe_ends_only_those_that_write_to_it() {
    let scratch = Scratch::new();
    scratch.shell("keyfold run -p acme -c 'yes; sleep 0.5; touch done' | head -1").ok();
    assert!(scratch.path("done").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_status_survives_a_parent_that_ignores_sigchld() {
    assert_eq!(
        Scratch::new().shell("env --ignore-signal=CHLD keyfold run -p acme -c 'exit 3'").code,
        3
    );
}

#[test]
fn a_time_out_ends_the_whole_group_even_if_it_resists() {
    let scratch = Scratch::new();
    let (child, pid) =
        start(&scratch, &["--timeout", "1"], "(trap '' TERM; sleep 600) & echo $!; wait");
    let ran = collect(child);
    assert!(ran.code == 124 && ran.err.contains("timed out"), "{ran:?}");
    eventually(|| !is_running(&pid));
}

#[test]
fn a_stalled_reader_holds_up_neither_a_time_out_nor_a_signal() {
    let scratch = Scratch::new();
    let (mut child, _) = start(&scratch, &["--timeout", "0.5"], "yes");
    assert_eq!(child.wait().unwrap().code(), Some(124));
    let (mut child, _) = start(&scratch, &[], "exec yes");
    send(&child, Signal::TERM);
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

#[test]
fn a_background_child_does_not_hang_it_and_is_left_running() {
    let scratch = Scratch::new();
    let pid = scratch.run("sleep 600 & echo $!").ok();
    assert!(is_running(&pid));
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    scratch.shell("keyfold run -p acme -c 'yes &' > /dev/null").ok();
}

#[test]
fn a_command_may_outlive_its_output() {
    assert_eq!(Scratch::new().run("exec >&- 2>&-; sleep 0.4; exit 3").code, 3);
}
