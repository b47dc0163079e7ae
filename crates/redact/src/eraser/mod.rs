//! Overwrites whole values in bytes that their reader may have chosen, such as a server's echo.
//!
//! A [`Redactor`](crate::Redactor) masks pieces and holds back what may start a value, so it tells a
//! guesser when a guess is partly right. This does neither. It also keeps every length, so that
//! `Content-Length`, ranges and binary framing stay true.

mod anchors;
mod wraps;

use std::{borrow::Cow, fmt, ops::Range, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_core::Secret;
use zeroize::Zeroizing;

use self::{anchors::Anchors, wraps::Unwrapped};
use crate::{
    class::{BASE64, Class},
    known::{Form, Forms, MAX_SLICE, Spelling},
    mask,
};

/// Of a value that the reader has anyway, a shorter form stays: it may be a word, such as `postgres`.
const MIN_GIVEN: usize = 12;
/// The bytes of keys, and of their encodings.
static KEY_BYTES: Class = Class::alnum_and(b"+/=_-.~%\\:");

/// A value to overwrite.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its mask's name.
    pub name: String,
    /// The value.
    pub value: Secret,
    /// Set if the reader must not learn the value. It takes the value's place where it is as long.
    pub placeholder: Option<String>,
}

/// The values to overwrite, in the forms that a [`Redactor`](crate::Redactor) knows, in one piece or wrapped.
pub struct Eraser {
    targets: Vec<Target>,
    forms: Forms,
    long: Anchors<8, 4>,
    short: Anchors<4, 1>,
    /// The bytes that a form may have, told without a look at any one value.
    held: [bool; 256],
}

/// One stream on its way through an [`Eraser`].
pub struct Erasing {
    eraser: Arc<Eraser>,
    /// The tail that is held back, as it came and as it will leave.
    came: Vec<u8>,
    leaves: Vec<u8>,
}

impl Eraser {
    /// No form is longer, even when it is wrapped, so no more is ever held back.
    pub const REACH: usize = 2 * MAX_SLICE;

    /// Indexes `targets`.
    pub fn new(targets: Vec<Target>) -> Self {
        let forms = Forms::verbatim(targets.iter().map(|target| target.value.expose()));
        let is_hidden = |form: &Form| targets[form.name as usize].placeholder.is_some();
        let wanted =
            (0..).zip(&forms.list).filter(|(_, form)| is_hidden(form) || form.len() >= MIN_GIVEN);

        let mut held: [bool; 256] = std::array::from_fn(|byte| KEY_BYTES.has(byte as u8));
        for (_, form) in wanted.clone() {
            if !is_hidden(form) {
                forms.bytes(form).iter().for_each(|&byte| held[usize::from(byte)] = true);
            } else if !KEY_BYTES.all(forms.bytes(form)) {
                held = [true; 256];
            }
        }
        // An event ends with its line. Each long line of a value is a form of its own.
        (held[usize::from(b'\n')], held[usize::from(b'\r')]) = (false, false);

        let wanted = wanted.map(|(index, form)| (index, forms.bytes(form), form.spelling));
        let is_long = |bytes: &[u8]| bytes.len() >= Anchors::<8, 4>::SHORTEST;
        let long = Anchors::new(wanted.clone().filter(|one| is_long(one.1)));
        let short = Anchors::new(wanted.filter(|one| !is_long(one.1)));
        Self { targets, forms, long, short, held }
    }

    /// What it overwrites.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// A whole message, with its values overwritten.
    pub fn erase<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut clean = Cow::Borrowed(text);
        for (range, _, form) in self.places(text) {
            self.overwrite(form, &mut clean.to_mut()[range]);
        }
        clean
    }

    /// A variable or a file, with placeholders for its values, in base64 too. Its length may change.
    pub fn disguise<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(unwrapped) = Unwrapped::of(text) else { return self.replace(text) };
        match self.replace(&unwrapped.text) {
            Cow::Borrowed(_) => self.replace(text),
            Cow::Owned(changed) if changed.len() == unwrapped.text.len() => {
                let mut wrapped = text.to_vec();
                let places = unwrapped.pieces(0..changed.len()).into_iter().flatten();
                places.zip(&*Zeroizing::new(changed)).for_each(|(at, &byte)| wrapped[at] = byte);
                self.replace(&Zeroizing::new(wrapped)).into_owned().into()
            }
            // It no longer fits its lines.
            Cow::Owned(_) => self.erase(&self.replace(text)).into_owned().into(),
        }
    }

    fn replace<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut found = self.find(text);
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let (mut out, mut done) = (Vec::with_capacity(2 * text.len()), 0);
        for (mut range, form) in found {
            if range.start >= done {
                let own = self.targets[form.name as usize].placeholder.clone().unwrap_or_default();
                let recoded = || {
                    let is_base64 = |byte: &&u8| BASE64.has(**byte) && **byte != b'=';
                    let start = range.start
                        - text[done..range.start].iter().rev().take_while(is_base64).count();
                    let end = range.end + text[range.end..].iter().take_while(is_base64).count();
                    let end = end + text[end..].iter().take_while(|&&byte| byte == b'=').count();
                    let plain = Zeroizing::new(BASE64_STANDARD.decode(&text[start..end]).ok()?);
                    let Cow::Owned(changed) = self.disguise(&plain) else { return None };
                    Some((start..end, BASE64_STANDARD.encode(&*Zeroizing::new(changed))))
                };
                let recoded =
                    matches!(form.spelling, Spelling::Base64 { .. }).then(recoded).flatten();
                let (whole, own) = recoded.unwrap_or((range, own));
                out.extend_from_slice(&text[done..whole.start]);
                out.extend_from_slice(own.as_bytes());
                range = whole;
            }
            done = done.max(range.end);
        }
        out.extend_from_slice(&text[done..]);
        out.into()
    }

    /// Starts a stream.
    pub fn stream(self: Arc<Self>) -> Erasing {
        Erasing { eraser: self, came: Vec::new(), leaves: Vec::new() }
    }

    /// Each stretch to overwrite, with where its match ends. They are in the order of that and then
    /// the shortest first, so that a value's mask covers those of its parts.
    fn places(&self, text: &[u8]) -> Vec<(Range<usize>, usize, &Form)> {
        let mut places: Vec<_> = self
            .find(text)
            .into_iter()
            .map(|(range, form)| (range.clone(), range.end, form))
            .collect();
        if let Some(unwrapped) = Unwrapped::of(text) {
            for (range, form) in self.find(&unwrapped.text) {
                let pieces = unwrapped.pieces(range);
                let end = pieces.last().map_or(0, |last| last.end);
                places.extend(pieces.into_iter().map(|piece| (piece, end, form)));
            }
        }
        places.sort_by_key(|(_, end, form)| {
            (*end, form.len(), self.targets[form.name as usize].placeholder.is_some())
        });
        places
    }

    fn find(&self, text: &[u8]) -> Vec<(Range<usize>, &Form)> {
        let mut found = Vec::new();
        let mut confirm = |form: usize, start: usize| {
            let form = &self.forms.list[form];
            let Some(there) = text.get(start..start + form.len()) else { return };
            // It reads to the end, so that its time does not tell how much was right.
            let pairs = self.forms.bytes(form).iter().zip(there);
            if pairs.fold(true, |all, (&own, &byte)| all & form.spelling.accepts(own, byte)) {
                found.push((start..start + form.len(), form));
            }
        };
        self.long.scan(text, &mut confirm);
        self.short.scan(text, &mut confirm);
        found
    }

    fn overwrite(&self, form: &Form, place: &mut [u8]) {
        let Target { name, placeholder, .. } = &self.targets[form.name as usize];
        if form.spelling != Spelling::Exact {
            // It is a digit in hex and in base64, so the rest still decodes.
            return place.fill(b'0');
        }
        let mask = || format!("[REDACTED:{}]", mask::label(name));
        let text =
            placeholder.clone().filter(|text| text.len() == place.len()).unwrap_or_else(mask);
        place.fill(b'*');
        if let Some(start) = place.get_mut(..text.len()) {
            start.copy_from_slice(text.as_bytes());
        }
    }

    fn tail(&self, text: &[u8]) -> usize {
        let mut len = 0;
        while let rest @ [.., last] = &text[..text.len() - len]
            && len < Self::REACH
        {
            len += match *last {
                b'\n' | b'\r' | b' ' if let open @ 1.. = wraps::open_break(rest) => open,
                byte if self.held[usize::from(byte)] => 1,
                _ => break,
            };
        }
        len.min(Self::REACH)
    }
}

impl Erasing {
    /// Takes the next chunk and returns what may leave. The last word or wrapped lines wait for the
    /// next chunk, whatever they are, unless this one `ends` a message.
    pub fn feed<'a>(&mut self, chunk: &'a [u8], ends: bool) -> Cow<'a, [u8]> {
        let Self { eraser, came, leaves } = self;
        if came.is_empty() && (ends || eraser.tail(chunk) == 0) {
            return eraser.erase(chunk);
        }
        came.extend_from_slice(chunk);
        let mut clean = [&leaves[..], chunk].concat();
        for (range, _, form) in eraser.places(came).into_iter().filter(|one| one.1 > leaves.len()) {
            eraser.overwrite(form, &mut clean[range]);
        }
        let cut = came.len() - if ends { 0 } else { eraser.tail(came) };
        came.drain(..cut);
        *leaves = clean.split_off(cut);
        Cow::Owned(clean)
    }
}

impl fmt::Debug for Eraser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eraser").field("targets", &self.targets.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Erasing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Erasing").finish_non_exhaustive()
    }
}
