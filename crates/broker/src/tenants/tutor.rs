//! A stream can outlast a rotation, and then carry the new value: `tail -f` of a log does.

use std::sync::{Arc, atomic::Ordering};

use keyfold_redact::Stream;

use super::Tenant;

/// Teaches one stream each value that its tenant gains.
#[derive(Clone, Debug)]
pub struct Tutor {
    tenant: Arc<Tenant>,
    taught: u64,
}

impl Tutor {
    /// Make it before the stream's redactor is taken.
    pub(crate) fn new(tenant: Arc<Tenant>) -> Self {
        Self::since(tenant.clone(), tenant.loads.load(Ordering::Acquire))
    }

    pub(super) fn since(tenant: Arc<Tenant>, taught: u64) -> Self {
        Self { tenant, taught }
    }

    /// Call it after reading input and before feeding it. No value is handed out before it is
    /// loaded, so none can be in that input and not be taught.
    pub async fn teach(&mut self, stream: &mut Stream) {
        let loads = self.tenant.loads.load(Ordering::Acquire);
        if std::mem::replace(&mut self.taught, loads) == loads {
            return;
        }
        let (tenant, lesson) = (self.tenant.clone(), stream.lesson());
        let prepared =
            keyfold_core::spawn_blocking(move || lesson.of(&tenant.latest_redactor()?)).await;
        if let Some(lesson) =
            prepared.expect("input must not be fed to a stream that was not taught")
        {
            stream.learn(lesson);
        }
    }
}
