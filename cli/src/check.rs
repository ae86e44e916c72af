//! `forebay check`, which finds mistakes in the settings, and compares them with a stack's.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, bail};
use forebay_core::{Change, DatasetName, Forebay, Settings, SettingsError};
use serde_json::json;

use crate::{
    args::{CheckArgs, TargetArgs},
    deployment::{TargetDeployment, dataset_list, stack_parameter},
    output::{CommandOutcome, Output, counted, warn},
};

pub async fn run(args: &CheckArgs, output: Output) -> Result<CommandOutcome> {
    let settings = Settings::load(&args.config)?;
    let datasets = Vec::from_iter(settings.dataset_names().cloned());
    let mut result =
        json!({"valid": true, "datasets": datasets, "tablesChecked": args.stack.is_some()});
    let mut text =
        format!("{} is valid. Datasets: {}.", args.config.display(), dataset_list(&settings));
    let tokens = check_tokens(&args.config, &settings);
    let Some(stack) = &args.stack else {
        if let Err(problem) = tokens {
            warn(&format!("{problem} before you deploy"));
        }
        output.show(&result, text);
        return Ok(CommandOutcome::Done);
    };
    tokens?;

    let target = TargetArgs { stack: Some(stack.clone()), data: None };
    let deployment = TargetDeployment::find(&target, "").await?;
    let mut changes = changes_from_deployed(&deployment, &settings).await?;
    warn_of_unused_roles(&deployment, &settings);
    let forebay = deployment.connect(settings).await?;
    check_tables(&forebay, stack).await?;
    changes.splice(..0, changes_for_added_senders(&forebay).await?);

    let is_accepted = |change: &Change| args.accept.contains(&change.dataset);
    let refused = changes.iter().filter(|change| change.is_breaking && !is_accepted(change));
    let refused = BTreeSet::from_iter(refused.map(|change| &change.dataset));
    text += " Their keys match their tables.";
    text += &describe(&changes, stack, is_accepted);
    result["changes"] = json!(changes);
    if refused.is_empty() {
        output.show(&result, text);
        return Ok(CommandOutcome::Done);
    }

    let problem = refusal(&refused);
    result["valid"] = json!(false);
    result["error"] = json!(problem);
    output.show(&result, text);
    warn(&format!("error: {problem}"));
    Ok(CommandOutcome::Failed)
}

/// Fails if the settings have a token that a stack would refuse.
pub fn check_tokens(path: &Path, settings: &Settings) -> Result<()> {
    let Some(line) = settings.lines_with_published_tokens().first().copied() else { return Ok(()) };
    bail!(
        "{}:{line}: this token is published in Forebay's examples, so a stack refuses it; make one \
         with `forebay token`",
        path.display()
    )
}

/// A stack whose settings cannot be had may need this very deployment, so that is a change which can be
/// accepted, and not an error.
async fn changes_from_deployed(
    deployment: &TargetDeployment,
    settings: &Settings,
) -> Result<Vec<Change>> {
    deployment.version.check_readable()?;
    let own_table = deployment.variable("FOREBAY_TABLE").unwrap_or_default();
    let error = match deployment.settings().await {
        Ok(deployed) => return Ok(settings.changes_from(&deployed, own_table)),
        Err(error) => error,
    };
    let cause =
        error.downcast_ref::<SettingsError>().map_or(format!("{error:#}"), ToString::to_string);
    warn(&format!("warning: {cause}"));
    let unknown = |name| {
        let description = "it cannot be compared with the deployed settings".into();
        Change::breaking(
            name,
            description,
            "Check for yourself that its keys and `version` stay the same.",
        )
    };
    Ok(settings.dataset_names().map(unknown).collect())
}

/// Only a checkout's template has the parameter `SecretPrefix`, and that template reads no settings.
fn warn_of_unused_roles(deployment: &TargetDeployment, settings: &Settings) {
    let mut stack = deployment.stack.iter();
    let is_from_a_checkout = stack.any(|stack| stack_parameter(stack, "SecretPrefix").is_some());
    if is_from_a_checkout && settings.senders.iter().any(|sender| !sender.inbox_roles.is_empty()) {
        warn(
            "warning: the stack was deployed from a checkout, where `inbox_roles` grants nothing; \
             deploy what `forebay package` writes",
        );
    }
}

/// Returns the ways in which the settings would shut out senders that were added without a deployment.
async fn changes_for_added_senders(forebay: &Forebay) -> Result<Vec<Change>> {
    let settings = forebay.settings();
    let mut changes = Vec::new();
    let mut shut_out = BTreeMap::<_, u64>::new();
    for sender in
        forebay.queries().senders(None).await?.senders.iter().filter(|it| it.settings.is_some())
    {
        let other = settings.name_like(&sender.name);
        for name in &sender.datasets {
            if let Some(other) = &other {
                let description = format!(
                    "the sender `{other}` has the name of the added sender `{}`",
                    sender.name
                );
                let effect = "It may get that sender's items and receipts, and that sender's tokens stop working.";
                changes.push(Change::breaking(name, description, effect));
            } else if sender.state != "revoked"
                && settings.datasets.get(name).is_some_and(|it| !it.takes_added_senders)
            {
                *shut_out.entry(name.clone()).or_default() += 1;
            }
        }
    }
    changes.extend(shut_out.into_iter().map(|(name, count)| {
        let description = format!("{} can no longer use it", counted(count, "added sender"));
        Change::breaking(
            &name,
            description,
            "They get 403 unless a key holds the sender, or it has `shared_keys`.",
        )
    }));
    Ok(changes)
}

async fn check_tables(forebay: &Forebay, stack: &str) -> Result<()> {
    let checked = forebay.queries().check_tables().await.into_iter();
    let problems = String::from_iter(checked.filter_map(|(name, result)| {
        Some(format!("\n  {name}: {:#}", anyhow::Error::from(result.err()?)))
    }));
    if !problems.is_empty() {
        bail!("the settings do not fit the tables of {stack}:{problems}");
    }
    Ok(())
}

fn describe(changes: &[Change], stack: &str, is_accepted: impl Fn(&Change) -> bool) -> String {
    if changes.is_empty() {
        return format!("\nNo change from {stack} affects stored data.");
    }
    let line = |change: &Change| {
        let label = match (change.is_breaking, is_accepted(change)) {
            (false, _) => "ok",
            (true, true) => "accepted",
            (true, false) => "BREAKING",
        };
        let dataset = &change.dataset;
        format!("\n{label:9}{dataset}: {}\n{:9}{}", change.description, "", change.effect)
    };
    let count = counted(changes.len() as u64, "change");
    format!("\n\n{count} from {stack}:{}", String::from_iter(changes.iter().map(line)))
}

fn refusal(datasets: &BTreeSet<&DatasetName>) -> String {
    let names = Vec::from_iter(datasets.iter().map(ToString::to_string)).join(",");
    format!("the settings have breaking changes; take them back, or pass --accept {names}")
}
