//! The audit of a skill: its structure, all of its text, and how far its source is trusted.

mod bundle;
mod kind;
mod python;
mod scripts;
mod skipping;
mod trust;

use std::collections::HashSet;

use keyfold_redact::Redactor;
use serde::Serialize;

pub use self::{bundle::Bundle, trust::Trust};
use self::{bundle::Content, kind::Kind, scripts::Judge};
use crate::{
    Context, Verdict,
    text::visible,
    threat::{
        self, Scope,
        Severity::{self, Critical, High, Medium},
        Threat,
    },
};

const MANIFEST: &str = "SKILL.md";
const USUAL_FILES: usize = 50;
const USUAL_FILE: usize = 256 << 10;
const USUAL_TOTAL: usize = 1 << 20;
/// The gravest so many findings are reported.
const MAX_FINDINGS: usize = 500;

/// What a skill's findings come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Risk {
    /// None is high.
    Safe,
    /// One is high.
    Caution,
    /// One is critical.
    Dangerous,
}

/// All that was found in a skill.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Audit {
    /// Whether it may be installed.
    pub verdict: Verdict,
    /// What its findings come to.
    pub risk: Risk,
    /// How far its source is trusted.
    pub trust: Trust,
    /// Whether `--force` would allow it, or did.
    pub forcible: bool,
    /// The gravest first.
    pub findings: Vec<Threat>,
    /// The files that its own ignore file kept from the audit.
    pub skipped: Vec<String>,
    /// Dynamic imports and attribute access in Python. They do not count.
    pub advisories: Vec<Threat>,
}

/// Audits skills.
#[derive(Debug)]
pub struct Auditor<'a> {
    /// It masks what is quoted, and finds secrets.
    pub redactor: &'a Redactor,
    /// Where its scripts are taken to run.
    pub context: &'a Context,
}

impl Risk {
    /// That of these findings.
    pub fn of(findings: &[Threat]) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
            Some(Critical) => Self::Dangerous,
            Some(High) => Self::Caution,
            _ => Self::Safe,
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["safe", "caution", "dangerous"][self as usize]
    }
}

impl Auditor<'_> {
    /// Audits a whole skill.
    pub fn audit(&self, bundle: &Bundle, trust: Trust, force: bool) -> Audit {
        let (skipped, mut judge) = (skipping::skipped(bundle), Judge::new(self.context));
        let (mut findings, mut advisories) = (Vec::new(), Vec::new());
        let (mut count, mut total) = (0, 0);
        for (path, content) in bundle.entries.iter().filter(|(path, _)| !skipped.contains(&***path))
        {
            let found = match content {
                Content::File { bytes, is_executable } => {
                    (count, total) = (count + 1, total + bytes.len());
                    advisories
                        .extend(self.placed(path, python::advisories(path, bytes, self.redactor)));
                    self.read(path, bytes, *is_executable, &mut judge)
                }
                Content::Link(_) => Vec::from_iter(bundle.fault_of_link(path)),
                Content::Refused(threat) => vec![threat.clone()],
            };
            findings.extend(self.placed(path, found));
        }
        let whole = [
            (
                !bundle.entries.keys().any(|path| is_manifest(path)),
                "no-manifest",
                "has no SKILL.md, so it may not be a skill at all",
                High,
            ),
            (total > USUAL_TOTAL, "large-skill", "is over 1 MiB in all", High),
            (count > USUAL_FILES, "many-files", "has over 50 files", Medium),
        ];
        findings.extend(holding(whole));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings.truncate(MAX_FINDINGS);
        advisories.truncate(MAX_FINDINGS);

        let risk = Risk::of(&findings);
        let (verdict, forcible) = trust.decides(risk);
        let mut skipped: Vec<_> = skipped.into_iter().map(|path| self.shown(path)).collect();
        skipped.sort_unstable();
        let verdict = if force && forcible { Verdict::Allow } else { verdict };
        Audit { verdict, risk, trust, forcible, findings, skipped, advisories }
    }

    /// The findings in one file of a skill.
    pub fn file(&self, path: &str, bytes: &[u8]) -> Vec<Threat> {
        self.placed(path, self.read(path, bytes, false, &mut Judge::new(self.context))).collect()
    }

    fn read(
        &self,
        path: &str,
        bytes: &[u8],
        is_executable: bool,
        judge: &mut Judge<'_>,
    ) -> Vec<Threat> {
        let text = threat::decode(bytes);
        let kind = Kind::of(path, bytes, &text);
        // Even a picture is read, since a shell can be told to run one.
        let mut found = threat::scan_text(&text, Scope::Skill, self.redactor);
        if matches!(kind, Kind::Program | Kind::Archive | Kind::Media) {
            let is_noise = |rule: &str| {
                [&threat::NOT_TEXT, &threat::INVISIBLE, &threat::LITERAL_SECRET]
                    .iter()
                    .any(|own| own.id == rule)
            };
            found.retain(|one| one.severity == Critical && !is_noise(&one.rule));
        }
        let mut seen: HashSet<_> = found.iter().map(|one| (one.rule.clone(), one.line)).collect();
        let judged = judge.file(kind, &text, self.redactor).into_iter();
        found.extend(judged.filter(|one| seen.insert((one.rule.clone(), one.line))));
        found.extend(holding([
            (
                kind == Kind::Program,
                "binary-program",
                "is compiled code, which cannot be read",
                Critical,
            ),
            (kind == Kind::Archive, "archive", "is an archive, whose content was not read", High),
            (bytes.len() > USUAL_FILE, "large-file", "is over 256 KiB", Medium),
            (
                is_executable && !kind.is_code(),
                "odd-executable",
                "is executable, and no script",
                Medium,
            ),
        ]));
        found
    }

    fn placed(&self, path: &str, found: Vec<Threat>) -> impl Iterator<Item = Threat> {
        let file = (!found.is_empty() && !path.is_empty()).then(|| self.shown(path));
        found.into_iter().map(move |one| Threat { file: file.clone(), ..one })
    }

    fn shown(&self, path: &str) -> String {
        visible(&self.redactor.redact_command(path.as_bytes())).replace('\n', "\\n")
    }
}

fn holding<const N: usize>(
    rows: [(bool, &'static str, &'static str, Severity); N],
) -> impl Iterator<Item = Threat> {
    rows.into_iter()
        .filter(|row| row.0)
        .map(|(_, rule, reason, severity)| Threat::new(rule, reason, severity))
}

fn is_manifest(path: &str) -> bool {
    crate::paths::name(path).eq_ignore_ascii_case(MANIFEST)
}
