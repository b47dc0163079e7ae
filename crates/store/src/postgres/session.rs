//! Connections, and waiting for them from any thread.

use std::{ops::Deref, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::{
    runtime::{Handle, Runtime, RuntimeFlavor},
    task::{block_in_place, coop::unconstrained},
};
use tokio_postgres::{Client, Row, types::ToSql};

use super::{DatabaseError, PATIENCE, address::Address};
use crate::StoreError;

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Connections {
    pub(super) address: Address,
    /// A writer reads while it holds its own connection, so the two kinds never wait for each other's.
    pools: [Pool; 2],
    runtime: Option<Runtime>,
}

/// A connection. It is closed, and its locks and transaction with it, unless all went well.
pub(super) struct Session {
    connections: Arc<Connections>,
    client: Option<Object>,
    pub(super) is_reusable: bool,
}

impl Connections {
    pub(super) fn new(address: Address, size: usize) -> Result<Self, StoreError> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("database").enable_all().build();
        Ok(Self {
            runtime: Some(runtime.map_err(|error| DatabaseError::Unreachable(error.to_string()))?),
            pools: [(); 2].map(|()| pool(&address, size.div_ceil(2))),
            address,
        })
    }

    pub(super) fn handle(&self) -> &Handle {
        self.runtime.as_ref().expect("it is there until the drop").handle()
    }

    /// Waits on this thread.
    pub(super) fn wait<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let wait = || {
            let _inside = self.handle().enter();
            pollster::block_on(unconstrained(tokio::time::timeout(limit, work)))
        };
        let late = |_| {
            DatabaseError::Unreachable(format!("it did not answer within {} s", limit.as_secs()))
        };
        leaving_the_runtime(wait).map_err(late)?
    }

    pub(super) fn reader(self: &Arc<Self>) -> Result<Session, StoreError> {
        self.session(&self.pools[0], PATIENCE)
    }

    pub(super) fn writer(self: &Arc<Self>) -> Result<Session, StoreError> {
        self.session(&self.pools[1], 4 * PATIENCE)
    }

    /// One of no pool's, for work that takes long.
    pub(super) fn apart(self: &Arc<Self>) -> Result<Session, StoreError> {
        let mut session = self.session(&pool(&self.address, 1), PATIENCE)?;
        session.is_reusable = false;
        let patient = "set idle_session_timeout = 0; set idle_in_transaction_session_timeout = 0";
        session.run(PATIENCE, async |own| Ok(own.batch_execute(patient).await?)).map(|()| session)
    }

    fn session(self: &Arc<Self>, pool: &Pool, limit: Duration) -> Result<Session, StoreError> {
        let client = self.wait(limit, async {
            pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error.into(),
                other => DatabaseError::Unreachable(other.to_string()).into(),
            })
        })?;
        Ok(Session { connections: self.clone(), client: Some(client), is_reusable: true })
    }

    /// For the listener, which drops the idle connections when its own has broken.
    pub(super) fn pools(&self) -> [Pool; 2] {
        self.pools.clone()
    }
}

/// A server's worker hands its other tasks on before it waits.
pub(super) fn leaving_the_runtime<T>(wait: impl FnOnce() -> T) -> T {
    let is_worker =
        Handle::try_current().is_ok_and(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread);
    if is_worker { block_in_place(wait) } else { wait() }
}

fn pool(address: &Address, size: usize) -> Pool {
    let manager = Manager::new(address.config.clone(), address.tls.clone());
    Pool::builder(manager).max_size(size).build().expect("it has no time limits of its own")
}

impl Drop for Connections {
    fn drop(&mut self) {
        // This may be inside another runtime, where nothing may wait.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Session {
    pub(super) fn run<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if self.client.is_none() {
            return Err(DatabaseError::Unreachable("the connection was lost".into()).into());
        }
        let result = self.connections.wait(limit, work(self));
        if result.is_err() {
            drop(self.client.take().map(Object::take));
        }
        result
    }

    pub(super) async fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, StoreError> {
        let client = self.client.as_ref().expect("only `run` lends it");
        Ok(client.query(&client.prepare_cached(sql).await?, values).await?)
    }

    pub(super) async fn one(&self, sql: &str, values: Values<'_>) -> Result<Row, StoreError> {
        let lacks = || DatabaseError::Refused("keyfold_home has lost its row".into()).into();
        self.rows(sql, values).await?.pop().ok_or_else(lacks)
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("only `run` lends it")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.is_reusable || std::thread::panicking() {
            drop(self.client.take().map(Object::take));
        }
    }
}
