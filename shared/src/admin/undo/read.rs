//! Reads every pending and archived payload of a dataset into an undo's [`History`].
//!
//! A payload gives the rows, and its receipt says which of them count. A row that is rejected,
//! discarded or not written yet is therefore never restored.

use forebay_format::{
    map::{
        Action, Item, ItemKey, KeyDigest, Mapper, RequestContext, StoredKey, rank_entry::NameHash,
        tag::RowDigest,
    },
    model::{
        ids::{RequestId, RequestRef},
        receipt::RowState,
    },
    read::{Manifest, Record, SnapshotScope},
    schema::Only,
};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{
    history::{History, KeptRow, KeptSnapshot, RowEffect, SnapshotProgress, UndoneRow},
    scopes::progress_of,
};
use crate::{
    jobs::snapshot::SnapshotTarget,
    payloads::archive::{self, Archived},
    runtime::{
        DatasetTask, Selection,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        ErrorClass, PreviousItem, StoreError,
        bucket::{
            keys::{ChunkKey, PENDING, PayloadKey, pending_prefix},
            listing::ListedObject,
        },
        state::{
            chunk::{CHUNK_ROWS, Chunk, SnapshotState},
            replayed::ReplayedRows,
            scopes::ScopeId,
        },
    },
};

#[derive(Clone, Copy)]
pub struct HistoryReader<'a> {
    pub task: &'a DatasetTask<'a>,
    pub history: &'a Mutex<History>,
}

/// A payload that is being read.
struct OpenPayload<'p> {
    stored: &'p Archived,
    context: RequestContext,
    /// The request's first chunk, if the request is a snapshot.
    snapshot_head: Option<Chunk>,
    /// Every row that matters is settled, so a later pass need not read the payload again.
    is_final: bool,
    has_unreadable_key: bool,
    rows_under_other_keys: u64,
}

impl HistoryReader<'_> {
    /// Reads the target, whose keys are the ones that matter, and then all other payloads.
    pub async fn read_all(self, target: &RequestRef) -> Result<(), StoreError> {
        let task = self.task;
        let is_target_final = self.history.lock().is_target_final;
        if !is_target_final
            && let Some(stored) = archive::find_pending_or_archived(task.bucket, target).await?
        {
            match self.read_payload(&stored).await? {
                Some(is_final) => self.history.lock().is_target_final = is_final,
                None => {
                    let problem = "the payload has moved meanwhile";
                    return Err(StoreError::new(
                        ErrorClass::Transient,
                        "The undo",
                        problem,
                        "run it again",
                    ));
                }
            }
        }
        if self.history.lock().is_empty() {
            return Ok(());
        }
        let name = &task.dataset.name;
        let everything = Selection::default();
        let pending = task.bucket.list(pending_prefix(name)).pages().map_ok(|page| page.objects);
        // Payloads move from `pending/` to the archive, so this order misses none.
        for mut pages in [pending.boxed(), archive::objects(task.bucket, name, &everything)] {
            while let Some(page) = pages.try_next().await? {
                let reads = page.iter().map(|object| self.read_object(object));
                any_order(STORE_CALLS, reads).await.into_iter().collect::<Result<(), _>>()?;
            }
        }
        Ok(())
    }

    async fn read_object(self, object: &ListedObject) -> Result<(), StoreError> {
        if self.history.lock().final_objects.contains(&object.key) {
            return Ok(());
        }
        match Box::pin(self.read_payloads_in(object)).await {
            Ok(true) => drop(self.history.lock().final_objects.insert(object.key.clone())),
            Ok(false) => {}
            Err(error) if error.class == ErrorClass::Unreadable => {
                self.task.reporter.problem(None, format_args!("{}: {error}", object.key));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns whether a later pass could learn nothing more from the object.
    async fn read_payloads_in(self, object: &ListedObject) -> Result<bool, StoreError> {
        let payloads = match PayloadKey::parse(&object.key) {
            Some(key) if object.key.starts_with(PENDING) => {
                vec![Archived::still_pending(&key, object.size)]
            }
            _ => archive::requests_in(self.task.bucket, object, &Selection::default()).await?,
        };
        let target = self.history.lock().target;
        let mut is_final = true;
        for stored in payloads.iter().filter(|stored| stored.request.id != target) {
            is_final &= self.read_payload(stored).await? != Some(false);
            self.task.reporter.finished(stored.request.id);
        }
        Ok(is_final)
    }

    /// Returns whether a later pass could learn nothing more from the payload, or `None` if the
    /// payload has moved.
    async fn read_payload(self, stored: &Archived) -> Result<Option<bool>, StoreError> {
        let id = stored.request.id;
        let (is_target, is_only_cancelled) = {
            let History { target, flags, .. } = &*self.history.lock();
            (id == *target, flags.cancelled.contains(&id) && !flags.undone.contains(&id))
        };
        if is_only_cancelled {
            return Ok(Some(true));
        }
        let Some((mut body, context)) = stored.open_in(self.task).await? else {
            return Ok(None);
        };
        // A replay has no rows of its own, and what it has done is recorded with its original.
        if context.replay_of.is_some() {
            return Ok(Some(true));
        }
        let snapshot = self.as_snapshot(&body.manifest, &context);
        let mut payload = OpenPayload {
            stored,
            context,
            snapshot_head: None,
            is_final: !is_pending(stored),
            has_unreadable_key: false,
            rows_under_other_keys: 0,
        };
        if let Some(snapshot) = &snapshot {
            if is_target {
                let scopes = &mut self.history.lock().scopes;
                scopes.entry(snapshot.scope()).or_default().target_rank =
                    Some(snapshot.rank.clone());
            } else if !self.history.lock().scopes.contains_key(&snapshot.scope()) {
                return Ok(Some(true));
            }
            payload.snapshot_head =
                Some(self.task.state.chunk(&ChunkKey::head(&stored.request)).await?);
        } else if is_target && body.manifest.snapshot().is_some() {
            self.check_for_lost_removals(&stored.request).await?;
        }
        loop {
            let records = body.next_batch().await?;
            if records.is_empty() {
                break;
            }
            Box::pin(self.read_records(&mut payload, &records)).await?;
        }
        if is_target {
            self.history.lock().rows_under_other_keys = payload.rows_under_other_keys;
        }
        let is_undone = self.history.lock().flags.undone.contains(&id);
        if is_undone {
            self.add_removed_keys(&payload, snapshot.map(|snapshot| snapshot.scope())).await?;
        } else if let Some(snapshot) = snapshot {
            self.add_snapshot(&payload, &body.manifest, snapshot);
        }
        Ok(Some(payload.is_final))
    }

    /// Returns a snapshot's scope and rank. Unlike a run, this does not ask whether the sender may
    /// still send snapshots, because a bad snapshot is a reason to have taken that right away.
    fn as_snapshot(self, manifest: &Manifest, context: &RequestContext) -> Option<SnapshotTarget> {
        let dataset = self.task.dataset;
        let scope = dataset.snapshot.as_ref()?.scope;
        if manifest.snapshot() != Some(scope) || context.corrects.is_some() {
            return None;
        }
        let mapper = Mapper::new(&dataset.schema, context).without_checks();
        let (rank, partition) = mapper.as_snapshot(scope == SnapshotScope::Partition).ok()?;
        Some(SnapshotTarget { partition, rank })
    }

    /// Reports a target that was applied as a snapshot, and that the current settings do not read as
    /// one.
    async fn check_for_lost_removals(self, target: &RequestRef) -> Result<(), StoreError> {
        let head = self.task.state.chunk(&ChunkKey::head(target)).await?;
        if progress_of(&head).is_some_and(|progress| progress != SnapshotProgress::Incomplete) {
            let problem = "the current settings do not read its scope and version as a snapshot's, \
                           so its removals and its watermark stay; undo it under the settings that \
                           it was written with";
            self.task.reporter.problem(Some(target.id), problem);
        }
        Ok(())
    }

    fn scope_of(self, key: &ItemKey<'_>) -> Option<ScopeId> {
        Some(ScopeId::around(&key.values, self.task.dataset.snapshot.as_ref()?.scope))
    }

    /// Returns each key that matters among `records`, with the position of its record. A row of the
    /// target always matters, even if the current settings give it no key.
    fn affected_rows(
        self,
        payload: &mut OpenPayload<'_>,
        records: &[(u32, Record)],
    ) -> Vec<(usize, Option<StoredKey>)> {
        let mapper = Mapper::new(&self.task.dataset.schema, &payload.context).without_checks();
        let history = &mut *self.history.lock();
        let mut affected = Vec::new();
        for (position, (_, record)) in records.iter().enumerate() {
            let Ok(keys) = mapper.keys_of(record) else {
                payload.has_unreadable_key = true;
                if payload.stored.request.id == history.target {
                    affected.push((position, None));
                }
                continue;
            };
            for key in keys {
                let (scope, key) = (self.scope_of(&key), key.stored());
                if payload.stored.request.id == history.target {
                    history.keys.entry(key.clone()).or_default();
                    if let Some(scope) = scope {
                        history.scopes.entry(scope).or_default();
                    }
                }
                if history.key_if_affected(key.clone(), scope).is_some() {
                    affected.push((position, Some(key)));
                }
            }
        }
        affected
    }

    /// Adds the rows that matter among `records`, which are all from one chunk.
    async fn read_records(
        self,
        payload: &mut OpenPayload<'_>,
        records: &[(u32, Record)],
    ) -> Result<(), StoreError> {
        let affected = self.affected_rows(payload, records);
        if affected.is_empty() {
            return Ok(());
        }
        let task = self.task;
        let request = &payload.stored.request;
        let key = ChunkKey { request: request.clone(), index: records[0].0 / CHUNK_ROWS };
        let chunk = task.state.chunk(&key).await?;
        let copy = PayloadKey::parse(&payload.stored.key).filter(|_| is_pending(payload.stored));
        if copy.is_some_and(|copy| chunk.exists() && chunk.copy_id != copy.copy_id) {
            return Ok(());
        }
        let has_expired = !chunk.exists() && !is_pending(payload.stored);
        let previous_items = Vec::from_iter(chunk.items().map(|items| items.previous_items()));
        let mapper = Mapper::new(&task.dataset.schema, &payload.context).without_checks();
        let mut by_replays = None::<ReplayedRows>;
        let (target, is_undone) = {
            let history = self.history.lock();
            (history.target, history.flags.undone.contains(&request.id))
        };

        for (position, item_key) in affected {
            let (row, record) = &records[position];
            let Some(item_key) = item_key else {
                payload.rows_under_other_keys +=
                    u64::from(effect_of(chunk.state(*row)) == Some(RowEffect::Applied));
                continue;
            };
            let items = mapper.map(*row, record).unwrap_or_default();
            let is_alone = items.len() <= 1;
            let item = items.into_iter().find(|item| item.key.stored() == item_key);
            let digest = item.as_ref().map(Item::key_digest);
            let position = chunk.keys(*row).position(|written| Some(written) == digest);
            let has_another_key = digest.is_some()
                && position.is_none()
                && chunk.keys(*row).next().is_some_and(|written| written != KeyDigest::NOT_TRIED);
            let previous = previous_items[position.unwrap_or(0)].get((row % CHUNK_ROWS) as usize);
            let previous = previous.filter(|_| !has_another_key).copied().unwrap_or_default();

            let only = item.as_ref().and_then(Item::only);
            let mut effect = effect_on_item(chunk.state(*row), previous, only, request.id > target);
            if has_expired {
                effect = Some(effect_without_a_receipt(request.id, target));
            } else if has_another_key && effect.take() == Some(RowEffect::Applied) {
                payload.rows_under_other_keys += 1;
            }
            if let (None, Some(digest)) = (effect, digest) {
                let replayed = match by_replays.take() {
                    Some(replayed) => replayed,
                    None => task.state.replayed_rows(&key).await?,
                };
                effect = replayed.has_settled(*row, digest).then_some(RowEffect::Superseded);
                by_replays = Some(replayed);
            }

            let history = &mut *self.history.lock();
            let of_key = history.keys.entry(item_key).or_default();
            let digest = RowDigest::of(request.id, Some(*row));
            let is_delete = item.as_ref().is_some_and(|item| item.action == Action::DeleteByRow)
                || (is_alone && chunk.state(*row) == RowState::Deleted);
            let children = item.as_ref().map_or(0, |item| item.children.len());
            let patch = item.as_ref().filter(|item| item.key.kind.is_patched());
            let names = patch.map(|item| Vec::from_iter(item.ranked_names().map(NameHash::of)));
            of_key.has_found_no_item |= previous == PreviousItem::None;
            let tag = item.map(|item| item.tag);
            if is_undone {
                of_key.add_undone(UndoneRow {
                    digest,
                    tag,
                    is_delete,
                    names: names.unwrap_or_default(),
                    is_of_the_target: request.id == target,
                    effect,
                    previous: if previous.was_replaced() {
                        previous
                    } else {
                        PreviousItem::Unknown
                    },
                });
                continue;
            }
            if tag.is_some() && !of_key.seen.contains(&digest) {
                of_key.seen.push(digest);
            }
            if let (Some(tag), Some(effect)) = (tag, effect) {
                let kept =
                    KeptRow { tag, request: request.id, row: *row, is_delete, children, effect };
                if let Some(names) = names {
                    of_key.add_patch(&kept, &names);
                }
                of_key.add_kept(kept);
                history.remember(payload.stored);
                continue;
            }
            payload.is_final = false;
            if let Some(head) = &payload.snapshot_head {
                of_key.spared_by.push(request.id);
                of_key.awaits_a_snapshot |=
                    head.has_open_snapshot() && chunk.state(*row) == RowState::Waiting;
            }
        }
        Ok(())
    }

    /// Marks the keys that were removed on behalf of an undone request. `scope` is its scope, if it is
    /// a snapshot.
    async fn add_removed_keys(
        self,
        payload: &OpenPayload<'_>,
        scope: Option<ScopeId>,
    ) -> Result<(), StoreError> {
        let task = self.task;
        let removed =
            archive::removed_keys(task.bucket, &task.dataset.name, payload.stored.request.id)
                .await?;
        let history = &mut *self.history.lock();
        if let Some(scope) = scope {
            let may_have_removed = payload.has_removed_items() || payload.has_lost_its_head();
            let is_unlisted = may_have_removed && !removed.has_any_by_the_snapshot;
            history.scopes.entry(scope).or_default().has_unlisted_removals |= is_unlisted;
        }
        for key in removed.keys {
            if let Some(of_key) = history.key_if_affected(key, scope) {
                of_key.was_removed = true;
            }
        }
        Ok(())
    }

    fn add_snapshot(
        self,
        payload: &OpenPayload<'_>,
        manifest: &Manifest,
        snapshot: SnapshotTarget,
    ) {
        let id = payload.stored.request.id;
        let scope = snapshot.scope();
        let history = &mut *self.history.lock();
        let progress = match payload.snapshot_head.as_ref().and_then(progress_of) {
            None if !payload.has_lost_its_head() => return,
            // The settings can keep the warning about such a key off the receipt.
            _ if payload.has_unreadable_key && !payload.has_removed_items() => {
                SnapshotProgress::Incomplete
            }
            None if id < history.target => SnapshotProgress::Applied,
            None => SnapshotProgress::Overtaken,
            // An operator has judged it in place of the guard.
            Some(SnapshotProgress::Overtaken) if manifest.overrides.allow_deletes => {
                SnapshotProgress::Applied
            }
            Some(progress) => progress,
        };
        let kept = KeptSnapshot { rank: snapshot.rank, progress };
        history.scopes.entry(scope).or_default().snapshots.insert(id, kept);
        history.remember(payload.stored);
    }
}

impl OpenPayload<'_> {
    fn has_removed_items(&self) -> bool {
        let state = self.snapshot_head.as_ref().and_then(Chunk::snapshot);
        matches!(state, Some(SnapshotState::Closed { removed: 1.. }))
    }

    /// Returns whether the payload is a snapshot whose receipt has expired.
    fn has_lost_its_head(&self) -> bool {
        self.snapshot_head.as_ref().is_some_and(|head| !head.exists()) && !is_pending(self.stored)
    }
}

fn is_pending(payload: &Archived) -> bool {
    payload.key.starts_with(PENDING)
}

/// Returns `None` for a row that is not settled, or is not for the table.
fn effect_of(state: RowState) -> Option<RowEffect> {
    match state {
        RowState::Written | RowState::Deleted => Some(RowEffect::Applied),
        RowState::Unchanged => Some(RowEffect::Unchanged),
        RowState::Superseded => Some(RowEffect::Superseded),
        RowState::Waiting | RowState::Retrying | RowState::Rejected | RowState::Skipped => None,
    }
}

/// Returns what a row did to one of its items. A row that `only = "new"` has skipped could have been
/// kept out by the target's item, if it came after the target.
fn effect_on_item(
    state: RowState,
    previous: PreviousItem,
    only: Option<Only>,
    is_after_the_target: bool,
) -> Option<RowEffect> {
    match (state, previous) {
        (RowState::Skipped, _) | (_, PreviousItem::LeftAlone) => {
            (only == Some(Only::New) && is_after_the_target).then_some(RowEffect::Superseded)
        }
        (_, PreviousItem::HigherRank) => effect_of(state).and(Some(RowEffect::Superseded)),
        _ => effect_of(state),
    }
}

/// A receipt outlasts the archive if it has rejected rows, so all rows of this request are settled.
/// The target can have superseded them only if it came first.
fn effect_without_a_receipt(request: RequestId, target: RequestId) -> RowEffect {
    if request <= target { RowEffect::Applied } else { RowEffect::Superseded }
}
