use std::{fmt, sync::Arc};

use secrecy::{ExposeSecret, SecretSlice};
use zeroize::Zeroizing;

/// Bytes that must not be printed. Clones share one buffer, which is zeroed when the last is
/// dropped.
///
/// The only ways in are [`expose`](Self::expose) and [`expose_str`](Self::expose_str). There is no
/// `Display`:
///
/// ```compile_fail,E0277
/// println!("{}", keyfold_core::Secret::from("fake"));
/// ```
///
/// and `Debug` shows nothing:
///
/// ```
/// assert_eq!(format!("{:?}", keyfold_core::Secret::from("fake")), "Secret(..)");
/// ```
#[derive(Clone)]
pub struct Secret(Arc<SecretSlice<u8>>);

impl Secret {
    /// The value.
    pub fn expose(&self) -> &[u8] {
        self.0.expose_secret()
    }

    /// The value, if it is UTF-8. One from a `.env` always is.
    pub fn expose_str(&self) -> Option<&str> {
        std::str::from_utf8(self.expose()).ok()
    }
}

impl From<&[u8]> for Secret {
    fn from(value: &[u8]) -> Self {
        Self(Arc::new(SecretSlice::new(value.into())))
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        value.as_bytes().into()
    }
}

impl From<Vec<u8>> for Secret {
    fn from(value: Vec<u8>) -> Self {
        // Shrinking the vector in place could move it and leave the old bytes behind.
        Zeroizing::new(value).as_slice().into()
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        value.into_bytes().into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
