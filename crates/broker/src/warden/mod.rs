//! The guards round the tools of an agent that somebody else runs: a verdict before each call, and a
//! clean result after it.

mod kept;
mod masks;
mod ruling;
mod tools;

use std::{borrow::Cow, collections::BTreeSet, ffi::OsString, path::Path, sync::Mutex};

use keyfold_core::{ProfileName, Secret, dotenv};
use keyfold_guard::{Context, Subject};
use keyfold_pool::since_1970;
use keyfold_redact::{Policy, Redactor, Report};
use keyfold_store::{Document, Freshness, Grant, Link, StoreError, files};
use serde_json::value::RawValue;
use tokio::io::AsyncWrite;

pub use self::{kept::Wardens, ruling::Ruling, tools::ToolCall};
use crate::{
    Attach, Broker, BrokerError, Chain, Command, Filter, Masking, Outcome, Profile, Request,
    audit::Record, filter::teach_environment, json::Cleaner, locked, place::Site,
};

/// Whose secrets a [`Warden`] masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// Its profile's alone. This is for a tenant, who could use a redactor to guess.
    Profile,
    /// Those in this process's environment too, which a host's tools can read.
    Process,
    /// Those of every linked profile too, since a host's tools can go from project to project.
    Linked,
}

/// One profile or none, held in memory with its redactor and its chain.
#[derive(Debug)]
pub struct Warden {
    broker: Broker,
    profile: Option<Profile>,
    redactor: Redactor,
    context: Context,
    grants: Vec<Grant>,
    notes: Vec<String>,
    freshness: Mutex<Freshness>,
}

impl Broker {
    /// Loads a profile, or with none the default policy. It releases no value.
    ///
    /// # Errors
    ///
    /// If a profile whose values are to be masked does not load.
    pub fn warden(&self, name: Option<&ProfileName>, reach: Reach) -> Result<Warden, BrokerError> {
        let mut freshness = Freshness::begin(since_1970());
        freshness.watch(name.map(|name| self.profiles.watch(name)).transpose()?);
        freshness.watch(name.iter().flat_map(|name| self.profiles.store().watch_files(name)));
        let profile = name.map(|name| self.profile(name)).transpose()?;
        freshness.end_by(profile.as_ref().and_then(|own| own.0.expires));
        let mut builder = profile.iter().fold(Redactor::builder(), |all, own| own.teach(all));
        let links = if reach == Reach::Linked { self.home.links()? } else { Vec::new() };
        let mut notes = Vec::new();
        let linked: BTreeSet<ProfileName> =
            links.iter().filter_map(|link| link.profile.parse().ok()).collect();
        for other in linked.iter().filter(|other| Some(*other) != name) {
            match self.profiles.watch(other) {
                Err(StoreError::UnknownProfile { .. }) => continue,
                begun => freshness.watch([begun?]),
            }
            freshness.watch(self.profiles.store().watch_files(other));
            let (secrets, problem) = self.secrets_of(other, &links);
            notes.extend(problem.map(|why| {
                format!("only the plain values of profile {other} are masked, since {why}")
            }));
            // One project's `postgres` or `secret` is a word in all the others.
            let is_word =
                |value: &[u8]| value.len() <= 10 && value.iter().all(u8::is_ascii_lowercase);
            let secrets = secrets.iter().filter(|(_, value)| !is_word(value.expose()));
            builder = secrets.fold(builder, |all, (name, value)| all.secret(name, value));
        }
        if reach != Reach::Profile {
            builder = teach_environment(builder, profile.as_ref(), &[]).0;
        }
        let mut broker = self.clone();
        name.into_iter()
            .for_each(|name| broker.audit = self.audit.keeping(name, Default::default()));
        Ok(Warden {
            context: self.context(profile.as_ref(), &Site::Host),
            grants: name.map(|name| self.grants(name)).transpose()?.unwrap_or_default(),
            redactor: builder.build(),
            freshness: freshness.into(),
            broker,
            profile,
            notes,
        })
    }

    /// What is masked of another project's profile. If that does not load, it is what each line of its
    /// `.env` files says by itself, with the reason: one project's slip must not stop the rest.
    fn secrets_of(
        &self,
        name: &ProfileName,
        links: &[Link],
    ) -> (Vec<(String, Secret)>, Option<BrokerError>) {
        // Its password manager is not to ask for a fingerprint at every call.
        let problem = match self
            .profiles
            .load(name, &|_| false)
            .map_err(Into::into)
            .and_then(|own| self.with_files(own))
        {
            Ok(own) => {
                return (
                    own.masked().into_iter().map(|(name, one)| (name.into(), one)).collect(),
                    None,
                );
            }
            Err(problem) => problem,
        };
        let folders = links.iter().filter(|link| link.profile == name.as_str());
        let texts = folders.filter_map(|link| files::read_env(&link.folder).ok().flatten());
        let texts: Vec<_> = texts.chain(self.profiles.text(name, Document::Env)).collect();
        let lines = texts
            .iter()
            .flat_map(|text| text.as_str().lines())
            .filter_map(|line| dotenv::parse(line).ok());
        let secret = |one: &dotenv::Entry| {
            Masking::of(self.profiles.defaults(), &one.name, &one.value).is_masked()
        };
        (lines.flatten().filter(secret).map(|one| (one.name, one.value)).collect(), Some(problem))
    }
}

impl Warden {
    /// Whether what it loaded still holds. If not, load another.
    pub fn is_current(&self) -> bool {
        locked(&self.freshness).is_current(since_1970())
    }

    /// Its profile.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// Its redactor.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Its chain, for what happens in `folder`, or else where the broker works.
    pub fn chain(&self, session: Option<&str>, folder: Option<&Path>) -> Chain<'_> {
        let mut context = Cow::Borrowed(&self.context);
        if let Some(other) = folder.filter(|folder| *folder != Path::new(&context.folder)) {
            let other = Path::new(&context.folder).join(other);
            context.to_mut().folder = Context::new("/", &other.to_string_lossy()).folder;
        }
        let (profile, grants) = (self.profile.as_ref(), self.grants.clone());
        Chain::new(&self.broker, profile, context, self.redactor.clone(), grants, session)
    }

    /// A tool's result in JSON as a model may have it, unless that is how it is: of the same shape,
    /// redacted, and wrapped if it came from the web or an MCP server.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn after(
        &self,
        call: &ToolCall<'_>,
        result: &RawValue,
    ) -> Result<Option<String>, BrokerError> {
        let mut cleaner = self.cleaner(call);
        let clean = cleaner.json(result.get());
        self.record_result(call, cleaner.report)?;
        Ok(matches!(clean, Cow::Owned(_)).then(|| clean.into()))
    }

    /// As [`after`](Self::after), for a result that is text, which may or may not be JSON.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn after_text(&self, call: &ToolCall<'_>, result: &str) -> Result<String, BrokerError> {
        let json = serde_json::from_str::<&RawValue>(result).ok();
        if let Some(json) = json.filter(|json| json.get().starts_with(['{', '['])) {
            return Ok(self.after(call, json)?.unwrap_or_else(|| result.into()));
        }
        let mut cleaner = self.cleaner(call);
        let clean = cleaner.value(None, result.as_bytes());
        self.record_result(call, cleaner.report)?;
        Ok(String::from_utf8_lossy(&clean).into())
    }

    /// A part of a file may be the middle of a private key, which only the whole shows to be one.
    fn redactor_for(&self, call: &ToolCall<'_>) -> Redactor {
        let path = call.file().map(|path| self.chain(None, call.folder).path(path));
        let bytes = path.map(|path| masks::start_of(&path, 1 << 20)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let blocks = text.split("-----BEGIN ").skip(1).filter_map(|rest| rest.split_once("-----"));
        let bodies = blocks
            .filter(|(kind, _)| kind.contains("PRIVATE KEY"))
            .filter_map(|(_, rest)| rest.split_once("-----END"));
        let is_body = |line: &&str| {
            line.len() >= 16
                && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        };
        let lines = Vec::from_iter(
            bodies.flat_map(|(body, _)| body.lines().map(str::trim)).filter(is_body),
        );
        if lines.is_empty() {
            return self.redactor.clone();
        }
        lines
            .into_iter()
            .fold(self.redactor.to_builder(), |all, line| all.secret("private-key", &line.into()))
            .build()
    }

    fn cleaner<'a>(&self, call: &ToolCall<'a>) -> Cleaner<'a> {
        let is_dump = |command: &str| Subject::Script(command.into()).dumps_environment();
        let policy =
            if call.command().is_some_and(is_dump) { Policy::EnvDump } else { Policy::Standard };
        let mut cleaner = Cleaner::new(self.redactor_for(call), policy);
        cleaner.source = call.is_untrusted.then_some(call.tool);
        cleaner
    }

    fn record_result(&self, call: &ToolCall<'_>, report: Report) -> Result<(), BrokerError> {
        let Some(profile) = self.profile.as_ref().filter(|_| report.changed()) else {
            return Ok(());
        };
        let mask = |text: &str| crate::command::cut(self.redactor.redact_command(text.as_bytes()));
        let record = Record {
            subject: Some(mask(call.tool)),
            session: call.session.map(mask),
            ..self.broker.record(profile.name(), "tool")
        };
        self.broker.audit().append(&Record { started: None, ..record.ended(report) })
    }

    /// Runs a host's shell in this process's place and environment, and cleans its output. Its command
    /// is not judged, since [`before`](Self::before) has done that. It gets the profile's values
    /// only under `inject` in `[hooks]`.
    ///
    /// # Errors
    ///
    /// If it cannot be started, or its output or the audit log cannot be written.
    pub async fn shell(
        self,
        argv: Vec<OsString>,
        stdout: impl AsyncWrite + Unpin,
        stderr: impl AsyncWrite + Unpin,
    ) -> Result<Outcome, BrokerError> {
        let Some(profile) = self.profile.filter(|own| own.policy().hooks().inject == Some(true))
        else {
            return Filter::of(self.redactor).run(argv, stdout, stderr).await;
        };
        let mut request = Request::new(profile.name().clone(), Command::Argv(argv));
        (request.attach, request.inherit_env) = (Attach::Foreground, true);
        (request.sandbox, request.judged_by) = (Some("none".into()), Some(self.redactor));
        self.broker.run(request, stdout, stderr).await
    }
}
