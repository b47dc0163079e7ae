//! `keyfold.toml` and `profile.toml`: the operator's files.

use std::{fmt, marker::PhantomData, num::NonZeroU32, path::Path};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, MapAccess, Visitor, value::MapAccessDeserializer},
};
use wildmatch::WildMatch;

use crate::{Access, StoreError, error::nearest, files};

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
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Audit {
    rotate_kib: Option<NonZeroU32>,
}

impl Settings {
    /// The size at which an audit log is closed and a new one begun.
    pub fn audit_rotate_bytes(&self) -> u64 {
        1024 * self.audit.rotate_kib.map_or(16 << 10, |kib| kib.get().into())
    }
}

/// `profile.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    public: Option<Vec<Glob>>,
    secret: Option<Vec<Glob>>,
    pass_env: Option<Vec<Glob>>,
}

impl Policy {
    /// Variables that are not masked.
    pub fn public(&self) -> &[Glob] {
        self.public.as_deref().unwrap_or_default()
    }

    /// Variables that are masked whatever they look like. This overrules `public`.
    pub fn secret(&self) -> &[Glob] {
        self.secret.as_deref().unwrap_or_default()
    }

    /// Variables of keyfold's own environment that a child gets too.
    pub fn pass_env(&self) -> &[Glob] {
        self.pass_env.as_deref().unwrap_or_default()
    }

    pub(crate) fn or(self, defaults: &Self) -> Self {
        Self {
            public: self.public.or_else(|| defaults.public.clone()),
            secret: self.secret.or_else(|| defaults.secret.clone()),
            pass_env: self.pass_env.or_else(|| defaults.pass_env.clone()),
        }
    }
}

/// A variable's name, in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(WildMatch);

impl Glob {
    /// Whether any of `globs` fits `name`.
    pub fn any(globs: &[Self], name: &str) -> bool {
        globs.iter().any(|glob| glob.0.matches(name))
    }
}

impl TryFrom<String> for Glob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Refusing the rest catches `"A, B"` and `"A=1"`, which would silently match nothing.
        let text = text.trim();
        let valid = keyfold_core::dotenv::is_variable_name(&text.replace(['*', '?'], "_"));
        let expected = "expected one variable's name, in which `*` and `?` are wildcards";
        valid.then(|| Self(WildMatch::new(text))).ok_or(expected)
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.to_string()
    }
}

/// Reads a struct from a table only. A derived one would also take a list, as its fields in order.
fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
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

/// The settings in the file at `path`; the defaults if there is none.
pub(crate) fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T, StoreError> {
    files::read_text(path, Access::Owner)?
        .map_or_else(|| Ok(T::default()), |text| parse(&text, path))
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, StoreError> {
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
    } else if message.starts_with("invalid type") || message.starts_with("invalid value") {
        let expected = match expected {
            "a sequence" => "a list, such as [\"NAME\"]",
            "a nonzero u32" => "a whole number above zero",
            other => other,
        };
        format!("this is the wrong kind of value\nhint: write {expected}")
    } else {
        format!("{message}\nhint: this file is TOML, as in public = [\"BASE_URL\"]")
    }
}
