//! What a walk does with an object that no chunk points to, and that is not stale yet.

use super::{
    action::{ChunkVisit, ScanAction, SetAsideScan},
    reprocess,
};
use crate::{
    ledger::Edit,
    store::{
        Class, StoreError,
        bucket::keys::{SetAsideContent, SetAsideKey},
        state::chunk::Chunk,
    },
};

/// An object that was made for a revision that never came. If nothing else will move the chunk
/// on, an empty commit does, after which the object is stale.
pub async fn fence(
    SetAsideScan { task, ledger, .. }: SetAsideScan<'_>,
    key: &SetAsideKey,
    chunk: &mut Chunk,
) -> Result<(), StoreError> {
    *chunk = task.state.chunk(&key.chunk).await?;
    if key.revision > chunk.revision + 1 {
        return Err(StoreError::new(
            Class::Unreadable,
            "Sweeping",
            format!("{key} is ahead of its receipt, and is kept"),
            "the state table may have been restored",
        ));
    }
    *chunk = ledger.commit(&key.chunk, chunk.clone(), Edit::Fence { object: key }).await?.chunk;
    Ok(())
}

/// An object with no chunk. While its payload is pending, it is a commit in progress. After that,
/// it has outlived its receipt, or the state table was lost. The two look the same, so it goes only
/// once its rows are written or an operator discards them.
pub async fn without_chunk(
    scan: SetAsideScan<'_>,
    key: &SetAsideKey,
    visit: &mut ChunkVisit,
) -> Result<(), StoreError> {
    let (task, request) = (scan.task, &key.chunk.request);
    if task.bucket.has_pending(request).await? || task.state.chunk(&key.chunk).await?.exists() {
        return Ok(());
    }
    let is_spent = match key.content {
        SetAsideContent::Payload => {
            scan.action == ScanAction::Discard && scan.options.selection.code.is_none()
        }
        SetAsideContent::Rows => {
            let Some((context, rows)) = scan.ledger.rows_to_map(key).await? else {
                return Ok(());
            };
            let decided = reprocess::decide(scan, key, &visit.chunk, &context, rows).await?;
            visit.work &= decided.work;
            decided.untouched.is_empty()
                && decided.decisions.iter().all(|row| row.set_aside.is_none())
        }
    };
    if is_spent {
        return task.bucket.delete(vec![key.to_string()]).await;
    }
    task.reporter.problem(Some(request.id), format_args!("{key} has no receipt, and is kept"));
    Ok(())
}
