//! One shape for what each guard says.

use keyfold_broker::guard::{self, Level, Verdict};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::invalid;

#[pyclass(frozen, get_all, module = "keyfold")]
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Finding {
    rule: String,
    reason: String,
    level: Option<String>,
    safer: Option<String>,
    severity: Option<String>,
    file: Option<String>,
    line: Option<usize>,
    excerpt: Option<String>,
}

#[pyclass(frozen, get_all, module = "keyfold")]
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Assessment {
    verdict: String,
    findings: Vec<Finding>,
    notes: Vec<String>,
    pub(crate) reason: Option<String>,
    text: Option<String>,
    digest: Option<String>,
    id: Option<String>,
    risk: Option<String>,
    skipped: Vec<String>,
    advisories: Vec<Finding>,
}

impl Assessment {
    /// It has the fields that the command line's JSON has.
    pub(crate) fn of(report: impl Serialize) -> PyResult<Self> {
        serde_json::to_value(report).and_then(serde_json::from_value).map_err(invalid)
    }

    pub(crate) fn new(verdict: Verdict, findings: Vec<guard::Finding>, notes: Vec<String>) -> Self {
        let finding = |one: guard::Finding| Finding {
            rule: one.rule.into(),
            reason: one.reason.into(),
            level: Some(
                match one.level {
                    Level::Ask => "ask",
                    Level::Person => "person",
                    Level::Deny => "deny",
                }
                .into(),
            ),
            safer: one.safer.map(Into::into),
            ..Finding::default()
        };
        let findings = findings.into_iter().map(finding).collect();
        Self { verdict: verdict.name().into(), findings, notes, ..Self::default() }
    }
}

#[pymethods]
impl Finding {
    fn __repr__(&self) -> String {
        format!("<keyfold.Finding {}: {}>", self.rule, self.reason)
    }
}

#[pymethods]
impl Assessment {
    /// So that `if broker.check(...)` does not let everything through.
    fn __bool__(&self) -> bool {
        self.verdict == Verdict::Allow.name()
    }

    fn __repr__(&self) -> String {
        let rules: Vec<_> = self.findings.iter().map(|one| &*one.rule).collect();
        format!("<keyfold.Assessment {} {rules:?}>", self.verdict)
    }
}
