//! The page that validates a body and can then send it. Both steps call the API's own routes within
//! this process.

use std::collections::BTreeMap;

use axum::{
    body::{Bytes, to_bytes},
    response::{IntoResponse, Redirect},
};
use forebay_core::{
    Api, Body, Cell, DatasetForm, Diff, DiffError, DraftRequest, Format, ReadError, RefusedBody,
    Remedy, RequestId, ValidationReply, cells_of, validate_locally,
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::value::RawValue;
use tower::ServiceExt;

use super::draft::{FieldError, draft, request};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    form_fields::{checkbox, input, select},
    form_values::FormValues,
    layout::{HtmlPage, Tab},
    widgets::{
        TableColumns, badge, changes, counted, error, formatted, hint, note, number, row_position,
        table, text, warnings,
    },
};

const ROWS_SHOWN: usize = 100;
const REMOVALS_SHOWN: usize = 10;

/// The API's answer to a body that was tried.
enum TryOutcome {
    Refused(ApiProblem),
    /// The form has a mistake, so the API was not asked.
    Mistyped(FieldError),
    Validated(Box<Validated>),
}

struct Validated {
    reply: ValidationReply,
    /// The records of the rejected rows that are shown, by position.
    cells: BTreeMap<u32, Vec<Cell>>,
    /// A snapshot is also compared with the table.
    diff: Option<Result<Diff, DiffError>>,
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

/// Shows the form. If the address names a trial, this also tries its values under the current settings.
pub async fn show(mut context: PageContext) -> PageResult {
    let Some(values) = context.values.get("trial").and_then(|id| context.console.trials.find(id))
    else {
        return page(&context, None);
    };
    context.use_values(values).await?;
    let (draft, bytes) = match call_api(&context, "validate").await? {
        Ok(answered) => answered,
        Err(outcome) => return page(&context, Some(&outcome)),
    };
    let reply: ValidationReply = parse(&bytes)?;
    let queries = context.forebay.queries();
    let cells =
        queries.cells_in_draft(&draft, &reply.errors[..reply.errors.len().min(ROWS_SHOWN)]).await;
    let mut diff = None;
    if context.values.get("snapshot").is_some() && reply.error.is_none() {
        diff = Some(queries.diff(draft.clone(), REMOVALS_SHOWN).await);
    }
    page(&context, Some(&TryOutcome::Validated(Box::new(Validated { reply, cells, diff }))))
}

/// Sends the records, or redirects to their trial. A browser cannot go back to the answer to a POST.
pub async fn submit(context: PageContext) -> PageResult {
    if context.values.get("do") != Some("send") {
        let id = context.console.trials.keep(context.values.clone());
        return Ok(Redirect::to(&context.url("/try", &[("trial", &id)])).into_response());
    }
    context.check_may_change()?;
    match call_api(&context, "requests").await? {
        Ok((_, bytes)) => {
            let PostReply { request_id } = parse(&bytes)?;
            Ok(Redirect::to(&context.url(&format!("/requests/{request_id}"), &[])).into_response())
        }
        Err(outcome) => page(&context, Some(&outcome)),
    }
}

/// Posts the form's body to a route. Returns the draft and the API's answer, or why there is none.
async fn call_api(
    context: &PageContext,
    route: &str,
) -> Result<Result<(DraftRequest, Bytes), TryOutcome>, PageError> {
    let is_snapshot = context.values.get("snapshot").is_some();
    let drafted = draft(context.dataset()?, &context.dataset_form()?.senders, &context.values);
    let (request, draft) =
        match drafted.and_then(|draft| Ok((request(&draft, route, is_snapshot)?, draft))) {
            Ok(both) => both,
            Err(mistake) => return Ok(Err(TryOutcome::Mistyped(mistake))),
        };
    // The API's `/validate` reads neither of these.
    let is_parquet_or_zip = Format::of_signature(&draft.body) == Some(Format::Parquet)
        || forebay_core::Container::of_signature(&draft.body).is_some();
    if route == "validate" && is_parquet_or_zip {
        return Ok(validate_here(context, &draft, is_snapshot).await?.map(|json| (draft, json)));
    }
    let Ok(response) = Api::new(context.forebay.clone()).into_router().oneshot(request).await;
    let is_refused = !response.status().is_success();
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Ok(if is_refused { Err(TryOutcome::Refused(parse(&bytes)?)) } else { Ok((draft, bytes)) })
}

/// Returns what `/validate` would, for a body that it does not read itself.
async fn validate_here(
    context: &PageContext,
    draft: &DraftRequest,
    is_snapshot: bool,
) -> Result<Result<Bytes, TryOutcome>, PageError> {
    let settings = context.forebay.settings();
    let dataset = settings.datasets.get(&draft.dataset).ok_or_else(PageError::no_dataset)?;
    let DraftRequest { dataset: name, sender, content_type, params, headers, .. } = draft.clone();
    let body: &dyn Body = &draft.body;
    let draft = DraftRequest {
        params,
        headers,
        snapshot: Some(is_snapshot),
        ..DraftRequest::new(name, sender, content_type, body)
    };
    match validate_locally(settings, dataset, &draft).await {
        Ok(validation) => Ok(Ok(validation.json.get().to_owned().into())),
        Err(ReadError::Refused(RefusedBody(refusal))) => {
            let code = <&str>::from(refusal.code).into();
            Ok(Err(TryOutcome::Refused(ApiProblem {
                code,
                detail: refusal.message,
                remedy: refusal.remedy,
            })))
        }
        Err(error) => Err(PageError::invalid(error.to_string())),
    }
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
            h2 { "Try some records" } (form(context, &context.values, &dataset_form, may_send, reply.and_then(mistake_in)))
        }
        @if let Some(reply) = reply { div #result { (result(reply, &dataset_form.keys)) } }
    };
    Ok(HtmlPage { title: "Try", tab: Some(Tab::Try), refresh: None }.render(context, content))
}

/// Returns the field that an outcome is about, and the message to show beside it.
fn mistake_in(outcome: &TryOutcome) -> Option<(&str, &str)> {
    match outcome {
        TryOutcome::Mistyped(FieldError { field, message }) => Some((field, message)),
        TryOutcome::Refused(problem) if problem.code.contains("parameter") => {
            Some(("extras", &problem.detail))
        }
        _ => None,
    }
}

fn form(
    context: &PageContext,
    values: &FormValues,
    dataset_form: &DatasetForm,
    may_send: bool,
    mistake: Option<(&str, &str)>,
) -> Markup {
    let is_wrong = |field| mistake.is_some_and(|(wrong, _)| wrong == field);
    let message_for = |field| {
        html! {
            @if let Some((_, message)) = mistake.filter(|_| is_wrong(field)) {
                p.mistake role="alert" { (formatted(message)) }
            }
        }
    };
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
                    ["json", "jsonl", "csv", "xlsx", "parquet"],
                ))
                (input(values, "File's charset, if not UTF-8", "charset", "text"))
                (select(values, "As the sender", "sender", None, &dataset_form.senders))
                @if dataset_form.scope_fields.is_some() {
                    (checkbox(values, "As a snapshot, which removes what it lacks", "snapshot"))
                }
            }
            (message_for("file"))
            details open[values.get("extras").is_some() || is_wrong("extras")] {
                summary { "Parameters and headers" }
                label {
                    span { "One a line, as NAME=VALUE or NAME: VALUE" }
                    textarea name="extras" rows="2" spellcheck="false" {
                        (values.get("extras").unwrap_or_default())
                    }
                }
                (message_for("extras"))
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
    let Validated { reply, cells, diff } = match outcome {
        TryOutcome::Refused(problem) => return refusal(problem),
        TryOutcome::Mistyped(_) => return html! {},
        TryOutcome::Validated(validated) => &**validated,
    };
    let columns = TableColumns::of(cells.values().flatten().map(|cell| &cell.name));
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
                th.whole scope="row" { (row_position(row.row, row.line, row.part.as_deref())) }
                td.wide {
                    @for problem in &row.errors { (error(problem)) (hint(problem)) }
                }
                (columns.cells(cells.get(&row.row).map_or(&[][..], Vec::as_slice)))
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
                (table("Errors", html! { th { "Place" } th { "Error" } (columns.head()) }, errors))
            }
        }
        (items_by_kind("Items", keys, &reply.items, &reply.item_kinds))
        (items_by_kind("Deletes", keys, &reply.deletes, &reply.delete_kinds))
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
                @for item in &diff.examples { p.mono { "In " (text(item.key.get())) } (changes(item)) }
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

/// Shows a table for each kind of item, because kinds have different attributes.
fn items_by_kind(title: &str, keys: &[String], all: &[Box<RawValue>], kinds: &[String]) -> Markup {
    let mut by_title = BTreeMap::<_, Vec<_>>::new();
    for (at, json) in all.iter().enumerate() {
        let title = kinds.get(at).map_or(title.into(), |kind| format!("{title}: {kind}"));
        by_title.entry(title).or_default().push(&**json);
    }
    html! { @for (title, all) in &by_title { (items(title, keys, all)) } }
}

fn items(title: &str, keys: &[String], all: &[&RawValue]) -> Markup {
    let items = Vec::from_iter(all.iter().take(ROWS_SHOWN).map(|json| cells_of(json)));
    let names = || items.iter().flatten().map(|cell| &cell.name);
    let own_keys = keys.iter().filter(|key| names().any(|name| name == *key));
    let columns = TableColumns::of(own_keys.chain(names()));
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
