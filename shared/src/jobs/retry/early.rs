//! Tries a chunk's failed rows at the ages that `retry_after` lists, before the daily retry.
//!
//! A timer names the chunk. After each try, the timer for the next age is stored before the current
//! one is deleted. If a timer is lost, the rows only wait for the daily retry.

use forebay_format::model::ids::RequestId;
use futures::{FutureExt, future::BoxFuture};

use super::pass::RETRY_WINDOW;
use crate::{
    deployment::Run,
    jobs::set_aside::{ScanAction, SetAsideScan},
    runtime::{
        DatasetReport, DatasetTask, TimerQueue, Work,
        isolation::{self, IsolatedJob, Queueing},
    },
    store::{
        StoreError,
        bucket::{
            keys::{ChunkKey, SetAside},
            listing::ListedObject,
            timers::{Timer, TimerJob},
        },
        state::leases::LeaseKey,
    },
};

/// Sets a timer for the first of the dataset's ages that is still to come, if there is one. Both
/// times are in epoch milliseconds.
pub async fn set_early_retry(
    task: &DatasetTask<'_>,
    chunk: &ChunkKey,
    failed_at: i64,
    now: i64,
) -> Result<(), StoreError> {
    let ages = task.dataset.retry_after.iter();
    let mut times = ages.map(|age| failed_at.saturating_add(age.as_millis() as i64));
    let Some(due) = times.find(|due| *due > now) else { return Ok(()) };
    let job = TimerJob::EarlyRetry { chunk: chunk.clone(), failed_at };
    TimerQueue::set(task, due, job, String::new()).await
}

/// Fires the dataset's early retries that are due, unless another run is doing so.
pub async fn run_early_retries(
    run: &Run<'_>,
    task: &DatasetTask<'_>,
    timers: TimerQueue<'_>,
) -> DatasetReport {
    let writer = run.writer(task);
    writer.limit_window(RETRY_WINDOW);
    let ledger = run.ledger();
    let scan = SetAsideScan::new(&writer, &ledger, run.options, ScanAction::EarlyRetry);
    let job = EarlyRetries { scan, timers };
    let under_lease = async {
        let key = LeaseKey::EarlyRetry(task.dataset.name.clone());
        let Some(lease) = task.leases().take(key).await? else { return Ok(Work::Done) };
        Ok(lease.during(isolation::run_with_isolation(task, &lease, &job)).await)
    };
    writer.report(writer.if_allowed(task.finish(under_lease)).await)
}

struct EarlyRetries<'a> {
    scan: SetAsideScan<'a>,
    timers: TimerQueue<'a>,
}

impl EarlyRetries<'_> {
    async fn fire(&self, timer: Timer) -> Result<Work, StoreError> {
        let TimerJob::EarlyRetry { chunk, failed_at } = timer.job else { return Ok(Work::Done) };
        let task = self.scan.task;
        // A row that any run has tried since the timer was due has already had this try.
        let scan = SetAsideScan { started: timer.due, ..self.scan };
        if scan.under(SetAside::Failed.stem(&chunk), &[]).await == Work::Remains {
            return Ok(Work::Remains);
        }
        let objects = task.state.chunk(&chunk).await?.objects;
        if objects.iter().any(|pointer| pointer.key.kind == SetAside::Failed) {
            set_early_retry(task, &chunk, failed_at, self.timers.now).await?;
        }
        Ok(Work::Done)
    }
}

impl IsolatedJob for EarlyRetries<'_> {
    const OBJECT: &'static str = "early retry";

    fn prefix(&self) -> String {
        self.timers.prefix()
    }

    fn queueing_of(&self, object: &ListedObject) -> Option<Queueing> {
        self.timers.due(object).map(|_| Queueing::InOrder)
    }

    fn request_of(key: &str) -> Option<RequestId> {
        match Timer::parse(key)?.job {
            TimerJob::EarlyRetry { chunk, .. } => Some(chunk.request.id),
            TimerJob::RetryPass | TimerJob::Recheck { .. } => None,
        }
    }

    fn process_all_except<'s>(&'s self, poison_objects: &'s [String]) -> BoxFuture<'s, Work> {
        let task = self.scan.task;
        let firing =
            self.timers.fire_due(poison_objects, task.budget.concurrency, |timer| self.fire(timer));
        task.finish(firing).boxed()
    }

    fn process_only<'s>(&'s self, key: &'s str, _: u64) -> BoxFuture<'s, Work> {
        let timers = Vec::from_iter(Timer::parse(key));
        let firing = async move { self.timers.fire(timers, 1, &|timer| self.fire(timer)).await };
        self.scan.task.finish(firing).boxed()
    }
}
