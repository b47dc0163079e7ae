//! What one caller may ask of one tenant.

use std::sync::{Arc, Mutex};

use keyfold_core::Secret;
use keyfold_guard::Subject;
use keyfold_pool::{Answer, Lease, Pool, PoolError};
use keyfold_redact::{Redactor, Report, Stream};
use keyfold_store::{Limits, ProviderId};

use super::{Tenant, Tutor, View, tenant::Leases};
use crate::{
    Admitted, Assessment, Broker, BrokerError, Request, audit::Record, locked, place::Site,
};

/// A tenant, for the holder of one token. All that is asked is audited under the token's id.
#[derive(Clone, Debug)]
pub struct Access {
    tenant: Arc<Tenant>,
    broker: Broker,
}

/// A redaction whose start has been recorded.
#[derive(Debug)]
#[must_use]
pub struct Redaction {
    broker: Broker,
    record: Record,
}

impl Redaction {
    /// Records what it changed.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn finish(self, report: Report) -> Result<(), BrokerError> {
        self.broker.audit().append(&self.record.ended(report))
    }
}

impl Access {
    /// That of the token with this id.
    pub fn new(tenant: Arc<Tenant>, token: &str) -> Self {
        Self { broker: tenant.broker.clone().with_token(token), tenant }
    }

    /// The tenant.
    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Whether the tenant's audit log is within its limit. It never waits.
    pub fn has_audit_room(&self, limits: &Limits) -> bool {
        self.tenant.audit().has_room(limits.audit, self.tenant.shared.limits.audit)
    }

    /// As [`Broker::record_trespass`]. It never waits.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn record_trespass(&self, call: &str) -> Result<(), BrokerError> {
        self.broker.record_trespass(Some(self.tenant.name()), call)
    }

    /// One of the tenant's own values, once that is recorded. If there is one, it never waits.
    ///
    /// # Errors
    ///
    /// As [`Broker::secret`].
    pub fn secret(&self, view: &View, variable: &str) -> Result<Secret, BrokerError> {
        let content = view.content()?;
        let redactor = || Ok(self.tenant.redactor(content));
        self.broker.release_secret(
            &content.profile,
            variable,
            content.scope.own(variable),
            redactor,
        )
    }

    /// The tenant's redactor, if its index is in memory or is small enough to build at once. It never waits.
    pub fn ready_redactor(&self, view: &View) -> Option<Redactor> {
        let content = view.content.as_ref().ok()?;
        content.redactor.get().or_else(|| content.is_small.then(|| self.tenant.redactor(content)))
    }

    /// The tenant's redactor.
    ///
    /// # Errors
    ///
    /// If the profile did not load.
    pub fn redactor(&self, view: &View) -> Result<Redactor, BrokerError> {
        view.content().map(|content| self.tenant.redactor(content))
    }

    /// A tutor for a stream of this view's redactor.
    pub fn tutor(&self, view: &View) -> Tutor {
        Tutor::since(self.tenant.clone(), view.number)
    }

    /// Records that the tenant's `redactor` is to be used, and starts a stream. It never waits.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn redact(&self, redactor: &Redactor) -> Result<(Stream, Redaction), BrokerError> {
        let record = self.broker.record(self.tenant.name(), "redact");
        self.broker.audit().append(&record)?;
        Ok((redactor.stream(), Redaction { broker: self.broker.clone(), record }))
    }

    /// A verdict, as it would be where the tenant's commands run.
    ///
    /// # Errors
    ///
    /// If the profile or its grants did not load, or the audit log cannot be written.
    pub fn check(
        &self,
        view: &View,
        subject: &Subject,
        session: Option<&str>,
    ) -> Result<Assessment, BrokerError> {
        let content = view.content()?;
        let site = match self.broker.site(None, &content.profile, Some(&self.tenant))? {
            // Nothing would run there, and a verdict must not tell what files the host has.
            Site::Host if !self.broker.settings().gateway.allow_unsandboxed => {
                Site::Sandbox(Box::default())
            }
            site => site,
        };
        let chain = self.broker.chain_with(
            Some(&content.profile),
            session,
            self.tenant.redactor(content),
            &site,
        )?;
        chain.taking_turns(Some(self.tenant.turn())).check(subject)
    }

    /// Puts a command of the tenant's through the guard chain. It is confined unless the settings
    /// allow otherwise.
    ///
    /// # Errors
    ///
    /// As [`Broker::run`], up to the command's start.
    pub fn admit(&self, request: Request) -> Result<Admitted, BrokerError> {
        let request = Request { profile: self.tenant.name.clone(), ..request };
        self.broker.clone().admit(request, Some(&self.tenant))
    }

    /// The next key of one of the tenant's pools, once that is recorded.
    ///
    /// # Errors
    ///
    /// As [`Pool::lease`], and if the audit log cannot be written.
    pub fn lease(&self, view: &View, provider: &ProviderId) -> Result<Lease, BrokerError> {
        let leases = self.leases(view, provider)?;
        let lease = leases.pool.lease()?;
        // The pool reads by name, which a new profile may have taken since the view was made.
        let view = self.tenant.load();
        let subject = Some(format!("{provider} {}", lease.id()));
        let record = Record { subject, ..self.broker.record(self.tenant.name(), "pool.lease") };
        self.broker.release(&view.content()?.profile, &record)?;
        locked(&leases.latest).insert(lease.id().into(), lease.clone());
        Ok(lease)
    }

    /// Records what a provider said to the key that was last leased under this id.
    ///
    /// # Errors
    ///
    /// If the pool has no such entry, or the store cannot be written.
    pub fn report(
        &self,
        view: &View,
        provider: &ProviderId,
        id: &str,
        answer: &Answer,
    ) -> Result<(), BrokerError> {
        let (leases, name) = (self.leases(view, provider)?, self.tenant.name());
        let Some(lease) = locked(&leases.latest).get(id).cloned() else {
            return self.broker.report_key(name, provider, id, answer).map(drop);
        };
        leases.pool.report(&lease, answer)?;
        self.broker.changed(name, "auth.report", Some(&format!("{provider} {id}")))
    }

    fn leases(&self, view: &View, provider: &ProviderId) -> Result<Arc<Leases>, BrokerError> {
        let rosters = &view.content()?.profile.rosters;
        if !rosters.iter().any(|roster| roster.provider == *provider && !roster.members.is_empty())
        {
            locked(&self.tenant.pools).remove(provider);
            return Err(PoolError::NoSuchEntry { provider: provider.clone() }.into());
        }
        if let Some(leases) = locked(&self.tenant.pools).get(provider) {
            return Ok(leases.clone());
        }
        let pool = Pool::open(self.broker.pools(self.tenant.name()), provider)?;
        let leases = Arc::new(Leases { pool, latest: Mutex::default() });
        Ok(locked(&self.tenant.pools).entry(provider.clone()).or_insert(leases).clone())
    }
}
