//! Counts the rows that a replay will leave out, so that the command can report them.
//!
//! The command only queues a replay, so it predicts the count by reading the rows' items. What
//! really leaves a row out is the condition on its write, and the replay's receipt has the final
//! count.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Action, Item, KeyDigest, KeyHash, Mapper, RequestContext, key_text},
    model::ids::{RequestId, RequestRef},
    settings::WriteMode,
};

use crate::{
    ledger::{Ledger, WrittenBefore},
    payloads::archive::Archived,
    runtime::{DatasetTask, Work},
    store::{
        ErrorClass, StoreError,
        batch_get::BATCH_KEYS,
        state::{chunk::CHUNK_ROWS, scopes::ScopeId},
    },
};

/// Adds the rows of one archived request to the report.
pub async fn count(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    original: Archived,
) -> Result<Work, StoreError> {
    match count_rows(task, ledger, &original).await {
        // The request's replay will fail for the same reason, and get a receipt that says so.
        Err(error) if error.class == ErrorClass::Unreadable => Ok(Work::Done),
        counted => counted.map(|()| Work::Done),
    }
}

async fn count_rows(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    original: &Archived,
) -> Result<(), StoreError> {
    let request = RequestRef { id: RequestId::new(&task.clock), ..original.request.clone() };
    let Some((mut body, context)) =
        original.open(task.bucket, request, task.dataset.layout()).await?
    else {
        return Ok(());
    };
    let context = RequestContext { replay_of: Some(original.request.id), ..context };
    let mapper = Mapper::new(&task.dataset.schema, &context).without_checks();
    loop {
        let records = body.next_batch().await?;
        let Some((first, _)) = records.first() else { return Ok(()) };
        let Some(chunk) = ledger.original_chunk(&context, first / CHUNK_ROWS).await? else {
            return Ok(());
        };
        let mut rows = Vec::new();
        for (row, record) in &records {
            let Ok(item) = mapper.map(*row, record) else { continue };
            let key = KeyDigest::of(task.dataset.table.as_deref(), item.action, &item.keys);
            match chunk.written_before(*row, key) {
                WrittenBefore::No => {}
                before => rows.push((item, before)),
            }
        }
        for rows in rows.chunks(BATCH_KEYS) {
            for (_, before) in without_a_tag(task, rows).await? {
                task.reporter.update(|report| match before {
                    WrittenBefore::Unknown => report.not_recreated_unsure += 1,
                    _ => report.not_recreated += 1,
                });
            }
        }
    }
}

type ReplayedRow<'a> = (Item<'a>, WrittenBefore);

/// Returns the rows whose items are gone or have lost their tags, unless Forebay itself has deleted
/// those items.
async fn without_a_tag<'r, 'a>(
    task: &DatasetTask<'_>,
    rows: &'r [ReplayedRow<'a>],
) -> Result<Vec<&'r ReplayedRow<'a>>, StoreError> {
    let dataset = task.dataset;
    let distinct =
        BTreeMap::from_iter(rows.iter().map(|(item, _)| (key_text(&item.keys), item.keys.clone())));
    let distinct = Vec::from_iter(distinct.into_values());
    let stored = BTreeMap::from_iter(task.table.tags_of_items(&distinct).await?);
    let mut rows = Vec::from_iter(rows.iter().filter(|(item, _)| {
        match stored.get(&key_text(&item.keys)) {
            Some(Some(_tag)) => false,
            // With `merge`, Forebay's own delete leaves an item without a tag, so such an item is
            // no sign that the table's owner has replaced it.
            Some(None) => item.action == Action::Upsert || dataset.write == WriteMode::Replace,
            None => item.action == Action::Upsert,
        }
    }));

    if dataset.remember_deletes.is_some() {
        let keys = Vec::from_iter(rows.iter().map(|(item, _)| KeyHash::of(&item.keys)));
        let mut deletes = task.state.tombstones(&dataset.name, &keys).await?.into_iter();
        rows.retain(|(item, _)| deletes.next().flatten().is_none_or(|delete| delete < item.tag));
    }
    if let (Some(rules), Some((first, _))) = (&dataset.snapshot, rows.first()) {
        // All rows of a request are in one scope.
        let scope =
            task.state.scope(&dataset.name, ScopeId::around(&first.keys, rules.scope)).await?;
        rows.retain(|(item, _)| {
            scope.watermark.as_ref().is_none_or(|watermark| *watermark < item.tag)
        });
    }
    Ok(rows)
}
