//! No text crashes the guard, hides the floor from it, or is a command once it is quoted.
#![no_main]

use std::sync::{LazyLock, Once};

use keyfold_guard::{Context, Language, Subject, Verdict};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static CONTEXT: LazyLock<Context> =
        LazyLock::new(|| Context::new("/home/me", "/home/me/project"));
    // The guard takes a panic of its parser for text that does not parse. Any other is a finding.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let abort = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|at| at.file().contains("/rable-")) {
                abort(panic);
            }
        }));
    });
    let text = &*String::from_utf8_lossy(bytes);
    let verdict = |script: String| CONTEXT.judge(&Subject::Script(script)).verdict();

    drop(CONTEXT.judge(&Subject::Argv(text.split(' ').map(Into::into).collect())));
    let name = ["py", "js", "rb", "pl", "php", "awk"][text.len() % 6];
    drop(CONTEXT.judge(&Subject::Code(Language::of_name(name).unwrap(), text.into())));
    let _ = Subject::Script(text.into()).dumps_environment();

    assert_eq!(verdict(format!("reboot\n{text}")), Verdict::Deny, "{text:?}");
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) && text.len() < 24 {
        let quoted = format!("echo '{}'", text.replace('\'', r"'\''"));
        assert_eq!(verdict(quoted), Verdict::Allow, "{text:?}");
    }
    // Whatever passes must not swallow the line after it, unless the shell would too.
    let swallows = text.contains("<<") || text.ends_with('\\') || text.contains("alias");
    if !swallows && verdict(text.into()) == Verdict::Allow {
        assert_ne!(verdict(format!("{text}\n\n/sbin/reboot")), Verdict::Allow, "{text:?}");
    }
});
