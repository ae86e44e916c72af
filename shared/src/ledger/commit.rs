//! The commit, which stores an [`Edit`] correctly whatever other runs do meanwhile.
//!
//! 1. Start from the chunk at revision r, and work out the change that it needs.
//! 2. PUT the rows to set aside under fresh names that include r+1. Nothing is overwritten.
//! 3. Put the chunk at r+1, on condition that it is at r. On a conflict or a lost reply, read it
//!    again. If it is not our write, go back to step 1 with what is stored now.
//! 4. Delete an object only when the chunk has reached its revision and does not point to it. The
//!    caller does that with [`Ledger::delete_stale`], so that many commits can share one call.
//!
//! The next copy of a row therefore always exists before the previous copy is deleted. If two runs
//! decide the same row, only one decision is counted.

use std::collections::BTreeMap;

use forebay_format::model::receipt::RowCounts;

use super::{
    Ledger, SetAsideRow, Stale,
    edit::{ChunkChange, Edit, NewObjects},
};
use crate::{
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        ErrorClass, StoreError,
        bucket::keys::{ChunkKey, SetAside, SetAsideContent, SetAsideKey},
        state::chunk::{Chunk, Pointer},
        table::BATCH_ROWS,
    },
};

const MAX_CONFLICTS: usize = 8;

pub struct Committed {
    /// The chunk as it was last seen, with or without this edit.
    pub chunk: Chunk,
    /// The counts of the rows that this commit decided. They are zero if another run was first.
    pub counts: RowCounts,
    /// This is true if this commit changed the chunk.
    pub is_ours: bool,
    pub stale: Stale,
}

/// The result of step 3.
enum PutResult {
    Ours,
    /// Another run's commit came first, and has stored this chunk.
    Conflict(Box<Chunk>),
}

impl Ledger<'_> {
    /// Commits one edit. `chunk` is the stored chunk as the caller last saw it.
    pub async fn commit(
        &self,
        key: &ChunkKey,
        mut chunk: Chunk,
        edit: Edit<'_>,
    ) -> Result<Committed, StoreError> {
        // These objects may turn out to be stale: the chunk's old ones, and those of each attempt.
        let mut objects: Vec<_> = chunk.objects.iter().map(|pointer| pointer.key.clone()).collect();
        for _ in 0..MAX_CONFLICTS {
            let Some(ChunkChange { chunk: mut next, counts, new_objects }) = edit.apply(&chunk)
            else {
                return Ok(Committed::new(chunk, None, &objects));
            };
            next.revision = chunk.revision + 1;
            for pointer in self.put_objects(key, &next, new_objects).await? {
                objects.push(pointer.key.clone());
                next.objects.push(pointer);
            }
            self.stamp(&mut next);
            match self.put_chunk(key, &next).await? {
                PutResult::Ours => return Ok(Committed::new(next, Some(counts), &objects)),
                PutResult::Conflict(stored) => chunk = *stored,
            }
        }
        Err(kept_changing())
    }

    /// Commits several edits. The edits that create a chunk and set no row aside share one call for
    /// step 3.
    pub async fn commit_together(
        &self,
        edits: Vec<(&ChunkKey, Chunk, Edit<'_>)>,
    ) -> Vec<Result<Committed, StoreError>> {
        let mut first_commits =
            Vec::from_iter(edits.iter().map(|(_, chunk, edit)| self.first_commit(chunk, edit)));
        if !(2..=BATCH_ROWS).contains(&first_commits.iter().flatten().count()) {
            first_commits.fill_with(|| None);
        }

        let together = edits
            .iter()
            .zip(&first_commits)
            .filter_map(|((key, ..), first)| Some((*key, &first.as_ref()?.0)));
        let together = Vec::from_iter(together);
        let inserted = if together.is_empty() {
            Vec::new()
        } else {
            self.state.insert_chunks(&together).await
        };

        let mut inserted = inserted.into_iter();
        let commits =
            edits.into_iter().zip(first_commits).map(|((key, mut chunk, edit), first)| {
                let is_inserted = first.is_some() && inserted.next() == Some(true);
                async move {
                    if let Some((next, counts)) = first {
                        // An unconfirmed insert is repeated with the same commit number, which
                        // distinguishes a lost reply from another run's commit.
                        let put = if is_inserted {
                            PutResult::Ours
                        } else {
                            self.put_chunk(key, &next).await?
                        };
                        match put {
                            PutResult::Ours => return Ok(Committed::new(next, Some(counts), &[])),
                            PutResult::Conflict(stored) => chunk = *stored,
                        }
                    }
                    self.commit(key, chunk, edit).await
                }
            });
        in_order(STORE_CALLS, commits).await
    }

    /// Returns the chunk that an edit creates, with its counts. Returns `None` if the chunk already
    /// exists, if the edit changes nothing, or if the edit needs step 2.
    fn first_commit(&self, chunk: &Chunk, edit: &Edit<'_>) -> Option<(Chunk, RowCounts)> {
        if chunk.exists() {
            return None;
        }
        let ChunkChange { chunk: mut next, counts, new_objects } = edit.apply(chunk)?;
        let needs_objects = match new_objects {
            NewObjects::None => false,
            NewObjects::Rows(_, rows) => !rows.is_empty(),
            NewObjects::CopyOf { .. } => true,
        };
        if needs_objects {
            return None;
        }
        next.revision = 1;
        self.stamp(&mut next);
        Some((next, counts))
    }

    fn stamp(&self, next: &mut Chunk) {
        next.commit = self.clock.random();
        next.updated_at = self.clock.millis();
        next.expires_at = self.expiry_of(next);
    }

    /// Carries out step 2, and returns the pointers to the new objects.
    async fn put_objects(
        &self,
        key: &ChunkKey,
        next: &Chunk,
        objects: NewObjects<'_>,
    ) -> Result<Vec<Pointer>, StoreError> {
        let fresh_name = |kind, content, tried| SetAsideKey {
            kind,
            chunk: key.clone(),
            revision: next.revision,
            tried,
            random: self.clock.random(),
            content,
        };
        let mut pointers = Vec::new();
        match objects {
            NewObjects::None => {}
            NewObjects::CopyOf { payload, size } => {
                let source = payload.pending();
                let key =
                    fresh_name(SetAside::Rejected, SetAsideContent::Payload, self.clock.millis());
                if !self.bucket.copy(&source, &key.to_string(), size, None).await? {
                    let problem = "another run has moved the payload";
                    return Err(StoreError::new(
                        ErrorClass::Transient,
                        "CopyObject",
                        problem,
                        source,
                    ));
                }
                pointers.push(Pointer { key, rows: (0, 0), codes: BTreeMap::new() });
            }
            NewObjects::Rows(context, rows) => {
                for kind in [SetAside::Failed, SetAside::Rejected] {
                    let mut rows = rows.clone();
                    rows.retain(|row| next.state(row.row) == kind.row_state());
                    let Some(tried) = rows.iter().map(|row| row.tried).min() else { continue };
                    let key = fresh_name(kind, SetAsideContent::Rows, tried);
                    self.put_rows(&key, context, next.total, &rows).await?;
                    pointers.extend(pointer_to(key, &rows));
                }
            }
        }
        Ok(pointers)
    }

    /// Carries out step 3.
    async fn put_chunk(&self, key: &ChunkKey, next: &Chunk) -> Result<PutResult, StoreError> {
        let put = self.state.put_chunk(key, next).await;
        if matches!(put, Ok(true)) {
            return Ok(PutResult::Ours);
        }
        match self.state.chunk(key).await? {
            // The put took effect, and its reply was lost.
            stored if stored.commit == next.commit => Ok(PutResult::Ours),
            // No run's put took effect.
            stored if stored.revision + 1 == next.revision => {
                Err(put.err().unwrap_or_else(kept_changing))
            }
            stored => Ok(PutResult::Conflict(stored.into())),
        }
    }
}

impl Committed {
    fn new(chunk: Chunk, ours: Option<RowCounts>, objects: &[SetAsideKey]) -> Self {
        let counts = ours.unwrap_or_default();
        let is_ours = ours.is_some();
        Self { stale: Stale::among(objects, &chunk), chunk, counts, is_ours }
    }
}

fn pointer_to(key: SetAsideKey, rows: &[&SetAsideRow]) -> Option<Pointer> {
    let mut codes = BTreeMap::new();
    for row in rows {
        *codes.entry(row.error.code).or_default() += 1;
    }
    Some(Pointer { key, rows: (rows.first()?.row, rows.last()?.row), codes })
}

fn kept_changing() -> StoreError {
    let problem = "other runs kept changing the chunk";
    StoreError::new(ErrorClass::Transient, "The commit", problem, "a later run will finish it")
}
