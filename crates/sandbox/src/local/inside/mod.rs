//! The launcher's side of a cell: the keeper, which confines itself and then forks the inits.

mod filter;
mod frozen;
mod gauge;
mod init;
mod rights;
#[expect(unsafe_code, reason = "the calls that have no safe wrapper")]
mod sys;
mod view;

use std::{
    fs,
    io::{self, PipeReader, Read, Write},
    os::{fd::RawFd, unix::net::UnixStream},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{self, Gid, Pid, Resource, Rlimit, Signal, Uid, WaitOptions},
    thread::{self, UnshareFlags},
};

use self::{gauge::Gauge, init::Taken};
use super::{
    Plan, cgroup,
    wire::{self, Report, Setup},
};
use crate::os;

/// The user and group that a command sees itself as.
const ID: u32 = 1000;
/// How often a workspace that is in use is looked at.
const TICK: Duration = Duration::from_millis(50);
/// Tells an init that the workspace is full.
const FULL: Signal = Signal::XFSZ;

/// For `map_err`: says which step of confinement failed.
fn step<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> String {
    move |error| format!("cannot {what}: {error}")
}

struct Init {
    pid: Pid,
    /// Gives one byte when it has taken its job, and ends when it does.
    pipe: PipeReader,
    taken: Option<Taken>,
}

pub(super) fn keep(control: RawFd) -> io::Result<()> {
    let mut control = sys::adopt_alone(control)?;
    let setup: Setup = serde_json::from_slice(&wire::take(&mut control)?)?;
    // It was started as `exe`. Only a list of processes shows this.
    let _ = thread::set_name(c"keyfold-sandbox");
    // What is meant for the command reaches its whole process group.
    let passed = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
    let more = [Signal::USR1, Signal::USR2, Signal::ALARM];
    passed.into_iter().chain(more).filter(|&one| !os::is_ignored(one)).for_each(sys::catch);
    [Signal::CHILD, FULL].into_iter().for_each(sys::catch);
    match confine(&setup) {
        Ok(()) => supervise(control, &setup),
        Err(reason) => loop {
            refuse(&control, &Report::Unconfined(reason.clone()))?;
            if setup.in_place {
                return Ok(());
            }
        },
    }
}

fn refuse(control: &UnixStream, why: &Report) -> io::Result<()> {
    let (job, _) = init::receive(control)?;
    // Its owner may have left.
    let _ = wire::send(&job, &[]).and_then(|()| init::report(&job, why));
    Ok(())
}

fn confine(Setup { plan, in_place }: &Setup) -> Result<(), String> {
    for folder in &plan.cgroups {
        cgroup::enter(folder, plan.processes, plan.memory).map_err(step("join its cgroup"))?;
    }
    if plan.humble {
        // A kernel that refuses these hints still confines.
        let _ = fs::write("/proc/self/oom_score_adj", "1000");
        let _ = process::nice(5);
    }
    if let Some(all) = plan.all_processes {
        // A user namespace inherits this as the limit on its maker's count.
        lower(Resource::Nproc, all).map_err(step("limit processes"))?;
    }
    enter_namespaces(plan)?;
    // All namespaces draw on their maker's stock, which a tenant could use up.
    let _ = fs::write("/proc/sys/user/max_inotify_instances", "16");
    let _ = fs::write("/proc/sys/user/max_inotify_watches", "16384");

    let sources = view::Sources::open(plan)?;
    let (uid, gid) = (Uid::from_raw(ID), Gid::from_raw(ID));
    thread::set_thread_res_gid(gid, gid, gid).map_err(step("change group"))?;
    thread::set_thread_res_uid(uid, uid, uid).map_err(step("change user"))?;
    sources.enter(plan)?;
    rustix::system::sethostname(b"sandbox").map_err(step("name the host"))?;
    if !plan.network {
        sys::raise_loopback().map_err(step("bring up a loopback interface"))?;
    }
    if *in_place {
        // A change of user has cleared it.
        os::die_with_parent().map_err(step("follow its parent"))?;
    }
    filter::install().map_err(step("install a seccomp filter"))
}

fn lower(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(process::getrlimit(resource).maximum.map_or(most, |old| old.min(most)));
    Ok(process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

fn enter_namespaces(plan: &Plan) -> Result<(), String> {
    let (uid, gid) = match plan.other_user() {
        Some(other) => {
            thread::set_thread_groups(&[]).map_err(step("leave root's groups"))?;
            (other, other)
        }
        None => (process::geteuid().as_raw(), process::getegid().as_raw()),
    };
    // Only a process that stays outside may map another user than itself.
    let (mut entered, mut tell) = io::pipe().map_err(step("make a pipe"))?;
    let keeper = process::getpid().as_raw_pid();
    let Some(mapper) = sys::fork(UnshareFlags::empty()).map_err(step("fork"))? else {
        drop(tell);
        let maps = [
            ("setgroups", "deny".into()),
            ("gid_map", format!("{ID} {gid} 1")),
            ("uid_map", format!("{ID} {uid} 1")),
        ];
        let write = |(file, text): &(_, String)| fs::write(format!("/proc/{keeper}/{file}"), text);
        let mapped = entered.read_exact(&mut [0]).and_then(|()| maps.iter().try_for_each(write));
        sys::exit(mapped.map_or_else(|error| error.raw_os_error().unwrap_or(1), |()| 0));
    };
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWNS;
    flags |= UnshareFlags::NEWUTS | UnshareFlags::NEWCGROUP;
    flags.set(UnshareFlags::NEWNET, !plan.network);
    let hinted = |error: io::Error| {
        format!(
            "cannot make a user namespace: {error}\nhint: allow them, as docs/sandboxes.md describes"
        )
    };
    sys::unshare(flags).and_then(|()| tell.write_all(b"E")).map_err(hinted)?;
    let waited = rustix::io::retry_on_intr(|| process::waitpid(Some(mapper), WaitOptions::empty()));
    match waited.ok().flatten().and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        code => Err(hinted(io::Error::from_raw_os_error(code.unwrap_or(libc::EINTR)))),
    }
}

/// Keeps one init ready, and watches the workspace, until the cell's owner leaves.
fn supervise(control: UnixStream, setup: &Setup) -> io::Result<()> {
    let mut gauge = Gauge::new(&setup.plan);
    let mut is_full = gauge.is_full();
    let (mut inits, mut due) = (Vec::<Init>::new(), None);
    let (mut wants_spare, mut is_asked) = (true, false);
    loop {
        if wants_spare {
            let (pipe, theirs) = io::pipe()?;
            match sys::fork(UnshareFlags::NEWPID | UnshareFlags::NEWNS | UnshareFlags::NEWIPC) {
                Ok(Some(pid)) => inits.push(Init { pid, pipe, taken: None }),
                Ok(None) => {
                    drop((inits, pipe));
                    sys::exit(init::run(control, theirs, setup, is_full).is_err().into());
                }
                Err(error) if is_asked => {
                    let why = match error.raw_os_error() {
                        Some(code @ libc::EAGAIN) => Report::NotStarted(code, false),
                        _ => Report::Unconfined(step("make a PID namespace")(error)),
                    };
                    refuse(&control, &why)?;
                    if setup.in_place {
                        break;
                    }
                }
                // It is tried again when a job comes, or a command ends.
                Err(_) => {}
            }
        }
        let has_none = wants_spare && inits.iter().all(|init| init.taken.is_some());
        let job = if has_none { PollFlags::IN } else { PollFlags::empty() };
        let pipes = inits.iter().map(|init| PollFd::new(&init.pipe, PollFlags::IN));
        let mut watched: Vec<_> = pipes.chain([PollFd::new(&control, job)]).collect();
        let left = due.map(|due: Instant| due.saturating_duration_since(Instant::now()));
        // A signal only wakes us early.
        let _ = poll(&mut watched, left.and_then(|left| left.try_into().ok()).as_ref());
        let mut ready = watched.iter().map(PollFd::revents).collect::<Vec<_>>().into_iter();
        let asked = ready.next_back().unwrap_or(PollFlags::HUP);
        if asked.intersects(PollFlags::HUP | PollFlags::ERR) {
            break;
        }
        is_asked = !asked.is_empty();
        inits.retain_mut(|init| {
            if ready.next().is_some_and(|events| !events.is_empty()) {
                let mut byte = [0];
                let Ok(()) = init.pipe.read_exact(&mut byte) else { return false };
                init.taken = Some(Taken::of(byte[0]));
                is_full = init.taken == Some(Taken::ToClean);
                due.get_or_insert_with(|| Instant::now() + TICK);
            }
            true
        });
        while let Ok(Some((ended, _))) = process::wait(WaitOptions::NOHANG) {
            inits.retain(|init| init.pid != ended);
        }
        if setup.in_place && inits.is_empty() && !has_none {
            break;
        }
        wants_spare =
            (has_none || !setup.in_place) && inits.iter().all(|init| init.taken.is_some());

        if due.is_some_and(|due| due <= Instant::now()) {
            is_full = gauge.is_full();
            // The spare is last, and must know before a command's end brings the next job.
            for init in
                inits.iter().rev().filter(|one| is_full && one.taken != Some(Taken::ToClean))
            {
                let _ = process::kill_process(init.pid, FULL);
            }
            let is_busy = inits.iter().any(|init| init.taken == Some(Taken::ToWork));
            due = is_busy.then(|| Instant::now() + TICK);
        }
    }
    // One that is listed has not been collected, so its id is still its own.
    inits.iter().for_each(|init| _ = process::kill_process(init.pid, Signal::KILL));
    // An init ends only after all that was in its namespace.
    while rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty())).is_ok() {}
    Ok(())
}
