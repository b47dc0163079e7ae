//! The `[approvals]` table of a policy, and `grants.json`.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use keyfold_core::ProfileName;
use keyfold_net::Endpoint;
use serde::{Deserialize, Serialize};

use crate::{Change, Document, Profiles, StoreError, policy::endpoint, settings::some_table};

const VERSION: u32 = 1;
const DAY: u64 = 86_400;

/// `[approvals]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Approvals {
    mode: Option<Mode>,
    allow: Option<Vec<String>>,
    /// Commands that need an approval. Those of the defaults are added to a profile's own.
    pub ask: Vec<String>,
    /// Commands that are refused. Those of the defaults are added to a profile's own.
    pub deny: Vec<String>,
    timeout_s: Option<NonZeroU32>,
    grant_days: Option<NonZeroU32>,
    write_roots: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "some_table")]
    reviewer: Option<Reviewer>,
}

/// Who answers for a dangerous command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A person.
    #[default]
    Manual,
    /// A model, and a person if it is not sure.
    Smart,
    /// Nobody: it runs.
    Off,
}

/// `[approvals.reviewer]`: a model at an OpenAI-compatible endpoint.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reviewer {
    /// The URL that `/chat/completions` is added to.
    #[serde(deserialize_with = "endpoint")]
    pub base_url: Endpoint,
    /// The model.
    pub model: String,
    /// The profile's variable that holds the key.
    pub key_variable: Option<String>,
    /// Or the variable of keyfold's own environment that does.
    pub key_env: Option<String>,
    /// How many seconds it has; 20 if not given.
    pub timeout_s: Option<NonZeroU32>,
}

impl Approvals {
    /// Who answers.
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    /// Commands that need no approval.
    pub fn allow(&self) -> &[String] {
        self.allow.as_deref().unwrap_or_default()
    }

    /// How long a person has to answer.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_s.map_or(300, |seconds| seconds.get().into()))
    }

    /// How long a grant lasts: a standing one as is set, and one for a session a day at most.
    pub fn grant_life(&self, for_session: bool) -> Duration {
        Duration::from_secs(
            DAY * if for_session {
                1
            } else {
                self.grant_days.map_or(30, |days| days.get().into())
            },
        )
    }

    /// If there are any, a file tool may write only beneath these.
    pub fn write_roots(&self) -> &[PathBuf] {
        self.write_roots.as_deref().unwrap_or_default()
    }

    /// The model of smart mode.
    pub fn reviewer(&self) -> Option<&Reviewer> {
        self.reviewer.as_ref()
    }

    pub(crate) fn or(self, defaults: Self) -> Self {
        Self {
            mode: self.mode.or(defaults.mode),
            allow: self.allow.or(defaults.allow),
            ask: [self.ask, defaults.ask].concat(),
            deny: [self.deny, defaults.deny].concat(),
            timeout_s: self.timeout_s.or(defaults.timeout_s),
            grant_days: self.grant_days.or(defaults.grant_days),
            write_roots: self.write_roots.or(defaults.write_roots),
            reviewer: self.reviewer.or(defaults.reviewer),
        }
    }
}

/// An approval of one rule that holds for later commands too.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Grant {
    /// Unique in its profile.
    pub id: String,
    /// The rule's id, or [`Grant::YOLO`].
    pub rule: String,
    /// The one session that it is for; with none it is standing.
    pub session: Option<String>,
    /// When it was made, in seconds since 1970.
    pub granted_at: u64,
    /// When it ends.
    pub expires_at: u64,
}

impl Grant {
    /// In place of a rule: all that a grant can lift.
    pub const YOLO: &str = "yolo";
}

/// The content of `grants.json`. It is in the profile's folder, and so goes with the profile.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Grants {
    version: u32,
    grants: Vec<Grant>,
}

impl Profiles {
    /// A profile's grants that have not ended at `now`.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or the file is damaged or newer.
    pub fn grants(&self, name: &ProfileName, now: u64) -> Result<Vec<Grant>, StoreError> {
        let Some(text) = self.store().read(name, Document::Grants)? else { return Ok(Vec::new()) };
        let mut grants =
            text.versioned::<Grants>(VERSION, "mend it, or delete it to end every grant")?.grants;
        grants.retain(|grant| now < grant.expires_at);
        Ok(grants)
    }

    /// Changes them, under the profile's lock.
    ///
    /// # Errors
    ///
    /// As [`grants`](Self::grants), and if they cannot be written.
    pub fn edit_grants<T>(
        &self,
        name: &ProfileName,
        now: u64,
        edit: impl FnOnce(&mut Vec<Grant>) -> T,
    ) -> Result<T, StoreError> {
        let mut transaction = self.store().begin(name)?;
        let mut grants = self.grants(name, now)?;
        let result = edit(&mut grants);
        transaction.commit(&[Change::Grants(&Grants { version: VERSION, grants })]).map(|()| result)
    }
}
