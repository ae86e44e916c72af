//! One dataset's requests, a page at a time.

use std::{collections::BTreeMap, ops::Range};

use jiff::Timestamp;

use super::{Bounded, PENDING_OBJECTS};
use crate::{
    archive,
    model::{
        ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
        receipt::{Receipt, Status},
    },
    query::{
        Filter,
        receipts::{listed_receipt, note_switches, receipt},
        search::{receipts_of, with_head},
    },
    run::{
        Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        bucket::keys::{PayloadKey, pending_prefix},
        state::chunk::{Chunk, chunks_of},
    },
};

const REQUESTS_A_PAGE: usize = 50;
/// A page with a status looks through so many, and ends there even if it is not full.
const LOOKED_THROUGH: u16 = 500;

type Heads = BTreeMap<RequestId, (RequestRef, Result<Chunk, StoreError>)>;

#[derive(Default)]
pub struct RequestFilter {
    pub selection: Selection,
    pub status: Option<Status>,
    /// A page's `next`.
    pub before: Option<RequestId>,
}

#[derive(Default)]
pub struct RequestPage {
    /// Newest first.
    pub receipts: Vec<Receipt>,
    pub next: Option<RequestId>,
    /// The newest of very many pending requests, or of those with a code, are left out.
    pub lacks_some: bool,
}

impl Bounded<'_> {
    pub async fn requests(
        self,
        dataset: &DatasetName,
        filter: &RequestFilter,
    ) -> Result<RequestPage, StoreError> {
        let RequestFilter { selection, status, before } = filter;
        let end = [*before, selection.end_id()].into_iter().flatten().min();
        let ids = RequestId::before(selection.since.unwrap_or_default())
            ..end.unwrap_or(RequestId::before(Timestamp::MAX));
        let mut page = match &selection.code {
            _ if ids.is_empty() => RequestPage::default(),
            Some(_) => self.with_code(dataset, filter, ids).await?,
            None => self.newest(dataset, selection, *status, ids).await?,
        };
        let cancelled = self.0.stores.state().switches(dataset).await?.cancelled;
        page.receipts.iter_mut().for_each(|it| it.cancelled = cancelled.contains(&it.request_id));
        Ok(page)
    }

    async fn with_code(
        self,
        dataset: &DatasetName,
        filter: &RequestFilter,
        ids: Range<RequestId>,
    ) -> Result<RequestPage, StoreError> {
        let (mut requests, lacks_some) = self.with_kept_rows(dataset, &filter.selection).await?;
        requests.retain(|request| ids.contains(&request.id));
        let next = requests.get(REQUESTS_A_PAGE).map(|_| requests[REQUESTS_A_PAGE - 1].id);
        let keys = requests.into_iter().take(REQUESTS_A_PAGE).map(PayloadKey::original).collect();
        let status = Filter {
            since: None,
            before: None,
            status: filter.status,
            limit: 0,
            with_replays: true,
        };
        Ok(RequestPage {
            receipts: receipts_of(self.0, keys, status, REQUESTS_A_PAGE).await?,
            next,
            lacks_some,
        })
    }

    async fn newest(
        self,
        dataset: &DatasetName,
        selection: &Selection,
        status: Option<Status>,
        ids: Range<RequestId>,
    ) -> Result<RequestPage, StoreError> {
        let bucket = self.0.stores.bucket();
        // The bucket comes first, so that a request that is processed meanwhile is in the table.
        let listed = bucket
            .list(pending_prefix(dataset))
            .after(Some(ids.start))
            .first(PENDING_OBJECTS)
            .await?;
        let pending = listed.objects.iter().filter_map(|object| PayloadKey::parse(&object.key));
        let pending =
            pending.filter(|key| ids.contains(&key.request.id) && selection.has(&key.request));
        let pending = BTreeMap::from_iter(pending.map(|key| (key.request.id, key)));
        let pairs = match &selection.sender {
            Some(sender) => vec![(dataset.clone(), sender.clone())],
            None => Vec::from_iter(self.pairs_of(dataset)),
        };
        let each = if status.is_some() { LOOKED_THROUGH } else { REQUESTS_A_PAGE as u16 + 2 };
        let (mut heads, horizon) = self.newest_heads(&pairs, ids.clone(), each).await?;
        for (id, key) in pending.range(horizon.unwrap_or(ids.start)..) {
            heads.entry(*id).or_insert_with(|| (key.request.clone(), Ok(Chunk::default())));
        }

        let (mut page, mut calls) =
            (RequestPage { lacks_some: listed.has_next, ..RequestPage::default() }, 0);
        for (id, (request, mut head)) in heads.into_iter().rev() {
            if page.receipts.len() == REQUESTS_A_PAGE || calls == REQUESTS_A_PAGE {
                return Ok(page);
            }
            let copy = pending.get(&id).filter(|key| key.copy_id != CopyId::ORIGINAL);
            match (&mut head, copy.filter(|_| status.is_none_or(|it| it == Status::Pending))) {
                (Ok(unread), Some(copy)) if !unread.exists() => {
                    calls += 1;
                    bucket
                        .manifest(&copy.pending())
                        .await?
                        .inspect(|it| unread.set_origin(&it.origin()));
                }
                (Ok(head), _) => calls += usize::from(chunks_of(head.total) > 1),
                _ => {}
            }
            let receipt = listed_receipt(self.0, &request, head).await?;
            page.receipts
                .extend(receipt.filter(|it| status.is_none_or(|status| it.status == status)));
            page.next = Some(id);
        }
        Ok(RequestPage { next: horizon, ..page })
    }

    /// The first chunks of the newest requests among `ids`, from one call for each pair. If those do not
    /// reach the start, also the id from which on none is missing.
    pub(super) async fn newest_heads(
        self,
        pairs: &[(DatasetName, SenderName)],
        ids: Range<RequestId>,
        each: u16,
    ) -> Result<(Heads, Option<RequestId>), StoreError> {
        let (state, mut heads, mut horizon) = (self.0.stores.state(), Heads::new(), None);
        let mut calls = Vec::new();
        for (dataset, sender) in pairs {
            calls.push(state.heads((dataset, sender), ids.start..=ids.end, each));
        }
        for ((dataset, sender), found) in
            pairs.iter().zip(in_order(STORE_CALLS, calls.into_iter()).await)
        {
            let found = found?;
            horizon = horizon.max(found.get(usize::from(each) - 1).map(|(id, _)| *id));
            let request = |id| RequestRef { dataset: dataset.clone(), sender: sender.clone(), id };
            heads.extend(found.into_iter().map(|(id, head)| (id, (request(id), head))));
        }
        heads.retain(|id, _| ids.contains(id) && Some(*id) >= horizon);
        Ok((heads, horizon))
    }

    pub async fn receipt(
        self,
        dataset: &DatasetName,
        id: RequestId,
    ) -> Result<Option<Receipt>, StoreError> {
        let bucket = self.0.stores.bucket();
        let mut request = bucket.find_pending(dataset, id).await?.map(|key| key.request);
        if request.is_none() {
            request = with_head(self.0, self.pairs_of(dataset), id).await?;
        }
        if request.is_none() {
            request = archive::find(bucket, dataset, id).await?.map(|found| found.request);
        }
        let Some(request) = request else { return Ok(None) };
        let mut found = receipt(self.0, &request).await?;
        if let Some(receipt) = &mut found {
            note_switches(self.0, receipt).await;
        }
        Ok(found)
    }
}
