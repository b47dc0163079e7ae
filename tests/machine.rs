//! The local sandbox with what only some machines have: root, cgroups, git and Python. Each test
//! fails if one is missing.
#![allow(clippy::unwrap_used)]

#[path = "cli/gateway/harness.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod harness;
#[path = "cli/support.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod support;

use std::{fs, path::PathBuf};

use harness::Gateway;
use rustix::process::Signal;
use serde_json::json;
use support::eventually;

#[test]
fn ordinary_work_runs_inside() {
    let gateway = Gateway::new("");
    // The guard would ask about a script that has both a socket and a terminal.
    let token = gateway.tenant("worker", "[approvals]\nmode = 'off'");
    let git = "git config --global user.name A; git config --global user.email a@example.com
        git init -q one; cd one; echo 'int main() { return 42; }' > a.c; git add .; git commit -qm first
        git clone -q . ../two; cd ../two; cc a.c; ./a.out; echo $?; git log --format=%s";
    assert_eq!(gateway.exec(&token, git).ok(), "42\nfirst\n");
    let python = "import getpass, multiprocessing, os, pty, socket, sqlite3, ssl, tempfile
server = socket.create_server(('localhost', 0))
socket.create_connection(server.getsockname())
os.posix_fallocate(tempfile.mkstemp()[0], 0, 4096)
sqlite3.connect('db').execute('create table t (a)')
assert pty.openpty() and ssl.create_default_context()
print(getpass.getuser(), multiprocessing.Pool(2).map(abs, [-1]))";
    let said =
        gateway.post(&token, "/v1/exec", json!({"command": "python3 -", "stdin": python})).said();
    assert_eq!(said.ok(), "agent [1]\n");
}

/// New cgroups for `memory` and `pids`: beneath our own in version 1, and the root in version 2.
fn delegate() -> Vec<PathBuf> {
    let (own, name) = (
        fs::read_to_string("/proc/self/cgroup").unwrap(),
        format!("keyfold-{}", std::process::id()),
    );
    let folder =
        |controller| match own.lines().find_map(|line| line.split_once(&format!(":{controller}:")))
        {
            Some((_, path)) => format!("/sys/fs/cgroup/{controller}{path}/{name}").into(),
            None => format!("/sys/fs/cgroup/{name}").into(),
        };
    let mut folders: Vec<PathBuf> = ["memory", "pids"].map(folder).into();
    folders.dedup();
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    folders
}

#[test]
fn a_cgroup_limits_a_profiles_memory_as_a_whole() {
    let folders = delegate();
    let mut gateway = Gateway::new(&format!("[sandbox]\ncgroups = {folders:?}"));
    let (greedy, other) =
        (gateway.tenant("greedy", "[limits]\nmemory_mib = 100"), gateway.token("acme", "agent"));
    // Each is under the limit, so an rlimit would let all four run.
    let hold = "python3 -c 'import time; held = b\"x\" * (50 << 20); time.sleep(1); print(1)'";
    let four = format!("for i in 1 2 3 4; do {hold} & done; wait");
    assert_eq!(gateway.exec(&other, &four).ok(), "1\n".repeat(4));
    assert!(gateway.exec(&greedy, &four).out.len() < 8);
    assert_eq!(gateway.exec(&greedy, hold).ok(), "1\n");

    gateway.signal(Signal::TERM);
    assert!(gateway.child.wait().unwrap().success());
    for folder in folders {
        eventually(|| fs::remove_dir(folder.join("commands")).is_ok());
        fs::remove_dir(folder).unwrap();
    }
}
