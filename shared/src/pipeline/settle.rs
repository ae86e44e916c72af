//! Takes records of pending payloads through mapping, writing and the commit.

use futures::{StreamExt, stream};
use serde_json::value::RawValue;

use super::{
    backlog::Pending,
    commit::{Edit, NewObjects},
    filed::{FiledRow, Origin},
    plan::{Calls, Row},
    shift::{JOB_CALLS, Shift},
    write::Outcome,
};
use crate::{
    RowCounts,
    codes::Refusal,
    receipt::RowState,
    store::{
        StoreError,
        chunk::{Chunk, chunks_of},
        keys::ChunkKey,
    },
};

/// A pending payload that has been read to its end once.
pub(super) struct Payload {
    pub pending: Pending,
    pub origin: Origin,
    pub total: u32,
}

/// Waiting records of one chunk, with their positions.
pub(super) struct Part<'p> {
    pub payload: &'p Payload,
    pub index: u32,
    pub chunk: Chunk,
    pub records: Vec<(u32, Box<RawValue>)>,
}

/// A payload that may leave `pending/`.
pub(super) struct Finished {
    pub pending: Pending,
    /// False for a replay, whose original is there already, and for what is kept elsewhere.
    pub to_archive: bool,
}

impl Payload {
    pub fn finished(&self) -> Finished {
        Finished { pending: self.pending.clone(), to_archive: !self.origin.is_replay() }
    }

    /// The chunk as this payload's, unless another take of it has fixed the rows.
    pub fn claim(&self, chunk: &Chunk) -> Option<Chunk> {
        let take = self.pending.key.take;
        if chunk.is_read() {
            return (chunk.take == take).then(|| chunk.clone());
        }
        // This drops the copy of an earlier take that could not be read: the payload replaces it.
        let mut fresh = Chunk::default();
        (fresh.total, fresh.take) = (self.total, take);
        Some(fresh)
    }
}

impl Pending {
    /// Whether the request's state shows that nothing depends on this object: it is kept under
    /// `rejected/`, or another take of it has been read.
    pub fn is_obsolete(&self, head: &Chunk) -> bool {
        head.exists() && head.error.is_some() == (head.take == self.key.take)
    }

    pub fn discarded(&self) -> Finished {
        Finished { pending: self.clone(), to_archive: false }
    }
}

impl Shift<'_> {
    /// Writes the parts' records together and commits each part, also when time runs out.
    pub async fn settle(&self, parts: &[Part<'_>]) -> Vec<Result<Chunk, StoreError>> {
        let mapped = parts.iter().enumerate().flat_map(|(chunk, part)| {
            let request =
                parts.iter().take_while(|other| !std::ptr::eq(other.payload, part.payload)).count();
            let mapper = part.payload.origin.mapper(self.dataset);
            part.records.iter().map(move |(row, record)| Row {
                item: mapper.map(*row, record),
                request,
                chunk,
            })
        });
        let mut outcomes = self.write_rows(mapped, Calls::Batched).await.into_iter();
        let commits = stream::iter(parts).map(|part| {
            self.commit_part(part, outcomes.by_ref().take(part.records.len()).collect())
        });
        commits.buffered(JOB_CALLS).collect().await
    }

    async fn commit_part(
        &self,
        part: &Part<'_>,
        outcomes: Vec<Outcome>,
    ) -> Result<Chunk, StoreError> {
        let Payload { origin, total, .. } = part.payload;
        let now = self.forebay.clock.millis();
        let decided = || {
            part.records
                .iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| outcome.state() != RowState::Waiting)
        };
        let filed: Vec<_> = decided()
            .filter_map(|((row, record), outcome)| FiledRow::after(outcome, *row, record, now))
            .collect();
        let edit = |stored: &Chunk| {
            let mut chunk = part.payload.claim(stored)?;
            let is_open = |row: u32| stored.state(row) == RowState::Waiting;
            let states: Vec<_> = decided()
                .filter(|((row, _), _)| is_open(*row))
                .map(|((row, _), outcome)| (*row, outcome.state()))
                .collect();
            if states.is_empty() && (stored.is_read() || *total > 0) {
                return None;
            }
            let mut counts = RowCounts::default();
            states.iter().for_each(|(_, state)| counts.add(*state, 1));
            chunk.set_states(states);
            Some(Edit {
                chunk,
                counts,
                new_objects: NewObjects::Rows(
                    origin,
                    filed.iter().filter(|row| is_open(row.row)).collect(),
                ),
            })
        };
        let key = ChunkKey { request: origin.request.clone(), index: part.index };
        let committed = self.commit(&key, part.chunk.clone(), edit).await?;
        let is_done = chunks_of(*total) == 1 && committed.chunk.is_closed(0);
        self.progress(origin.request.id, committed.counts, is_done);
        self.sweep(committed.leftovers).await?;
        Ok(committed.chunk)
    }

    /// Moves a payload that cannot be read to `rejected/`, and says so on its receipt.
    pub async fn give_up(
        &self,
        pending: &Pending,
        head: Chunk,
        error: &Refusal,
    ) -> Result<Finished, StoreError> {
        let edit = |stored: &Chunk| {
            if stored.is_read() || pending.is_obsolete(stored) {
                return None;
            }
            let mut chunk = Chunk::default();
            (chunk.take, chunk.error) = (pending.key.take, Some(error.clone()));
            Some(Edit {
                chunk,
                counts: RowCounts::default(),
                new_objects: NewObjects::Payload(pending.key.pending(), pending.size),
            })
        };
        let request = &pending.key.request;
        let committed = self.commit(&ChunkKey::head(request), head, edit).await?;
        if !pending.is_obsolete(&committed.chunk) {
            return Err(StoreError::unreadable(
                "Reading a payload that was read before",
                error.code.as_str(),
            ));
        }
        tracing::warn!(dataset = request.dataset.as_str(), requestId = %request.id, code = error.code.as_str(), "the payload cannot be read");
        self.report.borrow_mut().failed_requests += 1;
        self.progress(request.id, RowCounts::default(), true);
        self.sweep(committed.leftovers).await?;
        Ok(pending.discarded())
    }

    /// Archives the payloads, then deletes them from `pending/` in one call.
    pub async fn retire(&self, finished: Vec<Finished>) -> Result<(), StoreError> {
        let archive = async |Finished { pending, to_archive }| {
            let key = pending.key.pending();
            if !to_archive || !self.forebay.stores.environment.archives {
                return Some(key);
            }
            let copied =
                self.bucket().copy(&key, &pending.key.archived(), pending.size, None).await;
            copied
                .map_err(|error| self.problem(Some(pending.key.request.id), error))
                .ok()?
                .then_some(key)
        };
        let keys = stream::iter(finished).map(archive).buffer_unordered(JOB_CALLS);
        let keys: Vec<_> = keys.filter_map(std::future::ready).collect().await;
        let count = keys.len() as u64;
        self.bucket().delete(keys).await?;
        self.report.borrow_mut().requests += count;
        Ok(())
    }
}
