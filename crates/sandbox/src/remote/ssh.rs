//! An account, through the system's OpenSSH. A profile's commands share one connection.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    net::ToSocketAddrs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use keyfold_core::process_env;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::{sleep, timeout},
};
use tokio_util::io::ReaderStream;

use super::{
    Channel, Ledger, Record, Remote,
    ledger::{Hold, Turn},
    outlet::Way,
    protocol,
};
use crate::Outlet;

/// These overrule the user's own settings: nothing is trusted unseen, asked, or lent to the far end.
const OPTIONS: [&str; 12] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=15",
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "NoHostAuthenticationForLocalhost=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveInterval=15",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
];
const FORWARDING: Duration = Duration::from_secs(15);
const CLOSING: Duration = Duration::from_secs(3);

/// Where to log in. What is not given comes from OpenSSH's own settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    /// A name, an address or an alias.
    pub host: String,
    /// Its port.
    pub port: Option<u16>,
    /// The user there.
    pub user: Option<String>,
    /// The only key to offer.
    pub identity_file: Option<PathBuf>,
    /// The only file of host keys to trust.
    pub known_hosts: Option<PathBuf>,
}

/// What tells one account from another, however its host is spelt.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    user: String,
    /// Its host's name and addresses with the port, and its keys.
    marks: BTreeSet<String>,
}

pub(super) struct Link {
    child: Child,
    ledger: Ledger,
    hold: Hold,
    /// The port that is forwarded for its command, as OpenSSH was told it.
    forwarded: Option<String>,
}

/// One of OpenSSH's programs, with none of keyfold's secrets in its environment.
fn program(name: &str) -> std::process::Command {
    let mut command = std::process::Command::new(name);
    let passed = ["HOME", "PATH", "SSH_AUTH_SOCK"]
        .into_iter()
        .filter_map(|name| Some((name, process_env::var(name)?)));
    command.env_clear().envs(passed);
    command
}

/// An option whose value is a path, which OpenSSH would otherwise split and expand.
fn path_option(name: &str, path: &Path) -> OsString {
    let path = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("-o{name}=\"{path}\"").into()
}

impl Account {
    fn command(&self) -> std::process::Command {
        let mut ssh = program("ssh");
        ssh.args(["-T", "-oLogLevel=ERROR"]).args(OPTIONS.map(|option| format!("-o{option}")));
        ssh.args(self.port.map(|port| format!("-p{port}")))
            .args(self.user.iter().flat_map(|user| ["-l", user]));
        if let Some(key) = &self.identity_file {
            ssh.arg(path_option("IdentityFile", key)).arg("-oIdentitiesOnly=yes");
        }
        if let Some(hosts) = &self.known_hosts {
            ssh.arg(path_option("UserKnownHostsFile", hosts))
                .arg("-oGlobalKnownHostsFile=/dev/null");
        }
        ssh
    }

    /// Asks OpenSSH and the resolver who it is. It blocks, and connects to nothing.
    ///
    /// # Errors
    ///
    /// If OpenSSH cannot be run, or does not accept the settings.
    pub fn identity(&self) -> io::Result<Identity> {
        let output = self.command().args(["-G", "--", &self.host]).stdin(Stdio::null()).output()?;
        if !output.status.success() {
            return Err(io::Error::other(
                String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            ));
        }
        let settings = String::from_utf8_lossy(&output.stdout);
        let setting = |name: &str| {
            settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
        };
        let (host, port) =
            (setting("hostname").unwrap_or(&self.host), setting("port").unwrap_or("22"));
        let addresses = (host, 0)
            .to_socket_addrs()
            .into_iter()
            .flatten()
            .map(|address| address.ip().to_canonical());
        let names =
            addresses.map(|ip| if ip.is_loopback() { "localhost".into() } else { ip.to_string() });
        let mut marks: BTreeSet<_> =
            names.chain([host.to_lowercase()]).map(|name| format!("{name} {port}")).collect();

        let known_as = if port == "22" { host.into() } else { format!("[{host}]:{port}") };
        let usual = ["userknownhostsfile", "globalknownhostsfile"]
            .into_iter()
            .filter_map(setting)
            .flat_map(str::split_whitespace);
        for file in self
            .known_hosts
            .clone()
            .map_or_else(|| usual.map(PathBuf::from).collect(), |own| vec![own])
        {
            let found = program("ssh-keygen")
                .args(["-F", setting("hostkeyalias").unwrap_or(&known_as), "-f"])
                .arg(file)
                .output()?;
            let lines = String::from_utf8_lossy(&found.stdout);
            // An authority's key is that of many hosts.
            let own = lines.lines().filter(|line| !line.starts_with(['#', '@']));
            marks.extend(own.filter_map(|line| line.split_whitespace().nth(2)).map(Into::into));
        }
        Ok(Identity { user: setting("user").unwrap_or_default().into(), marks })
    }
}

impl Identity {
    /// Whether both may be one account.
    pub fn meets(&self, other: &Self) -> bool {
        self.user == other.user && !self.marks.is_disjoint(&other.marks)
    }
}

/// The socket's path is relative, since an absolute one may be too long.
fn through(ssh: std::process::Command, ledger: &Ledger, record: &Record) -> Command {
    let mut ssh = Command::from(ssh);
    ssh.current_dir(&ledger.folder)
        .arg(format!("-oControlPath={}.ssh", record.key))
        .process_group(0)
        .kill_on_drop(true);
    ssh
}

pub(super) async fn open(remote: &Remote, account: &Account) -> Result<(Channel, Link), String> {
    connect(remote, account).await.map_err(|error| format!("cannot run ssh: {error}"))
}

async fn connect(remote: &Remote, account: &Account) -> io::Result<(Channel, Link)> {
    let (ledger, idle_s) = (&remote.ledger, remote.idle.as_secs().max(1));
    // A change of whom to trust or to log in as must not find the old connection.
    let stamp = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let stamps: Vec<_> =
        [&account.identity_file, &account.known_hosts].into_iter().flatten().map(stamp).collect();
    let user = account.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
    let (terms, place) = (
        format!("{account:?} {stamps:?} {idle_s}"),
        format!("the connection to {user}{}", account.host),
    );
    let hold = ledger.hold(remote, &terms, place, None, idle_s).await?;
    let mut turn = first_or_later(ledger, &hold.record).await?;

    let mut ssh = through(account.command(), ledger, &hold.record);
    ssh.args(["-oControlMaster=auto", &format!("-oControlPersist={idle_s}"), "--", &account.host]);
    ssh.arg(format!("exec sh -c '{}'", protocol::LOOP));
    let mut child =
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let piped = || io::Error::other("it has no pipes");
    let (mut input, out, err) = (
        child.stdin.take().ok_or_else(piped)?,
        child.stdout.take().ok_or_else(piped)?,
        child.stderr.take().ok_or_else(piped)?,
    );

    let session = remote.session_or_new()?;
    let folder =
        format!("keyfold.{}", crate::digest([hold.record.key.as_bytes(), session.as_bytes()]));
    // If ssh has ended already, its errors say why.
    let _ = input.write_all(&protocol::load([&folder, &remote.keeping().to_string(), ""])).await;
    let (out, err) =
        (ReaderStream::with_capacity(out, 64 << 10), ReaderStream::with_capacity(err, 64 << 10));

    // Once anything has come from the far end, the connection is there for others too.
    let out = out.map_ok(move |bytes| (turn.take(), (0, bytes)).1);
    let output = stream::select(out, err.map_ok(|bytes| (1, bytes))).boxed();
    Ok((
        Channel { input: Box::pin(input), output },
        Link { child, ledger: ledger.clone(), hold, forwarded: None },
    ))
}

/// Waits until there is a connection to share, or it is our turn to make it.
async fn first_or_later(ledger: &Ledger, record: &Record) -> io::Result<Option<Turn>> {
    while !ledger.folder.join(format!("{}.ssh", record.key)).exists() {
        match ledger.turn(record)? {
            None => sleep(Duration::from_millis(10)).await,
            turn => return Ok(turn),
        }
    }
    Ok(None)
}

impl Link {
    /// Has a port on the far end's loopback lead to `outlet`.
    pub(super) async fn forward(&mut self, job: &str, outlet: Outlet) -> io::Result<Way> {
        let (ledger, record) = (&self.ledger, &self.hold.record);
        let mut way = Way::new(&ledger.ways(record), job, outlet, false)?;
        let forwarded = self.forwarded.insert(format!("127.0.0.1:0:./{}.ways/{job}", record.key));
        let said = control(ledger, record, &["forward", "-R", forwarded], FORWARDING).await?;
        let port: u16 = String::from_utf8_lossy(&said).trim().parse().map_err(|_| {
            io::Error::other(
                "its server forwards no port\nhint: allow the account remote forwarding, or set placeholders = false under [egress]",
            )
        })?;
        way.script = format!("k_port={port}");
        Ok(way)
    }

    /// With its input closed the agent ends, and first removes a folder that is not kept.
    pub(super) async fn close(mut self) {
        if let Some(forwarded) = &self.forwarded {
            // One that stays leads nowhere, and goes with the connection.
            let _ = control(&self.ledger, &self.hold.record, &["cancel", "-R", forwarded], CLOSING)
                .await;
        }
        let _ = timeout(CLOSING, self.child.wait()).await;
    }
}

/// Ends a shared connection. The far end then removes the folders that were kept for it.
pub(super) async fn disconnect(ledger: &Ledger, record: &Record) -> Result<(), String> {
    // It fails if there is none, which is as good.
    let ended = control(ledger, record, &["exit"], CLOSING).await;
    ended.map(drop).map_err(|error| format!("cannot run ssh: {error}"))
}

/// Gives a shared connection an order, and returns what was printed.
async fn control(
    ledger: &Ledger,
    record: &Record,
    order: &[&str],
    limit: Duration,
) -> io::Result<Vec<u8>> {
    let mut ssh = through(program("ssh"), ledger, record);
    let ended = ssh.args(["-F", "none", "-O"]).args(order).arg("any").stdin(Stdio::null()).output();
    Ok(timeout(limit, ended).await.map_err(|_| io::Error::other("it did not answer"))??.stdout)
}
