//! Which addresses are served, and TLS.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use rustix::process::Signal;
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, crypto::aws_lc_rs,
    pki_types::CertificateDer,
};

use super::harness::Gateway;
use crate::support::{Scratch, eventually};

const TLS: &str = "[gateway.tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'";

fn certify(scratch: &Scratch) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    scratch.write("home/cert.pem", made.cert.pem().replace('\n', "\r\n"));
    scratch.write("home/key.pem", made.signing_key.serialize_pem());
    made.cert.der().clone()
}

fn is_healthy(gateway: &Gateway, trusted: &CertificateDer<'static>) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let config = Arc::new(config.unwrap().with_root_certificates(roots).with_no_client_auth());
    let mut stream = StreamOwned::new(
        ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap(),
        gateway.connect(),
    );
    let (sent, mut answer) =
        (stream.write_all(b"GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n"), String::new());
    sent.and_then(|()| stream.read_to_string(&mut answer)).is_ok() && answer.contains("\"ok\"")
}

#[test]
fn tls_is_served_and_a_new_certificate_is_taken_on_sighup() {
    let scratch = Scratch::new();
    scratch.write("home/keyfold.toml", TLS);
    let old = certify(&scratch);
    let gateway = Gateway::on(scratch);
    gateway.scratch.write("home/key.pem", "fake, and no key");
    gateway.signal(Signal::HUP);
    eventually(|| gateway.scratch.read("log").contains("kept the old"));
    let new = certify(&gateway.scratch);
    assert!(is_healthy(&gateway, &old) && !is_healthy(&gateway, &new));
    gateway.signal(Signal::HUP);
    eventually(|| is_healthy(&gateway, &new));
}

#[test]
fn settings_that_are_not_safe_or_do_not_work_stop_it_starting() {
    let scratch = Scratch::new();
    let serve = |settings: &str, address| {
        scratch.write("home/keyfold.toml", settings);
        scratch.keyfold(&["serve", "--listen", address])
    };
    serve("", "0.0.0.0:0").fails(1, &["not a loopback address", "behind_proxy"]);
    serve("", "[::]:0").fails(1, &["not a loopback address"]);
    serve(TLS, "127.0.0.1:0").fails(1, &["cert.pem"]);
    certify(&scratch);
    scratch.write("home/key.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    serve(TLS, "127.0.0.1:0").fails(1, &["key.pem"]);
    scratch.write("home/hook.key", "fake");
    let webhook = "[gateway.webhook]\nurl = 'https://hooks.example.com'\nsecret_file = 'hook.key'";
    serve(webhook, "127.0.0.1:0").fails(1, &["no signing secret"]);
    serve(&format!("[gateway]\nbehind_proxy = true\n{webhook}"), "127.0.0.1:0")
        .fails(1, &["public_url"]);
    serve("[limits]\ncomands = 1", "127.0.0.1:0").fails(1, &["`commands`"]);
    serve("[sandbox]\ncgroups = ['/dev']", "127.0.0.1:0").fails(1, &["cgroup /dev"]);
}
