//! `Write`, `AsyncWrite` and `tracing`.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use keyfold_redact::{AsyncWriter, LogWriter, Writer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::knowing;

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Shared {
    /// Takes at most 3 bytes at a time.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(&mut *self.0.lock().unwrap(), &bytes[..bytes.len().min(3)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_flush_does_not_release_half_a_secret_and_a_drop_loses_nothing() {
    let out = Shared::default();
    let mut writer = Writer::new(knowing("fake-value").stream(), out.clone());
    writer.write_all(b"a fake-v").unwrap();
    writer.flush().unwrap();
    assert_eq!(out.text(), "a ");
    writer.write_all(b"alue fake-").unwrap();
    drop(writer);
    assert_eq!(out.text(), "a [REDACTED:V] fake-");
}

#[test]
fn finishing_reports_the_masks_or_the_inner_error() {
    let mut writer = Writer::new(knowing("fake-value").stream(), Vec::new());
    writer.write_all(b"fake-value fake-value").unwrap();
    assert_eq!(writer.finish().unwrap().1.masks["V"], 2);

    let mut room = [0; 4];
    let mut writer = Writer::new(knowing("fake-value").stream(), &mut room[..]);
    writer.write_all(b"too long.\n").unwrap();
    assert_eq!(writer.finish().unwrap_err().kind(), io::ErrorKind::WriteZero);
}

#[tokio::test]
async fn an_async_writer_obeys_back_pressure() {
    let (near, mut far) = tokio::io::duplex(5);
    let mut writer = AsyncWriter::new(knowing("fake-value").stream(), near);
    let write = async {
        for chunk in "a fake-value, ".repeat(100).as_bytes().chunks(9) {
            writer.write_all(chunk).await.unwrap();
        }
        writer.shutdown().await.unwrap();
    };
    let mut text = String::new();
    tokio::join!(write, far.read_to_string(&mut text)).1.unwrap();
    assert_eq!(text, "a [REDACTED:V], ".repeat(100));
    assert_eq!(writer.into_parts().1.masks["V"], 100);
}

#[test]
fn log_events_are_redacted() {
    let out = Shared::default();
    let inner = out.clone();
    let writer = LogWriter::new(knowing("fake-value"), move || inner.clone());
    let subscriber =
        tracing_subscriber::fmt().without_time().with_target(false).with_writer(writer).finish();
    tracing::subscriber::with_default(subscriber, || {
        tracing::info!(field = "fake-value", "sent fake-value")
    });
    assert_eq!(out.text(), " INFO sent [REDACTED:V] field=\"[REDACTED:V]\"\n");
}
