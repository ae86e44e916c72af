//! Reads receipts and lists of requests.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Forebay, Selection};
use crate::{
    DatasetName, PayloadError, Receipt, RequestId, RowCounts, SenderName, Status,
    ids::RequestRef,
    receipt::RowState,
    store::{
        StoreError,
        chunk::{Chunk, chunks_of},
        keys::{ChunkKey, PayloadKey, pending_prefix},
    },
    value::time::fixed_width,
};

/// A page ends early rather than read more than this many chunks, or requests.
pub(super) const PAGE_SCAN: u16 = 1000;

/// Which of a sender's requests to list.
#[derive(Clone, Copy)]
pub struct Listing {
    pub since: Option<Timestamp>,
    /// The cursor: only requests older than this.
    pub before: Option<RequestId>,
    pub status: Option<Status>,
    pub limit: u16,
}

impl Forebay {
    /// Finds a request's receipt, whichever sender it is from.
    pub async fn find(&self, id: RequestId) -> Result<Option<Receipt>, StoreError> {
        for dataset in self.settings.dataset_names() {
            for sender in self.senders() {
                if let Some(receipt) =
                    self.receipt(&RequestRef { dataset: dataset.clone(), sender, id }).await?
                {
                    return Ok(Some(receipt));
                }
            }
        }
        Ok(None)
    }

    /// The newest `limit` selected requests of all senders, newest first.
    pub async fn requests(
        &self,
        selection: &Selection,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<Receipt>, StoreError> {
        let mut all = Vec::new();
        if selection.request.is_some() || selection.code.is_some() {
            for id in self.named_by(selection).await?.into_iter().rev() {
                let is_wanted = |receipt: &Receipt| {
                    status.is_none_or(|status| status == receipt.status)
                        && selection.has_dataset(receipt.dataset.as_str())
                };
                all.extend(self.find(id).await?.filter(is_wanted));
                if all.len() == limit {
                    break;
                }
            }
            return Ok(all);
        }
        for dataset in
            self.settings.dataset_names().filter(|name| selection.has_dataset(name.as_str()))
        {
            for sender in self.senders() {
                let mut listing = Listing {
                    since: selection.since,
                    before: None,
                    status,
                    limit: limit.min(PAGE_SCAN.into()) as u16,
                };
                let enough = all.len() + limit;
                while all.len() < enough {
                    let (receipts, next) = self.list(dataset, &sender, listing).await?;
                    all.extend(receipts);
                    listing.before = next;
                    if next.is_none() {
                        break;
                    }
                }
            }
        }
        all.sort_by_key(|receipt| std::cmp::Reverse(receipt.request_id));
        all.truncate(limit);
        Ok(all)
    }

    fn senders(&self) -> impl Iterator<Item = SenderName> {
        self.settings
            .senders
            .iter()
            .map(|sender| sender.name.clone())
            .chain([SenderName::default_sender(), SenderName::anonymous()])
    }

    pub(crate) async fn receipt(
        &self,
        request: &RequestRef,
    ) -> Result<Option<Receipt>, StoreError> {
        match self.head(request).await? {
            Some(head) => self.receipt_from(request, &head).await.map(Some),
            None => Ok(None),
        }
    }

    /// A known request's first chunk, which is the default one while it is pending.
    pub(super) async fn head(&self, request: &RequestRef) -> Result<Option<Chunk>, StoreError> {
        let key = ChunkKey::head(request);
        let mut head = self.stores.state().chunk(&key).await;
        if !head.as_ref().is_ok_and(Chunk::exists) {
            if self
                .stores
                .bucket()
                .manifest(&PayloadKey::first(request.clone()).pending())
                .await?
                .is_some()
            {
                return Ok(Some(Chunk::default()));
            }
            // It may have been processed between the two looks.
            head = head.and(self.stores.state().chunk(&key).await);
        }
        Ok(Some(head?).filter(|head| head.exists() && !self.has_expired(head)))
    }

    // DynamoDB deletes expired items late and one by one, so a part of a receipt can linger.
    fn has_expired(&self, head: &Chunk) -> bool {
        head.expires_at.is_some_and(|time| time <= self.clock.now().as_second())
    }

    async fn receipt_from(
        &self,
        request: &RequestRef,
        head: &Chunk,
    ) -> Result<Receipt, StoreError> {
        let (mut counts, mut updated_at) = (head.counts(0), head.updated_at);
        if chunks_of(head.total) > 1 {
            let visit = |index, chunk: Chunk| {
                counts += chunk.counts(index);
                updated_at = updated_at.max(chunk.updated_at);
                true
            };
            self.stores.state().later_chunks(request, 1, visit).await?;
            counts.add(RowState::Waiting, u64::from(head.total).saturating_sub(counts.total));
        }
        let rows: Option<RowCounts> = head.is_read().then_some(counts);
        let status = rows
            .map_or(if head.exists() { Status::Failed } else { Status::Pending }, |rows| {
                rows.status()
            });
        let is_finished =
            matches!(status, Status::Completed | Status::CompletedWithErrors | Status::Failed);
        Ok(Receipt {
            request_id: request.id,
            dataset: request.dataset.clone(),
            sender: request.sender.clone(),
            status,
            received_at: fixed_width(request.id.received_at()),
            finished_at: Timestamp::from_millisecond(updated_at)
                .ok()
                .filter(|_| is_finished)
                .map(fixed_width),
            rows,
            error: head.error.as_ref().map(|error| PayloadError {
                code: error.code.as_str().into(),
                message: error.message.clone(),
            }),
        })
    }

    /// A page of a sender's receipts, newest first, and the cursor of the next.
    pub(crate) async fn list(
        &self,
        dataset: &DatasetName,
        sender: &SenderName,
        listing: Listing,
    ) -> Result<(Vec<Receipt>, Option<RequestId>), StoreError> {
        let first = RequestId::before(listing.since.unwrap_or_default());
        let last = listing.before.unwrap_or(RequestId::before(Timestamp::MAX));
        if first >= last {
            return Ok((Vec::new(), None));
        }
        // The cursor's own request, and one more to show whether a next page exists.
        let scan = if listing.status.is_some() { PAGE_SCAN } else { listing.limit } + 2;
        // The bucket comes first, so that a request that is processed meanwhile is in the table.
        let mut found = BTreeMap::new();
        if listing.status.is_none_or(|status| status == Status::Pending) {
            let pending = self.pending_ids(dataset, sender, first..last, scan.into()).await?;
            found.extend(pending.into_iter().map(|id| (id, Chunk::default())));
        }
        found.extend(self.stores.state().heads((dataset, sender), first..=last, scan).await?);
        found.remove(&last);

        let (mut receipts, mut previous) = (Vec::new(), None);
        for (scanned, (id, head)) in (2..).zip(found.into_iter().rev()) {
            if receipts.len() == usize::from(listing.limit) || scanned == scan {
                return Ok((receipts, previous));
            }
            previous = Some(id);
            if !self.has_expired(&head) {
                let receipt = self
                    .receipt_from(
                        &RequestRef { dataset: dataset.clone(), sender: sender.clone(), id },
                        &head,
                    )
                    .await?;
                receipts.extend(Some(receipt).filter(|receipt| {
                    listing.status.is_none_or(|status| status == receipt.status)
                }));
            }
        }
        Ok((receipts, None))
    }

    async fn pending_ids(
        &self,
        dataset: &DatasetName,
        sender: &SenderName,
        ids: std::ops::Range<RequestId>,
        newest: usize,
    ) -> Result<BTreeSet<RequestId>, StoreError> {
        let mut listing = self.stores.bucket().list(pending_prefix(dataset)).after(Some(ids.start));
        let mut found = BTreeSet::new();
        while let Some(page) = listing.next_page().await? {
            for key in page.objects.iter().filter_map(|object| PayloadKey::parse(&object.key)) {
                if key.request.id >= ids.end {
                    return Ok(found);
                }
                if key.request.sender == *sender
                    && found.insert(key.request.id)
                    && found.len() > newest
                {
                    found.pop_first();
                }
            }
        }
        Ok(found)
    }
}
