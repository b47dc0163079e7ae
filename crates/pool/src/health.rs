//! What a provider's answer means for the key that was sent.

use std::time::{Duration, SystemTime};

use keyfold_store::{AuthFile, Fingerprint, Health, ProviderId};
use serde_json::Value;

use crate::login;

/// The longest rest, whatever the provider asks: a quota may be topped up sooner.
pub const MAX_REST: Duration = Duration::from_secs(3600);

/// Codes that say a credential will never work again.
const TERMINAL: [&str; 8] = [
    "invalid_api_key",
    "invalid_grant",
    "invalid_refresh_token",
    "invalid_token",
    "refresh_token_reused",
    "token_invalidated",
    "token_revoked",
    "unauthorized_client",
];
/// Codes of a 403 that is about the model or the plan, while the key is fine.
const NOT_IN_PLAN: [&str; 4] =
    ["insufficient_permissions", "model_not_allowed", "model_not_found", "permission_error"];
const BILLING: [&str; 3] = ["billing_error", "insufficient_quota", "usage_limit_reached"];

/// What a provider said to a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// How long it asked us to wait.
    pub retry_after: Option<Duration>,
    /// Its code for the error, such as `invalid_api_key`.
    pub code: Option<String>,
}

impl Answer {
    /// An answer with nothing but a status.
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// Reads the code and any hint from a `Retry-After` header, in seconds or as a date, and from a
    /// JSON body. The body's hint is the more exact, and wins.
    pub fn from_http(status: u16, retry_after: Option<&str>, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = &body["error"];
        let code = [error, &error["code"], &error["type"], &body["code"]]
            .into_iter()
            .find_map(Value::as_str);
        let seconds = |n: f64| Duration::try_from_secs_f64(n.min(1e9)).ok();
        let hint = |part: &Value| {
            let at = ["resets_at", "reset_at"].iter().find_map(|name| login::time(&part[name]));
            let left = at.map(|at| Duration::from_secs(at.saturating_sub(crate::now())));
            left.or_else(|| login::number(&part["retry_after"]).and_then(seconds))
        };
        let header = |text: &str| match httpdate::parse_http_date(text.trim()) {
            Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
            Err(_) => login::number(&text.into()).and_then(seconds),
        };
        let retry_after =
            hint(error).or_else(|| hint(&body)).or_else(|| retry_after.and_then(header));
        Self { status, retry_after, code: code.map(Into::into) }
    }

    /// Its code if that is one of `codes`. Only such words of ours are ever stored.
    fn among(&self, codes: &[&'static str]) -> Option<&'static str> {
        codes.iter().copied().find(|code| self.code.as_deref() == Some(code))
    }

    pub(crate) fn terminal(&self) -> Option<&'static str> {
        self.among(&TERMINAL).filter(|_| matches!(self.status, 400 | 401 | 403))
    }

    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// If the key is to blame: what to call that, and the first rest in seconds.
    pub(crate) fn blame(&self) -> Option<(&'static str, u64)> {
        match self.status {
            _ if self.is_success() || self.status >= 500 => None,
            _ if self.status == 402 || self.among(&BILLING).is_some() => {
                Some(("out of credit", 60))
            }
            429 => Some(("rate limited", 5)),
            403 if self.among(&NOT_IN_PLAN).is_some() => None,
            401 | 403 => Some((self.terminal().unwrap_or("refused"), 30)),
            _ => None,
        }
    }

    /// The health of a key that had `old` and got this answer at `now`, since 1970.
    pub(crate) fn applied_to(&self, old: Option<&Health>, now: Duration) -> Option<Health> {
        let Some((reason, first)) = self.blame().filter(|_| old.is_none_or(|old| !old.dead)) else {
            let recovered = self.is_success()
                && old
                    .is_some_and(|old| !old.dead && !old.refreshing && old.until <= now.as_secs());
            return old.filter(|_| !recovered).cloned();
        };
        let mut health = old.cloned().unwrap_or_default();
        // Requests that were already under way when the first failed are the same failure.
        let resting = now.as_secs() < health.until;
        if !resting {
            let forgiven = health.until > 0 && now.as_secs() - health.until > MAX_REST.as_secs();
            health.strikes = if forgiven { 1 } else { health.strikes.saturating_add(1) };
        }
        if !resting || self.retry_after.is_some() {
            health.until =
                health.until.max(rest_ends(first, health.strikes, self.retry_after, now));
        }
        Some(Health {
            status: Some(self.status),
            reason: reason.into(),
            dead: self.terminal().is_some(),
            ..health
        })
    }
}

/// When a rest that starts at `now` is over: as hinted, else `first` doubled for each further strike.
pub(crate) fn rest_ends(first: u64, strikes: u32, hint: Option<Duration>, now: Duration) -> u64 {
    let backoff = Duration::from_secs(first << strikes.saturating_sub(1).min(16));
    (now + hint.unwrap_or(backoff).min(MAX_REST)).as_secs_f64().ceil() as u64
}

pub(crate) fn set(
    auth: &mut AuthFile,
    provider: &ProviderId,
    value: Fingerprint,
    health: Option<Health>,
) {
    let pool = auth.health.entry(provider.clone()).or_default();
    match health {
        Some(health) => pool.insert(value, health),
        None => pool.remove(&value),
    };
    auth.health.retain(|_, pool| !pool.is_empty());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of each rest when every try at the end of the last gets `answer`.
    fn rests(answer: &Answer, tries: usize) -> Vec<u64> {
        let (mut now, mut health) = (1000, None);
        let mut rest = || {
            health = answer.applied_to(health.as_ref(), Duration::from_secs(now));
            let until = health.as_ref().map_or(now, |health| health.until);
            until - std::mem::replace(&mut now, until)
        };
        (0..tries).map(|_| rest()).collect()
    }

    #[test]
    fn a_rest_starts_short_and_doubles_up_to_an_hour() {
        assert_eq!(
            rests(&Answer::new(429), 12),
            [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]
        );
        assert_eq!(rests(&Answer::new(402), 2), [60, 120]);
        assert_eq!(rests(&Answer::new(401), 2), [30, 60]);
        assert_eq!(rests(&Answer::new(429), 80)[79], 3600);
    }

    #[test]
    fn only_what_the_key_is_to_blame_for_rests_it() {
        let coded = |status, code| {
            Answer::from_http(status, None, format!(r#"{{"error":{code}}}"#).as_bytes())
        };
        for answer in [500, 503, 404, 400, 200].map(Answer::new) {
            assert_eq!(rests(&answer, 1), [0]);
        }
        assert_eq!(rests(&coded(403, r#"{"type":"permission_error"}"#), 1), [0]);
        assert_eq!(rests(&coded(429, r#"{"code":"insufficient_quota"}"#), 1), [60]);
        let dead = coded(401, r#""token_revoked""#).applied_to(None, Duration::ZERO).unwrap();
        assert!(Answer::new(200).applied_to(Some(&dead), MAX_REST * 999).unwrap().dead);
        assert!(Answer::new(429).applied_to(Some(&dead), MAX_REST * 999).unwrap().dead);
    }

    #[test]
    fn hints_are_honoured_and_capped() {
        let hinted =
            |header, body: &str| rests(&Answer::from_http(429, header, body.as_bytes()), 1)[0];
        assert_eq!(hinted(Some("90"), ""), 90);
        assert_eq!(hinted(Some("90"), r#"{"error":{"retry_after":1.5}}"#), 2);
        assert_eq!(hinted(Some("1e300"), ""), 3600);
        assert_eq!(hinted(None, r#"{"resets_at":"2099-01-01T00:00:00Z"}"#), 3600);
        for nonsense in ["-1", "soon", "NaN"] {
            assert_eq!(hinted(Some(nonsense), "[]"), 5);
        }
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
        assert!((570..=600).contains(&hinted(Some(&date), "")));
    }

    #[test]
    fn requests_that_were_under_way_neither_lengthen_nor_end_a_rest() {
        let at = Duration::from_secs;
        let first = Answer::new(429).applied_to(None, at(100));
        assert_eq!(Answer::new(429).applied_to(first.as_ref(), at(101)), first);
        assert_eq!(Answer::new(200).applied_to(first.as_ref(), at(101)), first);
        assert_eq!(Answer::new(200).applied_to(first.as_ref(), at(105)), None);
        assert_eq!(Answer::new(429).applied_to(first.as_ref(), at(9000)).unwrap().until, 9005);
    }
}
