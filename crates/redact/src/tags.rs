//! The tag scrubber: drops `<memory-context>` ... `</memory-context>` and its kin.

use std::{borrow::Cow, str::FromStr};

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};

use crate::{block::Blocks, class::Class, findings::RELEASABLE, noise::visible};

/// How far from an opening tag in the middle of a line its closing tag may end.
const MAX_INLINE: usize = 64 << 10;
const MAX_NAME: usize = 64;

/// The name of a tag whose spans are dropped. It matches in any letter case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(Cow<'static, str>);

/// Text that cannot be a tag's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a tag's name is 1 to 64 letters, digits, `_`, `-`, `.` or `:`, with no angle brackets")]
pub struct InvalidTag;

impl Default for Tag {
    fn default() -> Self {
        Self("memory-context".into())
    }
}

impl FromStr for Tag {
    type Err = InvalidTag;

    fn from_str(name: &str) -> Result<Self, InvalidTag> {
        static TAG: Class = Class::alnum_and(b"_-.:");
        let valid = (1..=MAX_NAME).contains(&name.len()) && TAG.all(name.as_bytes());
        valid.then(|| Self(name.to_ascii_lowercase().into())).ok_or(InvalidTag)
    }
}

impl Tag {
    fn len(&self, start: &[u8]) -> usize {
        start.len() + self.0.len() + 1
    }

    /// Finds the tag that begins with `start` (`<` or `</`), whole or cut off by the end of `bytes`.
    fn find(&self, start: &[u8], bytes: &[u8]) -> Option<usize> {
        let spelling = || start.iter().chain(self.0.as_bytes()).chain(b">");
        let is_at =
            |at: usize| spelling().zip(&bytes[at..]).all(|(a, b)| a.eq_ignore_ascii_case(b));
        let second = *start.get(1).unwrap_or(&self.0.as_bytes()[0]);
        dispatch!(Level::new(), simd => find_angle(simd, bytes, second, is_at))
    }
}

/// The first `<`, followed by `second` in either case or by the end, that `confirm` accepts.
#[inline(always)]
fn find_angle<S: Simd>(
    simd: S,
    bytes: &[u8],
    second: u8,
    confirm: impl Fn(usize) -> bool,
) -> Option<usize> {
    let mut blocks = Blocks::<65>::of(bytes);
    for base in (0..bytes.len()).step_by(64) {
        let block = blocks.at(base);
        let (this, next) =
            (u8x64::from_slice(simd, &block[..64]), u8x64::from_slice(simd, &block[1..]));
        let mut found = (this.simd_eq(b'<') & (next | 0x20).simd_eq(second | 0x20)).to_bitmask();
        while found != 0 {
            let at = base + found.trailing_zeros() as usize;
            if confirm(at) {
                return Some(at);
            }
            found &= found - 1;
        }
    }
    bytes.ends_with(b"<").then(|| bytes.len() - 1)
}

const OPENING: &[u8] = b"<";
const CLOSING: &[u8] = b"</";

type Sink<'a> = dyn FnMut(&[u8]) + 'a;

/// Positions are offsets in the whole stream.
#[derive(Default)]
pub(crate) struct Scrubber {
    /// Input from `base` on.
    buffer: Vec<u8>,
    base: u64,
    /// Everything before this has been read.
    read: u64,
    /// Everything before this has been passed on or dropped. Only silence puts it past `read`.
    written: u64,
    /// The tag whose span is being dropped, and where the span starts.
    open: Option<(usize, u64)>,
    /// For each tag, how far there is known to be no opening and no closing one. With `no_newline`
    /// they keep the time linear when a line opens many tags and closes none.
    searched: Vec<[u64; 2]>,
    no_newline: u64,
    pub(crate) dropped: u64,
}

impl Scrubber {
    pub(crate) fn push(&mut self, tags: &[Tag], input: &[u8], sink: &mut Sink<'_>) {
        for mut block in input.chunks(MAX_INLINE) {
            if self.buffer.is_empty() && self.open.is_none() {
                let first = tags.iter().filter_map(|tag| tag.find(OPENING, block)).min();
                let plain;
                (plain, block) = block.split_at(first.unwrap_or(block.len()));
                sink(plain);
                self.base += plain.len() as u64;
                (self.read, self.written) = (self.base, self.base);
            }
            if !block.is_empty() {
                self.buffer.extend_from_slice(block);
                self.advance(tags, false, sink);
            }
        }
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.open.is_none() && self.written < self.end()
    }

    /// Releases an unfinished tag, or one followed by no more than a few bytes.
    pub(crate) fn idle(&mut self, tags: &[Tag], sink: &mut Sink<'_>) {
        let held = self.from(self.read);
        let body = memchr::memchr(b'>', held).map_or(0, |at| held.len() - at - 1);
        if self.open.is_none() && !tags.is_empty() && body <= RELEASABLE {
            self.pass_until(self.end(), sink);
        }
    }

    pub(crate) fn finish(&mut self, tags: &[Tag], sink: &mut Sink<'_>) {
        if !self.buffer.is_empty() {
            self.advance(tags, true, sink);
        }
        if let Some((tag, start)) = self.open.take() {
            self.drop_until(self.end());
            let (name, len) = (&tags[tag].0, self.end() - start);
            sink(format!("[keyfold: {len} bytes withheld: {name} was never closed]\n").as_bytes());
        }
    }

    fn advance(&mut self, tags: &[Tag], at_end: bool, sink: &mut Sink<'_>) {
        self.searched.resize(tags.len(), [0; 2]);
        while match self.open {
            Some((tag, _)) => self.close(tags, tag),
            None => self.open_next(tags, at_end, sink),
        } {}
        let done = (self.read - self.base) as usize;
        if done * 2 >= self.buffer.len() {
            self.buffer.drain(..done);
            self.base = self.read;
        }
    }

    /// Drops input up to the open span's closing tag. Returns whether it was there.
    fn close(&mut self, tags: &[Tag], tag: usize) -> bool {
        let at = self.find(tags, tag, CLOSING, self.read);
        let end = at + tags[tag].len(CLOSING) as u64;
        let closed = end <= self.end();
        self.read = if closed { end } else { at };
        self.drop_until(self.read);
        self.open = self.open.filter(|_| !closed);
        closed
    }

    /// Passes input on up to the next opening tag and decides it. Returns whether it could.
    fn open_next(&mut self, tags: &[Tag], at_end: bool, sink: &mut Sink<'_>) -> bool {
        let found = (0..tags.len()).map(|tag| {
            let at = self.find(tags, tag, OPENING, self.read);
            (at, at + tags[tag].len(OPENING) as u64, tag)
        });
        let Some((at, body, tag)) = found.min() else { return false };
        self.pass_until(at, sink);
        self.read = at;
        if body > self.end() {
            if at_end {
                self.pass_until(self.end(), sink);
            }
            return false;
        }

        let limit = body + MAX_INLINE as u64;
        let closed = self.find(tags, tag, CLOSING, body) + tags[tag].len(CLOSING) as u64;
        let newline = self.newline(body);
        let ends_line = newline < self.end().min(limit)
            && visible(&self.from(body)[..(newline - body) as usize])
                .all(|b| b.is_ascii_whitespace());
        if ends_line || closed <= newline.min(limit) {
            self.open = Some((tag, at));
        } else if newline == self.end() && newline < limit && !at_end {
            return false;
        }
        self.read = body;
        true
    }

    /// Where the next such tag from `from` on starts, whole or cut off; else the end.
    fn find(&mut self, tags: &[Tag], tag: usize, start: &[u8], from: u64) -> u64 {
        let from = from.max(self.searched[tag][start.len() - 1]);
        let found =
            tags[tag].find(start, self.from(from)).map_or(self.end(), |at| from + at as u64);
        self.searched[tag][start.len() - 1] = found;
        found
    }

    /// Where the line that `from` is in ends, or the input does.
    fn newline(&mut self, from: u64) -> u64 {
        let from = from.max(self.no_newline);
        let found = memchr::memchr2(b'\n', b'\r', self.from(from));
        self.no_newline = found.map_or(self.end(), |at| from + at as u64);
        self.no_newline
    }

    fn pass_until(&mut self, end: u64, sink: &mut Sink<'_>) {
        if end > self.written {
            sink(&self.from(self.written)[..(end - self.written) as usize]);
            self.written = end;
        }
    }

    fn drop_until(&mut self, end: u64) {
        self.dropped += end.saturating_sub(self.written);
        self.written = self.written.max(end);
    }

    fn from(&self, position: u64) -> &[u8] {
        &self.buffer[(position - self.base) as usize..]
    }

    fn end(&self) -> u64 {
        self.base + self.buffer.len() as u64
    }
}
