//! The page that shows one request's progress and rows, and the download of its error file.

use axum::response::{IntoResponse, Redirect};
use forebay_core::{Blocked, Cell, ErrorFileKind, Receipt, RowPage, RowState, RowView, Status};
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
    let waits = matches!(receipt.status, Status::Pending | Status::Processing | Status::Retrying);
    let blocked = if waits { queries.why_blocked(&receipt.dataset).await? } else { None };
    let content = html! {
        (summary(&context, &receipt))
        div { (notes(&receipt, blocked.as_ref())) }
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
                (list(&context, &route, &rows))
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
    let has_rejected = receipt.kept_rejected > 0;
    let has_its_own_rows = receipt.error.is_none() && receipt.replay_of.is_none();
    let offers = [
        (RepairAction::Process, is_in_progress),
        (RepairAction::Retry, rows.retrying > 0),
        (RepairAction::Release, is_held && !receipt.undone),
        (RepairAction::Redrive, has_rejected && !is_held && !receipt.undone),
        (RepairAction::Replay, !is_in_progress && has_its_own_rows && !receipt.undone),
        (RepairAction::Discard, has_rejected),
        (RepairAction::Undo, has_its_own_rows),
        (RepairAction::Cancel, !receipt.cancelled && (receipt.error.is_none() || has_rejected)),
    ];
    offers.into_iter().filter_map(|(kind, is_offered)| is_offered.then_some(kind))
}

fn notes(receipt: &Receipt, blocked: Option<&Blocked>) -> Markup {
    html! {
        @if receipt.error.is_some() && receipt.discarded {
            (note("plain", html! { "An operator has discarded it, and none of it was written." }))
        } @else if let Some(error) = &receipt.error {
            (note("bad", html! { code { (error.code) } " " (formatted(&error.message)) }))
        }
        @if receipt.paused {
            (note(
                "warn",
                html! {
                    "The dataset is paused. This request is safe, and goes on once it is resumed."
                },
            ))
        } @else if let Some(blocked) = blocked {
            (note("bad", html! {
                "This request is safe, but the dataset is blocked: " (formatted(&blocked.message))
            }))
        } @else if receipt.status == Status::Pending {
            (note(
                "plain",
                html! { "It is stored, and waits for the next run. This page follows it." },
            ))
        }
        (widgets::warnings(&receipt.warnings))
    }
}

fn list(context: &PageContext, route: &str, rows: &[(&RowView, Vec<Cell>)]) -> Markup {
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
                th.whole scope="row" { (widgets::row_position(row.row, row.line, row.part.as_deref())) }
                td.spare { ul.legend { li class=(row.state) { (row.state) } } }
                td.wide {
                    @for error in &row.errors { (widgets::error(error)) }
                    @if row.state == RowState::Superseded {
                        a href=(context.url(&format!("{route}/key"), &[("row", &row.row.to_string())])) {
                            "See what beat it"
                        }
                    }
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

/// Redirects to the explanation of one row's key.
pub async fn explain_row(context: PageContext) -> PageResult {
    let receipt = find(&context).await?;
    let row = context.values.parsed("row")?.unwrap_or(0);
    let key = context.queries().key_of_row(&receipt, row).await?.ok_or_else(|| {
        PageError::missing("The archive no longer has this row, so its key is unknown. Look the key up if you know it.")
    })?;
    let fields = Vec::from_iter(key.into_iter().map(|(name, value)| (format!("f.{name}"), value)));
    let query = Vec::from_iter(fields.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    Ok(Redirect::to(&context.url("/key", &query)).into_response())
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
