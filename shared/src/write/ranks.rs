//! Reads the ranks that are stored for keys, and predicts from them what a write would do.

use std::{collections::BTreeMap, sync::Arc};

use forebay_format::{
    map::{
        Action, Item, ItemKey, Items,
        tag::{Tag, TagConflict},
    },
    schema::{Only, WriteMode},
};

use super::{outcome::Outcome, patch};
use crate::{
    runtime::DatasetTask,
    store::{
        StoreError,
        state::{scopes::ScopeId, tombstones::Tombstone},
        table::{RankedItem, StoredTag},
    },
};

/// The stored tags that a row of one key must outrank to be written.
#[derive(Debug, Clone, Default)]
pub struct StoredRanks {
    pub has_item: bool,
    /// This is `None` if there is no item, or if another writer has made it.
    pub item: Option<Tag>,
    /// This is `None` unless the key's kind is patched.
    pub ranked: Option<Arc<RankedItem>>,
    pub delete: Option<Tag>,
    /// This outranks nothing, but tells an undo that the delete may have taken effect.
    pub withdrawn_delete: Option<Tag>,
    pub watermark: Option<Tag>,
}

impl StoredRanks {
    /// Returns the ranks in the order of `keys`, which may repeat.
    pub async fn read(
        task: &DatasetTask<'_>,
        keys: &[&ItemKey<'_>],
    ) -> Result<Vec<Self>, StoreError> {
        let dataset = task.dataset;
        let items = task.tables.tags(keys).await?;
        let has_deletes = |key: &ItemKey<'_>| key.kind.delete_when.is_some();
        let hashes =
            Vec::from_iter(keys.iter().filter(|key| has_deletes(key)).map(|key| key.hash()));
        let mut tombstones = task.state.tombstones(&dataset.name, &hashes).await?.into_iter();

        let mut watermarks = BTreeMap::new();
        let mut all = Vec::new();
        for (key, StoredTag { has_item, tag: item, ranked }) in keys.iter().zip(items) {
            let mut watermark = None;
            if let Some(rules) = &dataset.snapshot {
                let scope = ScopeId::around(&key.values, rules.scope);
                watermark = match watermarks.get(&scope) {
                    Some(known) => Option::clone(known),
                    None => task.state.scope(&dataset.name, scope).await?.watermark,
                };
                watermarks.insert(scope, watermark.clone());
            }
            let tombstone = if has_deletes(key) { tombstones.next() } else { None };
            let Tombstone { tag: delete, withdrawn } = tombstone.unwrap_or_default();
            all.push(Self {
                has_item,
                item,
                ranked,
                delete,
                withdrawn_delete: withdrawn,
                watermark,
            });
        }
        Ok(all)
    }

    /// Returns the outcome that a write of `item` would have now, if the table accepted it.
    pub fn outcome_of(&self, item: &Item<'_>) -> Outcome {
        let tag = &item.tag;
        let is_ours = self
            .item
            .as_ref()
            .is_some_and(|stored| tag.against(stored.as_str()) == TagConflict::Ours);
        let is_left_out = match item.only() {
            Some(Only::New) => self.has_item && !is_ours,
            Some(Only::Existing) => !self.has_item && !item.only_if_tagged,
            None => false,
        };
        if is_left_out {
            return Outcome::Skipped;
        }
        let outranks =
            |other: &Tag| other > tag && tag.against(other.as_str()) == TagConflict::Superseded;
        let is_below = |watermark: &Tag| tag.is_below_watermark(watermark);
        if self.watermark.as_ref().is_some_and(is_below)
            || self.delete.as_ref().is_some_and(outranks)
        {
            return Outcome::SupersededByRemoval;
        }
        if let Some(stored) = &self.ranked {
            return patch::predict(item, stored);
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
            _ if lacks_a_needed_tag
                && self.has_item
                && item.key.kind.write == WriteMode::Replace =>
            {
                Outcome::NotRecreated
            }
            _ => Outcome::Deleted,
        }
    }
}

/// Returns the outcome that each row would have, and writes nothing. A row is either the items to
/// write, or the outcome that it has without a write.
pub async fn predict(
    task: &DatasetTask<'_>,
    rows: &[Result<Items<'_>, Outcome>],
) -> Result<Vec<Outcome>, StoreError> {
    let items = Vec::from_iter(rows.iter().flatten().flatten());
    let keys = Vec::from_iter(items.iter().map(|item| &item.key));
    let mut ranks = StoredRanks::read(task, &keys).await?.into_iter();
    let mut highest = BTreeMap::new();
    for item in items {
        let tag = highest.entry(item.key.identity()).or_insert(&item.tag);
        *tag = (*tag).max(&item.tag);
    }
    let mut outcome_of = |item: &Item<'_>| match ranks.next().unwrap_or_default().outcome_of(item) {
        Outcome::Written | Outcome::Deleted
            if !item.key.kind.is_patched() && item.tag < *highest[&item.key.identity()] =>
        {
            Outcome::Superseded
        }
        outcome => outcome,
    };
    let outcomes = rows.iter().map(|row| match row {
        Err(outcome) => outcome.clone(),
        Ok(items) => Outcome::of_row(items.iter().map(&mut outcome_of)),
    });
    Ok(outcomes.collect())
}
