//! The checks that go through the real API. None of them stores anything.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
use forebay_core::DatasetName;
use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::Value;

use super::{Finding, Verdict};
use crate::{
    deployment::Deployment,
    send::client::{Client, Refusal, fetch},
};

/// It has letters that a gateway would damage if it took the body for UTF-8.
const RECORD: &str = "{\"doctor\":\"é가\"}\n";
const DAMAGED: &str = "the body does not arrive as it was sent; a proxy or a REST API in front must pass it on as binary";

pub async fn examine(
    deployment: &Deployment,
    datasets: &[DatasetName],
    token: Option<String>,
) -> Vec<Finding> {
    let finding = |name, verdict: Result<Verdict>| Finding::new("api", name, verdict.into());
    let Some(url) = deployment.variable("FOREBAY_URL").map(|url| url.trim_end_matches('/')) else {
        return vec![finding("it answers", Ok(Verdict::Skipped("FOREBAY_URL is not set".into())))];
    };
    let mut findings = vec![finding("it answers", health(url).await)];
    let Some(first) = datasets.first().filter(|_| !findings[0].has_failed()) else {
        return findings;
    };
    let strangers = refuses_strangers(url, first, deployment.stack.is_some()).await;
    let needs_token = token.is_none() && !matches!(strangers, Ok(Verdict::Skipped(_)));
    findings.push(finding("it refuses a wrong token", strangers));
    if needs_token {
        let why = "set FOREBAY_TOKEN to a sender's token";
        findings.push(finding("bodies arrive whole", Ok(Verdict::Skipped(why.into()))));
        return findings;
    }
    match admitted(url, datasets, token).await {
        Err(error) => findings.push(finding("it takes your token, and lists receipts", Err(error))),
        Ok(client) => {
            let utf16 = Vec::from_iter(RECORD.encode_utf16().flat_map(u16::to_le_bytes));
            findings.extend([
                finding("it takes your token, and lists receipts", Ok(Verdict::Passed)),
                finding(
                    "a gzip body arrives whole",
                    async { arrives(&client, "", gzip()?).await }.await,
                ),
                finding(
                    "a body that is not UTF-8 arrives whole",
                    arrives(&client, "; charset=utf-16le", utf16).await,
                ),
            ]);
        }
    }
    findings
}

async fn health(url: &str) -> Result<Verdict> {
    let client = Client::new(url.into(), None)?;
    let answer = fetch::<Value>(|| client.request(Method::GET, "health")).await;
    answer.with_context(|| {
        format!("{url} is not well; the receive log and the API's access log say why")
    })?;
    Ok(Verdict::Passed)
}

async fn list(url: &str, dataset: &DatasetName, token: Option<String>) -> Result<Client> {
    let client = Client::new(format!("{url}/v1/datasets/{dataset}"), token)?;
    fetch::<Value>(|| client.request(Method::GET, "requests?limit=1")).await?;
    Ok(client)
}

fn has_status(error: &anyhow::Error, status: u16) -> bool {
    error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.status == status)
}

async fn refuses_strangers(url: &str, dataset: &DatasetName, is_stack: bool) -> Result<Verdict> {
    match list(url, dataset, Some(uuid::Uuid::new_v4().to_string())).await {
        Err(error) if has_status(&error, 401) => Ok(Verdict::Passed),
        Err(error) => Err(error),
        Ok(_) if is_stack => {
            bail!("it took a made-up token; check that the stack's `ApiUrl` leads to receive")
        }
        Ok(_) => Ok(Verdict::Skipped(
            "with no sender in the settings, `forebay dev` takes anyone".into(),
        )),
    }
}

/// A client for the first dataset that the token may use.
async fn admitted(url: &str, datasets: &[DatasetName], token: Option<String>) -> Result<Client> {
    for dataset in datasets {
        match list(url, dataset, token.clone()).await {
            Err(error) if has_status(&error, 403) => {}
            answer => return answer,
        }
    }
    bail!("its sender may use no dataset; add one to the sender's `datasets`")
}

fn gzip() -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(RECORD.as_bytes())?;
    Ok(encoder.finish()?)
}

async fn arrives(client: &Client, charset: &str, body: Vec<u8>) -> Result<Verdict> {
    let media_type = format!("application/x-ndjson{charset}");
    let post = || {
        client
            .request(Method::POST, "validate")
            .header(CONTENT_TYPE, &media_type)
            .body(body.clone())
    };
    match fetch::<Value>(post).await {
        Ok(answer) => ensure!(answer["total"] == 1, DAMAGED),
        Err(error) => return judge(error),
    }
    Ok(Verdict::Passed)
}

/// The dataset may want more of a request than any body can give.
fn judge(error: anyhow::Error) -> Result<Verdict> {
    let Some(refusal) = error.downcast_ref::<Refusal>() else { return Err(error) };
    match refusal.code.as_str() {
        "invalid_encoding" | "invalid_gzip" | "invalid_json" => Err(error.context(DAMAGED)),
        _ => {
            Ok(Verdict::Skipped(format!("the dataset does not take a made-up request: {refusal}")))
        }
    }
}
