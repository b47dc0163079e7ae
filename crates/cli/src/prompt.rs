//! Asking the person at the controlling terminal, whatever the standard streams are.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    time::Instant,
};

use keyfold_broker::{Alert, Approver, Decision};
use rustix::{event::PollFlags, process, termios};

use crate::console;

/// A longer command may not fit on the screen.
const SCREEN_LINES: usize = 15;

#[derive(Debug)]
pub(crate) struct Terminal(File);

impl Terminal {
    /// The terminal, if we have one and are in its foreground. A background job would be stopped.
    pub(crate) fn open() -> Option<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
        (termios::tcgetpgrp(&terminal).ok()? == process::getpgrp()).then_some(Self(terminal))
    }

    /// One line, a byte at a time, since what follows it is for the command.
    fn answer(&self, deadline: Instant) -> io::Result<Option<String>> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while console::wait(
            self.0.as_fd(),
            PollFlags::IN,
            Some(deadline.saturating_duration_since(Instant::now())),
        )? {
            if (&self.0).read(&mut byte)? == 0 || matches!(&byte, b"\n" | b"\r") {
                return Ok(Some(String::from_utf8_lossy(&line).trim().to_lowercase()));
            }
            line.push(byte[0]);
        }
        // Half an answer must not reach the shell.
        termios::tcflush(&self.0, termios::QueueSelector::IFlush)?;
        (&self.0).write_all(b"\n").map(|()| None)
    }
}

impl Approver for Terminal {
    fn ask(&self, alert: &Alert<'_>) -> Option<Decision> {
        // What was typed before the question is no answer to it.
        termios::tcflush(&self.0, termios::QueueSelector::IFlush).ok()?;
        (&self.0).write_all(question(alert).as_bytes()).ok()?;
        Some(match &*self.answer(Instant::now() + alert.timeout).ok()?? {
            "o" | "once" | "y" | "yes" => Decision::Once,
            "s" | "session" => Decision::Session,
            "a" | "always" => Decision::Always,
            _ => Decision::Deny,
        })
    }
}

fn question(alert: &Alert<'_>) -> String {
    let mut text = format!(
        "keyfold: a command of profile {} needs your approval, in {}\n\n",
        alert.profile, alert.folder
    );
    text += &quoted(alert.command);
    alert.findings.iter().for_each(|finding| text += &format!("  {finding}\n"));
    alert.notes.iter().for_each(|note| text += &format!("  note: {note}\n"));
    let choice = |choice: &Decision| match choice {
        Decision::Once => "[o]nce".into(),
        Decision::Session => "[s]ession".into(),
        Decision::Always => {
            format!("[a]lways (these rules, for {} days)", alert.grant_life.as_secs() / 86_400)
        }
        Decision::Deny => "[d]eny".into(),
    };
    let choices: Vec<String> = alert.choices.iter().map(choice).collect();
    text + &format!(
        "\nAllow it? {}; denied after {} s: ",
        choices.join(", "),
        alert.timeout.as_secs()
    )
}

/// A long run of white space, which could push the rest off the screen, is given as its length.
fn squeeze(line: &str) -> String {
    let chars: Vec<_> = line.chars().collect();
    let runs = chars.chunk_by(|a, b| a.is_whitespace() == b.is_whitespace());
    runs.map(|run| {
        if run.len() > 40 && run[0].is_whitespace() {
            format!(" [{} spaces] ", run.len())
        } else {
            run.iter().collect()
        }
    })
    .collect()
}

/// A command as a person is shown it.
pub(crate) fn quoted(command: &str) -> String {
    let mut text = String::new();
    // The bar keeps a line of the command from passing for one of ours.
    let (mut lines, mut blank) = (0, false);
    for line in command.lines() {
        if !(std::mem::replace(&mut blank, line.trim().is_empty()) && blank) {
            text += &format!("  | {}\n", squeeze(line));
            lines += 1 + line.trim().len() / 80;
        }
    }
    text.push('\n');
    if lines > SCREEN_LINES {
        text += &format!("  note: that is about {lines} lines; scroll up to read them all\n");
    }
    text
}
