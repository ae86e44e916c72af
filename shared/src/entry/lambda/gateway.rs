//! API Gateway's events as requests for the router, and its responses as API Gateway's replies.
//!
//! `lambda_http` reads the event, and the request is built here. Its own conversion panics on a
//! query or a `Host` that is not a valid URI, which a sender controls, and it adds the stage to
//! the path.

use std::collections::BTreeMap;

use axum::{Router, body::Body, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::model::codes::{Refusal, RequestCode};
use http::{HeaderMap, Method, Request, response};
use http_body_util::BodyExt;
use lambda_http::{aws_lambda_events::query_map::QueryMap, request::LambdaRequest};
use lambda_runtime::Error;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;
use tower::ServiceExt;

use super::{events::NOT_AN_EVENT, metrics::Metrics, text_body};
use crate::entry::http::{BasePath, Problem, Refused, route_start};

const NOT_IN_QUERY: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');
const NOT_IN_PATH: &AsciiSet = &NOT_IN_QUERY.add(b'?');

/// The reply that both kinds of API take.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    status_code: u16,
    headers: BTreeMap<String, String>,
    body: String,
    is_base64_encoded: bool,
}

struct Event {
    method: Method,
    /// As the caller sees it, with the stage or base path.
    path: String,
    query: String,
    headers: HeaderMap,
    body: Option<String>,
    is_base64: bool,
}

pub async fn answer(
    router: Router,
    metrics: Metrics,
    event: LambdaRequest,
    body: Option<String>,
) -> Result<Reply, Error> {
    let response = match Event::read(event, body)?.into_request() {
        Ok(request) => router.oneshot(request).await?,
        Err(refusal) => Problem::from(refusal).into_response(),
    };
    let (parts, body) = response.into_parts();
    if let Some(refused) = parts.extensions.get::<Refused>() {
        metrics.refused(refused);
    }
    Ok(Reply::new(&parts, body.collect().await?.to_bytes().into()))
}

impl Reply {
    fn new(head: &response::Parts, body: Vec<u8>) -> Self {
        let headers = head.headers.keys().map(|name| {
            let values = head.headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        });
        // Escaping could make a file longer than a reply may be, which base64 cannot.
        let is_file = head.headers.contains_key(http::header::CONTENT_DISPOSITION);
        let text = if is_file {
            Err(body)
        } else {
            String::from_utf8(body).map_err(|error| error.into_bytes())
        };
        Self {
            status_code: head.status.as_u16(),
            headers: headers.collect(),
            is_base64_encoded: text.is_err(),
            body: text.unwrap_or_else(|binary| BASE64_STANDARD.encode(binary)),
        }
    }
}

impl Event {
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
                let (mut headers, context, path) = (
                    event.multi_value_headers,
                    event.request_context,
                    event.path.unwrap_or_default(),
                );
                // The single-valued map has only a header's last value.
                for (name, value) in &event.headers {
                    if !headers.get_all(name).iter().any(|known| known == value) {
                        headers.insert(name, value.clone());
                    }
                }
                let many = event.multi_value_query_string_parameters;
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
                    query: encode(if many.is_empty() {
                        &event.query_string_parameters
                    } else {
                        &many
                    }),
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
            damage = text_body::admit(&body, &mut self.headers).err();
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
        damage.map(|refusal| request.extensions_mut().insert(refusal));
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
        let [text, binary] = ["é".as_bytes(), b"PK\xff"].map(|body| Reply::new(&head, body.into()));
        assert_eq!((text.body.as_str(), text.is_base64_encoded), ("é", false));
        assert_eq!((binary.body.as_str(), binary.is_base64_encoded), ("UEv/", true));
    }
}
