//! A gateway's life: start-up, upkeep and shutdown.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use keyfold_broker::{Broker, Database, redact::Redactor, spawn, spawn_blocking, tenants::Tenants};
use keyfold_redact::LogWriter;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use crate::{
    Gateway, GatewayError, Shared,
    approvals::{Queue, Webhook},
    connections::Connections,
    control::Socket,
    listener, quota, routes,
    tls::Certificate,
};

const PORT: u16 = 8787;
const CONNECTIONS: u64 = 16_384;
const UPKEEP: Duration = Duration::from_secs(30);
/// How long requests that are under way have to finish.
const GRACE: Duration = Duration::from_secs(10);

/// Serves `broker`'s home until SIGTERM or SIGINT. It takes over the process: its signals, its log
/// on standard error and its limit on open files. `ready` gets the gateway's URL.
///
/// # Errors
///
/// If its settings are not safe or cannot be used.
pub fn serve(
    broker: Broker,
    listen: Option<SocketAddr>,
    ready: impl FnOnce(&str),
) -> Result<(), GatewayError> {
    let log = LogWriter::new(Redactor::default(), io::stderr);
    // A program that has a subscriber of its own keeps it.
    let _ = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(log)
        .try_init();
    keyfold_broker::conceal_process();
    // Nor is a command to leave its values in a core dump.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // With fewer files it keeps fewer open.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // Each request may wait on a thread, for a person or a password manager.
    runtime.enable_all().max_blocking_threads(broker.settings().limits().requests as usize + 512);
    let runtime = runtime.build().map_err(GatewayError::Runtime)?;
    let result = runtime.block_on(run(broker.called_by("gateway"), listen, ready));
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

async fn run(
    broker: Broker,
    listen: Option<SocketAddr>,
    ready: impl FnOnce(&str),
) -> Result<(), GatewayError> {
    let (settings, home) = (broker.settings().gateway.clone(), broker.home().clone());
    let address = listen.or(settings.listen).unwrap_or((Ipv4Addr::LOCALHOST, PORT).into());
    let is_local = address.ip().to_canonical().is_loopback();
    if !is_local && settings.tls.is_none() && !settings.behind_proxy {
        return Err(GatewayError::Exposed(address));
    }
    let tls =
        settings.tls.as_ref().map(|tls| Certificate::open(&home, tls).map(Arc::new)).transpose()?;
    let (public, address) = bind(address)
        .map_err(|source| GatewayError::Listen { address: address.to_string(), source })?;
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    let own_url =
        url.parse().ok().filter(|_| !address.ip().is_unspecified() && !settings.behind_proxy);
    let webhook = settings.webhook.as_ref().map(|webhook| {
        Webhook::open(
            &home,
            webhook,
            settings.public_url.clone().or(own_url).ok_or(GatewayError::NoPublicUrl)?,
        )
    });
    let most = settings.connections.map_or(CONNECTIONS, |most| most.get().into());
    let most = most.min(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4);
    let database = broker.database().cloned();
    // It would serve what has been removed since.
    if database.is_none() && home.moved_mark().exists() {
        tracing::warn!(
            "this home was copied to a database, and KEYFOLD_DATABASE_URL is not set: serving its old files, read-only"
        );
    }
    database.iter().for_each(Database::listen);
    let gateway: Shared = Box::leak(Box::new(Gateway {
        webhook: webhook.transpose()?,
        limits: broker.settings().limits(),
        tenants: Tenants::open(broker)?,
        connections: Connections::new(most as usize),
        usage: Arc::default(),
        passes: Default::default(),
        queue: Queue::new(database),
        confirmations: Default::default(),
        metrics: Default::default(),
        shutdown: Default::default(),
    }));

    let listen_for = |kind| signal(kind).map_err(GatewayError::Runtime);
    let (mut terminate, mut interrupt) =
        (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let mut hangup = listen_for(SignalKind::hangup())?;
    let (socket, control) = Socket::bind(&home)?;
    let router = routes::router(gateway);
    spawn(listener::public(gateway, router.clone(), public, tls.clone()));
    spawn(listener::control(gateway, router, control));
    spawn(upkeep(gateway));
    ready(&url);
    tracing::info!(url, "listening");
    if !gateway.tenants.has_cgroups() {
        tracing::warn!(
            "no cgroup is delegated, so memory_mib limits only each process's private memory"
        );
    }

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => match tls.as_ref().map(|tls| tls.reload()) {
                Some(Ok(())) => tracing::info!("read the certificate again"),
                Some(Err(error)) => tracing::error!(%error, "kept the old certificate"),
                None => {}
            },
        }
    }
    drop(socket);
    shut_down(gateway).await;
    Ok(())
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit these. A tunnel whose client has vanished would otherwise stay for ever.
    socket.set_keepalive(true)?;
    rustix::net::sockopt::set_tcp_keepidle(&socket, Duration::from_secs(60))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(4096)?, address))
}

async fn upkeep(gateway: Shared) {
    // Apart from the rest, since a daemon may be slow to answer.
    spawn(async {
        loop {
            let _ = spawn_blocking(|| gateway.tenants.sweep_remote()).await;
            sleep(UPKEEP).await;
        }
    });
    spawn_blocking(move || {
        // With a database, each node has only the profiles that are sent its way.
        let Ok(names) = gateway
            .broker()
            .database()
            .map_or_else(|| gateway.broker().profile_names(), |_| Ok(Vec::new()))
        else {
            return;
        };
        let running = names.iter().take_while(|_| !gateway.shutdown.is_cancelled());
        running.take(gateway.tenants.capacity()).for_each(|name| gateway.tenants.learn(name));
    });
    gateway.broker().database().into_iter().for_each(|database| drop(spawn(report(database))));
    while timeout(UPKEEP, gateway.shutdown.cancelled()).await.is_err() {
        let sweep = move || {
            gateway.passes.sweep();
            gateway.tenants.sweep();
        };
        // A panic has been reported, and the next round may do better.
        let _ = spawn_blocking(sweep).await;
    }
}

/// Logs each loss of the database and each failure to send it audit records, and their ends.
async fn report(database: &Database) {
    let mut before = None;
    loop {
        sleep(Duration::from_millis(250)).await;
        let lost = database.trouble().map(|cause| ("refusing every call", cause.to_string()));
        let now =
            lost.or_else(|| Some(("audit records wait in the home", database.audit_trouble()?)));
        let effect = now.as_ref().map(|(effect, _)| *effect);
        match now {
            _ if std::mem::replace(&mut before, effect) == effect => {}
            Some((effect, cause)) => tracing::error!(cause, "{effect}"),
            None => tracing::info!("the database is back"),
        }
    }
}

async fn shut_down(gateway: Shared) {
    tracing::info!("shutting down");
    gateway.shutdown.cancel();
    let drained = async {
        while gateway.connections.len() > 0 || gateway.usage.of(quota::Resource::Requests) > 0 {
            sleep(Duration::from_millis(5)).await;
        }
    };
    if timeout(GRACE, drained).await.is_err() {
        tracing::warn!(connections = gateway.connections.len(), "some requests did not finish");
    }
    gateway.tenants.close();
    if let Some(Err(cause)) = gateway.broker().database().map(Database::flush_audit) {
        tracing::warn!(%cause, "the last audit records stay in the home until its next use");
    }
}
