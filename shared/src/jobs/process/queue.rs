//! Processes a dataset's pending payloads. Small and large payloads are processed side by side, so
//! that a huge payload never holds up the rest.

use std::{future::ready, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    large,
    large_queue::LargeQueue,
    listing::{PayloadFilter, RELIST_EVERY},
    processor::Processor,
    small,
};
use crate::{
    payloads::{Pending, SliceEnd, TimeSlice},
    runtime::{AfterTurn, Work},
};

/// A large payload keeps its slot for this long while another is waiting.
const LARGE_TIME_SLICE: Duration = Duration::from_secs(10);

pub async fn process_all(processor: &Processor<'_>, filter: PayloadFilter<'_>) -> Work {
    let large = LargeQueue::new(processor.task);
    let listings = async {
        let mut work = process_listing(processor, filter, &large).await;
        while !large.scheduler.is_idle() && wait_to_list_again(processor, &large).await {
            work &= process_listing(processor, filter, &large).await;
        }
        large.scheduler.close();
        work & Work::done_if(large.scheduler.is_idle())
    };
    let (small_work, large_work) = futures::join!(listings, process_large(processor, &large));
    small_work & large_work
}

/// Returns true when the next listing is due, and false if the large payloads are done or the run
/// is over before that.
async fn wait_to_list_again(processor: &Processor<'_>, large: &LargeQueue) -> bool {
    let waiting = async {
        tokio::select! {
            biased;
            () = large.scheduler.until_idle() => false,
            () = sleep(RELIST_EVERY) => true,
            () = processor.arrivals.next_arrival() => true,
        }
    };
    processor.task.control.until_writing_ends(waiting).await == Some(true)
}

/// Lists the pending payloads once. It processes the small ones in groups, and queues the large
/// ones.
fn process_listing<'a>(
    processor: &'a Processor<'a>,
    filter: PayloadFilter<'a>,
    large: &'a LargeQueue,
) -> BoxFuture<'a, Work> {
    let task = processor.task;
    let groups = processor.listing.pages(filter).map_ok(|page| {
        let (small, others): (Vec<_>, Vec<_>) =
            page.into_iter().partition(|pending| pending.looks_small() && !large.has_seen(pending));
        large.add(others);
        stream::iter(small::groups_of(small)).map(Ok)
    });
    // One group is let through after writing has ended. It writes nothing and returns
    // `Work::Remains`, so that the run does not look complete.
    let mut is_past_the_end = false;
    let groups = groups.try_flatten().take_while(move |_| {
        let is_taken = !is_past_the_end;
        is_past_the_end = task.control.is_writing_over();
        ready(is_taken)
    });
    // An error ends the listing, but the groups in flight still commit.
    let results = groups.map(move |group| async move {
        match group {
            Ok(group) => {
                let (work, not_small) = small::process_group(processor, &group).await;
                large.add(not_small);
                (work, group.last().map(|last| last.key.request.id))
            }
            Err(error) => (task.reporter.failed(None, error), None),
        }
    });
    let mut results = if large.keeps_arrival_order {
        results.buffered(task.budget.concurrency).boxed()
    } else {
        results.buffer_unordered(task.budget.concurrency).boxed()
    };
    let all = async move {
        let mut work = Work::Done;
        while let Some((of_group, last_request)) = results.next().await {
            large.schedule_up_to(last_request);
            work &= of_group;
        }
        large.schedule_all();
        work
    };
    all.boxed()
}

/// Gives each queued payload a time slice, again and again, until the queue is closed and empty.
async fn process_large(processor: &Processor<'_>, large: &LargeQueue) -> Work {
    let control = &processor.task.control;
    let work = &Mutex::new(Work::Done);
    let run_one = |pending: Pending| async move {
        let time_slice = TimeSlice {
            began: Instant::now(),
            length: LARGE_TIME_SLICE.min(control.deadline.time_to_write() / 3),
            is_slot_needed: &|| large.scheduler.waiting_for_a_slot() > 0,
        };
        let end = if control.is_writing_over() {
            // Going through thousands of waiting payloads would delay other datasets' commits.
            large.scheduler.clear();
            SliceEnd::Ended(Work::Remains)
        } else {
            large::run_time_slice(processor, &pending, time_slice).await
        };
        match end {
            SliceEnd::Yielded => AfterTurn::Requeue,
            SliceEnd::Ended(of_payload) => {
                *work.lock() &= of_payload;
                // This run is done with the payload.
                AfterTurn::LeaveQueue
            }
        }
    };
    large.scheduler.run(run_one).await;
    *work.lock()
}
