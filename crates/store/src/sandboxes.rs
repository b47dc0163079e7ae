//! `[sandboxes.NAME]` of a policy, and `[sandbox]` of `keyfold.toml`.

use std::{
    num::NonZeroU32,
    path::{Component, PathBuf},
};

use serde::{Deserialize, Deserializer, de::Error};

/// Where commands run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sandbox {
    /// Its kind.
    pub kind: Kind,
    /// Whether commands can reach the network.
    pub network: bool,
    /// More of the host's paths that commands can read.
    #[serde(deserialize_with = "absolute")]
    pub read: Vec<PathBuf>,
}

/// A kind of sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// On this machine, in namespaces.
    #[default]
    Local,
}

impl Sandbox {
    /// The name of running with none.
    pub const NONE: &str = "none";
    /// The name of the one that needs no table.
    pub const LOCAL: &str = "local";
}

/// `[sandbox]`: what holds for every local sandbox.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// The user and group of commands when keyfold runs as root.
    pub uid: NonZeroU32,
    /// Cgroups that the gateway may make its own in.
    #[serde(deserialize_with = "absolute")]
    pub cgroups: Vec<PathBuf>,
    /// How many MiB of the workspaces' file system must stay free.
    pub free_mib: u32,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            uid: NonZeroU32::new(65_534).expect("it is not zero"),
            cgroups: Vec::new(),
            free_mib: 1024,
        }
    }
}

fn absolute<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(from)?;
    let is_plain = |path: &PathBuf| {
        path.is_absolute()
            && path.parent().is_some()
            && path.components().all(|part| part != Component::ParentDir)
    };
    let expected =
        "this path cannot be used\nhint: write one such as /opt/tools, with no `~` or `..`";
    paths.iter().all(is_plain).then_some(paths).ok_or_else(|| D::Error::custom(expected))
}
