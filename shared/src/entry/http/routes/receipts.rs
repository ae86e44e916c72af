//! The routes that say what became of requests.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use forebay_format::{
    model::{
        errors::Refusal,
        quoting::quoted,
        receipt::{Receipt, RowState, Status},
    },
    value::time::TimeRules,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::error_file;
use crate::{
    entry::http::{
        call::{DatasetCall, invalid, unknown_request},
        openapi::{DatasetPath, GetErrors, RequestPath, RowListErrors},
        problem::Problem,
    },
    query::{CallBudget, Queries, RequestFilter, RowPage, RowView},
    runtime::Selection,
};

const MAX_LIMIT: u16 = 1000;
/// An error message describes a valid `cursor` with these words.
const CURSOR: &str = "the `next` of the previous page";

#[derive(Serialize, ToSchema)]
#[schema(as = RequestPage)]
pub struct RequestPageBody {
    requests: Vec<Receipt>,
    /// The `cursor` of the next page, or null on the last. A page before the last may be short.
    #[schema(required)]
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = RowPage)]
pub struct RowPageBody {
    rows: Vec<RowView>,
    /// The `cursor` of the next page, or null on the last. A page before the last may be short.
    #[schema(required)]
    next: Option<String>,
}

/// Get a receipt
#[utoipa::path(
    get,
    path = "/v1/datasets/{dataset}/requests/{requestId}",
    tag = "forebay",
    params(
        DatasetPath,
        RequestPath,
        (
            "include" = Option<String>, Query, pattern = "^paused$",
            description = "`paused` also says whether the dataset is paused, and the request \
                           cancelled"
        ),
    ),
    responses((status = 200, description = "The receipt", body = Receipt), GetErrors)
)]
pub async fn get_receipt(call: DatasetCall) -> Result<Json<Receipt>, Problem> {
    let ledger = call.api.deployment.ledger();
    let mut receipt = ledger.receipt(&call.request()?).await?.ok_or_else(unknown_request)?;
    if call.values("include").any(|part| part == "paused") {
        ledger.add_control_flags(&mut receipt).await;
    }
    Ok(Json(receipt))
}

/// List your requests, newest first
#[utoipa::path(
    get,
    path = "/v1/datasets/{dataset}/requests",
    tag = "forebay",
    params(
        DatasetPath,
        (
            "since" = Option<String>, Query, example = "2026-03-01T00:00:00Z",
            description = "An RFC 3339 time, or a date in UTC"
        ),
        ("status" = Option<Status>, Query),
        ("cursor" = Option<String>, Query, format = "uuid"),
        (
            "limit" = Option<u16>, Query, minimum = 1, maximum = 1000,
            description = "100 unless given"
        ),
    ),
    responses((status = 200, description = "A page of receipts", body = RequestPageBody), GetErrors)
)]
pub async fn list_requests(call: DatasetCall) -> Result<Json<RequestPageBody>, Problem> {
    let since = call.values("since").last().map(|text| {
        let rules = TimeRules::default();
        // A `+` that was not escaped arrives as a space.
        let time = rules
            .read_instant(text)
            .or_else(|_| rules.read_instant(&text.replace(' ', "+")))
            .or_else(|_| rules.read_date(text));
        time.map_err(|_| {
            invalid(format!(
                "`since` is {}; give a time such as 2026-03-01T00:00:00Z",
                quoted(text)
            ))
        })
    });
    let selection = Selection {
        dataset: Some(call.dataset().name.clone()),
        sender: Some(call.caller.sender.clone()),
        since: since.transpose()?.map(|time| time.timestamp()),
        ..Selection::default()
    };
    let filter = RequestFilter {
        selection,
        hides_replays: true,
        before: call.parameter("cursor", CURSOR)?,
        status: call.parameter(
            "status",
            "pending, unconfirmed, processing, retrying, completed, completed_with_errors or failed",
        )?,
    };
    let queries = Queries::new(&call.api.deployment, CallBudget::API);
    let page = queries.receipts(&filter, limit(&call, 100)?.into()).await?;
    Ok(Json(RequestPageBody { requests: page.receipts, next: page.next.map(|id| id.to_string()) }))
}

/// List a request's rows
///
/// With `Accept: text/csv`, or the XLSX type, the answer is the error file: all kept rows in their
/// own columns, which can be corrected and sent as it is.
#[utoipa::path(
    get,
    path = "/v1/datasets/{dataset}/requests/{requestId}/rows",
    tag = "forebay",
    params(
        DatasetPath,
        RequestPath,
        (
            "state" = Option<Vec<RowState>>, Query, explode = false,
            description = "`rejected,retrying` unless given"
        ),
        ("cursor" = Option<String>, Query, pattern = "^[0-9]{1,9}$"),
        (
            "limit" = Option<u16>, Query, minimum = 1, maximum = 1000,
            description = "500 unless given"
        ),
    ),
    responses(
        (status = 200, description = "A page of rows, by position, or the error file", content(
            (RowPageBody = "application/json"),
            (String = "text/csv"),
            (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        )),
        RowListErrors,
    )
)]
pub async fn list_rows(call: DatasetCall) -> Result<Response, Problem> {
    let parse_state = |name: &str| {
        name.trim().parse::<RowState>().map_err(|_| {
            invalid(format!(
                "`state` has {}; give any of waiting, written, superseded, deleted, unchanged, \
                 skipped, retrying and rejected",
                quoted(name)
            ))
        })
    };
    let mut states = call
        .values("state")
        .flat_map(|list| list.split(','))
        .map(parse_state)
        .collect::<Result<Vec<_>, _>>()?;
    if states.is_empty() {
        states = vec![RowState::Rejected, RowState::Retrying];
    }

    let request = call.request()?;
    let cursor = call.parameter("cursor", CURSOR)?;
    if let Some(kind) = call.header("accept").and_then(error_file::accepted_kind) {
        return error_file::respond(&call, &request, &states, cursor, kind).await;
    }

    let from = cursor.unwrap_or(0);
    let queries = Queries::new(&call.api.deployment, CallBudget::API);
    let RowPage { rows, next } = queries
        .rows_of(&request, &states, from, limit(&call, 500)?)
        .await?
        .ok_or_else(unknown_request)?;
    Ok(Json(RowPageBody { rows, next: next.map(|row| row.to_string()) }).into_response())
}

fn limit(call: &DatasetCall, default: u16) -> Result<u16, Refusal> {
    let expected = format!("a number from 1 to {MAX_LIMIT}");
    match call.parameter("limit", &expected)?.unwrap_or(default) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        other => Err(invalid(format!("`limit` is {other}; give {expected}"))),
    }
}
