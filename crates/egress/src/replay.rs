//! A request's body that is sent on as it comes, and kept in case it must be sent again.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    HeaderMap,
    body::{Body as _, Frame, SizeHint},
};

use crate::{
    Body, BodyError, Usage, boxed, locked,
    usage::{Held, Resource},
};

/// What a piece is counted as beside its bytes, so that many small ones cost what they take.
const OVERHEAD: u64 = 64;
const DRAIN: std::time::Duration = std::time::Duration::from_secs(30);

/// `None` for an empty body.
pub(crate) struct Replay(Option<Arc<Mutex<Shared>>>);

struct Shared {
    source: Body,
    length: Option<u64>,
    limit: u64,
    pieces: Vec<Bytes>,
    trailers: Option<HeaderMap>,
    /// The room that they take, for as long as all that was read is kept.
    room: Option<Held>,
    is_read: bool,
    attempts: usize,
    waiting: Option<Waker>,
}

struct Attempt {
    shared: Arc<Mutex<Shared>>,
    number: usize,
    next: usize,
    left: Option<u64>,
    is_over: bool,
}

impl Replay {
    /// Keeps up to `limit` bytes, while `usage` has room.
    pub(crate) fn new(source: Body, limit: u64, usage: &Arc<Usage>) -> Self {
        let length = source.size_hint().exact();
        Self((!source.is_end_stream()).then(|| {
            let room =
                usage.take(Resource::Bytes, 0).filter(|_| length.is_none_or(|len| len <= limit));
            let (pieces, trailers, waiting) = (Vec::new(), None, None);
            let limit = limit + limit / 16;
            let shared = Shared {
                source,
                length,
                limit,
                pieces,
                trailers,
                room,
                is_read: false,
                attempts: 0,
                waiting,
            };
            Arc::new(Mutex::new(shared))
        }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The body from its start, unless too much has gone by. It ends the attempt before.
    pub(crate) fn attempt(&self) -> Option<Body> {
        let Some(own) = &self.0 else { return Some(Body::default()) };
        let mut shared = locked(own);
        if shared.is_read && shared.room.is_none() {
            return None;
        }
        shared.attempts += 1;
        shared.waiting.take().into_iter().for_each(Waker::wake);
        let (number, left) = (shared.attempts, shared.length);
        drop(shared);
        Some(boxed(Attempt { shared: own.clone(), number, next: 0, left, is_over: false }))
    }
}

/// A client that is still sending may lose an early answer if its upload is cut off.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut rest = std::mem::take(&mut self.source);
        if !rest.is_end_stream() && tokio::runtime::Handle::try_current().is_ok() {
            let drain = async move { while let Some(Ok(_)) = rest.frame().await {} };
            keyfold_core::spawn(tokio::time::timeout(DRAIN, drain));
        }
    }
}

impl Shared {
    fn keep(&mut self, piece: &Bytes) {
        let size = piece.len() as u64 + OVERHEAD;
        let fits = |room: &mut Held| room.amount() + size <= self.limit && room.grow(size);
        if self.room.as_mut().is_some_and(fits) {
            // A slice would keep the whole of a read buffer alive.
            self.pieces.push(Bytes::copy_from_slice(piece));
        } else {
            self.forget();
        }
    }

    fn forget(&mut self) {
        (self.room, self.pieces) = (None, Vec::new());
    }
}

impl hyper::body::Body for Attempt {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { shared, number, next, left, is_over } = self.get_mut();
        let mut shared = locked(shared);
        let frame = match (shared.pieces.get(*next).cloned(), shared.trailers.clone()) {
            _ if *is_over => None,
            _ if *number != shared.attempts => Some(Err("it is being sent again".into())),
            (Some(piece), _) => Some(Ok(Frame::data(piece))),
            (None, Some(trailers)) => Some(Ok(Frame::trailers(trailers))),
            (None, None) => {
                shared.waiting = Some(cx.waker().clone());
                let frame = ready!(Pin::new(&mut shared.source).poll_frame(cx));
                shared.is_read = true;
                match &frame {
                    Some(Ok(frame)) => match frame.data_ref() {
                        Some(piece) => shared.keep(piece),
                        None => shared.trailers = frame.trailers_ref().cloned(),
                    },
                    Some(Err(_)) => shared.forget(),
                    None => {}
                }
                frame
            }
        };
        match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            Some(piece) => {
                *next += 1;
                *left = left.map(|left| left.saturating_sub(piece.len() as u64));
            }
            None => *is_over = true,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.is_over
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
