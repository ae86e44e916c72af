//! The routes, and the handler of each.

mod error_file;
pub mod receipts;
pub mod submit;
pub mod validate;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    routing::{MethodRouter, get, post},
};
use forebay_format::model::codes::RequestCode;

use super::{Api, Problem, openapi};

fn table() -> Vec<(&'static str, MethodRouter<Arc<Api>>)> {
    vec![
        (
            "/v1/datasets/{dataset}/requests",
            post(submit::post_request).get(receipts::list_requests),
        ),
        ("/v1/datasets/{dataset}/requests/{requestId}", get(receipts::get_receipt)),
        ("/v1/datasets/{dataset}/requests/{requestId}/rows", get(receipts::list_rows)),
        ("/v1/datasets/{dataset}/validate", post(validate::validate)),
        ("/v1/datasets/{dataset}/validate/parts", post(validate::validate_part)),
        ("/v1/datasets/{dataset}/uploads", post(submit::start_upload)),
        ("/health", get(health)),
        ("/openapi.json", get(async || Json(openapi::document()))),
    ]
}

pub fn router() -> Router<Arc<Api>> {
    let routes = table()
        .into_iter()
        .fold(Router::new(), |router, (path, handlers)| router.route(path, handlers));
    routes
        .fallback(async || {
            Problem::from(
                RequestCode::UnknownRoute
                    .because("there is no such route; /openapi.json lists them"),
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::from(
                RequestCode::MethodNotAllowed
                    .because("the route does not take this method; see the `Allow` header"),
            )
        })
}

/// Where the route starts in a path that may have a stage or a custom domain's base path before it.
/// The stage's name cannot tell: it can be `v1`, and a custom domain's path need not hold it.
pub fn route_start(path: &str) -> usize {
    static PATTERNS: LazyLock<Vec<&str>> =
        LazyLock::new(|| table().iter().map(|route| route.0).collect());
    let start = PATTERNS.iter().find_map(|pattern| match pattern.split_once('{') {
        Some((fixed, _)) => path.find(fixed),
        None => path.strip_suffix(pattern).map(str::len),
    });
    start.unwrap_or(0)
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the API answers
///
/// It calls no store.
#[utoipa::path(get, path = "/health", security(()), responses((status = 200, description = "The API is up", body = Health)))]
pub async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}
