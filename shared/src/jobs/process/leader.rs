//! Scale-out, in which the scheduled run invokes workers for a backlog that it cannot clear by
//! itself.
//!
//! The work is divided into shares: many requests by their ids, or the segments of one large request
//! by their positions. Each share has a lease. The scheduled run is
//! the leader. It keeps the dataset's lease until every share is done, and takes over any share
//! that no worker holds, so a worker that is throttled, late or killed costs only time.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use forebay_format::{
    model::{ids::DatasetName, versions::WorkerEventVersion},
    value::json::to_json,
};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    listing::{RELIST_EVERY, Share},
    processor::Processor,
};
use crate::{
    payloads::Pending,
    runtime::{Lease, Work, concurrently::any_order},
    store::{StoreError, state::leases::LeaseKey},
    write::WriteTotals,
};

const INVOCATIONS_AT_ONCE: usize = 4;
/// The leader checks this often whether the workers have released their shares.
const POLL: Duration = Duration::from_millis(500);

/// The event that makes an invocation of `process` a worker.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    v: WorkerEventVersion,
    pub(super) dataset: DatasetName,
    pub(super) share: u32,
    pub(super) shares: u32,
    /// If the shares are those of one payload's segments, this is its key and its size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) payload: Option<(String, u64)>,
    /// The leader's deadline, in epoch milliseconds.
    pub(super) until: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkerEvent {
    forebay_worker: Assignment,
}

/// Does the work of one share.
pub type ShareWork<'a, 'f> = &'f (dyn Fn(Share) -> BoxFuture<'a, Work> + Sync);

/// Lets the task that holds `lease` have workers, if `is_safe`. A table that has been idle has burst
/// capacity, so a short sample can miss its limit. The previous run's throttling therefore counts too.
pub fn allow_if(processor: &Processor<'_>, lease: &Lease<'_>, is_safe: bool) {
    let was_throttled = lease.state().is_some_and(|state| state.throttled);
    processor.may_lead_workers.store(is_safe && !was_throttled, Relaxed);
}

/// Records for the next run whether the table throttled this run. Up to one write in 200 is
/// ignored, because a single hot key can cause that.
pub fn note_throttling(processor: &Processor<'_>, lease: &Lease<'_>) {
    let WriteTotals { sent, throttled } = processor.writer.totals();
    if sent > 0 {
        lease.update_state(|state| state.throttled = throttled * 200 > sent);
    }
}

/// The right to have workers. There is one leader at a time, so that workers never take the
/// concurrency that `receive` needs.
pub struct Workers<'a> {
    processor: &'a Processor<'a>,
    lease: Lease<'a>,
    function: &'a str,
    shares: u32,
}

impl<'a> Workers<'a> {
    /// Returns the function to invoke and the number of shares, if this many `pieces` of work may be
    /// shared.
    pub fn allowed(processor: &'a Processor<'a>, pieces: u64) -> Option<(&'a str, u32)> {
        let Processor { run, task, writer, .. } = processor;
        let max_workers = run.deployment.stores.environment.max_workers;
        let shares = max_workers.min(pieces.try_into().unwrap_or(u32::MAX));
        // More writers cannot help a table that is throttling already.
        let is_allowed = shares > 1
            && processor.may_lead_workers.load(Relaxed)
            && task.dataset.max_writes_per_second.is_none()
            && writer.totals().throttled == 0
            && !task.control.is_writing_over();
        run.deployment.worker_function.as_deref().filter(|_| is_allowed).zip(Some(shares))
    }

    /// Returns `None` if workers are not allowed, or another leader has them.
    pub async fn take(
        processor: &'a Processor<'a>,
        pieces: u64,
    ) -> Result<Option<Self>, StoreError> {
        let Some((function, shares)) = Self::allowed(processor, pieces) else { return Ok(None) };
        let lease = processor.task.leases().take(LeaseKey::Workers).await?;
        Ok(lease.map(|lease| Self { processor, lease, function, shares }))
    }

    /// Runs `preparing`, and then has every share done. With a `payload`, the shares are its segments.
    pub async fn lead(
        self,
        payload: Option<&Pending>,
        preparing: BoxFuture<'_, Result<(), StoreError>>,
        work_on: ShareWork<'_, '_>,
    ) -> Work {
        let leading = async {
            match preparing.await {
                Ok(()) => lead(&self, payload, work_on).await,
                Err(error) => self.processor.task.reporter.failed(None, error),
            }
        };
        self.lease.during(Box::pin(leading)).await
    }
}

/// Invokes a worker for every share but the first, and then takes whichever no worker holds.
async fn lead(
    workers: &Workers<'_>,
    payload: Option<&Pending>,
    work_on: ShareWork<'_, '_>,
) -> Work {
    let Workers { processor, function, shares, ref lease } = *workers;
    let task = processor.task;
    // A leader that yielded its slot and started again would repeat what its workers are doing.
    let _yield_deferral = task.control.defer_yield();
    let until = task.clock.millis() + task.control.deadline.time_left().as_millis() as i64;
    let invocations = (1..shares).map(|share| {
        let (v, dataset) = (WorkerEventVersion::default(), task.dataset.name.clone());
        let payload = payload.map(|pending| (pending.key.pending(), pending.size));
        invoke(processor, function, Assignment { v, dataset, share, shares, payload, until })
    });
    let take = |number| take_share(processor, Share { number, of: shares }, work_on);
    let (_, own) = futures::join!(any_order(INVOCATIONS_AT_ONCE, invocations), take(0));

    let mut work = own.work();
    let mut left = Vec::from_iter(1..shares);
    let mut revisited = Instant::now();
    while !left.is_empty() && !task.control.is_writing_over() {
        // New requests arrive in finished shares too, and must not wait for the slowest.
        let revisits = payload.is_none() && revisited.elapsed() >= RELIST_EVERY;
        for share in 0..shares {
            if revisits || left.contains(&share) {
                let taken = take(share).await;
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
pub enum ShareResult {
    Taken(Work),
    HeldByAnother,
    NoAnswer,
}

impl ShareResult {
    pub fn work(self) -> Work {
        match self {
            Self::Taken(work) => work,
            Self::HeldByAnother => Work::Done,
            Self::NoAnswer => Work::Remains,
        }
    }
}

pub async fn take_share(
    processor: &Processor<'_>,
    share: Share,
    work_on: ShareWork<'_, '_>,
) -> ShareResult {
    let task = processor.task;
    let key = LeaseKey::Share(task.dataset.name.clone(), share.number);
    match task.run_or_report(task.leases().take(key)).await {
        Some(Some(lease)) => ShareResult::Taken(lease.during(work_on(share)).await),
        Some(None) => ShareResult::HeldByAnother,
        None => ShareResult::NoAnswer,
    }
}
