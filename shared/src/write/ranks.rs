//! Reads the ranks that are stored for keys, and predicts from them what a write would do.

use std::collections::BTreeMap;

use forebay_format::{
    map::{
        Action, Item, KeyHash, key_text,
        tag::{Tag, TagConflict},
    },
    settings::WriteMode,
    value::Value,
};

use super::outcome::Outcome;
use crate::{
    runtime::{
        DatasetTask,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{StoreError, batch_get::BATCH_KEYS, state::scopes::ScopeId},
};

/// The stored tags that a row of one key must outrank to be written.
#[derive(Debug, Clone, Default)]
pub struct StoredRanks {
    pub has_item: bool,
    /// This is `None` if there is no item, or if another writer has made it.
    pub item: Option<Tag>,
    pub delete: Option<Tag>,
    pub watermark: Option<Tag>,
}

impl StoredRanks {
    /// Returns the ranks in the order of `keys`, which may repeat.
    pub async fn read(task: &DatasetTask<'_>, keys: &[&[Value]]) -> Result<Vec<Self>, StoreError> {
        let dataset = task.dataset;
        let distinct = BTreeMap::from_iter(keys.iter().map(|keys| (key_text(keys), keys.to_vec())));
        let distinct = Vec::from_iter(distinct.into_values());
        let reads = distinct.chunks(BATCH_KEYS).map(|keys| task.table.tags_of_items(keys));
        let mut items = BTreeMap::new();
        for found in in_order(STORE_CALLS, reads).await {
            items.extend(found?);
        }

        let mut deletes = vec![None; keys.len()];
        if dataset.remember_deletes.is_some() {
            let hashes = Vec::from_iter(keys.iter().map(|keys| KeyHash::of(keys)));
            deletes = task.state.tombstones(&dataset.name, &hashes).await?;
        }

        let mut watermarks = BTreeMap::new();
        let mut all = Vec::new();
        for (keys, delete) in keys.iter().zip(deletes) {
            let mut watermark = None;
            if let Some(rules) = &dataset.snapshot {
                let scope = ScopeId::around(keys, rules.scope);
                watermark = match watermarks.get(&scope) {
                    Some(known) => Option::clone(known),
                    None => task.state.scope(&dataset.name, scope).await?.watermark,
                };
                watermarks.insert(scope, watermark.clone());
            }
            let item = items.get(&key_text(keys));
            all.push(Self {
                has_item: item.is_some(),
                item: item.cloned().flatten(),
                delete,
                watermark,
            });
        }
        Ok(all)
    }

    /// Returns the outcome that a write of `item` would have now, if the table accepted it.
    fn outcome_of(&self, item: &Item<'_>, mode: WriteMode) -> Outcome {
        let tag = &item.tag;
        let outranks =
            |other: &Tag| other > tag && tag.against(other.as_str()) == TagConflict::Superseded;
        let is_below = |watermark: &Tag| tag.is_below_watermark(watermark);
        if self.watermark.as_ref().is_some_and(is_below)
            || self.delete.as_ref().is_some_and(outranks)
        {
            return Outcome::SupersededByRemoval;
        }
        if self.item.as_ref().is_some_and(outranks) {
            return Outcome::Superseded;
        }
        let lacks_a_needed_tag = item.only_if_tagged && self.item.is_none();
        match item.action {
            Action::Upsert if lacks_a_needed_tag => Outcome::NotRecreated,
            Action::Upsert => Outcome::Written,
            // With `merge`, Forebay's own delete leaves an item without a tag, so such an item is
            // no sign that the table's owner has replaced it.
            _ if lacks_a_needed_tag && self.has_item && mode == WriteMode::Replace => {
                Outcome::NotRecreated
            }
            _ => Outcome::Deleted,
        }
    }
}

/// Returns the outcome that each row would have, and writes nothing. A row is either an item to
/// write, or the outcome that it has without a write.
pub async fn predict(
    task: &DatasetTask<'_>,
    rows: &[Result<Item<'_>, Outcome>],
) -> Result<Vec<Outcome>, StoreError> {
    let items = Vec::from_iter(rows.iter().flatten());
    let keys = Vec::from_iter(items.iter().map(|item| item.keys.as_slice()));
    let mut ranks = StoredRanks::read(task, &keys).await?.into_iter();
    let mut highest = BTreeMap::new();
    for item in items {
        let tag = highest.entry(item.identity()).or_insert(&item.tag);
        *tag = (*tag).max(&item.tag);
    }
    let outcomes = rows.iter().map(|row| match row {
        Err(outcome) => outcome.clone(),
        Ok(item) => match ranks.next().unwrap_or_default().outcome_of(item, task.dataset.write) {
            Outcome::Written | Outcome::Deleted if item.tag < *highest[&item.identity()] => {
                Outcome::Superseded
            }
            outcome => outcome,
        },
    });
    Ok(outcomes.collect())
}
