//! `forebay send`, which posts a small file or uploads a large file, and can wait for the receipt.

pub mod client;
pub mod dry_run;
pub mod flags;

mod submission;
mod waiting;

use anyhow::{Context, Result, bail};
use forebay_core::{DatasetName, Status};
use serde_json::json;

use crate::{
    args::SendArgs,
    deployment::TargetDeployment,
    draft::dataset_in,
    input_file::InputFile,
    output::{CommandOutcome, Output, warn},
};
use client::ApiClient;
use submission::Submission;

pub async fn run(args: SendArgs, output: Output) -> Result<CommandOutcome> {
    let input = InputFile::open(&args.body)?;
    if let Some((errors, _)) = &args.errors
        && errors
            .canonicalize()
            .is_ok_and(|errors| args.body.file.canonicalize().ok() == Some(errors))
    {
        bail!("--errors would overwrite the file that is sent; give it another name");
    }

    if let Some(settings) = dry_run::settings_without_server(&args) {
        return dry_run::without_server(&settings, &args, &input, output).await;
    }

    let client = ApiClient::new(dataset_url(&args).await?, args.token.clone())?;
    let idempotency_key =
        args.idempotency_key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let submission = Submission { client, input, args: &args, idempotency_key };
    if args.dry_run {
        return submission.validate(output).await;
    }

    let id = submission.deliver().await?;
    if !args.wait {
        output.show(&json!({"requestId": id, "status": Status::Pending}), format!("{id}  pending"));
        return Ok(CommandOutcome::Done);
    }
    // The id is printed at once, so that a user who stops waiting can still find the request.
    warn(&format!("{id}  accepted"));
    submission
        .wait(id, output)
        .await
        .with_context(|| format!("request {id} is accepted, but its receipt cannot be read"))
}

/// Returns the URL of the dataset's routes, from the flags or else from the deployment.
async fn dataset_url(args: &SendArgs) -> Result<String> {
    if let Some(url) = &args.url
        && url.contains("/v1/datasets/")
        && args.body.dataset.is_none()
    {
        return Ok(url.trim_end_matches('/').trim_end_matches("/requests").into());
    }
    let (url, dataset) = match (&args.url, &args.body.dataset) {
        (Some(url), Some(dataset)) => (url.clone(), dataset.clone()),
        (Some(url), None) => {
            let deployment = TargetDeployment::find(&args.target, "FOREBAY_URL")
                .await
                .context("name the dataset with --dataset")?;
            (url.clone(), only_dataset(deployment).await?)
        }
        (None, dataset) => {
            let deployment = TargetDeployment::find(&args.target, "FOREBAY_URL").await?;
            let url = deployment.variable("FOREBAY_URL").unwrap_or_default().to_owned();
            let dataset = match dataset {
                Some(dataset) => dataset.clone(),
                None => only_dataset(deployment).await?,
            };
            (url, dataset)
        }
    };
    let base = url.split("/v1/datasets/").next().unwrap_or_default().trim_end_matches('/');
    Ok(format!("{base}/v1/datasets/{dataset}"))
}

async fn only_dataset(deployment: TargetDeployment) -> Result<DatasetName> {
    let settings = deployment.settings().await.context("name the dataset with --dataset")?;
    Ok(dataset_in(&settings, None)?.name.clone())
}
