//! Which notices are owed, and when each is tried.
//!
//! A notice is owed after the commit that may have changed a request's status, and before the payload
//! or set-aside object that led to that commit is deleted. After a kill, that object brings a run back
//! to owe it again.

use std::collections::BTreeMap;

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

const REQUESTS_AN_ENTRY: usize = 25;
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(6);
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);
pub const GIVEN_UP_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Only what no run looks at any more lies this long, as when a sender has left the settings.
const UNTOUCHED_KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Ledger<'_> {
    /// It makes no call for requests of which nobody is told.
    pub async fn enqueue_notifications(&self, requests: &[&RequestRef]) -> Result<(), StoreError> {
        let mut queued = BTreeMap::<_, Vec<_>>::new();
        for RequestRef { dataset, sender, id } in requests {
            let is_told =
                self.settings.sender(sender).is_some_and(|sender| sender.notify.is_some());
            let own = is_told.then(|| Destination::Sender(sender.clone()));
            for destination in own.into_iter().chain(self.has_bus.then_some(Destination::Bus)) {
                queued.entry((destination, dataset)).or_default().push((*id, sender.clone()));
            }
        }
        let (since, mut puts) = (self.clock.millis(), Vec::new());
        for ((destination, dataset), requests) in &queued {
            for requests in requests.chunks(REQUESTS_AN_ENTRY) {
                let (dataset, requests) = ((*dataset).clone(), requests.to_vec());
                let queued =
                    QueuedNotifications { dataset, requests, since, tries: 0, problem: None };
                puts.push(async move {
                    self.file(destination, OutboxQueue::Waiting, since, &queued).await?;
                    if let Some(notifier) = self.notifier {
                        notifier.wake(destination.clone());
                    }
                    Ok(())
                });
            }
        }
        in_order(STORE_CALLS, puts.into_iter()).await.into_iter().collect()
    }

    /// Puts back what has not been sent: as it is, or with the `problem` of a try that has failed.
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
                (queued.tries, queued.problem) = (queued.tries.saturating_add(1), problem);
                next_try(&queued, now)
                    .map_or((OutboxQueue::GivenUp, now), |due| (OutboxQueue::Waiting, due))
            }
        };
        self.file(destination, queue, at, &queued).await.map(|()| queue)
    }

    async fn file(
        &self,
        destination: &Destination,
        queue: OutboxQueue,
        at: i64,
        queued: &QueuedNotifications,
    ) -> Result<(), StoreError> {
        let kept = if queue == OutboxQueue::GivenUp { GIVEN_UP_KEPT } else { UNTOUCHED_KEPT };
        let place = (queue, at, self.clock.random());
        self.state.put_in_outbox(destination, place, queued, at / 1000 + kept.as_secs()).await
    }
}

/// In epoch milliseconds. The last comes when the three days are over.
fn next_try(queued: &QueuedNotifications, now: i64) -> Option<i64> {
    let last = queued.since.saturating_add(TRIED_FOR.as_millis() as i64);
    let wait = (FIRST_WAIT * (1 << (queued.tries - 1).min(16))).min(LONGEST_WAIT);
    (now < last).then(|| last.min(now + wait.as_millis() as i64))
}
