//! Taking a secret from standard input, or from a prompt that does not show it.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::fd::AsFd,
};

use keyfold_broker::{Secret, Text, without_line_ending};
use zeroize::Zeroizing;

use crate::error::CliError;

const MAX_BYTES: usize = 1 << 20;
const NAME: &str = "standard input";

/// The value, less one line ending at its end.
pub(crate) fn secret(prompt: &str) -> Result<Secret, CliError> {
    let failed = |source| CliError::Read { name: NAME.into(), source };
    let value: Secret = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("{prompt} (not shown): ")).map_err(failed)?.into()
    } else {
        // Not through `Stdin`, whose buffer would keep a copy.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned().map_err(failed)?);
        let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_BYTES + 1));
        input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() > MAX_BYTES {
            return Err(CliError::ValueTooLarge);
        }
        without_line_ending(Text::value(NAME.as_ref(), bytes)?.as_str().as_bytes()).into()
    };
    if value.expose().is_empty() { Err(CliError::NoValue) } else { Ok(value) }
}
