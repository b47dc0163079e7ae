//! What one caller may ask of one tenant.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use keyfold_core::Secret;
use keyfold_egress::Session;
use keyfold_guard::Context;
use keyfold_pool::{Answer, Lease};
use keyfold_redact::{Redactor, Report, Stream};
use keyfold_store::{Grant, Limits, ProviderId};

use super::{Tenant, Tutor, View};
use crate::{
    Admitted, Broker, BrokerError, Chain, Profile, Request, audit::Record, locked,
    outbound::Reporter, place::Site,
};

/// A tenant, for the holder of one token. All that is asked is audited under the token's id.
#[derive(Clone, Debug)]
pub struct Access {
    tenant: Arc<Tenant>,
    broker: Broker,
    reads_secrets: bool,
    session: Arc<OnceLock<Arc<Session>>>,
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
        let broker = tenant.broker.clone().with_token(token);
        Self { broker, tenant, reads_secrets: false, session: Arc::default() }
    }

    /// Says whether the holder may read secrets. Only then does its redactor know the keys that are
    /// behind placeholders.
    #[must_use]
    pub fn reading_secrets(self, reads_secrets: bool) -> Self {
        Self { reads_secrets, ..self }
    }

    /// Its session at the egress proxy. It never waits.
    pub fn egress(&self) -> &Arc<Session> {
        self.session.get_or_init(|| {
            let (broker, profile) = (self.broker.clone(), self.tenant.name.clone());
            self.tenant.session(Reporter { broker, profile, session: None, notes: Arc::default() })
        })
    }

    /// What a client of that session needs: the proxy's certificate, and each variable's placeholder.
    ///
    /// # Errors
    ///
    /// If the profile did not load, or there is no certificate.
    pub fn placeholders(
        &self,
        view: &View,
    ) -> Result<(String, BTreeMap<String, String>), BrokerError> {
        let hidden = self.tenant.bindings(view.content()?).keys.iter().filter(|key| key.is_hidden);
        let all = hidden.map(|key| (key.name.clone(), key.placeholder.as_str().into())).collect();
        Ok((self.broker.outbound.proxy.certificate()?, all))
    }

    /// The tenant.
    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Whether the tenant's audit log is within its limit. It never waits.
    pub fn has_audit_room(&self, limits: &Limits) -> bool {
        self.tenant.has_audit_room(limits)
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
        let redactor = || Ok(self.tenant.redactor(content, true));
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
        let build = || content.is_small.then(|| self.tenant.redactor(content, self.reads_secrets));
        self.tenant.slot(content, self.reads_secrets).get().or_else(build)
    }

    /// The tenant's redactor.
    ///
    /// # Errors
    ///
    /// If the profile did not load.
    pub fn redactor(&self, view: &View) -> Result<Redactor, BrokerError> {
        view.content().map(|content| self.tenant.redactor(content, self.reads_secrets))
    }

    /// A tutor for a stream of this view's redactor.
    pub fn tutor(&self, view: &View) -> Tutor {
        Tutor::since(self.tenant.clone(), view.number).seeing_all(self.reads_secrets)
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

    /// The tenant's guard chain, whose verdicts are as they would be where its commands run.
    ///
    /// # Errors
    ///
    /// If the profile or its grants did not load.
    pub fn chain<'a>(
        &'a self,
        view: &'a View,
        session: Option<&str>,
    ) -> Result<Chain<'a>, BrokerError> {
        let content = view.content()?;
        let (context, grants) = &**match content.grounds.get() {
            Some(grounds) => grounds,
            None => {
                self.grounds(&content.profile).map(|new| content.grounds.get_or_init(|| new))?
            }
        };
        let (profile, redactor) = (Some(&*content.profile), self.tenant.redactor(content, false));
        let chain = Chain::new(
            &self.broker,
            profile,
            Cow::Borrowed(context),
            redactor,
            grants.clone(),
            session,
        );
        Ok(chain.bound_by(self.tenant.bindings(content)))
    }

    fn grounds(&self, profile: &Profile) -> Result<Box<(Context, Vec<Grant>)>, BrokerError> {
        let site = match self.broker.site(None, profile, Some(&self.tenant))? {
            // Nothing would run there, and a verdict must not tell what files the host has.
            Site::Host if !self.broker.settings().gateway.allow_unsandboxed => {
                Site::Sandbox(Box::default())
            }
            site => site,
        };
        let mut context = self.broker.context(Some(profile), &site);
        context.turn = Some(self.tenant.turn());
        Ok((context, self.broker.grants(profile.name())?).into())
    }

    /// Puts a command of the tenant's through the guard chain. It is confined unless the settings
    /// allow otherwise.
    ///
    /// # Errors
    ///
    /// As [`Broker::run`], up to the command's start.
    pub fn admit(&self, request: Request) -> Result<Admitted, BrokerError> {
        let request = Request { profile: self.tenant.name.clone(), ..request };
        self.broker.clone().admit_for(request, Some(&self.tenant))
    }

    /// The next key of one of the tenant's pools, once that is recorded.
    ///
    /// # Errors
    ///
    /// As [`Pool::lease`](keyfold_pool::Pool::lease), and if the audit log cannot be written.
    pub fn lease(&self, view: &View, provider: &ProviderId) -> Result<Lease, BrokerError> {
        let leases = self.tenant.leases(view, provider)?;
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
        let (leases, name) = (self.tenant.leases(view, provider)?, self.tenant.name());
        let Some(lease) = locked(&leases.latest).get(id).cloned() else {
            return self.broker.report_key(name, provider, id, answer).map(drop);
        };
        leases.pool.report(&lease, answer)?;
        self.broker.changed(name, "auth.report", Some(&format!("{provider} {id}")))
    }
}
