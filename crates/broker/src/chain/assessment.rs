//! A verdict, with all that the audit log says of it.

use keyfold_guard::{Finding, Level, Package, Subject, Verdict};
use serde::Serialize;

use crate::audit::Record;

/// What the chain says before anybody is asked.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Assessment {
    /// The verdict.
    pub verdict: Verdict,
    /// Each finding that nothing has lifted.
    pub findings: Vec<Finding>,
    /// For a person: which checks could not be made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The ids of all findings, lifted or not.
    #[serde(skip)]
    pub(super) rules: Vec<String>,
    /// What lifted or refused them.
    #[serde(skip)]
    pub(super) decided_by: Option<&'static str>,
    /// Whether its output is a listing of variables.
    #[serde(skip)]
    pub(crate) dumps_environment: bool,
    /// Those that are still to be looked up.
    #[serde(skip)]
    pub(super) packages: Vec<Package>,
    #[serde(skip)]
    pub(super) has_unknown_package: bool,
    /// The files that it would change, as far as they are known.
    #[serde(skip)]
    pub(crate) writes: Vec<String>,
}

impl Assessment {
    /// One that allows, unless there is this refusal.
    pub(crate) fn of(refusal: Option<Finding>) -> Self {
        let allowed = Self {
            verdict: Verdict::Allow,
            findings: Vec::new(),
            notes: Vec::new(),
            rules: Vec::new(),
            decided_by: None,
            dumps_environment: false,
            packages: Vec::new(),
            has_unknown_package: false,
            writes: Vec::new(),
        };
        refusal.into_iter().fold(allowed, Self::adding)
    }

    pub(crate) fn left_to_a_hook(subject: &Subject) -> Self {
        let dumps_environment = subject.dumps_environment();
        Self { dumps_environment, ..Self::of(None) }.decided(Verdict::Allow, "hook")
    }

    pub(crate) fn adding(mut self, finding: Finding) -> Self {
        let is_refusal = finding.level == Level::Deny;
        self.rules.push(finding.rule.to_string());
        self.findings.push(finding);
        match is_refusal {
            true => self.decided(Verdict::Deny, "rule"),
            false => Self { verdict: self.verdict.max(Verdict::Ask), ..self },
        }
    }

    /// Puts the decision in a record.
    pub(crate) fn stamp(&self, record: Record) -> Record {
        let (findings, decided_by) = (self.rules.clone(), self.decided_by.map(Into::into));
        Record {
            verdict: self.verdict.name().into(),
            findings,
            decided_by,
            notes: self.notes.clone(),
            ..record
        }
    }

    pub(super) fn decided(self, verdict: Verdict, by: &'static str) -> Self {
        Self { verdict, decided_by: Some(by), ..self }
    }
}
