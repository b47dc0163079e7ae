//! A container, by Docker's API.
//!
//! Its first process is the agent. A command attaches to that, which takes a fraction of the time of
//! an `exec`; only one that overlaps another in its session gets an agent of its own by `exec`.

use std::{collections::HashMap, io, path::PathBuf, time::Duration};

use bollard::{
    Docker,
    container::{AttachContainerResults, LogOutput},
    errors::Error,
    exec::StartExecResults,
    models::{
        ContainerCreateBody, ExecConfig, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
        MountType, NetworkCreateRequest, ResourcesUlimits,
    },
    query_parameters::{
        AttachContainerOptions, CreateContainerOptions, ListContainersOptions, ListNetworksOptions,
        RemoveContainerOptions,
    },
};
use futures_util::StreamExt;
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep},
};

use super::{
    Channel, Daemon, Ledger, Remote,
    daemon::TIMEOUT,
    ledger::{Hold, Turn},
    outlet, protocol,
};
use crate::local::{HOME, WORKSPACE};

const PRIVATE: &str = "/run/keyfold";
const HOME_LABEL: &str = "keyfold.home";
const KEY_LABEL: &str = "keyfold.key";
const PAUSE: Duration = Duration::from_millis(20);
/// Room for the agent's own processes.
const OWN_PROCESSES: u64 = 16;

/// What a container is made from.
#[derive(Clone, Debug)]
pub struct Container {
    /// Who makes it.
    pub daemon: Daemon,
    /// An image that the daemon has.
    pub image: String,
    /// Its user, in place of the image's.
    pub user: Option<String>,
    /// Whether it gets a network of its own, in place of none.
    pub network: bool,
    /// Paths of the daemon's host that it sees, each with whether it may write there.
    pub mounts: Vec<(PathBuf, bool)>,
    /// Whether the image's own files may be changed.
    pub writable_root: bool,
    /// If its commands get an outlet: a program that calls
    /// [`serve_as_launcher`](crate::local::serve_as_launcher), to be mounted in it.
    pub usher: Option<PathBuf>,
    /// Bytes of memory, which its writable folders count towards.
    pub memory: u64,
    /// Processes and threads.
    pub processes: u64,
}

pub(super) struct Link {
    docker: Docker,
    ledger: Ledger,
    hold: Hold,
    turn: Option<Turn>,
    guest: Option<Turn>,
    is_kept: bool,
    pub(super) was_warm: bool,
}

fn name(key: &str) -> String {
    format!("keyfold-{key}")
}

fn status(error: &Error) -> Option<u16> {
    if let Error::DockerResponseServerError { status_code, .. } = error {
        Some(*status_code)
    } else {
        None
    }
}

pub(super) async fn open(
    remote: &Remote,
    container: &Container,
) -> Result<(Channel, Link), String> {
    let (daemon, ledger) = (&container.daemon, remote.ledger.clone());
    let unrecorded =
        |error: io::Error| format!("cannot write {}: {error}", remote.ledger.folder.display());
    let session = remote.session_or_new().map_err(unrecorded)?;
    let terms = format!("{container:?} {session:?} {} {}", remote.keeping(), protocol::agent());
    let docker = daemon.connect().await?;
    let place = format!("a container of {}", container.image);
    let hold = ledger
        .hold(remote, &terms, place, Some(daemon.clone()), remote.keeping())
        .await
        .map_err(unrecorded)?;
    let mut link = Link {
        docker,
        ledger,
        hold,
        turn: None,
        guest: None,
        is_kept: remote.session.is_some(),
        was_warm: false,
    };
    match link.reach(remote, container).await {
        Ok(AttachContainerResults { mut input, output }) => {
            if !link.was_warm {
                let agent = protocol::load([
                    &format!("{PRIVATE}/own"),
                    &remote.keeping().to_string(),
                    WORKSPACE,
                ]);
                // If it has ended already, its errors say why.
                let _ = input.write_all(&agent).await;
            }
            let piece = |piece| match piece {
                Ok(LogOutput::StdErr { message }) => Ok((1, message)),
                other => other.map(|output| (0, output.into_bytes())).map_err(io::Error::other),
            };
            Ok((Channel { input, output: output.map(piece).boxed() }, link))
        }
        Err(error) => {
            // One that only wanted to join must not end the commands that are running there.
            if link.turn.is_some() {
                link.close(false).await;
            }
            Err(daemon.explain(&error))
        }
    }
}

impl Link {
    pub(super) fn ways(&self) -> PathBuf {
        self.ledger.ways(&self.hold.record)
    }

    async fn reach(
        &mut self,
        remote: &Remote,
        container: &Container,
    ) -> Result<AttachContainerResults, Error> {
        let (name, deadline) = (name(&self.hold.record.key), Instant::now() + TIMEOUT);
        loop {
            self.guest = None;
            // A killed keyfold's command is ended with the container, but not while others run there.
            let is_usable =
                |turn: &Turn| !(turn.was_cut_short() && self.ledger.has_guests(&self.hold.record));
            self.turn = self.ledger.turn(&self.hold.record)?.filter(is_usable);
            let Some(turn) = &self.turn else {
                self.guest = Some(self.ledger.visit(&self.hold.record)?);
                match self.join(&name).await {
                    // Whoever has the turn is still making it.
                    Err(error)
                        if matches!(status(&error), Some(404 | 409))
                            && Instant::now() < deadline =>
                    {
                        sleep(PAUSE).await
                    }
                    joined => return joined,
                }
                continue;
            };
            let is_sound = self.is_kept && !turn.was_cut_short();
            turn.begin()?;
            if is_sound {
                match self.attach(&name).await {
                    Err(error) if matches!(status(&error), Some(404 | 409)) => {}
                    attached => return attached.inspect(|_| self.was_warm = true),
                }
            }
            return self.create(&name, remote, container).await;
        }
    }

    async fn attach(&self, name: &str) -> Result<AttachContainerResults, Error> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        self.docker.attach_container(name, Some(options)).await
    }

    async fn join(&self, name: &str) -> Result<AttachContainerResults, Error> {
        let (attach_stdin, attach_stdout, attach_stderr) = (Some(true), Some(true), Some(true));
        let config = ExecConfig {
            cmd: Some(shell()),
            attach_stdin,
            attach_stdout,
            attach_stderr,
            ..Default::default()
        };
        let exec = self.docker.create_exec(name, config).await?;
        match self.docker.start_exec(&exec.id, None).await? {
            StartExecResults::Attached { input, output } => {
                Ok(AttachContainerResults { input, output })
            }
            StartExecResults::Detached => Err(io::Error::other("it gave no streams").into()),
        }
    }

    async fn create(
        &self,
        name: &str,
        remote: &Remote,
        container: &Container,
    ) -> Result<AttachContainerResults, Error> {
        let (record, daemons) = (&self.hold.record, std::slice::from_ref(&container.daemon));
        let mut kept = 1;
        let is_spare = |other: &super::Record| {
            kept += usize::from(other.profile == record.profile);
            self.is_kept && other.profile == record.profile && kept > remote.sessions
        };
        // What cannot be removed now is tried again later, and need not stop this command.
        self.ledger.tidy(daemons, |other| other.daemon == record.daemon, |_| false, is_spare).await;
        if self.is_kept {
            discard(&self.docker, name).await?;
        }
        let labels = [
            (HOME_LABEL, self.ledger.label()?),
            (KEY_LABEL, record.key.clone()),
            ("keyfold.profile", record.profile.clone()),
        ];
        let labels = Some(HashMap::from(labels.map(|(key, value)| (key.to_owned(), value))));
        if container.network {
            self.docker
                .create_network(NetworkCreateRequest {
                    name: name.into(),
                    labels: labels.clone(),
                    ..Default::default()
                })
                .await?;
        }
        let usher = match &container.usher {
            Some(program) => outlet::mounts(program, &self.ways()).await?,
            None => Vec::new(),
        };
        let body = |usher| ContainerCreateBody {
            image: Some(container.image.clone()),
            user: container.user.clone(),
            entrypoint: Some(shell()),
            cmd: Some(Vec::new()),
            env: (!container.writable_root).then(|| vec![format!("HOME={HOME}")]),
            open_stdin: Some(true),
            // One that is not kept then ends with its channel, even if keyfold is killed.
            stdin_once: Some(!self.is_kept),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            host_config: Some(confinement(container, name, usher)),
            labels: labels.clone(),
            ..Default::default()
        };
        let options =
            Some(CreateContainerOptions { name: Some(name.into()), ..Default::default() });
        match self.docker.create_container(options.clone(), body(&usher)).await {
            // A daemon elsewhere does not have our paths, and its containers get no outlet.
            Err(error) if status(&error) == Some(400) && !usher.is_empty() => {
                self.docker.create_container(options, body(&[])).await?
            }
            created => created?,
        };
        let streams = self.attach(name).await?;
        self.docker.start_container(name, None).await.map(|_| streams)
    }

    pub(super) async fn close(self, is_clean: bool) {
        if self.is_kept && is_clean {
            return self.turn.into_iter().for_each(Turn::finish);
        }
        // If it cannot be removed, its record stays for a sweep. One that is kept may be waited for.
        if discard(&self.docker, &name(&self.hold.record.key)).await.is_ok() && !self.is_kept {
            self.ledger.forget(&self.hold.record);
        }
    }
}

fn shell() -> Vec<String> {
    ["sh", "-c", protocol::LOOP].map(Into::into).into()
}

fn confinement(container: &Container, name: &str, usher: &[(PathBuf, String)]) -> HostConfig {
    let memory = Some(container.memory as i64);
    let in_memory = |path: &str| {
        (path.into(), format!("rw,exec,nosuid,nodev,mode=1777,size={}", container.memory))
    };
    let is_mounted = |path: &&str| container.mounts.iter().any(|(own, _)| own == *path);
    let mount = |path: &PathBuf, target: String, is_writable: bool| Mount {
        typ: Some(MountType::BIND),
        source: Some(path.display().to_string()),
        target: Some(target),
        read_only: Some(!is_writable),
        ..Default::default()
    };
    let own = container
        .mounts
        .iter()
        .map(|(path, writes)| mount(path, path.display().to_string(), *writes));
    let usher = usher.iter().map(|(path, target)| mount(path, target.clone(), false));
    HostConfig {
        auto_remove: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        ipc_mode: Some("private".into()),
        network_mode: Some(if container.network { name } else { "none" }.into()),
        readonly_rootfs: Some(!container.writable_root),
        tmpfs: Some(
            [PRIVATE, WORKSPACE, HOME, "/tmp"]
                .into_iter()
                .filter(|path| !is_mounted(path))
                .map(in_memory)
                .collect(),
        ),
        mounts: Some(own.chain(usher).collect()),
        memory,
        memory_swap: memory,
        pids_limit: Some((container.processes + OWN_PROCESSES) as i64),
        ulimits: Some(vec![ResourcesUlimits {
            name: Some("core".into()),
            soft: Some(0),
            hard: Some(0),
        }]),
        // The daemon would otherwise keep all output on its disk, unredacted.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    }
}

/// Removes the container and the network of this name, and waits until they are gone.
async fn discard(docker: &Docker, name: &str) -> Result<(), Error> {
    let (deadline, options) =
        (Instant::now() + TIMEOUT, RemoveContainerOptions { force: true, v: true, link: false });
    let is_gone = |result: Result<(), Error>| {
        result.or_else(|error| if status(&error) == Some(404) { Ok(()) } else { Err(error) })
    };
    loop {
        match is_gone(docker.remove_container(name, Some(options.clone())).await) {
            // It is removing itself.
            Err(error) if status(&error) == Some(409) && Instant::now() < deadline => {
                sleep(PAUSE).await
            }
            removed => break removed?,
        }
    }
    is_gone(docker.remove_network(name).await)
}

pub(super) async fn remove(daemon: &Daemon, key: &str) -> Result<(), String> {
    discard(&daemon.connect().await?, &name(key)).await.map_err(|error| daemon.explain(&error))
}

/// Removes what has the home's label and no record, and returns the keys.
pub(super) async fn remove_unrecorded(
    daemon: &Daemon,
    ledger: &Ledger,
) -> Result<Vec<String>, String> {
    let docker = daemon.connect().await?;
    let remove = async {
        let filters = Some(HashMap::from([(
            "label".into(),
            vec![format!("{HOME_LABEL}={}", ledger.label()?)],
        )]));
        let containers = docker
            .list_containers(Some(ListContainersOptions {
                all: true,
                filters: filters.clone(),
                ..Default::default()
            }))
            .await?;
        let networks = docker.list_networks(Some(ListNetworksOptions { filters })).await?;
        let labels = containers
            .into_iter()
            .map(|one| one.labels)
            .chain(networks.into_iter().map(|one| one.labels));
        let mut keys: Vec<_> = labels
            .filter_map(|labels| labels?.remove(KEY_LABEL))
            .filter(|key| !ledger.has(key))
            .collect();
        keys.sort_unstable();
        keys.dedup();
        for key in &keys {
            discard(&docker, &name(key)).await?;
        }
        Ok(keys)
    };
    remove.await.map_err(|error| daemon.explain(&error))
}
