//! An answer in each host's own format.

use serde_json::{Value, json, value::RawValue};

use super::Host;

pub(super) enum Reply {
    Pass,
    Deny(String),
    /// The call goes on to the host's own rules, with this input in place of its own.
    Go {
        ask: Option<String>,
        input: Option<Value>,
        notes: Vec<String>,
    },
    /// The model gets this JSON in place of the result.
    Replace {
        clean: String,
    },
    Withhold {
        why: String,
        result: Option<Box<RawValue>>,
    },
}

impl Reply {
    pub(super) fn in_words_of(self, host: Host) -> String {
        let block = |reason: String| json!({"decision": "block", "reason": reason});
        let reply = match (self, host) {
            (Self::Deny(reason), Host::Hermes) => block(reason),
            (Self::Pass, _) | (_, Host::Hermes) => return String::new(),
            (Self::Deny(reason), _) => json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }}),
            (Self::Go { ask: None, input: None, notes }, _) if notes.is_empty() => {
                return String::new();
            }
            (Self::Go { ask, input, notes }, _) => go(host, ask, input, &notes),
            (Self::Replace { clean }, Host::Codex) => block(as_text(clean)),
            (Self::Withhold { why, .. }, Host::Codex) => block(why),
            (Self::Replace { mut clean }, Host::ClaudeCode) => {
                // It is not parsed again, which would round numbers and fail on half a character.
                let start =
                    r#"{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":"#;
                clean.insert_str(0, start);
                return clean + "}}\n";
            }
            (Self::Withhold { why, result }, Host::ClaudeCode) => {
                let mut reply = block(why.clone());
                let blank = result.map(|result| keyfold_broker::withheld(&result, &why));
                reply["hookSpecificOutput"] = json!({
                    "hookEventName": "PostToolUse",
                    "updatedToolOutput": blank.and_then(|json| serde_json::from_str::<Value>(&json).ok()),
                });
                reply
            }
        };
        format!("{reply}\n")
    }
}

fn go(host: Host, ask: Option<String>, input: Option<Value>, notes: &[String]) -> Value {
    let mut reply = json!({});
    if !notes.is_empty() {
        reply["systemMessage"] = format!("keyfold: {}", notes.join("; ")).into();
    }
    if ask.is_some() || input.is_some() {
        reply["hookSpecificOutput"]["hookEventName"] = "PreToolUse".into();
    }
    if let Some(reason) = ask {
        reply["hookSpecificOutput"]["permissionDecision"] = "ask".into();
        reply["hookSpecificOutput"]["permissionDecisionReason"] = reason.into();
    }
    if let Some(input) = input {
        reply["hookSpecificOutput"]["updatedInput"] = input;
        // Codex takes a rewrite only with this, and still applies its rules. Claude Code would not.
        if host == Host::Codex {
            reply["hookSpecificOutput"]["permissionDecision"] = "allow".into();
        }
    }
    reply
}

/// Codex takes only text. That of an MCP result is its parts, unless it has more than text.
fn as_text(json: String) -> String {
    let result: Value = serde_json::from_str(&json).unwrap_or_default();
    let parts = result["content"].as_array().filter(|_| result["structuredContent"].is_null());
    let texts = parts.and_then(|all| all.iter().map(|part| part["text"].as_str()).collect());
    let text = result.as_str().map(Into::into).or(texts.map(|all: Vec<_>| all.join("\n")));
    // With an empty reason the hook counts as failed.
    text.filter(|text| !text.trim().is_empty()).unwrap_or(json)
}
