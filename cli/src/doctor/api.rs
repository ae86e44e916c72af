//! The checks that go through the real API. None of them stores anything.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
use forebay_core::DatasetName;
use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::Value;

use super::result::{CheckResult, CheckStatus};
use crate::{
    deployment::TargetDeployment,
    send::client::{ApiClient, ApiRefusal, fetch},
};

/// This record has characters that a gateway would damage if it treated the encoded body as UTF-8.
const RECORD: &str = "{\"doctor\":\"é가\"}\n";
const DAMAGED: &str = "the body does not arrive as it was sent; \
                       a proxy or a REST API in front must pass it on as binary";

pub async fn examine(
    deployment: &TargetDeployment,
    datasets: &[DatasetName],
    token: Option<String>,
) -> Vec<CheckResult> {
    let result = |name, status: Result<CheckStatus>| CheckResult::new("api", name, status.into());
    let Some(url) = deployment.variable("FOREBAY_URL").map(|url| url.trim_end_matches('/')) else {
        return vec![result(
            "it answers",
            Ok(CheckStatus::Skipped("FOREBAY_URL is not set".into())),
        )];
    };
    let mut results = vec![result("it answers", health(url).await)];
    if results[0].has_failed() {
        return results;
    }
    let Some(first) = datasets.first() else { return results };

    let wrong_token = refuses_wrong_token(url, first, deployment.stack.is_some()).await;
    let needs_token = token.is_none() && !matches!(wrong_token, Ok(CheckStatus::Skipped(_)));
    results.push(result("it refuses a wrong token", wrong_token));
    if needs_token {
        let why = "set FOREBAY_TOKEN to a sender's token";
        results.push(result("bodies arrive whole", Ok(CheckStatus::Skipped(why.into()))));
        return results;
    }

    match authorized_client(url, datasets, token).await {
        Err(error) => results.push(result("it takes your token, and lists receipts", Err(error))),
        Ok(client) => {
            let utf16 = Vec::from_iter(RECORD.encode_utf16().flat_map(u16::to_le_bytes));
            results.extend([
                result("it takes your token, and lists receipts", Ok(CheckStatus::Passed)),
                result(
                    "a gzip body arrives whole",
                    async { arrives_intact(&client, "", gzip()?).await }.await,
                ),
                result(
                    "a body that is not UTF-8 arrives whole",
                    arrives_intact(&client, "; charset=utf-16le", utf16).await,
                ),
            ]);
        }
    }
    results
}

async fn health(url: &str) -> Result<CheckStatus> {
    let client = ApiClient::new(url.into(), None)?;
    let answer = fetch::<Value>(|| client.request(Method::GET, "health")).await;
    answer.with_context(|| {
        format!("{url} is not healthy; the receive log and the API's access log say why")
    })?;
    Ok(CheckStatus::Passed)
}

/// Lists one of the dataset's requests with `token`, and returns the client if that succeeds.
async fn list(url: &str, dataset: &DatasetName, token: Option<String>) -> Result<ApiClient> {
    let client = ApiClient::new(format!("{url}/v1/datasets/{dataset}"), token)?;
    fetch::<Value>(|| client.request(Method::GET, "requests?limit=1")).await?;
    Ok(client)
}

fn has_status(error: &anyhow::Error, status: u16) -> bool {
    error.downcast_ref().is_some_and(|refusal: &ApiRefusal| refusal.status == status)
}

async fn refuses_wrong_token(
    url: &str,
    dataset: &DatasetName,
    is_stack: bool,
) -> Result<CheckStatus> {
    match list(url, dataset, Some(uuid::Uuid::new_v4().to_string())).await {
        Err(error) if has_status(&error, 401) => Ok(CheckStatus::Passed),
        Err(error) => Err(error),
        Ok(_) if is_stack => {
            bail!("it took a made-up token; check that the stack's `ApiUrl` leads to receive")
        }
        Ok(_) => Ok(CheckStatus::Skipped(
            "with no sender in the settings, `forebay dev` takes anyone".into(),
        )),
    }
}

/// Returns a client for the first dataset that the token may use.
async fn authorized_client(
    url: &str,
    datasets: &[DatasetName],
    token: Option<String>,
) -> Result<ApiClient> {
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

/// Has the API validate `body`, and checks that it finds exactly one record there.
async fn arrives_intact(client: &ApiClient, charset: &str, body: Vec<u8>) -> Result<CheckStatus> {
    let media_type = format!("application/x-ndjson{charset}");
    let post = || {
        client
            .request(Method::POST, "validate")
            .header(CONTENT_TYPE, &media_type)
            .body(body.clone())
    };
    match fetch::<Value>(post).await {
        Ok(answer) => ensure!(answer["total"] == 1, DAMAGED),
        Err(error) => return status_after_error(error),
    }
    Ok(CheckStatus::Passed)
}

/// Decides whether a refusal shows that the body was damaged. Any other refusal skips the check,
/// because the dataset may require something that a made-up request lacks.
fn status_after_error(error: anyhow::Error) -> Result<CheckStatus> {
    let Some(refusal) = error.downcast_ref::<ApiRefusal>() else { return Err(error) };
    match refusal.code.as_str() {
        "invalid_encoding" | "invalid_gzip" | "invalid_json" => Err(error.context(DAMAGED)),
        _ => Ok(CheckStatus::Skipped(format!(
            "the dataset does not take a made-up request: {refusal}"
        ))),
    }
}
