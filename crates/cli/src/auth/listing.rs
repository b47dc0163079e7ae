//! `keyfold auth list` and `status`.

use std::time::Duration;

use keyfold_broker::{
    BrokerError, Fingerprint, PoolStatus, Suppression,
    pool::{Member, PoolError, Roster, Status, now},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Format,
    error::CliError,
    table::{or_dash, table, time},
};

/// An entry, without its value.
#[derive(Serialize)]
pub(super) struct Row<'a> {
    provider: &'a str,
    pub(super) index: usize,
    pub(super) id: &'a str,
    pub(super) label: &'a str,
    source: String,
    status: &'static str,
    fingerprint: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ready_in_s: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

impl<'a> Row<'a> {
    pub(super) fn new(index: usize, member: &'a Member) -> Self {
        let (identity, now) = (&member.identity, now());
        let status = member.status(now);
        Self {
            provider: identity.provider.as_str(),
            index,
            id: &identity.id,
            label: &identity.label,
            source: identity.source.to_string(),
            status: status.name(),
            fingerprint: member.fingerprint,
            ready_in_s: if let Status::Resting(until) = status { Some(until - now) } else { None },
            problem: member.problem(),
            expires_at: member.expires_at().map(time),
        }
    }

    fn standing(&self) -> String {
        let rest = self
            .ready_in_s
            .map(|left| format!(" {}", humantime::format_duration(Duration::from_secs(left))));
        format!("{}{}", self.status, rest.unwrap_or_default())
    }
}

fn rows(roster: &Roster) -> impl Iterator<Item = Row<'_>> {
    (1..).zip(&roster.members).map(|(index, member)| Row::new(index, member))
}

pub(super) fn list(status: &PoolStatus, format: Format) -> Result<(), CliError> {
    let rows: Vec<_> = status.pools.iter().flat_map(rows).collect();
    let cells = |row: &Row<'_>| {
        [
            row.provider.into(),
            row.index.to_string(),
            row.id.into(),
            row.label.into(),
            row.source.clone(),
            row.standing(),
            or_dash(row.fingerprint),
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
    let usable = |roster| rows(roster).filter(|row| row.status == Status::Ok.name()).count();
    let pool = |roster| {
        let entries: Vec<_> = rows(roster).collect();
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
        .flat_map(rows)
        .filter(|row| row.status != Status::Ok.name() || row.problem.is_some());
    let troubled: Vec<_> = troubled
        .map(|row| {
            [
                row.provider.into(),
                row.id.into(),
                row.label.into(),
                row.standing(),
                or_dash(row.problem).replace("\nhint:", ";"),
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
