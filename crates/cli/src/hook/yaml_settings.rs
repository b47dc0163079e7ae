//! keyfold's entry in Hermes' `config.yaml`. Whole lines are added or removed, and the result is read
//! back to see that nothing else has changed.

use serde_json::{Value, json};

use super::Host;

const EVENT: &str = "pre_tool_call";

pub(super) fn parse(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text).map_err(|error| {
        let line = error.location().map(|place| format!(" at line {}", place.line()));
        format!("it is not valid YAML{}", line.unwrap_or_default())
    })
}

fn is_ours(entry: &Value) -> bool {
    entry["command"].as_str().is_some_and(|command| Host::Hermes.is_ours(command))
}

/// keyfold's entries, and all else.
fn split(text: &str) -> Result<(Vec<Value>, Value), String> {
    let mut rest = Some(parse(text)?).filter(|all| !all.is_null()).unwrap_or(json!({}));
    let list =
        rest.get_mut("hooks").and_then(|hooks| hooks.get_mut(EVENT)).and_then(Value::as_array_mut);
    let ours = list.map(|all| all.extract_if(.., |one| is_ours(one)).collect()).unwrap_or_default();
    for (parent, name) in [("/hooks", EVENT), ("", "hooks")] {
        let is_empty = |one: &Value| [Value::Null, json!([]), json!({})].contains(one);
        let parent = rest.pointer_mut(parent).and_then(Value::as_object_mut);
        parent.into_iter().for_each(|all| all.retain(|key, one| key != name || !is_empty(one)));
    }
    Ok((ours, rest))
}

fn indent(line: &str) -> Option<usize> {
    let own = line.trim_start();
    (!own.is_empty() && !own.starts_with('#')).then(|| line.len() - own.len())
}

/// The lines that belong to the one at `at`. A key's list may be as far in as the key.
fn block(lines: &[String], at: usize) -> std::ops::Range<usize> {
    let is_item = |line: &str| line.trim_start().starts_with('-');
    let is_inside = |line: &&String| match indent(line).cmp(&indent(&lines[at])) {
        std::cmp::Ordering::Equal => is_item(line) && !is_item(&lines[at]),
        order => order.is_gt() || indent(line).is_none(),
    };
    let inside: Vec<_> = lines[at + 1..].iter().take_while(is_inside).collect();
    at + 1
        ..at + 1 + inside.iter().rposition(|line| indent(line).is_some()).map_or(0, |last| last + 1)
}

/// The line of `key` under that at `parent`, which is made if need be and opened if it is `{}` or `[]`.
fn key_line(lines: &mut Vec<String>, parent: Option<usize>, key: &str, newline: &str) -> usize {
    let among = parent.map_or(0..lines.len(), |at| block(lines, at));
    let depth =
        parent.map_or(0, |_| lines[among.clone()].iter().find_map(|one| indent(one)).unwrap_or(2));
    let start = format!("{:depth$}{key}:", "");
    let Some(at) = among.clone().find(|&at| lines[at].starts_with(&start)) else {
        lines.insert(among.end, start + newline);
        return among.end;
    };
    let rest = &lines[at][start.len()..];
    let empty =
        ["{}", "[]", "null", "~"].iter().find_map(|one| rest.trim_start().strip_prefix(one));
    lines[at] = format!("{start}{}", empty.unwrap_or(rest));
    at
}

/// `old` with `command` as keyfold's only hook, or with none.
pub(super) fn edited(old: &str, command: Option<&str>) -> Result<String, String> {
    let (had, rest) = split(old)?;
    let wanted = Vec::from_iter(command.map(|command| json!({"command": command, "timeout": 60})));
    if had == wanted {
        return Ok(old.into());
    }
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = old.split_inclusive('\n').map(Into::into).collect();
    lines
        .last_mut()
        .filter(|last| !last.ends_with('\n'))
        .into_iter()
        .for_each(|last| *last += newline);
    let hooks = key_line(&mut lines, None, "hooks", newline);
    let event = key_line(&mut lines, Some(hooks), EVENT, newline);
    let items = block(&lines, event);
    let depth = lines[items.clone()].iter().find_map(|line| indent(line));
    for at in items.rev() {
        let item = at..block(&lines, at).end;
        if indent(&lines[at]) == depth
            && parse(&lines[item.clone()].concat()).is_ok_and(|one| is_ours(&one[0]))
        {
            lines.drain(item);
        }
    }
    if let Some(command) = command {
        let pad = " ".repeat(depth.unwrap_or(indent(&lines[event]).unwrap_or(2) + 2));
        let item = [
            format!("{pad}- command: {}{newline}", json!(command)),
            format!("{pad}  timeout: 60{newline}"),
        ];
        let end = block(&lines, event).end;
        lines.splice(end..end, item);
    }
    for at in [event, hooks] {
        if block(&lines, at).is_empty() {
            lines.remove(at);
        }
    }
    let new = lines.concat();
    match split(&new).is_ok_and(|now| now == (wanted, rest)) {
        true => Ok(new),
        false => Err("its `hooks` is not written one item a line".into()),
    }
}
