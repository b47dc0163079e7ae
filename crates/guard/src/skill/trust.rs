//! How far a skill's source is trusted, and what follows from that.

use serde::Serialize;

use super::Risk;
use crate::Verdict;

/// Who a skill is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Trust {
    /// It ships with the agent.
    Builtin,
    /// A repository that the operator trusts.
    Trusted,
    /// Anybody else.
    Community,
    /// The agent wrote it.
    AgentCreated,
}

impl Trust {
    /// The repositories that are trusted by default.
    pub const REPOSITORIES: [&str; 4] =
        ["openai/skills", "anthropics/skills", "huggingface/skills", "NVIDIA/skills"];

    /// That of `builtin`, `agent-created`, or `OWNER/REPOSITORY` on GitHub with any path beneath it.
    pub fn of<'a>(source: &str, trusted: impl IntoIterator<Item = &'a str>) -> Self {
        let source = source.trim().to_ascii_lowercase();
        let hosts = ["https://github.com/", "github.com/", "git@github.com:", "github:"];
        let path = hosts.iter().find_map(|host| source.strip_prefix(host)).unwrap_or(&source);
        // GitHub serves a fork's commits and pull requests under its parent's name.
        let is_foreign = |part: &str| {
            matches!(part, ".." | "pull" | "commit")
                || (part.len() >= 7 && part.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let is_beneath = |rest: &str| {
            matches!(rest, "" | ".git")
                || (rest.starts_with('/')
                    && !rest.contains(['%', '\\', '@'])
                    && !rest.split('/').any(is_foreign))
        };
        let holds = |repository: &str| {
            path.strip_prefix(&repository.trim().to_ascii_lowercase()).is_some_and(is_beneath)
        };
        match &*source {
            "builtin" => Self::Builtin,
            "agent-created" => Self::AgentCreated,
            _ if trusted.into_iter().any(holds) => Self::Trusted,
            _ => Self::Community,
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["builtin", "trusted", "community", "agent-created"][self as usize]
    }

    /// The verdict, and whether its owner can overrule that.
    pub fn decides(self, risk: Risk) -> (Verdict, bool) {
        match (self, risk) {
            (Self::Trusted | Self::Community, Risk::Dangerous) => (Verdict::Deny, false),
            (Self::Community, Risk::Caution) => (Verdict::Deny, true),
            (Self::AgentCreated, Risk::Dangerous) => (Verdict::Ask, true),
            _ => (Verdict::Allow, false),
        }
    }
}
