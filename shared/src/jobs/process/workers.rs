//! What a worker does, and when a backlog of many requests is shared with workers. `leader` has the
//! protocol.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time::Instant;

use super::{
    large,
    leader::{Assignment, Workers, take_share},
    listing::{PayloadFilter, Share, Subset},
    processor::Processor,
    queue,
    small::{self, GROUP_REQUESTS},
    small_queue::SmallQueue,
};
use crate::{
    deployment::{Deployment, Run},
    payloads::{Backlog, MAX_COUNTED_REQUESTS, Pending},
    runtime::{RunOptions, RunReport, Selection, TurnOrder, Work},
    store::{StoreError, bucket::keys::PayloadKey},
};

/// A backlog that takes longer than this is still there when the next scheduled run starts.
const SCHEDULE_INTERVAL: Duration = Duration::from_secs(60);
/// The rate at which one run is assumed to clear large payloads, which are too slow to time in a
/// sample.
const LARGE_BYTES_PER_SECOND: f64 = 2e6;

/// Processes one share of a dataset's backlog or of a payload, as a worker.
pub async fn work_on_share(
    deployment: &Deployment,
    assignment: &Assignment,
    time: Duration,
) -> RunReport {
    let Assignment { dataset, share, shares, until, payload, .. } = assignment;
    let share = Share { number: *share, of: *shares };
    let pending = payload
        .as_ref()
        .and_then(|(key, size)| Some(Pending { key: PayloadKey::parse(key)?, size: *size }));
    let left = Duration::from_millis((until - deployment.clock.millis()).max(0).unsigned_abs());
    let Some(dataset) = deployment.settings.datasets.get(dataset) else {
        return RunReport::default();
    };
    let options = RunOptions::within(time.min(left));
    let run = Run::begin(deployment, &options);
    let task = run.only_task(dataset);
    let processor = Processor::new(&run, &task);
    let work_on = |share| match &pending {
        Some(pending) => large::work_on_share(&processor, pending, share).boxed(),
        None => requests_in(&processor, share),
    };
    let work = async { take_share(&processor, share, &work_on).await.work() };
    let work = processor.writer.if_allowed(work).await;
    RunReport::from_iter([(dataset.name.to_string(), processor.writer.report(work))])
}

/// Shares the backlog's requests with workers if that is allowed and worthwhile, and returns when the
/// shares are done.
pub async fn share_if_worthwhile(processor: &Processor<'_>, backlog: &Backlog) -> Work {
    let task = processor.task;
    // Snapshots are processed in the order of their arrival, so that the guard compares each with
    // the one before it.
    if task.dataset.snapshot.is_some() || Workers::allowed(processor, backlog.requests).is_none() {
        return Work::Done;
    }
    let shared = async {
        if !needs_workers(processor, backlog).await? {
            return Ok(Work::Done);
        }
        let Some(workers) = Workers::take(processor, backlog.requests).await? else {
            return Ok(Work::Done);
        };
        let nothing = async { Ok(()) }.boxed();
        Ok(workers.lead(None, nothing, &|share| requests_in(processor, share)).await)
    };
    shared.await.unwrap_or_else(|error| task.reporter.failed(None, error))
}

fn requests_in<'a>(processor: &'a Processor<'a>, share: Share) -> BoxFuture<'a, Work> {
    let all = async move {
        let selection = &Selection::default();
        queue::process_all(processor, PayloadFilter { selection, subset: Subset::Share(share) })
            .await
    };
    all.boxed()
}

/// Returns whether the backlog is more than this run can clear, judging by its size and by the time
/// that its first payloads take.
async fn needs_workers(processor: &Processor<'_>, backlog: &Backlog) -> Result<bool, StoreError> {
    let task = processor.task;
    let max_workers = processor.run.deployment.stores.environment.max_workers;
    let mut seconds = match backlog.requests {
        // The count stopped at its limit, so the backlog may be of any size.
        MAX_COUNTED_REQUESTS.. => f64::INFINITY,
        // One payload would outlast the other shares, so it is better shared by its segments.
        _ if backlog.largest_bytes * u64::from(max_workers) > backlog.bytes => 0.0,
        _ => backlog.bytes as f64 / LARGE_BYTES_PER_SECOND,
    };
    if backlog.requests > (task.budget.concurrency * GROUP_REQUESTS) as u64 {
        let filter = PayloadFilter { selection: &Selection::default(), subset: Subset::Small };
        let page = processor.listing.first_page(filter).await?;
        let (mut page, _) = processor.senders.admit(&processor.writer, page).await;
        // Workers cannot speed up a sender that has a cap.
        page.retain(|pending| {
            processor.writer.turns.of(&pending.key.request.sender).rate().is_none()
        });
        let mut queue = SmallQueue::new(task.budget.concurrency, TurnOrder::default());
        queue.add(page, |_| Arc::default());
        let groups =
            std::iter::from_fn(|| queue.next_group(f64::MAX)).take(task.budget.concurrency);
        let groups = Vec::from_iter(groups.map(|group| group.payloads));
        let sampled: usize = groups.iter().map(Vec::len).sum();
        let began = Instant::now();
        // Any payload that this sample leaves unfinished is listed again afterwards.
        join_all(groups.iter().map(|group| small::process_group(processor, group))).await;
        let elapsed = began.elapsed().as_secs_f64();
        seconds = seconds.max(elapsed * backlog.requests as f64 / sampled.max(1) as f64);
    }

    let available = task.control.deadline.time_to_write().min(SCHEDULE_INTERVAL);
    Ok(seconds > available.as_secs_f64())
}
