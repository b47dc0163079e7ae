//! The recent input, as it came and with colour codes and invisible characters taken out.

use fearless_simd::{Level, Simd, dispatch};

use crate::{
    block::Blocks,
    class::ALNUM,
    noise::{self, Noise, noise},
    squeeze::{REACH, origin, squeeze},
};

/// A run of colour codes and invisible characters counts as text past this length, which keeps the
/// window bounded.
pub(crate) const MAX_GAP: usize = 128;

/// Matchers read the text; output is copied from `raw`.
#[derive(Default)]
pub(crate) struct Window {
    pub(crate) raw: Vec<u8>,
    /// How much of `raw` has been read. The rest is an unfinished code or character.
    read: usize,
    /// The length of the text.
    len: usize,
    /// How many bytes were taken out just before `read`.
    gap: usize,
    /// The text and some room after it. With no holes, `raw` is the text and this is not used.
    stripped: Vec<u8>,
    holes: Vec<Holes>,
    /// Positions in the text where something was taken out of a word.
    pub(crate) cuts: Vec<usize>,
}

/// Which of the 64 bytes at a place in `raw` are not in the text, up to the next such place.
#[derive(Clone, Copy)]
struct Holes {
    raw: u32,
    text: u32,
    dropped: u64,
}

impl Window {
    pub(crate) fn text(&self) -> &[u8] {
        &(if self.holes.is_empty() { &self.raw } else { &self.stripped })[..self.len]
    }

    pub(crate) fn push(&mut self, input: &[u8], at_end: bool) {
        self.raw.extend_from_slice(input);
        dispatch!(Level::new(), simd => self.strip(simd, at_end));
    }

    #[inline(always)]
    fn strip<S: Simd>(&mut self, simd: S, at_end: bool) {
        let Self { raw, stripped, holes, cuts, .. } = self;
        let (mut base, mut len, mut gap, end) = (self.read, self.len, self.gap, raw.len());
        let (raw, mut blocks) = (&raw[..], Blocks::of(raw));
        while base < end {
            let block = blocks.at(base);
            let (mut width, mut dropped) = ((end - base).min(64), 0);
            if !noise::is_plain(simd, block) {
                // Whole codes are taken out all at once, unless that might pass the limit. Anything
                // else ends the step, and is looked at by itself when it starts the next.
                dropped = noise::codes(simd, block) * u64::from(gap + 64 <= MAX_GAP);
                let mut others = noise::suspects(simd, block) & !dropped;
                if others & 1 != 0 {
                    others -= 1;
                    match noise(&raw[base..]) {
                        Noise::Of(len) if gap + len <= MAX_GAP => {
                            (dropped, width) = (u64::MAX, len)
                        }
                        Noise::Unfinished if !at_end => break,
                        _ => {}
                    }
                }
                width = width.min(others.trailing_zeros() as usize);
            } else if holes.is_empty() {
                let start = base;
                base += 64;
                while base < end && noise::is_plain(simd, blocks.at(base)) {
                    base += 64;
                }
                base = base.min(end);
                (len, gap) = (len + base - start, 0);
                continue;
            }
            let inside = u64::MAX >> (64 - width);
            dropped &= inside;
            if dropped != 0 || !holes.is_empty() {
                if stripped.len() < raw.len() + REACH {
                    stripped.resize(raw.len() + REACH, 0);
                }
                if holes.is_empty() {
                    stripped[..len].copy_from_slice(&raw[..len]);
                }
                if dropped != 0 || gap > 0 {
                    let in_word = stripped[..len].last().is_some_and(|&b| ALNUM.has(b))
                        & (gap > 0 || dropped & 1 != 0);
                    note_cuts(
                        dropped,
                        noise::alnum(simd, block) & inside & !dropped,
                        in_word,
                        len,
                        cuts,
                    );
                    squeeze(simd, block, !dropped, &mut stripped[len..]);
                    holes.push(Holes { raw: base as u32, text: len as u32, dropped });
                } else {
                    stripped[len..len + 64].copy_from_slice(&block[..64]);
                }
            }
            let trailing = (dropped << (64 - width)).leading_ones() as usize;
            gap = if trailing == width { gap + width } else { trailing };
            (base, len) = (base + width, len + width - dropped.count_ones() as usize);
        }
        (self.read, self.len, self.gap) = (base, len, gap);
    }

    /// Where in `raw` the text before `position` ends.
    #[inline]
    pub(crate) fn raw_end(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |last| self.raw_start(last) + 1)
    }

    /// Where in `raw` the text from `position` on starts.
    #[inline]
    pub(crate) fn raw_start(&self, position: usize) -> usize {
        let before = self.holes.partition_point(|holes| holes.text as usize <= position);
        let Some(holes) = self.holes[..before].last() else { return position };
        let (index, kept) = (position - holes.text as usize, holes.dropped.count_zeros() as usize);
        holes.raw as usize
            + if index < kept { origin(!holes.dropped, index) } else { 64 + index - kept }
    }

    /// Forgets the text before `position`, and returns how much of `raw` went with it.
    pub(crate) fn trim(&mut self, position: usize) -> usize {
        let raw = self.raw_end(position);
        self.holes.drain(..self.holes.partition_point(|holes| holes.raw as usize + 64 <= raw));
        self.holes.retain_mut(|holes| {
            let past = (raw as u32).saturating_sub(holes.raw);
            holes.dropped = holes.dropped.unbounded_shr(past);
            holes.raw = holes.raw.saturating_sub(raw as u32);
            holes.text = holes.text.saturating_sub(position as u32);
            holes.dropped != 0
        });
        if !self.holes.is_empty() {
            self.stripped.copy_within(position..self.len, 0);
        }
        self.cuts.retain_mut(|cut| cut.checked_sub(position).map(|moved| *cut = moved).is_some());
        self.raw.drain(..raw);
        (self.read, self.len) = (self.read - raw, self.len - position);
        raw
    }
}

/// Notes the gaps between two of the kept `letters`. If `in_word`, the block starts in such a gap.
#[inline(always)]
fn note_cuts(dropped: u64, letters: u64, in_word: bool, text: usize, cuts: &mut Vec<usize>) {
    // Adding a gap's first bit to all of its bits carries it to the byte after it.
    let mut ends = dropped.wrapping_add(dropped & letters << 1 | u64::from(in_word)) & letters;
    while ends != 0 {
        cuts.push(text + (!dropped & (ends - 1) & !ends).count_ones() as usize);
        ends &= ends - 1;
    }
}
