//! The routes that take a body.

use std::collections::BTreeMap;

use axum::{Json, response::IntoResponse};
use http::{StatusCode, header::LOCATION};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    call::{Call, invalid},
    problem::Problem,
};
use crate::{
    RequestId, Status,
    codes::{Refusal, RequestCode, RowCode},
    config::{Dataset, parse_hash},
    limits::{INFLATED_BODY_BYTES, UPLOAD_BYTES},
    mapping::{Context, Item, Mapper},
    payload::{Reader, Step, Survey, survey_posted},
    pipeline::receive::Arrival,
    stored::to_json,
    value::time::fixed_width,
};

/// Of items, and again of errors, so that a reply fits Lambda's 6 MB after escaping.
const VALIDATION_BYTES: usize = 1_000_000;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    #[schema(value_type = String, format = "uuid", example = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47")]
    request_id: RequestId,
    #[schema(example = "pending")]
    status: Status,
}

#[derive(Serialize, ToSchema)]
pub struct Validation {
    /// The records in the body.
    total: u32,
    /// The records that would be rejected.
    rejected: u32,
    /// The items as plain JSON, without their tags.
    #[schema(value_type = Vec<Object>, example = json!([{"pk": "DEVICE#a1", "sk": "2026-03-01T10:00:00.000Z", "score": 0.75}]))]
    items: Vec<Box<RawValue>>,
    errors: Vec<RowProblem>,
    /// `items` or `errors` was cut short at a megabyte. The counts are still whole.
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
struct RowProblem {
    row: u32,
    code: RowCode,
    #[schema(required, example = "score")]
    field: Option<String>,
    message: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UploadRequest {
    /// Of the body as it will be sent, in hex.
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
    /// Send exactly these with it.
    headers: BTreeMap<String, String>,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// The call's body, checked from end to end.
fn posted(call: &Call) -> Result<(Arrival<'_>, Survey), Refusal> {
    let arrival = call.arrival(call.header("content-type"), call.header("content-encoding"))?;
    let survey = survey_posted(&arrival.manifest, &call.body)?;
    Ok((arrival, survey))
}

/// Send records
///
/// The body is stored, and its rows are written within about a minute. Add `?param.NAME=VALUE`
/// for the fields that the dataset takes from parameters.
#[utoipa::path(post, path = "/v1/datasets/{dataset}/requests", responses(
    (status = 202, description = "The body is stored", body = Accepted, headers(("Location" = String, description = "The receipt"))),
))]
pub async fn post_request(call: Call) -> Result<impl IntoResponse, Problem> {
    let (arrival, survey) = posted(&call)?;
    let (dataset, sender) = (arrival.dataset.as_str(), arrival.sender.as_str());
    let request_id = call.api.forebay.accept(arrival, call.body.clone()).await?;
    tracing::info!(dataset, sender, requestId = %request_id, rows = survey.total, bytes = call.body.len(), "accepted");
    Ok((
        StatusCode::ACCEPTED,
        [(LOCATION, call.location(request_id))],
        Json(Accepted { request_id, status: Status::Pending }),
    ))
}

/// Try a body without storing it
#[utoipa::path(post, path = "/v1/datasets/{dataset}/validate", responses(
    (status = 200, description = "The items and errors that the body would give", body = Validation),
))]
pub async fn validate(call: Call) -> Result<Json<Validation>, Problem> {
    let (Arrival { manifest, sender, .. }, survey) = posted(&call)?;
    let id = RequestId::new(&call.api.forebay.clock);
    let context = Context {
        id,
        replay_of: None,
        sender,
        format: manifest.format,
        params: &manifest.params,
        envelope: survey.envelope.as_deref(),
    };
    let mapper = Mapper::new(call.dataset(), context);
    let mut reader = Reader::whole(&manifest, &call.body, INFLATED_BODY_BYTES)?;

    let mut result = Validation {
        total: 0,
        rejected: 0,
        items: Vec::new(),
        errors: Vec::new(),
        truncated: false,
    };
    let (mut item_bytes, mut error_bytes) = (0, 0);
    while let Step::Record(Some(record)) = reader.next(true)? {
        match mapper.map(result.total, &record) {
            Ok(item) if item_bytes <= VALIDATION_BYTES => {
                let json = plain_json(call.dataset(), &item);
                item_bytes += json.len();
                result.items.extend(
                    RawValue::from_string(json).ok().filter(|_| item_bytes <= VALIDATION_BYTES),
                );
            }
            Ok(_) => {}
            Err(error) => {
                result.rejected += 1;
                let problem = RowProblem {
                    row: result.total,
                    code: error.code,
                    field: error.field,
                    message: error.message,
                };
                error_bytes += to_json(&problem).len();
                result.errors.extend((error_bytes <= VALIDATION_BYTES).then_some(problem));
            }
        }
        result.total += 1;
    }
    result.truncated = item_bytes.max(error_bytes) > VALIDATION_BYTES;
    Ok(Json(result))
}

fn plain_json(dataset: &Dataset, item: &Item<'_>) -> String {
    let keys = dataset.keys.iter().map(|key| key.name.as_str()).zip(&item.keys);
    to_json(
        &keys
            .chain(item.attributes.iter().map(|(name, value)| (name.as_ref(), value)))
            .collect::<BTreeMap<_, _>>(),
    )
}

/// Get a URL for a large body
///
/// PUT exactly the described body to `url`, with `headers`. The request exists once that PUT has
/// succeeded, and ranks by the time of this call.
#[utoipa::path(post, path = "/v1/datasets/{dataset}/uploads", request_body = UploadRequest, responses(
    (status = 201, description = "Where to PUT the body", body = UploadOffer, headers(("Location" = String, description = "The receipt"))),
))]
pub async fn start_upload(call: Call) -> Result<impl IntoResponse, Problem> {
    let request: UploadRequest = serde_json::from_slice(&call.body).map_err(|error| {
        invalid(format!("the body does not describe an upload ({:.200}); send JSON with `sha256`, `bytes` and `contentType`", error.to_string()))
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
    let arrival = call.arrival(Some(&request.content_type), request.content_encoding.as_deref())?;
    let (dataset, sender) = (arrival.dataset.as_str(), arrival.sender.as_str());
    let upload = call.api.forebay.offer_upload(arrival, request.bytes, sha256).await?;
    tracing::info!(dataset, sender, requestId = %upload.id, bytes = request.bytes, "upload offered");
    let offer = UploadOffer {
        request_id: upload.id,
        url: upload.url,
        headers: upload.headers,
        expires_at: fixed_width(upload.expires_at),
    };
    Ok((StatusCode::CREATED, [(LOCATION, call.location(upload.id))], Json(offer)))
}
