//! A cell and its jobs, from the outside.

use std::{
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net,
    },
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest},
    net::UnixStream,
    process::{Child, Command},
};

use super::{
    Plan, VERB,
    plan::{FILES, Listings},
    wire::{self, Order, Report, Setup},
    workspace,
};
use crate::{CredentialFile, Exit, LaunchError, Outlet, os, outlet::Open};

/// One profile's sandbox, ready for any number of commands. It ends with its last command once it
/// is dropped, and at once if this process dies.
#[derive(Debug)]
pub struct Cell {
    plan: Plan,
    listings: Listings,
    user: Option<u32>,
    control: UnixStream,
    has_failed: AtomicBool,
    /// The runtime collects it.
    _keeper: Option<Child>,
}

/// One command in a cell. Dropping it kills all that the command started.
#[derive(Debug)]
pub(crate) struct Job {
    socket: BufReader<UnixStream>,
    /// A pidfd, so that ending the command needs no help from inside.
    init: Option<OwnedFd>,
    line: Vec<u8>,
    exit: Option<Exit>,
    /// Whether it was ended for filling its workspace.
    pub(crate) is_full: bool,
    cell: Arc<Cell>,
    _outlet: Option<Open>,
}

impl Cell {
    /// Starts one. It blocks briefly, and needs a Tokio runtime. If the kernel cannot confine, its
    /// commands fail to start and say why.
    ///
    /// # Errors
    ///
    /// If the workspace cannot be made or the launcher cannot be started.
    pub fn open(plan: Plan) -> Result<Self, LaunchError> {
        let (cell, mut launcher, theirs) = Self::prepare(plan, false)?;
        launcher.arg("0").stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
        let keeper = launcher.process_group(0).spawn().map_err(|error| cell.no_launcher(&error))?;
        Ok(Self { _keeper: Some(keeper), ..cell })
    }

    /// A cell for one command, and the launcher that the caller is to start in that command's place.
    pub(crate) fn in_place(plan: Plan) -> Result<(Self, Command), LaunchError> {
        let (cell, mut launcher, theirs) = Self::prepare(plan, true)?;
        launcher.arg(theirs.as_raw_fd().to_string());
        os::hand_down(&mut launcher, theirs);
        Ok((cell, launcher))
    }

    fn prepare(plan: Plan, in_place: bool) -> Result<(Self, Command, OwnedFd), LaunchError> {
        if !cfg!(target_os = "linux") {
            return Err(LaunchError::Unconfined("the local sandbox needs Linux".into()));
        }
        let (user, listings) = (plan.other_user(), plan.listings());
        workspace::create(&plan.workspace, user).map_err(|error| {
            LaunchError::Unconfined(match user {
                Some(uid) if error.kind() == io::ErrorKind::InvalidInput => format!(
                    "there is no user {uid} here to give up root's powers for\nhint: set uid under [sandbox] in keyfold.toml"
                ),
                _ => format!("cannot make the workspace: {error}\nhint: set `workspaces` in keyfold.toml"),
            })
        })?;
        let mut launcher = Command::new(&plan.launcher);
        launcher.arg0("keyfold").arg(VERB).env_clear();

        let (setup, mut bytes) = (Setup { plan, in_place }, Vec::new());
        wire::put(&mut bytes, &serde_json::to_vec(&setup).map_err(io::Error::from)?);
        let (mut ours, theirs) = net::UnixStream::pair()?;
        // Nobody reads yet, so a plan that does not fit the socket must fail rather than wait.
        ours.set_nonblocking(true)?;
        ours.write_all(&bytes)?;
        let control = UnixStream::from_std(ours)?;
        Ok((
            Self {
                plan: setup.plan,
                listings,
                user,
                control,
                has_failed: false.into(),
                _keeper: None,
            },
            launcher,
            theirs.into(),
        ))
    }

    pub(crate) fn no_launcher(&self, error: &io::Error) -> LaunchError {
        LaunchError::Unconfined(format!("cannot start {}: {error}", self.plan.launcher.display()))
    }

    /// How it confines.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether its keeper still takes commands, and has confined each so far.
    pub fn is_usable(&self) -> bool {
        let mut ended = [PollFd::new(&self.control, PollFlags::IN)];
        !self.has_failed.load(Ordering::Relaxed)
            && poll(&mut ended, Some(&Timespec::default())) == Ok(0)
    }

    /// Whether it shows folders as they are now. This asks the file system, and so may wait.
    pub fn is_current(&self) -> bool {
        self.listings == self.plan.listings()
    }

    /// Gives a stream that we made to the commands' user, who can then open `/dev/stdout`.
    pub(crate) fn entrust(&self, stream: impl AsFd) -> io::Result<()> {
        self.user.map_or(Ok(()), |uid| std::os::unix::fs::fchown(stream, Some(uid), None))
    }

    /// Starts a command with these three streams, or with none if the cell is in its place.
    pub(crate) async fn start(
        self: Arc<Self>,
        mut order: Order,
        outlet: Option<Outlet>,
        streams: Vec<OwnedFd>,
    ) -> Result<Job, LaunchError> {
        order.env.extend(CredentialFile::env(&order.files, FILES.as_ref()));
        let (ours, theirs) = net::UnixStream::pair()?;
        let all: Vec<_> =
            [theirs.as_fd()].into_iter().chain(streams.iter().map(AsFd::as_fd)).collect();
        self.control.async_io(Interest::WRITABLE, || wire::send(&self.control, &all)).await?;
        drop((theirs, streams));
        ours.set_nonblocking(true)?;
        let ours = UnixStream::from_std(ours)?;
        let sent = ours.async_io(Interest::READABLE, || wire::receive(&ours)).await;
        let mut sent = sent.unwrap_or_default().into_iter();
        let (init, port) = (sent.next(), sent.next());
        let _outlet = match (outlet.filter(|_| init.is_some()), port) {
            (Some(outlet), Some(port)) => Some(outlet.open(port.into(), &mut order.env)?),
            (Some(_), None) => {
                return Err(LaunchError::Unavailable(
                    "its sandbox has no free port for the proxy".into(),
                ));
            }
            (None, _) => None,
        };
        let socket = BufReader::with_capacity(256, ours);
        let mut job =
            Job { socket, init, line: Vec::new(), exit: None, is_full: false, cell: self, _outlet };
        // One that refuses need not read the order, and its report says why.
        let _ = job.socket.write_all(&order.encode()).await;
        match job.next().await {
            Some(Report::Started) => Ok(job),
            Some(Report::Unconfined(reason)) => {
                job.cell.has_failed.store(true, Ordering::Relaxed);
                Err(LaunchError::Unconfined(reason))
            }
            Some(Report::NotStarted(libc::EAGAIN, _)) => Err(LaunchError::Crowded),
            Some(Report::NotStarted(code, exists)) => {
                Err(LaunchError::of_spawn(io::Error::from_raw_os_error(code), || exists))
            }
            _ => Err(LaunchError::Unconfined("the sandbox's launcher ended early".into())),
        }
    }
}

impl Job {
    /// Safe to cancel.
    async fn next(&mut self) -> Option<Report> {
        self.socket.read_until(b'\n', &mut self.line).await.ok()?;
        serde_json::from_slice(&std::mem::take(&mut self.line)).ok()
    }

    /// Waits for the command to end. Safe to cancel.
    pub(crate) async fn wait(&mut self) -> Exit {
        if let Some(exit) = self.exit {
            return exit;
        }
        let report = self.next().await;
        self.is_full = matches!(report, Some(Report::Full));
        *self.exit.insert(match report {
            Some(Report::Code(code)) => Exit::Code(code),
            Some(Report::Signal(signal)) => Exit::Signal(signal),
            _ => Exit::KILLED,
        })
    }

    /// Sends SIGTERM to all that the command started.
    pub(crate) async fn ask_to_end(&mut self) {
        // One that has ended needs no asking.
        let _ = self.socket.write_all(&[wire::TERMINATE]).await;
    }

    /// Kills all that the command started.
    pub(crate) fn kill(&mut self) {
        #[cfg(target_os = "linux")]
        if let Some(init) = self.init.take() {
            // One that has ended needs no killing.
            let _ = rustix::process::pidfd_send_signal(init, rustix::process::Signal::KILL);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.kill();
    }
}
