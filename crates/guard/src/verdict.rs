use std::{borrow::Cow, fmt};

use serde::Serialize;

use crate::{Package, Rule};

/// What is to happen, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[must_use]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Verdict {
    /// It may go ahead.
    Allow,
    /// It needs an approval.
    Ask,
    /// Nothing can allow it.
    Deny,
}

/// What can lift a finding, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Level {
    /// An approval, a grant, the allowlist, or switching approvals off.
    Ask,
    /// Only a person, each time: the command could not be judged, so it may hide anything.
    Person,
    /// Nothing.
    Deny,
}

/// One thing that is wrong. It quotes nothing of what was judged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    /// The rule's stable id.
    pub rule: Cow<'static, str>,
    /// What would happen.
    pub reason: Cow<'static, str>,
    /// A safer way to the same end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safer: Option<&'static str>,
    /// What can lift it.
    pub level: Level,
}

/// All that was found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// The findings, one for each rule, in the order that they were met.
    pub findings: Vec<Finding>,
    /// The packages that it would fetch from a registry and run.
    pub packages: Vec<Package>,
    /// Whether it would also run one whose name is known only by then.
    pub has_unknown_package: bool,
    /// The first files that it would change, as far as their paths are known.
    pub writes: Vec<String>,
    /// Whether the output is a listing of variables.
    pub(crate) dumps_environment: bool,
    /// How many programs the allowlist covers, and how many it does not.
    pub(crate) covered: (usize, usize),
    /// A digest of the programs, flags, syntax and calls, without the operands.
    pub(crate) shape: u64,
}

impl Verdict {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl Finding {
    /// One that comes from no built-in rule.
    pub fn new(
        rule: impl Into<Cow<'static, str>>,
        reason: impl Into<Cow<'static, str>>,
        level: Level,
    ) -> Self {
        Self { rule: rule.into(), reason: reason.into(), safer: None, level }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.reason)?;
        self.safer.map_or(Ok(()), |safer| write!(f, " (safer: {safer})"))
    }
}

impl From<&Rule> for Finding {
    fn from(rule: &Rule) -> Self {
        Self { safer: rule.safer, ..Self::new(rule.id, rule.reason, rule.level) }
    }
}

impl Judgement {
    /// The verdict of its gravest finding.
    pub fn verdict(&self) -> Verdict {
        match self.findings.iter().map(|finding| finding.level).max() {
            None => Verdict::Allow,
            Some(Level::Ask | Level::Person) => Verdict::Ask,
            Some(Level::Deny) => Verdict::Deny,
        }
    }

    /// Whether the allowlist covers every program in it.
    pub fn is_allowlisted(&self) -> bool {
        matches!(self.covered, (1.., 0)) && self.findings.is_empty()
    }

    /// Adds a finding, unless its rule has one.
    pub fn add(&mut self, finding: impl Into<Finding>) {
        let finding = finding.into();
        if self.findings.iter().all(|old| old.rule != finding.rule) {
            self.findings.push(finding);
        }
    }

    /// Whether both were read in full, and have the same programs, flags, syntax and findings. A
    /// copy that is shown in place of a command must pass this.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.shape == other.shape && self.findings == other.findings && self.is_complete()
    }

    pub(crate) fn is_complete(&self) -> bool {
        use crate::rules::catalogue::{TOO_DEEP, TOO_LONG, UNPARSED};
        self.findings.iter().all(|finding| {
            [TOO_DEEP.id, TOO_LONG.id, UNPARSED.id].iter().all(|id| finding.rule != *id)
        })
    }
}
