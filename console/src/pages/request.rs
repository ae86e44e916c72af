//! The page that shows one request's progress and rows, and the download of its error file.

use axum::response::IntoResponse;
use forebay_core::{Cell, ErrorFileKind, Receipt, RowPage, RowState, RowView, Status};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use maud::{Markup, html};

use crate::{
    chart,
    context::PageContext,
    error::{PageError, PageResult},
    jobs::RepairAction,
    layout::{HtmlPage, Tab},
    repairs::button,
    widgets::{
        self, TableColumns, counted, empty, formatted, note, number, pager, request_link,
        row_counts, table, text, utc_time,
    },
};

const ROWS_PER_PAGE: u16 = 50;
/// About this many columns are visible without scrolling.
const VISIBLE_COLUMNS: usize = 6;
const SET_ASIDE: [RowState; 2] = [RowState::Rejected, RowState::Retrying];

async fn find(context: &PageContext) -> Result<Receipt, PageError> {
    let missing = || {
        PageError::missing(
            "This dataset has no such request. Check the id; or its receipt has expired.",
        )
    };
    let id = context.id.parse().map_err(|_| missing())?;
    context.queries().find_in(Some(context.dataset()?), id).await?.ok_or_else(missing)
}

pub async fn show(context: PageContext) -> PageResult {
    let receipt = find(&context).await?;
    let state = context.values.parsed::<RowState>("state")?;
    let from = context.values.parsed("from")?;
    let states = state.as_ref().map_or(&SET_ASIDE[..], std::slice::from_ref);
    let queries = context.queries();
    let RowPage { rows, next } =
        queries.rows_on(&receipt, states, from.unwrap_or(0), ROWS_PER_PAGE).await?;
    let rows = Vec::from_iter(rows.iter().map(|row| (row, queries.cells(&receipt.dataset, row))));

    let route = format!("/requests/{}", receipt.request_id);
    let content = html! {
        (summary(&context, &receipt))
        div { (notes(&receipt)) }
        @if let Some(counts) = &receipt.rows {
            section.card #rows {
                div.title {
                    h2 { "Rows" }
                    div.choices {
                        a href=(context.url(&route, &[]))
                            aria-current=[state.is_none().then_some("true")] {
                            "set aside"
                        }
                        @for (other, _) in counts.by_state().filter(|(_, count)| *count > 0) {
                            a href=(context.url(&route, &[("state", &other.to_string())]))
                                aria-current=[(state == Some(other)).then_some("true")] {
                                (other)
                            }
                        }
                    }
                    @if rows.iter().any(|(_, cells)| !cells.is_empty()) {
                        div.actions {
                            @for kind in ["csv", "xlsx"] {
                                a.button download
                                    href=(context.url(&format!("{route}/file"), &[("as", kind)])) {
                                    "Error file, " (kind.to_uppercase())
                                }
                            }
                        }
                    }
                }
                (list(&rows))
                (pager(
                    from.map(|_| context.url_with(&route, "from", &[""; 0])),
                    next.map(|row| context.url_with(&route, "from", &[row.to_string()])),
                ))
            }
        }
    };
    let is_in_progress = matches!(receipt.status, Status::Pending | Status::Processing);
    Ok(HtmlPage {
        title: "Request",
        tab: Some(Tab::Requests),
        refresh: Some(if is_in_progress { 2 } else { 10 }),
    }
    .render(&context, content))
}

fn summary(context: &PageContext, receipt: &Receipt) -> Markup {
    let id = receipt.request_id.to_string();
    html! {
        section.card {
            div.title {
                h2.mono { (id) }
                span #state { (widgets::status(receipt)) }
                div.actions {
                    @for kind in repairs_for(receipt) {
                        (button(context, kind, &[("request", &id)]))
                    }
                }
            }
            dl.figures.small {
                div { dt { "Sender" } dd { (receipt.sender) } }
                div { dt { "Arrived" } dd { (utc_time(&receipt.received_at)) } }
                @if let Some(time) = &receipt.finished_at {
                    div { dt { "Finished" } dd { (utc_time(time)) } }
                }
                @if let Some(rows) = &receipt.rows {
                    div { dt { "Rows" } dd { (number(rows.total)) } }
                }
                @if let Some(snapshot) = &receipt.snapshot {
                    div { dt { "Removed" } dd { (counted(snapshot.removed, "item")) } }
                }
                @if let Some(original) = receipt.replay_of {
                    div { dt { "Replay of" } dd { (request_link(&receipt.dataset, original)) } }
                }
                @if let Some(name) = &receipt.source { div { dt { "File" } dd { (text(name)) } } }
            }
            @if let Some(rows) = &receipt.rows {
                div.pad { (chart::progress(rows)) (row_counts(rows)) }
            }
        }
    }
}

/// Returns the repairs that would have an effect on this request.
fn repairs_for(receipt: &Receipt) -> impl Iterator<Item = RepairAction> {
    let rows = receipt.rows.unwrap_or_default();
    let is_in_progress = matches!(receipt.status, Status::Pending | Status::Processing);
    let is_held = widgets::is_held(receipt);
    let has_rejected = rows.rejected > 0 || receipt.error.is_some();
    let offers = [
        (RepairAction::Process, is_in_progress),
        (RepairAction::Retry, rows.retrying > 0),
        (RepairAction::Release, is_held),
        (RepairAction::Redrive, has_rejected && !is_held),
        (
            RepairAction::Replay,
            !is_in_progress && receipt.error.is_none() && receipt.replay_of.is_none(),
        ),
        (RepairAction::Discard, has_rejected),
        (RepairAction::Cancel, !receipt.cancelled),
    ];
    offers.into_iter().filter_map(|(kind, is_offered)| is_offered.then_some(kind))
}

fn notes(receipt: &Receipt) -> Markup {
    html! {
        @if let Some(error) = &receipt.error {
            (note("bad", html! { code { (error.code) } " " (formatted(&error.message)) }))
        }
        @if receipt.paused {
            (note(
                "warn",
                html! {
                    "The dataset is paused. This request is safe, and goes on once it is resumed."
                },
            ))
        } @else if receipt.status == Status::Pending {
            (note(
                "plain",
                html! { "It is stored, and waits for the next run. This page follows it." },
            ))
        }
        (widgets::warnings(&receipt.warnings))
    }
}

fn list(rows: &[(&RowView, Vec<Cell>)]) -> Markup {
    if rows.is_empty() {
        return empty(
            "No such rows",
            html! {
                "Only rejected and retrying rows keep their records. The others are in the table."
            },
        );
    }
    let cells = || rows.iter().flat_map(|(_, cells)| cells);
    // In a wide table, the columns with wrong cells come first, so that they are visible without
    // scrolling.
    let is_wide = rows.iter().any(|(_, cells)| cells.len() > VISIBLE_COLUMNS);
    let columns = TableColumns::of(
        cells().filter(|cell| is_wide && cell.is_wrong).chain(cells()).map(|cell| &cell.name),
    );
    let body = html! {
        @for (row, cells) in rows {
            tr id={ "row-" (row.row) } {
                th.whole scope="row" { (widgets::row_position(row.row, row.line)) }
                td.spare { ul.legend { li class=(row.state) { (row.state) } } }
                td.wide {
                    @for error in &row.errors { (widgets::error(error)) }
                    @if row.errors.is_empty() && row.state == RowState::Rejected {
                        span.quiet { "Discarded, or kept by the request that this replays" }
                    }
                }
                (columns.cells(cells))
            }
        }
    };
    table(
        "Rows",
        html! { th { "Place" } th.spare { "State" } th { "Errors" } (columns.head()) },
        body,
    )
}

pub async fn download(context: PageContext) -> PageResult {
    let id = find(&context).await?.request_id;
    let kind = if context.values.get("as") == Some("xlsx") {
        ErrorFileKind::Xlsx
    } else {
        ErrorFileKind::Csv
    };
    let file = context.forebay.queries().error_file(id, &SET_ASIDE).await?.unwrap_or_default();
    let bytes = file
        .to_bytes(kind)
        .map_err(|_| PageError::invalid("The rows do not fit a workbook. Take the CSV.".into()))?;
    let name = format!("attachment; filename=\"{id}-errors.{}\"", kind.extension());
    Ok(([(CONTENT_TYPE, kind.media_type()), (CONTENT_DISPOSITION, name.as_str())], bytes)
        .into_response())
}
