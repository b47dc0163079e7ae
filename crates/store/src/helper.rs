//! Running a program that prints a secret, such as a password manager's.

use std::{
    io::{self, Read},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use keyfold_core::{Secret, process_env};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Pid, Signal, kill_process_group},
};
use serde::Deserialize;
use zeroize::Zeroizing;

use crate::Glob;

const MAX_OUTPUT: usize = 1 << 20;
const TICK: Duration = Duration::from_millis(20);

/// A `[commands.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// The program and its arguments. No shell reads them.
    pub argv: Vec<String>,
    /// The variables of keyfold's own environment that it gets, beside the global names.
    #[serde(default)]
    pub env: Vec<Glob>,
    /// How many seconds it may take; 60 if not given.
    pub timeout_s: Option<std::num::NonZeroU32>,
}

/// Why a helper gave no value. What it printed is left out, since that may be a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum HelperError {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("failed with {0}")]
    Failed(ExitStatus),
    #[error("did not end within {0} s")]
    TimedOut(u64),
    #[error("printed more than 1 MiB")]
    TooLarge,
}

impl Helper {
    /// Runs it in `folder` with no input, and returns what it printed, less a last line ending.
    ///
    /// # Errors
    ///
    /// If it does not succeed in time.
    pub fn run(&self, folder: &Path) -> Result<Secret, HelperError> {
        match self.capture(folder)? {
            (status, output) if status.success() => Ok(output),
            (status, _) => Err(HelperError::Failed(status)),
        }
    }

    /// As [`run`](Self::run), for a program whose exit status is part of its answer.
    ///
    /// # Errors
    ///
    /// If it does not end in time.
    pub fn capture(&self, folder: &Path) -> Result<(ExitStatus, Secret), HelperError> {
        let empty = || io::Error::other("its argv is empty");
        let (program, args) = self.argv.split_first().ok_or_else(empty)?;
        let mut command = Command::new(program);
        command.args(args).current_dir(folder).env_clear();
        for (name, _) in process_env::vars() {
            let passes = |name: &&str| process_env::is_global(name) || Glob::any(&self.env, name);
            command
                .envs(name.to_str().filter(passes).and_then(process_env::var).map(|v| (&name, v)));
        }
        // For one user it stays in our process group, where it can prompt and Ctrl-C reaches it.
        let grouped = keyfold_core::is_multiplexing();
        if grouped {
            command.process_group(0);
        }
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output = self.collect(&mut child);
        if child.try_wait()?.is_none() {
            match grouped {
                true => kill_process_group(Pid::from_child(&child), Signal::KILL)
                    .map_err(io::Error::from)?,
                false => child.kill()?,
            }
            child.wait()?;
        }
        output.map(|(status, output)| (status, without_line_ending(&output).into()))
    }

    /// Reads until the program has ended, since a daemon that it started may keep the pipe open.
    fn collect(&self, child: &mut Child) -> Result<(ExitStatus, Zeroizing<Vec<u8>>), HelperError> {
        let seconds = self.timeout_s.map_or(60, |seconds| seconds.get().into());
        let deadline = Instant::now() + Duration::from_secs(seconds);
        let mut pipe = child.stdout.take().expect("it was piped");
        let (mut output, mut len) = (Zeroizing::new(vec![0; MAX_OUTPUT + 1]), 0);
        let mut open = true;
        loop {
            let status = child.try_wait()?;
            let wait = if status.is_some() { Duration::ZERO } else { TICK };
            let mut watched = [PollFd::new(&pipe, PollFlags::IN)];
            if open
                && poll(&mut watched, wait.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
            {
                let read = pipe.read(&mut output[len..])?;
                (open, len) = (read > 0, len + read);
            } else if let Some(status) = status {
                output.truncate(len);
                return Ok((status, output));
            } else if !open {
                std::thread::sleep(TICK / 100);
            }
            if len > MAX_OUTPUT {
                return Err(HelperError::TooLarge);
            }
            if Instant::now() > deadline {
                return Err(HelperError::TimedOut(seconds));
            }
        }
    }
}

/// `text` less the one line ending that printing or pasting a value adds.
pub fn without_line_ending(text: &[u8]) -> &[u8] {
    text.strip_suffix(b"\r\n").or_else(|| text.strip_suffix(b"\n")).unwrap_or(text)
}
