//! Holds back a tail that starts a form but is too short to have shown its anchor.

use super::{
    Effort, Index, MIN_LEN,
    dense::{Dense, gram_of, is_space},
    extend::{MAX_SPACE, Outcome},
    filter::Filter,
    forms::{Form, Forms},
};
use crate::findings::Findings;

/// Every place where a match can start, ordered by its first bytes. Only streams need it.
pub(super) struct Starts {
    sorted: Vec<Start>,
    heads: Filter,
}

#[derive(Clone, Copy)]
struct Start {
    /// The first 4 bytes, folded, with the first one highest.
    head: u32,
    form: u32,
    offset: u16,
}

impl Starts {
    fn new(forms: &Forms) -> Self {
        let last = |form: &Form| form.len() - form.needed();
        let count = forms.list.iter().map(|form| last(form) + 1).sum();
        let (mut sorted, mut heads) = (Vec::with_capacity(count), Filter::new(MIN_LEN, count));
        for (id, form) in (0..).zip(&forms.list) {
            for offset in 0..=last(form) {
                let gram = gram_of(&forms.bytes(form)[offset..]);
                heads.insert(gram);
                sorted.push(Start {
                    head: (gram as u32).swap_bytes(),
                    form: id,
                    offset: offset as u16,
                });
            }
        }
        sorted.sort_unstable_by_key(|start| start.head);
        Self { sorted, heads }
    }

    /// The starts that agree with the first 4 bytes of a tail of `len`.
    fn like(&self, gram: u64, len: usize) -> impl Iterator<Item = &Start> {
        let low = (gram as u32).swap_bytes();
        let high = low | u32::MAX.checked_shr(8 * len.min(MIN_LEN) as u32).unwrap_or(0);
        let possible = len < MIN_LEN || self.heads.may_hold(gram);
        let sorted = if possible { &self.sorted[..] } else { &[] };
        let first = sorted.partition_point(|start| start.head < low);
        sorted[first..].iter().take_while(move |start| start.head <= high)
    }
}

impl Drop for Starts {
    fn drop(&mut self) {
        self.sorted.fill(Start { head: 0, form: 0, offset: 0 });
        zeroize::optimization_barrier(self.sorted.as_slice());
    }
}

pub(super) fn hold(
    index: &Index,
    dense: &Dense,
    text: &[u8],
    effort: Effort,
    found: &mut Findings,
) {
    // The last bytes that are not white space, latest first, as far as a match could reach back.
    let mut end = text.len();
    let positions = std::iter::from_fn(|| {
        let space = text[..end].iter().rev().take(MAX_SPACE + 1).position(|&b| !is_space(b))?;
        end -= space + 1;
        Some(end)
    });
    let positions = positions.take(dense.len().min(index.reach - 1));
    if effort == Effort::Quick {
        return found.hold(positions.last().unwrap_or(text.len()), true);
    }

    let starts = index.starts.get_or_init(|| Starts::new(&index.forms));
    for (len, at) in (1..).zip(positions) {
        for start in starts.like(dense.gram(dense.len() - len), len) {
            let (outcome, _) = index.extend(start.form, start.offset.into(), text, at, false);
            if let Outcome::Wait { start, firmly } = outcome {
                found.hold(start, firmly);
                if firmly || effort != Effort::Idle {
                    break;
                }
            }
        }
    }
}
