//! The daily run, which starts a retry pass for each dataset that has failed rows.
//!
//! A pass stores a timer before it starts, and deletes the timer when it has tried every row. If
//! the pass runs out of time, is killed or finds the table down, the scheduled runs of `process`
//! see the timer and continue. They skip the rows that the pass has already tried.

use std::collections::BTreeSet;

use super::pass::RetryPass;
use crate::{
    deployment::Run,
    ledger::Ledger,
    payloads::parts,
    runtime::{Budget, DatasetReport, DatasetTask, RunReport, Selection, TaskSpec, Work},
    store::{
        StoreError,
        bucket::keys::{PARTS, SetAside},
        state::leases::LeaseKey,
    },
    write::RowWriter,
};

pub async fn retry(run: &Run<'_>) -> Result<RunReport, StoreError> {
    // A dataset that has only rejected rows gets a pass too, which deletes its stale objects.
    let (failed, rejected) = futures::try_join!(
        run.top_level(SetAside::Failed.root()),
        run.top_level(SetAside::Rejected.root())
    )?;
    let started = run.deployment.clock.millis() + 1;
    let mut tasks = Vec::new();
    for folder in BTreeSet::from_iter(failed.folders.iter().chain(&rejected.folders)) {
        if run.options.selection.has_dataset(folder) {
            let has_failed_rows = failed.folders.contains(folder);
            let start = move |budget| start_pass(run, folder, has_failed_rows, started, budget);
            tasks.push(
                TaskSpec::resumable(folder.clone(), start).not_resumable_if(run.options.dry_run),
            );
        }
    }
    let mut report = run.run_tasks(tasks).await;
    if !run.options.dry_run && run.options.selection.is_whole_datasets() {
        run.control.until_commits_end(delete_unused_parts(run, &mut report)).await.transpose()?;
    }
    Ok(report)
}

async fn delete_unused_parts(run: &Run<'_>, report: &mut RunReport) -> Result<(), StoreError> {
    let (bucket, now) = (run.deployment.stores.bucket(), run.deployment.clock.now());
    for folder in run.top_level(PARTS).await?.folders {
        if let Ok(dataset) = folder.parse()
            && run.options.selection.has_dataset(&folder)
            && let Err(error) = parts::delete_unused(bucket, &dataset, now).await
        {
            report.datasets.entry(folder.clone()).or_default().problem(&folder, None, error);
        }
    }
    Ok(())
}

async fn start_pass(
    run: &Run<'_>,
    folder: &str,
    has_failed_rows: bool,
    started: i64,
    budget: Budget,
) -> DatasetReport {
    let mut report = DatasetReport::default();
    let Some(dataset) = run.deployment.dataset_of(folder, &mut report) else { return report };
    let task = run.task(dataset, budget);
    let writer = run.writer(&task);
    let ledger = run.ledger();
    let pass = RetryPass::new(&writer, &ledger, run.options, started);
    if run.options.dry_run {
        return writer.report(pass.count().await);
    }
    let mut work = Work::Done;
    if has_failed_rows && run.options.selection.is_whole_datasets() {
        work = pass.set_timer().await;
    }
    // The daily run always goes ahead. It takes the lease only to keep the scheduled runs out.
    let under_lease = async {
        let leases = task.leases();
        match task
            .run_or_report(leases.seize(LeaseKey::Retry(dataset.name.clone())))
            .await
            .flatten()
        {
            Some(lease) => pass.run_under(&lease).await,
            None => pass.run_without_isolation().await,
        }
    };
    work &= writer.if_allowed(under_lease).await;
    report_pass(&writer, &ledger, work).await
}

/// Continues the pass that began at `started`, unless another run is still working on it.
pub async fn continue_pass(run: &Run<'_>, task: &DatasetTask<'_>, started: i64) -> DatasetReport {
    let writer = run.writer(task);
    let ledger = run.ledger();
    let mut had_lease = false;
    let under_lease = async {
        let leases = task.leases();
        match task.run_or_report(leases.take(LeaseKey::Retry(task.dataset.name.clone()))).await {
            Some(Some(lease)) => {
                had_lease = true;
                RetryPass::new(&writer, &ledger, run.options, started).run_under(&lease).await
            }
            Some(None) => Work::Done,
            None => Work::Remains,
        }
    };
    let work = writer.if_allowed(under_lease).await;
    if had_lease { report_pass(&writer, &ledger, work).await } else { writer.report(work) }
}

async fn report_pass(writer: &RowWriter<'_>, ledger: &Ledger<'_>, work: Work) -> DatasetReport {
    let task = writer.task;
    let everything = Selection::default();
    // The count only feeds a metric, so it is left out if it fails or there is no time for it.
    let counting = ledger.count_set_aside(SetAside::Failed, &task.dataset.name, &everything, None);
    let counts = task.control.until_commits_end(counting).await.and_then(Result::ok);
    DatasetReport {
        awaiting_retry: counts.map(|counts| counts.total_rows()),
        ..writer.report(work)
    }
}
