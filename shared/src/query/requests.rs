//! Lists requests, newest first and a page at a time, for the API, the command and the console.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use forebay_format::model::{
    ids::{CopyId, RequestId},
    receipt::{Receipt, Status},
};
use futures::FutureExt;
use jiff::Timestamp;

use super::{
    budget::{Queries, QueryFuture},
    reply_size::ReplySize,
    request_index::{IndexedRequest, RequestIndex},
};
use crate::{
    runtime::Selection,
    store::{StoreError, bucket::keys::ChunkKey, state::chunk::chunks_of},
};

/// No source is asked for more requests than this in its first call.
const LARGEST_BATCH: usize = 1000;

/// Which requests to list.
#[derive(Debug, Clone, Default)]
pub struct RequestFilter {
    pub selection: Selection,
    pub status: Option<Status>,
    /// Only requests older than this one are listed. Pass the `next` of the previous page.
    pub before: Option<RequestId>,
    /// A sender's own list leaves out replays, because the sender has not sent them.
    pub hides_replays: bool,
}

#[derive(Default)]
pub struct RequestPage {
    pub receipts: Vec<Receipt>,
    /// The `before` of the next page, or `None` on the last. A page before the last may be short.
    pub next: Option<RequestId>,
    /// A listing stopped at the budget, so the newest pending or set-aside requests are missing.
    pub lacks_some: bool,
}

impl RequestFilter {
    fn ids(&self) -> Range<RequestId> {
        let end = [self.before, self.selection.end_id()].into_iter().flatten().min();
        let start = RequestId::before(self.selection.since.unwrap_or_default());
        start..end.unwrap_or(RequestId::before(Timestamp::MAX))
    }

    fn has_status(&self, status: Status) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
    }

    fn has(&self, receipt: &Receipt) -> bool {
        self.has_status(receipt.status) && !(self.hides_replays && receipt.replay_of.is_some())
    }
}

impl<'a> Queries<'a> {
    /// Returns up to `limit` receipts, which also say whether their requests are cancelled.
    pub fn requests(self, filter: &'a RequestFilter, limit: usize) -> QueryFuture<'a, RequestPage> {
        let listing = async move {
            let mut page = self.receipts(filter, limit).await?;
            let names =
                BTreeSet::from_iter(page.receipts.iter().map(|receipt| receipt.dataset.clone()));
            let names = Vec::from_iter(names);
            for (name, flags) in names.iter().zip(self.state().control_flags_of(&names).await?) {
                for receipt in page.receipts.iter_mut().filter(|receipt| receipt.dataset == *name) {
                    flags.mark(receipt);
                }
            }
            Ok(page)
        };
        listing.boxed()
    }

    /// Returns up to `limit` receipts, without the call that tells which requests are cancelled.
    pub(crate) async fn receipts(
        self,
        filter: &'a RequestFilter,
        limit: usize,
    ) -> Result<RequestPage, StoreError> {
        let selection = &filter.selection;
        if filter.ids().is_empty() {
            return Ok(RequestPage::default());
        }
        if let Some(id) = selection.request
            && selection.code.is_none()
        {
            let receipt = self.find_in(selection.dataset.as_ref(), id).await?.filter(|receipt| {
                selection.has_request(id)
                    && selection.has_sender(&receipt.sender)
                    && filter.has(receipt)
            });
            return Ok(RequestPage { receipts: Vec::from_iter(receipt), ..RequestPage::default() });
        }
        let index = match selection.code {
            Some(_) => self.index_by_code(filter, limit).await?,
            None => self.index_by_time(filter, limit).await?,
        };
        self.fill_page(index, filter, limit).await
    }

    /// Indexes the pending payloads and the receipts in the filter's range of time.
    async fn index_by_time(
        self,
        filter: &'a RequestFilter,
        limit: usize,
    ) -> Result<RequestIndex<'a>, StoreError> {
        let Selection { dataset, sender, .. } = &filter.selection;
        let mut index = RequestIndex::new(self, filter.ids(), sender.as_ref());
        // One request more than the page holds shows whether there is a next page.
        let wanted = if filter.status.is_some() { self.budget.requests_examined } else { limit };
        let batch = wanted.min(LARGEST_BATCH) as u16 + 1;
        if filter.has_status(Status::Pending) {
            for name in self.pending_datasets(dataset.as_ref()).await? {
                index.add_pending(&name, batch).await?;
            }
        }
        // A payload stays pending while its rows are written, so its receipt must be read in any
        // case.
        let mut partitions = index.partitions_found();
        match (dataset, sender) {
            _ if filter.status == Some(Status::Pending) => {}
            (Some(dataset), Some(sender)) => {
                partitions.insert((dataset.clone(), sender.clone()));
            }
            (None, Some(sender)) if !self.budget.may_scan => {
                let names = self.deployment.settings.dataset_names();
                partitions.extend(names.map(|name| (name.clone(), sender.clone())));
            }
            _ => {
                let mut others = self.partitions(dataset.as_ref()).await?;
                // Of thousands of senders, only the latest can have a request on this page.
                let active = self.active_partitions(dataset.as_ref()).await?.into_iter();
                let active = active.filter(|(_, (_, sender))| filter.selection.has_sender(sender));
                let mut read_at_once = 0;
                for (end, partition) in active {
                    if read_at_once < batch || partitions.contains(&partition) {
                        read_at_once += u16::from(end <= filter.ids().end);
                        partitions.insert(partition);
                    } else {
                        others.remove(&partition);
                        index.add_receipts_below(partition, end);
                    }
                }
                partitions.extend(others);
            }
        }
        partitions.retain(|(_, sender)| filter.selection.has_sender(sender));
        index.add_receipts(partitions, batch).await?;
        Ok(index)
    }

    /// Indexes the requests that have set-aside rows or a rejected payload with the selected code.
    async fn index_by_code(
        self,
        filter: &'a RequestFilter,
        limit: usize,
    ) -> Result<RequestIndex<'a>, StoreError> {
        let selection = &filter.selection;
        let mut index = RequestIndex::new(self, filter.ids(), selection.sender.as_ref());
        let names = match &selection.dataset {
            Some(name) => vec![name],
            None => self.deployment.settings.dataset_names().collect(),
        };
        for name in names {
            let (failed, rejected) = self.set_aside_counts(name, selection).await?;
            index.lacks_some |= failed.has_more || rejected.has_more;
            let mut keys =
                Vec::from_iter(failed.requests.union(&rejected.requests).map(ChunkKey::head));
            keys.retain(|key| filter.ids().contains(&key.request.id));
            if filter.status.is_none() {
                // Every request matches, so the page needs only the newest, and one more to show that
                // there is a next page.
                keys.sort_by_key(|key| Reverse(key.request.id));
                keys.truncate(limit.saturating_add(1));
            }
            let heads = self.state().chunks(&keys).await?;
            for (key, head) in keys.into_iter().zip(heads) {
                index.add_request(key.request, head);
            }
        }
        Ok(index)
    }

    /// Takes matching receipts from the index until the page is full or the budget is used up.
    async fn fill_page(
        self,
        mut index: RequestIndex<'_>,
        filter: &RequestFilter,
        limit: usize,
    ) -> Result<RequestPage, StoreError> {
        let ledger = self.deployment.ledger();
        let budget = self.budget;
        let mut page = RequestPage { lacks_some: index.lacks_some, ..RequestPage::default() };
        let mut size = ReplySize::default();
        let mut examined = 0;
        let mut calls = 0;
        while let Some(IndexedRequest { request, mut head, pending }) = index.next().await? {
            if page.receipts.len() == limit
                || examined == budget.requests_examined
                || calls == budget.receipt_calls
            {
                return Ok(page);
            }

            examined += 1;
            match (&mut head, pending) {
                // A receipt with several chunks needs a call for the later chunks.
                (Ok(head), _) if head.exists() && chunks_of(head.total) > 1 => calls += 1,
                (Ok(head), _) if head.exists() => {}
                (Ok(_), Some(key)) if key.copy_id == CopyId::REPLAY && filter.hides_replays => {
                    page.next = Some(request.id);
                    continue;
                }
                // Only the manifest says which request a pending copy replays, or which file it
                // came from.
                (Ok(unread), Some(key))
                    if key.copy_id != CopyId::ORIGINAL && budget.reads_manifests =>
                {
                    calls += 1;
                    if let Ok(Some(manifest)) = self.bucket().manifest(&key.pending()).await {
                        unread.set_origin(&manifest.origin());
                    }
                }
                _ => {}
            }

            if let Some(receipt) = ledger.listed_receipt(&request, head).await?
                && filter.has(&receipt)
            {
                if budget.must_fit_a_reply && !size.try_add(&receipt) {
                    return Ok(page);
                }
                page.receipts.push(receipt);
            }
            page.next = Some(request.id);
        }
        Ok(RequestPage { next: index.complete_from(), ..page })
    }
}
