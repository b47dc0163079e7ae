//! Approvals that hold for later commands too.

use std::time::Duration;

use keyfold_core::ProfileName;
use keyfold_guard::{Level, RULES};
use keyfold_pool::now;
use keyfold_store::{Fingerprint, Grant};

use super::scanner::PREFIX;
use crate::{Broker, BrokerError};

/// The scanner's rules are too wide, and yolo is too much, to be granted for more than a session.
pub(super) fn may_stand(rule: &str) -> bool {
    !rule.starts_with(PREFIX) && rule != Grant::YOLO
}

impl Broker {
    /// A profile's grants that have not ended.
    ///
    /// # Errors
    ///
    /// If they cannot be read.
    pub fn grants(&self, name: &ProfileName) -> Result<Vec<Grant>, BrokerError> {
        Ok(self.profiles.grants(name, now())?)
    }

    /// Grants rules, or [`Grant::YOLO`], to one session or to all. `life` overrules the policy's.
    ///
    /// # Errors
    ///
    /// If one is no rule that could be granted so, or the grants cannot be written.
    pub fn grant(
        &self,
        name: &ProfileName,
        rules: &[String],
        session: Option<&str>,
        life: Option<Duration>,
    ) -> Result<Vec<Grant>, BrokerError> {
        let (policy, _) = self.profiles.outline(name)?;
        let works = |rule: &String| {
            RULES.iter().any(|known| known.id == rule && known.level == Level::Ask)
                || rule
                    .strip_prefix("ask:")
                    .is_some_and(|glob| policy.approvals().ask.iter().any(|one| one == glob))
                || (session.is_some() && !may_stand(rule))
        };
        if !rules.iter().all(works) {
            return Err(BrokerError::NotGrantable);
        }
        let session = session
            .map(|session| keyfold_redact::Redactor::default().redact_command(session.as_bytes()));
        let life = life.unwrap_or(policy.approvals().grant_life(session.is_some()));
        self.store_grants(name, rules.iter().map(|rule| &**rule), session.as_deref(), life)
    }

    pub(crate) fn store_grants<'a>(
        &self,
        name: &ProfileName,
        rules: impl Iterator<Item = &'a str>,
        session: Option<&str>,
        life: Duration,
    ) -> Result<Vec<Grant>, BrokerError> {
        let grant = |rule: &str| Grant {
            id: Fingerprint::of_bytes(format!("{rule} {session:?}").as_bytes()).short(),
            rule: rule.into(),
            session: session.map(Into::into),
            granted_at: now(),
            expires_at: now().saturating_add(life.as_secs()),
        };
        let new: Vec<_> = rules.map(grant).collect();
        self.profiles.edit_grants(name, now(), |grants| {
            for grant in &new {
                grants.retain(|old| old.id != grant.id);
                grants.push(grant.clone());
            }
        })?;
        self.record_grants(name, "approvals.grant", new)
    }

    /// Ends the grants that `target` names by id, rule or session; with none, all of them.
    ///
    /// # Errors
    ///
    /// If it names none, or the grants cannot be written.
    pub fn revoke(
        &self,
        name: &ProfileName,
        target: Option<&str>,
    ) -> Result<Vec<Grant>, BrokerError> {
        let named = |grant: &mut Grant| {
            target.is_none_or(|target| {
                grant.id == target
                    || grant.rule == target
                    || grant.session.as_deref() == Some(target)
            })
        };
        let ended: Vec<_> = self
            .profiles
            .edit_grants(name, now(), |grants| grants.extract_if(.., named).collect())?;
        if ended.is_empty() && target.is_some() {
            return Err(BrokerError::NoSuchGrant);
        }
        self.record_grants(name, "approvals.revoke", ended)
    }

    fn record_grants(
        &self,
        name: &ProfileName,
        action: &str,
        grants: Vec<Grant>,
    ) -> Result<Vec<Grant>, BrokerError> {
        for Grant { rule, session, .. } in &grants {
            let record = crate::audit::Record {
                subject: Some(rule.clone()),
                session: session.clone(),
                ..self.record(name, action)
            };
            self.audit().append(&record)?;
        }
        Ok(grants)
    }
}
