//! The output of an MCP server: JSON-RPC, a message a line, which a mask must not break.

use keyfold_redact::{Policy, Redactor, Report, Stream};
use serde::Deserialize;

use crate::json::Cleaner;

/// Output with no message in this much of its start is no server's.
const BANNER: usize = 16 << 10;
/// A longer first message, or any later one, is redacted as text.
const MAX_FIRST: usize = 1 << 20;
const MAX_MESSAGE: usize = 256 << 20;

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "jsonrpc")]
    _version: String,
}

/// A stream that takes each message whole, and all other lines as any stream does.
pub(crate) struct Messages {
    pub(crate) stream: Stream,
    policy: Policy,
    /// How much has gone by; `None` once there has been a message.
    banner: Option<usize>,
    /// The start of a line that may be one.
    line: Vec<u8>,
    is_mid_line: bool,
    report: Report,
}

impl Messages {
    /// It looks for messages only if the output `may_serve`.
    pub(crate) fn new(redactor: &Redactor, policy: Policy, may_serve: bool) -> Self {
        Self {
            stream: redactor.stream_with(policy),
            policy,
            banner: Some(if may_serve { 0 } else { BANNER }),
            line: Vec::new(),
            is_mid_line: false,
            report: Report::default(),
        }
    }

    pub(crate) fn push(&mut self, mut input: &[u8], out: &mut Vec<u8>) {
        while !input.is_empty() {
            if self.line.is_empty() && self.banner.is_some_and(|len| len >= BANNER) {
                return self.stream.push(input, out);
            }
            let (piece, rest) =
                input.split_at(memchr::memchr(b'\n', input).map_or(input.len(), |at| at + 1));
            input = rest;
            self.banner.iter_mut().for_each(|len| *len += piece.len());
            let is_held = !self.line.is_empty() || (!self.is_mid_line && piece.starts_with(b"{"));
            self.is_mid_line = !piece.ends_with(b"\n");
            if !is_held {
                self.stream.push(piece, out);
                continue;
            }
            self.line.extend_from_slice(piece);
            let most = if self.banner.is_some() { MAX_FIRST } else { MAX_MESSAGE };
            if !self.is_mid_line || self.line.len() > most {
                self.release(out);
            }
        }
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        let line = std::mem::take(&mut self.line);
        let is_message = |text: &&str| serde_json::from_str::<Message>(text).is_ok();
        let Some(message) = std::str::from_utf8(&line).ok().filter(is_message) else {
            return self.stream.push(&line, out);
        };
        self.banner = None;
        let redactor = self.stream.redactor().clone();
        let before = std::mem::replace(&mut self.stream, redactor.stream_with(self.policy));
        self.report.add(&before.finish(out));
        let mut cleaner = Cleaner::new(redactor, self.policy);
        out.extend_from_slice(cleaner.json(message).as_bytes());
        self.report.add(&cleaner.report);
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.stream.is_holding() || !self.line.is_empty()
    }

    /// As [`Stream::idle`]. Only a server's unfinished line waits.
    pub(crate) fn idle(&mut self, out: &mut Vec<u8>) {
        if self.banner.is_some() && memchr::memmem::find(&self.line, b"\"jsonrpc\"").is_none() {
            self.stream.push(&std::mem::take(&mut self.line), out);
        }
        self.stream.idle(out);
    }

    pub(crate) fn finish(mut self, out: &mut Vec<u8>) -> Report {
        self.release(out);
        self.report.add(&self.stream.finish(out));
        self.report
    }
}
