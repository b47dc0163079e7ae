//! Recognises colour codes and invisible characters.

use fearless_simd::{Simd, prelude::*, u8x64};

use crate::{block::look_up, squeeze::REACH};

const ESC: u8 = 0x1b;
/// No code is longer than a block.
const MAX_PARAMETERS: usize = 61;

pub(crate) enum Noise {
    No,
    Unfinished,
    Of(usize),
}

/// Whether a block is ASCII with no escape character.
#[inline(always)]
pub(crate) fn is_plain<S: Simd>(simd: S, block: &[u8; REACH]) -> bool {
    (u8x64::from_slice(simd, &block[..64]) ^ ESC).cast_signed().simd_gt(0).all_true()
}

/// The bytes of a block that may start a colour code or an invisible character.
#[inline(always)]
pub(crate) fn suspects<S: Simd>(simd: S, block: &[u8; REACH]) -> u64 {
    // A bit each for ESC, C2 A_, E2 8_, EF B_ and F3 A_. Any of them may be followed by padding.
    const LOW: [u8; 16] = [0, 0, 2 | 4, 16, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 8];
    const HIGH: [u8; 16] = [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 4 | 8, 16];
    const NEXT: [u8; 16] = [31, 1, 1, 1, 1, 1, 1, 1, 1 | 4, 1, 1 | 2 | 16, 1 | 8, 1, 1, 1, 1];
    let (bytes, next) =
        (u8x64::from_slice(simd, &block[..64]), u8x64::from_slice(simd, &block[1..65]));
    let found = look_up(LOW, bytes & 15) & look_up(HIGH, bytes >> 4) & look_up(NEXT, next >> 4);
    found.cast_signed().simd_gt(0).to_bitmask()
}

/// The bytes of a block that are certainly part of a colour code.
#[inline(always)]
pub(crate) fn codes<S: Simd>(simd: S, block: &[u8; REACH]) -> u64 {
    let (bytes, next) =
        (u8x64::from_slice(simd, &block[..64]), u8x64::from_slice(simd, &block[1..65]));
    let openers = (bytes.simd_eq(ESC) & next.simd_eq(b'[')).to_bitmask();
    let parameters = (bytes & 0xf0).simd_eq(0x30).to_bitmask();
    let finals = (bytes + 1).cast_signed().simd_gt(0x40).to_bitmask();
    // Adding the bit after `ESC [` to those of the parameters carries it to the code's last byte.
    let ends = (openers << 2).wrapping_add(parameters) & !parameters;
    let closed = openers & u64::MAX.unbounded_shr(ends.leading_zeros());
    if ends & !finals == 0 { (ends << 1).wrapping_sub(closed) } else { 0 }
}

/// The letters and digits of a block.
#[inline(always)]
pub(crate) fn alnum<S: Simd>(simd: S, block: &[u8; REACH]) -> u64 {
    let bytes = u8x64::from_slice(simd, &block[..64]);
    // Each sum moves a range to the top of the signed bytes.
    let letters = ((bytes | 0x20) + (0x7f - b'z')).cast_signed().simd_gt(0x7f - 26);
    (letters | (bytes + (0x7f - b'9')).cast_signed().simd_gt(0x7f - 10)).to_bitmask()
}

/// What `bytes` starts with.
#[inline]
pub(crate) fn noise(bytes: &[u8]) -> Noise {
    match bytes {
        [ESC, b'[', rest @ ..] => {
            let parameters =
                rest.iter().take(MAX_PARAMETERS).take_while(|b| matches!(b, 0x30..=0x3f));
            let len = parameters.count();
            match rest.get(len) {
                Some(0x40..=0x7e) => Noise::Of(len + 3),
                Some(_) => Noise::No,
                None => Noise::Unfinished,
            }
        }
        [ESC, b'(', b'B', ..] => Noise::Of(3),
        // The soft hyphen.
        [0xc2, 0xad, ..] => Noise::Of(2),
        // Zero-width characters, direction marks and invisible operators.
        [0xe2, 0x80, 0x8b..=0x8f | 0xaa..=0xae, ..] | [0xe2, 0x81, 0xa0..=0xa9, ..] => Noise::Of(3),
        // Variation selectors and the byte-order mark.
        [0xef, 0xb8, 0x80..=0x8f, ..] | [0xef, 0xbb, 0xbf, ..] => Noise::Of(3),
        // Tag characters.
        [0xf3, 0xa0, 0x80 | 0x81, 0x80..=0xbf, ..] => Noise::Of(4),
        [ESC | 0xc2 | 0xe2 | 0xef | 0xf3]
        | [ESC, b'(']
        | [0xe2, 0x80 | 0x81]
        | [0xef, 0xb8 | 0xbb]
        | [0xf3, 0xa0]
        | [0xf3, 0xa0, 0x80 | 0x81] => Noise::Unfinished,
        _ => Noise::No,
    }
}

/// `bytes` without colour codes and invisible characters.
pub(crate) fn visible(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        while let Noise::Of(len) = noise(rest) {
            rest = &rest[len..];
        }
        rest.split_off_first().copied()
    })
}
