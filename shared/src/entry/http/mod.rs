//! The HTTP API, the same under Lambda and under `forebay dev`.

mod arrival;
mod auth;
mod call;
mod openapi;
mod posted;
mod problem;
mod refusals;
mod routes;

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state};

use super::forebay::Forebay;
use crate::{deployment::Deployment, store::secrets::Secrets};
pub(crate) use call::BasePath;
pub use call::SentFor;
pub(crate) use problem::Problem;
pub use refusals::Refused;
pub(crate) use routes::route_start;

/// Forebay's routes.
pub struct Api {
    deployment: Deployment,
    secrets: Secrets,
    takes_anonymous: bool,
    takes_published_tokens: bool,
    refusals: refusals::RefusalCounter,
}

impl Api {
    /// An API that refuses everyone but the configured senders.
    pub fn new(forebay: Forebay) -> Self {
        Self {
            takes_published_tokens: forebay.deployment.stores.environment.is_sam_local(),
            deployment: forebay.deployment,
            secrets: Secrets::default(),
            takes_anonymous: false,
            refusals: refusals::RefusalCounter::default(),
        }
    }

    /// Takes the documentation's tokens, and requests without credentials for as long as no sender
    /// is configured. This is for a server on loopback only.
    pub fn for_development(mut self) -> Self {
        self.takes_published_tokens = true;
        self.takes_anonymous = self.deployment.settings.senders.is_empty()
            && self.deployment.stores.environment.token_hashes.is_empty();
        self
    }

    /// Whether requests need no credentials.
    pub fn takes_anonymous(&self) -> bool {
        self.takes_anonymous
    }

    /// The routes as a service.
    pub fn into_router(self) -> Router {
        let api = Arc::new(self);
        routes::router().layer(from_fn_with_state(api.clone(), refusals::watch)).with_state(api)
    }
}
