//! What a walk does with an object that no chunk points to, and that is not stale yet.

use super::{
    reprocess,
    walk::{Action, Visit, Walk},
};
use crate::{
    deployment::DatasetRun,
    ledger::Edit,
    store::{
        Class, StoreError,
        bucket::keys::{Content, SetAsideKey},
        state::chunk::Chunk,
    },
};

/// An object that was made for a revision that never came. If nothing else will move the chunk
/// on, an empty commit does, after which the object is stale.
pub async fn fence(
    run: &DatasetRun<'_>,
    key: &SetAsideKey,
    chunk: &mut Chunk,
) -> Result<(), StoreError> {
    *chunk = run.state.chunk(&key.chunk).await?;
    if key.revision > chunk.revision + 1 {
        return Err(StoreError::new(
            Class::Unreadable,
            "Sweeping",
            format!("{key} is ahead of its receipt, and is kept"),
            "the state table may have been restored",
        ));
    }
    *chunk = run.ledger.commit(&key.chunk, chunk.clone(), Edit::Fence { object: key }).await?.chunk;
    Ok(())
}

/// An object with no chunk. While its payload is pending, it is a commit in progress. After that,
/// it has outlived its receipt, or the state table was lost. The two look the same, so it goes only
/// once its rows are written or an operator discards them.
pub async fn without_chunk(
    walk: Walk<'_>,
    key: &SetAsideKey,
    visit: &mut Visit,
) -> Result<(), StoreError> {
    let (run, request) = (walk.run, &key.chunk.request);
    if run.bucket.has_pending(request).await? || run.state.chunk(&key.chunk).await?.exists() {
        return Ok(());
    }
    let is_spent = match key.content {
        Content::Payload => walk.action == Action::Discard && walk.options.selection.code.is_none(),
        Content::Rows => {
            let Some((context, rows)) = run.ledger.rows_to_map(key).await? else {
                return Ok(());
            };
            let decided = reprocess::decide(walk, key, &visit.chunk, &context, rows).await?;
            visit.work &= decided.work;
            decided.untouched.is_empty()
                && decided.decisions.iter().all(|row| row.set_aside.is_none())
        }
    };
    if is_spent {
        return run.bucket.delete(vec![key.to_string()]).await;
    }
    run.reporter.problem(Some(request.id), format_args!("{key} has no receipt, and is kept"));
    Ok(())
}
