//! The verdict before a call.

use keyfold_guard::{
    Finding, Level, Subject, Verdict,
    skill::{Risk, Trust},
    text::visible,
    threat::{Scope, Severity, Threat},
};

use super::{ToolCall, Warden, masks, tools::Act};
use crate::{Assessment, BrokerError, Chain, command};

/// A host fetches from the user's own machine, where a private address is usual.
const REFUSED_URLS: [&str; 3] = ["blocked-site", "metadata-address", "not-allowed"];

/// What a host is to do with a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ruling {
    /// The verdict. For `ask`, the host asks its person.
    pub verdict: Verdict,
    /// Each finding that nothing has lifted.
    pub findings: Vec<Finding>,
    /// For a person: which checks could not be made.
    pub notes: Vec<String>,
    /// Unless it is allowed: why, for the model or the person. It is masked.
    pub reason: String,
}

impl Ruling {
    /// Whether an approval may hold for later calls with the same findings.
    pub fn is_grantable(&self) -> bool {
        self.findings.iter().all(|one| one.level == Level::Ask)
    }
}

/// The verdict on one thing that a call would do.
struct Judged {
    /// The audit log's name for it, if it is to be recorded.
    action: Option<&'static str>,
    assessment: Assessment,
    /// What it concerns, masked.
    shown: String,
}

impl Judged {
    /// Such a look mostly finds nothing, and is then not worth a record.
    fn second_look(finding: Option<Finding>, shown: String) -> Self {
        let action = finding.is_some().then_some("tool");
        Self { action, assessment: Assessment::of(finding), shown }
    }
}

impl Warden {
    /// Puts a call through the guards that apply to its tool, and records each verdict. It asks nobody
    /// but the reviewing model.
    ///
    /// # Errors
    ///
    /// If the profile is suspended, or the audit log cannot be written.
    pub fn before(&self, call: &ToolCall<'_>) -> Result<Ruling, BrokerError> {
        if let Some(profile) = self.profile().filter(|profile| profile.is_suspended()) {
            return Err(BrokerError::Suspended(profile.name().clone()));
        }
        let chain = self.chain(call.session, call.folder);
        let judged = match call.acts() {
            Ok(acts) => acts.iter().map(|act| self.judge(&chain, act)).collect::<Result<_, _>>()?,
            Err(argument) => {
                let reason = format!("the call has no text under \"{argument}\"");
                let refusal = Finding::new("bad-input", reason, Level::Deny);
                vec![Judged::second_look(Some(refusal), String::new())]
            }
        };
        let (mut ruling, mut asked) = (
            Ruling {
                verdict: Verdict::Allow,
                findings: vec![],
                notes: self.notes.clone(),
                reason: String::new(),
            },
            String::new(),
        );
        for Judged { action, assessment, shown } in judged {
            if assessment.verdict == Verdict::Ask {
                asked += &format!("\n\n{}", visible(&shown));
            }
            if let Some(action) = action {
                chain.record(action, shown, &assessment)?;
            }
            ruling.verdict = ruling.verdict.max(assessment.verdict);
            ruling.findings.extend(assessment.findings);
            ruling.notes.extend(assessment.notes);
        }
        ruling.findings.dedup();
        let findings: String = ruling.findings.iter().map(|one| format!("\n  {one}")).collect();
        ruling.reason = match ruling.verdict {
            Verdict::Allow => String::new(),
            Verdict::Ask => format!("keyfold: this needs a person's approval{findings}{asked}"),
            Verdict::Deny => format!("keyfold: refused{findings}"),
        };
        Ok(ruling)
    }

    fn judge(&self, chain: &Chain<'_>, act: &Act) -> Result<Judged, BrokerError> {
        let mask = |text: &str| self.redactor.redact_command(text.as_bytes());
        let (action, assessment, shown) = match act {
            Act::Judged(subject @ Subject::Read(path)) => {
                ("tool.read", chain.assess(subject, false), mask(path))
            }
            Act::Judged(subject) => {
                let assessment = chain.keeping_values(
                    &self.redactor,
                    chain.assess(subject, false),
                    &command::as_text(subject),
                );
                let assessment = chain.review(subject, chain.vet_packages(assessment));
                ("tool.run", assessment, chain.masked(subject))
            }
            Act::Write { path, text } => {
                let mut assessment = chain.assess(&Subject::Write(path.clone()), false);
                assessment.writes.push(path.clone());
                ("tool.write", chain.keeping_values(&self.redactor, assessment, text), mask(path))
            }
            Act::Track(path) => {
                let held = masks::held(&self.redactor, &chain.path(path)).0;
                let finding = held.iter().find(|label| self.redactor.knows(label)).map(|label| {
                    let reason = format!("edits a file that holds {label}, which the host would show the model unmasked if the file then changed");
                    let mut finding = Finding::new("edit-secret-file", reason, Level::Person);
                    finding.safer = Some("change it with a command, such as sed");
                    finding
                });
                return Ok(Judged::second_look(finding, mask(path)));
            }
            Act::Search(path) => {
                let reason =
                    "searches the text of a folder that has credentials or keyfold's home in it";
                let finding = chain
                    .holds_credentials(path)
                    .then(|| Finding::new("search-credentials", reason, Level::Person));
                return Ok(Judged::second_look(finding, mask(path)));
            }
            Act::Memory(text) => {
                let threats = keyfold_guard::threat::scan_text(text, Scope::Strict, &self.redactor);
                let verdict = if threats.is_empty() { Verdict::Allow } else { Verdict::Deny };
                let is_staged = chain.policy().content().stage_memory;
                ("tool.memory", stored(verdict, threats, is_staged), command::cut(mask(text)))
            }
            Act::Skill { path, text } => {
                let mut threats = chain.auditing(|auditor| auditor.file(path, text.as_bytes()));
                let mut verdict = Trust::AgentCreated.decides(Risk::of(&threats)).0;
                if chain.holds_a_value(text.as_bytes()) {
                    (verdict, threats) = (Verdict::Deny, vec![Chain::own_secret()]);
                }
                threats.retain(|one| one.severity > Severity::Medium);
                let is_staged = chain.policy().content().stage_skills;
                let shown = command::cut(mask(&format!("{path}\n{text}")));
                ("tool.skill", stored(verdict, threats, is_staged), shown)
            }
            Act::Fetch(url) => {
                let refusal = match chain.holds_a_value(url.as_bytes()) {
                    true => Some(finding(&Chain::own_secret(), Level::Deny)),
                    false => chain
                        .against_url(url, false)?
                        .filter(|one| REFUSED_URLS.contains(&&*one.rule)),
                };
                ("tool.fetch", Assessment::of(refusal), mask(url))
            }
        };
        Ok(Judged { action: Some(action), assessment, shown })
    }
}

fn finding(threat: &Threat, level: Level) -> Finding {
    Finding::new(threat.rule.clone(), threat.reason.clone(), level)
}

/// The host keeps its own memory and skills, so a write that would be staged is asked about.
fn stored(verdict: Verdict, threats: Vec<Threat>, is_staged: Option<bool>) -> Assessment {
    let findings = match verdict {
        Verdict::Deny => threats.iter().map(|one| finding(one, Level::Deny)).collect(),
        Verdict::Ask => threats.iter().map(|one| finding(one, Level::Person)).collect(),
        Verdict::Allow if is_staged == Some(true) => {
            vec![Finding::new(
                "staged-write",
                "the policy has each such write approved",
                Level::Person,
            )]
        }
        Verdict::Allow => Vec::new(),
    };
    findings.into_iter().fold(Assessment::of(None), Assessment::adding)
}
