//! OAuth tokens in JSON, as token endpoints and other programs write them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use keyfold_core::Secret;
use keyfold_store::Tokens;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::PoolError;

/// A time in seconds is below this until the year 5138, and one in milliseconds has been above it
/// since 1973.
const MILLISECONDS: f64 = 1e11;

/// The fields of a login, under each name that they go by.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LoginFields {
    #[serde(alias = "accessToken")]
    access_token: Option<Zeroizing<String>>,
    #[serde(alias = "refreshToken")]
    refresh_token: Option<Zeroizing<String>>,
    #[serde(alias = "expiresAt")]
    expires_at: Value,
    expires_at_ms: Value,
    expiry_date: Value,
    expires_in: Value,
    /// MiniMax's: a lifetime, or a time in milliseconds.
    expired_in: Value,
    client_id: Option<String>,
}

impl std::fmt::Debug for LoginFields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LoginFields(..)")
    }
}

impl LoginFields {
    /// The tokens, if there is an access token. With no stated end, a JWT's own counts.
    pub fn tokens(&self) -> Option<Tokens> {
        fn token(field: &Option<Zeroizing<String>>) -> Option<&str> {
            field
                .as_ref()
                .map(|text| text.trim())
                .filter(|text| !text.is_empty() && !text.contains('\0'))
        }
        let access = token(&self.access_token)?;
        let stated =
            [&self.expires_at_ms, &self.expires_at, &self.expiry_date].into_iter().find_map(time);
        let lifetime = [&self.expires_in, &self.expired_in].into_iter().find_map(number);
        let end =
            |n: f64| if n > MILLISECONDS { (n / 1e3) as u64 } else { crate::now() + n as u64 };
        Some(Tokens {
            access: access.into(),
            refresh: token(&self.refresh_token).map(Into::into),
            expires_at: stated.or(lifetime.map(end)).or_else(|| jwt_expiry(access)),
            client_id: self.client_id.clone(),
        })
    }
}

/// Reads a login that a user hands over.
///
/// # Errors
///
/// If it is none, or is plainly another program's file.
pub fn parse(json: &Secret) -> Result<Tokens, PoolError> {
    #[derive(Deserialize)]
    struct Foreign {
        #[serde(alias = "claudeAiOauth", alias = "expiry_date")]
        tokens: Option<IgnoredAny>,
    }

    let invalid = |error: serde_json::Error| {
        PoolError::NotALogin(format!("see line {}, column {}", error.line(), error.column()))
    };
    if serde_json::from_slice::<Foreign>(json.expose()).map_err(invalid)?.tokens.is_some() {
        return Err(PoolError::ForeignLogin);
    }
    let fields: LoginFields = serde_json::from_slice(json.expose()).map_err(invalid)?;
    if !fields.expires_at.is_null() && time(&fields.expires_at).is_none() {
        return Err(PoolError::NotALogin("expires_at is no time".into()));
    }
    fields.tokens().ok_or_else(|| PoolError::NotALogin("it has no access_token".into()))
}

/// Seconds since 1970, from those, from milliseconds, or from ISO 8601, which is UTC by default.
pub fn time(value: &Value) -> Option<u64> {
    if let Some(n) = number(value) {
        return Some(if n > MILLISECONDS { n / 1e3 } else { n } as u64);
    }
    let text = value.as_str()?;
    let time: jiff::Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
    Some(time.as_second().try_into().unwrap_or(0))
}

pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|n| n.is_finite())
}

fn jwt_expiry(token: &str) -> Option<u64> {
    let claims =
        BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    time(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])
}
