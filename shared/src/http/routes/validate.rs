//! The routes that show what a body would give.

use axum::Json;

use crate::{
    accept::Arrival,
    http::{
        Problem,
        call::{Call, invalid},
    },
    mapping::RequestContext,
    model::ids::{RequestId, RequestRef},
    payload::BodySummary,
    query::{Part, PartAnswer, Validation},
};

/// Try a body without storing it
#[utoipa::path(post, path = "/v1/datasets/{dataset}/validate", responses(
    (status = 200, description = "The items, errors and warnings that the body would give", body = Validation),
))]
pub async fn validate(call: Call) -> Result<Json<Validation>, Problem> {
    let (arrival, posted) = call.posted_records().await?;
    let (schema, context) = (&call.dataset().schema, context(&call, &arrival, &posted.summary));
    let mut result = Validation::begin(schema, &arrival.manifest, &posted.summary);
    posted
        .visit(&arrival.manifest, |row, record| result.add_row(schema, &context, row, record))
        .await?;
    Ok(Json(result))
}

/// For `forebay send --dry-run`, and no public contract.
pub async fn validate_part(call: Call) -> Result<Json<PartAnswer>, Problem> {
    let part = Part::read(&call.body).ok_or_else(|| {
        invalid("this route is for `forebay send --dry-run` of the same release; upgrade that, or post the body to /validate".into())
    })?;
    let mut arrival = call.arrival(Some(&part.content_type), None)?;
    arrival.manifest.recognise(&part.start);
    // What holds for the whole body is said once.
    arrival.manifest.snapshot_ignored &= part.first_row == 0;
    let (schema, summary) = (&call.dataset().schema, part.summary());
    let context = context(&call, &arrival, &summary);
    let mut validation = Validation::begin(schema, &arrival.manifest, &summary);
    for (row, record) in (part.first_row..u32::MAX).zip(part.records()) {
        validation.add_row(schema, &context, row, &record);
    }
    Ok(Json(PartAnswer { manifest: arrival.manifest, validation }))
}

fn context(call: &Call, arrival: &Arrival<'_>, summary: &BodySummary) -> RequestContext {
    let id = RequestId::new(&call.api.deployment.clock);
    let request =
        RequestRef { dataset: arrival.dataset.clone(), sender: arrival.sender.clone(), id };
    RequestContext::new(request, arrival.manifest.clone(), summary.envelope.clone())
}
