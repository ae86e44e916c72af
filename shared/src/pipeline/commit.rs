//! The commit: the only way in which a row's state changes, for process, retry, redrive and discard.
//!
//! 1. Start from the chunk at revision r, and work out the edit that it needs.
//! 2. PUT the rows to set aside under fresh names that include r+1. Nothing is overwritten.
//! 3. Put the chunk at r+1, on condition that it is at r. On a conflict or a lost reply, read it
//!    again. If it is not our write, go back to step 1 with what is stored now.
//! 4. Delete an object only when the chunk has reached its revision and does not point to it.
//!
//! So the next copy of a row always exists before the last is deleted, and of two runs that
//! settle one row, only one is counted.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    filed::{FiledRow, Origin},
    shift::{JOB_CALLS, Shift},
};
use crate::{
    RowCounts,
    ids::RequestRef,
    receipt::RowState,
    store::{
        Class, StoreError,
        chunk::{Chunk, Pointer, chunks_of},
        keys::{ChunkKey, FiledKey, Shelf},
    },
};

const MAX_CONFLICTS: usize = 8;

/// A chunk as it should be next, short of its new objects.
pub(super) struct Edit<'a> {
    pub chunk: Chunk,
    /// The rows whose state this edit decides.
    pub counts: RowCounts,
    pub new_objects: NewObjects<'a>,
}

pub(super) enum NewObjects<'a> {
    None,
    /// Each goes to the shelf that its state in the edited chunk calls for.
    Rows(&'a Origin, Vec<&'a FiledRow>),
    /// A copy of the pending object with this key and size.
    Payload(String, u64),
}

pub(super) struct Committed {
    /// The chunk as it was last seen, with or without our edit.
    pub chunk: Chunk,
    /// Zero if another run made the change first.
    pub counts: RowCounts,
    pub leftovers: Leftovers,
}

/// Objects that their chunks have outgrown.
#[derive(Default)]
pub(super) struct Leftovers {
    keys: Vec<FiledKey>,
    /// Those of their requests that have several chunks.
    to_seal: BTreeSet<RequestRef>,
}

impl Leftovers {
    /// Takes the object if step 4 allows its deletion.
    pub fn offer(&mut self, key: &FiledKey, chunk: &Chunk) {
        if chunk.has_outgrown(key) {
            self.keys.push(key.clone());
            self.to_seal.extend((chunks_of(chunk.total) > 1).then(|| key.chunk.request.clone()));
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.to_seal.extend(other.to_seal);
    }
}

impl Shift<'_> {
    /// `edit` gives the change that a chunk needs, or nothing if it needs none.
    pub async fn commit<'e>(
        &self,
        key: &ChunkKey,
        mut chunk: Chunk,
        edit: impl Fn(&Chunk) -> Option<Edit<'e>>,
    ) -> Result<Committed, StoreError> {
        let mut touched: Vec<FiledKey> =
            chunk.objects.iter().map(|pointer| pointer.key.clone()).collect();
        let (mut counts, mut conflicts) = (RowCounts::default(), 0);
        while let Some(Edit { chunk: mut next, counts: edited, new_objects }) = edit(&chunk) {
            next.revision = chunk.revision + 1;
            for pointer in self.put_objects(key, &next, new_objects).await? {
                touched.push(pointer.key.clone());
                next.objects.push(pointer);
            }
            next.commit = self.forebay.clock.random();
            next.updated_at = self.forebay.clock.millis();
            let is_final =
                chunks_of(next.total) == 1 && next.is_closed(0) && next.objects.is_empty();
            next.expires_at = if is_final {
                Some(self.expiry(next.updated_at))
            } else {
                next.expires_at.filter(|_| next.objects.is_empty())
            };

            let put = self.state().put_chunk(key, &next).await;
            let stored =
                if matches!(put, Ok(true)) { None } else { Some(self.state().chunk(key).await?) };
            let Some(stored) = stored.filter(|stored| stored.commit != next.commit) else {
                (chunk, counts) = (next, edited);
                break;
            };
            conflicts += 1;
            if conflicts == MAX_CONFLICTS || stored.revision == chunk.revision {
                put?;
                return Err(StoreError::new(
                    Class::Transient,
                    "The commit",
                    "other runs kept changing the chunk",
                    "a later run will finish it",
                ));
            }
            chunk = stored;
        }
        let mut leftovers = Leftovers::default();
        touched.iter().for_each(|key| leftovers.offer(key, &chunk));
        Ok(Committed { chunk, counts, leftovers })
    }

    async fn put_objects(
        &self,
        key: &ChunkKey,
        next: &Chunk,
        objects: NewObjects<'_>,
    ) -> Result<Vec<Pointer>, StoreError> {
        let fresh_name = |shelf, tried, whole_payload| FiledKey {
            shelf,
            chunk: key.clone(),
            revision: next.revision,
            tried,
            random: self.forebay.clock.random(),
            whole_payload,
        };
        let mut pointers = Vec::new();
        match objects {
            NewObjects::None => {}
            NewObjects::Payload(source, size) => {
                let key = fresh_name(Shelf::Rejected, self.forebay.clock.millis(), true);
                if !self.bucket().copy(&source, &key.to_string(), size, None).await? {
                    return Err(StoreError::new(
                        Class::Transient,
                        "CopyObject",
                        "another run has moved the payload",
                        source,
                    ));
                }
                pointers.push(Pointer { key, rows: (0, 0), codes: BTreeMap::new() });
            }
            NewObjects::Rows(origin, rows) => {
                let (failed, rejected): (Vec<_>, Vec<_>) =
                    rows.into_iter().partition(|row| next.state(row.row) == RowState::Retrying);
                for (shelf, rows) in [(Shelf::Failed, failed), (Shelf::Rejected, rejected)] {
                    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { continue };
                    let key = fresh_name(
                        shelf,
                        rows.iter().map(|row| row.tried).min().unwrap_or_default(),
                        false,
                    );
                    self.bucket().put_lines(&key.to_string(), origin.lines(&rows)).await?;
                    let mut codes = BTreeMap::new();
                    rows.iter().for_each(|row| *codes.entry(row.error.code).or_default() += 1);
                    pointers.push(Pointer { key, rows: (first.row, last.row), codes });
                }
            }
        }
        Ok(pointers)
    }

    /// Step 4. Sealing comes first: after a kill, the leftover is what brings a run back here.
    pub async fn sweep(&self, leftovers: Leftovers) -> Result<(), StoreError> {
        for request in &leftovers.to_seal {
            self.seal(request).await?;
        }
        self.bucket().delete(leftovers.keys.iter().map(FiledKey::to_string)).await
    }

    /// Gives all chunks of a large request one expiry, if none of them can change any more.
    /// Chunks that expired one by one would leave a receipt that does not add up.
    pub async fn seal(&self, request: &RequestRef) -> Result<(), StoreError> {
        let is_final = |index, chunk: &Chunk| chunk.is_closed(index) && chunk.objects.is_empty();
        let key = |index| ChunkKey { request: request.clone(), index };
        let head = self.state().chunk(&key(0)).await?;
        let last = chunks_of(head.total) - 1;
        // Chunks are worked in order, so the last one usually answers without a full read.
        if head.expires_at.is_some()
            || !is_final(0, &head)
            || !is_final(last, &self.state().chunk(&key(last)).await?)
        {
            return Ok(());
        }
        let (mut finals, mut finished_at, mut unsealed) = (0, head.updated_at, Vec::new());
        let visit = |index, chunk: Chunk| {
            finals += u32::from(is_final(index, &chunk));
            finished_at = finished_at.max(chunk.updated_at);
            unsealed.extend(chunk.expires_at.is_none().then_some(index));
            finals == index
        };
        self.state().later_chunks(request, 1, visit).await?;
        if finals < last {
            return Ok(());
        }
        let expire =
            async |index| self.state().expire_chunk(&key(index), self.expiry(finished_at)).await;
        stream::iter(unsealed).map(Ok).try_for_each_concurrent(JOB_CALLS, &expire).await?;
        expire(0).await
    }

    fn expiry(&self, finished_millis: i64) -> i64 {
        finished_millis / 1000 + i64::from(self.forebay.stores.environment.receipt_days) * 86_400
    }
}
