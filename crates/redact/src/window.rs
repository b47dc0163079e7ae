//! The recent input, as it came and with colour codes and invisible characters taken out.

use fearless_simd::{Level, Simd, dispatch};

use crate::{
    block::Blocks,
    noise::{self, Noise, noise},
};

/// A run of colour codes and invisible characters counts as text past this length, which keeps the
/// window bounded.
const MAX_GAP: usize = 128;

/// Matchers read the text; output is copied from `raw`.
#[derive(Default)]
pub(crate) struct Window {
    pub(crate) raw: Vec<u8>,
    /// How much of `raw` has been read. The rest is an unfinished code or character.
    read: usize,
    gaps: Vec<Gap>,
    /// The text and some room after it. With no gap, `raw` is the text and this is not used.
    stripped: Vec<u8>,
}

/// Bytes of `raw` that are not in the text.
#[derive(Clone, Copy, Default)]
struct Gap {
    /// The position in the text that they come before.
    at: u32,
    /// The length of this gap and all earlier ones.
    total: u32,
}

impl Window {
    pub(crate) fn text(&self) -> &[u8] {
        match self.gaps.last() {
            Some(last) => &self.stripped[..self.read - last.total as usize],
            None => &self.raw[..self.read],
        }
    }

    pub(crate) fn push(&mut self, input: &[u8], at_end: bool) {
        self.raw.extend_from_slice(input);
        dispatch!(Level::new(), simd => self.strip(simd, at_end));
    }

    #[inline(always)]
    fn strip<S: Simd>(&mut self, simd: S, at_end: bool) {
        let Self { raw, read, gaps, stripped } = self;
        let (raw, mut blocks, mut base) = (&raw[..], Blocks::of(raw), *read);
        while base < raw.len() && noise::is_plain(simd, blocks.at(base)) {
            base += 64;
        }
        if base >= raw.len() && gaps.is_empty() {
            *read = raw.len();
            return;
        }

        stripped.resize(stripped.len().max(raw.len() + 64), 0);
        let mut copier = Copier::new(raw, *read, stripped, gaps);
        *read = raw.len();
        'blocks: while base < raw.len() {
            let block = blocks.at(base);
            if noise::is_plain(simd, block) {
                base += 64;
                continue;
            }
            // Codes in a row are skipped as one, unless that might pass the limit.
            let codes = noise::codes(simd, block) * u64::from(copier.gap + 64 <= MAX_GAP);
            let mut starts = noise::suspects(simd, block) & !(codes & codes << 1);
            copier.make_room();
            while starts != 0 {
                let bit = starts.trailing_zeros();
                let at = base + bit as usize;
                starts &= starts - 1;
                match (codes >> bit).trailing_ones() {
                    0 => match noise(&raw[at..]) {
                        Noise::Of(len) => copier.skip(at, len),
                        Noise::Unfinished if !at_end => {
                            *read = at;
                            break 'blocks;
                        }
                        _ => {}
                    },
                    len => copier.skip(at, len as usize),
                }
            }
            base += 64;
        }
        if copier.count > 0 {
            copier.copy_until(*read);
        }
        copier.gaps.truncate(copier.count);
    }

    /// Where in `raw` the text before `position` ends.
    #[inline]
    pub(crate) fn raw_end(&self, position: usize) -> usize {
        position + skipped(&self.gaps[..self.gaps_before(position)])
    }

    /// Where in `raw` the text from `position` on starts.
    #[inline]
    pub(crate) fn raw_start(&self, position: usize) -> usize {
        position + skipped(&self.gaps[..self.gaps_before(position + 1)])
    }

    #[inline]
    fn gaps_before(&self, position: usize) -> usize {
        self.gaps.partition_point(|gap| (gap.at as usize) < position)
    }

    /// The positions in the text where something was taken out, in order.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = usize> {
        self.gaps.iter().map(|gap| gap.at as usize)
    }

    /// Forgets the text before `position`, and returns how much of `raw` went with it.
    pub(crate) fn trim(&mut self, position: usize) -> usize {
        let (raw, len) = (self.raw_end(position), self.text().len());
        self.gaps.drain(..self.gaps_before(position));
        if !self.gaps.is_empty() {
            self.stripped.copy_within(position..len, 0);
        }
        for gap in &mut self.gaps {
            gap.at -= position as u32;
            gap.total -= (raw - position) as u32;
        }
        self.raw.drain(..raw);
        self.read -= raw;
        raw
    }
}

fn skipped(gaps: &[Gap]) -> usize {
    gaps.last().map_or(0, |gap| gap.total as usize)
}

/// Copies what lies between the gaps.
struct Copier<'a> {
    raw: &'a [u8],
    text: &'a mut [u8],
    gaps: &'a mut Vec<Gap>,
    /// How many of `gaps` are filled in.
    count: usize,
    from: usize,
    to: usize,
    /// The length of the gap that ends at `from`, or zero.
    gap: usize,
}

impl<'a> Copier<'a> {
    #[inline(always)]
    fn new(raw: &'a [u8], read: usize, text: &'a mut [u8], gaps: &'a mut Vec<Gap>) -> Self {
        let (from, to, gap) = match gaps.split_last() {
            Some((last, earlier)) => {
                let to = read - last.total as usize;
                let open = last.at as usize == to;
                (read, to, if open { last.total as usize - skipped(earlier) } else { 0 })
            }
            None => (0, 0, 0),
        };
        Self { raw, text, count: gaps.len(), gaps, from, to, gap }
    }

    /// Makes room for the gaps of one block.
    #[inline(always)]
    fn make_room(&mut self) {
        if self.gaps.len() < self.count + 32 {
            self.gaps.resize(2 * self.count + 32, Gap::default());
        }
    }

    #[inline(always)]
    fn copy_until(&mut self, end: usize) {
        let (rest, room, len) =
            (&self.raw[self.from..], &mut self.text[self.to..], end - self.from);
        // Between colour codes the stretches are short, and a copy of fixed size needs no call.
        if let (Some(from), Some(to)) = (rest.first_chunk::<64>(), room.first_chunk_mut()) {
            *to = *from;
        }
        if len > 64 || rest.len() < 64 {
            room[..len].copy_from_slice(&rest[..len]);
        }
        (self.from, self.to) = (end, self.to + len);
    }

    #[inline(always)]
    fn skip(&mut self, at: usize, len: usize) {
        let joined = if at == self.from { self.gap } else { 0 };
        if joined + len <= MAX_GAP {
            self.copy_until(at);
            (self.from, self.gap) = (at + len, joined + len);
            self.count += usize::from(joined == 0);
            self.gaps[self.count - 1] =
                Gap { at: self.to as u32, total: (self.from - self.to) as u32 };
        }
    }
}
