//! Scale-out: the minute run shares a backlog that it cannot clear alone with more invocations.
//!
//! Requests are dealt into shares by their ids, and each share has a lease. The leader keeps the
//! dataset's lease until every share is done, and takes over any share that no worker holds, so a
//! worker that is throttled, late or killed costs only time.

use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    backlog::{Backlog, COUNTED, Scope, Subset},
    queue::{self, RELIST},
    small::{self, GROUP_REQUESTS},
};
use crate::{
    deployment::{DatasetRun, Deployment},
    model::{ids::DatasetName, versions::WorkerEventVersion},
    run::{Budget, Lease, Run, RunReport, Selection, Work, concurrently::any_order},
    store::{StoreError, state::leases::LeaseKey},
    value::json::to_json,
    write::Totals,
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
struct Event {
    forebay_worker: Assignment,
}

/// A worker's run.
pub(crate) async fn work(
    deployment: &Deployment,
    assignment: &Assignment,
    time: Duration,
) -> RunReport {
    let Assignment { dataset, share, shares, until, .. } = assignment;
    let left = Duration::from_millis((until - deployment.clock.millis()).max(0).unsigned_abs());
    let Some(dataset) = deployment.settings.datasets.get(dataset) else {
        return RunReport::default();
    };
    let run =
        DatasetRun::new(deployment, dataset, Budget::among(1, Run::within(time.min(left)).begin()));
    let work =
        run.writer.if_allowed(async { take_share(&run, *share, *shares).await.work() }).await;
    [(dataset.name.to_string(), run.into_report(work))].into_iter().collect()
}

/// Shares out the backlog if that is allowed and worth it, and returns when the shares are done.
pub async fn share_if_worthwhile(
    run: &DatasetRun<'_>,
    lease: &Lease<'_>,
    backlog: &Backlog,
) -> Work {
    let max_workers = run.deployment.stores.environment.max_workers;
    let shares = max_workers.min(backlog.requests.try_into().unwrap_or(u32::MAX));
    // A table that has been idle saves up capacity, so a short trial can miss its limit.
    let was_throttled = lease.notes().is_some_and(|notes| notes.throttled);
    // Snapshots go in order of arrival, so that each is held against the one before it.
    let may_share = run.dataset.max_writes_per_second.is_none() && run.dataset.snapshot.is_none();
    let is_allowed = shares > 1 && !was_throttled && may_share;
    let Some(function) = run.deployment.worker_function.as_deref().filter(|_| is_allowed) else {
        return Work::Done;
    };
    let shared = async {
        if !needs_workers(run, backlog).await? {
            return Ok(Work::Done);
        }
        // One leader at a time, so that workers never take the concurrency that `receive` needs.
        let Some(lease) = run.leases.take(LeaseKey::Workers).await? else { return Ok(Work::Done) };
        Ok(lease.during(Box::pin(lead(run, &lease, function, shares))).await)
    };
    shared.await.unwrap_or_else(|error| run.reporter.failed(None, error))
}

/// Tells the next run whether the table held this one back, beyond the odd hot key.
pub fn note_throttling(run: &DatasetRun<'_>, lease: &Lease<'_>) {
    let Totals { sent, throttled } = run.writer.totals();
    if sent > 0 {
        lease.note(|notes| notes.throttled = throttled * 200 > sent);
    }
}

/// Whether the backlog is more than this run can clear, judged by timing its first payloads.
async fn needs_workers(run: &DatasetRun<'_>, backlog: &Backlog) -> Result<bool, StoreError> {
    let mut seconds = match backlog.requests {
        // Nobody knows how many more there are.
        COUNTED.. => f64::INFINITY,
        _ => backlog.bytes as f64 / LARGE_BYTES_PER_SECOND,
    };
    if backlog.requests > (run.jobs * GROUP_REQUESTS) as u64 {
        let scope = Scope { selection: &Selection::default(), subset: Subset::Small };
        let mut groups = small::groups_of(scope.first_page(run).await?);
        groups.truncate(run.jobs);
        let (began, tried) = (Instant::now(), groups.iter().map(Vec::len).sum::<usize>());
        // What the trial leaves is listed again afterwards.
        join_all(groups.iter().map(|group| small::process_group(run, group))).await;
        seconds = seconds
            .max(began.elapsed().as_secs_f64() * backlog.requests as f64 / tried.max(1) as f64);
    }
    // More writers cannot help a table that is throttling already.
    let is_throttled = run.writer.totals().throttled > 0;
    Ok(seconds > run.control.deadline.time_to_write().min(TICK).as_secs_f64()
        && !is_throttled
        && !run.control.is_over())
}

/// Invokes a worker for every share but the first, and then takes whichever no worker holds.
async fn lead(run: &DatasetRun<'_>, lease: &Lease<'_>, function: &str, shares: u32) -> Work {
    // A leader that made way and came back would repeat what its workers are doing.
    let _overtime = run.control.ask_for_overtime();
    let until = run.clock.millis() + run.control.deadline.time_left().as_millis() as i64;
    let invocations = (1..shares).map(|share| {
        let dataset = run.dataset.name.clone();
        invoke(
            run,
            function,
            Assignment { v: WorkerEventVersion::default(), dataset, share, shares, until },
        )
    });
    let (_, own) =
        futures::join!(any_order(INVOCATIONS_AT_ONCE, invocations), take_share(run, 0, shares));
    let (mut work, mut left, mut revisited) =
        (own.work(), Vec::from_iter(1..shares), Instant::now());
    while !left.is_empty() && !run.control.is_over() {
        // New requests arrive in finished shares too, and must not wait for the slowest.
        let revisits = revisited.elapsed() >= RELIST;
        for share in 0..shares {
            if revisits || left.contains(&share) {
                let taken = take_share(run, share, shares).await;
                work &= taken.work();
                left.retain(|other| *other != share || !matches!(taken, Share::Taken(_)));
            }
        }
        if revisits {
            revisited = Instant::now();
        }
        if !left.is_empty() {
            run.control.until_over(sleep(POLL)).await;
        }
    }
    if !left.is_empty() {
        lease.keep_until(until);
    }
    work
}

async fn invoke(run: &DatasetRun<'_>, function: &str, assignment: Assignment) {
    match run
        .deployment
        .stores
        .invoke(function, to_json(&Event { forebay_worker: assignment }))
        .await
    {
        Ok(()) => run.reporter.update(|report| report.workers_invoked += 1),
        // The leader takes the share itself, so no work is left because of this.
        Err(error) => run.reporter.problem(None, error),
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

async fn take_share(run: &DatasetRun<'_>, share: u32, shares: u32) -> Share {
    let scope = Scope { selection: &Selection::default(), subset: Subset::Share { share, shares } };
    match run.attempt(run.leases.take(LeaseKey::Share(run.dataset.name.clone(), share))).await {
        Some(Some(lease)) => Share::Taken(lease.during(queue::work_off(run, scope)).await),
        Some(None) => Share::HeldByAnother,
        None => Share::NoAnswer,
    }
}
