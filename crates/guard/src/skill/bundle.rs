//! A skill's files in memory, from a folder or a tar. No link is followed.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Component, Path},
};

use tar::EntryType;

use crate::threat::{
    Severity::{Critical, High, Medium},
    Threat,
};

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;
/// No file system takes a longer one.
const MAX_PATH: usize = 4096;
const MAX_LINKS: usize = 40;

/// The files of one skill.
#[derive(Debug, Default)]
pub struct Bundle {
    pub(super) entries: BTreeMap<String, Content>,
    bytes: u64,
    count: usize,
}

#[derive(Debug)]
pub(super) enum Content {
    File { bytes: Vec<u8>, is_executable: bool },
    Link(String),
    Refused(Threat),
}

fn refused(rule: &'static str, reason: impl Into<std::borrow::Cow<'static, str>>) -> Content {
    Content::Refused(Threat::new(rule, reason, Critical))
}

fn special() -> Content {
    refused("special-file", "is a device, a pipe, a socket or a hard link")
}

impl Bundle {
    /// Reads a folder. What cannot be read in it becomes a finding.
    ///
    /// # Errors
    ///
    /// If the folder itself cannot be listed.
    pub fn of_folder(root: &Path) -> io::Result<Self> {
        let (mut bundle, mut waiting) =
            (Self::default(), vec![(String::new(), fs::read_dir(root)?)]);
        while let Some((folder, listing)) = waiting.last_mut().filter(|_| bundle.has_room()) {
            let Some(entry) = listing.next().transpose()? else {
                waiting.pop();
                continue;
            };
            let (path, place) =
                (format!("{folder}{}", entry.file_name().to_string_lossy()), entry.path());
            let mut read = || {
                let found = entry.metadata()?;
                if found.is_dir() {
                    waiting.push((format!("{path}/"), fs::read_dir(&place)?));
                    return Ok(None);
                }
                io::Result::Ok(Some(match found.file_type() {
                    kind if kind.is_symlink() => {
                        Content::Link(place.read_link()?.to_string_lossy().into())
                    }
                    kind if kind.is_file() => bundle.file(
                        File::open(&place)?,
                        found.size(),
                        found.permissions().mode(),
                    )?,
                    _ => special(),
                }))
            };
            let content = read().unwrap_or_else(|error| {
                Some(refused("unreadable", format!("cannot be read: {error}")))
            });
            bundle.add(path, content);
        }
        Ok(bundle)
    }

    /// Reads a tar. If all of it is in one folder, that is the skill.
    ///
    /// # Errors
    ///
    /// If it is no tar, or is cut short.
    pub fn of_tar(source: impl Read) -> io::Result<Self> {
        let (mut bundle, mut archive) =
            (Self::default(), tar::Archive::new(source.take(2 * MAX_BYTES)));
        // Some programs unpack what follows the end too.
        archive.set_ignore_zeros(true);
        for entry in archive.entries()? {
            let mut entry = entry?;
            if entry.path_bytes().len().max(entry.link_name_bytes().unwrap_or_default().len())
                > MAX_PATH
            {
                bundle.add(String::new(), Some(refused("too-large", "has a path of over 4 KiB")));
                return Ok(bundle);
            }
            let (own, kind, size) =
                (entry.path()?.into_owned(), entry.header().entry_type(), entry.size());
            let parts = own.components().filter(|part| *part != Component::CurDir);
            let path = parts
                .clone()
                .map(|part| part.as_os_str().to_string_lossy())
                .collect::<Vec<_>>()
                .join("/");
            let content = match kind {
                _ if parts.clone().any(|part| !matches!(part, Component::Normal(_))) => {
                    Some(refused("escaping-path", "would be unpacked outside the skill"))
                }
                EntryType::Directory | EntryType::XGlobalHeader => None,
                EntryType::Symlink => Some(Content::Link(
                    entry.link_name()?.unwrap_or_default().to_string_lossy().into(),
                )),
                EntryType::Regular => {
                    let mode = entry.header().mode()?;
                    Some(bundle.file(&mut entry, size, mode)?)
                }
                _ => Some(special()),
            };
            bundle.add(path, content);
            if !bundle.has_room() {
                return Ok(bundle);
            }
        }
        if archive.into_inner().limit() == 0 {
            bundle.bytes = u64::MAX;
            bundle.add(String::new(), None);
        }
        let top = bundle
            .entries
            .keys()
            .next()
            .and_then(|first| Some(format!("{}/", first.split_once('/')?.0)));
        if let Some(top) = top.filter(|top| bundle.entries.keys().all(|path| path.starts_with(top)))
        {
            bundle.entries = bundle
                .entries
                .into_iter()
                .map(|(path, content)| (path[top.len()..].into(), content))
                .collect();
        }
        Ok(bundle)
    }

    fn has_room(&self) -> bool {
        self.count <= MAX_ENTRIES && self.bytes <= MAX_BYTES
    }

    fn file(&mut self, source: impl Read, size: u64, mode: u32) -> io::Result<Content> {
        self.bytes = self.bytes.saturating_add(size);
        let mut bytes = Vec::new();
        if self.has_room() && (source.take(size + 1).read_to_end(&mut bytes)? as u64) != size {
            return Err(io::Error::other("it is not as long as it says"));
        }
        Ok(Content::File { bytes, is_executable: mode & 0o111 != 0 })
    }

    fn add(&mut self, path: String, content: Option<Content>) {
        self.count += 1;
        if !self.has_room() {
            let reason = "is over 64 MiB or 10,000 files, so it was not read";
            self.entries = [(String::new(), refused("too-large", reason))].into();
        } else if let Some(content) = content {
            let twice = || {
                refused(
                    "repeated-path",
                    "is there twice, and either may be the one that is installed",
                )
            };
            let content = if self.entries.contains_key(&path) { twice() } else { content };
            self.entries.insert(path, content);
        }
    }

    /// Where a link ends, inside the skill.
    pub(super) fn follow(&self, link: &str) -> Result<String, Threat> {
        let escapes =
            || Threat::new("escaping-link", "is a link that leads out of the skill", Critical);
        let (mut reached, mut links): (Vec<&str>, _) = (Vec::new(), 0);
        let mut ahead: Vec<_> = link.rsplit('/').collect();
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." => drop(reached.pop().ok_or_else(escapes)?),
                _ => reached.push(part),
            }
            if let Some(Content::Link(target)) = self.entries.get(&reached.join("/")) {
                links += 1;
                if target.starts_with('/') {
                    return Err(escapes());
                } else if links > MAX_LINKS || ahead.len() + reached.len() > 256 {
                    return Err(Threat::new(
                        "link-loop",
                        "is a link that leads round in a circle",
                        High,
                    ));
                }
                reached.pop();
                ahead.extend(target.rsplit('/'));
            }
        }
        Ok(reached.join("/"))
    }

    pub(super) fn fault_of_link(&self, link: &str) -> Option<Threat> {
        let target = match self.follow(link) {
            Ok(target) => target,
            Err(threat) => return Some(threat),
        };
        let folder = if target.is_empty() { String::new() } else { format!("{target}/") };
        let is_folder = self
            .entries
            .range(folder.clone()..)
            .next()
            .is_some_and(|(path, _)| path.starts_with(&folder));
        match (self.entries.contains_key(&target), is_folder) {
            (_, true) if link.starts_with(&folder) => {
                Some(Threat::new("link-loop", "is a link to a folder that holds it", High))
            }
            (false, false) => Some(Threat::new("broken-link", "is a link to nothing", Medium)),
            _ => None,
        }
    }
}
