//! The routes that show what a body would give.

use axum::Json;
use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::ids::{RequestId, RequestRef},
    read::{BodySummary, Manifest, is_gzip},
};

use crate::{
    entry::http::{
        Problem,
        call::{Call, invalid},
    },
    jobs::accept::Arrival,
    payloads::BodyChecks,
    query::{Part, PartAnswer, Validation},
};

/// Try a body without storing it
#[utoipa::path(post, path = "/v1/datasets/{dataset}/validate", responses(
    (status = 200, description = "The items, errors and warnings that the body would give", body = Validation),
))]
pub async fn validate(call: Call) -> Result<Json<Validation>, Problem> {
    let (arrival, posted) = call.posted_records().await?;
    let (schema, manifest) = (&call.dataset().schema, &arrival.manifest);
    let mut context = context(&call, &arrival, &posted.summary);
    let mut inspection =
        Inspection::new(schema, manifest, call.body.len() as u64, is_gzip(&call.body));
    let inspect = |row, record: &_| inspection.add(Mapper::new(schema, &context), row, record);
    posted.visit(manifest, inspect).await?;
    let mut result = begin(&call, (manifest, &posted.summary), inspection, &mut context).await?;
    if !result.is_stopped() {
        posted.visit(manifest, |row, record| result.add_row(schema, &context, row, record)).await?;
    }
    Ok(Json(result))
}

/// For `forebay send --dry-run`, and no public contract.
pub async fn validate_part(call: Call) -> Result<Json<PartAnswer>, Problem> {
    let mut part = Part::read(&call.body).ok_or_else(|| {
        invalid("this route is for `forebay send --dry-run` of the same release; upgrade that, or post the body to /validate".into())
    })?;
    let mut arrival = call.arrival(Some(&part.content_type), None)?;
    arrival.manifest.recognise(&part.start);
    let (schema, manifest) = (&call.dataset().schema, &arrival.manifest);
    let mut context = context(&call, &arrival, &part.summary);
    let (mut inspection, mut validation) =
        (Inspection::of_a_part(schema, manifest), Validation::default());
    let whole = part.inspection.take();
    let rows = Vec::from_iter((part.first_row..u32::MAX).zip(part.records()));
    match whole {
        None => rows
            .iter()
            .for_each(|(row, record)| inspection.add(Mapper::new(schema, &context), *row, record)),
        Some(whole) => {
            validation = begin(&call, (manifest, &part.summary), whole, &mut context).await?;
            if !validation.is_stopped() {
                rows.iter()
                    .for_each(|(row, record)| validation.add_row(schema, &context, *row, record));
            }
        }
    }
    Ok(Json(PartAnswer { manifest: arrival.manifest, inspection, validation }))
}

async fn begin(
    call: &Call,
    body: (&Manifest, &BodySummary),
    inspection: Inspection,
    context: &mut RequestContext,
) -> Result<Validation, Problem> {
    let checks = BodyChecks::new(call.api.deployment.stores.state(), call.dataset());
    let conclusion = checks.conclude(&context.request, body, inspection).await?;
    Ok(Validation::begin(&call.dataset().schema, body, conclusion, context))
}

fn context(call: &Call, arrival: &Arrival<'_>, summary: &BodySummary) -> RequestContext {
    let id = RequestId::new(&call.api.deployment.clock);
    let request =
        RequestRef { dataset: arrival.dataset.clone(), sender: arrival.sender.clone(), id };
    RequestContext::new(request, &arrival.manifest, summary)
}
