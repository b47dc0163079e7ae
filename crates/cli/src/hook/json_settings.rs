//! keyfold's entries in the JSON settings of Claude Code and Codex. Every other byte stays.

use jsonc_parser::{
    ParseOptions,
    cst::{CstNode, CstObject, CstRootNode},
    json,
};

use super::{
    Host,
    scripts::{PREFIX_VARIABLE, is_prefix},
};

fn text(node: Option<CstNode>) -> Option<String> {
    node?.as_string_lit()?.decoded_value().ok()
}

/// `old` with `command` as keyfold's only hook, or with none; and likewise its shell prefix.
pub(super) fn edited(
    old: &str,
    host: Host,
    command: Option<&str>,
    prefix: Option<&str>,
) -> Result<String, String> {
    // The hosts take no comment and no comma at the end, which this parser would.
    if let Some(error) =
        serde_json::from_str::<serde::de::IgnoredAny>(old).err().filter(|_| !old.trim().is_empty())
    {
        return Err(format!("line {} is not valid JSON", error.line()));
    }
    let root = CstRootNode::parse(old, &ParseOptions::default())
        .map_err(|error| format!("line {} is not valid JSON", error.line_display()))?;
    if command.is_none() && root.value().is_none() {
        return Ok(old.into());
    }
    let settings = root.object_value_or_create().ok_or("it is not a JSON object")?;
    let mut was_there = false;
    for event in host.events() {
        was_there |= set_hook(&settings, host, event, command)?;
    }
    remove_if_empty(&settings, "hooks", was_there);
    if host == Host::ClaudeCode {
        set_prefix(&settings, prefix)?;
    }
    Ok(root.to_string())
}

/// Returns whether it took an entry out.
fn set_hook(
    settings: &CstObject,
    host: Host,
    event: &str,
    command: Option<&str>,
) -> Result<bool, String> {
    let (mut is_set, mut has_removed) = (false, false);
    let hooks = settings.object_value("hooks");
    let groups = hooks.as_ref().and_then(|hooks| hooks.array_value(event));
    for group in groups.iter().flat_map(|all| all.elements()).filter_map(|one| one.as_object()) {
        let Some(entries) = group.array_value("hooks") else { continue };
        for entry in entries.elements().iter().filter_map(CstNode::as_object) {
            let Some(own) = entry.get("command") else { continue };
            let Some(old) = text(own.value()).filter(|old| host.is_ours(old)) else { continue };
            match command.filter(|_| !is_set && group.get("matcher").is_none()) {
                Some(new) => {
                    is_set = true;
                    if old != new {
                        own.set_value(new.into());
                    }
                }
                None if entries.elements().len() == 1 => {
                    group.clone().remove();
                    has_removed = true;
                }
                None => entry.remove(),
            }
        }
    }
    if let Some(command) = command.filter(|_| !is_set) {
        let hooks = settings.object_value_or_create("hooks").ok_or("\"hooks\" is no object")?;
        let groups = hooks.array_value_or_create(event).ok_or(format!("\"{event}\" is no list"))?;
        groups.append(json!({"hooks": [{"type": "command", "command": command, "timeout": 60}]}));
    }
    hooks.iter().for_each(|hooks| remove_if_empty(hooks, event, has_removed));
    Ok(has_removed)
}

/// Another program's prefix is left as it is.
fn set_prefix(settings: &CstObject, prefix: Option<&str>) -> Result<(), String> {
    let own = settings.object_value("env").and_then(|env| env.get(PREFIX_VARIABLE));
    let old = own.as_ref().and_then(|own| text(own.value()));
    match (own, prefix) {
        _ if old.as_deref().is_some_and(|old| !is_prefix(old) || Some(old) == prefix) => {}
        (Some(own), Some(new)) => own.set_value(new.into()),
        (Some(own), None) => {
            own.remove();
            remove_if_empty(settings, "env", true);
        }
        (None, Some(new)) => {
            let env = settings.object_value_or_create("env").ok_or("\"env\" is no object")?;
            env.append(PREFIX_VARIABLE, new.into());
        }
        (None, None) => {}
    }
    Ok(())
}

fn remove_if_empty(parent: &CstObject, name: &str, was_emptied: bool) {
    let is_empty = |node: CstNode| node.children_exclude_trivia_and_tokens().is_empty();
    if let Some(own) =
        parent.get(name).filter(|own| was_emptied && own.value().is_some_and(is_empty))
    {
        own.remove();
    }
}
