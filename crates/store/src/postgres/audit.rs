//! Audit lines go to a file on the node before anything is released, and from there to the database
//! once a second. A batch that is sent twice is stored once.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    path::PathBuf,
    sync::{
        Arc, Mutex, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    Database, DatabaseError, PATIENCE, locked,
    session::{Connections, Session},
};
use crate::{RandomId, StoreError, files};

const EVERY: Duration = Duration::from_secs(1);
const MAX_UNSENT: u64 = 1 << 30;
const MAX_BATCH: usize = 16 << 20;
/// Rows from different nodes arrive out of order by a moment, so this many more are read.
const MARGIN: i64 = 16;

pub(super) struct Spool {
    folder: PathBuf,
    connections: Arc<Connections>,
    /// The batch that is being written, which is locked, and its length.
    open: Mutex<Option<(File, usize)>>,
    shipping: Mutex<()>,
    /// Why the last round failed.
    failure: Mutex<Option<String>>,
    is_full: AtomicBool,
    started: Once,
}

impl Spool {
    pub(super) fn new(folder: PathBuf, connections: Arc<Connections>) -> Arc<Self> {
        Arc::new(Self {
            folder,
            connections,
            open: Mutex::default(),
            shipping: Mutex::default(),
            failure: Mutex::default(),
            is_full: false.into(),
            started: Once::new(),
        })
    }

    fn append(&self, line: &[u8]) -> Result<(), StoreError> {
        if self.is_full.load(Ordering::Relaxed) {
            return Err(DatabaseError::Backlog.into());
        }
        let mut open = locked(&self.open);
        // After a failure a new file is begun, so that a torn line is the last of its own.
        let (mut file, len) = match open.take().filter(|(_, len)| *len < MAX_BATCH) {
            Some(open) => open,
            None => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
                (files::lock(&self.folder.join(format!("{now}-{}", RandomId::new()?)))?, 0)
            }
        };
        file.write_all(line).map_err(|error| StoreError::io("write", &self.folder)(error))?;
        *open = Some((file, len + line.len()));
        Ok(())
    }

    /// Sends every batch on this home that no process is still writing.
    pub(super) fn ship(&self) -> Result<(), StoreError> {
        let (_alone, sent) = (locked(&self.shipping), self.send());
        let size = |name: String| self.folder.join(name).metadata().map_or(0, |file| file.len());
        let unsent =
            || files::list(&self.folder).unwrap_or_default().into_iter().map(size).sum::<u64>();
        self.is_full.store(sent.is_err() && unsent() > MAX_UNSENT, Ordering::Relaxed);
        *locked(&self.failure) = sent.as_ref().err().map(ToString::to_string);
        sent
    }

    fn send(&self) -> Result<(), StoreError> {
        // A child between fork and exec shares the lock, so closing the file might not end it.
        drop(locked(&self.open).take().map(|(file, _)| file.unlock()));
        for name in files::list(&self.folder)? {
            let (path, mut bytes) = (self.folder.join(&name), Vec::new());
            let Some(mut file) = File::open(&path).ok().filter(|file| file.try_lock().is_ok())
            else {
                continue;
            };
            file.read_to_end(&mut bytes).map_err(StoreError::io("read", &path))?;
            // Its writer may not have locked it yet.
            if bytes.is_empty() {
                continue;
            }
            let (text, mut batch) =
                (String::from_utf8_lossy(&bytes), BTreeMap::<&str, String>::new());
            for (profile, line) in text.lines().filter_map(|line| line.split_once('\t')) {
                batch
                    .entry(profile.trim_matches('\0'))
                    .or_default()
                    .extend([line.trim_end_matches('\0'), "\n"]);
            }
            let (profiles, lines): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            self.connections
                .reader()?
                .run(6 * PATIENCE, async |own| insert(own, &name, &profiles, &lines).await)?;
            drop(fs::remove_file(&path));
        }
        Ok(())
    }
}

pub(super) async fn insert(
    session: &Session,
    batch: &str,
    profiles: &[&str],
    lines: &[String],
) -> Result<(), StoreError> {
    let sql = "insert into keyfold_audit (batch, profile, lines) select $1, * from unnest($2::text[], $3::text[]) on conflict do nothing";
    session.rows(sql, &[&batch, &profiles, &lines]).await.map(drop)
}

impl Database {
    /// Adds a line, which is its log's name, a tab, JSON and a line feed. It does not wait for the database.
    ///
    /// # Errors
    ///
    /// If the home cannot be written.
    pub fn append_audit(&self, line: &[u8]) -> Result<(), StoreError> {
        self.0.spool.started.call_once(|| {
            let spool = Arc::downgrade(&self.0.spool);
            keyfold_core::spawn_thread(move || {
                loop {
                    std::thread::sleep(EVERY);
                    let Some(spool) = spool.upgrade() else { return };
                    // What is not sent stays, for the next round.
                    let _ = spool.ship();
                }
            });
        });
        self.0.spool.append(line)
    }

    /// Sends the lines that have not gone yet.
    ///
    /// # Errors
    ///
    /// If the database cannot be used. They are then kept.
    pub fn flush_audit(&self) -> Result<(), StoreError> {
        self.0.spool.ship()
    }

    /// Why the latest lines did not go.
    pub fn audit_trouble(&self) -> Option<String> {
        locked(&self.0.spool.failure).clone()
    }

    /// Pieces of one log or of all, newest first, that hold at least its `last` lines.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub fn read_audit(&self, log: Option<&str>, last: usize) -> Result<Vec<String>, StoreError> {
        // A database that takes no writes can still be read.
        let _ = self.flush_audit();
        let sql = match log {
            Some(_) => {
                "select id, lines from keyfold_audit where profile = $1 and id < $2 order by id desc limit $3"
            }
            None => {
                "select id, lines from keyfold_audit where $1::text is null and id < $2 order by id desc limit $3"
            }
        };
        let (mut pieces, mut count, mut before) = (Vec::<String>::new(), 0, i64::MAX);
        loop {
            let (is_last, mut session) = (count >= last, self.0.connections.reader()?);
            let rows = session
                .run(6 * PATIENCE, async |own| own.rows(sql, &[&log, &before, &MARGIN]).await)?;
            for row in &rows {
                before = row.get(0);
                count += pieces.push_mut(row.get(1)).lines().count();
            }
            if is_last || rows.is_empty() {
                return Ok(pieces);
            }
        }
    }
}
