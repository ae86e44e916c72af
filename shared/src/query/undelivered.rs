//! Finds the notifications that have not reached their destinations, for whoever is on call.

use forebay_format::{
    model::ids::{RequestId, SenderName},
    value::time::fixed_width,
};
use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::budget::{Queries, QueryFuture};
use crate::{
    deployment::Deployment,
    ledger::GIVEN_UP_KEPT,
    runtime::{
        Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::outbox::{Destination, OutboxQueue, QueuedNotifications},
    },
};

/// A notification that has not been tried after this long has missed several scheduled runs.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(5);
const ENTRIES_READ: u16 = 400;
const REQUESTS_NAMED: usize = 10;

/// One destination's notifications that are overdue, or were given up in the last week.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undelivered {
    /// This is `None` if the destination is the event bus.
    pub sender: Option<SenderName>,
    /// The number of notifications that have failed or have waited five minutes, and that will
    /// still be tried.
    pub overdue: u64,
    pub given_up: u64,
    /// The outbox has more entries than were read, so the counts may be too low.
    pub has_more: bool,
    /// The time at which the oldest notification was queued.
    pub since: String,
    /// The reason for the failure of the newest notification that has been tried.
    pub problem: Option<String>,
    /// The requests of the oldest few notifications.
    pub requests: Vec<RequestId>,
}

impl<'a> Queries<'a> {
    /// Returns the notifications that are overdue, or were given up in the last week. This makes one
    /// call, and two more for each destination that has entries in the outbox.
    pub fn undelivered(self, selection: &'a Selection) -> QueryFuture<'a, Vec<Undelivered>> {
        let deployment = self.deployment;
        let reading = async move {
            let index = self.state().outbox_index().await?;
            let mut destinations = deployment.destinations_with(&index).await;
            destinations
                .retain(|destination| !index.is_complete() || index.mark_of(destination).is_some());
            let all = Vec::from_iter(
                destinations.into_iter().map(|to| undelivered_to(deployment, to, selection)),
            );
            in_order(STORE_CALLS, all.into_iter())
                .await
                .into_iter()
                .filter_map(Result::transpose)
                .collect()
        };
        reading.boxed()
    }
}

async fn undelivered_to(
    deployment: &Deployment,
    destination: Destination,
    selection: &Selection,
) -> Result<Option<Undelivered>, StoreError> {
    let ago = |time: SignedDuration| deployment.clock.millis() - time.as_millis() as i64;
    let read = async |queue, first| {
        let state = deployment.stores.state();
        let times = [first, Timestamp::MAX.as_millisecond()];
        let (entries, has_more) = state.outbox(&destination, queue, times, ENTRIES_READ).await?;
        let queued = entries.into_iter().filter_map(|entry| entry.queued);
        let selected = queued.filter(|queued| selection.has_dataset(queued.dataset.as_str()));
        Ok::<_, StoreError>((Vec::from_iter(selected), has_more))
    };
    let ((mut overdue, more_wait), (given_up, more_given_up)) = futures::try_join!(
        read(OutboxQueue::Waiting, 0),
        read(OutboxQueue::GivenUp, ago(GIVEN_UP_KEPT))
    )?;
    overdue.retain(|queued| queued.tries > 0 || queued.since < ago(OVERDUE_AFTER));

    let mut all = Vec::from_iter(overdue.iter().chain(&given_up));
    all.sort_by_key(|queued| queued.since);
    let count = |entries: &[QueuedNotifications]| {
        entries.iter().map(|queued| queued.requests.len() as u64).sum()
    };
    let ids = all.iter().flat_map(|queued| &queued.requests).map(|(id, _)| *id);
    Ok(all.first().map(|oldest| Undelivered {
        sender: match &destination {
            Destination::Bus => None,
            Destination::Sender(name) => Some(name.clone()),
        },
        overdue: count(&overdue),
        given_up: count(&given_up),
        has_more: more_wait || more_given_up,
        since: fixed_width(Timestamp::from_millisecond(oldest.since).unwrap_or_default()),
        problem: all.iter().rev().find_map(|queued| queued.problem.clone()),
        requests: ids.take(REQUESTS_NAMED).collect(),
    }))
}
