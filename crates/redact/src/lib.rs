//! A streaming secret redactor and tag scrubber: bytes in, bytes out.
//!
//! ```
//! use keyfold_redact::Redactor;
//!
//! let redactor = Redactor::builder().secret("DB_PASSWORD", &"fake-hunter2".into()).build();
//! assert_eq!(redactor.redact_str("login with fake-hunter2"), "login with [REDACTED:DB_PASSWORD]");
//!
//! // A stream gives the same output however the input is cut.
//! let (mut stream, mut out) = (redactor.stream(), Vec::new());
//! stream.feed(b"login with fake-hu", &mut out);
//! stream.feed(b"nter2\n", &mut out);
//! stream.finish(&mut out);
//! assert_eq!(out, b"login with [REDACTED:DB_PASSWORD]\n");
//! ```
//!
//! [`Writer`] wraps any `Write`. The `tokio` feature adds `AsyncWriter`, and the `tracing` feature
//! adds `LogWriter` for `tracing-subscriber`.
#![forbid(unsafe_code)]

#[cfg(feature = "tokio")]
mod async_writer;
mod block;
mod class;
mod classify;
mod eraser;
mod findings;
mod known;
#[cfg(feature = "tracing")]
mod log_writer;
mod mask;
mod masker;
mod names;
mod noise;
mod patterns;
mod redactor;
mod shape;
mod squeeze;
mod stream;
mod tags;
#[cfg(any(test, fuzzing))]
pub mod twin;
mod window;
mod writer;

#[cfg(feature = "tokio")]
pub use async_writer::AsyncWriter;
pub use classify::{Secrecy, classify, names_a_secret};
pub use eraser::{Eraser, Erasing, Target};
pub use known::MIN_LEN;
#[cfg(feature = "tracing")]
pub use log_writer::LogWriter;
pub use mask::MaskStyle;
pub use patterns::{Policy, vendor_prefix};
pub use redactor::{Builder, Redactor};
pub use stream::{IDLE, Lesson, Report, Stream};
pub use tags::{InvalidTag, Tag};
pub use writer::Writer;
