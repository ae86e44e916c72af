//! Validates a body with the settings alone, so that it needs neither a server nor AWS.
//!
//! The body is read in pieces, in the same two passes as a large payload. The only check that is
//! left out is the comparison with the sender's previous table, which a deployment remembers.

use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::{
        clock::Clock,
        ids::{RequestId, RequestRef},
    },
    read::{Body, BodySummary, ReadError, RecordStream, is_gzip},
    settings::{Dataset, Settings},
    value::json::to_raw_json,
};
use futures::{FutureExt, future::BoxFuture};
use serde_json::value::RawValue;

use super::{draft::DraftRequest, validation::Validation};
use crate::jobs::snapshot;

pub struct LocalValidation {
    /// This is the JSON that `/validate` would return.
    pub json: Box<RawValue>,
    /// The items take this many write units, if none of them is in the table yet.
    pub write_units: u64,
}

pub fn validate_locally<'a>(
    settings: &'a Settings,
    dataset: &'a Dataset,
    draft: &'a DraftRequest<&'a dyn Body>,
) -> BoxFuture<'a, Result<LocalValidation, ReadError>> {
    let validating = async move {
        let validation = validate(settings, dataset, draft).await?;
        Ok(LocalValidation { json: to_raw_json(&validation), write_units: validation.write_units })
    };
    validating.boxed()
}

async fn validate(
    settings: &Settings,
    dataset: &Dataset,
    draft: &DraftRequest<&dyn Body>,
) -> Result<Validation, ReadError> {
    let (schema, body) = (&dataset.schema, draft.body);
    let manifest = &draft.read_manifest(settings, dataset)?;
    let records = || RecordStream::of_body(manifest, body);
    let request = RequestRef {
        dataset: dataset.name.clone(),
        sender: draft.sender.clone(),
        id: RequestId::new(&Clock::default()),
    };

    let mut inspection =
        Inspection::new(schema, manifest, body.size(), is_gzip(&body.piece_at(0)?));
    let mut summary = BodySummary::default();
    if manifest.records.is_some() && inspection.needs_envelope(schema) {
        summary = records()?.summarize().await?;
    }
    let context = RequestContext::new(request.clone(), manifest, &summary);
    let mut first_pass = records()?;
    while let Some((row, record)) = first_pass.next().await? {
        inspection.add(Mapper::new(schema, &context), row, &record);
    }
    let summary = first_pass.reader.summary();
    drop(first_pass);
    if manifest.snapshot().is_some() && summary.may_be_a_snapshot() {
        snapshot::check_row_limit(summary.total)?;
    }

    let conclusion = inspection.conclude(schema, &request, manifest, &summary, None);
    let mut context = RequestContext::new(request, manifest, &summary);
    let mut validation = Validation::begin(schema, (manifest, &summary), conclusion, &mut context);
    if !validation.is_stopped() {
        let add = |row, record: &_| validation.add_row(schema, &context, row, record);
        records()?.for_each(summary.total, add).await?;
    }
    Ok(validation)
}
