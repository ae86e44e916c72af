//! Stands before the API, and turns other sites' pages away.

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use forebay_core::Refused;
use forebay_local::{Foreign, Hosts};
use http::{StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use tower::ServiceExt;

use super::live::Current;
use crate::output::warn;

pub async fn answer(current: Current, hosts: &Hosts, request: Request) -> Response {
    // Where credentials are needed a page has none, and a tunnel may bring webhooks by any name.
    let checked = if current.takes_anonymous {
        hosts.check(request.headers())
    } else {
        hosts.check_origin(request.headers())
    };
    match checked {
        Ok(()) => {
            // A browser asks for icons and the like, which nobody has meant to send.
            let is_sending = !request.method().is_safe();
            let response = current.router.oneshot(request).await.into_response();
            if let Some(refused) = response.extensions().get::<Refused>().filter(|_| is_sending) {
                warn(&format!("refused: {refused}"));
            }
            response
        }
        Err(foreign) => refusal(foreign),
    }
}

/// In the form of the API's own problems.
fn refusal(foreign: Foreign) -> Response {
    let status = StatusCode::FORBIDDEN;
    let problem = json!({
        "type": format!("urn:forebay:problem:{}", foreign.code()),
        "title": "`forebay dev` serves only this machine's own names and pages",
        "status": status.as_u16(),
        "code": foreign.code(),
        "detail": foreign.detail(),
    });
    (status, [(CONTENT_TYPE, "application/problem+json")], problem.to_string()).into_response()
}
