//! `forebay check` and `forebay token`, which prepare for a deployment.

use std::path::Path;

use anyhow::{Result, bail};
use forebay_core::Settings;
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    args::TargetArgs,
    deployment::{TargetDeployment, dataset_list},
    output::{CommandOutcome, Output, warn},
};

pub async fn check(path: &Path, stack: Option<&str>, output: Output) -> Result<CommandOutcome> {
    let settings = Settings::load(path)?;
    let datasets: Vec<_> = settings.dataset_names().cloned().collect();
    let mut text = format!("{} is valid. Datasets: {}.", path.display(), dataset_list(&settings));
    if let Some(line) = settings.lines_with_published_tokens().first() {
        let problem = format!(
            "{}:{line}: this token is published in Forebay's examples, so a stack refuses it; make \
             one with `forebay token`",
            path.display()
        );
        if stack.is_some() {
            bail!(problem);
        }
        warn(&format!("{problem} before you deploy"));
    }

    if let Some(stack) = stack {
        let deployment =
            TargetDeployment::find(&TargetArgs { stack: Some(stack.into()), data: None }, "")
                .await?;
        let forebay = deployment.connect(settings).await?;
        let checked = forebay.queries().check_tables().await.into_iter();
        let problems: Vec<_> = checked
            .filter_map(|(name, result)| {
                Some(format!("\n  {name}: {:#}", anyhow::Error::from(result.err()?)))
            })
            .collect();
        if !problems.is_empty() {
            bail!("the settings do not fit the tables of {stack}:{}", problems.concat());
        }
        text += " Their keys match their tables.";
    }
    output.show(
        &json!({"valid": true, "datasets": datasets, "tablesChecked": stack.is_some()}),
        text,
    );
    Ok(CommandOutcome::Done)
}

pub fn token(output: Output) -> CommandOutcome {
    // Two random UUIDs hold 244 random bits from the operating system.
    let token = format!("fb_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let hash = hex::encode(Sha256::digest(&token));
    let text = format!(
        "token:  {token}\nsha256: {hash}\n\nGive the token to the sender: it is stored nowhere. \
         The hash goes in the sender's\n`token_sha256`, or to `sam deploy --guided`."
    );
    output.show(&json!({"token": token, "sha256": hash}), text);
    CommandOutcome::Done
}
