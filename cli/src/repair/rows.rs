//! The commands `process`, `retry`, `redrive`, `discard`, `replay`, `notify`, `pause` and `resume`.

use anyhow::{Result, bail};
use forebay_core::{DatasetReport, Repair, RepairEffect, RepairKind, RunReport, Selection};
use serde_json::json;

use super::confirm::{ConfirmMode, confirm_and_run};
use crate::{
    args::{ChangeArgs, SelectDataset},
    deployment::TargetDeployment,
    output::{CommandOutcome, Output, counted},
};

const KEPT_PAYLOAD: &str = "stopped, held or unreadable payload";

pub fn repair_of<S: clap::Args>(kind: RepairKind, change: &ChangeArgs<S>) -> Repair
where
    for<'s> &'s S: Into<Selection>,
{
    Repair::new(kind, (&change.select).into())
}

/// Runs a repair and prints its report. Only a discard asks first, so `must_ask` is false for the
/// other repairs.
pub async fn run<S: clap::Args>(
    repair: Repair,
    change: &ChangeArgs<S>,
    must_ask: bool,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay =
        TargetDeployment::open_for_repair(&change.target, &repair.options.selection).await?;
    let kind = &repair.kind.clone();
    let checks_again = *kind == RepairKind::Redrive && !repair.options.allow_deletes;
    let mode = ConfirmMode::of(change.dry_run, must_ask);
    let effect =
        confirm_and_run(&forebay, repair, mode, discard_plan, "nothing was discarded").await?;
    let report = effect.into_report();

    let mut lines: Vec<_> = report
        .datasets
        .iter()
        .map(|(name, dataset)| describe(kind, change.dry_run, name, dataset))
        .collect();
    if checks_again && report.datasets.values().any(|dataset| dataset.requests > 0) {
        lines.push(
            "The next run checks each payload again. A snapshot that still removes too much is held \
             again, unless you add --allow-deletes."
                .into(),
        );
    }
    output.show(
        &json!({"dryRun": change.dry_run, "datasets": report.datasets}),
        if lines.is_empty() { "Nothing to do.".into() } else { lines.join("\n") },
    );
    Ok(CommandOutcome::done_if(is_all_well(kind, change.dry_run, &report)))
}

fn is_all_well(kind: &RepairKind, dry_run: bool, report: &RunReport) -> bool {
    let rows = report.rows();
    let repairs_left = matches!(kind, RepairKind::Retry | RepairKind::Redrive)
        && !dry_run
        && rows.retrying + rows.rejected > 0;
    let needs_attention = |dataset: &DatasetReport| {
        dataset.unfinished || dataset.failed_requests > 0 || !dataset.problems.is_empty()
    };
    !repairs_left && !report.datasets.values().any(needs_attention)
}

fn describe(kind: &RepairKind, dry_run: bool, name: &str, report: &DatasetReport) -> String {
    let rows = report.rows;
    let requests = counted(report.requests, "request");
    let notifications = counted(report.requests, "notification");
    let total = counted(rows.total, "row");
    let payloads = |what| match report.requests {
        0 => String::new(),
        count => format!(", and {}{what}", counted(count, KEPT_PAYLOAD)),
    };
    let mut text = match kind {
        RepairKind::Process if dry_run => format!("would process {requests}"),
        RepairKind::Process => format!("{requests} finished; {rows}"),
        RepairKind::Retry if dry_run => format!("would retry {total}"),
        RepairKind::Retry => match report.awaiting_retry.filter(|waiting| *waiting > rows.retrying)
        {
            Some(waiting) if rows.total == 0 => {
                format!("{} still waiting for a retry", counted(waiting, "row"))
            }
            Some(waiting) => {
                format!("{rows}; {} still waiting for a retry", counted(waiting, "row"))
            }
            None => rows.to_string(),
        },
        RepairKind::Redrive if dry_run => {
            let states = if rows.total > 0 { format!(" ({rows})") } else { String::new() };
            format!("would redrive {total}{states}{}", payloads(""))
        }
        RepairKind::Redrive => format!("{rows}{}", payloads(" pending again")),
        RepairKind::Discard if dry_run => format!("would discard {total}{}", payloads("")),
        RepairKind::Discard => format!("discarded {total}{}", payloads("")),
        RepairKind::Notify if dry_run => format!("would queue {notifications}"),
        RepairKind::Notify => format!("{notifications} queued, for the next process run"),
        RepairKind::Replay if dry_run => format!("would replay {requests}"),
        _ => format!("{requests} pending again under new ids, for the next process run"),
    };
    if report.removed > 0 {
        text += &format!("; {} removed", counted(report.removed, "item"));
    }
    if report.not_recreated > 0 {
        text += &format!(
            "\n  {} left out, because their items have been deleted or replaced in the table; \
             --recreate writes them",
            counted(report.not_recreated, "row")
        );
    }
    if report.not_recreated_unsure > 0 {
        text += &format!(
            "\n  {} left out, and it is unknown whether their items were deleted or their keys have \
             changed; if the keys have, replay with --recreate",
            counted(report.not_recreated_unsure, "row")
        );
    }
    if report.failed_requests > 0 {
        text += &format!(
            "; {} stopped, held or unreadable: see `forebay requests --status failed`",
            counted(report.failed_requests, "request")
        );
    }
    if report.paused {
        text += " (paused: `forebay resume` lets writes go on)";
    } else if report.unfinished && !dry_run {
        text += match report.writes_throttled {
            0 => " (some work is left for a later run)",
            _ => " (the table is throttling, so some work is left for a later run)",
        };
    }

    for id in &report.left_out {
        text += &format!("\n  {id} is cancelled, and left out unless --request names it");
    }
    for id in &report.left_out_as_undone {
        text += &format!("\n  {id} is undone, and left out");
    }
    for id in &report.cancellations_lifted {
        let verb = if dry_run { "would no longer be" } else { "is no longer" };
        text += &format!("\n  {id} {verb} cancelled");
    }
    for problem in &report.problems {
        text += &format!("\n  {problem}");
    }
    format!("{name}: {text}")
}

fn discard_plan(preview: &RepairEffect) -> String {
    let RepairEffect::Report(report) = preview else { return String::new() };
    let rows = report.rows().total;
    let payloads = report.datasets.values().map(|dataset| dataset.requests).sum::<u64>();
    format!(
        "This deletes {} and {} for good.",
        counted(rows, "rejected row"),
        counted(payloads, KEPT_PAYLOAD)
    )
}

pub async fn set_paused(
    paused: bool,
    change: &ChangeArgs<SelectDataset>,
    output: Output,
) -> Result<CommandOutcome> {
    let repair = repair_of(if paused { RepairKind::Pause } else { RepairKind::Resume }, change);
    let forebay = TargetDeployment::open(&change.target, &repair.options.selection).await?;
    let effect = confirm_and_run(
        &forebay,
        repair,
        ConfirmMode::of(change.dry_run, false),
        |_| String::new(),
        "",
    )
    .await?;
    let RepairEffect::Switched(names) = effect else {
        bail!("the repair has not switched any dataset")
    };
    let state = match (paused, change.dry_run) {
        (true, false) => {
            "paused; requests are still accepted, and a run under way stops within seconds"
        }
        (false, false) => "resumed",
        (true, true) => "would be paused",
        (false, true) => "would be resumed",
    };
    let lines: Vec<_> = names.iter().map(|name| format!("{name}: {state}")).collect();
    output.show(
        &json!({"dryRun": change.dry_run, "paused": paused, "datasets": names}),
        lines.join("\n"),
    );
    Ok(CommandOutcome::Done)
}
