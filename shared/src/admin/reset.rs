//! Takes away all that ranks a key or a scope, so that the next row wins whatever its version.

use forebay_format::{
    map::{KeyHash, tag::Tag},
    value::Value,
};
use serde::Serialize;

use crate::{
    runtime::{
        DatasetTask, Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{Class, StoreError, state::scopes::ScopeId, table::Fingerprints},
    write::RowWriter,
};

/// What a reset has changed, or in a dry run would.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    /// Items whose tags are lowered. Their values stay.
    pub items: u64,
    /// Remembered deletes that are forgotten.
    pub deletes: u64,
    /// Whether a snapshot's floor is cleared.
    #[serde(rename = "floor")]
    pub watermark: bool,
    /// For one key: a snapshot's floor remains, and goes on beating lower rows.
    #[serde(rename = "floorRemains")]
    pub watermark_remains: bool,
}

pub async fn reset_key(
    writer: &RowWriter<'_>,
    keys: Vec<Value>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let task = writer.task;
    let (name, table, mut reset) = (&task.dataset.name, task.table, Reset::default());
    if let Some(rules) = &task.dataset.snapshot {
        reset.watermark_remains =
            task.state.scope(name, ScopeId::around(&keys, rules.scope)).await?.watermark.is_some();
    }
    let hash = [KeyHash::of(&keys)];
    if task.state.tombstones(name, &hash).await?.iter().any(Option::is_some) {
        reset.deletes = forget(task, &hash, dry_run).await?;
    }
    let tags = table.tags(std::slice::from_ref(&keys)).await?;
    reset.items =
        lower(writer, tags.into_iter().map(|(_, tag)| (keys.clone(), tag)).collect(), dry_run)
            .await?;
    Ok(reset)
}

/// `partition` is nothing if the scope is the whole dataset.
pub async fn reset_scope(
    writer: &RowWriter<'_>,
    partition: Option<Value>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let task = writer.task;
    let (name, table, mut reset) = (&task.dataset.name, task.table, Reset::default());
    let scope = ScopeId(partition.as_ref().map(|key| KeyHash::of(std::slice::from_ref(key))));
    reset.watermark = task.state.scope(name, scope).await?.watermark.is_some();
    if reset.watermark && !dry_run {
        task.state.clear_watermark(name, scope).await?;
    }
    if task.dataset.remember_deletes.is_some() {
        reset.deletes =
            forget(task, &task.state.tombstones_in(name, scope).await?, dry_run).await?;
    }
    let (fingerprints, mut after) = (Fingerprints::default(), None);
    loop {
        let page = table.read_scope(partition.as_ref(), after.as_ref(), &fingerprints).await?;
        let items = page
            .items
            .into_iter()
            .filter_map(|item| Some((task.dataset.schema.keys_from(&item.key)?, item.tag)));
        reset.items += lower(writer, items.collect(), dry_run).await?;
        after = page.next;
        if after.is_none() {
            return Ok(reset);
        }
    }
}

async fn forget(
    task: &DatasetTask<'_>,
    keys: &[KeyHash],
    dry_run: bool,
) -> Result<u64, StoreError> {
    let calls = keys
        .iter()
        .filter(|_| !dry_run)
        .map(|key| task.state.clear_tombstone(&task.dataset.name, *key));
    any_order(STORE_CALLS, calls).await.into_iter().collect::<Result<(), _>>()?;
    Ok(keys.len() as u64)
}

async fn lower(
    writer: &RowWriter<'_>,
    items: Vec<(Vec<Value>, Tag)>,
    dry_run: bool,
) -> Result<u64, StoreError> {
    let changes = items.into_iter().map(|(keys, tag)| (keys, tag.clone(), tag.reset()));
    let changes = Vec::from_iter(changes.filter(|(_, tag, lower)| tag != lower));
    let count = changes.len() as u64;
    if !dry_run && writer.retag(changes).await? == Work::Remains {
        return Err(StoreError::new(
            Class::Transient,
            "The reset",
            "the table did not take every write",
            "run it again",
        ));
    }
    Ok(count)
}
