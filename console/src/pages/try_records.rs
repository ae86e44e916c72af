//! The page that validates a body and can then send it. Both steps call the API's own routes within
//! this process.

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
    context::PageContext,
    error::{PageError, PageResult},
    form_fields::{checkbox, input, select},
    form_values::FormValues,
    layout::{HtmlPage, Tab},
    widgets::{
        TableColumns, badge, counted, error, formatted, hint, note, number, row_position, table,
        text, warnings,
    },
};

const ROWS_SHOWN: usize = 100;
const REMOVALS_SHOWN: usize = 10;

/// The API's answer to a body that was tried.
enum TryOutcome {
    Refused(ApiProblem),
    /// The body was validated. A snapshot is also compared with the table.
    Validated(Box<ValidationReply>, Option<Result<Diff, DiffError>>),
}

#[derive(Deserialize)]
struct ApiProblem {
    code: String,
    detail: String,
    remedy: Option<Remedy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostReply {
    request_id: RequestId,
}

pub async fn show(context: PageContext) -> PageResult {
    page(&context, None)
}

pub async fn submit(context: PageContext) -> PageResult {
    let is_sending = context.values.get("do") == Some("send");
    let is_snapshot = context.values.get("snapshot").is_some();
    if is_sending {
        context.check_may_change()?;
    }

    let draft = draft(&context)?;
    let request = request(&draft, if is_sending { "requests" } else { "validate" }, is_snapshot)?;
    let Ok(response) = Api::new(context.forebay.clone()).into_router().oneshot(request).await;
    let is_refused = !response.status().is_success();
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    if is_refused {
        return page(&context, Some(&TryOutcome::Refused(parse(&bytes)?)));
    }
    if is_sending {
        let PostReply { request_id } = parse(&bytes)?;
        return Ok(
            Redirect::to(&context.url(&format!("/requests/{request_id}"), &[])).into_response()
        );
    }

    let validation: ValidationReply = parse(&bytes)?;
    let mut diff = None;
    if is_snapshot && validation.error.is_none() {
        diff = Some(context.forebay.queries().diff(draft, REMOVALS_SHOWN).await);
    }
    page(&context, Some(&TryOutcome::Validated(Box::new(validation), diff)))
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, PageError> {
    serde_json::from_slice(json)
        .map_err(|error| PageError::invalid(format!("The API's answer cannot be read: {error}")))
}

fn page(context: &PageContext, reply: Option<&TryOutcome>) -> PageResult {
    let dataset_form = context.dataset_form()?;
    let may_send = context.may_change() && matches!(reply, Some(TryOutcome::Validated(..)));
    let content = html! {
        section.card {
            h2 { "Try some records" } (form(context, &context.values, &dataset_form, may_send))
        }
        @if let Some(reply) = reply { div #result { (result(reply, &dataset_form.keys)) } }
    };
    Ok(HtmlPage { title: "Try", tab: Some(Tab::Try), refresh: None }.render(context, content))
}

fn form(
    context: &PageContext,
    values: &FormValues,
    dataset_form: &DatasetForm,
    may_send: bool,
) -> Markup {
    html! {
        form #trial .pad.stacked method="post" action={ (context.url("/try", &[])) "#result" } {
            label {
                span { "Paste JSON, JSON lines or CSV, or drop a file here" }
                // An HTML parser drops a text area's first line break, so an extra one protects the
                // text's own.
                textarea name="text" rows="7" spellcheck="false" {
                    "\n" (values.get("text").unwrap_or_default())
                }
            }
            div.fields {
                label { span { "Or a file, up to 4.5 MB" } input #picker type="file"; }
                (select(
                    values,
                    "Format",
                    "format",
                    Some("by its name or content"),
                    ["json", "jsonl", "csv", "xlsx"],
                ))
                (input(values, "File's charset, if not UTF-8", "charset", "text"))
                (select(values, "As the sender", "sender", None, &dataset_form.senders))
                @if dataset_form.scope_fields.is_some() {
                    (checkbox(values, "As a snapshot, which removes what it lacks", "snapshot"))
                }
            }
            details open[values.get("extras").is_some()] {
                summary { "Parameters and headers" }
                label {
                    span { "One a line, as NAME=VALUE or NAME: VALUE" }
                    textarea name="extras" rows="2" spellcheck="false" {
                        (values.get("extras").unwrap_or_default())
                    }
                }
            }
            input type="hidden" name="file" value=[values.get("file")];
            input type="hidden" name="name" value=[values.get("name")];
            div.fields {
                button.primary[!may_send] name="do" value="try" { "Try, storing nothing" }
                @if may_send { button.primary #send name="do" value="send" { "Send it" } }
                span.quiet #chosen role="status" {
                    @if let Some(name) = values.get("name") { "Using the file " (text(name)) }
                }
            }
        }
    }
}

fn refusal(ApiProblem { code, detail, remedy }: &ApiProblem) -> Markup {
    let content = html! {
        strong { "It would be refused: " } code { (code) } " " (formatted(detail))
        @if remedy.as_ref().is_some_and(Remedy::is_content_type) {
            p { "Here, the format and the charset above stand for that header." }
        }
    };
    note("bad", content)
}

fn result(outcome: &TryOutcome, keys: &[String]) -> Markup {
    let (reply, diff) = match outcome {
        TryOutcome::Refused(problem) => return refusal(problem),
        TryOutcome::Validated(reply, diff) => (reply, diff),
    };
    let skipped = reply.skipped.unwrap_or(0);
    if let Some(error) = &reply.error {
        return note(
            "bad",
            html! {
                strong { "It would be stopped: " }
                code { (error.code) }
                " " (formatted(&error.message))
            },
        );
    }
    let errors = html! {
        @for row in reply.errors.iter().take(ROWS_SHOWN) {
            tr {
                th.whole scope="row" { (row_position(row.row, row.line)) }
                td.wide {
                    @for problem in &row.errors { (error(problem)) (hint(problem)) }
                }
            }
        }
    };
    html! {
        (note(if reply.rejected > 0 { "warn" } else { "good" }, html! {
            strong { (counted(reply.total.into(), "record")) }
            ", of which " (number(reply.rejected.into())) " would be rejected"
            @if skipped > 0 { " and " (number(skipped.into())) " skipped" }
            ". Nothing has been stored."
        }))
        @if let Some(diff) = diff { (as_a_snapshot(diff)) }
        (warnings(&reply.warnings))
        @if !reply.errors.is_empty() {
            section.card {
                (heading("Errors", reply.errors.len()))
                (table("Errors", html! { th { "Place" } th { "Error" } }, errors))
            }
        }
        (items("Items", keys, &reply.items))
        (items("Deletes", keys, &reply.deletes))
    }
}

fn as_a_snapshot(diff: &Result<Diff, DiffError>) -> Markup {
    match diff {
        Err(error) => {
            note("warn", html! { strong { "As a snapshot: " } (formatted(&error.to_string())) })
        }
        Ok(diff) => note(
            if diff.removed.count > 0 { "warn" } else { "plain" },
            html! {
                strong { "As a snapshot it would remove " (counted(diff.removed.count, "item")) }
                ", add " (number(diff.added.count)) " and change " (number(diff.changed.count)) "."
                @for key in &diff.removed.keys { p.mono { (text(&key.join(" / "))) } }
                @if let Some(why) = &diff.held { p { "It would be held: " (formatted(why)) } }
            },
        ),
    }
}

fn heading(title: &str, count: usize) -> Markup {
    html! {
        div.title {
            h2 { (title) }
            @if count > ROWS_SHOWN { (badge("plain", &format!("the first {ROWS_SHOWN}"))) }
        }
    }
}

fn items(title: &str, keys: &[String], all: &[Box<RawValue>]) -> Markup {
    let items = Vec::from_iter(all.iter().take(ROWS_SHOWN).map(|json| cells_of(json)));
    let columns =
        TableColumns::of(keys.iter().chain(items.iter().flatten().map(|cell| &cell.name)));
    html! {
        @if !items.is_empty() {
            section.card {
                (heading(title, all.len()))
                (table(
                    title,
                    columns.head(),
                    html! { @for cells in &items { tr { (columns.cells(cells)) } } },
                ))
            }
        }
    }
}
