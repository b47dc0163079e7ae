//! A file's text, with the bytes that it was read from.

use std::{fmt, ops::Range, path::Path, sync::Arc};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use keyfold_core::dotenv::{self, MAX_BYTES};
use serde::{Deserialize, de::DeserializeOwned};
use zeroize::Zeroizing;

use crate::StoreError;

/// Text in UTF-8, or UTF-16 with a byte-order mark. It may hold secrets.
#[derive(Clone)]
pub struct Text {
    origin: Arc<Path>,
    bytes: Zeroizing<Vec<u8>>,
    text: Zeroizing<String>,
}

impl Text {
    /// Decodes `bytes`. Errors about them will name `origin`.
    ///
    /// # Errors
    ///
    /// If they are over 4 MiB, or not text outside a comment.
    pub fn new(origin: &Path, bytes: Zeroizing<Vec<u8>>) -> Result<Self, StoreError> {
        // A comment saved in some other encoding does no harm.
        Self::decode(origin, bytes, |line| line.trim_start().starts_with('#'))
    }

    /// Decodes the bytes of one value, which has no comments.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn value(origin: &Path, bytes: Zeroizing<Vec<u8>>) -> Result<Self, StoreError> {
        Self::decode(origin, bytes, |_| false)
    }

    fn decode(
        origin: &Path,
        bytes: Zeroizing<Vec<u8>>,
        ignored: fn(&str) -> bool,
    ) -> Result<Self, StoreError> {
        if bytes.len() > MAX_BYTES {
            return Err(StoreError::TooLarge(origin.into()));
        }
        let (text, _, malformed) = UTF_8.decode(&bytes);
        let text = Zeroizing::new(text.into_owned());
        let damaged = |line: &str| line.contains('\u{fffd}') && !ignored(line);
        match malformed.then(|| text.lines().position(damaged)).flatten() {
            Some(index) => Err(StoreError::NotText { path: origin.into(), line: index + 1 }),
            None => Ok(Self { origin: origin.into(), bytes, text }),
        }
    }

    /// No text.
    pub fn empty(origin: &Path) -> Self {
        Self { origin: origin.into(), bytes: Zeroizing::default(), text: Zeroizing::default() }
    }

    /// Where it is from.
    pub fn origin(&self) -> &Arc<Path> {
        &self.origin
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The bytes, as they are stored.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads it as a `.env`.
    ///
    /// # Errors
    ///
    /// If a line is not valid.
    pub fn dotenv(&self) -> Result<Vec<dotenv::Entry>, StoreError> {
        dotenv::parse(&self.text)
            .map_err(|error| StoreError::Dotenv { path: self.origin.to_path_buf(), error })
    }

    /// Reads it as JSON.
    ///
    /// # Errors
    ///
    /// If it is not that of a `T`. The error gives the place and `remedy`, and quotes nothing.
    pub fn json<T: DeserializeOwned>(&self, remedy: &str) -> Result<T, StoreError> {
        serde_json::from_str(&self.text).map_err(|error| StoreError::Syntax {
            path: self.origin.to_path_buf(),
            line: error.line(),
            column: error.column(),
            problem: format!("the file is damaged\nhint: {remedy}"),
        })
    }

    /// Reads it as JSON with a `version` of at most `newest`.
    ///
    /// # Errors
    ///
    /// As [`json`](Self::json), and if it is newer.
    pub fn versioned<T: DeserializeOwned>(
        &self,
        newest: u32,
        remedy: &str,
    ) -> Result<T, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        match self.json(remedy)? {
            Versioned { version } if version > newest => {
                Err(StoreError::NewerFormat { path: self.origin.to_path_buf(), version })
            }
            _ => self.json(remedy),
        }
    }

    /// This text with each range, in order, replaced. Every other byte stays.
    pub(crate) fn spliced(&self, edits: &[(Range<usize>, &str)]) -> Result<Self, StoreError> {
        let (encoding, mark) = Encoding::for_bom(&self.bytes).unwrap_or((UTF_8, 0));
        let added: usize = edits.iter().map(|(_, text)| 2 * text.len()).sum();
        let mut bytes = Zeroizing::new(Vec::with_capacity(self.bytes.len() + added));
        let (mut copied, mut decoded, mut stored) = (0, 0, mark);
        let mut advance = |to: usize| {
            for c in self.text[decoded..to].chars() {
                stored += match c {
                    _ if encoding != UTF_8 => 2 * c.len_utf16(),
                    char::REPLACEMENT_CHARACTER => replaced_len(&self.bytes[stored..]),
                    _ => c.len_utf8(),
                };
            }
            decoded = to;
            stored.min(self.bytes.len())
        };
        for (range, text) in edits {
            bytes.extend_from_slice(&self.bytes[copied..advance(range.start)]);
            copied = advance(range.end);
            if encoding == UTF_8 {
                bytes.extend_from_slice(text.as_bytes());
            } else {
                let order = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
                bytes.extend(text.encode_utf16().flat_map(order));
            }
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        Self::new(&self.origin, bytes)
    }
}

/// How many of `bytes` were decoded as one U+FFFD.
fn replaced_len(bytes: &[u8]) -> usize {
    match bytes[..bytes.len().min(4)].utf8_chunks().next() {
        Some(chunk) if chunk.valid().is_empty() => chunk.invalid().len(),
        _ => char::REPLACEMENT_CHARACTER.len_utf8(),
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").field("origin", &self.origin).finish_non_exhaustive()
    }
}
