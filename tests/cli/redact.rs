//! `keyfold redact`.

use std::io::Write;

use crate::support::{KEY, MASK, Scratch, collect, finish, read_until};

#[test]
fn it_needs_no_home_and_knows_its_own_secret_variables() {
    let scratch = Scratch::new();
    let redact = |flags: &[&str]| {
        let mut command = scratch.command(&[&["redact"], flags].concat());
        command
            .env_remove("KEYFOLD_HOME")
            .envs([("MY_TOKEN", "fake-one"), ("DEPLOY_AS", "fake-two")]);
        finish(&mut command, "fake-one fake-two").ok()
    };
    assert_eq!(redact(&[]), "[REDACTED:MY_TOKEN] fake-two");
    assert_eq!(redact(&["--env", "DEPLOY_*", "--mask", "partial"]), "*** ***");
    assert!(!scratch.path(".keyfold").exists());

    let ran = scratch
        .shell("echo fake-three | DB=redis://:fake-three@h ODD=abc keyfold redact --env ODD");
    assert_eq!((&*ran.out, &*ran.err), ("[REDACTED:DB]\n", "keyfold: ODD is too short to mask\n"));
}

#[test]
fn files_are_one_stream_and_an_unreadable_one_is_named() {
    let scratch = Scratch::new();
    scratch.write("a", &KEY[..9]);
    scratch.write("b", &KEY[9..]);
    let ran =
        finish(&mut scratch.command(&["redact", "-p", "acme", "a", "b", "missing", "-"]), "!");
    assert!(
        ran.code == 1 && ran.out == format!("{MASK}!") && ran.err.contains("missing"),
        "{ran:?}"
    );
    scratch.shell("keyfold redact a >> a").fails(1, &["also the output"]);
}

#[test]
fn tags_the_strict_policy_and_counts() {
    let scratch = Scratch::new();
    let input = "<x>1</x><memory-context>2</memory-context>\nMY_KEY=word";
    let redact =
        |flags: &[&str]| finish(&mut scratch.command(&[&["redact"], flags].concat()), input);
    assert_eq!(redact(&[]).ok(), "<x>1</x>\nMY_KEY=word");
    assert_eq!(redact(&["--tag", "x"]).ok(), "\nMY_KEY=word");
    assert_eq!(redact(&["--no-tags"]).ok(), input);
    let ran = redact(&["--env-dump", "--stats", "--json"]);
    assert_eq!(ran.out, "<x>1</x>\nMY_KEY=[REDACTED:secret-assignment]");
    assert_eq!(ran.err, "{\"masks\":{\"secret-assignment\":1},\"scrubbed_bytes\":34}\n");
}

#[test]
fn a_command_keeps_the_environment_and_gains_no_secret() {
    let ran = Scratch::new().shell(&format!(
        "MINE=plain keyfold redact -p acme -- sh -c 'echo $MINE ${{API_KEY-unset}}; echo {KEY} >&2; exit 5'"
    ));
    assert_eq!((ran.code, &*ran.out, ran.err), (5, "plain unset\n", format!("{MASK}\n")));
}

#[test]
fn a_pause_releases_a_prompt_and_a_closed_pipe_is_quiet() {
    let scratch = Scratch::new();
    let mut child = scratch.command(&["redact", "-p", "acme"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"Is it fa").unwrap();
    read_until(child.stdout.as_mut().unwrap(), "Is it fa");
    child.stdin.take().unwrap().write_all(&KEY.as_bytes()[2..]).unwrap();
    assert_eq!(collect(child).ok(), MASK);
    assert_eq!(scratch.shell("yes | keyfold redact | head -1").ok(), "y\n");
}

#[test]
#[cfg(target_os = "linux")]
fn endless_input_streams_in_bounded_memory() {
    let scratch = Scratch::new();
    let pem = format!("-----BEGIN {}-----\n", "PRIVATE KEY");
    for (start, unit, shrinks) in [
        ("", "a", false),
        ("fake-acme", " ", false),
        ("fake-acme", "\x1b[1m", false),
        ("", "<memory-context> ", false),
        ("", "key=", false),
        ("a://b:", "c", false),
        ("<memory-context>\n", "a", true),
        ("PASSWORD=\"", "x7Q", true),
        (&pem, "FAKEFAKEFAKEFAKEFAKEFAKEFAKEFAKE\n", true),
    ] {
        let input = start.to_owned() + &unit.repeat(20_000_000 / unit.len());
        let script = "set -o pipefail; (ulimit -d 8000; exec keyfold redact -p acme) | wc -c";
        let len: usize = finish(&mut scratch.program("bash", &["-c", script]), &input)
            .ok()
            .trim()
            .parse()
            .unwrap();
        assert!(if shrinks { len < 100 } else { len == input.len() }, "{start:?} {unit:?}: {len}");
    }
}
