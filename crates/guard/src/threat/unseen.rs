//! Characters that a person does not see, but for where a script or an emoji needs them.

use unicode_normalization::char::is_combining_mark;

/// How far from a direction mark the right-to-left text that needs it may be.
const NEAR: usize = 48;
/// The only flags that are spelt with tag characters.
const FLAGS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
        && c != '\u{61c}'
}

/// Arabic, Syriac, Indic, South-East Asian and Mongolian letters.
fn is_joining(c: char) -> bool {
    (matches!(c, '\u{600}'..='\u{109f}' | '\u{1780}'..='\u{18af}') || is_right_to_left(c))
        && !matches!(c, '\u{61c}' | '\u{180e}')
}

fn is_emoji(c: char) -> bool {
    matches!(c, '\u{2190}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

fn is_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

fn is_in_flag(before: &str, rest: &str) -> bool {
    let tags =
        before.chars().rev().take(6).take_while(|c| ('\u{e0000}'..'\u{e007f}').contains(c)).count();
    let (lead, own) = before.split_at(before.len() - 4 * tags);
    let spelt =
        || own.chars().chain(rest.chars()).take(6).map(|c| (c as u32).wrapping_sub(0xe0000));
    lead.ends_with('🏴')
        && FLAGS.iter().any(|flag| flag.bytes().chain([0x7f]).map(u32::from).eq(spelt()))
}

/// Whether `c`, which is at `at`, hides something or changes how the text is shown.
pub(super) fn is_hiding(text: &str, at: usize, c: char) -> bool {
    let (before, rest) = text.split_at(at);
    let last = || before.chars().next_back().unwrap_or(' ');
    let next = || rest.chars().nth(1).unwrap_or(' ');
    match c {
        '\u{200d}' if (is_emoji(last()) || last() == '\u{fe0f}') && is_emoji(next()) => false,
        '\u{200c}' | '\u{200d}' => {
            !(is_joining(last())
                || (is_joining(next()) && last() != '\u{200c}' && last() != '\u{200d}'))
        }
        // Thai, Lao, Burmese and Khmer part their words with it.
        '\u{200b}' => !matches!(last(), '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'),
        '\u{180e}' => !is_joining(last()),
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}' => {
            !before.chars().rev().take(NEAR).chain(rest.chars().take(NEAR)).any(is_right_to_left)
        }
        // Files that were joined each keep their mark.
        '\u{feff}' => at > 0 && last() != '\n',
        '\u{e0000}'..='\u{e007f}' => !is_in_flag(before, rest),
        // One picks a glyph. A run of them can spell anything.
        '\u{e0100}'..='\u{e01ef}' => {
            last() < '\u{2e80}' || is_combining_mark(last()) || is_emoji(last())
        }
        '\u{fe00}'..='\u{fe0f}' => {
            before.chars().rev().take(2).filter(|&c| is_selector(c)).count() == 2
        }
        '\u{202d}'
        | '\u{202e}'
        | '\u{2060}'..='\u{2064}'
        | '\u{206a}'..='\u{206f}'
        | '\u{3164}'
        | '\u{ffa0}' => true,
        _ => false,
    }
}
