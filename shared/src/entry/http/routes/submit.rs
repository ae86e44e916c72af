//! The routes that take records: in the body, or by an upload.

use std::collections::BTreeMap;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use forebay_format::{
    model::{codes::RequestCode, ids::RequestId, limits::UPLOAD_BYTES, receipt::Status},
    read::{PARQUET_TYPE, XLSX_TYPE},
    settings::parse_hash,
    value::time::fixed_width,
};
use http::{StatusCode, header::LOCATION};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::{
    entry::http::{
        auth::Proof,
        call::{DatasetCall, invalid},
        openapi::{BodyQuery, DatasetPath, IdempotencyHeader, PostErrors, records},
        problem::Problem,
    },
    jobs::accept,
};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Accepted)]
pub struct AcceptedBody {
    #[schema(
        value_type = String,
        format = "uuid",
        example = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47"
    )]
    request_id: RequestId,
    #[schema(example = "pending")]
    status: Status,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UploadRequest {
    /// The SHA-256 of the body as it will be sent, in hex.
    #[schema(
        pattern = "^[0-9a-fA-F]{64}$",
        example = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
    )]
    sha256: String,
    #[schema(minimum = 1, maximum = 1073741824, example = 52428800)]
    bytes: u64,
    #[schema(example = "text/csv")]
    content_type: String,
    #[schema(example = "gzip")]
    content_encoding: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UploadOffer {
    #[schema(value_type = String, format = "uuid")]
    request_id: RequestId,
    /// PUT the body here.
    url: String,
    /// Send exactly these headers with the PUT.
    headers: BTreeMap<String, String>,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Send records
///
/// The body is stored, and its rows are written within about a minute. Add `?param.NAME=VALUE`
/// for the fields that the dataset takes from parameters.
#[utoipa::path(
    post,
    path = "/v1/datasets/{dataset}/requests",
    tag = "forebay",
    params(DatasetPath, IdempotencyHeader, BodyQuery),
    request_body(description = records::description(), content(
        (
            inline(records::JsonBody) = "application/json",
            example = json!([records::example_record()])
        ),
        (String = "application/x-ndjson", example = json!(records::ndjson_example())),
        (String = "text/csv", example = json!(records::CSV_EXAMPLE)),
        (inline(records::BinaryBody) = XLSX_TYPE),
        (inline(records::BinaryBody) = PARQUET_TYPE),
    )),
    responses(
        (
            status = 202, description = "The body is stored", body = AcceptedBody,
            headers(("Location" = String, description = "The receipt"))
        ),
        (
            status = 200, body = AcceptedBody,
            description = "The body is stored, and the sender has `accepted_status = 200`. \
                           Slack's signed challenge gets only its `challenge` back"
        ),
        PostErrors,
    )
)]
pub async fn post_request(call: DatasetCall) -> Result<Response, Problem> {
    if let Proof::VendorSignature { challenge: Some(challenge), .. } = &call.caller.proof {
        return Ok(Json(json!({"challenge": challenge})).into_response());
    }

    let (checked, posted) = call.check_posted_body().await?;
    let rows = posted.is_read.then_some(posted.summary.total);
    let dataset = checked.dataset.as_str();
    let sender = checked.sender.as_str();
    let request_id = accept::store_body(&call.api.deployment, checked, call.body.clone()).await?;
    tracing::info!(
        dataset,
        sender,
        requestId = %request_id,
        rows,
        bytes = call.body.len(),
        "accepted"
    );

    let status = call.sender().map_or(StatusCode::ACCEPTED, |sender| sender.accepted_status);
    let accepted = AcceptedBody { request_id, status: Status::Pending };
    Ok((status, [(LOCATION, call.location(request_id))], Json(accepted)).into_response())
}

/// Get a URL for a large body
///
/// PUT exactly the described body to `url`, with `headers`. The request exists once that PUT has
/// succeeded, and ranks by the time of this call.
#[utoipa::path(
    post,
    path = "/v1/datasets/{dataset}/uploads",
    tag = "forebay",
    params(DatasetPath, IdempotencyHeader, BodyQuery),
    request_body = UploadRequest,
    responses(
        (
            status = 201, description = "Where to PUT the body", body = UploadOffer,
            headers(("Location" = String, description = "The receipt"))
        ),
        PostErrors,
    )
)]
pub async fn start_upload(call: DatasetCall) -> Result<impl IntoResponse, Problem> {
    let request: UploadRequest = serde_json::from_slice(&call.body).map_err(|error| {
        invalid(format!(
            "the body does not describe an upload ({:.200}); send JSON with `sha256`, `bytes` and \
             `contentType`",
            error.to_string()
        ))
    })?;
    let sha256 = parse_hash(&request.sha256)
        .ok_or_else(|| invalid("`sha256` must be the body's SHA-256 as 64 hex digits".into()))?;
    if request.bytes == 0 {
        return Err(RequestCode::EmptyBody
            .because("`bytes` is 0; upload a file that holds records")
            .into());
    }
    if request.bytes > UPLOAD_BYTES {
        return Err(RequestCode::BodyTooLarge
            .because(format!("an upload has at most {UPLOAD_BYTES} bytes; split the file"))
            .into());
    }

    let checked =
        call.checked_request(Some(&request.content_type), request.content_encoding.as_deref())?;
    let dataset = checked.dataset.as_str();
    let sender = checked.sender.as_str();
    let upload = accept::offer_upload(&call.api.deployment, checked, request.bytes, sha256).await?;
    tracing::info!(
        dataset,
        sender,
        requestId = %upload.id,
        bytes = request.bytes,
        "upload offered"
    );

    let offer = UploadOffer {
        request_id: upload.id,
        url: upload.url,
        headers: upload.headers,
        expires_at: fixed_width(upload.expires_at),
    };
    Ok((StatusCode::CREATED, [(LOCATION, call.location(upload.id))], Json(offer)))
}
