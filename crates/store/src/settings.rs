//! `keyfold.toml`, and how the operator's TOML files are read.

use std::{collections::BTreeMap, fmt, marker::PhantomData, num::NonZeroU32, path::PathBuf};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{
    DatabaseSettings, GatewaySettings, Limits, Policy, SandboxSettings, StoreError, Text,
    VaultSettings, error::nearest, limits,
};

/// `keyfold.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The policy of a profile, for each key that its own `profile.toml` leaves out.
    #[serde(deserialize_with = "table")]
    pub profile_defaults: Policy,
    #[serde(deserialize_with = "table")]
    audit: Audit,
    /// The external scanner.
    #[serde(deserialize_with = "table")]
    pub scanner: ScannerSettings,
    workspaces: Option<PathBuf>,
    /// What holds for every local sandbox.
    #[serde(deserialize_with = "table")]
    pub sandbox: SandboxSettings,
    /// The gateway.
    #[serde(deserialize_with = "table")]
    pub gateway: GatewaySettings,
    #[serde(deserialize_with = "table")]
    limits: limits::Table,
    /// How the database is used, if there is one.
    #[serde(deserialize_with = "table")]
    pub database: DatabaseSettings,
    /// Where `ref+vault://` leads.
    #[serde(deserialize_with = "table")]
    pub vault: VaultSettings,
}

/// `[scanner]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScannerSettings {
    /// Whether it is used, if there is one.
    pub enabled: bool,
    /// The program, in place of the one that `scanner install` puts in the home.
    pub program: Option<PathBuf>,
    /// How many seconds it has.
    pub timeout_s: NonZeroU32,
    /// Whether a command may run unscanned when the scanner fails.
    pub fail_open: bool,
}

impl Default for ScannerSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            program: None,
            timeout_s: NonZeroU32::new(5).expect("it is not zero"),
            fail_open: true,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Audit {
    rotate_kib: Option<NonZeroU32>,
}

impl Settings {
    /// The limits of all profiles together.
    pub fn limits(&self) -> Limits {
        self.limits.for_all()
    }

    /// The folder of the workspaces, as it was written.
    pub fn workspaces(&self) -> &std::path::Path {
        self.workspaces.as_deref().unwrap_or("~/.local/state/keyfold/work".as_ref())
    }

    /// The size at which an audit log is closed and a new one begun.
    pub fn audit_rotate_bytes(&self) -> u64 {
        1024 * self.audit.rotate_kib.map_or(16 << 10, |kib| kib.get().into())
    }
}

/// Reads a struct from a table only. A derived one would also take a list, as its fields in order.
pub(crate) fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    struct Table<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Table<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a table, under a heading in single brackets")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map))
        }
    }

    deserializer.deserialize_map(Table(PhantomData))
}

pub(crate) fn some_table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    table(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Table<T>(#[serde(deserialize_with = "table")] T);

/// Reads tables in a list, as `[[files]]` are.
pub(crate) fn list_of_tables<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Table<T>>::deserialize(deserializer)?.into_iter().map(|Table(value)| value).collect())
}

/// Reads tables under names, as `[pools.NAME]` are.
pub(crate) fn tables<'de, D, K, T>(deserializer: D) -> Result<BTreeMap<K, T>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord,
    T: Deserialize<'de>,
{
    let tables: BTreeMap<K, Table<T>> = table(deserializer)?;
    Ok(tables.into_iter().map(|(name, Table(value))| (name, value)).collect())
}

pub(crate) fn parse<T: DeserializeOwned>(source: &Text) -> Result<T, StoreError> {
    let (text, path) = (source.as_str(), &**source.origin());
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        StoreError::Syntax {
            path: path.into(),
            line: 1 + before.matches('\n').count(),
            column: 1 + before.rsplit('\n').next().unwrap_or_default().chars().count(),
            problem: explain(error.message()),
        }
    })
}

/// Rewrites a deserialiser's message, which may quote a value, into one that does not.
fn explain(message: &str) -> String {
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let key = rest.split('`').next().unwrap_or_default();
        let shown = if key.len() <= 24 { format!(" {key:?}") } else { String::new() };
        let hint = match nearest(key, expected.split('`').skip(1).step_by(2)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("expected {expected}"),
        };
        format!("unknown setting{shown}\nhint: {hint}")
    } else if message.starts_with("unknown variant") {
        format!("this is none of the choices\nhint: expected {expected}")
    } else if message.starts_with("invalid type") || message.starts_with("invalid value") {
        let expected = match expected {
            "a sequence" if message.contains("map") => {
                "a list, or each table under [[double brackets]]"
            }
            "a sequence" => "a list, such as [\"NAME\"]",
            "a nonzero u16" => "a port, from 1 to 65535",
            "a nonzero u32" => "a whole number above zero",
            other => other,
        };
        format!("this is the wrong kind of value\nhint: write {expected}")
    } else if message.starts_with("invalid socket address") {
        "this is no address\nhint: write an IP address and a port, such as \"127.0.0.1:8787\""
            .into()
    } else if message.contains("\nhint: ") {
        message.into()
    } else {
        format!("{message}\nhint: this file is TOML, as in public = [\"BASE_URL\"]")
    }
}
