//! A bound host's reply: decoded, and cleaned of the profile's values as it streams.

use std::{
    borrow::Cow,
    io,
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_compression::{
    tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder},
    zstd::DParameter,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::{
    HeaderMap, Response,
    body::{Body as _, Frame, SizeHint},
    header::{
        CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, TRANSFER_ENCODING,
    },
};
use keyfold_redact::{Eraser, Erasing};
use tokio::{
    io::AsyncRead,
    time::{Instant, timeout_at},
};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{Body, BodyError, Until, boxed, headers};

/// How much of an error is read for its code, and for how long.
const PEEK: (usize, Duration) = (64 << 10, Duration::from_secs(2));
/// A key this long is not part of a header's name by chance.
const LONG_NAME: usize = 16;
const MAX_CODINGS: usize = 2;
/// HTTP's limit on the window of zstd: 8 MiB.
const ZSTD_WINDOW: u32 = 23;

type Polled = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

/// The reply without its compression. `None` if that is of a kind that cannot be undone.
pub(crate) fn decoded(reply: Response<Body>) -> Option<Response<Body>> {
    let (mut head, mut body) = reply.into_parts();
    let all = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers::items(&head.headers, name));
    let is_plain = |name: &&[u8]| {
        name.eq_ignore_ascii_case(b"identity") || name.eq_ignore_ascii_case(b"chunked")
    };
    let codings: Vec<_> = all
        .into_iter()
        .flatten()
        .filter(|name| !is_plain(name))
        .map(<[u8]>::to_ascii_lowercase)
        .collect();
    if codings.is_empty() || body.is_end_stream() {
        return Some(Response::from_parts(head, body));
    }
    for coding in (codings.len() <= MAX_CODINGS).then_some(codings)?.iter().rev() {
        let input = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let output: Pin<Box<dyn AsyncRead + Send>> = match &coding[..] {
            b"gzip" | b"x-gzip" => {
                let mut decoder = GzipDecoder::new(input);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            b"zstd" => {
                let mut decoder =
                    ZstdDecoder::with_params(input, &[DParameter::window_log_max(ZSTD_WINDOW)]);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            b"deflate" => Box::pin(ZlibDecoder::new(input)),
            b"br" => Box::pin(BrotliDecoder::new(input)),
            _ => return None,
        };
        body = boxed(StreamBody::new(
            ReaderStream::with_capacity(output, 64 << 10).map_ok(Frame::data),
        ));
    }
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(CONTENT_LENGTH);
    Some(Response::from_parts(head, body))
}

/// The start of a body, which is left whole.
pub(crate) async fn peek(body: &mut Body) -> Vec<u8> {
    let (mut start, mut last, deadline) = (Vec::new(), None, Instant::now() + PEEK.1);
    while start.len() < PEEK.0 && last.is_none() {
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) => match frame.into_data() {
                Ok(piece) => start.extend_from_slice(&piece),
                Err(trailers) => last = Some(Ok(trailers)),
            },
            Ok(Some(error)) => last = Some(error),
            Ok(None) => {
                *body = Body::default();
                break;
            }
            Err(_) => break,
        }
    }
    let read = [Ok(Frame::data(start.clone().into()))].into_iter().chain(last);
    *body = boxed(StreamBody::new(stream::iter(read).chain(BodyStream::new(std::mem::take(body)))));
    start
}

pub(crate) fn erase_headers(eraser: &Eraser, headers: &mut HeaderMap) {
    let hidden = eraser.targets().iter().filter(|one| one.placeholder.is_some());
    let has_key = |name: &&HeaderName| {
        let mut values =
            hidden.clone().map(|one| one.value.expose()).filter(|value| value.len() >= LONG_NAME);
        values.any(|value| {
            name.as_str()
                .as_bytes()
                .windows(value.len())
                .any(|part| part.eq_ignore_ascii_case(value))
        })
    };
    let named: Vec<_> = headers
        .keys()
        .filter(|name| name.as_str().len() >= LONG_NAME)
        .filter(has_key)
        .cloned()
        .collect();
    named.into_iter().for_each(|name| _ = headers.remove(name));
    for value in headers.values_mut() {
        if let Cow::Owned(clean) = eraser.erase(value.as_bytes()) {
            *value = clean.try_into().expect("what stands in for a value is printable");
        }
    }
}

/// Cleans a decoded body, and passes on the bytes in `window`.
pub(crate) fn cleaned(
    eraser: Arc<Eraser>,
    headers: &HeaderMap,
    body: Body,
    window: Option<Range<u64>>,
) -> Body {
    let kind = headers.get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
    let is_grpc =
        kind.starts_with(b"application/grpc") && !kind.starts_with(b"application/grpc-web-text");
    let messages = is_grpc.then(Messages::default);
    let erasing = eraser.clone().stream();
    boxed(Cleaned { body, eraser, erasing, messages, window, trailers: None, is_over: false })
}

struct Cleaned {
    body: Body,
    eraser: Arc<Eraser>,
    erasing: Erasing,
    messages: Option<Messages>,
    /// Counted from the next byte.
    window: Option<Range<u64>>,
    trailers: Option<HeaderMap>,
    is_over: bool,
}

/// Follows gRPC's messages. A client may wait for the whole of one before it asks for the next.
#[derive(Default)]
struct Messages {
    /// A flag and a length.
    prefix: Vec<u8>,
    left: usize,
}

impl Messages {
    /// Whether `piece` ends with a message.
    fn follow(&mut self, mut piece: &[u8]) -> Result<bool, BodyError> {
        while let Some((&byte, rest)) = piece.split_first() {
            if self.left > 0 {
                let len = self.left.min(piece.len());
                (self.left, piece) = (self.left - len, &piece[len..]);
                continue;
            }
            self.prefix.push(byte);
            piece = rest;
            match self.prefix[..] {
                [flag] if flag & 1 == 1 => {
                    return Err("a compressed message cannot be cleaned".into());
                }
                [_, a, b, c, d] => {
                    self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                    self.prefix.clear();
                }
                _ => {}
            }
        }
        Ok(self.left == 0 && self.prefix.is_empty())
    }
}

impl hyper::body::Body for Cleaned {
    type Data = Bytes;
    type Error = BodyError;

    /// After an error, what was held back is never sent.
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { body, eraser, erasing, messages, window, trailers, is_over } = self.get_mut();
        while !*is_over {
            let piece = match ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()? {
                Some(frame) => {
                    frame.into_data().map_err(|frame| *trailers = frame.into_trailers().ok()).ok()
                }
                None => None,
            };
            *is_over = piece.is_none() || body.is_end_stream();
            let piece = piece.unwrap_or_default();
            let ends = messages.as_mut().map_or(Ok(false), |messages| messages.follow(&piece))?;
            let mut clean = match erasing.feed(&piece, ends || *is_over) {
                Cow::Borrowed(same) => piece.slice_ref(same),
                Cow::Owned(clean) => clean.into(),
            };
            if let Some(Range { start, end }) = window {
                let len = clean.len() as u64;
                clean = clean.slice(len.min(*start) as usize..len.min(*end) as usize);
                (*start, *end) = (start.saturating_sub(len), end.saturating_sub(len));
            }
            if !clean.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(clean))));
            }
        }
        trailers.iter_mut().for_each(|trailers| erase_headers(eraser, trailers));
        Poll::Ready(trailers.take().map(Frame::trailers).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.is_over && self.trailers.is_none()
    }
}

/// A body that breaks if `until` comes first, and has what came before a break sent first.
pub(crate) struct Watched {
    body: Body,
    until: Option<Until>,
    error: Option<BodyError>,
}

impl Watched {
    pub(crate) fn new(body: Body, until: Option<Until>) -> Self {
        Self { body, until, error: None }
    }
}

impl hyper::body::Body for Watched {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { body, until, error } = self.get_mut();
        if let Some(error) = error.take() {
            return Poll::Ready(Some(Err(error)));
        }
        if until.as_mut().is_some_and(|until| Pin::new(until).poll(cx).is_ready()) {
            *until = None;
            return Poll::Ready(Some(Err("its client may no longer use the proxy".into())));
        }
        match ready!(Pin::new(body).poll_frame(cx)) {
            Some(Err(broken)) => {
                *error = Some(broken);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            frame => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.error.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
