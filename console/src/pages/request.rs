//! One request: its progress, its rows, and its error file.

use axum::response::IntoResponse;
use forebay_core::{Cell, FileKind, Receipt, RowPage, RowState, RowView, Status};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use maud::{Markup, html};

use crate::{
    chart,
    layout::{HtmlPage, Tab},
    parts::{
        self, Columns, counted, empty, moment, note, number, pager, prose, request_link,
        row_counts, table, text,
    },
    repairs::{Kind, button},
    visit::{Answer, Failure, Visit},
};

const ROWS_PER_PAGE: u16 = 50;
const COLUMNS_IN_SIGHT: usize = 6;
const KEPT: [RowState; 2] = [RowState::Rejected, RowState::Retrying];

async fn find(visit: &Visit) -> Result<Receipt, Failure> {
    let missing = || {
        Failure::missing(
            "This dataset has no such request. Check the id; or its receipt has expired.",
        )
    };
    let id = visit.id.parse().map_err(|_| missing())?;
    visit.queries().find_in(Some(visit.dataset()?), id).await?.ok_or_else(missing)
}

pub async fn show(visit: Visit) -> Answer {
    let receipt = find(&visit).await?;
    let (state, from) = (visit.values.parsed::<RowState>("state")?, visit.values.parsed("from")?);
    let states = state.as_ref().map_or(&KEPT[..], std::slice::from_ref);
    let queries = visit.queries();
    let RowPage { rows, next } =
        queries.rows_on(&receipt, states, from.unwrap_or(0), ROWS_PER_PAGE).await?;
    let rows = Vec::from_iter(rows.iter().map(|row| (row, queries.cells(&receipt.dataset, row))));
    let route = format!("/requests/{}", receipt.request_id);
    let content = html! {
        (summary(&visit, &receipt))
        div { (notes(&receipt)) }
        @if let Some(counts) = &receipt.rows {
            section.card #rows {
                div.title {
                    h2 { "Rows" }
                    div.choices {
                        a href=(visit.url(&route, &[])) aria-current=[state.is_none().then_some("true")] { "set aside" }
                        @for (other, _) in counts.by_state().filter(|(_, count)| *count > 0) {
                            a href=(visit.url(&route, &[("state", &other.to_string())])) aria-current=[(state == Some(other)).then_some("true")] { (other) }
                        }
                    }
                    @if rows.iter().any(|(_, cells)| !cells.is_empty()) {
                        div.actions {
                            @for kind in ["csv", "xlsx"] {
                                a.button download href=(visit.url(&format!("{route}/file"), &[("as", kind)])) { "Error file, " (kind.to_uppercase()) }
                            }
                        }
                    }
                }
                (list(&rows))
                (pager(from.map(|_| visit.url_with(&route, "from", &[""; 0])), next.map(|row| visit.url_with(&route, "from", &[row.to_string()]))))
            }
        }
    };
    let is_moving = matches!(receipt.status, Status::Pending | Status::Processing);
    Ok(HtmlPage {
        title: "Request",
        tab: Some(Tab::Requests),
        refresh: Some(if is_moving { 2 } else { 10 }),
    }
    .around(&visit, content))
}

fn summary(visit: &Visit, receipt: &Receipt) -> Markup {
    let id = receipt.request_id.to_string();
    html! {
        section.card {
            div.title {
                h2.mono { (id) }
                span #state { (parts::status(receipt)) }
                div.actions { @for kind in repairs_for(receipt) { (button(visit, kind, &[("request", &id)])) } }
            }
            dl.figures.small {
                div { dt { "Sender" } dd { (receipt.sender) } }
                div { dt { "Arrived" } dd { (moment(&receipt.received_at)) } }
                @if let Some(time) = &receipt.finished_at { div { dt { "Finished" } dd { (moment(time)) } } }
                @if let Some(rows) = &receipt.rows { div { dt { "Rows" } dd { (number(rows.total)) } } }
                @if let Some(snapshot) = &receipt.snapshot { div { dt { "Removed" } dd { (counted(snapshot.removed, "item")) } } }
                @if let Some(original) = receipt.replay_of { div { dt { "Replay of" } dd { (request_link(&receipt.dataset, original)) } } }
                @if let Some(name) = &receipt.source { div { dt { "File" } dd { (text(name)) } } }
            }
            @if let Some(rows) = &receipt.rows { div.pad { (chart::progress(rows)) (row_counts(rows)) } }
        }
    }
}

/// Those that have something to work on.
fn repairs_for(receipt: &Receipt) -> impl Iterator<Item = Kind> {
    let (rows, is_moving) = (
        receipt.rows.unwrap_or_default(),
        matches!(receipt.status, Status::Pending | Status::Processing),
    );
    let is_held = parts::is_held(receipt);
    let has_rejected = rows.rejected > 0 || receipt.error.is_some();
    let offers = [
        (Kind::Process, is_moving),
        (Kind::Retry, rows.retrying > 0),
        (Kind::Release, is_held),
        (Kind::Redrive, has_rejected && !is_held),
        (Kind::Replay, !is_moving && receipt.error.is_none() && receipt.replay_of.is_none()),
        (Kind::Discard, has_rejected),
        (Kind::Cancel, !receipt.cancelled),
    ];
    offers.into_iter().filter_map(|(kind, is_offered)| is_offered.then_some(kind))
}

fn notes(receipt: &Receipt) -> Markup {
    html! {
        @if let Some(error) = &receipt.error { (note("bad", html! { code { (error.code) } " " (prose(&error.message)) })) }
        @if receipt.paused {
            (note("warn", html! { "The dataset is paused. This request is safe, and goes on once it is resumed." }))
        } @else if receipt.status == Status::Pending {
            (note("plain", html! { "It is stored, and waits for the next run. This page follows it." }))
        }
        (parts::warnings(&receipt.warnings))
    }
}

fn list(rows: &[(&RowView, Vec<Cell>)]) -> Markup {
    if rows.is_empty() {
        return empty(
            "No such rows",
            html! { "Only rejected and retrying rows keep their records. The others are in the table." },
        );
    }
    let cells = || rows.iter().flat_map(|(_, cells)| cells);
    // In a wide table, a wrong cell would be out of sight in its own place.
    let is_wide = rows.iter().any(|(_, cells)| cells.len() > COLUMNS_IN_SIGHT);
    let columns = Columns::of(
        cells().filter(|cell| is_wide && cell.is_wrong).chain(cells()).map(|cell| &cell.name),
    );
    let body = html! {
        @for (row, cells) in rows {
            tr id={ "row-" (row.row) } {
                th.whole scope="row" { (parts::place(row.row, row.line)) }
                td.spare { ul.legend { li class=(row.state) { (row.state) } } }
                td.wide {
                    @for error in &row.errors { (parts::error(error)) }
                    @if row.errors.is_empty() && row.state == RowState::Rejected { span.quiet { "Discarded, or kept by the request that this replays" } }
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

pub async fn download(visit: Visit) -> Answer {
    let id = find(&visit).await?.request_id;
    let kind = if visit.values.get("as") == Some("xlsx") { FileKind::Xlsx } else { FileKind::Csv };
    let file = visit.forebay.queries().error_file(id, &KEPT).await?.unwrap_or_default();
    let bytes = file
        .to_bytes(kind)
        .map_err(|_| Failure::invalid("The rows do not fit a workbook. Take the CSV.".into()))?;
    let name = format!("attachment; filename=\"{id}-errors.{}\"", kind.extension());
    Ok(([(CONTENT_TYPE, kind.media_type()), (CONTENT_DISPOSITION, name.as_str())], bytes)
        .into_response())
}
