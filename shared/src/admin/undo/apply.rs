//! Writes an undo's plan, through the same writer, ordering check and pacing as any other job.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, Mapper, tag::Tag},
    model::{ids::RequestId, receipt::RowCounts},
};

use super::{
    decide::ItemChange,
    history::History,
    plan::{KeyPlan, Plan},
    report::Undo,
};
use crate::{
    admin::replay::copy_to_pending,
    payloads::archive::{self, RemovedBy},
    runtime::{
        DatasetTask, RunOptions, Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{StoreError, state::scopes::Shrinkage},
    write::{Calls, MappedRow, Outcome, RowWriter},
};

const KEYS_PER_LIST: usize = 2000;
/// This many items are deleted between two reports of progress.
const DELETES_AT_ONCE: usize = 500;

/// The items to restore from one payload, by the position of the row and the index of the kind. Each has
/// its new tag, and the tag that its key has now.
type Restorations<'p> = BTreeMap<(u32, usize), (&'p Tag, Option<&'p Tag>)>;

/// Makes the plan's changes, and adds them to the report. A change that fails is found again by the
/// next pass.
pub async fn apply(
    writer: &RowWriter<'_>,
    options: &RunOptions,
    history: &History,
    plan: &Plan<'_>,
    undo: &mut Undo,
) -> Result<(), StoreError> {
    // The tombstones and watermarks come first, because they would supersede the writes below.
    move_ranks(writer, plan, undo).await?;

    list_removed_keys(writer.task, plan).await?;
    let resets = plan.keys.iter().filter_map(|key| {
        let tag = key.tag_to_reset()?;
        Some((key.key.clone(), tag.clone(), tag.reset()))
    });
    let _: Work = writer.retag(resets.collect()).await?;

    let mut deletes = Vec::from_iter(plan.keys.iter().flat_map(KeyPlan::deletes));
    let mut by_payload = BTreeMap::<RequestId, Restorations>::new();
    for KeyPlan { key, stored, item, .. } in &plan.keys {
        if let ItemChange::Restore(row, tag) = item {
            let rows = by_payload.entry(row.request).or_default();
            rows.insert((row.row, key.kind.index), (tag, stored.item.as_ref()));
        }
    }
    while !deletes.is_empty() {
        let some = deletes.split_off(deletes.len().saturating_sub(DELETES_AT_ONCE));
        undo.deleted += count_done(writer.task, history, writer.remove(some).await);
    }
    undo.restored += restore_all(writer, history, &by_payload).await?;
    Box::pin(apply_to_patched_items(writer, history, plan, undo)).await?;

    for id in plan.snapshots_to_replay() {
        let task = writer.task;
        if copy_to_pending(task, options, &history.payloads[&id], RequestId::new(&task.clock))
            .await?
        {
            undo.replayed_snapshots.push(id);
        }
    }
    Ok(())
}

/// Resets the undone ranks, which lets the other rows win their attributes back as ordinary patches.
async fn apply_to_patched_items(
    writer: &RowWriter<'_>,
    history: &History,
    plan: &Plan<'_>,
    undo: &mut Undo,
) -> Result<(), StoreError> {
    let patched = Vec::from_iter(plan.keys.iter().filter_map(|key| Some((key, key.patch()?))));
    let is_undone = |rank: &Tag| history.is_undone(rank);
    let edits = patched.iter().filter(|(_, patch)| patch.needs_an_edit()).map(|(key, patch)| {
        writer.take_back_patches(
            key.key.clone(),
            &is_undone,
            (&patch.remove, patch.empties),
            key.tombstone.as_ref(),
        )
    });
    let _: Work = any_order(STORE_CALLS, Vec::from_iter(edits).into_iter())
        .await
        .into_iter()
        .collect::<Result<_, _>>()?;

    let mut deletes = Vec::new();
    let mut by_payload = BTreeMap::<RequestId, Restorations>::new();
    for (KeyPlan { key, stored, .. }, patch) in patched {
        deletes.extend(patch.delete.clone().map(|rank| Item::removal(key.clone(), rank)));
        for (_, row) in &patch.restore {
            let rows = by_payload.entry(row.request).or_default();
            rows.insert((row.row, key.kind.index), (&row.tag, stored.item.as_ref()));
        }
        undo.count_patched(key, patch.empties, patch.changes_values());
    }
    restore_all(writer, history, &by_payload).await?;
    writer.remove(deletes).await;
    Ok(())
}

async fn restore_all(
    writer: &RowWriter<'_>,
    history: &History,
    by_payload: &BTreeMap<RequestId, Restorations<'_>>,
) -> Result<u64, StoreError> {
    let restorations =
        Vec::from_iter(by_payload.iter().map(|(id, rows)| restore(writer, history, *id, rows)));
    any_order(STORE_CALLS, restorations.into_iter()).await.into_iter().sum()
}

async fn move_ranks(
    writer: &RowWriter<'_>,
    plan: &Plan<'_>,
    undo: &mut Undo,
) -> Result<(), StoreError> {
    let task = writer.task;
    let name = &task.dataset.name;
    let changed = Vec::from_iter(plan.keys.iter().filter(|key| key.changes_the_tombstone()));
    let calls = changed.iter().map(|key| {
        writer.replace_tombstone(&key.key, key.stored.delete.as_ref(), key.tombstone.as_ref())
    });
    any_order(STORE_CALLS, calls).await.into_iter().collect::<Result<(), _>>()?;
    undo.tombstones += changed.len() as u64;

    for (&id, scope) in &plan.scopes {
        if !scope.moves_the_watermark() {
            continue;
        }
        let from = scope.stored_watermark.as_ref();
        match &scope.watermark {
            // The items that the undone snapshot has removed come back, so its losses do not count.
            Some(to) => {
                task.state.move_watermark(name, id, from, to, &Shrinkage::default()).await?
            }
            None => task.state.clear_watermark(name, id, from).await?,
        }
        undo.watermark = true;
    }
    Ok(())
}

/// Lists the keys that lose their items, so that a later pass or undo does not take that for the work
/// of the table's owner. An operator may delete an uncertain item by hand, so those are included.
async fn list_removed_keys(task: &DatasetTask<'_>, plan: &Plan<'_>) -> Result<(), StoreError> {
    let mut by_request = BTreeMap::<RequestId, Vec<_>>::new();
    for key in &plan.keys {
        if let Some(request) = key.remover
            && (matches!(key.item, ItemChange::Delete(_)) || key.tag_to_reset().is_some())
        {
            by_request.entry(request).or_default().push(key.key.stored());
        }
    }
    for (request, keys) in by_request {
        for keys in keys.chunks(KEYS_PER_LIST) {
            archive::put_removed_keys(
                task.bucket,
                &task.dataset.name,
                request,
                RemovedBy::Undo,
                keys,
            )
            .await?;
        }
    }
    Ok(())
}

/// Writes rows of one payload again, and returns how many were written.
async fn restore(
    writer: &RowWriter<'_>,
    history: &History,
    request: RequestId,
    rows: &Restorations<'_>,
) -> Result<u64, StoreError> {
    let task = writer.task;
    let Some((mut body, context)) = history.payloads[&request].open_in(task).await? else {
        return Ok(0);
    };
    let mapper = Mapper::new(&task.dataset.schema, &context).without_checks();
    let mut restored = 0;
    loop {
        let records = body.next_batch().await?;
        if records.first().is_none_or(|(first, _)| rows.range((*first, 0)..).next().is_none()) {
            return Ok(restored);
        }
        let mut items = Vec::new();
        for (row, record) in &records {
            if rows.range((*row, 0)..=(*row, usize::MAX)).next().is_none() {
                continue;
            }
            for item in mapper.map(*row, record).into_iter().flatten() {
                let Some((tag, replaces)) = rows.get(&(*row, item.key.kind.index)) else {
                    continue;
                };
                items.push(MappedRow::of_item(Item {
                    tag: (*tag).clone(),
                    // A patch must not replace a rank that is no undone request's.
                    replaces: replaces.filter(|_| !item.key.kind.is_patched()).cloned(),
                    // The table's owner may replace or delete the item before this write.
                    only_if_tagged: replaces.is_some(),
                    ..item
                }));
            }
        }
        let results = writer.write(Box::new(items.into_iter()), Calls::Batched).await;
        restored +=
            count_done(task, history, results.into_iter().map(|(outcome, _)| outcome).collect());
    }
}

/// Counts the writes that have taken effect, and shows them as progress.
fn count_done(task: &DatasetTask<'_>, history: &History, mut outcomes: Vec<Outcome>) -> u64 {
    outcomes.retain(|outcome| matches!(outcome, Outcome::Written | Outcome::Deleted));
    let counts = RowCounts::of(outcomes.iter().map(Outcome::state));
    task.reporter.committed(history.target, counts, Work::Remains);
    counts.total
}
