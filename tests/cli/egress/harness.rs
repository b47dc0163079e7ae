//! A server that says exactly what a test tells it to, and a client in a command's place.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Child,
    sync::{Arc, LazyLock, Mutex},
};

use base64::prelude::*;
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};

use crate::{
    stores::POLICY,
    support::{PATIENCE, Ran, Scratch, collect, read_until},
};

pub(super) const REAL: &str = "sk-proj-fake0Real1Key2Of3The4Tests5abcdefGHIJKL";

pub(super) trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

pub(super) type Wire = BufReader<Box<dyn Duplex>>;

/// A request or a reply. Its head is as it was sent.
#[derive(Clone, Debug, Default)]
pub(super) struct Message {
    pub(super) head: String,
    pub(super) body: Vec<u8>,
    pub(super) is_broken: bool,
}

pub(super) struct Server {
    /// `https://127.0.0.1:PORT`, or `http://`.
    pub(super) url: String,
    seen: Arc<Mutex<Vec<Message>>>,
}

/// A proxy's address and password, and whom to trust.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) address: String,
    pub(super) password: String,
    pub(super) roots: String,
}

/// A command that waits under `keyfold run`, while the test uses what it was given.
pub(super) struct Inside {
    child: Child,
    pub(super) env: HashMap<String, String>,
    pub(super) client: Client,
}

/// The servers' certificate in PEM, and their settings.
static IDENTITY: LazyLock<(String, Arc<ServerConfig>)> = LazyLock::new(|| {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key.into());
    (own.cert.pem(), config.unwrap().into())
});

impl Message {
    pub(super) fn head_of(wire: &mut Wire) -> Option<Self> {
        let mut head = String::new();
        while wire.read_line(&mut head).ok()? > 2 {}
        (!head.is_empty()).then(|| Self { head, ..Self::default() })
    }

    pub(super) fn read(wire: &mut Wire) -> Option<Self> {
        let mut message = Self::head_of(wire)?;
        message.is_broken = message.fill(wire).is_err();
        Some(message)
    }

    fn fill(&mut self, wire: &mut Wire) -> io::Result<()> {
        let is_chunked = self.header("transfer-encoding") == "chunked";
        let mut len = self.header("content-length").parse().unwrap_or(0);
        loop {
            if wire.by_ref().take(len).read_to_end(&mut self.body)? as u64 != len {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut line = String::new();
            while is_chunked && line.trim().is_empty() && wire.read_line(&mut line)? > 0 {}
            len = if is_chunked {
                u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?
            } else {
                0
            };
            if len == 0 {
                // Trailers go with the head.
                while is_chunked && wire.read_line(&mut self.head)? > 2 {}
                return Ok(());
            }
        }
    }

    pub(super) fn header(&self, name: &str) -> &str {
        let mut pairs = self.head.lines().filter_map(|line| line.split_once(": "));
        pairs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// A request's target, or a reply's status.
    pub(super) fn word(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub(super) fn whole(&self) -> String {
        format!("{}{}", self.head, self.text())
    }

    /// The body of a whole reply with this status, which must not hold the key.
    #[track_caller]
    pub(super) fn is(&self, status: &str) -> String {
        assert!(
            self.word() == status && !self.is_broken && !self.whole().contains(&REAL[8..]),
            "{}",
            self.whole()
        );
        self.text()
    }
}

/// Writes a whole reply. `head` is a status, with any more headers.
pub(super) fn say(wire: &mut Wire, head: &str, body: impl AsRef<[u8]>) -> bool {
    send(
        wire,
        [
            format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.as_ref().len())
                .as_bytes(),
            body.as_ref(),
        ]
        .concat(),
    )
}

pub(super) fn send(wire: &mut Wire, bytes: impl AsRef<[u8]>) -> bool {
    wire.get_mut().write_all(bytes.as_ref()).and_then(|()| wire.get_mut().flush()).is_ok()
}

pub(super) fn chunk(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat()
}

impl Server {
    /// `answer` returns whether the connection stays.
    pub(super) fn new(
        scheme: &str,
        answer: impl Fn(&Message, &mut Wire) -> bool + Send + Sync + 'static,
    ) -> Self {
        let (listener, seen) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (shared, is_secure) = (Arc::new((answer, seen.clone())), scheme == "https");
        keyfold_broker::spawn_thread(move || {
            for socket in listener.incoming().map(Result::unwrap) {
                let shared = shared.clone();
                socket.set_nodelay(true).unwrap();
                keyfold_broker::spawn_thread(move || {
                    let mut wire: Wire = BufReader::new(match is_secure {
                        true => Box::new(StreamOwned::new(
                            ServerConnection::new(IDENTITY.1.clone()).unwrap(),
                            socket,
                        )),
                        false => Box::new(socket),
                    });
                    while let Some(request) = Message::read(&mut wire) {
                        shared.1.lock().unwrap().push(request.clone());
                        if !shared.0(&request, &mut wire) {
                            break;
                        }
                    }
                });
            }
        });
        Self { url, seen }
    }

    /// It sends each request back as its body.
    pub(super) fn echo(scheme: &str) -> Self {
        Self::new(scheme, |request, wire| say(wire, "200 OK", request.whole()))
    }

    /// The requests since this was last called.
    pub(super) fn seen(&self) -> Vec<Message> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    pub(super) fn authority(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// A home in which `API_KEY` is bound to it. `more` goes after that.
    pub(super) fn bound(&self, more: &str) -> Scratch {
        let scratch = trusting();
        scratch.write(
            "home/profiles/acme/.env",
            format!("API_KEY={REAL}\nDB_PASSWORD=fake-db-password\n"),
        );
        scratch.write(
            POLICY,
            format!(
                "[egress]\nallow_private = true\n[egress.hosts]\nAPI_KEY = ['{}']\n{more}",
                self.url
            ),
        );
        scratch
    }
}

/// A home with the servers' certificate in `roots.pem`.
pub(super) fn trusting() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("roots.pem", &IDENTITY.0);
    scratch
}

impl Client {
    fn open(&self) -> Wire {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.set_nodelay(true)).unwrap();
        BufReader::new(Box::new(socket))
    }

    fn pass(&self) -> String {
        format!(
            "proxy-authorization: Basic {}\r\n",
            BASE64_STANDARD.encode(format!("user:{}", self.password))
        )
    }

    pub(super) fn connect(&self, authority: &str) -> Result<Wire, Message> {
        let mut wire = self.open();
        send(&mut wire, format!("CONNECT {authority} HTTP/1.1\r\n{}\r\n", self.pass()));
        let reply = Message::read(&mut wire).unwrap();
        if reply.word() == "200" { Ok(wire) } else { Err(reply) }
    }

    pub(super) fn secure(&self, tunnel: Wire) -> Wire {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(self.roots.as_bytes()).flatten(),
        );
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let tls = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
        BufReader::new(Box::new(StreamOwned::new(tls, tunnel.into_inner())))
    }

    /// Sends a head, as a client that was given this proxy would. `headers` are lines.
    pub(super) fn begin(&self, method: &str, url: &str, headers: &str) -> Result<Wire, Message> {
        let (scheme, rest) = url.split_once("://").unwrap();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (mut wire, start) = match scheme {
            "https" => (self.secure(self.connect(authority)?), format!("/{path} HTTP/1.1\r\n")),
            _ => {
                (self.open(), format!("{scheme}://{authority}/{path} HTTP/1.1\r\n{}", self.pass()))
            }
        };
        let host = (!headers.contains("host:")).then(|| format!("host: {authority}"));
        let lines: String =
            headers.lines().chain(host.as_deref()).map(|line| format!("{line}\r\n")).collect();
        send(&mut wire, format!("{method} {start}{lines}\r\n"));
        Ok(wire)
    }

    pub(super) fn post(&self, url: &str, headers: &str, body: impl AsRef<[u8]>) -> Message {
        let length = format!("content-length: {}\n{headers}", body.as_ref().len());
        let begun =
            self.begin("POST", url, if headers.contains("chunked") { headers } else { &length });
        begun.map_or_else(
            |refusal| refusal,
            |mut wire| (send(&mut wire, body), Message::read(&mut wire).unwrap()).1,
        )
    }

    pub(super) fn get(&self, url: &str, headers: &str) -> Message {
        self.begin("GET", url, headers)
            .map_or_else(|refusal| refusal, |mut wire| Message::read(&mut wire).unwrap())
    }
}

impl Inside {
    pub(super) fn new(scratch: &Scratch, options: &[&str]) -> Self {
        let script = "env -0 > given; echo ready; read -r status; exit $status";
        let mut run = scratch.command(&[&["run", "-c", script], options].concat());
        run.envs([
            ("KEYFOLD_PROFILE", "acme"),
            ("SSL_CERT_FILE", "roots.pem"),
            ("no_proxy", "*"),
            ("ALL_PROXY", "socks5://fake"),
        ]);
        let mut child = run.env("FROM_OUTSIDE", "fake-inherited-key").spawn().unwrap();
        read_until(child.stdout.as_mut().unwrap(), "ready\n");
        let given = scratch.read("given");
        let pairs = given.split('\0').filter_map(|pair| pair.split_once('='));
        let env: HashMap<String, String> =
            pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let (password, address) =
            env["HTTPS_PROXY"].strip_prefix("http://keyfold:").unwrap().split_once('@').unwrap();
        let client = Client {
            address: address.into(),
            password: password.into(),
            roots: scratch.read(&env["SSL_CERT_FILE"]),
        };
        Self { child, env, client }
    }

    /// The header with the placeholder of this variable.
    pub(super) fn bearer(&self, name: &str) -> String {
        format!("authorization: Bearer {}", self.env[name])
    }

    /// Has the command exit with 1, after which `run` says what the proxy refused.
    pub(super) fn fail(mut self) -> Ran {
        self.child.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
        collect(self.child)
    }
}
