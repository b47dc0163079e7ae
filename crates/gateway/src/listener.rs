//! From an accepted socket to HTTP.

use std::{io, pin::Pin, sync::Arc, time::Duration};

use axum::Router;
use futures_util::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use keyfold_broker::spawn;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, UnixListener},
    time::{sleep, timeout},
};
use tower_service::Service;

use crate::{Shared, calls::egress, connections::Connection, tls::Certificate};

/// How long a handshake, a request's head or the silence between requests may take.
const HEAD_TIME: Duration = Duration::from_secs(15);
const MAX_HEAD: usize = 16 << 10;
/// The most that is read or buffered at once.
const BUFFER: usize = 256 << 10;
/// How long a client that is still sending a refused body has to read the refusal.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) async fn public(
    gateway: Shared,
    router: Router,
    listener: TcpListener,
    tls: Option<Arc<Certificate>>,
) {
    while let Some((socket, _)) = accepted(gateway, || listener.accept()).await {
        let (router, tls) = (router.clone(), tls.as_ref().map(|tls| tls.acceptor()));
        // Only latency depends on it.
        let _ = socket.set_nodelay(true);
        supervise(gateway, false, move |connection| async move {
            let Some(tls) = tls else { return speak(gateway, router, connection, socket).await };
            if let Ok(Ok(socket)) = timeout(HEAD_TIME, Box::pin(tls.accept(socket))).await {
                Box::pin(speak(gateway, router, connection, socket)).await;
            }
        });
    }
}

pub(crate) async fn control(gateway: Shared, router: Router, listener: UnixListener) {
    while let Some((socket, _)) = accepted(gateway, || listener.accept()).await {
        let router = router.clone();
        supervise(gateway, true, move |connection| speak(gateway, router, connection, socket));
    }
}

/// `None` at shutdown.
async fn accepted<T, F: Future<Output = io::Result<T>>>(
    gateway: Shared,
    accept: impl Fn() -> F,
) -> Option<T> {
    loop {
        match gateway.shutdown.run_until_cancelled(accept()).await? {
            Ok(socket) => return Some(socket),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn supervise<F: Future<Output = ()> + Send + 'static>(
    gateway: Shared,
    is_operator: bool,
    serve: impl FnOnce(Arc<Connection>) -> F,
) {
    /// Also when a handler panics.
    struct Listed(Shared, Arc<Connection>);

    impl Drop for Listed {
        fn drop(&mut self) {
            self.0.connections.remove(&self.1);
        }
    }

    let Some(connection) = gateway.connections.add(is_operator) else { return };
    let (work, listed) = (serve(connection.clone()), Listed(gateway, connection));
    spawn(async move {
        let listed = listed;
        tokio::select! {
            biased;
            () = work => {}
            () = listed.1.ended() => {}
        }
    });
}

async fn speak(
    gateway: Shared,
    router: Router,
    connection: Arc<Connection>,
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) {
    let service = service_fn(|mut request: hyper::Request<_>| {
        connection.touch();
        if egress::claims(&request) {
            return egress::serve(gateway, connection.clone(), request)
                .map(Ok)
                .boxed()
                .left_future();
        }
        request.extensions_mut().insert(connection.clone());
        router.clone().call(request).right_future()
    });
    let mut socket = {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(BUFFER)
            .max_header_size(MAX_HEAD);
        let mut http = http.serve_connection(TokioIo::new(socket), service).with_upgrades();
        // A child's list of waiters is its own, so connections do not contend for one.
        let shutdown = gateway.shutdown.child_token();
        // An error here is the client's, and it has been told what it can be.
        if shutdown.run_until_cancelled(&mut http).await.is_none() {
            Pin::new(&mut http).graceful_shutdown();
            return drop(http.await);
        }
        // One that became a tunnel is the proxy's.
        let Some(parts) = http.into_parts() else { return };
        parts.io.into_inner()
    };
    // Closing with input unread would send a reset, which can overtake the answer.
    let drain = async {
        socket.shutdown().await?;
        let mut scrap = Vec::with_capacity(16 << 10);
        while socket.read_buf(&mut scrap).await? > 0 {
            scrap.clear();
        }
        io::Result::Ok(())
    };
    let _ = timeout(LINGER, drain).await;
}
