//! The run that starts when a payload or a file arrives in the bucket. The scheduled run processes
//! whatever this run misses.
//!
//! Every S3 event raises a count on the wake-up item in the state table. An invocation that finds
//! the item free takes it, and does the work of every invocation that comes after it. A burst
//! therefore has one run, one pacer for each table, and full batches.

mod reason;
mod watcher;

use std::collections::BTreeSet;

use futures::{FutureExt, future::join};

use crate::{
    deployment::{Deployment, Run},
    jobs::{inbox, notify, process::process_as_they_arrive},
    runtime::{Budget, DatasetScheduler, RunOptions, RunReport, TaskSpec},
    store::{StoreError, secrets::Secrets},
};
use reason::WakeUpReason;
use watcher::WakeUpWatcher;

/// Processes new objects, or signals the run that is already doing so. `keys` are the keys of the
/// objects that have arrived.
pub async fn process_arrivals(
    deployment: &Deployment,
    secrets: &Secrets,
    keys: &[String],
    options: &RunOptions,
) -> Result<RunReport, StoreError> {
    let run = &Run::begin(deployment, options);
    let queue = DatasetScheduler::queue();
    // Each reason for a wake-up has one task, at the same position in its list.
    let mut reasons = Vec::new();
    let mut tasks = Vec::new();
    for dataset in deployment.settings.datasets.values() {
        let payload_task = tasks.len();
        reasons.push(WakeUpReason::Payloads(dataset.name.clone()));
        let process = move |budget| process_as_they_arrive(run, dataset, budget);
        tasks.push(TaskSpec::resumable(dataset.name.to_string(), process));

        reasons.push(WakeUpReason::Files(dataset.name.clone()));
        let queue = &*queue;
        let take_files = move |budget: Budget| async move {
            let report = inbox::take_files(deployment, dataset, options, &budget.control).await;
            // This is needed even if no file was left, because the run that took the files may have
            // found the dataset busy.
            queue.wake(payload_task);
            report
        };
        tasks.push(TaskSpec::resumable(dataset.name.to_string(), take_files));
    }

    let arrived = keys.iter().filter_map(|key| WakeUpReason::of(key, &deployment.settings));
    let Some(watcher) =
        WakeUpWatcher::start(run, &BTreeSet::from_iter(arrived), &reasons, &queue).await?
    else {
        return Ok(RunReport::default());
    };
    let scheduling = DatasetScheduler::run_when_woken(queue.clone(), run.control.clone(), tasks);
    let work = join(watcher.watch(), scheduling);
    let (((), mut report), notifications) = notify::alongside(run, secrets, work.boxed()).await;
    report.merge(notifications);
    Ok(report)
}
