//! Redaction with no release: the caller has the secrets already and wants them kept out of a text.

use std::ffi::OsString;

use keyfold_core::process_env;
use keyfold_redact::{Builder, MIN_LEN, Policy, Redactor, Report, Secrecy, Stream};
use keyfold_sandbox::{Attach, Launch, Place};
use keyfold_store::Glob;
use tokio::io::AsyncWrite;

use crate::{
    Broker, BrokerError, Command, Masking, Outcome, Profile, audit::Record, place::Site,
    relay::Relay,
};

/// A redactor that knows this process's secret variables and, if given one, a profile's. It needs
/// no home, and is audited only when it has a profile.
#[derive(Debug)]
pub struct Filter<'a> {
    redactor: Redactor,
    policy: Policy,
    too_short: Vec<String>,
    audit: Option<(&'a Broker, Record)>,
    is_hosts: bool,
}

impl<'a> Filter<'a> {
    /// Adds to `builder` the profile's secrets, this process's secret-named variables and URLs with a credential, and those
    /// that `also` names.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn new(
        mut builder: Builder,
        profile: Option<(&'a Broker, &Profile)>,
        also: &[Glob],
        policy: Policy,
    ) -> Result<Self, BrokerError> {
        let mut audit = None;
        if let Some((broker, profile)) = profile {
            builder = profile.teach(builder);
            let record = broker.record(profile.name(), "redact");
            broker.audit().append(&record)?;
            audit = Some((broker, record));
        }
        let (builder, too_short) = teach_environment(builder, profile.map(|(_, own)| own), also);
        Ok(Self { redactor: builder.build(), policy, too_short, audit, is_hosts: false })
    }

    /// One for a host's shell.
    pub(crate) fn of(redactor: Redactor) -> Self {
        Self {
            redactor,
            policy: Policy::Standard,
            too_short: Vec::new(),
            audit: None,
            is_hosts: true,
        }
    }

    /// The variables that were asked for by name and cannot be masked.
    pub fn too_short(&self) -> &[String] {
        &self.too_short
    }

    /// Its redactor.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// A stream through the filter.
    pub fn stream(&self) -> Stream {
        self.redactor.stream_with(self.policy)
    }

    /// Records what the filter's streams changed.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn finish(self, report: Report) -> Result<(), BrokerError> {
        self.audit.map_or(Ok(()), |(broker, record)| broker.audit().append(&record.ended(report)))
    }

    /// Runs a program in this process's place and environment, and cleans both of its streams.
    ///
    /// # Errors
    ///
    /// If it cannot be started, or its output or the audit log cannot be written.
    pub async fn run(
        self,
        argv: Vec<OsString>,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
    ) -> Result<Outcome, BrokerError> {
        let command = Command::Argv(argv);
        let policy =
            if command.subject().dumps_environment() { Policy::EnvDump } else { self.policy };
        let env = process_env::vars().collect();
        let launch = Launch {
            argv: command.argv(&Site::Host),
            is_script: false,
            files: Vec::new(),
            outlet: None,
            env,
            place: Place::Host(None),
            attach: Attach::Foreground,
        };
        let relay = Relay {
            redactor: &self.redactor,
            tutor: None,
            policy: Some(policy),
            timeout: None,
            spares_children: self.is_hosts,
        };
        let result = relay.run(launch, stdout, stderr, std::future::pending()).await;
        if let Some((broker, record)) = self.audit {
            broker.record_end(record, &result)?;
        }
        result
    }
}

/// Adds this process's secret variables, and those that `also` names. Returns too those that are too
/// short for it.
pub(crate) fn teach_environment(
    mut builder: Builder,
    profile: Option<&Profile>,
    also: &[Glob],
) -> (Builder, Vec<String>) {
    let rules = profile.map(|profile| profile.policy().clone()).unwrap_or_default();
    let mut too_short = Vec::new();
    let mut own: Vec<_> = process_env::vars().collect();
    own.sort_by(|a, b| a.0.cmp(&b.0));
    for (name, value) in own {
        let name = name.to_string_lossy();
        if let Some(profile) = profile {
            builder = profile.teach_removed(builder, &name, &value);
        }
        let masked = match Masking::of(&rules, &name, &value) {
            Masking::ListedSecret | Masking::Judged(Secrecy::SecretName | Secrecy::Embedded) => {
                true
            }
            Masking::Global => false,
            _ => Glob::any(also, &name),
        };
        if masked && (1..MIN_LEN).contains(&value.expose().len()) {
            too_short.push(name.into_owned());
        } else if masked {
            builder = builder.secret(&name, &value);
        }
    }
    (builder, too_short)
}
