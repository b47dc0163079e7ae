//! The audit log: JSON lines, one log for each profile, so that no tenant's traffic touches
//! another's history. A full log is renamed, never cut or removed.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use keyfold_core::ProfileName;
use keyfold_store::{StoreError, files};
use serde::{Deserialize, Serialize};

use crate::BrokerError;

const VERSION: u32 = 1;
const CURRENT: &str = "current.jsonl";

/// One thing that happened. It never holds a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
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
    folder: PathBuf,
    rotate_bytes: u64,
}

impl AuditLog {
    pub(crate) fn new(folder: PathBuf, rotate_bytes: u64) -> Self {
        Self { folder, rotate_bytes }
    }

    pub(crate) fn append(&self, record: &Record) -> Result<(), BrokerError> {
        self.try_append(record).map_err(BrokerError::Audit)
    }

    fn try_append(&self, record: &Record) -> Result<(), StoreError> {
        let folder = self.folder.join(&record.profile);
        let path = folder.join(CURRENT);
        loop {
            let file = files::open_append(&path)?;
            match lock_if_current(&file, &path).map_err(StoreError::io("lock", &path))? {
                None => {}
                Some(len) if len >= self.rotate_bytes => {
                    let next = rotated(&folder)?.last().map_or(1, |(number, _)| number + 1);
                    fs::rename(&path, folder.join(format!("{next:06}.jsonl")))
                        .map_err(StoreError::io("rotate", &path))?;
                }
                Some(len) => {
                    return write_line(file, len, record).map_err(StoreError::io("write", &path));
                }
            }
        }
    }

    /// The newest `last` records of one profile, or of all that ever had any.
    ///
    /// # Errors
    ///
    /// If a log cannot be read.
    pub fn read(&self, profile: Option<&ProfileName>, last: usize) -> Result<History, StoreError> {
        let names = match profile {
            Some(name) => vec![name.to_string()],
            None => files::list(&self.folder)?,
        };
        let mut history = History::default();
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
        self.folder.join(profile.as_str()).is_dir()
    }
}

/// Locks `file` and returns its length, unless it was rotated away while we waited.
fn lock_if_current(file: &File, path: &Path) -> io::Result<Option<u64>> {
    file.lock()?;
    let ours = file.metadata()?;
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        named => Ok((named?.ino() == ours.ino()).then_some(ours.len())),
    }
}

fn write_line(mut file: File, len: u64, record: &Record) -> io::Result<()> {
    // A line that a crash or a full disk cut short must not swallow this one.
    let mut last = *b"\n";
    file.read_at(&mut last, len.saturating_sub(1))?;
    let mut line = if last == *b"\n" { Vec::new() } else { vec![b'\n'] };
    serde_json::to_writer(&mut line, record)?;
    line.push(b'\n');
    file.write_all(&line)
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
        if let Some(len) = lock_if_current(&file, &path).map_err(StoreError::io("lock", &path))? {
            let closed = rotated(folder)?;
            file.unlock().map_err(StoreError::io("unlock", &path))?;
            break (Some(file.take(len)), closed);
        }
    };
    for (_, path) in closed {
        File::open(&path)
            .and_then(|file| history.add(file, &path, last))
            .map_err(StoreError::io("read", &path))?;
    }
    current
        .map_or(Ok(()), |file| history.add(file, &path, last))
        .map_err(StoreError::io("read", &path))
}

impl History {
    fn add(&mut self, file: impl Read, path: &Path, last: usize) -> io::Result<()> {
        for (number, line) in (1..).zip(BufReader::new(file).split(b'\n')) {
            match serde_json::from_slice(&line?) {
                Ok(record) => self.records.push(record),
                Err(_) => self.damaged.push((path.into(), number)),
            }
        }
        if self.records.len() / 2 > last {
            self.keep_last(last);
        }
        Ok(())
    }

    fn keep_last(&mut self, last: usize) {
        self.records.sort_by(|a, b| a.time.cmp(&b.time));
        self.records.drain(..self.records.len().saturating_sub(last));
    }
}
