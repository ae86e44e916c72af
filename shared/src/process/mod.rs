//! The minute run: takes payloads from `pending/` to the table.
//!
//! The common path reads straight down: this file, `job`, `queue`, `small` (or `large`), `rows`, `finish`.

pub mod arrivals;
pub mod backlog;
mod cancel;
mod finish;
mod job;
mod large;
mod large_queue;
mod queue;
mod rows;
mod small;
pub mod stream;
mod workers;

use std::{collections::BTreeSet, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use backlog::Backlog;
pub(crate) use cancel::cancel;
use job::Payloads;
pub use workers::Assignment;
pub(crate) use workers::work;

use crate::{
    deployment::{DatasetRun, Deployment},
    inbox, repair,
    run::{Budget, DatasetReport, Run, RunControl, RunReport, Task, Work, run_tasks},
    store::{
        StoreError,
        bucket::keys::{INBOX, PENDING, holds_markers},
        state::leases::LeaseKey,
    },
};

const BUSY_POLL: Duration = Duration::from_millis(500);

/// Makes a task of each dataset that has a folder under `pending/`, or files in its inbox.
pub(crate) async fn process(
    deployment: &Deployment,
    options: &Run,
) -> Result<RunReport, StoreError> {
    let control = options.begin();
    let top = deployment.top_level(PENDING, control.deadline).await?;
    let listed = inbox::folders(deployment, options, control.deadline).await;
    let inboxes = listed.as_ref().map_or(&[][..], |folders| &folders.datasets);
    let mut tasks = Vec::new();
    let of_payloads = top.folders.iter().filter(|folder| !holds_markers(folder));
    let selected = of_payloads.filter(|folder| options.selection.has_dataset(folder));
    for folder in BTreeSet::from_iter(selected.chain(inboxes)) {
        let has_files = inboxes.contains(folder);
        let start = move |budget| process_folder(deployment, folder, has_files, options, budget);
        tasks.push(match options.dry_run {
            true => Task::once(folder.clone(), start),
            false => Task::resumable(folder.clone(), start),
        });
    }
    tasks.extend(repair::unfinished_rounds(deployment, &top, options));
    tasks.extend(repair::second_looks(deployment, &top, options));
    tasks.extend(repair::early_retries(deployment, &top, options));
    // First, while what has just arrived is still pending.
    let silences = arrivals::silences(deployment, options, &control.for_a_moment()).await;
    let mut report = run_tasks(deployment.clock, control, tasks).await;
    silences.into_iter().for_each(|(name, silence)| report.add(&name, silence));
    if let Err(error) = &listed {
        for dataset in deployment.selected(&options.selection).filter(|dataset| dataset.inbox) {
            let own = report.datasets.entry(dataset.name.to_string()).or_default();
            own.problem(
                dataset.name.as_str(),
                None,
                format_args!("the inbox cannot be listed: {error}"),
            );
            own.unfinished = true;
        }
    }
    if let Some(misplaced) =
        listed.ok().map(|folders| folders.misplaced).filter(|it| it.backlog > 0)
    {
        // No dataset can have this name.
        report.add(INBOX, misplaced);
    }
    Ok(report)
}

/// Measures one dataset's backlog, and works it off if it may.
async fn process_folder(
    deployment: &Deployment,
    folder: &str,
    has_files: bool,
    options: &Run,
    budget: Budget,
) -> DatasetReport {
    let mut report = DatasetReport::default();
    let dataset = deployment.dataset_of(folder, &mut report);
    if let Some(dataset) = dataset.filter(|_| has_files) {
        report = inbox::take_files(deployment, dataset, options, &budget.control).await;
    }
    let mut backlog = measure(deployment, folder, options, &budget.control, &mut report).await;
    let Some(dataset) = dataset else { return report };
    if options.dry_run {
        return DatasetReport { requests: report.backlog, ..report };
    }
    // Only files that are left alone have led here.
    if has_files && backlog.is_whole && backlog.requests == 0 {
        return report;
    }
    let inbox = Work::done_if(!report.unfinished);
    let run = DatasetRun::new(deployment, dataset, budget);
    run.reporter.update(|empty| *empty = report);
    *run.counted_page.lock() = backlog.only_page.take();
    let work = run.writer.if_allowed(under_lease(&run, options, &backlog)).await;
    run.into_report(work & inbox)
}

async fn under_lease(run: &DatasetRun<'_>, options: &Run, backlog: &Backlog) -> Work {
    match run.attempt(run.leases.take(LeaseKey::Process(run.dataset.name.clone()))).await {
        Some(Some(lease)) => {
            let job = Payloads { run, lease: &lease, selection: &options.selection, backlog };
            lease.during(job.work_off()).await
        }
        Some(None) => {
            run.reporter.update(|report| report.busy = true);
            Work::Done
        }
        None => Work::Remains,
    }
}

/// Counts the backlog into the report.
async fn measure(
    deployment: &Deployment,
    folder: &str,
    options: &Run,
    control: &RunControl,
    report: &mut DatasetReport,
) -> Backlog {
    let limit = if options.dry_run { u64::MAX } else { backlog::COUNTED };
    // Counting may take only a little of the time, and the work goes ahead without it.
    let counting = Backlog::count(deployment, folder, &options.selection, limit);
    let counted = control
        .until_over(timeout(control.deadline.time_to_write() / 4, counting))
        .await
        .and_then(Result::ok);
    let counted = counted
        .and_then(|counted| counted.map_err(|error| report.problem(folder, None, error)).ok());
    let backlog = counted.unwrap_or_default();
    report.backlog += backlog.requests;
    report.oldest_pending_seconds = report.oldest_pending_seconds.max(backlog.oldest_seconds);
    if backlog.strangers > 0 {
        report.problem(
            folder,
            None,
            format_args!(
                "{} objects under pending/ are not Forebay's, and are left alone; move them away",
                backlog.strangers
            ),
        );
    }
    backlog
}

/// Runs again and again for as long as another run holds a dataset.
pub(crate) async fn process_waiting(
    deployment: &Deployment,
    options: &Run,
) -> Result<RunReport, StoreError> {
    let (began, mut all) = (Instant::now(), RunReport::default());
    loop {
        let time = options.time.saturating_sub(began.elapsed());
        let report = process(deployment, &Run { time, ..options.clone() }).await?;
        let is_last = time < BUSY_POLL * 2 || !report.datasets.values().any(|dataset| dataset.busy);
        let own = report.datasets.into_iter().filter(|(_, dataset)| is_last || !dataset.busy);
        own.for_each(|(name, dataset)| all.add(&name, dataset));
        if is_last {
            return Ok(all);
        }
        sleep(BUSY_POLL).await;
    }
}

pub(crate) async fn break_leases(deployment: &Deployment) -> Result<(), StoreError> {
    let state = deployment.stores.state();
    for name in deployment.settings.datasets.keys() {
        for key in [LeaseKey::Process, LeaseKey::Retry, LeaseKey::EarlyRetry] {
            state.break_lease(&key(name.clone())).await?;
        }
    }
    for destination in deployment.destinations() {
        state.break_lease(&LeaseKey::Notices(destination)).await?;
    }
    state.break_doorbell().await
}
