//! What one gateway leaves for another for a short time. Of all who try to take a note, one does.

use std::time::Duration;

use keyfold_core::Secret;

use super::{Database, HOME, store::starting};
use crate::{StoreError, Watch};

/// A kind of note.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    /// A command that waits. It is listed only while the node that posted it runs.
    Approval,
    /// The answer to one.
    Answer,
    /// An admin's confirmation.
    Confirmation,
}

impl Note {
    fn path(self, id: &str) -> String {
        format!("{}/{id}", ["approvals", "answers", "confirmations"][self as usize])
    }
}

impl Database {
    /// What the ids of this node's approvals start with.
    pub fn node(&self) -> &str {
        &self.0.node
    }

    /// Leaves a note, and clears away those whose life is over.
    ///
    /// # Errors
    ///
    /// As for each of these: if the database cannot be used.
    pub fn post(
        &self,
        kind: Note,
        id: &str,
        content: &[u8],
        life: Duration,
    ) -> Result<(), StoreError> {
        let purge = "delete from keyfold_items where ctid = any(array(\
            select ctid from keyfold_items where expires_at < now() for update skip locked))";
        self.ask(async |own| own.rows(purge, &[]).await)?;
        self.set(kind.path(id), Some(content), Some(life)).map(drop)
    }

    /// A note, and a watch that ends when it is posted or taken.
    ///
    /// # Errors
    ///
    /// As [`post`](Self::post).
    pub fn note(
        &self,
        kind: Note,
        id: &str,
    ) -> Result<(Option<Secret>, Box<dyn Watch>), StoreError> {
        self.watched(&kind.path(id))
    }

    /// Removes a note, and returns whether it was this call that did.
    ///
    /// # Errors
    ///
    /// As [`post`](Self::post).
    pub fn take(&self, kind: Note, id: &str) -> Result<bool, StoreError> {
        Ok(self.set(kind.path(id), None, None)? > 0)
    }

    /// The approvals of the nodes that run, each with its id.
    ///
    /// # Errors
    ///
    /// As [`post`](Self::post).
    pub fn approvals(&self) -> Result<Vec<(String, Secret)>, StoreError> {
        let (from, to) = starting(&Note::Approval.path(""));
        let sql = "select path, content from keyfold_items where profile = $1 and path between $2 and $3 \
            and expires_at > now() and substr(path, length($2) + 1, 16) in \
            (select split_part(application_name, ' ', 2) from pg_stat_activity)";
        let rows = self.ask(async |own| own.rows(sql, &[&HOME, &from, &to]).await)?;
        let open = |row: &tokio_postgres::Row| {
            let path: &str = row.get(0);
            Ok((path[from.len()..].into(), self.unseal(HOME, path, row.get(1))?))
        };
        rows.iter().map(open).collect()
    }
}
