//! Profiles and records as rows.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use keyfold_core::{ProfileName, Secret};

use super::{
    Database, HOME, Lock, PATIENCE,
    cache::{Entry, Rows, Watched},
    keys::seal,
    session::{Session, leaving_the_runtime},
};
use crate::{
    Area, Book, Change, Document, FilePath, Item, Job, Picks, Records, Store, StoreError, Text,
    Transaction, Watch, Watching,
};

/// How long a writer waits for another. The server frees a lost node's locks sooner.
const TURN: Duration = Duration::from_secs(60);
/// What a sealed row has beside its content.
const OVERHEAD: i64 = 48;

/// A path and what it is to hold, with whether that is a program. With nothing, it goes.
pub(super) type Write = (String, Option<(Secret, bool)>);

pub(super) struct Locked {
    database: Database,
    profile: ProfileName,
    session: Session,
}

fn place(owner: &str) -> PathBuf {
    format!("postgres:{owner}").into()
}

fn text(owner: &str, path: &str, content: &Secret) -> Result<Text, StoreError> {
    Text::new(&place(owner).join(path), content.expose().to_vec().into())
}

fn unknown(name: &ProfileName) -> StoreError {
    StoreError::UnknownProfile {
        name: name.clone(),
        profiles: "the database".into(),
        nearest: None,
    }
}

/// The paths that start with `start`, as a range that the index has.
pub(super) fn starting(start: &str) -> (String, String) {
    (start.into(), format!("{start}{}", char::MAX))
}

impl Database {
    /// A profile's documents, and the paths of its credential files, at one moment.
    fn fetch(&self, profile: &str) -> Result<Rows, StoreError> {
        let sql = "select path, case when path not like 'files/%' then content end \
            from keyfold_profiles left join keyfold_items on profile = name \
            and (path = any($2) or (path > 'files/' and path < 'files0')) where name = $1";
        let documents = Document::ALL.map(Document::name);
        let rows = self.ask(async |own| own.rows(sql, &[&profile, &documents.as_slice()]).await)?;
        let row = |row: &tokio_postgres::Row| {
            Some((
                row.get::<_, Option<&str>>(0)?.into(),
                row.get::<_, Option<&[u8]>>(1).map(Into::into),
            ))
        };
        Ok((!rows.is_empty()).then(|| rows.iter().filter_map(row).collect()))
    }

    fn filled(
        &self,
        entry: Arc<Entry>,
        fetch: impl FnOnce() -> Result<Rows, StoreError>,
    ) -> Result<Arc<Entry>, StoreError> {
        if entry.rows.get().is_none() {
            // Another thread may have been first, with rows that are as good.
            let _ = entry.rows.set(fetch()?);
        }
        Ok(entry)
    }

    fn with_rows<T>(
        &self,
        profile: &ProfileName,
        work: impl FnOnce(&[(Box<str>, Option<Box<[u8]>>)]) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (cache, name) = (&self.0.cache, profile.as_str());
        let entry = if cache.is_writing(name) { Arc::default() } else { cache.entry(name) };
        let entry = self.filled(entry, || self.fetch(name))?;
        work(entry.rows.get().and_then(Option::as_ref).ok_or_else(|| unknown(profile))?)
    }

    /// Reads again if a rotation has resealed what was kept under `key`, and dropped the old key.
    fn past_a_rotation<T>(
        &self,
        key: &str,
        read: impl Fn() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        match read() {
            Err(StoreError::OtherKey { .. }) => {
                self.0.cache.end(key);
                read()
            }
            result => result,
        }
    }

    /// One row that belongs to no profile, and a watch on it.
    pub(super) fn watched(
        &self,
        path: &str,
    ) -> Result<(Option<Secret>, Box<dyn Watch>), StoreError> {
        let sql = "select content from keyfold_items where profile = $1 and path = $2";
        self.past_a_rotation(path, || {
            let entry = self.filled(self.0.cache.entry(path), || {
                let _turn = leaving_the_runtime(|| super::locked(&self.0.looking_up));
                let row = self.ask(async |own| own.rows(sql, &[&HOME, &path]).await)?.pop();
                Ok(row.map(|row| vec![(Box::default(), Some(row.get::<_, &[u8]>(0).into()))]))
            })?;
            let row = entry.rows.get().and_then(|rows| rows.as_ref()?[0].1.as_deref());
            let content = row.map(|row| self.unseal(HOME, path, row)).transpose()?;
            Ok((content, Box::new(Watched(self.0.cache.clone(), entry)) as _))
        })
    }

    /// Makes all the writes or none, and tells every node of `notice`. Returns how many rows went.
    pub(super) fn write(
        &self,
        session: &mut Session,
        (owner, notice): (&str, Option<&str>),
        writes: &[Write],
        life: Option<Duration>,
    ) -> Result<usize, StoreError> {
        let put = "insert into keyfold_items values ($1, $2, $3, $4, now() + $5 * interval '1 second') \
            on conflict (profile, path) do update set content = $3, is_executable = $4";
        let delete = "delete from keyfold_items where profile = $1 and path = $2 and (expires_at > now()) is not false returning 1";
        let written = session.run(4 * PATIENCE, async |own| {
            let (keys, mut gone) = (self.begin_writing(own).await?, 0);
            for (path, new) in writes {
                match new {
                    Some((content, is_executable)) => {
                        let (row, life) = (
                            seal(&keys, owner, path, content)?,
                            life.map(|life| life.as_secs_f64()),
                        );
                        own.rows(put, &[&owner, path, &row, is_executable, &life]).await?;
                    }
                    None => gone += own.rows(delete, &[&owner, path]).await?.len(),
                }
            }
            if let Some(notice) = notice {
                own.rows("select pg_notify('keyfold', $1)", &[&notice]).await?;
            }
            own.batch_execute("commit").await?;
            Ok(gone)
        });
        // One whose answer was lost may have been made.
        notice.into_iter().for_each(|notice| self.0.cache.end(notice));
        written
    }

    /// Stores or removes a row that belongs to no profile.
    pub(super) fn set(
        &self,
        path: String,
        content: Option<&[u8]>,
        life: Option<Duration>,
    ) -> Result<usize, StoreError> {
        self.trouble().map_or(Ok(()), Err)?;
        let write = (path.clone(), content.map(|content| (content.into(), false)));
        self.write(&mut self.0.connections.reader()?, (HOME, Some(&path)), &[write], life)
    }

    fn lock(&self, profile: &ProfileName) -> Result<Locked, StoreError> {
        self.trouble().map_or(Ok(()), Err)?;
        let (name, take) = (profile.as_str(), "select pg_advisory_lock($1, hashtext($2))");
        self.0.cache.begin_writing(name, TURN)?;
        let session =
            self.0.connections.writer().inspect_err(|_| self.0.cache.end_writing(name))?;
        let mut locked = Locked { database: self.clone(), profile: profile.clone(), session };
        let exists = locked.session.run(TURN, async |own| {
            own.rows(take, &[&(Lock::Write as i32), &name]).await?;
            Ok(!own
                .rows("select from keyfold_profiles where name = $1", &[&name])
                .await?
                .is_empty())
        })?;
        if exists { Ok(locked) } else { Err(unknown(profile)) }
    }

    fn names(&self, sql: &str) -> Result<Vec<ProfileName>, StoreError> {
        let rows = self.0.connections.reader()?.run(TURN, async |own| own.rows(sql, &[]).await)?;
        Ok(rows.iter().filter_map(|row| row.get::<_, &str>(0).parse().ok()).collect())
    }

    /// Runs a statement that makes or removes a profile, and returns whether it did.
    fn change(
        &self,
        session: &mut Session,
        sql: &str,
        profile: &ProfileName,
    ) -> Result<bool, StoreError> {
        let changed = session.run(4 * PATIENCE, async |own| {
            self.begin_writing(own).await?;
            let rows = own.rows(sql, &[&profile.as_str()]).await?;
            own.batch_execute("commit").await?;
            Ok(!rows.is_empty())
        });
        self.0.cache.end(profile.as_str());
        changed?.then(|| self.0.local.forget(profile)).transpose().map(|done| done.is_some())
    }
}

impl Store for Database {
    fn profiles(&self) -> Result<Vec<ProfileName>, StoreError> {
        self.names("select name from keyfold_profiles order by name")
    }

    fn create(&self, profile: &ProfileName) -> Result<(), StoreError> {
        let sql = "insert into keyfold_profiles values ($1) on conflict do nothing returning pg_notify('keyfold', name)";
        let is_new = self.change(&mut self.0.connections.reader()?, sql, profile)?;
        is_new.then_some(()).ok_or_else(|| StoreError::ProfileExists(profile.clone()))
    }

    fn delete(&self, profile: &ProfileName) -> Result<(), StoreError> {
        let sql =
            "delete from keyfold_profiles where name = $1 returning pg_notify('keyfold', name)";
        self.change(&mut self.lock(profile)?.session, sql, profile).map(drop)
    }

    fn place(&self, profile: &ProfileName) -> PathBuf {
        place(profile.as_str())
    }

    fn read(&self, profile: &ProfileName, document: Document) -> Result<Option<Text>, StoreError> {
        let (owner, path) = (profile.as_str(), document.name());
        let read = || {
            self.with_rows(profile, |rows| {
                let row =
                    rows.iter().find(|(own, _)| **own == *path).and_then(|(_, row)| row.as_ref());
                row.map(|row| text(owner, path, &self.unseal(owner, path, row)?)).transpose()
            })
        };
        self.past_a_rotation(owner, read)
    }

    fn watch(&self, profile: &ProfileName) -> Result<Box<dyn Watch>, StoreError> {
        self.listen();
        let entry =
            self.filled(self.0.cache.entry(profile.as_str()), || self.fetch(profile.as_str()))?;
        entry.rows.get().and_then(Option::as_ref).ok_or_else(|| unknown(profile))?;
        Ok(Box::new(Watched(self.0.cache.clone(), entry)))
    }

    fn items(
        &self,
        profile: &ProfileName,
        area: Area,
        _: usize,
    ) -> Result<Vec<FilePath>, StoreError> {
        let (from, to) = starting(&format!("{}/", area.name()));
        let own = |path: &str| path.strip_prefix(&from)?.parse().ok();
        if area == Area::Files {
            return self.with_rows(profile, |rows| {
                Ok(rows.iter().filter_map(|(path, _)| own(path)).collect())
            });
        }
        let sql = "select path from keyfold_items where profile = $1 and path between $2 and $3 order by path";
        let rows =
            self.ask(async |session| session.rows(sql, &[&profile.as_str(), &from, &to]).await)?;
        Ok(rows.iter().filter_map(|row| own(row.get(0))).collect())
    }

    fn item(
        &self,
        profile: &ProfileName,
        area: Area,
        path: &FilePath,
    ) -> Result<Option<Item>, StoreError> {
        let (owner, whole) = (profile.as_str(), format!("{}/{path}", area.name()));
        let sql =
            "select content, is_executable from keyfold_items where profile = $1 and path = $2";
        let Some(row) = self.ask(async |own| own.rows(sql, &[&owner, &whole]).await)?.pop() else {
            return Ok(None);
        };
        let content = self.unseal(owner, &whole, row.get(0))?;
        Ok(Some(Item { path: path.clone(), content, is_executable: row.get(1) }))
    }

    fn is_full(
        &self,
        profile: &ProfileName,
        area: Area,
        most: (usize, u64),
    ) -> Result<bool, StoreError> {
        let (from, to) = starting(&format!("{}/", area.name()));
        let sql = "select count(*), coalesce(sum(length(content)), 0) from keyfold_items where profile = $1 and path between $2 and $3";
        let row = self.ask(async |own| own.one(sql, &[&profile.as_str(), &from, &to]).await)?;
        let (count, bytes): (i64, i64) = (row.get(0), row.get(1));
        Ok(count as usize >= most.0 || (bytes - count * OVERHEAD) as u64 >= most.1)
    }

    fn holders(&self, area: Area) -> Result<Vec<ProfileName>, StoreError> {
        self.names(&format!(
            "select distinct profile from keyfold_items where path like '{}/%' order by 1",
            area.name()
        ))
    }

    fn record(&self, book: Book, name: &str) -> Result<Watching<Text>, StoreError> {
        self.listen();
        let path = format!("{}/{name}", book.name());
        let (content, watch) = self.watched(&path)?;
        content.map(|content| Ok((text(HOME, &path, &content)?, watch))).transpose()
    }

    fn records(&self, book: Book, start: &str) -> Result<Records, StoreError> {
        // No name has a byte that the database cannot take.
        let (from, to) = starting(&format!("{}/{}", book.name(), start.replace('\0', "?")));
        let sql = "select path, content from keyfold_items where profile = $1 and path between $2 and $3 order by path";
        let rows = self
            .0
            .connections
            .reader()?
            .run(TURN, async |own| own.rows(sql, &[&HOME, &from, &to]).await)?;
        let record = |row: &tokio_postgres::Row| {
            let path: &str = row.get(0);
            let read =
                self.unseal(HOME, path, row.get(1)).and_then(|content| text(HOME, path, &content));
            (path[book.name().len() + 1..].to_owned(), read)
        };
        Ok(rows.iter().map(record).collect())
    }

    fn set_record(&self, book: Book, name: &str, content: Option<&[u8]>) -> Result<(), StoreError> {
        self.set(format!("{}/{name}", book.name()), content, None).map(drop)
    }

    fn begin(&self, profile: &ProfileName) -> Result<Box<dyn Transaction>, StoreError> {
        Ok(Box::new(self.lock(profile)?))
    }

    fn exclusive(&self, job: Job<'_>) -> Result<Box<dyn Send>, StoreError> {
        self.trouble().map_or(Ok(()), Err)?;
        let (kind, name, limit) = match job {
            Job::Refresh(profile) => (Lock::Refresh, profile.as_str(), TURN),
            Job::Adopt => (Lock::Adopt, "", Duration::MAX),
            Job::Rotate => (Lock::Rotate, "", Duration::MAX),
        };
        let (mut session, take) =
            (self.0.connections.apart()?, "select pg_advisory_lock($1, hashtext($2))");
        session.run(limit, async |own| own.rows(take, &[&(kind as i32), &name]).await)?;
        Ok(Box::new(session))
    }

    fn picks(
        &self,
        profile: &ProfileName,
        pool: &str,
        update: &mut dyn FnMut(&mut Picks),
    ) -> Result<(), StoreError> {
        self.0.local.picks(profile, pool, update)
    }
}

impl Locked {
    /// On the connection that holds the lock, so that nothing is written once that is lost.
    fn write(&mut self, writes: &[Write], is_watched: bool) -> Result<usize, StoreError> {
        let name = self.profile.as_str();
        self.database.write(&mut self.session, (name, is_watched.then_some(name)), writes, None)
    }
}

impl Transaction for Locked {
    fn commit(&mut self, changes: &[Change<'_>]) -> Result<(), StoreError> {
        let write = |change: &Change<'_>| {
            Ok((change.document().name().into(), change.content()?.map(|new| (new, false))))
        };
        self.write(&changes.iter().map(write).collect::<Result<Vec<_>, StoreError>>()?, true)
            .map(drop)
    }

    fn put(&mut self, area: Area, item: &Item) -> Result<(), StoreError> {
        let (name, path) = (self.profile.as_str(), format!("{}/{}", area.name(), item.path));
        // It must stay a tree, to be delivered and to be copied back.
        let above: Vec<_> = path.match_indices('/').map(|(at, _)| &path[..at]).collect();
        let (from, to) = starting(&format!("{path}/"));
        let sql = "select from keyfold_items where profile = $1 and (path = any($2) or path between $3 and $4) limit 1";
        if !self
            .session
            .run(PATIENCE, async |own| own.rows(sql, &[&name, &above, &from, &to]).await)?
            .is_empty()
        {
            let clash =
                io::Error::new(io::ErrorKind::NotADirectory, "a file or a folder is in the way");
            return Err(StoreError::io("write", place(name).join(path))(clash));
        }
        self.write(&[(path, Some((item.content.clone(), item.is_executable)))], area == Area::Files)
            .map(drop)
    }

    fn remove(&mut self, area: Area, path: &FilePath) -> Result<bool, StoreError> {
        Ok(self.write(&[(format!("{}/{path}", area.name()), None)], area == Area::Files)? > 0)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.database.0.cache.end_writing(self.profile.as_str());
        // If this fails the connection is closed, which does the same.
        let _ = self
            .session
            .run(PATIENCE, async |own| own.rows("select pg_advisory_unlock_all()", &[]).await);
    }
}

impl std::fmt::Debug for Locked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Locked").field(&self.profile).finish()
    }
}
