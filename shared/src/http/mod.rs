//! The HTTP API, the same under Lambda and under `forebay dev`.

mod auth;
mod call;
mod openapi;
mod problem;
mod receipts;
mod signature;
mod submit;

use std::sync::Arc;

use axum::{
    Json, Router,
    routing::{get, post},
};

pub(crate) use call::BasePath;
pub(crate) use problem::{Problem, Refused};

use crate::{Forebay, codes::RequestCode};

/// Forebay's routes.
pub struct Api {
    forebay: Forebay,
    secrets: signature::Secrets,
    takes_anonymous: bool,
}

impl Api {
    /// An API that refuses everyone but the configured senders.
    pub fn new(forebay: Forebay) -> Self {
        Self { forebay, secrets: signature::Secrets::default(), takes_anonymous: false }
    }

    /// Takes requests without credentials for as long as no sender is configured. This is for a
    /// server on loopback only.
    pub fn anonymous_without_senders(mut self) -> Self {
        self.takes_anonymous = self.forebay.settings.senders.is_empty()
            && self.forebay.stores.environment.token_hashes.is_empty();
        self
    }

    /// Whether requests need no credentials.
    pub fn takes_anonymous(&self) -> bool {
        self.takes_anonymous
    }

    /// The routes as a service.
    pub fn into_router(self) -> Router {
        Router::new()
            .route(
                "/v1/datasets/{dataset}/requests",
                post(submit::post_request).get(receipts::list_requests),
            )
            .route("/v1/datasets/{dataset}/requests/{requestId}", get(receipts::get_receipt))
            .route("/v1/datasets/{dataset}/requests/{requestId}/rows", get(receipts::list_rows))
            .route("/v1/datasets/{dataset}/validate", post(submit::validate))
            .route("/v1/datasets/{dataset}/uploads", post(submit::start_upload))
            .route("/health", get(health))
            .route("/openapi.json", get(async || Json(openapi::document())))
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
            .with_state(Arc::new(self))
    }
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the API answers
///
/// It calls no store.
#[utoipa::path(get, path = "/health", security(()), responses((status = 200, description = "The API is up", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}
