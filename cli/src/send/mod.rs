//! `forebay send`: posts a small file, uploads a large one, and can wait for the receipt.

pub mod client;
mod dry_run;
pub mod flags;

mod waiting;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, bail};
use forebay_core::{DatasetName, RequestId, Settings, Status};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;

use crate::{
    args::Send,
    deployment::{Deployment, dataset_list},
    output::{Ending, Output, progress_bar, warn},
    source::Source,
};
use client::{Client, Refusal, fetch};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    request_id: RequestId,
    #[serde(default)]
    url: String,
    #[serde(default)]
    headers: HashMap<String, String>,
}

struct Sending<'a> {
    client: Client,
    source: Source,
    args: &'a Send,
    idempotency_key: String,
}

pub async fn run(args: Send, output: Output) -> Result<Ending> {
    let source = Source::open(&args.body)?;
    if let Some((errors, _)) = &args.errors
        && errors
            .canonicalize()
            .is_ok_and(|errors| args.body.file.canonicalize().ok() == Some(errors))
    {
        bail!("--errors would overwrite the file that is sent; give it another name");
    }
    let client = Client::new(dataset_url(&args).await?, args.token.clone())?;
    let idempotency_key =
        args.idempotency_key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let sending = Sending { client, source, args: &args, idempotency_key };
    if args.dry_run {
        return sending.validate(output).await;
    }
    let id = sending.deliver().await?;
    if !args.wait {
        output.show(&json!({"requestId": id, "status": Status::Pending}), format!("{id}  pending"));
        return Ok(Ending::Done);
    }
    // Whoever stops waiting can still find the request.
    warn(&format!("{id}  accepted"));
    sending
        .wait(id, output)
        .await
        .with_context(|| format!("request {id} is accepted, but its receipt cannot be read"))
}

async fn dataset_url(args: &Send) -> Result<String> {
    if let Some(url) =
        args.url.as_ref().filter(|url| url.contains("/v1/datasets/") && args.body.dataset.is_none())
    {
        return Ok(url.trim_end_matches('/').trim_end_matches("/requests").into());
    }
    let (url, dataset) = match (&args.url, &args.body.dataset) {
        (Some(url), Some(dataset)) => (url.clone(), dataset.clone()),
        (Some(url), None) => (
            url.clone(),
            only_dataset(
                Deployment::find(&args.target, "FOREBAY_URL")
                    .await
                    .context("name the dataset with --dataset")?,
            )
            .await?,
        ),
        (None, dataset) => {
            let deployment = Deployment::find(&args.target, "FOREBAY_URL").await?;
            let url = deployment.variable("FOREBAY_URL").unwrap_or_default().to_owned();
            (
                url,
                if let Some(dataset) = dataset {
                    dataset.clone()
                } else {
                    only_dataset(deployment).await?
                },
            )
        }
    };
    let base = url.split("/v1/datasets/").next().unwrap_or_default().trim_end_matches('/');
    Ok(format!("{base}/v1/datasets/{dataset}"))
}

async fn only_dataset(deployment: Deployment) -> Result<DatasetName> {
    only_dataset_in(&deployment.settings().await.context("name the dataset with --dataset")?)
}

pub fn only_dataset_in(settings: &Settings) -> Result<DatasetName> {
    match settings.dataset_names().collect::<Vec<_>>().as_slice() {
        [only] => Ok((*only).clone()),
        _ => {
            bail!("name the dataset with --dataset; the settings have {}", dataset_list(settings))
        }
    }
}

impl Sending<'_> {
    fn post(&self, route: &str) -> RequestBuilder {
        let params: Vec<_> = self
            .args
            .body
            .params
            .iter()
            .map(|(name, value)| (format!("param.{name}"), value))
            .collect();
        let headers = self.args.body.headers.iter();
        let request = self.client.request(Method::POST, route);
        headers
            .fold(request, |request, (name, value)| request.header(name, value.as_bytes()))
            .query(&params)
            .query(&[("snapshot", self.args.snapshot)])
            .query(&[("rows", self.args.rows)])
            .header("idempotency-key", &self.idempotency_key)
    }

    fn post_body(&self, route: &str, body: &bytes::Bytes) -> RequestBuilder {
        self.post(route).header(CONTENT_TYPE, &self.source.content_type).body(body.clone())
    }

    async fn deliver(&self) -> Result<RequestId> {
        let bar = progress_bar("{msg} {wide_bar} {bytes}/{total_bytes} {eta}", self.source.size);
        if let Some(body) = self.source.postable() {
            bar.set_message("sending");
            match fetch::<Accepted>(|| self.post_body("requests", body)).await {
                Err(error) if error.downcast_ref().is_some_and(Refusal::is_too_large_to_post) => {}
                answer => return Ok(answer?.request_id),
            }
        }
        bar.set_message("hashing");
        let description = json!({"sha256": self.source.sha256(bar.clone()).await?, "bytes": self.source.size, "contentType": self.source.content_type});
        let offer: Accepted = fetch(|| self.post("uploads").json(&description)).await?;
        bar.set_message("uploading");
        let put = || {
            let request = offer
                .headers
                .iter()
                .fold(self.client.http.put(&offer.url), |request, (name, value)| {
                    request.header(name, value)
                });
            // The URL is good for an hour.
            request
                .timeout(Duration::from_secs(3600))
                .body(reqwest::Body::wrap_stream(self.source.pieces(bar.clone())))
        };
        client::send(put).await.context("S3 did not take the upload")?;
        Ok(offer.request_id)
    }
}
