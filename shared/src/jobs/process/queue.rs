//! Processes a dataset's pending payloads. Small and large payloads are processed side by side, and
//! senders take turns with both, so that neither a huge payload nor a flood holds up the rest.

use std::{future::pending, time::Duration};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{BoxStream, FuturesUnordered},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{
    large,
    large_queue::LargeQueue,
    listing::{PayloadFilter, RELIST_EVERY},
    processor::Processor,
    small,
    small_queue::{Group, SmallQueue},
};
use crate::{
    payloads::{Pending, SliceEnd, TimeSlice},
    runtime::{AfterTurn, TurnOrder, Work, lease_state::TurnsReached},
    store::StoreError,
};

/// A large payload keeps its slot for this long while another is waiting.
const LARGE_TIME_SLICE: Duration = Duration::from_secs(10);
/// A long listing is repeated after a second for each of its pages, and at the latest after this time.
const LONGEST_BETWEEN_LISTINGS: Duration = Duration::from_secs(30);

/// The payloads on one page that may be processed, and whether work was left out of it.
type Page = Result<(Vec<Pending>, Work), StoreError>;

pub async fn process_all(processor: &Processor<'_>, filter: PayloadFilter<'_>) -> Work {
    let reached = processor.turns_reached.lock().clone();
    let large = LargeQueue::new(processor.task, TurnOrder::starting_after(reached.large));
    let slots = processor.task.budget.concurrency;
    let mut small = SmallQueue::new(slots, TurnOrder::starting_after(reached.small));
    let listings = async {
        let work = list_and_process_small(processor, filter, &mut small, &large).await;
        large.scheduler.close();
        work & Work::done_if(large.scheduler.is_idle())
    };
    let (small_work, large_work) = futures::join!(listings, process_large(processor, &large));
    *processor.turns_reached.lock() =
        TurnsReached { small: small.order.reached(), large: large.scheduler.turns_reached() };
    small_work & large_work
}

/// Processes the small payloads in groups, and queues the large ones. For as long as either kind is at
/// work, it lists again from time to time, to find other senders' new payloads.
fn list_and_process_small<'a>(
    processor: &'a Processor<'a>,
    filter: PayloadFilter<'a>,
    small: &'a mut SmallQueue,
    large: &'a LargeQueue,
) -> BoxFuture<'a, Work> {
    let Processor { task, writer, .. } = processor;
    let all = async move {
        let mut work = Work::Done;
        let mut listing = Listing::begin(processor, filter);
        let mut groups = FuturesUnordered::new();
        while !task.control.is_writing_over() {
            while let Some(group) = small.next_group(writer.rate()) {
                groups.push(process_group(processor, group));
            }
            let is_idle = small.is_idle();
            let lacks_payloads = listing.has_ended_well() && small.needs_listing();
            if listing.pages.is_none() && is_idle && !lacks_payloads && large.scheduler.is_idle() {
                return work;
            }

            let is_listing = listing.pages.is_some();
            let next_listing = next_listing(processor, listing.due, is_idle);
            let event = async {
                tokio::select! {
                    biased;
                    Some(done) = groups.next() => Event::GroupDone(done),
                    page = listing.next_page(), if is_listing => Event::Page(page),
                    () = async {}, if lacks_payloads => Event::ListingDue,
                    () = large.scheduler.until_idle(), if is_idle && !is_listing => Event::LargeDone,
                    () = next_listing, if !is_listing => Event::ListingDue,
                }
            };
            match task.control.until_writing_ends(event).await {
                Some(Event::GroupDone((payloads, of_group, not_small))) => {
                    work &= of_group;
                    small.finish(&payloads, of_group);
                    large.add(not_small, small);
                }
                Some(Event::Page(Some(Ok((payloads, of_page))))) => {
                    work &= of_page;
                    let is_small =
                        |pending: &Pending| pending.looks_small() && !large.has_seen(pending);
                    let (own, others) = payloads.into_iter().partition(is_small);
                    small.add(own, |sender| writer.turns.of(sender));
                    large.add(others, small);
                }
                Some(Event::Page(Some(Err(error)))) => work &= task.reporter.failed(None, error),
                Some(Event::Page(None)) => {
                    small.end_listing();
                    large.add(Vec::new(), small);
                }
                Some(Event::ListingDue) => {
                    small.begin_listing();
                    listing = Listing::begin(processor, filter);
                }
                Some(Event::LargeDone) | None => {}
            }
        }

        // A listing that is no longer polled could keep a lock on the senders, which the groups need.
        let has_listed_all = listing.has_ended_well();
        drop(listing);

        // The groups in flight still commit.
        while let Some((payloads, of_group, not_small)) = groups.next().await {
            small.finish(&payloads, of_group);
            work &= of_group & Work::done_if(not_small.is_empty());
        }
        work & Work::done_if(has_listed_all && small.is_idle() && !small.needs_listing())
    };
    all.boxed()
}

/// A group's payloads, the result of the work on them, and those that have turned out to be large.
type GroupResult = (Vec<Pending>, Work, Vec<Pending>);

enum Event {
    GroupDone(GroupResult),
    Page(Option<Page>),
    ListingDue,
    LargeDone,
}

async fn process_group(processor: &Processor<'_>, Group { payloads, turn }: Group) -> GroupResult {
    let (work, not_small) = turn.during(small::process_group(processor, &payloads).boxed()).await;
    (payloads, work, not_small)
}

/// While small payloads are waiting, a listing for each arrival would only find the same ones again.
async fn next_listing(processor: &Processor<'_>, due: Instant, is_idle: bool) {
    tokio::select! {
        biased;
        () = sleep_until(due) => {}
        () = processor.arrivals.next_arrival(), if is_idle => {}
    }
}

/// One pass over the dataset's pending payloads.
struct Listing<'a> {
    /// This is `None` once the listing has ended.
    pages: Option<BoxStream<'a, Page>>,
    pages_read: u64,
    has_failed: bool,
    /// The time of the next listing.
    due: Instant,
}

impl<'a> Listing<'a> {
    fn begin(processor: &'a Processor<'a>, filter: PayloadFilter<'a>) -> Self {
        let admit = |page| processor.senders.admit(&processor.writer, page).map(Ok);
        let pages = Some(processor.listing.pages(filter).and_then(admit).boxed());
        Self { pages, pages_read: 0, has_failed: false, due: Instant::now() }
    }

    async fn next_page(&mut self) -> Option<Page> {
        let Some(pages) = &mut self.pages else { return pending().await };
        let page = pages.next().await;
        self.pages_read += 1;
        self.has_failed = matches!(page, Some(Err(_)));
        if page.is_none() || self.has_failed {
            self.pages = None;
            let wait = Duration::from_secs(self.pages_read);
            self.due = Instant::now() + wait.clamp(RELIST_EVERY, LONGEST_BETWEEN_LISTINGS);
        }
        page
    }

    fn has_ended_well(&self) -> bool {
        self.pages.is_none() && !self.has_failed
    }
}

/// Gives each queued payload a time slice, again and again, until the queue is closed and empty.
async fn process_large(processor: &Processor<'_>, large: &LargeQueue) -> Work {
    let control = &processor.task.control;
    let work = &Mutex::new(Work::Done);
    let run_one = |pending: Pending| async move {
        let turn = processor.writer.turns.of(&pending.key.request.sender);
        let is_paused = || turn.is_paused();
        let time_slice = TimeSlice {
            began: Instant::now(),
            length: LARGE_TIME_SLICE.min(control.deadline.time_to_write() / 3),
            is_slot_needed: &|| is_paused() || large.scheduler.waiting_for_a_slot() > 0,
        };
        let end = if control.is_writing_over() {
            // Going through thousands of waiting payloads would delay other datasets' commits.
            large.scheduler.clear();
            SliceEnd::Ended(Work::Remains)
        } else if is_paused() {
            SliceEnd::Ended(Work::Done)
        } else {
            turn.clone().during(large::run_time_slice(processor, &pending, time_slice)).await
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
