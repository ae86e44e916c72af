//! Turns API Gateway's events into requests for the router, and responses into replies.
//!
//! `lambda_http` parses the event, but the request is built here. That crate's own conversion adds
//! the stage to the path. It also panics on a query or a `Host` that is not a valid URI, and a
//! sender controls both.

use std::collections::BTreeMap;

use axum::{Router, body::Body, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::model::{codes::RequestCode, errors::Refusal};
use http::{HeaderMap, Method, Request, response};
use http_body_util::BodyExt;
use lambda_http::{aws_lambda_events::query_map::QueryMap, request::LambdaRequest};
use lambda_runtime::Error;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;
use tower::ServiceExt;

use super::{metrics::Metrics, text_body};
use crate::entry::http::{BasePath, Problem, Refused, route_start};

pub const NOT_AN_EVENT: &str =
    "`receive` takes events of API Gateway's HTTP APIs and REST APIs only";

const NOT_IN_QUERY: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');
const NOT_IN_PATH: &AsciiSet = &NOT_IN_QUERY.add(b'?');

/// A reply in the form that both HTTP APIs and REST APIs accept.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayReply {
    status_code: u16,
    headers: BTreeMap<String, String>,
    body: String,
    is_base64_encoded: bool,
}

/// The parts of an event that both kinds of API have.
struct GatewayEvent {
    method: Method,
    /// The path as the caller sees it, which includes the stage or base path.
    path: String,
    query: String,
    headers: HeaderMap,
    body: Option<String>,
    is_base64: bool,
}

/// Passes an event to the router, and returns the response as a reply for API Gateway.
pub async fn handle(
    router: Router,
    metrics: Metrics,
    event: LambdaRequest,
    body: Option<String>,
) -> Result<GatewayReply, Error> {
    let response = match GatewayEvent::read(event, body)?.into_request() {
        Ok(request) => router.oneshot(request).await?,
        Err(refusal) => Problem::from(refusal).into_response(),
    };
    let (parts, body) = response.into_parts();
    if let Some(refused) = parts.extensions.get::<Refused>() {
        metrics.refused(refused);
    }
    Ok(GatewayReply::new(&parts, body.collect().await?.to_bytes().into()))
}

impl GatewayReply {
    fn new(head: &response::Parts, body: Vec<u8>) -> Self {
        let headers = head.headers.keys().map(|name| {
            let values = head.headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        });
        // A file is always sent as base64, whose size is predictable. JSON escaping could make the
        // file longer than a reply may be.
        let is_file = head.headers.contains_key(http::header::CONTENT_DISPOSITION);
        let (body, is_base64_encoded) = match String::from_utf8(body) {
            Ok(text) if !is_file => (text, false),
            Ok(text) => (BASE64_STANDARD.encode(text), true),
            Err(not_text) => (BASE64_STANDARD.encode(not_text.as_bytes()), true),
        };
        Self {
            status_code: head.status.as_u16(),
            headers: headers.collect(),
            is_base64_encoded,
            body,
        }
    }
}

impl GatewayEvent {
    fn read(event: LambdaRequest, body: Option<String>) -> Result<Self, Error> {
        Ok(match event {
            LambdaRequest::ApiGatewayV2(event) => Self {
                method: event.request_context.http.method,
                path: event.raw_path.unwrap_or_default(),
                query: event
                    .raw_query_string
                    .unwrap_or_else(|| encode(&event.query_string_parameters)),
                headers: event.headers,
                body,
                is_base64: event.is_base64_encoded,
            },
            LambdaRequest::ApiGatewayV1(event) => {
                let mut headers = event.multi_value_headers;
                // The single-valued map has only a header's last value, so it is used only where
                // the multi-valued map lacks that value.
                for (name, value) in &event.headers {
                    if !headers.get_all(name).iter().any(|known| known == value) {
                        headers.insert(name, value.clone());
                    }
                }
                let mut parameters = event.multi_value_query_string_parameters;
                if parameters.is_empty() {
                    parameters = event.query_string_parameters;
                }

                let context = event.request_context;
                let path = event.path.unwrap_or_default();
                let stage = context
                    .stage
                    .filter(|stage| stage != "$default")
                    .map(|stage| format!("/{stage}"))
                    .unwrap_or_default();
                Self {
                    method: event.http_method,
                    path: context
                        .path
                        .filter(|full| full.ends_with(&path))
                        .unwrap_or(stage + &path),
                    query: encode(&parameters),
                    headers,
                    body,
                    is_base64: event.is_base64_encoded,
                }
            }
            _ => return Err(NOT_AN_EVENT.into()),
        })
    }

    fn into_request(mut self) -> Result<Request<Body>, Refusal> {
        let invalid = |message| RequestCode::InvalidParameter.because(message);
        let path = utf8_percent_encode(&self.path, NOT_IN_PATH).to_string();
        let (base, route) = path.split_at(route_start(&path));
        let uri = format!(
            "/{}?{}",
            route.trim_start_matches('/'),
            utf8_percent_encode(&self.query, NOT_IN_QUERY)
        );

        let body = self.body.unwrap_or_default();
        let mut damage = None;
        let body = if self.is_base64 {
            BASE64_STANDARD.decode(body).map_err(|_| {
                invalid("the event's body is not base64; encode it, or unset `isBase64Encoded`")
            })?
        } else {
            damage = text_body::check(&body, &mut self.headers).err();
            body.into_bytes()
        };

        let mut request = Request::builder()
            .method(self.method)
            .uri(uri)
            .extension(BasePath(base.into()))
            .body(body.into())
            .map_err(|_| {
                invalid("the URL is too long or malformed; put long values in the body")
            })?;
        *request.headers_mut() = self.headers;
        // The router sends this refusal, so that it is counted under the request's dataset.
        if let Some(refusal) = damage {
            request.extensions_mut().insert(refusal);
        }
        Ok(request)
    }
}

fn encode(parameters: &QueryMap) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters.iter()).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_in_base64_only_if_it_is_not_text() {
        let (head, ()) = http::Response::new(()).into_parts();
        let [text, binary] =
            ["é".as_bytes(), b"PK\xff"].map(|body| GatewayReply::new(&head, body.into()));
        assert_eq!((text.body.as_str(), text.is_base64_encoded), ("é", false));
        assert_eq!((binary.body.as_str(), binary.is_base64_encoded), ("UEv/", true));
    }
}
