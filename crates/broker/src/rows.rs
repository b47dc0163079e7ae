//! What every front end lists of pool entries and tokens. No row holds a value.

use std::time::{Duration, UNIX_EPOCH};

use keyfold_pool::{Member, Roster, Status, now};
use keyfold_store::Token;
use serde::Serialize;

use crate::Broker;

/// Seconds since 1970, in RFC 3339.
pub fn time(seconds: u64) -> String {
    const YEAR_9999: u64 = 253_402_300_799;
    humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(seconds.min(YEAR_9999))).to_string()
}

/// An entry of a pool.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EntryRow {
    /// Whose pool it is in.
    pub provider: String,
    /// Its place there, from 1.
    pub index: usize,
    /// Its id.
    pub id: String,
    /// Its label.
    pub label: String,
    /// Where its value comes from.
    pub source: String,
    /// Whether it can be used.
    pub status: &'static str,
    /// That of its value.
    pub fingerprint: Option<String>,
    /// How long it still rests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_in_s: Option<u64>,
    /// What is wrong with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// When its login ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
}

impl EntryRow {
    /// That of the entry at this place.
    pub fn new(index: usize, member: &Member) -> Self {
        let (identity, now) = (&member.identity, now());
        let status = member.status(now);
        Self {
            provider: identity.provider.to_string(),
            index,
            id: identity.id.clone(),
            label: identity.label.clone(),
            source: identity.source.to_string(),
            status: status.name(),
            fingerprint: member.fingerprint.map(String::from),
            ready_in_s: if let Status::Resting(until) = status { Some(until - now) } else { None },
            problem: member.problem().map(Into::into),
            expires_at: member.expires_at().map(time),
        }
    }

    /// Those of a whole pool.
    pub fn all(roster: &Roster) -> impl Iterator<Item = Self> {
        (1..).zip(&roster.members).map(|(index, member)| Self::new(index, member))
    }
}

/// A token of the gateway.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TokenRow {
    /// What it is revoked by, and what audit records call it.
    pub id: String,
    /// `agent`, `service`, `approver` or `admin`.
    pub role: &'static str,
    /// Whose it is; none for the operator's.
    pub profile: Option<String>,
    /// `active`, `expired`, or `orphaned` if its profile is gone.
    pub status: &'static str,
    /// When it was made.
    pub created_at: String,
    /// When it ends.
    pub expires_at: Option<String>,
}

impl Broker {
    /// How a token stands.
    pub fn token_row(&self, token: &Token) -> TokenRow {
        let name = token.profile.as_ref().and_then(|name| name.parse().ok());
        let status = match name.and_then(|name| self.profiles.id(&name).ok()?) {
            id if id != token.profile_id => "orphaned",
            _ if token.has_expired(now()) => "expired",
            _ => "active",
        };
        TokenRow {
            id: token.id.clone(),
            role: token.role.name(),
            profile: token.profile.clone(),
            status,
            created_at: time(token.created_at),
            expires_at: token.expires_at.map(time),
        }
    }
}
