//! The commands that change things. They run the functions' own code, on this machine.

use std::time::Duration;

use anyhow::{Result, bail};
use forebay_core::{DatasetReport, Forebay, RequestId, Run, RunReport, Selection, Status};
use serde_json::json;

use crate::{
    args::{Allowance, Change, SelectDataset},
    deployment::Deployment,
    inspect::no_such_request,
    output::{Ending, Output, confirm, progress_bar},
};

/// A command has no deadline to speak of. Interrupting it is safe at any point.
pub const TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Operation<'a> {
    Process,
    Retry,
    Redrive { allow: &'a [Allowance], force: bool },
    Discard { confirmed: bool },
    Replay { recreate: bool, force: bool },
}

pub async fn run<S: clap::Args>(
    operation: Operation<'_>,
    change: &Change<S>,
    output: Output,
) -> Result<Ending>
where
    for<'s> &'s S: Into<Selection>,
{
    let mut run = Run::within(TIME);
    (run.selection, run.dry_run) = ((&change.select).into(), change.dry_run);
    match operation {
        Operation::Redrive { allow, force } => {
            run.force = force;
            for allowance in allow {
                match allowance {
                    Allowance::Check(check) => run.allowed.push(*check),
                    Allowance::Deletes => run.allow_deletes = true,
                }
            }
        }
        Operation::Replay { recreate, force } => (run.recreate, run.force) = (recreate, force),
        _ => {}
    }
    let forebay = Deployment::open(&change.target, &run.selection).await?;
    if let Some(id) = run.selection.request {
        check_named(&forebay, operation, id).await?;
    }
    if operation == (Operation::Discard { confirmed: false }) && !run.dry_run {
        confirm_discard(&forebay, run.clone()).await?;
    }

    let is_replay = matches!(operation, Operation::Replay { .. });
    let unit = if is_replay { "requests" } else { "rows" };
    let bar = progress_bar(&format!("{{spinner}} {{human_pos}} {unit} in {{elapsed}} {{msg}}"), 0);
    let counter = bar.downgrade();
    let forebay = forebay.with_observer(move |step| {
        counter.upgrade().inspect(|bar| bar.inc(if is_replay { 1 } else { step.rows.total }));
    });
    let report = match operation {
        Operation::Process => forebay.process_waiting(&run).await?,
        Operation::Retry => forebay.retry(&run).await?,
        Operation::Redrive { .. } => forebay.redrive(&run).await,
        Operation::Discard { .. } => forebay.discard(&run).await,
        Operation::Replay { .. } => forebay.replay(&run).await,
    };
    drop(bar);

    let lines: Vec<_> = report
        .datasets
        .iter()
        .map(|(name, dataset)| describe(operation, run.dry_run, name, dataset))
        .collect();
    output.show(
        &json!({"dryRun": run.dry_run, "datasets": report.datasets}),
        if lines.is_empty() { "Nothing to do.".into() } else { lines.join("\n") },
    );
    Ok(Ending::done_if(is_all_well(operation, run.dry_run, &report)))
}

fn is_all_well(operation: Operation<'_>, dry_run: bool, report: &RunReport) -> bool {
    let rows = report.rows();
    let repairs_left = matches!(operation, Operation::Retry | Operation::Redrive { .. })
        && !dry_run
        && rows.retrying + rows.rejected > 0;
    // Holding writes is what a pause is for, but a redrive that it stops has not done as asked.
    let is_redrive = matches!(operation, Operation::Redrive { .. });
    let is_stuck = |dataset: &DatasetReport| dataset.unfinished && (is_redrive || !dataset.paused);
    !repairs_left
        && !report
            .datasets
            .values()
            .any(|dataset| is_stuck(dataset) || !dataset.problems.is_empty())
}

fn describe(operation: Operation<'_>, dry_run: bool, name: &str, report: &DatasetReport) -> String {
    let (requests, rows) = (report.requests, report.rows);
    let payloads = |what| {
        if requests == 0 {
            String::new()
        } else {
            format!(", and {requests} stopped, held or unreadable payloads{what}")
        }
    };
    let mut text = match operation {
        Operation::Process if dry_run => format!("would process {requests} requests"),
        Operation::Process => format!("{requests} requests finished; {rows}"),
        Operation::Retry if dry_run => format!("would retry {} rows", rows.total),
        Operation::Retry => {
            match report.awaiting_retry.filter(|waiting| *waiting > rows.retrying) {
                Some(waiting) if rows.total == 0 => {
                    format!("{waiting} rows still wait for a retry")
                }
                Some(waiting) => format!("{rows}; {waiting} rows still wait for a retry"),
                None => rows.to_string(),
            }
        }
        Operation::Redrive { .. } if dry_run => {
            format!("would redrive {} rows{}", rows.total, payloads(""))
        }
        Operation::Redrive { .. } => format!("{rows}{}", payloads(" are pending again")),
        Operation::Discard { .. } => format!(
            "{} {} rows{}",
            if dry_run { "would discard" } else { "discarded" },
            rows.total,
            payloads("")
        ),
        Operation::Replay { .. } if dry_run => format!("would replay {requests} requests"),
        Operation::Replay { .. } => {
            format!("{requests} requests are pending again under new ids, for the next process run")
        }
    };
    text.extend((report.removed > 0).then(|| format!("; {} items removed", report.removed)));
    if report.not_recreated > 0 {
        text += &format!(
            "\n  {} rows are left out, because their items have been deleted or replaced in the table; --recreate writes them",
            report.not_recreated
        );
    }
    if report.not_recreated_unsure > 0 {
        text += &format!(
            "\n  {} rows are left out, and it is unknown whether their items were deleted or their keys have changed; if the keys have, replay with --recreate",
            report.not_recreated_unsure
        );
    }
    if report.failed_requests > 0 {
        let count = report.failed_requests;
        text += &format!(
            "; {count} requests are stopped, held or unreadable: see `forebay requests --status failed`"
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
    text.extend(
        report
            .left_out
            .iter()
            .map(|id| format!("\n  {id} is cancelled, and left out unless --request names it")),
    );
    text.extend(report.problems.iter().map(|problem| format!("\n  {problem}")));
    format!("{name}: {text}")
}

async fn confirm_discard(forebay: &Forebay, mut run: Run) -> Result<()> {
    run.dry_run = true;
    let report = forebay.discard(&run).await;
    let (rows, payloads) = (
        report.rows().total,
        report.datasets.values().map(|dataset| dataset.requests).sum::<u64>(),
    );
    let plan = format!(
        "This deletes {rows} rejected rows and {payloads} stopped, held or unreadable payloads for good."
    );
    confirm(&plan, "nothing was discarded")
}

/// A request that is named must be one that the command can work on.
async fn check_named(forebay: &Forebay, operation: Operation<'_>, id: RequestId) -> Result<()> {
    let status = forebay.find(id).await?.map(|receipt| receipt.status);
    match (operation, status) {
        (_, None) if !forebay.has_request(id).await? => Err(no_such_request(id)),
        (Operation::Discard { .. }, Some(status @ (Status::Pending | Status::Processing))) => {
            bail!(
                "{id} is still {status}, and `discard` deletes only rejected rows; `forebay cancel --request {id}` stops it"
            )
        }
        _ => Ok(()),
    }
}

pub async fn set_paused(
    paused: bool,
    change: &Change<SelectDataset>,
    output: Output,
) -> Result<Ending> {
    let selection = Selection::from(&change.select);
    let forebay = Deployment::open(&change.target, &selection).await?;
    let names: Vec<_> = forebay
        .settings()
        .dataset_names()
        .filter(|name| selection.dataset.as_ref().is_none_or(|only| only == *name))
        .collect();
    for name in names.iter().filter(|_| !change.dry_run) {
        forebay.set_paused(name, paused).await?;
    }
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
    Ok(Ending::Done)
}
