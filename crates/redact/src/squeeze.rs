//! Drops chosen bytes from a block of 64, and finds the kept ones again.

use fearless_simd::{Simd, prelude::*, u8x16};

/// How many bytes a squeeze reads, and how many it may write.
pub(crate) const REACH: usize = 72;

#[repr(align(64))]
struct Aligned<T>(T);

/// For each choice among 8 bytes, the shuffle that moves the chosen ones to the front.
static SQUEEZE: Aligned<[[u8; 16]; 256]> = {
    let mut shuffles = [[0; 16]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let (choice, bit) = (cell / 8, cell % 8);
        if choice >> bit & 1 != 0 {
            shuffles[choice][(choice & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        cell += 1;
    }
    Aligned(shuffles)
};

/// Writes the bytes that have a bit in `kept` to the start of `out`, and rubbish after them.
#[inline(always)]
pub(crate) fn squeeze<S: Simd>(simd: S, block: &[u8; REACH], kept: u64, out: &mut [u8]) {
    let (out, mut filled) = (&mut out[..REACH], 0);
    for at in (0..64).step_by(8) {
        let choice = (kept >> at) as u8;
        let shuffle = u8x16::load_array_ref(simd, &SQUEEZE.0[usize::from(choice)]);
        let squeezed =
            u8x16::from_slice(simd, &block[at..at + 16]).swizzle_dyn_within_blocks(shuffle);
        out[filled..filled + 8].copy_from_slice(&squeezed.as_array()[..8]);
        filled += choice.count_ones() as usize;
    }
}

/// Where in the block the kept byte number `index` was. It must have that many.
#[inline(always)]
pub(crate) fn origin(kept: u64, index: usize) -> usize {
    let (mut offset, mut skip) = (0, index as u32);
    for width in [32, 16, 8, 4, 2, 1] {
        let lower = (kept >> offset & ((1 << width) - 1)).count_ones();
        let beyond = u32::from(lower <= skip);
        (offset, skip) = (offset + beyond * width, skip - beyond * lower);
    }
    offset as usize
}
