//! Where keyfold connects to, and how.
//!
//! A [`Guard`] decides which hosts a tenant may reach, and dials only addresses that it has checked.
//! A [`Request`] is keyfold's own: it has a time limit and a bounded answer, travels over verified
//! TLS unless it stays on this machine, and is never redirected with a credential.
#![forbid(unsafe_code)]

mod address;
mod client;
mod endpoint;
mod guard;
mod hosts;
mod network;
mod origin;

pub use client::{NetError, Request, Response};
pub use endpoint::{Endpoint, InvalidEndpoint};
pub use guard::{Denial, DialError, Guard, Private};
pub use hosts::{Blocklist, HostPattern, InvalidHost, OriginPattern};
pub use network::{Network, Socket, System};
pub use origin::{InvalidOrigin, Origin};
pub use url::Url;

/// Waits for `work` on a thread and a runtime of its own.
fn aside<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> std::io::Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(work());
        // A name look-up cannot be cancelled.
        runtime.shutdown_background();
        Ok(result)
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
