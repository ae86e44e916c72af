//! Delivers a file to the API, by a post if it is small and by an upload if it is large.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail};
use forebay_core::{Body, RequestId, UPLOAD_BYTES};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;

use super::client::{self, ApiClient, ApiRefusal, fetch};
use crate::{args::SendArgs, input_file::InputFile, output::progress_bar};

/// The API's reply to a post or to a request for an upload. Only the latter has a URL and headers.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AcceptedReply {
    request_id: RequestId,
    #[serde(default)]
    url: String,
    #[serde(default)]
    headers: HashMap<String, String>,
}

/// One file that is being sent, with the client and the flags that it is sent with.
pub struct Submission<'a> {
    pub client: ApiClient,
    pub input: InputFile,
    pub args: &'a SendArgs,
    pub idempotency_key: String,
}

impl Submission<'_> {
    pub fn post(&self, route: &str) -> RequestBuilder {
        let params: Vec<_> = self
            .args
            .body
            .params
            .iter()
            .map(|(name, value)| (format!("param.{name}"), value))
            .collect();
        let mut request = self.client.request(Method::POST, route);
        for (name, value) in &self.args.body.headers {
            request = request.header(name, value.as_bytes());
        }
        request
            .query(&params)
            .query(&[("snapshot", self.args.snapshot)])
            .query(&[("rows", self.args.rows)])
            .header("idempotency-key", &self.idempotency_key)
    }

    pub fn post_body(&self, route: &str, body: &bytes::Bytes) -> RequestBuilder {
        self.post(route).header(CONTENT_TYPE, &self.input.content_type).body(body.clone())
    }

    pub async fn deliver(&self) -> Result<RequestId> {
        let bar = progress_bar("{msg} {wide_bar} {bytes}/{total_bytes} {eta}", self.input.size());
        let input = self.input.shown_on(&bar);
        if let Some(body) = self.input.postable() {
            bar.set_message("sending");
            match fetch::<AcceptedReply>(|| self.post_body("requests", body)).await {
                Err(error)
                    if error.downcast_ref().is_some_and(ApiRefusal::is_too_large_to_post) => {}
                answer => return Ok(answer?.request_id),
            }
        }

        if input.size() > UPLOAD_BYTES {
            bail!(
                "the folder is past an upload's limit of {UPLOAD_BYTES} bytes; put it in the \
                 dataset's inbox, or use `forebay load`"
            );
        }
        bar.set_message("hashing");
        let description = json!({
            "sha256": input.sha256()?,
            "bytes": input.size(),
            "contentType": self.input.content_type,
        });
        let offer: AcceptedReply = fetch(|| self.post("uploads").json(&description)).await?;

        bar.set_message("uploading");
        let put = || {
            let mut request = self.client.http.put(&offer.url);
            for (name, value) in &offer.headers {
                request = request.header(name, value);
            }
            // The presigned URL is valid for an hour.
            request
                .timeout(Duration::from_secs(3600))
                .body(reqwest::Body::wrap_stream(futures::stream::iter(input.clone().pieces())))
        };
        if let Err(error) = client::send(put).await {
            input.check_unchanged()?;
            return Err(error.context("S3 did not take the upload"));
        }
        Ok(offer.request_id)
    }
}
