//! The notices that have not reached their destinations, for whoever is on call.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    deployment::Deployment,
    ledger::GIVEN_UP_KEPT,
    model::ids::{RequestId, SenderName},
    run::{
        Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::outbox::{Destination, Owed, Tray},
    },
    value::time::fixed_width,
};

/// A notice that has not been tried by then has missed several minute runs.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(5);
const ENTRIES_READ: u16 = 400;
const REQUESTS_NAMED: usize = 10;

/// One destination's notices that are overdue, or were given up in the last week.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Undelivered {
    /// Nothing for the event bus.
    pub sender: Option<SenderName>,
    /// Those that have failed, or have waited five minutes, and will be tried again.
    pub overdue: u64,
    pub given_up: u64,
    /// There are too many to count them all.
    pub has_more: bool,
    /// Since when the oldest has been owed.
    pub since: String,
    /// Why the newest that was tried has failed.
    pub problem: Option<String>,
    /// The oldest few.
    pub requests: Vec<RequestId>,
}

/// It makes two calls for each destination.
pub async fn undelivered(
    deployment: &Deployment,
    selection: &Selection,
) -> Result<Vec<Undelivered>, StoreError> {
    let all = deployment.destinations().map(|to| undelivered_to(deployment, to, selection));
    in_order(STORE_CALLS, all).await.into_iter().filter_map(Result::transpose).collect()
}

async fn undelivered_to(
    deployment: &Deployment,
    destination: Destination,
    selection: &Selection,
) -> Result<Option<Undelivered>, StoreError> {
    let ago = |time: SignedDuration| deployment.clock.millis() - time.as_millis() as i64;
    let read = async |tray, first| {
        let (state, times) = (deployment.stores.state(), [first, Timestamp::MAX.as_millisecond()]);
        let (entries, has_more) = state.outbox(&destination, tray, times, ENTRIES_READ).await?;
        let owed = entries.into_iter().filter_map(|entry| entry.owed);
        let selected = owed.filter(|owed| selection.has_dataset(owed.dataset.as_str()));
        Ok::<_, StoreError>((Vec::from_iter(selected), has_more))
    };
    let ((mut overdue, more_wait), (given_up, more_given_up)) =
        futures::try_join!(read(Tray::Waiting, 0), read(Tray::GivenUp, ago(GIVEN_UP_KEPT)))?;
    overdue.retain(|owed| owed.tries > 0 || owed.since < ago(OVERDUE_AFTER));
    let mut all = Vec::from_iter(overdue.iter().chain(&given_up));
    all.sort_by_key(|owed| owed.since);
    let count = |entries: &[Owed]| entries.iter().map(|owed| owed.requests.len() as u64).sum();
    let ids = all.iter().flat_map(|owed| &owed.requests).map(|(id, _)| *id);
    Ok(all.first().map(|oldest| Undelivered {
        sender: match &destination {
            Destination::Bus => None,
            Destination::Sender(name) => Some(name.clone()),
        },
        overdue: count(&overdue),
        given_up: count(&given_up),
        has_more: more_wait || more_given_up,
        since: fixed_width(Timestamp::from_millisecond(oldest.since).unwrap_or_default()),
        problem: all.iter().rev().find_map(|owed| owed.problem.clone()),
        requests: ids.take(REQUESTS_NAMED).collect(),
    }))
}
