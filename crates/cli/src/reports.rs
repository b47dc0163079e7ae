//! `keyfold audit` and `keyfold doctor`.

use keyfold_broker::{Health, audit::Record, redact::Report};

use crate::{
    args::{AuditArgs, Format},
    console,
    context::Context,
    error::CliError,
    run::summary,
    table::table,
};

pub(crate) fn audit(context: &Context, args: &AuditArgs) -> Result<(), CliError> {
    let (broker, profile) = (context.broker()?, context.flagged()?);
    // A deleted profile still has its log; a misspelt one has neither.
    if let Some(name) = profile.as_ref().filter(|name| !broker.audit().has(name)) {
        broker.require(name)?;
    }
    let history = broker.audit().read(profile.as_ref(), args.last.unwrap_or(usize::MAX))?;
    for (path, line) in &history.damaged {
        console::note(format_args!("{}:{line}: skipped a line that is no record", path.display()));
    }
    if args.format.json {
        return console::print_json(&history.records);
    }
    let headings = ["TIME", "PROFILE", "WHO", "ACTION", "VERDICT", "DETAIL"];
    console::print(table(headings, history.records.into_iter().map(cells)))
}

fn cells(record: Record) -> [String; 6] {
    let report = Report { masks: record.masks, scrubbed_bytes: record.scrubbed_bytes.unwrap_or(0) };
    let detail = [
        record.subject,
        (!record.findings.is_empty()).then(|| record.findings.join(", ")),
        record.decided_by.map(|by| format!("by {by}")),
        record.raw.then(|| "not redacted".into()),
        record.exit.map(|code| format!("exit {code}")),
        record.error,
        report.changed().then(|| summary(&report)),
    ];
    let session = record.session.map(|session| format!(" {session}")).unwrap_or_default();
    [
        record.time.split('.').next().unwrap_or_default().to_owned() + "Z",
        record.profile,
        format!("{}:{}{session}", record.caller, record.uid),
        record.action,
        record.verdict,
        detail.into_iter().flatten().collect::<Vec<_>>().join(" | "),
    ]
}

pub(crate) fn doctor(context: &Context, format: Format) -> Result<u8, CliError> {
    let mut checks = keyfold_broker::doctor(context.home()?, context.flagged()?);
    checks.extend(crate::hook::checks(&context.home()?));
    if format.json {
        console::print_json(&checks)?;
    } else {
        let rows = checks.iter().flat_map(|check| {
            let status = match check.status {
                Health::Ok => "ok",
                Health::Warning => "warning",
                Health::Error => "error",
            };
            let mut heads = Some((status.to_owned(), check.subject.clone()));
            check.message.lines().map(move |line| {
                let (status, subject) = heads.take().unwrap_or_default();
                [status, subject, line.to_owned()]
            })
        });
        console::print(table(["STATUS", "SUBJECT", "FINDING"], rows))?;
    }
    Ok(checks.iter().any(|check| check.status == Health::Error).into())
}
