//! The DynamoDB of `forebay dev`, over HTTP.
//!
//! dynoxide's own server accepts calls from any web page, and cannot be wrapped in middleware.
//! Behind a proxy its port would still be open, so this server passes the calls to dynoxide's
//! engine itself.

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use dynoxide::{Database, errors::DynoxideError};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use tokio::net::TcpListener;

use super::{error_reporter::ErrorReporter, hosts::TrustedHosts, write_faults::WriteFaults};

const REQUEST_BYTES: usize = 16 << 20;

pub struct LocalDynamoDb {
    pub database: Database,
    pub hosts: TrustedHosts,
    pub failing: Option<WriteFaults>,
    pub reporter: ErrorReporter,
}

pub async fn serve(listener: TcpListener, store: LocalDynamoDb) {
    let store = Arc::new(store);
    let router = Router::new().fallback(answer).layer(DefaultBodyLimit::max(REQUEST_BYTES));
    if let Err(error) = axum::serve(listener, router.with_state(store.clone())).await {
        store.reporter.report(&error);
    }
}

async fn answer(
    State(store): State<Arc<LocalDynamoDb>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    store.answer(&headers, &body)
}

impl LocalDynamoDb {
    pub fn answer(&self, headers: &HeaderMap, body: &[u8]) -> Response {
        if let Err(untrusted) = self.hosts.check(headers) {
            return refusal(StatusCode::FORBIDDEN, "AccessDeniedException", untrusted.detail());
        }
        if self.failing.as_ref().is_some_and(|failing| failing.fails(body)) {
            return refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                "InternalServerError",
                "--fail-writes",
            );
        }
        let target = headers.get("x-amz-target").and_then(|target| target.to_str().ok());
        let operation = target.and_then(|target| target.split_once('.')).unwrap_or_default().1;
        match call(&self.database, operation, body) {
            Ok(Some(json)) => reply(StatusCode::OK, json),
            Ok(None) => {
                let message = "the local DynamoDB has no such operation";
                refusal(StatusCode::BAD_REQUEST, "UnknownOperationException", message)
            }
            Err(error) => {
                let status = error.status_code().try_into().unwrap_or(StatusCode::BAD_REQUEST);
                if status.is_server_error() {
                    self.reporter.report(&error);
                }
                reply(status, error.to_json())
            }
        }
    }
}

/// Runs an operation, and returns the reply's JSON, or `None` if there is no such operation.
fn call(
    database: &Database,
    operation: &str,
    body: &[u8],
) -> Result<Option<String>, DynoxideError> {
    let invalid = |error: serde_json::Error| DynoxideError::ValidationException(error.to_string());
    macro_rules! by_name {
        ($($name:literal => $method:ident,)*) => {
            match operation {
                $($name => {
                    let request = serde_json::from_slice(body).map_err(invalid)?;
                    serde_json::to_string(&database.$method(request)?)
                })*
                _ => return Ok(None),
            }
        };
    }
    let json = by_name! {
        "BatchExecuteStatement" => batch_execute_statement,
        "BatchGetItem" => batch_get_item,
        "BatchWriteItem" => batch_write_item,
        "CreateTable" => create_table,
        "DeleteItem" => delete_item,
        "DeleteTable" => delete_table,
        "DescribeStream" => describe_stream,
        "DescribeTable" => describe_table,
        "DescribeTimeToLive" => describe_time_to_live,
        "ExecuteStatement" => execute_statement,
        "ExecuteTransaction" => execute_transaction,
        "GetItem" => get_item,
        "GetRecords" => get_records,
        "GetShardIterator" => get_shard_iterator,
        "ListStreams" => list_streams,
        "ListTables" => list_tables,
        "ListTagsOfResource" => list_tags_of_resource,
        "PutItem" => put_item,
        "Query" => query,
        "Scan" => scan,
        "SearchVectors" => search_vectors,
        "TagResource" => tag_resource,
        "TransactGetItems" => transact_get_items,
        "TransactWriteItems" => transact_write_items,
        "UntagResource" => untag_resource,
        "UpdateItem" => update_item,
        "UpdateTable" => update_table,
        "UpdateTimeToLive" => update_time_to_live,
    };
    json.map(Some).map_err(|error| DynoxideError::InternalServerError(error.to_string()))
}

fn refusal(status: StatusCode, code: &str, message: &str) -> Response {
    let kind = format!("com.amazonaws.dynamodb.v20120810#{code}");
    reply(status, json!({"__type": kind, "message": message}).to_string())
}

fn reply(status: StatusCode, json: String) -> Response {
    (status, [(CONTENT_TYPE, "application/x-amz-json-1.0")], json).into_response()
}
