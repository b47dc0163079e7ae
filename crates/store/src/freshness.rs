//! Whether what a program keeps in memory still holds, at almost no cost for each use.

use std::time::{Duration, Instant};

use crate::{Profiles, Watch};

/// How long a change by another process may go unseen. This process's own are seen at once.
const RECHECK: Duration = Duration::from_millis(100);
/// How often references and other programs' logins are read again, since nothing announces those.
pub const REREAD: Duration = Duration::from_secs(60);

/// Begin it before the reading, and give it each watch before what that covers is read.
#[derive(Debug)]
pub struct Freshness {
    watches: Vec<Box<dyn Watch>>,
    commits: u64,
    expires: Instant,
    checked: Duration,
}

impl Freshness {
    /// `now` is the time since 1970, here and below.
    pub fn begin(now: Duration) -> Self {
        let (commits, expires) = (Profiles::commits(), Instant::now() + REREAD);
        Self { watches: Vec::new(), commits, expires, checked: now }
    }

    /// Makes it end with any of these.
    pub fn watch(&mut self, watches: impl IntoIterator<Item = Box<dyn Watch>>) {
        self.watches.extend(watches);
    }

    /// Makes it end at this moment at the latest.
    pub fn end_by(&mut self, moment: Option<Instant>) {
        self.expires = moment.into_iter().fold(self.expires, Instant::min);
    }

    /// Whether it still holds.
    #[inline]
    pub fn is_current(&mut self, now: Duration) -> bool {
        let commits = Profiles::commits();
        if commits == self.commits && now.abs_diff(self.checked) < RECHECK {
            return true;
        }
        let is_current = Instant::now() < self.expires && self.watches.is_current();
        if is_current {
            (self.commits, self.checked) = (commits, now);
        }
        is_current
    }

    /// When its watches were last asked.
    pub fn checked(&self) -> Duration {
        self.checked
    }

    /// Has them asked at the next use.
    pub fn recheck(&mut self) {
        self.checked = Duration::ZERO;
    }
}
