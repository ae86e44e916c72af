//! Tries a body, and then sends it. Both go through the API's own routes, within this process.

use axum::{
    body::to_bytes,
    response::{IntoResponse, Redirect},
};
use forebay_core::{
    Api, DatasetForm, Diff, DiffError, Remedy, RequestId, ValidationReply, cells_of,
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::value::RawValue;
use tower::ServiceExt;

use super::draft::{draft, request};
use crate::{
    layout::{HtmlPage, Tab},
    parts::{
        Columns, badge, checkbox, counted, error, hint, input, note, number, place, prose, select,
        table, text, warnings,
    },
    visit::{Answer, Failure, Values, Visit},
};

const ROWS_SHOWN: usize = 100;
const REMOVALS_SHOWN: usize = 10;

/// What the API has answered to a body that was tried.
enum Answered {
    Refused(Problem),
    /// A snapshot also gets a comparison with the table.
    Validated(ValidationReply, Option<Result<Diff, DiffError>>),
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
    remedy: Option<Remedy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    request_id: RequestId,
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
    let is_refused = !response.status().is_success();
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    if is_refused {
        return page(&visit, Some(&Answered::Refused(parse(&bytes)?)));
    }
    if is_sending {
        let Accepted { request_id } = parse(&bytes)?;
        return Ok(
            Redirect::to(&visit.url(&format!("/requests/{request_id}"), &[])).into_response()
        );
    }
    let validation: ValidationReply = parse(&bytes)?;
    let mut diff = None;
    if is_snapshot && validation.error.is_none() {
        diff = Some(visit.forebay.queries().diff(draft, REMOVALS_SHOWN).await);
    }
    page(&visit, Some(&Answered::Validated(validation, diff)))
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(json)
        .map_err(|error| Failure::invalid(format!("The API's answer cannot be read: {error}")))
}

fn page(visit: &Visit, reply: Option<&Answered>) -> Answer {
    let shape = visit.shape()?;
    let may_send = visit.may_change() && matches!(reply, Some(Answered::Validated(..)));
    let content = html! {
        section.card { h2 { "Try some records" } (form(visit, &visit.values, &shape, may_send)) }
        @if let Some(reply) = reply { div #result { (result(reply, &shape.keys)) } }
    };
    Ok(HtmlPage { title: "Try", tab: Some(Tab::Try), refresh: None }.around(visit, content))
}

fn form(visit: &Visit, values: &Values, shape: &DatasetForm, may_send: bool) -> Markup {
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

fn refusal(Problem { code, detail, remedy }: &Problem) -> Markup {
    let content = html! {
        strong { "It would be refused: " } code { (code) } " " (prose(detail))
        @if remedy.as_ref().is_some_and(Remedy::is_content_type) {
            p { "Here, the format and the charset above stand for that header." }
        }
    };
    note("bad", content)
}

fn result(answered: &Answered, keys: &[String]) -> Markup {
    let (reply, diff) = match answered {
        Answered::Refused(problem) => return refusal(problem),
        Answered::Validated(reply, diff) => (reply, diff),
    };
    let skipped = reply.skipped.unwrap_or(0);
    if let Some(error) = &reply.error {
        return note(
            "bad",
            html! { strong { "It would be stopped: " } code { (error.code) } " " (prose(&error.message)) },
        );
    }
    let errors = html! {
        @for row in reply.errors.iter().take(ROWS_SHOWN) {
            tr {
                th.whole scope="row" { (place(row.row, row.line)) }
                td.wide {
                    @for problem in &row.errors { (error(problem)) (hint(problem)) }
                }
            }
        }
    };
    html! {
        (note(if reply.rejected > 0 { "warn" } else { "good" }, html! {
            strong { (counted(reply.total.into(), "record")) } ", of which " (number(reply.rejected.into())) " would be rejected"
            @if skipped > 0 { " and " (number(skipped.into())) " skipped" }
            ". Nothing has been stored."
        }))
        @if let Some(diff) = diff { (as_a_snapshot(diff)) }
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
