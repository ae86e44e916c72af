//! Checks `Origin` and `Host` in front of the API, so that other sites' pages cannot call it.

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use forebay_core::Refused;
use forebay_local::{TrustedHosts, UntrustedHeader};
use http::{
    StatusCode,
    header::{CONTENT_TYPE, ORIGIN},
};
use serde_json::json;
use tower::ServiceExt;

use super::reload::LoadedDeployment;
use crate::output::warn;

/// Passes a request to the API if its headers pass the checks, and prints why the API refused a
/// post.
pub async fn answer(current: LoadedDeployment, hosts: &TrustedHosts, request: Request) -> Response {
    // If the API needs credentials, any host name is accepted. Another site's page has no
    // credentials, and a tunnel may deliver webhooks under any name.
    let allowed = &current.forebay.settings().allowed_origins;
    let is_allowed = request.headers().get(ORIGIN).is_some_and(|origin| allowed.contains(origin));
    let checked = if current.takes_anonymous {
        hosts.check(request.headers())
    } else if is_allowed {
        Ok(())
    } else {
        hosts.check_origin(request.headers())
    };
    match checked {
        Ok(()) => {
            // A browser asks for icons and the like by itself, so refused reads are not printed.
            let is_sending = !request.method().is_safe();
            let response = current.router.oneshot(request).await.into_response();
            if is_sending && let Some(refused) = response.extensions().get::<Refused>() {
                warn(&format!("refused: {refused}"));
            }
            response
        }
        Err(untrusted) => refusal(untrusted),
    }
}

/// Returns a 403 in the same format as the API's own errors.
fn refusal(untrusted: UntrustedHeader) -> Response {
    let status = StatusCode::FORBIDDEN;
    let problem = json!({
        "type": format!("urn:forebay:problem:{}", untrusted.code()),
        "title": "`forebay dev` serves only this machine's own names and pages",
        "status": status.as_u16(),
        "code": untrusted.code(),
        "detail": untrusted.detail(),
    });
    (status, [(CONTENT_TYPE, "application/problem+json")], problem.to_string()).into_response()
}
