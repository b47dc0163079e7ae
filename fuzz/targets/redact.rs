//! The redactor agrees with its plain twin, however its input is cut.
#![no_main]

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfold_redact::{MaskStyle, Policy, Redactor, twin};

const VALUES: [&str; 4] = [
    "FAKEq7Zk2Lw9Xr4Tn8Vb1Mc6Hd3Js5Pf0GyUe2Ka7Wo9Qi4Rz",
    "FAKEx9Kd27LmQ",
    "fake \"p&'é/+x",
    "Fk3z9",
];

/// For the twin, which knows no tags; and with tags and partial masks.
fn redactors(values: &[String]) -> [Redactor; 2] {
    let named = values.iter().enumerate();
    let teach = |all: keyfold_redact::Builder, (n, value): (usize, &String)| {
        all.secret(&format!("V{n}"), &value.as_str().into())
    };
    let usual = named.fold(Redactor::builder(), teach).build();
    [usual.to_builder().tags([]).build(), usual.to_builder().mask(MaskStyle::Partial).build()]
}

/// Bytes that UTF-8 never has stand for a form of a value, which the fuzzer would not guess.
fn spelt_out(mut script: &[u8], values: &[String]) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some((&first, rest)) = script.split_first() {
        let (0xfc.., &[which, start, end, ref after @ ..]) = (first, rest) else {
            text.push(first);
            script = rest;
            continue;
        };
        let value = &values[usize::from(which) % values.len()];
        let form = match first {
            0xfc => {
                BASE64_STANDARD.encode(["", "a", "ab"][usize::from(which) / 86].to_owned() + value)
            }
            0xfd => value.bytes().map(|byte| format!("{byte:02x}")).collect(),
            0xfe => serde_json::to_string(value).unwrap(),
            _ => value.clone(),
        };
        text.extend(form.bytes().take(end.into()).skip(usize::from(start) % 64));
        script = after;
    }
    // The twin is slow.
    text.truncate(400);
    text
}

fn check(
    [plain, partial]: &[Redactor; 2],
    values: &[String],
    policy: Policy,
    cut: usize,
    script: &[u8],
) {
    let input = spelt_out(script, values);
    let shown = |bytes: Vec<u8>| bytes.escape_ascii().to_string();
    let whole = |redactor: &Redactor| shown(redactor.stream_with(policy).whole(&input));
    let about = || format!("{values:?}, {policy:?}, by {cut}: {}", input.escape_ascii());
    assert_eq!(whole(plain), shown(twin::redact(&input, values, policy)), "{}", about());
    for redactor in [plain, partial] {
        let (mut stream, mut out) = (redactor.stream_with(policy), Vec::new());
        input.chunks(cut).for_each(|chunk| stream.feed(chunk, &mut out));
        stream.finish(&mut out);
        assert_eq!(shown(out), whole(redactor), "{}", about());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static USUAL: LazyLock<[Redactor; 2]> = LazyLock::new(|| redactors(&VALUES.map(Into::into)));
    let Some((&choice, script)) = bytes.split_first() else { return };
    let policy = if choice & 1 == 0 { Policy::Standard } else { Policy::EnvDump };
    let cut = 1 + usize::from(choice >> 2);
    match script.iter().position(|&byte| byte == b'\t').filter(|_| choice & 2 != 0) {
        Some(at) => {
            let own = [String::from_utf8_lossy(&script[..at.min(80)]).into_owned()];
            check(&redactors(&own), &own, policy, cut, &script[at + 1..]);
        }
        None => check(&USUAL, &VALUES.map(Into::into), policy, cut, script),
    }
});
