//! The page that groups the errors of all of a dataset's requests by cause.

use std::cmp::Reverse;

use forebay_core::{DatasetName, ErrorSummary};
use maud::{Markup, html};

use super::health::at_least;
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    jobs::RepairAction,
    layout::{HtmlPage, Tab},
    repairs::button,
    widgets::{empty, formatted, hint, number, request_link, table, text},
};

const REQUESTS_SHOWN: usize = 3;

pub async fn show(context: PageContext) -> PageResult {
    let dataset = context.dataset()?;
    let queries = context.queries();
    let (dashboard, causes) =
        tokio::try_join!(queries.dashboard(Some(dataset), 0), queries.error_summary(dataset))?;
    let overview = dashboard.datasets.first().ok_or_else(PageError::no_dataset)?;
    let mut codes = Vec::from_iter(&overview.codes);
    codes.sort_by_key(|(_, count)| Reverse(**count));
    let content = html! {
        @if codes.is_empty() {
            section.card {
                (empty(
                    "Nothing is set aside",
                    html! {
                        "Rows that are rejected or wait for a retry would be grouped here by their \
                         cause."
                    },
                ))
            }
        }
        @for (&code, &count) in codes {
            @let with_code = causes.iter().filter(|cause| cause.example.code.as_ref() == code);
            @let own = Vec::from_iter(with_code);
            section.card id={ "code-" (code) } {
                div.title {
                    h2.mono { (code) }
                    span.badge { (at_least(count, overview.has_more_set_aside)) }
                    div.actions {
                        a.button href=(context.url("", &[("code", code)])) { "Its requests" }
                        @for kind in repairs_for(code) {
                            (button(&context, *kind, &[("code", code)]))
                        }
                    }
                }
                @if own.is_empty() {
                    p.pad.quiet { "Open its requests for the details." }
                } @else {
                    (by_field(dataset, code, &own))
                }
            }
        }
        @if !causes.is_empty() {
            p.quiet {
                "A row is counted, and repaired, under its first error. Fields and examples come \
                 from all errors in a sample: up to 50 rows of each of 10 requests."
            }
        }
    };
    Ok(HtmlPage { title: "Errors", tab: Some(Tab::Errors), refresh: Some(10) }
        .render(&context, content))
}

fn repairs_for(code: &str) -> &'static [RepairAction] {
    match code {
        "write_failed" | "throttled" => &[RepairAction::Retry],
        // A held snapshot is let through on its request's page, which shows its counts.
        "too_many_deletes" => &[RepairAction::Discard],
        _ => &[RepairAction::Redrive, RepairAction::Discard],
    }
}

fn by_field(dataset: &DatasetName, code: &str, causes: &[&ErrorSummary]) -> Markup {
    let rows = html! {
        @for cause in causes {
            tr {
                th.own scope="row" {
                    @if let Some(field) = cause.example.place() {
                        (text(field))
                    } @else {
                        span.quiet { "the whole row" }
                    }
                }
                td.number { (number(cause.rows)) }
                td.wide { p { (formatted(&cause.example.message)) }
                    (hint(&cause.example)) }
                td {
                    @for id in cause.requests.iter().take(REQUESTS_SHOWN) {
                        p { (request_link(dataset, *id)) }
                    }
                }
            }
        }
    };
    table(
        code,
        html! { th { "Field" } th.number { "In the sample" } th { "Example" } th { "Seen in" } },
        rows,
    )
}
