//! keyfold's own process holds more than any one command is given.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::support::{KEYFOLD, Scratch, finish, read_until};

/// Root can read any process, so root's tests are run as this user.
const ORDINARY: u32 = 61_235;

fn ordinary(scratch: &Scratch, script: &str) -> std::process::Command {
    let mut command = scratch.program("bash", &["-c", script]);
    scratch.shell(&format!("test -e keyfold || cp {KEYFOLD} .; chmod -R a+rwX .")).ok();
    if geteuid().is_root() {
        command.uid(ORDINARY).gid(ORDINARY);
    }
    command
}

#[test]
fn a_child_cannot_read_keyfold() {
    let scratch = Scratch::new();
    scratch.write(
        "look",
        "for part in environ maps fd/0; do (: < /proc/$PPID/$part) 2> /dev/null && echo $part; done; cat /proc/$$/comm",
    );
    let seen = |parent: &str| {
        finish(&mut ordinary(&scratch, &format!("{parent} bash look < look")), "").ok()
    };
    assert_eq!(seen("timeout 20"), "environ\nmaps\nfd/0\nbash\n");
    for parent in ["./keyfold run -p acme --", "./keyfold redact --", "./keyfold hook shell --"] {
        assert_eq!(seen(parent), "bash\n", "{parent}");
    }
}

#[test]
fn a_crash_dumps_no_core_and_commands_keep_their_own_limit() {
    let scratch = Scratch::new();
    let raise = "ulimit -Sc $(ulimit -Hc)";
    let mut child =
        ordinary(&scratch, &format!("{raise}; exec ./keyfold redact -p acme")).spawn().unwrap();
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"ready\n").unwrap();
    read_until(child.stdout.as_mut().unwrap(), "ready\n");
    kill_process(Pid::from_child(&child), Signal::ABORT).unwrap();
    let status = child.wait().unwrap();
    assert_eq!((status.signal(), status.core_dumped()), (Some(libc::SIGABRT), false));

    let script = format!("{raise}; ulimit -c; ./keyfold run -p acme -c 'ulimit -c'");
    let limits = scratch.shell(&script).ok();
    assert_eq!(limits.lines().next(), limits.lines().nth(1));
}
