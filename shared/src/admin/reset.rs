//! Resets the tags, tombstones and watermark of a key or a scope, so that the next row wins
//! whatever its version.

use forebay_format::{
    map::{ItemKey, KeyHash, tag::Tag},
    value::Value,
};
use serde::Serialize;

use crate::{
    runtime::{
        DatasetTask, Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{ErrorClass, StoreError, state::scopes::ScopeId, table::Fingerprints},
    write::RowWriter,
};

/// The changes that a reset has made, or in a dry run would make.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    /// The number of items whose tags are lowered. Their other attributes stay as they are.
    pub items: u64,
    /// The number of tombstones that are cleared.
    pub deletes: u64,
    /// This is true if a snapshot's watermark is cleared.
    #[serde(rename = "floor")]
    pub watermark: bool,
    /// This is true if one key was reset and its scope still has a watermark, which continues to
    /// supersede rows with a lower rank.
    #[serde(rename = "floorRemains")]
    pub watermark_remains: bool,
}

pub async fn reset_key(
    writer: &RowWriter<'_>,
    key: ItemKey<'_>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let task = writer.task;
    let name = &task.dataset.name;
    let mut reset = Reset::default();
    if let Some(rules) = &task.dataset.snapshot {
        let scope = task.state.scope(name, ScopeId::around(&key.values, rules.scope)).await?;
        reset.watermark_remains = scope.watermark.is_some();
    }

    let hash = [key.hash()];
    if task.state.tombstones(name, &hash).await?.iter().any(|tombstone| tombstone.tag.is_some()) {
        reset.deletes = clear_tombstones(task, &hash, dry_run).await?;
    }

    let stored = task.tables.tags(&[&key]).await?;
    let items = stored.into_iter().filter_map(|stored| Some((key.clone(), stored.tag?))).collect();
    reset.items = lower_tags(writer, items, dry_run).await?;

    Ok(reset)
}

/// Resets every key of a scope, and clears its watermark. `partition` is `None` if the scope is the
/// whole dataset.
pub async fn reset_scope(
    writer: &RowWriter<'_>,
    partition: Option<Value>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let task = writer.task;
    let name = &task.dataset.name;
    let mut reset = Reset::default();
    let scope = ScopeId(partition.as_ref().map(|key| KeyHash::of(std::slice::from_ref(key))));
    reset.watermark = task.state.scope(name, scope).await?.watermark.is_some();
    if reset.watermark && !dry_run {
        task.state.clear_watermark(name, scope, None).await?;
    }

    if task.dataset.remember_deletes.is_some() {
        let tombstones = task.state.tombstones_in(name, scope).await?;
        reset.deletes = clear_tombstones(task, &tombstones, dry_run).await?;
    }

    let fingerprints = Fingerprints::default();
    let table = task.first_table();
    let mut after = None;
    loop {
        let page = table.read_scope(partition.as_ref(), after.as_ref(), &fingerprints).await?;
        let items = page
            .items
            .into_iter()
            .filter_map(|item| Some((table.schema.key_from(&item.key)?, item.tag)));
        reset.items += lower_tags(writer, items.collect(), dry_run).await?;
        after = page.next;
        if after.is_none() {
            return Ok(reset);
        }
    }
}

async fn clear_tombstones(
    task: &DatasetTask<'_>,
    keys: &[KeyHash],
    dry_run: bool,
) -> Result<u64, StoreError> {
    if !dry_run {
        let calls =
            keys.iter().map(|key| task.state.clear_tombstone(&task.dataset.name, *key, None));
        any_order(STORE_CALLS, calls).await.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(keys.len() as u64)
}

async fn lower_tags(
    writer: &RowWriter<'_>,
    items: Vec<(ItemKey<'_>, Tag)>,
    dry_run: bool,
) -> Result<u64, StoreError> {
    let changes = items.into_iter().map(|(key, tag)| (key, tag.clone(), tag.reset()));
    let changes = Vec::from_iter(changes.filter(|(_, tag, lowered)| tag != lowered));
    let count = changes.len() as u64;
    if !dry_run && writer.retag(changes).await? == Work::Remains {
        return Err(StoreError::new(
            ErrorClass::Transient,
            "The reset",
            "the table did not take every write",
            "run it again",
        ));
    }
    Ok(count)
}
