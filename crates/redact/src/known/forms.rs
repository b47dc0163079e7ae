//! Every spelling of a value that is looked for.

use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashSet;
use zeroize::Zeroizing;

use super::{
    MIN_LEN, MIN_PIECE, SHORT_LEN,
    dense::{fold, is_space},
    escapes, parts,
};
use crate::{classify::scheme_end, noise::visible, patterns::vendor_prefix, shape::is_wordy};

/// Longer forms are cut into overlapping slices, which bounds the hold-back.
const MAX_FORM: usize = 1024;
/// No slice is longer.
pub(crate) const MAX_SLICE: usize = MAX_FORM + 2 * MIN_PIECE;
/// A longer value's encodings are wrapped, and line numbers or `\n` may come between their lines.
const ONE_LINE: usize = 45;
/// A stretch of base64 shorter than this would turn up in unrelated data.
const MIN_BASE64: usize = 6;

/// Which bytes of the text stand for a byte of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    Exact,
    /// Hex digits may be in either case.
    AnyCase,
    /// Either alphabet. If `ragged`, one more character holds the value's last bits.
    Base64 {
        ragged: bool,
    },
}

impl Spelling {
    #[inline]
    pub(crate) fn accepts(self, expected: u8, byte: u8) -> bool {
        match self {
            Self::Exact => byte == expected,
            Self::AnyCase => byte.eq_ignore_ascii_case(&expected),
            Self::Base64 { .. } => {
                byte == expected || (matches!(byte, b'-' | b'_') && fold(byte) == expected)
            }
        }
    }
}

/// One spelling of one value, without its white space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    start: u32,
    len: u16,
    /// How many bytes at its start are no secret: a URL's scheme or a vendor's prefix.
    pub(crate) public: u16,
    /// Which of the given values it spells.
    pub(crate) name: u32,
    pub(crate) spelling: Spelling,
    /// It spells the value itself, not a line or field of it.
    pub(crate) whole: bool,
    /// The shortest cut-off piece of it that is masked, or zero if none is.
    piece: u8,
    /// It counts only as a whole word.
    pub(crate) word: bool,
    /// Plain spaces may break it, not only line ends and control characters.
    pub(crate) spaced: bool,
}

impl Form {
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    /// How much of it makes a match.
    pub(crate) fn needed(&self) -> usize {
        if self.piece > 0 { self.piece.into() } else { self.len() }
    }
}

/// A buffer of secret bytes that leaves no copy behind when it grows or is dropped.
#[derive(Default)]
pub(super) struct Wiped(Vec<u8>);

impl Wiped {
    /// The buffer, with room for `more` bytes.
    pub(super) fn room(&mut self, more: usize) -> &mut Vec<u8> {
        if self.0.capacity() - self.0.len() < more {
            let mut grown = Vec::with_capacity(2 * self.0.len() + more);
            grown.extend_from_slice(&self.0);
            *self = Self(grown);
        }
        &mut self.0
    }
}

impl Drop for Wiped {
    fn drop(&mut self) {
        self.0.fill(0);
        zeroize::optimization_barrier(self.0.as_slice());
    }
}

#[derive(Default)]
pub(crate) struct Forms {
    pub(crate) list: Vec<Form>,
    arena: Wiped,
    keeps_space: bool,
}

impl Forms {
    pub(crate) fn of<'a>(values: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        Self::default().with(values)
    }

    /// The same, with their white space.
    pub(crate) fn verbatim<'a>(values: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        Self { keeps_space: true, ..Self::default() }.with(values)
    }

    fn with<'a>(self, values: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut forms = self;
        forms.arena.room(values.clone().map(|value| 7 * value.len() + 16).sum());
        forms.list.reserve(5 * values.clone().count());
        for (name, value) in (0..).zip(values) {
            let form = Form {
                start: 0,
                len: 0,
                public: 0,
                name,
                spelling: Spelling::Exact,
                whole: true,
                piece: 0,
                word: false,
                spaced: true,
            };
            forms.add_value(value, form, true);
            parts::each(value, &mut |part, encoded| {
                forms.add_value(part, Form { whole: false, ..form }, encoded);
            });
        }
        forms
    }

    #[inline]
    pub(crate) fn bytes(&self, form: &Form) -> &[u8] {
        &self.arena.0[form.start as usize..][..form.len()]
    }

    fn add_value(&mut self, value: &[u8], form: Form, encoded: bool) {
        if value.trim_ascii().len() < MIN_LEN {
            return;
        }
        let scheme = scheme_end(value).map(|end| end + "://".len());
        let public = scheme.unwrap_or_else(|| vendor_prefix(value)).min(64);
        let random = scheme.is_none()
            && value.len() >= MIN_PIECE
            && !parts::is_document(value)
            && is_varied(&value[public..])
            && !is_wordy(&value[public..]);
        let piece = |wanted: bool, len: usize| if wanted { len as u8 } else { 0 };
        let written = Form {
            public: public as u16,
            word: value.len() < SHORT_LEN,
            spaced: random || value.trim_ascii().iter().any(|&b| is_space(b)),
            ..form
        };
        self.add_text(value, Form { piece: piece(random, MIN_PIECE), ..written });
        escapes::each(value, &mut |escaped, spelling| {
            self.add_text(escaped, Form { spelling, ..written });
        });
        if encoded {
            let scaled = |by: fn(usize) -> usize| Form {
                public: by(public) as u16,
                piece: piece(random && value.len() > ONE_LINE, by(MIN_PIECE)),
                ..form
            };
            self.add_base64(value, scaled(|len| len * 4 / 3));
            self.add_hex(value, scaled(|len| len * 2));
        }
    }

    fn add_text(&mut self, text: &[u8], form: Form) {
        let keeps_space = self.keeps_space;
        self.add(text.len(), form, |arena| {
            if keeps_space || text.iter().all(u8::is_ascii_graphic) {
                arena.extend_from_slice(text);
            } else {
                arena.extend(visible(text).filter(|&b| !is_space(b)));
            }
        });
    }

    fn add_hex(&mut self, value: &[u8], form: Form) {
        self.add(2 * value.len(), Form { spelling: Spelling::AnyCase, ..form }, |arena| {
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble & 15)];
            arena.extend(value.iter().flat_map(|&b| [digit(b >> 4), digit(b)]));
        });
    }

    /// Inside longer data a value starts at any of three alignments. The characters that depend on
    /// the value alone are its form.
    fn add_base64(&mut self, value: &[u8], form: Form) {
        for skip in 0..3 {
            // After `skip` bytes the value is aligned; they leave this many characters of their own.
            let (head, aligned) = value.split_at(skip);
            let bits = 8 * aligned.len();
            if skip + bits / 6 < MIN_BASE64 {
                continue;
            }
            let spelling = Spelling::Base64 { ragged: !bits.is_multiple_of(6) };
            self.add(value.len() * 4 / 3 + 8, Form { spelling, ..form }, |arena| {
                let start = arena.len();
                let mut group = [0; 3];
                group[3 - skip..].copy_from_slice(head);
                append_base64(&group, arena);
                arena.drain(start..start + 4 - skip);
                append_base64(aligned, arena);
                let end = start + skip + bits / 6;
                arena[end..].fill(0);
                arena.truncate(end);
            });
        }
        if value.len() == MIN_LEN {
            // Too short to find inside other data, but not alone, as `printf` or `echo` pipes it.
            let line = Zeroizing::new([value, b"\n"].concat());
            for alone in [value, &line] {
                let form = Form { spelling: Spelling::Base64 { ragged: false }, ..form };
                self.add(8, form, |arena| append_base64(alone, arena));
            }
        }
    }

    /// Adds the form that `write` appends to the arena, which takes at most `room` bytes.
    fn add(&mut self, room: usize, form: Form, write: impl FnOnce(&mut Vec<u8>)) {
        let arena = self.arena.room(room);
        let start = arena.len();
        write(arena);
        let len = arena.len() - start;
        if len < MIN_LEN {
            return;
        }
        let slices = len.div_ceil(MAX_FORM);
        let mut seen = None::<HashSet<&[u8]>>;
        for slice in 0..slices {
            let from = (len * slice / slices).saturating_sub(2 * MIN_PIECE);
            let bytes = &arena[start + from..start + len * (slice + 1) / slices];
            // A value that repeats itself would have each place in it match thousands of slices.
            if slice > 0 && !seen.get_or_insert_default().insert(bytes) {
                continue;
            }
            self.list.push(Form {
                start: (start + from) as u32,
                len: bytes.len() as u16,
                public: if slice == 0 { form.public } else { 0 },
                piece: if len > form.piece.into() { form.piece } else { 0 },
                ..form
            });
        }
    }
}

/// Filler such as `xxxx...` has pieces everywhere.
fn is_varied(value: &[u8]) -> bool {
    value.iter().fold(0u64, |seen, byte| seen | 1 << (byte % 64)).count_ones() > 4
}

fn append_base64(bytes: &[u8], arena: &mut Vec<u8>) {
    let start = arena.len();
    arena.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut arena[start..]).expect("the room was measured");
}
