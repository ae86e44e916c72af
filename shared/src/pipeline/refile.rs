//! Walks a dataset's failure objects for retry, redrive and discard, and sweeps up on the way.

use futures::{StreamExt, stream};

use super::{
    Run, Selection,
    commit::{Edit, Leftovers, NewObjects},
    filed::{self, FiledRow, Origin},
    plan::{Calls, Row},
    shift::Shift,
    write::Outcome,
};
use crate::{
    RowCounts,
    codes::RowCode,
    receipt::RowState,
    store::{
        Class, StoreError,
        chunk::{Chunk, Pointer},
        keys::{ChunkKey, FiledKey, PayloadKey, Shelf},
    },
};

/// Objects between one read of their chunks and one sweep.
const OBJECTS_PER_STEP: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Retry,
    Redrive,
    Discard,
    /// Only delete leftovers.
    Sweep,
}

/// One walk over a shelf.
#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub action: Action,
    pub run: &'a Run,
    /// Epoch milliseconds. Rows tried since then are left, so a walk never meets its own work.
    pub started: i64,
}

/// What is to become of one row of an object. With no row to keep, it leaves the shelves.
struct Verdict {
    row: u32,
    state: RowState,
    keep: Option<FiledRow>,
    is_change: bool,
}

impl Selection {
    /// The pointer's rows that have a selected code.
    fn rows_in(&self, pointer: &Pointer) -> u64 {
        pointer
            .codes
            .iter()
            .filter(|(code, _)| self.has_code(code.as_str()))
            .map(|(_, rows)| u64::from(*rows))
            .sum()
    }
}

impl Shift<'_> {
    pub async fn walk(&self, shelf: Shelf, walk: Walk<'_>) -> Result<(), StoreError> {
        let mut listing = self.bucket().list(shelf.prefix(&self.dataset.name));
        while let Some(page) = listing.next_page().await? {
            let keys = page.objects.iter().filter_map(|object| FiledKey::parse(&object.key));
            let keys: Vec<_> =
                keys.filter(|key| walk.run.selection.has_request(key.chunk.request.id)).collect();
            for step in keys.chunks(OBJECTS_PER_STEP) {
                if self.is_over() {
                    self.leave_unfinished();
                    return Ok(());
                }
                let by_chunk: Vec<_> = step.chunk_by(|a, b| a.chunk == b.chunk).collect();
                let chunks = self
                    .state()
                    .chunks(&by_chunk.iter().map(|keys| keys[0].chunk.clone()).collect::<Vec<_>>())
                    .await?;
                let visits = stream::iter(by_chunk.into_iter().zip(chunks))
                    .map(|(keys, chunk)| self.visit_chunk(keys, chunk, walk));
                let mut leftovers = Leftovers::default();
                visits
                    .buffer_unordered(self.jobs)
                    .collect::<Vec<_>>()
                    .await
                    .into_iter()
                    .for_each(|found| leftovers.extend(found));
                if !walk.run.dry_run {
                    self.sweep(leftovers).await.unwrap_or_else(|error| self.problem(None, error));
                }
            }
        }
        Ok(())
    }

    /// One chunk's objects go one after another, so that their commits do not conflict.
    async fn visit_chunk(
        &self,
        keys: &[FiledKey],
        chunk: Result<Chunk, StoreError>,
        walk: Walk<'_>,
    ) -> Leftovers {
        let mut leftovers = Leftovers::default();
        let Ok(mut chunk) = chunk.map_err(|error| self.note(&keys[0], &error)) else {
            return leftovers;
        };
        for key in keys {
            if self.is_over() {
                self.leave_unfinished();
            } else if let Err(error) = self.visit(key, &mut chunk, walk, &mut leftovers).await {
                self.note(key, &error);
            }
        }
        keys.iter().for_each(|key| leftovers.offer(key, &chunk));
        leftovers
    }

    fn note(&self, key: &FiledKey, error: &StoreError) {
        let request = Some(key.chunk.request.id);
        match error.class {
            // Trying again within the day cannot help, so it does not keep a round open.
            Class::Unreadable => {
                self.report.borrow_mut().problem(self.dataset.name.as_str(), request, error)
            }
            _ => self.problem(request, error),
        }
    }

    async fn visit(
        &self,
        key: &FiledKey,
        chunk: &mut Chunk,
        walk: Walk<'_>,
        leftovers: &mut Leftovers,
    ) -> Result<(), StoreError> {
        let Walk { action, run, started } = walk;
        let is_due = action != Action::Sweep && key.tried < started;
        let Some(pointer) = chunk.pointer_to(key) else {
            return match chunk.exists() {
                _ if run.dry_run || chunk.has_outgrown(key) => Ok(()),
                true => self.fence(key, chunk).await,
                false if is_due => self.visit_unowned(key, walk).await,
                false => Ok(()),
            };
        };
        if key.whole_payload {
            let is_selected = chunk
                .error
                .as_ref()
                .is_some_and(|error| run.selection.has_code(error.code.as_str()));
            return if is_due && is_selected {
                self.visit_payload(key, chunk, walk).await
            } else {
                Ok(())
            };
        }
        let selected = run.selection.rows_in(pointer);
        if !is_due || selected == 0 {
            return Ok(());
        }
        if run.dry_run {
            self.report.borrow_mut().rows.add(state_on(key.shelf), selected);
            return Ok(());
        }
        let Some((origin, rows)) = filed::read(self.bucket(), key).await? else { return Ok(()) };
        let verdicts = self.decide(&origin, rows, state_on(key.shelf), walk).await;
        let mut counts = RowCounts::default();
        verdicts
            .iter()
            .filter(|verdict| verdict.is_change)
            .for_each(|verdict| counts.add(verdict.state, 1));
        let edit = |stored: &Chunk| {
            stored.pointer_to(key).filter(|_| counts.total > 0)?;
            let mut chunk = without(stored, key);
            chunk.set_states(verdicts.iter().map(|verdict| (verdict.row, verdict.state)));
            let kept = verdicts.iter().filter_map(|verdict| verdict.keep.as_ref());
            Some(Edit { chunk, counts, new_objects: NewObjects::Rows(&origin, kept.collect()) })
        };
        let committed = self.commit(&key.chunk, chunk.clone(), edit).await?;
        self.progress(origin.request.id, committed.counts, true);
        leftovers.extend(committed.leftovers);
        *chunk = committed.chunk;
        Ok(())
    }

    /// Maps the selected rows with today's settings and writes them.
    async fn decide(
        &self,
        origin: &Origin,
        rows: Vec<FiledRow>,
        state: RowState,
        walk: Walk<'_>,
    ) -> Vec<Verdict> {
        let is_selected = |row: &FiledRow| {
            row.tried < walk.started && walk.run.selection.has_code(row.error.code.as_str())
        };
        let mapper = origin.mapper(self.dataset);
        let to_write = rows.iter().filter(|row| is_selected(row) && walk.action != Action::Discard);
        let mapped = to_write.map(|row| Row {
            item: mapper.map(row.row, &row.record),
            request: 0,
            chunk: 0,
        });
        // A retry writes singly, because the bulk write is what failed.
        let calls = if walk.action == Action::Retry { Calls::OnePerRow } else { Calls::Batched };
        let mut written = self.write_rows(mapped, calls).await.into_iter();
        let outcomes: Vec<_> = rows
            .iter()
            .map(|row| is_selected(row).then(|| written.next()).flatten().unwrap_or_default())
            .collect();

        let tried = self.forebay.clock.millis().max(walk.started);
        let verdicts = rows.into_iter().zip(outcomes).map(|(old, outcome)| match outcome {
            _ if walk.action == Action::Discard && is_selected(&old) => {
                Verdict { row: old.row, state, keep: None, is_change: true }
            }
            Outcome::Waiting => {
                if is_selected(&old) {
                    self.leave_unfinished();
                }
                Verdict { row: old.row, state, keep: Some(old), is_change: false }
            }
            outcome => {
                let (outcome, attempts) = if walk.action == Action::Retry {
                    self.count_attempt(outcome, old.attempts)
                } else {
                    (outcome, 0)
                };
                let keep = FiledRow::after(&outcome, old.row, &old.record, tried)
                    .map(|row| FiledRow { attempts, ..row });
                Verdict { row: old.row, state: outcome.state(), keep, is_change: true }
            }
        });
        verdicts.collect()
    }

    fn count_attempt(&self, outcome: Outcome, attempts: u32) -> (Outcome, u32) {
        match outcome {
            Outcome::Retrying(error) if error.code == RowCode::Throttled => {
                (Outcome::Retrying(error), attempts)
            }
            Outcome::Retrying(error) if attempts + 1 >= self.dataset.max_retry_runs => {
                let cause = error.message.split(';').next().unwrap_or_default();
                let message = format!(
                    "{} retry runs failed, the last with \"{cause}\"; redrive the row once the table takes it",
                    attempts + 1
                );
                (Outcome::Rejected(RowCode::RetriesExhausted.because(message)), attempts + 1)
            }
            outcome => (outcome, attempts + 1),
        }
    }

    /// A payload that could not be read: redrive gives it a new take under today's settings.
    async fn visit_payload(
        &self,
        key: &FiledKey,
        head: &mut Chunk,
        walk: Walk<'_>,
    ) -> Result<(), StoreError> {
        let request = &key.chunk.request;
        if walk.action == Action::Discard && !walk.run.dry_run {
            let edit = |stored: &Chunk| {
                stored.pointer_to(key).map(|_| Edit {
                    chunk: without(stored, key),
                    counts: RowCounts::default(),
                    new_objects: NewObjects::None,
                })
            };
            *head = self.commit(&key.chunk, head.clone(), edit).await?.chunk;
        } else if !walk.run.dry_run {
            // The rejected copy stays until `process` has read the new take.
            let Some(manifest) = self.bucket().manifest(&key.to_string()).await? else {
                return Ok(());
            };
            let take =
                PayloadKey { request: request.clone(), take: self.forebay.clock.random().max(1) };
            self.bucket()
                .copy(
                    &key.to_string(),
                    &take.pending(),
                    u64::MAX,
                    Some(&manifest.pinned_to(self.dataset)),
                )
                .await?;
        }
        self.report.borrow_mut().requests += 1;
        Ok(())
    }

    /// An object that was made for a revision that never came. If nothing else will move the
    /// chunk on, an empty commit does, after which the object can go.
    async fn fence(&self, key: &FiledKey, chunk: &mut Chunk) -> Result<(), StoreError> {
        *chunk = self.state().chunk(&key.chunk).await?;
        if key.revision > chunk.revision + 1 {
            return Err(StoreError::new(
                Class::Unreadable,
                "Sweeping",
                format!("{key} is ahead of its receipt, and is kept"),
                "the state table may have been restored",
            ));
        }
        let edit = |stored: &Chunk| {
            let is_at_rest = stored.is_closed(key.chunk.index)
                && stored.objects.iter().all(|pointer| pointer.key.shelf == Shelf::Rejected);
            (is_at_rest && stored.revision + 1 == key.revision).then(|| Edit {
                chunk: stored.clone(),
                counts: RowCounts::default(),
                new_objects: NewObjects::None,
            })
        };
        *chunk = self.commit(&key.chunk, chunk.clone(), edit).await?.chunk;
        Ok(())
    }

    /// An object with no chunk. While its payload is pending, it is a commit in progress. After
    /// that, it is a leftover that outlived its receipt, or the state table was lost. The two look
    /// the same, so it goes only once its rows are written or an operator discards them.
    async fn visit_unowned(&self, key: &FiledKey, walk: Walk<'_>) -> Result<(), StoreError> {
        let ChunkKey { request, .. } = &key.chunk;
        let pending = self
            .bucket()
            .list(format!("{}{}", crate::store::keys::pending_prefix(&request.dataset), request.id))
            .top_level()
            .await?;
        if !pending.objects.is_empty() || self.state().chunk(&key.chunk).await?.exists() {
            return Ok(());
        }
        let is_spent = if key.whole_payload {
            walk.action == Action::Discard && walk.run.selection.code.is_none()
        } else {
            let Some((origin, rows)) = filed::read(self.bucket(), key).await? else {
                return Ok(());
            };
            self.decide(&origin, rows, state_on(key.shelf), walk)
                .await
                .iter()
                .all(|verdict| verdict.keep.is_none())
        };
        if is_spent {
            return self.bucket().delete([key.to_string()]).await;
        }
        self.report.borrow_mut().problem(
            self.dataset.name.as_str(),
            Some(request.id),
            format_args!("{key} has no receipt, and is kept"),
        );
        Ok(())
    }
}

fn state_on(shelf: Shelf) -> RowState {
    match shelf {
        Shelf::Failed => RowState::Retrying,
        Shelf::Rejected => RowState::Rejected,
    }
}

fn without(chunk: &Chunk, key: &FiledKey) -> Chunk {
    let mut chunk = chunk.clone();
    chunk.objects.retain(|pointer| pointer.key != *key);
    chunk
}
