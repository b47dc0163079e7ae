//! A command's way to a proxy: a port on its own loopback, whose connections are handed to this
//! process. It lasts as long as the command does.

use std::{
    ffi::OsString,
    fmt, io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::Duration,
};

use keyfold_core::Secret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

const BACKLOG: i32 = 1024;

/// One that a command has made.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// The proxy that a command is to use.
#[derive(Clone)]
pub struct Outlet {
    /// The password in its URL, in letters and digits.
    pub password: Secret,
    /// Whether the command has placeholders, which are of no use without it.
    pub is_needed: bool,
    /// Takes each connection. It is dropped when the command has ended.
    pub serve: Arc<dyn Fn(Box<dyn Connection>) + Send + Sync>,
}

/// An outlet that is taking connections, until this is dropped.
pub(crate) type Open = AbortOnDropHandle<()>;

/// A new port on the loopback of this process's network.
pub(crate) fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    rustix::net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

impl Outlet {
    /// The variables that lead to it. Programs differ in which case they read.
    pub const VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

    /// Its URL, up to the port.
    pub(crate) fn url(&self) -> Vec<u8> {
        [b"http://keyfold:", self.password.expose(), b"@127.0.0.1:"].concat()
    }

    /// Takes the connections of `listener`, and adds the variables that lead there.
    pub(crate) fn open(
        self,
        listener: TcpListener,
        env: &mut Vec<(OsString, Secret)>,
    ) -> io::Result<Open> {
        let url =
            Secret::from([self.url(), listener.local_addr()?.port().to_string().into()].concat());
        env.extend(Self::VARIABLES.map(|name| (name.into(), url.clone())));
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        Ok(AbortOnDropHandle::new(keyfold_core::spawn(async move {
            loop {
                let accepted = listener.accept().await.map(|(socket, _)| socket);
                // Only latency depends on it.
                self.take(accepted.inspect(|socket| _ = socket.set_nodelay(true))).await;
            }
        })))
    }

    pub(crate) async fn take(&self, accepted: io::Result<impl Connection + 'static>) {
        match accepted {
            Ok(socket) => (self.serve)(Box::new(socket)),
            // There may be descriptors again soon.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

impl fmt::Debug for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outlet").finish_non_exhaustive()
    }
}
