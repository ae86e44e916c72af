//! Scale-out, in which the scheduled run invokes workers for a backlog that it cannot clear by
//! itself.
//!
//! Requests are divided into shares by their ids, and each share has a lease. The scheduled run is
//! the leader. It keeps the dataset's lease until every share is done, and takes over any share
//! that no worker holds, so a worker that is throttled, late or killed costs only time.

use std::time::Duration;

use forebay_format::{
    model::{ids::DatasetName, versions::WorkerEventVersion},
    value::json::to_json,
};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    listing::{PayloadFilter, Subset},
    processor::Processor,
    queue::{self, RELIST_EVERY},
    small::{self, GROUP_REQUESTS},
};
use crate::{
    deployment::{Deployment, Run},
    payloads::{Backlog, MAX_COUNTED_REQUESTS},
    runtime::{Lease, RunOptions, RunReport, Selection, Work, concurrently::any_order},
    store::{StoreError, state::leases::LeaseKey},
    write::WriteTotals,
};

/// A backlog that takes longer than this is still there when the next scheduled run starts.
const SCHEDULE_INTERVAL: Duration = Duration::from_secs(60);
/// The rate at which one run is assumed to clear large payloads, which are too slow to time in a
/// sample.
const LARGE_BYTES_PER_SECOND: f64 = 2e6;
const INVOCATIONS_AT_ONCE: usize = 4;
/// The leader checks this often whether the workers have released their shares.
const POLL: Duration = Duration::from_millis(500);

/// The event that makes an invocation of `process` a worker.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    v: WorkerEventVersion,
    dataset: DatasetName,
    share: u32,
    shares: u32,
    /// The leader's deadline, in epoch milliseconds.
    until: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkerEvent {
    forebay_worker: Assignment,
}

/// Processes one share of a dataset's backlog, as a worker.
pub async fn work_on_share(
    deployment: &Deployment,
    assignment: &Assignment,
    time: Duration,
) -> RunReport {
    let Assignment { dataset, share, shares, until, .. } = assignment;
    let left = Duration::from_millis((until - deployment.clock.millis()).max(0).unsigned_abs());
    let Some(dataset) = deployment.settings.datasets.get(dataset) else {
        return RunReport::default();
    };
    let options = RunOptions::within(time.min(left));
    let run = Run::begin(deployment, &options);
    let task = run.only_task(dataset);
    let processor = Processor::new(&run, &task);
    let work = async { take_share(&processor, *share, *shares).await.work() };
    let work = processor.writer.if_allowed(work).await;
    RunReport::from_iter([(dataset.name.to_string(), processor.writer.report(work))])
}

/// Shares the backlog with workers if that is allowed and worthwhile, and returns when the shares
/// are done.
pub async fn share_if_worthwhile(
    processor: &Processor<'_>,
    lease: &Lease<'_>,
    backlog: &Backlog,
) -> Work {
    let Processor { run, task, .. } = processor;
    let max_workers = run.deployment.stores.environment.max_workers;
    let shares = max_workers.min(backlog.requests.try_into().unwrap_or(u32::MAX));
    // A table that has been idle has burst capacity, so a short sample can miss its limit. The
    // previous run's throttling therefore counts too.
    let was_throttled = lease.state().is_some_and(|state| state.throttled);
    // Snapshots are processed in the order of their arrival, so that the guard compares each with
    // the one before it.
    let may_share = task.dataset.max_writes_per_second.is_none() && task.dataset.snapshot.is_none();
    if shares <= 1 || was_throttled || !may_share {
        return Work::Done;
    }
    let Some(function) = run.deployment.worker_function.as_deref() else { return Work::Done };

    let shared = async {
        if !needs_workers(processor, backlog).await? {
            return Ok(Work::Done);
        }
        // There is one leader at a time, so that workers never take the concurrency that `receive`
        // needs.
        let Some(lease) = task.leases().take(LeaseKey::Workers).await? else {
            return Ok(Work::Done);
        };
        Ok(lease.during(Box::pin(lead(processor, &lease, function, shares))).await)
    };
    shared.await.unwrap_or_else(|error| task.reporter.failed(None, error))
}

/// Records for the next run whether the table throttled this run. Up to one write in 200 is
/// ignored, because a single hot key can cause that.
pub fn note_throttling(processor: &Processor<'_>, lease: &Lease<'_>) {
    let WriteTotals { sent, throttled } = processor.writer.totals();
    if sent > 0 {
        lease.update_state(|state| state.throttled = throttled * 200 > sent);
    }
}

/// Returns whether the backlog is more than this run can clear, judging by its size and by the time
/// that its first payloads take.
async fn needs_workers(processor: &Processor<'_>, backlog: &Backlog) -> Result<bool, StoreError> {
    let task = processor.task;
    let mut seconds = match backlog.requests {
        // The count stopped at its limit, so the backlog may be of any size.
        MAX_COUNTED_REQUESTS.. => f64::INFINITY,
        _ => backlog.bytes as f64 / LARGE_BYTES_PER_SECOND,
    };
    if backlog.requests > (task.budget.concurrency * GROUP_REQUESTS) as u64 {
        let filter = PayloadFilter { selection: &Selection::default(), subset: Subset::Small };
        let mut groups = small::groups_of(processor.listing.first_page(filter).await?);
        groups.truncate(task.budget.concurrency);
        let sampled: usize = groups.iter().map(Vec::len).sum();
        let began = Instant::now();
        // Any payload that this sample leaves unfinished is listed again afterwards.
        join_all(groups.iter().map(|group| small::process_group(processor, group))).await;
        let elapsed = began.elapsed().as_secs_f64();
        seconds = seconds.max(elapsed * backlog.requests as f64 / sampled.max(1) as f64);
    }

    // More writers cannot help a table that is throttling already.
    let is_throttled = processor.writer.totals().throttled > 0;
    let available = task.control.deadline.time_to_write().min(SCHEDULE_INTERVAL);
    Ok(seconds > available.as_secs_f64() && !is_throttled && !task.control.is_writing_over())
}

/// Invokes a worker for every share but the first, and then takes whichever no worker holds.
async fn lead(processor: &Processor<'_>, lease: &Lease<'_>, function: &str, shares: u32) -> Work {
    let task = processor.task;
    // A leader that yielded its slot and started again would repeat what its workers are doing.
    let _yield_deferral = task.control.defer_yield();
    let until = task.clock.millis() + task.control.deadline.time_left().as_millis() as i64;
    let invocations = (1..shares).map(|share| {
        let dataset = task.dataset.name.clone();
        let v = WorkerEventVersion::default();
        invoke(processor, function, Assignment { v, dataset, share, shares, until })
    });
    let (_, own) = futures::join!(
        any_order(INVOCATIONS_AT_ONCE, invocations),
        take_share(processor, 0, shares)
    );

    let mut work = own.work();
    let mut left = Vec::from_iter(1..shares);
    let mut revisited = Instant::now();
    while !left.is_empty() && !task.control.is_writing_over() {
        // New requests arrive in finished shares too, and must not wait for the slowest.
        let revisits = revisited.elapsed() >= RELIST_EVERY;
        for share in 0..shares {
            if revisits || left.contains(&share) {
                let taken = take_share(processor, share, shares).await;
                work &= taken.work();
                if matches!(taken, ShareResult::Taken(_)) {
                    left.retain(|other| *other != share);
                }
            }
        }
        if revisits {
            revisited = Instant::now();
        }
        if !left.is_empty() {
            task.control.until_writing_ends(sleep(POLL)).await;
        }
    }

    if !left.is_empty() {
        lease.keep_until(until);
    }
    work
}

async fn invoke(processor: &Processor<'_>, function: &str, assignment: Assignment) {
    let Processor { run, task, .. } = processor;
    let event = to_json(&WorkerEvent { forebay_worker: assignment });
    match run.deployment.stores.invoke(function, event).await {
        Ok(()) => task.reporter.update(|report| report.workers_invoked += 1),
        // The leader takes the share itself, so no work is left because of this.
        Err(error) => task.reporter.problem(None, error),
    }
}

/// The result of trying to take a share's lease and process the share.
#[derive(Clone, Copy)]
enum ShareResult {
    Taken(Work),
    HeldByAnother,
    NoAnswer,
}

impl ShareResult {
    fn work(self) -> Work {
        match self {
            Self::Taken(work) => work,
            Self::HeldByAnother => Work::Done,
            Self::NoAnswer => Work::Remains,
        }
    }
}

async fn take_share(processor: &Processor<'_>, share: u32, shares: u32) -> ShareResult {
    let filter =
        PayloadFilter { selection: &Selection::default(), subset: Subset::Share { share, shares } };
    let task = processor.task;
    let key = LeaseKey::Share(task.dataset.name.clone(), share);
    match task.run_or_report(task.leases().take(key)).await {
        Some(Some(lease)) => {
            ShareResult::Taken(lease.during(queue::process_all(processor, filter)).await)
        }
        Some(None) => ShareResult::HeldByAnother,
        None => ShareResult::NoAnswer,
    }
}
