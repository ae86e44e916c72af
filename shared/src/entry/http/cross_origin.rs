//! Lets the pages in `allowed_origins` call the API from a browser.

use std::time::Duration;

use forebay_format::settings::Settings;
use http::{
    HeaderName, Method,
    header::{CONTENT_DISPOSITION, LOCATION, RETRY_AFTER},
};
use tower_http::cors::{AllowHeaders, CorsLayer};

/// Credentials are not allowed, so a page acts only with a token that it sends itself.
pub fn layer(settings: &Settings) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(settings.allowed_origins.clone())
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            LOCATION,
            RETRY_AFTER,
            CONTENT_DISPOSITION,
            HeaderName::from_static("forebay-next"),
        ])
        .max_age(Duration::from_secs(600))
}
