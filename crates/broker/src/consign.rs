//! For an adapter to a sandbox that keyfold cannot start itself, such as Modal's.

use std::{ffi::OsString, path::Path};

use keyfold_core::Secret;
use keyfold_redact::{Report, Stream};
use keyfold_sandbox::CredentialFile;

use crate::{Admitted, Broker, BrokerError, Request, audit::Record};

/// A command that has been allowed and recorded, with all that it is to get. The adapter puts
/// [`files`](Self::files) in a private folder, runs [`argv`](Self::argv) with [`env`](Self::env), passes
/// each of its streams through a [`stream`](Self::stream), and calls [`finish`](Self::finish).
#[derive(Debug)]
#[must_use]
pub struct Consignment(Admitted);

impl Broker {
    /// Puts a command through the guard chain as one for a container with no host mount. It blocks.
    ///
    /// # Errors
    ///
    /// As [`run`](Self::run), up to the command's start.
    pub fn consign(&self, request: Request) -> Result<Consignment, BrokerError> {
        self.clone().admit(Request { is_consigned: true, ..request }).map(Consignment)
    }
}

impl Consignment {
    /// The program and its arguments. Shell text is for `bash`.
    pub fn argv(&self) -> &[OsString] {
        &self.0.launch.argv
    }

    /// Its variables, if its files are put in `folder`. Of two with one name, the last wins.
    pub fn env(&self, folder: &Path) -> Vec<(OsString, Secret)> {
        self.0.launch.env.iter().cloned().chain(CredentialFile::env(self.files(), folder)).collect()
    }

    /// Its credential files. [`CredentialFile::pack`] makes a tar of them.
    pub fn files(&self) -> &[CredentialFile] {
        &self.0.launch.files
    }

    /// A filter for one of its streams; none if the request was `raw`.
    pub fn stream(&self) -> Option<Stream> {
        self.0.policy.map(|policy| self.0.redactor.stream_with(policy))
    }

    /// Records its status, if that is known, and what its streams changed.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn finish(self, exit: Option<u8>, report: Report) -> Result<(), BrokerError> {
        self.0.broker.audit().append(&Record { exit, ..self.0.record.ended(report) })
    }
}
