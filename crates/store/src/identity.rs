//! A profile's random id. What belongs to the id is not inherited by a new profile of the same name.

use std::{fmt, path::Path, str::FromStr};

use keyfold_core::ProfileName;
use serde::{Deserialize, Serialize};

use crate::{Change, Document, Profiles, StoreError, seal};

const VERSION: u32 = 1;

/// 128 random bits, written as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct RandomId(u128);

#[derive(Deserialize, Serialize)]
struct IdFile {
    version: u32,
    id: RandomId,
}

impl RandomId {
    /// A new one.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn new() -> Result<Self, StoreError> {
        seal::random().map(|bytes| Self(u128::from_ne_bytes(bytes)))
    }

    pub(crate) fn to_file(self, path: &Path) -> Result<Vec<u8>, StoreError> {
        crate::files::json(path, &IdFile { version: VERSION, id: self })
    }
}

impl FromStr for RandomId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u128::from_str_radix(text, 16)
            .ok()
            .filter(|_| is_valid)
            .map(Self)
            .ok_or("expected 32 hex digits")
    }
}

impl fmt::Display for RandomId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

crate::text_conversions!(RandomId);

impl Profiles {
    /// A profile's id, if it has needed one yet.
    ///
    /// # Errors
    ///
    /// If there is no such profile, or the file is damaged or newer.
    pub fn id(&self, name: &ProfileName) -> Result<Option<RandomId>, StoreError> {
        let remedy = "restore it, or delete it to give up the profile's tokens and workspace";
        let text = self.store().read(name, Document::Id)?;
        text.map(|text| Ok(text.versioned::<IdFile>(VERSION, remedy)?.id)).transpose()
    }

    /// A profile's id, which is made on first need.
    ///
    /// # Errors
    ///
    /// As [`id`](Self::id), and if it cannot be written.
    pub fn identify(&self, name: &ProfileName) -> Result<RandomId, StoreError> {
        if let Some(id) = self.id(name)? {
            return Ok(id);
        }
        let mut transaction = self.store().begin(name)?;
        match self.id(name)? {
            Some(id) => Ok(id),
            None => {
                RandomId::new().and_then(|id| transaction.commit(&[Change::Id(id)]).map(|()| id))
            }
        }
    }
}
