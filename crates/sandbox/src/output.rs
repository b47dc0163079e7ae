use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::{Command, Stdio},
    sync::Arc,
};

use rustix::{buffer::spare_capacity, io::Errno};
use tokio::io::{Interest, unix::AsyncFd};

/// The reading end of a child's output: a pipe or a pseudo-terminal.
#[derive(Debug)]
pub struct Output(pub(crate) Arc<AsyncFd<OwnedFd>>);

impl Output {
    pub(crate) fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self(Arc::new(crate::os::watch(fd)?)))
    }

    /// Reads into the spare capacity of `buffer`. `None` if there is nothing yet, and 0 at the end.
    ///
    /// # Errors
    ///
    /// If the read fails.
    pub fn try_read(&self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        match rustix::io::retry_on_intr(|| rustix::io::read(&*self.0, spare_capacity(buffer))) {
            Err(Errno::AGAIN) => Ok(None),
            // How a pseudo-terminal says that its other side is closed.
            Err(Errno::IO) => Ok(Some(0)),
            read => Ok(Some(read?)),
        }
    }

    /// If anything still holds the other end, leaves behind a process that throws away what it writes.
    pub fn discard(self) {
        if matches!(self.try_read(&mut Vec::with_capacity(1)), Ok(Some(0))) {
            return;
        }
        let reader = self.as_fd().try_clone_to_owned();
        // Without one, the writer finds its output closed.
        let _ = reader.and_then(|reader| {
            rustix::io::ioctl_fionbio(&reader, false)?;
            let mut cat = Command::new("/bin/cat");
            cat.env_clear()
                .current_dir("/")
                .stdin(reader)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
        });
    }

    /// At most how many bytes have been written and not yet read.
    pub fn backlog(&self) -> usize {
        // A terminal has more behind the buffer that it reports on.
        let hidden = if rustix::termios::isatty(&*self.0) { 128 << 10 } else { 0 };
        rustix::io::ioctl_fionread(&*self.0).map_or(0, |len| len as usize) + hidden
    }

    /// As [`try_read`](Self::try_read), waiting for something to read. Safe to cancel.
    ///
    /// # Errors
    ///
    /// If the read fails.
    pub async fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let read = |_: &OwnedFd| self.try_read(buffer)?.ok_or(io::ErrorKind::WouldBlock.into());
        self.0.async_io(Interest::READABLE, read).await
    }
}

/// Lets a pipe that has proved busy hold more, so that its two ends wait less for each other.
/// Anything else, or a pipe that may not grow, is left as it is.
pub fn widen_pipe(fd: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(fd, 1 << 20);
    #[cfg(not(target_os = "linux"))]
    let _ = fd;
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
