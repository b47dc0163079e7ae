use std::{fmt, str::FromStr};

use keyfold_core::Secret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Stands for a value without holding it: `sha256:` and the first 16 hex digits of its SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// That of `value`, less any white space that was pasted round it.
    pub fn of(value: &Secret) -> Self {
        Self::of_bytes(value.expose().trim_ascii())
    }

    /// That of bytes that need not be secret.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let digest = Sha256::digest(bytes);
        Self(u64::from_be_bytes(std::array::from_fn(|i| digest[i])))
    }

    /// Its first 8 digits.
    pub fn short(self) -> String {
        format!("{:08x}", self.0 >> 32)
    }

    pub(crate) fn to_bytes(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 8]) -> Self {
        Self(u64::from_be_bytes(bytes))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    /// The prefix is optional, and a whole digest will do.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        let valid =
            matches!(digits.len(), 16 | 64) && digits.bytes().all(|b| b.is_ascii_hexdigit());
        let number = valid.then(|| u64::from_str_radix(&digits[..16], 16).ok()).flatten();
        number.map(Self).ok_or("expected a fingerprint: `sha256:` and 16 hex digits")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{:016x}", self.0)
    }
}

crate::text_conversions!(Fingerprint);
