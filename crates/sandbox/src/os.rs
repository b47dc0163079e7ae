//! The calls that have no safe wrapper.

use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    ptr,
    sync::atomic::{AtomicI32, Ordering},
};

use rustix::{
    io::Errno,
    process::{self, Pid, Resource, Signal, WaitOptions},
    stdio,
};
use tokio::{io::unix::AsyncFd, process::Command};

/// Lets the runtime wait on `fd`.
pub(crate) fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` is open, and stays the same descriptor, until it is dropped.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

/// Gives the child a process group of its own, and on Linux kills it if the starting thread ends.
///
/// With `report`, it also gets a new session whose terminal is its standard input, and writes its
/// process id there. The process that `spawn` returns is then the session's leader, which stops and
/// exits when the child does. The child cannot lead: the kernel would ignore its Ctrl-Z, and would
/// hang up on its background jobs when it exits, before `nohup` has had time to start.
pub(crate) fn set_up(command: &mut Command, report: Option<OwnedFd>) {
    let prepare = move || -> io::Result<()> {
        die_with_parent()?;
        let Some(report) = &report else {
            // It asks for the terminal by being stopped, which a shell's `$(...)` has switched off.
            set_handler(Signal::TTIN, libc::SIG_DFL);
            set_handler(Signal::TTOU, libc::SIG_DFL);
            return Ok(process::setpgid(None, None)?);
        };
        process::setsid()?;
        process::ioctl_tiocsctty(stdio::stdin())?;
        // SAFETY: this process has one thread, and both halves go on with system calls only.
        match unsafe { libc::fork() } {
            0 => {}
            pid => lead(Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?),
        }
        die_with_parent()?;
        process::setpgid(None, None)?;
        take_terminal(stdio::stdin(), process::getpid());
        rustix::io::write(report, &process::getpid().as_raw_pid().to_ne_bytes())?;
        Ok(())
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock, so it is
    // sound in the child of a process with many threads.
    unsafe { command.pre_exec(prepare) };
}

/// Lets the child inherit `fd`, under the same number.
pub(crate) fn hand_down(command: &mut Command, fd: OwnedFd) {
    let keep_open = move || Ok(rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::empty())?);
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(keep_open) };
}

/// From now on this process makes no core dump, and only root can trace it or read its memory or its
/// environment. On Linux the programs that it starts are not affected; elsewhere they dump no core
/// unless they raise their limit.
pub fn conceal_process() {
    // Neither call can fail with these arguments.
    #[cfg(target_os = "linux")]
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    #[cfg(not(target_os = "linux"))]
    let _ = process::setrlimit(
        Resource::Core,
        process::Rlimit { current: Some(0), ..process::getrlimit(Resource::Core) },
    );
    #[cfg(target_os = "macos")]
    // SAFETY: this request reads none of the other arguments.
    unsafe {
        libc::ptrace(libc::PT_DENY_ATTACH, 0, ptr::null_mut(), 0)
    };
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}

/// Leads the session until `child` ends, and exits with its status as a shell would give it.
fn lead(child: Pid) -> ! {
    // SAFETY: this function never returns, so nothing that owns a descriptor or expects a signal
    // runs again. `spawn` waits for one of these descriptors to close.
    unsafe {
        for fd in 1..process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 12) {
            libc::close(fd as libc::c_int);
        }
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    let raise = |signal: Signal| {
        let _ = process::kill_process(process::getpid(), signal);
    };
    let status = loop {
        match process::waitpid(Some(child), WaitOptions::UNTRACED) {
            Ok(Some((_, status))) if status.stopped() => raise(Signal::STOP),
            Err(Errno::INTR) => {}
            waited => break waited.ok().flatten().map(|(_, status)| status),
        }
    };
    take_terminal(stdio::stdin(), process::getpid());
    // Dying of any signal could dump this copy of the secrets, but Ctrl-C must be told from `exit 130`.
    let signal = status.and_then(|status| status.terminating_signal());
    if signal == Some(libc::SIGINT) {
        raise(Signal::INT);
    }
    let code = signal
        .map(|signal| 128 + signal)
        .or(status.and_then(|status| status.exit_status()))
        .unwrap_or(125);
    // SAFETY: it ends the process, and has no precondition.
    unsafe { libc::_exit(code) }
}

/// Makes `group` the terminal's foreground group. A terminal that has gone away needs none.
pub(crate) fn take_terminal(terminal: impl AsFd, group: Pid) {
    from_background(|| {
        let _ = rustix::termios::tcsetpgrp(terminal, group);
    });
}

/// Installs `new`, if given, and returns the action before.
fn swap_action(signal: Signal, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = MaybeUninit::zeroed();
    // SAFETY: `new` is null or a valid action whose handler is a constant, ours, or an earlier one,
    // `old` is writable, and zeros are a valid `sigaction` should the call fail.
    unsafe {
        libc::sigaction(signal.as_raw(), new.map_or(ptr::null(), ptr::from_ref), old.as_mut_ptr());
        old.assume_init()
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    swap_action(signal, None).sa_sigaction == libc::SIG_IGN
}

/// Installs `SIG_DFL`, `SIG_IGN` or a handler that only stores a number, and returns the action before.
pub(crate) fn set_handler(signal: Signal, handler: libc::sighandler_t) -> libc::sigaction {
    let mut new = swap_action(signal, None);
    (new.sa_sigaction, new.sa_flags) = (handler, 0);
    swap_action(signal, Some(&new))
}

fn with_handler(signal: Signal, handler: libc::sighandler_t, work: impl FnOnce()) {
    let old = set_handler(signal, handler);
    work();
    swap_action(signal, Some(&old));
}

/// Calls `work`, which changes the terminal, without being stopped for doing so from the background.
pub(crate) fn from_background(work: impl FnOnce()) {
    with_handler(Signal::TTOU, libc::SIG_IGN, work);
}

/// Stops this process's group as Ctrl-Z would, and returns once it is continued. With no shell to
/// continue it, the kernel does not stop it.
pub(crate) fn suspend() {
    with_handler(Signal::TSTP, libc::SIG_DFL, || {
        let _ = process::kill_current_process_group(Signal::TSTP);
    });
}

/// Dies of SIGINT, alone or with the rest of this process's group.
pub(crate) fn interrupt(whole_group: bool) {
    with_handler(Signal::INT, libc::SIG_DFL, || {
        let _ = if whole_group {
            process::kill_current_process_group(Signal::INT)
        } else {
            process::kill_process(process::getpid(), Signal::INT)
        };
    });
}

static NOTED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: libc::c_int) {
    NOTED.store(signal, Ordering::SeqCst);
}

/// While this lives, a HUP, INT or TERM that would end the process waits. It changes the process's
/// handlers, so it is for a program that installs none of its own meanwhile.
#[derive(Debug)]
pub struct Reprieve(Vec<Signal>);

impl Reprieve {
    /// Starts one.
    pub fn begin() -> Self {
        let mut signals = vec![Signal::HUP, Signal::INT, Signal::TERM];
        signals.retain(|signal| swap_action(*signal, None).sa_sigaction == libc::SIG_DFL);
        for signal in &signals {
            set_handler(*signal, note as *const () as libc::sighandler_t);
        }
        Self(signals)
    }
}

impl Drop for Reprieve {
    fn drop(&mut self) {
        for signal in &self.0 {
            set_handler(*signal, libc::SIG_DFL);
        }
        if let Some(signal) = Signal::from_named_raw(NOTED.swap(0, Ordering::SeqCst)) {
            let _ = process::kill_process(process::getpid(), signal);
        }
    }
}
