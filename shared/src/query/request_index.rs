//! Yields requests newest first, by merging the pending payloads with each sender's receipts.
//!
//! Each source is read a batch at a time. A request is yielded only when no source can still hold a
//! newer one, and a source is read further only when the merge is waiting for it.

use std::{collections::BTreeMap, ops::Range};

use forebay_format::model::ids::{DatasetName, RequestId, RequestRef, SenderName};

use super::{
    budget::Queries,
    locate::Partitions,
    newest_pending::{NewestPending, newest_pending},
};
use crate::{
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        StoreError,
        bucket::keys::{ChunkKey, PayloadKey},
        state::chunk::Chunk,
    },
};

/// A source that has run out of its first batch is read in batches of this size.
const LATER_BATCH: u16 = 1000;

/// A request that a source has shown.
pub struct IndexedRequest {
    pub request: RequestRef,
    /// The request's first chunk, which is the default chunk if the request is only pending.
    pub head: Result<Chunk, StoreError>,
    /// The key of the request's pending payload, if the listing has shown one.
    pub pending: Option<PayloadKey>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum IndexSource {
    /// The payloads of one dataset under `pending/`. This sorts first, so that it is read first,
    /// and a request that is processed meanwhile is then found among the receipts.
    Pending(DatasetName),
    Receipts(DatasetName, SenderName),
}

pub struct RequestIndex<'a> {
    queries: Queries<'a>,
    ids: Range<RequestId>,
    sender: Option<&'a SenderName>,
    found: BTreeMap<RequestId, IndexedRequest>,
    /// Each source that may hold more requests, with the oldest request that has been read from it.
    unfinished: BTreeMap<IndexSource, RequestId>,
    /// The listing of pending payloads stopped at the budget, so the newest of them are missing.
    pub lacks_some: bool,
}

impl<'a> RequestIndex<'a> {
    /// Starts with no source. Only requests of `sender` are yielded, if that is given.
    pub fn new(
        queries: Queries<'a>,
        ids: Range<RequestId>,
        sender: Option<&'a SenderName>,
    ) -> Self {
        Self {
            queries,
            ids,
            sender,
            found: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            lacks_some: false,
        }
    }

    /// Adds a dataset's pending payloads, and reads at least the newest `batch` of them. Call this
    /// before [`add_receipts`](Self::add_receipts).
    pub async fn add_pending(
        &mut self,
        dataset: &DatasetName,
        batch: u16,
    ) -> Result<(), StoreError> {
        self.read_pending(dataset, self.ids.end, batch).await
    }

    /// Returns the partitions in which the requests found so far have their receipts.
    pub fn partitions_found(&self) -> Partitions {
        let requests = self.found.values().map(|found| &found.request);
        requests.map(|request| (request.dataset.clone(), request.sender.clone())).collect()
    }

    /// Adds the receipts of these partitions, and reads the newest `batch` of each.
    pub async fn add_receipts(
        &mut self,
        partitions: Partitions,
        batch: u16,
    ) -> Result<(), StoreError> {
        self.read_receipts(partitions, self.ids.end, batch).await
    }

    /// Adds a partition whose requests are all below `end`. It is read only if the merge gets that far.
    pub fn add_receipts_below(
        &mut self,
        (dataset, sender): (DatasetName, SenderName),
        end: RequestId,
    ) {
        if end > self.ids.start {
            self.unfinished.insert(IndexSource::Receipts(dataset, sender), end.min(self.ids.end));
        }
    }

    /// Adds one request that is known from elsewhere.
    pub fn add_request(&mut self, request: RequestRef, head: Result<Chunk, StoreError>) {
        if self.ids.contains(&request.id) {
            let pending = self.found.remove(&request.id).and_then(|found| found.pending);
            self.found.insert(request.id, IndexedRequest { request, head, pending });
        }
    }

    /// Returns the id at and above which every request has been read, or `None` if every source has
    /// been read to its end.
    pub fn complete_from(&self) -> Option<RequestId> {
        self.unfinished.values().max().copied()
    }

    /// Returns the newest request that has not been yielded, if that needs no further call.
    pub fn next_without_calls(&mut self) -> Option<IndexedRequest> {
        let complete_from = self.complete_from();
        let newest = self.found.last_entry()?;
        (Some(*newest.key()) >= complete_from).then(|| newest.remove())
    }

    /// Returns the newest request that has not been yielded. Returns `None` after the last, or if the
    /// budget allows no more reading, in which case [`complete_from`](Self::complete_from) says where
    /// to go on.
    pub async fn next(&mut self) -> Result<Option<IndexedRequest>, StoreError> {
        loop {
            if let Some(found) = self.next_without_calls() {
                return Ok(Some(found));
            }
            let Some((source, end)) = self.unfinished.iter().max_by_key(|(_, oldest)| **oldest)
            else {
                return Ok(None);
            };
            if matches!(source, IndexSource::Pending(_)) && !self.queries.budget.may_list_again {
                return Ok(None);
            }
            let source = source.clone();
            let end = *end;
            self.unfinished.remove(&source);
            match source {
                IndexSource::Pending(dataset) => {
                    self.read_pending(&dataset, end, LATER_BATCH).await?
                }
                IndexSource::Receipts(dataset, sender) => {
                    self.read_receipts([(dataset, sender)].into(), end, LATER_BATCH).await?;
                }
            }
        }
    }

    /// Reads the newest pending payloads before `end`.
    async fn read_pending(
        &mut self,
        dataset: &DatasetName,
        end: RequestId,
        batch: u16,
    ) -> Result<(), StoreError> {
        let NewestPending { payloads: newest, complete_from, lacks_some } =
            newest_pending(self.queries, dataset, self.sender, self.ids.start..end, batch.into())
                .await?;
        self.lacks_some |= lacks_some;
        if let Some(oldest) = complete_from {
            self.unfinished.insert(IndexSource::Pending(dataset.clone()), oldest);
        }

        // A later batch of payloads is listed after the receipts have been read, so the receipts of
        // that batch are read again.
        let is_later_batch = end != self.ids.end;
        let head_keys = if is_later_batch {
            Vec::from_iter(newest.values().map(|key| ChunkKey::head(&key.request)))
        } else {
            Vec::new()
        };
        let mut heads = self.queries.state().chunks(&head_keys).await?.into_iter();
        for (id, key) in newest {
            let head = heads.next().unwrap_or_else(|| Ok(Chunk::default()));
            self.found.insert(
                id,
                IndexedRequest { request: key.request.clone(), head, pending: Some(key) },
            );
        }
        Ok(())
    }

    async fn read_receipts(
        &mut self,
        partitions: Partitions,
        end: RequestId,
        batch: u16,
    ) -> Result<(), StoreError> {
        // The query's range includes `end`, so the query reads one request more than the batch.
        let limit = batch.saturating_add(1);
        let state = self.queries.state();
        let mut calls = Vec::new();
        for (dataset, sender) in &partitions {
            calls.push(state.heads((dataset, sender), self.ids.start..=end, limit));
        }
        let results = in_order(STORE_CALLS, calls.into_iter()).await;
        for ((dataset, sender), heads) in partitions.iter().zip(results) {
            let heads = heads?;
            if let Some((oldest, _)) = heads.get(usize::from(limit) - 1) {
                self.unfinished
                    .insert(IndexSource::Receipts(dataset.clone(), sender.clone()), *oldest);
            }
            for (id, head) in heads.into_iter().filter(|(id, _)| *id < end) {
                self.add_request(
                    RequestRef { dataset: dataset.clone(), sender: sender.clone(), id },
                    head,
                );
            }
        }
        Ok(())
    }
}
