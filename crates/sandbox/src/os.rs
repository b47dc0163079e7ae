//! The calls that have no safe wrapper.

use std::{io, mem::MaybeUninit, os::fd::OwnedFd, ptr};

use rustix::process::{self, Signal};
use tokio::{io::unix::AsyncFd, process::Command};

/// Lets the runtime wait on `fd`.
pub(crate) fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` is open, and stays the same descriptor, until it is dropped.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

/// What a child does between `fork` and `exec`.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    /// Lead a new session whose terminal is standard input, rather than only a process group.
    pub(crate) own_terminal: bool,
    /// Be killed when the starting thread ends, even if that is by SIGKILL. Linux only.
    pub(crate) die_with_parent: bool,
}

pub(crate) fn set_up(command: &mut Command, setup: Setup) {
    let prepare = move || -> io::Result<()> {
        if setup.own_terminal {
            process::setsid()?;
            process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        } else {
            process::setpgid(None, None)?;
        }
        if setup.die_with_parent {
            #[cfg(target_os = "linux")]
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock, so it is
    // sound in the child of a process with many threads.
    unsafe { command.pre_exec(prepare) };
}

/// Installs `new`, if given, and returns the action before.
fn swap_action(signal: Signal, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = MaybeUninit::zeroed();
    // SAFETY: `new` is null or a valid action whose handler is a constant or was installed before,
    // `old` is writable, and zeros are a valid `sigaction` should the call fail.
    unsafe {
        libc::sigaction(signal.as_raw(), new.map_or(ptr::null(), ptr::from_ref), old.as_mut_ptr());
        old.assume_init()
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    swap_action(signal, None).sa_sigaction == libc::SIG_IGN
}

fn with_handler(signal: Signal, handler: libc::sighandler_t, work: impl FnOnce()) {
    let old = swap_action(signal, None);
    let mut new = old;
    (new.sa_sigaction, new.sa_flags) = (handler, 0);
    swap_action(signal, Some(&new));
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
