//! Finds a dataset's newest pending payloads, although S3 lists the oldest first.
//!
//! If one page does not reach the end, the search jumps halfway to the end in time. The number of
//! calls therefore grows with the logarithm of the backlog.

use std::{collections::BTreeMap, ops::Range};

use forebay_format::model::ids::{DatasetName, RequestId, SenderName};
use jiff::Timestamp;

use super::budget::Queries;
use crate::store::{
    StoreError,
    bucket::keys::{PayloadKey, pending_prefix},
};

const PAGE_OBJECTS: u16 = 1000;
/// After this many calls, the search ends as soon as it has reached any sender's payloads.
const ENOUGH_CALLS: usize = 12;

#[derive(Default)]
pub struct NewestPending {
    pub payloads: BTreeMap<RequestId, PayloadKey>,
    /// Every payload from this id on has been found. This is `None` if the whole range is covered.
    pub complete_from: Option<RequestId>,
    /// The budget allows only the oldest payloads to be listed, and there are more.
    pub lacks_some: bool,
}

/// A page that ended before it reached the payloads that had been found.
struct EarlierPage {
    from: RequestId,
    last: RequestId,
    keys: Vec<PayloadKey>,
}

/// Returns at least `wanted` of the newest payloads among `ids`, if that takes few calls.
pub async fn newest_pending(
    queries: Queries<'_>,
    dataset: &DatasetName,
    sender: Option<&SenderName>,
    ids: Range<RequestId>,
    wanted: usize,
) -> Result<NewestPending, StoreError> {
    let mut found = NewestPending::default();
    let mut earlier_pages = Vec::<EarlierPage>::new();
    let mut covered_from = ids.end;
    let mut from = ids.start;
    let mut has_reached_a_payload = false;
    for calls in 1.. {
        let listing = queries.bucket().list(pending_prefix(dataset)).after(Some(from));
        let page = listing.first(queries.budget.pending_objects.unwrap_or(PAGE_OBJECTS)).await?;
        let mut keys =
            Vec::from_iter(page.objects.iter().filter_map(|object| PayloadKey::parse(&object.key)));
        let last = keys.last().map(|key| key.request.id);
        let stopped_at = last
            .filter(|last| page.has_next && (from..covered_from).contains(last) && *last != from);
        keys.retain(|key| key.request.id < ids.end);
        if let Some(last) = stopped_at {
            if queries.budget.pending_objects.is_none() {
                earlier_pages.push(EarlierPage { from, last, keys });
                from = halfway(last, covered_from, queries.deployment.clock.now());
                continue;
            }
            found.lacks_some = true;
        }

        covered_from = from;
        while let Some(earlier) = earlier_pages.pop_if(|earlier| earlier.last >= covered_from) {
            keys.extend(earlier.keys);
            covered_from = earlier.from;
        }
        has_reached_a_payload |= !keys.is_empty();
        keys.retain(|key| sender.is_none_or(|sender| *sender == key.request.sender));
        found.payloads.extend(keys.into_iter().map(|key| (key.request.id, key)));
        let Some(earlier) = earlier_pages.last() else { break };
        if found.payloads.len() >= wanted || (calls >= ENOUGH_CALLS && has_reached_a_payload) {
            found.complete_from = Some(covered_from);
            break;
        }
        from = earlier.last;
    }
    Ok(found)
}

/// Returns an id from `low` on, at the time halfway to `high`, or to `now` if that is sooner.
fn halfway(low: RequestId, high: RequestId, now: Timestamp) -> RequestId {
    let start = low.received_at();
    let middle = start + high.received_at().min(now).duration_since(start) / 2;
    RequestId::before(middle).max(low)
}
