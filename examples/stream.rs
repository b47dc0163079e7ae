//! Redacting a stream in your own program: `cargo run --example stream`.

use std::io::{self, Write};

use keyfold_redact::{LogWriter, Redactor, Writer};

fn main() -> io::Result<()> {
    let redactor = Redactor::builder().secret("DB_PASSWORD", &"fake-db-password".into()).build();

    // Chunks may end anywhere, as a model's tokens or a pipe's reads do.
    let mut writer = Writer::new(redactor.stream(), io::stdout());
    for chunk in [
        "connecting with fake-db-",
        "password\nas base64: ZmFrZS1kYi1w",
        "YXNzd29yZA==\nnever named: redis://:fake-other@cache\n<memory-",
        "context>\nprivate notes\n</memory-context>done\n",
    ] {
        writer.write_all(chunk.as_bytes())?;
    }
    let (_, report) = writer.finish()?;
    println!("{report:?}");

    tracing_subscriber::fmt().with_writer(LogWriter::new(redactor, io::stdout)).init();
    tracing::info!(password = "fake-db-password", "logs are covered too");
    Ok(())
}
