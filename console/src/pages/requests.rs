//! The page that shows one dataset's state and lists its requests.

use axum::response::{IntoResponse, Redirect};
use forebay_core::{DatasetOverview, Receipt, Refusals, RequestFilter, RequestPage, Selection};
use maud::{Markup, html};

use super::health::{self, at_least};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    form_fields::{input, select},
    jobs::RepairAction,
    layout::{HtmlPage, Tab},
    repairs::button,
    short_ids::complete_request_id,
    widgets::{
        ago, duration, empty, formatted, note, pager, request_link, row_counts, status, table, text,
    },
};

const REQUESTS_PER_PAGE: usize = 50;
const STATUSES: [&str; 7] = [
    "pending",
    "unconfirmed",
    "processing",
    "retrying",
    "completed",
    "completed_with_errors",
    "failed",
];

pub async fn show(mut context: PageContext) -> PageResult {
    complete_request_id(&mut context).await?;
    let dataset = context.dataset()?;
    let values = &context.values;
    let queries = context.queries();
    let filter = RequestFilter {
        selection: values.selection(dataset)?,
        status: values.parsed("status")?,
        before: values.parsed("before")?,
        hides_replays: false,
    };
    if let Some(id) = filter.selection.request {
        return Ok(Redirect::to(&context.url(&format!("/requests/{id}"), &[])).into_response());
    }

    let (dashboard, page) = tokio::try_join!(
        queries.dashboard(Some(dataset), 0),
        queries.requests(&filter, REQUESTS_PER_PAGE)
    )?;
    let overview = dashboard.datasets.first().ok_or_else(PageError::no_dataset)?;
    let is_filtered = values.0.iter().any(|(_, value)| !value.is_empty());
    let senders =
        queries.form(dataset).map(|dataset_form| dataset_form.senders).unwrap_or_default();
    let content = html! {
        (figures(&context, overview, &dashboard.refusals))
        (health::ignored(&dashboard.inbox))
        @if !is_filtered { (health::chart_and_errors(&dashboard)) }
        section.card.wrapping #requests {
            h2 { "Requests" }
            form.fields.pad action=(context.url("", &[])) {
                (select(values, "Status", "status", Some("any"), STATUSES))
                (select(values, "Sender", "sender", Some("any"), senders))
                (select(values, "Error", "code", Some("any"), codes(overview, &filter.selection)))
                (input(values, "Since (UTC)", "since", "datetime-local"))
                (input(values, "Until (UTC)", "until", "datetime-local"))
                (input(values, "Request id", "request", "text"))
                button { "Filter" }
                @if is_filtered { a.button href=(context.url("", &[])) { "Clear" } }
            }
            (list(&context, &page, is_filtered))
            (pager(
                filter.before.map(|_| context.url_with("", "before", &[""; 0])),
                page.next.map(|id| context.url_with("", "before", &[id.to_string()])),
            ))
        }
        p.quiet {
            "Requests of senders that have left the settings are not listed. "
            code { "forebay requests" } " lists those too."
        }
        (health::notifications(&dashboard.undelivered))
        @if !dashboard.refusals.is_empty() { (health::refusals(&dashboard.refusals)) }
    };
    Ok(HtmlPage { title: "Requests", tab: Some(Tab::Requests), refresh: Some(5) }
        .render(&context, content))
}

/// Returns the error codes that the filter offers: the codes of the dataset's set-aside rows, and
/// the code that is selected.
fn codes<'a>(
    overview: &'a DatasetOverview,
    selection: &'a Selection,
) -> impl Iterator<Item = &'static str> + 'a {
    let is_offered =
        |code: &&str| overview.codes.contains_key(code) || selection.code.as_deref() == Some(code);
    std::collections::BTreeSet::from_iter(Selection::codes().filter(is_offered)).into_iter()
}

fn figures(context: &PageContext, overview: &DatasetOverview, refusals: &[Refusals]) -> Markup {
    let (badge, why) = health::state(overview, refusals);
    html! {
        section.card aria-label="State" {
            dl.figures {
                div { dt { "State" } dd { (badge) } }
                div {
                    dt { "Last arrival" }
                    dd {
                        @if let Some(time) = &overview.last_arrival {
                            (ago(time))
                        } @else {
                            span.quiet { "none seen" }
                        }
                    }
                }
                div {
                    dt { "Backlog" }
                    dd {
                        (at_least(overview.backlog, overview.has_more_pending))
                        @if overview.backlog > 0 {
                            small { " oldest " (duration(overview.oldest_pending_seconds)) }
                        }
                    }
                }
                div {
                    dt { "Retrying rows" }
                    dd { (at_least(overview.retrying, overview.has_more_set_aside)) }
                }
                div {
                    dt { "Rejected rows" }
                    dd { (at_least(overview.rejected, overview.has_more_set_aside)) }
                }
            }
            @if let Some(why) = why {
                div.reason {
                    span { (why) }
                    @if overview.paused { (button(context, RepairAction::Resume, &[])) }
                    @else if !overview.codes.is_empty() {
                        a.button href=(context.url("/errors", &[])) { "See the errors" }
                    }
                }
            }
        }
    }
}

fn list(context: &PageContext, page: &RequestPage, is_filtered: bool) -> Markup {
    let head =
        html! { th { "Request" } th { "Status" } th { "Rows" } th { "Sender" } th { "Arrived" } };
    html! {
        div {
            @if page.lacks_some {
                (note(
                    "plain",
                    formatted(
                        "There are too many to read them all, so some are missing. Set a \
                         later start, or use `forebay requests`."
                    ),
                ))
            }
        }
        @if !page.receipts.is_empty() {
            (table("Requests", head, html! { @for receipt in &page.receipts { (row(receipt)) } }))
        } @else if page.next.is_some() {
            (empty(
                "None among the requests on this page",
                html! { "Older requests may match: go on to the next page." },
            ))
        } @else if is_filtered {
            (empty("No request matches", html! { "Widen the filter, or clear it." }))
        } @else {
            (empty(
                "No requests yet",
                html! {
                    "Post to "
                    code {
                        "/v1/datasets/" @if let Some(name) = &context.dataset { (name) } "/requests"
                    }
                    ", or "
                    a href=(context.url("/try", &[])) { "try a file here" }
                    "."
                },
            ))
        }
    }
}

fn row(receipt: &Receipt) -> Markup {
    html! {
        tr id={ "request-" (receipt.request_id) } {
            td { (request_link(&receipt.dataset, receipt.request_id)) }
            td.whole { (status(receipt)) }
            td.wide {
                @if let Some(rows) = &receipt.rows { (row_counts(rows)) }
                @if let Some(error) = &receipt.error { code { (error.code) } }
            }
            td {
                (receipt.sender)
                @if let Some(name) = &receipt.source { " " span.quiet { (text(name)) } }
            }
            td.whole { (ago(&receipt.received_at)) }
        }
    }
}
