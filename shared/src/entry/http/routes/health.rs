//! The route that shows whether the API is up.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Health)]
pub struct HealthBody {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the API answers
///
/// It calls no store.
#[utoipa::path(
    get,
    path = "/health",
    tag = "forebay",
    security(()),
    responses((status = 200, description = "The API is up", body = HealthBody))
)]
pub async fn health() -> Json<HealthBody> {
    Json(HealthBody { status: "ok" })
}
