//! Taking a file, or a secret from standard input or from a prompt that does not show it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use keyfold_broker::{Secret, Text, without_line_ending};
use rustix::{
    buffer::spare_capacity,
    event::PollFlags,
    io::{read, retry_on_intr},
    stdio::stdin,
    termios::{self, LocalModes, OptionalActions, SpecialCodeIndex},
};
use zeroize::Zeroizing;

use crate::{console, error::CliError};

const MAX_BYTES: usize = 1 << 20;
const NAME: &str = "standard input";
/// Input that follows a line this soon is more of the same paste, and must not reach the shell.
const PASTE_GAP: Duration = Duration::from_millis(200);

/// The value, less one line ending at its end.
pub(crate) fn secret(prompt: &str) -> Result<Secret, CliError> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_BYTES + 1));
    let taken = if termios::isatty(stdin()) { ask(prompt, &mut bytes) } else { piped(&mut bytes) };
    taken.map_err(|source| match source.kind() {
        io::ErrorKind::Interrupted => CliError::Cancelled,
        _ => CliError::Read { name: NAME.into(), source },
    })?;
    if bytes.len() > MAX_BYTES {
        return Err(CliError::ValueTooLarge);
    }
    let text = Text::value(NAME.as_ref(), bytes)?;
    match without_line_ending(text.as_str().as_bytes()) {
        [] => Err(CliError::NoValue),
        value => Ok(value.into()),
    }
}

/// Not through `Stdin`, whose buffer would keep a copy.
fn piped(bytes: &mut Vec<u8>) -> io::Result<()> {
    while bytes.len() <= MAX_BYTES
        && console::wait(stdin(), PollFlags::IN, None)?
        && retry_on_intr(|| read(stdin(), spare_capacity(bytes)))? > 0
    {}
    Ok(())
}

fn ask(prompt: &str, bytes: &mut Vec<u8>) -> io::Result<()> {
    let usual = termios::tcgetattr(stdin())?;
    let mut hidden = usual.clone();
    // The terminal's own line editing would cut a long paste short.
    hidden.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
    hidden.special_codes[SpecialCodeIndex::VMIN] = 1;
    termios::tcsetattr(stdin(), OptionalActions::Now, &hidden)?;
    console::print_aside(&format!("{prompt} (not shown; end with Enter): "));
    let result = typed(bytes);
    termios::tcsetattr(stdin(), OptionalActions::Flush, &usual)?;
    console::print_aside("\n");
    result
}

fn typed(bytes: &mut Vec<u8>) -> io::Result<()> {
    const CTRL_C: u8 = 3;
    const CTRL_D: u8 = 4;
    const CTRL_U: u8 = 21;
    let mut key = [0];
    while console::wait(stdin(), PollFlags::IN, (key == *b"\n").then_some(PASTE_GAP))?
        && retry_on_intr(|| read(stdin(), &mut key))? > 0
    {
        match key[0] {
            CTRL_C => return Err(io::ErrorKind::Interrupted.into()),
            CTRL_D => break,
            _ if bytes.len() > MAX_BYTES => {}
            CTRL_U => bytes.clear(),
            // One character, with the bytes that continue it.
            8 | 127 => while bytes.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            byte => bytes.push(byte),
        }
    }
    Ok(())
}

/// All of a file, or of standard input for `-`, if it has at most `most` bytes.
pub(crate) fn file(path: &Path, most: usize) -> Result<Vec<u8>, CliError> {
    let read = || {
        let file =
            if path == "-" { stdin().try_clone_to_owned()?.into() } else { File::open(path)? };
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size <= most as u64 {
            bytes.reserve(size as usize + 1);
            file.take(most as u64 + 1).read_to_end(&mut bytes)?;
        }
        let is_within = bytes.len().max(size as usize) <= most;
        is_within
            .then_some(bytes)
            .ok_or_else(|| io::Error::other(format!("it is over {} MiB", most >> 20)))
    };
    let name = if path == "-" { NAME.into() } else { path.display().to_string() };
    read().map_err(|source| CliError::Read { name, source })
}
