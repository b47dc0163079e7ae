//! What a person is asked, and what a caller is told of a refusal.

use std::{fmt, time::Duration};

use keyfold_core::ProfileName;
use keyfold_guard::{Finding, Level};
use serde::{Deserialize, Serialize};

use super::{Assessment, grants::may_stand};

/// A way to reach a person.
pub trait Approver: fmt::Debug + Send + Sync {
    /// Shows the alert and waits, blocking, for one of its choices. `None` is no answer in time,
    /// which denies.
    fn ask(&self, alert: &Alert<'_>) -> Option<Decision>;

    /// Whether a wait that gave no answer was ended by something other than its time.
    fn was_interrupted(&self) -> bool {
        false
    }
}

/// A person's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Decision {
    /// Run this command.
    Once,
    /// And any with only these findings, in this session.
    Session,
    /// And any with only these findings, until the grant ends.
    Always,
    /// Do not run it.
    Deny,
}

impl Decision {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Session => "session",
            Self::Always => "always",
            Self::Deny => "deny",
        }
    }
}

/// A command that needs an approval. Its texts are masked, and safe to put on a terminal.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Alert<'a> {
    /// Whose command it is.
    pub profile: &'a ProfileName,
    /// The session, if the caller named one.
    pub session: Option<&'a str>,
    /// Where it would run.
    pub folder: &'a str,
    /// All of it.
    pub command: &'a str,
    /// Every finding that is not yet granted.
    pub findings: &'a [Finding],
    /// Which checks could not be made.
    pub notes: &'a [String],
    /// The answers that would work.
    pub choices: &'a [Decision],
    /// How long to wait.
    pub timeout: Duration,
    /// How long [`Decision::Always`] would last.
    pub grant_life: Duration,
}

/// Why the chain did not let a command run.
#[derive(Clone, Debug)]
pub struct Refusal {
    profile: ProfileName,
    assessment: Assessment,
}

impl Refusal {
    pub(crate) fn new(profile: ProfileName, assessment: Assessment) -> Self {
        Self { profile, assessment }
    }

    /// What was found.
    pub fn findings(&self) -> &[Finding] {
        &self.assessment.findings
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.assessment.decided_by {
            Some("nobody") => "refused: the command needs an approval, and there is nobody to ask",
            Some("timeout") => "refused: the command needs an approval, and none came in time",
            Some("interrupted") => "refused: the wait for an approval was interrupted",
            Some("person") => "refused: the approver denied the command",
            Some("model") => "refused: the reviewing model denied the command",
            _ => "refused: no approval can allow this command",
        })?;
        self.findings().iter().try_for_each(|finding| write!(f, "\n  {finding}"))?;
        self.assessment.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))?;
        if self.assessment.decided_by != Some("nobody") {
            return Ok(());
        }
        f.write_str("\nhint: run it at a terminal")?;
        if self.findings().iter().all(|finding| finding.level == Level::Ask) {
            f.write_str(", add it to `allow` under [approvals] in profile.toml, or pass --yolo")?;
            let rules: Vec<_> = self.findings().iter().map(|finding| &*finding.rule).collect();
            if rules.iter().all(|rule| may_stand(rule)) {
                let rules: Vec<_> =
                    rules.into_iter().map(|rule| crate::command::quote(rule.into())).collect();
                write!(
                    f,
                    "; or allow its kind with `keyfold approvals grant {} -p {}`",
                    rules.join(" "),
                    self.profile
                )?;
            }
        }
        Ok(())
    }
}
