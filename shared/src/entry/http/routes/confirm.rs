//! The route by which a sender confirms a preview.

use axum::{Json, response::IntoResponse};
use forebay_format::model::receipt::Receipt;
use http::{StatusCode, header::LOCATION};

use crate::{
    entry::http::{
        call::{DatasetCall, invalid, unknown_request},
        openapi::{ConfirmErrors, DatasetPath, RequestPath},
        problem::Problem,
    },
    jobs::confirm,
};

/// Apply a preview
///
/// The snapshot is counted again. If it would then remove more items than `removed`, nothing is
/// written, and its status is `unconfirmed` again.
#[utoipa::path(
    post,
    path = "/v1/datasets/{dataset}/requests/{requestId}/confirm",
    tag = "forebay",
    params(
        DatasetPath,
        RequestPath,
        ("removed" = u64, Query, description = "The `preview.removed` of the receipt"),
    ),
    responses(
        (
            status = 202, description = "The snapshot will be applied", body = Receipt,
            headers(("Location" = String, description = "The receipt"))
        ),
        ConfirmErrors,
    )
)]
pub async fn confirm_preview(call: DatasetCall) -> Result<impl IntoResponse, Problem> {
    let (deployment, request) = (&call.api.deployment, call.request()?);
    let ledger = deployment.ledger();
    let head = ledger.head(&request).await?.ok_or_else(unknown_request)?;
    let expected = "the `preview.removed` of the receipt";
    let removed = call.parameter("removed", expected)?;
    let removed =
        removed.ok_or_else(|| invalid(format!("`removed` is missing; give {expected}")))?;
    confirm::confirm(deployment, &request, &head, removed).await?;
    tracing::info!(dataset = request.dataset.as_str(), requestId = %request.id, removed, "confirmed");
    let receipt = ledger.receipt(&request).await?.ok_or_else(unknown_request)?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, call.location(request.id))], Json(receipt)))
}
