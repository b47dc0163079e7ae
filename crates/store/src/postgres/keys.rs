//! Sealing rows. The database says which key seals, so that a new one can reach every node first.

use std::time::{Duration, Instant};

use keyfold_core::Secret;

use super::{Database, DatabaseError, Lock, listener::KEY_NOTICE, session::Session};
use crate::{
    Fingerprint, Rotation, StoreError,
    master::Master,
    seal::{Keys, Sealed},
};

/// How long running nodes have to show that they have a new key.
const SPREAD: Duration = Duration::from_secs(4);

/// The master's keys, sealing with the one of this id.
pub(super) fn led_by(master: &Master, id: &str) -> Result<Keys, StoreError> {
    let id: Fingerprint =
        id.parse().map_err(|_| DatabaseError::Refused("keyfold_home is damaged".into()))?;
    let keys = master.for_opening(id).map_err(|error| match error {
        StoreError::MissingKey { location } => DatabaseError::MissingKey { location, id }.into(),
        other => other,
    })?;
    keys.has(id)
        .then(|| keys.led_by(id))
        .ok_or(DatabaseError::WrongKey { location: master.location(None), id }.into())
}

/// No variable, pool entry or credential file can have this name.
fn slot(path: &str) -> String {
    format!("./row/{path}")
}

pub(super) fn seal(
    keys: &Keys,
    owner: &str,
    path: &str,
    content: &Secret,
) -> Result<Vec<u8>, StoreError> {
    Ok(keys.seal(owner, &slot(path), content)?.to_bytes())
}

impl Database {
    pub(super) fn unseal(&self, owner: &str, path: &str, row: &[u8]) -> Result<Secret, StoreError> {
        let what = || format!("{owner}/{path} in the database");
        let sealed =
            Sealed::from_bytes(row).ok_or_else(|| StoreError::DamagedSeal { what: what() })?;
        let keys = self.0.master.for_opening(sealed.key())?;
        if !keys.has(sealed.key()) {
            return Err(StoreError::OtherKey { what: what() });
        }
        keys.open(owner, &slot(path), &sealed)
            .ok_or_else(|| StoreError::DamagedSeal { what: what() })
    }

    /// Begins a transaction that writes, and returns the keys, which stay the same until it ends.
    pub(super) async fn begin_writing(&self, session: &Session) -> Result<Keys, StoreError> {
        let begin = format!(
            "begin; select pg_advisory_xact_lock_shared({}, 0), \
             case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end",
            Lock::Key as i32
        );
        session.batch_execute(&begin).await?;
        self.keys_in(session).await
    }

    pub(super) async fn keys_in(&self, session: &Session) -> Result<Keys, StoreError> {
        let row = session.one("select key_id, version from keyfold_home", &[]).await?;
        match row.get(1) {
            super::VERSION => led_by(&self.0.master, row.get(0)),
            newer => Err(DatabaseError::Newer(newer).into()),
        }
    }

    pub(crate) fn sealing_keys(&self) -> Result<Keys, StoreError> {
        self.ask(async |own| self.keys_in(own).await)
    }

    /// Makes the master's newest key the one that seals, once every running node has it.
    pub(crate) fn switch_key(&self) -> Result<(), StoreError> {
        let master = &self.0.master;
        let (id, start) =
            (master.find()?.ok_or_else(|| master.missing(None))?.keys.id(), Instant::now());
        let lacking = "select count(*), pg_notify('keyfold', $1)::text from pg_stat_activity \
            where datname = current_database() and application_name like 'keyfold %' and application_name not like '% ' || $2";
        loop {
            match self
                .ask(async |own| Ok(own.one(lacking, &[&KEY_NOTICE, &id.short()]).await?.get(0)))?
            {
                0 => break,
                nodes if start.elapsed() > SPREAD => {
                    return Err(DatabaseError::KeyNotShared {
                        nodes,
                        location: master.location(None),
                    }
                    .into());
                }
                _ => std::thread::sleep(Duration::from_millis(200)),
            }
        }
        let switch = "update keyfold_home set key_id = $1 from pg_advisory_xact_lock($2, 0)";
        let mut session = self.0.connections.apart()?;
        session.run(Duration::MAX, async |own| {
            own.rows(switch, &[&id.to_string(), &(Lock::Key as i32)]).await.map(drop)
        })
    }

    /// Seals each row again that has an older key. One that changes meanwhile has the new key already.
    pub(crate) fn reseal(&self, rotation: &mut Rotation) -> Result<(), StoreError> {
        let next = "select profile, path, content from keyfold_items \
            where (profile, path) > ($1, $2) and substring(content for 8) <> $3 order by profile, path limit 64";
        let swap =
            "update keyfold_items set content = $4 where (profile, path, content) = ($1, $2, $3)";
        self.0.connections.apart()?.run(Duration::MAX, async |own| {
            let (keys, mut last) = (self.keys_in(own).await?, (String::new(), String::new()));
            loop {
                let rows =
                    own.rows(next, &[&last.0, &last.1, &keys.id().to_bytes().as_slice()]).await?;
                if rows.is_empty() {
                    return Ok(());
                }
                for row in rows {
                    let (owner, path, old): (&str, &str, &[u8]) =
                        (row.get(0), row.get(1), row.get(2));
                    last = (owner.into(), path.into());
                    match self.unseal(owner, path, old) {
                        Ok(content) => drop(
                            own.rows(
                                swap,
                                &[&owner, &path, &old, &seal(&keys, owner, path, &content)?],
                            )
                            .await?,
                        ),
                        // One that does not open is no worse off afterwards.
                        Err(StoreError::OtherKey { .. } | StoreError::DamagedSeal { .. }) => {
                            continue;
                        }
                        Err(error) => return Err(error),
                    }
                    rotation.resealed += 1;
                }
            }
        })
    }
}
