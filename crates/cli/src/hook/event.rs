//! One event of a host's, and what the broker says of it.

use std::{
    io::Read,
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, SystemTime},
};

use keyfold_broker::{
    Broker, ToolCall, Warden, count_values, files,
    guard::{Verdict, threat},
    process_env, spawn_thread,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Host, doctor::PROBE, reply::Reply, scripts};
use crate::{context::Context, error::CliError};

const MAX_EVENT: u64 = 128 << 20;
/// A value of a call's input takes some hundred bytes in memory.
const MAX_VALUES: usize = 250_000;
/// A host lets a call through when its hook takes too long, so the answer comes well before that.
pub(super) const PATIENCE: Duration = Duration::from_secs(50);

#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    tool_name: Option<Value>,
    tool_input: Option<Box<RawValue>>,
    tool_response: Option<Box<RawValue>>,
    session_id: Option<Value>,
    cwd: Option<Value>,
}

/// Whatever goes wrong is a denial, since a host ignores a hook that fails.
pub(super) fn answer(context: &Context, host: Host, input: impl Read) -> String {
    let mut bytes = Vec::new();
    let reply = match read(input, &mut bytes) {
        Ok(event) if !host.events().contains(&&*event.hook_event_name) => Reply::Pass,
        Ok(event) => {
            drop(bytes);
            in_time(context.clone(), host, event.into())
        }
        Err(error) => {
            let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]);
            match host != Host::Hermes
                && start.contains("\"PostToolUse\"")
                && !start.contains("\"PreToolUse\"")
            {
                true => Reply::Withhold { why: format!("keyfold: {error}"), result: None },
                false => Reply::Deny(format!("keyfold: {error}")),
            }
        }
    };
    reply.in_words_of(host)
}

fn read(input: impl Read, bytes: &mut Vec<u8>) -> Result<Event, CliError> {
    let read = input.take(MAX_EVENT + 1).read_to_end(bytes);
    read.map_err(|source| CliError::Read { name: "the hook's input".into(), source })?;
    if bytes.len() as u64 > MAX_EVENT {
        return Err(CliError::BadEvent("is over 128 MiB"));
    }
    serde_json::from_str(&threat::decode(bytes))
        .map_err(|_| CliError::BadEvent("is not a JSON object with a \"hook_event_name\""))
}

fn in_time(context: Context, host: Host, event: Arc<Event>) -> Reply {
    let ((sender, receiver), shared) = (mpsc::channel(), event.clone());
    spawn_thread(move || sender.send(shared.decide(&context, host).map_err(|why| why.to_string())));
    let why = match receiver.recv_timeout(PATIENCE) {
        Ok(Ok(reply)) => return reply,
        Ok(Err(why)) => why,
        Err(mpsc::RecvTimeoutError::Timeout) => "no verdict came in time".into(),
        Err(mpsc::RecvTimeoutError::Disconnected) => "the hook failed".into(),
    };
    match event.is_before(host) {
        true => Reply::Deny(format!("keyfold: {why}")),
        false => Reply::Withhold {
            why: format!("keyfold withheld this result: {why}"),
            result: event.tool_response.clone(),
        },
    }
}

impl Event {
    fn is_before(&self, host: Host) -> bool {
        self.hook_event_name == host.events()[0]
    }

    fn decide(&self, context: &Context, host: Host) -> Result<Reply, CliError> {
        let tool = self.tool_name.as_ref().and_then(Value::as_str);
        let tool = tool.ok_or(CliError::BadEvent("has no \"tool_name\""))?;
        let parse = |input: &RawValue| match count_values(input) {
            ..=MAX_VALUES => serde_json::from_str(input.get())
                .map_err(|_| "has broken text or too much nesting in \"tool_input\""),
            _ => Err("has too much nesting or over 250,000 values in \"tool_input\""),
        };
        let input: Value = match self.tool_input.as_deref().map(parse).transpose() {
            Err(why) if self.is_before(host) => return Err(CliError::BadEvent(why)),
            parsed => parsed.ok().flatten().unwrap_or_default(),
        };
        let resolved =
            |path: PathBuf| path.canonicalize().or_else(|_| std::path::absolute(&path)).ok();
        let here = resolved(self.cwd.as_ref().and_then(Value::as_str).unwrap_or(".").into());
        let folder = here
            .as_ref()
            .and_then(|here| resolved(here.join(input["workdir"].as_str().unwrap_or("."))));
        let broker = context.broker()?.called_by(host.name());
        let inside =
            |folder: Option<PathBuf>| folder.into_iter().fold(broker.clone(), Broker::working_in);
        // A command must not shed its project's policy by going elsewhere.
        let started_in =
            process_env::var("CLAUDE_PROJECT_DIR").filter(|_| host == Host::ClaudeCode);
        let profile = match context.profile_if_any(&inside(here.clone()))? {
            None => inside(started_in.and_then(|path| resolved(path.into()))).linked_profile()?,
            chosen => chosen,
        };
        let broker = inside(here);
        let mut call = ToolCall::new(tool, &input);
        call.session = self.session_id.as_ref().and_then(Value::as_str).filter(|id| !id.is_empty());

        call.folder = folder.as_deref();
        let warden = broker.warden(profile.as_ref(), super::reach(context)?)?;
        if !self.is_before(host) {
            let result = self.tool_response.as_ref();
            let result = result.ok_or(CliError::BadEvent("has no \"tool_response\""))?;
            let clean = warden.after(&call, result)?;
            return Ok(clean.map_or(Reply::Pass, |clean| Reply::Replace { clean }));
        }
        if call.session != Some(PROBE) {
            // It is only for `doctor`.
            let mark = files::open_append(&host.mark(broker.home()));
            let _ = mark.map(|mark| mark.set_modified(SystemTime::now()));
        }
        before(context, host, &warden, &call)
    }
}

fn before(
    context: &Context,
    host: Host,
    warden: &Warden,
    call: &ToolCall<'_>,
) -> Result<Reply, CliError> {
    let ruling = warden.before(call)?;
    match ruling.verdict {
        Verdict::Deny => return Ok(Reply::Deny(ruling.reason)),
        Verdict::Ask if host != Host::ClaudeCode => {
            let mut hint = "this host cannot ask, so leave it to the user to do".to_owned();
            if let Some(profile) = warden.profile().filter(|_| ruling.is_grantable()) {
                let mut words =
                    vec!["keyfold", "approvals", "grant", "-p", profile.name().as_str()];
                words.extend(ruling.findings.iter().map(|finding| &*finding.rule));
                words.extend(call.session.iter().flat_map(|session| ["--session", session]));
                let grant = warden.redactor().redact_str(&scripts::line(words));
                hint += &format!(", or to allow with: {grant}");
            }
            return Ok(Reply::Deny(format!("{}\n\nhint: {hint}", ruling.reason)));
        }
        Verdict::Ask | Verdict::Allow => {}
    }
    let is_wrapped = host == Host::Hermes || (host == Host::ClaudeCode && scripts::has_prefix());
    let mut input = None;
    if let Some(command) = call.shell_command().filter(|_| !is_wrapped) {
        input.insert(call.input.clone())["command"] = scripts::redacting(context, command)?.into();
    }
    let ask = (ruling.verdict == Verdict::Ask).then_some(ruling.reason);
    Ok(Reply::Go { ask, input, notes: ruling.notes })
}
