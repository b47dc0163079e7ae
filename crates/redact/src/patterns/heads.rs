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

/// Those of the `starts` in a block at which a prefix may be.
#[inline(always)]
pub(super) fn among(mut starts: u64, block: &[u8; 68]) -> u64 {
    let (all, mut found) = (starts, 0);
    loop {
        // A few at a time, set or not, which costs less than a branch that cannot be predicted.
        for _ in 0..4 {
            let at = starts.trailing_zeros();
            let head = block[at as usize..].first_chunk().copied().unwrap_or_default();
            found |= (HEADS[slot(head) / 64] >> (slot(head) % 64) & 1).wrapping_shl(at);
            starts &= starts.wrapping_sub(1);
        }
        if starts == 0 {
            return found & all;
        }
    }
}
