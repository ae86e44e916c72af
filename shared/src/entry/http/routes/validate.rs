//! The routes that show which items and errors a body would produce, without storing the body.

use axum::Json;
use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::ids::{RequestId, RequestRef},
    read::{BodySummary, Manifest, XLSX_TYPE, is_gzip},
};

use crate::{
    entry::http::{
        call::{DatasetCall, invalid},
        openapi::{BodyQuery, DatasetPath, PostErrors, records},
        problem::Problem,
    },
    jobs::accept::CheckedRequest,
    payloads::BodyChecks,
    query::{BodyPart, PartReply, Validation},
};

/// Try a body without storing it
#[utoipa::path(
    post,
    path = "/v1/datasets/{dataset}/validate",
    tag = "forebay",
    params(DatasetPath, BodyQuery),
    request_body(description = records::description(), content(
        (
            inline(records::JsonBody) = "application/json",
            example = json!([records::example_record()])
        ),
        (String = "application/x-ndjson", example = json!(records::ndjson_example())),
        (String = "text/csv", example = json!(records::CSV_EXAMPLE)),
        (inline(records::BinaryBody) = XLSX_TYPE),
    )),
    responses(
        (
            status = 200, body = Validation,
            description = "The items, errors and warnings that the body would give"
        ),
        PostErrors,
    )
)]
pub async fn validate(call: DatasetCall) -> Result<Json<Validation>, Problem> {
    let (checked, posted) = call.check_posted_body().await?;
    let schema = &call.dataset().schema;
    let manifest = &checked.manifest;
    let mut context = request_context(&call, &checked, &posted.summary);

    let mut inspection =
        Inspection::new(schema, manifest, call.body.len() as u64, is_gzip(&call.body));
    let inspect = |row, record: &_| inspection.add(Mapper::new(schema, &context), row, record);
    posted.visit(manifest, inspect).await?;

    let mut result =
        begin_validation(&call, (manifest, &posted.summary), inspection, &mut context).await?;
    if !result.is_stopped() {
        posted.visit(manifest, |row, record| result.add_row(schema, &context, row, record)).await?;
    }
    Ok(Json(result))
}

/// Inspects or maps one part of a large body, for `forebay send --dry-run`. This route is not a
/// public contract, so the OpenAPI document leaves it out.
pub async fn validate_part(call: DatasetCall) -> Result<Json<PartReply>, Problem> {
    let mut part = BodyPart::parse(&call.body).ok_or_else(|| {
        invalid(
            "this route is for `forebay send --dry-run` of the same release; upgrade that, or post \
             the body to /validate"
                .into(),
        )
    })?;
    let mut checked = call.checked_request(Some(&part.content_type), None)?;
    checked.manifest.recognise(&part.start);
    checked.manifest.format = part.summary.format.unwrap_or(checked.manifest.format);
    let schema = &call.dataset().schema;
    let manifest = &checked.manifest;
    let mut context = request_context(&call, &checked, &part.summary);

    let mut inspection = Inspection::of_a_part(schema, manifest);
    let mut validation = Validation::default();
    let whole_inspection = part.inspection.take();
    let rows = Vec::from_iter((part.first_row..u32::MAX).zip(part.records()));
    if let Some(whole) = whole_inspection {
        validation =
            begin_validation(&call, (manifest, &part.summary), whole, &mut context).await?;
        if !validation.is_stopped() {
            for (row, record) in &rows {
                validation.add_row(schema, &context, *row, record);
            }
        }
    } else {
        for (row, record) in &rows {
            inspection.add(Mapper::new(schema, &context), *row, record);
        }
    }
    Ok(Json(PartReply { manifest: checked.manifest, inspection, validation }))
}

/// Runs the checks of the whole body, and returns a validation that has their result and no rows.
async fn begin_validation(
    call: &DatasetCall,
    body: (&Manifest, &BodySummary),
    inspection: Inspection,
    context: &mut RequestContext,
) -> Result<Validation, Problem> {
    let checks = BodyChecks::new(call.api.deployment.stores.state(), call.dataset());
    let conclusion = checks.conclude(&context.request, body, inspection).await?;
    Ok(Validation::begin(&call.dataset().schema, body, conclusion, context))
}

/// Returns the context that the body's rows would have if the body were accepted at this moment.
fn request_context(
    call: &DatasetCall,
    checked: &CheckedRequest<'_>,
    summary: &BodySummary,
) -> RequestContext {
    let id = RequestId::new(&call.api.deployment.clock);
    let request =
        RequestRef { dataset: checked.dataset.clone(), sender: checked.sender.clone(), id };
    RequestContext::new(request, &checked.manifest, summary)
}
