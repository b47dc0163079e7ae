//! The forms of every value, and the anchors that lead to them.

use std::sync::{Arc, OnceLock};

use fearless_simd::Simd;
use foldhash::{HashMap, HashMapExt, HashSet};
use keyfold_core::Secret;

use super::{
    MIN_LEN, SHORT_LEN,
    dense::{Dense, gram_of},
    filter::Filter,
    forms::{Form, Forms},
    tails::Starts,
};
use crate::block::word_mask;

/// An anchor that this many forms share is boilerplate, and marks no piece of any further one.
const MAX_SHARED: u32 = 16;
const NONE: u32 = u32::MAX;

/// Values, each with the label of its mask.
pub(crate) type Secrets = Arc<[(Box<str>, Secret)]>;

pub(crate) struct Index {
    pub(super) forms: Forms,
    /// Forms of 8 bytes or more. A gram of 5 at every 8th byte falls inside any anchor of 12, and
    /// if some form is shorter than that, one at every 4th byte inside any anchor of 8.
    long: Tier,
    /// Shorter forms: every byte is tried, so a profile pays for this only if it has one.
    short: Tier,
    /// How much of a form or piece must have arrived before its anchor is sure to have.
    pub(super) reach: usize,
    pub(super) starts: OnceLock<Starts>,
    secrets: Secrets,
    name_set: OnceLock<HashSet<Box<[u8]>>>,
}

pub(super) struct Tier {
    anchor_len: usize,
    stride: usize,
    filter: Filter,
    /// By a hash of a gram: a bit for each offset in an anchor that it may be at.
    offsets: Box<[u8]>,
    /// From a hash of the anchor's bytes to the last of its chain.
    chains: HashMap<u32, u32>,
    anchors: Vec<Anchor>,
}

#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub(super) form: u32,
    offset: u16,
    /// The length of its chain, up to and with it.
    depth: u16,
    previous: u32,
}

impl Anchor {
    /// Where in its form it is.
    pub(super) fn offset(self) -> usize {
        self.offset.into()
    }
}

impl Index {
    pub(crate) fn new(secrets: &Secrets) -> Self {
        let forms = Forms::of(secrets.iter().map(|(_, value)| value.expose()));
        let (shorts, longs): (Vec<&Form>, Vec<&Form>) =
            forms.list.iter().partition(|form| form.len() < SHORT_LEN);
        // Wide anchors halve the lookups and double the index, which is a loss once it is large.
        let wide = longs.len() < 20_000 && longs.iter().all(|form| form.len() >= 12);
        let mut long =
            if wide { Tier::new(12, 8, &longs) } else { Tier::new(SHORT_LEN, 4, &longs) };
        let mut short = Tier::new(MIN_LEN, 1, &shorts);
        let mut reach = 0;
        for (id, form) in (0..).zip(&forms.list) {
            let bytes = forms.bytes(form);
            let tier = if bytes.len() < SHORT_LEN { &mut short } else { &mut long };
            let placed = form.needed() < form.len() && tier.add_pieces(id, form, bytes);
            let last = if placed { 0 } else { tier.add_rarest(id, bytes, form.public.into()) };
            reach = reach.max(last + tier.anchor_len).max(if placed { form.needed() } else { 0 });
        }
        Self {
            forms,
            long,
            short,
            reach,
            starts: OnceLock::new(),
            secrets: secrets.clone(),
            name_set: OnceLock::new(),
        }
    }

    pub(crate) fn size(&self) -> usize {
        let tier = |tier: &Tier| tier.filter.size() + tier.offsets.len() + 32 * tier.anchors.len();
        let forms = self.forms.list.iter().map(|form| form.len() + 2 * size_of::<Form>());
        size_of::<Self>() + tier(&self.long) + tier(&self.short) + forms.sum::<usize>()
    }

    pub(super) fn tiers(&self) -> impl Iterator<Item = &Tier> {
        [&self.long, &self.short].into_iter().filter(|tier| !tier.anchors.is_empty())
    }

    pub(super) fn has_name(&self, name: &[u8]) -> bool {
        let set = || self.secrets.iter().map(|(name, _)| name.as_bytes().into()).collect();
        self.name_set.get_or_init(set).contains(name)
    }
}

/// The first 16 of `bytes`, as the dense text would have them.
fn folded(bytes: &[u8]) -> u128 {
    u128::from(gram_of(bytes.get(8..).unwrap_or_default())) << 64 | u128::from(gram_of(bytes))
}

/// Offsets close enough together to leave no piece without a whole anchor.
fn piece_anchors(form: &Form, anchor_len: usize) -> impl ExactSizeIterator<Item = usize> {
    let step = form.needed() - anchor_len + 1;
    (step - 1..form.len() + 1 - anchor_len).step_by(step)
}

impl Tier {
    fn new(anchor_len: usize, stride: usize, forms: &[&Form]) -> Self {
        let anchors: usize = forms.iter().map(|form| piece_anchors(form, anchor_len).len()).sum();
        let grams = anchors * stride;
        Self {
            anchor_len,
            stride,
            filter: Filter::new(anchor_len + 1 - stride, grams),
            offsets: vec![0; (2 * grams).clamp(2, 1 << 19).max(grams / 2).next_power_of_two()]
                .into(),
            chains: HashMap::with_capacity(anchors),
            anchors: Vec::with_capacity(anchors),
        }
    }

    /// A hash of the anchor at the start of `bytes`, which are folded.
    #[inline]
    fn key(&self, bytes: u128) -> u32 {
        let first = bytes as u64 & word_mask(self.anchor_len);
        let rest = (bytes >> 64) as u64 & word_mask(self.anchor_len.saturating_sub(8));
        let mixed = first ^ first >> 29 ^ rest.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed.wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
    }

    fn sharers(&self, bytes: u128) -> u32 {
        self.anchors(bytes).next().map_or(0, |anchor| anchor.depth.into())
    }

    fn add(&mut self, form: u32, offset: usize, bytes: u128) {
        let previous = self.chains.insert(self.key(bytes), self.anchors.len() as u32);
        let depth = previous.map_or(0, |last| self.anchors[last as usize].depth).saturating_add(1);
        let previous = previous.unwrap_or(NONE);
        self.anchors.push(Anchor { form, offset: offset as u16, depth, previous });
        for shift in 0..self.stride {
            let gram = (bytes >> (8 * shift)) as u64;
            self.filter.insert(gram);
            self.offsets[self.offset_slot(gram)] |= 1 << shift;
        }
    }

    /// Anchors every piece of a form. Returns whether any anchor was distinctive enough to add.
    fn add_pieces(&mut self, id: u32, form: &Form, bytes: &[u8]) -> bool {
        let before = self.anchors.len();
        for offset in piece_anchors(form, self.anchor_len) {
            let anchor = folded(&bytes[offset..]);
            if self.sharers(anchor) < MAX_SHARED {
                self.add(id, offset, anchor);
            }
        }
        self.anchors.len() > before
    }

    /// Anchors a form where it least resembles other forms and ordinary text, and says where.
    fn add_rarest(&mut self, form: u32, bytes: &[u8], public: usize) -> usize {
        let last = bytes.len() - self.anchor_len;
        let mut best = (u32::MAX, 0, 0);
        for offset in (public.min(last)..last).step_by(3).chain([last, 0]) {
            let anchor = &bytes[offset..][..self.anchor_len];
            let repeats = (1..=3).any(|period| anchor[period..] == anchor[..anchor.len() - period]);
            let anchor = folded(&bytes[offset..]);
            let cost = self.sharers(anchor) + u32::from(repeats);
            if cost < best.0 {
                best = (cost, offset, anchor);
            }
            if cost == 0 {
                break;
            }
        }
        self.add(form, best.1, best.2);
        best.1
    }

    #[inline(always)]
    pub(super) fn suspects<S: Simd>(&self, simd: S, dense: &[u8], found: &mut Vec<u32>) {
        self.filter.suspects(simd, dense, self.stride, found);
    }

    /// Where an anchor that holds the gram at `at` may start, in order.
    #[inline(always)]
    pub(super) fn anchor_starts(&self, at: usize, dense: &Dense) -> impl Iterator<Item = usize> {
        let end = (dense.len() + 1).saturating_sub(self.anchor_len);
        let mut offsets = self.offsets[self.offset_slot(dense.gram(at))];
        let starts = std::iter::from_fn(move || {
            let offset = offsets.checked_ilog2()?;
            offsets ^= 1 << offset;
            Some(at.wrapping_sub(offset as usize))
        });
        starts.filter(move |&start| start < end)
    }

    #[inline]
    fn offset_slot(&self, gram: u64) -> usize {
        let gram = gram & word_mask(self.anchor_len + 1 - self.stride);
        (gram.wrapping_mul(0x94d0_49bb_1331_11eb) >> (64 - self.offsets.len().ilog2())) as usize
    }

    /// The anchors that may have these bytes.
    #[inline]
    pub(super) fn anchors(&self, bytes: u128) -> impl Iterator<Item = Anchor> {
        let get = |id: u32| self.anchors.get(id as usize).copied();
        let last = self.chains.get(&self.key(bytes)).and_then(|&id| get(id));
        std::iter::successors(last, move |anchor| get(anchor.previous))
    }
}
