//! What passes between a cell and its owner.
//!
//! The control socket carries the [`Setup`], and then one byte with descriptors for each job. The
//! first descriptor is the job's own socket, which carries the [`Order`] in, and out one byte
//! with the init's pidfd and a port on the cell's loopback, and then [`Report`]s.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::{
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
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
use crate::CredentialFile;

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

/// A command, with all that it gets.
#[derive(Debug)]
pub(crate) struct Order {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<(OsString, Secret)>,
    pub(crate) files: Vec<CredentialFile>,
}

impl Order {
    pub(super) fn encode(&self) -> Zeroizing<Vec<u8>> {
        let variables = self.env.iter().flat_map(|(name, value)| [name.as_bytes(), value.expose()]);
        let files =
            self.files.iter().flat_map(|file| [file.path.as_bytes(), file.content.expose()]);
        let parts = self.argv.iter().map(|word| word.as_bytes()).chain(variables).chain(files);
        let len = parts.clone().map(|part| 8 + part.len()).sum::<usize>();
        let mut bytes = Zeroizing::new(Vec::with_capacity(24 + len));
        let counts = [self.argv.len(), self.env.len(), self.files.len()];
        bytes.extend(counts.iter().flat_map(|&count| (count as u64).to_ne_bytes()));
        parts.for_each(|part| put(&mut bytes, part));
        bytes
    }

    pub(super) fn read(from: &mut impl Read) -> io::Result<Self> {
        let (words, variables, files) = (number(from)?, number(from)?, number(from)?);
        let argv =
            (0..words).map(|_| take(from).map(OsString::from_vec)).collect::<io::Result<_>>()?;
        let mut pair =
            |_| io::Result::Ok((OsString::from_vec(take(from)?), Secret::from(take(from)?)));
        let env = (0..variables).map(&mut pair).collect::<io::Result<_>>()?;
        let file = |(path, content): (OsString, _)| CredentialFile {
            path: path.to_string_lossy().into(),
            variables: Vec::new(),
            content,
        };
        Ok(Self {
            argv,
            env,
            files: (0..files).map(|at| pair(at).map(file)).collect::<io::Result<_>>()?,
        })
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
