//! A sender's view of the HTTP API, with the retries that any sender should have.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use forebay_core::Remedy;
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};

use super::flags::in_flags;

const ATTEMPTS: usize = 6;
/// API Gateway gives up after 30 seconds.
const API_TIMEOUT: Duration = Duration::from_secs(40);

pub struct Client {
    pub http: reqwest::Client,
    /// Ends with the dataset.
    base: String,
    token: Option<String>,
}

/// An answer that sending again would not change.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub detail: String,
    pub remedy: Option<Remedy>,
}

impl Refusal {
    pub fn is_too_large_to_post(&self) -> bool {
        self.status == 413 && self.code != "record_too_large"
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.status, self.code, in_flags(&self.detail, self.remedy.as_ref()))
    }
}

impl std::error::Error for Refusal {}

impl Client {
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
        self.token.iter().fold(request, |request, token| request.bearer_auth(token.trim()))
    }
}

pub async fn fetch<T: DeserializeOwned>(request: impl Fn() -> RequestBuilder) -> Result<T> {
    serde_json::from_slice(&send(request).await?.1)
        .context("the answer is not Forebay's; check the URL")
}

/// Sends the request until it gets an answer that is not a passing failure.
pub async fn send(request: impl Fn() -> RequestBuilder) -> Result<(HeaderMap, bytes::Bytes)> {
    let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
    let mut waits = waits.with_max_times(ATTEMPTS - 1).build();
    loop {
        let answer = async {
            let response = request().send().await?;
            Ok::<_, reqwest::Error>((
                response.status(),
                response.headers().clone(),
                response.bytes().await?,
            ))
        };
        let failure = match answer.await {
            Ok((status, headers, body)) if status.is_success() => return Ok((headers, body)),
            Ok((status, _, body))
                if status.is_server_error()
                    || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT]
                        .contains(&status) =>
            {
                anyhow!(refusal(status, &body))
            }
            Ok((status, _, body)) => return Err(refusal(status, &body).into()),
            Err(error) if error.is_builder() => return Err(error.without_url().into()),
            // An upload's URL is a credential.
            Err(error) => anyhow!(error.without_url()),
        };
        let Some(wait) = waits.next() else {
            return Err(failure.context(format!("gave up after {ATTEMPTS} tries")));
        };
        tokio::time::sleep(wait).await;
    }
}

fn refusal(status: StatusCode, body: &[u8]) -> Refusal {
    let ours =
        serde_json::from_slice(body).ok().filter(|refusal: &Refusal| !refusal.code.is_empty());
    ours.unwrap_or_else(|| Refusal {
        status: status.as_u16(),
        code: status.canonical_reason().unwrap_or_default().into(),
        detail: String::from_utf8_lossy(body).chars().take(200).collect(),
        remedy: None,
    })
}
