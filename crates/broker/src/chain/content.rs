//! What comes in: text, context files, memory and skills.

use std::ops::Range;

use keyfold_guard::{
    Context, Verdict, Wrapper,
    skill::{Audit, Auditor, Bundle, Trust},
    threat::{self, Scope, Threat},
};
use keyfold_store::Digest;
use serde::Serialize;

use super::Chain;
use crate::{Broker, BrokerError, ProfileName, audit::Record, command};

/// Stands on a line of its own between the entries of a memory file.
const DIVIDER: &str = "§";
const MAX_FINDINGS: usize = 500;

/// What a scan found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Scan {
    /// `deny` if anything is kept from the model.
    pub verdict: Verdict,
    /// For the owner, and never for the model: each has an excerpt.
    pub findings: Vec<Threat>,
    /// What may go to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// For a context file with a finding: what its owner can accept.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub digest: Option<Digest>,
}

impl Scan {
    pub(super) fn of(findings: Vec<Threat>) -> Self {
        let verdict = if findings.is_empty() { Verdict::Allow } else { Verdict::Deny };
        Self { verdict, findings, text: None, digest: None }
    }
}

/// The rules and the first lines, and nothing of the text.
fn notice(what: &str, findings: &[Threat]) -> String {
    let places: Vec<_> =
        findings.iter().take(5).map(|one| format!("{} at line {}", one.rule, one.line)).collect();
    format!(
        "[BLOCKED: {what} was withheld as a possible attack ({}). Its owner can review it.]",
        places.join(", ")
    )
}

fn is_divided(text: &str) -> bool {
    text.split(['\n', '\r']).any(|line| line.trim() == DIVIDER)
}

/// `text` with one more entry. A file that has several and no divider keeps its own way.
pub(super) fn with_entry(text: &str, entry: &str) -> String {
    let divider = if is_divided(text) || entries(text).len() < 2 { DIVIDER } else { "" };
    format!("{}\n{divider}\n{entry}", text.trim_end())
}

/// Where each entry is, with the number of its first line. A file with no divider is taken paragraph
/// by paragraph, and a list item by item.
pub(super) fn entries(text: &str) -> Vec<(usize, Range<usize>)> {
    let is_divided = is_divided(text);
    let (mut all, mut is_open, mut at) = (Vec::<(usize, Range<usize>)>::new(), false, 0);
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    for (number, line) in (1..).zip(text.split_inclusive(ending)) {
        let (own, place) = (line.trim(), at..at + line.trim_end().len());
        is_open &= if is_divided {
            own != DIVIDER
        } else {
            let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
            !own.is_empty()
                && !["- ", "* ", ". ", "#"].iter().any(|mark| unnumbered.starts_with(mark))
        };
        match all.last_mut().filter(|_| is_open) {
            _ if own.is_empty() || own == DIVIDER => {}
            Some((_, last)) => last.end = place.end,
            None => {
                all.push((number, place));
                is_open = true;
            }
        }
        at += line.len();
    }
    all
}

impl Chain<'_> {
    /// Scans a text.
    ///
    /// # Errors
    ///
    /// As for each of these scans: if there is a profile, and its audit log cannot be written.
    pub fn scan_text(&self, bytes: &[u8], scope: Scope) -> Result<Scan, BrokerError> {
        self.recorded(
            "scan.text",
            scope.name(),
            Scan::of(threat::scan(bytes, scope, &self.redactor)),
        )
    }

    /// A context file as a model may have it: redacted or, if it has a finding that its owner has not
    /// accepted, one line.
    ///
    /// # Errors
    ///
    /// As [`scan_text`](Self::scan_text).
    pub fn scan_context(&self, name: &str, bytes: &[u8]) -> Result<Scan, BrokerError> {
        let (text, findings) = self.cleaned(&threat::decode(bytes), Scope::Context);
        let digest = (!findings.is_empty()).then(|| Digest::of(bytes));
        let profile = self.profile.map(|profile| profile.name());
        let scan = match &digest {
            Some(own) if !self.broker.profiles.is_accepted(profile, own) => Scan {
                text: Some(notice(&self.label(name), &findings) + "\n"),
                digest,
                ..Scan::of(findings)
            },
            _ => Scan { verdict: Verdict::Allow, text: Some(text), digest, findings },
        };
        self.recorded("scan.context", name, scan)
    }

    /// A memory file as a model may have it: each entry with a finding is one line. It depends on the
    /// file and the profile's secrets alone, and the file stays as it is.
    ///
    /// # Errors
    ///
    /// As [`scan_text`](Self::scan_text).
    pub fn scan_memory(&self, name: &str, bytes: &[u8]) -> Result<Scan, BrokerError> {
        let (text, mut findings) = (threat::decode(bytes), Vec::new());
        let (mut snapshot, mut done) = (String::with_capacity(text.len()), 0);
        for (first, place) in entries(&text) {
            let found = self.in_entry(first, &text[place.clone()]);
            if !found.is_empty() {
                snapshot.extend([&text[done..place.start], &notice("an entry of memory", &found)]);
                done = place.end;
                findings
                    .extend(found.into_iter().take(MAX_FINDINGS.saturating_sub(findings.len())));
            }
        }
        snapshot += &text[done..];
        // An attack may lie across entries.
        let (mut snapshot, across) = self.cleaned(&snapshot, Scope::Strict);
        if !across.is_empty() {
            snapshot = notice("this memory", &across) + "\n";
            findings.extend(across);
        }
        self.recorded("scan.memory", name, Scan { text: Some(snapshot), ..Scan::of(findings) })
    }

    /// A tool's result, redacted and wrapped. Its findings are advice, and keep nothing back.
    ///
    /// # Errors
    ///
    /// As [`scan_text`](Self::scan_text).
    pub fn scan_result(&self, source: &str, bytes: &[u8]) -> Result<Scan, BrokerError> {
        let ((text, findings), mut out) =
            (self.cleaned(&threat::decode(bytes), Scope::Context), Vec::new());
        let mut wrapper = Wrapper::new(&self.redactor.redact_str(source), &mut out);
        wrapper.feed(text.as_bytes(), &mut out);
        wrapper.finish(&mut out);
        let text = Some(String::from_utf8_lossy(&out).into());
        self.recorded(
            "scan.result",
            source,
            Scan { verdict: Verdict::Allow, text, ..Scan::of(findings) },
        )
    }

    /// Audits a skill from `source`. `force` is its owner's word, and lifts what that can.
    ///
    /// # Errors
    ///
    /// As [`scan_text`](Self::scan_text).
    pub fn scan_skill(
        &self,
        skill: &Bundle,
        source: &str,
        force: bool,
    ) -> Result<Audit, BrokerError> {
        let trust = match &self.policy().content().trusted {
            Some(own) => Trust::of(source, own.iter().map(|name| &**name)),
            None => Trust::of(source, Trust::REPOSITORIES),
        };
        let audit = self.auditing(|auditor| auditor.audit(skill, trust, force));
        let by = (force && audit.forcible).then_some("force");
        self.record_scan("scan.skill", source, (audit.verdict, by), &audit.findings).map(|()| audit)
    }

    /// A skill is judged for no machine in particular, and by no rule of the operator's.
    pub(crate) fn auditing<T>(&self, work: impl FnOnce(&Auditor<'_>) -> T) -> T {
        let mut context = Context::new("/home/user", "/home/user/project");
        context.turn = self.context.turn.clone();
        work(&Auditor { redactor: &self.redactor, context: &context })
    }

    pub(super) fn in_entry(&self, first_line: usize, entry: &str) -> Vec<Threat> {
        let mut found = threat::scan_text(entry, Scope::Strict, &self.redactor);
        found.iter_mut().for_each(|one| one.line += first_line - 1);
        found
    }

    /// The text, redacted, and its findings. Dropping a tagged span joins what was round it.
    fn cleaned(&self, text: &str, scope: Scope) -> (String, Vec<Threat>) {
        let (clean, findings) =
            (self.redactor.redact_str(text), threat::scan_text(text, scope, &self.redactor));
        let is_settled = !findings.is_empty() || clean == text;
        let findings =
            if is_settled { findings } else { threat::scan_text(&clean, scope, &self.redactor) };
        (clean, findings)
    }

    /// A file's name is somebody else's text too.
    fn label(&self, name: &str) -> String {
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
        let is_plain = (1..=40).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if is_plain && threat::scan_text(name, Scope::Strict, &self.redactor).is_empty() {
            name
        } else {
            "a context file"
        }
        .into()
    }

    fn recorded(&self, action: &str, subject: &str, scan: Scan) -> Result<Scan, BrokerError> {
        let by = (scan.verdict == Verdict::Allow && scan.digest.is_some()).then_some("accepted");
        self.record_scan(action, subject, (scan.verdict, by), &scan.findings).map(|()| scan)
    }

    pub(super) fn record_scan(
        &self,
        action: &str,
        subject: &str,
        (verdict, by): (Verdict, Option<&str>),
        findings: &[Threat],
    ) -> Result<(), BrokerError> {
        let Some(profile) = self.profile else { return Ok(()) };
        let place = |one: &Threat| format!("{}:{}", one.rule, one.line);
        self.broker.audit().append(&Record {
            subject: Some(command::cut(
                self.for_log(self.redactor.redact_command(subject.as_bytes())),
            )),
            session: self.session.clone(),
            verdict: verdict.name().into(),
            decided_by: by.map(Into::into),
            findings: findings.iter().take(20).map(place).collect(),
            ..self.broker.record(profile.name(), action)
        })
    }
}

impl Broker {
    /// Lets exactly this content through as a context file, for one profile or for all; or takes that back.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or it cannot be stored or recorded.
    pub fn accept(
        &self,
        name: Option<&ProfileName>,
        digest: &Digest,
        is_accepted: bool,
    ) -> Result<(), BrokerError> {
        self.profiles.set_accepted(name, digest, is_accepted)?;
        let action = if is_accepted { "scan.accept" } else { "scan.unaccept" };
        let record =
            name.map_or_else(|| self.home_record(action), |name| self.record(name, action));
        self.audit().append(&Record { subject: Some(digest.to_string()), ..record })
    }
}
