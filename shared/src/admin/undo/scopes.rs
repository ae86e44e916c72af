//! Works out what a scope's snapshots amount to without the undone ones.

use std::cmp::Reverse;

use forebay_format::{
    map::{KeyDigest, tag::Tag},
    model::{
        ids::{RequestId, RequestRef},
        warnings::WarningCode,
    },
};

use super::history::{History, ScopeHistory, SnapshotProgress};
use crate::{
    admin::replays_of::replays_of,
    deployment::Deployment,
    runtime::DatasetTask,
    store::{
        StoreError,
        bucket::keys::ChunkKey,
        state::{
            chunk::{Chunk, SnapshotState, positions},
            scopes::ScopeId,
        },
    },
};

/// The state that a scope should have.
#[derive(Default)]
pub struct ScopePlan {
    pub stored_watermark: Option<Tag>,
    pub watermark: Option<Tag>,
    /// The snapshots that have passed the removal guard, each with its rank, the highest first.
    pub applied: Vec<(RequestId, Tag)>,
    /// The snapshots that the target has kept from the removal guard, the highest first.
    pub to_replay: Vec<RequestId>,
}

/// Returns what a request's first chunk shows of its snapshot, or `None` if it shows none.
pub fn progress_of(head: &Chunk) -> Option<SnapshotProgress> {
    let SnapshotState::Closed { removed } = head.snapshot()? else {
        return Some(SnapshotProgress::Open);
    };
    let rows = head.counts(0);
    let applied_rows = rows.written + rows.unchanged.unwrap_or(0) + rows.deleted.unwrap_or(0);
    // A redrive can write a row of an overtaken snapshot, but leaves its other rows untried.
    let has_untried_rows =
        positions(0, head.total).any(|row| head.keys(row).next() == Some(KeyDigest::NOT_TRIED));
    Some(if head.warnings.iter().any(|warning| warning.is(WarningCode::SnapshotIncomplete)) {
        SnapshotProgress::Incomplete
    } else if removed > 0 || (applied_rows > 0 && !has_untried_rows) {
        SnapshotProgress::Applied
    } else {
        SnapshotProgress::Overtaken
    })
}

impl ScopePlan {
    pub async fn make(
        deployment: &Deployment,
        task: &DatasetTask<'_>,
        history: &History,
        (id, scope): (ScopeId, &ScopeHistory),
    ) -> Result<Self, StoreError> {
        let stored = task.state.scope(&task.dataset.name, id).await?;
        let mut kept_watermarks =
            Vec::from_iter(stored.watermark.iter().chain(&stored.previous_watermark));
        kept_watermarks.retain(|watermark| !history.is_undone(watermark));
        let mut snapshots = Vec::from_iter(&scope.snapshots);
        snapshots.sort_by_key(|(_, snapshot)| Reverse(&snapshot.rank));

        let mut applied = Vec::new();
        let mut overtaken = Vec::new();
        for (&id, snapshot) in snapshots {
            let mut progress = snapshot.progress;
            // A snapshot gets the watermark only after the guard has passed it.
            let has_had_the_watermark =
                kept_watermarks.iter().any(|watermark| watermark.shares_origin(&snapshot.rank));
            if has_had_the_watermark && progress != SnapshotProgress::Incomplete {
                progress = SnapshotProgress::Applied;
            }
            let may_be_improved =
                matches!(progress, SnapshotProgress::Overtaken | SnapshotProgress::Incomplete);
            if may_be_improved && applied.is_empty() {
                let request = &history.payloads[&id].request;
                progress = progress_of_replays(deployment, request).await?.unwrap_or(progress);
            }
            match progress {
                SnapshotProgress::Applied => applied.push((id, snapshot.rank.clone())),
                SnapshotProgress::Overtaken => overtaken.push((id, &snapshot.rank)),
                SnapshotProgress::Open | SnapshotProgress::Incomplete => {}
            }
        }

        let mut watermark = kept_watermarks.first().copied();
        let is_stored_undone =
            stored.watermark.as_ref().is_some_and(|watermark| history.is_undone(watermark));
        if (is_stored_undone || scope.target_rank.is_some())
            && let Some((_, highest)) = applied.first()
            && watermark.is_none_or(|watermark| watermark.is_below_watermark(highest))
        {
            watermark = Some(highest);
        }
        overtaken.retain(|(_, rank)| {
            scope.target_rank.is_some()
                && watermark.is_none_or(|watermark| watermark.is_below_watermark(rank))
        });
        let watermark = watermark.cloned();
        let to_replay = overtaken.into_iter().map(|(id, _)| id).collect();
        Ok(Self { stored_watermark: stored.watermark, watermark, applied, to_replay })
    }

    pub fn moves_the_watermark(&self) -> bool {
        self.watermark != self.stored_watermark
    }
}

/// Returns `Applied` if a replay has applied the snapshot, and `Open` if a replay is still to be
/// judged by a run or by an operator.
async fn progress_of_replays(
    deployment: &Deployment,
    snapshot: &RequestRef,
) -> Result<Option<SnapshotProgress>, StoreError> {
    let keys = Vec::from_iter(replays_of(deployment, snapshot).await?.iter().map(ChunkKey::head));
    let mut best = None;
    for head in deployment.stores.state().chunks(&keys).await? {
        match progress_of(&head?) {
            Some(SnapshotProgress::Applied) => return Ok(Some(SnapshotProgress::Applied)),
            Some(SnapshotProgress::Open) | None => best = Some(SnapshotProgress::Open),
            Some(SnapshotProgress::Overtaken | SnapshotProgress::Incomplete) => {}
        }
    }
    Ok(best)
}
