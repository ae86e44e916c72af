//! Visits each of a dataset's set-aside objects, and deletes the stale ones on the way.

use std::{collections::BTreeSet, sync::Arc};

use forebay_format::model::{
    codes::Code,
    ids::{RequestId, RequestRef},
};
use futures::TryStreamExt;

use super::{
    action::{ChunkVisit, ScanAction, SetAsideScan},
    exclusions::is_left_out,
    orphans, reprocess,
};
use crate::{
    ledger::{Edit, HeldPreview, Stale, set_aside},
    runtime::{Work, concurrently::any_order},
    store::{
        ErrorClass, StoreError,
        bucket::keys::{EnvelopeKey, SetAside, SetAsideContent, SetAsideKey},
        state::chunk::{Chunk, Pointer},
    },
    write::SenderTurn,
};

/// A step reads this many chunks in one go, and deletes their stale objects together at its end.
const CHUNKS_PER_STEP: usize = 100;

/// Returns true for an object that a step was not given because it is skipped on purpose, or
/// because it is on a later page of the listing.
type IsVisitedElsewhere<'e> = &'e (dyn Fn(&SetAsideKey) -> bool + Sync);

impl SetAsideScan<'_> {
    /// Visits all of the dataset's objects of one kind, apart from those whose keys are in
    /// `except`.
    pub async fn over(self, kind: SetAside, except: &[String]) -> Work {
        self.under(kind.prefix(&self.task.dataset.name), except).await
    }

    /// Visits the objects under a prefix, apart from those whose keys are in `except`.
    pub async fn under(self, prefix: String, except: &[String]) -> Work {
        let mut changed = BTreeSet::new();
        let work = self.task.finish(self.over_pages(prefix, except, &mut changed)).await;
        for request in changed {
            self.task.reporter.finished(request);
        }
        work
    }

    /// Visits one object.
    pub async fn only(self, key: SetAsideKey) -> Work {
        self.task.finish(self.step(&[&[key]], &|_| true, &mut BTreeSet::new())).await
    }

    /// Visits the objects a page at a time. `changed` collects the requests that the scan has
    /// changed, and has not yet reported as finished.
    async fn over_pages(
        self,
        prefix: String,
        except: &[String],
        changed: &mut BTreeSet<RequestId>,
    ) -> Result<Work, StoreError> {
        let task = self.task;
        let selection = &self.options.selection;
        let mut work = Work::Done;
        let mut pages = task.bucket.list(prefix).pages();
        while let Some(mut page) = pages.try_next().await? {
            let end =
                if page.has_next { page.objects.last().map(|last| last.key.clone()) } else { None };
            let elsewhere = |key: &SetAsideKey| {
                let key = key.to_string();
                except.contains(&key) || end.as_ref().is_some_and(|end| key > *end)
            };
            page.objects.retain(|object| !except.contains(&object.key));
            let keys = set_aside::selected(&page, selection);
            let by_chunk: Vec<_> = keys.chunk_by(|a, b| a.chunk == b.chunk).collect();
            for by_chunk in by_chunk.chunks(CHUNKS_PER_STEP) {
                if task.control.is_writing_over() {
                    return Ok(Work::Remains);
                }
                work &= self.step(by_chunk, &elsewhere, changed).await?;
                // A request's objects are listed together, so only the last request may have more.
                let last = by_chunk.last().map(|keys| keys[0].chunk.request.id);
                for id in changed.extract_if(.., |id| Some(*id) != last) {
                    task.reporter.finished(id);
                }
            }

            // An envelope is listed after its request's rows.
            let envelopes: Vec<_> =
                page.objects.iter().filter_map(|object| EnvelopeKey::parse(&object.key)).collect();
            for key in envelopes {
                if selection.has(&key.0)
                    && !self.options.dry_run
                    && let Err(error) = self.ledger.delete_envelope_if_unused(&key).await
                {
                    work &= self.failed(key.0.id, error);
                }
            }
        }
        Ok(work)
    }

    async fn step(
        self,
        by_chunk: &[&[SetAsideKey]],
        elsewhere: IsVisitedElsewhere<'_>,
        changed: &mut BTreeSet<RequestId>,
    ) -> Result<Work, StoreError> {
        let task = self.task;
        let chunk_keys: Vec<_> = by_chunk.iter().map(|keys| keys[0].chunk.clone()).collect();
        let chunks = task.state.chunks(&chunk_keys).await?;
        let visits = by_chunk
            .iter()
            .zip(chunks)
            .map(|(keys, chunk)| self.visit_chunk(keys, chunk, elsewhere));
        let mut work = Work::Done;
        let mut stale = Stale::default();
        for visit in any_order(task.budget.concurrency, visits).await {
            work &= visit.work;
            stale.extend(visit.stale);
            changed.extend(visit.changed);
        }
        if !self.options.dry_run
            && let Err(error) = self.ledger.delete_stale(stale).await
        {
            work &= task.reporter.failed(None, error);
        }
        Ok(work)
    }

    /// Visits one chunk's objects one after another, so that their commits do not conflict.
    async fn visit_chunk(
        self,
        keys: &[SetAsideKey],
        chunk: Result<Chunk, StoreError>,
        elsewhere: IsVisitedElsewhere<'_>,
    ) -> ChunkVisit {
        let mut visit = ChunkVisit {
            chunk: Chunk::default(),
            stale: Stale::default(),
            work: Work::Done,
            changed: None,
            own_revisions: Vec::new(),
        };
        match chunk {
            Ok(chunk) => visit.chunk = chunk,
            Err(error) => {
                return ChunkVisit { work: self.failed(keys[0].chunk.request.id, error), ..visit };
            }
        }
        if self.action == ScanAction::Redrive
            && is_left_out(self.writer, self.options, keys[0].chunk.request.id)
        {
            return visit;
        }

        let turn = match self.turn_of(&keys[0].chunk.request).await {
            Ok(Some(turn)) => turn,
            Ok(None) => return visit,
            Err(error) => {
                return ChunkVisit { work: self.failed(keys[0].chunk.request.id, error), ..visit };
            }
        };
        for key in keys {
            if self.task.control.is_writing_over() {
                visit.work = Work::Remains;
            } else if let Err(error) = turn.clone().during(self.visit_object(key, &mut visit)).await
            {
                visit.work &= self.failed(key.chunk.request.id, error);
            }
        }

        // Another run may have moved selected rows, without trying them, to a new object that the
        // listing did not include.
        let is_missed = |pointer: &Pointer| {
            pointer.key.kind == keys[0].kind
                && !keys.contains(&pointer.key)
                && !elsewhere(&pointer.key)
                && !visit.own_revisions.contains(&pointer.key.revision)
                && self.due_in(pointer, &visit.chunk) > 0
        };
        visit.work &=
            Work::done_if(self.options.dry_run || !visit.chunk.objects.iter().any(is_missed));
        visit.stale.extend(Stale::among(keys, &visit.chunk));
        visit
    }

    /// Returns `None` if the scan would write rows of a sender that is paused.
    async fn turn_of(self, request: &RequestRef) -> Result<Option<Arc<SenderTurn>>, StoreError> {
        if !self.action.is_retry() && self.action != ScanAction::Redrive {
            return Ok(Some(Arc::default()));
        }
        let turn = self.writer.turns.look_up(&request.sender).await?;
        if turn.is_paused() && self.action == ScanAction::Redrive {
            let problem =
                "its sender is paused, so it is left out; `forebay sender resume` ends that";
            self.task.reporter.problem(Some(request.id), problem);
        }
        Ok(Some(turn).filter(|turn| !turn.is_paused()))
    }

    async fn visit_object(
        self,
        key: &SetAsideKey,
        visit: &mut ChunkVisit,
    ) -> Result<(), StoreError> {
        let dry_run = self.options.dry_run;
        let Some(pointer) = visit.chunk.pointer_to(key) else {
            let is_only_counting = dry_run && (visit.chunk.exists() || self.action.is_retry());
            if is_only_counting || visit.chunk.is_obsolete(key) {
                return Ok(());
            }
            if visit.chunk.exists() {
                return orphans::fence(self, key, &mut visit.chunk).await;
            }
            if self.is_due(key) {
                return orphans::without_chunk(self, key, visit).await;
            }
            return Ok(());
        };

        if self.action == ScanAction::CleanUp
            && !dry_run
            && let Some(held) = HeldPreview::of(&key.chunk.request, &visit.chunk)
            && held.is_abandoned(self.task.clock.now())
            && !held.is_confirmed(self.task.bucket).await?
        {
            let edit = Edit::DiscardPayload { object: key };
            visit.chunk = self.ledger.commit(&key.chunk, visit.chunk.clone(), edit).await?.chunk;
            return Ok(());
        }
        let count = self.due_in(pointer, &visit.chunk);
        if count == 0 {
            return Ok(());
        }
        // A dry run of a redrive goes on, to find out which rows would pass.
        if dry_run && self.action != ScanAction::Redrive {
            self.note_touched(key);
            self.task.reporter.update(|report| match key.content {
                SetAsideContent::Payload => report.requests += count,
                SetAsideContent::Rows => report.rows.add(key.kind.row_state(), count),
            });
            return Ok(());
        }
        match key.content {
            SetAsideContent::Payload => reprocess::payload(self, key, &mut visit.chunk).await,
            SetAsideContent::Rows => reprocess::rows(self, key, visit).await,
        }
    }

    /// Returns whether the object's rows were last tried before this scan began, and any preview
    /// has counted it. A clean-up finds no object due.
    pub fn is_due(self, key: &SetAsideKey) -> bool {
        self.action != ScanAction::CleanUp
            && key.tried < self.started
            && self.options.may_touch(key)
    }

    /// Counts the rows, or the one payload, that this scan may have to work on in an object.
    fn due_in(self, pointer: &Pointer, chunk: &Chunk) -> u64 {
        if !self.is_due(&pointer.key) {
            return 0;
        }
        let selection = &self.options.selection;
        match pointer.key.content {
            SetAsideContent::Payload => match &chunk.error {
                // Only its sender can confirm a preview.
                _ if self.action == ScanAction::Redrive && HeldPreview::is_one(chunk) => 0,
                Some(error) if selection.has_code(error.code.as_str()) => 1,
                _ => 0,
            },
            SetAsideContent::Rows => {
                let codes =
                    pointer.codes.iter().filter(|(code, _)| selection.has_code(code.as_str()));
                codes.map(|(_, rows)| u64::from(*rows)).sum()
            }
        }
    }

    fn failed(self, request: RequestId, error: StoreError) -> Work {
        // Trying again on the same day cannot help with an unreadable object, so such an error does
        // not keep a retry pass open.
        let work = Work::done_if(error.class == ErrorClass::Unreadable);
        self.task.reporter.problem(Some(request), error);
        work
    }
}
