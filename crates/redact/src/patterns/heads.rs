//! A filter on the first 4 bytes of the token formats, built at compile time.

use super::formats::PREFIXED;

const BITS: u32 = 16;

static HEADS: [u64; 1 << BITS >> 6] = {
    let mut heads = [0; _];
    let mut row = 0;
    while row < PREFIXED.len() {
        let format = &PREFIXED[row];
        let (prefix, body) = (format.prefix.as_bytes(), format.first_part().class);
        // A short prefix is filled up with every byte that its body can start with.
        let choices = 1 << (7 * 4usize.saturating_sub(prefix.len()));
        let mut choice = 0;
        while choice < choices {
            let (mut head, mut possible, mut at) = ([0; 4], true, 0);
            while at < 4 {
                head[at] = if at < prefix.len() {
                    prefix[at]
                } else {
                    (choice >> (7 * (3 - at)) & 127) as u8
                };
                possible &= at < prefix.len() || body.has(head[at]);
                at += 1;
            }
            heads[slot(head) / 64] |= (possible as u64) << (slot(head) % 64);
            choice += 1;
        }
        row += 1;
    }
    heads
};

#[inline(always)]
const fn slot(head: [u8; 4]) -> usize {
    // Half of the last byte is left out, which keeps the filled-up prefixes few.
    ((u32::from_le_bytes(head) & 0x63ff_ffff).wrapping_mul(0x9e37_79b1) >> (32 - BITS)) as usize
}

/// In its lowest bit, whether a prefix may be at `at`.
#[inline(always)]
fn probe(block: &[u8; 68], at: u32) -> u64 {
    let slot = slot(block[at as usize..].first_chunk().copied().unwrap_or_default());
    HEADS[slot / 64] >> (slot % 64)
}

/// Those of the `starts` in a block at which a prefix may be.
#[inline(always)]
pub(super) fn among(starts: u64, block: &[u8; 68]) -> u64 {
    // A few at a time, set or not, which costs less than a branch that cannot be predicted.
    let (mut rest, mut any) = (starts, 0);
    loop {
        for _ in 0..3 {
            any |= probe(block, rest.trailing_zeros());
            rest &= rest.wrapping_sub(1);
        }
        if rest == 0 {
            return if any & 1 == 0 { 0 } else { which(starts, block) };
        }
    }
}

#[cold]
fn which(mut starts: u64, block: &[u8; 68]) -> u64 {
    let mut found = 0;
    while starts != 0 {
        found |= (probe(block, starts.trailing_zeros()) & 1) << starts.trailing_zeros();
        starts &= starts - 1;
    }
    found
}
