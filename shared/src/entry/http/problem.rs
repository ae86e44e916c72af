//! Errors as `application/problem+json` (RFC 9457).

use std::fmt;

use axum::response::{IntoResponse, Response};
use forebay_format::{
    model::{
        codes::{Code, RequestCode},
        errors::Refusal,
        ids::{DatasetName, SenderName},
        remedy::Remedy,
    },
    value::json::to_json,
};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;

use crate::{jobs::accept::NotAccepted, store::StoreError};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused. Programs should rely on `code`: the wording may change.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: String,
    title: &'static str,
    status: u16,
    code: RequestCode,
    /// The cause and the remedy.
    detail: String,
    /// The change to the request that `detail` asks for, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    remedy: Option<Remedy>,
}

/// A response extension that marks the response as a refusal, for logs and metrics. It holds no
/// text that the sender has chosen.
#[derive(Clone)]
pub struct Refused {
    pub(crate) code: RequestCode,
    pub(crate) dataset: Option<DatasetName>,
    pub(crate) sender: Option<SenderName>,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code.status(), self.code.as_str())?;
        if let Some(name) = &self.dataset {
            write!(f, ", to {name}")?;
        }
        if let Some(name) = &self.sender {
            write!(f, ", from {name}")?;
        }
        Ok(())
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { code, message, remedy }: Refusal) -> Self {
        Self {
            kind: format!("urn:forebay:problem:{}", code.as_str()),
            title: code.meaning(),
            status: code.status(),
            code,
            detail: message,
            remedy,
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        let message = "a store did not answer; send the request again, with the same \
                       Idempotency-Key if it had one";
        RequestCode::Unavailable.because(message).into()
    }
}

impl From<NotAccepted> for Problem {
    fn from(error: NotAccepted) -> Self {
        match error {
            NotAccepted::Refused(refusal) => refusal.into(),
            NotAccepted::Store(error) => error.into(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], to_json(&self)).into_response();
        let extra_headers: &[_] = match status {
            // Some clients send a password only once they are asked for it.
            StatusCode::UNAUTHORIZED => &[
                (header::WWW_AUTHENTICATE, "Bearer"),
                (header::WWW_AUTHENTICATE, "Basic realm=\"Forebay\""),
            ],
            StatusCode::SERVICE_UNAVAILABLE => &[(header::RETRY_AFTER, "1")],
            _ => &[],
        };
        for (name, value) in extra_headers {
            response.headers_mut().append(name, HeaderValue::from_static(value));
        }
        response.extensions_mut().insert(Refused { code: self.code, dataset: None, sender: None });
        response
    }
}
