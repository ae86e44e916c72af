//! Handles a set-aside object that no chunk points to, and that is not stale yet.

use super::{
    action::{ChunkVisit, SetAsideScan},
    decide,
};
use crate::{
    ledger::Edit,
    store::{
        ErrorClass, StoreError,
        bucket::keys::{SetAsideContent, SetAsideKey},
        state::chunk::Chunk,
    },
};

/// Handles an object that was made for a revision that was never committed. Nothing else may ever
/// advance the chunk, so this makes an empty commit, after which the object is stale.
pub async fn fence(
    SetAsideScan { task, ledger, .. }: SetAsideScan<'_>,
    key: &SetAsideKey,
    chunk: &mut Chunk,
) -> Result<(), StoreError> {
    *chunk = task.state.chunk(&key.chunk).await?;
    if key.revision > chunk.revision + 1 {
        return Err(StoreError::new(
            ErrorClass::Unreadable,
            "Deleting stale objects",
            format!("{key} is ahead of its receipt, and is kept"),
            "the state table may have been restored",
        ));
    }
    *chunk = ledger.commit(&key.chunk, chunk.clone(), Edit::Fence { object: key }).await?.chunk;
    Ok(())
}

/// Handles an object whose chunk does not exist.
///
/// While the payload is pending, the object belongs to a commit in progress. After that, either the
/// object has outlived its receipt or the state table was lost. Those two cases look the same, so
/// the object is deleted only once its rows are written or an operator discards them.
pub async fn without_chunk(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    visit: &mut ChunkVisit,
) -> Result<(), StoreError> {
    let task = scan.task;
    let request = &key.chunk.request;
    if task.bucket.has_pending(request).await? || task.state.chunk(&key.chunk).await?.exists() {
        return Ok(());
    }
    let can_be_deleted = match key.content {
        SetAsideContent::Payload => {
            let is_discarded = scan.action.deletes() && scan.options.selection.code.is_none();
            task.reporter.update(|report| report.requests += u64::from(is_discarded));
            is_discarded
        }
        SetAsideContent::Rows => {
            let Some((context, rows)) = scan.ledger.rows_to_map(key).await? else {
                return Ok(());
            };
            let decided = decide::decide(scan, key, &visit.chunk, &context, rows).await?;
            if !scan.action.is_retry() {
                task.reporter.update(|report| report.rows += decided.counts());
            }
            visit.work &= decided.work;
            decided.untouched.is_empty()
                && decided.decisions.iter().all(|row| row.set_aside.is_none())
        }
    };
    if can_be_deleted {
        scan.note_touched(key);
        if scan.options.dry_run {
            return Ok(());
        }
        return task.bucket.delete(vec![key.to_string()]).await;
    }
    task.reporter.problem(Some(request.id), format_args!("{key} has no receipt, and is kept"));
    Ok(())
}
