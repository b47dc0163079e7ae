//! `POST /v1/redact`.

use std::{io, pin::pin, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    response::Response,
};
use bytes::Bytes;
use keyfold_broker::{
    redact::{IDLE, Stream},
    spawn,
    tenants::Tutor,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    time::timeout,
};
use utoipa::ToSchema;

use super::UNREAD;
use crate::{
    body::{self, PATIENCE},
    gate::Caller,
    problem::Problem,
    quota::{Held, Resource},
};

const MEDIA_TYPE: &str = "application/octet-stream";
/// How many pieces may wait for the client before any counts towards `buffer_mib`.
const BACKLOG: usize = 2;

/// Any bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes a body")]
pub(crate) struct Binary(Vec<u8>);

/// The room that a piece takes until the client has it. Many clients send a whole body before they
/// read, and would wait for ever if their answer could not be held.
#[expect(dead_code, reason = "dropping either gives it back")]
enum Room {
    Backlog(OwnedSemaphorePermit),
    Buffer(Held),
}

struct Pump {
    caller: Caller,
    stream: Stream,
    tutor: Tutor,
    out: mpsc::UnboundedSender<io::Result<(Bytes, Room)>>,
    backlog: Arc<Semaphore>,
}

/// Mask the profile's secrets, and any that look like one, in a stream of bytes
#[utoipa::path(post, path = "/v1/redact", request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = OK, description = "The clean bytes, as they are ready", body = Binary, content_type = "application/octet-stream")))]
pub(crate) async fn redact(caller: Caller, mut body: Body) -> Result<Response, Problem> {
    let (gateway, (access, view), declared) =
        (caller.gateway(), caller.tenant(), body.size_hint().exact());
    if declared.is_some_and(|len| len > caller.quota.limits.output) {
        return Err(Problem::too_large("the body is over the profile's output_mib"));
    }
    // Asking for the body is also what tells a client that waits for `100 Continue` to send it.
    let first = match timeout(
        if declared.is_some() { PATIENCE } else { IDLE },
        body::next(&mut body),
    )
    .await
    {
        Ok(first) => first?.unwrap_or_default(),
        Err(_) if declared.is_some() => return Err(Problem::too_slow()),
        Err(_) => Bytes::new(),
    };
    let redactor = match access.ready_redactor(view) {
        Some(redactor) => redactor,
        None => caller.blocking(|caller| caller.tenant().0.redactor(caller.tenant().1)).await?,
    };
    let (mut stream, redaction) =
        access.redact(&redactor).map_err(|error| gateway.problem(&error))?;
    if declared == Some(first.len() as u64) {
        let mut clean = Vec::with_capacity(first.len() + 64);
        stream.push(&first, &mut clean);
        redaction.finish(stream.finish(&mut clean)).map_err(|error| gateway.problem(&error))?;
        return Ok(body::typed(MEDIA_TYPE, clean));
    }

    let ((out, pieces), (progress, mut reader)) = (mpsc::unbounded_channel(), watch::channel(()));
    let mut pump = Pump {
        caller: caller.clone(),
        stream,
        tutor: access.tutor(view),
        out,
        backlog: Semaphore::new(BACKLOG).into(),
    };
    spawn(async move {
        let is_whole = pump.run(first, body, declared.is_some()).await.is_some();
        let (Pump { caller, stream, out, .. }, mut clean) = (pump, Vec::new());
        let recorded =
            redaction.finish(stream.finish(&mut clean)).map_err(|error| gateway.problem(&error));
        // What was held back of a stream that broke may be most of a secret.
        let last = match is_whole && recorded.is_ok() {
            true => Ok((clean.into(), Room::Buffer(caller.quota.none(Resource::Buffer)))),
            false => Err(io::ErrorKind::ConnectionAborted.into()),
        };
        drop((out.send(last), out));
        while let Ok(()) = timeout(UNREAD, reader.changed()).await.unwrap_or_else(|_| {
            caller.connection.cut();
            Ok(())
        }) {}
    });
    let pieces =
        futures_util::stream::unfold((pieces, progress), async |(mut pieces, progress)| {
            let piece = pieces.recv().await?;
            progress.send_replace(());
            Some((piece.map(|(bytes, _room)| bytes), (pieces, progress)))
        });
    Ok(body::typed(MEDIA_TYPE, Body::from_stream(pieces)))
}

impl Pump {
    /// `None` if the stream did not reach its end.
    async fn run(&mut self, first: Bytes, body: Body, is_declared: bool) -> Option<()> {
        let (caller, out) = (self.caller.clone(), self.out.clone());
        // Only a stream of unknown length, such as a terminal's, has reason to pause for long.
        let pause = if is_declared {
            2 * PATIENCE
        } else {
            Duration::from_secs(caller.quota.limits.timeout)
        };
        tokio::select! {
            biased;
            end = self.carry(first, body, pause) => end,
            _ = caller.ousted() => None,
            () = out.closed() => None,
        }
    }

    async fn carry(&mut self, mut piece: Bytes, mut body: Body, pause: Duration) -> Option<()> {
        let mut left = self.caller.quota.limits.output;
        loop {
            left = left.checked_sub(piece.len() as u64)?;
            let mut clean = Vec::with_capacity(piece.len() + 1024);
            self.tutor.teach(&mut self.stream).await;
            self.stream.feed(&std::mem::take(&mut piece), &mut clean);
            self.send(clean).await?;
            let mut next = pin!(timeout(pause, body::next(&mut body)));
            let next = match timeout(IDLE, &mut next).await {
                Ok(next) => next,
                Err(_) => {
                    let mut clean = Vec::new();
                    self.stream.idle(&mut clean);
                    self.send(clean).await?;
                    next.await
                }
            };
            let Some(next) = next.ok()?.ok()? else { return Some(()) };
            piece = next;
        }
    }

    async fn send(&self, clean: Vec<u8>) -> Option<()> {
        if clean.is_empty() {
            return Some(());
        }
        let buffer =
            || self.caller.quota.take(Resource::Buffer, clean.capacity() as u64).map(Room::Buffer);
        let room =
            match self.backlog.clone().try_acquire_owned().map(Room::Backlog).or_else(|_| buffer())
            {
                Ok(room) => room,
                Err(_) => Room::Backlog(
                    timeout(UNREAD, self.backlog.clone().acquire_owned()).await.ok()?.ok()?,
                ),
            };
        self.out.send(Ok((clean.into(), room))).ok()
    }
}
