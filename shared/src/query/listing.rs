//! One sender's requests in one dataset, a page at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use futures::TryStreamExt;
use jiff::Timestamp;

use super::{PAGE_SCAN, ReplySize, receipts::listed_receipt};
use crate::{
    deployment::Deployment,
    model::{
        ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
        receipt::{Receipt, Status},
    },
    store::{
        StoreError,
        bucket::keys::{PayloadKey, pending_prefix},
        state::chunk::Chunk,
    },
};

/// Which of a sender's requests to list.
#[derive(Clone, Copy)]
pub struct Filter {
    pub since: Option<Timestamp>,
    /// The cursor: only requests older than this.
    pub before: Option<RequestId>,
    pub status: Option<Status>,
    pub limit: u16,
    /// A sender has sent none of them.
    pub with_replays: bool,
}

/// Receipts, newest first, and the cursor of the next page.
type Page = (Vec<Receipt>, Option<RequestId>);

impl Filter {
    fn ids(&self) -> Range<RequestId> {
        RequestId::before(self.since.unwrap_or_default())
            ..self.before.unwrap_or(RequestId::before(Timestamp::MAX))
    }

    /// The requests that a page looks at: also the cursor's own, and one more to show whether a
    /// next page exists.
    fn scan(&self) -> u16 {
        2 + if self.status.is_some() { PAGE_SCAN } else { self.limit }
    }

    pub(super) fn has(&self, status: Status) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
    }
}

pub async fn list(
    deployment: &Deployment,
    dataset: &DatasetName,
    sender: &SenderName,
    filter: Filter,
) -> Result<Page, StoreError> {
    // The bucket comes first, so that a request that is processed meanwhile is in the table.
    let pending =
        newest_pending(deployment, dataset, Some(sender), filter, filter.scan().into()).await?;
    list_with(deployment, dataset, sender, filter, pending.into_keys().collect()).await
}

/// A page of the requests in the state table, with those that are known to be `pending` among them.
pub(super) async fn list_with(
    deployment: &Deployment,
    dataset: &DatasetName,
    sender: &SenderName,
    filter: Filter,
    pending: BTreeSet<RequestId>,
) -> Result<Page, StoreError> {
    let ids = filter.ids();
    if ids.is_empty() {
        return Ok((Vec::new(), None));
    }
    let mut found: BTreeMap<_, _> =
        pending.into_iter().map(|id| (id, Ok(Chunk::default()))).collect();
    found.extend(
        deployment
            .stores
            .state()
            .heads((dataset, sender), ids.start..=ids.end, filter.scan())
            .await?,
    );
    found.remove(&ids.end);

    let (mut receipts, mut previous, mut size) = (Vec::new(), None, ReplySize::default());
    for (scanned, (id, head)) in (2..).zip(found.into_iter().rev()) {
        if receipts.len() == usize::from(filter.limit) || scanned == filter.scan() {
            return Ok((receipts, previous));
        }
        let request = RequestRef { dataset: dataset.clone(), sender: sender.clone(), id };
        match listed_receipt(deployment, &request, head)
            .await?
            .filter(|it| filter.has(it.status) && (filter.with_replays || it.replay_of.is_none()))
        {
            Some(receipt) if !size.takes(&receipt) => return Ok((receipts, previous)),
            receipt => receipts.extend(receipt),
        }
        previous = Some(id);
    }
    Ok((receipts, None))
}

/// The `count` newest requests with a payload under `pending/`, of one sender or of all.
pub(super) async fn newest_pending(
    deployment: &Deployment,
    dataset: &DatasetName,
    sender: Option<&SenderName>,
    filter: Filter,
    count: usize,
) -> Result<BTreeMap<RequestId, PayloadKey>, StoreError> {
    let (ids, mut found) = (filter.ids(), BTreeMap::new());
    if ids.is_empty() || !filter.has(Status::Pending) {
        return Ok(found);
    }
    let mut pages =
        deployment.stores.bucket().list(pending_prefix(dataset)).after(Some(ids.start)).pages();
    while let Some(page) = pages.try_next().await? {
        for key in page.objects.iter().filter_map(|object| PayloadKey::parse(&object.key)) {
            let (request, is_shown) =
                (&key.request, filter.with_replays || key.copy_id != CopyId::REPLAY);
            if request.id >= ids.end {
                return Ok(found);
            }
            if is_shown && sender.is_none_or(|sender| *sender == request.sender) {
                found.insert(request.id, key);
            }
            if found.len() > count {
                found.pop_first();
            }
        }
    }
    Ok(found)
}
