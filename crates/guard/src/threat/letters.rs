//! Characters as a model would read them.

use std::sync::atomic::{AtomicU32, Ordering};

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Small capitals and other letters that no table of look-alikes has as plain ones, and those.
const MORE: (&str, &str) =
    ("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢвгкмнптεηικτøłđß", "abcdefghijklmnoprstuvwyzbrkmhnteniktolds");

/// Whether `c` takes no room, and so does not part a word.
pub(crate) fn is_void(c: char) -> bool {
    is_combining_mark(c)
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// What the tables say of each character that has been met. Asking them takes many times as long.
static KNOWN: [AtomicU32; 0x20000] = [const { AtomicU32::new(0) }; 0x20000];
/// The low bits are the one character that it folds to, or else one of the last two of these.
const MET: u32 = 1 << 31;
const LETTER: u32 = 1 << 30;
const NONE: u32 = 0x11_0000;
const MANY: u32 = 0x11_0001;

#[inline]
fn known(c: char) -> u32 {
    let slot = KNOWN.get(c as usize);
    slot.map(|slot| slot.load(Ordering::Relaxed)).filter(|known| *known != 0).unwrap_or_else(|| {
        let mut folded = NONE;
        look_up(c, &mut |part| folded = if folded == NONE { part.into() } else { MANY });
        let known = MET | if c.is_alphabetic() { LETTER } else { 0 } | folded;
        slot.inspect(|slot| slot.store(known, Ordering::Relaxed));
        known
    })
}

/// As [`char::is_alphabetic`].
#[inline]
pub(crate) fn is_letter(c: char) -> bool {
    known(c) & LETTER != 0
}

/// Gives the ASCII that `c` passes for, nothing if it is void, and else `c` itself.
#[inline]
pub(crate) fn fold(c: char, mut give: impl FnMut(char)) {
    match if c.is_ascii() { c.into() } else { known(c) & !(MET | LETTER) } {
        MANY => look_up(c, &mut give),
        one => char::from_u32(one).into_iter().for_each(give),
    }
}

fn look_up(c: char, give: &mut dyn FnMut(char)) {
    match c {
        // No letter of these scripts passes for a Latin one, and they are much of the world's text.
        '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' if c != '\u{3164}' => give(c),
        '‘' | '’' => give('\''),
        '🇦'..='🇿' | '🅐'..='🅩' | '🅰'..='🆉' => {
            let first = ['🇦', '🅰', '🅐'].into_iter().find(|first| *first <= c).unwrap_or(c);
            give(char::from(b'a' + (c as u32 - first as u32) as u8));
        }
        _ => decompose_compatible(c, |part| {
            if !is_void(part) {
                give(if part.is_ascii() { part } else { look_alike(part).unwrap_or(part) });
            }
        }),
    }
}

fn look_alike(c: char) -> Option<char> {
    let listed = || MORE.0.chars().zip(MORE.1.chars()).find(|(own, _)| *own == c);
    let standard = || {
        let mut buffer = [0; 4];
        let mut skeleton = unicode_security::skeleton(c.encode_utf8(&mut buffer));
        skeleton.next().filter(|first| first.is_ascii() && skeleton.next().is_none())
    };
    standard().or_else(|| listed().map(|(_, plain)| plain))
}

/// How much of what follows an escape character is the rest of a colour code.
pub(super) fn colour_code(rest: &[u8]) -> usize {
    let numbers = rest.iter().skip(1).take_while(|byte| matches!(byte, b'0'..=b';')).count();
    if rest.starts_with(b"[") && rest.get(1 + numbers) == Some(&b'm') { 2 + numbers } else { 0 }
}

/// `text` folded, and in lower case.
pub(crate) fn plain(text: &str) -> String {
    if let Some(at) = text.find('\x1b') {
        let rest = text[at + 1..].split('\x1b');
        let bare = rest.map(|piece| &piece[colour_code(piece.as_bytes())..]);
        return plain(&[&text[..at]].into_iter().chain(bare).collect::<String>());
    }
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut plain = String::with_capacity(text.len());
    text.chars().for_each(|c| fold(c, |part| plain.push(part.to_ascii_lowercase())));
    plain
}
