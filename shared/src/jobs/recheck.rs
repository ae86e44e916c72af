//! The delete recheck, which removes items that a slow writer has created again after their delete.
//!
//! A recheck is due once no writer that missed the delete's tombstone can still be writing.

use forebay_format::{
    map::{Item, KeyHash, KeyText, key_text},
    value::Value,
};

use crate::{
    deployment::Run,
    runtime::{DatasetReport, DatasetTask, TimerQueue, Work, concurrently::STORE_CALLS},
    store::{StoreError, batch_get::BATCH_KEYS, bucket::timers::Timer},
    write::{Outcome, RowWriter},
};

/// Fires the dataset's delete rechecks that are due.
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
    let texts: Vec<KeyText> = serde_json::from_slice(&object.body)
        .map_err(|cause| StoreError::unreadable("Reading the keys for a delete recheck", cause))?;
    // A key that does not fit the schema belongs to a table that the dataset no longer uses.
    let keys: Vec<_> =
        texts.iter().filter_map(|text| task.dataset.schema.keys_from(text)).collect();
    let mut revived = Vec::new();
    for keys in keys.chunks(BATCH_KEYS) {
        revived.extend(revived_among(task, keys).await?);
    }
    let outcomes = writer.remove(revived).await;
    let removed = outcomes.iter().filter(|outcome| **outcome == Outcome::Deleted).count();
    task.reporter.update(|report| report.removed += removed as u64);
    Ok(Work::done_if(outcomes.iter().all(Outcome::is_settled)))
}

/// Returns a removal for each item that ranks below its key's tombstone. The tombstone is read
/// again, because a replay may have lowered it since the delete.
async fn revived_among(
    task: &DatasetTask<'_>,
    keys: &[Vec<Value>],
) -> Result<Vec<Item<'static>>, StoreError> {
    let tags = task.table.tags(keys).await?;
    let tag_of = |keys: &[Value]| Some(&tags.iter().find(|(text, _)| *text == key_text(keys))?.1);
    let present: Vec<_> = keys.iter().filter_map(|keys| Some((keys, tag_of(keys)?))).collect();
    let hashes: Vec<_> = present.iter().map(|(keys, _)| KeyHash::of(keys)).collect();
    let deletes = task.state.tombstones(&task.dataset.name, &hashes).await?;
    let revived = present.into_iter().zip(deletes).filter_map(|((keys, tag), delete)| {
        Some(Item::removal(keys.clone(), delete.filter(|delete| tag < delete)?))
    });
    Ok(revived.collect())
}
