//! `state/gateways`: a Unix socket for each running gateway, by which the home's owner answers
//! approvals with no token. And the client for that, or for a gateway elsewhere.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::PathBuf,
};

use keyfold_broker::{
    Broker, Decision, Endpoint, Home, RandomId, Secret, StoreError, files, net::Request,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::UnixListener;

use crate::{GatewayError, Waiting, approvals::Queue};

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    held: File,
}

/// Removes its socket when dropped.
pub(crate) struct Socket(PathBuf);

impl Folder {
    fn of(home: &Home) -> PathBuf {
        home.state().join("gateways")
    }

    fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { held: File::open(&path)?, path })
    }

    /// A socket's address holds only about a hundred bytes, which a home's path may exceed.
    fn address(&self, name: &str) -> PathBuf {
        let short = PathBuf::from(format!("/proc/self/fd/{}", self.held.as_raw_fd()));
        if short.exists() { short } else { self.path.clone() }.join(name)
    }

    /// The sockets, each with whether a gateway listens on it.
    fn sockets(&self) -> Result<impl Iterator<Item = (PathBuf, bool)>, StoreError> {
        let names = files::list(&self.path)?.into_iter().filter(|name| name.ends_with(".sock"));
        Ok(names.map(|name| self.address(&name)).map(|address| {
            let refused = UnixStream::connect(&address)
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
            (address, !refused)
        }))
    }
}

impl Socket {
    pub(crate) fn bind(home: &Home) -> Result<(Self, UnixListener), GatewayError> {
        let (path, name) = (Folder::of(home), RandomId::new()?.to_string()[..16].to_owned());
        files::create_folder(&path)?;
        let failed = |source| GatewayError::Listen { address: path.display().to_string(), source };
        let folder = Folder::open(path.clone()).map_err(failed)?;
        rustix::fs::fchmod(&folder.held, rustix::fs::Mode::RWXU)
            .map_err(|error| failed(error.into()))?;
        for (left, _) in folder.sockets()?.filter(|(_, is_live)| !is_live) {
            // Another gateway that is starting may have removed it.
            let _ = fs::remove_file(left);
        }
        // It gets its name once it listens, so that no other takes it for a leftover.
        let listener = UnixListener::bind(folder.address(&name)).map_err(failed)?;
        let named = path.join(format!("{name}.sock"));
        fs::rename(path.join(name), &named).map_err(failed)?;
        Ok((Self(named), listener))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // The next gateway removes one that is left.
        let _ = fs::remove_file(&self.0);
    }
}

/// Lists and answers the approvals of running gateways.
#[derive(Debug)]
pub struct Client(Source);

#[derive(Debug)]
enum Source {
    Gateways(Way),
    Database(Box<Broker>, Queue),
}

#[derive(Debug)]
enum Way {
    Sockets(PathBuf),
    Url(Endpoint, Secret),
}

impl Client {
    /// For every gateway that runs on the broker's database, or else on its home.
    pub fn local(broker: Broker) -> Self {
        Self(match broker.database().cloned() {
            None => Source::Gateways(Way::Sockets(Folder::of(broker.home()))),
            database => Source::Database(broker.into(), Queue::new(database)),
        })
    }

    /// For the gateway at `url`, with an approver's token.
    pub fn remote(url: Endpoint, token: Secret) -> Self {
        Self(Source::Gateways(Way::Url(url, token)))
    }

    /// What waits, oldest first.
    ///
    /// # Errors
    ///
    /// If no gateway runs, or one does not answer.
    pub fn waiting(&self) -> Result<Vec<Waiting>, GatewayError> {
        let way = match &self.0 {
            Source::Gateways(way) => way,
            Source::Database(_, queue) => {
                return Ok(queue.find(|_| true)?.iter().map(|one| one.waiting.clone()).collect());
            }
        };
        let lists = way.ask::<Vec<Waiting>>(&["v1", "approvals"], None)?;
        let mut all = lists.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        all.sort_by(|a, b| a.created_at.cmp(&b.created_at));
        Ok(all)
    }

    /// Answers one.
    ///
    /// # Errors
    ///
    /// If it no longer waits, or that is not one of its choices.
    pub fn answer(&self, id: &str, decision: Decision) -> Result<(), GatewayError> {
        let way = match &self.0 {
            Source::Gateways(way) => way,
            Source::Database(broker, queue) => {
                let refused =
                    |status, detail: &str| GatewayError::Refused { status, detail: detail.into() };
                let gone = || refused(404, "there is no such waiting approval");
                let entry = queue.find(|one| one.waiting.id == id)?.pop().ok_or_else(gone)?;
                if !entry.waiting.choices.contains(&decision) {
                    return Err(refused(409, "this command cannot be answered with that"));
                }
                return queue.answer(broker, &entry, decision)?.then_some(()).ok_or_else(gone);
            }
        };
        let mut answers =
            way.ask::<Value>(&["v1", "approvals", id], Some(json!({"decision": decision})))?;
        // Only one gateway has it.
        answers
            .sort_by_key(|answer| matches!(answer, Err(GatewayError::Refused { status: 404, .. })));
        answers.swap_remove(0).map(drop)
    }
}

impl Way {
    /// One answer from each gateway, of which there is at least one.
    fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Vec<Result<T, GatewayError>>, GatewayError> {
        let request = |base: &Endpoint| match &body {
            Some(body) => Request::json(base.joined(path), body.to_string()),
            None => Request::get(base.joined(path)).up_to(256),
        };
        match self {
            Way::Url(url, token) => Ok(vec![send(
                &request(url).header("authorization", [b"Bearer ", token.expose()].concat().into()),
            )]),
            Way::Sockets(path) => {
                let folder = Folder::open(path.clone()).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => GatewayError::NotRunning,
                    _ => StoreError::io("open", path)(error).into(),
                })?;
                let here = "http://localhost".parse().expect("it is on this machine");
                let live = folder.sockets()?.filter(|(_, is_live)| *is_live);
                let answers: Vec<_> =
                    live.map(|(socket, _)| send(&request(&here).through(socket))).collect();
                if answers.is_empty() { Err(GatewayError::NotRunning) } else { Ok(answers) }
            }
        }
    }
}

fn send<T: DeserializeOwned>(request: &Request) -> Result<T, GatewayError> {
    let response = request.send()?;
    let parsed =
        serde_json::from_slice(response.body.expose()).ok().filter(|_| response.status == 200);
    parsed.ok_or_else(|| {
        let problem: Value = serde_json::from_slice(response.body.expose()).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("that is no keyfold gateway");
        GatewayError::Refused {
            status: response.status,
            detail: keyfold_broker::guard::text::visible(detail),
        }
    })
}
