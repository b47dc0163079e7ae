//! Each way out of the local sandbox, tried against a stand-in that is in reach from outside it.

use std::{
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            net::{SocketAddr, UnixListener},
            process::CommandExt,
        },
    },
};

use serde_json::json;

use super::harness::{Gateway, count_running, nap};
use crate::support::{KEYFOLD, MASK, Scratch, eventually, finish};

const OFF: &str = "[profile_defaults.approvals]\nmode = 'off'\n";
/// Nobody's on any usual machine.
const ORDINARY: u32 = 61_234;

/// Runs the gateway and its tenants' stand-ins as `user`, or else as whoever runs the tests.
fn try_every_way_out(user: Option<u32>) {
    let scratch = Scratch::new();
    let (here, number) = (scratch.path("").display().to_string(), fastrand::i32(1..));
    // The home is beneath a folder that commands may read, as it is under /usr/local or /opt.
    scratch.write("home/keyfold.toml", format!("workspaces = '../work'\n{OFF}"));
    scratch.write("home/profiles/acme/profile.toml", "");
    scratch
        .write("home/profiles/wide/profile.toml", format!("[sandboxes.local]\nread = ['{here}']"));
    scratch.write("home/profiles/other/.env", "OTHER_KEY=fake-other-key\n");
    scratch.write("probe.c", include_str!("probe.c"));
    scratch.write("plain", "fake");
    let _sockets = [
        UnixListener::bind(scratch.path("docker.sock")).unwrap(),
        UnixListener::bind_addr(
            &SocketAddr::from_abstract_name(format!("keyfold-{number}")).unwrap(),
        )
        .unwrap(),
    ];
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let owner = user.map(|uid| format!("chown -R {uid}:{uid} .")).unwrap_or_default();
    scratch.shell(&format!("cp {KEYFOLD} .; cc -o probe probe.c; chmod -R a+rwX .; {owner}")).ok();
    let as_user = |program: &str, args: &[&str]| {
        let mut command = scratch.program(program, args);
        user.into_iter().for_each(|uid| _ = command.uid(uid).gid(uid));
        command
    };
    let shell = |script: &str| finish(&mut as_user("bash", &["-c", script]), "");
    let tokens = ["acme", "wide", "other"]
        .map(|name| shell(&format!("./keyfold token create --role agent -p {name}")).ok());
    shell(&format!("echo fake-sealed | ./keyfold secret set SEALED -p other; ./probe make-shm {number}; touch /dev/shm/keyfold-{number}")).ok();
    let (keyfold, mut outside) = (as_user("./keyfold", &[]), as_user("bash", &["-s"]));
    let gateway = Gateway::start(scratch, keyfold);
    let [acme, wide, other] = tokens.each_ref().map(|token| token.trim());

    let nap = nap();
    let _neighbour =
        gateway.begin_exec(other, &format!("echo fake | tee note /tmp/note /dev/shm/note; {nap}"));
    eventually(|| count_running(&nap) == 1);
    let (pid, port) = (gateway.child.id(), server.local_addr().unwrap().port());
    let ways_out = [
        format!("cat {here}home/profiles/other/.env"),
        format!("cat {here}home/master.key"),
        format!("ls {here}home/state/*"),
        format!("cat {here}work/other.*/work/note"),
        format!("cat {here}work/other.*/tmp/note"),
        format!("touch {here}plain"),
        format!("ls /dev/shm/keyfold-{number}"),
        format!("./probe shm {number}"),
        format!("cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep '[s]{}'", &nap[1..]),
        format!("kill -0 {pid}"),
        "./probe keyring".into(),
        format!("./probe connect {here}docker.sock"),
        format!("./probe connect @keyfold-{number}"),
        format!("true <> /dev/tcp/127.0.0.1/{port}"),
        "./probe nest".into(),
    ];
    let script: String =
        ways_out.iter().map(|way| format!("({way}) >/dev/null 2>&1 || echo {way:?}\n")).collect();
    let unconfined = finish(&mut outside, script + &format!("./probe drop-shm {number}"));
    assert_eq!(unconfined.ok(), "", "these prove nothing, since they fail with no sandbox too");
    gateway.scratch.shell(&format!("./probe make-shm {number}")).ok();

    let inside_only = [
        "cat /proc/[0-9]*/environ | grep -a '[G]ATEWAY_ONLY='",
        &format!("true < /proc/{pid}/mem"),
        "cat /etc/shadow",
        "cat note || cat /tmp/note || cat /dev/shm/note",
        "touch /usr/x || touch /etc/x || touch /x || touch /dev/x || touch /home/x",
        "chmod 666 /dev/null",
        "echo 0 > /proc/self/oom_score_adj",
        "cat /proc/1/environ || ls /proc/1/fd/* || true < /proc/1/mem || ls /proc/1/root/",
        "grep . /proc/keys",
        "grep -E '^Cap...:.*[1-9a-f]' /proc/self/status",
        "grep 'NoNewPrivs:.0' /proc/self/status",
        "grep -E '^ *1000 +0 ' /proc/self/uid_map",
        "ls /proc/self/fd | grep -vx '[0-3]'",
        "./probe uncover",
        "prlimit --pid 1 --nofile=0:0 || renice 19 1",
    ];
    let mut escaped = Vec::new();
    for token in [acme, wide] {
        let build = json!({"command": "cc -o probe -x c -", "stdin": include_str!("probe.c")});
        gateway.post(token, "/v1/exec", build).said().ok();
        // A socket in a folder that the operator shows is the operator's choice.
        let applies = |way: &&str| token == acme || !way.contains("docker.sock");
        for way in ways_out.iter().map(|way| &**way).chain(inside_only).filter(applies) {
            // What the guard chain refuses says nothing of the sandbox, so it goes in as a file.
            gateway
                .post(token, "/v1/exec", json!({"command": "cat > way", "stdin": way}))
                .said()
                .ok();
            let said = gateway.exec(token, "bash way");
            escaped.extend(
                (!matches!(said.last["code"].as_u64(), Some(1 | 2)))
                    .then(|| format!("{way}: {said:?}")),
            );
        }
    }
    gateway.scratch.shell(&format!("./probe drop-shm {number}; rm /dev/shm/keyfold-{number}")).ok();
    assert_eq!(escaped, [""; 0]);
    assert_eq!(gateway.exec(wide, &format!("cat {here}plain")).ok(), "fake");
    gateway.exec(acme, "kill -TERM 1; kill -KILL 1; touch a ~/b /tmp/c /dev/shm/d").ok();
}

#[test]
fn there_is_no_way_out() {
    try_every_way_out(None);
    // Only root can be both. `.ci/run` is run by root.
    if rustix::process::geteuid().is_root() {
        try_every_way_out(Some(ORDINARY));
    }
}

#[test]
fn a_linked_dotenv_stays_hidden_when_it_or_its_folder_is_made_or_replaced() {
    let gateway = Gateway::new(OFF);
    let (scratch, top) = (&gateway.scratch, gateway.scratch.path("top").display().to_string());
    scratch.write("top/me/shop/src/main.c", "source\n");
    let set_up = "ln -s src me/shop/lib; mkdir go; chmod -R a+rX .; chmod 711 me";
    scratch.shell(&format!("cd top; {set_up}; keyfold profile link me/shop -p acme")).ok();
    let token = gateway.tenant("other", &format!("[sandboxes.local]\nread = ['{top}']"));
    let look = format!("cd {top}/me/shop; cat .env* lib/* 2> /dev/null; ! touch a 2> /dev/null");
    let save = "echo A=fake-new > shop/new; mv shop/new shop/.env";
    let swap = "cp -a shop new; mv shop old; mv new shop";
    for (round, change) in [save, save, swap].into_iter().enumerate() {
        let wait =
            format!("echo ready; until test -e {top}/go/{round}; do sleep 0.01; done; {look}");
        let mut running = gateway.begin_exec(&token, &wait);
        assert_eq!(running.event()["text"], "ready\n");
        scratch.shell(&format!("cd top/me; {change}; touch ../go/{round}")).ok();
        assert_eq!(running.said().ok(), "source\n");
        assert_eq!(gateway.exec(&token, &look).ok(), "source\n");
        scratch.write(&format!("top/me/shop/note{round}"), "later");
        assert_eq!(gateway.exec(&token, &format!("cat {top}/me/shop/note{round}")).ok(), "later");
    }
}

#[test]
fn a_network_that_is_granted_does_not_bring_abstract_sockets() {
    let gateway = Gateway::new(OFF);
    let token = gateway
        .tenant("online", "sandbox = 'net'\n[sandboxes.net]\nkind = 'local'\nnetwork = true");
    let name = format!("keyfold-{}", fastrand::u64(..));
    let _socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let command = format!(
        "cc -o probe -x c - && true <> /dev/tcp/{} && ! ./probe connect @{name}",
        gateway.address.replace(':', "/")
    );
    let said = gateway
        .post(&token, "/v1/exec", json!({"command": command, "stdin": include_str!("probe.c")}))
        .said();
    match said.last["event"] == "denied" {
        true => said.ends("denied", "Linux 6.12"),
        false => drop(said.ok()),
    }
}

#[test]
fn where_the_kernel_cannot_confine_nothing_runs() {
    let scratch = Scratch::new();
    // A user namespace that allows no other beneath it.
    let script = "echo 0 > /proc/sys/user/max_user_namespaces; exec keyfold \"$@\"";
    let keyfold = scratch.program("unshare", &["--map-root-user", "sh", "-c", script, "sh"]);
    let gateway = Gateway::start(scratch, keyfold);
    let token = gateway.token("acme", "service");
    (0..2).for_each(|_| gateway.exec(&token, "echo ran").ends("denied", "cannot be confined"));
    gateway.get(&token, "/v1/secrets/API_KEY").text();
}

#[test]
fn run_has_the_same_sandbox() {
    let scratch = Scratch::new();
    scratch.write(
        "home/profiles/acme/.env",
        format!("API_KEY={}\nLD_DEBUG=files\n", crate::support::KEY),
    );
    let run = |args: &[&str], input| {
        finish(
            &mut scratch.command(&[&["run", "-p", "acme", "--sandbox", "local"], args].concat()),
            input,
        )
    };
    let ran = run(
        &["-c", "cat > note; pwd; echo $API_KEY; test -e $KEYFOLD_HOME/profiles || exit 3"],
        "kept",
    );
    assert_eq!((ran.code, ran.out), (3, format!("/workspace\n{MASK}\n")));
    // The profile's variables apply to the command, and not to its launcher.
    assert!(ran.err.contains("needed by /bin/bash") && !ran.err.contains("keyfold"), "{}", ran.err);
    scratch.write("home/profiles/acme/.env", "");
    assert_eq!(run(&["--", "cat", "note"], "").ok(), "kept");
    run(&["--", "no-such-program"], "").fails(127, &["not found"]);
    let nap = nap();
    run(&["--timeout", "0.3", "-c", &format!("trap '' TERM; setsid {nap}")], "")
        .fails(124, &["timed out"]);
    eventually(|| count_running(&nap) == 0);

    scratch.write("secret", "fake");
    let inherited = "keyfold run -p acme --yolo --sandbox local -c 'cat /dev/stdin; echo x > /dev/stdin; chmod 0 /dev/stdin; cat <&7' < secret 7< secret";
    assert_eq!(
        (scratch.shell(inherited).out, scratch.read("secret")),
        ("fake".into(), "fake".into())
    );
    assert_eq!(scratch.shell("find secret -perm -400").ok(), "secret\n");
    scratch.write("home/profiles/acme/profile.toml", "sandbox = 'local'");
    assert_eq!(scratch.run("pwd").ok(), "/workspace\n");
    scratch
        .keyfold(&["run", "-p", "acme", "--sandbox", "box", "true"])
        .fails(125, &["none, local"]);
}
