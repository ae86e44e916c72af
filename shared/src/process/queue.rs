//! Works off a dataset's pending payloads. Small and large ones go side by side, so that a huge
//! payload never holds up the rest.

use std::{future::ready, time::Duration};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use tokio::time::sleep;

use super::{
    backlog::Scope,
    large::{self, Turn, TurnEnd},
    large_queue::LargeQueue,
    small,
};
use crate::{deployment::DatasetRun, run::Work};

/// How long a large payload is worked on while another waits.
const LARGE_TURN: Duration = Duration::from_secs(10);
/// How often new arrivals are looked for while large payloads keep the run alive.
pub const RELIST: Duration = Duration::from_secs(5);

pub async fn work_off(run: &DatasetRun<'_>, scope: Scope<'_>) -> Work {
    let large = LargeQueue::new(run.dataset.snapshot.is_some());
    let small = async {
        let mut work = work_off_small(run, scope, &large).await;
        while !large.is_empty() && is_due_for_relisting(run, &large).await {
            work &= work_off_small(run, scope, &large).await;
        }
        large.close();
        work & Work::done_if(large.is_empty())
    };
    // A survey makes way for nobody, so a second sender needs a worker of its own.
    let at_once = if large.keeps_order { 2 } else { run.jobs.div_ceil(2) };
    let workers: Vec<_> = (0..at_once).map(|_| work_off_large(run, &large)).collect();
    let (small, large) = futures::join!(small, join_all(workers));
    small & Work::from_iter(large)
}

/// Waits until it is. False if the queue empties, or the run is over, before that.
async fn is_due_for_relisting(run: &DatasetRun<'_>, large: &LargeQueue) -> bool {
    let waited = async {
        tokio::select! {
            biased;
            () = large.emptied() => false,
            () = sleep(RELIST) => true,
            () = super::stream::rung_again(run) => true,
        }
    };
    run.control.until_over(waited).await == Some(true)
}

/// One listing. Its small payloads are processed in groups, and its large ones are queued.
fn work_off_small<'a>(
    run: &'a DatasetRun<'a>,
    scope: Scope<'a>,
    large: &'a LargeQueue,
) -> BoxFuture<'a, Work> {
    let groups = scope.pages(run).map_ok(|page| {
        let (small, others): (Vec<_>, Vec<_>) =
            page.into_iter().partition(|pending| pending.looks_small() && !large.has_seen(pending));
        large.add(others);
        stream::iter(small::groups_of(small)).map(Ok)
    });
    // The first group that finds the run over is the last, and leaves its work undone.
    let in_time = groups.try_flatten().scan(false, |is_past_end, group| {
        ready((!std::mem::replace(is_past_end, run.control.is_over())).then_some(group))
    });
    // An error ends the listing, and the groups in flight still commit.
    let processed = in_time.map(move |group| async move {
        match group {
            Ok(group) => {
                let (work, not_small) = small::process_group(run, &group).await;
                large.add(not_small);
                (work, group.last().map(|last| last.key.request.id))
            }
            Err(error) => (run.reporter.failed(None, error), None),
        }
    });
    let processed = match large.keeps_order {
        true => processed.buffered(run.jobs).left_stream(),
        false => processed.buffer_unordered(run.jobs).right_stream(),
    };
    let work = processed.fold(Work::Done, |all, (work, last)| {
        large.release(last);
        ready(all & work)
    });
    work.inspect(|_| large.release(None)).boxed()
}

/// Gives the queued payloads a turn each, round and round.
async fn work_off_large(run: &DatasetRun<'_>, queue: &LargeQueue) -> Work {
    let mut work = Work::Done;
    while let Some(pending) = queue.next().await {
        if run.control.is_over() {
            return Work::Remains;
        }
        let length = LARGE_TURN.min(run.control.deadline.time_to_write() / 3);
        let turn = Turn { length, others_wait: &|| queue.has_one_ready() };
        match large::take_turn(run, &pending, turn).await {
            TurnEnd::Yielded => queue.end_turn(pending, true),
            TurnEnd::Left(left) => {
                work &= left;
                queue.end_turn(pending, false);
            }
        }
    }
    work
}
