//! Queues notifications, and decides when each is tried.
//!
//! A notification is queued after the commit that may have changed a request's status, and before
//! the payload or set-aside object that led to that commit is deleted. After a crash, a later run
//! finds that object and queues the notification again.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::model::ids::RequestRef;
use jiff::SignedDuration;

use super::Ledger;
use crate::{
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        StoreError,
        state::outbox::{Destination, OutboxQueue, QueuedNotifications},
    },
};

const REQUESTS_PER_ENTRY: usize = 25;
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(6);
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);
/// An entry is kept for this long after the notifier has given up on it.
pub const GIVEN_UP_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A waiting entry expires after this time. An entry gets that old only if no run reads its
/// destination any more, as when its sender has been removed from the settings.
const WAITING_KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Ledger<'_> {
    /// Queues a notification about each request for each of its destinations. A request without a
    /// destination costs no call.
    pub async fn enqueue_notifications(&self, requests: &[&RequestRef]) -> Result<(), StoreError> {
        let mut notified = BTreeSet::new();
        for name in BTreeSet::from_iter(requests.iter().map(|request| &request.sender)) {
            if self.senders.find(name).await?.is_some_and(|sender| sender.notify.is_some()) {
                notified.insert(name);
            }
        }
        let mut queued = BTreeMap::<_, Vec<_>>::new();
        for RequestRef { dataset, sender, id } in requests {
            let mut add = |destination| {
                queued.entry((destination, dataset)).or_default().push((*id, sender.clone()));
            };
            if notified.contains(sender) {
                add(Destination::Sender(sender.clone()));
            }
            if self.has_bus {
                add(Destination::Bus);
            }
        }

        let since = self.clock.millis();
        let mut puts = Vec::new();
        for ((destination, dataset), requests) in &queued {
            for requests in requests.chunks(REQUESTS_PER_ENTRY) {
                let dataset = (*dataset).clone();
                let requests = requests.to_vec();
                let queued =
                    QueuedNotifications { dataset, requests, since, tries: 0, problem: None };
                puts.push(async move {
                    self.put_entry(destination, OutboxQueue::Waiting, since, &queued).await?;
                    if let Some(notifier) = self.notifier {
                        notifier.wake(destination.clone());
                    }
                    Ok(())
                });
            }
        }
        in_order(STORE_CALLS, puts.into_iter()).await.into_iter().collect()
    }

    /// Queues unsent notifications again, and returns the queue that they went to. Without a
    /// `problem` they are due at once. With one, an attempt has failed, so they are postponed or
    /// given up.
    pub async fn enqueue_again(
        &self,
        destination: &Destination,
        mut queued: QueuedNotifications,
        problem: Option<String>,
    ) -> Result<OutboxQueue, StoreError> {
        let now = self.clock.millis();
        let (queue, at) = match problem {
            None => (OutboxQueue::Waiting, now),
            Some(_) => {
                queued.tries = queued.tries.saturating_add(1);
                queued.problem = problem;
                next_try(&queued, now)
                    .map_or((OutboxQueue::GivenUp, now), |due| (OutboxQueue::Waiting, due))
            }
        };
        self.put_entry(destination, queue, at, &queued).await.map(|()| queue)
    }

    async fn put_entry(
        &self,
        destination: &Destination,
        queue: OutboxQueue,
        at: i64,
        queued: &QueuedNotifications,
    ) -> Result<(), StoreError> {
        let kept = if queue == OutboxQueue::GivenUp { GIVEN_UP_KEPT } else { WAITING_KEPT };
        let position = (queue, at, self.clock.random());
        self.state.put_in_outbox(destination, position, queued, at / 1000 + kept.as_secs()).await?;
        self.mark_outbox(destination).await
    }

    /// Puts a destination in the outbox's index, for longer than any of its entries is kept.
    pub async fn mark_outbox(&self, destination: &Destination) -> Result<(), StoreError> {
        let expires_at = self.clock.now() + WAITING_KEPT + LONGEST_WAIT;
        self.state.mark_outbox(destination, self.clock.random(), expires_at.as_second()).await
    }
}

/// Returns the time of the next attempt in epoch milliseconds, or `None` to give up. The last
/// attempt is made when [`TRIED_FOR`] has passed.
fn next_try(queued: &QueuedNotifications, now: i64) -> Option<i64> {
    let last = queued.since.saturating_add(TRIED_FOR.as_millis() as i64);
    let wait = (FIRST_WAIT * (1 << (queued.tries - 1).min(16))).min(LONGEST_WAIT);
    (now < last).then(|| last.min(now + wait.as_millis() as i64))
}
