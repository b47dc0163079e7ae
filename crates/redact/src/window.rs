//! The recent input, as it came and with colour codes and invisible characters taken out.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};

const ESC: u8 = 0x1b;
/// A run of colour codes and invisible characters counts as text past this length, which keeps the
/// window bounded.
pub(crate) const MAX_GAP: usize = 96;

/// Matchers read `text`; output is copied from `raw`.
#[derive(Default)]
pub(crate) struct Window {
    pub(crate) raw: Vec<u8>,
    pub(crate) text: Vec<u8>,
    gaps: Vec<Gap>,
    /// How much of `raw` has been read into `text`. The rest is an unfinished code or character.
    read: usize,
}

/// Bytes of `raw` that are not in `text`.
#[derive(Clone, Copy)]
struct Gap {
    /// The position in `text` that they come before.
    at: usize,
    /// The length of this gap and all earlier ones.
    total: usize,
}

enum Noise {
    No,
    Unfinished,
    Of(usize),
}

impl Window {
    pub(crate) fn push(&mut self, input: &[u8], at_end: bool) {
        self.raw.extend_from_slice(input);
        self.text.reserve(self.raw.len() - self.read);
        dispatch!(Level::new(), simd => self.strip(simd, at_end));
    }

    #[inline(always)]
    fn strip<S: Simd>(&mut self, simd: S, at_end: bool) {
        let mut base = self.read;
        while base < self.raw.len() {
            let mut suspects = with_block::<65, _>(
                &self.raw,
                base,
                #[inline(always)]
                |block| suspects(simd, block),
            );
            while suspects != 0 {
                let at = base + suspects.trailing_zeros() as usize;
                suspects &= suspects - 1;
                match noise(&self.raw[at..]) {
                    Noise::Of(len) => self.skip(at, len),
                    Noise::Unfinished if !at_end => return self.keep_until(at),
                    _ => {}
                }
            }
            base += 64;
        }
        self.keep_until(self.raw.len());
    }

    #[inline]
    fn keep_until(&mut self, end: usize) {
        self.text.extend_from_slice(&self.raw[self.read..end]);
        self.read = end;
    }

    #[inline]
    fn skip(&mut self, at: usize, len: usize) {
        self.keep_until(at);
        let here = self.text.len();
        let before = |gaps: &[Gap]| gaps.last().map_or(0, |gap| gap.total);
        match self.gaps.split_last_mut() {
            Some((last, earlier)) if last.at == here => {
                if last.total - before(earlier) + len > MAX_GAP {
                    return;
                }
                last.total += len;
            }
            _ => self.gaps.push(Gap { at: here, total: before(&self.gaps) + len }),
        }
        self.read += len;
    }

    /// Where in `raw` the text before `position` ends.
    pub(crate) fn raw_end(&self, position: usize) -> usize {
        position + self.skipped(self.gaps.partition_point(|gap| gap.at < position))
    }

    /// Where in `raw` the text from `position` on starts.
    pub(crate) fn raw_start(&self, position: usize) -> usize {
        position + self.skipped(self.gaps.partition_point(|gap| gap.at <= position))
    }

    fn skipped(&self, gaps: usize) -> usize {
        self.gaps[..gaps].last().map_or(0, |gap| gap.total)
    }

    /// The positions in `text` where something was taken out.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = usize> {
        self.gaps.iter().map(|gap| gap.at)
    }

    /// Forgets the text before `position`, and returns how much of `raw` went with it.
    pub(crate) fn trim(&mut self, position: usize) -> usize {
        let raw = self.raw_end(position);
        self.raw.drain(..raw);
        self.text.drain(..position);
        self.read -= raw;
        self.gaps.drain(..self.gaps.partition_point(|gap| gap.at < position));
        for gap in &mut self.gaps {
            gap.at -= position;
            gap.total -= raw - position;
        }
        raw
    }
}

/// Calls `work` on the `N` bytes at `start`, with zeros in place of those past the end.
#[inline(always)]
pub(crate) fn with_block<const N: usize, T>(
    bytes: &[u8],
    start: usize,
    work: impl FnOnce(&[u8; N]) -> T,
) -> T {
    let rest = bytes.get(start..).unwrap_or_default();
    let mut padded;
    work(match rest.first_chunk() {
        Some(block) => block,
        None => {
            padded = [0; N];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        }
    })
}

/// The bytes of a block that may start a colour code or an invisible character.
#[inline(always)]
fn suspects<S: Simd>(simd: S, block: &[u8; 65]) -> u64 {
    let bytes = u8x64::from_slice(simd, &block[..64]);
    let escapes = bytes.simd_eq(ESC);
    if !(escapes | bytes.simd_ge(0xc2)).any_true() {
        return 0;
    }
    // A zero may be the padding after an unfinished character.
    let next = u8x64::from_slice(simd, &block[1..]);
    let pair = bytes.simd_eq(0xc2) & next.simd_eq(0xad)
        | bytes.simd_eq(0xe2) & (next & 0xfe).simd_eq(0x80)
        | bytes.simd_eq(0xef) & (next & 0xfc).simd_eq(0xb8)
        | bytes.simd_eq(0xf3) & next.simd_eq(0xa0)
        | bytes.simd_ge(0xc2) & next.simd_eq(0);
    (escapes | pair).to_bitmask()
}

#[inline]
fn noise(bytes: &[u8]) -> Noise {
    match bytes {
        [ESC, b'[', rest @ ..] => {
            let parameters = rest.iter().take(MAX_GAP - 3).take_while(|b| matches!(b, 0x30..=0x3f));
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
