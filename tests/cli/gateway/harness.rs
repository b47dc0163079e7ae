//! A running gateway, and a client that hides nothing of HTTP.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Scratch, read_until};

/// It needs an approval, and does no harm in an empty workspace.
pub(crate) const ASKS: &str = "echo ran; test -e .git && git reset --hard";

pub(crate) struct Gateway {
    pub(crate) child: Child,
    pub(crate) address: String,
    pub(crate) scratch: Scratch,
}

/// An answer whose head has been read. Dropping it closes the connection.
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: BufReader<Body>,
}

pub(crate) struct Body {
    pub(crate) socket: BufReader<TcpStream>,
    is_chunked: bool,
    left: usize,
}

/// All that a command said.
#[derive(Debug, Default)]
pub(crate) struct Said {
    pub(crate) out: String,
    pub(crate) err: String,
    pub(crate) last: Value,
}

impl Gateway {
    /// With this `keyfold.toml`.
    pub(crate) fn new(settings: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("home/keyfold.toml", settings);
        Self::on(scratch)
    }

    pub(crate) fn on(scratch: Scratch) -> Self {
        let command = scratch.command(&[]);
        Self::start(scratch, command)
    }

    /// `keyfold` is that program, or one that ends in it.
    pub(crate) fn start(scratch: Scratch, mut keyfold: Command) -> Self {
        keyfold
            .args(["serve", "--listen", "127.0.0.1:0"])
            .stderr(File::create(scratch.path("log")).unwrap());
        let mut child = keyfold.env("GATEWAY_ONLY", "fake-of-the-gateway").spawn().unwrap();
        let line = read_until(child.stdout.as_mut().unwrap(), "\n");
        assert!(line.starts_with("listening on http"), "{line}");
        Self { child, address: line.trim().split_once("://").unwrap().1.into(), scratch }
    }

    /// With an empty name, the operator's.
    pub(crate) fn token(&self, profile: &str, role: &str) -> String {
        let args = ["token", "create", "--role", role, "-p", profile];
        self.scratch.keyfold(&args[..if profile.is_empty() { 4 } else { 6 }]).ok().trim().into()
    }

    /// Makes a profile with this policy, and returns a service's token for it.
    pub(crate) fn tenant(&self, name: &str, policy: &str) -> String {
        self.scratch.write(&format!("home/profiles/{name}/profile.toml"), policy);
        self.token(name, "service")
    }

    pub(crate) fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// Sends a head. `call` is a method and a path, and `framing` says how long the body is.
    pub(crate) fn begin(&self, token: &str, call: &str, framing: &str) -> TcpStream {
        let mut socket = self.connect();
        let head = format!(
            "{call} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n{framing}\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).unwrap();
        socket
    }

    /// Sends the whole body before it reads, as many clients do.
    pub(crate) fn call(&self, token: &str, call: &str, body: impl AsRef<[u8]>) -> Reply {
        let mut socket =
            self.begin(token, call, &format!("content-length: {}", body.as_ref().len()));
        socket.write_all(body.as_ref()).unwrap();
        Reply::read(socket)
    }

    pub(crate) fn get(&self, token: &str, path: &str) -> Reply {
        self.call(token, &format!("GET {path}"), "")
    }

    pub(crate) fn post(&self, token: &str, path: &str, body: Value) -> Reply {
        self.call(token, &format!("POST {path}"), body.to_string())
    }

    pub(crate) fn begin_exec(&self, token: &str, command: &str) -> Reply {
        self.post(token, "/v1/exec", json!({"command": command}))
    }

    pub(crate) fn exec(&self, token: &str, command: &str) -> Said {
        self.begin_exec(token, command).said()
    }

    pub(crate) fn redact(&self, token: &str, text: &str) -> String {
        self.call(token, "POST /v1/redact", text).text()
    }

    /// Makes a call that must be confirmed.
    pub(crate) fn confirmed(&self, token: &str, call: &str) -> Reply {
        let asked = self.call(token, call, "").problem(428);
        self.call(token, &format!("{call}?confirm={}", asked["confirm"].as_str().unwrap()), "")
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The profile's records with this action.
    pub(crate) fn audit(&self, profile: &str, action: &str) -> Vec<Value> {
        let all = self.scratch.json(&["audit", "-p", profile]);
        all.as_array()
            .unwrap()
            .iter()
            .filter(|record| record["action"] == action)
            .cloned()
            .collect()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A `sleep` that no other test has, to be found among the machine's processes.
pub(crate) fn nap() -> String {
    format!("sleep 600.{}", fastrand::u64(..))
}

pub(crate) fn count_running(command: &str) -> usize {
    let wanted = command.replace(' ', "\0") + "\0";
    let all = fs::read_dir("/proc").unwrap().flatten();
    all.filter(|one| {
        fs::read(one.path().join("cmdline")).is_ok_and(|line| line == wanted.as_bytes())
    })
    .count()
}

impl Reply {
    pub(crate) fn read(socket: TcpStream) -> Self {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let (is_chunked, left) =
            (head.contains("chunked"), length.map_or(0, |text| text.parse().unwrap()));
        Self {
            status: head[9..12].parse().unwrap(),
            head,
            body: BufReader::new(Body { socket, is_chunked, left }),
        }
    }

    #[track_caller]
    pub(crate) fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        assert!(self.status < 300, "{}{text}", self.head);
        text
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub(crate) fn problem(mut self, status: u16) -> Value {
        assert!(
            self.status == status && self.head.contains("application/problem+json"),
            "{}",
            self.head
        );
        assert!(status != 429 || self.head.contains("retry-after: "), "{}", self.head);
        self.status = 200;
        let problem = self.json();
        assert!(problem["status"] == status && !problem.to_string().contains("fake"), "{problem}");
        problem
    }

    #[track_caller]
    pub(crate) fn event(&mut self) -> Value {
        let mut line = String::new();
        self.body.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    pub(crate) fn said(self) -> Said {
        let mut said = Said::default();
        for event in self.text().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            match event["event"].as_str().unwrap() {
                "stdout" => said.out += event["text"].as_str().unwrap(),
                "stderr" => said.err += event["text"].as_str().unwrap(),
                _ => {}
            }
            said.last = event;
        }
        said
    }
}

impl Said {
    /// The output of a command that must have succeeded with no complaint.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert!(
            self.last == json!({"event": "exit", "code": 0}) && self.err.is_empty(),
            "{self:?}"
        );
        self.out
    }

    #[track_caller]
    pub(crate) fn ends(&self, event: &str, reason: &str) {
        assert!(
            self.last["event"] == event && self.last["reason"].to_string().contains(reason),
            "{:?}",
            self.last
        );
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.is_chunked {
            let mut line = String::new();
            while line.trim().is_empty() && self.socket.read_line(&mut line)? > 0 {}
            self.left =
                usize::from_str_radix(line.trim(), 16).map_err(|_| io::ErrorKind::UnexpectedEof)?;
            self.is_chunked = self.left > 0;
        }
        let len = self.socket.by_ref().take(self.left as u64).read(buffer)?;
        if len == 0 && self.left > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.left -= len;
        Ok(len)
    }
}
