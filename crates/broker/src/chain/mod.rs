//! The guard chain: the floor and the operator's deny rules; yolo, the allowlist and grants; the
//! dangerous rules with the scanner; a model; and last a person.

mod approve;
mod approver;
mod assessment;
mod content;
mod grants;
mod installer;
mod packages;
mod reviewer;
mod scanner;
mod writes;

use std::{
    borrow::Cow,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use keyfold_core::{Secret, process_env};
use keyfold_guard::{
    Context, Finding, Globs, Judgement, Level, MASKED_COMMAND, Subject, Turn, Verdict,
};
use keyfold_redact::Redactor;

use keyfold_store::{Approvals, Grant, Mode, Policy};

pub(crate) use self::scanner::Scanner;
pub use self::{
    approver::{Alert, Approver, Decision, Refusal},
    assessment::Assessment,
    content::Scan,
    installer::{InstallError, Installed},
    writes::{Change, PendingRow, PendingView, Write, Written},
};
use crate::{
    Broker, BrokerError, Masking, Profile, audit::Record, command, outbound::Bindings, place::Site,
};

/// The chain, set up for one profile or none. Its settings and grants are those of when it was made.
#[derive(Debug)]
pub struct Chain<'a> {
    broker: &'a Broker,
    profile: Option<&'a Profile>,
    approvals: &'a Approvals,
    context: Cow<'a, Context>,
    redactor: Redactor,
    bindings: Option<&'a Bindings>,
    grants: Vec<Grant>,
    /// Masked, as it is everywhere.
    session: Option<String>,
}

impl Broker {
    /// The chain for commands of `profile`, or with none for the default policy.
    ///
    /// # Errors
    ///
    /// If the profile's grants cannot be read.
    pub fn chain<'a>(
        &'a self,
        profile: Option<&'a Profile>,
        session: Option<&str>,
    ) -> Result<Chain<'a>, BrokerError> {
        let redactor = profile.map_or_else(Redactor::default, Profile::redactor);
        self.chain_with(profile, session, redactor, &Site::Host)
    }

    fn host(&self) -> Context {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let folder =
            self.profiles.working_folder().map(Into::into).or_else(|| std::env::current_dir().ok());
        let home = std::env::home_dir().unwrap_or_else(|| "/root".into());
        let mut context = Context::new(&text(&home), &text(&folder.unwrap_or_else(|| "/".into())));
        let own =
            self.home.root().canonicalize().or_else(|_| std::path::absolute(self.home.root()));
        context.own_home = own.ok().as_deref().map(text);
        let keys = self.key_files().into_iter().map(|path| path.canonicalize().unwrap_or(path));
        context.own_files = keys.map(|path| text(&path)).collect();
        context.is_here = true;
        context.set(
            "TMPDIR",
            Some(&process_env::var("TMPDIR").unwrap_or_else(|| "/tmp".into()).to_string_lossy()),
        );
        context
    }

    /// The place where the profile's commands run at `site`, with its rules and its variables.
    pub(crate) fn context(&self, profile: Option<&Profile>, site: &Site) -> Context {
        let approvals = self.policy_of(profile).approvals();
        let mut context = site.context().unwrap_or_else(|| self.host());
        context.allow = Globs::new(approvals.allow());
        context.ask = Globs::new(&approvals.ask);
        context.deny = Globs::new(&approvals.deny);
        context.write_roots = approvals.write_roots().into();

        let Some(profile) = profile else { return context };
        context.profile = Some(profile.name().to_string());
        for (variable, value) in profile.active() {
            let is_secret = Masking::of(profile.policy(), &variable.name, value).is_masked();
            context.set(&variable.name, value.expose_str().filter(|_| !is_secret));
            context.has_sudo_password |=
                variable.name == "SUDO_PASSWORD" && !value.expose().is_empty();
        }
        let declared = profile.policy().files().iter().filter_map(|file| file.env.as_deref());
        declared.chain([keyfold_sandbox::FILES_VARIABLE]).for_each(|name| context.set(name, None));
        context
    }

    fn policy_of<'a>(&'a self, profile: Option<&'a Profile>) -> &'a Policy {
        profile.map_or(self.profiles.defaults(), |profile| profile.policy())
    }

    pub(crate) fn chain_with<'a>(
        &'a self,
        profile: Option<&'a Profile>,
        session: Option<&str>,
        redactor: Redactor,
        site: &Site,
    ) -> Result<Chain<'a>, BrokerError> {
        let grants = profile.map(|own| self.grants(own.name())).transpose()?.unwrap_or_default();
        let context = Cow::Owned(self.context(profile, site));
        Ok(Chain::new(self, profile, context, redactor, grants, session))
    }
}

impl<'a> Chain<'a> {
    pub(crate) fn new(
        broker: &'a Broker,
        profile: Option<&'a Profile>,
        context: Cow<'a, Context>,
        redactor: Redactor,
        mut grants: Vec<Grant>,
        session: Option<&str>,
    ) -> Self {
        let session = session.map(|session| redactor.redact_command(session.as_bytes()));
        grants.retain(|grant| {
            (grant.session.is_none() || grant.session == session)
                && grant.expires_at > keyfold_pool::now()
        });
        let approvals = broker.policy_of(profile).approvals();
        Self { broker, profile, approvals, context, redactor, bindings: None, grants, session }
    }

    /// A verdict on `subject`, which is audited if there is a profile. Nothing is run but the
    /// scanner, and nobody is asked.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn check(&self, subject: &Subject) -> Result<Assessment, BrokerError> {
        let assessment = self.assess(subject, false);
        let action = match subject {
            Subject::Read(_) => "check.read",
            Subject::Write(_) => "check.write",
            Subject::Code(..) => "check.code",
            _ => "check",
        };
        if self.profile.is_some() {
            self.record(action, self.masked(subject), &assessment)?;
        }
        Ok(assessment)
    }

    /// A verdict on a URL, by the rules of the egress proxy. Its name is looked up, and nothing is
    /// fetched. It is audited if there is a profile.
    ///
    /// # Errors
    ///
    /// If a file under `block_files` cannot be used, or the audit log cannot be written.
    pub fn check_url(&self, url: &str) -> Result<Assessment, BrokerError> {
        let assessment = Assessment::of(self.against_url(url, true)?);
        let masked = self.redactor.redact_command(url.as_bytes());
        self.record("check.url", masked, &assessment).map(|()| assessment)
    }

    pub(crate) fn against_url(
        &self,
        url: &str,
        looks_up: bool,
    ) -> Result<Option<Finding>, BrokerError> {
        let own = self
            .profile
            .map(|profile| Bindings::new(profile, &[], None, false))
            .unwrap_or_default();
        let (guard, _) = self.broker.address_guard(self.policy(), self.bindings.unwrap_or(&own))?;
        let mask = |text: &str| self.redactor.redact_command(text.as_bytes());
        let verdict = match looks_up {
            true => guard.judge(self.broker.outbound.proxy.network(), url),
            false => url.parse().map_err(Into::into).and_then(|origin| guard.admit(&origin)),
        };
        Ok(verdict.err().map(|one| Finding::new(one.rule, mask(&one.reason), Level::Deny)))
    }

    pub(crate) fn policy(&self) -> &'a Policy {
        self.broker.policy_of(self.profile)
    }

    /// Whether a search of that folder would go through the user's credentials or keyfold's own.
    pub(crate) fn holds_credentials(&self, path: &str) -> bool {
        let Ok(folder) = self.path(if path == "~" { "~/" } else { path }).canonicalize() else {
            return false;
        };
        let homes = [Some(&self.context.home), self.context.own_home.as_ref()];
        homes.into_iter().flatten().any(|home| Path::new(home).starts_with(&folder))
    }

    /// Where a file tool's path leads.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(rest) => Path::new(&self.context.home).join(rest),
            None => Path::new(&self.context.folder).join(path),
        }
    }

    /// Masked text, less the keys that the redactor may not know.
    fn for_log(&self, masked: String) -> String {
        self.bindings.iter().fold(masked, |text, own| own.conceal(text))
    }

    /// Makes it the chain of a profile with these keys, which its redactor may not know.
    pub(crate) fn bound_by(self, bindings: &'a Bindings) -> Self {
        Self { bindings: Some(bindings), ..self }
    }

    /// Makes it the chain of a command that also gets `inherited`.
    pub(crate) fn inheriting(mut self, inherited: &[(OsString, Secret)]) -> Self {
        for name in inherited.iter().filter_map(|(name, _)| name.to_str()) {
            if !process_env::is_global(name) && name != "KEYFOLD_HOME" && !self.context.is_set(name)
            {
                self.context.to_mut().set(name, None);
            }
        }
        self
    }

    /// Makes it the chain of `subject` when that is given `input`. If the command would run its input,
    /// that is judged and shown with it.
    pub(crate) fn reading(mut self, subject: &Subject, input: &[u8]) -> Self {
        if !input.is_empty() {
            let without = self.context.judge(subject);
            self.context.to_mut().input = String::from_utf8_lossy(input).into();
            if self.context.judge(subject).reads_as(&without) {
                self.context.to_mut().input = String::new();
            }
        }
        self
    }

    /// Makes it parse long text only in this turn.
    pub(crate) fn taking_turns(mut self, turn: Option<Arc<Turn>>) -> Self {
        self.context.to_mut().turn = turn;
        self
    }

    /// With no profile there is no log.
    pub(crate) fn record(
        &self,
        action: &str,
        masked: String,
        assessment: &Assessment,
    ) -> Result<(), BrokerError> {
        let Some(profile) = self.profile else { return Ok(()) };
        let (subject, session) = (Some(command::cut(self.for_log(masked))), self.session.clone());
        let record = Record { subject, session, ..self.broker.record(profile.name(), action) };
        self.broker.audit().append(&assessment.stamp(record))
    }

    pub(crate) fn masked(&self, subject: &Subject) -> String {
        let command = command::masked(subject, &self.redactor);
        match self.masked_input() {
            input if input.is_empty() => command,
            input => format!("{command}\n# It runs its standard input, which is:\n{input}"),
        }
    }

    fn masked_input(&self) -> String {
        match &*self.context.input {
            "" => String::new(),
            input => self.redactor.redact_command(input.as_bytes()),
        }
    }

    /// The first four steps.
    pub(crate) fn assess(&self, subject: &Subject, yolo: bool) -> Assessment {
        let mut judgement = self.context.judge(subject);
        let dumps_environment = judgement.dumps_environment();
        let is_command = matches!(subject, Subject::Script(_) | Subject::Argv(_));
        let granted = |rule: &str| self.grants.iter().any(|grant| grant.rule == rule);
        let switched_off = match self.approvals.mode() {
            _ if yolo => Some("yolo"),
            Mode::Off => Some("mode"),
            _ => granted(Grant::YOLO).then_some("session-yolo"),
        };
        let mut notes = Vec::new();
        let is_open = judgement.verdict() != Verdict::Deny && switched_off.is_none();
        if is_command && is_open && !judgement.is_allowlisted() {
            notes.extend(self.broker.scanner.scan(
                || self.masked(subject),
                &self.redactor,
                &mut judgement,
            ));
        }

        let mut rules: Vec<String> =
            judgement.findings.iter().map(|finding| finding.rule.to_string()).collect();
        judgement.findings.retain(|finding| {
            finding.level != Level::Ask || !(switched_off.is_some() || granted(&finding.rule))
        });
        if is_command && judgement.verdict() == Verdict::Ask && !self.can_be_shown(subject) {
            judgement.add(&MASKED_COMMAND);
            rules.push(MASKED_COMMAND.id.into());
        }
        let verdict = judgement.verdict();
        let decided_by = match verdict {
            Verdict::Deny => Some("rule"),
            Verdict::Allow if !rules.is_empty() => switched_off.or(Some("grant")),
            Verdict::Allow => judgement.is_allowlisted().then_some("allowlist"),
            Verdict::Ask => None,
        };
        Assessment {
            verdict,
            findings: judgement.findings,
            notes,
            rules,
            decided_by,
            dumps_environment,
            packages: judgement.packages,
            has_unknown_package: judgement.has_unknown_package,
            writes: judgement.writes,
        }
    }

    /// Whether whoever sees the masked command sees all that it would do.
    fn can_be_shown(&self, subject: &Subject) -> bool {
        let (whole, masked) = (command::as_text(subject), command::masked(subject, &self.redactor));
        let input = self.masked_input();
        if whole == masked && input == self.context.input {
            return true;
        }
        let mut shown = Context::clone(&self.context);
        shown.input = input;
        shown.judge(&Subject::Script(masked)).reads_as(&self.read(whole))
    }

    fn read(&self, script: String) -> Judgement {
        self.context.judge(&Subject::Script(script))
    }
}
