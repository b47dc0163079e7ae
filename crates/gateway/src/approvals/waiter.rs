//! The approver of one `exec`: it puts the command in the queue and waits.

use std::sync::{Arc, Mutex, mpsc};

use bytes::Bytes;
use keyfold_broker::{Alert, Approver, Decision, RandomId, locked, spawn};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Entry, Webhook, queue::Ending};
use crate::{
    calls::Event,
    gate::Caller,
    problem::Problem,
    quota::{Held, Resource},
};

/// Told once whether the answer is to be a stream of events, or a problem document.
type Begin = oneshot::Sender<Result<(), Problem>>;

#[derive(Debug)]
pub(crate) struct Waiter {
    caller: Caller,
    lines: tokio::sync::mpsc::Sender<Bytes>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    begin: Option<Begin>,
    /// Its place among the running commands, which it gives up while it waits.
    place: Option<Held>,
    entry: Option<Arc<Entry>>,
    is_interrupted: bool,
}

/// What lasts as long as the wait.
struct Queued {
    entry: Arc<Entry>,
    _held: Held,
    _webhook: Option<AbortOnDropHandle<()>>,
}

impl Waiter {
    pub(crate) fn new(
        caller: Caller,
        lines: tokio::sync::mpsc::Sender<Bytes>,
        begin: Begin,
        place: Held,
    ) -> Self {
        let state =
            State { begin: Some(begin), place: Some(place), entry: None, is_interrupted: false };
        Self { caller, lines, state: state.into() }
    }

    /// Decides the answer's head, unless that is done.
    pub(crate) fn begin(&self, head: Result<(), Problem>) {
        // A client that has left needs none.
        drop(locked(&self.state).begin.take().map(|begin| begin.send(head)));
    }

    /// Its place among the running commands. One that was approved waits for a new place.
    pub(crate) async fn place(&self) -> Held {
        let mut place = locked(&self.state).place.take();
        loop {
            match place.take().map_or_else(|| self.caller.quota.take(Resource::Commands, 1), Ok) {
                Ok(place) => return place,
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    /// Denies it, now or when it comes to wait.
    pub(crate) fn interrupt(&self) {
        let mut state = locked(&self.state);
        state.is_interrupted = true;
        state.entry.iter().for_each(|entry| drop(self.caller.gateway().queue.withdraw(entry)));
    }

    fn enqueue(
        &self,
        alert: &Alert<'_>,
        reply: mpsc::Sender<Decision>,
    ) -> Result<Option<Queued>, Problem> {
        let (gateway, mut state) = (self.caller.gateway(), locked(&self.state));
        if state.is_interrupted {
            return Ok(None);
        }
        let held = self.caller.quota.take(Resource::Approvals, 1)?;
        let no_chance = |error| Problem::internal("random", &error);
        let link = RandomId::new().map_err(no_chance)?.to_string();
        let entry = gateway
            .queue
            .add(alert, self.caller.tenant().0.tenant().id(), &link, reply)
            .map_err(|error| gateway.problem(&error.into()))?;
        (state.entry, state.place) = (Some(entry.clone()), None);
        // It is the first line, so there is room for it.
        let _ = self.lines.try_send(Event::Approval { id: &entry.waiting.id }.line());
        let announce = |webhook: &'static Webhook| {
            webhook.announce(gateway, self.caller.quota.own.clone(), entry.clone(), link)
        };
        let webhook = gateway.webhook.as_ref().map(announce).map(spawn).map(AbortOnDropHandle::new);
        Ok(Some(Queued { entry, _held: held, _webhook: webhook }))
    }
}

impl Approver for Waiter {
    fn ask(&self, alert: &Alert<'_>) -> Option<Decision> {
        let (gateway, (reply, answer)) = (self.caller.gateway(), mpsc::channel());
        let queued = self.enqueue(alert, reply).unwrap_or_else(|problem| {
            self.begin(Err(problem));
            self.interrupt();
            None
        });
        let queued = queued?;
        self.begin(Ok(()));
        let decision = match gateway.queue.wait(&queued.entry, &answer, alert.timeout) {
            Ending::Answered(decision) => Some(decision),
            Ending::Interrupted => None,
            Ending::TimedOut => {
                gateway.metrics.approval("timeout");
                return None;
            }
        };
        locked(&self.state).is_interrupted |= decision.is_none();
        gateway.metrics.approval(decision.map_or("interrupted", Decision::name));
        decision
    }

    fn was_interrupted(&self) -> bool {
        locked(&self.state).is_interrupted
    }
}
