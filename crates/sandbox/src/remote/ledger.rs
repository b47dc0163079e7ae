//! What has been made on other machines, so that a killed keyfold's leftovers can be found.
//!
//! Each container and each connection has a record, written before it is made and locked while a
//! command uses it. The kernel ends a dead process's locks, so a lock tells what is alive.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Daemon, Remote, docker, ssh};
use crate::{digest, files::HostFolder, random_name};

const VERSION: u32 = 1;

/// The records of one home.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(super) folder: PathBuf,
    /// The name of this process as an owner, and the lock that shows it alive.
    owner: Option<Arc<(String, File)>>,
}

/// One container or connection.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Record {
    version: u32,
    /// Its name, which is in its labels too.
    pub key: String,
    /// Whose it is.
    pub profile: String,
    /// The image, or the account.
    pub place: String,
    /// A container's daemon.
    pub daemon: Option<Daemon>,
    /// The process that it ends with.
    owner: Option<String>,
    /// For how long it outlasts its last command.
    idle_s: u64,
}

/// What a sweep did.
#[derive(Debug, Default, Serialize)]
pub struct Swept {
    /// What it removed, for a person.
    pub removed: Vec<String>,
    /// What it could not, and why.
    pub failed: Vec<String>,
}

/// A record that is in use.
#[derive(Debug)]
pub(super) struct Hold {
    pub(super) record: Record,
    file: File,
}

/// The right to a container's own streams, or to open a connection.
#[derive(Debug)]
pub(super) struct Turn(File);

impl Ledger {
    /// What is made through it outlasts this process, until it has been idle for long enough.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, owner: None }
    }

    /// The same, for a process whose containers and connections are to end with it.
    ///
    /// # Errors
    ///
    /// If the folder cannot be written.
    pub fn owned(self) -> io::Result<Self> {
        let name = random_name()?;
        let lock = self.open(&format!("{name}.new"))?;
        lock.lock()?;
        fs::rename(
            self.folder.join(format!("{name}.new")),
            self.folder.join(format!("{name}.owner")),
        )?;
        Ok(Self { owner: Some(Arc::new((name, lock))), ..self })
    }

    fn open(&self, name: &str) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.folder.join(name))
    }

    /// Marks what is this home's, on a daemon that others use too.
    pub(super) fn label(&self) -> io::Result<String> {
        let file = self.open("label")?;
        file.lock()?;
        if file.metadata()?.len() == 0 {
            file.write_all_at(random_name()?.as_bytes(), 0).and_then(|()| file.sync_all())?;
        }
        io::read_to_string(file)
    }

    /// `terms` are all that must be the same for a command to use the same one.
    pub(super) async fn hold(
        &self,
        remote: &Remote,
        terms: &str,
        place: String,
        daemon: Option<Daemon>,
        idle_s: u64,
    ) -> io::Result<Hold> {
        let owner = self.owner.as_ref().map(|owner| owner.0.clone());
        let key = digest(
            [&remote.profile, &remote.profile_id, terms, owner.as_deref().unwrap_or_default()]
                .map(str::as_bytes),
        );
        let record = Record {
            version: VERSION,
            key,
            profile: remote.profile.clone(),
            place,
            daemon,
            owner,
            idle_s,
        };
        loop {
            let file = self.open(&format!("{}.json", record.key))?;
            match file.try_lock_shared() {
                // A sweep may have removed it meanwhile.
                Ok(()) if file.metadata()?.nlink() > 0 => {
                    return file
                        .write_all_at(&serde_json::to_vec(&record)?, 0)
                        .map(|()| Hold { record, file });
                }
                Err(TryLockError::Error(error)) => return Err(error),
                _ => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    pub(super) fn turn(&self, record: &Record) -> io::Result<Option<Turn>> {
        let file = self.open(&format!("{}.turn", record.key))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(Turn(file))).map_err(Into::into),
        }
    }

    /// Held by each command that runs in a container without its turn.
    pub(super) fn visit(&self, record: &Record) -> io::Result<Turn> {
        let file = self.open(&format!("{}.guests", record.key))?;
        file.lock_shared().map(|()| Turn(file))
    }

    pub(super) fn has_guests(&self, record: &Record) -> bool {
        self.open(&format!("{}.guests", record.key))
            .map(Turn)
            .is_ok_and(|own| own.0.try_lock().is_err())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.folder.join(format!("{key}.json")).exists()
    }

    /// The folder of its commands' sockets for the egress proxy.
    pub(super) fn ways(&self, record: &Record) -> PathBuf {
        self.folder.join(format!("{}.ways", record.key))
    }

    pub(super) fn forget(&self, record: &Record) {
        let _ = fs::remove_dir_all(self.ways(record));
        for ending in ["guests", "ssh", "turn", "json"] {
            // The next sweep finds one that stays.
            let _ = fs::remove_file(self.folder.join(format!("{}.{ending}", record.key)));
        }
    }

    fn files(&self, ending: &'static str) -> impl Iterator<Item = PathBuf> {
        let all =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        all.filter(move |path| path.extension().is_some_and(|own| own == ending))
    }

    /// Every record, with how long ago it was last used, the latest first.
    pub fn records(&self) -> Vec<(Record, Duration)> {
        let read = |path: PathBuf| {
            let record: Record = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            let idle = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            (record.version <= VERSION).then_some((record, idle))
        };
        let mut records: Vec<_> = self.files("json").filter_map(read).collect();
        records.sort_by_key(|(_, idle)| *idle);
        records
    }

    /// Locks a record that no command uses.
    fn seize(&self, record: &Record) -> Option<File> {
        File::open(self.folder.join(format!("{}.json", record.key)))
            .ok()
            .filter(|file| file.try_lock().is_ok())
    }

    fn is_left(&self, record: &Record, idle: Duration) -> bool {
        let is_alive = |owner: &String| {
            File::open(self.folder.join(format!("{owner}.owner")))
                .is_ok_and(|file| file.try_lock_shared().is_err())
        };
        let was_cut_short = self
            .folder
            .join(format!("{}.turn", record.key))
            .metadata()
            .is_ok_and(|turn| turn.len() > 0);
        idle.as_secs() >= record.idle_s || was_cut_short || !record.owner.iter().all(is_alive)
    }

    /// Whether this process made it, as an owner.
    pub fn owns(&self, record: &Record) -> bool {
        self.owner.as_ref().is_some_and(|owner| record.owner.as_ref() == Some(&owner.0))
    }

    /// Removes those that `doomed` picks, even if they are in use. It blocks.
    pub fn close(&self, doomed: impl Fn(&Record) -> bool + Sync) -> Swept {
        self.tidy_aside(&[], &doomed, &doomed)
    }

    /// The same, and what was left or has been idle for long enough. `daemons` are searched by label too.
    pub fn sweep(&self, daemons: &[Daemon], doomed: impl Fn(&Record) -> bool + Sync) -> Swept {
        let mut swept = self.tidy_aside(daemons, |_| true, doomed);
        swept.removed.extend(
            (0..HostFolder::sweep()).map(|_| "a folder of credential files on this machine".into()),
        );
        let is_dead =
            |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok());
        self.files("owner").filter(is_dead).for_each(|path| _ = fs::remove_file(path));
        swept
    }

    /// On a thread of its own, so that it is safe inside a runtime.
    fn tidy_aside(
        &self,
        daemons: &[Daemon],
        concerns: impl Fn(&Record) -> bool + Sync,
        doomed: impl Fn(&Record) -> bool + Sync,
    ) -> Swept {
        let sweep = || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(self.tidy(daemons, &concerns, &doomed, |_| false)),
            Err(error) => Swept { failed: vec![error.to_string()], ..Swept::default() },
        };
        std::thread::scope(|scope| scope.spawn(sweep).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Looks at the records that `concerns` picks. Those that are `spare` go if nothing uses them.
    pub(super) async fn tidy(
        &self,
        daemons: &[Daemon],
        concerns: impl Fn(&Record) -> bool,
        doomed: impl Fn(&Record) -> bool,
        mut spare: impl FnMut(&Record) -> bool,
    ) -> Swept {
        let (mut swept, mut daemons) = (Swept::default(), daemons.to_vec());
        for (record, idle) in self.records().into_iter().filter(|(record, _)| concerns(record)) {
            daemons.extend(record.daemon.clone().filter(|daemon| !daemons.contains(daemon)));
            let seized =
                self.seize(&record).filter(|_| self.is_left(&record, idle) || spare(&record));
            if seized.is_none() && !doomed(&record) {
                continue;
            }
            let what = format!("{} of profile {}", record.place, record.profile);
            let removed = match &record.daemon {
                Some(daemon) => docker::remove(daemon, &record.key).await,
                None => ssh::disconnect(self, &record).await,
            };
            match removed.inspect(|()| self.forget(&record)) {
                Ok(()) => swept.removed.push(what),
                Err(why) => swept.failed.push(format!("{what}: {why}")),
            }
        }
        for daemon in daemons {
            match docker::remove_unrecorded(&daemon, self).await {
                Ok(keys) => swept
                    .removed
                    .extend(keys.iter().map(|key| format!("keyfold-{key}, which had no record"))),
                Err(why) => swept.failed.push(why),
            }
        }
        swept
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // If this fails it only counts as idle sooner.
        let _ = self.file.set_modified(SystemTime::now());
        // A child between fork and exec shares the lock, so closing the file might not end it.
        let _ = self.file.unlock();
    }
}

impl Turn {
    /// Whether the last command that had it never finished.
    pub(super) fn was_cut_short(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.len() > 0)
    }

    pub(super) fn begin(&self) -> io::Result<()> {
        self.0.set_len(1)
    }

    pub(super) fn finish(self) {
        // If this fails, the next command only gets a new container.
        let _ = self.0.set_len(0);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
