//! The launcher's calls that have no safe wrapper. The launcher has one thread throughout.

use std::{
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, RawFd},
        unix::net::UnixStream,
    },
    sync::atomic::{AtomicU64, Ordering},
};

use rustix::{
    net::{AddressFamily, SocketType, socket},
    process::{Pid, Signal},
    thread::UnshareFlags,
};

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes over an inherited socket, and closes every other descriptor but the standard streams.
pub(super) fn adopt_alone(inherited: RawFd) -> io::Result<UnixStream> {
    // SAFETY: the process has just started, so nothing in it owns a descriptor above 2. Number 3
    // is open once `dup2` has succeeded, and only the result owns it.
    unsafe {
        checked(libc::dup2(inherited, 3).into())?;
        checked(libc::fcntl(3, libc::F_SETFD, libc::FD_CLOEXEC).into())?;
        checked(libc::syscall(libc::SYS_close_range, 4, libc::c_uint::MAX, 0))?;
        if inherited == 0 {
            // Standard output is `/dev/null` then.
            checked(libc::dup2(1, 0).into())?;
        }
        Ok(UnixStream::from_raw_fd(3))
    }
}

/// Forks, with the child in these new namespaces. The child gets `None`.
pub(super) fn fork(namespaces: UnshareFlags) -> io::Result<Option<Pid>> {
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // SAFETY: with no stack and no shared memory this is `fork`, and no other thread can hold a lock.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    Ok(Pid::from_raw(pid as i32))
}

pub(super) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: there is no other thread whose descriptors could part from ours.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

pub(super) fn exit(code: i32) -> ! {
    // SAFETY: it ends the process, and has no precondition.
    unsafe { libc::_exit(code) }
}

/// Adds attributes to a mount, and with `recursive` to all beneath it.
pub(super) fn restrict_mount(mount: impl AsFd, attributes: u64, recursive: bool) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, len) = (mount.as_fd().as_raw_fd(), size_of_val(&change));
    // SAFETY: the path and the attributes are valid for the call, and it keeps neither.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &change, len)
    })
    .map(drop)
}

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid `ifreq`, and the call only reads it.
    checked(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()
    })
    .map(drop)
}

/// Sends SIGTERM to every other process of this init's namespace, stopped or not.
pub(super) fn terminate_the_rest() {
    for signal in [libc::SIGTERM, libc::SIGCONT] {
        // SAFETY: it has no precondition.
        unsafe { libc::kill(-1, signal) };
    }
}

static CAUGHT: AtomicU64 = AtomicU64::new(0);

extern "C" fn note(signal: libc::c_int) {
    CAUGHT.fetch_or(1 << signal, Ordering::SeqCst);
}

/// Lets a signal do no more than interrupt a wait. A program that is started gets the default back.
pub(super) fn catch(signal: Signal) {
    crate::os::set_handler(signal, note as *const () as libc::sighandler_t);
}

/// Whether it has come since this was last asked.
pub(super) fn was_caught(signal: Signal) -> bool {
    let bit = 1 << signal.as_raw();
    CAUGHT.fetch_and(!bit, Ordering::SeqCst) & bit != 0
}
