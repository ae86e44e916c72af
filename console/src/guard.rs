//! The middleware that decides which requests are admitted, and sets the security headers.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use http::{HeaderValue, Method, uri::Authority};

use crate::{browser_lock::forbidden, state::Console};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a form's own `Origin` would be `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn admit(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let early_response = if let Some(reason) = cross_site_reason(&request) {
        Some(forbidden(reason))
    } else if request.uri().path() == "/" {
        // The root only redirects to the console, so it needs no cookie.
        None
    } else {
        console.lock.as_ref().and_then(|lock| lock.intercept(&request))
    };
    let mut response = match early_response {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Returns the reason to refuse a request that may come from another site, if there is one. This is
/// stricter than the API of `forebay dev`: it accepts only loopback names, and no page from another
/// port.
fn cross_site_reason(request: &Request) -> Option<&'static str> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header("host").unwrap_or_default();
    let is_ours = host
        .parse::<Authority>()
        .is_ok_and(|authority| forebay_local::is_loopback(&authority.host().to_ascii_lowercase()));
    let is_own_page = match header("origin") {
        Some(origin) => origin.strip_prefix("http://") == Some(host),
        None => [Method::GET, Method::HEAD].contains(request.method()),
    };
    // Another site may link to the console, but may not load a page in the background, which would
    // cost calls to S3 and DynamoDB.
    let is_embedded = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
        && header("sec-fetch-dest") != Some("document");
    if !is_ours {
        Some("The console answers only at localhost or a loopback address.")
    } else if !is_own_page || is_embedded {
        Some("The console takes requests only from its own pages.")
    } else {
        None
    }
}
