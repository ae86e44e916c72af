//! A client for the HTTP API, with the retries that any sender should have.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use forebay_core::Remedy;
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};

use super::flags::in_flags;

const ATTEMPTS: usize = 6;
/// API Gateway gives up after 30 seconds.
const API_TIMEOUT: Duration = Duration::from_secs(40);

pub struct ApiClient {
    pub http: reqwest::Client,
    /// The URL to which each route is appended. For a dataset's routes, it ends with the dataset.
    base: String,
    token: Option<String>,
}

/// An error reply from the API, or from a server in front of it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiRefusal {
    pub status: u16,
    pub code: String,
    pub detail: String,
    pub remedy: Option<Remedy>,
}

impl ApiRefusal {
    pub fn is_too_large_to_post(&self) -> bool {
        self.status == 413 && self.code != "record_too_large"
    }
}

impl std::fmt::Display for ApiRefusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.status, self.code, in_flags(&self.detail, self.remedy.as_ref()))
    }
}

impl std::error::Error for ApiRefusal {}

impl ApiClient {
    pub fn new(base: String, token: Option<String>) -> Result<Self> {
        let url = reqwest::Url::parse(&base)
            .with_context(|| format!("{base} is not a URL; start it with https://"))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if url.host_str().is_some_and(forebay_local::is_loopback) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, base, token })
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request =
            self.http.request(method, format!("{}/{route}", self.base)).timeout(API_TIMEOUT);
        match &self.token {
            Some(token) => request.bearer_auth(token.trim()),
            None => request,
        }
    }
}

/// Sends a request with retries, and parses the reply as JSON.
pub async fn fetch<T: DeserializeOwned>(request: impl Fn() -> RequestBuilder) -> Result<T> {
    serde_json::from_slice(&send(request).await?.1)
        .context("the answer is not Forebay's; check the URL")
}

/// The failure of one attempt to send a request.
enum AttemptError {
    /// Another attempt may succeed.
    Transient(anyhow::Error),
    Permanent(anyhow::Error),
}

impl From<reqwest::Error> for AttemptError {
    fn from(error: reqwest::Error) -> Self {
        // The URL is left out of the message, because an upload's URL is a credential.
        let error = error.without_url();
        if error.is_builder() {
            Self::Permanent(error.into())
        } else {
            Self::Transient(error.into())
        }
    }
}

/// Sends a request, and returns the reply's headers and body. Transient failures are retried.
pub async fn send(request: impl Fn() -> RequestBuilder) -> Result<(HeaderMap, bytes::Bytes)> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_jitter()
        .with_max_times(ATTEMPTS - 1);
    let attempt = || send_once(request());
    let result =
        attempt.retry(backoff).when(|error| matches!(error, AttemptError::Transient(_))).await;
    result.map_err(|error| match error {
        AttemptError::Transient(error) => error.context(format!("gave up after {ATTEMPTS} tries")),
        AttemptError::Permanent(error) => error,
    })
}

async fn send_once(request: RequestBuilder) -> Result<(HeaderMap, bytes::Bytes), AttemptError> {
    let response = request.send().await?;
    let status = response.status();
    let headers = response.headers().clone();
    let body = response.bytes().await?;
    if status.is_success() {
        return Ok((headers, body));
    }

    let error = anyhow!(refusal(status, &body));
    let is_transient = status.is_server_error()
        || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
    Err(if is_transient { AttemptError::Transient(error) } else { AttemptError::Permanent(error) })
}

/// Parses one of Forebay's error replies, or else describes the reply by its status and first
/// characters.
fn refusal(status: StatusCode, body: &[u8]) -> ApiRefusal {
    let ours =
        serde_json::from_slice(body).ok().filter(|refusal: &ApiRefusal| !refusal.code.is_empty());
    ours.unwrap_or_else(|| ApiRefusal {
        status: status.as_u16(),
        code: status.canonical_reason().unwrap_or_default().into(),
        detail: String::from_utf8_lossy(body).chars().take(200).collect(),
        remedy: None,
    })
}
