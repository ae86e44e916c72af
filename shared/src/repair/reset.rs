//! Takes away all that ranks a key or a scope, so that the next row wins whatever its version.

use serde::Serialize;

use crate::{
    deployment::DatasetRun,
    mapping::{KeyHash, tag::Tag},
    run::{
        Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{Class, StoreError, state::scopes::ScopeId, table::Fingerprints},
    value::Value,
};

/// What a reset has changed, or in a dry run would.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reset {
    /// Items whose tags are lowered. Their values stay.
    pub items: u64,
    /// Remembered deletes that are forgotten.
    pub deletes: u64,
    /// Whether a snapshot's floor is cleared.
    pub floor: bool,
    /// For one key: a snapshot's floor remains, and goes on beating lower rows.
    pub floor_remains: bool,
}

pub async fn reset_key(
    run: &DatasetRun<'_>,
    keys: Vec<Value>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let (name, table, mut reset) =
        (&run.dataset.name, run.deployment.stores.table(run.dataset), Reset::default());
    if let Some(rules) = &run.dataset.snapshot {
        reset.floor_remains =
            run.state.scope(name, ScopeId::around(&keys, rules.scope)).await?.floor.is_some();
    }
    let hash = [KeyHash::of(&keys)];
    if run.state.remembered_deletes(name, &hash).await?.iter().any(Option::is_some) {
        reset.deletes = forget(run, &hash, dry_run).await?;
    }
    let tags = table.tags(std::slice::from_ref(&keys)).await?;
    reset.items =
        lower(run, tags.into_iter().map(|(_, tag)| (keys.clone(), tag)).collect(), dry_run).await?;
    Ok(reset)
}

/// `partition` is nothing if the scope is the whole dataset.
pub async fn reset_scope(
    run: &DatasetRun<'_>,
    partition: Option<Value>,
    dry_run: bool,
) -> Result<Reset, StoreError> {
    let (name, table, mut reset) =
        (&run.dataset.name, run.deployment.stores.table(run.dataset), Reset::default());
    let scope = ScopeId(partition.as_ref().map(|key| KeyHash::of(std::slice::from_ref(key))));
    reset.floor = run.state.scope(name, scope).await?.floor.is_some();
    if reset.floor && !dry_run {
        run.state.clear_floor(name, scope).await?;
    }
    if run.dataset.remember_deletes.is_some() {
        reset.deletes = forget(run, &run.state.deletes_in(name, scope).await?, dry_run).await?;
    }
    let (fingerprints, mut after) = (Fingerprints::default(), None);
    loop {
        let page = table.read_scope(partition.as_ref(), after.as_ref(), &fingerprints).await?;
        let items = page
            .items
            .into_iter()
            .filter_map(|item| Some((run.dataset.schema.keys_from(&item.key)?, item.tag)));
        reset.items += lower(run, items.collect(), dry_run).await?;
        after = page.next;
        if after.is_none() {
            return Ok(reset);
        }
    }
}

async fn forget(run: &DatasetRun<'_>, keys: &[KeyHash], dry_run: bool) -> Result<u64, StoreError> {
    let calls = keys
        .iter()
        .filter(|_| !dry_run)
        .map(|key| run.state.forget_delete(&run.dataset.name, *key));
    any_order(STORE_CALLS, calls).await.into_iter().collect::<Result<(), _>>()?;
    Ok(keys.len() as u64)
}

async fn lower(
    run: &DatasetRun<'_>,
    items: Vec<(Vec<Value>, Tag)>,
    dry_run: bool,
) -> Result<u64, StoreError> {
    let changes = items.into_iter().map(|(keys, tag)| (keys, tag.clone(), tag.reset()));
    let changes = Vec::from_iter(changes.filter(|(_, tag, lower)| tag != lower));
    let count = changes.len() as u64;
    if !dry_run && run.writer.retag(changes).await? == Work::Remains {
        return Err(StoreError::new(
            Class::Transient,
            "The reset",
            "the table did not take every write",
            "run it again",
        ));
    }
    Ok(count)
}
