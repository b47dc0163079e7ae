//! The one place that reads the process environment. Nothing writes it.
#![expect(clippy::disallowed_methods, reason = "this module is the sanctioned reader")]

use std::ffi::OsString;

use crate::Secret;

/// Variables that describe the machine and the terminal rather than a tenant. They are readable
/// in every scope and reach every child.
pub const GLOBAL_NAMES: &[&str] = &[
    "COLORTERM",
    "HOME",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
    "LOGNAME",
    "NO_COLOR",
    "PATH",
    "PWD",
    "PYTHONPATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
];

/// Whether `name` is one of [`GLOBAL_NAMES`].
pub fn is_global(name: &str) -> bool {
    GLOBAL_NAMES.contains(&name)
}

/// A variable of this process, whatever the scope. For keyfold's own settings.
pub fn var(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

/// A variable of this process, if it has a global name.
pub fn global(name: &str) -> Option<OsString> {
    is_global(name).then(|| var(name)).flatten()
}

/// Every variable of this process.
pub fn vars() -> impl Iterator<Item = (OsString, Secret)> {
    std::env::vars_os().map(|(name, value)| (name, value.into_encoded_bytes().into()))
}
