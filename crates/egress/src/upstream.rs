//! Connections to servers. Each goes to an address that the guard has passed, and one over TLS is
//! verified for the host that was matched.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use hyper::{Uri, http::uri::Scheme};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use keyfold_net::{Guard, Origin, Socket};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::timeout,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, pki_types::ServerName},
};

use crate::{
    Body, Proxy, ProxyError, Refusal, Usage,
    usage::{Held, Resource},
};

const HANDSHAKE: Duration = Duration::from_secs(20);
const IDLE: Duration = Duration::from_secs(30);
/// The most that one connection or one stream of HTTP/2 has in memory.
pub(crate) const BUFFER: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) dialler: Arc<Dialler>,
    /// For HTTP/1.1 alone, and for either.
    clients: [OnceLock<Client<Connector, Body>>; 2],
}

#[derive(Debug)]
pub(crate) struct Dialler {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) guard: Guard,
}

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    dialler: Arc<Dialler>,
    protocols: &'static [&'static str],
    tls: Arc<OnceLock<Result<Arc<ClientConfig>, ProxyError>>>,
}

pub(crate) struct Link {
    socket: Box<dyn Socket>,
    is_h2: bool,
    /// Whether a write may fail unseen. A server that answers early and closes breaks the upload, and
    /// its answer must still be read.
    is_http: bool,
    _held: Held,
}

impl Upstream {
    pub(crate) fn new(proxy: Arc<Proxy>, usage: Arc<Usage>, guard: Guard) -> Self {
        Self { dialler: Dialler { proxy, usage, guard }.into(), clients: Default::default() }
    }

    /// A server is offered HTTP/2 if the client speaks it. It follows no redirect.
    pub(crate) fn client(&self, offers_h2: bool) -> &Client<Connector, Body> {
        self.clients[usize::from(offers_h2)].get_or_init(|| {
            let protocols = &["h2", "http/1.1"][usize::from(!offers_h2)..];
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE)
                .http1_max_buf_size(BUFFER)
                .http2_initial_stream_window_size(4 * BUFFER as u32)
                .http2_initial_connection_window_size(32 * BUFFER as u32)
                .http2_max_send_buf_size(BUFFER)
                .build(Connector { dialler: self.dialler.clone(), protocols, tls: Arc::default() })
        })
    }
}

impl Dialler {
    /// A plain connection. A look-up cannot be cancelled, so it counts until it is over.
    pub(crate) async fn dial(self: &Arc<Self>, origin: &Origin) -> Result<Link, Refusal> {
        let _held = self.usage.take(Resource::Sockets, 1).ok_or_else(Refusal::crowded)?;
        let (own, origin) = (self.clone(), origin.clone());
        let dialled = keyfold_core::spawn(async move {
            let socket = own.guard.dial(own.proxy.network(), &origin).await;
            let socket = socket.map_err(|error| Refusal::undialled(&origin, error))?;
            Ok(Link { socket, is_h2: false, is_http: false, _held })
        });
        dialled.await?
    }
}

impl Link {
    fn forgiving<T>(
        &self,
        result: Poll<io::Result<T>>,
        instead: impl FnOnce() -> T,
    ) -> Poll<io::Result<T>> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        match result {
            Poll::Ready(Err(error))
                if self.is_http && matches!(error.kind(), BrokenPipe | ConnectionReset) =>
            {
                Ok(instead()).into()
            }
            other => other,
        }
    }
}

impl Connector {
    async fn connect(self, uri: Uri) -> Result<TokioIo<Link>, Refusal> {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let origin = Origin::new(uri.scheme() != Some(&Scheme::HTTP), authority)?;
        let link = Link { is_http: true, ..self.dialler.dial(&origin).await? };
        if !origin.is_secure() {
            return Ok(TokioIo::new(link));
        }
        let unverified = |why: &dyn std::fmt::Display| {
            Refusal::upstream(&origin, format_args!("failed the TLS handshake: {why}"))
        };
        let tls = self.tls.get_or_init(|| self.dialler.proxy.client_tls(self.protocols)).clone()?;
        let name = ServerName::try_from(origin.host()).map_err(|why| unverified(&why))?;
        let socket = timeout(HANDSHAKE, TlsConnector::from(tls).connect(name, link.socket)).await;
        let socket = socket.map_err(|why| unverified(&why))?.map_err(|why| unverified(&why))?;
        let is_h2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(TokioIo::new(Link { socket: Box::new(socket), is_h2, ..link }))
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Link>;
    type Error = Refusal;
    type Future = BoxFuture<'static, Result<TokioIo<Link>, Refusal>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        if self.is_h2 { Connected::new().negotiated_h2() } else { Connected::new() }
    }
}

impl AsyncRead for Link {
    /// Many servers close without ending TLS, and clients accept that. HTTP's own framing still
    /// tells a reply that was cut short.
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.socket).poll_read(cx, buffer) {
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Ok(()).into()
            }
            other => other,
        }
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.forgiving(written, || bytes.len())
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, pieces);
        self.forgiving(written, || pieces.iter().map(|piece| piece.len()).sum())
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(cx);
        self.forgiving(flushed, || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
