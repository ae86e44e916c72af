//! Shows the first few items that an undo changes, as they are now and as they will be.

use std::collections::BTreeMap;

use forebay_format::{
    map::{ItemKey, Mapper, rank_entry::NameHash},
    value::json::{members_in_order, to_raw_json},
};
use serde_json::value::RawValue;

use super::{
    decide::ItemChange,
    history::{History, KeptRow},
    patch::PatchPlan,
    plan::Plan,
};
use crate::{
    query::{BeforeAndAfter, item_json, key_json},
    runtime::DatasetTask,
    store::StoreError,
};

const EXAMPLES: usize = 5;

pub async fn of_plan(
    task: &DatasetTask<'_>,
    history: &History,
    plan: &Plan<'_>,
) -> Result<Vec<BeforeAndAfter>, StoreError> {
    let changed = plan.keys.iter().filter(|key| {
        matches!(key.item, ItemChange::Restore(..) | ItemChange::Delete(_))
            || key.patch().is_some_and(PatchPlan::changes_values)
    });
    let mut examples = Vec::new();
    for planned in Vec::from_iter(changed.take(EXAMPLES)) {
        let key = &planned.key;
        let before = task.tables.of(key.kind).item(&key.values).await?.map(|(item, _)| item);
        let after = match &planned.item {
            ItemChange::Restore(row, _) => item_of(task, history, (row, key)).await?,
            ItemChange::Patch(patch) if !patch.empties => {
                Some(patched(task, history, (patch, key), before.as_deref()).await?)
            }
            _ => None,
        };
        examples.push(BeforeAndAfter { key: key_json(key), before, after });
    }
    Ok(examples)
}

/// Returns a patched item with the attributes that the plan removes and restores.
async fn patched(
    task: &DatasetTask<'_>,
    history: &History,
    (plan, key): (&PatchPlan, &ItemKey<'_>),
    before: Option<&RawValue>,
) -> Result<Box<RawValue>, StoreError> {
    let members = |json: &RawValue| {
        let members = members_in_order(json).unwrap_or_default().into_iter();
        BTreeMap::from_iter(members.map(|(name, value)| (name.into_owned(), value.to_owned())))
    };
    let mut by_row = BTreeMap::<_, (&KeptRow, Vec<NameHash>)>::new();
    for (name, row) in &plan.restore {
        by_row.entry(&row.tag).or_insert((row, Vec::new())).1.push(*name);
    }
    let mut after = members(before.unwrap_or(&key_json(key)));
    after.retain(|name, _| !plan.remove.contains(&NameHash::of(name)));
    for (row, names) in by_row.into_values() {
        let is_restored = |name: &String| names.contains(&NameHash::of(name));
        after.retain(|name, _| !is_restored(name));
        let restored = item_of(task, history, (row, key)).await?;
        after.extend(
            restored
                .iter()
                .flat_map(|json| members(json))
                .filter(|(name, value)| is_restored(name) && value.get() != "null"),
        );
    }
    Ok(to_raw_json(&after))
}

async fn item_of(
    task: &DatasetTask<'_>,
    history: &History,
    (wanted, key): (&KeptRow, &ItemKey<'_>),
) -> Result<Option<Box<RawValue>>, StoreError> {
    let Some((mut body, context)) = history.payloads[&wanted.request].open_in(task).await? else {
        return Ok(None);
    };
    while let Some((row, record)) = body.next().await? {
        if row == wanted.row {
            let items =
                Mapper::new(&task.dataset.schema, &context).without_checks().map(row, &record);
            let own = items.iter().flatten().find(|item| item.key.kind.index == key.kind.index);
            return Ok(own.map(item_json));
        }
    }
    Ok(None)
}
