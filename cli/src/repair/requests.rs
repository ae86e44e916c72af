//! The commands `cancel`, `erase` and `reset`, each of which asks for confirmation first.

use anyhow::{Result, bail};
use forebay_core::{Erasure, Repair, RepairEffect, RepairKind, RequestId, Reset, Selection};
use serde_json::json;

use super::confirm::{ConfirmMode, confirm_and_run};
use crate::{
    args::{ConfirmArgs, SelectKey},
    deployment::TargetDeployment,
    draft::dataset_in,
    output::{CommandOutcome, Output, counted, receipt_line},
};

const WHAT_STAYS: &str = "Rows that it has written stay: `forebay undo` takes them back.";

pub(super) fn mode_of(confirmation: &ConfirmArgs) -> ConfirmMode {
    ConfirmMode::of(confirmation.dry_run, !confirmation.yes)
}

pub(super) fn repair_of_request(kind: RepairKind, id: RequestId) -> Repair {
    Repair::new(kind, Selection { request: Some(id), ..Selection::default() })
}

pub async fn cancel(
    id: RequestId,
    confirmation: &ConfirmArgs,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay =
        TargetDeployment::open_for_repair(&confirmation.target, &Selection::default()).await?;
    let before = match forebay.queries().find(id).await? {
        Some(receipt) => receipt_line(&receipt),
        None => format!("{id} is in the archive only"),
    };
    let plan = format!(
        "{before}\nCancelling rejects its unwritten rows, and leaves it out of redrives and \
         replays."
    );
    let repair = repair_of_request(RepairKind::Cancel, id);
    let effect = confirm_and_run(
        &forebay,
        repair,
        mode_of(confirmation),
        |_| plan.clone(),
        "nothing was cancelled",
    )
    .await?;
    if confirmation.dry_run {
        output.show(&json!({"dryRun": true, "requestId": id}), plan);
        return Ok(CommandOutcome::Done);
    }

    let report = effect.into_report();
    let receipt = forebay.queries().find(id).await?;
    let mut text = receipt.as_ref().map_or(format!("{id}  cancelled"), receipt_line);
    let mut is_done = true;
    for dataset in report.datasets.values() {
        is_done &= !dataset.unfinished && dataset.problems.is_empty();
        for problem in &dataset.problems {
            text += &format!("\n  {problem}");
        }
    }
    if !is_done {
        text += "\nThe next runs reject the rest of its rows.";
    }
    if !receipt.as_ref().is_some_and(|receipt| receipt.undone) {
        text += &format!("\n{WHAT_STAYS}");
    }
    let result =
        json!({"dryRun": false, "requestId": id, "receipt": receipt, "datasets": report.datasets});
    output.show(&result, text);
    Ok(CommandOutcome::done_if(is_done))
}

pub async fn erase(
    id: RequestId,
    confirmation: &ConfirmArgs,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay =
        TargetDeployment::open_for_repair(&confirmation.target, &Selection::default()).await?;
    let plan = |effect: &RepairEffect| match effect {
        RepairEffect::Erased(erasure) => erase_plan(id, erasure),
        _ => String::new(),
    };
    let repair = repair_of_request(RepairKind::Erase, id);
    let effect =
        confirm_and_run(&forebay, repair, mode_of(confirmation), plan, "nothing was erased")
            .await?;
    let RepairEffect::Erased(erasure) = effect else { bail!("the repair has not erased anything") };
    let text = if confirmation.dry_run {
        erase_plan(id, &erasure)
    } else if erasure.left.is_empty() {
        format!("{id} is no longer in the archive, and no other copy of it is left.")
    } else {
        let lines = String::from_iter(
            erasure.left.iter().chain(&erasure.problems).map(|line| format!("\n  {line}")),
        );
        format!("{id} is not wholly erased; run this again. These objects are left:{lines}")
    };
    let mut result = json!(erasure);
    result["dryRun"] = confirmation.dry_run.into();
    result["requestId"] = json!(id);
    output.show(&result, text);
    Ok(CommandOutcome::done_if(erasure.left.is_empty()))
}

fn erase_plan(id: RequestId, erasure: &Erasure) -> String {
    let mut text = format!("This takes {id} out of");
    text.extend(erasure.objects.iter().map(|key| format!("\n  {key}")));
    if erasure.receipts > 0 {
        text += "\n  the messages and the file's name on its receipts";
    }
    if erasure.cancels {
        text += "\nIt is cancelled first, so its unwritten rows are never written.";
    }
    text + "\nIt can then not be redriven or replayed. Its items and its counts stay."
}

pub async fn reset(
    key: &SelectKey,
    scope: bool,
    confirmation: &ConfirmArgs,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay =
        TargetDeployment::open_for_repair(&confirmation.target, &Selection::default()).await?;
    let dataset = dataset_in(forebay.settings(), key.dataset.as_ref())?.name.clone();
    let fields = key.fields.clone();
    let kind = if scope { RepairKind::ResetScope(fields) } else { RepairKind::ResetKey(fields) };
    let repair =
        Repair::new(kind, Selection { dataset: Some(dataset.clone()), ..Selection::default() });
    let plan = |effect: &RepairEffect| match effect {
        RepairEffect::Reset(reset) => {
            format!("This resets {}, so that any row wins, even an old one.", counts(reset))
        }
        _ => String::new(),
    };
    let effect =
        confirm_and_run(&forebay, repair, mode_of(confirmation), plan, "nothing was reset").await?;
    let RepairEffect::Reset(reset) = effect else { bail!("the repair has not reset anything") };

    let mut text = if confirmation.dry_run {
        format!("{dataset}: would reset {}", counts(&reset))
    } else if reset.items + reset.deletes == 0 && !reset.watermark {
        format!("{dataset}: nothing was left to reset there; check the key with `forebay explain`")
    } else {
        format!(
            "{dataset}: reset {}. No value has changed, so send the right rows. A replay would give a \
             wrong row its rank again, and `forebay undo` takes its request back.",
            counts(&reset)
        )
    };
    if reset.watermark_remains {
        text +=
            "\nA snapshot's watermark still beats rows that rank below it; --scope clears that.";
    }
    output.show(&json!({"dryRun": confirmation.dry_run, "dataset": dataset, "reset": reset}), text);
    Ok(CommandOutcome::Done)
}

fn counts(reset: &Reset) -> String {
    let watermark = if reset.watermark { ", and a snapshot's watermark" } else { "" };
    format!(
        "{} and {}{watermark}",
        counted(reset.items, "item"),
        counted(reset.deletes, "tombstone")
    )
}
