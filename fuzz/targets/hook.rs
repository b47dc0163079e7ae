//! Whatever a host sends, the answer is its JSON, and no known value in a result gets through.
#![no_main]

use std::{fs, sync::LazyLock};

use serde_json::Value;
use tempfile::TempDir;

const KEY: &str = "FAKEq7Zk2Lw9Xr4Tn8";

fn home() -> TempDir {
    let home = TempDir::new().unwrap();
    fs::create_dir_all(home.path().join("profiles/acme")).unwrap();
    fs::write(home.path().join("profiles/acme/.env"), format!("API_KEY={KEY}")).unwrap();
    fs::write(home.path().join("keyfold.toml"), "profile_defaults.content.packages = false")
        .unwrap();
    home
}

libfuzzer_sys::fuzz_target!(|event: &[u8]| {
    static HOME: LazyLock<TempDir> = LazyLock::new(home);
    let host = ["claude-code", "codex", "hermes"][event.len() % 3];
    let reply = keyfold_cli::answer_hook(HOME.path(), "acme", host, event);
    if !reply.is_empty() {
        serde_json::from_str::<&serde_json::value::RawValue>(&reply).unwrap();
    }
    let text = String::from_utf8_lossy(event);
    let Ok(event) = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) else {
        return;
    };
    if event["hook_event_name"] == "PostToolUse" && host != "hermes" {
        let holds_key = event["tool_response"].to_string().contains(KEY);
        assert!(!(holds_key && reply.is_empty()) && !reply.contains(KEY), "{host}: {reply}");
    }
    let is_call = event["hook_event_name"] == "PreToolUse" && event["tool_name"] == "Bash";
    if is_call && host != "hermes" && event["tool_input"]["command"] == "reboot" {
        assert!(reply.contains(r#""permissionDecision":"deny""#), "{host}: {reply}");
    }
});
