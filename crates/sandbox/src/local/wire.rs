//! What passes between a cell and its owner.
//!
//! The control socket carries the [`Setup`], and then one byte with descriptors for each job. The
//! first descriptor is the job's own socket, which carries the [`Order`] in, and out one byte
//! with the init's pidfd and then [`Report`]s.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::{
    ffi::{OsStr, OsString},
    io::{self, IoSlice, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
};

use keyfold_core::Secret;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::Plan;

/// Sent on a job's socket: ask all its processes to end.
pub(super) const TERMINATE: u8 = b'T';

#[derive(Deserialize, Serialize)]
pub(super) struct Setup {
    pub(super) plan: Plan,
    /// Whether it runs one command, with the launcher's streams and in its process group.
    pub(super) in_place: bool,
}

/// One line of JSON.
#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Report {
    Started,
    Unconfined(String),
    /// The system's error number, and whether the program's file exists.
    NotStarted(i32, bool),
    Code(u8),
    Signal(u8),
    Full,
}

/// A command: its arguments, then its variables' names and values in turn.
pub(super) struct Order(Vec<Secret>, usize);

impl Order {
    pub(super) fn encode(argv: &[OsString], env: &[(OsString, Secret)]) -> Zeroizing<Vec<u8>> {
        let variables = env.iter().flat_map(|(name, value)| [name.as_bytes(), value.expose()]);
        let parts = argv.iter().map(|word| word.as_bytes()).chain(variables);
        let len = parts.clone().map(|part| 8 + part.len()).sum::<usize>();
        let mut bytes = Zeroizing::new(Vec::with_capacity(16 + len));
        bytes.extend([argv.len(), env.len()].iter().flat_map(|&n| (n as u64).to_ne_bytes()));
        parts.for_each(|part| put(&mut bytes, part));
        bytes
    }

    pub(super) fn read(from: &mut impl Read) -> io::Result<Self> {
        let (words, variables) = (number(from)?, number(from)?);
        let parts = (0..words + 2 * variables).map(|_| take(from).map(Secret::from));
        Ok(Self(parts.collect::<io::Result<_>>()?, words))
    }

    pub(super) fn argv(&self) -> impl Iterator<Item = &OsStr> {
        self.0[..self.1].iter().map(|word| OsStr::from_bytes(word.expose()))
    }

    pub(super) fn env(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let text = |part| OsStr::from_bytes(Secret::expose(part));
        self.0[self.1..].chunks_exact(2).map(move |pair| (text(&pair[0]), text(&pair[1])))
    }
}

/// Sends one byte, with up to four descriptors.
pub(super) fn send(socket: impl AsFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(descriptors));
    net::sendmsg(socket, &[IoSlice::new(b"D")], &mut attached, SendFlags::empty())?;
    Ok(())
}

/// The descriptors that came with the next byte; none at the end.
pub(super) fn receive(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, FLAGS)
    })?;
    Ok(match attached.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(all)) => all.collect(),
        _ => Vec::new(),
    })
}

pub(super) fn put(bytes: &mut Vec<u8>, part: &[u8]) {
    bytes.extend((part.len() as u64).to_ne_bytes());
    bytes.extend_from_slice(part);
}

pub(super) fn take(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut part = vec![0; number(from)?];
    from.read_exact(&mut part).map(|()| part)
}

fn number(from: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes) as usize)
}
