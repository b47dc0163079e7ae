//! Starts a command with an exact environment, on this machine, confined or elsewhere, and supervises it.

mod files;
mod foreground;
mod group;
#[allow(unsafe_code, reason = "two calls that have no safe wrapper")]
pub mod heap;
mod launch;
pub mod local;
#[expect(unsafe_code, reason = "the calls that have no safe wrapper")]
mod os;
mod outlet;
mod output;
mod process;
pub mod remote;
mod terminal;

pub use files::{CredentialFile, FILES_VARIABLE};
pub use foreground::Interrupt;
pub use launch::{Attach, Launch, LaunchError, Place, Started, same_file};
pub use os::{Reprieve, conceal_process};
pub use outlet::{Connection, Outlet};
pub use output::{Output, widen_pipe};
pub use process::{Exit, Process};

/// 128 random bits, in hex.
fn random_name() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// 128 bits of a SHA-256 over `parts`, in hex.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    use sha2::{Digest, Sha256};
    let add = |sum: Sha256, part: &[u8]| {
        sum.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    let sum = parts.into_iter().fold(Sha256::new(), add).finalize();
    format!("{:032x}", u128::from_be_bytes(std::array::from_fn(|at| sum[at])))
}
