//! What is particular to containers.

use std::sync::{Arc, Once};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{RootCertStore, ServerConfig, crypto::aws_lc_rs, server::WebPkiClientVerifier},
};

use crate::{
    Checked,
    harness::{Gateway, count_running, nap},
    kinds::{FILE_SECRET, Site},
    support::{KEY, Scratch, eventually},
};

const IMAGE: &str = "keyfold-test:busybox";
const OURS: &str = "--filter label=keyfold.home=$(cat home/state/sandboxes/label)";

fn policy(more: &str) -> String {
    format!("sandbox = 'box'\n[sandboxes.box]\nkind = 'docker'\nimage = '{IMAGE}'\n{more}\n")
}

pub(crate) fn site(more: &str) -> Checked {
    static IMPORTED: Once = Once::new();
    IMPORTED.call_once(|| {
        let build = "mkdir -p root/bin; cp /bin/busybox root/bin; for one in $(busybox --list); do test $one = busybox || ln -s busybox root/bin/$one; done";
        let ran = Scratch::new().shell(&format!("set -e; docker image inspect {IMAGE} || {{ {build}; tar -C root -c . | docker import - {IMAGE}; }}"));
        assert_eq!(ran.code, 0, "{ran:?}");
    });
    let leftovers =
        format!("docker ps -aq {OURS} 2>&1 | grep -v label; docker network ls -q {OURS}");
    Checked { site: Site::new(|_| ([more; 2].map(policy), ())), leftovers }
}

fn containers(site: &Checked) -> Vec<Value> {
    serde_json::from_str(
        &site.gateway.scratch.shell(&format!("docker inspect $(docker ps -aq {OURS})")).out,
    )
    .unwrap_or_default()
}

/// Only the profile's `[[files]]` stay.
fn change_policy(site: &Checked, new: &str) {
    site.gateway.scratch.write(
        "home/profiles/acme/profile.toml",
        format!("{new}\n[[files]]\npath = 'key.json'\nenv = 'KEY_FILE'"),
    );
}

#[test]
fn a_container_has_no_privilege_and_the_engine_keeps_no_secret() {
    let site = site("network = true\nwritable_root = true");
    let look = "grep -E 'Cap...:.*[1-9a-f]|NoNewPrivs:.0' /proc/self/status; stat -f -c %T \"$KEY_FILE\"; echo $API_KEY >&2; ls /sys/class/net";
    (0..2).for_each(|profile| assert_eq!(site.exec(profile, look).said().out, "tmpfs\neth0\nlo\n"));
    let [one, two] = &containers(&site)[..] else { panic!("each profile has its own") };
    let networks = [one, two].map(|own| {
        own["NetworkSettings"]["Networks"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    });
    assert!(
        networks[0] != networks[1]
            && networks.iter().all(|own| own.len() == 1 && own[0].starts_with("keyfold-"))
    );
    let limits = &one["HostConfig"];
    assert_eq!(
        (&limits["Memory"], &limits["PidsLimit"], &one["Mounts"]),
        (&json!(4_u64 << 30), &json!(528), &json!([]))
    );
    let kept = format!(
        "for id in $(docker ps -aq {OURS}); do docker inspect $id; docker export $id; docker logs $id; done 2>&1 | grep -acE '{KEY}|{FILE_SECRET}'"
    );
    assert_eq!(site.gateway.scratch.shell(&kept).out, "0\n");

    change_policy(&site, &policy(""));
    assert_eq!(
        site.output(
            "ls /sys/class/net; touch /x 2>/dev/null || echo read-only; touch ~/a b /tmp/c"
        ),
        "lo\nread-only\n"
    );
}

#[test]
fn a_session_keeps_its_container_and_its_unchanged_files() {
    let site = site("");
    let scratch = &site.gateway.scratch;
    let declared: String = (0..100).map(|n| format!("[[files]]\npath = 'f{n}'\n")).collect();
    (0..100).for_each(|n| {
        scratch.write(&format!("home/profiles/acme/files/f{n}"), format!("fake-content-{n}"))
    });
    change_policy(&site, &(policy("") + &declared + "[limits]\nsessions = 2"));
    // A file that has just been sent has an old time, and a copy from the container's cache a new one.
    let look = |session| {
        let out = site
            .run(&["--session", session], "hostname; find $KEYFOLD_FILES -type f -mtime +9", "")
            .ok();
        (out.lines().next().unwrap().to_owned(), out.lines().count() - 1)
    };
    let (first, sent) = look("s");
    assert_eq!((sent, look("s")), (101, (first.clone(), 0)));
    scratch.write("home/profiles/acme/files/f7", "fake-content-changed");
    assert_eq!(look("s"), (first.clone(), 1));

    assert_ne!(look("t").0, first);
    look("u");
    assert_eq!(containers(&site).len(), 2);
    site.run(&[], "true", "").ok();
    assert_eq!(scratch.json(&["sandbox", "list"]).as_array().unwrap().len(), 2);
    scratch.keyfold(&["profile", "suspend", "acme"]).ok();
    assert_eq!(site.leftovers(), "");
}

#[test]
fn an_idle_container_ends_by_itself_and_its_session_goes_on() {
    let site = site("idle_s = 1");
    site.run(&["--session", "s"], "touch note", "").ok();
    eventually(|| site.leftovers().is_empty());
    assert_eq!(site.run(&["--session", "s"], "ls", "").ok(), "");
}

#[test]
fn the_guard_is_lifted_only_with_no_writable_mount() {
    let site = site("");
    let (shared, clean) = (site.gateway.scratch.path("shared"), "mkdir -p gone; rm -r gone");
    site.gateway.scratch.write("shared/note", "shown");
    change_policy(&site, &policy(&format!("read = [{shared:?}]")));
    assert_eq!(
        site.output(&format!(
            "{clean}; cat {0}/note; touch {0}/x 2>/dev/null; true",
            shared.display()
        )),
        "shown"
    );
    assert!(!shared.join("x").exists());
    change_policy(&site, &policy(&format!("write = [{shared:?}]")));
    site.run(&[], clean, "").fails(126, &["recursive-delete"]);
    site.run(&[], &format!("touch {}/x", shared.display()), "").ok();
    assert!(shared.join("x").exists());
}

#[test]
fn what_a_killed_keyfold_left_is_removed() {
    let mut site = site("network = true");
    let naps = [(); 3].map(|()| nap());
    let run = |options: &[&str], nap| {
        site.gateway
            .scratch
            .command(&[&["run", "-p", "acme", "-c", nap], options].concat())
            .spawn()
            .unwrap()
    };
    let (children, reply) =
        ([run(&[], &naps[0]), run(&["--session", "s"], &naps[1])], site.exec(0, &naps[2]));
    site.exec(1, "true").said().ok();
    eventually(|| naps.iter().all(|nap| count_running(nap) == 1));
    assert_eq!(
        site.gateway.scratch.json(&["sandbox", "clean"]),
        json!({"removed": [], "failed": []})
    );

    children.into_iter().for_each(|mut child| _ = child.kill().and_then(|()| child.wait()));
    eventually(|| count_running(&naps[0]) == 0);
    site.gateway.signal(Signal::KILL);
    site.site.gateway.child.wait().unwrap();
    drop(reply);
    // With its record lost, only its label can lead to it.
    site.gateway.scratch.shell("rm $(grep -l globex home/state/sandboxes/*.json)").ok();
    eventually(|| containers(&site).len() == 3);
    let mut restart = Scratch::new().command(&["--home"]);
    restart.arg(site.gateway.scratch.path("home")).current_dir("/");
    let _restarted = Gateway::start(Scratch::new(), restart);
    eventually(|| site.leftovers().is_empty());
    assert!(naps.iter().all(|nap| count_running(nap) == 0));
}

#[test]
fn a_missing_image_or_shell_stops_the_command() {
    let site = site("");
    change_policy(&site, &policy("").replace(IMAGE, "keyfold-test:none"));
    site.run(&["--session", "s"], "true", "").fails(125, &["No such image", "docker pull"]);
    site.exec(0, "true").said().ends("denied", "No such image");
    site.gateway.scratch.shell("docker image inspect keyfold-test:empty || tar -c -T /dev/null | docker import - keyfold-test:empty");
    change_policy(&site, &policy("").replace(IMAGE, "keyfold-test:empty"));
    site.run(&[], "true", "").fails(125, &["\"sh\"", "not found"]);
}

/// Offers the engine on loopback, to a client that has this certificate too.
async fn proxy(own: rcgen::CertifiedKey<rcgen::KeyPair>) -> u16 {
    let (mut roots, provider) = (RootCertStore::empty(), Arc::new(aws_lc_rs::default_provider()));
    roots.add(own.cert.der().clone()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config.with_client_cert_verifier(clients).with_single_cert(
        vec![own.cert.der().clone()],
        own.signing_key.serialize_der().try_into().unwrap(),
    );
    let (tls, listener) = (
        TlsAcceptor::from(Arc::new(config.unwrap())),
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let port = listener.local_addr().unwrap().port();
    keyfold_broker::spawn(async move {
        loop {
            let client = tls.accept(listener.accept().await.unwrap().0);
            keyfold_broker::spawn(async {
                let mut engine = tokio::net::UnixStream::connect("/var/run/docker.sock").await?;
                tokio::io::copy_bidirectional(&mut client.await?, &mut engine).await
            });
        }
    });
    port
}

#[test]
fn a_daemon_elsewhere_is_reached_by_tls() {
    let site = site("");
    let scratch = &site.gateway.scratch;
    let certify = |folder: &str| {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        ["ca.pem", "cert.pem"]
            .into_iter()
            .for_each(|name| scratch.write(&format!("{folder}/{name}"), made.cert.pem()));
        scratch.write(&format!("{folder}/key.pem"), made.signing_key.serialize_pem());
        made
    };
    certify("stranger");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let port = runtime.block_on(proxy(certify("tls")));
    let trust = |folder| {
        change_policy(
            &site,
            &policy(&format!("host = 'tcp://localhost:{port}'\ntls = '~/{folder}'")),
        )
    };
    trust("stranger");
    site.run(&[], "true", "").fails(125, &["cannot reach the Docker daemon", "certificate"]);
    trust("tls");
    assert_eq!(site.run(&[], "cat; wc -c < $KEY_FILE", "bytes ").ok(), "bytes 63\n");
}

#[test]
fn a_killed_run_does_not_end_the_others_of_its_session() {
    let (site, naps) = (site(""), [nap(), nap()]);
    let [mut killed, mut other] = naps.each_ref().map(|nap| {
        let child = site
            .gateway
            .scratch
            .command(&["run", "-p", "acme", "--session", "s", "-c", &format!("touch note; {nap}")])
            .spawn()
            .unwrap();
        eventually(|| count_running(nap) == 1);
        child
    });
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_eq!(
        (&*site.run(&["--session", "s"], "ls", "").ok(), count_running(&naps[1])),
        ("note\n", 1)
    );
    other.kill().and_then(|()| other.wait()).unwrap();
    assert_eq!((&*site.run(&["--session", "s"], "ls", "").ok(), count_running(&naps[0])), ("", 0));
}

#[test]
fn a_silent_daemon_does_not_outlast_the_time_out() {
    let site = site("");
    let socket = site.gateway.scratch.path("silent.sock");
    let _silent = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    change_policy(&site, &policy(&format!("host = 'unix://{}'", socket.display())));
    site.run(&["--timeout", "1"], "true", "").fails(125, &["did not start in its time"]);
}

#[test]
fn under_the_gateway_the_proxy_is_the_only_way_out() {
    let (site, url) = (site(""), crate::server::serve(|_, _| ("200 OK".into(), "served".into())));
    let ask =
        format!("ls /sys/class/net; wget -qO- {url} 2>&1; touch /run/keyfold-outlet/ways/x 2>&1");
    let said = site.exec(0, &ask).said().out;
    assert!(
        said.starts_with("lo\n") && said.contains("private-address") && said.contains("Read-only"),
        "{said}"
    );
    change_policy(&site, &policy("[egress]\nallow_private = true"));
    let both = [0, 1].map(|_| site.exec(0, &format!("sleep 1; wget -qO- {url}")));
    assert_eq!(both.map(|one| one.said().ok()), ["served"; 2]);
    assert!(site.exec(0, &format!("wget -Y off -qO- {url}")).said().err.contains("refused"));
    change_policy(&site, &policy("network = false"));
    assert_eq!(site.exec(0, "echo ${http_proxy-none}; ls /run").said().ok(), "none\nkeyfold\n");
}
