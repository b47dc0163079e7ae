//! The one path: a profile's scope, a verdict, the command, and clean output.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use keyfold_core::{ProfileName, Secret, process_env};
use keyfold_guard::{Subject, Verdict};
use keyfold_redact::{Builder, MaskStyle, Policy, Redactor, Secrecy};
use keyfold_sandbox::{Attach, Launch, Place};
use keyfold_store::{FilePath, Glob, Watch};
use tokio::io::AsyncWrite;

use crate::{
    Approver, Assessment, Broker, BrokerError, Command, Masking, Outcome, Profile, Refusal, Stop,
    audit::Record,
    command, credentials, locked,
    outbound::{Bindings, Notes, Reporter},
    place::{Site, sandbox_name},
    profile::Values,
    relay::Relay,
    tenants::{Tenant, Tutor},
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
    /// `none`, `local` or one of the policy's sandboxes. By default it is the policy's choice.
    pub sandbox: Option<String>,
    /// Credential files for it, beside those that the policy declares and the caller's scope has.
    pub files: Vec<FilePath>,
    pub(crate) is_consigned: bool,
    /// Set if a host's hook has judged it. This is what that hook masks.
    pub(crate) judged_by: Option<Redactor>,
    /// Where it starts, if not where this process is. In a sandbox it starts in the workspace.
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
    /// Whether it is refused if it would write a mask in place of a value, as a model's may.
    pub keeps_values: bool,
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
            sandbox: None,
            files: Vec::new(),
            is_consigned: false,
            judged_by: None,
            folder: None,
            session: None,
            timeout: None,
            inject: true,
            inherit_env: false,
            raw: false,
            mask: MaskStyle::Label,
            yolo: false,
            keeps_values: false,
            approver: None,
        }
    }
}

/// A request that has been allowed and recorded.
#[derive(Debug)]
#[must_use]
pub struct Admitted {
    pub(crate) broker: Broker,
    pub(crate) launch: Launch,
    pub(crate) redactor: Redactor,
    tutor: Option<Tutor>,
    pub(crate) policy: Option<Policy>,
    timeout: Option<Duration>,
    pub(crate) record: Record,
    notes: Notes,
    warnings: Vec<String>,
    is_hosts: bool,
}

/// A profile as one request sees it.
pub(crate) struct Loaded {
    pub(crate) profile: Arc<Profile>,
    pub(crate) bindings: Arc<Bindings>,
    /// It knows what the command inherits too.
    pub(crate) redactor: Redactor,
    pub(crate) inherited: Vec<(OsString, Secret)>,
    pub(crate) site: Site,
    /// Begun before the profile was read, unless that is a tenant's.
    pub(crate) watch: Option<Box<dyn Watch>>,
}

impl Admitted {
    /// Runs the command as [`Broker::run`] does, and kills it if `stop` comes first.
    ///
    /// # Errors
    ///
    /// If it cannot be started, or its output or the audit log cannot be written.
    pub async fn run(
        self,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
        stop: impl Future<Output = Stop>,
    ) -> Result<Outcome, BrokerError> {
        let Self {
            broker, launch, redactor, tutor, policy, timeout, record, notes, warnings, ..
        } = self;
        let relay =
            Relay { redactor: &redactor, tutor, policy, timeout, spares_children: self.is_hosts };
        let result = relay.run(launch, stdout, stderr, stop).await;
        broker.record_end(record, &result)?;
        result.map(|outcome| Outcome { notes: locked(&notes).clone(), warnings, ..outcome })
    }
}

impl Broker {
    /// Runs a command with its profile's values, and streams its clean output to `stdout` and
    /// `stderr`. Dropping the future kills the command's process group.
    ///
    /// # Errors
    ///
    /// If the profile does not load or is suspended, the guard chain refuses, the audit log cannot
    /// be written, the command cannot be confined or started, or its output cannot be passed on.
    pub async fn run(
        &self,
        request: Request,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
    ) -> Result<Outcome, BrokerError> {
        // Loading may wait for a password manager or a token endpoint.
        let broker = self.clone();
        let admitted = keyfold_core::spawn_blocking(move || broker.admit(request)).await;
        let admitted =
            admitted.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        admitted?.run(stdout, stderr, std::future::pending()).await
    }

    /// The first half of [`run`](Self::run), which blocks.
    ///
    /// # Errors
    ///
    /// As `run`, up to the command's start.
    pub fn admit(self, request: Request) -> Result<Admitted, BrokerError> {
        self.admit_for(request, None)
    }

    /// A tenant's profile is in memory, and its sandbox is kept warm.
    pub(crate) fn admit_for(
        mut self,
        request: Request,
        tenant: Option<&Arc<Tenant>>,
    ) -> Result<Admitted, BrokerError> {
        let (shared, tenant) = (tenant, tenant.map(|tenant| &**tenant));
        let tutor = shared.cloned().map(Tutor::new);
        if let Some(folder) = request.folder.as_ref().and_then(|folder| folder.canonicalize().ok())
        {
            self = self.working_in(folder);
        }
        let subject = request.command.subject();
        let (loaded, assessment, shown) = self.guard(&request, &subject, tenant)?;
        let Loaded { profile, bindings, site, .. } = &loaded;
        let (mut env, wants_proxy) =
            (loaded.inherited.clone(), loaded.wants_proxy(tenant.is_some()));
        let may_run = !profile.is_suspended() && assessment.verdict == Verdict::Allow;
        let mut values = match request.inject && may_run {
            true => profile.values(&self.pools(&request.profile))?,
            false => Values::default(),
        };
        // The log never gets a partial mask, which shows part of a value.
        values.refreshed.retain(|pool| site.sees_all() || !bindings.hides(&pool.provider));
        let for_log = values.known_to(loaded.redactor.clone());
        let redactor = match request.mask {
            MaskStyle::Label => for_log.clone(),
            style => for_log.to_builder().mask(style).build(),
        };

        let record = assessment.stamp(Record {
            subject: Some(command::cut(bindings.conceal(for_log.redact_command(shown.as_bytes())))),
            session: request
                .session
                .as_ref()
                .map(|session| for_log.redact_command(session.as_bytes())),
            raw: request.raw,
            sandbox: matches!(site, Site::Sandbox(_))
                .then(|| sandbox_name(request.sandbox.as_deref(), profile, tenant).into()),
            ..self.record(&request.profile, "run")
        });
        if !may_run && !profile.is_suspended() {
            let refusal = Refusal::new(request.profile, assessment);
            return Err(self.refuse(record, BrokerError::Refused(Box::new(refusal))));
        }
        env.retain(|(name, value)| {
            profile.removed.find_in(value).is_none()
                && values.unset.iter().all(|unset| name != &**unset)
        });
        let mut equip = || {
            let files = if request.inject {
                self.chosen_files(profile, &request.files)?
            } else {
                Vec::new()
            };
            let (session, env) = (request.session.as_deref(), &mut env);
            Ok((files, self.place(profile, (site, wants_proxy), session, tenant, env)?))
        };
        let (files, place) = if may_run { equip() } else { Ok(Default::default()) }
            .map_err(|error| self.refuse(record.clone(), error))?;
        let (place, is_script) = (
            place.unwrap_or(Place::Host(request.folder)),
            matches!(request.command, Command::Script(_)),
        );
        self.release(profile, &Record { files: credentials::paths(&files), ..record.clone() })?;

        env.extend(values.set.into_iter().map(|(name, value)| (name.into(), value)));
        let (argv, attach) = (request.command.argv(site), request.attach);
        let mut launch = Launch { argv, is_script, env, files, outlet: None, place, attach };
        bindings.apply(profile, &mut launch);
        let (tutor, notes) =
            (tutor.map(|one| one.seeing_all(site.sees_all())), Notes::new(values.notes.into()));
        let warnings = [assessment.notes, bindings.misspelt(profile)].concat();
        if wants_proxy {
            let (session, notes) = (record.session.clone(), notes.clone());
            let reporter =
                Reporter { broker: self.clone(), profile: request.profile, session, notes };
            self.lead_out(loaded, shared, (reporter, request.inject), &mut launch)
                .map_err(|error| self.refuse(record.clone(), error))?;
        }
        let policy = if assessment.dumps_environment { Policy::EnvDump } else { Policy::Standard };
        Ok(Admitted {
            broker: self,
            launch,
            redactor,
            tutor,
            policy: (!request.raw).then_some(policy),
            timeout: request.timeout,
            record,
            notes,
            warnings,
            is_hosts: request.judged_by.is_some(),
        })
    }

    fn load(&self, request: &Request, tenant: Option<&Tenant>) -> Result<Loaded, BrokerError> {
        let (view, name) = (tenant.map(Tenant::load), &request.profile);
        let content = view.as_ref().map(|view| view.content()).transpose()?;
        let (watch, profile) = match content {
            Some(content) => (None, content.profile.clone()),
            None => (self.profiles.watch(name).ok(), Arc::new(self.profile(name)?)),
        };
        let inherited = inherited(&profile, request.inherit_env);
        let site = if request.is_consigned {
            Site::Adapter
        } else {
            self.site(request.sandbox.as_deref(), &profile, tenant)?
        };
        if site == Site::Host && tenant.is_some() && !self.settings().gateway.allow_unsandboxed {
            return Err(self.refuse(self.record(&request.profile, "run"), BrokerError::Unsandboxed));
        }
        let (bindings, redactor) = match tenant.zip(content) {
            Some((tenant, content)) => {
                (tenant.bindings(content).clone(), tenant.redactor(content, site.sees_all()))
            }
            None => {
                let id =
                    Bindings::are_wanted(&profile, false).then(|| self.profiles.identify(name));
                let new = |id| Bindings::new(&profile, &inherited, Some(id), false);
                let bindings = id.transpose()?.map(new).unwrap_or_default();
                let redactor =
                    bindings.teach(teach_all(&profile, &inherited), site.sees_all()).build();
                let wider = request.judged_by.as_ref().and_then(|more| redactor.extended(more));
                (bindings.into(), wider.unwrap_or(redactor))
            }
        };
        Ok(Loaded { profile, bindings, redactor, inherited, site, watch })
    }

    /// Puts the command through the guard chain, and returns the profile as it is afterwards, the
    /// verdict, and the masked command.
    fn guard(
        &self,
        request: &Request,
        subject: &Subject,
        tenant: Option<&Tenant>,
    ) -> Result<(Loaded, Assessment, String), BrokerError> {
        let loaded = self.load(request, tenant)?;
        let Loaded { profile, bindings, redactor, inherited, site, .. } = &loaded;
        let chain =
            self.chain_with(Some(profile), request.session.as_deref(), redactor.clone(), site)?;
        let chain =
            chain.inheriting(inherited).bound_by(bindings).taking_turns(tenant.map(Tenant::turn));
        let chain = match &request.attach {
            Attach::Piped(input) => chain.reading(subject, input),
            Attach::Foreground => chain,
        };
        let assessment = match request.judged_by {
            Some(_) => Assessment::left_to_a_hook(subject),
            None => chain.vet_packages(chain.assess(subject, request.yolo)),
        };
        let assessment = match request.keeps_values && *site == Site::Host {
            true => chain.keeping_values(redactor, assessment, &command::as_text(subject)),
            false => assessment,
        };
        let shown = chain.masked(subject);
        if assessment.verdict != Verdict::Ask || profile.is_suspended() {
            return Ok((loaded, assessment, shown));
        }
        let assessment = chain.approve(subject, assessment, request.approver.as_deref())?;
        if assessment.verdict != Verdict::Allow {
            return Ok((loaded, assessment, shown));
        }
        // An answer can take minutes, in which a key may have been removed.
        let now = self.load(request, tenant)?;
        if now.site != loaded.site {
            let record = Record {
                subject: Some(command::cut(now.bindings.conceal(shown))),
                ..self.record(&request.profile, "run")
            };
            return Err(self.refuse(record, BrokerError::Stopped(Stop::MOVED)));
        }
        Ok((now, assessment, shown))
    }

    pub(crate) fn record_end(
        &self,
        start: Record,
        result: &Result<Outcome, BrokerError>,
    ) -> Result<(), BrokerError> {
        self.audit().append(&Record {
            exit: result.as_ref().ok().map(|outcome| outcome.exit.code()),
            error: match result {
                Ok(outcome) => outcome.stopped.map(|stop| stop.code.into()),
                Err(error) => Some(error.code().into()),
            },
            ..start.ended(result.as_ref().map(Outcome::report).unwrap_or_default())
        })
    }
}

/// The variables of this process that a child gets.
pub(crate) fn inherited(profile: &Profile, all: bool) -> Vec<(OsString, Secret)> {
    let passes =
        |name: &str| process_env::is_global(name) || Glob::any(profile.policy().pass_env(), name);
    process_env::vars().filter(|(name, _)| all || name.to_str().is_some_and(passes)).collect()
}

/// Starts a redactor for a command that gets the profile's values and `env`.
///
/// A shell's environment is full of prompts, colour tables and ids, so an inherited value needs
/// better evidence than one that somebody put in a `.env`.
pub(crate) fn teach_all(profile: &Profile, env: &[(OsString, Secret)]) -> Builder {
    env.iter().fold(profile.teach(Redactor::builder()), |builder, (name, value)| {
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
