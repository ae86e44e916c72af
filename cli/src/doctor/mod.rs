//! `forebay doctor`, which checks a deployment from the outside, and has each function check its
//! own AWS calls.

mod api;
mod data;
mod result;
mod stack;

use anyhow::Result;
use serde_json::json;

use crate::{
    args::TargetArgs,
    deployment::TargetDeployment,
    output::{CommandOutcome, Output, progress_bar},
};
use result::{CheckResult, CheckStatus, ROLES};

pub async fn run(
    target: &TargetArgs,
    token: Option<String>,
    output: Output,
) -> Result<CommandOutcome> {
    let deployment = TargetDeployment::find(target, "FOREBAY_BUCKET").await?;
    let bar = progress_bar("{spinner} trying, for {elapsed}", 0);
    let settings = deployment.settings().await;
    let status = settings
        .as_ref()
        .map_or_else(|error| CheckStatus::Failed(format!("{error:#}")), |_| CheckStatus::Passed);
    let mut results = vec![CheckResult::new("settings", "they load", status)];

    let datasets =
        Vec::from_iter(settings.iter().flat_map(|settings| settings.dataset_names().cloned()));
    results.extend(api::examine(&deployment, &datasets, token).await);
    let forebay = match settings {
        Ok(settings) => Some(deployment.connect(settings).await?),
        Err(_) => None,
    };
    if let Some(forebay) = &forebay {
        results.extend(data::examine(forebay).await);
    }
    match (&deployment.stack, forebay) {
        (Some(stack), _) => results.extend(stack::examine(&deployment, stack).await?),
        (None, Some(forebay)) => {
            for role in ROLES {
                for check in forebay.examine(role).await {
                    results.push(CheckResult::of_call(role, check));
                }
            }
            let why =
                "only --stack has them, so the calls above were made with your own credentials";
            results.push(CheckResult::new(
                "stack",
                "roles, logs, schedules and alarms",
                CheckStatus::Skipped(why.into()),
            ));
        }
        (None, None) => {}
    }
    drop(bar);

    let failed = results.iter().filter(|result| result.has_failed()).count();
    output.show(&json!({"failed": failed, "checks": results}), describe(&results, failed));
    Ok(CommandOutcome::done_if(failed == 0))
}

fn describe(results: &[CheckResult], failed: usize) -> String {
    let is_passed_call = |result: &CheckResult| result.is_call && !result.has_failed();
    let mut text = String::new();
    for part in results.chunk_by(|a, b| a.part == b.part) {
        let name = &part[0].part;
        let calls = part.iter().filter(|result| is_passed_call(result)).count();
        if calls > 0 {
            text += &format!("ok       {name}: {calls} kinds of call\n");
        }
        for result in part.iter().filter(|result| !is_passed_call(result)) {
            text += &match &result.status {
                CheckStatus::Passed => format!("ok       {name}: {}\n", result.name),
                CheckStatus::Failed(why) => {
                    format!("FAILED   {name}: {}\n         {why}\n", result.name)
                }
                CheckStatus::Skipped(why) => {
                    format!("skipped  {name}: {}\n         {why}\n", result.name)
                }
            };
        }
    }
    text + &if failed == 0 { "\nNothing failed.".into() } else { format!("\n{failed} failed.") }
}
