//! The filter through its public interface. Secrets are visibly fake or generated here.
#![allow(clippy::unwrap_used)]

mod adapters;
mod known;
mod patterns;
mod silence;
mod tags;
mod unchanged;

use keyfold_redact::{Policy, Redactor};

/// Generated base62, the same for the same length.
fn opaque(len: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.alphanumeric()).collect()
}

fn github_token() -> String {
    format!("ghp_{}", opaque(36))
}

/// A redactor that knows `value` as `V`.
fn knowing(value: impl AsRef<[u8]>) -> Redactor {
    Redactor::builder().secret("V", &value.as_ref().into()).build()
}

/// The output for `input`, checked to be the same for several chunkings and on a second pass.
#[track_caller]
fn clean_as(redactor: &Redactor, policy: Policy, input: impl AsRef<[u8]>) -> Vec<u8> {
    let chunked = |input: &[u8], size: usize| {
        let (mut stream, mut out) = (redactor.stream_with(policy), Vec::new());
        input.chunks(size).for_each(|chunk| stream.feed(chunk, &mut out));
        stream.finish(&mut out);
        out
    };
    let input = input.as_ref();
    let whole = chunked(input, usize::MAX);
    let sizes = if input.len() < 10_000 { [1, 2, 7] } else { [61, 4096, 65_537] };
    for size in sizes {
        assert!(chunked(input, size) == whole, "chunks of {size}: {}", input.escape_ascii());
    }
    assert!(chunked(&whole, usize::MAX) == whole, "second pass: {}", whole.escape_ascii());
    whole
}

#[track_caller]
fn clean(redactor: &Redactor, input: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(&clean_as(redactor, Policy::Standard, input)).into_owned()
}
