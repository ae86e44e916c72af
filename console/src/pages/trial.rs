//! Tries a body, and then sends it. Both go through the API's own routes, within this process.

use axum::{
    body::to_bytes,
    response::{IntoResponse, Redirect},
};
use forebay_core::{
    Api, Diff, DiffError, PayloadError, RequestId, Warning,
    bounded::{Shape, cells_of},
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::value::RawValue;
use tower::ServiceExt;

use super::draft::{draft, request};
use crate::{
    layout::{Page, Tab},
    parts::{
        Columns, badge, checkbox, counted, input, note, number, prose, select, table, text,
        warnings,
    },
    visit::{Answer, Failure, Values, Visit},
};

const ROWS_SHOWN: usize = 100;
const REMOVALS_SHOWN: usize = 10;

/// Any answer of the two routes.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    request_id: Option<RequestId>,
    code: Option<String>,
    detail: String,
    total: u64,
    rejected: u64,
    skipped: u64,
    items: Vec<Box<RawValue>>,
    deletes: Vec<Box<RawValue>>,
    errors: Vec<BadRow>,
    warnings: Vec<Warning>,
    error: Option<PayloadError>,
    #[serde(skip)]
    diff: Option<Result<Diff, DiffError>>,
}

#[derive(Deserialize)]
struct BadRow {
    row: u32,
    line: Option<u32>,
    errors: Vec<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    field: Option<String>,
    column: Option<String>,
    message: String,
    hint: Option<String>,
}

pub async fn show(visit: Visit) -> Answer {
    page(&visit, None)
}

pub async fn submit(visit: Visit) -> Answer {
    let (is_sending, is_snapshot) =
        (visit.values.get("do") == Some("send"), visit.values.get("snapshot").is_some());
    if is_sending {
        visit.check_may_change()?;
    }
    let draft = draft(&visit)?;
    let request = request(&draft, if is_sending { "requests" } else { "validate" }, is_snapshot)?;
    let Ok(response) = Api::new(visit.forebay.clone()).into_router().oneshot(request).await;
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let mut reply: Reply = serde_json::from_slice(&bytes)
        .map_err(|error| Failure::invalid(format!("The API's answer cannot be read: {error}")))?;
    if let Some(id) = reply.request_id {
        return Ok(Redirect::to(&visit.url(&format!("/requests/{id}"), &[])).into_response());
    } else if is_snapshot && reply.code.is_none() && reply.error.is_none() {
        reply.diff = Some(visit.forebay.diff(draft, REMOVALS_SHOWN).await);
    }
    page(&visit, Some(&reply))
}

fn page(visit: &Visit, reply: Option<&Reply>) -> Answer {
    let shape = visit.shape()?;
    let may_send = visit.may_change() && reply.is_some_and(|reply| reply.code.is_none());
    let content = html! {
        section.card { h2 { "Try some records" } (form(visit, &visit.values, &shape, may_send)) }
        @if let Some(reply) = reply { div #result { (result(reply, &shape.keys)) } }
    };
    Ok(Page { title: "Try", tab: Some(Tab::Try), refresh: None }.around(visit, content))
}

fn form(visit: &Visit, values: &Values, shape: &Shape, may_send: bool) -> Markup {
    html! {
        form #trial .pad.stacked method="post" action={ (visit.url("/try", &[])) "#result" } {
            label {
                span { "Paste JSON, JSON lines or CSV, or drop a file here" }
                // The parser drops a line break that comes first.
                textarea name="text" rows="7" spellcheck="false" { "\n" (values.get("text").unwrap_or_default()) }
            }
            div.fields {
                label { span { "Or a file, up to 4.5 MB" } input #picker type="file"; }
                (select(values, "Format", "format", Some("by its name or content"), ["json", "jsonl", "csv", "xlsx"]))
                (input(values, "File's charset, if not UTF-8", "charset", "text"))
                (select(values, "As the sender", "sender", None, &shape.senders))
                @if shape.scope_fields.is_some() { (checkbox(values, "As a snapshot, which removes what it lacks", "snapshot")) }
            }
            details open[values.get("extras").is_some()] {
                summary { "Parameters and headers" }
                label { span { "One a line, as NAME=VALUE or NAME: VALUE" } textarea name="extras" rows="2" spellcheck="false" { (values.get("extras").unwrap_or_default()) } }
            }
            input type="hidden" name="file" value=[values.get("file")];
            input type="hidden" name="name" value=[values.get("name")];
            div.fields {
                button.primary[!may_send] name="do" value="try" { "Try, storing nothing" }
                @if may_send { button.primary #send name="do" value="send" { "Send it" } }
                span.quiet #chosen role="status" { @if let Some(name) = values.get("name") { "Using the file " (text(name)) } }
            }
        }
    }
}

fn result(reply: &Reply, keys: &[String]) -> Markup {
    if let Some(code) = &reply.code {
        return note(
            "bad",
            html! { strong { "It would be refused: " } code { (code) } " " (prose(&reply.detail))
                @if reply.detail.contains("Content-Type") { p { "Here, the format and the charset above stand for that header." } }
            },
        );
    }
    if let Some(error) = &reply.error {
        return note(
            "bad",
            html! { strong { "It would be stopped: " } code { (error.code) } " " (prose(&error.message)) },
        );
    }
    let errors = html! {
        @for row in reply.errors.iter().take(ROWS_SHOWN) {
            tr {
                th.whole scope="row" { @if let Some(line) = row.line { "Line " (line) } @else { "Record " (row.row + 1) } }
                td.wide {
                    @for Fault { code, field, column, message, hint } in &row.errors {
                        p { @if let Some(field) = column.as_ref().or(field.as_ref()) { strong { (text(field)) } ": " } (prose(message)) " " code.quiet { (code) } }
                        @if let Some(hint) = hint { p.quiet { "Or, in the settings: " (prose(hint)) } }
                    }
                }
            }
        }
    };
    html! {
        (note(if reply.rejected > 0 { "warn" } else { "good" }, html! {
            strong { (counted(reply.total, "record")) } ", of which " (number(reply.rejected)) " would be rejected"
            @if reply.skipped > 0 { " and " (number(reply.skipped)) " skipped" }
            ". Nothing has been stored."
        }))
        @if let Some(diff) = &reply.diff { (as_a_snapshot(diff)) }
        (warnings(&reply.warnings))
        @if !reply.errors.is_empty() {
            section.card { (heading("Errors", reply.errors.len())) (table("Errors", html! { th { "Place" } th { "Error" } }, errors)) }
        }
        (items("Items", keys, &reply.items))
        (items("Deletes", keys, &reply.deletes))
    }
}

fn as_a_snapshot(diff: &Result<Diff, DiffError>) -> Markup {
    match diff {
        Err(error) => {
            note("warn", html! { strong { "As a snapshot: " } (prose(&error.to_string())) })
        }
        Ok(diff) => note(
            if diff.removed.count > 0 { "warn" } else { "plain" },
            html! {
                strong { "As a snapshot it would remove " (counted(diff.removed.count, "item")) } ", add " (number(diff.added.count)) " and change " (number(diff.changed.count)) "."
                @for key in &diff.removed.keys { p.mono { (text(&key.join(" / "))) } }
                @if let Some(why) = &diff.held { p { "It would be held: " (prose(why)) } }
            },
        ),
    }
}

fn heading(title: &str, count: usize) -> Markup {
    html! { div.title { h2 { (title) } @if count > ROWS_SHOWN { (badge("plain", &format!("the first {ROWS_SHOWN}"))) } } }
}

fn items(title: &str, keys: &[String], all: &[Box<RawValue>]) -> Markup {
    let items = Vec::from_iter(all.iter().take(ROWS_SHOWN).map(|json| cells_of(json)));
    let columns = Columns::of(keys.iter().chain(items.iter().flatten().map(|cell| &cell.name)));
    html! {
        @if !items.is_empty() {
            section.card { (heading(title, all.len())) (table(title, columns.head(), html! { @for cells in &items { tr { (columns.cells(cells)) } } })) }
        }
    }
}
