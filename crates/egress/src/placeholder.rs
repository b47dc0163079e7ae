//! What a command holds in place of a key.

use std::ops::Range;

use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::hex;

/// How many hex digits tell one placeholder from another.
const CORE: usize = 12;
/// For a person who finds one in a log.
const MARK: &str = "keyfold";
const MAX_LEN: usize = 4096;

/// Text with a key's prefix, length and outline, and nothing else of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder {
    text: String,
    /// The part that depends on the seed alone, and so outlasts a rotation to a key of another shape.
    core: Range<usize>,
}

impl Placeholder {
    /// The one for `seed`, in the shape of `like`.
    pub fn new(seed: &str, like: &[u8]) -> Self {
        let like = like.trim_ascii();
        let (prefix, body) = like[..like.len().min(MAX_LEN)].split_at(prefix(like));
        let block =
            |index: u8| hex(&Sha256::new().chain_update([index]).chain_update(seed).finalize());
        let is_hex = body.iter().all(|byte| byte.is_ascii_hexdigit() || b"-.:".contains(byte));
        // SDKs split keys at these.
        let is_kept = |byte: &u8| matches!(byte, b'.' | b':') || (is_hex && *byte == b'-');
        let longest = body.split(is_kept).map(<[u8]>::len).max().unwrap_or(0);
        let body = if longest < CORE { &[b'x'; MARK.len() + CORE][..] } else { body };

        let filler = (1..).flat_map(|index| block(index).into_bytes());
        let fill = |(byte, filler): (&u8, u8)| if is_kept(byte) { *byte } else { filler };
        let mut own: Vec<_> = body.iter().zip(filler).map(fill).collect();
        let stretch =
            own.split_mut(is_kept).max_by_key(|stretch| stretch.len()).unwrap_or_default();
        let (start, end) = stretch.split_at_mut(stretch.len() - CORE);
        let core = &block(0)[..CORE];
        end.copy_from_slice(core.as_bytes());
        if let Some(start) = start.get_mut(..MARK.len()).filter(|_| !is_hex || longest < CORE) {
            start.copy_from_slice(MARK.as_bytes());
        }
        let text = String::from_utf8_lossy(&[prefix, &own].concat()).into_owned();
        let at = text.find(core).expect("it was just put there");
        Self { text, core: at..at + CORE }
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where it is in `text`, in this shape or an earlier one.
    pub(crate) fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        if let Some(start) = text.len().checked_sub(self.text.len())
            && &text[start..] == self.text.as_bytes()
        {
            return Some(start..text.len());
        }
        let core = memmem::find(text, self.text[self.core.clone()].as_bytes())?;
        let start = core.checked_sub(self.core.start);
        if let Some(start) = start.filter(|&start| text[start..].starts_with(self.text.as_bytes()))
        {
            return Some(start..start + self.text.len());
        }
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        let before = text[..core].iter().rev().take_while(is_part).count();
        Some(core - before..core + text[core..].iter().take_while(is_part).count())
    }
}

/// A known vendor's, or a short word such as `acme_` before what is long enough to be a key by itself.
fn prefix(key: &[u8]) -> usize {
    let word = key.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    let is_generated =
        key.len() >= 24 && key.iter().filter(|byte| byte.is_ascii_digit()).count() > 1;
    let is_tag = (2..=5).contains(&word) && matches!(key.get(word), Some(b'_' | b'-'));
    match keyfold_redact::vendor_prefix(key) {
        0 if is_tag && is_generated => word + 1,
        known => known,
    }
}
