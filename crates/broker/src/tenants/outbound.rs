//! A tenant as a client of the egress proxy.

use std::sync::Arc;

use keyfold_egress::{Client, Event, Refusal, Rules, Session};
use keyfold_pool::Pool;

use super::{Standing, Tenant, View};
use crate::{
    BrokerError, locked,
    outbound::{Reporter, refusal},
};

struct Member {
    tenant: Arc<Tenant>,
    reporter: Reporter,
}

impl Tenant {
    pub(crate) fn session(self: &Arc<Self>, reporter: Reporter) -> Arc<Session> {
        Session::new(Member { tenant: self.clone(), reporter })
    }

    fn rules(&self, view: &View) -> Result<Arc<Rules>, BrokerError> {
        let content = view.content()?;
        if view.standing() != Standing::Active {
            return Err(BrokerError::Suspended(self.name.clone()));
        }
        if let Some(rules) = content.rules() {
            return Ok(rules);
        }
        let ruling = self.broker.ruling(
            &content.profile,
            self.bindings(content),
            content.retired(),
            self.traffic(),
        )?;
        Ok(locked(&content.ruling).insert(ruling.into()).rules.clone())
    }
}

impl Client for Member {
    /// Only the view of an active profile ever has rules.
    fn current(&self) -> Option<Arc<Rules>> {
        self.tenant.current()?.rules()
    }

    fn latest(&self) -> Option<Arc<Rules>> {
        let view = self.tenant.latest()?;
        locked(&view.content().ok()?.ruling).as_ref().map(|ruling| ruling.rules.clone())
    }

    fn load(&self) -> Result<Arc<Rules>, Refusal> {
        self.tenant.rules(&self.tenant.load()).map_err(|error| refusal(&error))
    }

    fn pool(&self, provider: &str) -> Result<Arc<Pool>, Refusal> {
        let leases =
            self.tenant.leases(&self.tenant.load(), &provider.parse().expect("it is a pool's"));
        leases.map(|leases| leases.pool.clone()).map_err(|error| refusal(&error))
    }

    fn record(&self, event: &Event<'_>, mask: &dyn Fn(&str) -> String) -> Result<(), Refusal> {
        if !self.tenant.has_audit_room(&self.tenant.limits()) {
            return Err(Refusal::unavailable("audit", "the profile's audit log is full"));
        }
        self.reporter.record(event, mask)
    }
}
