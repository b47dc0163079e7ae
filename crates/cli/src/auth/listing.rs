//! `keyfold auth list` and `status`.

use std::time::Duration;

use keyfold_broker::{
    BrokerError, EntryRow, PoolStatus, Suppression,
    pool::{PoolError, Status},
};
use serde_json::json;

use crate::{
    args::Format,
    error::CliError,
    table::{or_dash, table, time},
};

fn standing(row: &EntryRow) -> String {
    let rest = row
        .ready_in_s
        .map(|left| format!(" {}", humantime::format_duration(Duration::from_secs(left))));
    format!("{}{}", row.status, rest.unwrap_or_default())
}

pub(super) fn list(status: &PoolStatus, format: Format) -> Result<(), CliError> {
    let rows: Vec<_> = status.pools.iter().flat_map(EntryRow::all).collect();
    let cells = |row: &EntryRow| {
        [
            row.provider.clone(),
            row.index.to_string(),
            row.id.clone(),
            row.label.clone(),
            row.source.clone(),
            standing(row),
            or_dash(row.fingerprint.as_ref()),
        ]
    };
    let headings = ["PROVIDER", "#", "ID", "LABEL", "SOURCE", "STATUS", "FINGERPRINT"];
    format.print(&rows, table(headings, rows.iter().map(cells)))?;
    resolved(status)
}

/// The rest is shown first, so that a locked vault hides no other key.
fn resolved(status: &PoolStatus) -> Result<(), CliError> {
    status
        .unresolved
        .clone()
        .map_or(Ok(()), |problem| Err(BrokerError::from(PoolError::Unresolved(problem)).into()))
}

pub(super) fn status(status: &PoolStatus, format: Format) -> Result<(), CliError> {
    let usable =
        |roster| EntryRow::all(roster).filter(|row| row.status == Status::Ok.name()).count();
    let pool = |roster| {
        let entries: Vec<_> = EntryRow::all(roster).collect();
        json!({
            "provider": roster.provider,
            "strategy": roster.strategy(),
            "variable": roster.variable,
            "usable": usable(roster),
            "entries": entries,
        })
    };
    let report = json!({"pools": status.pools.iter().map(pool).collect::<Vec<_>>(), "suppressed": status.suppressed});

    let summary = |roster| {
        let count = format!("{} of {}", usable(roster), roster.members.len());
        [
            roster.provider.to_string(),
            roster.strategy().name().into(),
            or_dash(roster.variable.as_ref()),
            count,
        ]
    };
    let mut text =
        table(["PROVIDER", "STRATEGY", "VARIABLE", "USABLE"], status.pools.iter().map(summary));
    let troubled = status
        .pools
        .iter()
        .flat_map(EntryRow::all)
        .filter(|row| row.status != Status::Ok.name() || row.problem.is_some());
    let troubled: Vec<_> = troubled
        .map(|row| {
            [
                row.provider.clone(),
                row.id.clone(),
                row.label.clone(),
                standing(&row),
                or_dash(row.problem.as_ref()).replace("\nhint:", ";"),
            ]
        })
        .collect();
    if !troubled.is_empty() {
        text = text + "\n" + &table(["PROVIDER", "ID", "LABEL", "STATUS", "WHY"], troubled);
    }
    let suppressed = |one: &Suppression| {
        [
            or_dash(one.provider.as_ref()),
            one.id.clone(),
            one.label.clone(),
            one.source.to_string(),
            time(one.at),
            or_dash(one.fingerprints.first()),
        ]
    };
    if !status.suppressed.is_empty() {
        let headings = ["PROVIDER", "ID", "LABEL", "SOURCE", "SUPPRESSED", "FINGERPRINT"];
        text = text + "\n" + &table(headings, status.suppressed.iter().map(suppressed));
    }
    format.print(&report, text)?;
    resolved(status)
}
