//! A stream can outlast a rotation, and then carry the new value: `tail -f` of a log does.

use std::sync::{Arc, atomic::Ordering};

use keyfold_redact::Stream;

use super::Tenant;

/// Teaches one stream each value that its tenant gains.
#[derive(Clone, Debug)]
pub struct Tutor {
    tenant: Arc<Tenant>,
    taught: u64,
    /// Whether the stream may know keys that are behind placeholders.
    sees_all: bool,
}

impl Tutor {
    /// Make it before the stream's redactor is taken.
    pub(crate) fn new(tenant: Arc<Tenant>) -> Self {
        Self::since(tenant.clone(), tenant.loads.load(Ordering::Acquire))
    }

    pub(super) fn since(tenant: Arc<Tenant>, taught: u64) -> Self {
        Self { tenant, taught, sees_all: false }
    }

    pub(crate) fn seeing_all(self, sees_all: bool) -> Self {
        Self { sees_all, ..self }
    }

    /// Call it after reading input and before feeding it. No value is handed out before it is
    /// loaded, so none can be in that input and not be taught.
    pub async fn teach(&mut self, stream: &mut Stream) {
        let loads = self.tenant.loads.load(Ordering::Acquire);
        if std::mem::replace(&mut self.taught, loads) == loads {
            return;
        }
        let (tenant, lesson, sees_all) = (self.tenant.clone(), stream.lesson(), self.sees_all);
        let prepared =
            keyfold_core::spawn_blocking(move || lesson.of(&tenant.latest_redactor(sees_all)?))
                .await;
        if let Some(lesson) =
            prepared.expect("input must not be fed to a stream that was not taught")
        {
            stream.learn(lesson);
        }
    }
}
