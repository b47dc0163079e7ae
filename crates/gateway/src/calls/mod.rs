//! A tenant's calls.

pub(crate) mod check;
pub(crate) mod egress;
mod events;
pub(crate) mod exec;
pub(crate) mod keys;
pub(crate) mod redact;
pub(crate) mod scan;
pub(crate) mod writes;

use std::time::Duration;

pub(crate) use self::events::Event;
use crate::problem::Problem;

/// How long a client may leave an answer unread once nothing more is being made for it.
const UNREAD: Duration = Duration::from_secs(30);
const MAX_SESSION: usize = 256;

fn check_session(session: Option<&str>) -> Result<(), Problem> {
    let is_valid =
        |name: &str| (1..=MAX_SESSION).contains(&name.len()) && !name.contains(char::is_control);
    match session.is_none_or(is_valid) {
        true => Ok(()),
        false => Err(Problem::bad("`session` must be 1 to 256 bytes, with no control character")),
    }
}
