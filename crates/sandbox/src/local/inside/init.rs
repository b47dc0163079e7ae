//! The first process of one command's PID namespace. When it ends, the kernel kills the rest.

use std::{
    ffi::OsStr,
    io::{self, BufReader, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{self, DumpableBehavior, Pid, PidfdFlags, Resource, WaitOptions},
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::{FULL, gauge::Gauge, lower, rights, step, sys, view};
use crate::{
    CredentialFile,
    local::{
        Plan, WORKSPACE,
        plan::FILES,
        wire::{self, Order, Report, Setup},
    },
    os, outlet,
};

/// How long the command's background children outlive it.
const LINGER: Duration = Duration::from_millis(250);
const OPEN_FILES: u64 = 4096;

/// What a command may do with its workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    ToWork,
    /// It was full, so the command can only read and delete.
    ToClean,
}

impl Taken {
    pub(super) fn of(byte: u8) -> Self {
        if byte == Self::ToClean as u8 { Self::ToClean } else { Self::ToWork }
    }
}

/// Waits for a job: its socket, and its streams.
pub(super) fn receive(control: &UnixStream) -> io::Result<(UnixStream, Vec<OwnedFd>)> {
    let mut all = wire::receive(control)?.into_iter();
    Ok((all.next().ok_or(io::ErrorKind::UnexpectedEof)?.into(), all.collect()))
}

pub(super) fn report(mut job: &UnixStream, report: &Report) -> io::Result<()> {
    job.write_all((serde_json::to_string(report)? + "\n").as_bytes())
}

pub(super) fn run(
    control: UnixStream,
    mut keeper: PipeWriter,
    Setup { plan, in_place }: &Setup,
    was_full: bool,
) -> io::Result<()> {
    let confined = confine(plan, *in_place);
    let (job, streams) = receive(&control)?;
    drop(control);
    let own = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    let sent: Vec<_> = [own].into_iter().chain(outlet::listen().map(OwnedFd::from)).collect();
    wire::send(&job, &sent.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    drop(sent);
    let order = Order::read(&mut BufReader::new(&job))?;
    let is_full = (sys::was_caught(FULL) || was_full) && Gauge::new(plan).is_full();
    let taken = if is_full { Taken::ToClean } else { Taken::ToWork };

    let place = |file: &CredentialFile| {
        file.write(FILES.as_ref()).map_err(step("write its credential files"))
    };
    let confined = confined
        .and_then(|()| order.files.iter().try_for_each(place))
        .and_then(|()| {
            lower(Resource::Fsize, if is_full { 0 } else { plan.space })
                .map_err(step("limit files"))
        })
        .and_then(|()| rights::restrict(plan, taken));
    let started = confined.map_err(Report::Unconfined).and_then(|()| start(&order, streams));
    drop(order);
    keeper.write_all(&[taken as u8])?;
    match started {
        Ok(command) => report(&job, &Report::Started).and_then(|()| watch(&job, command, taken)),
        Err(failure) => report(&job, &failure),
    }
}

/// All that can be done before the job is known.
fn confine(plan: &Plan, in_place: bool) -> Result<(), String> {
    os::die_with_parent().map_err(step("follow its keeper"))?;
    if !in_place {
        process::setsid().map_err(step("start a session"))?;
    }
    view::own_mounts()?;
    let limits = [
        (Resource::Nproc, plan.processes),
        (Resource::Data, if plan.cgroups.is_empty() { plan.memory } else { u64::MAX }),
        (Resource::Nofile, OPEN_FILES),
        (Resource::Core, 0),
    ];
    let limit = |(resource, most)| lower(resource, most);
    limits.into_iter().try_for_each(limit).map_err(step("set limits"))?;
    // The one that is kept lets it measure folders of any mode. No program that it starts gets any.
    let kept = CapabilitySet::DAC_READ_SEARCH;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    let all = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    all.take_while(|&one| thread::remove_capability_from_bounding_set(one).is_ok()).for_each(drop);
    thread::set_capabilities(None, sets).map_err(step("drop capabilities"))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(step("hide its memory"))?;
    process::chdir(WORKSPACE).map_err(step("enter the workspace"))
}

fn start(order: &Order, streams: Vec<OwnedFd>) -> Result<Pid, Report> {
    let (program, argv) =
        order.argv.split_first().ok_or(Report::NotStarted(libc::ENOENT, false))?;
    let mut command = Command::new(program);
    command
        .args(argv)
        .env_clear()
        .envs(order.env.iter().map(|(name, value)| (name, OsStr::from_bytes(value.expose()))));
    if let Ok([stdin, stdout, stderr]) = <[OwnedFd; 3]>::try_from(streams) {
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    }
    command.spawn().map(|child| Pid::from_child(&child)).map_err(|error| {
        let exists = program.as_encoded_bytes().contains(&b'/') && Path::new(program).is_file();
        Report::NotStarted(error.raw_os_error().unwrap_or(libc::EINVAL), exists)
    })
}

/// Collects orphans, and reports the command's end.
fn watch(mut job: &UnixStream, command: Pid, taken: Taken) -> io::Result<()> {
    let ended = process::pidfd_open(command, PidfdFlags::empty())?;
    let mut deadline: Option<Instant> = None;
    loop {
        let mut watched = [PollFd::new(&job, PollFlags::IN), PollFd::new(&ended, PollFlags::IN)];
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let watched = &mut watched[..if left.is_some() { 1 } else { 2 }];
        // An orphan's SIGCHLD interrupts it.
        let ready = poll(watched, left.and_then(|left| left.try_into().ok()).as_ref());
        if !matches!(ready, Ok(1..) | Err(Errno::INTR)) {
            return Ok(());
        }
        if !watched[0].revents().is_empty() {
            if job.read(&mut [0])? == 0 {
                return Ok(());
            }
            sys::terminate_the_rest();
        }
        if sys::was_caught(FULL) && taken == Taken::ToWork {
            return report(job, &Report::Full);
        }
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == command && deadline.is_none() => {
                    let code = Report::Code(status.exit_status().unwrap_or_default() as u8);
                    let signal = status.terminating_signal();
                    report(job, &signal.map_or(code, |signal| Report::Signal(signal as u8)))?;
                    deadline = Some(Instant::now() + LINGER);
                }
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return Ok(()),
                Ok(None) | Err(_) => break,
            }
        }
    }
}
