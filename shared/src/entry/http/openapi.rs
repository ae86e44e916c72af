//! `/openapi.json`: the handlers describe themselves, and this adds what they have in common.

use forebay_format::{
    model::{
        codes::{Code, RequestCode},
        limits::{BODY_BYTES, IDEMPOTENCY_KEY_BYTES, INFLATED_BODY_BYTES},
        receipt::RowState,
    },
    read::XLSX_TYPE,
};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::{
    problem,
    routes::{self, receipts, submit, validate},
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Forebay",
        description = "Send batches of records to DynamoDB, and look up what became of each row."
    ),
    paths(
        submit::post_request,
        validate::validate,
        submit::start_upload,
        receipts::get_receipt,
        receipts::list_requests,
        receipts::list_rows,
        routes::health
    ),
    components(schemas(problem::Problem, RowState))
)]
struct Handlers;

pub fn document() -> Value {
    let mut document = json!(Handlers::openapi());
    // Relative, so that it holds under any stage or base path.
    document["servers"] = json!([{"url": "."}]);
    document["security"] =
        json!([{"token": []}, {"signature": []}, {"password": []}, {"apiKey": []}]);
    document["components"]["securitySchemes"] = json!({
        "token": {"type": "http", "scheme": "bearer"},
        "password": {"type": "http", "scheme": "basic", "description": "The token as the password, with any name."},
        "apiKey": {"type": "apiKey", "in": "header", "name": "X-Api-Key", "description": "The token."},
        "signature": {
            "type": "apiKey", "in": "header", "name": "webhook-signature",
            "description": "Standard Webhooks, with `webhook-id` and `webhook-timestamp`. The id is the idempotency key. A sender's settings may name another signature, for posting records only.",
        },
    });
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            operation["tags"] = json!(["forebay"]);
            if path.contains("{dataset}") {
                complete(operation, path, method == "post");
            }
        }
    }
    document
}

fn complete(operation: &mut Value, path: &str, is_post: bool) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    parameters
        .push(json!({"name": "dataset", "in": "path", "required": true, "example": "readings",
        "schema": {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"}}));
    if path.contains("{requestId}") {
        parameters.push(json!({"name": "requestId", "in": "path", "required": true, "schema": {"type": "string", "format": "uuid"}}));
    }
    if is_post && !path.ends_with("/validate") {
        parameters.push(json!({"name": "Idempotency-Key", "in": "header",
            "description": "For 24 hours, the same key and body give the same requestId.",
            "schema": {"type": "string", "minLength": 1, "maxLength": IDEMPOTENCY_KEY_BYTES}}));
    }
    if is_post {
        parameters.push(json!({"name": "snapshot", "in": "query", "schema": {"type": "boolean"},
            "description": "The body is all that its scope holds, so other items there are removed. The dataset must allow it."}));
        parameters.push(json!({"name": "rows", "in": "query", "schema": {"type": "integer", "minimum": 0, "maximum": u32::MAX},
            "description": "The number of rows in the body, without a header. A body with any other number is stopped."}));
    }
    if is_post && !path.ends_with("/uploads") {
        operation["requestBody"] = records();
    }
    operation["parameters"] = parameters.into();

    let only_for_posts = |code: &RequestCode| match code.status() {
        400 => *code != RequestCode::InvalidParameter,
        403 => *code != RequestCode::DatasetForbidden,
        413 => *code != RequestCode::BodyTooLarge,
        status => [415, 422].contains(&status),
    };
    let answered = RequestCode::all().filter(|code| !code.is_only_on_receipts());
    let answered =
        answered.filter(|code| *code != RequestCode::FileTooLarge || path.ends_with("/rows"));
    let codes: Vec<_> = answered.filter(|code| is_post || !only_for_posts(code)).collect();
    for status in codes.iter().map(|code| code.status()) {
        operation["responses"][status.to_string()] =
            refusal(codes.iter().copied().filter(|code| code.status() == status));
    }
}

fn records() -> Value {
    let record = json!({"deviceId": "a1", "time": "2026-03-01T10:00:00Z", "score": 0.75});
    json!({
        "required": true,
        "description": format!("Up to {BODY_BYTES} bytes, plain or gzip, and {INFLATED_BODY_BYTES} once inflated."),
        "content": {
            "application/json": {
                "schema": {"type": ["array", "object"], "description": "An array of records, one record, or an object with the array at the dataset's `records`."},
                "example": [record],
            },
            "application/x-ndjson": {"schema": {"type": "string"}, "example": format!("{record}\n")},
            "text/csv": {"schema": {"type": "string"}, "example": "deviceId,time,score\na1,2026-03-01T10:00:00Z,0.75\n"},
            XLSX_TYPE: {"schema": {"type": "string", "format": "binary"}},
        },
    })
}

fn refusal(codes: impl Iterator<Item = RequestCode> + Clone) -> Value {
    let lines: Vec<_> = codes.clone().map(RequestCode::explained).collect();
    let example = |code: RequestCode| {
        (
            code.as_str().into(),
            json!({"value": problem::Problem::from(code.because("the cause; the remedy"))}),
        )
    };
    json!({
        "description": lines.join("\n"),
        "content": {problem::MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}, "examples": codes.map(example).collect::<Map<_, _>>()}},
    })
}
