//! The recheck, which removes the items that a slow writer has created again after their delete, and
//! the children that it has left behind.
//!
//! A recheck is due once no writer that it concerns can still be writing.

use forebay_format::map::{Item, ItemKey, tag::Tag};

use crate::{
    deployment::Run,
    runtime::{DatasetReport, DatasetTask, TimerQueue, Work, concurrently::STORE_CALLS},
    store::{StoreError, bucket::timers::Timer},
    write::{Outcome, Recheck, RowWriter},
};

/// Fires the dataset's rechecks that are due.
pub async fn run_rechecks(
    run: &Run<'_>,
    task: &DatasetTask<'_>,
    timers: TimerQueue<'_>,
) -> DatasetReport {
    let writer = run.writer(task);
    let firing = timers.fire_due(&[], STORE_CALLS, |timer| recheck(&writer, timer));
    writer.report(writer.if_allowed(task.finish(firing)).await)
}

async fn recheck(writer: &RowWriter<'_>, timer: Timer) -> Result<Work, StoreError> {
    let task = writer.task;
    let Some(object) = task.bucket.get(&timer.to_string(), None).await? else {
        return Ok(Work::Done);
    };
    let rechecks: Vec<Recheck> = serde_json::from_slice(&object.body)
        .map_err(|cause| StoreError::unreadable("Reading the keys for a recheck", cause))?;
    // A key that does not fit the schema belongs to a table that the dataset no longer uses.
    let schema = &task.dataset.schema;
    let mut keys = Vec::from_iter(rechecks.iter().filter_map(|recheck| match recheck {
        Recheck::Deleted(key) => Some((schema.key_from(key)?, None)),
        Recheck::Children { parent, tag } => {
            Some((schema.key_from(parent)?, Some(Tag::stored(tag))))
        }
    }));

    let deleted = keys.iter().filter(|(_, row)| row.is_none()).map(|(key, _)| key);
    let outcomes = writer.remove(revived_among(task, deleted.collect()).await?).await;
    let removed = outcomes.iter().filter(|outcome| **outcome == Outcome::Deleted).count();
    task.reporter.update(|report| report.removed += removed as u64);
    let mut work = Work::done_if(outcomes.iter().all(Outcome::is_settled));
    keys.retain(|(key, _)| !key.kind.children.is_empty());
    work &= Box::pin(writer.remove_leftover_children(&keys)).await;
    Ok(work)
}

/// Returns a removal for each item with a rank below its key's tombstone. The tombstone is read
/// again, because a replay may have lowered it since the delete.
async fn revived_among<'k>(
    task: &DatasetTask<'_>,
    keys: Vec<&ItemKey<'k>>,
) -> Result<Vec<Item<'k>>, StoreError> {
    let stored = task.tables.tags(&keys).await?;
    let present = Vec::from_iter(
        keys.into_iter()
            .zip(stored)
            .filter_map(|(key, stored)| Some((key, stored.lowest_rank()?.clone()))),
    );
    let hashes = Vec::from_iter(present.iter().map(|(key, _)| key.hash()));
    let tombstones = task.state.tombstones(&task.dataset.name, &hashes).await?;
    let revived = present.into_iter().zip(tombstones).filter_map(|((key, tag), tombstone)| {
        Some(Item::removal(key.clone(), tombstone.tag.filter(|delete| tag < *delete)?))
    });
    Ok(revived.collect())
}
