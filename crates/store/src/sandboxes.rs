//! `[sandboxes.NAME]` of a policy, and `[sandbox]` of `keyfold.toml`.

use std::{
    num::{NonZeroU16, NonZeroU32},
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
    network: Option<bool>,
    /// More of the host's paths that commands can read.
    #[serde(deserialize_with = "absolute")]
    pub read: Vec<PathBuf>,
    /// For Docker: the host's paths that they can write.
    #[serde(deserialize_with = "absolute")]
    pub write: Vec<PathBuf>,
    /// For Docker: the image.
    pub image: Option<String>,
    /// For Docker: whether the image's own files may be changed.
    pub writable_root: bool,
    /// For Docker: the folder of the certificates for its daemon.
    pub tls: Option<PathBuf>,
    /// The Docker daemon, or the SSH server.
    pub host: Option<String>,
    /// The user there.
    pub user: Option<String>,
    /// For how many seconds a container or a connection outlasts its last command.
    pub idle_s: Option<NonZeroU32>,
    /// For SSH: the port.
    pub port: Option<NonZeroU16>,
    /// For SSH: the private key.
    pub identity_file: Option<PathBuf>,
    /// For SSH: the host keys.
    pub known_hosts: Option<PathBuf>,
}

/// A kind of sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// On this machine, in namespaces.
    #[default]
    Local,
    /// In a container.
    Docker,
    /// On an account elsewhere.
    Ssh,
}

impl Sandbox {
    /// The name of running with none.
    pub const NONE: &str = "none";
    /// The name of the one that needs no table.
    pub const LOCAL: &str = "local";

    /// A key that does not apply would be silently without effect, which `network = false` must not be.
    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        let (kind, needed) = match self.kind {
            _ if name == Self::NONE || (name == Self::LOCAL && self.kind != Kind::Local) => {
                return Err(format!(
                    "`{name}` is the name of a built-in sandbox\nhint: give this one another"
                ));
            }
            Kind::Local => ("local", "kind"),
            Kind::Docker => ("docker", "image"),
            Kind::Ssh => ("ssh", "host"),
        };
        let keys = [
            ("kind", true, kind),
            ("network", self.network.is_some(), "local docker"),
            ("read", !self.read.is_empty(), "local docker"),
            ("write", !self.write.is_empty(), "docker"),
            ("image", self.image.is_some(), "docker"),
            ("writable_root", self.writable_root, "docker"),
            ("tls", self.tls.is_some(), "docker"),
            ("host", self.host.is_some(), "docker ssh"),
            ("user", self.user.is_some(), "docker ssh"),
            ("idle_s", self.idle_s.is_some(), "docker ssh"),
            ("port", self.port.is_some(), "ssh"),
            ("identity_file", self.identity_file.is_some(), "ssh"),
            ("known_hosts", self.known_hosts.is_some(), "ssh"),
        ];
        let is_word = |text: &String| {
            !text.is_empty()
                && !text.starts_with('-')
                && !text.contains(|c: char| {
                    c.is_whitespace() || c.is_control() || "'\"`$;&|<>()\\".contains(c)
                })
        };
        match keys.into_iter().find(|(key, is_given, kinds)| if *is_given { !kinds.contains(kind) } else { *key == needed }) {
            Some((key, true, kinds)) => Err(format!("`{key}` does not apply to a {kind} sandbox\nhint: it is for kind = \"{}\"", kinds.replace(' ', "\" or \""))),
            Some((key, ..)) => Err(format!("a {kind} sandbox needs `{key}`\nhint: add it to [sandboxes.{name}]")),
            None if self.kind == Kind::Ssh && self.host.iter().any(|host| host.contains(['@', '/'])) => {
                Err("`host` is only the host\nhint: give `user` and `port` by themselves".into())
            }
            None if [&self.image, &self.user].into_iter().flatten().chain(self.host.iter().filter(|_| self.kind == Kind::Ssh)).all(is_word) => Ok(()),
            None => Err("`image`, `host` or `user` is no name\nhint: write one word, with no quotes or `-` at its start".into()),
        }
    }

    /// Whether commands can reach the network.
    pub fn has_network(&self) -> bool {
        self.network == Some(true)
    }

    /// Whether the operator wrote `network = false`, which also shuts out the egress proxy.
    pub fn is_shut(&self) -> bool {
        self.network == Some(false)
    }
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
