//! Copying a home into a database, and back. A copy is read again and compared before it counts, and
//! nothing is ever overwritten.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use keyfold_core::{ProfileName, Secret};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Database, DatabaseError, HOME, audit, keys::seal, session::Session};
use crate::{
    Area, Book, Document, FilePath, FileStore, Home, Policy, Profiles, Settings, StoreError, files,
    master::Master, seal::SEALED,
};

/// How many rows, or else bytes, go in one statement.
const BATCH: (usize, usize) = (2048, 8 << 20);

/// What was copied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Migration {
    /// How many profiles.
    pub profiles: u64,
    /// How many of their files, and tokens and other records.
    pub items: u64,
    /// How many audit records.
    pub audit_records: u64,
    /// Whether the target had all of it already.
    pub was_there: bool,
    /// Of all but the audit records, in any order.
    #[serde(skip)]
    digest: [u8; 32],
}

/// A row, opened. One with no path stands for its profile.
struct Piece {
    owner: String,
    path: String,
    content: Secret,
    is_executable: bool,
}

/// Is told the name of a stage, how many profiles are done, and how many there are.
type Progress<'a> = &'a mut dyn FnMut(&'static str, u64, u64);

impl Piece {
    fn new(owner: &str, path: impl Into<String>, content: impl Into<Secret>) -> Self {
        Self {
            owner: owner.into(),
            path: path.into(),
            content: content.into(),
            is_executable: false,
        }
    }
}

impl Migration {
    fn count(&mut self, piece: &Piece) {
        *if piece.path.is_empty() { &mut self.profiles } else { &mut self.items } += 1;
        let head = format!("{}\0{}\0{}\0", piece.owner, piece.path, piece.is_executable);
        let own = Sha256::new().chain_update(head).chain_update(piece.content.expose()).finalize();
        self.digest.iter_mut().zip(own).for_each(|(all, one)| *all ^= one);
    }

    fn holds_the_same(&self, other: &Self) -> bool {
        (self.profiles, self.items, self.digest) == (other.profiles, other.items, other.digest)
    }

    /// One in `target` that holds the same as `source`, unless there is nothing there.
    fn found(&self, source: Self, target: &'static str) -> Result<Self, StoreError> {
        let same = self.holds_the_same(&source).then_some(Self { was_there: true, ..source });
        Ok(same.ok_or(DatabaseError::NotEmpty(target))?)
    }
}

fn profiles_in(home: &Home) -> Profiles {
    Profiles::new(home.clone(), FileStore::new(home.clone()), Policy::default())
}

/// All that one profile has in a home, or with none the home's own records.
fn pieces(profiles: &Profiles, name: Option<&ProfileName>) -> Result<Vec<Piece>, StoreError> {
    let (store, mut all) = (profiles.store(), Vec::new());
    let Some(name) = name else {
        for book in Book::ALL {
            for (name, text) in store.records(book, "")? {
                all.push(Piece::new(HOME, format!("{}/{name}", book.name()), text?.as_bytes()));
            }
        }
        return Ok(all);
    };
    all.push(Piece::new(name.as_str(), "", ""));
    for document in Document::ALL {
        let text = store.read(name, document)?;
        all.extend(text.map(|text| Piece::new(name.as_str(), document.name(), text.as_bytes())));
    }
    for area in Area::ALL {
        for path in store.items(name, area, usize::MAX)? {
            let Some(mut item) = store.item(name, area, &path)? else { continue };
            // What a link leads to is sealed to another path.
            if item.path != path && item.content.expose().starts_with(SEALED.as_bytes()) {
                item.content = profiles.open_file(name, &path).0?;
            }
            let piece = Piece::new(name.as_str(), format!("{}/{path}", area.name()), item.content);
            all.push(Piece { is_executable: item.is_executable, ..piece });
        }
    }
    Ok(all)
}

fn survey(
    home: &Home,
    stage: &'static str,
    progress: Progress<'_>,
) -> Result<Migration, StoreError> {
    let (profiles, names, mut all) = (profiles_in(home), home.profiles()?, Migration::default());
    for name in names.iter().map(Some).chain([None]) {
        pieces(&profiles, name)?.iter().for_each(|piece| all.count(piece));
        progress(stage, all.profiles, names.len() as u64);
    }
    Ok(all)
}

/// Each audit log's name and file, oldest first.
fn logs(home: &Home) -> Result<Vec<(String, PathBuf)>, StoreError> {
    let (folder, mut all) = (home.state().join("audit"), Vec::new());
    for log in files::list(&folder)?.into_iter().filter(|log| folder.join(log).is_dir()) {
        let own =
            files::list(&folder.join(&log))?.into_iter().filter(|file| file.ends_with(".jsonl"));
        all.extend(own.map(|file| (log.clone(), folder.join(&log).join(file))));
    }
    Ok(all)
}

fn append(path: &Path, content: &[u8], is_executable: bool) -> Result<(), StoreError> {
    files::create_folder(files::folder_of(path))?;
    let file = fs::File::options()
        .append(true)
        .create(true)
        .mode(if is_executable { 0o700 } else { 0o600 })
        .open(path);
    file.and_then(|mut file| file.write_all(content)).map_err(StoreError::io("write", path))
}

impl Database {
    /// Copies `home` into the empty database at `url`, in one transaction. The home's files
    /// stay, and take no more changes.
    ///
    /// # Errors
    ///
    /// If either cannot be read or has another master key, or the database has something else.
    pub fn import(
        url: &Secret,
        home: &Home,
        settings: &Settings,
        progress: Progress<'_>,
    ) -> Result<Migration, StoreError> {
        let (profiles, names) = (profiles_in(home), home.profiles()?);
        if names.is_empty() {
            return Err(DatabaseError::Empty(home.root().display().to_string()).into());
        }
        profiles.key_status()?;
        // A link goes by a profile's id from now on.
        if !home.links()?.is_empty() {
            home.edit_links(|links| {
                for link in links.iter_mut().filter(|link| link.profile_id.is_none()) {
                    let name = names.iter().find(|name| name.as_str() == link.profile);
                    link.profile_id = name.map(|name| profiles.identify(name)).transpose()?;
                }
                Ok(())
            })?;
        }
        let database = Self::open(url, home, &settings.database)?;
        database.0.connections.apart()?.run(Duration::MAX, async |own| {
            let keys = database.begin_writing(own).await?;
            own.batch_execute("lock table keyfold_profiles, keyfold_items in exclusive mode").await?;
            let before = database.scan(own, "checking", progress, &mut |_| Ok(())).await?;
            if before != Migration::default() {
                return before.found(survey(home, "comparing", progress)?, "the database");
            }
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for (done, name) in (1..).zip(names.iter().map(Some).chain([None])) {
                for mut piece in pieces(&profiles, name)? {
                    piece.content = seal(&keys, &piece.owner, &piece.path, &piece.content)?.into();
                    bytes += batch.push_mut(piece).content.expose().len();
                    if batch.len() >= BATCH.0 || bytes >= BATCH.1 {
                        bytes = insert(own, std::mem::take(&mut batch)).await.map(|()| 0)?;
                    }
                }
                progress("copying", names.len().min(done) as u64, names.len() as u64);
            }
            insert(own, batch).await?;
            let mut audit_records = 0;
            for (number, (log, path)) in logs(home)?.into_iter().enumerate() {
                let bytes = fs::read(&path).map_err(StoreError::io("read", &path))?;
                let text = String::from_utf8_lossy(&bytes).replace('\0', "");
                for (part, lines) in Vec::from_iter(text.lines()).chunks(BATCH.0).enumerate() {
                    audit_records += lines.len() as u64;
                    let batch = format!("{}-{number}-{part}", database.0.node);
                    audit::insert(own, &batch, &[&log], &[lines.join("\n") + "\n"]).await?;
                }
            }
            // The home is read again too, so that a change made meanwhile is not lost unseen.
            let copy = database.scan(own, "verifying", progress, &mut |_| Ok(())).await?;
            copy.holds_the_same(&survey(home, "comparing", progress)?).then_some(()).ok_or(DatabaseError::Differs)?;
            own.batch_execute("analyze keyfold_profiles, keyfold_items; select pg_notify('keyfold', '_all'); commit").await?;
            // A backup may be on a disk that cannot be written, where nothing can change it anyway.
            drop(files::open_append(&home.moved_mark()));
            Ok(Migration { audit_records, ..copy })
        })
    }

    /// Copies the database at `url`, as it is at one moment, into a home that has no profile. That
    /// gets a copy of the master key too, and of the `keyfold.toml` in this node's own home.
    ///
    /// # Errors
    ///
    /// If either cannot be used, or the home has something else.
    pub fn export(
        url: &Secret,
        (node, settings): (&Home, &Settings),
        home: &Home,
        progress: Progress<'_>,
    ) -> Result<Migration, StoreError> {
        let database = Self::connect(url, node, &settings.database, false)?;
        // A replica takes none, and they stay where they are.
        let _ = database.flush_audit();
        database.0.connections.apart()?.run(Duration::MAX, async |own| {
            own.batch_execute("begin isolation level repeatable read read only").await?;
            let (keys, before) =
                (database.keys_in(own).await?, survey(home, "checking", progress)?);
            if before != Migration::default() || !logs(home)?.is_empty() {
                return before.found(
                    database.scan(own, "comparing", progress, &mut |_| Ok(())).await?,
                    "the home",
                );
            }
            files::create_folder(home.root())?;
            Master::copy_to(home, &keys)?;
            let [ours, theirs] = [node, home].map(|one| one.root().join("keyfold.toml"));
            if let Some(text) =
                files::read_text(&ours, crate::Access::Owner)?.filter(|_| !theirs.exists())
            {
                append(&theirs, text.as_bytes(), false)?;
            }
            files::remove(&home.moved_mark())
                .map_err(StoreError::io("remove", home.moved_mark()))?;
            let folder = tempfile::Builder::new().prefix(".copy").tempdir_in(home.root());
            let folder = folder.map_err(StoreError::io("write", home.root()))?;
            let new = Home::at(folder.path());
            let mut write = |piece: &Piece| match &*piece.owner {
                HOME => append(&new.state().join(&piece.path), piece.content.expose(), false),
                name if piece.path.is_empty() => {
                    files::create_folder(&new.profiles_folder().join(name))
                }
                name => append(
                    &new.profiles_folder().join(name).join(&piece.path),
                    piece.content.expose(),
                    piece.is_executable,
                ),
            };
            let mut source = database.scan(own, "copying", progress, &mut write).await?;
            own.batch_execute(
                "declare logs cursor for select profile, lines from keyfold_audit order by id",
            )
            .await?;
            while let rows @ [_, ..] = &*own.query("fetch 16 from logs", &[]).await? {
                for (log, lines) in
                    rows.iter().map(|row| (row.get::<_, &str>(0), row.get::<_, &str>(1)))
                {
                    source.audit_records += lines.lines().count() as u64;
                    append(
                        &new.state().join("audit").join(owner(log)?).join("current.jsonl"),
                        lines.as_bytes(),
                        false,
                    )?;
                }
            }
            survey(&new, "verifying", progress)?
                .holds_the_same(&source)
                .then_some(())
                .ok_or(DatabaseError::Differs)?;
            rustix::fs::sync();
            files::create_folder(&home.state())?;
            let state = Book::ALL
                .map(Book::name)
                .into_iter()
                .chain(["audit"])
                .map(|name| format!("state/{name}"));
            for part in
                state.chain(["profiles".into()]).filter(|part| new.root().join(part).exists())
            {
                fs::rename(new.root().join(&part), home.root().join(&part))
                    .map_err(StoreError::io("write", home.root().join(&part)))?;
            }
            files::sync_folder(&home.state())
                .and_then(|()| files::sync_folder(home.root()))
                .map(|()| source)
        })
    }

    /// Opens every row but the notes, inside the caller's transaction.
    async fn scan(
        &self,
        session: &Session,
        stage: &'static str,
        progress: Progress<'_>,
        each: &mut dyn FnMut(&Piece) -> Result<(), StoreError>,
    ) -> Result<Migration, StoreError> {
        let total: i64 =
            session.one("select count(*) - 1 from keyfold_profiles", &[]).await?.get(0);
        let all = "declare items cursor for select name, path, content, is_executable from keyfold_profiles \
            left join keyfold_items on profile = name and expires_at is null order by name";
        session.batch_execute(all).await?;
        let (mut all, mut last) = (Migration::default(), String::new());
        while let rows @ [_, ..] = &*session.query("fetch 256 from items", &[]).await? {
            for row in rows {
                let name = owner(row.get(0))?;
                let is_new = std::mem::replace(&mut last, name.into()) != name && name != HOME;
                let mut pieces = Vec::from_iter(is_new.then(|| Piece::new(name, "", "")));
                if let Some(path) = row.get::<_, Option<&str>>(1) {
                    let piece = Piece::new(name, path, self.unseal(name, path, row.get(2))?);
                    path.parse::<FilePath>().map_err(|_| DatabaseError::Differs)?;
                    pieces.push(Piece { is_executable: row.get(3), ..piece });
                }
                pieces.iter().inspect(|piece| all.count(piece)).try_for_each(&mut *each)?;
            }
            progress(stage, all.profiles, total as u64);
        }
        session.batch_execute("close items").await?;
        Ok(all)
    }
}

/// A name from the database becomes a folder's.
fn owner(name: &str) -> Result<&str, StoreError> {
    let is_valid = name == HOME || name.parse::<ProfileName>().is_ok();
    Ok(is_valid
        .then_some(name)
        .ok_or(DatabaseError::Refused("it has a profile whose name is not valid".into()))?)
}

async fn insert(session: &Session, pieces: Vec<Piece>) -> Result<(), StoreError> {
    let (profiles, items): (Vec<_>, Vec<_>) =
        pieces.iter().partition(|piece| piece.path.is_empty());
    let names = Vec::from_iter(profiles.iter().map(|piece| &piece.owner));
    session.rows("insert into keyfold_profiles select unnest($1::text[])", &[&names]).await?;
    let (owners, paths, rows, programs): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = items
        .iter()
        .map(|one| (&one.owner, &one.path, one.content.expose(), one.is_executable))
        .collect();
    let sql = "insert into keyfold_items select * from unnest($1::text[], $2::text[], $3::bytea[], $4::boolean[])";
    session.rows(sql, &[&owners, &paths, &rows, &programs]).await.map(drop)
}
