//! Sealing: XChaCha20-Poly1305 under the master key, bound to a profile and a name.

use std::{fmt, io, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use keyfold_core::Secret;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{Fingerprint, StoreError};

pub(crate) const SEALED: &str = "sealed:v1:";
const KEY: &str = "kfmk1_";
const TAG_LEN: usize = 16;

/// A value that only the master key opens, and only for the profile and name that it was sealed for.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Sealed {
    key: Fingerprint,
    nonce: [u8; 24],
    body: Vec<u8>,
}

/// The master key, then any that it replaces while a rotation is under way.
#[derive(Clone, Debug)]
pub(crate) struct Keys(Vec<Key>);

#[derive(Clone)]
struct Key {
    id: Fingerprint,
    bytes: Zeroizing<[u8; 32]>,
}

/// Bytes from the system's generator.
pub(crate) fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| StoreError::Random(io::Error::other(error.to_string())))?;
    Ok(bytes)
}

impl Sealed {
    /// The id of the key that sealed it.
    pub(crate) fn key(&self) -> Fingerprint {
        self.key
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (nonce, body) = rest.split_first_chunk()?;
        let key = Fingerprint::from_bytes(*key);
        (body.len() >= TAG_LEN).then(|| Self { key, nonce: *nonce, body: body.into() })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&self.key.to_bytes()[..], &self.nonce, &self.body].concat()
    }
}

impl FromStr for Sealed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.strip_prefix(SEALED).and_then(|text| BASE64.decode(text).ok());
        bytes.and_then(|bytes| Self::from_bytes(&bytes)).ok_or("expected a sealed value")
    }
}

impl fmt::Display for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SEALED}{}", BASE64.encode(self.to_bytes()))
    }
}

crate::text_conversions!(Sealed);

impl Key {
    fn new(bytes: [u8; 32]) -> Self {
        let bytes = Zeroizing::new(bytes);
        Self { id: Fingerprint::of_bytes(&*bytes), bytes }
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*self.bytes).into())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id)
    }
}

impl Keys {
    /// A new key in front of `older` ones.
    pub(crate) fn generate(older: Option<&Self>) -> Result<Self, StoreError> {
        let older = older.into_iter().flat_map(|keys| keys.0.iter().cloned());
        Ok(Self([Key::new(random()?)].into_iter().chain(older).collect()))
    }

    /// Reads keys with white space between them; `None` if that is not what `text` is.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let key = |word: &str| {
            let bytes = Zeroizing::new(BASE64.decode(word.strip_prefix(KEY)?).ok()?);
            Some(Key::new(bytes.as_slice().try_into().ok()?))
        };
        let keys: Vec<_> = text.split_whitespace().map(key).collect::<Option<_>>()?;
        (!keys.is_empty()).then_some(Self(keys))
    }

    pub(crate) fn to_text(&self) -> Secret {
        let mut text = String::with_capacity(64 * self.0.len());
        for key in &self.0 {
            text.extend([if text.is_empty() { "" } else { " " }, KEY]);
            BASE64.encode_string(key.bytes.as_slice(), &mut text);
        }
        text.push('\n');
        text.into()
    }

    /// The id of the key that seals.
    pub(crate) fn id(&self) -> Fingerprint {
        self.0[0].id
    }

    pub(crate) fn has(&self, id: Fingerprint) -> bool {
        self.0.iter().any(|key| key.id == id)
    }

    pub(crate) fn is_rotating(&self) -> bool {
        self.0.len() > 1
    }

    /// The same keys, sealing with this one.
    pub(crate) fn led_by(&self, id: Fingerprint) -> Self {
        let mut keys = self.clone();
        keys.0.sort_by_key(|key| key.id != id);
        keys
    }

    pub(crate) fn newest(&self) -> Self {
        Self(self.0[..1].into())
    }

    pub(crate) fn seal(
        &self,
        profile: impl AsRef<str>,
        name: &str,
        value: &Secret,
    ) -> Result<Sealed, StoreError> {
        let (key, nonce, aad) = (&self.0[0], random()?, binding(profile, name));
        let payload = Payload { msg: value.expose(), aad: aad.as_bytes() };
        let body = key.cipher().encrypt(&nonce.into(), payload);
        Ok(Sealed { key: key.id, nonce, body: body.expect("a value is far below 256 GiB") })
    }

    /// `None` if it was altered, or sealed with another key or for another profile or name.
    pub(crate) fn open(
        &self,
        profile: impl AsRef<str>,
        name: &str,
        sealed: &Sealed,
    ) -> Option<Secret> {
        let (key, aad) = (self.0.iter().find(|key| key.id == sealed.key)?, binding(profile, name));
        let payload = Payload { msg: &sealed.body, aad: aad.as_bytes() };
        key.cipher().decrypt(&sealed.nonce.into(), payload).ok().map(Secret::from)
    }
}

fn binding(profile: impl AsRef<str>, name: &str) -> String {
    [SEALED, profile.as_ref(), "/", name].concat()
}
