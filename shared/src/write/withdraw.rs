//! Takes back the tombstones of deletes that an operator has cancelled or discarded.
//!
//! A delete stores its tombstone before it writes. If the write fails, the tombstone alone would
//! make the delete recheck remove the item.

use std::collections::BTreeSet;

use forebay_format::{
    map::{
        Action, Item,
        tag::{Tag, TagConflict},
    },
    schema::WriteMode,
};

use super::{
    ranks::StoredRanks,
    rechecks::{self, Recheck},
};
use crate::{runtime::DatasetTask, store::StoreError};

/// Clears the tombstones that these items have stored, where the items still exist. Each comes with the
/// position of its row. Returns the rows that have only deletes, all of whose items are gone already.
pub async fn withdraw_deletes(
    task: &DatasetTask<'_>,
    items: Vec<(u32, Item<'_>)>,
) -> Result<BTreeSet<u32>, StoreError> {
    let (deletes, upserts): (Vec<_>, Vec<_>) =
        items.iter().partition(|(_, item)| item.action == Action::DeleteByRow);
    let mut unfinished = BTreeSet::from_iter(upserts.iter().map(|(row, _)| *row));
    let mut gone = BTreeSet::new();
    let keys = Vec::from_iter(deletes.iter().map(|(_, item)| &item.key));
    for ((row, item), stored) in deletes.iter().zip(StoredRanks::read(task, &keys).await?) {
        let is_ours = |tag: &&Tag| item.tag.against(tag.as_str()) == TagConflict::Ours;
        let is_gone = match item.key.kind.write {
            WriteMode::Replace => !stored.has_item,
            WriteMode::Merge => stored.item.is_none(),
            WriteMode::Patch => stored.ranked.as_ref().is_none_or(|ranked| {
                !ranked.has_attribute_with(|rank| *rank < item.tag)
                    && ranked.ranks.highest.as_ref().is_none_or(|tag| *tag > item.tag)
            }),
        };
        match stored.delete.as_ref().filter(is_ours) {
            Some(_) if is_gone => {
                gone.insert(Recheck::Deleted(item.key.stored()));
                continue;
            }
            Some(ours) => {
                task.state.clear_tombstone(&task.dataset.name, item.key.hash(), Some(ours)).await?
            }
            None => {}
        }
        unfinished.insert(*row);
    }
    // The run that deleted an item may have died before it removed the children, or set its recheck.
    if !gone.is_empty() {
        rechecks::schedule(task, &gone).await?;
    }
    Ok(deletes.iter().map(|(row, _)| *row).filter(|row| !unfinished.contains(row)).collect())
}
