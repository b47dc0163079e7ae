//! The one path: a profile's scope, a verdict, the command, and clean output.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use keyfold_core::{ProfileName, Secret, process_env};
use keyfold_guard::{Subject, Verdict};
use keyfold_redact::{Builder, MaskStyle, Policy, Redactor, Secrecy};
use keyfold_sandbox::{Attach, Launch};
use keyfold_store::Glob;
use tokio::io::AsyncWrite;

use crate::{
    Approver, Assessment, Broker, BrokerError, Command, Masking, Outcome, Profile, Refusal,
    audit::Record, command, profile::Values, relay::Relay,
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
    /// A name for the caller's session, for grants and the audit log.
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
    /// Whether it runs with no approval. The floor and the operator's deny rules still apply.
    pub yolo: bool,
    /// Who is asked if it needs one. With nobody, it is refused.
    pub approver: Option<Arc<dyn Approver>>,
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
            yolo: false,
            approver: None,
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
    warnings: Vec<String>,
}

impl Broker {
    /// Runs a command with its profile's values, and streams its clean output to `stdout` and
    /// `stderr`. Dropping the future kills the command's process group.
    ///
    /// # Errors
    ///
    /// If the profile does not load or is suspended, the guard chain refuses, the audit log cannot
    /// be written, the command cannot be started, or its output cannot be passed on.
    pub async fn run(
        &self,
        request: Request,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
    ) -> Result<Outcome, BrokerError> {
        // Loading may wait for a password manager or a token endpoint.
        let broker = self.clone();
        let prepared = keyfold_core::spawn_blocking(move || broker.prepare(request)).await;
        let Prepared { launch, redactor, policy, timeout, record, notes, warnings } =
            prepared.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        let relay = Relay { redactor: &redactor, policy, timeout };
        let result = relay.run(launch, stdout, stderr).await;
        self.record_end(record, &result)?;
        result.map(|outcome| Outcome { notes, warnings, ..outcome })
    }

    fn prepare(mut self, request: Request) -> Result<Prepared, BrokerError> {
        if let Some(folder) = request.folder.as_ref().and_then(|folder| folder.canonicalize().ok())
        {
            self = self.working_in(folder);
        }
        let subject = request.command.subject();
        let (mut profile, assessment) = self.guard(&request, &subject)?;
        let inject =
            request.inject && !profile.is_suspended() && assessment.verdict == Verdict::Allow;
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
            subject: Some(command::cut(command::masked(&subject, &for_log))),
            session: request.session.map(|session| for_log.redact_command(session.as_bytes())),
            raw: request.raw,
            ..self.record(&request.profile, "run")
        };
        let record = assessment.stamp(record);
        if assessment.verdict != Verdict::Allow && !profile.is_suspended() {
            let refusal = Refusal::new(request.profile, assessment);
            return Err(self.refuse(record, BrokerError::Refused(Box::new(refusal))));
        }
        self.release(&profile, &record)?;
        let warnings = assessment.notes;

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
            warnings,
        })
    }

    /// Puts the command through the guard chain, and returns the profile as it is afterwards.
    fn guard(
        &self,
        request: &Request,
        subject: &Subject,
    ) -> Result<(Profile, Assessment), BrokerError> {
        let profile = self.profile(&request.profile)?;
        let env = inherited(&profile, request.inherit_env);
        let redactor = teach_inherited(profile.teach(Redactor::builder()), &profile, &env).build();
        let chain =
            self.chain_with(Some(&profile), request.session.as_deref(), redactor)?.inheriting(&env);
        let assessment = chain.assess(subject, request.yolo);
        if assessment.verdict != Verdict::Ask || profile.is_suspended() {
            return Ok((profile, assessment));
        }
        let assessment = chain.approve(subject, assessment, request.approver.as_deref())?;
        // An answer can take minutes, in which a key may have been removed.
        Ok((
            if assessment.verdict == Verdict::Allow {
                self.profile(&request.profile)?
            } else {
                profile
            },
            assessment,
        ))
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
