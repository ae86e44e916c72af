//! Takes back the tombstones of deletes that an operator has cancelled or discarded.
//!
//! A delete stores its tombstone before it writes. If the write fails, the tombstone alone would
//! make the delete recheck remove the item.

use std::collections::BTreeSet;

use forebay_format::{
    map::{
        Action, Item, KeyHash,
        tag::{Tag, TagConflict},
    },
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
    let keys = Vec::from_iter(rows.iter().map(|(_, item)| item.keys.as_slice()));
    let mut have_taken_effect = BTreeSet::new();
    for ((row, item), stored) in rows.iter().zip(StoredRanks::read(task, &keys).await?) {
        let is_ours = |tag: &&Tag| item.tag.against(tag.as_str()) == TagConflict::Ours;
        let Some(tombstone) = stored.delete.as_ref().filter(is_ours) else { continue };
        let is_gone = match task.dataset.write {
            WriteMode::Replace => !stored.has_item,
            WriteMode::Merge => stored.item.is_none(),
        };
        if is_gone {
            have_taken_effect.insert(*row);
        } else {
            task.state.clear_tombstone(name, KeyHash::of(&item.keys), Some(tombstone)).await?;
        }
    }
    Ok(have_taken_effect)
}
