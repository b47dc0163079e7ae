//! Tokens that are in use. Each use checks that it has not been revoked.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use keyfold_broker::{
    Broker, ProfileName, RandomId, Role, StoreError, Token, TokenDigest, Watch, locked, pool::now,
    tenants::Access,
};

use crate::{Gateway, problem::Problem, quota::Usage};

/// A valid token, and what it leads to.
#[derive(Debug)]
pub(crate) struct Pass {
    /// None for the operator at the control socket.
    pub(crate) digest: Option<TokenDigest>,
    pub(crate) id: String,
    pub(crate) role: Role,
    /// Its profile, unless it is the operator's.
    pub(crate) access: Option<Access>,
    pub(crate) usage: Arc<Usage>,
}

#[derive(Debug)]
struct Known {
    pass: Arc<Pass>,
    expires_at: Option<u64>,
    watch: Box<dyn Watch>,
    was_used: AtomicBool,
}

/// A profile's approvers count apart from its agents, who could otherwise lock them out.
type Account = (ProfileName, RandomId, bool);

#[derive(Debug, Default)]
pub(crate) struct Passes {
    known: Mutex<HashMap<TokenDigest, Arc<Known>>>,
    accounts: Mutex<HashMap<Account, Weak<Usage>>>,
}

impl Pass {
    /// Whoever can open the control socket could make an approver's token too.
    pub(crate) fn operator() -> Self {
        Self {
            digest: None,
            id: "operator".into(),
            role: Role::Approver,
            access: None,
            usage: Arc::default(),
        }
    }

    /// The broker, with this token in its audit records.
    pub(crate) fn broker(&self, gateway: &Gateway) -> Broker {
        gateway.broker().clone().with_token(&self.id)
    }
}

impl Known {
    fn is_valid(&self) -> bool {
        self.expires_at.is_none_or(|end| now() < end) && self.watch.is_current()
    }
}

impl Passes {
    pub(crate) fn find(
        &self,
        gateway: &Gateway,
        digest: TokenDigest,
    ) -> Result<Arc<Pass>, Problem> {
        let known = locked(&self.known).get(&digest).cloned();
        if let Some(known) = known.filter(|known| known.is_valid()) {
            known.was_used.store(true, Ordering::Relaxed);
            return Ok(known.pass.clone());
        }
        let stored = gateway.broker().token(digest).map_err(|error| match error {
            StoreError::Database(_) => Problem::no_database(),
            other => Problem::internal("token", &other),
        })?;
        let (token, watch) =
            stored.filter(|(token, _)| !token.has_expired(now())).ok_or_else(Problem::no_token)?;
        let expires_at = token.expires_at;
        let pass = Arc::new(self.pass(gateway, digest, token).ok_or_else(Problem::no_token)?);
        let (mut known, most) = (locked(&self.known), gateway.tenants.capacity());
        let mut idle = Vec::new();
        if known.len() >= most {
            // First those that were not used since the last such round.
            let over = known.len() - (most - most.div_ceil(8));
            idle.extend(
                known.extract_if(|_, one| !one.was_used.load(Ordering::Relaxed)).take(over),
            );
            idle.extend(known.extract_if(|_, _| true).take(over - idle.len()));
            known.values().for_each(|one| one.was_used.store(false, Ordering::Relaxed));
        }
        known.insert(
            digest,
            Known { pass: pass.clone(), expires_at, watch, was_used: false.into() }.into(),
        );
        drop((known, idle));
        Ok(pass)
    }

    /// `None` if its role does not go with its owner, which only an edit by hand can cause.
    fn pass(&self, gateway: &Gateway, digest: TokenDigest, token: Token) -> Option<Pass> {
        let (access, usage) = match (token.profile, token.role) {
            (None, Role::Admin | Role::Approver) => (None, Arc::default()),
            (None, _) | (_, Role::Admin) => return None,
            (Some(name), role) => {
                let (name, id): (ProfileName, _) = (name.parse().ok()?, token.profile_id?);
                let access = Access::new(gateway.tenants.get(&name, id), &token.id)
                    .reading_secrets(role == Role::Service);
                let mut accounts = locked(&self.accounts);
                if accounts.len() > 4 * gateway.tenants.capacity() {
                    accounts.retain(|_, usage| usage.strong_count() > 0);
                }
                let account = accounts.entry((name, id, role == Role::Approver)).or_default();
                let usage = account.upgrade().unwrap_or_default();
                *account = Arc::downgrade(&usage);
                (Some(access), usage)
            }
        };
        Some(Pass { digest: Some(digest), id: token.id, role: token.role, access, usage })
    }

    /// Forgets those that have ended, or whose profile has.
    pub(crate) fn sweep(&self) {
        let all: Vec<_> =
            locked(&self.known).iter().map(|(digest, known)| (*digest, known.clone())).collect();
        for (digest, known) in all {
            if !known.is_valid() || known.pass.is_orphaned() {
                locked(&self.known).remove(&digest);
            }
        }
        locked(&self.accounts).retain(|_, usage| usage.strong_count() > 0);
    }
}

impl Pass {
    pub(crate) fn is_orphaned(&self) -> bool {
        self.access.as_ref().is_some_and(|access| {
            access.tenant().standing() == keyfold_broker::tenants::Standing::Gone
        })
    }
}
