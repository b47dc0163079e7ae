//! The one path: a profile's scope, a verdict, the command, and clean output.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use keyfold_core::{ProfileName, Secret, process_env};
use keyfold_redact::{Builder, MaskStyle, Policy, Redactor, Secrecy};
use keyfold_sandbox::{Attach, Launch};
use keyfold_store::Glob;
use tokio::io::AsyncWrite;

use crate::{
    Broker, BrokerError, Command, Masking, Outcome, Profile, audit::Record, profile::Values,
    relay::Relay,
};

/// A command to run for a profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Whose values it gets.
    pub profile: ProfileName,
    /// What to run.
    pub command: Command,
    /// How it is connected. By default it reads nothing and writes to pipes.
    pub attach: Attach,
    /// Where it starts, if not where this process is.
    pub folder: Option<PathBuf>,
    /// A name for the caller's session, for the audit log.
    pub session: Option<String>,
    /// When its process group is ended.
    pub timeout: Option<Duration>,
    /// Whether it gets the profile's values. They are masked either way. On by default.
    pub inject: bool,
    /// Whether it gets all of this process's variables, with the secret ones masked.
    pub inherit_env: bool,
    /// Whether its output is passed on unredacted. The audit log says so.
    pub raw: bool,
    /// What a secret is replaced with.
    pub mask: MaskStyle,
}

impl Request {
    /// A request with the safe defaults.
    pub fn new(profile: ProfileName, command: Command) -> Self {
        Self {
            profile,
            command,
            attach: Attach::Piped(Vec::new()),
            folder: None,
            session: None,
            timeout: None,
            inject: true,
            inherit_env: false,
            raw: false,
            mask: MaskStyle::Label,
        }
    }
}

/// A request that has been allowed and recorded.
struct Prepared {
    launch: Launch,
    redactor: Redactor,
    policy: Option<Policy>,
    timeout: Option<Duration>,
    record: Record,
    notes: Vec<String>,
}

impl Broker {
    /// Runs a command with its profile's values, and streams its clean output to `stdout` and
    /// `stderr`. Dropping the future kills the command's process group.
    ///
    /// # Errors
    ///
    /// If the profile does not load or is suspended, the audit log cannot be written, the command
    /// cannot be started, or its output cannot be passed on.
    pub async fn run(
        &self,
        request: Request,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
    ) -> Result<Outcome, BrokerError> {
        // Loading may wait for a password manager or a token endpoint.
        let broker = self.clone();
        let prepared = keyfold_core::spawn_blocking(move || broker.prepare(request)).await;
        let Prepared { launch, redactor, policy, timeout, record, notes } =
            prepared.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        let relay = Relay { redactor: &redactor, policy, timeout };
        let result = relay.run(launch, stdout, stderr).await;
        self.record_end(record, &result)?;
        result.map(|outcome| Outcome { notes, ..outcome })
    }

    fn prepare(mut self, request: Request) -> Result<Prepared, BrokerError> {
        if let Some(folder) = request.folder.as_ref().and_then(|folder| folder.canonicalize().ok())
        {
            self = self.working_in(folder);
        }
        let mut profile = self.profile(&request.profile)?;
        let inject = request.inject && !profile.is_suspended();
        let values =
            if inject { profile.values(&self.pools(&request.profile))? } else { Values::default() };
        let mut env = inherited(&profile, request.inherit_env);
        let known = teach_inherited(profile.teach(Redactor::builder()), &profile, &env);
        // The log never gets a partial mask, which shows part of a value.
        let styled =
            (request.mask != MaskStyle::Label).then(|| known.clone().mask(request.mask).build());
        let for_log = known.build();
        let redactor = styled.unwrap_or_else(|| for_log.clone());

        let record = Record {
            subject: Some(request.command.shown(&for_log)),
            session: request.session.map(|session| for_log.redact_command(session.as_bytes())),
            raw: request.raw,
            ..self.record(&request.profile, "run")
        };
        self.release(&profile, &record)?;

        env.retain(|(name, value)| {
            profile.removed.find_in(value).is_none()
                && values.unset.iter().all(|unset| name != &**unset)
        });
        env.extend(values.set.into_iter().map(|(name, value)| (name.into(), value)));
        let launch = Launch {
            argv: request.command.argv(),
            env,
            folder: request.folder,
            attach: request.attach,
        };
        let policy = (!request.raw).then(|| request.command.policy());
        Ok(Prepared {
            launch,
            redactor,
            policy,
            timeout: request.timeout,
            record,
            notes: values.notes,
        })
    }

    pub(crate) fn record_end(
        &self,
        start: Record,
        result: &Result<Outcome, BrokerError>,
    ) -> Result<(), BrokerError> {
        self.audit().append(&Record {
            exit: result.as_ref().ok().map(|outcome| outcome.exit.code()),
            error: result.as_ref().err().map(|error| error.code().into()),
            ..start.ended(result.as_ref().map(Outcome::report).unwrap_or_default())
        })
    }
}

/// The variables of this process that a child gets.
fn inherited(profile: &Profile, all: bool) -> Vec<(OsString, Secret)> {
    let passes =
        |name: &str| process_env::is_global(name) || Glob::any(profile.policy().pass_env(), name);
    process_env::vars().filter(|(name, _)| all || name.to_str().is_some_and(passes)).collect()
}

/// A shell's environment is full of prompts, colour tables and ids, so an inherited value needs
/// better evidence than one that somebody put in a `.env`.
fn teach_inherited(builder: Builder, profile: &Profile, env: &[(OsString, Secret)]) -> Builder {
    env.iter().fold(builder, |builder, (name, value)| {
        let name = name.to_string_lossy();
        let builder = profile.teach_removed(builder, &name, value);
        match Masking::of(profile.policy(), &name, value) {
            Masking::ListedSecret
            | Masking::Judged(Secrecy::SecretName | Secrecy::Embedded | Secrecy::Generated) => {
                builder.secret(&name, value)
            }
            Masking::ListedPublic => builder.public(value),
            _ => builder,
        }
    })
}
