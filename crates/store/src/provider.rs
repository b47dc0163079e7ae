//! The model providers that a pool can be for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::nearest;

const CUSTOM: &str = "custom:";

/// A built-in provider.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Provider {
    /// Its name.
    pub id: &'static str,
    /// The variables whose values join its pool. The pool's pick goes in the first.
    pub variables: &'static [&'static str],
    /// Variables that may hold its key but have other uses, and so join only by opt-in.
    pub general: &'static [&'static str],
    /// Where its keys may be sent. The first is the usual one.
    pub base_urls: &'static [&'static str],
    /// How its OAuth logins are refreshed, if it has any.
    pub login: Option<Login>,
}

/// A provider's OAuth client.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Login {
    /// The token endpoint, or the OpenID configuration that names it.
    pub token_url: &'static str,
    /// The public client that its logins are usually issued to.
    pub client_id: &'static str,
    /// The header that takes the refresh token, if the form does not.
    pub header: Option<&'static str>,
}

const fn row(
    id: &'static str,
    variables: &'static [&'static str],
    base_urls: &'static [&'static str],
) -> Provider {
    Provider { id, variables, general: &[], base_urls, login: None }
}

impl Provider {
    const fn general(self, general: &'static [&'static str]) -> Self {
        Self { general, ..self }
    }

    const fn login(
        self,
        token_url: &'static str,
        client_id: &'static str,
        header: Option<&'static str>,
    ) -> Self {
        Self { login: Some(Login { token_url, client_id, header }), ..self }
    }
}

/// Every built-in provider, by name.
#[rustfmt::skip]
pub const PROVIDERS: &[Provider] = &[
    row("alibaba", &["DASHSCOPE_API_KEY"], &["https://dashscope-intl.aliyuncs.com/compatible-mode/v1"]),
    row("anthropic", &["ANTHROPIC_API_KEY", "ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"], &["https://api.anthropic.com"])
        .login("https://platform.claude.com/v1/oauth/token", "9d1c250a-e61b-44d9-88ed-5944d1962f5e", None),
    row("copilot", &["COPILOT_GITHUB_TOKEN"], &["https://api.githubcopilot.com", "https://api.github.com"])
        .general(&["GH_TOKEN", "GITHUB_TOKEN"]),
    row("deepinfra", &["DEEPINFRA_API_KEY"], &["https://api.deepinfra.com/v1/openai"]),
    row("deepseek", &["DEEPSEEK_API_KEY"], &["https://api.deepseek.com/v1"]),
    row("fireworks", &["FIREWORKS_API_KEY"], &["https://api.fireworks.ai/inference/v1"]),
    row("gemini", &["GEMINI_API_KEY"], &["https://generativelanguage.googleapis.com/v1beta"])
        .general(&["GOOGLE_API_KEY"]),
    row("huggingface", &["HF_TOKEN"], &["https://router.huggingface.co/v1"]),
    row("kilocode", &["KILOCODE_API_KEY"], &["https://api.kilo.ai/api/gateway"]),
    row("kimi-coding", &["KIMI_API_KEY", "KIMI_CODING_API_KEY"], &["https://api.moonshot.ai/v1", "https://api.kimi.com/coding"]),
    row("minimax", &["MINIMAX_API_KEY"], &["https://api.minimax.io/anthropic"]),
    row("minimax-oauth", &["MINIMAX_OAUTH_TOKEN"], &["https://api.minimax.io/anthropic"])
        .login("https://api.minimax.io/oauth/token", "78257093-7e40-4613-99e0-527b14b39113", None),
    row("nous", &["NOUS_API_KEY"], &["https://inference-api.nousresearch.com/v1"])
        .login("https://portal.nousresearch.com/api/oauth/token", "hermes-cli", Some("x-nous-refresh-token")),
    row("nvidia", &["NVIDIA_API_KEY"], &["https://integrate.api.nvidia.com/v1"]),
    row("ollama-cloud", &["OLLAMA_API_KEY"], &["https://ollama.com/v1"]),
    row("openai", &["OPENAI_API_KEY"], &["https://api.openai.com/v1"]),
    row("openai-codex", &["OPENAI_CODEX_TOKEN"], &["https://chatgpt.com/backend-api/codex"])
        .login("https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann", None),
    row("opencode-go", &["OPENCODE_GO_API_KEY"], &["https://opencode.ai/zen/go/v1"]),
    row("opencode-zen", &["OPENCODE_ZEN_API_KEY"], &["https://opencode.ai/zen/v1"]),
    row("openrouter", &["OPENROUTER_API_KEY"], &["https://openrouter.ai/api/v1"]),
    row("qwen-oauth", &["QWEN_OAUTH_TOKEN"], &["https://portal.qwen.ai/v1"])
        .login("https://chat.qwen.ai/api/v1/oauth2/token", "f0304373b74a44d2b584a3fb70ca9e56", None),
    row("xai", &["XAI_API_KEY"], &["https://api.x.ai/v1"]),
    row("xai-oauth", &["XAI_OAUTH_TOKEN"], &["https://api.x.ai/v1"])
        .login("https://auth.x.ai/.well-known/openid-configuration", "b1a00492-073a-47ea-816f-4c329264a828", None),
    row("xiaomi", &["XIAOMI_API_KEY"], &["https://api.xiaomimimo.com/v1"]),
    row("zai", &["ZAI_API_KEY", "GLM_API_KEY", "Z_AI_API_KEY"], &["https://api.z.ai/api/paas/v4"]),
];

/// The name of a built-in provider, or `custom:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct ProviderId(String);

/// Text that names no provider. It is not quoted, since it may be a key in the wrong place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "no such provider\nhint: {}one of your own is custom:NAME, and the built-in ones are {}",
    .nearest.map_or(String::new(), |near| format!("did you mean \"{near}\"? If not, ")),
    PROVIDERS.iter().map(|provider| provider.id).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownProvider {
    nearest: Option<&'static str>,
}

impl ProviderId {
    /// The custom provider that people call `name`.
    pub fn custom(name: &str) -> Self {
        let name = name.split_whitespace().collect::<Vec<_>>().join("-").to_lowercase();
        let words = name.split(|c| !is_name_char(c));
        let mut plain = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        // Names that differ only in what was left out must not share a pool.
        if plain.is_empty() || plain.len() > 40 || !name.is_ascii() {
            plain.truncate(31);
            plain += &crate::Fingerprint::of_bytes(name.as_bytes()).short();
        }
        Self(format!("{CUSTOM}{plain}"))
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its row, unless it is custom.
    pub fn built_in(&self) -> Option<&'static Provider> {
        PROVIDERS.iter().find(|provider| provider.id == self.0)
    }

    /// Whether it can have OAuth logins.
    pub fn has_logins(&self) -> bool {
        self.built_in().is_none_or(|provider| provider.login.is_some())
    }

    /// The variable that its pick goes in, unless the policy names another. A custom provider
    /// never gets one that would send its key to a built-in provider.
    pub fn variable(&self) -> String {
        if let Some(provider) = self.built_in() {
            return provider.variables[0].into();
        }
        let stem = self.0[CUSTOM.len()..].to_ascii_uppercase().replace(['-', '.'], "_");
        let name = format!("{stem}_API_KEY");
        let mut taken = PROVIDERS.iter().flat_map(|row| row.variables.iter().chain(row.general));
        let clashes = taken.any(|taken| *taken == name);
        if clashes || name.starts_with(|c: char| c.is_ascii_digit()) {
            format!("CUSTOM_{name}")
        } else {
            name
        }
    }
}

impl From<&Provider> for ProviderId {
    fn from(provider: &Provider) -> Self {
        Self(provider.id.into())
    }
}

fn is_name_char(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.')
}

impl FromStr for ProviderId {
    type Err = UnknownProvider;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = match text.to_ascii_lowercase() {
            alias if alias == "openai-api" => Self("openai".into()),
            name => Self(name),
        };
        let custom = id.0.strip_prefix(CUSTOM);
        if custom
            .is_some_and(|name| (1..=40).contains(&name.len()) && name.chars().all(is_name_char))
            || id.built_in().is_some()
        {
            return Ok(id);
        }
        Err(UnknownProvider {
            nearest: nearest(text, PROVIDERS.iter().map(|provider| provider.id)),
        })
    }
}

impl fmt::Display for ProviderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::text_conversions!(ProviderId);
