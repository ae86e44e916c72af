//! The HTTP API, which is the same under Lambda and under `forebay dev`.

mod api;
mod auth;
mod call;
mod checked_request;
mod cross_origin;
mod openapi;
mod posted;
mod problem;
mod refusal_counter;
mod refusal_layer;
mod routes;

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state};

pub use api::Api;
pub(crate) use call::BasePath;
pub use call::SentFor;
pub(crate) use problem::Problem;
pub use problem::Refused;
pub(crate) use routes::route_start;
pub use routes::{BASE_STYLE, upload_link};

impl Api {
    /// Returns the routes as a service.
    pub fn into_router(self) -> Router {
        let api = Arc::new(self);
        let record_refusals = from_fn_with_state(api.clone(), refusal_layer::record_refusals);
        let mut router = routes::router().layer(record_refusals);
        if !api.deployment.settings.allowed_origins.is_empty() {
            router = router.layer(cross_origin::layer(&api.deployment.settings));
        }
        router.with_state(api)
    }
}
