//! The facts that processing, retries and redrives all record about a row besides its outcome.

use std::collections::BTreeSet;

use forebay_format::{
    map::{Item, Items, Mapper, NoItem, RequestContext},
    model::{codes::RowCode, receipt::RowState},
    read::Record,
};

use crate::{
    ledger::{Decision, KeyDigests, OriginalChunk, SetAsideRow},
    runtime::DatasetTask,
    store::StoreError,
    write::withdraw_deletes,
};

/// Returns the digests of the keys under which a row is tried. A row that is rejected for repeating a
/// key has digests too, from which a redrive can tell that its key has been corrected.
pub fn key_digests<'r>(
    mapper: Mapper<'r>,
    record: &'r Record,
    items: &Result<Items<'_>, NoItem>,
) -> KeyDigests {
    match items {
        Ok(items) => items.iter().map(Item::key_digest).collect(),
        Err(NoItem::Rejected(error)) if error.code == RowCode::RepeatedKey => {
            let keys = mapper.without_checks().keys_of(record).unwrap_or_default();
            keys.iter().map(|key| key.digest(false)).collect()
        }
        Err(_) => KeyDigests::new(),
    }
}

/// Applies to a replayed row what the ledger knows of its original. A discarded row is rejected,
/// and a row that was written before does not recreate its items.
pub fn limit_replayed_row(
    original: &OriginalChunk,
    row: u32,
    items: &mut Result<Items<'_>, NoItem>,
) {
    if original.is_discarded(row) {
        *items = Err(RowCode::Cancelled.because("it was discarded").into());
    }
    for item in items.iter_mut().flatten() {
        original.forbid_recreating(item, row);
    }
}

/// Drops the copies of a replay's rejected rows that are kept elsewhere or are discarded.
pub fn drop_needless_copies(original: &OriginalChunk, decisions: &mut [Decision]) {
    for decision in decisions {
        if decision.state == RowState::Rejected && !original.needs_a_copy(decision.row) {
            decision.set_aside = None;
        }
    }
}

/// Keeps the deletes among these rows from taking effect later. Returns the positions of those that
/// have taken effect already.
pub async fn stop_deletes(
    task: &DatasetTask<'_>,
    context: &RequestContext,
    rows: &[&SetAsideRow],
) -> Result<BTreeSet<u32>, StoreError> {
    if task.dataset.remember_deletes.is_none() || rows.is_empty() {
        return Ok(BTreeSet::new());
    }
    let mapper = Mapper::new(&task.dataset.schema, context).without_checks();
    let mut items = Vec::new();
    for SetAsideRow { row, record, .. } in rows {
        items.extend(mapper.map(*row, record).into_iter().flatten().map(|item| (*row, item)));
    }
    Box::pin(withdraw_deletes(task, items)).await
}

/// Makes the table agree with the decisions that reject deletes as cancelled. A delete that has
/// removed its item already counts as `deleted` instead.
pub async fn stop_cancelled_deletes(
    task: &DatasetTask<'_>,
    context: &RequestContext,
    decisions: &mut [Decision],
) -> Result<(), StoreError> {
    let set_aside = decisions.iter().filter_map(|decision| decision.set_aside.as_ref());
    let cancelled = Vec::from_iter(set_aside.filter(|row| row.error.code == RowCode::Cancelled));
    let have_taken_effect = stop_deletes(task, context, &cancelled).await?;
    for decision in decisions {
        if have_taken_effect.contains(&decision.row) {
            decision.state = RowState::Deleted;
            decision.set_aside = None;
        }
    }
    Ok(())
}

/// Adds to the task's report the rejected rows of a commit that should raise the alarm.
pub fn report_rejections(task: &DatasetTask<'_>, decisions: &[Decision]) {
    let raises_alarm = |code: RowCode| {
        if code.is_the_senders_fault() {
            task.dataset.alarm_on_rejected
        } else {
            code != RowCode::Cancelled
        }
    };
    let rejected = decisions.iter().filter(|decision| decision.state == RowState::Rejected);
    let kept = rejected.filter_map(|decision| decision.set_aside.as_ref());
    let rows = kept.filter(|row| raises_alarm(row.error.code)).count();
    task.reporter.update(|report| report.alarming_rows += rows as u64);
}
