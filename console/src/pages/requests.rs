//! One dataset's state, and its requests.

use axum::response::{IntoResponse, Redirect};
use forebay_core::{DatasetOverview, Receipt, RequestFilter, RequestPage, Selection};
use maud::{Markup, html};

use super::health::{self, at_least};
use crate::{
    layout::{HtmlPage, Tab},
    parts::{
        ago, empty, input, note, pager, prose, request_link, row_counts, select, span, status,
        table, text,
    },
    repairs::{Kind, button},
    visit::{Answer, Failure, Visit},
};

const REQUESTS_PER_PAGE: usize = 50;
const STATUSES: [&str; 6] =
    ["pending", "processing", "retrying", "completed", "completed_with_errors", "failed"];

pub async fn show(visit: Visit) -> Answer {
    let (dataset, values, queries) = (visit.dataset()?, &visit.values, visit.queries());
    let filter = RequestFilter {
        selection: values.selection(dataset)?,
        status: values.parsed("status")?,
        before: values.parsed("before")?,
        hides_replays: false,
    };
    if let Some(id) = filter.selection.request {
        return Ok(Redirect::to(&visit.url(&format!("/requests/{id}"), &[])).into_response());
    }
    let (dashboard, page) = tokio::try_join!(
        queries.dashboard(Some(dataset), 0),
        queries.requests(&filter, REQUESTS_PER_PAGE)
    )?;
    let overview = dashboard.datasets.first().ok_or_else(Failure::no_dataset)?;
    let is_narrowed = values.0.iter().any(|(_, value)| !value.is_empty());
    let senders = queries.form(dataset).map(|shape| shape.senders).unwrap_or_default();
    let content = html! {
        (figures(&visit, overview))
        (health::ignored(&dashboard.inbox))
        @if !is_narrowed { (health::chart_and_errors(&dashboard)) }
        section.card #requests {
            h2 { "Requests" }
            form.fields.pad action=(visit.url("", &[])) {
                (select(values, "Status", "status", Some("any"), STATUSES))
                (select(values, "Sender", "sender", Some("any"), senders))
                (select(values, "Error", "code", Some("any"), codes(overview, &filter.selection)))
                (input(values, "Since (UTC)", "since", "datetime-local"))
                (input(values, "Until (UTC)", "until", "datetime-local"))
                (input(values, "Request id", "request", "text"))
                button { "Filter" }
                @if is_narrowed { a.button href=(visit.url("", &[])) { "Clear" } }
            }
            (list(&visit, &page, is_narrowed))
            (pager(filter.before.map(|_| visit.url_with("", "before", &[""; 0])), page.next.map(|id| visit.url_with("", "before", &[id.to_string()]))))
        }
        (health::notices(&dashboard.undelivered))
        @if !dashboard.refusals.is_empty() { (health::refusals(&dashboard.refusals)) }
    };
    Ok(HtmlPage { title: "Requests", tab: Some(Tab::Requests), refresh: Some(5) }
        .around(&visit, content))
}

/// Those in use, and the one that is asked for.
fn codes<'a>(
    overview: &'a DatasetOverview,
    selection: &'a Selection,
) -> impl Iterator<Item = &'static str> + 'a {
    let is_offered =
        |code: &&str| overview.codes.contains_key(code) || selection.code.as_deref() == Some(code);
    std::collections::BTreeSet::from_iter(Selection::codes().filter(is_offered)).into_iter()
}

fn figures(visit: &Visit, overview: &DatasetOverview) -> Markup {
    let (it, (badge, why)) = (overview, health::state(overview));
    html! {
        section.card aria-label="State" {
            dl.figures {
                div { dt { "State" } dd { (badge) } }
                div { dt { "Last arrival" } dd { @if let Some(time) = &it.last_arrival { (ago(time)) } @else { span.quiet { "none seen" } } } }
                div { dt { "Backlog" } dd { (at_least(it.backlog, overview.has_more_pending)) @if it.backlog > 0 { small { " oldest " (span(it.oldest_pending_seconds)) } } } }
                div { dt { "Retrying rows" } dd { (at_least(it.retrying, overview.has_more_set_aside)) } }
                div { dt { "Rejected rows" } dd { (at_least(it.rejected, overview.has_more_set_aside)) } }
            }
            @if let Some(why) = why {
                div.reason {
                    span { (why) }
                    @if it.paused { (button(visit, Kind::Resume, &[])) }
                    @else if !it.codes.is_empty() { a.button href=(visit.url("/errors", &[])) { "See the errors" } }
                }
            }
        }
    }
}

fn list(visit: &Visit, page: &RequestPage, is_narrowed: bool) -> Markup {
    let head =
        html! { th { "Request" } th { "Status" } th { "Rows" } th { "Sender" } th { "Arrived" } };
    html! {
        div {
            @if page.lacks_some { (note("plain", prose("There are too many to read them all, so newer ones are missing. Set a later start, or use `forebay requests`."))) }
        }
        @if !page.receipts.is_empty() {
            (table("Requests", head, html! { @for receipt in &page.receipts { (row(receipt)) } }))
        } @else if page.next.is_some() {
            (empty("None in this stretch", html! { "Older requests may match: go on to the next page." }))
        } @else if is_narrowed {
            (empty("No request matches", html! { "Widen the filter, or clear it." }))
        } @else {
            (empty("No requests yet", html! { "Post to " code { "/v1/datasets/" @if let Some(name) = &visit.dataset { (name) } "/requests" } ", or " a href=(visit.url("/try", &[])) { "try a file here" } "." }))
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
            td { (receipt.sender) @if let Some(name) = &receipt.source { " " span.quiet { (text(name)) } } }
            td.whole { (ago(&receipt.received_at)) }
        }
    }
}
