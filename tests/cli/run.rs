//! `keyfold run`: the environment and the streams.

use std::io::Write;

use crate::support::{KEY, MASK, Scratch, collect, finish, read_until};

#[test]
fn a_command_gets_the_values_and_its_output_does_not() {
    let ran = Scratch::new()
        .run("echo \"$API_KEY on $DB_HOST ${#API_KEY}\"; echo \"$API_KEY\" >&2; exit 7");
    assert_eq!(
        (ran.code, ran.out, ran.err),
        (7, format!("{MASK} on localhost {}\n", KEY.len()), format!("{MASK}\n"))
    );
}

#[test]
fn a_child_sees_only_global_names_its_values_and_what_the_policy_passes() {
    let scratch = Scratch::new();
    scratch.write("home/profiles/other/.env", "OTHER_KEY=fake-other-value");
    scratch.write("home/profiles/acme/profile.toml", "pass_env = ['CARGO_*']");
    let env = |flags: &[&str]| {
        let mut command =
            scratch.command(&[&["run", "-p", "acme"], flags, &["--", "env"]].concat());
        command.envs([("MINE", "plain"), ("MY_TOKEN", "fake-mine"), ("CARGO_TOKEN", "fake-cargo")]);
        finish(&mut command, "").ok()
    };
    let names = |env: String| {
        env.lines().map(|line| line.split('=').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(env(&[])), "API_KEY CARGO_TOKEN DB_HOST HOME PATH");
    assert_eq!(names(env(&["--no-inject"])), "CARGO_TOKEN HOME PATH");
    assert!(env(&[]).contains("CARGO_TOKEN=[REDACTED:CARGO_TOKEN]\n"));
    let inherited = env(&["--inherit-env"]);
    assert!(inherited.contains("\nMINE=plain\nMY_TOKEN=[REDACTED:MY_TOKEN]\n"), "{inherited}");
}

#[test]
fn a_profile_that_sets_path_cannot_replace_the_shell() {
    let scratch = Scratch::new();
    scratch.write("home/profiles/acme/.env", "PATH=/nowhere");
    assert_eq!(scratch.run("echo $PATH").ok(), "/nowhere\n");
}

#[test]
fn arguments_stay_text() {
    let ran = Scratch::new()
        .keyfold(&["run", "-p", "acme", "--", "printf", "%s|", "$API_KEY", "a b", "; x", "-p"]);
    assert_eq!(ran.ok(), "$API_KEY|a b|; x|-p|");
}

#[test]
fn binary_input_passes_through_to_a_slow_reader_whole() {
    let scratch = Scratch::new();
    let mut rng = fastrand::Rng::with_seed(1);
    scratch.write("in", (0..3_000_000).map(|_| rng.u8(..)).collect::<Vec<_>>());
    scratch.shell("keyfold run -p acme -- cat < in | (sleep 0.5; cmp - in)").ok();
    scratch
        .shell(
            "head -c 150000 in > part; keyfold run -p acme -- cat part | (sleep 1.5; cmp - part)",
        )
        .ok();
}

#[test]
fn streams_that_lead_to_one_place_keep_their_order() {
    let out = Scratch::new()
        .shell("keyfold run -p acme -c 'for n in {1..200}; do echo o; echo e >&2; done' 2>&1");
    assert_eq!(out.ok(), "o\ne\n".repeat(200));
}

#[test]
fn a_prompt_shows_while_half_a_secret_waits() {
    let script =
        "printf 'Name? '; read; printf %s \"${API_KEY:0:9}\"; sleep 0.2; echo \"${API_KEY:9}\"";
    let scratch = Scratch::new();
    let mut child = scratch.command(&["run", "-p", "acme", "-c", script]).spawn().unwrap();
    read_until(child.stdout.as_mut().unwrap(), "Name? ");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(collect(child).ok(), format!("{MASK}\n"));
}

#[test]
fn an_env_dump_is_masked_more_strictly_than_source_code() {
    let scratch = Scratch::new();
    scratch.write("a.py", "MY_KEY=word\n");
    assert!(scratch.run("MY_KEY=word env").ok().contains("MY_KEY=[REDACTED:secret-assignment]\n"));
    assert_eq!(scratch.run("set -e; cat a.py").ok(), "MY_KEY=word\n");
}

#[test]
fn raw_and_partial_output() {
    let with = |flags: &[&str]| {
        Scratch::new().keyfold(&[&["run", "-p", "acme"], flags, &["printenv", "API_KEY"]].concat())
    };
    assert_eq!(with(&["--raw"]).ok(), format!("{KEY}\n"));
    assert_eq!(with(&["--mask", "partial"]).ok(), "fake-a...alue\n");
}

#[test]
fn changed_output_in_a_file_is_announced() {
    let scratch = Scratch::new();
    let ran = scratch.shell("keyfold run -p acme -- printenv API_KEY > out");
    assert!(ran.code == 0 && ran.err.contains("API_KEY 1") && ran.err.contains("--raw"), "{ran:?}");
    assert_eq!(scratch.read("out"), format!("{MASK}\n"));
    scratch.shell("keyfold run -p acme -- echo plain > out").ok();
}

#[test]
fn failures_have_statuses_of_their_own() {
    let scratch = Scratch::new();
    scratch.write("data", "");
    scratch.keyfold(&["run", "-p", "acme", "--", KEY]).fails(127, &[MASK, "not found"]);
    scratch.keyfold(&["run", "-p", "acme", "--", "./data"]).fails(126, &["./data"]);
    scratch.keyfold(&["run", "-p", "acme"]).fails(2, &["ARGV"]);
    scratch.keyfold(&["run", "--", "true"]).fails(125, &["-p NAME"]);
    assert_eq!(scratch.run("kill -TERM $$").code, 143);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_or_an_oversized_value_is_named() {
    let scratch = Scratch::new();
    scratch.shell("keyfold run -p acme -- yes > /dev/full").fails(125, &["No space"]);
    scratch.write("home/profiles/acme/.env", format!("BIG={}", "fake".repeat(750_000)));
    scratch.run("true").fails(125, &["128 KiB"]);
}
