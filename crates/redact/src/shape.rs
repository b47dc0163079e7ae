//! Tells words and identifiers from generated text.

use crate::class::{Class, HEX, HEX_DASH};

/// For each letter, those that commonly follow it. These 301 pairs make up 97% of the pairs in the
/// words of source code and its comments, and 45% of random ones.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvxyz",
    "aceilorsuy",
    "acehiklmoprstu",
    "adeilorsu",
    "abcdefgiklmnopqrstuvwxy",
    "adefilorstuy",
    "aehilnorsu",
    "aeimort",
    "abcdefgklmnoprstvxz",
    "aeou",
    "aeisy",
    "adefgilopstuvy",
    "abeimopsu",
    "acdefgiklnopstuv",
    "abcdfgiklmnoprstuvwxy",
    "aehiloprstuy",
    "u",
    "acdefgiklmnoprstuvy",
    "aceghiklmnoprstuwy",
    "acdefhilmoprstuxy",
    "abcdefgilmnprst",
    "aeio",
    "aehinor",
    "aceipty",
    "imnpst",
    "aeo",
];

const COUNTS: u8 = 1;
const ODD: u8 = 2;
/// A lower-case letter and then a capital: odd unless a word starts there.
const HUMP: u8 = 4;

/// The same three bits, each in a byte of its own, so that one sum counts all three.
const LANES: [u32; 8] = [0, 1, 0x100, 0x101, 0x1_0000, 0x1_0001, 0x1_0100, 0x1_0101];

/// What each pair of ASCII characters says about the text that it is in.
static PAIRS: [[u8; 128]; 128] = {
    let mut pairs = [[0; 128]; 128];
    let mut i = 0;
    while i < 128 * 128 {
        pairs[i / 128][i % 128] = pair((i / 128) as u8, (i % 128) as u8);
        i += 1;
    }
    pairs
};

const fn pair(a: u8, b: u8) -> u8 {
    const fn symbol(c: u8) -> bool {
        matches!(c, b'!' | b'@' | b'#' | b'$' | b'%' | b'^' | b'&' | b'*' | b'+' | b'?' | b'~')
    }
    if symbol(a) && b.is_ascii_alphanumeric() {
        return COUNTS | ODD;
    }
    if !a.is_ascii_alphanumeric() || !b.is_ascii_alphanumeric() {
        return 0;
    }
    if a.is_ascii_digit() || b.is_ascii_digit() {
        return if a.is_ascii_digit() == b.is_ascii_digit() { COUNTS } else { COUNTS | ODD };
    }
    if a.is_ascii_lowercase() && b.is_ascii_uppercase() {
        return COUNTS | ODD | HUMP;
    }
    let followers = FOLLOWERS[(a.to_ascii_lowercase() - b'a') as usize].as_bytes();
    let mut i = 0;
    while i < followers.len() {
        if followers[i] == b.to_ascii_lowercase() {
            return COUNTS;
        }
        i += 1;
    }
    COUNTS | ODD
}

/// How text reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    /// Words, numbers and identifiers made of them.
    Words,
    /// Neither: abbreviations, or a short or unlucky generated string.
    Mixed,
    /// Generated.
    Random,
}

/// Judges `text` by its share of unusual pairs of characters: about 70% in random base62, 55% in
/// random letters, and under 15% in identifiers.
pub(crate) fn shape(text: &[u8]) -> Shape {
    let text = &text[..text.len().min(96)];
    if is_hex(text) {
        return Shape::Random;
    }
    let look = |a: u8, b: u8| PAIRS[usize::from(a.min(127))][usize::from(b.min(127))];
    let common_lower = |a: u8, b: u8| b.is_ascii_lowercase() & (look(a, b) == COUNTS);
    let count = |sum: u32, two: &[u8]| sum + LANES[usize::from(look(two[0], two[1]) % 8)];
    let [pairs, mut odd, humps, _] = text.windows(2).fold(0, count).to_le_bytes().map(usize::from);
    if odd * 4 >= pairs && (odd - humps) * 5 < pairs * 2 {
        let starts_word = |w: &[u8]| {
            (look(w[0], w[1]) & HUMP != 0) & common_lower(w[1], w[2]) & common_lower(w[2], w[3])
        };
        odd -= text.windows(4).filter(|w| starts_word(w)).count();
    }
    if odd * 4 < pairs.max(1) {
        Shape::Words
    } else if odd * 5 < pairs * 2 {
        Shape::Mixed
    } else {
        Shape::Random
    }
}

/// Hex has too few letters for its pairs to tell.
fn is_hex(text: &[u8]) -> bool {
    static HEX_LETTER: Class = Class::of(b"abcdefABCDEF");
    let digits = if HEX_DASH.all(text) { text } else { HEX.suffix(text, usize::MAX) };
    digits.len() >= 12
        && digits.iter().any(u8::is_ascii_digit)
        && digits.iter().any(|&b| HEX_LETTER.has(b))
}

pub(crate) fn is_wordy(text: &[u8]) -> bool {
    shape(text) == Shape::Words
}

/// Words, and in a case that an identifier could have. Stricter than `is_wordy`, for short text.
pub(crate) fn is_identifier(text: &[u8]) -> bool {
    let hump = |w: &[u8]| {
        !w[0].is_ascii_uppercase() || (w[1].is_ascii_lowercase() && !w[2].is_ascii_uppercase())
    };
    let cased = |word: &[u8]| {
        let one_case =
            !word.iter().any(u8::is_ascii_lowercase) || !word.iter().any(u8::is_ascii_uppercase);
        one_case || (word.windows(3).all(hump) && !word.iter().any(u8::is_ascii_digit))
    };
    is_wordy(text) && (!text.iter().all(u8::is_ascii_alphanumeric) || cased(text))
}

pub(crate) fn is_random(text: &[u8]) -> bool {
    shape(text) == Shape::Random
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_words() {
        for name in ["buff_head_init", "Ed25519PrivateKey", "getOrSetMaxAge", "us-east-1", "2027"] {
            assert_eq!(shape(name.as_bytes()), Shape::Words, "{name}");
        }
    }

    #[test]
    fn generated_strings_are_hardly_ever_words() {
        let mut rng = fastrand::Rng::with_seed(1);
        let missed = (0..20_000)
            .filter(|_| is_wordy(&(0..16).map(|_| rng.alphanumeric() as u8).collect::<Vec<_>>()))
            .count();
        assert!(missed <= 2, "{missed}");
    }
}
