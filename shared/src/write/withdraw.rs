//! Takes back the tombstones of deletes that an operator has cancelled or discarded.
//!
//! A delete stores its tombstone before it writes. If the write fails, the tombstone alone would
//! make the delete recheck remove the item.

use std::collections::BTreeSet;

use forebay_format::{
    map::{Action, Item, KeyHash, tag::TagConflict},
    settings::WriteMode,
};

use super::ranks::StoredRanks;
use crate::{runtime::DatasetTask, store::StoreError};

/// Clears the tombstones that these rows have stored, where their items still exist. Returns the
/// positions of the deletes that keep their tombstones, because their items are gone already.
pub async fn withdraw_deletes(
    task: &DatasetTask<'_>,
    mut rows: Vec<(u32, Item<'_>)>,
) -> Result<BTreeSet<u32>, StoreError> {
    let name = &task.dataset.name;
    rows.retain(|(_, item)| item.action == Action::DeleteByRow);
    let hashes = Vec::from_iter(rows.iter().map(|(_, item)| KeyHash::of(&item.keys)));
    let mut begun = Vec::new();
    for ((row, item), tombstone) in rows.iter().zip(task.state.tombstones(name, &hashes).await?) {
        if let Some(tag) =
            tombstone.filter(|tag| item.tag.against(tag.as_str()) == TagConflict::Ours)
        {
            begun.push((*row, item.keys.as_slice(), tag));
        }
    }

    let keys = Vec::from_iter(begun.iter().map(|(_, keys, _)| *keys));
    let mut have_taken_effect = BTreeSet::new();
    for ((row, keys, tag), stored) in begun.iter().zip(StoredRanks::read(task, &keys).await?) {
        let is_gone = match task.dataset.write {
            WriteMode::Replace => !stored.has_item,
            WriteMode::Merge => stored.item.is_none(),
        };
        if is_gone {
            have_taken_effect.insert(*row);
        } else {
            task.state.clear_tombstone(name, KeyHash::of(keys), Some(tag)).await?;
        }
    }
    Ok(have_taken_effect)
}
