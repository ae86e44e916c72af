//! The scheduled run, which EventBridge starts each minute.
//!
//! It lists the top level of `pending/` once, and starts a task for each dataset that has payloads
//! or files in its inbox, and for each queue of timers. It also checks for silent datasets and senders, and
//! sends the notifications that are due.

use std::{collections::BTreeSet, time::Duration};

use forebay_format::model::ids::DatasetName;
use futures::{
    FutureExt,
    future::{BoxFuture, join},
};
use tokio::time::sleep;

use crate::{
    deployment::{Deployment, Run},
    jobs::{
        inbox::{self, InboxFolders},
        notify,
        process::process_folder,
        recheck::run_rechecks,
        retry::{continue_pass, run_early_retries},
        silence,
    },
    runtime::{Budget, DatasetReport, RunOptions, RunReport, TaskSpec, TimerQueue, Work},
    store::{
        StoreError,
        bucket::{
            keys::{INBOX, PENDING, WATCHED_SENDERS},
            listing::ListPage,
            timers::TimerKind,
        },
        secrets::Secrets,
        state::leases::LeaseKey,
    },
};

/// A command that finds a dataset held by another run tries again this often.
const BUSY_POLL: Duration = Duration::from_millis(500);

/// Does one scheduled run, and sends notifications alongside its other jobs.
pub async fn tick(
    deployment: &Deployment,
    secrets: &Secrets,
    options: &RunOptions,
) -> Result<RunReport, StoreError> {
    let run = Run::begin(deployment, options);
    with_notifications(&run, secrets, run_jobs(&run).boxed()).await
}

/// Repeats the scheduled run for as long as another run holds one of the selected datasets.
pub async fn tick_until_done(
    deployment: &Deployment,
    secrets: &Secrets,
    options: &RunOptions,
) -> Result<RunReport, StoreError> {
    let run = Run::begin(deployment, options);
    with_notifications(&run, secrets, run_jobs_until_done(&run).boxed()).await
}

async fn with_notifications(
    run: &Run<'_>,
    secrets: &Secrets,
    jobs: BoxFuture<'_, Result<RunReport, StoreError>>,
) -> Result<RunReport, StoreError> {
    let (report, notifications) = notify::alongside(run, secrets, jobs).await;
    let mut report = report?;
    report.merge(notifications);
    Ok(report)
}

async fn run_jobs_until_done(run: &Run<'_>) -> Result<RunReport, StoreError> {
    let mut all = RunReport::default();
    loop {
        let report = run_jobs(run).await?;
        let time = run.control.deadline.time_to_write();
        let is_last = time < BUSY_POLL * 2 || !report.datasets.values().any(|dataset| dataset.busy);
        for (name, dataset) in report.datasets {
            if is_last || !dataset.busy {
                all.add(&name, dataset);
            }
        }
        if is_last {
            return Ok(all);
        }
        sleep(BUSY_POLL).await;
    }
}

async fn run_jobs(run: &Run<'_>) -> Result<RunReport, StoreError> {
    let top_level = run.top_level(PENDING).await;
    let objects = top_level.as_ref().map_or(&[][..], |page| &page.objects);
    let has_watched_senders = objects.iter().any(|object| object.key == WATCHED_SENDERS);
    let jobs = async {
        let mut report = run_listed_jobs(run, top_level?).await;
        silence::check_silent_senders(run, has_watched_senders, &mut report).await;
        Ok(report)
    };
    join(jobs, notify::send_those_left(run, has_watched_senders)).await.0
}

async fn run_listed_jobs(run: &Run<'_>, top_level: ListPage) -> RunReport {
    let Run { deployment, options, control, .. } = run;
    let inbox = inbox::folders(deployment, options, control.deadline).await;
    let inbox_folders = inbox.as_ref().map_or(&[][..], |folders| &folders.datasets);

    let mut tasks = Vec::new();
    let payload_folders = top_level.folders.iter().filter(|folder| {
        !TimerKind::is_timer_folder(folder) && options.selection.has_dataset(folder)
    });
    for folder in BTreeSet::from_iter(payload_folders.chain(inbox_folders)) {
        let has_files = inbox_folders.contains(folder);
        let start = move |budget| take_files_and_process(run, folder, has_files, budget);
        tasks.push(TaskSpec::resumable(folder.clone(), start).not_resumable_if(options.dry_run));
    }
    if !options.dry_run && options.selection.is_whole_datasets() {
        for (kind, dataset) in TimerKind::queues_in(&top_level) {
            // The daily run reports the failed rows of a dataset that has left the settings. Nothing
            // deletes its timer, which would otherwise be reported every minute for ever.
            if kind == TimerKind::RetryPass && !deployment.settings.datasets.contains_key(&dataset)
            {
                continue;
            }
            if options.selection.has_dataset(dataset.as_str()) {
                let name = dataset.to_string();
                let start = move |budget| fire_timers(run, dataset.clone(), kind, budget);
                tasks.push(TaskSpec::resumable(name, start));
            }
        }
    }

    // This check comes before the tasks, while the requests that have just arrived are still
    // pending.
    let silences =
        silence::check_silent_datasets(deployment, options, &control.for_side_job()).await;
    let mut report = run.run_tasks(tasks).await;
    for (name, silence) in silences {
        report.add(&name, silence);
    }
    report_inbox(run, inbox, &mut report);
    report
}

async fn take_files_and_process(
    run: &Run<'_>,
    folder: &str,
    has_files: bool,
    budget: Budget,
) -> DatasetReport {
    let Run { deployment, options, .. } = run;
    let mut inbox_report = None;
    if has_files && let Some(dataset) = deployment.dataset_of(folder, &mut DatasetReport::default())
    {
        inbox_report = Some(inbox::take_files(deployment, dataset, options, &budget.control).await);
    }
    process_folder(run, folder, inbox_report, budget).await
}

async fn fire_timers(
    run: &Run<'_>,
    name: DatasetName,
    kind: TimerKind,
    budget: Budget,
) -> DatasetReport {
    let mut report = DatasetReport::default();
    let Some(dataset) = run.deployment.dataset_of(name.as_str(), &mut report) else {
        return report;
    };
    let task = run.task(dataset, budget);
    let timers = TimerQueue::new(&task, kind);
    let Some(due) = task.run_or_report(timers.first_due()).await else {
        return task.report(Work::Remains);
    };
    let Some(latest) = due.iter().map(|timer| timer.due).max() else {
        return task.report(Work::Done);
    };
    match kind {
        // The latest retry pass covers the earlier ones.
        TimerKind::RetryPass => continue_pass(run, &task, latest).boxed().await,
        TimerKind::Recheck => run_rechecks(run, &task, timers).boxed().await,
        TimerKind::EarlyRetry => run_early_retries(run, &task, timers).boxed().await,
    }
}

/// Reports the files that are in no dataset's folder, or that the inbox could not be listed.
fn report_inbox(run: &Run<'_>, inbox: Result<InboxFolders, StoreError>, report: &mut RunReport) {
    match inbox {
        // No dataset can have this name, so the misplaced files get a line of their own.
        Ok(folders) if folders.misplaced.backlog > 0 => report.add(INBOX, folders.misplaced),
        Ok(_) => {}
        Err(error) => {
            for dataset in run
                .deployment
                .selected(&run.options.selection)
                .filter(|dataset| dataset.inbox.is_some())
            {
                let own = report.datasets.entry(dataset.name.to_string()).or_default();
                own.problem(
                    dataset.name.as_str(),
                    None,
                    format_args!("the inbox cannot be listed: {error}"),
                );
                own.unfinished = true;
            }
        }
    }
}

/// Ends every lease, for a caller that knows that their holders are dead.
pub async fn break_leases(deployment: &Deployment) -> Result<(), StoreError> {
    let state = deployment.stores.state();
    for name in deployment.settings.datasets.keys() {
        for key in [LeaseKey::Process, LeaseKey::Retry, LeaseKey::EarlyRetry] {
            state.break_lease(&key(name.clone())).await?;
        }
    }
    for destination in deployment.destinations_with(&state.outbox_index().await?).await {
        state.break_lease(&LeaseKey::Notifications(destination)).await?;
    }
    state.break_wake_up_item().await
}
