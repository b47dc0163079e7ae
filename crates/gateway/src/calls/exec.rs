//! `POST /v1/exec`.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use keyfold_broker::{
    Admitted, Attach, BrokerError, Command, Exit, LaunchError, Outcome, Request, Stop, skill_files,
    spawn, spawn_blocking, tenants::Standing,
};
use serde::Deserialize;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use utoipa::ToSchema;

use super::{
    UNREAD,
    events::{Allowance, Event, Sink},
};
use crate::{
    approvals::Waiter,
    body::{self, Given},
    gate::Caller,
    problem::Problem,
    quota::{Held, Resource},
    stops,
};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// The kernel's limit on one argument.
const MAX_COMMAND: usize = (128 << 10) - 1;
/// How many lines may wait for the client.
const BACKLOG: usize = 4;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"command": "echo hello"})))]
pub(crate) struct Exec {
    /// Text for `bash`, of under 128 KiB.
    command: String,
    /// A name for the agent's session: its queue of approvals, its grants and its audit records.
    #[schema(min_length = 1, max_length = 256)]
    session: Option<String>,
    /// More of the profile's credential files for it, by their paths beneath `files/`.
    files: Option<Vec<String>>,
    /// The text of a `SKILL.md`, whose `required_credential_files` it gets too.
    skill: Option<String>,
    /// What the command reads.
    stdin: Option<String>,
    /// How long it may run, once it has started. By default, as long as the profile's limit allows.
    #[schema(exclusive_minimum = 0)]
    timeout_s: Option<f64>,
}

/// Judge a command, run it in the profile's sandbox, and stream its redacted output
#[utoipa::path(post, path = "/v1/exec", request_body = Exec,
    responses((status = OK, description = "One event a line, as they happen", body = Event, content_type = "application/x-ndjson")))]
pub(crate) async fn exec(
    caller: Caller,
    Given(exec, held): Given<Exec>,
) -> Result<Response, Problem> {
    let request = request(&caller, exec)?;
    let place = caller.quota.take(Resource::Commands, 1)?;
    let ((lines, backlog), (begin, begun)) = (mpsc::channel(BACKLOG), oneshot::channel());
    let waiter = Arc::new(Waiter::new(caller.clone(), lines.clone(), begin, place));
    // In a task of its own, so that a command whose client leaves is still ended and recorded.
    spawn(conduct(caller.clone(), request, waiter, lines, held));
    begun.await.map_err(|error| Problem::internal("panic", &error))??;
    let lines = futures_util::stream::unfold((backlog, caller), async |(mut backlog, caller)| {
        let line = timeout(HEARTBEAT, backlog.recv())
            .await
            .unwrap_or_else(|_| Some(Event::Heartbeat.line()))?;
        Some((Ok::<_, Infallible>(line), (backlog, caller)))
    });
    Ok(body::typed("application/x-ndjson", Body::from_stream(lines)))
}

fn request(caller: &Caller, exec: Exec) -> Result<Request, Problem> {
    super::check_session(exec.session.as_deref())?;
    if exec.command.len() > MAX_COMMAND {
        return Err(Problem::too_large("`command` is 128 KiB or more; send long text as `stdin`"));
    }
    if exec.command.contains('\0') {
        return Err(Problem::bad("`command` has a NUL character, which no shell can be given"));
    }
    let most = caller.quota.limits.timeout as f64;
    let seconds = exec.timeout_s.unwrap_or(most);
    if seconds <= 0.0 || seconds > most {
        return Err(Problem::bad(format!("`timeout_s` must be above 0 and at most {most}")));
    }
    let name = caller.tenant().0.tenant().name().clone();
    let mut request = Request::new(name, Command::Script(exec.command.into()));
    request.attach = Attach::Piped(exec.stdin.unwrap_or_default().into());
    request.session = exec.session;
    request.files = skill_files(&exec.skill.unwrap_or_default())
        .map_err(|error| Problem::bad(error.to_string()))?;
    for path in exec.files.unwrap_or_default() {
        request
            .files
            .push(path.parse().map_err(|why| Problem::bad(format!("`files` is wrong: {why}")))?);
    }
    request.timeout = Some(Duration::from_secs_f64(seconds));
    Ok(request)
}

async fn conduct(
    caller: Caller,
    mut request: Request,
    waiter: Arc<Waiter>,
    lines: mpsc::Sender<Bytes>,
    _body: Held,
) {
    let (gateway, limit) = (caller.gateway(), request.timeout.unwrap_or_default());
    let mut ousted = pin!(async {
        tokio::select! {
            biased;
            () = lines.closed() => stops::LEFT,
            stop = caller.ousted() => stop,
        }
    });
    request.approver = Some(waiter.clone());
    let access = caller.tenant().0.clone();
    let mut admission = spawn_blocking(move || access.admit(request));
    let (admitted, stopped) = tokio::select! {
        admitted = &mut admission => (admitted, None),
        stop = &mut ousted => {
            waiter.interrupt();
            (admission.await, Some(stop))
        }
    };
    let (mut last, was_admitted) = (Vec::new(), matches!(admitted, Ok(Ok(_))));
    let result = match admitted {
        Err(panic) => return waiter.begin(Err(Problem::internal("panic", &panic))),
        Ok(Ok(admitted)) => {
            let (_place, stopped) = match stopped {
                Some(stop) => (None, Some(stop)),
                None => tokio::select! {
                    biased;
                    place = waiter.place() => (Some(place), None),
                    stop = &mut ousted => (None, Some(stop)),
                },
            };
            let stop = async { if let Some(stop) = stopped { stop } else { ousted.await } };
            waiter.begin(Ok(()));
            run(&caller, admitted, &lines, stop, limit, &mut last).await
        }
        Ok(Err(error)) => Err(stopped.map_or(error, BrokerError::Stopped)),
    };
    gateway.metrics.command(match &result {
        Ok(Outcome { stopped: Some(stop), .. }) => stop.code,
        Ok(outcome) if outcome.exit == Exit::TimedOut => "timed_out",
        Ok(_) => "exited",
        Err(error) => error.code(),
    });
    last.push(conclusion(&caller, &waiter, was_admitted, result));
    drop(waiter);
    for line in last {
        if timeout(UNREAD, lines.send(line)).await.is_err() {
            return caller.connection.cut();
        }
    }
}

/// Leaves in `last` the lines that are still to be sent.
async fn run(
    caller: &Caller,
    admitted: Admitted,
    lines: &mpsc::Sender<Bytes>,
    ousted: impl Future<Output = Stop>,
    limit: Duration,
    last: &mut Vec<Bytes>,
) -> Result<Outcome, BrokerError> {
    let allowance = Allowance::new(caller.quota.limits.output);
    let stop = async {
        tokio::select! {
            biased;
            stop = ousted => stop,
            () = allowance.exceeded.notified() => stops::OUTPUT,
            () = sleep(2 * limit + UNREAD) => stops::STALLED,
        }
    };
    let [mut stdout, mut stderr] = Sink::pair(lines, &allowance);
    let mut outcome = admitted.run(&mut stdout, &mut stderr, stop).await?;
    last.extend([stdout, stderr].into_iter().filter_map(Sink::rest));
    // It may have ended by itself just after it passed the limit.
    outcome.stopped =
        outcome.stopped.or(allowance.was_exceeded.load(Ordering::Relaxed).then_some(stops::OUTPUT));
    Ok(outcome)
}

/// The last line. What is no verdict on the command is a problem document, if there is still time.
fn conclusion(
    caller: &Caller,
    waiter: &Waiter,
    was_admitted: bool,
    result: Result<Outcome, BrokerError>,
) -> Bytes {
    let gateway = caller.gateway();
    let error = match result {
        Ok(Outcome { exit, stopped, mut warnings, notes, .. }) => {
            let reason = stopped
                .map(|stop| stop.reason)
                .or((exit == Exit::TimedOut).then_some("it timed out"));
            // A command that succeeded had no need of the pool.
            warnings.extend(notes.into_iter().filter(|_| exit.code() != 0));
            return Event::Exit { code: exit.code(), reason, notes: warnings }.line();
        }
        Err(error) => error,
    };
    if let BrokerError::Launch {
        error: LaunchError::Unconfined(cause) | LaunchError::Unavailable(cause),
        ..
    } = &error
    {
        tracing::error!(profile = %caller.tenant().0.tenant().name(), cause, "a sandbox cannot be used");
    }
    match &error {
        BrokerError::Refused(_)
        | BrokerError::Launch { .. }
        | BrokerError::File(_)
        | BrokerError::Unsandboxed
        | BrokerError::Stopped(_) => {
            waiter.begin(Ok(()));
            Event::Denied { reason: &gateway.tell(&error) }.line()
        }
        // It has run, so it was not denied. `keyfold run` gives this status too.
        _ if was_admitted => {
            // Its sandbox is closed when its profile is suspended or deleted.
            let reason = match (&error, caller.tenant().0.tenant().standing()) {
                (BrokerError::Lost, Standing::Suspended) => stops::SUSPENDED.reason.into(),
                (BrokerError::Lost, Standing::Gone) => stops::REVOKED.reason.into(),
                _ => gateway.problem(&error).detail,
            };
            Event::Exit { code: 125, reason: Some(&reason), notes: Vec::new() }.line()
        }
        _ => {
            let problem = gateway.problem(&error);
            let line = Event::Denied { reason: &problem.detail }.line();
            waiter.begin(Err(problem));
            line
        }
    }
}
