//! What is particular to SSH. The server has users of its own, in a mount namespace, so the machine's
//! accounts stay as they are.

use std::{
    net::TcpListener,
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::process::Signal;

use crate::{
    Checked,
    harness::{count_running, nap},
    kinds::Site,
    support::{Scratch, eventually, read_until},
};

const USERS: [&str; 2] = ["one", "two"];

fn policy(host: &str, port: u16, user: &str) -> String {
    let files =
        format!("identity_file = '~/a key%d'\nknown_hosts = '~/known hosts'\nuser = '{user}'");
    format!(
        "sandbox = 'far'\n[sandboxes.far]\nkind = 'ssh'\nhost = '{host}'\nport = {port}\n{files}\n"
    )
}

fn start(scratch: &Scratch, port: u16, uid: u32) -> Server {
    let here = scratch.path("").display().to_string();
    let passwd = format!(
        "root:x:0:0::/root:/bin/sh\nsshd:x:60999:65534::/run/sshd:/bin/false\none:*:{uid}:{uid}::{here}one:/bin/bash\ntwo:*:{0}:{0}::{here}two:/bin/sh\n",
        uid + 1
    );
    scratch.write("passwd", passwd);
    scratch.write("one/.bashrc", "echo noise from a login; echo more noise >&2");
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {here}host\nAuthorizedKeysFile {here}allowed\nStrictModes no\nPidFile none\nUsePAM no\n"
    );
    scratch.write("sshd_config", settings);
    let keys = format!(
        "set -e; for key in host key; do ssh-keygen -q -t ed25519 -N '' -f $key; done; mv key 'a key%d'; mv key.pub allowed
         for name in 127.0.0.1 localhost; do echo \"[$name]:{port} $(cat host.pub)\"; done > 'known hosts'
         mkdir -p two /run/sshd; chmod 755 .; chown -R {uid} one; chown {} two",
        uid + 1
    );
    scratch.shell(&keys).ok();
    let script = "mount --bind passwd /etc/passwd && exec /usr/sbin/sshd -D -E $PWD/sshd.log -f $PWD/sshd_config";
    Server::start(scratch.program("unshare", &["--mount", "sh", "-c", script]), port)
}

pub(crate) fn site() -> Checked {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let (port, uid) = (free_port(), 62_000 + NEXT.fetch_add(2, Ordering::Relaxed));
    let site = Site::new(|scratch| {
        (USERS.map(|user| policy("127.0.0.1", port, user)), start(scratch, port, uid))
    });
    let theirs = format!("-uid {uid} -o -uid {}", uid + 1);
    let processes = format!("ps -o stat=,args= -u {uid},{} | grep -v ^Z", uid + 1);
    Checked {
        site,
        leftovers: format!(
            "find /dev/shm /tmp -maxdepth 1 {theirs}; find one two -mindepth 1 ! -name .bashrc; {processes}"
        ),
    }
}

fn logins(site: &Checked) -> usize {
    site.gateway.scratch.read("sshd.log").matches("Accepted publickey").count()
}

fn change_acme(site: &Checked, from: &str, to: &str) {
    let (scratch, path) = (&site.gateway.scratch, "home/profiles/acme/profile.toml");
    scratch.write(path, scratch.read(path).replace(from, to));
}

#[test]
fn a_profile_has_one_connection_and_its_files_are_for_its_user() {
    let site = site();

    let first = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| site.exec(0, "id -un").said().ok()))
            .map(|one| one.join().unwrap())
    });
    assert_eq!((first, logins(&site)), (["one\n"; 4].map(String::from), 1));
    // A file that had just been sent would have an old time.
    let mut running = site.exec(0, "find $KEY_FILE -mtime -1; sleep 600");
    let peek = site.exec(1, &format!("cat {}", running.event()["text"].as_str().unwrap())).said();
    assert!(peek.err.contains("Permission denied"), "{peek:?}");
    (0..3).for_each(|_| drop(site.run(&[], "true", "").ok()));
    assert_eq!(logins(&site), 3);
}

#[test]
fn a_changed_or_unknown_host_key_stops_the_command() {
    let site = site();
    site.run(&[], "true", "").ok();
    site.gateway.scratch.shell("sed -i \"s| ssh-ed.*| $(cat allowed)|\" 'known hosts'").ok();
    site.run(&[], "echo ran", "")
        .fails(125, &["IDENTIFICATION HAS CHANGED", "Host key verification failed"]);
    site.gateway.scratch.write("known hosts", "");
    site.exec(0, "echo ran").said().ends("denied", "Host key verification failed");
    assert_eq!((logins(&site), site.gateway.scratch.read("known hosts")), (1, String::new()));
}

#[test]
fn the_gateway_refuses_two_profiles_on_one_account() {
    let site = site();
    site.exec(1, "true").said().ok();
    change_acme(&site, "user = 'one'", "user = 'two'");
    change_acme(&site, "127.0.0.1", "localhost");
    (0..2).for_each(|profile| {
        site.exec(profile, "true").said().ends("denied", "same remote account")
    });
}

#[test]
fn files_and_commands_go_when_the_connection_drops_or_keyfold_is_killed() {
    let mut site = site();
    for victim in ["keyfold", "ssh"] {
        let nap = nap();
        let script = format!("echo $KEY_FILE; setsid {nap} & {nap}");
        let session: &[&str] = if victim == "ssh" { &["--session", "s"] } else { &[] };
        let mut child = site
            .gateway
            .scratch
            .command(&[&["run", "-p", "acme", "-c", &script], session].concat())
            .spawn()
            .unwrap();
        let file = read_until(child.stdout.as_mut().unwrap(), "\n");
        eventually(|| count_running(&nap) == 2);
        if victim == "ssh" {
            let key = site.gateway.scratch.json(&["sandbox", "list"])[0]["key"].clone();
            site.gateway
                .scratch
                .shell(&format!("pkill -KILL -f '^ssh: {}'", key.as_str().unwrap()))
                .ok();
            crate::support::collect(child).fails(125, &["connection to the sandbox was lost"]);
        } else {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        eventually(|| count_running(&nap) == 0 && !std::path::Path::new(file.trim()).exists());
    }
    site.exec(1, "true").said().ok();
    site.gateway.signal(Signal::KILL);
    site.site.gateway.child.wait().unwrap();
    assert!(
        site.gateway.scratch.json(&["sandbox", "clean"])["removed"]
            .to_string()
            .contains("two@127.0.0.1 of profile globex")
    );
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server that is killed when it is dropped.
struct Server(std::process::Child);

impl Server {
    fn start(mut command: std::process::Command, port: u16) -> Self {
        let server = Self(command.stderr(std::process::Stdio::null()).spawn().unwrap());
        eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
