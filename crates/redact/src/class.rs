//! Sets of bytes.

/// A set of bytes, one lookup to test.
pub(crate) struct Class([bool; 256]);

impl Class {
    const EMPTY: Self = Self([false; 256]);

    const fn range(mut self, first: u8, last: u8) -> Self {
        let mut byte = first as usize;
        while byte <= last as usize {
            self.0[byte] = true;
            byte += 1;
        }
        self
    }

    const fn set(mut self, bytes: &[u8], member: bool) -> Self {
        let mut i = 0;
        while i < bytes.len() {
            self.0[bytes[i] as usize] = member;
            i += 1;
        }
        self
    }

    const fn digits() -> Self {
        Self::EMPTY.range(b'0', b'9')
    }

    /// Letters, digits and `extra`.
    pub(crate) const fn alnum_and(extra: &[u8]) -> Self {
        Self::digits().range(b'a', b'z').range(b'A', b'Z').set(extra, true)
    }

    /// Every byte above the space, less `except`.
    pub(crate) const fn visible_but(except: &[u8]) -> Self {
        Self::EMPTY.range(b'!', 0xff).set(except, false)
    }

    /// Exactly these bytes.
    pub(crate) const fn of(bytes: &[u8]) -> Self {
        Self::EMPTY.set(bytes, true)
    }

    pub(crate) const fn with(self, bytes: &[u8]) -> Self {
        self.set(bytes, true)
    }

    #[inline]
    pub(crate) const fn has(&self, byte: u8) -> bool {
        self.0[byte as usize]
    }

    pub(crate) fn all(&self, bytes: &[u8]) -> bool {
        self.run(bytes) == bytes.len()
    }

    #[inline]
    pub(crate) fn any(&self, bytes: &[u8]) -> bool {
        bytes.iter().fold(false, |any, &b| any | self.has(b))
    }

    /// How many members `bytes` starts with.
    #[inline]
    pub(crate) fn run(&self, bytes: &[u8]) -> usize {
        let outside = |word: &[u8; 8]| !word.iter().fold(true, |all, &b| all & self.has(b));
        let (words, _) = bytes.as_chunks();
        let whole = 8 * words.iter().position(outside).unwrap_or(words.len());
        whole + bytes[whole..].iter().take_while(|&&b| self.has(b)).count()
    }

    /// The members that `bytes` ends with, at most `limit` of them.
    #[inline]
    pub(crate) fn suffix<'a>(&self, bytes: &'a [u8], limit: usize) -> &'a [u8] {
        let len = bytes.iter().rev().take(limit).take_while(|&&b| self.has(b)).count();
        &bytes[bytes.len() - len..]
    }
}

pub(crate) static DIGIT: Class = Class::digits();
pub(crate) static HEX: Class = Class::digits().range(b'a', b'f').range(b'A', b'F');
pub(crate) static HEX_DASH: Class =
    Class::digits().range(b'a', b'f').range(b'A', b'F').set(b"-", true);
pub(crate) static LOWER: Class = Class::digits().range(b'a', b'z');
pub(crate) static UPPER: Class = Class::digits().range(b'A', b'Z');
pub(crate) static UPPER_NAME: Class = Class::digits().range(b'A', b'Z').set(b"_", true);
pub(crate) static ALNUM: Class = Class::alnum_and(b"");
pub(crate) static WORD: Class = Class::alnum_and(b"_");
pub(crate) static URL64: Class = Class::alnum_and(b"_-");
pub(crate) static BASE64: Class = Class::alnum_and(b"+/=");
/// Both base64 alphabets, with padding.
pub(crate) static ANY64: Class = Class::alnum_and(b"+/=_-");
/// The characters of a variable's, field's or header's name.
pub(crate) static NAME: Class = Class::alnum_and(b"_-.");
pub(crate) static BLANK: Class = Class::of(b" \t");

/// Whether a word can start after `before`: it ends with punctuation, or with a written-out escape
/// such as `\n`, `%20`, `\u003d` or `[1m`.
pub(crate) fn ends_word(before: &[u8], word: &Class) -> bool {
    match before {
        [] => true,
        [.., last] if !word.has(*last) => true,
        [.., b'\\', b'n' | b'r' | b't' | b'0'] => true,
        [.., b'%', a, b] | [.., b'\\', b'x', a, b] | [.., b'\\', b'u', b'0', b'0', a, b] => {
            HEX.has(*a) && HEX.has(*b)
        }
        [.., b'[', a, b'm'] => DIGIT.has(*a),
        [.., b'[', a, b, b'm']
        | [.., b'[', _, b';', a, b, b'm']
        | [.., b'[', _, _, b';', a, b, b'm'] => DIGIT.has(*a) && DIGIT.has(*b),
        _ => false,
    }
}

/// Whether `word` is one of the space-separated `words`, in any letter case.
pub(crate) fn is_among(word: &[u8], words: &str) -> bool {
    word.len() <= 16
        && words.as_bytes().split(|&b| b == b' ').any(|one| one.eq_ignore_ascii_case(word))
}
