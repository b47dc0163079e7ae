//! `[egress]` of a policy, and the list files that it names.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, Mutex, PoisonError},
};

use keyfold_core::{dotenv::is_variable_name, process_env};
use keyfold_net::{Blocklist, HostPattern, OriginPattern, Private};
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

use crate::{Home, StoreError, Watch, files, settings::table, watch::FileWatch};

/// Headers that steer a request, in which no key belongs.
const STRUCTURAL: [&str; 5] =
    ["connection", "content-length", "host", "proxy-authorization", "transfer-encoding"];

/// `[egress]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Egress {
    /// Whether the keys of known providers reach commands as placeholders.
    pub placeholders: Option<bool>,
    /// If set, the only hosts, beside those that keys are bound to.
    #[serde(deserialize_with = "allow")]
    pub allow: Option<Vec<HostPattern>>,
    /// Which addresses that are not public may be reached.
    #[serde(deserialize_with = "private")]
    pub allow_private: Option<Private>,
    /// Its own blocklist, and that of the defaults.
    #[serde(deserialize_with = "block")]
    pub block: Vec<Arc<Blocklist>>,
    /// Files with more, relative to the home.
    pub block_files: Vec<PathBuf>,
    /// Where each variable's value may be sent.
    #[serde(deserialize_with = "by_variable")]
    pub hosts: BTreeMap<String, Vec<OriginPattern>>,
    /// The headers that it may be sent in, beside the usual ones.
    #[serde(deserialize_with = "by_variable")]
    pub headers: BTreeMap<String, Vec<Header>>,
    /// The query keys that it may be sent in.
    #[serde(deserialize_with = "by_variable")]
    pub query: BTreeMap<String, Vec<String>>,
}

/// A header's name, in lower case.
#[derive(Clone, Debug)]
pub struct Header(String);

/// The list files that have been read. Profiles that name one file share one copy.
#[derive(Debug, Default)]
pub struct ListFiles(Mutex<HashMap<PathBuf, (FileWatch, Arc<Blocklist>)>>);

impl Egress {
    /// Whether it has a rule about hosts, which only the proxy can apply.
    pub fn has_rules(&self) -> bool {
        self.allow.is_some()
            || self.allow_private.is_some()
            || !(self.block.is_empty() && self.block_files.is_empty() && self.hosts.is_empty())
    }

    /// What the defaults block stays blocked.
    pub(crate) fn or(self, defaults: Self) -> Self {
        fn both<T>(own: BTreeMap<String, T>, defaults: BTreeMap<String, T>) -> BTreeMap<String, T> {
            defaults.into_iter().chain(own).collect()
        }
        Self {
            placeholders: self.placeholders.or(defaults.placeholders),
            allow: self.allow.or(defaults.allow),
            allow_private: self.allow_private.or(defaults.allow_private),
            block: [self.block, defaults.block].concat(),
            block_files: [self.block_files, defaults.block_files].concat(),
            hosts: both(self.hosts, defaults.hosts),
            headers: both(self.headers, defaults.headers),
            query: both(self.query, defaults.query),
        }
    }
}

impl Header {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_lowercase();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let is_valid =
            !name.is_empty() && name.bytes().all(is_plain) && !STRUCTURAL.contains(&&*name);
        let expected = "a key cannot go in this header\nhint: write a name such as x-service-token";
        is_valid.then_some(Self(name)).ok_or(expected)
    }
}

impl ListFiles {
    /// The rules in one of `block_files`, and a watch on it.
    ///
    /// # Errors
    ///
    /// If it is missing, or has a line that is no rule.
    pub fn read(
        &self,
        home: &Home,
        named: &Path,
    ) -> Result<(Arc<Blocklist>, Box<dyn Watch>), StoreError> {
        let path = home.resolve(named)?;
        let watch = Box::new(FileWatch::new(path.clone()));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, list)) = known.get(&path).filter(|(watch, _)| watch.is_current()) {
            return Ok((list.clone(), watch));
        }
        let own = FileWatch::new(path.clone());
        let name = named.file_name().unwrap_or_default().to_string_lossy();
        let list =
            Blocklist::parse(name, files::read(&path)?.as_str()).map_err(|(line, why)| {
                StoreError::Syntax { path: path.clone(), line, column: 1, problem: why.to_string() }
            })?;
        Ok((known.entry(path).insert_entry((own, list.into())).get().1.clone(), watch))
    }
}

/// An item of a list, so that an error has its place.
struct Parsed<T>(T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(D::Error::custom)
    }
}

fn unwrapped<T>(items: Vec<Parsed<T>>) -> Vec<T> {
    items.into_iter().map(|Parsed(item)| item).collect()
}

fn allow<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<HostPattern>>, D::Error> {
    Vec::deserialize(from).map(unwrapped).map(Some)
}

fn block<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Arc<Blocklist>>, D::Error> {
    let mut list = Blocklist::new("`block` of [egress]");
    Vec::<String>::deserialize(from)?
        .iter()
        .try_for_each(|rule| list.add(rule))
        .map_err(D::Error::custom)?;
    Ok(Vec::from_iter((!list.is_empty()).then(|| list.into())))
}

fn private<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Private>, D::Error> {
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = Private;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("true, false, or a list such as [\"10.0.0.0/8\"]")
        }

        fn visit_bool<E>(self, all: bool) -> Result<Private, E> {
            Ok(if all { Private::All } else { Private::default() })
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Private, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list)).map(unwrapped).map(Private::Only)
        }
    }

    from.deserialize_any(Either).map(Some)
}

fn by_variable<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<BTreeMap<String, Vec<T>>, D::Error> {
    let lists: BTreeMap<String, Vec<Parsed<T>>> = table(from)?;
    if lists
        .keys()
        .any(|name| !is_variable_name(name) || name.contains('.') || process_env::is_global(name))
    {
        let expected = "each key here is a variable\nhint: write API_KEY = [\"...\"]";
        return Err(D::Error::custom(expected));
    }
    Ok(lists.into_iter().map(|(name, list)| (name, unwrapped(list))).collect())
}
