//! Scale-out: the minute run shares a backlog that it cannot clear alone with more invocations.
//!
//! Requests are dealt into shares by their ids, and each share has a lease. The leader keeps the
//! dataset's lease until every share is done, and takes over any share that no worker holds, so a
//! worker that is throttled, late or killed costs only time.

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
    payloads::{Backlog, COUNTED},
    runtime::{Lease, RunOptions, RunReport, Selection, Work, concurrently::any_order},
    store::{StoreError, state::leases::LeaseKey},
    write::WriteTotals,
};

/// A backlog that takes longer than this meets the next tick.
const TICK: Duration = Duration::from_secs(60);
/// What one run is taken to clear of large payloads, which are too slow to time in a trial.
const LARGE_BYTES_PER_SECOND: f64 = 2e6;
const INVOCATIONS_AT_ONCE: usize = 4;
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

/// A worker's run.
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

/// Shares out the backlog if that is allowed and worth it, and returns when the shares are done.
pub async fn share_if_worthwhile(
    processor: &Processor<'_>,
    lease: &Lease<'_>,
    backlog: &Backlog,
) -> Work {
    let max_workers = processor.run.deployment.stores.environment.max_workers;
    let shares = max_workers.min(backlog.requests.try_into().unwrap_or(u32::MAX));
    // A table that has been idle saves up capacity, so a short trial can miss its limit.
    let was_throttled = lease.state().is_some_and(|notes| notes.throttled);
    // Snapshots go in order of arrival, so that each is held against the one before it.
    let may_share = processor.task.dataset.max_writes_per_second.is_none()
        && processor.task.dataset.snapshot.is_none();
    let is_allowed = shares > 1 && !was_throttled && may_share;
    let Some(function) = processor.run.deployment.worker_function.as_deref().filter(|_| is_allowed)
    else {
        return Work::Done;
    };
    let shared = async {
        if !needs_workers(processor, backlog).await? {
            return Ok(Work::Done);
        }
        // One leader at a time, so that workers never take the concurrency that `receive` needs.
        let Some(lease) = processor.task.leases().take(LeaseKey::Workers).await? else {
            return Ok(Work::Done);
        };
        Ok(lease.during(Box::pin(lead(processor, &lease, function, shares))).await)
    };
    shared.await.unwrap_or_else(|error| processor.task.reporter.failed(None, error))
}

/// Tells the next run whether the table held this one back, beyond the odd hot key.
pub fn note_throttling(processor: &Processor<'_>, lease: &Lease<'_>) {
    let WriteTotals { sent, throttled } = processor.writer.totals();
    if sent > 0 {
        lease.update_state(|notes| notes.throttled = throttled * 200 > sent);
    }
}

/// Whether the backlog is more than this run can clear, judged by timing its first payloads.
async fn needs_workers(processor: &Processor<'_>, backlog: &Backlog) -> Result<bool, StoreError> {
    let mut seconds = match backlog.requests {
        // Nobody knows how many more there are.
        COUNTED.. => f64::INFINITY,
        _ => backlog.bytes as f64 / LARGE_BYTES_PER_SECOND,
    };
    if backlog.requests > (processor.task.budget.concurrency * GROUP_REQUESTS) as u64 {
        let filter = PayloadFilter { selection: &Selection::default(), subset: Subset::Small };
        let mut groups = small::groups_of(processor.listing.first_page(filter).await?);
        groups.truncate(processor.task.budget.concurrency);
        let (began, tried) = (Instant::now(), groups.iter().map(Vec::len).sum::<usize>());
        // What the trial leaves is listed again afterwards.
        join_all(groups.iter().map(|group| small::process_group(processor, group))).await;
        seconds = seconds
            .max(began.elapsed().as_secs_f64() * backlog.requests as f64 / tried.max(1) as f64);
    }
    // More writers cannot help a table that is throttling already.
    let is_throttled = processor.writer.totals().throttled > 0;
    Ok(seconds > processor.task.control.deadline.time_to_write().min(TICK).as_secs_f64()
        && !is_throttled
        && !processor.task.control.is_over())
}

/// Invokes a worker for every share but the first, and then takes whichever no worker holds.
async fn lead(processor: &Processor<'_>, lease: &Lease<'_>, function: &str, shares: u32) -> Work {
    // A leader that made way and came back would repeat what its workers are doing.
    let _yield_deferral = processor.task.control.defer_yield();
    let until = processor.task.clock.millis()
        + processor.task.control.deadline.time_left().as_millis() as i64;
    let invocations = (1..shares).map(|share| {
        let dataset = processor.task.dataset.name.clone();
        invoke(
            processor,
            function,
            Assignment { v: WorkerEventVersion::default(), dataset, share, shares, until },
        )
    });
    let (_, own) = futures::join!(
        any_order(INVOCATIONS_AT_ONCE, invocations),
        take_share(processor, 0, shares)
    );
    let (mut work, mut left, mut revisited) =
        (own.work(), Vec::from_iter(1..shares), Instant::now());
    while !left.is_empty() && !processor.task.control.is_over() {
        // New requests arrive in finished shares too, and must not wait for the slowest.
        let revisits = revisited.elapsed() >= RELIST_EVERY;
        for share in 0..shares {
            if revisits || left.contains(&share) {
                let taken = take_share(processor, share, shares).await;
                work &= taken.work();
                left.retain(|other| *other != share || !matches!(taken, Share::Taken(_)));
            }
        }
        if revisits {
            revisited = Instant::now();
        }
        if !left.is_empty() {
            processor.task.control.until_over(sleep(POLL)).await;
        }
    }
    if !left.is_empty() {
        lease.keep_until(until);
    }
    work
}

async fn invoke(processor: &Processor<'_>, function: &str, assignment: Assignment) {
    match processor
        .run
        .deployment
        .stores
        .invoke(function, to_json(&WorkerEvent { forebay_worker: assignment }))
        .await
    {
        Ok(()) => processor.task.reporter.update(|report| report.workers_invoked += 1),
        // The leader takes the share itself, so no work is left because of this.
        Err(error) => processor.task.reporter.problem(None, error),
    }
}

/// What came of asking for a share.
#[derive(Clone, Copy)]
enum Share {
    Taken(Work),
    HeldByAnother,
    NoAnswer,
}

impl Share {
    fn work(self) -> Work {
        match self {
            Self::Taken(work) => work,
            Self::HeldByAnother => Work::Done,
            Self::NoAnswer => Work::Remains,
        }
    }
}

async fn take_share(processor: &Processor<'_>, share: u32, shares: u32) -> Share {
    let filter =
        PayloadFilter { selection: &Selection::default(), subset: Subset::Share { share, shares } };
    match processor
        .task
        .attempt(
            processor
                .task
                .leases()
                .take(LeaseKey::Share(processor.task.dataset.name.clone(), share)),
        )
        .await
    {
        Some(Some(lease)) => {
            Share::Taken(lease.during(queue::process_all(processor, filter)).await)
        }
        Some(None) => Share::HeldByAnother,
        None => Share::NoAnswer,
    }
}
