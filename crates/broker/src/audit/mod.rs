//! The audit log: JSON lines, one log for each profile, so that no tenant's traffic touches
//! another's history. A full log is renamed, never cut or removed.

mod writer;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, atomic::AtomicU64},
    time::SystemTime,
};

use keyfold_core::ProfileName;
use keyfold_store::{Database, StoreError, files};
use serde::{Deserialize, Serialize};

use self::writer::Writer;
use crate::{BrokerError, locked};

const VERSION: u32 = 1;
const CURRENT: &str = "current.jsonl";

/// One thing that happened. It never holds a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Record {
    /// The format's version.
    pub version: u32,
    /// When, in RFC 3339 and UTC.
    pub time: String,
    /// Whose values.
    pub profile: String,
    /// The front end that asked.
    pub caller: String,
    /// The user that the process ran as.
    pub uid: u32,
    /// The process.
    pub pid: u32,
    /// The id of the gateway token that asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The session that the caller named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// What was asked, such as `run` or `secret.get`.
    pub action: String,
    /// The masked command, the variable or the path that it concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// `allow` or `deny`; for a check, also `ask`.
    pub verdict: String,
    /// The rules that the guard chain found, lifted or not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// What lifted or refused them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// Which of the chain's checks could not be made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The credential files that were handed out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The sandbox that a command was to run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// Whether redaction was switched off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
    /// For the end of a command, the `time` of its start's record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<String>,
    /// The command's exit status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<u8>,
    /// The [code](BrokerError::code) of what went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How many masks were written, by variable name or rule id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub masks: BTreeMap<String, u64>,
    /// How many bytes of tagged spans were dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrubbed_bytes: Option<u64>,
}

impl Record {
    pub(crate) fn new(profile: &str, caller: &str, action: &str) -> Self {
        Self {
            version: VERSION,
            time: now(),
            profile: profile.into(),
            caller: caller.into(),
            uid: rustix::process::getuid().as_raw(),
            pid: std::process::id(),
            action: action.into(),
            verdict: "allow".into(),
            ..Self::default()
        }
    }

    /// The record that closes what this one began.
    pub(crate) fn ended(self, report: keyfold_redact::Report) -> Self {
        Self {
            time: now(),
            action: format!("{}.end", self.action),
            started: Some(self.time.clone()),
            masks: report.masks,
            scrubbed_bytes: Some(report.scrubbed_bytes).filter(|&bytes| bytes > 0),
            ..self
        }
    }
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

/// What a log holds.
#[derive(Debug, Default)]
pub struct History {
    /// The records, oldest first.
    pub records: Vec<Record>,
    /// The file and line of each line that is no record, as a power cut can leave.
    pub damaged: Vec<(PathBuf, usize)>,
}

/// The logs of one home. Any number of threads and processes may write at once.
#[derive(Clone, Debug)]
pub struct AuditLog {
    folder: Arc<Path>,
    rotate_bytes: u64,
    /// One profile's, kept open.
    kept: Option<Arc<Mutex<Writer>>>,
    /// Where the logs are, if not in the folder.
    database: Option<Database>,
}

impl AuditLog {
    pub(crate) fn new(folder: PathBuf, rotate_bytes: u64, database: Option<Database>) -> Self {
        Self { folder: folder.into(), rotate_bytes, kept: None, database }
    }

    /// The same logs, with one profile's kept open and its size counted into `total`.
    pub(crate) fn keeping(&self, profile: &ProfileName, total: Arc<AtomicU64>) -> Self {
        if self.database.is_some() {
            return self.clone();
        }
        let writer = Writer::new(self.folder.join(profile.as_str())).counted(total);
        Self { kept: Some(Arc::new(Mutex::new(writer))), ..self.clone() }
    }

    pub(crate) fn append(&self, record: &Record) -> Result<(), BrokerError> {
        if let Some(database) = &self.database {
            let mut line = Vec::with_capacity(320);
            line.extend(record.profile.bytes().chain(*b"\t"));
            serde_json::to_writer(&mut line, record).expect("it has only text and numbers");
            line.push(b'\n');
            return database.append_audit(&line).map_err(BrokerError::Audit);
        }
        match self.kept.as_deref().map(locked).filter(|writer| writer.is_for(&record.profile)) {
            Some(mut writer) => writer.append(record, self.rotate_bytes),
            None => {
                Writer::new(self.folder.join(&record.profile)).append(record, self.rotate_bytes)
            }
        }
        .map_err(BrokerError::Audit)
    }

    /// Whether the log that is kept open is under `most` bytes, and is not one of the long ones
    /// while all together have `most_of_all`.
    pub(crate) fn has_room(&self, most: u64, most_of_all: u64) -> bool {
        self.kept.as_deref().is_none_or(|writer| locked(writer).has_room(most, most_of_all))
    }

    /// Closes the log that is kept open, unless it was written since this was last called.
    pub(crate) fn rest(&self) {
        self.kept.iter().for_each(|writer| locked(writer).rest());
    }

    /// The newest `last` records of one profile, or of all that ever had any.
    ///
    /// # Errors
    ///
    /// If a log cannot be read.
    pub fn read(&self, profile: Option<&ProfileName>, last: usize) -> Result<History, StoreError> {
        let mut history = History::default();
        if let Some(database) = &self.database {
            let place = Path::new("the database's audit log");
            for piece in database.read_audit(profile.map(ProfileName::as_str), last)?.iter().rev() {
                history
                    .add(piece.as_bytes(), place, last)
                    .map_err(StoreError::io("read", place))?;
            }
            history.keep_last(last);
            return Ok(history);
        }
        let names = match profile {
            Some(name) => vec![name.to_string()],
            None => files::list(&self.folder)?,
        };
        for folder in
            names.iter().map(|name| self.folder.join(name)).filter(|folder| folder.is_dir())
        {
            read_folder(&folder, last, &mut history)?;
        }
        history.keep_last(last);
        Ok(history)
    }

    /// Whether `profile` has a log.
    pub fn has(&self, profile: &ProfileName) -> bool {
        match &self.database {
            Some(database) => {
                database.read_audit(Some(profile.as_str()), 0).is_ok_and(|some| !some.is_empty())
            }
            None => self.folder.join(profile.as_str()).is_dir(),
        }
    }
}

/// Locks `file`, which has this inode, and returns its length unless it was rotated away.
fn lock_if_current(file: &File, inode: u64, path: &Path) -> io::Result<Option<u64>> {
    file.lock()?;
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        named => named.map(|named| (named.ino() == inode).then_some(named.len())),
    }
}

/// The closed logs in `folder`, oldest first.
fn rotated(folder: &Path) -> Result<Vec<(u64, PathBuf)>, StoreError> {
    let numbered =
        |name: String| Some((name.strip_suffix(".jsonl")?.parse().ok()?, folder.join(name)));
    let mut logs: Vec<_> = files::list(folder)?.into_iter().filter_map(numbered).collect();
    logs.sort_unstable();
    Ok(logs)
}

fn read_folder(folder: &Path, last: usize, history: &mut History) -> Result<(), StoreError> {
    let path = folder.join(CURRENT);
    // Under the lock, the current log and the list of closed ones agree. Writers wait no longer.
    let (current, closed) = loop {
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                break (None, rotated(folder)?);
            }
            opened => opened.map_err(StoreError::io("read", &path))?,
        };
        let locked = file.metadata().and_then(|own| lock_if_current(&file, own.ino(), &path));
        if let Some(len) = locked.map_err(StoreError::io("lock", &path))? {
            let closed = rotated(folder)?;
            file.unlock().map_err(StoreError::io("unlock", &path))?;
            break (Some(file.take(len)), closed);
        }
    };
    let before = history.records.len();
    if let Some(file) = current {
        history.add(file, &path, last).map_err(StoreError::io("read", &path))?;
    }
    // Newest first, so that the last few of a long history cost one file.
    for (_, path) in closed.into_iter().rev() {
        if history.records.len() - before >= last {
            break;
        }
        File::open(&path)
            .and_then(|file| history.add(file, &path, last))
            .map_err(StoreError::io("read", &path))?;
    }
    if history.records.len() / 2 > last {
        history.keep_last(last);
    }
    Ok(())
}

impl History {
    /// Adds the `last` records at the end of `file`.
    fn add(&mut self, mut file: impl Read, path: &Path, last: usize) -> io::Result<()> {
        let (mut text, mut damaged, first) = (Vec::new(), Vec::new(), self.records.len());
        file.read_to_end(&mut text)?;
        let text = text.strip_suffix(b"\n").unwrap_or(&text);
        let (mut end, mut number) = (text.len(), memchr::memchr_iter(b'\n', text).count() + 1);
        let starts = memchr::memrchr_iter(b'\n', text).map(|at| at + 1);
        for start in starts.chain((!text.is_empty()).then_some(0)) {
            if self.records.len() - first == last {
                break;
            }
            match serde_json::from_slice(&text[start..end]) {
                Ok(record) => self.records.push(record),
                Err(_) => damaged.push((path.into(), number)),
            }
            (end, number) = (start.saturating_sub(1), number - 1);
        }
        self.records[first..].reverse();
        self.damaged.extend(damaged.into_iter().rev());
        Ok(())
    }

    fn keep_last(&mut self, last: usize) {
        self.records.sort_by(|a, b| a.time.cmp(&b.time));
        self.records.drain(..self.records.len().saturating_sub(last));
    }
}
