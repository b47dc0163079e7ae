//! The [`Store`](crate::Store) that any number of nodes share. PostgreSQL does all their coordination.
//!
//! It holds what a home's files would, a row for each. Every row is sealed whole, to its profile and
//! its path, so the database can neither read nor forge one.

mod address;
mod audit;
mod cache;
mod keys;
mod listener;
mod migrate;
mod notes;
mod session;
mod store;

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use keyfold_core::{Secret, process_env};
use serde::Deserialize;
use tokio_postgres::error::SqlState;

use self::{audit::Spool, cache::Cache, session::Connections};
pub use self::{migrate::Migration, notes::Note};
use crate::{FileStore, Fingerprint, Home, StoreError, files, master::Master};

/// Each takes the schema from its own index to the next version. One that was released never changes.
const SCHEMA: [&str; 1] = [include_str!("1.sql")];
const VERSION: i32 = SCHEMA.len() as i32;
/// The owner of what belongs to no profile.
const HOME: &str = "_home";
/// How long a connection or an ordinary statement may take.
const PATIENCE: Duration = Duration::from_secs(5);

/// The kinds of advisory lock.
#[derive(Clone, Copy)]
#[repr(i32)]
enum Lock {
    Schema = 0x6b66_0000,
    Key,
    Write,
    Refresh,
    Adopt,
    Rotate,
}

/// `[database]` of `keyfold.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DatabaseSettings {
    connections: Option<NonZeroU32>,
    grace_s: Option<NonZeroU32>,
}

/// Why the database could not be used. It never holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum DatabaseError {
    #[error(
        "KEYFOLD_DATABASE_URL is not set\nhint: set it to postgres://USER:PASSWORD@HOST/DATABASE"
    )]
    NoUrl,
    #[error(
        "KEYFOLD_DATABASE_URL is not valid\nhint: write postgres://USER:PASSWORD@HOST/DATABASE, with %-escapes in the password"
    )]
    Url,
    #[error(
        "sslrootcert names {0}, which cannot be read or has no certificate\nhint: give a PEM file"
    )]
    Roots(String),
    #[error("cannot reach the database: {0}")]
    Unreachable(String),
    #[error("the database refused: {0}")]
    Refused(String),
    #[error(
        "the database has schema version {0}, which is newer than this keyfold\nhint: upgrade keyfold"
    )]
    Newer(i32),
    #[error("{0}")]
    Lost(String),
    #[error("1 GiB of audit records have not reached the database")]
    Backlog,
    #[error(
        "{location} is the wrong master key for this database, whose key is {id}\nhint: set KEYFOLD_MASTER_KEY_FILE to a copy of the key that the other nodes have"
    )]
    WrongKey { location: String, id: Fingerprint },
    #[error(
        "the master key is missing from {location}, and the database's is {id}\nhint: set KEYFOLD_MASTER_KEY_FILE to a copy of the key that the other nodes have"
    )]
    MissingKey { location: String, id: Fingerprint },
    #[error(
        "{nodes} running node(s) lack the new key, so nothing was sealed with it\nhint: copy {location} to each, and rotate again"
    )]
    KeyNotShared { nodes: i64, location: String },
    #[error(
        "{0} already has other profiles or tokens, so nothing was copied\nhint: copy to an empty one"
    )]
    NotEmpty(&'static str),
    #[error("{0} has no profile, so there is nothing to copy\nhint: check its name")]
    Empty(String),
    #[error("KEYFOLD_DATABASE_URL has a parameter that keyfold does not know: {0}")]
    Parameter(String),
    #[error(
        "the copy differs from its source, so it was thrown away\nhint: stop whatever changes the home, and try again"
    )]
    Differs,
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let root =
            std::iter::successors(Some(&error as &dyn std::error::Error), |one| one.source())
                .last();
        let mut cause = root.map(ToString::to_string).unwrap_or_default();
        if error.to_string().contains("TLS") {
            cause = format!(
                "TLS: {cause}\nhint: use the host name that is in its certificate, and name its authority with sslrootcert=FILE; sslmode=disable is for a private network"
            );
        }
        // A server's detail may quote a row.
        Self::Database(match error.as_db_error() {
            Some(said) if said.code().code().starts_with("57P") => {
                DatabaseError::Unreachable(said.message().into())
            }
            Some(said) => DatabaseError::Refused(said.message().into()),
            None => DatabaseError::Unreachable(cause),
        })
    }
}

/// One PostgreSQL database. Its calls block, and clones share the connections.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    connections: Arc<Connections>,
    cache: Arc<Cache>,
    master: Arc<Master>,
    spool: Arc<Spool>,
    /// Pick counts and links stay with the node.
    local: FileStore,
    listening: OnceLock<()>,
    /// Anybody can send a token, so those that are not in memory are looked up one at a time.
    looking_up: Mutex<()>,
    /// This process's name among the nodes.
    node: String,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Database {
    /// `$KEYFOLD_DATABASE_URL`.
    pub fn url() -> Option<Secret> {
        let url = process_env::var("KEYFOLD_DATABASE_URL").filter(|url| !url.is_empty());
        url.map(|url| url.into_encoded_bytes().into())
    }

    /// Connects, and brings the schema up to date. A new database takes the home's master key, which
    /// is made if there is none.
    ///
    /// # Errors
    ///
    /// If it cannot be reached, is newer than this keyfold, or has another master key.
    pub fn open(
        url: &Secret,
        home: &Home,
        settings: &DatabaseSettings,
    ) -> Result<Self, StoreError> {
        Self::connect(url, home, settings, true)
    }

    fn connect(
        url: &Secret,
        home: &Home,
        settings: &DatabaseSettings,
        may_create: bool,
    ) -> Result<Self, StoreError> {
        let size = settings.connections.map_or(8, NonZeroU32::get);
        let connections = Arc::new(Connections::new(address::Address::parse(url)?, size as usize)?);
        let master = Arc::new(Master::new(home.clone(), true));
        let (id, key) = prepare(&connections, home, &master, may_create)
            .map_err(|error| connections.address.named_in(error))?;
        keys::led_by(&master, &key)?;
        files::create_folder(home.root())?;
        let grace = Duration::from_secs(settings.grace_s.map_or(5, NonZeroU32::get).max(2).into());
        Ok(Self(Arc::new(Shared {
            spool: Spool::new(home.state().join("spool").join(id), connections.clone()),
            cache: Cache::new(grace).into(),
            local: FileStore::new(home.clone()),
            listening: OnceLock::new(),
            looking_up: Mutex::default(),
            node: crate::RandomId::new()?.to_string()[..16].into(),
            connections,
            master,
        })))
    }

    pub(crate) fn master(&self) -> Arc<Master> {
        self.0.master.clone()
    }

    /// Why this process must not serve, if it has not heard from the database for too long.
    pub fn trouble(&self) -> Option<StoreError> {
        self.0.cache.trouble()
    }

    /// Does one piece of work on a connection of the pool's.
    fn ask<T>(
        &self,
        work: impl AsyncFnOnce(&session::Session) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.trouble().map_or(Ok(()), Err)?;
        self.0.connections.reader()?.run(PATIENCE, work)
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // What is left is sent by the next process on this home.
        let _ = self.spool.ship();
    }
}

/// Returns the database's id and that of its key. Nodes that start together take turns.
fn prepare(
    connections: &Arc<Connections>,
    home: &Home,
    master: &Master,
    may_create: bool,
) -> Result<(String, String), StoreError> {
    const READ: &str = "select version, id, key_id from keyfold_home";
    let mut session = connections.reader()?;
    let known = session.run(PATIENCE, async |own| match own.query_typed(READ, &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
        rows => Ok(rows?.pop()),
    })?;
    match known.map(|row| (row.get(0), row.get(1), row.get(2))) {
        Some((VERSION, id, Some(key))) => return Ok((id, key)),
        Some((version, ..)) if version > VERSION => {
            return Err(DatabaseError::Newer(version).into());
        }
        None if !may_create => return Err(DatabaseError::Empty("the database".into()).into()),
        _ => {}
    }
    session.run(Duration::MAX, async |own| {
        own.batch_execute(&format!(
            "begin; select pg_advisory_xact_lock({}, 0)",
            Lock::Schema as i32
        ))
        .await?;
        let is_new: bool = own.one("select to_regclass('keyfold_home') is null", &[]).await?.get(0);
        let version = if is_new { 0 } else { own.one(READ, &[]).await?.get(0) };
        for step in SCHEMA.get(version as usize..).ok_or(DatabaseError::Newer(version))? {
            own.batch_execute(step).await?;
        }
        own.rows("update keyfold_home set version = $1", &[&VERSION]).await?;
        let row = own.one(READ, &[]).await?;
        let key = match row.get(2) {
            Some(key) => key,
            None => {
                let files = crate::Profiles::new(
                    home.clone(),
                    FileStore::new(home.clone()),
                    Default::default(),
                );
                master
                    .for_sealing(|| Ok(!(master.is_the_homes() && files.has_sealed_values()?)))?
                    .id()
                    .to_string()
            }
        };
        own.rows("update keyfold_home set key_id = $1", &[&key]).await?;
        own.batch_execute("commit").await?;
        Ok((row.get(1), key))
    })
}
