//! One connection that hears of each change, and shows once a second that it still would.

use std::{
    convert::Infallible,
    future::poll_fn,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use deadpool_postgres::Pool;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, types::Type};

use super::{Database, DatabaseError, PATIENCE, VERSION, address::Address, cache::Cache, locked};
use crate::{Profiles, StoreError, master::Master};

const BEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(2);
const AGAIN: Duration = Duration::from_millis(200);
/// The notice that asks each node to read its key again. No profile has this name.
pub(super) const KEY_NOTICE: &str = "_key";

struct Listener {
    address: Address,
    pools: [Pool; 2],
    cache: Arc<Cache>,
    master: Arc<Master>,
    node: String,
    /// The id of the newest key that this node has.
    key: Arc<std::sync::Mutex<String>>,
    first: Option<mpsc::Sender<()>>,
}

impl Database {
    /// Starts to follow changes, unless that is done, and waits for its first try.
    pub fn listen(&self) {
        self.0.listening.get_or_init(|| {
            let (own, (first, tried)) = (&self.0, mpsc::channel());
            let listener = Listener {
                address: own.connections.address.clone(),
                pools: own.connections.pools(),
                cache: own.cache.clone(),
                master: own.master.clone(),
                node: own.node.clone(),
                key: Arc::default(),
                first: Some(first),
            };
            own.connections.handle().spawn(listener.run());
            // It never sends, and lets go after that try.
            let _ = tried.recv();
        });
    }
}

impl Listener {
    async fn run(mut self) {
        loop {
            let Err(error) = self.follow().await;
            self.cache.lost(error.to_string());
            self.first = None;
            sleep(AGAIN).await;
        }
    }

    async fn follow(&mut self) -> Result<Infallible, StoreError> {
        let silent = |_| StoreError::from(DatabaseError::Unreachable("it does not answer".into()));
        let connecting = self.address.config.connect(self.address.tls.clone());
        let (client, mut connection) = timeout(PATIENCE, connecting).await.map_err(silent)??;
        let Self { pools, cache, master, node, key, first, .. } = self;
        let read_key = || {
            let (master, key) = (master.clone(), key.clone());
            keyfold_core::spawn_blocking(move || {
                *locked(&key) = master
                    .find()
                    .ok()
                    .flatten()
                    .map(|found| found.keys.id().short())
                    .unwrap_or_default();
            })
        };
        // A notice is dealt with here before any answer that follows it is.
        let hearing = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                match message? {
                    AsyncMessage::Notification(notice) if notice.payload() == KEY_NOTICE => {
                        drop(read_key())
                    }
                    AsyncMessage::Notification(notice) if notice.payload() == "_all" => {
                        cache.end_all()
                    }
                    AsyncMessage::Notification(notice) => {
                        cache.end(notice.payload());
                        Profiles::count_commit();
                    }
                    _ => {}
                }
            }
            Err(DatabaseError::Unreachable("it closed the connection".into()).into())
        };
        let beating = async {
            timeout(SILENCE, client.batch_execute("listen keyfold")).await.map_err(silent)??;
            cache.end_all();
            Profiles::count_commit();
            if first.is_none() {
                pools.iter().for_each(|pool| drop(pool.retain(|_, _| false)));
            }
            loop {
                let (at, name) = (Instant::now(), format!("keyfold {node} {}", locked(key)));
                let beat =
                    "select version, set_config('application_name', $1, false) from keyfold_home";
                let rows = timeout(SILENCE, client.query_typed(beat, &[(&name, Type::TEXT)]))
                    .await
                    .map_err(silent)??;
                match rows.first().map_or(0, |row| row.get(0)) {
                    VERSION => cache.heard(at),
                    other => return Err(DatabaseError::Newer(other).into()),
                }
                *first = None;
                sleep(BEAT).await;
            }
        };
        tokio::select! {
            ended = hearing => ended,
            ended = beating => ended,
        }
    }
}
