//! The page behind a webhook's link. It has no script, and only its form decides anything.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use keyfold_broker::{Decision, Digest};
use utoipa::ToSchema;

use super::{Entry, Waiting};
use crate::{
    Shared,
    body::{self, At},
    problem::Problem,
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the form")]
pub(crate) struct Choice {
    #[schema(pattern = "^(once|deny)$")]
    decision: String,
}

/// Show a waiting command to whoever has its link. Opening it decides nothing
#[utoipa::path(get, path = "/approve/{link}", operation_id = "show_approval", params(("link" = String, Path)), responses(
    (status = OK, description = "The page", body = String, content_type = "text/html"),
    (status = NOT_FOUND, description = "It no longer waits", body = String, content_type = "text/html")))]
pub(crate) async fn show(
    State(gateway): State<Shared>,
    At(link): At<String>,
) -> Result<Response, Problem> {
    Ok(find(gateway, &link)?.map_or_else(gone, |entry| {
        page(StatusCode::OK, "Run this command?", &question(&entry.waiting))
    }))
}

/// Approve it once, or deny it. Either uses the link up
#[utoipa::path(post, path = "/approve/{link}", operation_id = "decide_approval", params(("link" = String, Path)),
    request_body(content = Choice, content_type = "application/x-www-form-urlencoded"), responses(
    (status = OK, description = "It was applied", body = String, content_type = "text/html"),
    (status = NOT_FOUND, description = "It no longer waits", body = String, content_type = "text/html")))]
pub(crate) async fn decide(
    State(gateway): State<Shared>,
    At(link): At<String>,
    form: Body,
) -> Result<Response, Problem> {
    let Some(entry) = find(gateway, &link)? else { return Ok(gone()) };
    let (decision, title, text) = match body::read(form, 1 << 10, |_| Ok(())).await?.trim_ascii() {
        b"decision=once" => (Decision::Once, "Approved", "<p>The command may run, this once.</p>"),
        b"decision=deny" => (Decision::Deny, "Denied", "<p>The command will not run.</p>"),
        _ => return Err(Problem::bad("the form must be decision=once or decision=deny")),
    };
    let is_applied =
        gateway.answer(&gateway.broker().clone().with_token("link"), &entry, decision)?;
    Ok(if is_applied { page(StatusCode::OK, title, text) } else { gone() })
}

fn find(gateway: Shared, link: &str) -> Result<Option<Arc<Entry>>, Problem> {
    let link = Digest::of(link.as_bytes());
    Ok(gateway.waiting(|entry| entry.link == link)?.pop())
}

fn gone() -> Response {
    let text = "<p>The command was answered, timed out or was withdrawn. Nothing has changed just now.</p>";
    page(StatusCode::NOT_FOUND, "This link has ended", text)
}

fn question(waiting: &Waiting) -> String {
    let until = waiting.expires_at.replace('T', " ").replace('Z', " UTC");
    let facts = [
        ("Profile", Some(&waiting.profile)),
        ("Session", waiting.session.as_ref()),
        ("Answer by", Some(&until)),
    ];
    let fact = |(name, value): (_, Option<&String>)| {
        Some(format!("<dt>{name}</dt><dd>{}</dd>", escape(value?)))
    };
    let facts: String = facts.into_iter().filter_map(fact).collect();
    let findings = waiting.findings.iter().map(|finding| {
        let safer = finding.safer.as_ref().map(|safer| format!("; safer: {}", escape(safer)));
        format!(
            "<li>It {}.<br><small>{}{}</small></li>",
            escape(&finding.reason),
            escape(&finding.rule),
            safer.unwrap_or_default()
        )
    });
    let notes = waiting.notes.iter().map(|note| format!("<li>Note: {}</li>", escape(note)));
    format!(
        "<dl>{facts}</dl><pre>\n{}</pre><ul>{}</ul><form method=\"post\">\
         <button name=\"decision\" value=\"deny\">Deny</button>\
         <button name=\"decision\" value=\"once\">Approve once</button></form>",
        escape(&waiting.command),
        findings.chain(notes).collect::<String>()
    )
}

/// For text between tags. None of a tenant's goes in an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn page(status: StatusCode, title: &str, content: &str) -> Response {
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta name=\"robots\" content=\"noindex\"><title>{title} - keyfold</title><style>{}</style>\
         <main><small>keyfold</small><h1>{title}</h1>{content}</main></html>\n",
        include_str!("page.css")
    );
    let mut response = body::typed("text/html; charset=utf-8", html);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
